"""Tables that are not one row for each sample: spectra, wrapped lines, and several clocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.reader import MAX_COLUMNS, Hints, NotAcceleration, Reader
from swaywatch.io.table.clock import clock_columns
from swaywatch.io.table.columns import describe, is_frequency, says_acceleration
from swaywatch.io.table.headings import GARBLED_UNIT, normalise, split
from swaywatch.io.table.hhmmss import with_times_of_day
from swaywatch.io.table.reader import TableReader
from swaywatch.io.table.sensors import by_sensor
from swaywatch.io.table.table import Rows, Table
from swaywatch.io.table.turns import refuse_turns, with_turns
from swaywatch.io.together import side_by_side

FEWEST_TURNS = 100


def reader_of(table: Table, hints: Hints) -> Reader:
    if len(table.titles) > MAX_COLUMNS:
        raise InputError(
            f"{table.name}: {len(table.titles)} columns, but the limit is {MAX_COLUMNS}. "
            "If each line is a channel, say so with --layout rows."
        )
    if garbled := next(filter(GARBLED_UNIT.search, map(normalise, table.titles)), None):
        raise InputError(
            f"{table.name}: the unit in the heading {garbled!r} is garbled. Save the file as "
            "UTF-8, or spell the unit in plain letters, such as degF, ug or m/s^2."
        )
    _refuse_spectrum(table)
    table = with_times_of_day(table, hints)
    if hints.layout.turns:
        table = with_turns(table, hints.layout.turns)
        hints = replace(hints, layout=replace(hints.layout, by=(str(len(table.titles) - 1),)))
    parts = [table]
    for divide in (by_sensor, _by_clock, _by_filled_rows):
        parts = [own for part in parts for own in divide(part, hints)]
    return side_by_side([TableReader(_unwrapped(part, hints), hints) for part in parts])


def _refuse_spectrum(table: Table) -> None:
    """A spectrum has rising frequencies or periods where a recording has its time."""
    for column, heading in enumerate(table.headings[:2]):
        if is_frequency(table, column):
            raise NotAcceleration(
                f"{table.name}: this is a spectrum, against {table.title(column)}, and no "
                "recording. Export the acceleration against time."
            )
        if heading.is_time or column in table.stamps:
            return


def _moving(table: Table, clocks: Sequence[int]) -> list[int]:
    return [n for n, raw in enumerate(describe(table, clocks)) if says_acceleration([raw])]


def _by_clock(table: Table, hints: Hints) -> list[Table]:
    """`time a, a, time b, b` is two tables. A clock is named for its channels, or beside them."""
    clocks = clock_columns(table, hints)
    if len(clocks) < 2 or hints.layout.time:
        return [table]
    moving, everything = _moving(table, clocks), range(len(table.titles))
    words = [set(heading.words.split()) for heading in table.headings]
    marks = {n: {word for word in words[n] if not split(word).is_time} for n in clocks}
    named = {n: [own for own in clocks if marks[own] and marks[own] <= words[n]] for n in moving}
    if all(len(found) == 1 for found in named.values()):
        owners = {column: found[0] for column, found in named.items()}
        owners |= {clock: clock for clock in owners.values()}
    else:
        # Clocks that stand together serve the columns after them, or else all those before them.
        order = everything[::-1] if moving and moving[0] < clocks[0] else everything
        starts = [n for n in order if n in clocks and n - order.step not in clocks]
        owners = {n: start for start in starts for n in order[order.index(start) :]}
    served = list(dict.fromkeys(owners.get(column) for column in moving))
    if len(served) < 2 or None in served:
        return [table]
    next(table.read(clocks, 0), None)  # no rate can stand in for a spoilt one of several clocks
    # Any other column stays beside the one before it, so that each keeps its number if it can.
    parts: dict[int | None, list[int]] = {}
    owner = served[0]
    for column in everything:
        owner = owners[column] if owners.get(column) in served else owner
        parts.setdefault(owner, []).append(column)
    table = replace(table, notes=(*table.notes, "Each channel is read by its own clock."))
    return [_some(table, own) for own in parts.values()]


def _by_filled_rows(table: Table, hints: Hints) -> list[Table]:
    """An app may give each sensor's reading a row of its own, and leave the other cells empty."""
    filled = np.isfinite(table.head)
    sparse = (filled.mean(axis=0) < 0.8) & (np.diff(filled, axis=0).sum(axis=0) > FEWEST_TURNS)
    if not sparse.any() or not (clocks := clock_columns(table, hints)):
        return [table]
    inputs, moving = describe(table, clocks), _moving(table, clocks)
    others = np.delete(filled, clocks, axis=1)
    # Where no other sensor has the row, a sample was lost.
    if not moving or not sparse[moving].all() or others.any(axis=1).mean() < 0.95:
        return [table]
    parts: dict[bytes, list[int]] = {}
    for column in (n for n, raw in enumerate(inputs) if raw.kind and filled[:, n].sum() > 2):
        parts.setdefault(filled[:, column].tobytes(), []).append(column)
    # The first part has all that is not measured, so that each column keeps its number if it can.
    first, *rest = parts.values()
    spare = [n for n in range(len(inputs)) if not any(n in own for own in rest)]
    return [
        _some(table.only(own[:1], np.isfinite), spare if own is first else [*clocks, *own])
        for own in parts.values()
    ]


