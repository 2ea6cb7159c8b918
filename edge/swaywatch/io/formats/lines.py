"""Text that a program printed, with names beside the numbers: a serial log, dicts or JSON lines.

The lines become rows of a table. One that is unlike the others, such as a greeting, is no sample.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.channels import fold
from swaywatch.io.formats.text import TextFile, open_rows
from swaywatch.io.reader import HEAD_ROWS, MAX_COLUMNS, FileFormat, Hints, Omission, Reader
from swaywatch.io.table import headings

MAX_JSON_BYTES = 2**25  # of a line, or of a file that is one value
MAX_DEPTH = 6
LONGEST_VECTOR = 4  # a longer list is a block of samples
USUAL_LINES = 3
RECEIVED = "time received"

_STAMP = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d?:\d\d:\d\d(?:[.:]\d+)?(?:Z|[-+]\d\d:\d\d)?"
_VALUE = re.compile(
    rf"(?<![\w^.])(?<![A-Za-z^]-)({_STAMP}|[-+−]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|ovf)\b)"
)
_LABELLED = r"(?![^:=]*\b\d\d?:\d\d)\"?[^\W\d][\w /^()\[\]]{0,40}[:=]\s*[-+]?\d"
_PRINTED = re.compile(
    rf"\s*([\[\"]?{_STAMP}(\]|\s*-?>) |[(\[]\s*-?\d[^a-df-z]*[)\]]\s*$|.{{0,80}}\{{\s*([\"']|\w+:)"
    rf"|(\[?{_STAMP}\W+)?([^\W\d][\w ]{{0,40}}:\s+)?{_LABELLED}"
    rf"|.{{0,40}}\b{_LABELLED}[\d.]*\W+{_LABELLED}"
    r"|[A-Za-z][^,\[]{0,40}\[\s*-?\d[\d.]*,)"
)
_MARKED = re.compile(r"[:=(\[{]")  # much quicker to find, and a table of numbers has none
_JSON = re.compile(r"\s*\[?\s*\{\s*[\"']")
_PYTHON = {"'": '"', "(": "[", ")": "]", "None": "null", "True": "true", "False": "false"}
_PYTHON_WORD = re.compile(r"np\.\w+\(([^()]*)\)|'[^']*'|[()]|None|True|False")
_LOOSE = re.compile(r"\bnan\b|,(?=\s*[]}])")  # as a sketch prints them
_UNIT_FIRST = re.compile(r" ?([^\s,;|:=]+)(?=[\s,;|:]|$)(?!\s*[:=]\s*$)")
_NO_HEADING = re.compile(r"^\W*\d|[.!]$")
_ACCOUNTING = re.compile(r"[,;\t]\s*(\(\d[\d.]*\)|\d[\d.]*-)\s*([,;\t]|$)")
_AXIS_LAST = re.compile(
    r"(.*?)[\s:=]*\b((|[agm]|ac+e?l?_?|gyr?o?_?|mag_?)[xyz](?: ?[(\[].*)?)", re.IGNORECASE
)
_TOPIC = re.compile(r"([\w.-]+(?:/[\w.-]+)+) +\{")

# What terminals and logging libraries put around a line, and what it is without that.
_WRAPPERS = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\x1b\[[\d;]*m", ""),  # a colour
        (r"^b'(.*?)(\\r)?(\\n)?'\s*$", r"\1"),  # Python's bytes
        (r"^\$([A-Z]+),(.*)\*[\dA-F]{2}\s*$", r"\1: \2"),  # NMEA's checksum
        (r"^[IWD] \((\d+)\)(?= [\w.-]+:)", r"millis=\1"),  # ESP-IDF
        (r"^\[([\d:]+\.\d{3}),(\d{3})\] <\w+>", r"\1\2 ->"),  # Zephyr
        (r"^>(?=\w+:)", ""),  # Teleplot
    )
]
_SECTION = re.compile(r"\s*([^\W\d][^:=]{0,40}):?\s*")
_AXIS_FIRST = re.compile(r"\s*[XYZxyz]\s*[:=]")

Record = dict[str, Any]


def recognises(start: bytes) -> bool:
    """Titles above a table have names beside numbers too, but each has its own."""
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin_1")
    lines = [line[:300] for line in text.splitlines() if line.strip()]
    plain = [_unwrapped(line) for line in lines]
    if 2 * sum(map(str.__ne__, lines, plain)) > len(lines):
        return True
    printed = (line for line in lines if _MARKED.search(line) and _PRINTED.match(line))
    shapes = Counter(re.sub(r"[^A-Za-z]|e-?\d", "", line) for line in printed)
    repeated = sum(count for count in shapes.values() if count >= USUAL_LINES)
    return bool(_JSON.match(text)) or 2 * repeated > len(lines)


def _unwrapped(line: str) -> str:
    for pattern, plain in _WRAPPERS if line.startswith(tuple("\x1bb$IWD[>")) else ():
        line = pattern.sub(plain, line)
    return line


def _sectioned(lines: Iterator[str]) -> Iterator[str]:
    """A title that comes again and again, such as `Gyroscope:`, names the axes below it."""
    head = list(islice(lines, HEAD_ROWS))
    counts = Counter(line for line in head if _SECTION.fullmatch(line))
    titles = {line: line.strip(": \t\r") for line, n in counts.items() if n >= USUAL_LINES}
    title = ""
    for line in chain(head, lines):
        if line in titles:
            title = titles[line]
        else:
            yield f"{title} {line}" if title and _AXIS_FIRST.match(line) else line


def _open(paths: Sequence[Path], hints: Hints) -> Reader:
    file = TextFile(paths[0])
    parsed = _parsed(file, hints.layout.skip)
    head = list(islice(parsed, HEAD_ROWS))
    shapes = Counter(tuple(record) for _, records in head for record in records)
    usual = [shape for shape, count in shapes.most_common() if count >= USUAL_LINES]
    # A rare line is a thermometer's or one that was cut short, or else a message with a number.
    often = {name for shape in usual if 2 * shapes[shape] > shapes[usual[0]] for name in shape}
    usual = [shape for shape in usual if any(map(_measures, shape)) or often.issuperset(shape)]
    # Values with no names are placed by their count, so a line that was cut short is of no use.
    bare = [shape for shape in usual if "#0" in shape]
    usual = [shape for shape in usual if shape not in bare[1:]]
    names = list(dict.fromkeys(chain(*usual)))[: MAX_COLUMNS + 1]
    if not names:
        raise InputError(
            f"{file.name}: found no lines of samples. Each line must hold the same numbers, with "
            "the same names."
        )
    known = set(usual)
    spellings = {fold(name): name for name in names} | {name: name for name in names}
    head, parsed = list(_respelt(head, spellings)), _respelt(parsed, spellings)
    first = next(n for n, (_, found) in enumerate(head) if any(tuple(r) in known for r in found))
    above = [line for line, _ in head[:first] if line.strip()]
    notes: list[str] = []

    def samples() -> Iterator[Record]:
        # What comes first is a greeting, unless it looks like the samples.
        skipped = sum(
            "{" in line or any(len(one) == len(usual[0]) for one in found)
            for line, found in head[:first]
        )
        for line, records in chain(head[first:], parsed):
            fitting = [one for one in records if _fits(one, known, line)]
            skipped += bool(line.strip()) and not fitting
            yield from fitting
        if skipped:
            notes.append(Omission(f"Left out the lines that are unlike the rest: {skipped:,}."))

    def rows() -> Iterator[Sequence[object]]:
        yield from ([re.sub(r'[;"\s]', " ", f"# {line[:500]}")] for line in above)
        yield ()
        yield _titles(names, above)
        yield from ([row.get(name) for name in names] for row in _joined(samples()))

    whole = replace(hints, layout=replace(hints.layout, skip=0))
    return open_rows(file.name, rows(), whole, notes, sifted=True)


def _respelt(
    lines: Iterable[tuple[str, list[Record]]], usual: dict[str, str]
) -> Iterator[tuple[str, list[Record]]]:
    """A name that differs from a usual one only in case or spacing is that one."""

    def respelt(record: Record) -> Record:
        return {usual.get(n) or usual.get(fold(n), n): value for n, value in record.items()}

    return ((line, [respelt(one) for one in records]) for line, records in lines)


def _fits(record: Record, usual: set[tuple[str, ...]], line: str) -> bool:
    """An object's keys may vary, and a sentence with a number in it may not."""
    return tuple(record) in usual or (
        (not line or "{" in line) and any(2 * len(record.keys() & one) > len(one) for one in usual)
    )


