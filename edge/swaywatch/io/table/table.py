"""Named columns of numbers, whichever format they came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.channels import fold
from swaywatch.io.table.headings import Heading, split_all
from swaywatch.io.units import UNKNOWN

Rows = Iterator[tuple[np.ndarray, float]]


@dataclass(frozen=True)
class Table:
    """`head` is the first rows. `read(columns, row)` yields rows, and the fraction read.

    With a known number of `rows`, reading can start at any. `stamps` are the columns that were
    written as dates (True) or times of day (False), and are now seconds. `words` hold text, as
    numbers that `labels` explains. `units` were stated apart from the headings, and `unit` serves
    acceleration that has no other. Unless `plain`, only a heading can say that it is acceleration.
    `counts` are the whole numbers in the titles, of which one may be the number of samples.
    """

    name: str
    titles: Sequence[str]
    head: np.ndarray
    read: Callable[[Sequence[int], int], Rows]
    rows: int | None = None
    rate_hz: float | None = None
    stamps: Mapping[int, bool] = field(default_factory=dict)
    words: frozenset[int] = frozenset()
    labels: Mapping[float, str] = field(default_factory=dict)
    tail: np.ndarray | None = None
    start_s: float | None = None
    units: tuple[str, ...] = ()
    unit: str | None = UNKNOWN
    plain: bool = True
    notes: tuple[str, ...] = ()
    counts: frozenset[int] = frozenset()

    @cached_property
    def headings(self) -> list[Heading]:
        return split_all(self.titles)

    def values(self, column: int) -> np.ndarray:
        """The first values of a column, without the missing ones."""
        values = self.head[:, column]
        return np.asarray(values[np.isfinite(values)])

    def only(self, keys: Sequence[int], test: Callable[[np.ndarray], np.ndarray]) -> "Table":
        """The rows whose cells in the columns `keys` pass a `test`."""

        def read(columns: Sequence[int], row: int) -> Rows:
            for values, done in self.read([*columns, *keys], 0):
                own = values[test(values[:, len(columns) :]).all(axis=1), : len(columns)]
                if len(own) > row:
                    yield own[row:], done
                row = max(row - len(own), 0)

        head = self.head[test(self.head[:, keys]).all(axis=1)]
        return replace(self, head=head, read=read, rows=None, tail=None)

    def title(self, column: int) -> str:
        return repr(self.titles[column]) if self.titles[column] else str(column)

    def label(self, column: int, value: float) -> str:
        return self.labels.get(value, "") if column in self.words else f"{value:.15g}"

    def column(self, wanted: str) -> int:
        """The column that a user means by a name, or a number from 0."""
        for column, heading in enumerate(self.headings):
            if fold(wanted) in (fold(heading.name), fold(heading.text)):
                return column
        if wanted.isdecimal() and int(wanted[:9]) < len(self.titles):
            return int(wanted[:9])
        listing = ", ".join(map(self.title, range(len(self.titles))[:24]))
        raise InputError(f"{self.name}: layout: there is no column {wanted!r} among {listing}.")
