"""Putting an unpacked backup in place, together with all that has happened since it was made.

The backup's databases are the base, since the present ones may be damaged. Every step can be
repeated, so a restore that a power cut has interrupted is finished at the next start.
"""

import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from msgspec import structs

from swaywatch import atomic
from swaywatch.errors import InputError
from swaywatch.protocol.files import BACKUP
from swaywatch.versions import FormatError
from swaywatch_dashboard.backup import archive, trackers
from swaywatch_dashboard.files.folder import FileFolder
from swaywatch_dashboard.fleet import store as history
from swaywatch_dashboard.fleet.store import FleetStore
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.notify.notice import Notice
from swaywatch_dashboard.people import store as people
from swaywatch_dashboard.people.store import PeopleStore

# Holds the name of broker sessions that the restored dashboard will not take up again.
ABANDONED = ".abandoned-sessions"
_MERGED_APART = ("identity", "trackers", "notices", "samples", "entries")


def check(staged: Path) -> None:
    """Also brings the databases of an earlier release up to date."""
    with closing(FleetStore(staged)) as store:
        store.values("trackers", NodeTracker)
        store.values("notices", Notice)
    if (staged / people.FILE_NAME).exists():
        PeopleStore(staged).close()


def put_in_place(staged: Path, folder: Path) -> list[str]:
    """No dashboard may have `folder` open. Gives what the operator should know."""
    notes, aside = [], folder / time.strftime("replaced-%Y%m%dT%H%M%SZ", time.gmtime())
    # Each is tried by itself, so that damage costs only what it has reached.
    merges = {history.FILE_NAME: [merge_history, _merge_tables], people.FILE_NAME: [_merge_people]}
    merges = {name: steps for name, steps in merges.items() if (staged / name).exists()}
    for name, steps in merges.items():
        for merge in steps if (folder / name).exists() else ():
            notes += unless_damaged(merge, staged, folder)
    _add_files(staged, folder, but=set(merges))
    for name in merges:
        for present in sorted(folder.glob(f"{name}*"), reverse=True):  # with its journal
            aside.mkdir(mode=0o700, exist_ok=True)
            present.rename(aside / present.name)
        (staged / name).chmod(0o600)
        atomic.sync(staged / name)
        (staged / name).rename(folder / name)
    atomic.sync(folder)
    if aside.exists():
        notes.append(f"The databases from before are in {aside}. Delete it when all is well.")
    return list(dict.fromkeys(notes))


def unless_damaged(
    merge: Callable[[Path, Path], list[str]], staged: Path, folder: Path
) -> list[str]:
    """A full disk, a lock or a newer format stops the restore, as going on would lose data."""
    try:
        return merge(staged, folder)
    except (InputError, sqlite3.DatabaseError, msgspec.DecodeError) as error:
        is_newer = isinstance(error, FormatError) and error.kind == "newer"
        if is_newer or isinstance(error.__cause__ or error, sqlite3.OperationalError):
            raise InputError(f"{error} Nothing was restored.") from None
        return [
            f"Not all of the present state could be read ({error.__cause__ or error}). Each node "
            "repeats its own alarm and placard."
        ]


def merge_history(staged: Path, folder: Path) -> list[str]:
    """Add the nodes' conditions, and the points and log entries that the backup lacks."""
    with closing(FleetStore(folder)) as store:
        present = store.values("trackers", NodeTracker)
    with closing(FleetStore(staged)) as store:
        known = {(each.site, each.node): each for each in store.values("trackers", NodeTracker)}
    ids = []
    with _attached(staged, folder, history.FILE_NAME) as db:
        with db:
            for tracker in present:
                name = tracker.site, tracker.node
                if name in known:
                    known[name] = trackers.joined(known[name], tracker)
                else:
                    known[name] = structs.replace(tracker, id=len(known))
                ids.append({"old": tracker.id, "new": known[name].id, "now": time.time()})
                row = known[name].id, msgspec.json.encode(known[name])
                db.execute("REPLACE INTO main.trackers VALUES (?, ?)", row)
        with db:
            db.executemany(_ADD_ENTRIES, ids)
            db.executemany(_ADD_POINTS, ids)
    return []


