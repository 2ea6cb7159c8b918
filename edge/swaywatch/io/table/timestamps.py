"""Turn rows with time stamps into evenly spaced chunks, keeping the gaps.

Stamps jitter, are rounded, or come in bursts, while the sensor behind them samples evenly.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.reader import MIN_VIBRATION_RATE_HZ, Chunk

RARE_QUANTILE = 0.995
ENOUGH_ROWS = 400
CATCH_UP_ROWS = 32


def rate_of(times_s: np.ndarray) -> float | None:
    """The sample rate, from the longest run without a gap; None when time does not advance."""
    steps = np.diff(times_s)
    if not (steps > 0).any():
        return None
    edges = np.r_[0, np.flatnonzero(np.abs(steps) > _longest_step(steps)) + 1, len(times_s)]
    longest = int(np.argmax(np.diff(edges)))
    run = times_s[edges[longest] : edges[longest + 1]]
    # Where stamps repeat, only the row at which one changes has its true time.
    rows = np.flatnonzero(np.diff(run)) + 1
    if len(rows) < 2:
        return 1 / float(np.median(steps[steps > 0]))
    slope, first = np.polyfit(rows, run[rows] - run[0], 1)
    if slope <= 0:
        return None
    scatter = np.std(run[rows] - run[0] - first - slope * rows)
    doubt = max(2 * scatter / (slope * len(run)), 1e-7)
    # Of the rates that fit, the roundest is the one that the instrument was set to.
    for digits in range(1, 8):
        for rate_hz in (float(f"{1 / slope:.{digits}g}"), 1 / float(f"{slope:.{digits}g}")):
            if abs(rate_hz * slope - 1) <= min(doubt, 2e-3):
                return rate_hz
    return float(1 / slope)


def _longest_step(steps: np.ndarray) -> float:
    """The longest step between stamps that is usual in this file, and so no gap."""
    if len(steps) and (longest := float(steps.max())) < 1.001 * steps.min():
        return 1.5 * longest  # even stamps, which are the commonest, need no sorting
    forward = steps[steps > 0]
    if len(forward) == 0:
        return np.inf
    low, usual, high, rare = np.quantile(forward, (0.1, 0.5, 0.9, RARE_QUANTILE), method="lower")
    limit = high + max(usual / 2, 2 * (high - low))
    return float(max(limit, 1.5 * rare) if len(forward) >= ENOUGH_ROWS else limit)


class Timestamps:
    """Consecutive chunks join exactly, and keep `rate_hz` for as long as the stamps agree."""

    def __init__(self, rate_hz: float, place: str) -> None:
        self._rate_hz = rate_hz
        self._place = place
        self._last_stamp_s: float | None = None
        self._end_s = 0.0
        self._limit_s = 1.5 / rate_hz
        self._rows = 0

    def chunks(self, times_s: np.ndarray, samples: np.ndarray, done: float) -> Iterator[Chunk]:
        if len(times_s) == 0:
            return
        before_s = times_s[0] if self._last_stamp_s is None else self._last_stamp_s
        steps = np.diff(times_s, prepend=before_s)
        if len(steps) >= ENOUGH_ROWS or self._last_stamp_s is None:
            self._limit_s = max(_longest_step(steps), 1.5 / self._rate_hz)
        self._refuse_reversal(steps)

        if self._rate_hz < MIN_VIBRATION_RATE_HZ and not self._is_even(steps):
            for row, time_s in enumerate(times_s):
                yield Chunk(float(time_s), self._rate_hz, samples[row : row + 1], done)
        else:
            gaps = {int(row) for row in np.flatnonzero(steps > self._limit_s)}
            gaps = {row for row in gaps if self._stays_late(times_s, row, before_s)}
            for first, last in pairwise(sorted({0, *gaps, len(times_s)})):
                fresh = self._last_stamp_s is None or self._rate_hz < MIN_VIBRATION_RATE_HZ
                if first in gaps or (first == 0 and fresh):
                    self._end_s = max(float(times_s[first]), 0.0 if fresh else self._end_s)
                yield self._even(times_s[first:last], samples[first:last], done)
        self._last_stamp_s = float(times_s[-1])
        self._rows += len(times_s)

    def _is_even(self, steps: np.ndarray) -> bool:
        return bool(np.allclose(steps[1:] * self._rate_hz, 1, atol=1e-3))

    def _refuse_reversal(self, steps: np.ndarray) -> None:
        backward = np.flatnonzero(steps < -self._limit_s / 2 - 1 / MIN_VIBRATION_RATE_HZ)
        if len(backward):
            row = int(backward[0])
            raise InputError(
                f"{self._place}: the time goes back by {-steps[row]:.6g} s at data row "
                f"{self._rows + row + 1}. Sort the rows by time, write local times with their UTC "
                "offset, or split the file there. If each sensor has rows of its own, name the "
                "column that tells them apart: --layout by=COLUMN. If it is no clock, give --rate "
                "and --layout time=none."
            )

    def _stays_late(self, times_s: np.ndarray, row: int, before_s: float) -> bool:
        """A stamp that is late while the next ones catch up hides no lost sample."""
        after = times_s[row : row + CATCH_UP_ROWS]
        expected = (times_s[row - 1] if row else before_s) + np.arange(len(after)) / self._rate_hz
        return bool((after - expected).min() > 1.5 / self._rate_hz)

    def _even(self, times_s: np.ndarray, samples: np.ndarray, done: float) -> Chunk:
        count, start_s, rate_hz = len(times_s), self._end_s, self._rate_hz
        late_s = times_s - np.arange(count, dtype=float) * (1 / rate_hz)
        late_s -= start_s
        if -self._limit_s / 2 < late_s.min() <= late_s.max() < self._limit_s / 2:
            self._end_s = start_s + count / rate_hz
            return Chunk(start_s, rate_hz, samples, done)
        drift_s = float(np.median(late_s[-CATCH_UP_ROWS:]))
        if count >= ENOUGH_ROWS and abs(drift_s) > self._limit_s:
            rate_hz = count / max(count / rate_hz + drift_s, count / rate_hz / 10)
        grid_s = start_s + np.arange(count) / rate_hz
        if np.abs(times_s - grid_s).mean() > self._limit_s / 2 and (np.diff(times_s) > 0).all():
            # The rows themselves are uneven, as when a phone drops some.
            samples = np.column_stack([np.interp(grid_s, times_s, one) for one in samples.T])
        self._end_s = start_s + count / rate_hz
        return Chunk(start_s, rate_hz, samples, done)
