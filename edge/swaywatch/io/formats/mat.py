"""MATLAB files. The longest numeric variables are the columns; a scalar such as `fs` is the rate.

scipy reads a file whole, so its size is limited. Version 7.3 is HDF5, and is read in chunks.
"""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.reader import MAX_COLUMNS, FileFormat, Hints, Omission, Reader, library_errors
from swaywatch.io.table import headings
from swaywatch.io.table.columns import names_a_quantity
from swaywatch.io.table.matrix import Matrix, in_memory, is_transposed, open_table
from swaywatch.io.together import side_by_side

HEADER_BYTES = 128
MAX_LOADED_BYTES = 2**28
MAX_DEPTH = 4
MAX_SET_UPS = 256
FEWEST_SAMPLES = 256

_COMPRESSED = 15
_UNIT = re.compile(r"(?i)units?(\[\d+\])?$")
_LABELS = re.compile(r"(?i)label|name|chan|col|head|sensor|signal|legend")
_REMARKS = re.compile(r"(?i)note|comment|remark|file|author")
# Not `freq` or `sf`, which may as well be a shaker's frequency or a scale factor.
RATE_NAMES = re.compile(r"(fs|sr|rate|sampl(e|ing)(rate|freq(uency)?))(hz)?|fsamp(le)?")
PERIOD_NAMES = re.compile(r"dt|ts|deltat|timestep|sampl(e|ing)(period|interval|time)")


# A matrix's name, and its set-up's number if it is one of several. One with no rows is text:
# a unit, or the columns' units or labels.
Variables = Iterator[tuple[str, int | None, Matrix]]


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    path = paths[0]
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    with library_errors(path, "MAT"):
        found = list(_hdf5(path) if header.startswith(b"MATLAB 7.3") else _classic(path, header))
    rows = max((matrix.rows for _, _, matrix in found), default=0)
    if rows < 2:
        raise InputError(f"{path}: holds no numeric array. Save the samples as a plain matrix.")
    set_ups = {number for _, number, matrix in found if matrix.rows >= min(rows, FEWEST_SAMPLES)}
    numbers: list[int | None] = [*sorted(one for one in set_ups if one is not None)]
    return [
        _set_up(
            str(path) if number is None else f"{path}, set-up {number + 1}",
            {name: matrix for name, own, matrix in found if own in (None, number)},
            hints,
        )
        for number in numbers or [None]
    ]


def _set_up(name: str, variables: dict[str, Matrix], hints: Hints) -> Reader:
    rate_hz = None
    texts = (
        text
        for key, one in variables.items()
        if not one.rows and _UNIT.search(key)
        for text in one.headings
    )
    stated = {text for text in texts if (one := units.parse(text)) and one.kind == "acceleration"}
    unit = units.UNKNOWN if len(stated) > 1 else next(iter(stated), None)
    for key, matrix in variables.items():
        word = re.sub(r"[\W_]", "", key.rpartition(".")[2].casefold())
        if (matrix.rows, len(matrix.headings)) == (1, 1):
            value = float(next(matrix.read([0], 0, 1))[0, 0])
            if value > 0 and (RATE_NAMES.fullmatch(word) or PERIOD_NAMES.fullmatch(word)):
                rate_hz = value if RATE_NAMES.fullmatch(word) else rate_hz or 1 / value
    variables = _labelled(variables)
    longest, *shorter = sorted({one.rows for one in variables.values()}, reverse=True)
    timed, notes = [], []
    for rows in (rows for rows in shorter if rows >= FEWEST_SAMPLES):
        group = {key: one for key, one in variables.items() if one.rows == rows}
        try:  # with no rate, only one that has its own time opens
            timed.append(open_table(name, list(group.values()), Hints(), unit=unit))
        except InputError:
            notes.append(Omission(f"Left out, as shorter and with no time: {', '.join(group)}."))
    matrices = [one for one in variables.values() if one.rows == longest]
    return side_by_side([open_table(name, matrices, hints, rate_hz, None, notes, unit), *timed])


def _labelled(variables: dict[str, Matrix]) -> dict[str, Matrix]:
    """A list of texts heads the matrix, or the cell array of vectors, that has as many columns."""
    texts = {key: one.headings for key, one in variables.items() if not one.rows}
    stems = {key: re.sub(r"\[\d+\]$", "", key) for key, one in variables.items() if one.rows > 1}
    found = dict(variables)
    for stem in set(stems.values()):
        keys = [key for key in stems if stems[key] == stem]
        old = [title for key in keys for title in variables[key].headings]
        fitting = [key for key in texts if len(texts[key]) == len(old) > 1]
        stated = next((texts[key] for key in fitting if _UNIT.search(key)), [""] * len(old))
        named = [key for key in fitting if not (_UNIT.search(key) or _REMARKS.search(key))]
        # Each struct has its own.
        named.sort(
            key=lambda key: (
                key.rpartition(".")[0] != stem.rpartition(".")[0],
                not _LABELS.search(key),
            )
        )
        if named or any(stated):
            titles = map(_title, old, texts[named[0]] if named else old, stated)
            for key in keys:
                own = tuple(next(titles) for _ in variables[key].headings)
                found[key] = replace(variables[key], headings=own)
    return found


def _title(old: str, label: str, unit: str) -> str:
    """`x` needs its variable's name if that is `gyro`, and `time` does not if that is `acc`."""
    before, own = headings.split(old), headings.split(label or old)
    name, says = own.name, names_a_quantity(own)
    if name != before.name and names_a_quantity(before) and not says:
        name = f"{before.name.partition('[')[0]} {name}"
    unit = own.unit or (unit if headings.is_unit(unit) else "")
    unit = unit or (
        "" if says and not headings.NAMES["acceleration"].search(own.words) else before.unit or ""
    )
    return f"{name} ({unit})" if unit else name


