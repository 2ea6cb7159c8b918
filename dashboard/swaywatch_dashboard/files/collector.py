"""Fetches the files that nodes offer (see `protocol/files.py`), and never ahead of an alert.

Its own connection keeps no queue in the broker, and it works outside the fleet's lock.
It asks for a bounded number of bytes at a time, from the worst-hit buildings first, and for none
while alerts or events are being taken in.
"""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from swaywatch.broker.link import Delivery, Link, LinkError, new_client_id
from swaywatch.config import MqttConfig
from swaywatch.protocol import files
from swaywatch.protocol.files import ByteRange, FetchBackup, FileChunk, FileRequest, Offer
from swaywatch.protocol.topics import node_topic
from swaywatch_dashboard.config import IDENTIFIER
from swaywatch_dashboard.files.folder import FileFolder, NodeKey, digest

log = logging.getLogger("swaywatch.dashboard")

TURN_S = 0.05
IDLE_S = 0.25
MAX_SENDERS = 24
WINDOW_BYTES = 1 << 19
STALLED_S = 15.0
# An offer this soon after a request crossed it on the way.
CROSSING_S = 0.5
FAILURE_PAUSE_S = 10.0
REFUSED = "the broker refuses their topics. Bring its access list up to date"
_SUBSCRIPTION = object()


@dataclass(slots=True)
class _Window:
    """What one node was asked for: `ends`, by digest."""

    offer: Offer
    ends: dict[str, int]
    heard_s: float


class Collector:
    """`follows` says whether a node is in the fleet, and `busy` that alerts are being taken in.

    `arrived` is told the site, the node and the path of each record that is complete.
    """

    def __init__(
        self,
        folder: FileFolder,
        mqtt: MqttConfig,
        stop: threading.Event,
        follows: Callable[[str, str], bool],
        busy: Callable[[], bool],
        arrived: Callable[[str, str, Path], None] = lambda *_: None,
    ) -> None:
        self._folder, self._stop, self._follows, self._busy = folder, stop, follows, busy
        self._arrived = arrived
        self._link = Link(
            mqtt,
            new_client_id("files"),
            max_packet_bytes=2 * files.MAX_CHUNK_BYTES,
            fall_back=True,
        )
        self._offers: dict[NodeKey, Offer] = {}
        self._queue: list[tuple[int, int, NodeKey]] = []
        self._arrivals = itertools.count()
        self._windows: dict[NodeKey, _Window] = {}
        self._resume_s = 0.0

    def run(self) -> None:
        self._guarded(self._folder.survey)
        self._link.keep(self._serve, self._note_outage, self._stop)

    def _note_outage(self, _: LinkError) -> None:
        self._windows.clear()  # the nodes will offer again

    def _serve(self) -> None:
        link = self._link
        link.subscribe([f"swaywatch/+/+/{files.UPLOAD}"], _SUBSCRIPTION, qos=0)
        while not self._stop.is_set():
            answers, deliveries = link.turn(TURN_S if self._queue else IDLE_S)
            for answer in answers:
                self._folder.note_problem("broker", REFUSED if answer.refusal else None)
                if answer.refusal and answer.tag is _SUBSCRIPTION:
                    raise LinkError("denied", REFUSED)
            for delivery in deliveries:
                self._guarded(self._take, delivery)
            self._guarded(self._ask)

    def _guarded(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except OSError as error:
            cause = f"the dashboard cannot write them ({error.strerror})"
            self._folder.note_problem("disk", cause)
            self._resume_s = time.monotonic() + FAILURE_PAUSE_S

    def _take(self, delivery: Delivery) -> None:
        parts = delivery.topic.split("/")
        # amqtt also sends what other clients subscribed to.
        if len(parts) != 4 or parts[3] != files.UPLOAD:
            return
        key, (message, data) = (parts[1], parts[2]), files.decode(delivery.payload)
        # After a restore there may be a backup of a forwarder that has not been heard since.
        if isinstance(message, FetchBackup) and self._link.room:
            self._send_backup(key, message)
        if not self._follows(*key):
            return
        window = self._windows.get(key)
        if isinstance(message, FileChunk) and window:
            self._take_chunk(key, window, message, data)
        elif isinstance(message, Offer) and not (
            window and time.monotonic() < window.heard_s + CROSSING_S
        ):
            self._enqueue(key, message)

    def _take_chunk(self, key: NodeKey, window: _Window, chunk: FileChunk, data: bytes) -> None:
        if (end := window.ends.get(chunk.digest)) is None:
            return
        file = next(one for one in window.offer.files if one.digest == chunk.digest)
        window.heard_s = time.monotonic()
        if self._folder.add(key, file, chunk.start, data[: max(0, end - chunk.start)]) >= end:
            del window.ends[chunk.digest]
            if not window.ends:
                self._enqueue(key, window.offer)
            if end == file.size and (record := self._folder.record(*key, Path(file.name).stem)):
                self._arrived(*key, record)

    def _enqueue(self, key: NodeKey, offer: Offer) -> None:
        self._end_window(key)
        queued = self._offers.get(key)
        if queued is None or offer.priority > queued.priority:
            heapq.heappush(self._queue, (-offer.priority, next(self._arrivals), key))
        self._offers[key] = offer

    def _end_window(self, key: NodeKey) -> None:
        if self._windows.pop(key, None):
            self._folder.make_room(key)

    def _ask(self) -> None:
        now = time.monotonic()
        for key in [key for key, one in self._windows.items() if now > one.heard_s + STALLED_S]:
            self._end_window(key)
        while self._queue and len(self._windows) < MAX_SENDERS and self._link.room:
            if now < self._resume_s or self._busy():
                return
            if not self._folder.has_room():
                self._resume_s = now + FAILURE_PAUSE_S
                return
            key = heapq.heappop(self._queue)[2]
            if offer := self._offers.pop(key, None):
                self._answer(key, offer)

    def _answer(self, key: NodeKey, offer: Offer) -> None:
        settled, wanted, room = [], [], WINDOW_BYTES
        for file in offer.files:
            start = self._folder.lacks_from(key, file)
            if start is None:
                settled.append(file.digest)
            elif room:
                wanted.append(ByteRange(file.digest, start, min(file.size, start + room)))
                room -= wanted[-1].end - start
        if wanted:
            ends = {one.digest: one.end for one in wanted}
            self._windows[key] = _Window(offer, ends, time.monotonic())
        self._send(key, FileRequest(tuple(settled), tuple(wanted)))

    def _send_backup(self, key: NodeKey, asked: FetchBackup) -> None:
        path = self._folder.path(key, files.BACKUP)
        if not (all(map(IDENTIFIER.fullmatch, key)) and path.exists()):
            self._send(key, FileChunk(files.NO_DIGEST, 0, 0))
            return
        topic = node_topic(*key, files.DOWNLOAD)
        room = self._link.limits.payload_bytes(topic) - files.CHUNK_LINE_BYTES
        end = min(asked.end, asked.start + min(room, files.MAX_CHUNK_BYTES))
        chunk = FileChunk(digest(path), path.stat().st_size, asked.start)
        self._send(key, chunk, files.read_range(path, asked.start, end))

    def _send(self, key: NodeKey, message: files.FileMessage, data: bytes = b"") -> None:
        self._link.publish(node_topic(*key, files.DOWNLOAD), files.encode(message, data), None)
