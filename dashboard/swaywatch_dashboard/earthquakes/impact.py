"""What an earthquake did to each building, in the order in which to inspect them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from swaywatch.protocol.earthquake import GRADES, Assessment, Grade, Intensity, urgency
from swaywatch.protocol.fields import Inspection
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.earthquakes.catalogue import ShockSequence
from swaywatch_dashboard.earthquakes.shocks import SAME_SHOCK_S, FleetShock, SiteShaking
from swaywatch_dashboard.fleet import status
from swaywatch_dashboard.fleet.buildings import BuildingStatus
from swaywatch_dashboard.fleet.contact import LAST_WORD_AFTER_SHAKING_S, absence
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.status import UNKNOWN_DAMAGE, NodeStatus
from swaywatch_dashboard.fleet.tracker import gravest_placard
from swaywatch_dashboard.sites import DOUBTFUL, priority

# `unrecorded` has no record, but fell silent for a time or has a placard since. A 0.1.0 node's
# event is `ungraded`.
Outcome = Literal["graded", "cannot_tell", "unfinished", "silent", "unrecorded", "ungraded"]
UNKNOWN: tuple[Outcome, ...] = ("cannot_tell", "unfinished", "silent")
# A node of 0.1.0 with no drift says nothing either way, until it raises an alarm.
UNMEASURED = 0.5
# Above this peak its record cannot tell: it is 0.1 g on the ground, amplified three times.
UNMEASURED_PEAK_M_S2 = 3.0
ALL_HAVE_SPOKEN_S = STATE_INTERVAL_S + 15.0
PLACARD_DAMAGE = {"green": 0.0, "yellow": 2.0, "red": 4.0}


class ShockEvidence(NamedTuple):
    """Of one node in one shock. `damage` is on the scale of the grades."""

    damage: float
    outcome: Outcome
    shock: FleetShock
    felt: SiteShaking | None


@dataclass(frozen=True, slots=True)
class SiteImpact:
    """`worst` is the gravest evidence, and `assessment` the gravest that has a grade.

    `placard` was posted since the main shock, or has been shaken since. It is `inspected` unless
    more has happened, and needs only a `second_look` if that was harmless shaking.
    """

    building: BuildingStatus
    worst: ShockEvidence
    assessment: Assessment | None
    intensity: Intensity | None
    damage: float
    lone: bool
    fell_silent: bool
    in_alarm: bool
    placard: Inspection | None
    inspected: bool
    second_look: bool

    @property
    def site(self) -> str:
        return self.building.site

    @property
    def outcome(self) -> Outcome:
        return self.worst.outcome

    @property
    def grade(self) -> Grade | None:
        return self.assessment.grade if self.assessment and self.outcome == "graded" else None

    @property
    def kind(self) -> str:
        """What it is counted under: its grade, why it has none, or why `none` is not all."""
        if self.grade == "none" and self.in_alarm:
            return "alarm"
        if self.grade == "none" and self.worst.damage >= DOUBTFUL:
            return "possible"
        return self.grade or self.outcome

    @property
    def needs_visit(self) -> bool:
        return not self.inspected and (self.damage >= DOUBTFUL or self.placard is not None)


@dataclass(frozen=True, slots=True)
class AftershockSummary:
    shock: FleetShock
    sites: int
    intensity: Intensity | None
    worsened: list[BuildingStatus]


@dataclass(frozen=True, slots=True)
class EarthquakeImpact:
    """`sites` has the gravest first. Those `unwatched` are near, and were last heard before it."""

    sequence: ShockSequence
    sites: list[SiteImpact]
    unwatched: list[BuildingStatus]
    aftershocks: list[AftershockSummary]

    @property
    def counts(self) -> Counter[str]:
        return Counter(each.kind for each in self.sites)

    @property
    def to_inspect(self) -> list[SiteImpact]:
        waiting = (each for each in self.sites if each.needs_visit)
        return sorted(waiting, key=lambda each: each.second_look)

    @property
    def is_under_way(self) -> bool:
        """Most buildings have yet to report its end."""
        return 2 * self.counts["unfinished"] > len(self.sites)

    @property
    def unknown(self) -> int:
        return sum(each.outcome in UNKNOWN for each in self.sites)

    @property
    def damaged(self) -> int:
        return sum(each.kind in ("alarm", *GRADES[1:]) for each in self.sites)

    @property
    def intensity(self) -> Intensity | None:
        return _strongest(each.intensity for each in self.sites)


def absent_buildings(fleet: Fleet) -> list[BuildingStatus]:
    """Also those whose state is only overdue: it is too soon to call them silent, or well."""
    with fleet.lock:
        moment = fleet.moment()
        due_s = moment.now_s - ALL_HAVE_SPOKEN_S
        sites = {
            e.site for e in fleet.active() if (e.heard_s or due_s) < due_s or absence(e, moment)
        }
        listed = ((site, fleet.sites.get(site, {}).values()) for site in fleet.config.sites)
        sites.update(site for site, nodes in listed if all(node.retired for node in nodes))
    return fleet.buildings(sites)


def impact(
    fleet: Fleet,
    sequence: ShockSequence,
    absent: list[BuildingStatus],
    sees: Callable[[str], bool] = lambda _: True,
) -> EarthquakeImpact:
    """Of the sites that the reader `sees`. `absent` is what `absent_buildings` gave."""
    with fleet.lock:
        absent = [each for each in absent if sees(each.site)]
        evidence, silenced = _evidence(sequence, absent, sees)
        main = sequence.main
        for site, visit in fleet.people.standing.items():
            is_since = main.began_s <= visit.visit_s < sequence.until_s
            if is_since and sees(site) and main.reaches(fleet.config.site(site).place):
                evidence.setdefault(site, [ShockEvidence(0.0, "unrecorded", main, None)])
        buildings = fleet.buildings(evidence)
        sites = [_site(b, evidence[b.site], b.site in silenced, sequence) for b in buildings]
        sites.sort(key=lambda s: (priority(s.damage, s.building.config), s.building.name_order))
        unwatched = [
            each
            for each in absent
            if each.site not in evidence
            and all((node.heard_s or 0.0) < main.began_s for node in each.nodes)
            and main.reaches(each.config.place)
        ]
        unwatched.sort(key=lambda each: (-each.config.exposure, each.name_order))
        aftershocks = _aftershocks(sequence, sites, evidence)
        return EarthquakeImpact(sequence, sites, unwatched, aftershocks)


def _evidence(
    sequence: ShockSequence, absent: list[BuildingStatus], sees: Callable[[str], bool]
) -> tuple[dict[str, list[ShockEvidence]], set[str]]:
    """Each site's, the oldest first, and the sites that fell silent."""
    away = {(n.site, n.node): n for each in absent for n in each.nodes if n.absence}
    evidence: dict[str, list[ShockEvidence]] = {}
    silenced = set()
    for shock in sequence.shocks:
        for site, felt in shock.sites.items():
            if sees(site):
                evidence.setdefault(site, []).extend(_judge(each, shock) for each in felt)
        for site, node in shock.memory.silent | {
            key for key, n in away.items() if n.lost_in is shock
        }:
            if not sees(site):
                continue
            silenced.add(site)
            if all(each.node != node for each in shock.sites.get(site, ())):
                evidence.setdefault(site, []).append(_silence(away.get((site, node)), shock))
    return evidence, silenced


