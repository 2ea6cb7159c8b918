"""Sends this computer's raw samples to the node that judges the building."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from threading import Event

from swaywatch import steady
from swaywatch.acquisition.clock import Host
from swaywatch.acquisition.readers import Readers
from swaywatch.acquisition.recorded import RecordedBlocks
from swaywatch.config import Config
from swaywatch.errors import InputError, SwaywatchError
from swaywatch.io.channels import unknown_unit
from swaywatch.mqtt.uplink import STALE_S, Uplink
from swaywatch.runtime.keeper import Keeper
from swaywatch.runtime.offsite import uploading
from swaywatch.sources.base import Resumes, Source
from swaywatch.storage import folder
from swaywatch.storage.spool import Spool

ANNOUNCE_EVERY_S = 5.0
WAKE_S = 0.05
READ_AHEAD = 20
# A broker keeps only so many messages for a subscriber that falls behind.
MAX_SPEED = 1200.0
LISTENER_PATIENCE_S = 30.0


def forward(
    config: Config,
    sources: Sequence[Source],
    stop: Event,
    heartbeat: Callable[[], None] = lambda: None,
) -> None:
    """Return when `stop` is set, or when the broker has taken all of every recording."""
    if config.mqtt is None:
        raise InputError(f"{config.path}: `forward` needs a broker. Add `mqtt:` with its `url`.")
    for index, entry in enumerate(config.sources):
        if entry.get("nodes"):
            raise InputError(
                f"{config.source_place(index)}: this receives forwarded samples, so it belongs "
                "to the node that judges. Start that with `swaywatch run`."
            )
    for source in sources:
        if unknown := getattr(source, "unknown", ()):  # the node that judges would take it for SI
            raise unknown_unit(str(config.path), unknown[0])
        if isinstance(source, Resumes):
            source.resume_in(config.state_dir / folder.POSITIONS, keeps=False)
    link, readers = Uplink(config, config.mqtt, sources), Readers(sources, Host())
    link.failures, keeper = readers.failures, None
    try:
        if all(source.live for source in sources):
            keeper = Keeper(sources, Spool(config.state_dir / folder.KEPT), link, Host())
        turns = _live(link, readers, keeper) if keeper else _recorded(link, readers, sources, stop)
        with (
            uploading(config, None, lambda: link.backlog <= READ_AHEAD) if keeper else nullcontext()
        ):
            for _ in turns:
                heartbeat()
                if stop.is_set():
                    break
    finally:
        readers.close()
        link.close()
        if keeper:
            keeper.close()


def _live(link: Uplink, readers: Readers, keeper: Keeper) -> Iterator[None]:
    announced_s = -math.inf
    while True:
        if arrival := readers.get(10 * WAKE_S):
            # A backfill would start the judge's windows in the past. The keeper sends what matters.
            if arrival.arrived_s - arrival.seen_s < STALE_S:
                link.add(arrival.source, arrival.block, arrival.seen_s)
                announced_s = time.monotonic()
        elif time.monotonic() - announced_s > ANNOUNCE_EVERY_S:
            link.announce(0)
            announced_s = time.monotonic()
        keeper.turn(arrival)
        yield


def _recorded(
    link: Uplink, readers: Readers, sources: Sequence[Source], stop: Event
) -> Iterator[None]:
    def drained(backlog: int, until_s: float = 0.0) -> Iterator[None]:
        while link.backlog > backlog or time.monotonic() < until_s:
            link.wait(WAKE_S)
            yield
        if link.refusal:
            raise SwaywatchError(link.refusal)
        yield

    # The broker would throw away a recording that nobody is yet listening for.
    recorded = [index for index, source in enumerate(sources) if not source.live]
    for _ in range(round(LISTENER_PATIENCE_S / (4 * WAKE_S))):
        link.announce(recorded[0])
        yield from drained(0)
        if link.listened_to:
            break
        yield from drained(0, time.monotonic() + 4 * WAKE_S)

    due_s = time.monotonic()
    recordings = RecordedBlocks(sources, stop, None)
    for index, block in recordings:
        while arrival := readers.get(0):
            link.add(arrival.source, arrival.block, arrival.seen_s)
        if block is None:
            link.announce(index, last=True)
            continue
        link.add(index, block, steady.now())
        if index == recorded[0]:
            due_s += min(block.end_s - block.start_s, 60.0) / MAX_SPEED
        yield from drained(READ_AHEAD, due_s)
    yield from drained(0)
