"""The DYNA text of Europe's and Türkiye's strong-motion archives: `KEY: value`, then samples."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from swaywatch.io import agency, seed, units
from swaywatch.io.channels import Input
from swaywatch.io.reader import FileFormat, Hints, NotAcceleration, Reader, library_errors
from swaywatch.io.trace_reader import ChannelTrace, open_traces, whole

_FIELD = re.compile(r"^([A-Z][\w/^]*):(.*)", re.MULTILINE)
_MARKS = [re.compile(rb"(?m)^%b:" % key) for key in (b"STREAM", b"NDATA", b"SAMPLING_INTERVAL_S")]


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    """An archive has each component's velocity, displacement and spectra too."""
    found = []
    for path in paths:
        with library_errors(path, "ESM"):
            found.append(_read(path))
    used = [(path, *one) for path, one in zip(paths, found, strict=True) if one]
    if not used:
        raise NotAcceleration(
            f"{paths[0]}: its DATA_TYPE is not ACCELERATION. Use the file with ACC in its name."
        )
    # With no date, only the components of one earthquake and station lie side by side.
    records: dict[str, list[tuple[Path, ChannelTrace]]] = {}
    for path, record, trace in used:
        records.setdefault(record, []).append((path, trace))
    return [one for parts in records.values() for one in open_traces(*zip(*parts, strict=True))]


def _read(path: Path) -> tuple[str, ChannelTrace] | None:
    text = agency.text_of(path)
    fields = list(_FIELD.finditer(text[: 2**14]))
    header = {found[1]: found[2].strip() for found in fields}
    if header.get("DATA_TYPE", "ACCELERATION").upper() != "ACCELERATION":
        return None
    samples = agency.numbers(text[fields[-1].end() :].splitlines())
    agency.check_count(path, len(samples), count := int(header["NDATA"]))
    stream, start_s = header["STREAM"] or path.stem, None
    with suppress(KeyError, ValueError):  # an old record has no time
        day, _, part = header["DATE_TIME_FIRST_SAMPLE_YYYYMMDD_HHMMSS"].partition(".")
        moment = datetime.strptime(day, "%Y%m%d_%H%M%S").replace(tzinfo=UTC)
        start_s = moment.timestamp() + float(f"0.{part}")
    raw = Input(stream, unit=units.UNKNOWN, direction=agency.direction_of(stream))
    raw = seed.in_unit(raw, header["UNITS"]) if seed.calibrates(header.get("UNITS", "")) else raw
    record = " ".join(header.get(key, "") for key in ("EVENT_ID", "STATION_CODE", "LOCATION"))
    return record, whole(raw, 1 / float(header["SAMPLING_INTERVAL_S"]), start_s, samples[:count])


FORMAT = FileFormat(
    (), lambda start: all(mark.search(agency.plain(start)) for mark in _MARKS), _open, joined=True
)
