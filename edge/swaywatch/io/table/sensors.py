"""Tables with a row for each sensor or axis, and a column that says whose row it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import ref

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.reader import HEAD_ROWS, Hints, Omission, chunk_rows
from swaywatch.io.table.clock import clock_columns
from swaywatch.io.table.columns import KEY, describe, says_acceleration
from swaywatch.io.table.headings import Heading
from swaywatch.io.table.table import Rows, Table

MAX_SENSORS = 64
# Up to so many each parse the table, which needs no scratch files.
FEW_SENSORS = 4
FEWEST_ROWS = 4


@dataclass(slots=True)
class _SensorRows:
    last: np.ndarray
    first: list[np.ndarray] = field(default_factory=list)
    count: int = 0


class _SortedRows:
    """Parses the table once, into a scratch file for each sensor. They last while any is read."""

    def __init__(self, table: Table, keys: Sequence[int]) -> None:
        self._table, self._keys = table, keys
        self._folder: ref[TemporaryDirectory[str]] | None = None

    def read(self, key: tuple[float, ...], columns: Sequence[int], row: int) -> Rows:
        folder = (self._folder and self._folder()) or self._sort()
        path, width = Path(folder.name, str(key)), len(self._table.titles)
        rows, step = path.stat().st_size // (8 * width), chunk_rows(width)
        for first in range(row, rows, step):
            values = np.fromfile(path, count=step * width, offset=8 * width * first)
            yield values.reshape(-1, width)[:, columns], min((first + step) / rows, 1.0)

    def _sort(self) -> TemporaryDirectory[str]:
        folder = TemporaryDirectory(prefix="swaywatch-")
        for key, own in _grouped(self._table, self._keys):
            with Path(folder.name, str(key)).open("ab") as file:
                file.write(own.astype(np.float64).tobytes())
        self._folder = ref(folder)
        return folder


def by_sensor(table: Table, hints: Hints) -> list[Table]:
    """A table for each sensor, or the table itself."""
    keys = [table.column(name) for name in hints.layout.by]
    if not keys and not hints.layout.shape:
        keys = [n for n, one in enumerate(table.headings) if _is_key(table, n, one)]
    if not keys:
        return [table]
    sensors = _scan(table, keys)
    parts = [_own_rows(table, keys, key, np.vstack(one.first)) for key, one in sensors.items()]
    if not parts or not (hints.layout.by or _simultaneous(parts, sensors, hints)):
        return [table]
    if len(parts) > FEW_SENSORS:
        read = _SortedRows(table, keys).read
        parts = [
            replace(one, read=partial(read, key)) for key, one in zip(sensors, parts, strict=True)
        ]

    def measured(part: Table) -> bool:
        return any(raw.kind and raw.default for raw in describe(part, clock_columns(part, hints)))

    # Beside rows that say that they are acceleration, a plain name is not.
    named = [replace(part, plain=False) for part in parts]
    if any(says_acceleration(describe(part, ())) for part in named):
        parts = named
    kept = [part for part in parts if measured(part)] or parts[:1]
    note = f"Column {' and '.join(map(table.title, keys))} tells the sensors' rows apart."
    left = [
        _label(table, keys, key)
        for key, part in zip(sensors, parts, strict=True)
        if not any(part is one for one in kept)
    ]
    omitted = [Omission(f"Left out, as no acceleration: {', '.join(left)}.")] if left else []
    return [replace(part, notes=(*table.notes, note, *omitted)) for part in kept]


def _is_key(table: Table, column: int, heading: Heading) -> bool:
    """It has a few values, and is headed as a sensor's name, or they take turns."""
    values = table.values(column)
    if heading.unit or column in table.stamps or len(values) < FEWEST_ROWS or (values % 1).any():
        return False
    count = len(np.unique(values))
    if count > min(MAX_SENSORS, len(values) / 2):
        return False
    if KEY.fullmatch(heading.words):
        # Each sensor's rows may also lie together, one sensor after the other.
        last = () if table.tail is None else table.tail[:, column]
        return count > 1 or any(value != values[0] for value in last if np.isfinite(value))
    if count == 1 or np.mean(values[count:] == values[:-count]) < 0.9:
        return False
    if np.mean(np.diff(values) != 0) < 0.9:
        return False
    if column in table.words:
        return True
    # A counter within each packet takes turns too, but its rows run on from each other.
    others = np.delete(table.head, column, axis=1)
    others = others[:, np.isfinite(others).all(axis=0) & (np.diff(others, axis=0) < 0).any(axis=0)]
    next_row, next_turn = (np.abs(others[lag:] - others[:-lag]).mean(axis=0) for lag in (1, count))
    return bool((next_turn < 0.8 * next_row).any() and (next_turn < 1.25 * next_row).all())


