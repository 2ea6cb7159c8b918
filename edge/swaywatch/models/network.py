"""Runs a `.tflite` network in LiteRT."""

import threading
from typing import Any

import numpy as np

from swaywatch.errors import InputError, SwaywatchError
from swaywatch.models.model import FIX


class RuntimeUnavailable(SwaywatchError):
    """LiteRT does not work on this machine."""


class Network:
    """A network from one row of float32 features to class probabilities, or to plain values."""

    def __init__(self, graph: bytes, inputs: int, outputs: int, classifies: bool = True) -> None:
        self._interpreter = _interpreter(graph)
        self._lock = threading.Lock()  # threads share a model, and its tensors hold one row
        takes, gives = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        ends = [(tuple(end["shape"]), end["dtype"]) for end in takes + gives]
        if len(takes) != 1 or ends != [((1, inputs), np.float32), ((1, outputs), np.float32)]:
            kind = "probabilities" if classifies else "values"
            raise _damaged(f"it does not turn {inputs} features into {outputs} {kind}")
        self._input, self._output = takes[0]["index"], gives[0]["index"]
        try:
            self._interpreter.allocate_tensors()
            trial = self.outputs(np.zeros(inputs))
        except (RuntimeError, ValueError, MemoryError) as error:
            raise _damaged(str(error)) from error
        if classifies and not np.isclose(trial.sum(), 1, atol=0.01):
            raise _damaged("its outputs are not probabilities")
        if not np.isfinite(trial).all():
            raise _damaged("its outputs are not numbers")

    def outputs(self, row: np.ndarray) -> np.ndarray:
        with self._lock:
            self._interpreter.set_tensor(self._input, row.astype(np.float32)[None])
            self._interpreter.invoke()
            values: np.ndarray = self._interpreter.get_tensor(self._output)[0]
        return values

    probabilities = outputs


def _damaged(fault: str) -> InputError:
    return InputError(f"The model's TFLite network is damaged: {fault.strip().rstrip('.')}. {FIX}")


def _interpreter(graph: bytes) -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except Exception as error:  # a broken native library can raise anything
        raise RuntimeUnavailable(
            f"The TFLite runtime is missing or broken (ai_edge_litert: {error}). "
            "Run `pip install --force-reinstall ai-edge-litert`, or set `classifier: forest`."
        ) from error
    # The default delegate costs memory and prints a notice, and so small a network gains
    # nothing from it.
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        return Interpreter(model_content=graph, num_threads=1, experimental_op_resolver_type=plain)
    except ValueError as error:
        raise _damaged(str(error)) from error
