"""Which columns of a table tell the time, in which unit, and which of them tells it best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.reader import Hints
from swaywatch.io.table.dates import DAY_S, HOUR_S
from swaywatch.io.table.headings import SECONDS, Heading
from swaywatch.io.table.table import Table
from swaywatch.io.table.timestamps import ENOUGH_ROWS, rate_of

EPOCH_RANGE_S = (1e8, 5e9)
# Where 1970 lies in a spreadsheet's days and in MATLAB's, and in the tenths of a microsecond that
# .NET and Windows count.
DAYS_AT_1970, LATEST_DAYS = (25_569, 719_529), 55_000
SECONDS_AT_1970, WINDOWS_TICK_S, WINDOWS_RANGE_S = (
    (62_135_596_800, 11_644_473_600),
    1e-7,
    (1e9, 3e9),
)
TICKS_S = (1.0, 1e-3, 1e-6, 1e-9)
# Longer steps with no unit may as well be the milliseconds of a fast sensor.
LONGEST_PLAIN_STEP_S = 0.1001
# A counter has wrapped when it resumes within this share of its period. Else it was reset.
WRAP_SLACK = 0.02
PLAINLY_TIME = ("time", "timestamp", "time stamp", "date", "datetime", "date time")


@dataclass(frozen=True, slots=True)
class TimeColumn:
    """The time is the sum of `columns`, times their `ticks_s`, plus `shift_s`.

    It may start again after any of `wraps_s`.
    """

    columns: tuple[int, ...]
    ticks_s: tuple[float, ...] = (1.0,)
    shift_s: float = 0.0
    dated: bool = False
    wraps_s: tuple[float, ...] = ()

    def times_s(self, values: np.ndarray, turned_s: float = 0.0) -> np.ndarray:
        """The times of rows by `columns`, which have wrapped by `turned_s` so far."""
        times_s = np.full(len(values), self.shift_s + turned_s)
        for column, tick_s in enumerate(self.ticks_s):
            times_s += values[:, column].astype(np.float64, copy=False) * tick_s
        return times_s

    def turns_s(self, times_s: np.ndarray, previous_s: float) -> np.ndarray | None:
        """What to add to each time for the wraps since `previous_s`; None without any."""
        if not self.wraps_s or (steps := np.diff(times_s, prepend=previous_s)).min() >= 0:
            return None
        turns_s = np.zeros(len(steps))
        for wrap_s in self.wraps_s:
            slack = 0.5 if len(self.wraps_s) == 1 else WRAP_SLACK
            turns_s[(steps + wrap_s >= 0) & (steps + wrap_s < slack * wrap_s)] = wrap_s
        return np.cumsum(turns_s)

    def first_times_s(self, rows: np.ndarray) -> np.ndarray:
        """The times of a table's first rows, but for those that have none."""
        times_s = self.times_s(rows[:, self.columns])
        times_s = times_s[np.isfinite(times_s)]
        turns_s = self.turns_s(times_s, times_s[0]) if len(times_s) else None
        return times_s if turns_s is None else np.asarray(times_s + turns_s)


def is_ramp(values: np.ndarray) -> bool:
    steps = np.diff(values)
    if len(steps) < 3 or (steps < 0).sum() > len(steps) // 1000:
        return False
    usual = np.median(steps)
    return bool(usual > 0 and np.median(np.abs(steps - usual)) < 0.3 * usual)


def clock_columns(table: Table, hints: Hints) -> list[int]:
    """The columns that hold times. `second` and `roof_time` may be sensors, whose values swing."""
    found = [
        column
        for column, heading in enumerate(table.headings)
        if column in table.stamps
        or (heading.is_time and _keeps_time(heading, table.values(column)))
    ]
    if hints.layout.time not in (None, "none"):
        return sorted({*found, table.column(hints.layout.time or "")})
    if found or len(table.titles) < 2:
        return found
    # A few readings may rise evenly by chance, so only the first column is then a clock.
    unnamed = [n for n, title in enumerate(table.titles) if not title and n not in table.words]
    first = [0] if table.headings[0].unit is None else []
    for column in dict.fromkeys(first + unnamed * (len(table.head) >= ENOUGH_ROWS)):
        if is_ramp(values := table.values(column)) and np.median(np.diff(values)) != 1:
            return [column]
    return []