def _silence(absent: NodeStatus | None, shock: FleetShock) -> ShockEvidence:
    if absent and (absent.heard_s or 0.0) <= shock.began_s + LAST_WORD_AFTER_SHAKING_S:
        return ShockEvidence(UNKNOWN_DAMAGE, "silent", shock, None)
    return ShockEvidence(DOUBTFUL, "unrecorded", shock, None)


def _judge(felt: SiteShaking, shock: FleetShock) -> ShockEvidence:
    found = felt.assessment
    if found and found.grade:
        damage = status.expected_grade(found)
        # An alert may come before the `end`, with the damage so far.
        so_far = found.lower_bound or (felt.confirmed and urgency(found) == "alarm")
        if felt.revision is None and so_far and damage < UNKNOWN_DAMAGE:
            return ShockEvidence(UNKNOWN_DAMAGE, "unfinished", shock, felt)
        return ShockEvidence(damage, "graded", shock, felt)
    if found or felt.revision is None:
        return ShockEvidence(UNKNOWN_DAMAGE, "cannot_tell" if found else "unfinished", shock, felt)
    if felt.drift_share is None and felt.peak_m_s2 > UNMEASURED_PEAK_M_S2:
        return ShockEvidence(UNKNOWN_DAMAGE, "cannot_tell", shock, felt)
    measured = UNMEASURED if felt.drift_share is None else status.as_grade(felt.drift_share)
    return ShockEvidence(measured, "ungraded", shock, felt)


