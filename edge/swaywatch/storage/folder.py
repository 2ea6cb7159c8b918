"""The state folder: who holds it, and what lies in it."""

import os
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path

from swaywatch import atomic, locks
from swaywatch.errors import InputError

DATABASE = "node.db"
SNAPSHOT = "spare"  # the name that version 1 gave it
EVENTS = "events"
KEPT = "kept"
POSITIONS = "positions"
MODEL = "model.swm"
FOR_DASHBOARD = "for-dashboard.zip"
DAMAGED = "damaged"
REPLACED = "replaced"

# Longer than a command holds the folder to see whether a node runs.
PATIENCE_S = 1.0


class FolderInUseError(InputError):
    pass


class FolderLock:
    """The sole right to write a state folder. It ends with the process, however that ends."""

    def __init__(self, folder: Path, patience_s: float = PATIENCE_S) -> None:
        # The folder itself is locked, as a full or read-only disk takes no lock file.
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        deadline = time.monotonic() + patience_s
        while not locks.try_lock(self._descriptor):
            if time.monotonic() >= deadline:
                self.release()
                raise FolderInUseError(
                    f"{folder}: another swaywatch is already running on this state folder. "
                    "Stop it first, or give each node its own `state_dir`."
                )
            time.sleep(0.05)

    def release(self) -> None:
        os.close(self._descriptor)


def make(folder: Path) -> Path:
    if not folder.is_dir():
        folder.mkdir()
        atomic.adopt(folder)
    return folder


def make_dated(folder: Path, prefix: str) -> Path:
    return make(folder / f"{prefix}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}")