def _titles(names: Sequence[str], above: Sequence[str]) -> list[str]:
    """Values with no names take those of the last line above them that has as many."""
    bare = [name for name in names if name.startswith("#")]
    found: dict[str, str] = {}
    for line in above:
        words = re.split(r"\s*[,;\t|]\s*", line.rpartition("> ")[2].strip())
        words = words if len(words) > 1 else words[0].split()
        if len(words) == len(bare) and not any(map(_NO_HEADING.search, words)):
            found = dict(zip(bare, words, strict=True))
    return [found.get(name, "") if name in bare else name for name in names]


def _joined(records: Iterable[Record]) -> Iterator[Record]:
    """A sketch may print each sensor or axis on its own line. A row ends when a name recurs."""
    row: Record = {}
    for record in records:
        if not all(map(_is_time, row.keys() & record.keys())):
            yield row
            row = {}
        row = record | row
    yield row


def _measures(name: str) -> bool:
    heading = headings.split(name)
    named = any(pattern.search(heading.words) for pattern in headings.NAMES.values())
    return named or units.parse(heading.unit or "") is not None


@lru_cache(maxsize=MAX_COLUMNS)
def _is_time(name: str) -> bool:
    return headings.split(name).is_time


def _parsed(file: TextFile, skip_lines: int) -> Iterator[tuple[str, list[Record]]]:
    """Each line, and the samples on it."""
    lines = file.lines(skip_lines, MAX_JSON_BYTES)
    start = list(islice(lines, 2))
    whole = len(start) < 2 or start[0].strip().startswith("[") or start[0].strip() == "{"
    if whole and file.path.stat().st_size <= MAX_JSON_BYTES:
        start += lines
        if (value := _json("".join(start))) is not None:
            yield from (("", [record]) for record in _flattened(value))
            return
    start += islice(lines, HEAD_ROWS)
    topics = {found[1] for line in start if (found := _TOPIC.search(line[:300]))}
    for line in _sectioned(map(_unwrapped, chain(start, lines))):
        before, brace, rest = line.replace("\0", "").rstrip().rstrip(",").partition("{")
        if brace and (value := _json(brace + rest)):
            stamp = re.search(_STAMP, before)
            topic = _TOPIC.search(line[:300]) if len(topics) > 1 else None
            records = [one for one in _flattened(value, topic[1] if topic else "") if one]
            yield line, [{RECEIVED: stamp[0]} | one for one in records] if stamp else records
        elif odd := _ACCOUNTING.search(line[:4096]):
            raise InputError(f"{file.name}: cannot read {odd[1]!r}. Write a plain number.")
        else:  # an object that was cut short may end in half a number
            yield line, [] if brace and "}" not in rest else _labelled((before + rest)[:4096])


