"""Tables whose sensors take turns at the rows, with no column to say whose row it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.table.table import Rows, Table
from swaywatch.io.table.timestamps import ENOUGH_ROWS

MOST_TURNS, MOST_ALIKE_STAMPS = 12, 4
TURN = "turn"


def with_turns(table: Table, count: int) -> Table:
    """With a last column that counts the rows from 1 to `count`, again and again."""
    width = len(table.titles)

    def turns(first: int, rows: int) -> np.ndarray:
        return np.arange(first, first + rows) % count + 1

    def read(columns: Sequence[int], row: int) -> Rows:
        for values, done in table.read(range(width), row):
            yield np.c_[values, turns(row, len(values))][:, columns], done
            row += len(values)

    head = np.c_[table.head, turns(0, len(table.head))]
    return replace(table, titles=[*table.titles, TURN], head=head, read=read, tail=None)


def refuse_turns(table: Table, moving: Sequence[int], clocks: Sequence[int]) -> None:
    """A machine's tone repeats every few rows too, but swings evenly, and repeats no stamps."""
    rows = np.asfortranarray(table.head[:ENOUGH_ROWS, moving])
    if len(rows) < ENOUGH_ROWS or not (rows := rows[:, np.isfinite(rows).all(axis=0)]).size:
        return
    next_row = np.abs(np.diff(rows, axis=0)).mean(axis=0)
    changes = [np.flatnonzero(np.diff(table.head[:ENOUGH_ROWS, column])) for column in clocks]
    repeats = {int(steps[0]) for one in changes if len(set(steps := np.diff(one))) == 1}
    for count in range(2, MOST_TURNS + 1):
        alike = np.abs(rows[count:] - rows[:-count]).mean(axis=0) < 0.6 * next_row
        if not alike.any():
            continue
        turns = rows[: len(rows) // count * count, alike].reshape(-1, count, alike.sum())
        stamped = count <= MOST_ALIKE_STAMPS and count in repeats and 1 not in repeats
        if stamped or _gravity_in_some(turns):
            raise InputError(
                f"{table.name}: {count} sensors or axes seem to take turns at the rows, and no "
                f"column names them. If so, give --layout turns={count}. If all rows are one "
                "sensor's, give --layout columns."
            )


def _gravity_in_some(turns: np.ndarray) -> bool:
    """Whether a column is steady and large in some turns, and near zero in all the others."""
    levels = turns.mean(axis=0)
    most = np.abs(levels).max(axis=0)
    large, small = np.abs(levels) > most / 2, np.abs(levels) < most / 4
    steady = turns.std(axis=0).min(axis=0) < most / 10
    one_way = np.abs(levels.sum(axis=0)) > most / 2
    return bool(((large | small).all(axis=0) & small.any(axis=0) & steady & one_way).any())
