"""CSV, TSV and other text tables, as instruments, phones and spreadsheets write them."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.reader import HEAD_ROWS, FileFormat, Hints, Reader
from swaywatch.io.table import dates, layout
from swaywatch.io.table.cells import CellParser
from swaywatch.io.table.columns import KEY
from swaywatch.io.table.header_numbers import MOST_ROWS, header_rows
from swaywatch.io.table.headings import words_of
from swaywatch.io.table.layout import MAX_LINE_CHARACTERS, SAMPLE_ROWS, Row, is_value, mostly
from swaywatch.io.table.shapes import reader_of
from swaywatch.io.table.table import Rows, Table

# The parser is fastest on large blocks, and numpy on rows that fit the processor's cache.
BLOCK_BYTES, BLOCK_ROWS, PART_ROWS = 2**23, 2**17, 2**15
HEAD_BLOCKS = 16
# A file with a channel on each line is read whole.
MAX_TRANSPOSED_BYTES, MAX_TRANSPOSED_LINES = 2**24, 64
STRAY_ZEROS = 8  # a serial line gives a few as it starts
# In order of preference.
ENCODINGS = ("utf_8", "utf_16", "cp1252", "latin_1")

_COUNT = re.compile(r"(?<![\w.])\d{3,9}(?![\w.])")


class TextFile:
    """A file's lines in blocks of bytes, with each line ending in a line feed."""

    def __init__(self, path: Path, name: str = "", keep: object = None) -> None:
        self.path, self.name, self._keep = path, name or str(path), keep
        with path.open("rb") as file:
            start = file.read(MAX_LINE_CHARACTERS)
        self._stored = encoding_of(start)
        self.encoding = "utf_8" if self._stored == "utf_16" else self._stored
        self._old_mac = b"\n" not in start
        if start[:1000].decode(self._stored, "replace").count("\0") > STRAY_ZEROS:
            raise InputError(
                f"{self.name}: this is neither UTF-8 text nor another format that swaywatch "
                "reads. Save it as CSV in UTF-8."
            )

    def blocks(
        self, skip_lines: int, sizes: Iterable[int], longest: int = MAX_LINE_CHARACTERS
    ) -> Iterator[tuple[bytes, float]]:
        """Blocks of about `sizes` bytes, and the share read. A line may add `longest` to one."""
        total = max(self.path.stat().st_size, 1)
        with self.path.open("rb") as raw:
            if raw.read(3) != codecs.BOM_UTF8:
                raw.seek(0)
            recoded = self._old_mac or self._stored != self.encoding
            file = io.TextIOWrapper(raw, self._stored, "replace") if recoded else raw
            for _ in range(skip_lines):
                file.readline(longest)
            for size in sizes:
                if isinstance(file, io.TextIOWrapper):
                    text = file.read(size) + file.readline(longest)
                    block, rest = text.encode(self.encoding, "replace"), len(text) - size
                else:  # finding the line's end first saves a copy of the block
                    start = raw.seek(size, io.SEEK_CUR) - size
                    rest = len(raw.readline(longest))
                    raw.seek(start)
                    block = raw.read(size + rest)
                if not block:
                    return
                if rest == longest and b"\0" not in block:
                    raise InputError(
                        f"{self.name}: a line is longer than {longest} characters. If each line "
                        "is a channel, say so with --layout rows."
                    )
                yield block, raw.tell() / total

    def lines(self, skip_lines: int = 0, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        for block, _ in self.blocks(skip_lines, repeat(MAX_LINE_CHARACTERS), longest):
            yield from block.decode(self.encoding, "replace").removesuffix("\n").split("\n")

    def head(self, skip_lines: int) -> list[str]:
        """The first lines, or fewer if they are long."""
        blocks = self.blocks(skip_lines, repeat(MAX_LINE_CHARACTERS, HEAD_BLOCKS))
        found = (one.decode(self.encoding, "replace").removesuffix("\n") for one, _ in blocks)
        return list(islice(chain.from_iterable(one.split("\n") for one in found), HEAD_ROWS))

    def last_lines(self) -> list[str]:
        with self.path.open("rb") as file:
            start = file.read(2) if self._stored == "utf_16" else b""
            file.seek(max(self.path.stat().st_size - 4000, 0) // 2 * 2)
            return (start + file.read()).decode(self._stored, "replace").splitlines()[1:]


class _TextTable:
    def __init__(self, file: TextFile, hints: Hints, sifted: bool = False) -> None:
        self._file, name, skipped = file, file.name, hints.layout.skip
        self._readers = 0
        lines = file.head(skipped)
        delimiter = layout.find_delimiter(lines)
        first, width = layout.first_data_row(lines, delimiter, name)
        self._first_line = skipped + first
        above = [layout.split_line(line, delimiter) for line in lines[:first]]
        # A count or a rate is no heading, but pandas numbers its columns from 0.
        above = [
            row for row in above if row[:1] == ["0"] or not all(map(str.isdecimal, row or [""]))
        ]
        ends = lines[first : first + SAMPLE_ROWS] + lines[first + SAMPLE_ROWS :][-SAMPLE_ROWS:]
        rows = [(line, layout.split_line(line, delimiter)) for line in ends]
        sample = [row for line, row in rows if layout.is_data(line, row)] or [rows[0][1]]
        self._block_bytes = min(BLOCK_BYTES, BLOCK_ROWS * (1 + sum(map(len, ends)) // len(ends)))
        trailing = mostly(lambda cell: not cell, [row[-1] for row in sample])
        titles = layout.header(above, width, trailing)
        if titles is None:
            self._refuse_narrow_header(above, sample, width, delimiter)
            titles = [""] * width

        cells = [[row[n] for row in sample if n < len(row) and row[n]] for n in range(len(titles))]
        stamps = {n: dates.has_date(c[0]) for n, c in enumerate(cells) if mostly(dates.is_stamp, c)}
        last = file.last_lines()
        orders = {}
        for column in stamps:
            written = cells[column]
            if dates.either_order(written[0]):
                all_rows = (layout.split_line(line, delimiter) for line in lines[first:] + last)
                written = [row[column] for row in all_rows if column < len(row)]
            orders[column] = dates.order_of(written, hints.date_order, f"{name}: column {column}")
        words = frozenset(
            n for n, some in enumerate(cells) if n not in stamps and _is_text(titles[n], some)
        )
        padded = bool(re.search(rf" ({re.escape(delimiter or ',')}|\r?$)", lines[first]))
        comma = self._has_decimal_comma(cells)
        self._parser = parser = CellParser(
            name, titles, delimiter, file.encoding, comma, padded, orders, words, lines[:first]
        )
        head, tail = (
            parser.parse("\n".join(some).encode(file.encoding, "replace"), range(len(titles)), None)
            for some in (lines[first:], last[-SAMPLE_ROWS:-1] or lines[first:])
        )
        unheaded = width == 1 or not any(titles)
        if unheaded and not (sifted or hints.layout.shape == "columns"):
            self._refuse_header_numbers(lines[first:], sample[-SAMPLE_ROWS:], head[0])
        top = " ".join((file.head(0) if skipped else lines)[: self._first_line])
        self.table = Table(
            name, titles, head[0], self._read, None, layout.stated_rate(lines[:first]), stamps,
            words, parser.labels, tail[0], units=layout.stated_units(lines[:first]),
            counts=frozenset(map(int, _COUNT.findall(top))),
        )  # fmt: skip

    def _refuse_header_numbers(
        self, lines: Sequence[str], later: Sequence[Row], head: np.ndarray
    ) -> None:
        cells = (layout.split_line(line, self._parser.delimiter) for line in lines[:MOST_ROWS])
        rows = {n: row for n, row in enumerate(cells, 1) if layout.is_data(lines[n - 1], row)}
        if count := header_rows(list(rows.values()), later, head):
            last = self._first_line + list(rows)[count - 1]
            raise InputError(
                f"{self._file.name}: the numbers down to line {last} are unlike those below, as a "
                f"header's would be. If they are no samples, give --layout skip={last}. If they "
                "are, give --layout columns."
            )

    def _refuse_narrow_header(
        self, above: Sequence[Row], sample: Sequence[Row], width: int, delimiter: str | None
    ) -> None:
        """`0,005,1,25` under `time,roof` is two numbers, and must not be read as four."""
        last = next((row for row in reversed(above) if any(row)), None)
        whole = not any("." in cell for row in sample for cell in row)
        if last and delimiter == "," and whole and 2 * len(last) >= width > len(last):
            raise InputError(
                f"{self._file.name}: line {self._first_line + 1} has {width} fields under "
                f"{len(last)} headings, as if commas were both separators and decimal marks. "
                "Export it with semicolons, or with decimal points. If the line above is no "
                f"header, say so with --layout skip={self._first_line}."
            )

    def _has_decimal_comma(self, columns: Sequence[Sequence[str]]) -> bool:
        numbers = [cell for some in columns for cell in some if layout.NUMBER.fullmatch(cell)]
        commas = [cell for cell in numbers if "," in cell]
        if not all(layout.GROUPED.fullmatch(cell) for cell in commas):
            return True
        if len(commas) > sum("." in cell for cell in numbers):
            raise InputError(
                f"{self._file.name}: {commas[0]!r} is ambiguous: the comma could mark decimals or "
                "thousands. Export it with decimal points and no thousands separators."
            )
        return False

    def _read(self, columns: Sequence[int], skip_rows: int) -> Rows:
        number, before = self._first_line + 1, 0.0
        for block, done in self._file.blocks(self._first_line, self._block_sizes()):
            # A logger that loses power leaves its last row cut short.
            last = block[block.rfind(b"\n") + 1 :].decode("latin_1")
            if last and len(layout.split_line(last, self._parser.delimiter)) <= max(columns):
                block = block[: -len(last)]
            values, count = self._parser.parse(block, columns, number)
            number += count
            values, skip_rows = values[skip_rows:], max(skip_rows - len(values), 0)
            parts = np.array_split(values, max(len(values) // PART_ROWS, 1))
            shares, before = np.linspace(before, done, len(parts) + 1)[1:].tolist(), done
            yield from zip(parts, shares, strict=True) if len(values) else ()

    def _block_sizes(self) -> Iterator[int]:
        """The first is small, for a glance. Readers of one table at once share the memory."""
        self._readers += 1
        try:
            yield self._block_bytes // 16
            while True:
                yield self._block_bytes // self._readers
        finally:
            self._readers -= 1


def _is_text(title: str, cells: Sequence[str]) -> bool:
    """A sensor's name may be `0x68`. Under another heading, that is a spoilt number."""
    if not cells or mostly(lambda cell: is_value(cell) or layout.is_missing(cell), cells):
        return False
    named = KEY.fullmatch(words_of(title))
    return bool(named) or not mostly(lambda cell: bool(re.match(r"\W*\d", cell)), cells)


def encoding_of(start: bytes) -> str:
    """That of the first line that is not ASCII, so that a damaged byte further on is harmless."""
    from charset_normalizer import from_bytes

    line = b"".join(start.lstrip(bytes(range(128))).splitlines()[:1])
    possible = [name for name in ENCODINGS if name != "utf_16" or start.startswith(line)]
    fitting = from_bytes(line, cp_isolation=possible, threshold=math.inf)
    return next(name for name in possible if name in [one.encoding for one in fitting])


def open_rows(
    name: str,
    rows: Iterable[Sequence[object]],
    hints: Hints,
    notes: Sequence[str] = (),
    sifted: bool = False,
) -> Reader:
    """Read rows of cells as the CSV that they would be saved as, which a scratch file holds.

    The `notes` are taken once all the rows have been. `sifted` rows of numbers are all samples.
    """
    folder = TemporaryDirectory(prefix="swaywatch-")
    path = Path(folder.name, "rows.csv")
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file, delimiter=";", lineterminator="\n").writerows([*row, ""] for row in rows)
    table = _TextTable(TextFile(path, name, folder), hints, sifted).table
    return reader_of(replace(table, notes=tuple(notes)), hints)


def _channel_rows(file: TextFile, hints: Hints) -> list[Row] | None:
    """The lines of a file that has a channel on each: a few lines, of hundreds of values."""
    stated, size = hints.layout.shape == "rows", file.path.stat().st_size
    if stated and size > MAX_TRANSPOSED_BYTES:
        raise InputError(
            f"{file.name}: a file with a channel on each line is read whole, up to "
            f"{MAX_TRANSPOSED_BYTES >> 20} MB. Save it with a channel in each column."
        )
    if not stated and (hints.layout.shape or size > MAX_TRANSPOSED_BYTES):
        return None
    lines = []
    for line in filter(str.strip, file.lines(hints.layout.skip, MAX_TRANSPOSED_BYTES)):
        lines.append(line)
        if len(lines) > MAX_TRANSPOSED_LINES and not stated:
            return None
    delimiter = layout.find_delimiter([line[:2000] for line in lines if len(line) > 500] or lines)
    rows = [layout.split_line(line, delimiter) for line in lines]
    longest = max(map(len, rows), default=0)
    return rows if stated or longest > 256 else None


def _open(paths: Sequence[Path], hints: Hints) -> Reader:
    file = TextFile(paths[0])
    if rows := _channel_rows(file, hints):
        longest = max(map(len, rows))
        titles = [[" ".join(row)] for row in rows if 2 * len(row) <= longest]
        turned = zip_longest(*(row for row in rows if 2 * len(row) > longest), fillvalue="")
        plain = replace(hints, layout=replace(hints.layout, shape="columns", skip=0))
        return open_rows(file.name, chain(titles, [()], turned), plain)
    return reader_of(_TextTable(file, hints).table, hints)


# A table has no signature. It is what no other format recognises.
FORMAT = FileFormat((".csv", ".tsv", ".txt", ".dat", ".asc"), lambda start: False, _open)
