"""How urgently each building needs a visit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swaywatch.protocol.earthquake import GRADES, Assessment, Earthquake, severity, urgency
from swaywatch.protocol.fields import Drift, Inspection
from swaywatch_dashboard.earthquakes.shocks import FleetShock
from swaywatch_dashboard.fleet.contact import (
    LAST_WORD_AFTER_SHAKING_S,
    Condition,
    FleetMoment,
    absence,
    silencing_shock,
)
from swaywatch_dashboard.fleet.events import (
    LONGEST_S,
    RECENT_S,
    FeltEvent,
    drift_share,
    gravity,
    measured_drift,
    strength,
)
from swaywatch_dashboard.fleet.placards import as_inspected
from swaywatch_dashboard.fleet.stream import AlarmPeak, Report, alarm_peak
from swaywatch_dashboard.fleet.tracker import NodeTracker, gravest_placard, is_restricted
from swaywatch_dashboard.sites import DOUBTFUL

# To rank them beside grades, drift and lasting change are each divided by what raises an alarm.
# Hazus's drifts for a high-code concrete frame, 0.5, 1, 3 and 8%, give each grade's multiple.
ALARMING_DROP = 0.04
GRADE_MULTIPLES = (0, 1, 2, 6, 16)
# What is not known of a shaken building ranks with this grade.
UNKNOWN_DAMAGE = float(GRADES.index("extensive"))

_RANKS = ("inspect", "lost", "inspected", "watch", "absent", "unknown", "learning", "normal")


@dataclass(frozen=True, slots=True)
class NodeStatus:
    """One node as the pages show it. `report` is the open alarm, or else its latest word.

    `graded` is the gravest earthquake that no green placard has cleared, and `unassessed` the
    latest whose record cannot tell. An event is `unfinished` when its `end` is overdue.
    One that is `lone` has yet to be confirmed. `closable` is what the dashboard's Close would end.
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
    heard_s: float | None
    peak: AlarmPeak | None
    lone: bool
    confirmed: bool
    unfinished: bool
    shaken_since_placard: bool
    lost_in: FleetShock | None

    @property
    def drop(self) -> float | None:
        """The largest fall of a natural frequency below its baseline, as a fraction."""
        return alarm_peak(self.report).drop if self.report else None

    @property
    def score(self) -> float | None:
        return self.report.score if self.report else None

    @property
    def expected_grade(self) -> float | None:
        """From 0 for none. A record that cannot tell counts as extensive damage."""
        grades = [UNKNOWN_DAMAGE] if self.unassessed or self.unfinished else []
        if self.graded:
            grades.append(expected_grade(self.graded))
        return max(grades, default=None)

    @property
    def cannot_tell(self) -> bool:
        """Also if it fell silent in a shock whose end it did not report."""
        cut_off = self.lost_in and not self.lost_in.has_ended_at(self.site, self.node)
        return bool(self.unassessed or self.unfinished or cut_off)

    @property
    def is_red(self) -> bool:
        return self.inspection is not None and self.inspection.placard == "red"

    @property
    def rank(self) -> str:
        damaged = self.graded and urgency(self.graded) == "alarm"
        if self.condition == "alarm" or damaged or self.unassessed or self.unfinished:
            # More shaking cannot close a red building further, so the uninspected go first.
            settled = self.inspected and (self.absence != "lost" or self.is_red)
            return "inspected" if settled else "inspect"
        if self.condition == "lost":
            return "lost"
        watched = self.report is not None and self.report.state == "watch"
        unsettled = self.shaken_since_placard or (self.shaken and self.condition != "normal")
        if watched or self.condition == "watch" or unsettled:
            return "watch"
        if self.absence:
            return "absent"
        return "unknown" if self.lost_baseline or self.has_twin else self.condition

    @property
    def change(self) -> float:
        """The lasting change, as a multiple of what raises an alarm."""
        if self.report is None or self.peak is None:
            return 0.0
        drop, score = self.peak.drop, self.peak.score
        # Short of an alarm a drop may be the weather, which the score allows for. In an alarm
        # the score can grow with time alone, and the drop is the better measure.
        if self.report.state == "alarm" and drop is not None:
            return drop / ALARMING_DROP
        return score or 0.0

    @property
    def damage(self) -> float | None:
        """On the scale of the grades. None in everyday scatter, which must not shuffle a list."""
        said = self.report.state if self.report else None
        grade = self.expected_grade
        if said not in ("alarm", "watch") and grade is None and not self.shaken:
            return None
        # A grade already allows for the drift that was measured.
        drift = drift_share(self.drift) if self.drift and not self.graded else 0.0
        # Whatever raised an alarm counts for that much, also when nothing can be measured now.
        least = float(said == "alarm")
        return max(grade or 0.0, as_grade(max(drift, self.change, least)))

    @property
    def urgency(self) -> tuple[float, ...]:
        """A sort key, most urgent first. It begins with the rank, and a red placard."""
        rank, damage = _RANKS.index(self.rank), self.damage
        if damage is None:
            return rank, 1.0
        drift = drift_share(self.drift) if self.drift else 0.0
        seen = self.report is not None and self.report.acknowledged
        return rank, -self.is_red, -damage, -self.change, -drift, seen


