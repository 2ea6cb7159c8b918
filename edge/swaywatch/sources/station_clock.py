"""Turns a digitiser's time stamps into the node's steady time."""

import math
import time
from typing import ClassVar
from weakref import WeakSet

from swaywatch import steady

# A record of the present comes this long after its last sample, if the clocks agree.
LAG_S = (-0.5, 30.0)
ASSUMED_LAG_S = 1.0
WATCH_S, CATCHING_UP_S = 15.0, 5.0
SAME_S = 0.05


class StationClock:
    """A digitiser keeps better time than its records' arrivals show, so only the offset is sought.

    That is this computer's own offset from UTC if the two agree. Otherwise it is that of another
    station, as two with GPS agree though a Pi has booted with no network. Otherwise it is measured.
    """

    _all: ClassVar[WeakSet["StationClock"]] = WeakSet()

    def __init__(self) -> None:
        self.offset_s = math.nan  # the stamps less the steady time
        self._astray: tuple[float, float] | None = None
        self._least_lag_s = math.inf
        self._all.add(self)

    @property
    def error_s(self) -> float:
        """How far the stamps are ahead of this computer's calendar."""
        return self.offset_s - (time.time() - steady.now())

    def lag_s(self, end_s: float) -> float:
        return steady.now() + self.offset_s - end_s

    def find(self, end_s: float) -> bool:
        """Take a record from a stream of the present. True once the offset is known."""
        now_s = steady.now()
        utc_s = time.time() - now_s
        usual_s = self.offset_s if abs(self.offset_s - utc_s) < SAME_S else utc_s
        for offset_s in (usual_s, self.offset_s, *(other.offset_s for other in [*self._all])):
            if LAG_S[0] < now_s + offset_s - end_s < LAG_S[1]:
                self.offset_s, self._astray = offset_s, None
                return True
        if not self._stays(now_s - end_s):
            return False
        # By the promptest record. After a late one, those in time would seem to be of the future.
        self.offset_s = ASSUMED_LAG_S - self._least_lag_s
        return True

    def has_stepped(self, end_s: float) -> bool:
        """Take any later record. True if the offset must be found anew."""
        if LAG_S[0] < self.lag_s(end_s) < LAG_S[1]:
            self._astray = None
            return False
        return self._stays(steady.now() - end_s)

    def _stays(self, lag_s: float) -> bool:
        """A backlog catches up, and one bad stamp is soon over. A wrong clock stays wrong."""
        now_s = steady.now()
        self._least_lag_s = min(lag_s, self._least_lag_s) if self._astray else lag_s
        since_s, first_lag_s = self._astray = self._astray or (now_s, lag_s)
        if now_s - since_s < WATCH_S:
            return False
        self._astray = None
        return abs(first_lag_s - lag_s) < CATCHING_UP_S