def _text(texts: Iterable[str]) -> Matrix:
    return Matrix(0, tuple(text.strip() for text in texts), lambda *_: iter(()))


def _headings(name: str, width: int) -> tuple[str, ...]:
    if width == 1:
        return (name,)
    unit = f" ({found})" if (found := headings.split(name).unit) else ""
    return tuple(f"{name}[{column}]{unit}" for column in range(min(width, MAX_COLUMNS + 1)))


def _classic(path: Path, header: bytes) -> Variables:
    from scipy.io import loadmat

    if _unpacked_bytes(path, header) > MAX_LOADED_BYTES:
        raise InputError(
            f"{path}: holds over {MAX_LOADED_BYTES >> 20} MB, and this kind of MAT file is read "
            "whole. Save it with -v7.3, which is read in chunks, or split it."
        )
    for name, value in loadmat(path, simplify_cells=True).items():
        if not name.startswith("__"):
            yield from _in_memory(name, value, None, 0)


def _unpacked_bytes(path: Path, header: bytes) -> int:
    """Each variable starts with its type and size, and so does a compressed one's content."""
    total = path.stat().st_size
    if order := {b"IM": "<", b"MI": ">"}.get(header[-2:]):  # version 4 has no compression
        with path.open("rb") as file:
            position = HEADER_BYTES
            while file.seek(position) and len(start := file.read(512)) >= 8:
                kind, size = struct.unpack_from(f"{order}II", start)
                if kind == _COMPRESSED:
                    inner = zlib.decompressobj().decompress(start[8:], 8)
                    total += struct.unpack(f"{order}II", inner)[1] - size
                position += 8 + size
    return total


def _in_memory(name: str, value: Any, set_up: int | None, depth: int) -> Variables:
    cells = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)
    if depth > MAX_DEPTH:
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _in_memory(f"{name}.{key}", inner, set_up, depth + 1)
    elif isinstance(value, str) and _UNIT.search(name):
        yield name, set_up, _text([value])
    elif isinstance(value, list | np.ndarray) and (texts := _strings(value)):
        yield name, set_up, _text(texts)
    elif cells:
        items = (value if isinstance(value, list) else list(value.flat))[:MAX_COLUMNS]
        # A cell array of vectors holds channels. One of matrices or structs holds set-ups.
        channels = set_up is not None or all(np.ndim(one) == 1 for one in items)
        for n, inner in enumerate(items):
            place = (f"{name}[{n}]", inner, set_up) if channels else (name, inner, n)
            yield from _in_memory(*place, depth + 1)
    elif isinstance(value, np.ndarray | int | float) and np.size(value):
        array = np.atleast_2d(value)
        if array.ndim == 3 and set_up is None:
            # The longest side is the time. MATLAB stacks its matrices along the last.
            array = np.moveaxis(array, int(np.argmax(array.shape)), 0)
            for n in range(array.shape[2] if array.shape[2] <= MAX_SET_UPS else 0):
                yield from _in_memory(name, array[:, :, n], n, depth + 1)
        elif array.ndim == 2 and array.dtype.kind in "fiu":
            array = array.T if is_transposed(*array.shape) else array
            titles = _headings(name, array.shape[1])
            yield name, set_up, in_memory(titles, array[:, : len(titles)])


def _strings(value: list[Any] | np.ndarray) -> list[str]:
    """Those of a cell array of texts, of which some may be empty, or of a matrix of characters."""
    items = (value if isinstance(value, list) else value.ravel())[: MAX_COLUMNS + 1]
    if all(isinstance(one, str) or getattr(one, "size", 1) == 0 for one in items):
        return [one if isinstance(one, str) else "" for one in items]
    return []


def _hdf5(path: Path) -> Variables:
    import h5py

    def matrix(key: str, shape: tuple[int, ...], page: tuple[int, ...]) -> Matrix:
        # HDF5 holds MATLAB's matrices transposed.
        by_row = is_transposed(shape[1], shape[0])
        rows, width = shape if by_row else shape[::-1]

        def read(columns: Sequence[int], first: int, step: int) -> Iterator[np.ndarray]:
            with library_errors(path, "MAT"), h5py.File(path, "r") as file:
                data = file[key]
                for row in range(first, rows, step):
                    some = slice(row, row + step)
                    part = data[*page, some] if by_row else data[*page, :, some].T
                    yield part[:, columns]

        return Matrix(rows, _headings(key.replace("/", "."), width), read)

    def strings(item: h5py.Dataset) -> list[str]:
        if (
            item.attrs.get("MATLAB_class") != b"char"
            or item.size > MAX_COLUMNS * headings.MAX_HEADING
        ):
            return []
        if item.attrs.get("MATLAB_empty"):
            return [""]
        return [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in item[()].T]

    with h5py.File(path, "r") as file:
        keys: list[str] = []
        file.visit(keys.append)
        for key in keys:
            item, name = file[key], key.replace("/", ".")
            if not isinstance(item, h5py.Dataset) or key[0] == "#":
                continue
            if item.attrs.get("MATLAB_class") in (b"char", b"cell"):
                listed = item.dtype == object and item.size <= MAX_COLUMNS
                cells = [file[one] for one in item[()].flat] if listed else [item]
                if texts := [text for one in cells for text in strings(one)]:
                    yield name, None, _text(texts)
            elif item.dtype.kind not in "fiu":
                continue
            elif item.ndim == 2:
                yield name, None, matrix(key, item.shape, ())
            elif item.ndim == 3 and len(item) <= MAX_SET_UPS:
                yield from ((name, n, matrix(key, item.shape[1:], (n,))) for n in range(len(item)))


FORMAT = FileFormat((".mat",), re.compile(rb"MATLAB \d").match, _open)
