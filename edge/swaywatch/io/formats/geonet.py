"""GeoNet's corrected (V2A) and uncorrected (V1A) accelerograms.

Each component has 16 lines of text, 40 integers and 60 reals, and then its acceleration in mm/s².
A V2A's velocity and displacement follow, and are passed over.
"""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from swaywatch.io import agency
from swaywatch.io.channels import Input
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.trace_reader import ChannelTrace, open_traces, whole

TEXT_LINES, HEADER_LINES, PER_LINE, WIDTH = 16, 26, 10, 8
# Places among the header's numbers. The start is a year, month, day, hour, minute and millisecond.
START, COUNT, INTERVAL = [8, 9, 18, 19, 38, 39], 33, 65

_TITLE = r"(?im)^ *(?:un)?corrected accelerogram.*GNS Science"
_NAMES = re.compile(r"(?ims)^site +(\S+).*^component +(\S+)")
_FACTOR = re.compile(r"in units of +([\d.]+) *mm/s/s")


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    traces: list[ChannelTrace] = []
    for path in paths:
        with library_errors(path, "GeoNet"):
            traces += _read(path)
    return open_traces(paths, traces)


def _read(path: Path) -> Iterator[ChannelTrace]:
    before, *components = re.split(_TITLE, agency.text_of(path))
    if not components or _NAMES.search(before):
        raise ValueError("no title names the first component an accelerogram of GNS Science")
    for component in components:
        lines = component.rstrip().split("\n")
        text = "\n".join(lines[:TEXT_LINES])
        if not (names := _NAMES.search(text)):
            raise ValueError("a header names no site or component")
        if _NAMES.search("\n".join(lines[TEXT_LINES:])):
            raise ValueError("a component has lost its title")
        header = agency.numbers(lines[TEXT_LINES:HEADER_LINES], WIDTH).reshape(100)
        count = int(header[COUNT])
        samples = agency.numbers(lines[HEADER_LINES:][: math.ceil(count / PER_LINE)], WIDTH)
        agency.check_count(path, len(samples), count)
        factor = float(found[1]) if (found := _FACTOR.search(text)) else 1.0
        raw = Input(
            " ".join(names.groups()), unit="mm/s^2", direction=agency.direction_of(names[2])
        )
        yield whole(raw, 1 / float(header[INTERVAL]), _start_s(header), factor * samples[:count])


def _start_s(header: np.ndarray) -> float | None:
    year, month, day, hour, minute, millisecond = map(int, header[START])
    if not year:  # a film recorder had no clock
        return None
    return datetime(year, month, day, hour, minute, tzinfo=UTC).timestamp() + millisecond / 1000


def _recognises(start: bytes) -> object:
    return re.match(_TITLE, agency.plain(start).decode("latin-1").lstrip())


FORMAT = FileFormat((".v2a", ".v1a"), _recognises, _open, joined=True)
