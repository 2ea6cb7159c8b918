"""What a building's page and its report show."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from swaywatch.protocol.fields import Mode
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.history import MAX_MODES, Frequency, HistoryPoint, thinned
from swaywatch_dashboard.fleet.status import NodeStatus, node_status
from swaywatch_dashboard.fleet.store import DAY_S, HOUR_S
from swaywatch_dashboard.fleet.stream import Report, mode_drop
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.web.charts import BarChart, LineChart, Timeline, band_chart, line_chart
from swaywatch_dashboard.web.elevation import Elevation, elevation
from swaywatch_dashboard.web.logbook import LogLine, logbook

T = TypeVar("T")

PERIODS = {
    "3h": ("3 hours", 3 * HOUR_S),
    "24h": ("24 hours", DAY_S),
    "7d": ("7 days", 7 * DAY_S),
    "30d": ("30 days", 30 * DAY_S),
    "1y": ("1 year", 365 * DAY_S),
}
MAX_POINTS = 400
SHORTEST_AXIS_S = 10 * STATE_INTERVAL_S
# The scale of a frequency spans at least this share of it.
LEAST_FREQUENCY_SPAN = 0.06
SAME_MODE_WITHIN = 0.15
# A smaller fall is everyday scatter, and leaves the modes in their own order.
NOTABLE_DROP = 0.01
LIKE_FALL = 0.7
EVENTS_OFFERED = 6
# Marks closer than this share of the axis, in percent, would only blot each other.
MARKS_APART = 0.4
RECENT_POINTS = 10
GAPS_SHOWN = 8
OPINIONS_OVER_S = HOUR_S


@dataclass(frozen=True, slots=True)
class Prediction:
    classifier: str
    now: str
    usual: str
    agreeing: int
    windows: int


@dataclass(frozen=True, slots=True)
class ChannelFaults:
    name: str
    floor: int | None
    faults: list[str]
    earlier_faults: list[str]


@dataclass(frozen=True, slots=True)
class SeqGap:
    kind: str
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class BuildingPage:
    """`present` is the node's latest word, which differs from `node.report` in a carried alarm.

    `frequencies` and the numbered `modes` have those that fell most first. `events` are those
    that the page offers to draw.
    """

    title: str
    address: str
    node: NodeStatus
    nodes: list[NodeStatus]
    retired: bool
    present: Report | None
    period: str
    timeline: Timeline | None
    frequencies: list[LineChart]
    modes: list[tuple[int, Mode]]
    temperature: LineChart | None
    score: LineChart | None
    marks: list[tuple[float, str]]
    bands: BarChart | None
    elevation: Elevation | None
    opinions: list[Prediction]
    sensors: list[ChannelFaults]
    classes: dict[str, str]
    log: list[LogLine]
    events: list[LogLine]
    gaps: list[SeqGap]

    @property
    def main_event(self) -> str | None:
        """The id of the shaking that the verdict rests on."""
        node = self.node
        quake = node.graded or node.unassessed
        return node.shaken.message.id if node.shaken else quake.id if quake else None


def building(fleet: Fleet, tracker: NodeTracker, period: str | None) -> BuildingPage:
    with fleet.lock:
        node, present = node_status(tracker, fleet.moment()), tracker.report
        nodes = fleet.statuses(tracker.site)
        # The time for which a node has been away shows, as a blank.
        away_s = (node.age_s or 0.0) if node.absence else 0.0
        to_s = present.time.timestamp() + away_s if present else fleet.clock()
        if period not in PERIODS:
            period = _period_that_explains(node, to_s, away_s)
        points = fleet.store.points(tracker.id, to_s - PERIODS[period][1], to_s)
        entries = fleet.store.entries(tracker.id)
        gaps = [
            SeqGap(kind, *gap)
            for stream in reversed(tracker.streams.values())
            for kind, runs in stream.seen.items()
            for gap in reversed(runs.gaps()[-GAPS_SHOWN:])
        ]
    timeline, log = _timeline(points, to_s), logbook(entries, node)
    modes = list(enumerate(node.report.modes[:MAX_MODES], 1)) if node.report else []
    return BuildingPage(
        title=fleet.config.title(tracker.site),
        address=fleet.config.address(tracker.site),
        node=node,
        nodes=nodes,
        retired=tracker.retired,
        present=present,
        period=period,
        timeline=timeline,
        frequencies=_frequency_charts(timeline) if timeline else [],
        modes=_fallen_first([(mode_drop(mode), (number, mode)) for number, mode in modes]),
        temperature=_temperature_chart(timeline) if timeline else None,
        score=_score_chart(timeline) if timeline else None,
        marks=_marks(timeline, log, node) if timeline else [],
        bands=band_chart(node.report.bands if node.report else None),
        elevation=elevation(node, present),
        opinions=_opinions(present, points) if present else [],
        sensors=_sensors(present, points) if present else [],
        classes=_classes(node.report, present),
        log=log,
        events=_events(log),
        gaps=sorted(gaps, key=lambda gap: gap.kind)[:GAPS_SHOWN],
    )


def _period_that_explains(node: NodeStatus, to_s: float, away_s: float) -> str:
    """A day, or as long as shows the time before an alarm, a main shock or a silence."""
    times = [node.report.since] if node.report and node.condition == "alarm" else []
    times += [quake.time for quake in (node.graded, node.unassessed) if quake]
    times += [node.shaken.began] if node.shaken else []
    needed_s = max(
        DAY_S, *(1.25 * ago_s for ago_s in (away_s, *(to_s - t.timestamp() for t in times)))
    )
    return next((name for name, (_, span_s) in PERIODS.items() if span_s >= needed_s), "1y")


def _timeline(points: list[HistoryPoint], to_s: float) -> Timeline | None:
    if not points:
        return None
    from_s = min(points[0].time_s - STATE_INTERVAL_S, to_s - SHORTEST_AXIS_S)
    step_s = STATE_INTERVAL_S * math.ceil((to_s - from_s) / STATE_INTERVAL_S / MAX_POINTS)
    shown = points if step_s == STATE_INTERVAL_S and len(points) <= MAX_POINTS else None
    return Timeline(from_s, to_s, step_s, shown or thinned(points, step_s))


def _frequency_charts(timeline: Timeline) -> list[LineChart]:
    rows = [point.frequencies for point in timeline.points]
    charts: list[tuple[float | None, LineChart]] = []
    for index, (_, baseline_hz) in enumerate(next(filter(None, reversed(rows)), [])):
        pairs = [_same_mode(row, index, baseline_hz or 0.0) for row in rows]
        baselines = [baseline for _, baseline in pairs]
        chart = line_chart(
            timeline,
            f"Mode {index + 1}, Hz",
            [frequency for frequency, _ in pairs],
            unit="Hz",
            digits=3,
            least_span=LEAST_FREQUENCY_SPAN * max(filter(None, baselines), default=1.0),
            reference=baselines,
            reference_name="baseline",
        )
        drops = [1 - hz / baseline for hz, baseline in pairs if hz and baseline]
        if chart:
            charts.append((median(drops[-RECENT_POINTS:]) if drops else None, chart))
    return _fallen_first(charts)


def _fallen_first(modes: list[tuple[float | None, T]]) -> list[T]:
    """From each mode's fall. Those that fell about as far as the worst keep their own order."""
    drops = [drop if drop and drop >= NOTABLE_DROP else 0.0 for drop, _ in modes]
    alike = LIKE_FALL * max(drops, default=0.0)
    order = sorted(range(len(modes)), key=lambda index: -min(drops[index], alike))
    return [modes[index][1] for index in order]


