"""Input far past every limit, or claiming to be. Each must be refused, and quickly."""

import io
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xlsxwriter

from benchmarks.fuzz import files, network
from swaywatch import config, models
from swaywatch_dashboard.fleet import decoding

SPARSE_BYTES = 4 * 2**30
DEEP = b"[" * 50_000


def _file(folder: Path, data: bytes, size: int | None = None) -> Path:
    with (folder / "input").open("wb") as file:
        file.write(data)
        file.truncate(size)
    return folder / "input"


def _aliases() -> bytes:
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    return f"a0: &a0 x\n{''.join(levels)}".encode()


def _bomb() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", "{}")
        archive.writestr("arrays/a.npy", bytes(70 * 2**20))
    return packed.getvalue()


def _crowded() -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for number in range(20_000):
            archive.writestr(f"{number}.csv", "1")
    return packed.getvalue()


def _far_cell() -> bytes:
    with xlsxwriter.Workbook(packed := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    return packed.getvalue()


def _npy(shape: tuple[int, int]) -> bytes:
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue() + bytes(4000)


def _wav(rate_hz: int) -> bytes:
    form = struct.pack("<IHHIIHH", 16, 3, 2, rate_hz, 0, 8, 32)
    return b"RIFF\xff\xff\xff\x7fWAVEfmt " + form + b"data\xff\xff\xff\x7f" + bytes(4000)


def _unreadable(payload: bytes) -> list[str]:
    try:
        decoding.read("s", "n", "state", payload)
    except decoding.Unreadable:
        return []
    return ["normal"]


CASES: dict[str, Callable[[Path], object]] = {
    "a 4 GB configuration": lambda f: config.load(_file(f, b"site: s\n", SPARSE_BYTES)),
    "50,000 levels of YAML": lambda f: config.load(_file(f, DEEP)),
    "YAML aliases worth 9¹² values": lambda f: config.load(_file(f, _aliases())),
    "a 4 GB model": lambda f: models.load(_file(f, b"PK", SPARSE_BYTES)),
    "a model that unpacks past its limit": lambda f: models.load(_file(f, _bomb())),
    "an NPY file that claims 10¹² rows": lambda f: files.replay("npy", _npy((10**12, 2)), f),
    "an NPY file that claims 10⁹ columns": lambda f: files.replay("npy", _npy((10**9,) * 2), f),
    "a WAV file that claims 2 GHz": lambda f: files.replay("wav", _wav(2 * 10**9), f),
    "a CSV line of 50 MB": lambda f: files.replay("csv", b"1," * 25_000_000, f),
    "a CSV cell of 50 MB": lambda f: files.replay("csv", b'X,Y\n"' + b"1" * 50_000_000, f),
    "a JSON line of 50 MB": lambda f: files.replay("jsonl", b'{"x": [' + b"1," * 25_000_000, f),
    "50,000 levels in a JSON line": lambda f: files.replay("jsonl", b'{"x": ' + DEEP, f),
    "a zip of 20,000 files": lambda f: files.replay("zip", _crowded(), f),
    "a workbook with a cell at XFD1048576": lambda f: files.replay("xlsx", _far_cell(), f),
    "64 datagrams of 32 kB": lambda _: network.hear_shake(
        lambda *_: b"{'ENE', 1, " + b"1," * 16_000
    ),
    "32 raw blocks of 10 MB": lambda _: network.hear_forwarder(
        lambda _, payload: payload + bytes(10**7)
    ),
    "a state message of 50 MB": lambda _: _unreadable(b" " * 50_000_000),
    "50,000 levels of JSON": lambda _: _unreadable(DEEP),
}
