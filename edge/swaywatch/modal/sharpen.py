"""Sharpen the lowest frequencies of a record of only a few hundred cycles.

A fit to one peak must guess the slope of the forces under it. One state-space model of all modes in
the time domain (covariance-driven SSI, as in pyOMA2's functions/ssi.py) need not, and gains most
when the ground drives them all. The two err differently, so both count.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from swaywatch.modal.mode import ModeEstimate
from swaywatch.modal.segments import SurveySegment

ROUGH = 0.006  # a relative error under this needs no sharpening
SHARPENED_RATIO = 2.5
SAMPLES_A_CYCLE = 170
BLOCK_ROWS = 20
ORDERS = range(12, 41, 4)
MOST_DIMENSIONS = 8
AGREEMENT_ERRORS = 2.5
SHARE = 0.7


def sharpen(modes: Sequence[ModeEstimate], segment: SurveySegment) -> list[ModeEstimate]:
    """`segment` is the whole recording in which `modes` were found."""
    sure = [one for one in modes if one.evidence >= 1]
    first = min(sure, key=lambda one: one.frequency_hz, default=None)
    if first is None or first.error_hz < ROUGH * first.frequency_hz:
        return list(modes)
    models = _poles(segment, first.frequency_hz)

    def sharpened(mode: ModeEstimate) -> ModeEstimate:
        others_hz = np.array([one.frequency_hz for one in sure if one.distance(mode) > 0.5])
        found_hz = []
        for poles in models:
            hertz, damping = np.abs(poles) / (2 * np.pi), -poles.real / np.abs(poles)
            off_hz = np.abs(hertz - mode.frequency_hz)
            own = off_hz < np.abs(hertz[:, None] - others_hz).min(axis=1, initial=np.inf)
            own &= off_hz < (mode.width + 0.01) * mode.frequency_hz
            own &= (damping > mode.damping / 3) & (damping < 3 * mode.damping)
            found_hz += [hertz[own].mean()] if own.any() else []
        if 2 * len(found_hz) <= len(models):
            return mode
        change_hz = float(np.median(found_hz)) - mode.frequency_hz
        agrees = abs(change_hz) < AGREEMENT_ERRORS * mode.error_hz
        return replace(mode, frequency_hz=mode.frequency_hz + SHARE * change_hz * agrees)

    highest_hz = SHARPENED_RATIO * first.frequency_hz
    return [sharpened(one) if one.frequency_hz < highest_hz else one for one in modes]


def _poles(segment: SurveySegment, first_hz: float) -> list[np.ndarray]:
    """For each model order, the continuous-time poles of positive frequency."""
    motion = segment.samples[np.ptp(segment.samples, axis=1) > 0].T.astype(float)
    trends = np.linalg.qr(np.vander(np.linspace(-1, 1, len(motion)), 3))[0]
    motion -= trends @ (trends.T @ motion)
    motion = motion @ np.linalg.eigh(motion.T @ motion)[1][:, -MOST_DIMENSIONS:]
    rate_hz = min(SAMPLES_A_CYCLE * first_hz, segment.rate_hz)
    motion = soxr.resample(motion / motion.std(), segment.rate_hz, rate_hz)[8:-8]
    width = motion.shape[1]
    half = BLOCK_ROWS * width
    if len(motion) < 8 * max(half, 2 * BLOCK_ROWS):
        return []
    spans = sliding_window_view(motion, (2 * BLOCK_ROWS, width))[:, 0]
    hankel = np.zeros((half, half))
    for row in range(0, len(spans), 2000):
        flat = spans[row : row + 2000].reshape(-1, 2 * half)
        hankel += flat[:, half:].T @ flat[:, :half]
    states = np.linalg.svd(hankel)[0]
    found = []
    for order in (order for order in ORDERS if order < half - width):
        roots = np.linalg.eigvals(
            np.linalg.lstsq(states[:-width, :order], states[width:, :order])[0]
        )
        found.append(np.log(roots[roots.imag > 0].astype(complex)) * rate_hz)
    return found
