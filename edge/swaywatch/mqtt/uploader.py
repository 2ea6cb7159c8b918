"""Hands files to the dashboard, as `protocol/files.py` describes, and never ahead of an alert.

It has a thread and a connection of its own, open only while there is something to hand over. So a
broker that refuses these topics, or hangs up on them, costs no alert. It sends nothing while a
message waits in the outbox, and then one chunk at a time, sized to pass in a fraction of a second:
that is all that an alert can find ahead of it on a slow link.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from swaywatch.broker.link import Answer, Link, LinkError, new_client_id
from swaywatch.config import Config, MqttConfig
from swaywatch.protocol import files
from swaywatch.protocol.files import ByteRange, FileChunk, FileRequest, Offer, OfferedFile

log = logging.getLogger(__name__)

LOOK_EVERY_S = 1.0
TURN_S = 0.1
FIRST_PAUSE_S = 1.0
MAX_PAUSE_S = 30.0
# For a broker that turns this connection away while it serves the node's other one.
MAX_RETRY_S = 300.0
# A second dashboard may still be fetching what the first has settled.
LINGER_S = 20.0
# For a dashboard that has lost its disk.
OFFER_AGAIN_S = 86_400.0
MIN_CHUNK_BYTES, FIRST_CHUNK_BYTES = 512, 2048
CHUNK_S = 0.25
# How long a node whose data have ended waits for a dashboard: one that it has heard, or any.
PATIENCE_S, FIRST_PATIENCE_S = 20.0, 1.0


class Outgoing(NamedTuple):
    """`stamp` changes whenever the file does."""

    name: str
    path: Path
    stamp: object
    priority: int


class Uploader:
    """`outgoing` lists the files, the most urgent first, and is told if the node is about to end.

    `clear` says that no message waits.
    """

    def __init__(
        self,
        config: Config,
        mqtt: MqttConfig,
        outgoing: Callable[[bool], list[Outgoing]],
        clear: Callable[[], bool],
    ) -> None:
        self._upload, self._download = config.topic(files.UPLOAD), config.topic(files.DOWNLOAD)
        self._link = Link(mqtt, new_client_id("files"), max_packet_bytes=2 * files.MAX_CHUNK_BYTES)
        self._outgoing, self._clear = outgoing, clear
        self._pending: list[Outgoing] = []
        self._settled_s: dict[Outgoing, float] = {}
        self._described: dict[Outgoing, OfferedFile] = {}
        self._wanted: deque[ByteRange] = deque()
        self._sent_to: dict[str, int] = {}
        self._chunk_bytes, self._ceiling_bytes = FIRST_CHUNK_BYTES, files.MAX_CHUNK_BYTES
        self._look_s = self._offer_s = self._active_s = 0.0
        self._pause_s = FIRST_PAUSE_S
        self._heard = self._warned = False
        self._hopeless_s = math.inf
        self._finishing_s: float | None = None
        self._looked_s = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="uploader", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._link.wake()
        self._thread.join(LOOK_EVERY_S)

    def finished(self) -> bool:
        """For a node that is about to end: all is handed over, or no dashboard is taking it."""
        now = time.monotonic()
        if self._finishing_s is None:
            self._finishing_s, self._look_s, self._offer_s = now, 0.0, 0.0
        if self._looked_s > self._finishing_s and (now >= self._hopeless_s or not self._pending):
            return True
        return now > max(self._finishing_s, self._active_s) + PATIENCE_S

    def _run(self) -> None:
        retry_s = FIRST_PAUSE_S
        while not self._closing.wait(TURN_S):
            try:
                self._look()
                if self._pending and self._clear():
                    self._link.open(self._closing)
                    self._serve()
                    self._link.close()
            except Exception as error:  # files are never worth the node
                log.debug("The upload broke off.", exc_info=not isinstance(error, LinkError))
                self._link.close(cleanly=False)
                if not self._heard:
                    self._hopeless_s = 0.0
                if time.monotonic() < self._active_s + MAX_PAUSE_S:
                    retry_s = FIRST_PAUSE_S
                # In an outage `clear` holds the next try back, so that needs no long pause.
                self._closing.wait(retry_s)
                retry_s = min(2 * retry_s, MAX_RETRY_S) if self._clear() else FIRST_PAUSE_S

    def _look(self) -> None:
        now = time.monotonic()
        if now < self._look_s:
            return
        self._look_s, held = now + LOOK_EVERY_S, self._outgoing(self._finishing_s is not None)
        settled = self._settled_s.items()
        self._settled_s = {one: at for one, at in settled if now < at + OFFER_AGAIN_S}
        self._described = {one: self._described[one] for one in held if one in self._described}
        pending = [one for one in held if one not in self._settled_s]
        if not set(pending) <= set(self._pending):
            self._offer_s, self._pause_s, self._hopeless_s = 0.0, FIRST_PAUSE_S, math.inf
        self._pending, self._looked_s = pending, now

    def _serve(self) -> None:
        link = self._link
        link.subscribe([self._download], None, qos=0)
        self._wanted.clear()
        self._offer_s, self._pause_s, self._chunk_bytes = 0.0, FIRST_PAUSE_S, FIRST_CHUNK_BYTES
        while not self._closing.is_set():
            self._look()
            now = time.monotonic()
            if not self._pending and now > self._active_s + LINGER_S:
                self._sent_to, self._ceiling_bytes = {}, files.MAX_CHUNK_BYTES
                return
            due = self._wanted or (self._pending and now >= self._offer_s)
            if due and link.room and not link.unanswered and self._clear():
                if self._wanted:
                    self._send_chunk(self._wanted.popleft())
                else:
                    self._offer()
            answers, deliveries = link.turn(TURN_S)
            for answer in answers:
                self._note_answer(answer)
            for delivery in deliveries:
                message, _ = files.decode(delivery.payload)
                if delivery.topic == self._download and isinstance(message, FileRequest):
                    self._take(message)

    def _offer(self) -> None:
        """A fleet with no dashboard pays for one file's name every half minute."""
        answered = self._pause_s < MAX_PAUSE_S
        offered = []
        for one in self._pending[: files.MAX_OFFERED if answered else 1]:
            try:
                if one not in self._described:
                    size = one.path.stat().st_size
                    self._described[one] = OfferedFile(one.name, files.digest_of(one.path), size)
                offered.append(self._described[one])
            except OSError as error:
                log.warning("%s cannot be sent to the dashboard: %s", one.path, error.strerror)
                self._settled_s[one] = time.monotonic()
        offer = Offer(tuple(offered), self._pending[0].priority)
        self._link.publish(self._upload, files.encode(offer), offer)
        self._offer_s = time.monotonic() + self._pause_s
        self._pause_s = min(2 * self._pause_s, MAX_PAUSE_S)

    def _take(self, request: FileRequest) -> None:
        now = self._active_s = time.monotonic()
        self._heard, self._hopeless_s, self._pause_s = True, math.inf, FIRST_PAUSE_S
        before = len(self._pending)
        for one, described in self._described.items():
            if described.digest in request.settled:
                self._settled_s[one] = now
        self._pending = [one for one in self._pending if one not in self._settled_s]
        if any(one.start < self._sent_to.get(one.digest, 0) for one in request.wanted):
            # What was sent did not arrive. Some brokers have a size limit that they never announce.
            if self._ceiling_bytes == MIN_CHUNK_BYTES:
                self._described = {}  # or the card no longer gives the bytes that were offered
            self._ceiling_bytes = max(MIN_CHUNK_BYTES, self._ceiling_bytes // 2)
        if request.wanted:
            self._wanted, self._sent_to = deque(request.wanted), {}
        elif len(self._pending) < before:
            self._offer_s = 0.0

    def _send_chunk(self, wanted: ByteRange) -> None:
        room = self._link.limits.payload_bytes(self._upload) - files.CHUNK_LINE_BYTES
        end = min(wanted.end, wanted.start + min(self._chunk_bytes, self._ceiling_bytes, room))
        for one, described in self._described.items():
            if described.digest != wanted.digest:
                continue
            with suppress(OSError):  # it was pruned, and the next offer leaves it out
                if data := files.read_range(one.path, wanted.start, end):
                    chunk = FileChunk(wanted.digest, described.size, wanted.start)
                    self._link.publish(self._upload, files.encode(chunk, data), time.monotonic())
                    self._sent_to[wanted.digest] = end
                    if end < wanted.end:
                        self._wanted.appendleft(ByteRange(wanted.digest, end, wanted.end))
            return

    def _note_answer(self, answer: Answer) -> None:
        now = time.monotonic()
        if isinstance(answer.tag, float):  # a chunk, and when it left
            growth = min(2.0, CHUNK_S / max(now - answer.tag, 1e-3))
            size = round(self._chunk_bytes * growth)
            self._chunk_bytes = max(MIN_CHUNK_BYTES, min(size, self._ceiling_bytes))
            self._active_s, self._offer_s = now, now + 2 * FIRST_PAUSE_S
            if answer.refusal or answer.nobody_subscribed:
                self._wanted.clear()
        elif answer.refusal or answer.nobody_subscribed:
            self._hopeless_s = now
            if answer.refusal and not self._warned:
                self._warned = True
                log.warning(
                    "Records and backups stay on this node, as the broker refuses %s or %s: %s. "
                    "Bring its access list up to date (`deploy/broker.sh upgrade`).",
                    *(self._upload, self._download, answer.refusal),
                )
            if answer.refusal and answer.tag is None:  # only a new connection subscribes again
                raise LinkError("denied", answer.refusal)
        elif answer.tag and not self._heard:
            self._hopeless_s = min(self._hopeless_s, now + FIRST_PATIENCE_S)