def _grouped(table: Table, keys: Sequence[int]) -> Iterator[tuple[tuple[float, ...], np.ndarray]]:
    """Each sensor's share of each block of rows, in the order in which they first come."""
    for rows, _ in table.read(range(len(table.titles)), 0):
        rows = rows[np.isfinite(rows[:, keys]).all(axis=1)]
        order = np.lexsort(rows[:, keys].T)
        starts = np.flatnonzero(np.diff(rows[:, keys][order], axis=0).any(axis=1)) + 1
        for own in sorted(np.split(order, starts) if len(rows) else [], key=lambda own: own[0]):
            yield tuple((rows[own[0], keys] + 0.0).tolist()), rows[own]


def _scan(table: Table, keys: Sequence[int]) -> dict[tuple[float, ...], _SensorRows]:
    found: dict[tuple[float, ...], _SensorRows] = {}
    for key, own in _grouped(table, keys):
        sensor = found.setdefault(key, _SensorRows(own[-1]))
        if sensor.count < HEAD_ROWS:
            sensor.first.append(own[: HEAD_ROWS - sensor.count].astype(np.float64))
        sensor.last, sensor.count = own[-1].copy(), sensor.count + len(own)
        if len(found) > MAX_SENSORS:
            raise InputError(
                f"{table.name}: column {table.title(keys[0])} names over {MAX_SENSORS} "
                "sensors. If all rows are one sensor's, say so with --layout columns."
            )
    # A garbled name is no sensor.
    return {key: one for key, one in found.items() if one.count >= FEWEST_ROWS}


def _simultaneous(
    parts: Sequence[Table], sensors: dict[tuple[float, ...], _SensorRows], hints: Hints
) -> bool:
    """A name that changes while the time goes on marks a stage of one recording."""
    clocks = [n for n in clock_columns(parts[0], hints) if np.ptp(np.r_[parts[0].values(n), 0])]
    if len(parts) < 2 or not clocks:
        return len(parts) > 1
    first, second = list(sensors.values())[:2]
    return any(second.first[0][0, column] < first.last[column] for column in clocks)


def _label(table: Table, keys: Sequence[int], key: Sequence[float]) -> str:
    return " ".join(map(table.label, keys, key))


def _own_rows(table: Table, keys: Sequence[int], key: tuple[float, ...], head: np.ndarray) -> Table:
    def title(column: int, heading: Heading) -> str:
        if column in keys:
            return heading.text or "id"
        if heading.is_time or column in (*table.words, *table.stamps):
            return heading.text
        # With no heading, only a column that swings is the sensor's reading.
        steps = np.diff(head[:, column])
        if not heading.text and not ((steps < 0).any() and (steps > 0).any()):
            return ""
        name = f"{heading.name or f'ch{column}'}.{_label(table, keys, key)}"
        return f"{name} ({heading.unit})" if heading.unit else name

    titles = [title(column, heading) for column, heading in enumerate(table.headings)]
    own = table.only(keys, lambda cells: cells == key)
    return replace(own, titles=titles, head=head, words=table.words.union(keys))
