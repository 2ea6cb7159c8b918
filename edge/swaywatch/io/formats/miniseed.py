"""miniSEED 2 and 3. Several files are one recording, as archives keep a file for each channel."""

import heapq
import logging
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import seed, stationxml
from swaywatch.io.channels import Input
from swaywatch.io.formats import datacast
from swaywatch.io.reader import FileFormat, Hints, Reader
from swaywatch.io.stationxml import Codes
from swaywatch.io.trace_reader import RATE_TOLERANCE, ChannelTrace, open_traces
from swaywatch.io.traces import JITTER_S, Runs
from swaywatch.quantities import GRAVITY_M_S2

if TYPE_CHECKING:
    from pymseed import MS3Record

log = logging.getLogger(__name__)

MAX_TURNS = 32  # each keeps the file open once more
MAX_DRIFT = 0.05
STEPS_MEASURED = (3, 200)
# SEED's codes for the encoding of a record's data.
_TEXT_ENCODING, _FLOAT_ENCODINGS = 0, (4, 5)
_OUR_OWN = re.compile(r"FDSN:XX_\w+__H_N_[12ZX]")


@dataclass(slots=True)
class _Span:
    """One channel's records in one file. At each of the `turns`, their time goes back."""

    path: Path
    id: str
    floats: bool
    stated_hz: float
    head: np.ndarray = field(default_factory=lambda: np.empty(0))
    start_s: float = math.inf
    end_s: float = -math.inf
    turns: list[int] = field(default_factory=list)
    _records: int = 0
    _unbroken_s: tuple[float, float] = (-math.inf, -math.inf)
    _stamps: list[tuple[float, int]] = field(default_factory=list)

    def add(self, record: "MS3Record") -> None:
        start_s, end_s = record.starttime_seconds, record.endtime_seconds
        first_s, last_s = self._unbroken_s
        # A record that only repeats what came just before needs no turn.
        if start_s < first_s:
            self.turns.append(self._records)
        joins = first_s <= start_s <= last_s + 1.5 / record.samprate + MAX_DRIFT * (end_s - start_s)
        self._unbroken_s = (first_s, max(last_s, end_s)) if joins else (start_s, end_s)
        self.start_s = min(self.start_s, start_s)
        self.end_s = max(self.end_s, end_s + 1 / record.samprate)
        self._records += 1
        if len(self._stamps) <= STEPS_MEASURED[1] and record.samplecnt:
            self._stamps.append((start_s, record.samplecnt))
        if self.floats and not self.head.any():
            self.head = samples_in(record)

    @property
    def rate_hz(self) -> float:
        """By the stamps, if record after record disagrees with the stated rate in the same way."""
        if len(self._stamps) <= STEPS_MEASURED[0]:
            return self.stated_hz
        starts_s, counts = np.array(self._stamps).T
        steps_s, counts = np.diff(starts_s), counts[:-1]
        usual_s = np.median(steps_s / counts)
        regular = np.abs(steps_s - usual_s * counts) < max(2 * JITTER_S, 0.5 / self.stated_hz)
        measured_s, stated_s = steps_s[regular].sum(), counts[regular].sum() / self.stated_hz
        least_s = max(RATE_TOLERANCE * stated_s, 4 * JITTER_S)
        drifts = least_s < abs(measured_s - stated_s) < MAX_DRIFT * stated_s
        return float(self.stated_hz * stated_s / measured_s) if drifts else self.stated_hz

    def runs(self) -> Runs:
        # A logger that fills a gap later puts those records at the end of the file.
        stretches = [
            islice(filter(self._holds, records(self.path, self.id)), first, last)
            for first, last in pairwise([0, *self.turns, None])
        ]
        for record in heapq.merge(*stretches, key=lambda record: record.starttime):
            if len(samples := samples_in(record)):
                yield record.starttime_seconds, samples

    def _holds(self, record: "MS3Record") -> bool:
        return is_series(record) and (record.encoding in _FLOAT_ENCODINGS) == self.floats


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    spans = [span for path in paths for span in _scan(path)]
    names, gains = seed.names(codes_of(span.id) for span in spans), stationxml.gains_beside(paths)
    ours = {path for path in paths if _is_our_own(path, spans)}
    with_gravity = [span for span in spans if _is_gravity_in_counts(span)]
    fastest_hz: dict[tuple[str, ...], float] = {}
    for span in spans:
        sensor = _sensor(codes_of(span.id))
        fastest_hz[sensor] = max(span.stated_hz, fastest_hz.get(sensor, 0.0))

    def input_of(span: _Span) -> Input:
        codes = codes_of(span.id)
        counts = (not span.floats or seed.are_whole(span.head)) or any(
            codes_of(one.id)[:2] == codes[:2] and one.start_s < span.end_s < one.end_s + 60
            for one in with_gravity
        )
        gain = stationxml.gain_of(gains, codes, span.start_s)
        raw = seed.input_of(codes, names[codes], counts, gain)
        if span.path in ours:
            return replace(raw, unit="m/s^2")
        if (
            raw.kind
            and span.stated_hz < fastest_hz[_sensor(codes)] * 0.9
            and _has_twin(span, spans)
        ):
            return replace(raw, default=False, why="a slower copy of another channel")
        return raw

    traces = [ChannelTrace(input_of(s), s.rate_hz, s.start_s, s.end_s, s.runs) for s in spans]
    return open_traces(paths, traces)


