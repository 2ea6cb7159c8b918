"""A node's log as people read it: one line for each event, and no aftershock hides what matters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from swaywatch.protocol.messages import AlertMessage, EventMessage
from swaywatch_dashboard.fleet.events import FeltEvent, began, earthquake_of, peak_of, strength
from swaywatch_dashboard.fleet.status import NodeStatus
from swaywatch_dashboard.fleet.store import LogEntry

TURNING_POINTS_KEPT = 6
LATEST_SHOWN = 6


@dataclass(frozen=True, slots=True)
class LogLine:
    """It is `key` if it always shows: a main shock, or a turn in the course of an alarm."""

    entry: LogEntry
    time_s: float
    key: bool

    @property
    def event(self) -> EventMessage | None:
        return self.entry.what if isinstance(self.entry.what, EventMessage) else None

    @property
    def alert(self) -> AlertMessage | None:
        return self.entry.what if isinstance(self.entry.what, AlertMessage) else None


@dataclass(frozen=True, slots=True)
class LogRun:
    """Lines in a row, which are shown or else `folded` into one."""

    lines: list[LogLine]
    folded: bool

    @property
    def events(self) -> list[EventMessage]:
        return [line.event for line in self.lines if line.event]

    @property
    def peak_m_s2(self) -> float | None:
        peaks = filter(None, map(peak_of, self.events))
        return max((peak.acceleration_m_s2 for peak in peaks), default=None)


def logbook(entries: Sequence[LogEntry], node: NodeStatus) -> list[LogLine]:
    """The latest first, as `entries` are. An event has its last word, at the time that it began."""
    events: dict[str, LogEntry] = {}
    others = []
    for entry in reversed(entries):
        if not isinstance(what := entry.what, EventMessage):
            others.append(entry)
        elif what.id not in events or _progress(entry) >= _progress(events[what.id]):
            events[what.id] = entry
    key = {id(events[name]) for name in _main_shocks(events.values(), node) if name in events}
    key |= {id(entry) for entry in _turning_points(others)}
    lines = [LogLine(one, _time_s(one), id(one) in key) for one in (*events.values(), *others)]
    return sorted(lines, key=lambda line: line.time_s)[::-1]


def runs(lines: Sequence[LogLine], latest: int = LATEST_SHOWN) -> list[LogRun]:
    folded = groupby(enumerate(lines), key=lambda each: each[0] >= latest and not each[1].key)
    return [LogRun([line for _, line in run], is_folded) for is_folded, run in folded]


def _progress(entry: LogEntry) -> tuple[bool, int]:
    assert isinstance(entry.what, EventMessage)
    return entry.what.event == "end", entry.what.revision


def _time_s(entry: LogEntry) -> float:
    if isinstance(entry.what, EventMessage):
        return began(entry.what).timestamp()
    return entry.what.time.timestamp() if isinstance(entry.what, AlertMessage) else entry.at_s


def _main_shocks(entries: Iterable[LogEntry], node: NodeStatus) -> set[str]:
    """Those that the verdict rests on, and the gravest and the strongest of all."""
    felt = [
        FeltEvent(one.at_s, one.what, earthquake_of(one.what))
        for one in entries
        if isinstance(one.what, EventMessage)
    ]
    names = {quake.id for quake in (node.graded, node.unassessed) if quake}
    names |= {node.shaken.message.id} if node.shaken else set()
    if felt:
        peaks = {each.message.id: peak_of(each.message) for each in felt}
        strongest = max(peaks, key=lambda name: getattr(peaks[name], "acceleration_m_s2", 0.0))
        names |= {strongest, max(felt, key=strength).message.id}
    return names


def _turning_points(entries: Sequence[LogEntry]) -> list[LogEntry]:
    """From entries in order: where alarms began and ended, and the course of the latest."""
    turns: list[LogEntry] = []
    course: dict[object, LogEntry] = {}
    for entry in entries:
        alert = entry.what
        if not isinstance(alert, AlertMessage) or alert.cause == "drill":
            continue
        if (alert.state == "alarm") != (alert.previous == "alarm"):
            turns.append(entry)
            course = course if alert.state != "alarm" else {}
        if alert.state == "alarm" and alert.cause not in ("sensor", "operator"):
            # An aftershock that alerts again, and says nothing graver, is no turn.
            grade = alert.earthquake and alert.earthquake.grade
            placard = alert.inspection and alert.inspection.placard
            course.setdefault((alert.cause, grade, placard), entry)
    return turns[-TURNING_POINTS_KEPT:] + list(course.values())
