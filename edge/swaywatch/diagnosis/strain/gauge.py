"""One strain gauge: its readings, its health and its baseline. Strains are in microstrain."""

import math
from statistics import median, median_low

from msgspec import Struct
from msgspec.structs import replace

from swaywatch.diagnosis.strain.levels import GaugeStatistics, Point
from swaywatch.diagnosis.strain.thermal import Thermal, wall_c
from swaywatch.protocol.fields import FaultName
from swaywatch.signals import WINDOW_S

MEDIAN_OF = 3
NOISE_READINGS = 12
FEWEST_BASELINE_READINGS = 10
INTERVALS_KEPT = 5
FIRST_READING_WITHIN_S = 65 * 60.0
OVERDUE_INTERVALS = 3
OVERDUE_AT_LEAST_S = 5 * 60.0

# A gauge that hardly ever repeats a value is stuck when it does so for a few readings. One with
# coarse steps rests on a value for hours.
LIVELY_REPEAT_SHARE = 0.05
STUCK_READINGS_IF_LIVELY = 6
STUCK_READINGS_IF_SILENT = 30
STUCK_S = 12 * 3600.0

# A dozen readings give the noise only roughly, so a fault needs a wide margin.
NOISY_TIMES_BASELINE = 8.0
NOISY_AT_LEAST = 25.0
NOISY_IN_ANY_CASE = 150.0
# The median size of a second difference of white noise, over the noise's deviation.
SECOND_DIFFERENCE = 0.6745 * math.sqrt(6)
STEADY_TIMES_BEND = 1.6

# Sun moves a gauge by this much an hour at the most.
SUN_RATE_PER_S = 25 / 3600
STEP_WITHIN_S = 30 * 60.0
LEAST_STEP, STEP_TIMES_NOISE = 15.0, 3.0
# A level strays from an anchor that lags an hour by about a third of its daily swing.
SWING_TIMES_SCATTER = 3.0

# Without compensation the recent level has to keep up with the daily cycle.
RECENT_LAG_S = 3 * 3600.0
RECENT_LAG_UNCOMPENSATED_S = 3600.0
# An older one starts afresh, or its limits would stay wide for hours after a gap.
RECENT_AT_MOST_S = 86400.0


def _bends(strains: tuple[float, ...]) -> list[float]:
    """Second differences: noise shows in them, and a steady rise does not."""
    return [abs(a - 2 * b + c) for a, b, c in zip(strains, strains[1:], strains[2:], strict=False)]


class GaugeBaseline(Struct, frozen=True):
    """All that a gauge has learned of the healthy wall."""

    level: Point
    usual: GaugeStatistics
    thermal: Thermal | None

    def restore(self, rest: "Gauge | None") -> "Gauge":
        gauge = rest or Gauge(self.usual.to_s, self.usual.to_s)
        return replace(gauge, baseline=self.level, usual=self.usual, thermal=self.thermal)