def _sensor(codes: Codes) -> tuple[str, ...]:
    """All but the band, the channel's first letter."""
    return (*codes[:3], codes[3][1:])


def _has_twin(span: _Span, spans: Sequence[_Span]) -> bool:
    sensor = _sensor(codes_of(span.id))
    return any(one.id != span.id and _sensor(codes_of(one.id)) == sensor for one in spans)


def _is_our_own(path: Path, spans: Sequence[_Span]) -> bool:
    """Others use the network XX too, but name their level channels E and N."""
    held = [span for span in spans if span.path == path]
    level = any(not span.id.endswith("Z") for span in held)
    ours = all(span.floats and _OUR_OWN.fullmatch(span.id) for span in held)
    return ours and (level or path.with_suffix(".json").exists())


def _is_gravity_in_counts(span: _Span) -> bool:
    """A Shake's, which shows that its floats are still counts."""
    if codes_of(span.id)[0] != seed.SHAKE_NETWORK or not len(span.head):
        return False
    return bool(0.85 < abs(span.head.mean()) / datacast.COUNTS_PER_M_S2 / GRAVITY_M_S2 < 1.15)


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


def _scan(path: Path) -> list[_Span]:
    spans: dict[tuple[str, bool], _Span] = {}
    for record in filter(is_series, records(path)):
        try:
            key = record.sourceid, record.encoding in _FLOAT_ENCODINGS
        except UnicodeDecodeError:  # a damaged record, which leaves a gap
            continue
        span = spans.get(key) or spans.setdefault(key, _Span(path, *key, record.samprate))
        if abs(record.samprate / span.stated_hz - 1) > RATE_TOLERANCE:
            raise InputError(
                f"{path}: {span.id} changes from {span.stated_hz:g} to {record.samprate:g} Hz. "
                "Use the records of each rate separately."
            )
        span.add(record)
        if len(span.turns) > MAX_TURNS:
            raise InputError(
                f"{path}: the time of {span.id} goes back more than {MAX_TURNS} times. Sort the "
                "records by time."
            )
    if not spans:
        raise InputError(f"{path}: holds no miniSEED record with samples. Export it again.")
    return list(spans.values())


FORMAT = FileFormat(
    (".mseed", ".miniseed", ".ms", ".msd", ".mseed3"),
    re.compile(rb"MS\x03|[\d \0]{6}[DRQM][ \0][A-Za-z\d ]{12}").match,
    _open,
    joined=True,
)