def _some(table: Table, own: Sequence[int]) -> Table:
    return replace(
        table,
        titles=[table.titles[column] for column in own],
        head=table.head[:, own],
        tail=None,
        read=lambda columns, row: table.read([own[column] for column in columns], row),
        stamps={n: table.stamps[column] for n, column in enumerate(own) if column in table.stamps},
        words=frozenset(n for n, column in enumerate(own) if column in table.words),
    )


def _unwrapped(table: Table, hints: Hints) -> Table:
    """One channel whose samples run along each line, and then on to the next line."""
    if hints.layout.shape not in (None, "wrapped"):
        return table
    clocks = clock_columns(table, hints)
    along = _moving(table, clocks)
    if table.unit and not (hints.layout.shape or hints.layout.by):
        refuse_turns(table, along, clocks)
    if not along or not (hints.layout.shape or _runs_on(table.head[:, along])):
        return table
    if not (hints.layout.shape or clocks):
        _refuse_several_series(table, along)
    width, stamps = len(along), table.stamps

    def unwrap(values: np.ndarray) -> np.ndarray:
        """Each sample gets its line's time, as when a logger stamps them in bursts."""
        rows = np.c_[values[:, width:].repeat(width, axis=0), values[:, :width].ravel()]
        # The last line may be short.
        short = int(np.argmax(np.isfinite(values[-1, :width][::-1])))
        return np.asarray(rows[: len(rows) - short])

    def read(columns: Sequence[int], row: int) -> Rows:
        for values, done in table.read([*along, *clocks], 0):
            rows = unwrap(values)
            if len(rows) > row:
                yield rows[row:, columns], done
            row = max(row - len(rows), 0)

    return replace(
        table,
        titles=[*(table.titles[column] or "time" for column in clocks), table.titles[along[0]]],
        head=unwrap(table.head[:, [*along, *clocks]]),
        tail=None,
        read=read,
        rows=None,
        stamps={n: stamps[column] for n, column in enumerate(clocks) if column in stamps},
        words=frozenset(),
        notes=(*table.notes, f"Each line holds {width} samples of one channel."),
    )


def _refuse_several_series(table: Table, along: Sequence[int]) -> None:
    """An agency may put velocity and displacement below the acceleration, with no title between.

    Each series then ends in a short line, or they add up to a multiple of the header's count.
    """
    ends = [np.isnan(values[:, 0]) for values, _ in table.read(along[-1:], 0)]
    short, width = np.concatenate(ends), len(along)
    lines = {-(-count // width) for count in table.counts}
    repeated = [n for n in lines if len(short) in (2 * n, 3 * n) and len(short) not in lines]
    if rows := [*(np.flatnonzero(short[:-1])[:1] + 1), *repeated]:
        raise InputError(
            f"{table.name}: a series seems to end at data row {rows[0]}, with another below it, "
            "such as its velocity. Put each channel's acceleration in a file of its own. If it is "
            "all one series, give --layout wrapped."
        )


def _runs_on(rows: np.ndarray) -> bool:
    """Whether the step from a line's end to the next one's start is like each step along it.

    Between channels, that step is never much shorter than the one down a column.
    """
    # An agency's header has rows of numbers too.
    rows = rows[np.isfinite(rows).all(axis=1)][len(rows) // 10 :]
    if len(rows) < 27 or rows.shape[1] < 3:
        return False
    steps = np.abs(np.diff(np.c_[rows[:-1], rows[1:, 0]], axis=1)).mean(axis=0)
    down = np.abs(np.diff(rows, axis=0)).mean()
    return bool(steps.max() < 1.6 * steps.min() and steps[-1] < 0.8 * down)
