"""The Universal File Format's data set 58, as text or binary, through pyuff."""

import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from swaywatch.errors import InputError
from swaywatch.io import agency, seed, units
from swaywatch.io.datasets import Dataset, open_datasets
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.table import headings
from swaywatch.io.table.matrix import in_memory

FUNCTION, UNITS = 58, 164
GENERAL, TIME_RESPONSE = 0, 1
TIME, ACCELERATION = 17, 12
# What the ordinate is, where it has no label of its unit.
_OTHERS = {2: "stress", 8: "displacement", 9: "force", 11: "velocity", 13: "force", 15: "pressure"}
_AXES = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    path, found, left_out = paths[0], [], []
    with library_errors(path, "UFF"):
        sets = _sets(path)
        functions = [one for one in sets if one["type"] == FUNCTION]
        per_metre = next((one["length"] for one in sets if one["type"] == UNITS), None)
        places: dict[str, set[str]] = {}
        for one in functions:
            places.setdefault(one["id1"], set()).add(_place(one))
        repeats: Counter[str] = Counter()
        for number, one in enumerate(functions):
            name = _place(one) or f"ch{number}"
            if one["id1"].upper() not in ("", "NONE") and len(places[one["id1"]]) == 1:
                name = one["id1"]
            timed = one["func_type"] == GENERAL and one["abscissa_spec_data_type"] == TIME
            if not (timed or one["func_type"] == TIME_RESPONSE) or one["data"].dtype.kind == "c":
                left_out.append(f"the spectrum or other function {name}")
                continue
            agency.check_count(path, len(one["data"]), one["num_pts"])
            if not _place(one) and repeats[name]:  # nothing says that it is the same point
                name = f"{name} {number}"
            repeats[name] += 1
            found += _datasets(one, name, f"run {repeats[name]}", per_metre)
    return open_datasets(str(path), found, hints, left_out)


def _sets(path: Path) -> list[dict[str, Any]]:
    import pyuff

    agency.check_size(path, text=False)
    data = path.read_bytes()
    if not re.search(rb"\n *58[bB]", data):  # pyuff reads UTF-8 alone, and only from a file
        data = re.sub(r"(?m)^    -1[ \t]*$", "    -1", agency.text_of(path)).encode()
    if not data.rstrip(b" \t\r\n\0\x1a").endswith(b"-1"):
        raise InputError(f"{path}: is cut short, as it does not end with -1. Export it again.")
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(data.rstrip() + b"\n")
        copy.flush()
        opened = pyuff.UFF(copy.name)
        kinds = opened.get_set_types()
        return [opened.read_sets(n) for n, kind in enumerate(kinds) if kind in (FUNCTION, UNITS)]


def _place(one: dict[str, Any]) -> str:
    if not one["rsp_node"]:
        return ""
    axis = _AXES.get(abs(one["rsp_dir"]), "")
    return f"{one['rsp_node']}{axis and ('-' if one['rsp_dir'] < 0 else '+')}{axis}"


def _datasets(one: dict[str, Any], name: str, run: str, per_metre: float | None) -> list[Dataset]:
    values, unit = one["data"][: one["num_pts"]], one["ordinate_axis_units_lab"]
    kind = one["ordinate_spec_data_type"]
    if not seed.calibrates(unit) and kind in _OTHERS:
        unit = f"units of {_OTHERS[kind]}"
    elif unit.upper() in ("", "NONE") and kind == ACCELERATION and per_metre:
        values, unit = values / per_metre, "m/s^2"
    seconds = headings.SECONDS.get(units.simplify(one["abscissa_axis_units_lab"]), 1.0)
    matrix = in_memory([name], values)
    if one["abscissa_spacing"]:
        step_s = one["abscissa_inc"] * seconds
        return [Dataset(matrix, (unit,), run, 1 / step_s if step_s > 0 else None)]
    times = in_memory(["time"], one["x"][: len(values)] * seconds)
    return [Dataset(times, ("s",), f"{run}/{name}"), Dataset(matrix, (unit,), f"{run}/{name}")]


_START = re.compile(rb"\s* -1 *\n +\d{2,4}(b .*| *)\n", re.IGNORECASE)
FORMAT = FileFormat((".uff", ".unv", ".uf"), lambda start: _START.match(agency.plain(start)), _open)
