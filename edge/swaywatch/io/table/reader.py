"""A recording that is columns of numbers, one of which may be the time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.reader import MAX_COLUMNS, MIN_VIBRATION_RATE_HZ, Chunk, Hints
from swaywatch.io.table import headings, timestamps
from swaywatch.io.table.dates import DAY_S
from swaywatch.quantities import is_gauge

EPOCH_RANGE_S = (1e8, 5e9)
SPREADSHEET_RANGE_DAYS = (25_000, 80_000)
SPREADSHEET_1970_DAYS = 25_569
XSENS_WRAP_S = 2**32 * 1e-6

Rows = Iterator[tuple[np.ndarray, float]]


@dataclass(frozen=True, slots=True)
class Table:
    """`head` is the first rows. `read(columns, row)` yields rows, and the fraction read.

    With a known number of `rows`, reading can start at any. `stamps` are the columns that were
    written as dates (True) or times of day (False), and are now seconds. `words` hold text.
    """

    name: str
    headings: Sequence[str]
    head: np.ndarray
    read: Callable[[Sequence[int], int], Rows]
    rows: int | None = None
    rate_hz: float | None = None
    stamps: Mapping[int, bool] = field(default_factory=dict)
    words: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True)
class TimeColumn:
    """The time is the sum of `columns`, times `scale`, plus `shift_s`. It may wrap around."""

    columns: tuple[int, ...]
    scale: float = 1.0
    shift_s: float = 0.0
    dated: bool = False
    wrap_s: float | None = None

    def times_s(self, values: np.ndarray, previous_s: float | None = None) -> np.ndarray:
        times_s: np.ndarray = values.sum(axis=1, dtype=np.float64) * self.scale + self.shift_s
        if self.wrap_s is None or len(times_s) == 0:
            return times_s
        first_s = times_s[0] if previous_s is None else previous_s
        return np.asarray(np.unwrap(np.r_[first_s, times_s], period=self.wrap_s)[1:])


class TableReader:
    def __init__(self, table: Table, hints: Hints) -> None:
        self.name, self._table = table.name, table
        self.notes: tuple[str, ...] = ()
        if len(table.headings) > MAX_COLUMNS:
            raise InputError(
                f"{self.name}: {len(table.headings)} columns, but the limit is {MAX_COLUMNS}. "
                "Each row must be one sample, and each column one channel."
            )
        if garbled := next(filter(headings.GARBLED_UNIT.search, table.headings), None):
            raise InputError(
                f"{self.name}: the unit in the heading {garbled!r} is garbled. Save the file as "
                "UTF-8, or spell the unit in plain letters, such as degF, ug or m/s^2."
            )
        self._headings = headings.split_all(table.headings)
        ramps = {column for column, values in enumerate(table.head.T) if _is_ramp(values)}
        clocks = self._clock_columns(ramps)
        # A few readings of strain may rise evenly by chance. Hundreds are a count or a time.
        long = len(table.head) >= timestamps.ENOUGH_ROWS
        counters = {column for column in ramps if long or _counts_rows(table.head[:, column])}
        self.inputs = headings.inputs(self._headings, table.head, clocks, table.words | counters)
        self._vibration = [n for n, raw in enumerate(self.inputs) if raw.kind == "acceleration"]
        self._slow = any(is_gauge(raw.kind) for raw in self.inputs) or not self._vibration
        self._first_row = self._placeholder_rows()

        given_hz = table.rate_hz or hints.rate_hz
        self._clock = self._find_clock(clocks, given_hz)
        self.start_s: float | None = None
        rate_hz = None
        if self._clock is not None:
            stamps = table.head[self._first_row :, self._clock.columns]
            times_s = self._clock.times_s(stamps[np.isfinite(stamps).all(axis=1)])
            if len(times_s) == 0:
                raise self._unreadable_time(self._clock.columns[0])
            self._origin_s = float(times_s[0])
            self.start_s = self._origin_s if self._clock.dated else None
            rate_hz = timestamps.rate_of(times_s)
            if rate_hz is None and (given_hz is None or (np.diff(times_s) < 0).any()):
                raise InputError(
                    f"{self.name}: the time in column {self._title(self._clock.columns[0])} does "
                    f"not advance over the first {len(times_s)} data rows. It must rise from row "
                    "to row; or remove it, and give the rate with --rate or `rate_hz`."
                )
            if rate_hz is None:
                self._clock = None
        self.rate_hz: float = rate_hz or given_hz or 0.0
        if not self.rate_hz:
            raise InputError(
                f"{self.name}: the file has no time column and does not state its sample rate. "
                "Give it with --rate, or with `rate_hz` in the configuration."
            )

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        if self._clock is None:
            last_row = (self._table.rows or 1) - self._first_row - 1
            row = max(min(int(skip_s * self.rate_hz), last_row), 0)
            for samples, done in self._table.read(columns, self._first_row + row):
                yield Chunk(row / self.rate_hz, self.rate_hz, samples, done)
                row += len(samples)
            return
        line = timestamps.Timestamps(self.rate_hz, self.name)
        previous_s = self._origin_s
        for values, done in self._table.read([*columns, *self._clock.columns], self._first_row):
            timed = np.isfinite(values[:, len(columns) :]).all(axis=1)
            values = values if timed.all() else values[timed]
            times_s = self._clock.times_s(values[:, len(columns) :], previous_s)
            yield from line.chunks(times_s - self._origin_s, values[:, : len(columns)], done)
            previous_s = times_s[-1] if len(times_s) else previous_s

    def _title(self, column: int) -> str:
        return repr(self._headings[column].text) if self._headings[column].text else str(column)

    def _unreadable_time(self, column: int) -> InputError:
        return InputError(
            f"{self.name}: column {self._title(column)} holds no times that can be read. "
            "Write plain seconds, or dates as 2026-03-31T12:00:00.005Z."
        )

    def _clock_columns(self, ramps: set[int]) -> list[int]:
        found = list(self._table.stamps)
        for column, heading in enumerate(self._headings):
            # A column headed T may as well be a temperature.
            doubtful = heading.words == "t" and heading.unit is None and column not in ramps
            if heading.is_time and not doubtful and column not in found:
                found.append(column)
        if not found and 0 in ramps and len(self._headings) > 1:
            first = self._headings[0]
            if first.unit is None and not _counts_rows(self._table.head[:, 0]):
                found.append(0)
        return found

    def _placeholder_rows(self) -> int:
        """Some loggers write zeros until the sensor answers, which would read as a jolt of 1 g."""
        head = self._table.head[:, self._vibration]
        zeros = int(np.argmax(head.any(axis=1))) if head.size else 0
        rest = np.nan_to_num(head[zeros : zeros + 20])
        return zeros if zeros and (np.abs(rest.mean(axis=0)) > 5 * rest.std(axis=0)).any() else 0

    def _find_clock(self, columns: Sequence[int], given_hz: float | None) -> TimeColumn | None:
        head, stamps = self._table.head, self._table.stamps
        days = [column for column in stamps if stamps[column]]
        hours = [column for column in stamps if not stamps[column]]
        if days:
            apart = hours and not np.nan_to_num(head[:, days[0]] % DAY_S).any()
            return TimeColumn((days[0], hours[0]) if apart else (days[0],), dated=True)
        if hours:
            return TimeColumn((hours[0],), wrap_s=DAY_S)
        readable = [column for column in columns if np.isfinite(head[:, column]).any()]
        if columns and not readable and given_hz is None:
            raise self._unreadable_time(columns[0])
        # Of several, take one with dates, then one that states its unit.
        readable.sort(key=lambda column: self._headings[column].unit is None)
        clocks = [self._dated(column) for column in readable]
        if dated := next(filter(None, clocks), None):
            return dated
        return self._undated(readable[0], given_hz) if readable else None

    def _stated_scale(self, column: int) -> float | None:
        heading = self._headings[column]
        if heading.is_xsens_clock:
            return 1e-6
        words = [units.simplify(heading.unit or ""), *heading.words.split()]
        return next((headings.SECONDS[word] for word in words if word in headings.SECONDS), None)

    def _first_and_step(self, column: int) -> tuple[float, float]:
        values = self._table.head[:, column]
        values = values[np.isfinite(values)]
        return float(values[0]), 1 / (timestamps.rate_of(values) or np.inf)

    def _dated(self, column: int) -> TimeColumn | None:
        first, step = self._first_and_step(column)
        stated = self._stated_scale(column)
        for scale in (stated,) if stated else (1.0, 1e-3, 1e-6, 1e-9):
            # A count of microseconds since boot can be as large as a date in seconds.
            plausible = self._slow or stated or step * scale < 100
            if EPOCH_RANGE_S[0] < first * scale < EPOCH_RANGE_S[1] and plausible:
                return TimeColumn((column,), scale, dated=True)
        low, high = SPREADSHEET_RANGE_DAYS
        if low < first < high and (step < 1e-5 or (self._slow and step <= 1 and stated != 1.0)):
            return TimeColumn((column,), DAY_S, -SPREADSHEET_1970_DAYS * DAY_S, dated=True)
        return None

    def _undated(self, column: int, given_hz: float | None) -> TimeColumn | None:
        if scale := self._stated_scale(column):
            wrap_s = XSENS_WRAP_S if self._headings[column].is_xsens_clock else None
            return TimeColumn((column,), scale, wrap_s=wrap_s)
        _, step = self._first_and_step(column)
        if step <= 1 / MIN_VIBRATION_RATE_HZ:
            return TimeColumn((column,))
        if given_hz is not None:
            fits = [s for s in (1.0, 1e-3, 1e-6, 1e-9) if abs(step * s * given_hz - 1) < 0.1]
            return TimeColumn((column,), fits[0]) if fits else None
        if self._slow:
            return TimeColumn((column,))
        raise InputError(
            f"{self.name}: the time in column {self._title(column)} rises by {step:.6g} a row, in "
            "an unknown unit. Head it `time (ms)`, `time (us)` or `time (s)`, or give the rate "
            "with --rate or `rate_hz`."
        )


def _is_ramp(values: np.ndarray) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    if len(steps) < 3 or (steps < 0).any():
        return False
    usual = np.median(steps)
    return bool(usual > 0 and np.median(np.abs(steps - usual)) < 0.3 * usual)


def _counts_rows(values: np.ndarray) -> bool:
    return bool(np.median(np.diff(values[np.isfinite(values)])) == 1)
