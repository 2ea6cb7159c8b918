"""numpy's NPY files. They are read, not mapped: mapped pages count as the process's memory."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.reader import MAX_COLUMNS, FileFormat, Hints, Reader
from swaywatch.io.table.matrix import Matrix, is_transposed, open_table

log = logging.getLogger(__name__)

MAX_HEADER_BYTES = 2**14


def _open(paths: Sequence[Path], hints: Hints) -> Reader:
    path = paths[0]
    # numpy would set aside as much memory as the header claims to be long.
    with path.open("rb") as whole, io.BytesIO(whole.read(MAX_HEADER_BYTES)) as file:
        try:
            major, _ = np.lib.format.read_magic(file)
            if major == 1:
                shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, by_column, dtype = np.lib.format.read_array_header_2_0(file)
        except (ValueError, SyntaxError, TokenError) as error:
            raise InputError(f"{path}: not a valid NPY file. Write it with numpy.save.") from error
        offset = file.tell()
    if dtype.kind not in "fiu" or len(shape) not in (1, 2) or min(shape) < 0:
        raise InputError(
            f"{path}: holds {dtype} of shape {shape}. Save real numbers, as samples by channels."
        )
    rows, width = (*shape, 1)[:2]
    if is_transposed(rows, width):
        rows, width, by_column = width, rows, not by_column
    present = (path.stat().st_size - offset) // max(width * dtype.itemsize, 1)
    if 0 < present < rows and not by_column:
        log.warning("%s: cut short; reading the %d of %d rows that are there.", path, present, rows)
        rows = present
    headings = ("",) * min(width, MAX_COLUMNS + 1)
    matrix = _matrix(path, offset, dtype, rows, headings, not by_column)
    return open_table(str(path), [matrix], hints, unit=None)


def _matrix(
    path: Path, offset: int, dtype: np.dtype, rows: int, headings: tuple[str, ...], by_row: bool
) -> Matrix:
    width = len(headings)

    def read(columns: Sequence[int], first: int, step: int) -> Iterator[np.ndarray]:
        whole = list(columns) == list(range(width))
        with path.open("rb") as file:

            def take(start: int, count: int) -> np.ndarray:
                file.seek(offset + start * dtype.itemsize)
                values = np.empty(count, dtype)
                if file.readinto(values.view(np.uint8).data) != values.nbytes:
                    raise InputError(f"{path}: the file is cut short. Copy or export it again.")
                return values

            for row in range(first, rows, step):
                count = min(step, rows - row)
                if by_row:
                    values = take(row * width, count * width).reshape(count, width)
                    yield values if whole else values.take(columns, axis=1)
                else:
                    yield np.column_stack([take(n * rows + row, count) for n in columns])

    return Matrix(rows, headings, read)


FORMAT = FileFormat((".npy",), re.compile(rb"\x93NUMPY").match, _open)
