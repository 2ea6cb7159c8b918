"""The `mqtt` source: other nodes' forwarded samples, or readings or samples on a plain topic."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from threading import Event
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from swaywatch import steady
from swaywatch.broker.link import Delivery, Link, new_client_id
from swaywatch.broker.subscription import Subscription
from swaywatch.config import MqttConfig, yamlfile
from swaywatch.errors import InputError
from swaywatch.io.channels import ChannelEntry
from swaywatch.protocol.topics import NAME, node_topic
from swaywatch.signals import Block, Channel
from swaywatch.sources.base import Context
from swaywatch.sources.counting import Drops
from swaywatch.sources.forwarded import Forwarded
from swaywatch.sources.json_blocks import CounterUnit, JsonBlocks
from swaywatch.sources.readings import Readings

WAKE_S = 0.25


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    nodes: Annotated[tuple[str, ...], Meta(max_length=64)] = ()
    topic: Annotated[str, Meta(min_length=1, max_length=1024)] | None = None
    every_s: Annotated[float, Meta(gt=0, le=86400)] = 3600.0
    rate_hz: Annotated[float, Meta(ge=1, le=4000)] | None = None
    counter: Annotated[str, Meta(min_length=1, max_length=256)] = "n"
    counter_unit: CounterUnit = "samples"
    broker: MqttConfig | None = None
    channels: tuple[ChannelEntry, ...] | None = None

    def __post_init__(self) -> None:
        if bool(self.nodes) == bool(self.topic):
            raise ValueError(
                "give either `nodes`, the list of those that run `swaywatch forward`, or `topic`, "
                "for a thermometer, a logger or a microcontroller"
            )
        if not all(NAME.fullmatch(node) for node in self.nodes):
            raise ValueError("`nodes` lists node names, of letters, digits, _ and -")
        if self.nodes and self.channels:
            raise ValueError("each forwarding node names its own channels. Move `channels` there")
        if self.rate_hz and not (self.topic and self.channels):
            raise ValueError("`rate_hz` is that of the lists on a `topic`, which `channels` names")
        if self.topic and set(self.topic) & set("+#\0"):
            raise ValueError("a wildcard would mix several sensors. Give one whole `topic`")


class MqttSource:
    live = True

    def __init__(self, options: dict[str, Any], context: Context) -> None:
        chosen = yamlfile.convert(options, Options, context.place)
        broker = chosen.broker.resolved(context.folder) if chosen.broker else context.mqtt
        if broker is None:
            raise InputError(f"{context.place}: there is no broker. Add `mqtt:` with its `url`.")
        self._broker, self._site = broker, context.site
        self._subscription: Subscription | None = None
        self._read_before = False
        self._content: Forwarded | JsonBlocks | Readings
        if chosen.topic and chosen.rate_hz and chosen.channels:
            fix = "Send JSON with the `counter`, and a list of numbers in each channel's `input`."
            self._drops = Drops(f"Blocks dropped on {chosen.topic}", fix)
            counter = chosen.counter, chosen.counter_unit
            self._content = JsonBlocks(
                chosen.channels, chosen.rate_hz, counter, context.place, self._drops
            )
            self._topics = [chosen.topic]
        elif chosen.topic:
            fix = (
                "Send a plain number, or JSON with the fields that `input` names. A temperature "
                "above 60 needs its `unit`, and lists of samples need `rate_hz`."
            )
            self._drops = Drops(f"Messages dropped on {chosen.topic}", fix)
            self._content = Readings(chosen.channels, chosen.every_s, context.place, self._drops)
            self._topics = [chosen.topic]
        else:
            fix = "Check the network, and that every node runs the same version."
            self._drops = Drops("Forwarded blocks dropped", fix)
            self._content = Forwarded(context.site, chosen.nodes, self._drops)
            self._topics = list(self._content.topics)

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self._content.channels

    @property
    def devices(self) -> tuple[tuple[Channel, ...], ...]:
        return self._content.devices

    @property
    def rate_hz(self) -> float:
        return self._content.rate_hz

    @property
    def problems(self) -> tuple[str, ...]:
        trouble = self._subscription.trouble if self._subscription else None
        if trouble is None or trouble.code == "connecting":
            return (*self._content.problems, *self._drops.problems)
        # Silence may as well be the sender's, so both causes are named.
        senders = self._content.problems if trouble.code == "unproven" else ()
        return (*senders, str(trouble), *self._drops.problems)

    def blocks(self, stop: Event, resume_s: float | None = None) -> Iterator[Block]:
        link = Link(self._broker, new_client_id("source"))
        due_s = 2 / self.rate_hz if isinstance(self._content, Readings) else math.inf
        with closing(Subscription(link, self._topics, stop, due_s=due_s)) as self._subscription:
            while not stop.is_set():
                for delivery in self._subscription.poll(WAKE_S):
                    if delivery.topic in self._topics and (block := self._block(delivery)):
                        yield block
                if isinstance(self._content, Forwarded) and link.connected and not link.queued:
                    for node, receipt in self._content.kept.receipts().items():
                        topic = node_topic(self._site, node, "receipt")
                        link.publish(topic, msgspec.json.encode(receipt), None, optional=True)

    def take_kept(
        self, date_offset_s: float, clock_ok: bool
    ) -> list[tuple[Block, Callable[[], None]]]:
        content = self._content
        return content.kept.take(date_offset_s, clock_ok) if isinstance(content, Forwarded) else []

    def _block(self, delivery: Delivery) -> Block | None:
        topic, payload, retain, arrived_s, _ = delivery
        arrived_s = steady.at(arrived_s, time.monotonic)
        if isinstance(self._content, Forwarded):
            return None if retain else self._content.block(topic, payload, arrived_s)
        if isinstance(self._content, JsonBlocks):
            return None if retain else self._content.block(payload, arrived_s)
        repeated = retain and self._read_before  # each reconnection repeats the retained one
        self._read_before = True
        return None if repeated else self._content.block(payload, retain)
