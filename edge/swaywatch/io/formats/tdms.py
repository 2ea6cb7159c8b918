"""National Instruments' TDMS, through npTDMS, a few rows at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swaywatch.io.datasets import Dataset, open_datasets
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.table.matrix import Matrix


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    path, found, left_out = paths[0], [], []
    with library_errors(path, "TDMS"), path.open("rb") as file:
        from nptdms import TdmsFile

        # Given the path, it would believe a .tdms_index that a crash left behind.
        for group in TdmsFile.read_metadata(file).groups():
            for channel in group.channels():
                stated = channel.properties
                if stated.get("wf_xunit_string") == "Hz" or stated.get("wf_xname") == "Frequency":
                    left_out.append(f"the spectrum {channel.name}")
                elif "Decimated Data" in group.name:  # SignalExpress's copy, for its previews
                    continue
                elif len(channel) and channel.dtype.kind in "fiuM":
                    found.append(_dataset(path, channel, hints))
                else:
                    left_out.append(channel.name)
    return open_datasets(str(path), found, hints, left_out)


def _dataset(path: Path, channel: Any, hints: Hints) -> Dataset:
    group, name, rows, stated = channel.group_name, channel.name, len(channel), channel.properties

    def read(columns: Sequence[int], first: int, step: int) -> Iterator[np.ndarray]:
        from nptdms import TdmsFile

        with library_errors(path, "TDMS"), path.open("rb") as file, TdmsFile.open(file) as opened:
            held = np.empty(0)
            # By the file's own chunks: a slice would read all of a large one again each time.
            for chunk in opened[group][name].data_chunks():
                held = np.r_[held, _numbers(chunk[:])[max(first - chunk.offset, 0) :]]
                while len(held) >= step:
                    yield held[:step, None]
                    held = held[step:]
            if len(held):
                yield held[:, None]

    unit = str(stated.get("unit_string") or stated.get("NI_UnitDescription") or "")
    if channel.dtype.kind == "M":
        return Dataset(Matrix(rows, ("time",), read), ("s",), group)
    step_s = float(stated.get("wf_increment") or 0)
    # LabVIEW writes a step of 1 for an array that it was told nothing of, and a start in 1904.
    rate_hz = None if step_s <= 0 or (step_s == 1 and hints.rate_hz) else 1 / step_s
    start_s = None
    if isinstance(start := stated.get("wf_start_time"), np.datetime64) and _numbers(start) > 0:
        start_s = float(_numbers(start)) + float(stated.get("wf_start_offset", 0))
    return Dataset(Matrix(rows, (name,), read), (unit,), group, rate_hz, start_s)


def _numbers(values: Any) -> np.ndarray:
    if values.dtype.kind == "M":
        return np.asarray((values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    return np.asarray(values)


FORMAT = FileFormat((".tdms",), lambda start: start.startswith(b"TDSm"), _open)