class Gauge(Struct, frozen=True):
    """Its level is compared with three anchors, and with a fourth during an alarm.

    `recent` follows the level, `baseline` never moves, and `settled` takes the baseline's place
    after a change. `before` is the level that an alarm waits to see again.
    """

    heard_s: float
    varied_s: float
    intervals_s: tuple[float, ...] = ()
    points: tuple[Point, ...] = ()
    strains: tuple[float, ...] = ()
    noise: float = 0.0
    readings: int = 0
    repeats: int = 0
    repeats_now: int = 0
    usual: GaugeStatistics = GaugeStatistics()
    thermal: Thermal | None = None
    recent: Point | None = None
    baseline: Point | None = None
    settled: Point | None = None
    before: Point | None = None

    def split(self) -> tuple[GaugeBaseline | None, "Gauge"]:
        """Its finished baseline, and the rest. They are stored apart."""
        if self.baseline is None:
            return None, self
        rest = replace(self, baseline=None, usual=GaugeStatistics(), thermal=None)
        return GaugeBaseline(self.baseline, self.usual, self.thermal), rest

    @property
    def interval_s(self) -> float:
        return median_low(self.intervals_s) if self.intervals_s else WINDOW_S

    @property
    def recent_lag_s(self) -> float:
        compensated = self.recent is not None and self.recent.lagged_c is not None
        return RECENT_LAG_S if compensated else RECENT_LAG_UNCOMPENSATED_S

    @property
    def ready(self) -> bool:
        return len(self.points) == MEDIAN_OF

    @property
    def lively(self) -> bool:
        earlier = self.readings - self.repeats_now
        return self.repeats + 1 < LIVELY_REPEAT_SHARE * earlier

    @property
    def noisy(self) -> bool:
        usual = NOISY_TIMES_BASELINE * self.usual.noise if self.baseline else math.inf
        return self.noise > min(max(usual, NOISY_AT_LEAST), NOISY_IN_ANY_CASE)

    @property
    def usual_swing(self) -> float:
        """The deviation with which it followed the day in its baseline, or 0 if not known."""
        usual, fit = self.usual, self.thermal
        if self.baseline is None:
            return 0.0
        if fit and self.baseline.lagged_c:
            return fit.swing if fit.swing_c else 0.0
        beyond_noise = usual.own_scatter + usual.shared_scatter - usual.noise**2
        return SWING_TIMES_SCATTER * math.sqrt(max(beyond_noise, 0))

    @property
    def stepped(self) -> bool:
        """Whether its level has just moved faster than sun moves it, or was not seen before."""
        levels = [
            median(self.strains[n - MEDIAN_OF : n]) for n in range(MEDIAN_OF, len(self.strains) + 1)
        ]
        apart = min(max(round(STEP_WITHIN_S / self.interval_s), 1), len(levels) - 1)
        if apart < 1:
            return True
        steps = [abs(a - b) for a, b in zip(levels, levels[apart:], strict=False)]
        least = max(LEAST_STEP, STEP_TIMES_NOISE * self.usual.noise)
        return max(steps[-2:]) > least + SUN_RATE_PER_S * apart * self.interval_s

    def steady(self, change: float) -> bool:
        """Whether the last readings agree on a change, as those of a gauge going wild do not."""
        return STEADY_TIMES_BEND * max(_bends(self.strains[-4:]), default=0) <= abs(change)

    def overdue(self, time_s: float) -> bool:
        usual_s = max(OVERDUE_INTERVALS * self.interval_s, OVERDUE_AT_LEAST_S)
        return time_s - self.heard_s > (usual_s if self.intervals_s else FIRST_READING_WITHIN_S)

    def fault(self, time_s: float) -> FaultName | None:
        if self.overdue(time_s):
            return "gap"
        never_varied = self.repeats_now + 1 == self.readings
        if (
            (self.lively and self.repeats_now >= STUCK_READINGS_IF_LIVELY)
            or (never_varied and self.readings >= STUCK_READINGS_IF_SILENT)
            or (self.repeats_now >= STUCK_READINGS_IF_LIVELY and time_s - self.varied_s > STUCK_S)
        ):
            return "flat"
        return "noisy" if self.noisy else None

    def read(self, point: Point) -> "Gauge":
        """Take a reading in. After a gap, the level is measured afresh."""
        points = () if self.overdue(point.time_s) else self.points
        intervals_s = (*self.intervals_s, point.time_s - self.heard_s) if self.readings else ()
        gauge = replace(
            self,
            heard_s=point.time_s,
            intervals_s=intervals_s[-INTERVALS_KEPT:],
            points=(*points, point)[-MEDIAN_OF:],
            readings=self.readings + 1,
        )
        if self.strains and point.strain == self.strains[-1]:
            return replace(gauge, repeats_now=self.repeats_now + 1)
        strains = (*self.strains, point.strain)[-NOISE_READINGS:]
        bends = _bends(strains)
        # A step bends the record twice, which must stay a minority.
        noise = median(bends) / SECOND_DIFFERENCE if len(bends) > 4 else 0.0
        stuck = self.lively and self.repeats_now >= STUCK_READINGS_IF_LIVELY
        return replace(
            gauge,
            varied_s=point.time_s,
            strains=strains,
            noise=noise,
            repeats=self.repeats + (0 if stuck else self.repeats_now),
            repeats_now=0,
        )

    def aged(self, by_s: float, time_s: float) -> "Gauge":
        """After a gap that the clock does not show: older anchors, and a level to measure anew."""

        def older(point: Point | None) -> Point | None:
            return point and replace(point, time_s=point.time_s - by_s)

        return replace(
            self,
            heard_s=min(self.heard_s, time_s - WINDOW_S),
            varied_s=min(self.varied_s, time_s),
            points=(),
            usual=replace(self.usual, mean=older(self.usual.mean)),
            recent=older(self.recent),
            baseline=older(self.baseline),
            settled=older(self.settled),
            before=older(self.before),
        )

    def compensates(self, point: Point, anchor: Point) -> bool:
        return bool(self.thermal and point.lagged_c and anchor.lagged_c)

    def departure(self, point: Point, anchor: Point) -> float:
        """The change in strain since `anchor`, less what the temperature explains."""
        change = point.strain - anchor.strain
        if self.thermal and point.lagged_c and anchor.lagged_c:
            change -= self.thermal.expansion(anchor.lagged_c, point.lagged_c)
        return change

    def doubt(self, point: Point, anchor: Point) -> float:
        """How wrong `departure` may be, where the temperature has left the range seen."""
        if not (self.thermal and point.lagged_c and anchor.lagged_c):
            return 0.0
        moved_c = abs(wall_c(point.lagged_c) - wall_c(anchor.lagged_c))
        return self.thermal.doubt * min(self.thermal.outside_c(point.lagged_c), moved_c)

    @property
    def level(self) -> Point:
        """The median of the last readings, so that no single one counts."""
        last = self.points[-1]
        ordered = sorted(self.points, key=lambda point: self.departure(point, last))
        return ordered[len(ordered) // 2]

    def track(self, level: Point) -> "Gauge":
        """Move the recent anchor toward an unremarkable level."""
        if (
            self.recent is None
            or (level.lagged_c and not self.recent.lagged_c)
            or level.time_s - self.recent.time_s > RECENT_AT_MOST_S
        ):
            return replace(self, recent=level)
        share = 1 - math.exp(-self.interval_s / self.recent_lag_s)
        return replace(self, recent=self.recent.toward(level, max(share, 1 / self.readings)))

    def learn_temperature(self, level: Point) -> "Gauge":
        """After the baseline, only new temperatures teach: slow damage is not learned away."""
        if level.lagged_c is None:
            return self
        if self.thermal is None:
            thermal = Thermal(wall_c(level.lagged_c), wall_c(level.lagged_c))
        elif self.baseline is None or self.thermal.outside_c(level.lagged_c):
            thermal = self.thermal
        else:
            return self
        interval_s = self.interval_s if self.baseline else None
        return replace(self, thermal=thermal.learn(level.lagged_c, level.strain, interval_s))

    def learn(self, level: Point, own: float, shared: float, baseline_minutes: int) -> "Gauge":
        """Add an unremarkable level to the baseline, and close that when it is long enough."""
        old = self.usual
        # The first level is made of several readings.
        intervals = 1 if old.count else MEDIAN_OF
        usual = replace(
            old.extended(level, self.noise, own, shared),
            from_s=old.from_s if old.count else self.points[0].time_s - WINDOW_S,
            to_s=self.heard_s,
            minutes=old.minutes + intervals * self.interval_s / 60,
        )
        gauge = replace(self, usual=usual)
        long_enough = usual.minutes >= baseline_minutes
        if not (long_enough and self.readings >= FEWEST_BASELINE_READINGS and self.noise):
            return gauge
        baseline = usual.mean
        if baseline and self.thermal and 2 * self.thermal.count >= usual.count:
            fast_c, slow_c, strain = self.thermal.mean
            baseline = Point(baseline.time_s, strain, (fast_c, slow_c))
        return replace(gauge, baseline=baseline)
