"""Clocks: the host's, and each sensor's measured against it."""

import ctypes
import math
import sys
import time
from collections import deque
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from swaywatch import steady
from swaywatch.signals import WINDOW_S

FIT_SPAN_S = 80.0
MIN_FIT_SPAN_S = 4.0
REFIT_EVERY_S = 5.0
MAX_ARRIVALS = 4096
ON_TIME_S = 0.1
MIN_ON_TIME_SHARE = 1 / 3

# Data that gain this much on the host are being played back, so their times stand as given.
RACING_RATIO = 3.0
RACING_RATIO_DATED = 1.15
RACING_LEAD_S = 10.0

# A dated sensor's own times are believed while its packets come this soon after them.
DATED_LAG_S = (-0.05, 3.0)
DATED_RATE_ERROR = 0.002

STEP_S = 1.0
BELIEVED_STEP_BACK_S = 86400.0

_TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
_TIMEX_BYTES = 512


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class Host:
    """This computer's clocks. Tests put their own in its place."""

    def monotonic(self) -> float:
        return steady.now()

    def wall(self) -> float:
        return time.time()

    def synchronised(self) -> bool:
        """Whether NTP keeps the wall clock. Only Linux says, so elsewhere it is assumed."""
        if sys.platform != "linux":
            return True
        # A `struct timex` of zeros asks for the state and changes nothing.
        state: int = _libc().adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
        return 0 <= state < _TIME_ERROR


@dataclass(frozen=True, slots=True)
class ClockFit:
    """Maps a sensor's own time to the node's. A `slope` of 1.04 is a sensor that runs 4% slow."""

    own_s: float = 0.0
    node_s: float = 0.0
    slope: float = 1.0

    def node(self, own_s: float) -> float:
        return self.node_s + (own_s - self.own_s) * self.slope

    def own(self, node_s: float) -> float:
        return self.own_s + (node_s - self.node_s) / self.slope


class GivenClock:
    """The clock of a recording, whose times are taken as they stand."""

    def __init__(self, shift_s: float = 0.0) -> None:
        self.line = ClockFit(0.0, shift_s)

    def fit(self, own_s: float) -> ClockFit:
        return self.line


class SampleClock:
    """A live sensor's clock, measured by when its samples reach the host.

    A block can be seen late but never early. So the clock is the line that lies under every
    arrival and closest to them, which scheduling and network delays hardly move (Moon, Skelly and
    Towsley, "Estimation and removal of clock skew from network delay measurements", 1999). It is
    an edge of their convex hull (Zhang, Liu and Xia, "Clock synchronization algorithms for network
    measurements", 2002).
    """

    def __init__(self, own_s: float, node_s: float) -> None:
        self.line = self._first = ClockFit(own_s, node_s)
        self.racing = self.hurried = False
        self._arrivals = deque([(own_s, node_s)], MAX_ARRIVALS)
        self._fitted_s = own_s
        self._utc_line: ClockFit | None = None

    def observe(self, own_s: float, node_s: float, utc_line: ClockFit | None = None) -> None:
        """Note that the sample of `own_s` existed at `node_s`. Dated sensors give `utc_line`."""
        self._utc_line = utc_line
        ratio = RACING_RATIO if utc_line is None else RACING_RATIO_DATED
        lead_s = own_s - self._first.own_s - ratio * (node_s - self._first.node_s)
        self.hurried = lead_s > 0  # it may yet prove to be racing
        if lead_s > RACING_LEAD_S:
            self.racing, self.line = True, self._first
        if self.racing:
            return
        if own_s - self._arrivals[-1][0] >= 2 * FIT_SPAN_S / MAX_ARRIVALS:
            self._arrivals.append((own_s, node_s))
        if own_s - self._fitted_s >= REFIT_EVERY_S:
            self._fitted_s = own_s
            self.line = self.fit(own_s - FIT_SPAN_S / 2)

    def fit(self, own_s: float) -> ClockFit:
        """The best line for the minute around `own_s`."""
        if self.racing:
            return self.line
        near = [pair for pair in self._arrivals if abs(pair[0] - own_s) <= FIT_SPAN_S / 2]
        if not near:
            return self.line
        own, node = (np.array(near) - near[0]).T
        slope = self.line.slope
        if own[-1] >= MIN_FIT_SPAN_S:
            measured = _lower_slope(own, node)
            late = node - measured * own
            # After a stall most blocks come at once, which says nothing about the rate.
            on_time = np.mean(late - late.min() < max(ON_TIME_S, own[-1] / len(own) / 2))
            if on_time >= MIN_ON_TIME_SHARE and 1 / RACING_RATIO < measured < RACING_RATIO:
                slope = measured
        line = ClockFit(near[0][0], near[0][1] + float((node - slope * own).min()), slope)
        if self._utc_line is not None and abs(slope - 1) < DATED_RATE_ERROR:
            lag_s = line.node(near[-1][0]) - self._utc_line.node(near[-1][0])
            if DATED_LAG_S[0] <= lag_s <= DATED_LAG_S[1]:
                return self._utc_line
        return line


Clock = GivenClock | SampleClock


def _lower_slope(x: np.ndarray, y: np.ndarray) -> float:
    """The slope of the points' lower convex hull, at the middle of the rising `x`."""
    hull: list[tuple[float, float]] = []
    for px, py in zip(x.tolist(), y.tolist(), strict=True):
        while len(hull) > 1:
            (ax, ay), (bx, by) = hull[-2:]
            if (by - ay) * (px - ax) < (py - ay) * (bx - ax):
                break
            hull.pop()
        hull.append((px, py))
    middle = x.mean()
    (ax, ay), (bx, by) = next(edge for edge in pairwise(hull) if edge[1][0] >= middle)
    return (by - ay) / (bx - ax)


class Calendar:
    """Gives windows dates that always rise, whatever the wall clock does.

    A step forward is followed at once. After a step back, dates rise by half a minute a window
    until the wall clock has caught up, and are not `clock_ok` meanwhile.
    """

    def __init__(self, host: Host, last_s: float | None) -> None:
        self._host = host
        # A synchronised clock that is so far behind shows that the saved date was wrong.
        if last_s and last_s - host.wall() > BELIEVED_STEP_BACK_S and host.synchronised():
            last_s = None
        self.last_s = last_s
        self.behind = False

    def date(self, wall_s: float) -> tuple[float, bool]:
        """The date for a window that ended at `wall_s`, and whether it can be trusted."""
        last_s = -math.inf if self.last_s is None else self.last_s
        self.behind = wall_s < last_s + STEP_S
        self.last_s = last_s + WINDOW_S / 2 if self.behind else wall_s
        return self.last_s, not self.behind and self._host.synchronised()
