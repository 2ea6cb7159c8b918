"""What every file format offers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from swaywatch.errors import InputError, SwaywatchError
from swaywatch.io.channels import Input
from swaywatch.io.table.options import TableLayout

CHUNK_VALUES = 2**15
HEAD_ROWS = 2000
MAX_COLUMNS = 1024
MAX_RATE_HZ = 400_000.0
MIN_VIBRATION_RATE_HZ = 2.0

DateOrder = Literal["dmy", "mdy"]


class Omission(str):
    """A reader's note on data that it left out, which is also given as a warning."""


class NotAcceleration(InputError):
    """A file of something else, such as a spectrum. Among recordings, it is passed over."""


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user says of files that do not say it themselves."""

    rate_hz: float | None = None
    date_order: DateOrder | None = None
    layout: TableLayout = field(default_factory=TableLayout)


@dataclass(frozen=True, slots=True)
class Chunk:
    """Evenly spaced raw samples by columns, from `offset_s` after the file's first sample.

    `done` is the share of the file that has been read, from 0 to 1.
    """

    offset_s: float
    rate_hz: float
    samples: np.ndarray
    done: float


class Reader(Protocol):
    """A file whose header has been read. It holds no file open.

    `inputs` describes its columns. `start_s` is the first sample's time in seconds since 1970
    UTC, or None when the file has no dates. It may also have `notes`: sentences on how it was
    read, and on what it holds beside its `inputs`.
    """

    name: str
    inputs: tuple[Input, ...]
    rate_hz: float
    start_s: float | None

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        """Read `columns` in order of time. Chunks before `skip_s` may be left out, but the last."""


@dataclass(frozen=True, slots=True)
class FileFormat:
    """A file format, in swaywatch's own table or under the `swaywatch.formats` entry point.

    `recognises` is given a file's first 4,096 bytes. `open` is given a list of one file, or of
    all the files when the format is `joined`, as one that keeps a file for each channel is. It
    gives a list of readers for a file of several recordings, and raises `InputError` for one that
    it cannot read. `suffixes`, in lower case, pick its files out of a folder.
    """

    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], object]
    open: Callable[[Sequence[Path], Hints], Reader | list[Reader]]
    joined: bool = False


@dataclass(slots=True)
class ArrayReader:
    """The `Reader` of samples by `inputs` that are in memory."""

    name: str
    inputs: tuple[Input, ...]
    rate_hz: float
    samples: np.ndarray
    start_s: float | None = None
    notes: tuple[str, ...] = ()

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        rows, step = len(self.samples), chunk_rows(len(self.inputs))
        for row in range(0, rows, step):
            samples = self.samples[row : row + step, columns]
            yield Chunk(row / self.rate_hz, self.rate_hz, samples, (row + len(samples)) / rows)


@contextmanager
def library_errors(path: Path | str, format_name: str) -> Iterator[None]:
    """Around the import and the calls of a format's library, which may be missing or fail."""
    try:
        yield
    except (SwaywatchError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path}: reading {format_name} needs the `formats` extra ({error.name} is missing). "
            'In a clone of swaywatch, run: pip install ".[formats]"'
        ) from error
    except BaseException as error:  # of many kinds, and a panic in Rust is no Exception
        cause = str(error)[:200] or type(error).__name__
        raise InputError(
            f"{path}: not a valid {format_name} file ({cause}). Export it again."
        ) from error


def chunk_rows(columns: int) -> int:
    return max(CHUNK_VALUES // max(columns, 1), 256)
