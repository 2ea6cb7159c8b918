"""The clock that times samples.

NTP corrects the time by running Linux's monotonic clock fast or slow: chrony by up to 10% (see
`maxslewrate` in chrony.conf(5)). Measured against that, every natural frequency would move by as
much. The raw clock is never corrected, so it parts from UTC by seconds a day. This clock follows
the monotonic one, but no faster than a crystal can be wrong, so the two are usually the same.
"""

import threading
import time
from collections.abc import Callable

MAX_SLEW = 1e-4


def raw() -> float:
    """The crystal's own time, which every process shares."""
    if hasattr(time, "CLOCK_MONOTONIC_RAW"):
        return time.clock_gettime(time.CLOCK_MONOTONIC_RAW)
    return time.monotonic()


class SteadyClock:
    def __init__(
        self, crystal: Callable[[], float] = raw, slewed: Callable[[], float] = time.monotonic
    ) -> None:
        self._crystal, self._slewed = crystal, slewed
        self._lock = threading.Lock()
        self._read_s = crystal()
        self._lead_s = slewed() - self._read_s

    def __call__(self) -> float:
        with self._lock:
            before_s, self._read_s = self._read_s, self._crystal()
            most_s = MAX_SLEW * (self._read_s - before_s)
            behind_s = self._slewed() - self._read_s - self._lead_s
            self._lead_s += min(max(behind_s, -most_s), most_s)
            return self._read_s + self._lead_s


now = SteadyClock()


def at(moment_s: float, clock: Callable[[], float]) -> float:
    """A recent moment of another clock, by this one. A pause between the reads makes it later."""
    return moment_s - clock() + now()
