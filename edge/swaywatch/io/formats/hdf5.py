"""HDF5, a few rows at a time. Attributes such as `fs` and `unit` hold for all that is under them.

Data sets that lie in other files are left out, so that a file opens no other.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from swaywatch.io.datasets import Dataset, is_time, open_datasets
from swaywatch.io.formats.mat import PERIOD_NAMES, RATE_NAMES
from swaywatch.io.reader import MAX_COLUMNS, FileFormat, Hints, Reader, library_errors
from swaywatch.io.table.matrix import Matrix, is_transposed

MAX_ITEMS = 10_000
# No compression packs so well. Such an array was declared, and never written.
MAX_VALUES_PER_BYTE = 2000

_UNIT = re.compile(r"(engineering|physical)?units?(string)?")
_GAIN = "scale|gain|sensitivity|calibration(factor)?|conversion(factor)?"
_NAMES = re.compile(r"(channel|column)?(names|labels)|channels|columns")
_SECONDS_BY_KIND = re.compile(r"(?:datetime|timedelta)64(?:\[(\w+))?")


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    path, found, left_out = paths[0], [], []
    with library_errors(path, "HDF5"):
        import h5py

        with h5py.File(path, "r") as file:
            keys: list[str] = []
            file.visit(keys.append)
            if len(keys) > MAX_ITEMS:
                raise ValueError(f"over {MAX_ITEMS} groups and data sets")
            keys = [key for key in keys if "/_i_" not in f"/{key}"]  # PyTables' indexes
            arrays = {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}
            most = MAX_VALUES_PER_BYTE * path.stat().st_size
            inside = {
                key: item
                for key, item in arrays.items()
                if not (item.external or item.is_virtual) and 0 < (item.size or 0) < most
            }
            settings = {key: item for key, item in inside.items() if _is_setting(item)}
            for key in (key for key in arrays if key not in settings):
                stated = _stated(file, key, settings)
                held = _datasets(path, key, inside[key], stated) if key in inside else []
                found += held
                left_out += [] if held else [key]
    return open_datasets(str(path), found, hints, left_out)


def _is_setting(item: Any) -> bool:
    return bool(item.size == 1 or (item.dtype.kind in "SO" and item.size <= MAX_COLUMNS))


def _stated(file: Any, key: str, settings: dict[str, Any]) -> dict[str, list[Any]]:
    """The attributes and small data sets from the root down to `key`, the nearest first."""
    parts = key.split("/")
    found: dict[str, list[Any]] = {}
    for depth in reversed(range(len(parts) + 1)):
        group = "/".join(parts[:depth])
        beside = {
            name: item[()]
            for path, item in settings.items()
            for parent, _, name in [path.rpartition("/")]
            if parent == group
        }
        for name, value in (*_attributes(file[group or "/"]), *beside.items()):
            items = [
                v.decode(errors="replace") if isinstance(v, bytes) else v for v in np.ravel(value)
            ]
            found.setdefault(re.sub(r"[\W_]", "", name.casefold()), items)
    return found


def _attributes(item: Any) -> Iterator[tuple[str, Any]]:
    for name in item.attrs:
        with suppress(OSError, TypeError):  # PyTables writes types that h5py cannot read
            yield name, item.attrs[name]


def _datasets(path: Path, key: str, item: Any, stated: dict[str, list[Any]]) -> list[Dataset]:
    group, _, name = key.rpartition("/")
    fields = [f for f in item.dtype.names or () if item.dtype[f].base.kind in "fiu"]
    if item.ndim > (1 if fields else 2) or not (fields or item.dtype.kind in "fiu"):
        return []
    titles = [title for field in fields for title in _titles(item, field, stated)]
    shape = (*item.shape, len(titles) or 1)[:2]
    by_row = item.ndim == 2 and is_transposed(*shape)
    rows, width = shape[::-1] if by_row else shape
    if width > MAX_COLUMNS:
        return []
    # NetCDF's packing.
    scale, offset = _number(stated, "scalefactor") or 1.0, _number(stated, "addoffset") or 0.0

    def read(columns: Sequence[int], first: int, step: int) -> Iterator[np.ndarray]:
        import h5py

        with library_errors(path, "HDF5"), h5py.File(path, "r") as file:
            data = file[key]
            for row in range(first, rows, step):
                part = data[:, row : row + step].T if by_row else data[row : row + step]
                part = np.column_stack([part[f] for f in fields]) if fields else part
                yield part.reshape(-1, width)[:, columns] * scale + offset

    # pandas keeps a frame's headings beside its values, and its index as `axis1`.
    own = name.replace("_values", "items")
    names = titles or _texts(stated, re.compile(f"{re.escape(own)}|{_NAMES.pattern}"), (width,))
    names = names or ([name] if width == 1 else [f"{name}[{n}]" for n in range(width)])
    units = _texts(stated, _UNIT, (1, width)) or [""]
    # Whether to multiply or to divide by such a number is each writer's own custom.
    if item.dtype.kind in "iu" and _number(stated, _GAIN) not in (None, 1) and scale == 1:
        units = [unit if is_time(names[0]) else "counts" for unit in units]
    if "pandastype" in stated and name == "axis1":
        dated = _SECONDS_BY_KIND.match(str(stated.get("kind", [""])[0]))
        names, units = (["time"], [dated[1] or "ns"]) if dated else (stated["name"], [""])
        names = ["index"] if names == ["N."] else names
    period_s = _number(stated, PERIOD_NAMES.pattern)
    rate_hz = _number(stated, RATE_NAMES.pattern) or (1 / period_s if period_s else None)
    units = (units * width)[:width]
    # A time under its group's unit of acceleration is still a time.
    if width > 1 or not any(_UNIT.fullmatch(own.casefold()) for own in item.attrs):
        units = [
            "" if is_time(n) and not is_time(n, u) else u for n, u in zip(names, units, strict=True)
        ]
    return [Dataset(Matrix(rows, tuple(names), read), tuple(units), group, rate_hz)]


def _titles(item: Any, field: str, stated: dict[str, list[Any]]) -> list[str]:
    """A pandas table packs columns in one field. Their names are picked out of its text pickle."""
    width = min(int(np.prod(item.dtype[field].shape)), MAX_COLUMNS + 1)
    kind = str(stated.get(f"{field.casefold().replace('_', '')}kind", [""])[0])
    if dated := _SECONDS_BY_KIND.match(kind):
        return [f"time ({dated[1] or 'ns'})"] * width
    names = re.findall(r"^a?V(.*)", kind, re.MULTILINE)
    if len(names) == width:
        return [name.encode("latin_1", "replace").decode("raw_unicode_escape") for name in names]
    return [field] if width == 1 else [f"{field}[{n}]" for n in range(width)]


def _number(stated: dict[str, list[Any]], name: str) -> float | None:
    for key, values in stated.items():
        if re.fullmatch(name, key) and len(values) == 1:
            text = re.sub(r"(?i) *(hz|s)$", "", str(values[0]))
            if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", text):
                return float(text)
    return None


def _texts(stated: dict[str, list[Any]], name: re.Pattern[str], counts: Sequence[int]) -> list[str]:
    found = (values for key, values in stated.items() if name.fullmatch(key))
    return next(([*map(str, v)] for v in found if len(v) in counts and isinstance(v[0], str)), [])


FORMAT = FileFormat(
    (".h5", ".hdf5", ".hdf", ".he5"), lambda start: start.startswith(b"\x89HDF\r\n\x1a\n"), _open
)