def _keeps_time(heading: Heading, values: np.ndarray) -> bool:
    steps = np.diff(values)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if heading.words.split()[-1:] == ["t"] and heading.unit is None:  # it may be a temperature
        return is_ramp(values) or bool(not falls and rises > 2 and np.ptp(values) > 2)
    swings = min(rises, falls) > max(3, (rises + falls) / 4)
    swings = swings and abs(values[-1] - values[0]) < 0.9 * np.ptp(values)
    return heading.words in PLAINLY_TIME or not swings


def best_clock(
    table: Table, clocks: Sequence[int], own: Sequence[int], slow: bool, hints: Hints
) -> TimeColumn | None:
    """The clock with the evenest steps, among those that keep pace with the channels' `own`.

    It is dated by any other that has dates. `slow` tables may have a row an hour.
    """
    if hints.layout.time == "none":
        return None
    if hints.layout.time is not None:
        own = clocks = [table.column(hints.layout.time)]
    found = list(_Candidates(table, slow, hints).among(clocks))
    if not found:
        return None
    times_s = [one.first_times_s(table.head) for one in found]
    rates = [rate_of(one) for one in times_s]
    owned = (hz for one, hz in zip(found, rates, strict=True) if hz and one.columns[0] in own)
    pace_hz = next(owned, None)
    uneven = [
        np.mean(np.abs(np.diff(times) * hz - 1) > 0.5)
        if hz and (one.columns[0] in own or abs(hz / (pace_hz or hz) - 1) < 0.05)
        else 2.0
        for one, times, hz in zip(found, times_s, rates, strict=True)
    ]
    best = next(one for one, share in zip(found, uneven, strict=True) if share <= min(uneven) + 0.1)
    dated = next((one for one in found if one.dated), best)
    if best.dated or not dated.dated:
        return best
    dates_s, own_s = dated.first_times_s(table.head), best.first_times_s(table.head)
    if len(dates_s) != len(own_s) or not (dates_s % DAY_S).any():
        return best
    # A stamp that was cut to the second is right only in the row at which it changes.
    late_s = dates_s - own_s
    shift_s = late_s.max() if (np.diff(dates_s) == 0).any() else np.median(late_s)
    return replace(best, shift_s=best.shift_s + float(shift_s), dated=True)


