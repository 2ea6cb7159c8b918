"""A placard that was recorded on the dashboard counts before the node has it, or without a node.

A visit covers what its form showed, by name and not by date, so that no clock can make a green
placard clear something later.
"""

from datetime import datetime

from msgspec import structs

from swaywatch.protocol.earthquake import Earthquake, severity, urgency
from swaywatch.protocol.fields import AlarmCause, Inspection
from swaywatch.protocol.messages import StateMessage
from swaywatch_dashboard import wording
from swaywatch_dashboard.fleet.events import FeltEvent
from swaywatch_dashboard.fleet.stream import NodeStream, Report, is_dated
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.people.acts import Act, Seen, is_graver

NOTHING_SEEN = Seen((), {}, {})


def seen(tracker: NodeTracker) -> Seen:
    """All that the node is known to hold now."""
    felt, reports = tracker.events.felt, [*filter(None, [tracker.report]), *tracker.carried]
    began_s = {
        each.message.id: each.began.timestamp() if is_dated(each.message) else each.at_s
        for each in felt
    }
    quakes: dict[str, tuple[float | None, int, int]] = {
        each.message.id: (began_s[each.message.id], *_gravity(each.earthquake)) for each in felt
    }
    alarms: dict[str, float | None] = {}
    for report in reports:

        def dated(name: str, time: datetime, known: bool = is_dated(report)) -> float | None:
            return began_s.get(name, time.timestamp() if known else None)

        alarms |= {_key(cause): dated(cause.id, cause.time) for cause in _causes(tracker, report)}
        if quake := report.earthquake:
            gravest = max(_gravity(quake), quakes.get(quake.id, (0, 0, 0))[1:])
            quakes[quake.id] = (dated(quake.id, quake.time), *gravest)
    messages = [*reports[:1], *(each.message for each in felt)]
    return Seen(tuple(each.command_mark for each in messages if each.command_mark), alarms, quakes)


def until(shown: Seen, visit_s: float) -> Seen:
    """The part that is known to have come before a visit."""

    def before(time_s: float | None) -> bool:
        return time_s is not None and time_s <= visit_s

    alarms = {key: time_s for key, time_s in shown.alarms.items() if before(time_s)}
    quakes = {key: quake for key, quake in shown.quakes.items() if before(quake[0])}
    return Seen(shown.marks, alarms, quakes)


def uncovered_dates(tracker: NodeTracker, covered: Seen) -> list[datetime]:
    """The node's own dates for all that a visit did not cover."""
    report = tracker.report
    quakes = [(each.message.id, each.began) for each in tracker.events.felt]
    quakes += [(quake.id, quake.time)] if report and (quake := report.earthquake) else []
    dates = [time for name, time in quakes if name not in covered.quakes]
    causes = _causes(tracker, report) if report else ()
    return dates + [cause.time for cause in causes if _key(cause) not in covered.alarms]


def as_inspected(tracker: NodeTracker, act: Act | None) -> NodeTracker:
    """A copy that says what the node would, had it taken the building's standing placard."""
    if act is None or act.place == "node" or not (posted := act.inspection):
        return tracker
    if tracker.report and act.is_echoed_by(tracker.report.inspection, tracker.node):
        return tracker
    covered, events = act.covered.get(tracker.node, NOTHING_SEEN), tracker.events
    current, streams = tracker.current or "", {}
    for name, stream in ({current: NodeStream.empty()} | tracker.streams).items():
        report = stream.report or (_blank(tracker, posted) if name == current else None)
        if report and (name == current or report in tracker.carried):
            report = _inspected(tracker, report, posted, covered, is_own=name == current)
            own = isinstance(report, StateMessage)
            stream = structs.replace(stream, **{"state" if own else "alert": report})
        streams[name] = stream
    if posted.placard == "green":
        events = structs.replace(events, felt=_later(tracker, covered))
    return structs.replace(tracker, current=current, streams=streams, events=events)


def _inspected(
    tracker: NodeTracker, report: Report, posted: Inspection, covered: Seen, is_own: bool
) -> Report:
    green, quake = posted.placard == "green", report.earthquake
    news = {each.message.id for each in _later(tracker, covered)}
    if quake and _covers(covered, quake.id, quake):
        quake = None
    elif quake:
        news.add(quake.id)
    causes = _causes(tracker, report)
    unseen = [one for one in causes if _key(one) not in covered.alarms or one.id in news]
    theirs = report.inspection
    if theirs and is_graver(theirs, posted) and any(one.cause == "inspection" for one in unseen):
        return report
    lifted = ("inspection", "drift") if green else ("inspection",)
    # A green placard does not end a change that is still measured.
    measured = [one for one in causes if one.cause not in lifted and (is_own or not green)]
    held = [one for one in causes if one.cause != "inspection" and one in (*unseen, *measured)]
    words, code = f"{wording.placard(posted)}.", f"placard_{posted.placard}"
    if not green:
        held.insert(0, AlarmCause("placard", "inspection", posted.time, code, words))
    fields: dict[str, object] = {"inspection": posted, "earthquake": quake, "alarms": tuple(held)}
    if held:
        since = report.since if report.state == "alarm" else posted.time
        reason = " ".join(one.reason for one in held)
        known = all(one.cause == "inspection" for one in unseen)
        fields |= {"state": "alarm", "since": since, "reason": reason, "acknowledged": known}
        fields["reason_code"] = held[0].reason_code
    elif report.state == "alarm" or _answers_watch(report, quake):
        reason = f"{words} The node has not taken it, so the building's state is not known."
        fields |= {"state": "unknown", "since": posted.time, "reason": reason, "reason_code": code}
    return structs.replace(report, **fields)


def _later(tracker: NodeTracker, covered: Seen) -> list[FeltEvent]:
    """Also those that a revision has made graver since."""
    felt = tracker.events.felt
    return [each for each in felt if not _covers(covered, each.message.id, each.earthquake)]


def _answers_watch(report: Report, left: Earthquake | None) -> bool:
    quake = report.earthquake
    return report.state == "watch" and not left and quake is not None and urgency(quake) != "none"


def _causes(tracker: NodeTracker, report: Report) -> tuple[AlarmCause, ...]:
    """An alarm of 0.1.0 does not list its causes. Only a new alert tells of a further loss."""
    if report.alarms or report.state != "alarm":
        return report.alarms
    stream = tracker.streams.get(report.stream)
    time = max(report.since, (stream and stream.alerted) or report.since)
    return (AlarmCause(report.stream, "change", time, "recalled", report.reason),)


def _key(cause: AlarmCause) -> str:
    return f"{cause.id}@{cause.time.timestamp():.0f}"


def _gravity(quake: Earthquake | None) -> tuple[int, int]:
    return severity(quake)[:2] if quake else (0, 0)


def _covers(covered: Seen, event_id: str, quake: Earthquake | None) -> bool:
    return event_id in covered.quakes and _gravity(quake) <= covered.quakes[event_id][1:]


def _blank(tracker: NodeTracker, posted: Inspection) -> StateMessage:
    return StateMessage(
        site=tracker.site,
        node=tracker.node,
        stream="",
        seq=0,
        time=posted.time,
        state="unknown",
        since=posted.time,
        reason="The node has sent no state.",
    )
