"""How far the gauges have moved from an anchor, against what is usual. In microstrain.

Weather and floor loads move all gauges of a wall together, while a crack moves them apart. So a
departure is split into the part that the gauges share and each one's own, with a limit for each.
Both limits widen with the anchor's age, because moisture and creep act over days.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import truediv
from statistics import median

import numpy as np

from swaywatch.diagnosis.strain.gauge import NOISE_READINGS, Gauge
from swaywatch.diagnosis.strain.levels import Point

FEWEST_TO_SHARE = 3
# Load that leaves one brick reaches its neighbours, so among this many, one alone is not believed.
FEWEST_FOR_A_SECOND_WITNESS = 4
TIMES_SCATTER = 5.0
# A gauge this much noisier than in its baseline is held to its present noise.
RESTLESS = 3.0
TIMES_NOISE = 4.0
OWN_LIMIT = 25.0
SHARED_LIMIT = 60.0
SHARED_LIMIT_UNCOMPENSATED = 100.0
# Gauges differ in how strongly they feel what they share.
UNEVENNESS = 0.4
# Sun on a brick moves it by no more than this, and one day by half as much again as an earlier one.
SUN_REACH = 125.0
TIMES_PASSING = 1.5
# One gauge that stays this far from the others has a crack under it, or has broken.
NEEDS_NO_WITNESS = 1000.0

FULL_AGE_S = 7 * 86400.0
AGED_OWN_EXTRA = 40.0
AGED_SHARED_TIMES = 4.0
AGED_SHARED_TIMES_UNCOMPENSATED = 5.0


@dataclass(frozen=True, slots=True)
class Departure:
    """A `ratio` of 1 is the limit. `unusual` is the same, beyond what comes and goes each day."""

    own: float
    shared: float
    ratio: float
    unusual: float

    @property
    def beyond_sun(self) -> bool:
        return self.ratio >= SUN_REACH / OWN_LIMIT

    @property
    def total(self) -> float:
        return self.own + self.shared


def quorum(gauges: Collection[object]) -> int:
    """How many of a wall's gauges have to pass their limits, however many are working."""
    return 2 if len(gauges) >= FEWEST_FOR_A_SECOND_WITNESS else 1


def deciding(departures: Mapping[str, Departure], needed: int) -> float | None:
    """The ratio that `needed` gauges reach, or that all do if there are fewer."""
    return min(sorted(each.unusual for each in departures.values())[-needed:], default=None)


def compare(
    gauges: Mapping[str, Gauge],
    levels: Mapping[str, Point],
    anchors: Mapping[str, Point | None],
    time_s: float,
    passing: Mapping[str, np.ndarray] | None = None,
    *,
    doubting: bool = True,
) -> dict[str, Departure]:
    """The departure of each gauge that has a level and an anchor, aged until `time_s`.

    `passing` is how far each went and came back on earlier days, by itself and with the others.
    While `doubting`, the limits allow for a temperature outside the range that was learned.
    """
    pairs = {name: (level, anchor) for name, level in levels.items() if (anchor := anchors[name])}
    totals = {name: gauges[name].departure(*pair) for name, pair in pairs.items()}
    common = median(totals.values()) if len(totals) >= FEWEST_TO_SHARE else None
    departures = {}
    for name, (level, anchor) in pairs.items():
        shared = totals[name] if common is None else common
        own = totals[name] - shared
        own_limit, shared_limit = _limits(gauges[name], level, anchor, time_s)
        doubt = gauges[name].doubt(level, anchor) if doubting else 0.0
        own_limit += doubt + UNEVENNESS * abs(shared)
        shared_limit += doubt
        # The gauge itself must have moved: a faulty thermometer alone raises nothing.
        moved = abs(level.strain - anchor.strain)
        sizes, limits = (
            (min(abs(own), 2 * moved), min(abs(shared), moved)),
            (own_limit, shared_limit),
        )
        daily = (TIMES_PASSING * passing[name]).tolist() if passing and name in passing else (0, 0)
        ratio, unusual = (
            max(map(truediv, sizes, limits)),
            max(map(truediv, sizes, map(max, limits, daily))),
        )
        departures[name] = Departure(own, shared, ratio, unusual)
    return departures


def _limits(gauge: Gauge, level: Point, anchor: Point, time_s: float) -> tuple[float, float]:
    usual, compensated = gauge.usual, gauge.compensates(level, anchor)
    unfamiliar = gauge.noise > RESTLESS * usual.noise or usual.count < NOISE_READINGS
    noise = TIMES_NOISE * gauge.noise if unfamiliar else 0.0
    own = max(OWN_LIMIT, TIMES_SCATTER * math.sqrt(usual.own_scatter), noise)
    least = SHARED_LIMIT if compensated else SHARED_LIMIT_UNCOMPENSATED
    shared = max(least, TIMES_SCATTER * math.sqrt(usual.shared_scatter), noise)

    age_s = time_s - anchor.time_s - gauge.recent_lag_s - 2 * gauge.interval_s
    age = math.sqrt(min(max(age_s / FULL_AGE_S, 0), 1))
    times = AGED_SHARED_TIMES if compensated else AGED_SHARED_TIMES_UNCOMPENSATED
    shared_extra = (times - 1) * shared
    # With no thermometer, a season can move one gauge in the sun as far as it moves them all.
    own_extra = AGED_OWN_EXTRA if compensated else shared_extra
    return own + age * own_extra, shared + age * shared_extra
