"""Excel and OpenDocument workbooks. A sheet is read whole, and then as the CSV that it shows."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from swaywatch.errors import InputError
from swaywatch.io import formats
from swaywatch.io.files import accelerometers
from swaywatch.io.formats import text
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.table.columns import says_acceleration
from swaywatch.io.table.layout import NoNumbers

MAX_CELLS = 5_000_000
MAX_UNPACKED_BYTES = 2**28

_START = re.compile(
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)", re.DOTALL
)
_LAST_CELL = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def _open(paths: Sequence[Path], hints: Hints) -> Reader | list[Reader]:
    path, wanted = paths[0], hints.layout.sheet
    if not formats.start_of(path).startswith((b"PK", b"\xd0\xcf")):
        return text.FORMAT.open(paths, hints)  # loggers name their text .xls, for a double click
    with library_errors(path, "Excel"):
        from python_calamine import CalamineWorkbook

        _refuse_huge(path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))  # whatever its suffix
        names = book.sheet_names
        if wanted is not None and wanted not in names:
            raise InputError(f"{path}: there is no sheet {wanted!r} among {', '.join(names)}.")
        sheets = {Path(name): name for name in ([wanted] if wanted else names)}
        readers, refusals = {}, []
        for sheet in map(sheets.__getitem__, accelerometers(list(sheets))):
            rows = book.get_sheet_by_name(sheet, load_merged_cells=False).iter_rows()
            name = f"{path}/{sheet}" if len(names) > 1 else str(path)
            try:
                readers[sheet] = text.open_rows(name, ([*map(_text, row)] for row in rows), hints)
            except InputError as error:
                refusals.append(error)
    moving = [sheet for sheet, one in readers.items() if says_acceleration(one.inputs)]
    if len(moving) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(moving)} each hold samples. Choose one, as with "
            f'--layout "sheet={moving[0]}".'
        )
    if not readers:
        # A sheet with no numbers is a cover or a chart. Another refusal says more.
        refusals.sort(key=lambda error: isinstance(error, NoNumbers))
        raise refusals[0] if refusals else InputError(f"{path}: has no sheets. Export it again.")
    return readers[(moving or list(readers))[0]]


def _text(cell: object) -> object:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else cell
    return cell.total_seconds() if isinstance(cell, timedelta) else " ".join(str(cell).split())


def _refuse_huge(path: Path) -> None:
    """The library sets memory aside for every cell up to the farthest one."""
    size, cells = path.stat().st_size, 0
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for name in (name for name in archive.namelist() if "worksheets/" in name):
                with archive.open(name) as sheet:
                    if last := _LAST_CELL.search(sheet.read(4096)):
                        width = sum((c - 64) * 26**n for n, c in enumerate(reversed(last[1])))
                        cells = max(cells, width * int(last[2]))
    if size > MAX_UNPACKED_BYTES or cells > MAX_CELLS:
        raise InputError(
            f"{path}: a workbook is read whole, up to {MAX_UNPACKED_BYTES >> 20} MB unpacked and "
            f"{MAX_CELLS:,} cells in a sheet. Save the sheet as CSV."
        )


FORMAT = FileFormat((".xlsx", ".xls"), _START.match, _open)
