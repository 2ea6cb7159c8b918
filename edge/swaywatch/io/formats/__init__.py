"""The table of file formats. To add one, write a file with a `FORMAT` and name it here."""

import logging
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from swaywatch.errors import InputError
from swaywatch.io.formats import text
from swaywatch.io.reader import FileFormat
from swaywatch.plugins import PluginError, Registry

log = logging.getLogger(__name__)

START_BYTES = 4096

FORMATS = Registry(
    "swaywatch.formats",
    {
        "npy": "swaywatch.io.formats.npy:FORMAT",
        "mat": "swaywatch.io.formats.mat:FORMAT",
        "wav": "swaywatch.io.formats.wav:FORMAT",
        "miniseed": "swaywatch.io.formats.miniseed:FORMAT",
        "datacast": "swaywatch.io.formats.datacast:FORMAT",
        "parquet": "swaywatch.io.formats.parquet:FORMAT",
        "workbook": "swaywatch.io.formats.workbook:FORMAT",
        "archive": "swaywatch.io.formats.archive:FORMAT",
        "hdf5": "swaywatch.io.formats.hdf5:FORMAT",
        "tdms": "swaywatch.io.formats.tdms:FORMAT",
        "lvm": "swaywatch.io.formats.lvm:FORMAT",
        "uff": "swaywatch.io.formats.uff:FORMAT",
        "at2": "swaywatch.io.formats.at2:FORMAT",
        "geonet": "swaywatch.io.formats.geonet:FORMAT",
        "csmip": "swaywatch.io.formats.csmip:FORMAT",
        "smc": "swaywatch.io.formats.smc:FORMAT",
        "esm": "swaywatch.io.formats.esm:FORMAT",
        "seismic": "swaywatch.io.formats.seismic:FORMAT",
        "lines": "swaywatch.io.formats.lines:FORMAT",  # last, as it has no signature
    },
)


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(START_BYTES)


def format_of(path: Path) -> FileFormat:
    """The first format that recognises the content, else the suffix's, else a text table."""
    if not (start := start_of(path)):
        raise InputError(f"{path}: the file is empty. Check that the export finished.")
    by_content = (one for one in known() if one.recognises(start))
    # A damaged file is best explained by the reader of the format that its name claims.
    by_suffix = (one for one in known() if path.suffix.lower() in one.suffixes)
    return next(chain(by_content, by_suffix), text.FORMAT)


def known() -> Iterator[FileFormat]:
    """Our own formats, and then those of plug-ins, which take longer to find."""
    yield from map(FORMATS.load, FORMATS.own)
    yield text.FORMAT
    yield from _plugged_in()


@cache
def _plugged_in() -> list[FileFormat]:
    found = []
    for name in FORMATS.added():
        try:
            found.append(FORMATS.load(name))
        except PluginError as error:  # files of the other formats must still open
            log.warning("%s", error)
    return found
