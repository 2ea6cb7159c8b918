"""Whether a node is heard, and if not, whether an earthquake silenced it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from swaywatch.protocol.fields import State
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.earthquakes.catalogue import EarthquakeCatalogue
from swaywatch_dashboard.earthquakes.shocks import FleetShock
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.people.acts import Act

# `lost` is a node that fell silent during strong shaking.
Condition = State | Literal["lost", "offline", "silent"]

# A node's last state is up to a window old when shaking starts, and may follow its end.
LAST_WORD_BEFORE_SHAKING_S = 3 * STATE_INTERVAL_S
LAST_WORD_AFTER_SHAKING_S = 3 * STATE_INTERVAL_S
SHAKING_TRAVELS_S = 30.0


@dataclass(frozen=True, slots=True)
class FleetMoment:
    """What is true of the whole fleet. The dashboard has heard the broker for `listened_s`."""

    now_s: float
    silent_after_s: float
    connected: bool
    listened_s: float
    earthquakes: EarthquakeCatalogue
    placards: Mapping[str, Act]


def absence(tracker: NodeTracker, moment: FleetMoment) -> Condition | None:
    """Why the node's last word cannot be taken for the present, if so."""
    heard_s = tracker.heard_s
    if tracker.offline_s is None:
        is_new = heard_s is None and moment.now_s - tracker.first_seen_s < moment.silent_after_s
        if is_new and (tracker.report is None or tracker.report.state != "normal"):
            return None  # its first window is not over
        if heard_s is not None and moment.now_s - heard_s < moment.silent_after_s:
            return None if moment.connected else "silent"
    if _fell_in_shaking(tracker, moment) and not _visited_since(tracker, moment):
        return "lost"
    return "silent" if tracker.offline_s is None else "offline"


def _visited_since(tracker: NodeTracker, moment: FleetMoment) -> bool:
    """Whether an inspector has been since the node fell silent, and since all shaking."""
    visit = moment.placards.get(tracker.site)
    if visit is None or visit.visit_s + 1 < (tracker.heard_s or 0.0):
        return False
    return not moment.earthquakes.near(tracker.site, visit.visit_s + 1, moment.now_s)


def _fell_in_shaking(tracker: NodeTracker, moment: FleetMoment) -> bool:
    """Other buildings' shaking counts too: the node may have died before it could report any."""
    # Without the broker every node is silent, and that says nothing of any building.
    went = moment.connected and tracker.offline_s is not None
    if not (went or tracker.absence_notified or moment.listened_s >= moment.silent_after_s):
        return False
    heard_s = tracker.heard_s
    own = [each.at_s for each in tracker.events.felt]
    if own and (heard_s is None or heard_s <= max(own) + LAST_WORD_AFTER_SHAKING_S):
        return True
    return silencing_shock(tracker, moment) is not None


def silencing_shock(tracker: NodeTracker, moment: FleetMoment) -> FleetShock | None:
    if (heard_s := tracker.heard_s) is None:
        return None
    gone_by_s = heard_s + LAST_WORD_BEFORE_SHAKING_S
    if tracker.offline_s is not None:
        gone_by_s = min(gone_by_s, tracker.offline_s + SHAKING_TRAVELS_S)
    from_s = heard_s - LAST_WORD_AFTER_SHAKING_S
    shocks = moment.earthquakes.near(tracker.site, from_s, gone_by_s)
    # The first whose end it did not report, or else the last.
    cut_off = (each for each in shocks if not each.has_ended_at(tracker.site, tracker.node))
    return next(cut_off, shocks[-1] if shocks else None)


def listed(trackers: Iterable[NodeTracker]) -> list[NodeTracker]:
    """A site's nodes, without those that only forward samples to another and are online."""
    active = [tracker for tracker in trackers if not tracker.retired]
    if not any(tracker.streams for tracker in active):
        return active
    return [tracker for tracker in active if tracker.streams or tracker.offline_s is not None]
