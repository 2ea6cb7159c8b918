"""PEER's AT2: a title, the record, the unit, the count and step, and then the samples in rows."""

import re
from collections.abc import Sequence
from pathlib import Path

from swaywatch.io import agency, seed, units
from swaywatch.io.channels import Input
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.trace_reader import ChannelTrace, open_traces, whole

_STEP = r"\d*\.?\d+(?:E[-+]?\d+)?"
# NGA-West2's way, and the one before it.
_SIZE = re.compile(
    rf"NPTS *= *(\d+)[ ,]*DT *= *({_STEP}).*|^[ \t]*(\d+)[ \t,]+({_STEP})[ \t]+NPTS[ ,]+DT.*",
    re.IGNORECASE | re.MULTILINE,
)
_UNIT = re.compile(r"UNITS OF +([\w/^*²]+)", re.IGNORECASE)


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    """They have no date. The components of one earthquake and station lie side by side."""
    records: dict[str, dict[str, tuple[Path, ChannelTrace]]] = {}
    for path in paths:
        with library_errors(path, "PEER AT2"):
            record, trace = _read(path)
        if trace.input.name in records.get(record, ()):  # such as a scaled copy
            record = str(path)
        records.setdefault(record, {})[trace.input.name] = path, trace
    return [
        reader
        for parts in records.values()
        for reader in open_traces(*zip(*parts.values(), strict=True))
    ]


def _read(path: Path) -> tuple[str, ChannelTrace]:
    text = agency.text_of(path)
    if (size := _SIZE.search(text[:4096])) is None:
        raise ValueError("no line gives NPTS and DT")
    count, step_s = int(size[1] or size[3]), float(size[2] or size[4])
    header = [line.strip() for line in text[: size.start()].splitlines() if line.strip()]
    samples = agency.numbers(text[size.end() :].splitlines())
    agency.check_count(path, len(samples), count)
    record, _, last = header[-2].rpartition(",") if len(header) > 1 else ("", "", "")
    component = (last.split() or [""])[0] if record else path.stem
    raw = Input(
        component or path.stem, unit=units.UNKNOWN, direction=agency.direction_of(component)
    )
    if header and (unit := _UNIT.search(header[-1])):
        raw = seed.in_unit(raw, unit[1].lower())
        if raw.kind is None:  # a VT2 or DT2
            raw = Input(f"{raw.name} {header[-1].split()[0].lower()}", None, raw.unit, why=raw.why)
    return record or str(path), whole(raw, 1 / step_s, None, samples[:count])


FORMAT = FileFormat(
    (".at2",), lambda start: _SIZE.search(agency.plain(start).decode("latin-1")), _open, joined=True
)