class _Candidates:
    def __init__(self, table: Table, slow: bool, hints: Hints) -> None:
        self._table, self._headings, self._slow = table, table.headings, slow
        self._tick_s, self._given_hz = hints.layout.tick_s, table.rate_hz or hints.rate_hz

    def among(self, clocks: Sequence[int]) -> Iterator[TimeColumn]:
        """In order of preference: with dates, with a stated unit, and then the rest."""
        table = self._table
        numbers = [n for n in clocks if n not in table.stamps and n not in table.words]
        readable = [column for column in numbers if len(table.values(column))]
        readable.sort(key=lambda column: self._stated_s(column) is None)
        dated = {column: self._dated(column) for column in readable}
        sure = [*self._stamped(clocks), *filter(None, dated.values())]
        sure.sort(key=lambda one: not one.dated)
        counters = [column for column in readable if not dated[column]]
        sure += [self._counter(n, tick_s) for n in counters if (tick_s := self._stated_s(n))]
        paces = [rate_of(one.first_times_s(table.head)) for one in sure] + [self._given_hz]
        unstated = [column for column in counters if not self._stated_s(column)]
        found = sure + [one for n in unstated if (one := self._unstated(n, paces))]
        if clocks and not found and self._given_hz is None:
            raise self._unknown_tick(unstated[0]) if unstated else unreadable_time(table, clocks[0])
        yield from self._summed(found)
        yield from found

    def _stamped(self, clocks: Sequence[int]) -> Iterator[TimeColumn]:
        stamps = self._table.stamps
        days = [column for column in clocks if stamps.get(column) is True]
        hours = [column for column in clocks if stamps.get(column) is False]
        for day in days:
            if hours and not (self._table.values(day) % DAY_S).any():
                yield TimeColumn((day, hours.pop(0)), (1.0, 1.0), dated=True)
            else:
                yield TimeColumn((day,), dated=True)
        for hour in hours:  # a spreadsheet shows a fine time as minutes and seconds alone
            early = (self._table.values(hour) < HOUR_S).all()
            yield TimeColumn((hour,), wraps_s=(HOUR_S, DAY_S) if early else (DAY_S,))

    def _summed(self, found: Sequence[TimeColumn]) -> Iterator[TimeColumn]:
        """A time in parts, such as whole seconds, and milliseconds that stay under one second."""
        parts = sorted(found, key=lambda one: (not one.dated, -one.ticks_s[-1]))
        if len(parts) < 2:
            return
        total = parts[0]
        for part in (one for one in parts[1:] if not one.dated):
            step_s, times_s = total.ticks_s[-1], part.times_s(self._table.head[:, part.columns])
            coarse = not (total.first_times_s(self._table.head) % step_s).any()
            if coarse and part.ticks_s[0] < step_s and np.nanmax(times_s) < step_s:
                columns, ticks_s = total.columns + part.columns, total.ticks_s + part.ticks_s
                total = replace(total, columns=columns, ticks_s=ticks_s)
        if total is not parts[0]:
            yield total

    def _stated_s(self, column: int) -> float | None:
        heading = self._headings[column]
        if self._tick_s or heading.is_xsens_clock:
            return self._tick_s or 1e-6
        words = [units.simplify(heading.unit or ""), *heading.words.split()]
        return next((SECONDS[word] for word in words if word in SECONDS), None)

    def _step(self, column: int) -> float:
        return 1 / (rate_of(self._table.values(column)) or np.inf)

    def _dated(self, column: int) -> TimeColumn | None:
        first, stated_s = self._table.values(column)[0], self._stated_s(column)
        for origin_s in () if stated_s else SECONDS_AT_1970:
            if WINDOWS_RANGE_S[0] < first * WINDOWS_TICK_S - origin_s < WINDOWS_RANGE_S[1]:
                return TimeColumn((column,), (WINDOWS_TICK_S,), -origin_s, dated=True)
        for tick_s in (stated_s,) if stated_s else TICKS_S:
            # A count of microseconds since boot can be as large as a date in seconds.
            if EPOCH_RANGE_S[0] < first * tick_s < EPOCH_RANGE_S[1] and (
                self._slow or stated_s or self._step(column) * tick_s < 0.9
            ):
                return TimeColumn((column,), (tick_s,), dated=True)
        for origin in (days for days in DAYS_AT_1970 if 0 < first - days < LATEST_DAYS):
            step = self._step(column)
            if step < 1e-5 or (self._slow and step <= 1 and stated_s != 1.0):
                return TimeColumn((column,), (DAY_S,), -origin * DAY_S, dated=True)
        return None

    def _counter(self, column: int, tick_s: float) -> TimeColumn:
        if self._headings[column].is_xsens_clock:
            return TimeColumn((column,), (tick_s,), wraps_s=(2**32 * tick_s,))
        # A sketch may divide its 32-bit `micros()` or `millis()` before it prints them.
        wraps_s = [2**bits * tick_s for bits in (16, 24, 31, 32)] + [2**32 * s for s in TICKS_S]
        return TimeColumn((column,), (tick_s,), wraps_s=(*wraps_s, 60.0, DAY_S))

    def _unstated(self, column: int, paces_hz: Sequence[float | None]) -> TimeColumn | None:
        step = self._step(column)
        for pace_hz in filter(None, paces_hz):
            for tick_s in TICKS_S:
                if abs(step * tick_s * pace_hz - 1) < 0.1:
                    return self._counter(column, tick_s)
        seconds = step <= LONGEST_PLAIN_STEP_S or (self._slow and self._given_hz is None)
        return self._counter(column, 1.0) if seconds else None

    def _unknown_tick(self, column: int) -> InputError:
        return InputError(
            f"{self._table.name}: the time in column {self._table.title(column)} rises by "
            f"{self._step(column):.6g} a row, in an unknown unit. Head it `time (ms)`, `time (us)` "
            "or `time (s)`, say so with --layout tick=ms, or give the rate with --rate or "
            "`rate_hz`."
        )


def unreadable_time(table: Table, column: int) -> InputError:
    return InputError(
        f"{table.name}: column {table.title(column)} holds no times that can be read. Write plain "
        "seconds, or dates as 2026-03-31T12:00:00.005Z; or give the rate with --rate or `rate_hz`."
    )
