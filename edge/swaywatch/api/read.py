"""`swaywatch.read`."""

import logging
import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from swaywatch.config import yamlfile
from swaywatch.errors import InputError
from swaywatch.io import files
from swaywatch.io.channels import ChannelEntry, Input
from swaywatch.io.checked import ReadOptions
from swaywatch.io.reader import MAX_COLUMNS, MAX_RATE_HZ, ArrayReader, DateOrder, Reader
from swaywatch.io.recording import Recording
from swaywatch.io.table.matrix import is_transposed

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
RecordingLike = Recording | PathLike | Sequence[PathLike] | ArrayLike
ChannelLike = str | int | ChannelEntry | Mapping[str, Any]


def read(
    source: RecordingLike,
    *,
    rate_hz: float | None = None,
    unit: str | None = None,
    channels: Sequence[ChannelLike] | None = None,
    date_order: DateOrder | None = None,
    layout: str | None = None,
) -> Recording:
    """Open a recording, in any format. Its samples are read only when they are used.

    Args:
        source: A file, a folder, a pattern such as "day-*.csv", or a list of them. Or an array of
            shape (samples, channels) or (samples,), with no time column. Or a `Recording`, which
            is read again if the options are new.
        rate_hz: The sample rate, where the source does not state it.
        unit: The unit, such as "g" or "3.9 ug", where the source does not state it. An array, NPY
            or MAT is otherwise in m/s², and any other channel is among the result's `unknown`.
        channels: The columns to use, each a name, a number from 0, or an entry as in a node's
            configuration: {"input": "roof", "floor": 6, "direction": "x"}. By default, every
            column of a kind that swaywatch knows.
        date_order: "dmy" or "mdy", for dates such as 03/04/2026.
        layout: How an ambiguous table is laid out, such as "skip=3,time=micros,by=sensor".

    Raises:
        InputError: The source cannot be read, or is ambiguous. The message names the fix.
    """
    origin, options, name = locate(
        source, rate_hz=rate_hz, unit=unit, channels=channels, date_order=date_order, layout=layout
    )
    chosen = yamlfile.convert(options, ReadOptions, name)
    if isinstance(source, Recording) and chosen == source.options:
        return source
    return Recording(origin, chosen, name=name)


def read_each(source: RecordingLike, **given: Any) -> list[Recording]:
    """As `read`, but each file, or each set-up in a file, is a recording of its own."""
    origin, options, name = locate(source, **given)
    chosen = yamlfile.convert(options, ReadOptions, name)
    if not isinstance(origin, Sequence):
        return [Recording(origin, chosen, name=name)]
    found, notes = [], list[str]()
    for paths, _, reader in files.open_each(origin, chosen.hints, notes):
        found.append(Recording(reader, chosen))
        found[-1].paths = tuple(paths)
    for note in notes:
        log.warning("%s: %s", name, note)
    found[0].notes += notes
    return found


def locate(
    source: RecordingLike, **given: Any
) -> tuple[Sequence[Path] | Reader, dict[str, Any], str]:
    """The files or the array, the `ReadOptions` that are set, and a name."""
    options = {key: value for key, value in given.items() if value is not None}
    if "channels" in options:
        wanted = options["channels"]
        wanted = [wanted] if isinstance(wanted, str | int) else wanted
        options["channels"] = [{"input": c} if np.isscalar(c) else c for c in wanted]
    options = msgspec.to_builtins(options, enc_hook=np.generic.item)
    rate_hz = options.get("rate_hz")
    if rate_hz is not None and not (
        isinstance(rate_hz, Real) and 0 < float(rate_hz) <= MAX_RATE_HZ
    ):
        raise InputError(
            f"--rate {rate_hz}: give a rate (`rate_hz`) between 0 and {MAX_RATE_HZ:.0f} Hz."
        )
    if isinstance(source, Recording):
        own = {k: v for k, v in msgspec.to_builtins(source.options).items() if v is not None}
        options.pop("rate_hz", None)  # it has its rate
        return source.origin, own | options, source.name
    names: Any = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(names, Sequence) and names and isinstance(names[0], str | os.PathLike):
        # A name that is not UTF-8 could not be printed.
        name = os.fsencode(names[0]).decode(errors="replace")
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        return files.find(names), options, name + more
    return _array_reader(source, rate_hz), options, "the array"


def _array_reader(array: Any, rate_hz: Any) -> ArrayReader:
    try:
        samples = np.asarray(array)
    except ValueError:
        raise InputError("the rows differ in length. Give samples by channels.") from None
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2) or not samples.size:
        raise InputError(
            f"the array holds {samples.dtype} of shape {samples.shape}. Give real numbers, as "
            "samples by channels, or the path of a recording."
        )
    if rate_hz is None:
        raise InputError("the array has no sample rate. Give it with `rate_hz`.")
    samples = samples.reshape(len(samples), -1)
    samples = samples.T if is_transposed(*samples.shape) else samples
    inputs = tuple(Input(f"ch{n}") for n in range(min(samples.shape[1], MAX_COLUMNS)))
    return ArrayReader("the array", inputs, float(rate_hz), samples)