_ADD_ENTRIES = """
    INSERT INTO main.entries SELECT NULL, :new, kind, time_s, body FROM present.entries AS one
    WHERE node = :old AND NOT EXISTS (SELECT 1 FROM main.entries INDEXED BY entries_by_node
        WHERE node = :new AND time_s = one.time_s AND body = one.body)
    ORDER BY id"""
# Earlier points may have been merged into hours since, and would then count twice.
_ADD_POINTS = """
    INSERT OR IGNORE INTO main.samples SELECT :new, level, time_s, stream, seq, body
    FROM present.samples WHERE node = :old AND level IN (0, 1, 2, 3) AND time_s > (
        SELECT coalesce(max((SELECT max(time_s) FROM main.samples
            WHERE node = :new AND level = column1 AND time_s <= :now)), -1e18)
        FROM (VALUES (0), (1), (2), (3)))"""


def _merge_tables(staged: Path, folder: Path) -> list[str]:
    """The unsent notices, and the features' own tables."""
    with _attached(staged, folder, history.FILE_NAME) as db, db:
        (restored,), (present,) = db.execute(
            "SELECT id FROM main.identity UNION ALL SELECT id FROM present.identity"
        )
        if present == restored:
            db.execute("DELETE FROM main.notices")  # they have been sent, or are still waiting
        else:
            atomic.write(folder / ABANDONED, present.encode())
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM main.notices").fetchone()
        for key, body in db.execute("SELECT id, body FROM present.notices").fetchall():
            notice = structs.replace(msgspec.json.decode(body, type=Notice), id=last + key)
            row = notice.id, msgspec.json.encode(notice)
            db.execute("INSERT INTO main.notices VALUES (?, ?)", row)
        # A dashboard that began empty knows less of an earlier earthquake than the backup does.
        conflict = "REPLACE" if present == restored else "IGNORE"
        tables = db.execute("SELECT name, sql FROM present.sqlite_master WHERE type = 'table'")
        for name, sql in tables.fetchall():
            if name not in _MERGED_APART:
                db.execute(sql.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1))
                db.execute(f"INSERT OR {conflict} INTO main.{name} SELECT * FROM present.{name}")
    return []


def _merge_people(staged: Path, folder: Path) -> list[str]:
    with closing(PeopleStore(folder)) as present, closing(PeopleStore(staged)) as restored:
        is_same = present.public_key == restored.public_key
    with _attached(staged, folder, people.FILE_NAME) as db, db:
        if is_same:
            db.execute("DELETE FROM main.accounts")
        for table in ("accounts", "ended_sessions", "acts", "files"):
            # A photograph never changes, and there may be gigabytes of them.
            new = "WHERE id NOT IN (SELECT id FROM main.files)" * (table == "files")
            db.execute(f"REPLACE INTO main.{table} SELECT * FROM present.{table} {new}")
    if is_same:
        return ["The accounts stay as they are, so that no removal is undone."]
    return [
        "The backup's accounts and signing key are back. Remove again any account that was "
        "removed since, and enrol again any node that was given this folder's own key."
    ]


@contextmanager
def _attached(staged: Path, folder: Path, name: str) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(staged / name)) as db:
        db.execute("ATTACH ? AS present", (str(folder / name),))
        yield db


def _add_files(staged: Path, folder: Path, but: set[str]) -> None:
    """A file that is there stays. A node's backup is judged as if it had come after the other."""
    for name, path in archive.contents(staged).items():
        target, parts = folder / name, Path(name).parts
        if name in but or (target.exists() and (len(parts), parts[-1]) != (4, BACKUP)):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        later = target.with_name(".later.part")
        if target.exists():
            target.rename(later)
        with atomic.replacing(target) as scratch:
            shutil.move(path, scratch)
        if later.exists():
            later.replace(FileFolder(folder, 0).place_backup((parts[1], parts[2]), later))
