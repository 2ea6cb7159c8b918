"""CPU time, with the contestants taking turns on the same input.

pyOMA2 runs covariance-driven SSI with 20 block rows to order 40, then its `Kvaale` clustering, the
quickest of four presets tried. For the first frequency it gets the windows decimated to 40 Hz,
which suits those rows. The frame study's pipeline is its 42 features from scipy and PyWavelets on
the four x channels, and one prediction. OpenSees takes one Newmark step a sample at 200 Hz, and
factors its matrix once.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from threading import Event
from typing import Any

import joblib
import msgspec
import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import swaywatch
from benchmarks.speed.peers import PaperPipeline, PyOma
from swaywatch import config, models
from swaywatch.models.forest import Forest
from swaywatch.models.model import Model
from swaywatch.protocol.messages import StateMessage
from swaywatch.runtime.pipeline import Pipeline
from swaywatch.signals import WINDOW_S, Block
from swaywatch.storage.rows import Numbering
from swaywatch_sim.building import load_building
from swaywatch_sim.conditions import Field, Lab
from swaywatch_sim.stream import Stream, independent_windows
from swaywatch_sim.structure import Structure
from swaywatch_train import dataset
from swaywatch_train.forest import forest_arrays
from testkit.full_frame import transient

RATE_HZ = 200
MODEL = "builtin:g5"
# Long enough for a baseline of as many pieces as the default one.
BASELINE_MINUTES = 120
SETTLING_MINUTES = 30
ROUNDS = 8
ROUND_MINUTES = 30
PYOMA_EVERY_ROUNDS = 2
PYOMA_DECIMATION = 5
SAME_MODE = 0.1
BUILDING = load_building("g5")


def record(folder: Path) -> np.ndarray:
    """Healthy minutes, loud enough that every one is judged, saved with a node's configuration."""
    stream = Stream(Structure(BUILDING, seed=1), Field(roof_mg=(0.5, 1.0)), 1, RATE_HZ)
    count = BASELINE_MINUTES + SETTLING_MINUTES + ROUNDS * ROUND_MINUTES
    minutes = np.array([window.samples for _ in range(count) if (window := stream.window())])
    np.save(folder / "g5.npy", np.concatenate(minutes))
    return minutes


def settings(**more: Any) -> dict[str, Any]:
    channels = [
        {"name": each.name, "input": column, "floor": each.floor, "direction": each.direction}
        for column, each in enumerate(BUILDING.channels)
    ]
    source = {"type": "file", "path": "g5.npy", "rate_hz": RATE_HZ, "unit": "m/s^2"}
    return {
        "site": "tower-a",
        "node": "pi-1",
        "sources": [source | {"channels": channels}],
        "building": {"storey_heights_m": list(BUILDING.storey_heights_m)},
        "model": MODEL,
        "baseline": {"minutes": BASELINE_MINUTES},
    } | more


def cpu_s(work: Callable[[Any], object], inputs: Any) -> float:
    """The mean for one input."""
    began_s = time.process_time()
    for each in inputs:
        work(each)
    return (time.process_time() - began_s) / len(inputs)


class InMemory:
    """A source of the very arrays that the peers are given."""

    live, channels, rate_hz = False, BUILDING.channels, float(RATE_HZ)

    def __init__(self, minutes: np.ndarray) -> None:
        self._minutes = minutes

    def blocks(self, stop: Event, resume_s: float | None = None) -> Iterator[Block]:
        for minute, samples in enumerate(self._minutes):
            yield Block(self.channels, WINDOW_S * minute, self.rate_hz, samples)


def payloads(minutes: np.ndarray) -> Iterator[bytes]:
    """The node's pipeline, from the samples to each state as it is published."""
    node_config = config.from_raw(settings(), Path("node.yaml"))
    node, numbering = Pipeline(node_config, models.load(MODEL), {}), Numbering()
    with closing(node.follow([InMemory(minutes)], Event())) as batches:
        for messages in batches:
            for message in messages:
                yield msgspec.json.encode(numbering.stamp(message))


