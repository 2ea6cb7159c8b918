"""LabVIEW's text format, through lvm_read. Each write may be a segment with its own header."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import agency
from swaywatch.io.datasets import Dataset, open_datasets
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.table.matrix import in_memory

Segment = dict[str, Any]

TIME = "X_Value"


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    path, found, left_out = paths[0], [], []
    with library_errors(path, "LVM"):
        import lvm_read

        # Its `read` would unpickle any file of that name with .pkl after it.
        content = lvm_read.read_str(_tidied(agency.text_of(path)))
        layouts: dict[tuple[str, ...], list[Segment]] = {}
        for segment in (content[number] for number in range(content["Segments"])):
            if len(segment["data"]):
                layouts.setdefault(tuple(segment["Channel names"]), []).append(segment)
        for names, segments in layouts.items():
            columns = [n for n, name in enumerate(names) if name not in (TIME, "Comment", "")]
            if len(columns) < segments[0]["Channels"]:
                raise InputError(
                    f"{path}: has fewer columns than `Channels` says. Export it again."
                )
            for column in columns:
                if _cell(segments[0], "X_Dimension", column) in ("", "Time"):
                    found += _datasets(segments, column, hints)
                else:
                    left_out.append(f"the spectrum {names[column]}")
    return open_datasets(str(path), found, hints, left_out)


def _tidied(text: str) -> str:
    """lvm_read takes each empty line for the start of a segment, and a space for part of a cell."""
    text = "\n".join(line.rstrip(" ") for line in text.split("\n"))
    return re.sub(r"\n[\t, \n]*\n(?![A-Z][\w ]*[\t,]|\*)", "\n", text.strip()) + "\n"


def _cell(segment: Segment, key: str, column: int) -> Any:
    """The header's rows begin in the second column, as the data do when they have no time."""
    cells = segment.get(key, ())
    at = column - (segment["Channel names"][0] == TIME)
    return cells[at] if at < len(cells) else ""


def _datasets(segments: Sequence[Segment], column: int, hints: Hints) -> list[Dataset]:
    first, names = segments[0], segments[0]["Channel names"]
    clock = max((n for n in range(column) if names[n] == TIME), default=None)
    step_s, start_s = float(_cell(first, "Delta_X", column) or 0), _start_s(first, column)
    # LabVIEW writes a step of 1 for an array that it was told nothing of.
    if not step_s > 0 or (step_s == 1 and hints.rate_hz):
        step_s = 1 / hints.rate_hz if hints.rate_hz else math.nan
    values, times_s, end_s = [], [], -math.inf
    for segment in segments:
        data = segment["data"]
        if column >= data.shape[1] or not np.isfinite(data[:, column]).any():
            continue
        data = data[: np.flatnonzero(np.isfinite(data[:, column]))[-1] + 1]
        own_s = np.arange(len(data)) * step_s if clock is None else data[:, clock]
        if own_s[0] < end_s:  # each segment counts from 0, and only its date shows a gap
            late_s = (_start_s(segment, column) or 0) - (start_s or 0)
            own_s = own_s - own_s[0] + (late_s if late_s > end_s + 2 * step_s else end_s + step_s)
        values.append(data[:, column])
        times_s.append(own_s)
        end_s = own_s[-1]
    if not values:
        return []
    matrix = in_memory([names[column]], np.concatenate(values))
    unit, all_s = _cell(first, "Y_Unit_Label", column), np.concatenate(times_s)
    if not (np.abs(all_s - all_s[0] - step_s * np.arange(len(all_s))) > step_s / 2).any():
        return [Dataset(matrix, (unit,), "", 1 / step_s if step_s > 0 else None, start_s)]
    clock_column = Dataset(in_memory(["time"], all_s), ("s",), str(column), None, start_s)
    return [clock_column, Dataset(matrix, (unit,), str(column), None, start_s)]


def _start_s(segment: Segment, column: int) -> float | None:
    """The date is local and has no zone, and is taken for UTC as a table's is."""
    with suppress(ValueError):
        day = datetime.strptime(_cell(segment, "Date", column), "%Y/%m/%d").replace(tzinfo=UTC)
        hour, minute, second = _cell(segment, "Time", column).replace(",", ".").split(":")
        if day.year > 1970:
            return day.timestamp() + 3600 * int(hour) + 60 * int(minute) + float(second)
    return None


FORMAT = FileFormat(
    (".lvm",), lambda start: agency.plain(start).lstrip().startswith(b"LabVIEW Measurement"), _open
)
