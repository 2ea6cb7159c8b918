"""Finds the files that a user names, and opens those that hold a recording."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from swaywatch.errors import InputError
from swaywatch.io import formats, stationxml
from swaywatch.io.reader import FileFormat, Hints, NotAcceleration, Omission, Reader
from swaywatch.io.table.columns import other_sensor, says_acceleration
from swaywatch.io.table.headings import words_of
from swaywatch.io.together import side_by_side

# What phone apps call the accelerometer's file, best first: a phone filters the later ones.
PHONE_FILES = (
    "total acceleration", "accelerometer", "acceleration with g", "accelerometer uncalibrated",
    "linear accelerometer", "linear acceleration", "acceleration without g",
)  # fmt: skip
# Beside recordings, these are more often their summaries or their copies.
LAST_RESORT = (".xlsx", ".xls", ".zip", ".gz")
_AXIS = re.compile(r"(?i)(?:(?<![a-z])|(?<=acc)|(?<=accel))([xyz]|ns|ew|ud)(?![a-z])")


def find(wanted: Sequence[str | os.PathLike[str]], folder: Path = Path()) -> list[Path]:
    """The files that names, folders and patterns stand for. `day-2` comes before `day-10`."""
    found: list[Path] = []
    for one in wanted:
        # pathlib's own would raise on a name such as `~survey.csv`.
        pattern = os.path.expanduser(one)  # noqa: PTH111
        path = folder / pattern
        if path.is_file():
            found.append(path)
            continue
        if path.is_dir():
            matches = recordings_among(list(path.iterdir()))
            problem = "this folder holds no file in a format that swaywatch reads"
        else:
            names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
            matches = [folder / name for name in names if (folder / name).is_file()]
            problem = "no file has this name or matches this pattern"
        if not matches:
            raise InputError(f"{path}: {problem}. Check the path.")
        found += sorted(matches, key=_natural_order)
    return found


def recordings_among(paths: Sequence[Path]) -> list[Path]:
    found = sorted(filter(_is_recording, paths), key=_natural_order)
    return [path for path in found if path.suffix.lower() not in LAST_RESORT] or found


def accelerometers(paths: Sequence[Path]) -> list[Path]:
    """Without the files of a phone's other sensors, and of its other views of the same one."""
    best: dict[Path, str] = {}
    names = {path: words_of(path.stem) for path in paths}
    for wanted in reversed(PHONE_FILES):
        best |= {path.parent: wanted for path in paths if names[path] == wanted and _has_data(path)}
    chosen = [
        path
        for path in paths
        if names[path].rstrip("0123456789 ") == best.get(path.parent)
        or (path.parent not in best and not other_sensor(path.name))
    ]
    return chosen or list(paths)


def open_each(
    paths: Sequence[Path], hints: Hints, notes: list[str]
) -> Iterator[tuple[list[Path], Callable[[], Reader], Reader]]:
    """Each recording's files, a call that opens it again, and its reader.

    Beside files of acceleration, those of anything else are left out, and named in `notes`.
    """
    series = [one for one in paths if not stationxml.recognises(formats.start_of(one))] or paths
    chosen = accelerometers(series)
    others = [path.name for path in sorted(set(series) - set(chosen))]
    still, refusals, moving = [], [], False
    for file_format, own in group(chosen):
        opener = partial(_open, file_format, own, hints)
        try:
            readers = opener()
        except NotAcceleration as error:
            refusals.append(error)
            continue
        for reader in readers:
            again = partial(_first, opener if len(readers) == 1 else partial(list, [reader]))
            if says_acceleration(reader.inputs) or len(chosen) == len(own) == len(readers) == 1:
                moving = True
                yield own, again, reader
            else:
                still.append((own, again, reader.name))
    if not moving and not still:
        raise refusals[0]
    if not moving:
        yield from ((own, again, again()) for own, again, _ in still)
    others += [name for _, _, name in still if moving]
    if others:
        notes.append(Omission(f"Left out, as another sensor's: {', '.join(others)}."))
    notes += [Omission(f"Left out {error}") for error in refusals]


def _has_data(path: Path) -> bool:
    """A phone app leaves an empty file for a sensor that the phone lacks. A sheet has no file."""
    return not path.is_file() or path.stat().st_size > 0


def _open(file_format: FileFormat, paths: Sequence[Path], hints: Hints) -> list[Reader]:
    found = file_format.open(paths, hints)
    return found if isinstance(found, list) else [found]


def _first(opener: Callable[[], list[Reader]]) -> Reader:
    return opener()[0]


def group(paths: Sequence[Path]) -> list[tuple[FileFormat, list[Path]]]:
    """The files that open as one: all those of a `joined` format, and each other file alone."""
    joined: dict[FileFormat, list[Path]] = {}
    alone = []
    for path in paths:
        if (file_format := formats.format_of(path)).joined:
            joined.setdefault(file_format, []).append(path)
        else:
            alone.append((file_format, [path]))
    return [*joined.items(), *_by_axes(alone)]


def _by_axes(alone: Sequence[tuple[FileFormat, list[Path]]]) -> list[tuple[FileFormat, list[Path]]]:
    """`roof_x.txt` and `roof_y.txt` open as one."""
    sensors: dict[tuple[FileFormat, Path], list[Path]] = {}
    for file_format, (path,) in alone:
        sensor = path.with_name(_AXIS.sub("*", path.name, count=1))
        sensors.setdefault((file_format, sensor), []).append(path)
    found = []
    for (one, _), own in sensors.items():
        if len(own) == len(set(own)) > 1:
            found.append((replace(one, open=partial(_open_axes, one)), own))
        else:
            found += [(one, [path]) for path in own]
    return found


def _open_axes(file_format: FileFormat, paths: Sequence[Path], hints: Hints) -> list[Reader]:
    """With several channels each, or other starts, they are tests in each direction instead."""
    readers = [reader for path in paths for reader in _open(file_format, [path], hints)]
    single = all(sum(raw.kind == "acceleration" for raw in one.inputs) == 1 for one in readers)
    starts_s = [one.start_s or 0.0 for one in readers]
    if not single or len(readers) != len(paths) or max(starts_s) - min(starts_s) > 1:
        return readers
    for path, reader in zip(paths, readers, strict=True):
        reader.inputs = tuple(
            replace(raw, name=path.stem) if raw.kind == "acceleration" else raw
            for raw in reader.inputs
        )
    return [side_by_side(readers)]


def _is_recording(path: Path) -> bool:
    if not path.is_file() or re.match(r"\.|readme|licen[cs]e|notes?\b", path.name, re.IGNORECASE):
        return False
    if any(path.suffix.lower() in one.suffixes for one in formats.known()):
        return True
    # Seismic archives end a file's name with its day of the year.
    return path.stat().st_size > 0 and formats.format_of(path).joined


def _natural_order(path: Path) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", str(path))]
