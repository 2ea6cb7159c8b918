"""CSMIP's corrected (V2) and uncorrected (V1) accelerograms, of one or more channels to a file.

Each channel has a header of text and numbers, and then a line that describes its acceleration.
A V2's velocity and displacement follow, and are passed over.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from swaywatch.io import agency, seed, units
from swaywatch.io.channels import Input
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.trace_reader import ChannelTrace, open_traces, whole

_FLAGS = re.IGNORECASE | re.MULTILINE
_DATA = re.compile(
    r"^ *(?P<count>\d+) +(?:points of accel data equally spaced at +(?P<step>[\d.]+) *sec"
    r"|accelerogram points at +(?P<rate>[\d.]+) *pts/sec)(?P<rest>.*)\n",
    _FLAGS,
)
_UNIT = re.compile(r"(?:units(?::| of)|\bin(?! units)) +([\w/]+)", _FLAGS)
_LAYOUT = re.compile(r"\((\d+)[fe](\d+)\.\d+\)", _FLAGS)
_TITLE = re.compile(r"^\W*corrected accelerogram", _FLAGS)
_CHANNEL = re.compile(r"\bchan +(\d+): *(\w*)", _FLAGS)
_STATION = re.compile(r"^station (?:no|id)\. *(\w+)", _FLAGS)
_LOCATION = re.compile(r"\blocation: *(.*\S)", _FLAGS)
_START = re.compile(
    r"(?:start|trigger) time: *(\d+)/ ?(\d+)/(\d\d+), *(\d+): ?(\d+): ?([\d.]+) *(\w*)", _FLAGS
)
_HOURS_BEHIND = {"PDT": 7, "PST": 8}
HEADER_CHARACTERS = 4500


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    found: list[tuple[str, ChannelTrace]] = []
    for path in paths:
        with library_errors(path, "CSMIP"):
            if not (held := list(_read(path))):
                raise ValueError("no line says that points of acceleration are equally spaced")
        found += held
    if len({station for station, _ in found}) > 1:
        found = [
            (s, replace(t, input=replace(t.input, name=f"{s} {t.input.name}"))) for s, t in found
        ]
    return open_traces(paths, [trace for _, trace in found])


def _read(path: Path) -> Iterator[tuple[str, ChannelTrace]]:
    text, after = agency.text_of(path), 0
    for number, data in enumerate(_DATA.finditer(text), 1):
        header = text[max(after, data.start() - HEADER_CHARACTERS) : data.start()]
        count, layout = int(data["count"]), _LAYOUT.search(data["rest"])
        per_line, width = (int(layout[1]), int(layout[2])) if layout else (8, 10)
        rows = math.ceil(count / per_line)
        lines = text[data.end() : data.end() + 256 * rows].split("\n", rows)[:rows]
        samples = agency.numbers(lines, width)
        agency.check_count(path, len(samples), count)
        after = data.end() + sum(map(len, lines))

        channel = _CHANNEL.search(header)
        raw = Input(
            f"ch{channel[1] if channel else number}",
            unit=units.UNKNOWN,
            direction=agency.direction_of(channel[2]) if channel else None,
            heading=location[1] if (location := _LOCATION.search(header)) else "",
        )
        if unit := _UNIT.search(data["rest"]):
            raw = seed.in_unit(raw, unit[1].lower())
        rate_hz = float(data["rate"] or 1 / float(data["step"]))
        station = found[1] if (found := _STATION.search(header)) else ""
        yield station, whole(raw, rate_hz, _start_s(header), samples[:count])


def _start_s(header: str) -> float | None:
    if found := _START.search(header):
        month, day, year, hour, minute = map(int, found.groups()[:5])
        year += 0 if year > 99 else 1900 if year >= 60 else 2000
        with suppress(ValueError):  # a clock that was never set
            moment = datetime(year, month, day, hour, minute, tzinfo=UTC)
            behind = timedelta(hours=_HOURS_BEHIND.get(found[7].upper(), 0))
            return (moment + behind).timestamp() + float(found[6])
    return None


def _recognises(start: bytes) -> bool:
    text = agency.plain(start).decode("latin-1")
    return bool(_DATA.search(text) or (_TITLE.search(text[:400]) and _CHANNEL.search(text)))


FORMAT = FileFormat((".v2", ".v1"), _recognises, _open, joined=True)
