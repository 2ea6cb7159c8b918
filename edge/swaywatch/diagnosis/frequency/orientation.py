"""Whether a sensor has been turned about the vertical, so that x hears what y did.

A mode sways along a line in the plan. Turning the sensor turns every mode's line by one angle and
leaves its frequency, which no damage does. A lone axis has no line. Turned, it hears the other
direction's modes, just as if its own had moved there, so nothing can tell it from a change.
"""

import cmath
import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.frequency.reference import ReferenceModes
from swaywatch.dsp.spectra import BIN_HZ, CELL_HZ, Spectrum

TURNED_WINDOWS = 3
_LEAST_TURN_RAD = math.radians(25)
_BAND = 0.02  # of a mode's frequency, to each side
_POLARISED = 0.5


def _line(cross: np.ndarray) -> complex:
    """Twice the line's angle, at a length from 0 for a circle to 1 for a straight line."""
    (xx, xy), (_, yy) = cross.real.tolist()
    return complex(xx - yy, 2 * xy) / float(xx + yy + 1e-30)


class Orientation:
    """Each pair of an x and a y channel in one place, with the modes that sway along either."""

    def __init__(self, reference: ReferenceModes, baseline: Baseline) -> None:
        self._reference = reference
        self._pairs: dict[tuple[str, str], list[tuple[int, complex]]] = {}
        cross = baseline.mean_cross()
        for (i, x), (j, y) in product(enumerate(baseline.channels), repeat=2):
            if (x.direction, y.direction, x.floor, x.position_m) != (
                "x",
                "y",
                y.floor,
                y.position_m,
            ):
                continue
            lines = []
            for track in reference.clear_tracks():
                hz = reference.tracks[track].frequency_hz
                near = abs(CELL_HZ[: len(cross)] - hz) <= max(_BAND * hz, BIN_HZ)
                lines.append((track, _line(cross[near].sum(axis=0)[np.ix_([i, j], [i, j])])))
            lines = [(track, line) for track, line in lines if abs(line.real) > _POLARISED]
            if len({line.real > 0 for _, line in lines}) == 2:
                self._pairs[x.name, y.name] = lines

    def count(
        self, earlier: dict[str, int], spectrum: Spectrum, shifts: np.ndarray
    ) -> dict[str, int]:
        """The windows in a row in which each channel seemed turned, with this one."""
        told = dict(self._check(spectrum, np.nan_to_num(shifts)))
        counts = {name: n - (n < TURNED_WINDOWS) for name, n in earlier.items()}
        counts |= {name: (earlier.get(name, 0) + 1) * told[name] for name in told}
        return {name: min(n, TURNED_WINDOWS) for name, n in counts.items() if n}

    def _check(self, spectrum: Spectrum, shifts: np.ndarray) -> Iterator[tuple[str, bool]]:
        """Each channel of which this window can tell, and whether it is turned."""
        names = [channel.name for channel in spectrum.channels]
        for pair, modes in self._pairs.items():
            if not set(pair) <= set(names):
                continue
            both = spectrum.coefficients[:, [names.index(name) for name in pair]]
            turns: tuple[list[complex], list[complex]] = [], []
            for track, was in modes:
                hz = self._reference.tracks[track].frequency_hz * math.exp(shifts[track])
                centre, half = round(hz / BIN_HZ), max(round(_BAND * hz / BIN_HZ), 2)
                below, band, above = (
                    both[max(at - half, 0) : max(at + half + 1, 0)]
                    for at in (centre - 4 * half, centre, centre + 4 * half)
                )
                flank = min(np.vdot(side, side).real for side in (below, above))
                if np.vdot(band, band).real > 4 * flank > 0:
                    turns[was.real > 0].append(_line(band.conj().T @ band) * abs(was) / was)
            # Both directions must agree: one that only calms hears the other too.
            x, y = (sum(some) / max(len(some), 1) for some in turns)
            if (x * y.conjugate()).real > _POLARISED**2:
                yield from ((name, abs(cmath.phase(x + y)) > 2 * _LEAST_TURN_RAD) for name in pair)