def one_window(minutes: np.ndarray, pyoma: PyOma) -> dict[str, float]:
    """Each contestant's median over the rounds, and the largest state message."""
    paper = _trained_paper()
    node, sent = payloads(minutes), []
    for _ in range(BASELINE_MINUTES + SETTLING_MINUTES):
        next(node)
    pyoma.identify(minutes[0], RATE_HZ)  # its first call imports more
    times = defaultdict(list)
    for turn, batch in enumerate(np.split(minutes[-ROUNDS * ROUND_MINUTES :], ROUNDS)):
        times["node_s"].append(cpu_s(lambda _: sent.append(next(node)), batch))
        times["fft_s"].append(cpu_s(lambda samples: np.fft.rfft(samples, axis=0), batch))
        times["paper_s"].append(cpu_s(paper.classify, batch[:10]))
        if turn % PYOMA_EVERY_ROUNDS == 0:
            times["pyoma_s"].append(pyoma.identify(batch[0], RATE_HZ)[0])
    for state in (msgspec.json.decode(payload, type=StateMessage) for payload in sent):
        # A window that was skipped, or that no classifier saw, would be cheaper.
        assert state.state == "normal" and len(state.opinions) == 2, state
    medians = {name: median(values) for name, values in times.items()}
    return medians | {"message_bytes": max(map(len, sent))}


def _trained_paper() -> PaperPipeline:
    windows, labels = [], []
    for label, losses in enumerate(BUILDING.scenario_set().values()):
        for window in independent_windows(Structure(BUILDING), Lab(5), losses, 6, label):
            windows.append(window.samples)
            labels.append(label)
    return PaperPipeline(windows, labels, RATE_HZ)


def one_row() -> dict[str, float]:
    """The same trees in both runtimes: as many and as deep as the shipped model's."""
    shipped = models.load(MODEL)
    rows, labels = make_classification(
        1500, 16, n_informative=12, n_classes=len(shipped.labels), random_state=0
    )
    trees = len(shipped.arrays["forest_roots"])
    theirs = RandomForestClassifier(trees, max_depth=10, min_samples_leaf=8, random_state=0)
    theirs.fit(rows, labels)
    ours = Forest(Model(shipped.manifest, forest_arrays(theirs)))
    assert np.allclose(list(map(ours.probabilities, rows)), theirs.predict_proba(rows), atol=1e-5)
    turns = [
        (cpu_s(ours.probabilities, rows[:500]), cpu_s(theirs.predict_proba, rows[:20, None]))
        for _ in range(ROUNDS)
    ]
    forest_s, sklearn_s = np.median(turns, axis=0)
    return {"forest_s": forest_s, "sklearn_s": sklearn_s}


def first_frequency(pyoma: PyOma, count: int) -> dict[str, float]:
    """The RMS error of each, over the windows in which both found the mode."""
    structure = Structure(BUILDING)
    true_hz = structure.modes().frequencies_hz[0]

    def error(found_hz: list[float]) -> float:
        # The frame is square, so its first mode may be found twice.
        near = [hertz / true_hz - 1 for hertz in found_hz if abs(hertz / true_hz - 1) < SAME_MODE]
        return float(np.mean(near)) if near else np.nan

    errors = np.array(
        [
            (
                error(
                    [
                        mode.frequency_hz
                        for mode in swaywatch.modes(window.samples, rate_hz=RATE_HZ).modes
                    ]
                ),
                error(pyoma.identify(window.samples, RATE_HZ, PYOMA_DECIMATION)[1]),
            )
            for window in independent_windows(structure, Lab(5), (), count, seed=11)
        ]
    )
    missed = np.isnan(errors)
    ours, theirs = np.sqrt((errors[~missed.any(axis=1)] ** 2).mean(axis=0))
    return {
        "error": ours,
        "pyoma_error": theirs,
        "missed": missed[:, 0].sum(),
        "pyoma_missed": missed[:, 1].sum(),
        "frequency_windows": count,
    }


def one_record() -> dict[str, float]:
    """A dataset's CPU for each labelled record, with its features and its share of baselines."""
    figures = {}
    # The wavelet dataset measures each record against two baselines, and keeps both rows.
    kinds: dict[dataset.Features, int] = {"paper42": 1, "wavelet": 2}
    for features, rows_a_record in kinds.items():
        plan = dataset.make_plan(BUILDING, features=features, buildings=dataset.BUILDINGS[0])
        with joblib.parallel_config(backend="sequential"):
            began_s = time.process_time()
            shards = dataset.shards(plan, None)
            spent_s = time.process_time() - began_s
        rows = sum(len(shard["labels"]) for shard in shards) * dataset.EPISODE_WINDOWS
        figures[f"{features}_record_s"] = spent_s * rows_a_record / rows
    ground = np.random.default_rng(0).normal(0, 0.01, (60 * RATE_HZ, 2))
    structure, rayleigh = Structure(BUILDING), (0.58, 0.0032)
    transient(structure, ground[:10], RATE_HZ, rayleigh)  # loads OpenSees
    figures["opensees_s"] = cpu_s(lambda g: transient(structure, g, RATE_HZ, rayleigh), [ground])
    return figures
