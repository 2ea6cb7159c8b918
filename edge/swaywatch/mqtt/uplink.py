"""Carries a forwarding node's blocks to the broker, on a thread of its own."""

import logging
import secrets
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import msgspec
import numpy as np

from swaywatch import steady
from swaywatch.broker.link import Answer, Link, LinkError, new_client_id
from swaywatch.config import Config, MqttConfig
from swaywatch.mqtt.health import HealthReporter
from swaywatch.protocol.health import SourceHealth
from swaywatch.signals import Block
from swaywatch.sources import raw
from swaywatch.sources.base import RemoteBlock, Source

log = logging.getLogger(__name__)

# The judging node has closed their windows long before.
STALE_S = 120.0
MAX_WAITING_BYTES = 32_000_000
TURN_S = 0.5
CLOSE_S = 1.0
MAX_RECEIPTS_WAITING = 256


@dataclass(frozen=True, slots=True)
class _Outgoing:
    """Its `seq` is given when it is first sent, and is kept if it must be sent again."""

    sensor: int
    block: Block
    seen_s: float
    last: bool = False
    seq: int | None = None
    kept: raw.Segment | None = None


class Uplink:
    """A bounded queue in front of the broker. `add` never waits, and drops the oldest first.

    `listeners_met` rises whenever what is sent may reach somebody whom it did not reach before.
    `failures` are those of the sources' readers.
    """

    def __init__(self, config: Config, mqtt: MqttConfig, sources: Sequence[Source]) -> None:
        self.failures: Mapping[int, str] = {}
        self.listened_to: bool | None = None
        self.listeners_met = 0
        self.refusal: str | None = None
        self._config, self._sources, self._topic = config, sources, config.topic("raw")
        self._session, self._seqs = secrets.randbits(32), count(1)
        self._changed = threading.Condition()
        self._waiting: deque[_Outgoing] = deque()
        self._waiting_bytes = 0
        self._in_flight: dict[int, _Outgoing] = {}
        self._trips_s: deque[float] = deque(maxlen=100)
        self._receipts: deque[raw.Receipt] = deque(maxlen=MAX_RECEIPTS_WAITING)
        self._said: str | None = None
        self._closing = threading.Event()
        self._status = config.topic("status")
        self._link = Link(mqtt, new_client_id("forward"), will=self._status)
        self._health = HealthReporter(config, self._link, self._sensor_health)
        arguments = (self._serve, self._note_outage, self._closing)
        self._thread = threading.Thread(
            target=self._link.keep, args=arguments, name="uplink", daemon=True
        )
        self._thread.start()

    @property
    def backlog(self) -> int:
        with self._changed:
            return len(self._waiting) + len(self._in_flight)

    def wait(self, timeout_s: float) -> None:
        """Until the broker next answers."""
        with self._changed:
            self._changed.wait(timeout_s)

    def close(self) -> None:
        self._closing.set()
        self._link.wake()
        self._thread.join(CLOSE_S)

    def add(self, sensor: int, block: Block, seen_s: float, last: bool = False) -> None:
        self._queue(_Outgoing(sensor, block, seen_s, last))

    def announce(self, sensor: int, last: bool = False, kept: raw.Segment | None = None) -> None:
        """An empty block: it names the sensors, so that a dead one is missed by name."""
        source = self._sources[sensor]
        empty = Block(source.channels, 0, source.rate_hz, np.empty((0, len(source.channels))))
        self._queue(_Outgoing(sensor, empty, steady.now(), last, kept=kept))

    def take_receipts(self) -> list[raw.Receipt]:
        return [self._receipts.popleft() for _ in range(len(self._receipts))]

    def _queue(self, item: _Outgoing) -> None:
        with self._changed:
            self._waiting.append(item)
            self._waiting_bytes += item.block.samples.nbytes
            self._drop_stale()
        self._link.wake()

    def _serve(self) -> None:
        log.info("Forwarding to %s.", self._topic)
        self._link.subscribe([self._config.topic("receipt")], None, optional=True)
        self._link.subscribe([self._status], None, optional=True)
        self._say_online()
        while not self._closing.is_set():
            self._health.turn()
            with self._changed:
                self._drop_stale()
                while self._waiting and self._link.room:
                    self._publish(self._pop())
            answers, deliveries = self._link.turn(TURN_S)
            for delivery in deliveries:
                if delivery.topic == self._status and delivery.payload == b"offline":
                    self._say_online()  # that was an earlier connection's will
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    self._receipts.append(msgspec.json.decode(delivery.payload, type=raw.Receipt))
            if answers:
                with self._changed:
                    for answer in answers:
                        if answer.tag:
                            self._answered(answer)
                    self._changed.notify_all()
        self._link.close(cleanly=False)  # so that the broker sends the will

    def _say_online(self) -> None:
        self._link.publish(self._status, b"online", None, retain=True, optional=True)

    def _note_outage(self, error: LinkError) -> None:
        self._say(str(error))
        self.listened_to = None
        with self._changed:
            self._put_back(*self._in_flight.values())
            self._in_flight.clear()

    def _pop(self) -> _Outgoing:
        self._waiting_bytes -= self._waiting[0].block.samples.nbytes
        return self._waiting.popleft()

    def _put_back(self, *items: _Outgoing) -> None:
        self._waiting.extendleft(reversed(items))
        self._waiting_bytes += sum(item.block.samples.nbytes for item in items)

    def _drop_stale(self) -> None:
        while self._waiting and self._sources[self._waiting[0].sensor].live:
            age_s = steady.now() - self._waiting[0].seen_s
            if age_s <= STALE_S and self._waiting_bytes <= MAX_WAITING_BYTES:
                return
            self._say("The broker is not taking samples, so the oldest are being dropped.")
            self._pop()

    def _publish(self, item: _Outgoing) -> None:
        seq = item.seq or next(self._seqs)
        payload = self._encode(item, seq)
        sample_bytes = item.block.samples.size * raw.SAMPLE.itemsize
        room = self._link.limits.payload_bytes(self._topic) - (len(payload) - sample_bytes)
        too_large = 0 < min(room, raw.MAX_SAMPLE_BYTES) < sample_bytes
        if too_large and item.seq is None and len(item.block.samples) > 1:
            self._put_back(*_halves(item))
            return
        self._in_flight[seq] = replace(item, seq=seq)
        self._link.publish(self._topic, payload, (seq, steady.now()))

    def _encode(self, item: _Outgoing, seq: int) -> bytes:
        block, source = item.block, self._sources[item.sensor]
        message = raw.Raw(
            self._session,
            seq,
            tuple(self.described(n) for n in range(len(self._sources))),
            item.sensor,
            tuple(source.channels.index(channel) for channel in block.channels),
            float(block.start_s),
            float(block.rate_hz),
            item.seen_s,
            steady.now(),
            min([*self._trips_s, 1.0]) if self._trips_s else 0.0,
            isinstance(block, RemoteBlock) and block.dated,
            not source.live,
            item.last,
            block.samples.astype(raw.SAMPLE).tobytes(),
            item.kept,
        )
        return raw.encode(message)

    def described(self, index: int) -> raw.Sensor:
        # Left unnamed, every node's channels would be x, y and z.
        prefix = "" if self._config.sources[index].get("channels") else f"{self._config.node}/"
        source = self._sources[index]
        described = [
            raw.Described(prefix + one.name, one.kind, one.floor, one.direction, one.position_m)
            for one in source.channels
        ]
        return raw.Sensor(float(source.rate_hz), tuple(described))

    def _sensor_health(self) -> tuple[SourceHealth, ...]:
        return tuple(
            SourceHealth(tuple(c.name for c in self.described(n).channels), self.failures.get(n))
            for n in range(len(self._sources))
        )

    def _answered(self, answer: Answer) -> None:
        seq, sent_s = answer.tag
        item = self._in_flight.pop(seq)
        if answer.refusal and item.kept:
            self._say(f"The broker refuses kept strong motion: {answer.refusal}.")
            return
        self.listeners_met += not (self.listened_to or answer.nobody_subscribed)
        self.listened_to = not answer.nobody_subscribed
        if answer.refusal:
            self.refusal = (
                f"The broker refuses {self._topic}: {answer.refusal}. Let this node write to it."
            )
            self._say(self.refusal)
            return
        self._trips_s.append(steady.now() - sent_s)
        if answer.nobody_subscribed:
            node = self._config.node
            self._say(f"Nobody reads {self._topic}. List {node} in the judging node's `nodes`.")
        elif self._said is not None:
            self._said = None
            log.info("The broker takes the samples again.")

    def _say(self, trouble: str) -> None:
        if trouble != self._said:
            log.warning("%s", trouble)
        self._said = trouble


def _halves(item: _Outgoing) -> tuple[_Outgoing, _Outgoing]:
    block, middle = item.block, len(item.block.samples) // 2
    first = replace(block, samples=block.samples[:middle])
    second = replace(block, start_s=first.end_s, samples=block.samples[middle:])
    live_s = block.end_s - first.end_s
    return _Outgoing(item.sensor, first, item.seen_s - live_s), replace(item, block=second)
