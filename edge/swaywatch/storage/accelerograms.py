"""The folder of saved events. Each is written while it goes on, and anew when it has more."""

import logging
import os
import queue
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from swaywatch import atomic
from swaywatch.earthquake.event import SavedEvent
from swaywatch.earthquake.series import Samples, joined
from swaywatch.errors import InputError
from swaywatch.protocol.earthquake import severity
from swaywatch.signals import Block, Channel
from swaywatch.storage import eventfile
from swaywatch.storage.eventfile import EventFile

log = logging.getLogger(__name__)

FLUSH_S = 0.5
MAX_QUEUED_BYTES = 32 * 2**20
MAX_FOLDER_BYTES = 256 * 2**20
MAX_EVENTS = 200
STRONGEST_KEPT = 5
PATIENCE_S = 10.0


class EventFolder:
    """The recorder's archive. Callers only queue, so a slow or full disk never holds them up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._jobs: queue.SimpleQueue[tuple[str, int, Callable[[], object] | Block] | None]
        self._jobs = queue.SimpleQueue()
        self._queued_bytes = self._written_bytes = 0
        self._hurry = threading.Event()
        self._thread: threading.Thread | None = None
        self._failed: set[str] = set()
        # As they are on the disk, the oldest first.
        self._saved: dict[str, tuple[SavedEvent, frozenset[Channel]]] = {}

    def events(self) -> list[SavedEvent]:
        files = []
        for path in self._folder.glob("*.json"):
            try:
                files.append((path.stat().st_mtime, EventFile(path)))
            except (OSError, InputError) as error:
                log.warning("A saved event is left alone. %s", error)
        files.sort(key=lambda one: (one[0], one[1].saved.start_s))
        self._saved = {file.saved.event.id: (file.saved, file.untimed) for _, file in files}
        return [replace(file.saved) for _, file in files]

    def load(self, saved: SavedEvent) -> Samples:
        self.flush()
        try:
            return EventFile(self._record(saved.event.id)).samples()
        except (OSError, InputError, ValueError) as error:
            log.error("%s: cannot read the record of %s: %s", self._folder, saved.event.id, error)
            return {}

    def path(self, event_id: str) -> str | None:
        return None if event_id in self._failed else str(self._record(event_id))

    def save(self, saved: SavedEvent, samples: Samples | None = None) -> None:
        size = sum(one.values.nbytes for one in samples.values()) if samples else 0
        self._queue(saved.event.id, size, partial(self._write, replace(saved), samples))
        self._hurry.set()

    def append(self, event_id: str, block: Block) -> None:
        self._queue(event_id, block.samples.nbytes, block)

    def after_saving(self, call: Callable[[], None]) -> None:
        self._queue("", 0, call)

    def flush(self) -> None:
        if self._thread:
            done = threading.Event()
            self.after_saving(done.set)
            self._hurry.set()
            done.wait(PATIENCE_S)

    def close(self) -> None:
        if self._thread:
            self._jobs.put(None)
            self._hurry.set()
            self._thread.join(PATIENCE_S)

    def _record(self, event_id: str) -> Path:
        return self._folder / f"{event_id}.mseed"

    def _queue(self, event_id: str, size: int, job: Callable[[], object] | Block) -> None:
        if size and self._queued_bytes - self._written_bytes > MAX_QUEUED_BYTES:
            return
        self._queued_bytes += size
        self._jobs.put((event_id, size, job))
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="event record", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        blocks: list[Block] = []
        appended_id = ""
        while item := self._jobs.get():
            event_id, size, job = item
            self._written_bytes += size
            if isinstance(job, Block):
                appended_id = event_id
                blocks.append(job)
                if len(blocks) == 1:  # gather more, so that records are full
                    self._hurry.wait(FLUSH_S)
                    self._hurry.clear()
                if not self._jobs.empty():
                    continue
            self._try(appended_id, partial(self._append, appended_id, blocks))
            blocks = []
            if not isinstance(job, Block):
                self._try(event_id, job)
        self._try(appended_id, partial(self._append, appended_id, blocks))

    def _try(self, event_id: str, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception as error:  # the thread must live to save the next event
            if event_id not in self._failed:
                log.error("%s: cannot save the record of %s: %s", self._folder, event_id, error)
            if event_id not in self._saved:
                self._failed.add(event_id)

    def _write(self, saved: SavedEvent, samples: Samples | None) -> None:
        event_id, path = saved.event.id, self._record(saved.event.id)
        known = self._saved.get(event_id)
        if known is None:
            if samples is None:
                return
            self._folder.mkdir(parents=True, exist_ok=True)
            self._prune()
        untimed = known[1] if known and samples is None else eventfile.untimed(samples or {})
        # Marked as recording first, so that a crash between the two files loses no assessment.
        atomic.write(path.with_suffix(".json"), eventfile.encode_description(saved, untimed))
        if samples is not None:
            with atomic.replacing(path) as scratch, scratch.open("xb") as file:
                file.writelines(
                    eventfile.encode_samples(samples, eventfile.identifiers(saved.clocks))
                )
        self._saved[event_id] = saved, untimed
        self._failed.discard(event_id)

    def _append(self, event_id: str, blocks: list[Block]) -> None:
        if blocks and (known := self._saved.get(event_id)):
            codes = eventfile.identifiers(known[0].clocks)
            with self._record(event_id).open("ab") as file:
                file.writelines(eventfile.encode_samples(joined(blocks), codes))
                file.flush()
                os.fsync(file.fileno())

    def _prune(self) -> None:
        paths = {event_id: self._record(event_id) for event_id in self._saved}
        sizes = {key: path.stat().st_size if path.exists() else 0 for key, path in paths.items()}
        for event_id in pruning_order({key: saved for key, (saved, _) in self._saved.items()}):
            if len(sizes) < MAX_EVENTS and sum(sizes.values()) < MAX_FOLDER_BYTES:
                break
            paths[event_id].unlink(missing_ok=True)
            paths[event_id].with_suffix(".json").unlink(missing_ok=True)
            del sizes[event_id], self._saved[event_id]


def pruning_order(events: Mapping[str, SavedEvent]) -> list[str]:
    """From the oldest, as they are given, but aftershocks never push out the gravest."""
    gravest = sorted(events, key=lambda key: _gravity(events[key]))[-STRONGEST_KEPT:]
    return [key for key in events if key not in gravest] + gravest


def _gravity(saved: SavedEvent) -> tuple[int, float]:
    """By the grade that is its own, and then by its peak."""
    found = saved.event.assessment
    grade = severity(found)[1] if found and not found.earlier else 0
    return grade, max((peak.acceleration_m_s2 for peak in saved.event.peaks), default=0.0)
