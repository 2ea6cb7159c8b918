"""The strong motion that forwarders kept, put into this host's time, and the receipts for it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from swaywatch import steady
from swaywatch.signals import Block, TimedBlock
from swaywatch.sources import raw

# Two computers' crystals part by less than this, and that rate changes by less than the second.
CRYSTAL_ERROR, CRYSTAL_WANDER = 1e-4, 5e-6
NTP_ERROR_S = 0.02
# The first messages of a connection may have waited, and say little of the sender's clock.
SETTLE_S = 2.0
MARK_EVERY_S, MAX_MARKS = 60.0, 1440
MAX_WAITING = 512
MAX_RECORDS = 256
UNDATED_AGE_S = 1800.0


@dataclass(slots=True)
class SenderClock:
    """What turns a forwarder's monotonic clock into ours, now and in the past."""

    first_heard_s: float
    latest: tuple[float, float] = (0.0, 0.0)  # a time of its clock, and the offset then
    _marks: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=MAX_MARKS))

    def note(self, sent_s: float, offset_s: float, arrived_s: float) -> None:
        self.latest = sent_s, offset_s
        settled = arrived_s > self.first_heard_s + SETTLE_S
        if settled and (not self._marks or sent_s > self._marks[-1][0] + MARK_EVERY_S):
            self._marks.append(self.latest)

    def offset_at(self, own_s: float) -> tuple[float, float]:
        """The offset, and how wrong it may be."""
        times_s, offsets_s = np.array([*self._marks.copy(), self.latest]).T
        rate = CRYSTAL_WANDER if times_s[0] <= own_s else CRYSTAL_ERROR
        error_s = rate * float(np.abs(times_s - own_s).min())
        return float(np.interp(own_s, times_s, offsets_s)), error_s


class KeptMotion:
    """The source's thread calls `add` and `receipts`, and the pipeline's thread calls `take`."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[str, raw.Segment, SenderClock]] = deque()
        self._received: deque[tuple[str, int | None]] = deque()
        self._shifts: dict[tuple[str, int], tuple[float, float]] = {}

    def add(self, node: str, segment: raw.Segment, clock: SenderClock) -> None:
        if len(self._waiting) < MAX_WAITING:  # the others have no receipt, and so come again
            self._waiting.append((node, segment, clock))

    def ask_again(self, node: str) -> None:
        self._received.append((node, None))

    def take(self, date_offset_s: float, clock_ok: bool) -> list[tuple[Block, Callable[[], None]]]:
        found: list[tuple[Block, Callable[[], None]]] = []
        while self._waiting and steady.now() > self._waiting[0][2].first_heard_s + SETTLE_S:
            node, segment, clock = self._waiting.popleft()
            # One shift for all of a record, or its segments would not join.
            shift_s, error_s = self._shifts.setdefault(
                (node, segment.record), _shift(segment, clock, date_offset_s, clock_ok)
            )
            if len(self._shifts) > MAX_RECORDS:
                del self._shifts[next(iter(self._shifts))]
            channels, start_s = (segment.channel.channel,), segment.start_s + shift_s
            block = TimedBlock(channels, start_s, segment.rate_hz, segment.rows, None, error_s)
            found.append((block, partial(self._received.append, (node, segment.id))))
        return found

    def receipts(self) -> dict[str, raw.Receipt]:
        """What each node has yet to be told."""
        by_node: dict[str, list[int | None]] = {}
        for _ in range(min(len(self._received), raw.MAX_RECEIPTS)):
            node, number = self._received.popleft()
            by_node.setdefault(node, []).append(number)
        return {
            node: raw.Receipt(tuple(one for one in numbers if one is not None), None in numbers)
            for node, numbers in by_node.items()
        }


def _shift(
    segment: raw.Segment, clock: SenderClock, date_offset_s: float, clock_ok: bool
) -> tuple[float, float]:
    """From the sender's UTC to ours, by the better of its two clocks, and the error of that."""
    shift_s, error_s = 0.0, NTP_ERROR_S if segment.clock_ok and clock_ok else math.inf
    if segment.steady_s is not None:
        offset_s, offset_error_s = clock.offset_at(segment.steady_s)
        if offset_error_s < error_s:
            shift_s = segment.steady_s + offset_s + date_offset_s - segment.start_s
            error_s = offset_error_s
    now_s = steady.now() + date_offset_s
    if segment.start_s + shift_s > now_s + SETTLE_S:  # a wrong clock must date nothing ahead
        return now_s - UNDATED_AGE_S - segment.start_s, math.inf
    return shift_s, error_s
