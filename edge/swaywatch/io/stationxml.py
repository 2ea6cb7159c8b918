"""The gains in an FDSN StationXML file. ObsPy reads these too, but has no wheel for a Pi."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

from swaywatch.errors import InputError

MAX_BYTES = 50_000_000
START_BYTES = 4096

# Network, station, location and channel.
Codes = tuple[str, str, str, str]

recognises = re.compile(rb"<(\w+:)?FDSNStationXML\b").search


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """A channel's overall sensitivity, in `counts` to the `unit`, during one epoch."""

    codes: Codes
    start_s: float
    end_s: float
    counts: float
    unit: str
    path: Path


def gains_in(path: Path) -> list[Sensitivity]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"over {MAX_BYTES // 10**6} MB")
        return [
            Sensitivity(
                (_code(network), _code(station), _code(channel, "locationCode"), _code(channel)),
                _time_s(channel.get("startDate"), -math.inf),
                _time_s(channel.get("endDate"), math.inf),
                counts,
                found.findtext("{*}InputUnits/{*}Name", "").strip(),
                path,
            )
            for network in ElementTree.parse(path).iterfind("{*}Network")
            for station in network.iterfind("{*}Station")
            for channel in station.iterfind("{*}Channel")
            for found in channel.iterfind("{*}Response/{*}InstrumentSensitivity")
            if 0 < abs(counts := float(found.findtext("{*}Value") or 0)) < math.inf
        ]
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise InputError(
            f"{path}: cannot be read as StationXML ({error}). Fetch it again, for this station "
            "alone and with its responses."
        ) from None


def gains_beside(paths: Iterable[Path]) -> list[Sensitivity]:
    """From every StationXML file in the folders of these recordings."""
    found = []
    for folder in dict.fromkeys(path.parent for path in paths):
        for path in filter(Path.is_file, sorted(folder.glob("*.[xX][mM][lL]"))):
            with path.open("rb") as file:
                if recognises(file.read(START_BYTES)):
                    found += gains_in(path)
    return found


def gain_of(gains: Sequence[Sensitivity], codes: Codes, time_s: float) -> Sensitivity | None:
    found = [one for one in gains if one.codes == codes and one.start_s <= time_s < one.end_s]
    for other in found[1:]:
        if not math.isclose(other.counts, found[0].counts, rel_tol=1e-3):
            raise InputError(
                f"{other.path}: gives {'.'.join(codes)} a gain of {other.counts:g}, but "
                f"{found[0].path} gives {found[0].counts:g}. Keep the right one."
            )
    return found[0] if found else None


def _code(element: ElementTree.Element, key: str = "code") -> str:
    return element.get(key, "").strip(" -")


def _time_s(text: str | None, default_s: float) -> float:
    if not text:
        return default_s
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
