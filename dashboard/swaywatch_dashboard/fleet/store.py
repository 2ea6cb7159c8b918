"""The dashboard's SQLite file.

Writes wait in memory until `commit`, and go on waiting if the disk refuses them, so that the
pages and the notifications outlive a full disk. The caller holds one lock around every use.

A stored class names each field explicitly, and has no defaults, so that a mismatch is loud.
Messages inside them are kept as the protocol has them, which only ever gains fields.
"""

import logging
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from swaywatch.errors import InputError
from swaywatch.protocol.messages import AlertMessage, EventMessage
from swaywatch.versions import mismatch
from swaywatch_dashboard.fleet import migrations
from swaywatch_dashboard.fleet.history import HistoryPoint, thinned

log = logging.getLogger("swaywatch.dashboard")

FILE_NAME = "history.sqlite"
HOUR_S = 3600
DAY_S = 86_400
MINUTES, HOURS, DAYS, KEPT = range(4)
# Points of a level, once so old, are merged into the next level's span.
THINNING = ((MINUTES, 2 * DAY_S, HOUR_S), (HOURS, 90 * DAY_S, DAY_S))
RETRY_S = 5.0
THIN_AT_ONCE = 3000
MAX_ENTRIES_PER_NODE = 10_000
PAGES_COPIED_AT_ONCE = 2000
COPY_PAUSE_S = 0.002

T = TypeVar("T")

_ADD_POINT = "INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?)"
_SPAN = "node = ? AND level = ? AND time_s >= ? AND time_s <= ?"


class Note(Struct, frozen=True, tag="note", tag_field="type", forbid_unknown_fields=True):
    """Something that the dashboard itself saw or was told."""

    text: str = field(name="text")


class LogEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """A line of a building's log. `at_s` is by the dashboard's clock."""

    at_s: float = field(name="at_s")
    what: AlertMessage | EventMessage | Note = field(name="what")


_encode = msgspec.msgpack.Encoder().encode
_decode_point = msgspec.msgpack.Decoder(HistoryPoint).decode
_decode_entry = msgspec.json.Decoder(LogEntry).decode


