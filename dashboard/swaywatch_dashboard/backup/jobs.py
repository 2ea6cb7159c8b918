"""Backing up and restoring, whether or not a dashboard is running.

A running dashboard holds the folder's lock, and its history is closed to other processes. So a
command does the slow work itself, and leaves one step for the dashboard to find: `ASKED` for a
copy of the history, or `RESTORING` to be put in place. `ANSWER` then says how that went.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from swaywatch import atomic, zips
from swaywatch.errors import InputError
from swaywatch.locks import locked
from swaywatch_dashboard import backup
from swaywatch_dashboard.backup import archive, merging
from swaywatch_dashboard.fleet.store import FILE_NAME as HISTORY

WORK, RESTORING = ".backup", ".restoring"
ASKED, ANSWER, COPIES = f"{WORK}/asked", f"{WORK}/answer", f"{WORK}/copies"
DATED = "dashboard-%Y%m%dT%H%M%SZ.zip"
POLL_S = 0.05


class JobOutcome(Struct, frozen=True):
    notes: list[str] = []
    failure: str | None = None


def copy_history(folder: Path, copy: Callable[[Path], None]) -> None:
    """For the holder of the folder's lock, as is `finish_restore`."""

    def work() -> list[str]:
        copy(folder / COPIES / HISTORY)
        return []

    (folder / ASKED).unlink(missing_ok=True)
    _answer(folder, work)


def finish_restore(folder: Path) -> None:
    def work() -> list[str]:
        try:
            return merging.put_in_place(folder / RESTORING, folder)
        finally:
            # In one step, as a part of it must never be taken for the whole.
            (folder / RESTORING).rename(spent := folder / f"{RESTORING}.{time.time_ns()}")
            shutil.rmtree(spent)

    _answer(folder, work)


def _answer(folder: Path, work: Callable[[], list[str]]) -> None:
    try:
        outcome = JobOutcome(work())
    except (InputError, OSError, sqlite3.Error) as error:
        outcome = JobOutcome(failure=str(error))
    with suppress(OSError):  # the command has gone, or the disk is full
        atomic.write(folder / ANSWER, msgspec.json.encode(outcome))


def back_up(folder: Path, target: Path, keep: int) -> Path:
    """In a folder, the file is named by the time, and only the latest `keep` stay."""
    if not (folder / HISTORY).exists():
        raise InputError(f"{folder}: no dashboard has run here, or its folder is closed to you.")
    rotates = target.is_dir()
    target = target / time.strftime(DATED, time.gmtime()) if rotates else target
    zips.check_backup_target(target, archive.read_manifest)
    files = archive.contents(folder)
    databases = {name: path for name, path in files.items() if name.endswith(".sqlite")}
    earlier = sorted(target.parent.glob("dashboard-????????T??????Z.zip")) if rotates else []
    # The databases are copied first, perhaps to the same disk.
    _make_room(target.parent, archive.size_of(files) + archive.size_of(databases), earlier[:-1])
    with atomic.replacing(target) as scratch:
        scratch.touch(0o600)
        with scratch.open("wb") as file, _working(folder):
            archive.require_room(folder, archive.size_of(databases))
            for name, path in databases.items():
                copy = databases[name] = folder / COPIES / path.name
                if name == HISTORY:
                    _snapshot(folder)
                else:
                    archive.copy_database(path, copy)
                # Otherwise it would, in time, push out every good backup.
                archive.require_whole(copy, folder)
            # Listed again, for the records of the earthquakes that the history now holds.
            archive.write(file, archive.contents(folder) | databases, deflated=HISTORY)
    with _as_owner(folder):
        (folder / backup.MARK).touch()
    for old in [path for path in earlier[::-1] if path != target][keep - 1 :]:
        old.unlink(missing_ok=True)
    return target


def _make_room(folder: Path, size: int, spare: list[Path]) -> None:
    """The `spare` backups give way in their order, but only if that is enough."""
    archive.require_room(folder, size - sum(path.stat().st_size for path in spare))
    for path in spare:
        with suppress(InputError):
            archive.require_room(folder, size)
            return
        path.unlink()


def restore(folder: Path, source: Path) -> tuple[datetime, list[str]]:
    """Gives the backup's time, and what the operator should know."""
    with archive.opened(source) as (file, manifest):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with _working(folder):
            staged = folder / WORK / "staged"
            archive.unpack(file, staged)
            if not (staged / HISTORY).exists():
                raise InputError(f"{source}: holds no history, so it is not whole.")
            for database in staged.glob("*.sqlite"):
                archive.require_whole(database, source)
            merging.check(staged)
            if (folder / HISTORY).exists():
                _merge_ahead(folder, staged)
            for path in archive.contents(staged).values():
                atomic.sync(path)
            staged.rename(folder / RESTORING)
            return manifest.made, _await(folder, RESTORING, lambda: finish_restore(folder))


def _merge_ahead(folder: Path, staged: Path) -> None:
    """From a copy, so that the dashboard pauses only for what comes in the meantime."""
    archive.require_room(folder, (folder / HISTORY).stat().st_size)
    with suppress(InputError):  # the last step meets the same trouble, and reports it
        _snapshot(folder)
        merging.unless_damaged(merging.merge_history, staged, folder / COPIES)


def _snapshot(folder: Path) -> None:
    def copy(target: Path) -> None:
        archive.copy_database(folder / HISTORY, target)

    (folder / ASKED).touch()
    _await(folder, ASKED, lambda: copy_history(folder, copy))


def _await(folder: Path, request: str, do: Callable[[], None]) -> list[str]:
    """The dashboard does it, or this process whenever none is running."""
    while not (folder / ANSWER).exists():
        with locked(folder) as is_stopped:
            if is_stopped and not (folder / ANSWER).exists():
                if not (folder / request).exists():
                    raise InputError(f"{folder}: the dashboard stopped meanwhile. Try again.")
                do()
        time.sleep(POLL_S)
    outcome = msgspec.json.decode((folder / ANSWER).read_bytes(), type=JobOutcome)
    (folder / ANSWER).unlink()
    if outcome.failure:
        raise InputError(f"{folder}: {outcome.failure}")
    return outcome.notes


@contextmanager
def _working(folder: Path) -> Iterator[None]:
    work = folder / WORK
    with _as_owner(folder):
        work.mkdir(mode=0o700, exist_ok=True)
        with locked(work) as is_alone:
            if not is_alone or (folder / RESTORING).exists():
                raise InputError(
                    f"{folder}: another backup or restore is under way. Wait for it, or start the "
                    "dashboard, which finishes one that was cut short."
                )
            _empty(work)
            (folder / COPIES).mkdir()
            try:
                yield
            except sqlite3.Error as error:
                raise InputError(f"{folder}: {error}.") from None
            finally:
                _empty(work)


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


@contextmanager
def _as_owner(folder: Path) -> Iterator[None]:
    """Root must leave nothing that the service cannot write, and follow none of its links."""
    owner, user, group = folder.stat(), os.geteuid(), os.getegid()
    if user != 0:
        yield
        return
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(user)
        os.setegid(group)
