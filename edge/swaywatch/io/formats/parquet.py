"""Parquet tables, read a slice at a time."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.reader import HEAD_ROWS, FileFormat, Hints, Reader, library_errors
from swaywatch.io.table import dates
from swaywatch.io.table.cells import claim_parser, to_numbers
from swaywatch.io.table.layout import mostly
from swaywatch.io.table.shapes import reader_of
from swaywatch.io.table.table import Rows, Table

SLICE_VALUES = 2**20


def _open(paths: Sequence[Path], hints: Hints) -> Reader:
    import polars as pl

    claim_parser(str(path := paths[0]))
    with library_errors(path, "Parquet"):
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema, rows = frame.collect_schema(), frame.select(pl.len()).collect().item()
        first = frame.head(HEAD_ROWS).collect()
    if rows == 0:
        raise InputError(f"{path}: holds no rows. Check that the export finished.")

    values, titles = [], schema.names()
    stamps, orders, words = {}, {}, set()
    for column, dtype in enumerate(schema.dtypes()):
        cells = pl.nth(column)
        if dtype in (pl.Datetime, pl.Date):
            cells, stamps[column] = cells.dt.epoch("us") / 1e6, True
        elif dtype == pl.Time:
            cells, stamps[column] = cells.cast(pl.Int64) / 1e9, False
        elif dtype == pl.Duration:
            cells, titles[column] = cells.dt.total_microseconds() / 1e6, "elapsed (s)"
        elif dtype.is_numeric():
            cells = cells.cast(pl.Float64)
        elif dtype in (pl.String, pl.Categorical, pl.Enum):
            cells, some = cells.cast(pl.String), first[:, column].drop_nulls().cast(pl.String)
            if mostly(dates.is_stamp, some.head(40).to_list()):
                orders[column] = dates.order_of(some.to_list(), hints.date_order, str(path))
                stamps[column] = dates.has_date(some[0])
            else:
                words.add(column)
        else:
            cells = pl.repeat(None, pl.len(), dtype=pl.Float64)
            words.add(column)
        values.append(cells)
    labels: dict[float, str] = {}

    def read(columns: Sequence[int], row: int, step: int | None = None) -> Rows:
        wanted = [values[column].alias(str(place)) for place, column in enumerate(columns)]
        step = step or SLICE_VALUES // len(columns)
        for start in range(row, rows, step):
            with library_errors(path, "Parquet"):
                found = frame.slice(start, step).select(wanted).collect().get_columns()
            part = to_numbers(found, [orders.get(column) for column in columns], labels)
            yield part, min((start + step) / rows, 1.0)

    def some_rows(row: int) -> np.ndarray:
        return next(read(range(len(titles)), row, HEAD_ROWS))[0]

    table = Table(
        str(path), titles, some_rows(0), read, rows, None, stamps, frozenset(words), labels,
        some_rows(rows - 1),
    )  # fmt: skip
    return reader_of(table, hints)


FORMAT = FileFormat((".parquet",), re.compile(rb"PAR1").match, _open)
