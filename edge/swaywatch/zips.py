"""What the backups, the models and the bundles of records share, as each is a zip file."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from swaywatch.errors import InputError

# What `zipfile`, or the decoder of a member, raises on bytes that are not what they claim to be.
UNREADABLE = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, ValueError, RuntimeError)
MAX_TEXT_BYTES = 1 << 20


def read_text(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as file:
        return file.read(MAX_TEXT_BYTES)


def check_backup_target(target: Path, read_manifest: Callable[[Path], object]) -> None:
    """A backup may replace only an empty file, or another of its kind."""
    if target.exists() and not (target.is_file() and target.stat().st_size == 0):
        try:
            read_manifest(target)
        except InputError:
            raise InputError(f"{target}: exists, and is no backup. Choose another name.") from None
    if not target.parent.is_dir():
        raise InputError(f"{target.parent}: no such folder. Make it, or choose another.")
