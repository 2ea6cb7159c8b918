"""A recording that is a table with one row for each sample, and one clock or none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.channels import CONSTANT, Input
from swaywatch.io.reader import HEAD_ROWS, Chunk, Hints, NotAcceleration
from swaywatch.io.table import columns, timestamps
from swaywatch.io.table.clock import TimeColumn, best_clock, clock_columns, unreadable_time
from swaywatch.io.table.table import Table
from swaywatch.quantities import is_gauge

# Stamps as coarse as a minute must change this often to give a rate, within this many rows.
FEWEST_TICKS, MOST_ROWS = 10, 500_000
FEWEST_STEADY_ROWS = 24


class TableReader:
    """`head` is the first raw rows, and `clock_s` the first row's time by the table's own clock."""

    def __init__(self, table: Table, hints: Hints) -> None:
        self.name, self.notes = table.name, table.notes
        clocks = clock_columns(table, hints)
        self.inputs = _without_constants(table, columns.describe(table, clocks))
        _refuse_empty(table, self.inputs)
        vibration = [n for n, raw in enumerate(self.inputs) if raw.kind == "acceleration"]
        self._first_row = _placeholder_rows(table.head[:, vibration])
        self.head = table.head[self._first_row :]
        self._table = table = replace(table, head=self.head, rate_hz=_stated_hz(table))

        slow = any(is_gauge(raw.kind) for raw in self.inputs) or not vibration
        own = _clocks_before(vibration[0], clocks) if vibration else clocks
        self._clock = best_clock(table, clocks, own, slow, hints)
        self.start_s = table.start_s
        self.clock_s: float | None = None
        given_hz = table.rate_hz or hints.rate_hz
        rate_hz = self._measure(self._clock, given_hz) if self._clock else None
        if self._clock and rate_hz:
            titles = " and ".join(map(table.title, self._clock.columns))
            self.notes += (f"The time is in column {titles}.",)
        else:
            self._clock = None
        self.rate_hz: float = rate_hz or given_hz or 0.0
        if not self.rate_hz:
            raise InputError(
                f"{self.name}: the file has no time column and does not state its sample rate. "
                "Give it with --rate, or with `rate_hz` in the configuration."
            )

    def _measure(self, clock: TimeColumn, given_hz: float | None) -> float | None:
        times_s = clock.first_times_s(self.head)
        if len(times_s) == 0:
            raise unreadable_time(self._table, clock.columns[0])
        self.clock_s = self._origin_s = float(times_s[0])
        self.start_s = self._origin_s if clock.dated else self.start_s
        if len(self.head) >= HEAD_ROWS / 2 and np.count_nonzero(np.diff(times_s)) < FEWEST_TICKS:
            times_s = np.empty(0)
            for more_s, _, _ in self._timed([], clock):
                times_s = np.r_[times_s, more_s]
                if np.count_nonzero(np.diff(times_s)) > FEWEST_TICKS or len(times_s) > MOST_ROWS:
                    break
        ticks = np.diff(times_s)
        # One change among repeated stamps does not show how long any of them lasted.
        lone = np.count_nonzero(ticks) == 1 < len(ticks)
        rate_hz = None if lone else timestamps.rate_of(times_s)
        if rate_hz is None and (given_hz is None or (ticks < 0).any()):
            raise InputError(
                f"{self.name}: the time in column {self._table.title(clock.columns[0])} does not "
                f"advance over the first {len(times_s)} data rows. It must rise from row to row; "
                "or give the rate with --rate or `rate_hz`, and --layout time=none."
            )
        return rate_hz

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        if self._clock is None:
            last_row = (self._table.rows or 1) - self._first_row - 1
            row = max(min(int(skip_s * self.rate_hz), last_row), 0)
            for samples, done in self._table.read(columns, self._first_row + row):
                yield Chunk(row / self.rate_hz, self.rate_hz, samples, done)
                row += len(samples)
            return
        line = timestamps.Timestamps(self.rate_hz, self.name)
        for times_s, samples, done in self._timed(columns, self._clock):
            yield from line.chunks(times_s, samples, done)

    def _timed(
        self, columns: Sequence[int], clock: TimeColumn
    ) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """The rows that have a time, which is counted from the first row's."""
        previous_s = turned_s = 0.0
        for values, done in self._table.read([*columns, *clock.columns], self._first_row):
            times_s = clock.times_s(values[:, len(columns) :], turned_s - self._origin_s)
            if not (timed := np.isfinite(times_s)).all():
                times_s, values = times_s[timed], values[timed]
            if len(times_s):
                if (turns_s := clock.turns_s(times_s, previous_s)) is not None:
                    times_s, turned_s = times_s + turns_s, turned_s + turns_s[-1]
                previous_s = times_s[-1]
                yield times_s, values[:, : len(columns)], done


def _without_constants(table: Table, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
    """An unnamed column that never changes, beside others that do, is an id or a status.

    It is read to its end, as a coarse sensor may rest until the earthquake. An array's column is
    a channel even if a dead one, and so is an axis that holds gravity.
    """
    moving = [n for n, raw in enumerate(inputs) if raw.kind == "acceleration"]
    steady = {
        n: table.values(n)[0]
        for n in moving
        if table.unit and not table.titles[n] and columns.setting(table, n)
    }
    steady = {n: value for n, value in steady.items() if not 9.7 < abs(value) < 9.9}
    if not 0 < len(steady) < len(moving) or len(table.head) < FEWEST_STEADY_ROWS:
        return inputs
    constant, first = np.ones(len(steady), bool), np.array(list(steady.values()))
    for values, _ in table.read(list(steady), 0):
        constant &= ((values == first) | np.isnan(values)).all(axis=0)
        if not constant.any():
            break
    left = set(compress(steady, constant))
    return tuple(
        replace(raw, kind=None, why=CONSTANT) if n in left else raw for n, raw in enumerate(inputs)
    )


def _clocks_before(column: int, clocks: Sequence[int]) -> Sequence[int]:
    """The clocks that stand together, nearest before a column; or else all."""
    own = [one for one in clocks if one < column][-1:]
    while own and own[0] - 1 in clocks:
        own.insert(0, own[0] - 1)
    return own or clocks


def _stated_hz(table: Table) -> float | None:
    """The rate in the titles, or in a column that repeats it."""
    for column, heading in enumerate(table.headings):
        if columns.RATE.fullmatch(heading.words) and column not in table.words:
            return table.rate_hz or max(float(columns.setting(table, column) or 0), 0) or None
    return table.rate_hz


def _refuse_empty(table: Table, inputs: Sequence[Input]) -> None:
    rest = [n for n, raw in enumerate(inputs) if raw.kind or (raw.heading and raw.why == "empty")]
    if blank := [column for column in rest if not len(table.values(column))]:
        next(table.read(blank, 0), None)  # names the line, if its cells are spoilt and not empty
    ends = table.head if table.tail is None else np.vstack((table.head, table.tail))
    if rest and table.unit and np.isnan(ends[:, rest]).all():
        raise NotAcceleration(
            f"{table.name}: there are no samples, as these columns are empty: "
            f"{', '.join(map(table.title, rest[:24]))}. Check that the sensor was recording, and "
            "export it again."
        )


def _placeholder_rows(head: np.ndarray) -> int:
    """Some loggers write zeros until the sensor answers, which would read as a jolt of 1 g."""
    zeros = int(np.argmax(head.any(axis=1))) if head.size else 0
    rest = np.nan_to_num(head[zeros : zeros + 20])
    return zeros if zeros and (np.abs(rest.mean(axis=0)) > 5 * rest.std(axis=0)).any() else 0