def _same_mode(row: list[Frequency], index: int, baseline_hz: float) -> Frequency:
    """An earlier baseline may have listed other modes, so a mode is known by its frequency."""
    near = (
        pair
        for pair in (*row[index : index + 1], *row)
        if pair[1] is not None and abs(pair[1] - baseline_hz) <= SAME_MODE_WITHIN * baseline_hz
    )
    return next(near, (None, None))


def _temperature_chart(timeline: Timeline) -> LineChart | None:
    values = [point.temperature_c for point in timeline.points]
    return line_chart(timeline, "Temperature, °C", values, unit="°C", digits=1, least_span=4)


def _score_chart(timeline: Timeline) -> LineChart | None:
    return line_chart(
        timeline,
        "Change score",
        [point.score for point in timeline.points],
        including=(0, 1.2),
        reference=[1.0] * len(timeline.points),
        reference_name="threshold",
    )


def _marks(timeline: Timeline, log: list[LogLine], node: NodeStatus) -> list[tuple[float, str]]:
    """Where alarms were raised and shaking began. Aftershocks are `minor`, and come last."""
    times: dict[str, list[float]] = {"alarm": [], "shaken": [], "minor": []}
    if node.report and node.report.state == "alarm":  # its alert may never have come
        times["alarm"].append(node.report.since.timestamp())
    for line in log:
        if line.event:
            times["shaken" if line.key else "minor"].append(line.time_s)
        elif line.alert and line.alert.state == "alarm" and line.alert.cause != "drill":
            times["alarm"] += [line.time_s] * (line.key or line.alert.previous != "alarm")
    marks = {
        (round(x / MARKS_APART), what): (x, what)
        for what, each in times.items()
        for x in map(timeline.x, each)
        if 0 <= x <= 100
    }
    return list(marks.values())


