"""Times of day that are written as one number: `hhmmss`, `hhmmss.fff` or `hhmmssfff`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from swaywatch.io.reader import Hints
from swaywatch.io.table.clock import clock_columns
from swaywatch.io.table.dates import DAY_S
from swaywatch.io.table.headings import SECONDS
from swaywatch.io.table.table import Rows, Table


def with_times_of_day(table: Table, hints: Hints) -> Table:
    """With such clocks in seconds since midnight."""
    scales = {
        column: scale
        for column in (() if hints.layout.tick_s else clock_columns(table, hints))
        if column not in table.stamps and column not in table.words
        for scale in (1000, 1)
        if _is_time_of_day(table, column, scale)
    }
    if not scales:
        return table

    def converted(values: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        values = values.astype(np.float64)
        for place, column in enumerate(columns):
            if column in scales:
                values[:, place] = _seconds(values[:, place] / scales[column])
        return values

    def read(columns: Sequence[int], row: int) -> Rows:
        return ((converted(values, columns), done) for values, done in table.read(columns, row))

    every = range(len(table.titles))
    return replace(
        table,
        head=converted(table.head, every),
        tail=None if table.tail is None else converted(table.tail, every),
        read=read,
        stamps={**table.stamps, **dict.fromkeys(scales, False)},
    )


def _seconds(stamps: np.ndarray) -> np.ndarray:
    return np.asarray(stamps - 40 * (stamps // 100) - 2400 * (stamps // 10_000))


def _impossible(stamps: np.ndarray) -> bool:
    wrong = (stamps < 0) | (stamps >= 240_000) | (stamps % 100 > 60) | (stamps % 10_000 >= 6000)
    return bool(wrong.any())


def _is_time_of_day(table: Table, column: int, scale: int) -> bool:
    """Whether it steps from second 59 to the next minute, before any second is 60 or more.

    Within one minute, it makes no difference.
    """
    heading, first = table.headings[column], table.values(column)
    if SECONDS.keys() & {heading.unit, *heading.words.split()} or not len(first):
        return False
    if scale > 1 and (first % 1).any():
        return False
    named = "hhmmss" in heading.text.casefold() and scale == 1
    # The ends often settle it, with no more to read.
    ends = np.r_[first, [] if table.tail is None else table.tail[:, column]] / scale
    one_minute = table.tail is not None and np.ptp(ends // 100) == 0
    if _impossible(ends) or one_minute or named:
        return named and not _impossible(ends)
    later = (values[:, 0] for values, _ in table.read([column], len(table.head)))
    stamps = np.empty(0)
    for values in chain([first], later):
        stamps = np.r_[stamps[-1:], values[np.isfinite(values)] / scale]
        if _impossible(stamps):
            return False
        steps, turns = np.diff(_seconds(stamps)) % DAY_S, np.diff(stamps // 100) != 0
        if (steps[turns] <= 1.5 * steps[~turns].max(initial=0)).any():
            return True
    return False
