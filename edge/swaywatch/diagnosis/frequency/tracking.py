"""How far each of the baseline's modes has moved in one window.

Each mode has a matched wavelet, cut from the baseline's log spectrum on a log-frequency grid.
The wavelet has no mean and no slope, so gain, amplitude and the colour of the excitation do not
move it, and the logarithm keeps what is left of a tone from outweighing the mode.

Each mode is sought near its last place. When one is not there, a view's modes are matched as a set.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.frequency.reference import ModeTrack, ReferenceModes, summed
from swaywatch.dsp.peaks import GRID_HZ, GRID_STEP, find_peaks, log_power, on_grid, signal_to_noise
from swaywatch.dsp.spectra import BIN_HZ
from swaywatch.dsp.tones import LOWEST_TONE_BIN

FAINTLY_HEARD, HEARD, CLEARLY_HEARD = 0.75, 1.0, 3.0
_EXPECTED_PROMINENCE = float(np.log(9))

_HALF_WIDTH = 0.2  # of a wavelet, in log frequency
_DOWN, _UP = 400, 70  # grid steps searched: from 86% lower to 42% higher
_OWN_RANGE = 16  # grid steps that one mode may stray from the others in its view
_TOGETHER = np.arange(-28, 51)  # grid steps that a view's modes move together, as in a hard frost
_ALIKE = 5  # grid steps within which two modes have moved alike
_POOLED_WINDOWS = 3
_PRESENT_MATCH, _PRESENT_SIGMAS = 0.45, 2.0
_FAR_MATCH, _FAR_SIGMAS, _FAR_COST = 0.55, 3.5, 0.12
_MASKED = 0.04
_PAD = _DOWN + 200
_SHIFTS = np.arange(-_DOWN, _UP + 1)


@dataclass(frozen=True, slots=True)
class Reading:
    """By track: the log frequency less the baseline's, NaN where the mode was not found.

    `missing` marks the modes that the excitation should have shown. A window is `strange` when
    a view's modes fit it better in other places than those of a minute ago.
    """

    shifts: np.ndarray
    missing: np.ndarray
    signal_to_noise: float
    strange: bool


def _smoothed(logs: np.ndarray, windows: int) -> np.ndarray:
    """A short baseline is rough, and every ripple in a wavelet adds scatter to its readings."""
    blurred = np.convolve(np.pad(logs, 2, "edge"), np.array([1, 3, 4, 3, 1]) / 12, "valid")
    # The lowest modes are only a bin or two wide.
    share = np.minimum(np.arange(len(logs)) / 60, 1) / (1 + windows / 200)
    return np.asarray(logs + share * (blurred - logs))


def _padded(curve: np.ndarray) -> np.ndarray:
    padded = np.empty(len(curve) + 2 * _PAD)
    padded[:_PAD], padded[_PAD:-_PAD], padded[-_PAD:] = curve[0], curve, curve[-1]
    return padded


class _Wavelet:
    """One mode's matched filter. Its response is 1 on the baseline, at no shift."""

    def __init__(self, template: np.ndarray, track: ModeTrack) -> None:
        self.centre = _PAD + round(np.log(track.frequency_hz / GRID_HZ[0]) / GRID_STEP)
        bins_a_step = track.frequency_hz * GRID_STEP / BIN_HZ
        half = min(round(max(_HALF_WIDTH / GRID_STEP, 6 / bins_a_step)), 120)
        self._span = slice(self.centre - half - _DOWN, self.centre + half + _UP + 1)
        position = np.linspace(-1, 1, 2 * half + 1)
        fade = 1 - position**4
        shape = template[self.centre - half : self.centre + half + 1]
        line = np.polyval(np.polyfit(position, shape, 1, w=np.sqrt(fade)), position)
        weights = fade * (shape - line)
        # A neighbouring mode at the edge tilts the response, and would draw its peak aside.
        slope = np.gradient(template)[self.centre - half : self.centre + half + 1]
        slope = slope - np.polyval(np.polyfit(position, slope, 1, w=np.sqrt(fade)), position)
        weights -= fade * slope * (weights @ slope) / (fade * slope @ slope + 1e-12)
        self._weights = weights / max(weights @ shape, 1e-9)
        self.noise = 1.28 * float(np.linalg.norm(self._weights)) / np.sqrt(bins_a_step)
        self.range = min(max(_OWN_RANGE, round(2 / bins_a_step)), 2 * _OWN_RANGE)
        self.present_above = max(_PRESENT_MATCH, _PRESENT_SIGMAS * self.noise)
        self.hz = track.frequency_hz
        # Where the baseline's other peaks answer too, a response is no sign of a move.
        self.familiar = (self.response(template) > _PRESENT_MATCH / 2) & (abs(_SHIFTS) > self.range)
        self._top = slice(self.centre - 4, self.centre + 5)
        self._level = float(template[self._top].sum())

    def response(self, curve: np.ndarray) -> np.ndarray:
        return np.correlate(curve[self._span], self._weights)

    def near(self, response: np.ndarray, place: int) -> np.ndarray:
        return response[_DOWN + place - self.range : _DOWN + place + self.range + 1]

    def peak_near(self, response: np.ndarray, place: int) -> float | None:
        """The mode's shift in grid steps, if it shows near `place`."""
        span = self.near(response, place)
        top = int(span.argmax())
        if not 0 < top < len(span) - 1 or span[top] < self.present_above:
            return None
        before, after = (b - a for a, b in pairwise(span[top - 1 : top + 2].tolist()))
        return float(place - self.range + top + (before + after) / (2 * (before - after) + 1e-12))

    def is_new(self, at: int, place: int, were_hz: list[float]) -> bool:
        """Whether no peak lay at this shift, of the baseline or of the modes a minute ago."""
        hz, index = self.hz * math.exp(at * GRID_STEP), at + _DOWN
        # A peak at the edge of a mode's range is that mode's own scatter.
        reach = (self.range + _ALIKE) * GRID_STEP
        if min(abs(math.log(hz / other)) for other in were_hz) <= reach:
            return False
        return (
            abs(at) <= self.range
            or not self.familiar.take([index, index - place], mode="clip").any()
        )

    def candidates(
        self, response: np.ndarray, place: int, windows: int, sigmas: float
    ) -> Iterator[tuple[int, float]]:
        """Each shift at which the mode may lie, and what it would add to a match.

        Far from `place` takes far more evidence, and damage raises no mode.
        """
        inner = response[1:-1]
        tops = (inner > _PRESENT_MATCH) & (inner > response[:-2]) & (inner >= response[2:])
        for index in (tops.nonzero()[0] + 1).tolist():
            at, match = index - _DOWN, float(response[index])
            noise = self.noise * math.exp(-at * GRID_STEP / 2) / windows**0.5
            far = abs(at - place) > self.range
            if not far or (match > max(_FAR_MATCH, sigmas * noise) and at <= self.range):
                yield at, min(match, 1) - _FAR_COST * (2 + far + abs(at - place) / _DOWN)

    def loudness(self, curve: np.ndarray, steps: int) -> float:
        """The log power at the mode's top, less the baseline's."""
        top = curve[self._top.start + steps : self._top.stop + steps].tolist()
        return float(sum(top) - self._level) / len(top)