def as_grade(multiple: float) -> float:
    return float(np.interp(multiple, GRADE_MULTIPLES, range(len(GRADES))))


def expected_grade(assessment: Assessment) -> float:
    """The median grade's number, and a fraction that grows with the mean grade."""
    _, grade, mean = severity(assessment)
    fraction = min(max(mean, 0.0), len(GRADES) - 1) / len(GRADES)
    if assessment.grade == "none" and urgency(assessment) != "none":
        return DOUBTFUL + fraction / 10
    return grade + fraction


def posted_placard(nodes: Sequence[NodeStatus]) -> Inspection | None:
    """The building's. A green one would reassure wrongly once anything else has happened."""
    posted = gravest_placard(node.inspection for node in nodes)
    if posted and posted.placard == "green" and any(_outdates(node, posted) for node in nodes):
        return None
    return posted


def _outdates(node: NodeStatus, posted: Inspection) -> bool:
    """A node may go on watching for what the inspector has seen. Only what came later counts."""
    if node.rank != "watch" or node.report is None:
        return node.rank in ("inspect", "lost", "watch")
    began_later = (node.report.since - posted.time).total_seconds() > LAST_WORD_AFTER_SHAKING_S
    return began_later or node.shaken_since_placard or node.expected_grade is not None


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
    graded_ids = {q.id for q in quakes if urgency(q) != "alarm"}  # an alarm may precede the `end`
    begun = [e for e in felt if _is_open(e, moment) and e.message.id not in graded_ids]
    unfinished = any(away or moment.now_s - each.at_s > LONGEST_S for each in begun)
    stream = tracker.streams.get(report.stream) if report else None
    has_twin, inspection = tracker.has_twin(moment.now_s), tracker.inspection
    real = (each for each in felt if moment.earthquakes.confirms(each.message))
    since = [each for each in real if inspection and _came_after(each, inspection, moment)]
    said: Condition = report.state if report else "unknown"
    doubted = bool(begun) or any(urgency(quake) != "none" for quake in quakes)
    if said in ("normal", "learning") and doubted:
        said = "watch"  # the node has forgotten it, or has yet to say
    elif said == "normal" and (tracker.lost_baseline or has_twin):
        said = "unknown"  # it may have learned a damaged building, or measure another
    inspected = said == "alarm" and _is_inspected(reports, quakes, inspection)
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
        inspected=inspected and not (unfinished and any(each in since for each in begun)),
        graded=max(graded, key=gravity) if graded else None,
        unassessed=max(unassessed, key=lambda quake: quake.time) if unassessed else None,
        shaken=shaken,
        drift=measured_drift(shaken.message) if shaken else None,
        missing=tracker.missing,
        heard_s=tracker.heard_s,
        peak=alarm_peak(report, stream.peak if stream else None) if report else None,
        lone=not all(moment.earthquakes.confirms(each.message) for each in tracker.events.felt),
        confirmed=shaken is not None and moment.earthquakes.confirms(shaken.message),
        unfinished=unfinished,
        shaken_since_placard=bool(since),
        lost_in=silencing_shock(tracker, moment) if away == "lost" else None,
    )


def _came_after(event: FeltEvent, inspection: Inspection, moment: FleetMoment) -> bool:
    """Each is dated by one clock: the node's, unless the placard was recorded on the dashboard."""
    visit, began_s = (
        moment.placards.get(event.message.site),
        moment.earthquakes.began_s(event.message),
    )
    if visit and began_s and visit.place == "dashboard" and visit.who == inspection.who:
        return began_s > visit.visit_s
    return event.began > inspection.time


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


def _is_open(event: FeltEvent, moment: FleetMoment) -> bool:
    return event.message.event == "start" and moment.earthquakes.confirms(event.message)


def _counts(event: FeltEvent, report: Report | None, moment: FleetMoment) -> bool:
    """Shaking counts for a week, as long as an alarm that followed it, or until its inspection."""
    state = report.state if report else None
    if event.needs_visit or _is_open(event, moment):
        return True
    is_real = event.earthquake or moment.earthquakes.confirms(event.message)
    if not is_real and state not in ("alarm", "watch"):
        return False  # someone knocked a sensor
    if moment.now_s - event.at_s < RECENT_S:
        return True
    if report is None or state != "alarm":
        return False
    return (report.since - event.began).total_seconds() < RECENT_S