def _events(log: list[LogLine]) -> list[LogLine]:
    """The main shocks and the latest others, in their order."""
    events = [line for line in log if line.event]
    return [line for number, line in enumerate(events) if line.key or number < EVENTS_OFFERED][::-1]


def _classes(report: Report | None, present: Report | None) -> dict[str, str]:
    """What the labels stand for. A node of 0.1.0 describes only the class that it settled on."""
    classes = {}
    for each in filter(None, (report, present)):
        if (damage := each.damage) and damage.label and damage.member and damage.stiffness_loss:
            where = f" of storey {damage.storey}" if damage.storey else ""
            classes[damage.label] = (
                f"{damage.member}s{where} about {damage.stiffness_loss:.0%} less stiff"
            )
        for label, text in each.model.classes.items() if each.model and each.model.classes else ():
            if text:
                classes[label] = re.sub(r" -(\d+%)", r", \1 less stiff", text)
    return {"D0": "healthy"} | classes


def _opinions(present: Report, points: list[HistoryPoint]) -> list[Prediction]:
    from_s = present.time.timestamp() - OPINIONS_OVER_S
    from_s = max(from_s, present.since.timestamp() - 1)
    recent = [point.opinions for point in points if point.time_s > from_s]
    opinions = []
    for name, label in present.opinions.items():
        votes = Counter(each[name] for each in recent if name in each) or Counter([label])
        opinions.append(Prediction(name, label, *votes.most_common(1)[0], votes.total()))
    return opinions


def _sensors(present: Report, points: list[HistoryPoint]) -> list[ChannelFaults]:
    """The faulty ones first."""
    floors = present.layout.sensors if present.layout else {}
    now = [(fault.channel, fault.fault) for fault in present.quality.faults]
    earlier = dict.fromkeys(fault for point in points for fault in point.faults)
    sensors = {
        name: ChannelFaults(name, floors.get(name), [], [])
        for name in (*floors, *(name for name, _ in (*now, *earlier)))
    }
    for name, fault in now:
        sensors[name].faults.append(fault)
    for name, kind in earlier:
        if kind not in sensors[name].faults:
            sensors[name].earlier_faults.append(kind)
    return sorted(sensors.values(), key=lambda each: (not each.faults, not each.earlier_faults))
