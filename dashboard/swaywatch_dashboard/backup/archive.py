"""The zip file: a manifest, a whole copy of each database, and every other file as it is."""

import os
import re
import shutil
import sqlite3
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from swaywatch import versions, zips
from swaywatch.errors import InputError
from swaywatch.release import VERSION

FORMAT = versions.Format("dashboard's backup", 1, remedy="Choose another file.")
MANIFEST = "dashboard-backup.json"
BUSY_S = 1.0
# A backup or a restore must never be what stops the history from being saved.
RESERVE_BYTES = 500_000_000
# Not the scratch files, the databases' journals, what a restore set aside, or earlier backups.
_LEFT_OUT = re.compile(r"(.*/)?\..*|replaced-.*|[^/]*\.(zip|sqlite-(wal|shm|journal))", re.DOTALL)


class DashboardManifest(Struct, frozen=True):
    format: int
    version: str
    made: datetime


def require_room(folder: Path, size: int) -> None:
    if (lacking := size + RESERVE_BYTES - shutil.disk_usage(folder).free) > 0:
        raise InputError(f"{folder}: this needs {lacking / 1e6:,.0f} MB more room on its disk.")


def contents(folder: Path) -> dict[str, Path]:
    """By name in the zip. A link is followed, as the records may have been moved to a disk."""
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        prefix = f"{Path(parent).relative_to(folder)}/".removeprefix("./")
        folders[:] = [name for name in folders if not _LEFT_OUT.fullmatch(prefix + name)]
        found |= {prefix + name: Path(parent, name) for name in files}
    return {name: path for name, path in found.items() if not _LEFT_OUT.fullmatch(name)}


def _raise(error: OSError) -> None:
    raise error


def size_of(files: dict[str, Path]) -> int:
    total = 0
    for path in files.values():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def copy_database(source: Path, target: Path) -> None:
    """As one transaction left it, whoever else is writing."""
    with closing(sqlite3.connect(source, BUSY_S)) as db, closing(sqlite3.connect(target)) as copy:
        db.execute("PRAGMA user_version")  # it raises on a lock, for which `backup` waits for ever
        db.backup(copy)


def require_whole(database: Path, place: object) -> None:
    try:
        with closing(sqlite3.connect(database)) as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise InputError(f"{place}: its {database.name} is damaged. Restore an earlier backup.")


def write(file: BinaryIO, files: dict[str, Path], deflated: str) -> None:
    """Records and photographs are compressed already."""
    manifest = DashboardManifest(FORMAT.version, VERSION, datetime.now(UTC))
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        for name, path in files.items():
            method = zipfile.ZIP_DEFLATED if name == deflated else zipfile.ZIP_STORED
            with suppress(FileNotFoundError):  # an old record has just given way
                archive.write(path, name, method, compresslevel=1)


@contextmanager
def opened(source: Path) -> Iterator[tuple[zipfile.ZipFile, DashboardManifest]]:
    try:
        with zipfile.ZipFile(source) as archive:
            if MANIFEST not in archive.namelist():
                raise InputError(f"{source}: not a backup of a dashboard.")
            data = zips.read_text(archive, MANIFEST)
            FORMAT.check(versions.stated(data, "format"), source)
            yield archive, msgspec.json.decode(data, type=DashboardManifest)
    except zips.UNREADABLE as error:
        raise InputError(f"{source}: damaged, or no backup ({error}).") from None


def read_manifest(source: Path) -> DashboardManifest:
    with opened(source) as (_, manifest):
        return manifest


def unpack(archive: zipfile.ZipFile, folder: Path) -> None:
    """`zipfile` keeps each name inside `folder`, and checks each file's size and CRC."""
    members = [
        member
        for member in archive.infolist()
        if member.filename != MANIFEST and not _LEFT_OUT.fullmatch(member.filename)
    ]
    require_room(folder.parent, sum(member.file_size for member in members))
    for member in members:
        modified_s = time.mktime((*member.date_time, 0, 0, -1))
        os.utime(archive.extract(member, folder), (modified_s, modified_s))
