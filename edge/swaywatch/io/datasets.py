"""Reads the named arrays of a laboratory's formats, which state their units beside their names."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from swaywatch.errors import InputError
from swaywatch.io import seed, units
from swaywatch.io.channels import Input
from swaywatch.io.reader import Hints, Omission, Reader
from swaywatch.io.table import headings
from swaywatch.io.table.matrix import Matrix, open_table
from swaywatch.io.together import side_by_side

# Far shorter arrays are coordinates, settings or results.
LEAST_SHARE = 0.1
MOST_NAMED = 12

_RUN = re.compile(r"(?i)(.*?\b(run|set-?up|test|trial|record|meas|event|segment|session)[^/]*)/")
_BRACKETS = re.compile(r"[()\[\]{}]")
_RAW = re.compile(r"(?i)m?v(olts?)?|counts?")


@dataclass(frozen=True, slots=True)
class Dataset:
    """The `matrix` is headed by names alone. Groups such as `run 2` follow each other in time."""

    matrix: Matrix
    units: tuple[str, ...]
    group: str = ""
    rate_hz: float | None = None
    start_s: float | None = None

    @property
    def is_clock(self) -> bool:
        return len(self.units) == 1 and is_time(self.matrix.headings[0], self.units[0])


def is_time(name: str, unit: str = "") -> bool:
    return headings.split(_heading(name, unit)).is_time


def open_datasets(
    name: str, every: Sequence[Dataset], hints: Hints, left_out: Sequence[str] = ()
) -> list[Reader]:
    """Those of one group, length and rate are a table. `left_out` names what else the file has."""
    tables: dict[tuple[object, ...], list[Dataset]] = {}
    left_out = [*left_out]
    by_length = sorted(every, key=lambda one: one.matrix.rows)
    for one in every:
        longest = by_length[-1]
        length = float(one.matrix.rows)
        if one.rate_hz:
            length *= longest.rate_hz / one.rate_hz if longest.rate_hz else math.inf
        if one.matrix.rows < 2 or length < LEAST_SHARE * longest.matrix.rows:
            left_out += one.matrix.headings[:1]
        else:
            tables.setdefault((one.group, one.matrix.rows, one.rate_hz, one.start_s), []).append(
                one
            )
    listing = ", ".join(left_out[:MOST_NAMED]) + (", ..." if len(left_out) > MOST_NAMED else "")
    notes = [Omission(f"Left out {listing}.")] if left_out else []
    measured = [table for table in tables.values() if not all(one.is_clock for one in table)]
    if not measured:
        raise InputError(" ".join([f"{name}: holds no samples in time.", *notes]))

    runs: dict[str, list[list[Dataset]]] = {}
    for table in measured:
        run = _RUN.match(f"{table[0].group}/")
        runs.setdefault(run[1] if run else "", []).append(_with_clock(table, every))
    readers = []
    for run_name, held in runs.items():
        title = f"{name}: {run_name}" if len(runs) > 1 else name
        readers += _one_run(title, held, hints, notes)
    return readers


def _with_clock(table: list[Dataset], every: Sequence[Dataset]) -> list[Dataset]:
    """One of the same length, from this group if it has one, or else from one further out."""
    first = table[0]
    if any(one.is_clock for one in table):
        return sorted(table, key=lambda one: not one.is_clock)
    clocks = [one for one in every if one.matrix.rows == first.matrix.rows and one.is_clock]
    own = [one for one in clocks if first.group.startswith(one.group)]
    if first.rate_hz or not (own or len(clocks) == 1):
        return table
    return [max(own or clocks, key=lambda one: len(one.group)), *table]


def _one_run(
    name: str, tables: Sequence[Sequence[Dataset]], hints: Hints, notes: Sequence[str]
) -> list[Reader]:
    uses = Counter(text for table in tables for one in table for text in one.matrix.headings)
    apart = _follow_each_other(tables)
    readers = [_table(name, table, hints, notes, Counter() if apart else uses) for table in tables]
    used = [one for one in readers if any(raw.kind for raw in one.inputs)] or readers[:1]
    return used if apart else [side_by_side(used)]


def _follow_each_other(tables: Sequence[Sequence[Dataset]]) -> bool:
    spans = sorted(
        (first.start_s, first.start_s + first.matrix.rows / first.rate_hz)
        for first in (table[-1] for table in tables)
        if first.start_s and first.rate_hz
    )
    return len(spans) == len(tables) and all(
        before[1] - (before[1] - before[0]) / 10 < after[0] for before, after in pairwise(spans)
    )


def _table(
    name: str, table: Sequence[Dataset], hints: Hints, notes: Sequence[str], uses: Counter[str]
) -> Reader:
    matrices, stated = [], [unit.strip(" []()") for one in table for unit in one.units]
    for one in table:
        group = f"{one.group.replace('/', '.')}." if one.group and not one.is_clock else ""
        names = [group + text if uses[text] > 1 else text for text in one.matrix.headings]
        matrices.append(replace(one.matrix, headings=tuple(map(_heading, names, one.units))))
    reader = open_table(name, matrices, hints, table[-1].rate_hz, table[-1].start_s, notes)
    if len(reader.inputs) == len(stated):
        reader.inputs = tuple(map(_unless_foreign, reader.inputs, stated))
    return reader


def _unless_foreign(raw: Input, unit: str) -> Input:
    """A table would take a unit that it does not know, such as lbf, for part of the name."""
    foreign = seed.calibrates(unit) and not raw.clock and not units.parse(unit)
    return seed.in_unit(raw, unit) if foreign else raw


def _heading(name: str, unit: str) -> str:
    if not (seed.calibrates(unit) or _RAW.fullmatch(unit)):
        return name
    plain = " ".join(_BRACKETS.sub(" ", name.replace(f"({unit})", "")).split())
    return headings.normalise(f"{plain} ({_BRACKETS.sub('', unit)})")
