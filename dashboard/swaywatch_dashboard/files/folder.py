"""The nodes' files on the dashboard's disk, in `files/SITE/NODE/`, within a stated size.

Each file grows under a hidden name and gets its own only when its digest is right. So nothing but
the folder has to be remembered, and a kill or a power cut costs at most the file in progress.
"""

import logging
import os
import shutil
import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from swaywatch import atomic, zips
from swaywatch.errors import InputError
from swaywatch.protocol import files
from swaywatch.protocol.files import BACKUP, BackupManifest, OfferedFile
from swaywatch.saved_events import MAX_EVENTS, EventFile, pruning_order

log = logging.getLogger("swaywatch.dashboard")

FOLDER = "files"
NEW_CARD, OLD_CARD = "backup-new-card.zip", "backup-old-card.zip"
# The records that were let go, so that the node's next offer does not bring them back.
EVICTED = "evicted"
MAX_RECORD_BYTES = 128 << 20
MAX_BACKUP_BYTES = 32 << 20
MAX_NODE_BYTES = 512 << 20
MAX_NODE_RECORDS = 1000
MAX_PARTS = 3
# The history must always find room.
RESERVE_BYTES = 200 << 20

NodeKey = tuple[str, str]


class _Usage(NamedTuple):
    size: int
    records: int


