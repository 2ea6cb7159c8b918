"""Tables that are stored as matrices of numbers, read a few rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.reader import HEAD_ROWS, MAX_COLUMNS, Hints, Reader, chunk_rows
from swaywatch.io.table.shapes import reader_of
from swaywatch.io.table.table import Rows, Table


@dataclass(frozen=True, slots=True)
class Matrix:
    """Samples by channels. `read(columns, first, step)` yields `step` rows at a time."""

    rows: int
    headings: tuple[str, ...]
    read: Callable[[Sequence[int], int, int], Iterator[np.ndarray]]


def in_memory(headings: Sequence[str], array: np.ndarray) -> Matrix:
    """`array` is samples by `headings`, or the samples of one."""
    array = array.reshape(len(array), len(headings))

    def read(columns: Sequence[int], first: int, step: int) -> Iterator[np.ndarray]:
        for row in range(first, len(array), step):
            yield array[row : row + step, columns]

    return Matrix(len(array), tuple(headings), read)


def open_table(
    name: str,
    matrices: Sequence[Matrix],
    hints: Hints,
    rate_hz: float | None = None,
    start_s: float | None = None,
    notes: Sequence[str] = (),
    unit: str | None = units.UNKNOWN,
) -> Reader:
    """Read matrices of one length as a table: their headings tell the time, kinds and units.

    `unit` is that of acceleration whose heading has none. None is m/s², by the format's custom.
    """
    table = table_of(name, matrices, rate_hz)
    return reader_of(replace(table, start_s=start_s, notes=tuple(notes), unit=unit), hints)


def table_of(name: str, matrices: Sequence[Matrix], rate_hz: float | None = None) -> Table:
    """Put matrices of one length side by side."""
    rows = matrices[0].rows
    owners = [(one, column) for one in matrices for column in range(len(one.headings))]
    if rows == 0 or not 0 < len(owners) <= MAX_COLUMNS:
        raise InputError(
            f"{name}: {rows} samples of {len(owners)} channels. "
            f"It must hold samples by channels, with 1 to {MAX_COLUMNS} channels."
        )

    def read(columns: Sequence[int], row: int, step: int = chunk_rows(len(owners))) -> Rows:
        groups = [[n for n in columns if owners[n][0] is one] for one in matrices]
        readers = [
            one.read([owners[n][1] for n in group], row, step)
            for one, group in zip(matrices, groups, strict=True)
            if group
        ]
        stacked = [n for group in groups for n in group]
        order = [stacked.index(n) for n in columns]
        for parts in zip(*readers, strict=True):
            row += len(parts[0])
            yield parts[0] if len(parts) == 1 else np.hstack(parts)[:, order], row / rows

    head, _ = next(read(range(len(owners)), 0, HEAD_ROWS))
    titles = [one.headings[column] for one, column in owners]
    tail, _ = next(read(range(len(owners)), rows - 1))
    return Table(name, titles, head.astype(np.float64), read, rows, rate_hz, tail=tail)


def is_transposed(rows: int, columns: int) -> bool:
    """Whether a matrix can only be channels by samples."""
    return columns > rows > 0 and (columns > 256 or rows == 1)
