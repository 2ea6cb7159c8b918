"""When a node's event began by the dashboard's clock, whatever the node's own clock says.

An old date may be a wrong clock, or a message that waited out an outage. Live states tell the two
apart: a wrong clock is off by the same in each of them.
"""

import math
from datetime import datetime

from msgspec import Struct, field

from swaywatch.protocol.messages import EventMessage, StateMessage
from swaywatch_dashboard.fleet.events import LONGEST_S, began
from swaywatch_dashboard.fleet.store import FleetStore
from swaywatch_dashboard.fleet.stream import Report, is_dated

STEADY_WITHIN_S = 10.0
WINDOWS_APART_S = 25.0
# Less than this is a state's way to the dashboard.
LEAST_OFFSET_S = 30.0


class ClockOffset(Struct, frozen=True, forbid_unknown_fields=True):
    """How far a node's clock is behind. It is not `steady` if the state before said otherwise."""

    site: str = field(name="site")
    node: str = field(name="node")
    behind_s: float = field(name="behind")
    steady: bool = field(name="steady")


class NodeClocks:
    def __init__(self, store: FleetStore) -> None:
        self._store = store
        saved = store.values("clocks", ClockOffset)
        self._offsets = {(each.site, each.node): each for each in saved}
        self._compared_s: dict[tuple[str, str], float] = {}

    def take(self, state: StateMessage, now_s: float) -> None:
        """A state that has just been sent."""
        site, node, behind_s = state.site, state.node, now_s - state.time.timestamp()
        # A state after a command or an event follows its window's closely, also in a backlog.
        time_s = state.time.timestamp()
        if abs(time_s - self._compared_s.get((site, node), -math.inf)) < WINDOWS_APART_S:
            return
        self._compared_s[site, node] = time_s
        known = self._offsets.get((site, node))
        steady = known is None or abs(behind_s - known.behind_s) < STEADY_WITHIN_S
        if not (known and known.steady and steady):
            self._offsets[site, node] = offset = ClockOffset(site, node, behind_s, steady)
            self._store.put("clocks", f"{site}/{node}", offset)

    def corrected_s(
        self, message: Report | EventMessage, time: datetime, now_s: float
    ) -> float | None:
        """A `time` that the message names, or None if nothing says what its clock is worth."""
        sent_s, offset = message.time.timestamp(), self._offsets.get((message.site, message.node))
        if offset and offset.steady:
            behind_s = offset.behind_s if abs(offset.behind_s) > LEAST_OFFSET_S else 0.0
            age_s = now_s - sent_s - behind_s
            # Out of these bounds, the clock has been set or lost since that state.
            if age_s > -LEAST_OFFSET_S and (age_s < LONGEST_S or behind_s or is_dated(message)):
                return min(time.timestamp() + behind_s, now_s)
        if is_dated(message) and sent_s < now_s + LEAST_OFFSET_S:
            return min(time.timestamp(), now_s)
        return None

    def began_s(self, event: EventMessage, now_s: float) -> float:
        start = began(event)
        if start.year < 2000 <= event.time.year:
            start = event.time  # the clock was set in between
        if (start_s := self.corrected_s(event, start, now_s)) is not None:
            return start_s
        lasted_s = (event.time - start).total_seconds()
        return now_s - (lasted_s if event.revision else min(lasted_s, 2 * LONGEST_S))
