"""How urgently each building needs a visit."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from swaywatch.protocol.earthquake import GRADES, Earthquake, severity, urgency
from swaywatch.protocol.fields import Drift, Inspection, Mode, State
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.fleet.events import (
    RECENT_S,
    FeltEvent,
    drift_share,
    gravity,
    measured_drift,
    strength,
)
from swaywatch_dashboard.fleet.placards import as_inspected
from swaywatch_dashboard.fleet.stream import Report
from swaywatch_dashboard.fleet.tracker import NodeTracker, gravest_placard, is_restricted
from swaywatch_dashboard.people.acts import Act

# `lost` is a node that fell silent during strong shaking.
Condition = State | Literal["lost", "offline", "silent"]

# A node's last state is up to a window old when shaking starts, and may follow its end.
LAST_WORD_BEFORE_SHAKING_S = 3 * STATE_INTERVAL_S
LAST_WORD_AFTER_SHAKING_S = 3 * STATE_INTERVAL_S
SHAKING_TRAVELS_S = 30.0
# To rank them beside grades, drift and lasting change are each divided by what raises an alarm.
# Hazus's drifts for a high-code concrete frame, 0.5, 1, 3 and 8%, give each grade's multiple.
ALARMING_DROP = 0.04
GRADE_MULTIPLES = (0, 1, 2, 6, 16)

_RANKS = ("inspect", "lost", "inspected", "watch", "absent", "unknown", "learning", "normal")


@dataclass(frozen=True, slots=True)
class FleetMoment:
    """What is true of the whole fleet. `event_times_s` is sorted."""

    now_s: float
    silent_after_s: float
    connected: bool
    event_times_s: Sequence[float]
    placards: Mapping[str, Act]


@dataclass(frozen=True, slots=True)
class NodeStatus:
    """One node as the pages show it. `report` is the open alarm, or else its latest word.

    `graded` is the gravest earthquake that no green placard has cleared, and `unassessed` the
    latest whose record cannot tell. `closable` is what the dashboard's Close would end.
    """

    site: str
    node: str
    condition: Condition
    absence: Condition | None
    report: Report | None
    carried: bool
    lost_baseline: bool
    closable: bool
    has_twin: bool
    age_s: float | None
    inspection: Inspection | None
    inspected: bool
    graded: Earthquake | None
    unassessed: Earthquake | None
    shaken: FeltEvent | None
    drift: Drift | None
    missing: int

    @property
    def drop(self) -> float | None:
        """The largest fall of a natural frequency below its baseline, as a fraction."""
        drops = [mode_drop(mode) for mode in self.report.modes] if self.report else []
        return max((drop for drop in drops if drop is not None), default=None)

    @property
    def score(self) -> float | None:
        return self.report.score if self.report else None

    @property
    def expected_grade(self) -> float | None:
        """From 0 for none. A record that cannot tell counts as extensive damage."""
        grades = [float(GRADES.index("extensive"))] if self.unassessed else []
        if self.graded:
            _, grade, mean = severity(self.graded)
            grades.append(grade + min(max(mean, 0.0), len(GRADES) - 1) / len(GRADES))
        return max(grades, default=None)

    @property
    def rank(self) -> str:
        damaged = self.unassessed or (self.graded and urgency(self.graded) == "alarm")
        if self.condition == "alarm" or damaged:
            return "inspected" if self.inspected and self.absence != "lost" else "inspect"
        if self.condition == "lost":
            return "lost"
        watched = self.report is not None and self.report.state == "watch"
        if watched or self.condition == "watch" or (self.shaken and self.condition != "normal"):
            return "watch"
        if self.absence:
            return "absent"
        return "unknown" if self.lost_baseline or self.has_twin else self.condition

    @property
    def urgency(self) -> tuple[float, ...]:
        """A sort key, most urgent first."""
        rank, report = _RANKS.index(self.rank), self.report
        said = report.state if report else None
        if said not in ("alarm", "watch") and not (self.shaken or self.graded or self.unassessed):
            return (rank, 1.0)  # everyday scatter must not shuffle the list
        drift = drift_share(self.drift) if self.drift else 0.0
        score, drop = self.score or 0.0, self.drop
        # Short of an alarm a drop may be the weather, which the score allows for. In an alarm
        # the score can grow with time alone, and the drop is the better measure.
        change = drop / ALARMING_DROP if said == "alarm" and drop is not None else score
        # A grade already allows for the drift that was measured.
        multiple = max(0.0 if self.graded else drift, change)
        grade = float(np.interp(multiple, GRADE_MULTIPLES, range(len(GRADES))))
        red = self.inspection is not None and self.inspection.placard == "red"
        seen = report is not None and report.acknowledged
        grade = max(grade, self.expected_grade or 0.0)
        return (rank, -red, -grade, -multiple, -drift, -score, seen)


def posted_placard(nodes: Sequence[NodeStatus]) -> Inspection | None:
    """The building's. A green one would reassure wrongly once anything else has happened."""
    posted = gravest_placard(node.inspection for node in nodes)
    outdated = any(node.rank in ("inspect", "lost", "watch") for node in nodes)
    return None if posted and posted.placard == "green" and outdated else posted


def mode_drop(mode: Mode) -> float | None:
    if mode.frequency_hz is None or mode.baseline_hz <= 0:
        return None
    return 1 - mode.frequency_hz / mode.baseline_hz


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
    latest_s = max([tracker.heard_s or 0.0, *moment.event_times_s[-1:]])
    return visit is not None and visit.visit_s + 1 >= latest_s


