"""One sensor's STA/LTA trigger, joined to an amplitude threshold.

The short-term amplitude must pass a fixed threshold, and a multiple of the long-term one. That
background is frozen during an event, and the event ends at half the trigger's level: the `on` and
`off` thresholds of ObsPy's `signal/trigger.py`, which follows Withers et al. (1998) and Trnkoczy
(2012). The background here is a median, which earlier knocks do not raise.

A roof passes the threshold when the ground reaches about a third of it. Below that, cheap sensors
cannot tell an earthquake from traffic. Doors and knocks were tried only as synthetic signals.
"""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swaywatch.earthquake.trigger.buffer import PreEventBuffer
from swaywatch.earthquake.trigger.envelope import (
    SPAN_TICKS,
    TICK_S,
    SwingEnvelope,
    TickCache,
    envelope_of,
    trailing,
)
from swaywatch.signals import Block, Channel

THRESHOLD_M_S2 = 0.1  # 1% of gravity, the usual trigger of strong-motion recorders
LONG_THRESHOLD_SHARE = 0.5
DETRIGGER_SHARE = 0.5
STIR_M_S2 = 0.004
TRIGGER_RATIO = 6.0
STIR_RATIO = 3.0
# A knock rings above the band, and falls to this share of itself within a few ticks.
DECAY, DECAY_TICKS = 0.12, 8
IN_BAND_SHARE = 0.4

RECENT_TICKS = 120
SURE_TICKS = 40
UNSURE_FACTOR = 2.5
# The long term is ten minutes, so that an earthquake which builds slowly cannot become it.
PROBES, PROBE_S, PROBE_EVERY_S = 10, 10.0, 60.0
RECENT_FACTOR = 2.0


@dataclass(frozen=True, slots=True)
class Votes:
    """Ticks by channels.

    A channel is `stirred` above its background, `strong` past the trigger, `plain` when that lasts
    and is slow enough to be believed from one sensor, and `ringing` past the detrigger.
    """

    silent: np.ndarray
    stirred: np.ndarray
    strong: np.ndarray
    plain: np.ndarray
    ringing: np.ndarray
    size: np.ndarray


@dataclass
class _Probe:
    """A few seconds of the past. Most are never looked at."""

    start_s: float
    blocks: list[Block]

    @cached_property
    def levels(self) -> np.ndarray:
        return _levels(envelope_of(self.blocks))


