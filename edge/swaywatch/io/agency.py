"""What the formats that are read whole share, such as strong-motion agencies' Fortran text."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.formats.text import TextFile
from swaywatch.protocol.fields import Direction

MAX_TEXT_BYTES, MAX_BINARY_BYTES = 2**26, 2**28

_VERTICAL = re.compile(r"(?i)up|do?wn|u-?d|ver(t(ical)?)?|[vz]|[a-z]{2}z")


def plain(start: bytes) -> bytes:
    """A file's start as ASCII, for its marks to be found in UTF-8 and UTF-16 alike."""
    spaced = re.sub(rb"\xc2?\xa0", b" ", start.replace(b"\0", b""))
    return spaced.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def check_size(path: Path, text: bool) -> None:
    most = MAX_TEXT_BYTES if text else MAX_BINARY_BYTES
    if path.stat().st_size > most:
        raise InputError(
            f"{path}: is over {most >> 20} MB, and this format is read whole. Split it, or save "
            "it as CSV, miniSEED, TDMS or HDF5."
        )


def text_of(path: Path) -> str:
    check_size(path, text=True)
    return "\n".join(line.rstrip("\r") for line in TextFile(path).lines()).replace("\xa0", " ")


def numbers(lines: Sequence[str], width: int | None = None) -> np.ndarray:
    """Fortran's fields may touch. With no `width`, only a sign can then part them."""
    if width:
        filled = (line.rstrip(" \t\0\x1a") for line in lines)
        cells = [line[at : at + width] for line in filled for at in range(0, len(line), width)]
    else:
        cells = re.sub(r"(?<=[\d.])(?=[-+])", " ", " ".join(lines).replace("\x1a", "")).split()
    return np.array([cell.upper().replace("D", "E") for cell in cells], float)


def check_count(path: Path, found: int, stated: float) -> None:
    if found < stated:
        raise InputError(
            f"{path}: holds {found} of the {stated:.0f} samples that its header states, so the "
            "peak may be missing. Fetch it again."
        )


def direction_of(component: str) -> Direction | None:
    """A bearing says nothing of the building's own axes."""
    return "z" if _VERTICAL.fullmatch(component.strip()) else None