def _uneven(path: list[int | None], at: int) -> float:
    """What it costs a match that a mode has fallen further than the one below it."""
    lower = [shift for shift in path if shift is not None]
    return _FAR_COST * max(lower[-1] - at, 0) / _OWN_RANGE if lower else 0.0


class _ViewTracker:
    """One view's modes. Pooling a few windows keeps a chance bump from passing for a mode."""

    def __init__(self, wavelets: dict[int, _Wavelet], prominences: list[float]) -> None:
        self.tracks, self._wavelets = list(wavelets), list(wavelets.values())
        self._prominences = np.array(prominences)
        self.lately: deque[np.ndarray] = deque(maxlen=_POOLED_WINDOWS)
        self._heard: deque[float] = deque(maxlen=_POOLED_WINDOWS)
        self._common = 0
        far = abs(_SHIFTS) > -_TOGETHER[0]
        self._trust = np.array([1 - (wavelet.familiar & far) / 2 for wavelet in self._wavelets])

    def read(
        self, power: np.ndarray, places: list[int], machines_hz: Sequence[float], faintest: float
    ) -> Reading:
        """Changes `places`, in grid steps by track, when the modes have moved far."""
        wavelets, logs = self._wavelets, log_power(power)
        curve = _padded(np.log(on_grid(np.exp(logs), GRID_STEP, 2.0)))
        responses = np.array([wavelet.response(curve) for wavelet in wavelets])
        # A mode that is unmistakably in its place settles the matter at less cost.
        there = zip(wavelets, responses, self._centres(places), strict=True)
        sure = any(response[_DOWN + at] > max(0.7, 6 * w.noise) for w, response, at in there)
        heard = CLEARLY_HEARD if sure else signal_to_noise(logs)
        self._heard.append(heard)
        shifts, unfound = np.full(len(wavelets), np.nan), np.zeros(len(wavelets), bool)
        if heard < faintest or max(self._heard) < min(HEARD, 2 * faintest):
            return Reading(shifts, unfound, heard, False)
        self.lately.append(responses)
        pooled = np.add.reduce(self.lately) / len(self.lately)
        capped = np.minimum(pooled, 1 + pooled / 10) * self._trust
        shown = zip(capped, self.tracks, strict=True)
        together = sum(row.take(_DOWN + places[i] + _TOGETHER, mode="clip") for row, i in shown)
        # Frost takes an hour. What leaps up within a minute is a neighbour that has grown louder.
        leap = (self._common + _OWN_RANGE < _TOGETHER) * _PRESENT_MATCH
        self._common = int(_TOGETHER[np.argmax(together - leap)])

        centres, strange = self._centres(places), False
        steps = list(map(_Wavelet.peak_near, wavelets, responses, centres))
        unfit = steps[0] is None or 2 * steps.count(None) >= len(steps)
        # The fewer windows that show a change, the sooner it is known.
        for count in range(len(self.lately), 0, -1) if unfit else ():
            recent = np.add.reduce(list(self.lately)[-count:]) / count
            moved, suspected = self._match(recent, centres, count, machines_hz)
            if count == 1 and (moved or suspected):
                return Reading(shifts, unfound, heard, True)
            if moved:
                for i, place in zip(self.tracks, moved, strict=True):
                    places[i] = place
                self._common, strange, pooled = 0, True, recent
                centres = self._centres(places)
                steps = list(map(_Wavelet.peak_near, wavelets, responses, centres))
                break

        loudness = []
        for rank, (wavelet, step) in enumerate(zip(wavelets, steps, strict=True)):
            # A machine that runs on top of a mode takes much of it along when it is subtracted.
            hz = wavelet.hz * math.exp(centres[rank] * GRID_STEP)
            under = any(abs(other - hz) < _MASKED * hz + BIN_HZ for other in machines_hz)
            if under and (step is None or len(wavelets) > 2):
                continue
            lately = wavelet.near(pooled[rank], centres[rank]).max()
            if step is not None and lately > _PRESENT_MATCH:
                shifts[rank] = step * GRID_STEP
                loudness.append(wavelet.loudness(curve, round(step)))
            unfound[rank] = step is None and lately < _PRESENT_MATCH
        # The quieter of the modes that are heard set what to expect, as excitation has any colour.
        quieter = sorted(loudness)[: (len(loudness) + 1) // 2]
        unknown = 0 if heard >= CLEARLY_HEARD else -np.inf
        expected = self._prominences + (min(np.mean(quieter), 0) if quieter else unknown)
        return Reading(shifts, unfound & (expected > _EXPECTED_PROMINENCE), heard, strange)

    def _centres(self, places: list[int]) -> list[int]:
        return [
            min(max(places[i] + self._common, wavelet.range - _DOWN), _UP - wavelet.range)
            for i, wavelet in zip(self.tracks, self._wavelets, strict=True)
        ]

    def _match(
        self, responses: np.ndarray, centres: list[int], windows: int, machines_hz: Sequence[float]
    ) -> tuple[list[int] | None, bool]:
        """New places, if the modes fit best as a set elsewhere, and whether that is suspected.

        Dynamic programming finds the best fit. A mode may go unheard, and no two share a peak.
        """
        fits: list[tuple[float, float, list[int | None]]] = [(0.0, 0.0, [])]
        for rank, (wavelet, centre) in enumerate(zip(self._wavelets, centres, strict=True)):
            longer = [(gain, hz, [*path, None]) for gain, hz, path in fits]
            sigmas = _FAR_SIGMAS + (rank == 0)  # the lowest may move by itself
            for at, added in wavelet.candidates(responses[rank], centre, windows, sigmas):
                hz = wavelet.hz * math.exp(at * GRID_STEP)
                below = ((gain - _uneven(path, at), path) for gain, was, path in fits if was < hz)
                gain, path = max(below, key=lambda fit: fit[0])
                longer.append(
                    (gain + added, hz * math.exp(_OWN_RANGE * GRID_STEP / 2), [*path, at])
                )
            fits = longer
        path = max(fits, key=lambda fit: fit[0])[2]
        ways = list(zip(path, centres, self._wavelets, strict=True))
        # Only a peak that was not there before shows a move: modes also fade by turns.
        were_hz = [wavelet.hz * math.exp(was * GRID_STEP) for _, was, wavelet in ways]
        moved = [
            at is not None and w.is_new(at, was, [*were_hz, *machines_hz]) for at, was, w in ways
        ]
        # The slowest tones are not subtracted, and one alone would pass for a fallen mode.
        lowest_hz = self._wavelets[0].hz * math.exp((path[0] or 0) * GRID_STEP)
        toneless = lowest_hz > (LOWEST_TONE_BIN + 4) * BIN_HZ or self._common < -_OWN_RANGE / 2
        # No damage halves the lowest mode and leaves the next as it was.
        stayed = [abs(at - was) <= _OWN_RANGE / 2 for at, was, _ in ways[1:] if at is not None]
        alone = bool(stayed) and all(stayed) and lowest_hz < were_hz[0] / 2
        # One new peak says little, unless the lowest mode has left and others fell just as far.
        new = (at + _DOWN for at, is_new in zip(path, moved, strict=True) if is_new and at)
        fellows = (responses[:, max(i - _ALIKE, 0) : i + _ALIKE + 1].max(axis=1) for i in new)
        alike = max((int((top > _FAR_MATCH).sum()) for top in fellows), default=0)
        left = [at is None for at in map(_Wavelet.peak_near, self._wavelets, responses, centres)]
        alike *= left[0]
        by_lowest = moved[0] and (toneless or len(moved) == 1) and not alone
        if not (sum(moved) > 1 or by_lowest or alike > 2):
            return None, alike > 1 or (any(moved) and left[0] and sum(left) > 1)
        found = {rank: at for rank, at in enumerate(path) if at is not None}
        return [int(at) for at in np.interp(range(len(path)), [*found], [*found.values()])], True


class ModeTracker:
    """Follows the reference modes in windows that have these channels and this many bins."""

    def __init__(
        self, reference: ReferenceModes, baseline: Baseline, names: Sequence[str], bins: int
    ) -> None:
        known = [channel.name for channel in baseline.channels]
        self._bins = min(bins, len(baseline.log_power))
        self._mixer = np.zeros((len(reference.views), len(names)), np.float32)
        self._views: dict[int, _ViewTracker] = {}
        for number, view in enumerate(reference.views):
            valid = [name for name in view.names if name in names]
            if not valid:
                continue
            self._mixer[number, [names.index(name) for name in valid]] = 1
            logs = summed(baseline.log_power, [known.index(name) for name in valid])[: self._bins]
            template = _padded(on_grid(_smoothed(logs, baseline.windows), 0.012, 1.5))
            # The channels that are left may not show every mode.
            peaks, wavelets, prominences = find_peaks(logs, baseline.windows), {}, []
            for i, track in enumerate(reference.tracks):
                seen = [p for hz, p in peaks if abs(hz / track.frequency_hz - 1) < 0.03]
                if track.view == number and seen:
                    wavelets[i] = _Wavelet(template, track)
                    prominences.append(max(seen))
            if wavelets:
                self._views[number] = _ViewTracker(wavelets, prominences)
        self.covered = [number in self._views for number in range(len(reference.views))]

    def forget(self) -> None:
        """The last windows no longer say where the modes are."""
        for view in self._views.values():
            view.lately.clear()

    def read(
        self,
        channel_power: np.ndarray,
        places: list[int],
        machines_hz: Sequence[float],
        faintest: float = FAINTLY_HEARD,
    ) -> Reading:
        """Measure one power spectrum, bins by channels. See `_ViewTracker.read`."""
        shifts, missing = np.full(len(places), np.nan, np.float32), np.zeros(len(places), bool)
        power, heard, strange = self._mixer @ channel_power[: self._bins].T, 0.0, False
        for number, view in self._views.items():
            one = view.read(power[number], places, machines_hz, faintest)
            shifts[view.tracks], missing[view.tracks] = one.shifts, one.missing
            heard, strange = max(heard, one.signal_to_noise), strange or one.strange
        return Reading(shifts, missing, heard, strange)