class StaLta:
    def __init__(self, channels: tuple[Channel, ...], threshold_m_s2: float) -> None:
        self.buffer = PreEventBuffer(channels)
        self.envelope = TickCache(self.buffer).envelope
        self._threshold_m_s2 = threshold_m_s2
        self._probes: deque[_Probe] = deque(maxlen=PROBES)
        self._probe_s = -math.inf
        self._background = np.full((3, len(self.buffer.channels)), np.nan)
        self._settled = -math.inf

    def probe(self, block: Block) -> None:
        """Set a little of each minute aside for the background. Call it outside events."""
        if self._probe_s < block.start_s - PROBE_EVERY_S:
            self._probe_s = math.ceil(block.start_s / PROBE_EVERY_S) * PROBE_EVERY_S
        while self._probe_s + PROBE_S <= block.end_s:
            held = self.buffer.between(self._probe_s, self._probe_s + PROBE_S)
            if sum(one.end_s - one.start_s for one in held) > PROBE_S / 2:
                copies = [Block(b.channels, b.start_s, b.rate_hz, b.samples.copy()) for b in held]
                self._probes.append(_Probe(self._probe_s, copies))
            self._probe_s += PROBE_EVERY_S

    def forget(self, from_s: float, to_s: float) -> None:
        """Leave a stretch of time out of the background."""
        kept = [one for one in self._probes if not from_s - PROBE_S < one.start_s < to_s]
        self._probes = deque(kept, PROBES)
        self._settled = -math.inf

    def settle(self, tick: int) -> None:
        """Bring the background up to date, for motion that turns strong at `tick`."""
        if 0 <= tick - self._settled < SURE_TICKS:
            return
        recent = self.envelope(tick - RECENT_TICKS, tick - 2)
        known = np.isfinite(recent.swing).any(axis=1).sum()
        self._settled = tick if known >= SURE_TICKS else -math.inf
        self._background = _levels(recent) * (1.0 if known >= SURE_TICKS else UNSURE_FACTOR)
        if known < SPAN_TICKS:
            self._background[:] = np.nan
        past = [one.levels for one in self._probes if one.start_s + PROBE_S < tick * TICK_S]
        if past:
            self._background = np.fmin(_median(np.array(past)), RECENT_FACTOR * self._background)

    def settle_afterwards(self, first: int, last: int) -> None:
        """For data that begin in the shaking: the background is what it has since fallen to."""
        peak = np.fmax.reduce(self.envelope(first, last).size)
        self._background, self._settled = _levels(self.envelope(last - SURE_TICKS, last)), -math.inf
        # A floor may still be ringing when the ground is calm.
        moved = peak > self._threshold_m_s2
        ceiling = np.where(moved, peak / (2 * TRIGGER_RATIO), np.inf)
        self._background = np.minimum(self._background, ceiling)

    def candidates(self, first: int, last: int) -> np.ndarray:
        """Whether each tick passes the fixed threshold in some channel."""
        found = self.envelope(first, last)
        long = found.sways & (found.long_amplitude > LONG_THRESHOLD_SHARE * self._threshold_m_s2)
        return np.asarray((long | (found.amplitude > self._threshold_m_s2)).any(axis=1))

    def votes(self, first: int, last: int, background_known: bool = True) -> Votes:
        found = self.envelope(first - DECAY_TICKS, last)
        # A channel that had no samples before has no background, and counts for nothing.
        usual_swing, usual, usual_long = self._background
        lasting = _lasting(found.swing, np.maximum(STIR_M_S2, STIR_RATIO * usual_swing))
        stirred = lasting[0] & (lasting[:SPAN_TICKS].sum(axis=0) >= SPAN_TICKS - 1)
        limit = np.maximum(self._threshold_m_s2, TRIGGER_RATIO * usual)
        strong = stirred & (found.amplitude > limit)
        recent, raw = (
            trailing(np.fmax, one, DECAY_TICKS) for one in (found.swing, found.unsmoothed_swing)
        )
        plain = strong & (recent > IN_BAND_SHARE * raw) & (lasting.sum(axis=0) >= SPAN_TICKS)

        long = found.long_amplitude * found.sways
        long_threshold = LONG_THRESHOLD_SHARE * self._threshold_m_s2
        long_limit = np.maximum(long_threshold, TRIGGER_RATIO * usual_long)
        swaying = long > long_limit
        if background_known:
            ringing = stirred & (found.amplitude > DETRIGGER_SHARE * limit)
            ringing |= long > DETRIGGER_SHARE * long_limit
        else:
            ringing = found.size > DETRIGGER_SHARE * self._threshold_m_s2
        parts = (
            ~(found.amplitude > 0),
            stirred | (long > np.maximum(STIR_M_S2, STIR_RATIO * usual_long)),
            strong | swaying,
            plain | swaying,
            ringing,
            np.nan_to_num(found.size),
        )
        return Votes(*(part[DECAY_TICKS:] for part in parts))


def _lasting(swing: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Ages by ticks by channels: whether the tick that many earlier had not yet died away."""
    least = np.maximum(floor, DECAY * trailing(np.fmax, swing, DECAY_TICKS))
    active = np.zeros((SPAN_TICKS + 1, *swing.shape), bool)
    for age, then in enumerate(active):
        then[age:] = swing[: len(swing) - age] > least[age:]
    return active


def _levels(found: SwingEnvelope) -> np.ndarray:
    return _median(np.stack((found.swing, found.amplitude, found.long_amplitude), axis=1))


def _median(values: np.ndarray) -> np.ndarray:
    """Of the finite values along the first axis. Unlike numpy's, it is NaN without a warning."""
    rank = np.isfinite(values).sum(axis=0) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), rank[None], axis=0)[0])
