"""What a node keeps at the dashboard: its earthquake records, and a backup for a new card."""

import hashlib
import logging
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from swaywatch import atomic
from swaywatch.broker.link import Link, LinkError, new_client_id
from swaywatch.config import Config, MqttConfig, overrides, yamltree
from swaywatch.errors import InputError, SwaywatchError
from swaywatch.mqtt.uploader import Outgoing, Uploader
from swaywatch.protocol import files
from swaywatch.protocol.earthquake import GRADES
from swaywatch.protocol.files import FetchBackup, FileChunk
from swaywatch.protocol.topics import node_topic
from swaywatch.runtime import backup
from swaywatch.storage import folder
from swaywatch.storage.eventfile import EventFile
from swaywatch.storage.retention import WINDOWS_A_DAY
from swaywatch.storage.store import Store

log = logging.getLogger(__name__)

BACKUP_AT_MOST_EVERY_S = 5.0
RETRY_BACKUP_S = 600.0
ASK_AGAIN_S = 2.0
ANSWER_WITHIN_S = 20.0


@contextmanager
def uploading(
    config: Config, store: Store | None, clear: Callable[[], bool]
) -> Iterator[Callable[[], bool]]:
    """Gives a function for a node whose data have ended, which says whether it may end too."""
    if config.mqtt is None:
        yield lambda: True
        return
    with Uploader(config, config.mqtt, _Offsite(config, store).outgoing, clear) as uploader:
        yield uploader.finished


class _Offsite:
    """Lists the files for the uploader, on its thread. A forwarder has no `store`."""

    def __init__(self, config: Config, store: Store | None) -> None:
        self._config, self._store = config, store
        self._path = config.state_dir / folder.FOR_DASHBOARD
        # As the node runs with them: the file may be half edited by the time of a backup.
        self._settings = b""
        with suppress(OSError, InputError):
            self._settings = yamltree.without_secrets(config.path.read_bytes(), str(config.path))
        self._records: dict[tuple[Path, object], list[Outgoing]] = {}
        self._backed_up, self._due_s = b"", 0.0
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(self._path) as archive:
            self._backed_up = archive.comment

    def outgoing(self, ending: bool) -> list[Outgoing]:
        """The gravest record first, then the latest, and the backup last."""
        known, self._records = self._records, {}
        for path in sorted((self._config.state_dir / folder.EVENTS).glob("*.json"), reverse=True):
            with suppress(OSError):
                key = path, atomic.stamp(path)
                self._records[key] = known[key] if key in known else _record(path)
        records = [one for pair in self._records.values() for one in pair]
        return sorted(records, key=lambda one: -one.priority) + self._backup(ending)

    def _backup(self, ending: bool) -> list[Outgoing]:
        """It is made anew each day of windows, and whenever something that matters has changed."""
        present, state_dir = self._store and self._store.present, self._config.state_dir
        if not self._settings or (self._store and not present):
            return []
        latest = present.state() if present else None
        matters: list[object] = [self._settings, atomic.stamp(state_dir / overrides.FILE)]
        if latest:
            matters += [latest.stream, latest.seq // WINDOWS_A_DAY, latest.acknowledged]
            matters += [latest.baseline and latest.baseline.id]
            matters += [atomic.stamp(state_dir / folder.MODEL)]
            matters += [[one.id for one in latest.alarms], latest.earthquake, latest.inspection]
        mark = hashlib.sha256(repr(matters).encode()).hexdigest().encode()
        if mark != self._backed_up and (ending or time.monotonic() >= self._due_s):
            self._due_s = time.monotonic() + BACKUP_AT_MOST_EVERY_S
            try:
                folder.make(state_dir)
                backup.make_small(self._config, self._settings, self._path, mark, bool(latest))
                self._backed_up = mark
            except (SwaywatchError, OSError) as error:
                log.warning("The dashboard gets no new backup. %s", error)
                self._due_s += RETRY_BACKUP_S
        return [Outgoing(files.BACKUP, self._path, self._backed_up, 0)] if self._backed_up else []


def _record(path: Path) -> list[Outgoing]:
    """Only once it is whole, and its `end` is in the outbox."""
    try:
        file = EventFile(path)
    except InputError:  # the recorder has warned of it
        return []
    found = file.saved.event.assessment
    if file.saved.recording or not file.saved.published or not files.FILE_NAME.match(path.name):
        return []
    priority = 1 + GRADES.index((found.grade or "extensive") if found else "none")
    return [Outgoing(one.name, one, atomic.stamp(one), priority) for one in (path, file.path)]


def download(mqtt: MqttConfig, site: str, node: str, target: Path) -> bool:
    """Write the dashboard's backup of this node to `target`. False if it has none."""
    topic = node_topic(site, node, "")
    link = Link(mqtt, new_client_id("restore"), max_packet_bytes=2 * files.MAX_CHUNK_BYTES)
    first: FileChunk | None = None
    try:
        with closing(link), target.open("wb") as file:
            link.open()
            link.subscribe([topic + files.DOWNLOAD], None, qos=0)
            while first is None or file.tell() < first.size:
                chunk, data = _fetch(link, topic, file.tell(), first)
                first = first or chunk
                file.write(data)
    except LinkError as error:
        raise InputError(f"{error} The backup was not fetched.") from None
    if first.size and files.digest_of(target) != first.digest:
        raise InputError("The backup came damaged from the dashboard. Try again.")
    return first.size > 0


def _fetch(link: Link, topic: str, start: int, first: FileChunk | None) -> tuple[FileChunk, bytes]:
    size = files.MAX_CHUNK_BYTES
    ask_s, deadline_s = 0.0, time.monotonic() + ANSWER_WITHIN_S
    while (now := time.monotonic()) < deadline_s:
        if now >= ask_s:
            link.publish(topic + files.UPLOAD, files.encode(FetchBackup(start, start + size)), None)
            ask_s, size = now + ASK_AGAIN_S, max(size // 4, 512)  # it may have been too large
        answers, deliveries = link.turn(0.2)
        for refusal in filter(None, (answer.refusal for answer in answers)):
            raise InputError(
                f"The broker refuses {topic}{files.UPLOAD} or {files.DOWNLOAD}: {refusal}. Bring "
                "its access list up to date (`deploy/broker.sh upgrade`)."
            )
        if any(answer.nobody_subscribed for answer in answers):
            break
        for delivery in deliveries:
            chunk, data = files.decode(delivery.payload)
            if not isinstance(chunk, FileChunk) or chunk.start != start:
                continue
            if chunk.digest == (first or chunk).digest and (data or not chunk.size):
                return chunk, data
    raise InputError(
        "No dashboard answered, so the backup was not fetched. Check that it runs, and that the "
        "broker's access list is up to date (`deploy/broker.sh upgrade`)."
    )
