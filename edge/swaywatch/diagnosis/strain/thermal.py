"""How a strain gauge follows the weather. Strains are in microstrain."""

import math

import numpy as np
from msgspec import Struct

from swaywatch.diagnosis.temperature import Lagged

RANGE_GROWTH_C_PER_S = 0.5 / 3600
RIDGE_C2 = 0.05
# Above the thermal expansion of brick, stone and concrete.
UNKNOWN_SLOPE = 15.0
SLOPE_DOUBT = 0.3


def wall_c(lagged_c: Lagged) -> float:
    return (lagged_c[0] + lagged_c[1]) / 2


class Thermal(Struct, frozen=True):
    """A regression of strain on the lagged temperatures, trusted from `low_c` to `high_c`.

    `mean` and `products` (centred sums, row by row) cover fast, slow and strain. `doubt` is how
    wrong the fit may be, for each degree outside its range.
    """

    low_c: float
    high_c: float
    count: int = 0
    mean: tuple[float, ...] = (0.0,) * 3
    products: tuple[float, ...] = (0.0,) * 9
    slopes: Lagged = (0.0, 0.0)
    doubt: float = UNKNOWN_SLOPE

    @property
    def swing_c(self) -> float:
        """The deviation of the temperatures learned from. Under a degree teaches no slope."""
        swing_c = math.sqrt(self.products[0] / max(self.count, 1))
        return swing_c if swing_c >= 1 else 0.0

    @property
    def swing(self) -> float:
        """The deviation of the strain that those temperatures explained."""
        explained = self.slopes[0] * self.products[2] + self.slopes[1] * self.products[5]
        return math.sqrt(max(explained, 0) / max(self.count, 1))

    def expansion(self, from_c: Lagged, to_c: Lagged) -> float:
        return self.slopes[0] * (to_c[0] - from_c[0]) + self.slopes[1] * (to_c[1] - from_c[1])

    def outside_c(self, lagged_c: Lagged) -> float:
        return max(self.low_c - wall_c(lagged_c), wall_c(lagged_c) - self.high_c, 0)

    def learn(self, lagged_c: Lagged, strain: float, interval_s: float | None) -> "Thermal":
        """Add a reading. Given `interval_s`, the range grows no faster than the fit can follow."""
        count = self.count + 1
        step = np.array([*lagged_c, strain]) - self.mean
        products = np.reshape(self.products, (3, 3)) + np.outer(step, step) * self.count / count
        covariance = products / count
        slopes = np.linalg.solve(covariance[:2, :2] + RIDGE_C2 * np.eye(2), covariance[:2, 2])
        misfit = math.sqrt(max(covariance[2, 2] - slopes @ covariance[:2, 2], 0))
        spread_c = math.sqrt(max(covariance[:2, :2].mean(), 1e-9))
        slope = abs(float(slopes.sum()))
        # Weather is correlated over days, so all readings together count as a single one here.
        doubt = UNKNOWN_SLOPE if spread_c < 1 else misfit / spread_c + SLOPE_DOUBT * slope
        reach_c = math.inf if interval_s is None else RANGE_GROWTH_C_PER_S * interval_s
        seen_c = min(max(wall_c(lagged_c), self.low_c - reach_c), self.high_c + reach_c)
        return Thermal(
            min(self.low_c, seen_c),
            max(self.high_c, seen_c),
            count,
            tuple((self.mean + step / count).tolist()),
            tuple(products.ravel().tolist()),
            (float(slopes[0]), float(slopes[1])),
            min(doubt, max(UNKNOWN_SLOPE, slope)),
        )