def _json(text: str) -> Any:
    """Python prints a dict almost as JSON."""

    def translated(word: re.Match[str]) -> str:
        return word[1] or _PYTHON.get(word[0]) or word[0].replace("'", '"')

    text = text if '"' in text[:80] else _PYTHON_WORD.sub(translated, text)
    try:
        return json.loads(_LOOSE.sub(lambda word: "NaN" * (word[0] == "nan"), text))
    except (ValueError, RecursionError):
        return None


def _flattened(value: Any, name: str = "", depth: int = 0) -> list[Record]:
    """The rows of a value. Beside a block of samples, a single value is repeated in each row."""
    if depth > MAX_DEPTH:
        return [{}]
    if isinstance(value, list):
        if len(value) > LONGEST_VECTOR or any(isinstance(one, list | dict) for one in value):
            return [row for one in value for row in _flattened(one, name, depth + 1)]
        value = dict(enumerate(value))
    elif isinstance(value, dict) and len(value) > MAX_COLUMNS // 4 and all(map(str.isdigit, value)):
        return _flattened(list(value.values()), name, depth)  # pandas numbers a column's rows
    if not isinstance(value, dict):
        return [{name: " ".join(value.split()) if isinstance(value, str) else value}]
    parts = [_flattened(one, f"{name} {key}".strip(), depth + 1) for key, one in value.items()]
    count = max(map(len, parts), default=1)
    rows: list[Record] = [{} for _ in range(count)]
    for part in parts:
        for row, own in zip(rows, part * count if len(part) == 1 else part, strict=False):
            row |= own
    return rows


