"""`people.sqlite`: accounts, keys, and what people did.

It is apart from the history, which one process holds, so that `swaywatch people` can change it
while the dashboard runs.
"""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nacl.encoding import Base64Encoder
from nacl.signing import SigningKey

from swaywatch import atomic
from swaywatch.errors import InputError
from swaywatch.versions import Format

FILE_NAME = "people.sqlite"
FORMAT = Format("people's record", 1)
_SCHEMA = (
    "secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "accounts (name TEXT PRIMARY KEY, token TEXT UNIQUE, body BLOB NOT NULL)",
    "ended_sessions (id TEXT PRIMARY KEY, ended_s REAL NOT NULL)",
    "acts (id TEXT PRIMARY KEY, site TEXT, time_s REAL, pending INTEGER, placard TEXT, body BLOB)",
    "files (id TEXT PRIMARY KEY, site TEXT, size INTEGER, data BLOB NOT NULL)",
)


class PeopleStore:
    """Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._lock = threading.RLock()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not self.path.exists():
            self.path.touch(0o600)
            atomic.adopt(self.path)
        with self._explained():
            self._db = self._open()
        if version := self.read("PRAGMA user_version")[0][0]:
            FORMAT.check(version, self.path)
        else:
            self._create()
        kept = dict(self.read("SELECT name, value FROM secrets"))
        self.signing_key = SigningKey(kept["commands"])
        self.session_key: str = kept["sessions"].hex()

    @property
    def public_key(self) -> str:
        """What a node's `command_key` must be."""
        return self.signing_key.verify_key.encode(Base64Encoder).decode()

    def read(self, query: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on the disk when the block ends."""
        with self._lock, self._explained(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _open(self, locking: str = "NORMAL") -> sqlite3.Connection:
        db = sqlite3.connect(self.path, check_same_thread=False)
        try:
            db.execute(f"PRAGMA locking_mode = {locking}")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            db.close()
            # A full disk has no room for the file through which processes share it.
            if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
                raise
            return self._open("EXCLUSIVE")
        return db

    def _create(self) -> None:
        with self.writing() as db:
            for table in _SCHEMA:
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            db.execute("CREATE INDEX IF NOT EXISTS acts_by_site ON acts (site, time_s)")
            made = [(name, secrets.token_bytes(32)) for name in ("commands", "sessions")]
            db.executemany("INSERT OR IGNORE INTO secrets VALUES (?, ?)", made)
            db.execute(f"PRAGMA user_version = {FORMAT.version}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            fix = "Check the folder's permissions and free space."
            raise InputError(f"{self.path}: {error}. {fix}") from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path}: {error}. {FORMAT.remedy}") from error
