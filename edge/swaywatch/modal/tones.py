"""Take machines' tones out of cross-spectra, so that they neither hide a mode nor pass for one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from swaywatch.modal.spectra import CELL, CrossSpectra, taper

NARROWEST_MODE = 0.004
MOST_TONES = 100


@cache
def _leakage() -> tuple[np.ndarray, np.ndarray]:
    steps = 8
    power = np.abs(np.fft.rfft(taper(512).astype(float), 512 * steps)[: 128 * steps]) ** 2
    power += 0.3 * np.maximum.accumulate(power[::-1])[::-1]
    return np.arange(len(power)) / steps, power / power[0]


def leak(bins: np.ndarray) -> np.ndarray:
    """The share of a pure tone's power that shows so many bins away, without the nulls."""
    return np.asarray(np.interp(bins, *_leakage(), right=0.0))


def sharp_lines(spectra: CrossSpectra) -> list[float]:
    """The frequencies of the lines that are far sharper than any mode, strongest first."""
    hertz, power = spectra.frequency_hz, spectra.diagonal.sum(axis=1)
    tops = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])) + 1
    near_hz = np.maximum(4 * spectra.resolution_hz, 2.5 * CELL * hertz[tops])
    edges = np.searchsorted(hertz, hertz[tops] + near_hz * np.array([[-2], [-0.99], [0.99], [2]]))
    sums = np.add.reduceat(np.append(power, 0), edges.T.ravel()).reshape(-1, 4).T[::2]
    cells = edges[1::2] - edges[::2]
    beside = np.where(cells > 0, sums / np.maximum(cells, 1), np.inf).max(axis=0, initial=0)
    width_hz = np.maximum(NARROWEST_MODE * hertz[tops], 0.3 * spectra.resolution_hz)
    chance = 2 + 8 / np.sqrt(np.maximum(spectra.counts[tops], 1))
    sharp = np.flatnonzero(power[tops] > chance * beside * (1 + (1.4 * near_hz / width_hz) ** 2))
    found: list[float] = []
    for one in sharp[np.argsort(-power[tops[sharp]])][:MOST_TONES]:
        if all(abs(hertz[tops[one]] - other) > near_hz[one] for other in found):
            found.append(float(hertz[tops[one]]))
    return found


def without_tones(spectra: CrossSpectra, tones_hz: Sequence[float]) -> CrossSpectra:
    """The cells that a tone leaks into count for nothing, and are filled from those beside."""
    if not len(tones_hz):
        return spectra
    hertz, power = spectra.frequency_hz, spectra.diagonal.sum(axis=1)
    counts, matrices = spectra.counts.copy(), spectra.matrices.copy()
    for tone_hz in tones_hz:
        near_hz = max(2.2 * spectra.resolution_hz, 2.2 * CELL * tone_hz)
        away_hz = np.abs(hertz - tone_hz)
        if (core := away_hz < near_hz).any():
            bins = np.maximum(away_hz - CELL * tone_hz, 0) / spectra.resolution_hz
            around = np.median(power[away_hz < 12 * near_hz])
            counts[core | (power[core].max() * leak(bins - 0.5) > 0.2 * around)] = 0.0
    if not counts.any():
        return replace(spectra, counts=counts)
    for low, high in np.flatnonzero(np.diff(counts == 0, prepend=False, append=False)).reshape(
        -1, 2
    ):
        beside = slice(max(2 * low - high, 0), 2 * high - low)
        matrices[low:high] = matrices[beside][counts[beside] > 0].mean(axis=0)
    return replace(spectra, counts=counts, matrices=matrices)