def _labelled(line: str) -> list[Record]:
    line = headings.normalise(line)
    if ";" in line:
        line = re.sub(r"(?<=[;:= ])([-+]?\d+),(?=\d+\s*(;|$))", r"\1.", line)
    pieces = _VALUE.split(line.strip())
    values = ["nan" if value == "ovf" else value for value in pieces[1::2]]
    stamped = bool(values) and ":" in values[0]
    if len(values) <= stamped:
        return []
    gaps = tuple(" ".join(gap.split(" ")) if gap.strip() else " " for gap in pieces[::2])
    return [dict(zip(_names(gaps, stamped), values, strict=True))]


@lru_cache(maxsize=256)
def _names(gaps: tuple[str, ...], stamped: bool) -> list[str]:
    """Headings from the text around the values, as in `Acceleration X: 1, Y: 2, Z: 3 m/s^2`."""
    labels, found_units = [], []
    for number, gap in enumerate(gaps):
        unit = _UNIT_FIRST.match(gap) if number > stamped else None
        unit = unit if unit and headings.is_unit(unit[1]) else None
        found_units.append(unit[1].strip("()[]") if unit else "")
        label = re.sub(r"^[\W_]+|[^\w)\]²]+$", "", gap[unit.end() if unit else 0 :])
        label = re.sub(r".*:\s+(?=\w{3})", "", label)  # a log's tag, but not `Gyro: X`
        labels.append(" ".join(re.sub(r"[:=|,;]", " ", label).split()))

    # Values that share a stem are a sensor's axes, and share its unit too.
    groups: list[tuple[str, list[str], list[str]]] = []
    last_kind = None
    for label, unit_after in list(zip(labels, found_units[1:], strict=False))[stamped:]:
        axis = _AXIS_LAST.fullmatch(label)
        stem, own = (axis[1], axis[2]) if axis else (label, "")
        before = groups[-1][1] if groups else []
        kind = axis[3] if axis else None
        if stem or not before or kind != last_kind or (own and own in before):
            # In `MPU1 ax=1 ay=2 az=3 gx=4`, the first word is the whole line's.
            groups.append((stem or (groups[-1][0] if kind and last_kind else ""), [], []))
        last_kind = kind
        groups[-1][1].append(own)
        groups[-1][2].append(unit_after)
    names = [RECEIVED] * stamped
    for stem, axes, own_units in groups:
        for number, (axis_name, own_unit) in enumerate(zip(axes, own_units, strict=True)):
            name = f"{stem} {axis_name or (number if len(axes) > 1 and stem else '')}".strip()
            shared = own_unit or own_units[-1]
            name = f"{name or f'ch{number}'} ({shared})" if shared else name or f"#{number}"
            names.append(f"{name} {len(names)}" if name in names else name)
    return names


FORMAT = FileFormat((".jsonl", ".ndjson"), recognises, _open)
