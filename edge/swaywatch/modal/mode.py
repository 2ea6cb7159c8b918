"""A mode of vibration, and how alike two are."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

ERRORS_IN_90_PERCENT = 1.645
APART_ERRORS = 3.0  # filters are chosen to set modes apart, so chance alone gives some distance
CLEAR_EVIDENCE = 2.0
CLEAR_PROMINENCE = 4.0

Origin = Literal["ambient", "decay", "added"]


@dataclass(frozen=True, slots=True, eq=False)
class ModeEstimate:
    """One mode of a survey, or several at one frequency, as in a square building.

    Attributes:
        frequency_hz, error_hz: The natural frequency, and its standard error.
        damping: The ratio to critical damping: 0.02 is 2%.
        damping_error: The standard error of its logarithm.
        shapes: Shape (channels, modes at this frequency), each with its largest entry 1.
        width: The peak's half-width over its frequency, which the resolution adds to.
        evidence: The log-likelihood ratio of this resonance against none, over what is needed to
            list it. Only a mode that was `added` is under 1.
        prominence: The peak's power over that of its higher flank.
        origin: Found in "ambient" vibration or in a free "decay", or "added" by the user.
    """

    frequency_hz: float
    error_hz: float
    damping: float
    damping_error: float
    shapes: np.ndarray = field(repr=False)
    width: float
    evidence: float
    prominence: float
    origin: Origin = "ambient"

    @property
    def shape(self) -> np.ndarray:
        """The mode shape: shape (channels,)."""
        return np.asarray(self.shapes[:, 0])

    @property
    def multiplicity(self) -> int:
        return int(self.shapes.shape[1])

    @property
    def frequency_interval_hz(self) -> tuple[float, float]:
        """Holds the true frequency with 90% probability."""
        reach_hz = ERRORS_IN_90_PERCENT * self.error_hz
        return max(self.frequency_hz - reach_hz, 0.0), self.frequency_hz + reach_hz

    @property
    def damping_interval(self) -> tuple[float, float]:
        """Holds the true damping ratio with 90% probability."""
        factor = float(np.exp(min(ERRORS_IN_90_PERCENT * self.damping_error, 10)))
        return self.damping / factor, min(self.damping * factor, 1.0)

    @property
    def weight(self) -> float:
        """From 0 to 1: how sure it is that this peak is a mode. A low bump never weighs much."""
        standing = np.log(max(self.prominence, 1)) / np.log(CLEAR_PROMINENCE)
        return float(min(self.evidence / CLEAR_EVIDENCE, 1) * min(standing, 1) ** 2)

    def distance(self, other: "ModeEstimate") -> float:
        """The distance in frequency over the two half-widths. Under 1, the peaks are one."""
        return abs(float(np.log(self.frequency_hz / other.frequency_hz))) / (
            self.width + other.width
        )

    def is_twin(self, other: "ModeEstimate") -> bool:
        """Whether the two frequencies cannot be told apart."""
        error_hz = float(np.hypot(self.error_hz, other.error_hz))
        close = abs(self.frequency_hz - other.frequency_hz) < APART_ERRORS * error_hz
        return close and self.distance(other) < 0.5


def mac(first: np.ndarray, second: np.ndarray) -> float:
    """The modal assurance criterion (MAC, as in pyOMA2's functions/gen.py).

    For sets of shapes (channels by modes), it is that of their best-aligned combinations.
    """
    if first.shape[1] == second.shape[1] == 1:
        lengths = float(np.vdot(first, first) * np.vdot(second, second))
        return min(float(np.vdot(first, second)) ** 2 / lengths, 1.0) if lengths else 0.0
    one, other = (np.linalg.qr(shapes)[0] for shapes in (first, second))
    return min(float(np.linalg.norm(one.T @ other, 2) ** 2), 1.0)


def unit_shapes(shapes: np.ndarray) -> np.ndarray:
    """Each column with its largest entry 1."""
    largest = shapes[np.abs(shapes).argmax(axis=0), np.arange(shapes.shape[1])]
    return np.asarray(shapes / np.where(largest == 0, 1, largest) + 0.0)


def real_shape(shape: np.ndarray, errors: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The real shape nearest to a complex one, without the entries that are only noise.

    `errors` are the entries' standard errors, and `levels` the channels' usual amplitudes. A loud
    channel that takes no part in a mode has a large entry by chance, which would dwarf the rest.
    """
    clarity = np.abs(shape) / (errors + 1e-200)
    best = clarity.argmax()
    loud = (levels > 4 * levels[best]) & (errors > 0.1 * abs(shape[best]))
    shape = np.where(loud & (clarity < 5), 0, shape)
    return np.asarray((shape * np.exp(-0.5j * np.angle(shape @ shape))).real)
