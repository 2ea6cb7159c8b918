"""Where the lines and labels of a chart go. Positions are percentages of its width and height."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from swaywatch.protocol.fields import Bands
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.fleet.history import HistoryPoint
from swaywatch_dashboard.fleet.store import DAY_S, HOUR_S
from swaywatch_dashboard.wording import local, number, when

TIME_STEPS_S = (
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR_S * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY_S * days for days in (1, 2, 7, 14, 30, 91, 365, 3650)),
)
MAX_TIME_TICKS = 5
MAX_BANDS = 32
# Beyond any real frequency, temperature or score; it keeps the arithmetic finite.
LARGEST = 1e6

Values = Sequence[float | None]
Ticks = list[tuple[float, str]]
# The places along an axis at which charts have readings, with their labels.
Readout = Sequence[tuple[float, str]]


@dataclass(frozen=True, slots=True)
class Timeline:
    """The time axis that a page's charts share. `step_s` is the span of one point."""

    from_s: float
    to_s: float
    step_s: float
    points: Sequence[HistoryPoint]

    def x(self, time_s: float) -> float:
        return round(100 * (time_s - self.from_s) / (self.to_s - self.from_s), 2)

    @property
    def ticks(self) -> Ticks:
        least_s = (self.to_s - self.from_s) / MAX_TIME_TICKS
        step_s = next((step for step in TIME_STEPS_S if step >= least_s), TIME_STEPS_S[-1])
        offset = local(self.to_s).utcoffset()
        # Noon keeps a date's label on its date when summer time shifts it.
        offset_s = (offset.total_seconds() if offset else 0) - (step_s > 2 * DAY_S) * DAY_S / 2
        first, last = (self.from_s + offset_s) / step_s, (self.to_s + offset_s) / step_s
        ticks = []
        for index in range(math.ceil(first), math.floor(last) + 1):
            time = local(index * step_s - offset_s)
            dated = step_s >= DAY_S or (time.hour, time.minute) == (0, 0)
            label = f"{time.day} {time:%b}" if dated else f"{time:%H:%M}"
            ticks.append((self.x(time.timestamp()), label))
        return ticks

    def span_s(self, point: HistoryPoint) -> float:
        return max(self.step_s, STATE_INTERVAL_S * point.windows)

    def follows(self, index: int) -> bool:
        """Whether a point comes straight after the one before: a line never bridges silence."""
        if index == 0:
            return False
        before, point = self.points[index - 1], self.points[index]
        return point.time_s - before.time_s <= 1.9 * max(self.span_s(before), self.span_s(point))

    @property
    def states(self) -> list[tuple[str, float, float]]:
        """Each stretch of one state, with its left edge and width."""
        pieces, stretch = [], 0
        for index, point in enumerate(self.points):
            joined = self.follows(index)
            stretch += not joined
            start_s = self.points[index - 1].time_s if joined else point.time_s - self.step_s
            pieces.append((point.state, stretch, max(self.x(start_s), 0), self.x(point.time_s)))
        runs = [list(run) for _, run in groupby(pieces, key=lambda piece: piece[:2])]
        return [(run[0][0], run[0][2], round(max(run[-1][3] - run[0][2], 0.3), 2)) for run in runs]

    @property
    def readout(self) -> Readout:
        return [(self.x(point.time_s), when(point.time_s)) for point in self.points]


@dataclass(frozen=True, slots=True)
class AxisScale:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Sequence[float], least_span: float) -> "AxisScale":
        """Round limits, at least `least_span` apart, so that scatter does not look like change."""
        low, high = _bounded(min(values)), _bounded(max(values))
        lacking = max(min(least_span, LARGEST) - (high - low), 0) / 2
        low, high = low - lacking, high + lacking
        rough = max(high - low, 1e-3) / 4
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(decade * size for size in (1, 2, 5, 10) if decade * size >= rough)
        first = math.floor(low / step)
        return cls(first * step, max(math.ceil(high / step), first + 1) * step, step)

    @classmethod
    def between(cls, low: float, high: float) -> "AxisScale":
        return cls(low, high, cls.around([low, high], 0).step)

    def x(self, value: float) -> float:
        return round(float(100 * (_bounded(value) - self.low) / (self.high - self.low)), 2)

    def y(self, value: float) -> float:
        return round(100 * (self.high - _bounded(value)) / (self.high - self.low), 1)

    @property
    def ticks(self) -> Ticks:
        return [(self.y(value), label) for value, label in self._labels()]

    def x_ticks(self, unit: str) -> Ticks:
        suffix = unit if unit == "%" else f" {unit}"
        return [(self.x(value), label + suffix) for value, label in self._labels()]

    def _labels(self) -> list[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.step) + 1e-9))
        first, last = self.low / self.step - 1e-6, self.high / self.step + 1e-6
        values = [index * self.step for index in range(math.ceil(first), math.floor(last) + 1)]
        return [(value, number(value, digits)) for value in values]


