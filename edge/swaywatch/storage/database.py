"""The SQLite file: its tables, and opening it, also on a bad disk."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from swaywatch import atomic, versions
from swaywatch.storage import migrations
from swaywatch.storage.rows import (
    Head,
    Parts,
    Row,
    is_content_named,
    pack,
    unpack,
)
from swaywatch.versions import FormatError

# The last column of each table is packed.
TABLES = {
    "head": "CREATE TABLE head (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "parts": "CREATE TABLE parts (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "messages": """CREATE TABLE messages (
    id INTEGER PRIMARY KEY, type TEXT NOT NULL, seq INTEGER NOT NULL, rank INTEGER NOT NULL,
    waiting INTEGER NOT NULL, data BLOB NOT NULL
)""",
    "actions": "CREATE TABLE actions (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "archive": (
        "CREATE TABLE archive (action INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL)"
    ),
}
OUTBOX_INDEX = "CREATE INDEX outbox ON messages (type, id) WHERE waiting"
SIDE_FILES = ("-wal", "-shm")
BUSY_TIMEOUT_S = 5.0
CACHE_KB = 256


class DamageError(Exception):
    """The file opens, but does not hold what was written."""


# A value that has its checksum but cannot be decoded is no failure of the disk: it is refused.
FAILURES = (OSError, sqlite3.Error, zlib.error, UnicodeError, DamageError)


def is_damage(error: Exception) -> bool:
    """Whether the content is at fault, rather than the disk or a permission."""
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
    return not isinstance(error, OSError)


def create(path: Path) -> None:
    with atomic.replacing(path) as scratch:
        connect_new(scratch).close()
        for suffix in SIDE_FILES:  # a lost database's log must not be applied to this one
            Path(f"{path}{suffix}").unlink(missing_ok=True)


def open_writable(path: Path) -> sqlite3.Connection:
    db = _open(path, "mode=rw")
    try:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA secure_delete = OFF")  # Debian's default writes each freed page again
        db.execute(f"PRAGMA journal_size_limit = {8 << 20}")
        db.execute("BEGIN IMMEDIATE")  # SQLite opens a read-only file without complaint
        db.execute("ROLLBACK")
    except BaseException:
        db.close()
        raise
    return db


def open_readable(path: Path) -> sqlite3.Connection:
    try:
        return _open(path, "mode=ro")
    except sqlite3.OperationalError:
        # SQLite's shared index cannot be made on a full or read-only disk: do without it.
        if Path(f"{path}-wal").exists():
            return _open(path, "mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE")
        return _open(path, "immutable=1")


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def check_pages(db: sqlite3.Connection) -> None:
    (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise DamageError("its pages are damaged")


def read_head(db: sqlite3.Connection) -> Head | None:
    found = db.execute("SELECT CAST(data AS BLOB) FROM head").fetchone()
    return versions.decode(unpack(found[0]), Head, "The database", msgspec.json) if found else None


def read_part(db: sqlite3.Connection, name: str) -> bytes | None:
    found = db.execute("SELECT CAST(data AS BLOB) FROM parts WHERE name = ?", (name,)).fetchone()
    return unpack(found[0]) if found else None


def read_rows(db: sqlite3.Connection, clauses: str, *values: object) -> Iterator[Row]:
    query = f"SELECT id, type, seq, rank, waiting, CAST(data AS BLOB) FROM messages {clauses}"
    for number, kind, seq, rank, waiting, data in db.execute(query, values):
        yield Row(number, kind, seq, rank, bool(waiting), unpack(data))


def latest_state(db: sqlite3.Connection) -> Row | None:
    return next(read_rows(db, "WHERE type = 'state' ORDER BY id DESC LIMIT 1"), None)


def count_waiting(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM messages WHERE waiting").fetchone()[0])


def last_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM messages").fetchone()[0])


def write_rows(db: sqlite3.Connection, rows: Iterable[Row]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?)",
        ((r.id, r.type, r.seq, r.rank, r.waiting, pack(r.payload)) for r in rows),
    )


def write_head(db: sqlite3.Connection, head: Head) -> None:
    db.execute(
        "INSERT INTO head VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET data = excluded.data",
        (pack(msgspec.json.encode(head)),),
    )


def write_parts(db: sqlite3.Connection, parts: Parts, version: int) -> None:
    """Only what has changed is written."""
    if version_of(db) != version:
        db.execute(f"PRAGMA user_version = {version:d}")
    saved = {name for (name,) in db.execute("SELECT name FROM parts")}
    db.executemany("DELETE FROM parts WHERE name = ?", ((name,) for name in saved - set(parts)))
    # Unpacking to compare takes a seventh of the time that packing does.
    changed = [
        (name, pack(data))
        for name, data in parts.items()
        if name not in saved or not (is_content_named(name) or read_part(db, name) == data)
    ]
    db.executemany(
        "INSERT INTO parts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET data = excluded.data",
        changed,
    )


def connect(path: Path, mode: str, *first: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{mode}"
    db = sqlite3.connect(
        uri, BUSY_TIMEOUT_S, uri=True, isolation_level=None, check_same_thread=False
    )
    try:
        for pragma in (*first, "PRAGMA trusted_schema = OFF", f"PRAGMA cache_size = -{CACHE_KB}"):
            db.execute(pragma)
    except BaseException:
        db.close()
        raise
    return db


def _open(path: Path, mode: str, *first: str) -> sqlite3.Connection:
    if path.stat().st_size == 0:  # SQLite would take it for a new file, and delete its log
        raise DamageError("it is empty")
    db = connect(path, mode, *first)
    try:
        migrations.STATE.check(version_of(db), path)
        _check_tables(db, path)
    except BaseException as error:
        db.close()
        if isinstance(error, FormatError) and error.kind == "damaged":
            raise DamageError("it is not a node's database") from None
        raise
    return db


def _check_tables(db: sqlite3.Connection, path: Path) -> None:
    """Other tables are left alone. One of ours that was dropped or altered is a mismatch."""
    found = dict(db.execute("SELECT name, CAST(sql AS BLOB) FROM sqlite_master"))
    for table, statement in TABLES.items():
        if found.get(table) != statement.encode():
            check_pages(db)
            # A bad card can change the bytes of a statement, but not its length.
            if len(found.get(table) or b"") == len(statement):
                raise DamageError("its tables are damaged")
            raise versions.mismatch(path, f"the table `{table}` is missing or altered")


def connect_new(path: Path) -> sqlite3.Connection:
    db = connect(path, "mode=rwc", "PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF")
    try:
        db.execute(f"PRAGMA user_version = {migrations.STATE.version}")
        for statement in (*TABLES.values(), OUTBOX_INDEX):
            db.execute(statement)
        atomic.adopt(path)
    except BaseException:
        db.close()
        raise
    return db