class FleetStore:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.problem: str | None = None
        self._failed_s = -RETRY_S
        self._points: list[tuple[Any, ...]] = []
        self._entries: list[tuple[Any, ...]] = []
        self._values: dict[tuple[str, int | str], Struct | None] = {}
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        try:
            self._db = self._open()
        except sqlite3.DatabaseError as error:
            raise InputError(self._explain(error)) from error
        self.identity: str = self._db.execute("SELECT id FROM identity").fetchone()[0]

    def _open(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
        try:
            # The lock is held until `close`: two dashboards would take each other's sessions.
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA cache_size = -32000")
            db.execute("PRAGMA wal_autocheckpoint = 8000")
            migrations.upgrade(db, self.path)
        except BaseException:
            db.close()
            raise
        return db

    def _explain(self, error: sqlite3.DatabaseError) -> str:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return (
                f"{self.path} is in use by another dashboard. Stop it, or give another --state-dir."
            )
        if isinstance(error, sqlite3.OperationalError):
            return f"{self.path}: {error}. Check the folder's permissions and free space."
        return f"{self.path}: {error}. {migrations.FORMAT.remedy}"

    def close(self) -> None:
        self.problem = None
        self.commit()
        self._db.close()

    def copy(self, target: Path, lock: "threading.RLock") -> None:
        """Takes the caller's `lock` for a step at a time. SQLite adds what is written between."""

        def pause(*_: int) -> None:
            lock.release()
            time.sleep(COPY_PAUSE_S)
            lock.acquire()

        with closing(sqlite3.connect(target)) as copy, lock:
            copy.execute("PRAGMA synchronous = OFF")
            self._db.backup(copy, pages=PAGES_COPIED_AT_ONCE, progress=pause)

    def values(self, table: str, kind: type[T]) -> list[T]:
        """A feature's own table, in the order of its keys. It is made here if it is missing."""
        decode = msgspec.json.Decoder(kind).decode
        try:
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {table} (id PRIMARY KEY, body NOT NULL)")
            rows = self._db.execute(f"SELECT body FROM {table} ORDER BY id")
            return [decode(body) for (body,) in rows]
        except msgspec.DecodeError as error:
            raise mismatch(f"{self.path}, {table}", error) from error
        except sqlite3.DatabaseError as error:
            raise InputError(self._explain(error)) from error

    def put(self, table: str, key: int | str, value: Struct | None) -> None:
        """Save `value` as it is at the next commit; None deletes it."""
        self._values[table, key] = value

    def add_point(self, node: int, point: HistoryPoint, level: int = MINUTES) -> None:
        self._points.append(_row(node, level, point))

    def add_entry(self, node: int, entry: LogEntry) -> None:
        what = entry.what
        time_s = entry.at_s if isinstance(what, Note) else what.time.timestamp()
        self._entries.append((node, what.__struct_config__.tag, time_s, msgspec.json.encode(entry)))

    @property
    def waiting(self) -> int:
        return len(self._points) + len(self._entries)

    def commit(self) -> bool:
        """Write all that waits, in one transaction. False if the disk refused."""
        if not (self.waiting or self._values):
            return True
        if self.problem and time.monotonic() - self._failed_s < RETRY_S:
            return False
        try:
            with self._db as db:
                db.executemany(_ADD_POINT, self._points)
                db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", self._entries)
                for (table, key), value in self._values.items():
                    if value is None:
                        db.execute(f"DELETE FROM {table} WHERE id = ?", (key,))
                    else:
                        body = msgspec.json.encode(value)
                        db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (key, body))
        except sqlite3.DatabaseError as error:
            self._report(error)
            return False
        self._points, self._entries, self._values = [], [], {}
        self.problem = None
        return True

    def _report(self, error: sqlite3.DatabaseError) -> None:
        if self.problem is None:
            log.error("History is not being saved. %s", self._explain(error))
        self.problem, self._failed_s = str(error), time.monotonic()

    def points(self, node: int, from_s: float, to_s: float) -> list[HistoryPoint]:
        rows = self._db.execute(
            "SELECT body FROM samples WHERE node = ? AND level IN (0, 1, 2, 3)"
            " AND time_s >= ? AND time_s <= ? ORDER BY time_s, seq",
            (node, from_s, to_s),
        )
        return [_decode_point(body) for (body,) in rows]

    def entries(self, node: int, limit: int = MAX_ENTRIES_PER_NODE) -> list[LogEntry]:
        """The latest first."""
        return self._read_entries("node", node, limit)

    def latest(self, kind: Literal["alert", "event"], limit: int) -> list[LogEntry]:
        return self._read_entries("kind", kind, limit)

    def _read_entries(self, column: str, value: object, limit: int) -> list[LogEntry]:
        query = f"SELECT body FROM entries WHERE {column} = ? ORDER BY id DESC LIMIT ?"
        return [_decode_entry(body) for (body,) in self._db.execute(query, (value, limit))]

    def thin(self, node: int, latest_s: float) -> None:
        """Merge a bounded number of a node's old points. Age counts back from `latest_s`."""
        if self.problem:
            return
        try:
            with self._db as db:
                for level, age_s, span_s in THINNING:
                    self._thin(node, level, (latest_s - age_s) // span_s * span_s, span_s)
                db.execute(
                    "DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE node = ?"
                    " ORDER BY time_s DESC LIMIT -1 OFFSET ?)",
                    (node, MAX_ENTRIES_PER_NODE),
                )
        except sqlite3.DatabaseError as error:
            self._report(error)

    def _thin(self, node: int, level: int, before_s: float, span_s: int) -> None:
        db = self._db
        rows = db.execute(
            "SELECT body FROM samples WHERE node = ? AND level = ? AND time_s < ?"
            " ORDER BY time_s LIMIT ?",
            (node, level, before_s, THIN_AT_ONCE),
        )
        old = [_decode_point(body) for (body,) in rows]
        if not old:
            return
        db.executemany(
            "DELETE FROM samples WHERE (node, level, time_s, stream, seq) = (?, ?, ?, ?, ?)",
            [(node, level, point.time_s, point.stream, point.seq) for point in old],
        )
        first_s, last_s = old[0].time_s // span_s * span_s, old[-1].time_s
        if level == MINUTES:
            # The hour of an alert or event, and the hour before it, are an inspector's evidence.
            marks = db.execute(
                "SELECT time_s FROM entries WHERE node = ? AND kind != 'note'"
                " AND time_s BETWEEN ? AND ?",
                (node, first_s, last_s + 2 * HOUR_S),
            )
            hours = {time_s // HOUR_S - back for (time_s,) in marks for back in (0, 1)}
            kept = [_row(node, KEPT, each) for each in old if each.time_s // HOUR_S in hours]
            db.executemany(_ADD_POINT, kept)
            old = [each for each in old if each.time_s // HOUR_S not in hours]
        # A late point joins the one that its span already has.
        span = (node, level + 1, first_s, last_s + span_s)
        rows = db.execute(f"SELECT body FROM samples WHERE {_SPAN}", span)
        old += [_decode_point(body) for (body,) in rows]
        db.execute(f"DELETE FROM samples WHERE {_SPAN}", span)
        old.sort(key=lambda point: point.time_s)
        db.executemany(_ADD_POINT, [_row(node, level + 1, each) for each in thinned(old, span_s)])


def _row(node: int, level: int, point: HistoryPoint) -> tuple[Any, ...]:
    return node, level, point.time_s, point.stream, point.seq, _encode(point)