class FileFolder:
    """One thread writes. Any may read, and must expect a file to vanish."""

    def __init__(self, state_dir: Path, limit_bytes: int) -> None:
        self._root, self._limit_bytes = state_dir / FOLDER, limit_bytes
        self._usage: dict[NodeKey, _Usage] = {}
        self.used_bytes = 0
        self._causes: dict[str, str] = {}

    @property
    def problem(self) -> str | None:
        cause = next(iter(self._causes.copy().values()), None)
        return cause and f"Records and backups wait on the nodes, as {cause}."

    def path(self, key: NodeKey, name: str = "") -> Path:
        return self._root.joinpath(*key, name)

    def record(self, site: str, node: str, event_id: str) -> Path | None:
        """The miniSEED file, once it is here with the JSON beside it."""
        if not files.FILE_NAME.match(name := f"{event_id}.mseed"):
            return None
        path = self.path((site, node), name)
        return path if path.exists() and path.with_suffix(".json").exists() else None

    def event_ids(self, site: str, node: str) -> list[str]:
        return sorted(path.stem for path in self.path((site, node)).glob("[0-9]*.mseed"))

    def backed_up_s(self, site: str, node: str) -> float | None:
        with suppress(OSError):
            return self.path((site, node), BACKUP).stat().st_mtime
        return None

    def has_new_card(self, site: str, node: str) -> bool:
        """Whether the node runs without the state that its backup holds."""
        return self.path((site, node), NEW_CARD).exists()

    def evicted(self, key: NodeKey) -> list[str]:
        with suppress(FileNotFoundError):
            return self.path(key, EVICTED).read_text("ascii", "replace").split()
        return []

    def survey(self) -> None:
        """At the start, when the limit may also have been lowered."""
        for folder in self._root.glob("*/*/"):
            self._measure((folder.parent.name, folder.name))
        self._keep_to_limit()

    def has_room(self) -> bool:
        state_dir = self._root.parent
        room = os.access(state_dir, os.W_OK) and shutil.disk_usage(state_dir).free > RESERVE_BYTES
        self.note_problem("room", None if room else "the dashboard's disk is full or read-only")
        return room

    def note_problem(self, kind: str, cause: str | None) -> None:
        if cause is None:
            self._causes.pop(kind, None)
        elif kind not in self._causes:
            self._causes[kind] = cause
            log.error("%s", self.problem)

    def lacks_from(self, key: NodeKey, file: OfferedFile) -> int | None:
        """The first byte that is missing, or None if the file is here or is not wanted."""
        is_backup = file.name == BACKUP
        limit = MAX_BACKUP_BYTES if is_backup else min(MAX_RECORD_BYTES, self._limit_bytes)
        if file.size > limit:
            log.warning(
                "%s is not fetched: it is over %d MB.", self.path(key, file.name), limit >> 20
            )
            return None
        for name in (BACKUP, NEW_CARD) if is_backup else (file.name,):
            path = self.path(key, name)
            if _size(path) == file.size and digest(path) == file.digest:
                return None
        if not file.size or file.name.partition(".")[0] in self.evicted(key):
            return None
        have = _size(part := self._part(key, file)) or 0
        if have < file.size:
            return have
        return None if self._finish(key, file, part) else 0  # a kill came after the last chunk

    def add(self, key: NodeKey, file: OfferedFile, start: int, data: bytes) -> int:
        """Take what follows on from the bytes here. Returns how many are here then."""
        part = self._part(key, file)
        have = _size(part)
        if have is None:
            if start:
                return 0
            part.parent.mkdir(parents=True, exist_ok=True)
            for stale in sorted(part.parent.glob(".*.part"), key=os.path.getmtime)[: 1 - MAX_PARTS]:
                stale.unlink()
        have = have or 0
        if start <= have:
            with part.open("ab") as out:
                have += out.write(data[have - start : file.size - start])
        return have if have < file.size or self._finish(key, file, part) else 0

    def make_room(self, key: NodeKey) -> None:
        """After this node's folder has grown."""
        while (
            usage := self._measure(key)
        ).size > MAX_NODE_BYTES or usage.records > MAX_NODE_RECORDS:
            self._evict(key)
        self._keep_to_limit()

    def _keep_to_limit(self) -> None:
        """The node that holds most gives way first, so that none can push out another's records."""
        while self.used_bytes > self._limit_bytes:
            largest = max(self._usage, key=lambda k: (self._usage[k].records > 1, self._usage[k]))
            self._evict(largest)
            self._measure(largest)

    def _part(self, key: NodeKey, file: OfferedFile) -> Path:
        return self.path(key, f".{file.name}.{file.digest}.part")

    def _finish(self, key: NodeKey, file: OfferedFile, part: Path) -> bool:
        if files.digest_of(part) != file.digest:  # it changed on the node meanwhile
            part.unlink()
            return False
        atomic.sync(part)
        is_backup = file.name == BACKUP
        part.replace(self.place_backup(key, part) if is_backup else self.path(key, file.name))
        self.note_problem("disk", None)
        return True

    def place_backup(self, key: NodeKey, part: Path) -> Path:
        """The good backup gives way only to its own continuation, or to an established card."""
        path = self.path(key, BACKUP)
        new, held = _lineage(part), _lineage(path)
        if new is None or not (held is None or new.continues(held) or new.established):
            return self.path(key, NEW_CARD)
        if held and not new.continues(held):
            atomic.write(self.path(key, OLD_CARD), path.read_bytes())
        self.path(key, NEW_CARD).unlink(missing_ok=True)
        return path

    def _held(self, key: NodeKey) -> list[os.DirEntry[str]]:
        """The records, whole or in part. Backups have a bound of their own, and never give way."""
        with suppress(FileNotFoundError), os.scandir(self.path(key)) as entries:
            return [
                one
                for one in entries
                if one.name.endswith((".mseed", ".json", ".part")) and one.is_file()
                if not one.name.startswith(f".{BACKUP}")
            ]
        return []

    def _measure(self, key: NodeKey) -> _Usage:
        held = self._held(key)
        usage = _Usage(sum(one.stat().st_size for one in held), len({_id(one) for one in held}))
        self.used_bytes += usage.size - self._usage.get(key, _Usage(0, 0)).size
        self._usage[key] = usage
        return usage

    def _evict(self, key: NodeKey) -> None:
        """As on the node, the oldest go first and the gravest last."""
        held, readable = self._held(key), {}
        ids = sorted({_id(one) for one in held})
        for event_id in ids:
            with suppress(OSError, InputError):
                readable[event_id] = EventFile(self.path(key, f"{event_id}.json")).saved
        order = [one for one in ids if one not in readable] + pruning_order(readable)
        for event_id in order[:1]:
            for one in held:
                if _id(one) == event_id:
                    Path(one).unlink()
            evicted = [*self.evicted(key), event_id][-MAX_EVENTS * 2 :]
            atomic.write(self.path(key, EVICTED), "\n".join(evicted).encode())


def digest(path: Path) -> str:
    return _digest(path, atomic.stamp(path))


@lru_cache(maxsize=1024)
def _digest(path: Path, _stamp: object) -> str:
    return files.digest_of(path)


def _id(entry: os.DirEntry[str]) -> str:
    return entry.name.lstrip(".").partition(".")[0]


def _size(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return None


def _lineage(path: Path) -> files.Lineage | None:
    with suppress(FileNotFoundError, *zips.UNREADABLE), zipfile.ZipFile(path) as archive:
        manifest = zips.read_text(archive, files.MANIFEST)
        return msgspec.json.decode(manifest, type=BackupManifest).lineage
    return None
