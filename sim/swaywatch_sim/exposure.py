"""How one site's building answers to its weather and its use, beyond the narrow default."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct

from swaywatch_sim.events import Fan

HOUR_S = 3600.0
DAY_S = 24 * HOUR_S
CYCLE_DAYS = 2000  # after which rain, wind and the rest repeat
DRYING_S = 3 * DAY_S
STORM_LOUDNESS = 5.0
FROZEN_THROUGH_C = -3.0
STORING_DAYS = 10

Change = Annotated[float, Meta(ge=-0.5, le=0.5)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Exposure(Struct, frozen=True, forbid_unknown_fields=True):
    """Each `Change` is a share of the natural frequencies, and positive for a rise.

    They are for each degree warmer, ten times the sway, a storey frozen through, the heaviest rain
    and the worst storm. `uneven` scatters `per_c` between storeys. `sun_c` warms one face beyond
    the thermometer, `stored` lets floors' masses drift over weeks, `force_share` is the sway from
    forces on the floors, and `calm` is what a lull leaves of one direction's loads. `softens` is
    the fall after shaking of 0.1 g, which returns with the logarithm of time as in Caltech Hall
    (Williams et al., The Seismic Record 2(4)). The drawn ranges are chosen, not measured.
    """

    per_c: Annotated[float, Meta(ge=-0.005, le=0.005)] | None = None
    uneven: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    per_tenfold: Annotated[float, Meta(ge=-0.1, le=0.1)] = -0.01
    frost: Change = 0.0
    rain: Change = 0.0
    wind: Change = 0.0
    sun_c: Annotated[float, Meta(ge=0, le=30)] = 0.0
    stored: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    force_share: tuple[Share, Share] = (0.1, 0.7)
    calm: Share = 1.0
    softens: Annotated[float, Meta(ge=0, le=0.2)] = 0.0
    machines: Annotated[tuple[Fan, ...], Meta(max_length=100)] = ()

    @classmethod
    def drawn(cls, seed: int) -> Self:
        """A site at random. Each effect but the heat is missing from some."""
        rng = np.random.default_rng([seed, 6])

        def sometimes(chance: float, low: float, high: float, otherwise: float = 0.0) -> float:
            value = rng.uniform(low, high)
            return value if rng.random() < chance else otherwise

        return cls(
            per_c=rng.uniform(-0.0025, 0.0025),
            uneven=rng.uniform(0.05, 0.25),
            per_tenfold=rng.uniform(-0.015, 0.0),
            frost=sometimes(0.4, 0.02, 0.1),
            rain=sometimes(0.7, -0.01, 0.03),
            wind=sometimes(0.7, -0.02, 0.0),
            sun_c=sometimes(0.7, 3.0, 12.0),
            stored=rng.uniform(0.0, 0.03),
            force_share=(0.7, 0.98) if rng.random() < 0.4 else (0.1, 0.7),
            calm=sometimes(0.6, 0.05, 0.3, otherwise=1.0),
            softens=rng.uniform(0.01, 0.05),
            machines=tuple(
                Fan(
                    frequency_hz=3 * 8 ** rng.random(),
                    level=0.2 * 10 ** rng.random(),
                    wander=sometimes(0.8, 0.001, 0.01),
                    hours=(7.0, 19.0) if rng.random() < 0.5 else (0.0, 24.0),
                )
                for _ in range(rng.integers(3))
            ),
        )


@dataclass(frozen=True, slots=True)
class WeatherState:
    """`wet` and `storm` run from 0 to 1. `drive` scales the loads along x and y."""

    wet: float
    storm: float
    sun_c: float
    stored: np.ndarray
    drive: np.ndarray


class _Spells:
    """Spells at random times, each with a strength up to 1."""

    def __init__(self, rng: np.random.Generator, every_days: float, hours: tuple[float, float]):
        count = round(CYCLE_DAYS / every_days)
        self._start_s = np.sort(rng.uniform(0, CYCLE_DAYS * DAY_S, count))
        self._length_s = rng.uniform(*hours, count) * HOUR_S
        self._strength = rng.uniform(0.2, 1, count)

    def at(self, time_s: float, edge_s: float, fading_s: float) -> float:
        """They set in over `edge_s`, and then fade with the time constant `fading_s`."""
        last = int(self._start_s.searchsorted(time_s))
        recent = slice(max(last - 12, 0), last)
        since_s = time_s - self._start_s[recent]
        after_s = np.maximum(since_s - self._length_s[recent], 0)
        levels = np.minimum(since_s / edge_s, 1) * np.exp(-after_s / fading_s)
        return float((levels * self._strength[recent]).max(initial=0.0))


class Weather:
    """Rain, storms, sun, calms and stored loads, which can be read at any time."""

    def __init__(self, exposure: Exposure, storeys: int, seed: int) -> None:
        self._exposure = exposure
        rng = np.random.default_rng([seed, 7])
        self._rain, self._storms = _Spells(rng, 8, (3, 24)), _Spells(rng, 10, (3, 24))
        self._calms = _Spells(rng, 4, (2, 12)), _Spells(rng, 4, (2, 12))
        self._clear = rng.random(CYCLE_DAYS)
        self._stored = rng.uniform(-1, 1, (CYCLE_DAYS // STORING_DAYS + 1, storeys))
        self.sunny_axis, self.sunny_side = int(rng.integers(2)), float(rng.choice([-1, 1]))

    def at(self, time_s: float) -> WeatherState:
        exposure = self._exposure
        time_s %= CYCLE_DAYS * DAY_S
        day, hour = divmod(time_s / HOUR_S, 24)
        sun = max(math.cos(2 * math.pi * (hour - 14) / 24), 0) ** 2 * self._clear[int(day)]
        period, along = divmod(time_s / DAY_S / STORING_DAYS, 1)
        before, after = self._stored[int(period) : int(period) + 2]
        calms = [min(2 * spells.at(time_s, 600, 600), 1) for spells in self._calms]
        return WeatherState(
            wet=self._rain.at(time_s, 3 * HOUR_S, DRYING_S),
            storm=self._storms.at(time_s, HOUR_S, HOUR_S) if exposure.wind else 0.0,
            sun_c=exposure.sun_c * sun,
            stored=exposure.stored * (before + along * (after - before)),
            drive=exposure.calm ** np.array(calms),
        )
