"""A forwarder's own recorder. It keeps strong motion, and sends it until there is a receipt.

The live stream is lost whenever the judging node or the broker is away, as they may well be in an
earthquake. This copy is timed here, and does not depend on either.

The two sides may be upgraded in any order: a judging node of 0.1.0 passes the copy over. Where the
broker refuses receipts, the copy only comes later, and more often.
"""

import math
import secrets
from collections.abc import Sequence

from msgspec import structs

from swaywatch.acquisition.clock import STEP_S, Host
from swaywatch.acquisition.live import LiveWindows
from swaywatch.acquisition.quality import QualityControl
from swaywatch.acquisition.readers import Arrival
from swaywatch.earthquake.series import joined
from swaywatch.earthquake.trigger.coincidence import PRE_EVENT_S, Trigger
from swaywatch.earthquake.trigger.devices import Devices
from swaywatch.mqtt.uplink import Uplink
from swaywatch.signals import Block
from swaywatch.sources import raw
from swaywatch.sources.backfill import TAIL_S, THRESHOLD_M_S2
from swaywatch.sources.base import Source
from swaywatch.storage.spool import Spool

CUT_S, TAIL_CUT_S = 5.0, 15.0
TIDY_S = 5.0
AHEAD = 6
FIRST_REPEAT_S, MAX_REPEATS, EAGER_REPEATS = 30.0, 12, 3
ASKED_EVERY_S = 10.0


class Keeper:
    def __init__(self, sources: Sequence[Source], spool: Spool, link: Uplink, host: Host) -> None:
        self._spool, self._link, self._host = spool, link, host
        self._timeline = LiveWindows(sources, QualityControl(None), host, None)
        self._devices = Devices([source.channels for source in sources])
        self._described = {
            channel: link.described(index).channels[column]
            for index, source in enumerate(sources)
            for column, channel in enumerate(source.channels)
        }
        self._trigger = Trigger(self._devices, THRESHOLD_M_S2, coincidence=False)
        self._blocks: list[Block] = []
        self._record, self._date = 0, (0.0, False)
        self._until_s = self._cut_s = self._tidied_s = self._asked_s = -math.inf
        self._asked, self._listeners = False, 0
        self._due_s = 0.0

    def turn(self, arrival: Arrival | None) -> None:
        now_s = arrival.arrived_s if arrival else self._host.monotonic()
        if arrival:
            self._timeline.add(arrival)
        for block in self._timeline.motion(now_s, 0.0):
            self._record_block(block, now_s)
        for _ in self._timeline.windows(now_s):
            pass  # only the clocks are wanted here, and this frees the samples
        # A backfill comes faster than real time, and must not part from its lead-in.
        held_s = self._blocks[-1].start_s - self._blocks[0].start_s if self._blocks else 0.0
        every_s = CUT_S if self._trigger.start_s else TAIL_CUT_S
        if self._blocks and max(now_s - self._cut_s, held_s) > every_s:
            self._cut(now_s)
        if self._spool.entries and now_s > self._tidied_s + TIDY_S:
            self._tidied_s = now_s
            self._spool.tidy()
        self._send(self._host.monotonic())

    def close(self) -> None:
        self._cut(self._host.monotonic())
        self._spool.close()

    def _record_block(self, block: Block, now_s: float) -> None:
        if self._trigger.goes_back(block):
            self._cut(now_s)
            self._trigger = Trigger(self._devices, THRESHOLD_M_S2, coincidence=False)
        if (kept := self._trigger.add(block)) is None:
            return
        keeping = self._trigger.start_s is not None or kept.start_s < self._until_s
        if keeping:
            self._blocks.append(kept)
        for found in self._trigger.detect(kept.start_s, kept.end_s):
            self._until_s = found.time_s + TAIL_S
            if found.stage == "on":
                self._cut(now_s)
                self._record = secrets.randbits(63)
                self._date = self._timeline.date_offset_s, self._timeline.clock_ok
                if not keeping:
                    self._blocks = self._trigger.between(found.start_s - PRE_EVENT_S, math.inf)
                    self._cut(now_s)
                keeping = True

    def _cut(self, now_s: float) -> None:
        blocks, self._blocks, self._cut_s = self._blocks, [], now_s
        offset_s, clock_ok = self._date
        for channel, series in joined(blocks).items():
            for part in series.blocks(channel, raw.SEGMENT_SAMPLES / series.rate_hz):
                segment = raw.Segment(
                    secrets.randbits(63),
                    self._record,
                    self._described[channel],
                    part.start_s + offset_s,
                    None,
                    clock_ok,
                    part.rate_hz,
                    part.samples.astype(raw.SAMPLE).tobytes(),
                )
                self._spool.add(segment, offset_s)
        self._due_s, self._tidied_s = 0.0, -math.inf

    def _send(self, now_s: float) -> None:
        """With no receipts, from an older node or past an older access list, ever more rarely."""
        for receipt in self._link.take_receipts():
            self._asked |= receipt.again
            for number in receipt.ids:
                self._spool.remove(number)
        news = self._asked or self._listeners != self._link.listeners_met
        if news and now_s > self._asked_s + ASKED_EVERY_S:
            for entry in self._spool.entries.values():
                if self._asked or entry.sends <= EAGER_REPEATS:
                    entry.due_s = 0.0
            self._asked, self._listeners = False, self._link.listeners_met
            self._asked_s, self._due_s = now_s, 0.0
        if now_s < self._due_s or not self._link.listened_to or self._link.backlog >= AHEAD:
            return
        due = [entry for entry in self._spool.in_order() if entry.due_s <= now_s]
        for entry in due[:AHEAD]:
            if found := self._spool.get(entry):
                self._link.announce(0, kept=self._timed(*found))
            pause_s = FIRST_REPEAT_S * 2**entry.sends if entry.sends < MAX_REPEATS else math.inf
            entry.sends, entry.due_s = entry.sends + 1, now_s + pause_s
        self._due_s = min((one.due_s for one in self._spool.entries.values()), default=math.inf)

    def _timed(self, segment: raw.Segment, offset_s: float) -> raw.Segment:
        """The monotonic clock still means the same, unless the computer has booted since."""
        this_run = segment.record in self._spool.own_records
        if this_run or abs(offset_s - self._timeline.date_offset_s) < STEP_S:
            return structs.replace(segment, steady_s=segment.start_s - offset_s)
        return segment
