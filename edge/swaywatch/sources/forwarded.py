"""Turns the messages of `swaywatch forward` back into blocks, timed by this host's clock."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from swaywatch import steady
from swaywatch.protocol.topics import node_topic
from swaywatch.signals import Channel
from swaywatch.sources import raw
from swaywatch.sources.base import RemoteBlock
from swaywatch.sources.counting import Drops
from swaywatch.sources.kept import CRYSTAL_ERROR, KeptMotion, SenderClock
from swaywatch.versions import FormatError

ASSUMED_RATE_HZ = 200.0
MIN_MOTION_RATE_HZ = 1.0
# A block of live samples is a fraction of a second; one of a recording, a minute.
MAX_BLOCK_S = 600.0


@dataclass(slots=True)
class _Sender:
    """`offset_s` turns its monotonic clock into ours: the least delay seen, slowly forgotten."""

    session: int
    clock: SenderClock
    seq: int = -1
    missed: int = 0
    offset_s: float = math.inf
    heard_s: float = 0.0
    trip_s: float = 0.0


class Forwarded:
    """The sensors of some `nodes`. One that was never heard stands as a channel of its own name.

    So a missing node is a `gap` fault from the first window, and never goes unnoticed.
    """

    def __init__(self, site: str, nodes: Sequence[str], drops: Drops) -> None:
        self.topics = {node_topic(site, node, "raw"): node for node in nodes}
        self.kept = KeptMotion()
        self._drops = drops
        self._senders: dict[str, _Sender] = {}
        self._sensors: dict[str, tuple[raw.Sensor, ...] | None] = dict.fromkeys(nodes)
        self._arrange()

    @property
    def problems(self) -> tuple[str, ...]:
        problems = [
            f"Nothing has come from {node}. Run `swaywatch forward` there, with this `site` and "
            "broker, and let this node read its `raw` (`broker.sh add --reads`)."
            for node, sensors in self._sensors.items()
            if sensors is None
        ]
        problems += [
            f"{node} sends a channel name that another node also uses. Give each channel of the "
            "building its own `name`."
            for node in self._clashing
        ]
        return tuple(problems)

    def block(self, topic: str, payload: bytes, arrived_s: float) -> RemoteBlock | None:
        node = self.topics[topic]
        try:
            message = raw.decode(payload)
        except (ValueError, FormatError) as error:
            newer = isinstance(error, FormatError) and error.kind == "newer"
            self._drops.count("from a newer swaywatch" if newer else "malformed")
            return None
        sensor = message.sensors[message.sensor]
        channels = tuple(sensor.channels[column].channel for column in message.columns)
        moves = any(channel.kind == "acceleration" for channel in channels)
        if moves and not (
            min(sensor.rate_hz, message.rate_hz) >= MIN_MOTION_RATE_HZ
            and len(message.rows) <= MAX_BLOCK_S * message.rate_hz
        ):
            self._drops.count("malformed")
            return None

        sender = self._senders.get(node)
        if sender is None or sender.session != message.session:
            sender = self._senders[node] = _Sender(message.session, SenderClock(arrived_s))
        if message.seq <= sender.seq:
            self._drops.count("late or repeated")
            return None
        if message.seq != sender.seq + 1 and not message.recorded:
            self.kept.ask_again(node)
        sender.missed += message.seq - sender.seq - 1
        sender.seq = message.seq
        if self._sensors[node] != message.sensors:
            self._sensors[node] = message.sensors
            self._arrange()
        if node in self._clashing:
            return None
        offset_s = self._offset_s(sender, message, arrived_s)
        sender.clock.note(message.sent_s, offset_s, arrived_s)
        if message.kept:
            self.kept.add(node, message.kept, sender.clock)
        return RemoteBlock(
            channels,
            message.start_s,
            message.rate_hz,
            message.rows,
            device=f"{node}/{message.sensor}",
            seen_s=min(message.seen_s, message.sent_s) + offset_s,
            dated=message.dated,
            recorded=message.recorded,
            last=message.last,
            missed=sender.missed,
        )

    def _offset_s(self, sender: _Sender, message: raw.Raw, arrived_s: float) -> float:
        """No wall clock takes part, so neither a step nor a missing NTP server matters."""
        aged_s = sender.offset_s + (CRYSTAL_ERROR + steady.MAX_SLEW) * (arrived_s - sender.heard_s)
        sender.offset_s = min(aged_s, arrived_s - message.sent_s)
        sender.heard_s, sender.trip_s = arrived_s, message.trip_s
        # The way from the broker to here is taken to be as long as the nearest sender's.
        nearest_s = min(other.trip_s for other in self._senders.values())
        return sender.offset_s - (sender.trip_s + nearest_s) / 2

    def _arrange(self) -> None:
        known = {node: sensors for node, sensors in self._sensors.items() if sensors}
        names = {
            node: [channel.name for sensor in sensors for channel in sensor.channels]
            for node, sensors in known.items()
        }
        uses = Counter(name for own in names.values() for name in own)
        self._clashing = [node for node in known if any(uses[name] > 1 for name in names[node])]
        devices: list[tuple[Channel, ...]] = []
        rates_hz = []
        for node in self._sensors:
            if node not in known or node in self._clashing:
                devices.append((Channel(f"{node}/*"),))
                continue
            for sensor in known[node]:
                devices.append(tuple(described.channel for described in sensor.channels))
                if any(channel.kind == "acceleration" for channel in devices[-1]):
                    rates_hz.append(sensor.rate_hz)
        slow_hz = [sensor.rate_hz for sensors in known.values() for sensor in sensors]
        waiting = len(known) - len(self._clashing) < len(self._sensors)
        self.rate_hz = min(rates_hz or ([ASSUMED_RATE_HZ] if waiting else slow_hz))
        self.devices = tuple(devices)
        self.channels = tuple(channel for device in devices for channel in device)
