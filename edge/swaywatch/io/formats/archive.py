"""zip and gzip. They are unpacked into a scratch folder, which is then read as any other."""

import gzip
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from swaywatch.errors import InputError
from swaywatch.io import files, formats
from swaywatch.io.reader import Chunk, FileFormat, Hints, Reader, library_errors

MAX_UNPACKED_BYTES = 2**31
MAX_MEMBERS = 10_000


class UnpackedReader:
    """A member's reader, under the archive's name. The folder lasts as long as it does."""

    def __init__(
        self, reader: Reader, path: Path, folder: TemporaryDirectory[str], notes: Sequence[str]
    ) -> None:
        self._reader, self._path, self._folder = reader, path, folder
        self.name = reader.name.replace(folder.name, str(path))
        self.inputs, self.rate_hz, self.start_s = reader.inputs, reader.rate_hz, reader.start_s
        self.clock_s = getattr(reader, "clock_s", reader.start_s)
        own = (*getattr(reader, "notes", ()), *notes)
        self.notes = tuple(type(note)(note.replace(folder.name, str(path))) for note in own)

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        with _renaming(self._folder.name, self._path):
            yield from self._reader.chunks(columns, skip_s)


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    path, folder = paths[0], TemporaryDirectory(prefix="swaywatch-")
    if path.suffix == ".npz":
        raise InputError(f"{path}: holds several arrays. Save the samples with numpy.save.")
    notes: list[str] = []
    with _renaming(folder.name, path):
        with library_errors(path, "zip or gzip"):
            gzipped = formats.start_of(path).startswith(b"\x1f\x8b")
            members = (_gunzip if gzipped else _unzip)(path, Path(folder.name))
        members = [
            one for one in members if one.stat().st_size and formats.format_of(one) is not FORMAT
        ]
        if not members:
            raise InputError(f"{path}: holds no file in a format that swaywatch reads. Unpack it.")
        readers = [reader for _, _, reader in files.open_each(members, hints, notes)]
    return [UnpackedReader(reader, path, folder, notes) for reader in readers]


def _unzip(path: Path, folder: Path) -> list[Path]:
    """The recordings nearest to the top. Apps keep their notes in folders below them."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if len(members) > MAX_MEMBERS or sum(one.file_size for one in members) > MAX_UNPACKED_BYTES:
            raise _too_large(path)
        found = files.recordings_among([Path(archive.extract(one, folder)) for one in members])
    depth = min((len(one.parts) for one in found), default=0)
    return [one for one in found if len(one.parts) == depth]


def _gunzip(path: Path, folder: Path) -> list[Path]:
    with gzip.open(path) as packed, (folder / path.stem).open("wb") as file:
        while block := packed.read(2**20):
            if file.write(block) and file.tell() > MAX_UNPACKED_BYTES:
                raise _too_large(path)
    return [folder / path.stem]


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path}: holds over {MAX_UNPACKED_BYTES >> 30} GB or {MAX_MEMBERS:,} files. Unpack it."
    )


@contextmanager
def _renaming(folder: str, path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(str(error).replace(folder, str(path))) from None


FORMAT = FileFormat((".zip", ".gz"), re.compile(rb"PK\x03\x04|\x1f\x8b\x08").match, _open)
