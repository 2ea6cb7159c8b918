"""What the weather and the building's use explain of its frequencies.

A row holds the columns named below, and then each mode's log frequency less the baseline's, or
NaN. The `level` of several rows is a row again.
"""

import math

import numpy as np
from msgspec import Struct

from swaywatch.diagnosis import temperature
from swaywatch.diagnosis.frequency import model

MINUTE, WINDOWS, SURFACE = range(3)
CONDITIONS, MODES = slice(2, 8), slice(8, None)
_WANDERS = len(model.WANDER)


class Environment(Struct):
    """The structure's temperature, and when the air was last freezing and last mild."""

    air: temperature.LaggedTemperature | None = None
    frost_minute: float = -math.inf
    mild_minute: float = -math.inf

    @classmethod
    def steady(cls, air_c: float | None, minute: float) -> "Environment":
        return cls(temperature.follow(None, 60 * minute, air_c))

    def update(self, air_c: float | None, minute: float) -> None:
        if air_c is None:
            return
        self.air = temperature.follow(self.air, 60 * minute, float(air_c))
        if self.air and min(air_c, *self.air.lagged_c) < temperature.FREEZING_C:
            self.frost_minute = minute
        if air_c > -2 * temperature.FREEZING_C:
            self.mild_minute = minute

    def frosty(self, minute: float) -> bool:
        """Whether the ground and the walls may be frozen."""
        return minute - self.frost_minute < model.FROST_MINUTES

    def row(self, minute: float, rms_m_s2: float, shifts: np.ndarray) -> np.ndarray:
        heat = [math.nan] * 3
        if lagged_c := temperature.current(self.air, 60 * minute):
            heat = [*lagged_c, math.tanh(max(-lagged_c[1] / 3, 0))]
        day = 2 * math.pi * minute / model.DAY
        conditions = *heat, math.log10(rms_m_s2), math.cos(day), math.sin(day)
        return np.array([minute, 1, *conditions, *shifts.tolist()], np.float32)


def level(rows: np.ndarray) -> np.ndarray:
    """The median of each column, which is NaN where under a third of the rows have a value."""
    ordered = np.sort(rows, axis=0)
    count, columns = (ordered == ordered).sum(axis=0), np.arange(rows.shape[1])
    middle = (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2
    middle[3 * count <= len(rows)] = np.nan
    middle[WINDOWS] = rows[:, WINDOWS].sum()
    return np.asarray(middle)


class Compensation(Struct):
    """A Kalman filter for each mode, whose state is the wanders, an offset and the slopes.

    The wanders take up a slow loss, so it is not learned as weather. `unrest` is how many times
    the model's variance this building shows, for each wander.
    """

    state: np.ndarray
    covariance: np.ndarray
    unrest: np.ndarray
    minute: float = -math.inf

    @classmethod
    def prior(cls, modes: int) -> "Compensation":
        state = np.r_[np.zeros(_WANDERS + 1), model.SLOPES]
        covariance = np.diag(np.r_[np.zeros(_WANDERS), 1, model.SLOPE_SPREADS**2])
        return cls(
            np.tile(state, (modes, 1)), np.tile(covariance, (modes, 1, 1)), np.ones(_WANDERS)
        )

    @property
    def slopes(self) -> np.ndarray:
        """Modes by conditions."""
        return self.state[:, _WANDERS + 1 :]

    @property
    def slope_covariance(self) -> np.ndarray:
        return self.covariance[:, _WANDERS + 1 :, _WANDERS + 1 :]

    def wander(self, thermometer: bool) -> np.ndarray:
        """Each wander's variance."""
        sizes = model.WANDER if thermometer else model.WANDER_WITHOUT_THERMOMETER
        return np.asarray(sizes**2 * np.maximum(self.unrest, 1))

    def unexplained(self, change: np.ndarray) -> np.ndarray:
        """By mode, what the conditions leave of a difference between rows."""
        conditions = change[..., CONDITIONS]
        known = np.where(conditions == conditions, conditions, 0)
        return np.asarray(change[..., MODES] - known @ self.slopes.T)

    def free_offsets(self) -> None:
        """The level has changed for a known reason, and the slopes must not take that up."""
        self.covariance = self.covariance + np.diag(np.arange(self.state.shape[1]) == _WANDERS)

    def learn(self, hour: np.ndarray, scatter: np.ndarray) -> None:
        """Take in the level of about an hour, whose single windows have this `scatter`."""
        elapsed = min(float(hour[MINUTE]) - self.minute, model.SLOPE_MINUTES)
        self.minute, kept = float(hour[MINUTE]), np.exp(-elapsed / model.WANDER_MINUTES)
        fading = np.concatenate([kept, np.ones(len(model.SLOPES) + 1)])
        wander = self.wander(hour[SURFACE] == hour[SURFACE]) * (1 - kept**2)
        drift = model.SLOPE_SPREADS**2 * elapsed / model.SLOPE_MINUTES / 10
        state = self.state * fading
        covariance = self.covariance * np.outer(fading, fading)
        covariance += np.diag(np.concatenate([wander, [0], drift]))

        seen = np.concatenate([np.ones(_WANDERS + 1), np.nan_to_num(hour[CONDITIONS])])
        innovation = hour[MODES] - state @ seen
        heard, innovation = innovation == innovation, np.nan_to_num(innovation)
        variance = covariance @ seen @ seen + 2 * scatter**2 / hour[WINDOWS]
        # What the model cannot explain, such as a thaw, moves the offset and teaches no slope.
        jump = np.where(innovation**2 > model.FALL_SIGMAS**2 * variance, 10 * innovation**2, 0)
        covariance[:, _WANDERS, _WANDERS] += jump
        spread = covariance @ seen
        gain = spread * (heard / (variance + jump))[:, None]
        self.state = state + gain * innovation[:, None]
        self.covariance = covariance - gain[:, :, None] * spread[:, None, :]
        if heard.any() and elapsed < 2 * model.HOUR:
            surprise = min(float((innovation**2 / variance)[heard].mean()), model.FALL_SIGMAS**2)
            self.unrest = self.unrest * [1 + (surprise - 1) * model.HOUR / model.DAY / 2, 1, 1]
            self.unrest[0] = max(self.unrest[0], 1)

    def learn_unrest(self, days: np.ndarray) -> None:
        """Take in how whole days differ, for some buildings follow the weather more than others."""
        if len(days) > model.USUAL_DAYS // 2:
            moves = np.nan_to_num(self.unexplained(np.diff(days, axis=0))).mean(axis=1)
            # Medians, so that neither a steady loss nor a few days of frost dull the detector.
            shown = (np.median(abs(moves - np.median(moves))) / 0.67) ** 2
            # The means of two days differ by about half of that wander's variance.
            thermometer = days[-1, SURFACE] == days[-1, SURFACE]
            usual = self.wander(thermometer)[1] / max(self.unrest[1], 1) / 2
            self.unrest = self.unrest + (shown / usual - self.unrest) * [0, 1, 1] / model.USUAL_DAYS
