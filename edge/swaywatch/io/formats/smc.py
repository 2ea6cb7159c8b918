"""The USGS's SMC: 11 lines of text, 48 integers, 50 reals, comments, and one channel's samples."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import agency, units
from swaywatch.io.channels import Input
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.trace_reader import ChannelTrace, open_traces, whole

INTEGERS, REALS, COMMENTS = slice(11, 17), slice(17, 27), 27
# Places among the integers, and among the reals.
START, FROM_VERTICAL, AZIMUTH, COMMENT_LINES, COUNT = slice(1, 7), 12, 13, 15, 16
RATE = 1
NO_REAL = 1e38

_FIRST_LINE = re.compile(
    rb"\s*(\d (UN)?CORRECTED ACCELEROGRAM|\d VELOCITY|\d DISPLACEMENT|\d (RESPONSE|FOURIER) |"
    rb"0 UNKNOWN|\* *\n).*\n?(.*\n){9,10} *-32768 "
)


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    traces = []
    for path in paths:
        with library_errors(path, "SMC"):
            traces.append(_read(path))
    # A building's sensors share their bearings, and only their files' names tell them apart.
    if len({(trace.input.name, trace.start_s) for trace in traces}) < len(traces):
        traces = [
            replace(trace, input=replace(trace.input, name=path.stem))
            for path, trace in zip(paths, traces, strict=True)
        ]
    return open_traces(paths, traces)


def _read(path: Path) -> ChannelTrace:
    lines = agency.text_of(path).lstrip().split("\n")
    title = lines[0].strip().lower()
    integers = agency.numbers(lines[INTEGERS], 10).astype(int)
    rate_hz = float(agency.numbers(lines[REALS], 15)[RATE])
    missing, count = integers[0], int(integers[COUNT])
    component = "up" if integers[FROM_VERTICAL] in (0, 180) else str(integers[AZIMUTH])
    if stated := re.search(r"component *= *(\S+)", lines[5], re.IGNORECASE):
        component = stated[1]
    name = f"{lines[2].strip(' *')} {component}".strip()
    raw = Input(name, unit="cm/s^2", direction=agency.direction_of(component))
    if title[:1] in "*0":
        raw = replace(raw, unit=units.UNKNOWN)
    elif "accelerogram" not in title:
        raw = Input(f"{name} {title[2:]}", None, units.UNKNOWN, why=f"it holds {title[2:]}")
    if not 0 < rate_hz < NO_REAL:
        raise InputError(
            f"{path}: holds no evenly spaced samples. Use the corrected accelerogram, whose name "
            "ends in _a.smc."
        )
    samples = agency.numbers(lines[COMMENTS + max(integers[COMMENT_LINES], 0) :], 10)
    agency.check_count(path, len(samples), count)
    return whole(raw, rate_hz, _start_s(integers[START], missing), samples[: max(count, 0)])


def _start_s(fields: np.ndarray, missing: int) -> float | None:
    year, day, hour, minute, second, millisecond = np.where(fields == missing, 0, fields).tolist()
    if year < 1900 or not day:
        return None
    since = timedelta(day - 1, second, 0, millisecond, minute, hour)
    return (datetime(year, 1, 1, tzinfo=UTC) + since).timestamp()


FORMAT = FileFormat(
    (".smc",), lambda start: _FIRST_LINE.match(agency.plain(start)), _open, joined=True
)
