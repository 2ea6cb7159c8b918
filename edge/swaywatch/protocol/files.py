"""The messages that carry files between a node and the dashboard.

The node offers what it holds on its `upload` topic, and the dashboard asks on `download` for the
bytes that it lacks. So nothing waits in the broker, the dashboard sets the pace, and either side
may be killed at any moment: the next offer resumes from what is on the dashboard's disk.

A message is one line of JSON. A chunk's bytes follow that line.
"""

import hashlib
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

UPLOAD, DOWNLOAD = "upload", "download"
BACKUP, MANIFEST = "backup.zip", "backup.json"
# Few enough for an offer to fit wherever an alert does.
MAX_OFFERED = 10
MAX_CHUNK_BYTES = 1 << 16
MAX_LINE_BYTES = 4096
CHUNK_LINE_BYTES = 200
NO_DIGEST = 24 * "0"

FILE_NAME = re.compile(r"^(backup\.zip|[0-9][0-9A-Za-z_-]{0,39}\.(mseed|json))\Z")

FileName = Annotated[str, Meta(pattern=FILE_NAME.pattern)]
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{24}\Z")]
Count = Annotated[int, Meta(ge=0, le=1 << 40)]


class OfferedFile(Struct, frozen=True):
    name: FileName
    digest: Digest
    size: Count


class ByteRange(Struct, frozen=True):
    digest: Digest
    start: Count
    end: Count


class _FileMessage(Struct, frozen=True, tag_field="type"):
    pass


class Offer(_FileMessage, frozen=True, tag="offer"):
    """The files in the order that they should go. A higher `priority` is served first."""

    files: Annotated[tuple[OfferedFile, ...], Meta(max_length=MAX_OFFERED)]
    priority: Annotated[int, Meta(ge=0, le=9)] = 0


class FileRequest(_FileMessage, frozen=True, tag="request"):
    """The dashboard needs no more of the files that are `settled`."""

    settled: tuple[Digest, ...] = ()
    wanted: tuple[ByteRange, ...] = ()


class FileChunk(_FileMessage, frozen=True, tag="chunk"):
    """Part of a file of `size` bytes."""

    digest: Digest
    size: Count
    start: Count


class FetchBackup(_FileMessage, frozen=True, tag="fetch"):
    """A new card asks for its backup. The answer is one chunk, of `size` 0 if there is none."""

    start: Count
    end: Count


class Lineage(Struct, frozen=True):
    """Whose state a backup holds, so that a card that started empty can be told from the old one.

    `baselines` are its present one and those that it gave up. It is `established` once it has a
    baseline that a person asked for, or that has served for a month.
    """

    stream: str
    baselines: tuple[str, ...]
    windows: int
    established: bool

    def continues(self, earlier: "Lineage") -> bool:
        if self.stream == earlier.stream or set(self.baselines) & set(earlier.baselines):
            return True
        return not earlier.baselines and self.windows >= earlier.windows


class BackupManifest(Struct, frozen=True):
    """`MANIFEST` in a node's backup. Only those for the dashboard have a `lineage`."""

    format: int
    site: str
    node: str
    made: datetime
    lineage: Lineage | None = None


FileMessage = Offer | FileRequest | FileChunk | FetchBackup
_decode = msgspec.json.Decoder(FileMessage).decode


def encode(message: FileMessage, data: bytes = b"") -> bytes:
    return b"%s\n%s" % (msgspec.json.encode(message), data)


def decode(payload: bytes) -> tuple[FileMessage | None, bytes]:
    """None for what is not understood, which a later release may have sent."""
    line, _, data = payload.partition(b"\n")
    try:
        return (_decode(line) if len(line) <= MAX_LINE_BYTES else None), data
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None, b""


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def read_range(path: Path, start: int, end: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(max(0, end - start))
