"""Turns the lines of a text table into numbers. Polars parses them, and we explain the rest.

Of numpy, pyarrow and Polars, only Polars parses as fast as pandas. It is imported when used.
"""

import math
import os
import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from swaywatch.errors import InputError, SwaywatchError
from swaywatch.io.reader import DateOrder
from swaywatch.io.table import dates
from swaywatch.io.table.layout import SAMPLE_ROWS, is_data, is_missing, split_line

if TYPE_CHECKING:
    import polars as pl

MAX_LABELS = 4096
USUALLY_MISSING = ["n/a", "N/A", "NA", "#N/A", "null", "NULL", "None"]

_SECTION = re.compile(r"(?i)\W*(veloc|displac)|\s*(channel|component)\W*\w+\W*$")

_parser_pids: set[int] = set()


def claim_parser(name: str) -> None:
    """Polars' threads do not survive a fork, and a child would wait for them for ever."""
    if _parser_pids - {os.getpid()}:
        raise SwaywatchError(
            f"{name}: a process that was forked after a table was read cannot read one. Call "
            'multiprocessing.set_start_method("spawn") first.'
        )
    _parser_pids.add(os.getpid())


@dataclass(slots=True)
class CellParser:
    """`delimiter` None stands for runs of white space. `padded` cells may end in spaces.

    The lines `above` the first row may come again.
    """

    name: str
    titles: Sequence[str]
    delimiter: str | None
    encoding: str
    decimal_comma: bool
    padded: bool
    orders: Mapping[int, DateOrder]
    words: frozenset[int]
    above: Sequence[str]
    labels: dict[float, str] = field(default_factory=dict)

    def parse(
        self, block: bytes, columns: Sequence[int], number: int | None
    ) -> tuple[np.ndarray, int]:
        """Rows by `columns`, and the number of lines. The first is the file's line `number`.

        With no `number` to blame, a cell that cannot be read is NaN.
        """
        values, doubtful = self._regular(block, columns)
        if values is not None and not doubtful.any():
            return values, len(values)
        lines = block.decode(self.encoding, "replace").removesuffix("\n").split("\n")
        if values is None or len(values) != len(lines):
            values, doubtful = np.empty((len(lines), len(columns))), np.ones(len(lines), bool)
        # Comments, footers, empty rows, a repeated header, and words for a missing value.
        values, kept = np.array(values), np.ones(len(lines), bool)
        for row in np.flatnonzero(doubtful).tolist():
            cells = split_line(lines[row], self.delimiter)
            kept[row] = is_data(lines[row], cells)
            if number and not kept[row] and row + SAMPLE_ROWS < len(lines):
                self._refuse_section(lines[row], number + row)
            if kept[row]:
                cells += [""] * (len(self.titles) - len(cells))
                values[row] = [self._value(cells[n], n, number and number + row) for n in columns]
        return values[kept], len(lines)

    def _refuse_section(self, line: str, number: int) -> None:
        if _SECTION.match(line) and line not in self.above:
            raise InputError(
                f"{self.name}: line {number}, {line.strip()[:40]!r}, begins another series below "
                "the first. Put each channel's acceleration in a column or a file of its own."
            )

    def _regular(
        self, block: bytes, columns: Sequence[int]
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """A row for each line, and the rows that need a closer look."""
        import polars as pl

        claim_parser(self.name)
        texts = self.words.union(self.orders)
        schema = {str(n): pl.String if n in texts else pl.Float64 for n in range(len(self.titles))}
        tidy = self._tidy(block)
        for missing, lenient in ((None, False), (USUALLY_MISSING, False), (None, True)):
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    frame = pl.read_csv(
                        tidy, has_header=False, schema=schema, columns=sorted(set(columns)),
                        separator=self.delimiter or " ", decimal_comma=self.decimal_comma,
                        ignore_errors=lenient, truncate_ragged_lines=True, infer_schema_length=0,
                        null_values=missing, extra_columns="ignore", missing_columns="insert",
                    )  # fmt: skip
            except pl.exceptions.PolarsError:
                continue
            # A stray quote swallows the lines after it.
            if b'"' in block and len(frame) != block.count(b"\n") + (block[-1:] != b"\n"):
                break
            found = [frame.get_column(str(column)) for column in columns]
            values = to_numbers(found, [self.orders.get(n) for n in columns], self.labels)
            numbers = [place for place, n in enumerate(columns) if n not in texts]
            stamps = [place for place, n in enumerate(columns) if n in self.orders]
            doubtful = np.isnan(values[:, stamps]).any(axis=1)
            if not numbers or any(found[place].has_nulls() for place in numbers):
                empty = np.isnan(values[:, numbers])
                doubtful |= empty.any(axis=1) if lenient else empty.all(axis=1)
            return values, doubtful
        return None, np.empty(0, bool)

    def _tidy(self, block: bytes) -> bytes:
        """Without the spaces that pad the cells."""
        if self.delimiter is not None and not self.padded:
            return block
        text = np.frombuffer(block if self.delimiter else block.replace(b"\t", b" "), np.uint8)
        space = text == ord(" ")
        spare = space & np.r_[True, space[:-1] | (text[:-1] == ord("\n"))]
        block = bytes(text[~spare].data)
        for mark in filter(None, (self.delimiter, "\r", "\n")):
            block = block.replace(f" {mark}".encode(), mark.encode())
        return block

    def _value(self, cell: str, column: int, number: int | None) -> float:
        if column in self.words:
            return _code(cell, self.labels)
        try:
            if column in self.orders:
                return dates.seconds(cell, self.orders[column])
            return float((cell.replace(",", ".") if self.decimal_comma else cell).replace("−", "-"))
        except ValueError:
            if number is None or is_missing(cell):
                return math.nan
        title = repr(self.titles[column]) if self.titles[column] else column
        dated = column in self.orders
        wanted = "a date such as 2026-03-31T12:00:00Z" if dated else "a plain number"
        raise InputError(
            f"{self.name}: line {number}, column {title}: cannot read {cell[:40]!r}. Write "
            f"{wanted}, leave the cell empty if it is unknown, or remove a row that is no sample."
        )


def to_numbers(
    columns: Sequence["pl.Series"], orders: Sequence[DateOrder | None], labels: dict[float, str]
) -> np.ndarray:
    """Rows by `columns`. Text with an order is dates, and other text is coded in `labels`."""
    import polars as pl

    values = np.empty((len(columns[0]), len(columns)), order="F")
    for place, (cells, order) in enumerate(zip(columns, orders, strict=True)):
        if order:
            values[:, place] = _seconds(cells, order)
        elif cells.dtype == pl.String:
            few = cells.drop_nulls().unique(maintain_order=True).head(MAX_LABELS)
            codes = {text: _code(text, labels) for text in few}
            coded = cells.replace_strict(codes, default=None, return_dtype=pl.Float64)
            values[:, place] = coded.to_numpy()
        else:
            values[:, place] = cells.to_numpy()
    return values


def _code(text: str, labels: dict[float, str]) -> float:
    if not (text := text.strip()):
        return math.nan
    code = float(zlib.crc32(text.encode(errors="replace")))
    if len(labels) < MAX_LABELS:
        labels[code] = text
    return code


def _seconds(cells: "pl.Series", order: DateOrder) -> np.ndarray:
    """Only the first stamp of each minute is read as a date. The others differ in a number."""
    import polars as pl

    hour, minute, rest = cells.str.splitn(":", 3).struct.unnest().fill_null("").get_columns()
    seconds, keys = rest.cast(pl.Float64, strict=False), [hour, minute]
    if seconds.has_nulls():
        keys.append(zone := rest.str.strip_chars_start("0123456789.,"))
        digits = rest.str.head(rest.str.len_chars() - zone.str.len_chars())
        digits = digits.str.replace(",", ".", literal=True)
        seconds = digits.cast(pl.Float64, strict=False).set(digits == "", 0.0)
    within = seconds.to_numpy()
    changes = [key.ne_missing(key.shift()).to_numpy() for key in keys]
    firsts = np.flatnonzero(np.logical_or.reduce(changes))
    minutes = np.full(len(firsts), np.nan)
    for place, cell in enumerate(cells.gather(firsts).fill_null("")):
        try:
            minutes[place] = round(dates.seconds(cell, order) - within[firsts[place]], 3)
        except ValueError:
            continue
    return np.asarray(minutes.repeat(np.diff(firsts, append=len(cells))) + within)
