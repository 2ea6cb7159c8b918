"""The structure's temperature, from the air's. Every detector that has a thermometer uses this.

A surface follows the air within the hour, and a core takes a quarter of a day. Each mode and each
gauge is fitted to its own blend of the two.
"""

import math

from msgspec import Struct

FAST_LAG_S = 3600.0
SLOW_LAG_S = 6 * 3600.0
FREEZING_C = 0.5
TEMPERATURE_HOLDS_S = 3 * 3600.0

Lagged = tuple[float, float]


class LaggedTemperature(Struct, frozen=True):
    """The air temperature through the fast and the slow lag, as last measured at `time_s`."""

    time_s: float
    lagged_c: Lagged


def follow(
    temperature: LaggedTemperature | None, time_s: float, air_c: float | None
) -> LaggedTemperature | None:
    if air_c is None or not math.isfinite(air_c):
        return temperature
    if temperature is None:
        return LaggedTemperature(time_s, (air_c, air_c))
    elapsed_s = max(time_s - temperature.time_s, 0)
    fast, slow = (
        air_c + (lagged - air_c) * math.exp(-elapsed_s / lag_s)
        for lagged, lag_s in zip(temperature.lagged_c, (FAST_LAG_S, SLOW_LAG_S), strict=True)
    )
    return LaggedTemperature(time_s, (fast, slow))


def current(temperature: LaggedTemperature | None, time_s: float) -> Lagged | None:
    if temperature is None or time_s - temperature.time_s > TEMPERATURE_HOLDS_S:
        return None
    return temperature.lagged_c