def _site(
    building: BuildingStatus,
    evidence: list[ShockEvidence],
    fell_silent: bool,
    sequence: ShockSequence,
) -> SiteImpact:
    felt = [each.felt for each in evidence if each.felt]
    # An aftershock repeats the grade of an `earlier` event, but with its own small drift.
    ids = {each.id for each in felt}
    own = [e for e in evidence if not ((a := _assessment(e)) and a.grade and a.earlier in ids)]
    worst = max(own or evidence, key=lambda each: each.damage)
    graded = [found for each in own or evidence if (found := _assessment(each)) and found.grade]
    nodes, since_s = building.nodes, sequence.main.began_s - SAME_SHOCK_S
    alarms = [node for node in nodes if _is_alarmed_by(node, sequence.until_s)]
    placard = gravest_placard(node.inspection for node in nodes)
    is_shaken_since = any(node.shaken_since_placard for node in nodes)
    if placard and placard.time.timestamp() < since_s and not is_shaken_since:
        placard = None
    damage = max(
        worst.damage,
        *(status.as_grade(max(node.change, 1.0)) for node in alarms),
        PLACARD_DAMAGE[placard.placard] if placard else 0.0,
        DOUBTFUL * (fell_silent and any(node.absence == "lost" for node in nodes)),
    )
    settled = placard is not None and all(n.rank not in ("inspect", "lost") for n in nodes)
    again = settled and is_shaken_since
    return SiteImpact(
        building=building,
        worst=worst,
        assessment=max(graded, key=status.expected_grade, default=None),
        intensity=_strongest(each.intensity for each in felt),
        damage=damage,
        lone=bool(felt) and not any(each.confirmed or each.revision is None for each in felt),
        fell_silent=fell_silent,
        in_alarm=bool(alarms),
        placard=placard,
        inspected=settled and not again,
        second_look=again,
    )


def _assessment(evidence: ShockEvidence) -> Assessment | None:
    return evidence.felt.assessment if evidence.felt else None


def _is_alarmed_by(node: NodeStatus, until_s: float) -> bool:
    report = node.report
    return report is not None and report.state == "alarm" and report.since.timestamp() < until_s


def _aftershocks(
    sequence: ShockSequence, sites: list[SiteImpact], evidence: dict[str, list[ShockEvidence]]
) -> list[AftershockSummary]:
    felt: dict[FleetShock, list[SiteShaking]] = {shock: [] for shock in sequence.shocks}
    worsened: dict[FleetShock, list[BuildingStatus]] = {shock: [] for shock in sequence.shocks}
    for site in sites:
        before = 0
        for each in evidence[site.site]:
            if each.felt:
                felt[each.shock].append(each.felt)
            if int(each.damage) > before and site.building not in worsened[each.shock][-1:]:
                worsened[each.shock].append(site.building)
            before = max(before, int(each.damage))
    return [
        AftershockSummary(
            shock,
            len({each.site for each in felt[shock]}),
            _strongest(each.intensity for each in felt[shock]),
            worsened[shock],
        )
        for shock in sequence.aftershocks
        if felt[shock] or worsened[shock]
    ]


def _strongest(intensities: Iterable[Intensity | None]) -> Intensity | None:
    return max(filter(None, intensities), key=lambda each: each.pga_m_s2, default=None)
