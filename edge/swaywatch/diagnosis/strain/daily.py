"""The last two weeks, hour by hour: what comes and goes each day, and what has stopped doing so.

A gauge is stuck when it swings by under 15% of what the air and the other gauges lead one to expect
for 20 hours, and the thermometer after 32. If all stand still together, it takes three days.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct, structs
from numpy.lib.stride_tricks import sliding_window_view

from swaywatch.diagnosis.strain.change import FEWEST_TO_SHARE, SUN_REACH, compare
from swaywatch.diagnosis.strain.gauge import Gauge
from swaywatch.diagnosis.strain.levels import Point
from swaywatch.diagnosis.temperature import Lagged

HOUR_S, DAY, DAYS = 3600.0, 24, 14
# The sun reaches a gauge at another hour as the clouds move.
SAME_TIME_HOURS = 4
# A window's temperature is the mean of all thermometers, and has no channel's name.
THERMOMETER = "temperature"
# Less than a day, so that a stuck gauge is known before it could witness a change that stayed.
STUCK_HOURS = 20
STUCK_SHARE = 0.15
# With no other channel to tell what the weather did, three days have at least this share of the
# usual swing.
UNWITNESSED_HOURS, CALMEST_SHARE = 72, 0.3
# Air in a fog is far steadier than any wall, so less is asked of a thermometer.
FOG_SHARE = 0.2
# A swing over its noise: that of noise alone, of movement, and of movement that cannot be missed.
ONLY_NOISE, MOVING, PLAIN = 1.5, 2.2, 5.0
STAYED_HOURS = 48


class Days(Struct, frozen=True, eq=False):
    """Series that end at `hour`, with NaN where nothing was read. `air_c` is measured, fast, slow.

    `stuck` are the channels that no longer follow the day.
    """

    hour: int
    air_c: np.ndarray
    strains: dict[str, np.ndarray] = {}
    stuck: tuple[str, ...] = ()

    @classmethod
    def empty(cls, stuck: tuple[str, ...] = ()) -> "Days":
        return cls(-(2**40), np.full((3, DAY * DAYS), np.nan, np.float32), {}, stuck)

    def without(self, name: str) -> "Days":
        strains = {other: series for other, series in self.strains.items() if other != name}
        return structs.replace(self, strains=strains, stuck=tuple({*self.stuck} - {name}))

    def extended(
        self,
        hour: int,
        air_c: float | None,
        lagged_c: Lagged | None,
        gauges: Mapping[str, Gauge],
        read: Collection[str],
    ) -> "Days":
        """With a later hour, in which the gauges that are `read` have a level."""

        def moved(series: np.ndarray, value: object) -> np.ndarray:
            kept = series[..., hour - self.hour :]
            later = np.full_like(series, np.nan)
            later[..., : kept.shape[-1]], later[..., -1] = kept, value
            return later

        nothing = np.full_like(self.air_c[0], np.nan)
        strains = {
            name: moved(self.strains.get(name, nothing), g.level.strain if name in read else np.nan)
            for name, g in gauges.items()
        }
        air = np.array([air_c, *(lagged_c or (None, None))], float)
        days = Days(hour, moved(self.air_c, air), strains, self.stuck)
        return structs.replace(days, stuck=days._stuck(gauges))

    def _stuck(self, gauges: Mapping[str, Gauge]) -> tuple[str, ...]:
        """Each channel's swing against its usual one, by how lively the others found the day."""
        usual = {name: swing for name, g in gauges.items() if (swing := g.usual_swing)}
        shares = sorted(_liveliness(self.strains[name], usual[name]) for name in usual)
        lively = by_gauges = shares[3 * len(shares) // 4] if shares else 0.0
        fits = [g.thermal.swing_c for g in gauges.values() if g.thermal and g.baseline]
        usual_c = float(np.median(fits)) if fits else 0.0
        if usual_c and THERMOMETER not in self.stuck:
            # A wall may lag as little as the fast temperature does, or as much as the slow one.
            lively = max(lively, min(_liveliness(lagged, usual_c) for lagged in self.air_c[1:]))
        stuck = [
            name
            for name, swing in usual.items()
            if self._is_stuck(name, self.strains[name], swing, lively, STUCK_HOURS)
        ]
        # A wall goes on moving for hours after the air has settled.
        hours, lively = STUCK_HOURS + DAY // 2, by_gauges * (by_gauges > CALMEST_SHARE)
        if np.isfinite(self.air_c[0, -hours:]).any() and self._is_stuck(
            THERMOMETER, self.air_c[0], FOG_SHARE * usual_c, lively, hours
        ):
            stuck.append(THERMOMETER)
        return tuple(stuck)

    def _is_stuck(
        self, name: str, series: np.ndarray, usual: float, lively: float, hours: int
    ) -> bool:
        if name in self.stuck:
            swing, noise = _swing(series[-STUCK_HOURS:])
            expected = usual * max(lively, CALMEST_SHARE)
            return not swing > max(2 * STUCK_SHARE * expected, MOVING * noise)
        days = series[:-UNWITNESSED_HOURS].reshape(-1, DAY)
        earlier = _median(_median(abs(days - _median(days)[:, None])), lower=True)
        if lively:
            # A gauge deep in a wall follows the seasons, and has never followed the day as far.
            return _is_still(series[-hours:], np.fmin(usual * lively, earlier / CALMEST_SHARE))
        return _is_still(series[-UNWITNESSED_HOURS:], CALMEST_SHARE * np.minimum(usual, earlier))

    def stayed(self, gauges: Mapping[str, Gauge], compensated: bool) -> set[str]:
        """The gauges whose median over two days, which sun hardly moves, is over its limit."""
        now_s = HOUR_S * self.hour
        anchors = {name: gauge.settled or gauge.baseline for name, gauge in gauges.items()}
        names, strains = self._compensated(gauges, compensated)
        levels = {}
        for name, row in zip(names, strains[:, -STAYED_HOURS:], strict=True):
            count, anchor = int(np.isfinite(row).sum()), anchors[name]
            older = anchor and now_s - anchor.time_s > STAYED_HOURS * HOUR_S
            if older and count > 0.8 * STAYED_HOURS:
                at = int(row.argsort()[count // 2]) - STAYED_HOURS
                _, fast_c, slow_c = self.air_c[:, at].tolist()
                lagged_c = (fast_c, slow_c) if compensated and math.isfinite(fast_c) else None
                levels[name] = Point(now_s, float(self.strains[name][at]), lagged_c)
        return {n for n, far in compare(gauges, levels, anchors, now_s).items() if far.ratio >= 1}

    def _compensated(
        self, gauges: Mapping[str, Gauge], compensated: bool
    ) -> tuple[list[str], np.ndarray]:
        names = [name for name in self.strains if name in gauges and name not in self.stuck]
        strains = np.array([self.strains[name] for name in names]).reshape(-1, DAY * DAYS)
        for row, name in zip(strains, names, strict=True):
            if compensated and (fit := gauges[name].thermal):
                row -= np.array(fit.slopes, np.float32) @ self.air_c[1:]
        return names, strains

    def passing(self, gauges: Mapping[str, Gauge], compensated: bool) -> dict[str, np.ndarray]:
        """How far each gauge strayed at about this hour of earlier days, and then came back.

        That is its distance from its median over the day around, which follows a step that stays.
        Each gauge has two figures: its own part, and the shared one.
        """
        names, strains = self._compensated(gauges, compensated)
        if not names:
            return {}
        around = np.arange(-SAME_TIME_HOURS, SAME_TIME_HOURS + 1)
        hours = (DAY * np.arange(2, DAYS) - 1)[:, None] + around
        spans = sliding_window_view(strains, DAY + 1, axis=1)[:, hours - DAY // 2]
        whole = np.isfinite(spans).mean(axis=-1) > 2 / 3
        strayed = np.where(whole, strains[:, hours] - _median(spans), np.nan)
        shared = _median(np.moveaxis(strayed, 0, -1)) if len(names) >= FEWEST_TO_SHARE else strayed
        parts = np.stack(np.broadcast_arrays(strayed - shared, shared), axis=1)
        by_day = np.sort(np.nan_to_num(abs(parts)).max(axis=-1))
        # What was seen on one day only may have been anything, so it excuses no more than sun does.
        return dict(zip(names, np.clip(SUN_REACH, by_day[..., -2], by_day[..., -1]), strict=True))


def _median(values: np.ndarray, lower: bool = False) -> np.ndarray:
    """Along the last axis, past any NaN. numpy's own is slow, and warns where all are NaN."""
    middle = (np.isfinite(values).sum(axis=-1, keepdims=True) - lower) // 2
    return np.take_along_axis(np.sort(values), middle, -1)[..., 0]


def _swing(series: np.ndarray) -> tuple[float, float]:
    """Its deviation, and that of its noise. NaN if too much of it is missing."""
    values = series[np.isfinite(series)].astype(float)
    if len(values) < 0.8 * len(series):
        return math.nan, math.nan
    return float(values.std()), math.sqrt(np.mean(np.diff(values, 2) ** 2) / 6)


def _liveliness(series: np.ndarray, usual: float) -> float:
    """The share of its usual swing that a channel has clearly shown of late."""
    swing, noise = _swing(series[-STUCK_HOURS:])
    share = swing / usual
    return min(share, 1.0) if swing > MOVING * noise and share > STUCK_SHARE else 0.0


def _is_still(series: np.ndarray, expected: float) -> bool:
    swing, noise = _swing(series)
    clear = expected > PLAIN * noise * math.sqrt(STUCK_HOURS / len(series))
    return bool(clear and swing < math.hypot(STUCK_SHARE * expected, ONLY_NOISE * noise))
