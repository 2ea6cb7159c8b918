"""Reads formats that keep each channel apart, as traces with their own start, rate and unit."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.channels import Input
from swaywatch.io.reader import MAX_RATE_HZ, Chunk, Omission, Reader
from swaywatch.io.together import side_by_side
from swaywatch.io.traces import Runs, align

RATE_TOLERANCE = 1e-3


@dataclass(frozen=True, slots=True)
class ChannelTrace:
    """A stretch of one channel, which is known by its input's name.

    `runs` gives each run's start and samples. Times are in UTC if it is `dated`, or else from 0.
    """

    input: Input
    rate_hz: float
    start_s: float
    end_s: float
    runs: Callable[[], Runs]
    dated: bool = True


def whole(raw: Input, rate_hz: float, start_s: float | None, samples: np.ndarray) -> ChannelTrace:
    if not 0 < rate_hz <= MAX_RATE_HZ or not len(samples):
        raise ValueError(f"{raw.name!r} has {len(samples)} samples at {rate_hz:g} Hz")
    first_s = start_s or 0.0
    end_s = first_s + len(samples) / rate_hz
    return ChannelTrace(
        raw, rate_hz, first_s, end_s, lambda: iter([(first_s, samples)]), bool(start_s)
    )


class TraceReader:
    """Traces of one rate, side by side."""

    def __init__(
        self, name: str, traces: Sequence[ChannelTrace], notes: Sequence[str] = ()
    ) -> None:
        self.name, self.notes = name, tuple(notes)
        self._channels: dict[Input, list[ChannelTrace]] = {}
        for trace in traces:
            self._channels.setdefault(trace.input, []).append(trace)
        self.inputs = tuple(self._channels)
        self.rate_hz = traces[0].rate_hz
        self._origin_s = min(trace.start_s for trace in traces)
        self._length_s = max(trace.end_s for trace in traces) - self._origin_s
        self.start_s = self._origin_s if traces[0].dated else None

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        runs = [self._runs(self._channels[self.inputs[column]], skip_s) for column in columns]
        return align(runs, self.rate_hz, self._length_s)

    def _runs(self, traces: Sequence[ChannelTrace], skip_s: float) -> Runs:
        for trace in sorted(traces, key=lambda trace: trace.start_s):
            if trace.end_s - self._origin_s >= min(skip_s, self._length_s - 1):
                for start_s, samples in trace.runs():
                    yield start_s - self._origin_s, samples


def open_traces(paths: Sequence[Path], traces: Sequence[ChannelTrace]) -> list[Reader]:
    """One reader, and a new one where the sensors are moved, or a channel changes its scale."""
    name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    if len({trace.dated for trace in traces}) > 1:
        raise InputError(f"{name}: only some channels have a date. Read the others separately.")
    changes_s = sorted(_changes_s(sorted(traces, key=lambda trace: trace.start_s)))
    epochs: dict[int, list[ChannelTrace]] = {}
    for trace in traces:
        epochs.setdefault(bisect(changes_s, (trace.start_s + trace.end_s) / 2), []).append(trace)
    return [_at_one_time(name, epochs[number]) for number in sorted(epochs)]


def _changes_s(traces: Sequence[ChannelTrace]) -> Iterator[float]:
    latest: dict[str, ChannelTrace] = {}
    sessions: list[tuple[float, set[str]]] = []
    end_s = -math.inf
    for trace in traces:
        before, latest[trace.input.name] = latest.get(trace.input.name, trace), trace
        if before.input != trace.input or not _same_rate(before, trace):
            yield trace.start_s
        if trace.start_s > end_s:
            sessions.append((trace.start_s, set()))
        sessions[-1][1].add(trace.input.name)
        end_s = max(end_s, trace.end_s)
    # A channel that only drops out, or comes late, is no other set-up.
    for (_, earlier), (start_s, later) in pairwise(sessions):
        if earlier - later and later - earlier:
            yield start_s


def _same_rate(one: ChannelTrace, other: ChannelTrace) -> bool:
    return abs(one.rate_hz / other.rate_hz - 1) < RATE_TOLERANCE


def _at_one_time(name: str, traces: Sequence[ChannelTrace]) -> Reader:
    if len({trace.input for trace in traces}) > len({trace.input.name for trace in traces}):
        raise InputError(
            f"{name}: holds one channel twice for the same time, in different units. Choose the "
            "files of one kind."
        )
    rates: list[list[ChannelTrace]] = []
    for trace in traces:
        if alike := next((group for group in rates if _same_rate(group[0], trace)), None):
            alike.append(trace)
        else:
            rates.append([trace])
    used = [g for g in rates if any(t.input.kind and t.input.default for t in g)] or rates[:1]
    notes = {
        Omission(f"Left out {trace.input.name}, which has another rate."): None
        for group in rates
        if group not in used
        for trace in group
    }
    return side_by_side([TraceReader(name, group, [*notes]) for group in used])