def _fell_in_shaking(tracker: NodeTracker, moment: FleetMoment) -> bool:
    """Other buildings' shaking counts too: the node may have died before it could report any."""
    heard_s = tracker.heard_s
    own = [each.at_s for each in tracker.events.felt]
    if own and (heard_s is None or heard_s <= max(own) + LAST_WORD_AFTER_SHAKING_S):
        return True
    if heard_s is None:
        return False
    gone_by_s = heard_s + LAST_WORD_BEFORE_SHAKING_S
    if tracker.offline_s is not None:
        gone_by_s = min(gone_by_s, tracker.offline_s + SHAKING_TRAVELS_S)
    index = bisect_left(moment.event_times_s, heard_s - LAST_WORD_AFTER_SHAKING_S)
    return index < len(moment.event_times_s) and moment.event_times_s[index] <= gone_by_s


def node_status(tracker: NodeTracker, moment: FleetMoment) -> NodeStatus:
    tracker = as_inspected(tracker, moment.placards.get(tracker.site))
    own, carried, away = tracker.report, tracker.carried, absence(tracker, moment)
    reports = [own, *carried] if own else carried
    # The node's own alarm speaks for the building, or else the gravest that it has forgotten.
    report = own
    if carried and not (own and own.state == "alarm"):
        report = max(carried, key=lambda each: (is_restricted(each), gravity(each.earthquake)))
    felt = [each for each in tracker.events.felt if _counts(each, report, moment)]
    quakes = [each.earthquake for each in felt if each.earthquake]
    quakes += [quake for each in reports if (quake := _open_earthquake(each))]
    graded, unassessed = [q for q in quakes if q.grade], [q for q in quakes if not q.grade]
    shaken = max(felt, key=strength) if felt else None
    has_twin, inspection = tracker.has_twin(moment.now_s), tracker.inspection
    said: Condition = report.state if report else "unknown"
    if said in ("normal", "learning") and any(urgency(quake) != "none" for quake in quakes):
        said = "watch"  # the node has forgotten it, or has yet to say
    elif said == "normal" and (tracker.lost_baseline or has_twin):
        said = "unknown"  # it may have learned a damaged building, or measure another
    return NodeStatus(
        site=tracker.site,
        node=tracker.node,
        condition=said if said == "alarm" else away or said,
        absence=away,
        report=report,
        carried=report is not own,
        lost_baseline=tracker.lost_baseline is not None,
        closable=tracker.lost_baseline is not None or bool(tracker.closable),
        has_twin=has_twin,
        age_s=None if tracker.heard_s is None else max(moment.now_s - tracker.heard_s, 0.0),
        inspection=inspection,
        inspected=said == "alarm" and _is_inspected(reports, quakes, inspection),
        graded=max(graded, key=gravity) if graded else None,
        unassessed=max(unassessed, key=lambda quake: quake.time) if unassessed else None,
        shaken=shaken,
        drift=measured_drift(shaken.message) if shaken else None,
        missing=tracker.missing,
    )


def _is_inspected(
    reports: list[Report], quakes: list[Earthquake], inspection: Inspection | None
) -> bool:
    """Whether an inspector has been since all that holds the alarm. `ack` means only seen."""
    alarms = [report for report in reports if report.state == "alarm"]
    if not all(alarm.acknowledged for alarm in alarms):
        return False
    if inspection is None:
        # A node without a `version` has no placards, and its `ack` records the inspection.
        return all(alarm.version is None for alarm in alarms)
    # A node's `earthquake` came after its placard, whatever the clocks say.
    since = [alarm.earthquake for alarm in alarms if alarm.inspection == inspection]
    held = {cause.id for alarm in alarms for cause in alarm.alarms}
    if any(quake and not quake.earlier and quake.id in held for quake in since):
        return False
    times = [cause.time for alarm in alarms for cause in alarm.alarms]
    times += [q.time for q in quakes if urgency(q) in ("alarm", "cannot_tell") and not q.earlier]
    covered = inspection.placard != "green" or all(alarm.alarms for alarm in alarms)
    return covered and all(time <= inspection.time for time in times)


def _open_earthquake(report: Report) -> Earthquake | None:
    """A node reports a harmless earthquake until the next inspection, which may never come."""
    quake = report.earthquake
    is_old = quake is not None and (report.time - quake.time).total_seconds() >= RECENT_S
    return None if quake and is_old and urgency(quake) == "none" else quake


def _counts(event: FeltEvent, report: Report | None, moment: FleetMoment) -> bool:
    """Shaking counts for a week, as long as an alarm that followed it, or until its inspection."""
    state = report.state if report else None
    if event.needs_visit:
        return True
    if not (event.message.confirmed or event.earthquake) and state not in ("alarm", "watch"):
        return False  # someone knocked a sensor
    if moment.now_s - event.at_s < RECENT_S:
        return True
    if report is None or state != "alarm":
        return False
    return (report.since - event.began).total_seconds() < RECENT_S


def listed(trackers: Iterable[NodeTracker]) -> list[NodeTracker]:
    """A site's nodes, without those that only forward samples to another and are online."""
    active = [tracker for tracker in trackers if not tracker.retired]
    if not any(tracker.streams for tracker in active):
        return active
    return [tracker for tracker in active if tracker.streams or tracker.offline_s is not None]
