"""Free decays, as after a pluck, a blow, or a shaker that stops.

A decay is no random vibration: it is a sum of damped sinusoids, which least squares give far more
exactly than a spectrum does. They are fitted one by one, each where most is still unexplained.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from swaywatch.modal.mode import ModeEstimate, real_shape, unit_shapes
from swaywatch.modal.segments import SurveySegment

BLOCK_S = 0.125
ENVELOPE_BLOCKS = 16
# Ratios of amplitudes.
ABOVE_QUIET = 10.0
NEXT_BLOW = 3.0
LEAST_FALL = 1.5
MOST_BURSTS = 12
MOST_FITS = 24
SHORTEST_QUIET_S = 10.0
MOST_MODES = 6
MOST_SAMPLES = 20_000
MOST_DAMPING = 0.25
HIGHEST_SHARE_OF_RATE = 0.4  # above it, an anti-alias filter rings
PEAK_POWER = 40.0
WEAKEST = 1e-4
MOST_UNEXPLAINED = 0.15


class DecayFinder:
    """Takes the decays out of a recording, and keeps each one's `samples` and `modes`."""

    def __init__(self) -> None:
        self.samples: list[SurveySegment] = []
        self.modes: list[list[ModeEstimate]] = []
        self._fits = 0

    def quiet(self, segments: Iterable[SurveySegment]) -> Iterator[SurveySegment]:
        """What is left between the decays."""
        for segment in segments:
            count = segment.samples.shape[1]
            edges = [0, *self._decays(segment), count]
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                if stop - start >= min(max(SHORTEST_QUIET_S * segment.rate_hz, 64), count):
                    yield replace(segment, samples=segment.samples[:, start:stop])

    def _decays(self, segment: SurveySegment) -> Iterator[int]:
        """The samples at which each decay's cause begins, and at which it has died away."""
        samples = segment.samples
        if self._fits >= MOST_FITS:
            return
        size = max(min(round(BLOCK_S * segment.rate_hz), samples.shape[1] // 160), 1)
        envelope = _envelope(samples, size)
        for before, top, end in _bursts(envelope):
            stop, run = (end + ENVELOPE_BLOCKS - 1) * size, envelope[top:end]
            # What shook it may have gone on after the highest moment, so later starts are tried.
            for share in (0.9, 0.5, 0.25):
                start = top + int(np.flatnonzero(run >= share * run[0])[-1])
                if (fall := envelope[start] / run.min()) < LEAST_FALL or self._fits >= MOST_FITS:
                    break
                self._fits += 1
                free = samples[:, start * size : stop]
                swing = np.abs(free[:, : 2 * size] - np.median(free, axis=1, keepdims=True))
                free = free[:, swing.max(axis=0).argmax() + 1 :][:, :MOST_SAMPLES]
                # Random vibration also dies down after its highest moments, but not far or cleanly.
                tolerance = min(fall**2 / 300, MOST_UNEXPLAINED)
                if modes := _modes(free.T.astype(float), segment.rate_hz, tolerance):
                    self.samples.append(replace(segment, samples=free.copy()))
                    self.modes.append(modes)
                    yield from (before * size, stop)
                    break


def _bursts(envelope: np.ndarray) -> list[tuple[int, int, int]]:
    """The first, highest and last block of each burst. None unless they are most of the motion."""
    left, bursts = envelope.copy(), list[tuple[int, int, int]]()
    while len(bursts) < MOST_BURSTS and left.max(initial=0) > 0:
        top = int(left.argmax())
        before = top + 1 - _reach(envelope[top::-1], left[top::-1] == 0)
        end = top + _reach(envelope[top:], left[top:] == 0)
        fills = end - top > len(envelope) / 2 and envelope[top] > LEAST_FALL
        if not (fills or envelope[top] > max(ABOVE_QUIET, envelope.max() / 30)):
            break
        left[before:end] = 0
        bursts.append((before, top, end))
    return sorted(bursts) if (left**2).sum() < (envelope**2).sum() / 2 else []


def _envelope(samples: np.ndarray, size: int) -> np.ndarray:
    """From each block on, the swing over the next two seconds, as a multiple of the quiet one."""
    if samples.shape[1] < 2 * size * ENVELOPE_BLOCKS:
        return np.empty(0)
    both = np.concatenate((samples, -samples))
    highest = np.maximum.reduceat(both, np.arange(0, both.shape[1], size), axis=1)
    for doubling in range(ENVELOPE_BLOCKS.bit_length() - 1):
        highest = np.maximum(highest[:, : -(2**doubling)], highest[:, 2**doubling :])
    swing = (highest[: len(samples)] + highest[len(samples) :]).astype(float)
    quiet = np.maximum(np.quantile(swing[:, ::4], 0.1, axis=1), 1e-3 * swing.max(axis=1) + 1e-30)
    return np.asarray((swing / quiet[:, None]).max(axis=0))


def _reach(run: np.ndarray, taken: np.ndarray) -> int:
    """How many blocks, from its top, a burst lasts before it has died away or another comes."""
    lowest = np.minimum.accumulate(run)
    another = taken | (run > NEXT_BLOW * lowest)
    calm = int(np.append(lowest < min(2, run[0] ** 0.3), True).argmax())
    return min(int(np.append(another[1:], True).argmax()), calm + calm // 2) + 1


def _modes(motion: np.ndarray, rate_hz: float, tolerance: float) -> list[ModeEstimate]:
    """The modes of one decay, samples by channels. None unless they explain its main peak."""
    count = len(motion)
    if count < 32:
        return []
    times = np.arange(count) / count  # so a pole is in radians over the whole decay
    drift = np.vander(times, 3)
    noise = np.diff(motion[count // 2 :], axis=0).std(axis=0)
    noise = np.maximum(noise, 1e-3 * motion.std(axis=0) + 1e-30)
    motion = motion / noise

    def solved(poles: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        waves = np.exp(times[:, None] * poles)
        basis = np.column_stack((waves.view(float), drift))
        weights = np.linalg.lstsq(basis.T @ basis, basis.T @ target)[0]
        return waves, weights[:-3:2] - 1j * weights[1:-3:2], target - basis @ weights

    def refined(poles: np.ndarray) -> np.ndarray:
        from scipy.optimize import least_squares  # slow to import, and seldom needed

        main = motion @ np.linalg.eigh(np.atleast_2d(np.cov(motion.T)))[1][:, -len(poles) - 1 :]
        limits = np.tile([[-count, 0], [1, np.pi * count]], len(poles))
        best = least_squares(
            lambda trial: solved(trial.view(complex), main)[2].ravel(),
            poles.view(float),
            bounds=limits,
            ftol=1e-5,
            max_nfev=20,
        )
        return np.asarray(best.x.view(complex))

    poles, open_bins = np.empty(0, complex), np.arange(count // 2 + 1) > 2
    whole = rest = _power(solved(poles, motion)[2])
    for _ in range(MOST_MODES):
        top = int((rest * open_bins).argmax())
        usual = np.median(rest[top // 2 : 2 * top + 20])
        if rest[top] <= max(PEAK_POWER * usual / (1 if len(poles) else 4), WEAKEST * whole.max()):
            break
        half = max((rest[top // 2 : 2 * top] > rest[top] / 2).sum() / 2, 0.3)
        trial = refined(np.append(poles, 2 * np.pi * (-min(half, count / 7) + 1j * (top - 0.01))))
        _, shapes, residual = solved(trial, motion)
        if _repeats(trial, shapes):  # a real mode's frequency shifts a little as it dies down
            open_bins[_near(trial[-1])] = open_bins[max(top - 2, 0) : top + 3] = False
        else:
            poles, rest = trial, _power(residual)

    waves, shapes, residual = solved(poles, motion)
    spectrum = np.abs(np.fft.rfft(residual, axis=0)) ** 2 / count
    modes = []
    for number, (pole, wave, shape) in enumerate(zip(poles, waves.T, shapes, strict=True)):
        near, damping = _near(pole), -pole.real / abs(pole)
        unexplained = rest[near].sum() / _power(np.outer(wave, shape).real)[near].sum()
        dies = -pole.real > np.log(LEAST_FALL) and damping < MOST_DAMPING
        dies &= pole.imag < 2 * np.pi * HIGHEST_SHARE_OF_RATE * count
        if not dies or unexplained > (MOST_UNEXPLAINED / 2 if number else tolerance):
            if number:
                continue
            return []
        # The noise that counts is that near the mode, and may be the same in every channel.
        variances, energy = spectrum[near].mean(axis=0), np.abs(wave) ** 2
        spread = energy @ (times - energy @ times / energy.sum()) ** 2
        along = np.abs(np.fft.rfft(residual @ shape.real, axis=0)[near]) ** 2 / count
        along += np.abs(np.fft.rfft(residual @ shape.imag, axis=0)[near]) ** 2 / count
        error = float(np.sqrt(2 * along.mean() / spread)) / float(np.vdot(shape, shape).real)
        errors = 2 * np.sqrt(variances / energy.sum())
        hertz = rate_hz / count / (2 * np.pi)
        modes.append(
            ModeEstimate(
                float(abs(pole) * hertz),
                error * hertz,
                float(damping),
                error / float(-pole.real),
                unit_shapes(real_shape(shape * noise, errors * noise, noise)[:, None]),
                float(max(damping, 2 / abs(pole))),
                evidence=float(min(1 / unexplained, 100)),
                prominence=float(min(1 / unexplained, 100)),
                origin="decay",
            )
        )
    return modes


def _power(motion: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(np.fft.rfft(motion, axis=0)) ** 2).sum(axis=1))


def _near(pole: complex) -> slice:
    """The bins that hold most of a pole's energy."""
    middle, reach = pole.imag / (2 * np.pi), max(-4 * pole.real / (2 * np.pi), 6)
    return slice(max(round(middle - reach), 0), round(middle + reach) + 1)


def _repeats(poles: np.ndarray, shapes: np.ndarray) -> bool:
    """Whether the last pole is part of an earlier one's peak, with the same shape."""
    reach = np.maximum(-1.5 * (poles[:-1].real + poles[-1].real), 0.015 * poles[-1].imag)
    near = np.abs(poles[:-1].imag - poles[-1].imag) < reach
    units = shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-200)
    return bool((near & (np.abs(units[:-1] @ units[-1].conj()) ** 2 > 0.9)).any())