class Line(NamedTuple):
    """`kind` is its class in `drawings.css`. One with a `name` is in the legend."""

    kind: str
    path: str
    name: str = ""

    @property
    def dots(self) -> str:
        """The values that have no neighbour to be joined to."""
        return "".join(f"M{part}h0" for part in self.path.split("M")[1:] if "L" not in part)


@dataclass(frozen=True, slots=True)
class LineChart:
    """`readings` go with its group's `Readout`. `flags` are named places on the horizontal axis."""

    title: str
    x_ticks: Ticks
    y_ticks: Ticks
    lines: list[Line]
    readings: Sequence[str] = ()
    unit: str = ""
    note: str = ""
    flags: Sequence[tuple[float, str]] = ()


def polyline(points: Iterable[tuple[float, float] | None]) -> str:
    """An SVG path, which None breaks."""
    runs = groupby(points, key=lambda point: point is None)
    joined = ("L".join(f"{x:g} {y:g}" for x, y in filter(None, run)) for _, run in runs)
    return "".join(f"M{run}" for run in joined if run)


def line_chart(
    timeline: Timeline,
    title: str,
    values: Values,
    *,
    unit: str = "",
    digits: int = 2,
    least_span: float = 0.0,
    including: Sequence[float] = (),
    reference: Values = (),
    reference_name: str = "",
) -> LineChart | None:
    """A value for each of the timeline's points, against a dashed `reference`."""
    known = [value for value in values if value is not None]
    if not known:
        return None
    known += [value for value in reference if value is not None]
    scale = AxisScale.around([*known, *including], least_span)
    lines = [
        Line("reference", _path(timeline, scale, reference, bridging=True), reference_name),
        Line("line", _path(timeline, scale, values)),
    ]
    readings = [number(value, digits) for value in values]
    drawn = [line for line in lines if line.path]
    return LineChart(title, timeline.ticks, scale.ticks, drawn, readings, unit)


def _path(timeline: Timeline, scale: AxisScale, values: Values, *, bridging: bool = False) -> str:
    points: list[tuple[float, float] | None] = []
    for index, value in enumerate(values):
        if value is None or not (bridging or timeline.follows(index)):
            points.append(None)
        if value is not None:
            points.append((timeline.x(timeline.points[index].time_s), scale.y(value)))
    return polyline(points)


@dataclass(frozen=True, slots=True)
class Bar:
    x: float
    top: float
    height: float
    label: str
    reading: str


@dataclass(frozen=True, slots=True)
class BarChart:
    ticks: Ticks
    zero: float
    width: float
    bars: list[Bar]


def band_chart(bands: Bands | None) -> BarChart | None:
    pairs = list(zip(bands.frequency_hz, bands.change_db, strict=False)) if bands else []
    if not (pairs := pairs[:MAX_BANDS]):
        return None
    reach = max(abs(change) for _, change in pairs)
    scale = AxisScale.around([-reach, reach], least_span=8)
    zero, slot = scale.y(0), 100 / len(pairs)
    bars = [
        Bar(
            x=round(slot * (index + 0.5), 2),
            top=min(scale.y(change), zero),
            height=round(max(abs(scale.y(change) - zero), 0.8), 1),
            label=number(frequency, 1 if frequency < 9.95 else 0),
            reading=f"{number(frequency)} Hz: {number(change, 1, '+')} dB",
        )
        for index, (frequency, change) in enumerate(pairs)
    ]
    return BarChart(scale.ticks, zero, round(0.6 * slot, 2), bars)


def _bounded(value: float) -> float:
    return min(max(value, -LARGEST), LARGEST) if math.isfinite(value) else 0.0
