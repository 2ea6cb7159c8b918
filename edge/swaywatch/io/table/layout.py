"""The layout of a text table: its separator, its header and where its data begin."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

from swaywatch.errors import InputError
from swaywatch.io.table import dates, headings

MAX_LINE_CHARACTERS = 2**16
SAMPLE_ROWS = 24
HEADER_ROWS = 16

NUMBER = re.compile(r"[-+−]?(\d+([.,]\d+|\.)?|[.,]\d+)([eE][-+]?\d+)?")
GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_WORD = re.compile(r"[^\s\"]+(?: [(\[][^)\]]*[)\]])?")
_TOUCHING = re.compile(r"\.\d+(?:[eE][-+]\d\d)?(?=-\d*\.\d)")
_MISSING = re.compile(r"|[-+]?(nan|inf(inity)?)|n/?a|null|none|-+|\?|#[a-z/0]+[!?]?", re.IGNORECASE)
_INTERVAL = re.compile(
    r"""\b(?: dt | delta[ _]?t | time[ _]?step | sampl\w+?[ _]?(?:interval|period) )
        [ _(\[]* (?P<before>[a-z]*)
        [)\] ]* [:=,;\t]\s* (?P<number> \d*\.?\d+ (?:e-\d\d?)? ) (?![,.]?\d) \ ? (?P<after>[a-z]*)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_UNITS = re.compile(
    r"""(?: (?<!scale.) (?<!range.) (?<!sensitivity.) units? (?:\ of\ \w+)?
          | \b(?:acceleration\w*|data|values) [\w ]*? \ in (?:\ units\ of)? )
        [\s:=,;"(\[]+ (?P<unit> (?:\d*\.?\d+(?:e-?\d+)?\ ?)? [^\s,;"()\]]+ )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_UNITS_LABEL = re.compile(r"\W*(\w+ )?units?\W*", re.IGNORECASE)
_PROCESSING = re.compile(r"|smp|avg|min|max|tot|std|tm[nx]|sm[mx]|wvc|med", re.IGNORECASE)
_HEADER_LABEL = re.compile(r"\W*((headers?|columns?|fields?|format)\W*|.*:)", re.IGNORECASE)
_RATE = re.compile(
    r"""\b(?: sampl\w*[ _]?(?:rate|freq\w*) | (?:output|data)[ _]?rate | fs
            | (?<![a-z]\ )rate(?:_hz)? )\b          # but not a `baud rate`
        (?: \W*(?P<heading>k?)hz )? \W+?
        (?P<number> (?> (?<!,)\d+,\d+ | \d+(?:\.\d*)? ) (?:e[-+]?\d\d?)?+ )
        (?: \ ?(?P<kilo>k?)(?:hz|sps|s/s|samples)\b
          | (?!\ *[\w%]) | (?=\ +\w+\ ?[=:]) )      # no other unit, as in `FS: 2 g`
    """,
    re.IGNORECASE | re.VERBOSE,
)

Row = list[str]


class NoNumbers(InputError):
    """Text with no row of numbers, such as a workbook's cover."""


def split_line(line: str, delimiter: str | None) -> Row:
    line = line.replace("\0", "").replace("\r", " ")
    if delimiter is None:
        # `roof (g)` is one heading, and Fortran's `1.0E-02-6.8E-03` is two numbers.
        return _WORD.findall(_TOUCHING.sub(r"\g<0> ", line))
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    reader = csv.reader([line[:MAX_LINE_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or dates.is_stamp(cell)


def is_data(line: str, cells: Row) -> bool:
    """Empty rows, comments, footers and a repeated header hold no sample."""
    if any(is_value(cell) for cell in cells):
        return not re.match(r"\s*(#[^A-Z]|%|//|;[A-Za-z ][^;]*$)", line)
    return any(cells) and all(
        is_missing(cell) or re.match(r"\W*\d[\d.,]*( |$)", cell) for cell in cells
    )


def mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    half = len(cells) // 2 + 1
    passed = sum(map(test, cells[:half]))
    if passed in (0, half):  # the rest cannot change it
        return passed > 0
    return passed + sum(map(test, cells[half:])) >= half


def find_delimiter(lines: Sequence[str]) -> str | None:
    """None stands for runs of white space."""
    sample = list(islice(filter(str.strip, reversed(lines)), SAMPLE_ROWS))
    for mark in ";\t|":
        if mostly(lambda line: mark in line.strip(" "), sample):  # noqa: B023
            return mark
    if mostly(lambda line: '",' in line or (line.count(",") > 1 and " " not in line), sample):
        return ","
    by_comma, by_space = (
        sum(1.0 if is_value(cell) else -0.01 for line in sample for cell in split_line(line, mark))
        for mark in (",", None)
    )
    if by_space > by_comma:
        return None
    # `0,125` under a single heading is one number.
    if not mostly(lambda line: bool(NUMBER.fullmatch(line.strip())), sample):
        return ","
    titles = [line for line in lines if line.strip() and not re.match(r"\s*-?\d", line)]
    return ";" if titles and not any("," in line for line in titles) else ","


def first_data_row(lines: Sequence[str], delimiter: str | None, path: str) -> tuple[int, int]:
    """The index of the first line of data, and the number of columns."""
    from_end = (split_line(line, delimiter) for line in reversed(lines))
    sample = list(islice((row for row in from_end if any(map(is_value, row))), SAMPLE_ROWS))
    if not sample:
        raise NoNumbers(
            f"{path}: found no rows of numbers, but lines such as "
            f"{next(filter(str.strip, reversed(lines)), '').strip()[:60]!r}. A table needs a row "
            "of plain numbers for each sample; check that the export finished."
        )
    width = Counter(map(len, sample)).most_common(1)[0][0]
    sample = [row for row in sample if len(row) == width]
    numeric = [n for n in range(width) if mostly(is_value, [row[n] for row in sample])]

    plain = [n for n in numeric if all(NUMBER.fullmatch(row[n]) for row in sample)]

    def is_sample(row: Row, spoilt: bool = False) -> bool:
        if not numeric or len(row) <= numeric[-1] or row[0].startswith(("# ", "%", ";")):
            return False
        cells = [row[column] for column in numeric]
        values = [cell for cell in cells if is_value(cell)]
        if any(":" in row[column] for column in plain):  # each channel's starting time
            return False
        if all(is_value(cell) or is_missing(cell) for cell in cells):
            numbered = len(values) > 2 and values == [str(n) for n in range(len(values))]
            return any(cell.strip("-") for cell in cells) and not numbered
        return spoilt and len(values) > 1 and not all(value.isdigit() for value in values)

    rows = (split_line(line, delimiter) for line in lines)
    first = next((index for index, row in enumerate(rows) if is_sample(row)), None)
    # One spoilt cell does not make a header of a row of measurements. Headings below it do.
    while first and is_sample(split_line(lines[first - 1], delimiter), spoilt=True):
        first -= 1
    if first is None:
        raise InputError(
            f"{path}: found no table of numbers. Separate the columns with commas, semicolons "
            "or tabs, with the same number of them in each row."
        )
    while _counts_what_follows([split_line(line, delimiter) for line in lines[first : first + 12]]):
        first += 1
    return first, width


def _counts_what_follows(rows: Sequence[Row]) -> bool:
    """Whether the first row is the number of samples, as in `5000 0.02` above `0.02 -3.2E-04`."""
    count, *rest = (row[0].replace(",", ".") if row else "" for row in rows)
    # The rate may have a line of its own too.
    if not (count.isdecimal() and len(rest := list(filter(NUMBER.fullmatch, rest[1:]))) > 8):
        return False
    sizes = [abs(float(cell.replace("−", "-"))) for cell in rest]
    return float(count) > max(50, 20 * max(sizes)) and any(size % 1 for size in sizes)


def header(above: Sequence[Row], width: int, trailing: bool) -> Row | None:
    """The headings, joined with the row of units below them if there is one."""
    rows = [[headings.normalise(cell) for cell in row] for row in above if any(row)]
    if len(rows) > 2 and all(map(_PROCESSING.fullmatch, rows[-1])):
        # Campbell's TOA5 has the names, then the units, then how each value was processed.
        return _with_units(rows[-3], rows[-2])
    rows = [_uncommented(row, width) for row in rows[-HEADER_ROWS:]]
    if apart := _names_and_units([row for row in rows if len(row) >= width > 1]):
        return apart
    rows = rows[-2:]
    if rows and len(rows[-1]) == 1:
        (line,) = rows[-1]
        if len(words := split_line(line, None)) == width > 1:  # typed with spaces, above tabs
            rows[-1] = words
        elif line.endswith(":") or _UNITS.match(line):
            return None
    # A column with no heading is a `trailing` separator's, or else an index or a date in front.
    rows = [row for row in rows if len(row) >= max(width - 1, 1)]
    rows = [row if len(row) >= width else [*row, ""] if trailing else ["", *row] for row in rows]
    if not rows or not any(rows[-1][1:] if width > 2 else rows[-1]):
        return None
    if any(NUMBER.fullmatch(cell) and not cell.isdecimal() for cell in rows[-1]):
        return None  # a line of settings, such as `16000 0.0100 NPTS, DT`
    last = [cell.strip("()[]") for cell in rows[-1]]
    stated = [cell for cell in last if cell.strip("-")]
    if len(rows) == 2 and (not stated or mostly(headings.is_unit, stated)):
        return _with_units(rows[0], last)
    return rows[-1]


def _names_and_units(rows: Sequence[Row]) -> Row | None:
    """A logger may put its row of units anywhere among serial numbers, places and dates."""
    for place, row in reversed(list(enumerate(rows))):
        cells = [cell.strip("()[]") for cell in row]
        labelled = bool(_UNITS_LABEL.fullmatch(row[0]))
        stated = [cell for cell in cells[labelled:] if cell.strip("-")]
        if sum(map(headings.is_unit, stated)) > max(len(stated) / 2, not labelled):
            near = [*rows[place + 1 :][-1:], *reversed(rows[:place])]
            timed = (one for one in near if any(headings.split(cell).is_time for cell in one))
            names = next((one for one in timed if not any(map(is_value, one))), None)
            return _with_units(names or near[0], cells) if near and (names or labelled) else None
    return None


def _with_units(names: Row, units: Row) -> Row:
    return [
        f"{name} ({unit})" if _may_be_unit(unit) and not headings.split(name).unit else name
        for name, unit in zip(names, units + [""] * len(names), strict=False)
    ]


def _may_be_unit(cell: str) -> bool:
    return headings.is_unit(cell) or ("/" in cell and not is_missing(cell))


def stated_units(above: Sequence[str]) -> tuple[str, ...]:
    """The units in lines such as `Units: g`, or `Acceleration in cm/s^2`."""
    found = (one["unit"].rstrip(".") for line in above for one in _UNITS.finditer(line[:1000]))
    return tuple(unit for unit in map(headings.normalise, found) if headings.is_unit(unit))


def stated_rate(above: Sequence[str]) -> float | None:
    """The rate in a line such as `Sample rate: 200 Hz` or `dt = 5 ms`. `1,000` is ambiguous."""
    for found in filter(None, map(_RATE.search, above)):
        if not GROUPED.fullmatch(found["number"]):
            kilo = found["heading"] or found["kilo"]
            return float(found["number"].replace(",", ".")) * (1000 if kilo else 1)
    for found in filter(None, map(_INTERVAL.search, above)):
        unit = (found["before"] or found["after"] or "").casefold()
        if (step := float(found["number"])) and (
            unit in headings.SECONDS or (not unit and step < 0.1)
        ):
            return 1 / step / headings.SECONDS[unit or "s"]
    return None


def _uncommented(row: Row, width: int) -> Row:
    """Without a comment's mark, or a label as in `;Headers, time, x`."""
    if row[0] in ("#", "%") and len(row) not in (1, width):
        return row[1:]
    if row[0] == "#":  # the heading of the rows' numbers
        return ["no", *row[1:]]
    if len(row) >= width + (row[0][:1] != ";") and _HEADER_LABEL.fullmatch(row[0]):
        return row[1:] + [""] * (len(row) == width)
    return [row[0].lstrip("#%; "), *row[1:]]
