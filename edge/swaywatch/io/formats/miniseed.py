"""miniSEED 2 and 3. Several files are one recording, as archives keep a file for each channel."""

import heapq
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.channels import Input
from swaywatch.io.formats import datacast
from swaywatch.io.reader import Chunk, FileFormat, Hints
from swaywatch.io.stationxml import Codes
from swaywatch.io.traces import Runs, align

if TYPE_CHECKING:
    from pymseed import MS3Record

log = logging.getLogger(__name__)

SHAKE_NETWORK = "AM"
SEISMOMETERS = "HLP"
RATE_TOLERANCE = 1e-3
MAX_TURNS = 32  # each keeps the file open once more
# SEED's codes for the encoding of a record's data.
_TEXT_ENCODING, _FLOAT_ENCODINGS = 0, (4, 5)


@dataclass(slots=True)
class _Span:
    """One channel's records in one file. At each of the `turns`, their time goes back."""

    path: Path
    start_s: float = math.inf
    end_s: float = -math.inf
    turns: list[int] = field(default_factory=list)
    _records: int = 0
    _unbroken_s: tuple[float, float] = (-math.inf, -math.inf)

    def add(self, record: "MS3Record") -> None:
        start_s, end_s = record.starttime_seconds, record.endtime_seconds
        first_s, last_s = self._unbroken_s
        # A record that only repeats what came just before needs no turn.
        if start_s < first_s:
            self.turns.append(self._records)
        joins = first_s <= start_s <= last_s + 1.5 / record.samprate
        self._unbroken_s = (first_s, max(last_s, end_s)) if joins else (start_s, end_s)
        self.start_s, self.end_s = min(self.start_s, start_s), max(self.end_s, end_s)
        self._records += 1


@dataclass(slots=True)
class _Stream:
    """One channel."""

    id: str
    rate_hz: float
    floats: bool
    spans: list[_Span] = field(default_factory=list)

    @property
    def codes(self) -> tuple[str, ...]:
        return codes_of(self.id)


class MiniseedReader:
    def __init__(self, paths: Sequence[Path], hints: Hints) -> None:
        self.name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        streams: dict[str, _Stream] = {}
        for path in paths:
            _scan(path, streams)
        found = list(streams.values())
        wanted = [one for one in found if one.codes[3][1:2] == "N"] or [
            one for one in found if one.codes[3][1:2] in SEISMOMETERS or one.floats
        ]
        rates = Counter(one.rate_hz for one in wanted or found)
        self.rate_hz: float = max(rates, key=lambda rate_hz: (rates[rate_hz], rate_hz))
        self._streams = [
            one for one in found if abs(one.rate_hz / self.rate_hz - 1) < RATE_TOLERANCE
        ]
        for one in wanted:
            if one not in self._streams:
                log.warning("%s: left out %s, which has another rate.", self.name, one.id)
        self.inputs = tuple(
            _input(one, name, one in wanted)
            for one, name in zip(self._streams, _names(self._streams), strict=True)
        )
        spans = [span for one in self._streams for span in one.spans]
        self._origin_s = min(span.start_s for span in spans)
        self._length_s = max(span.end_s for span in spans) - self._origin_s + 1 / self.rate_hz
        self.start_s: float | None = self._origin_s

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        runs = [self._runs(self._streams[column], skip_s) for column in columns]
        return align(runs, self.rate_hz, self._length_s)

    def _runs(self, stream: _Stream, skip_s: float) -> Runs:
        for span in sorted(stream.spans, key=lambda span: span.start_s):
            if span.end_s - self._origin_s < min(skip_s, self._length_s - 1):
                continue
            # A logger that fills a gap later puts those records at the end of the file.
            stretches = [
                islice(filter(is_series, records(span.path, stream.id)), first, last)
                for first, last in pairwise([0, *span.turns, None])
            ]
            for record in heapq.merge(*stretches, key=lambda record: record.starttime):
                if len(samples := samples_in(record)):
                    yield record.starttime_seconds - self._origin_s, samples


def records(path: Path, only: str | None = None) -> Iterator["MS3Record"]:
    """Every whole record: a file that a power cut ended is good up to there."""
    import pymseed

    try:
        yield from pymseed.MS3Record.from_file(path, sourceid=only, skip_not_data=True)
    except pymseed.MiniSEEDError as error:
        if only is None:
            log.warning("%s: read as far as a damaged record (%s).", path, error)


def samples_in(record: "MS3Record") -> np.ndarray:
    """A damaged record has none, and so leaves a gap."""
    import pymseed

    with suppress(pymseed.MiniSEEDError):
        if record.unpack_data():
            return np.array(record.np_datasamples)
    return np.empty(0)


def codes_of(source_id: str) -> Codes:
    parts = source_id.removeprefix("FDSN:").split("_")
    if len(parts) != 6:
        return "", source_id, "", ""
    return parts[0], parts[1], parts[2], "".join(parts[3:])


def is_series(record: "MS3Record") -> bool:
    return bool(record.samprate > 0 and record.encoding != _TEXT_ENCODING)


def _scan(path: Path, streams: dict[str, _Stream]) -> None:
    spans: dict[str, _Span] = {}
    for record in filter(is_series, records(path)):
        try:
            name = record.sourceid
        except UnicodeDecodeError:  # a damaged record, which leaves a gap
            continue
        if name not in spans:
            floats = record.encoding in _FLOAT_ENCODINGS
            spans[name] = _Span(path)
            stream = streams.setdefault(name, _Stream(name, record.samprate, floats))
            stream.spans.append(spans[name])
        if abs(record.samprate / (stream := streams[name]).rate_hz - 1) > RATE_TOLERANCE:
            raise InputError(
                f"{path}: {name} changes from {stream.rate_hz:g} to {record.samprate:g} Hz. "
                "Use the records of each rate separately."
            )
        spans[name].add(record)
        if len(spans[name].turns) > MAX_TURNS:
            raise InputError(
                f"{path}: the time of {name} goes back more than {MAX_TURNS} times. Sort the "
                "records by time."
            )
    if not spans:
        raise InputError(f"{path}: holds no miniSEED record with samples. Export it again.")


def _names(streams: Sequence[_Stream]) -> list[str]:
    """The shortest part of the codes that tells the channels apart."""
    own = (
        all(one.codes[0] == "XX" for one in streams) and len({one.codes[1] for one in streams}) > 1
    )
    for parts in ((1,) if own else (3,), (1,), (1, 3), (1, 2, 3)):
        names = [".".join(one.codes[part] for part in parts) for one in streams]
        if len(set(names)) == len(names) and all(names):
            return names
    return [".".join(one.codes) for one in streams]


def _input(stream: _Stream, name: str, wanted: bool) -> Input:
    network, _, _, code = stream.codes
    raw = replace(datacast.seed_input(code), name=name, heading=".".join(stream.codes))
    if raw.kind and network == SHAKE_NETWORK and not stream.floats:
        return replace(raw, unit="m/s^2")
    raw = replace(raw, kind="acceleration" if wanted else None, scale=1.0)
    return raw if stream.floats else replace(raw, unit="counts")


FORMAT = FileFormat(
    (".mseed", ".miniseed", ".ms", ".msd", ".mseed3"),
    re.compile(rb"MS\x03|[\d \0]{6}[DRQM][ \0][A-Za-z\d ]{12}").match,
    MiniseedReader,
    joined=True,
)
