"""Cross-spectra of a recording, averaged a segment at a time, in memory that does not grow.

This is Welch's method (see scipy.signal.csd) without overlap, with less weight on loud segments.
Above the lowest frequencies, neighbouring bins are pooled in cells of about equal relative width.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

USABLE_SHARE_OF_RATE = 0.46
CELLS_AN_OCTAVE = 384
CELL = 0.002  # about the relative width that this gives
TAPER = 0.2
MOST_DIMENSIONS = 16
MOST_PARTS = 10
KNOCK_POWER = 30.0
MOST_KNOCKED = 0.05
# The FFT is several times slower at other lengths.
_FAST_SIZES = np.unique(
    [2**a * 3**b * 5**c * 7**d for a, b, c, d in np.ndindex(24, 6, 5, 2)],
)


@dataclass(frozen=True)
class CrossSpectra:
    """Hermitian matrices, cells by dimensions by dimensions, with the channels at one level.

    `counts` is the number of independent values behind each cell.
    `basis` (channels by dimensions) turns a direction here into a shape over the channels.
    """

    frequency_hz: np.ndarray
    matrices: np.ndarray
    counts: np.ndarray
    basis: np.ndarray
    resolution_hz: float

    @cached_property
    def x(self) -> np.ndarray:
        """ln(frequency): on this axis, a mode's half-width is its damping ratio."""
        return np.asarray(np.log(self.frequency_hz))

    @cached_property
    def diagonal(self) -> np.ndarray:
        return np.ascontiguousarray(np.einsum("kii->ki", self.matrices).real)

    @property
    def flat(self) -> np.ndarray:
        """Each matrix as a row of real numbers, which halves the work of weighing them."""
        return self.matrices.reshape(len(self.matrices), -1).view(np.float64)

    def along(self, filters: np.ndarray) -> np.ndarray:
        """The power of combinations of dimensions, one a row: filters by cells."""
        outer = filters[:, :, None] * filters[:, None].conj()
        power = (
            np.ascontiguousarray(outer, complex).reshape(len(filters), -1).view(np.float64)
            @ self.flat.T
        )
        return np.asarray(np.maximum(power, 1e-14 * power.max(axis=1, keepdims=True) + 1e-200))

    def means(self, weights: np.ndarray) -> np.ndarray:
        """A weighted mean matrix for each row of `weights`."""
        weights = weights * self.counts
        sums = weights @ self.flat / np.maximum(weights.sum(axis=1, keepdims=True), 1e-200)
        return np.asarray(sums.view(complex).reshape(-1, *self.matrices.shape[1:]))

    def around(self, centres: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each peak, which cells are under its top, and which are on its flanks."""
        reach = np.maximum(widths, 2 * self.narrowest(centres))
        detuning = np.abs(self.x - centres[:, None]) / reach[:, None]
        return detuning < 1.2, (detuning > 1.8) & (detuning < 4)

    def narrowest(self, centres: np.ndarray) -> np.ndarray:
        """The half-width that a pure tone seems to have."""
        return np.asarray(np.maximum(CELL / 2, 0.35 * self.resolution_hz * np.exp(-centres)))


@lru_cache(maxsize=2)
def taper(length: int) -> np.ndarray:
    """A tapered cosine window, as scipy.signal.windows.tukey describes."""
    edge = (np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5) / length
    return np.asarray(np.sin((np.pi / 2 * np.minimum(2 * edge / TAPER, 1)).astype(np.float32)) ** 2)


@dataclass(slots=True)
class _Sums:
    """`tallies` has a row each for the weights, the weighted levels and their variances."""

    matrices: np.ndarray
    tallies: np.ndarray
    segments: int = 0

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.matrices + other.matrices,
            self.tallies + other.tallies,
            self.segments + other.segments,
        )


class Averager:
    """Segments may be shorter than `segment_s`, and may differ in rate."""

    def __init__(self, channels: int, rate_hz: float, segment_s: float, lowest_hz: float) -> None:
        self._size = int(_FAST_SIZES[np.searchsorted(_FAST_SIZES, round(segment_s * rate_hz) - 1)])
        self._rate_hz, self._segment_s = rate_hz, self._size / rate_hz
        last = int(USABLE_SHARE_OF_RATE * self._size)
        # Each octave's cells are of one width, so that one product of arrays sums them.
        self._octaves = [(0, min(2 * CELLS_AN_OCTAVE, last), 1)]
        while (low := self._octaves[-1][1]) + (width := 2 * self._octaves[-1][2]) <= last:
            self._octaves.append((low, min(2 * low, last - (last - low) % width), width))
        starts = [np.arange(*octave) for octave in self._octaves]
        self._edges = np.concatenate([*starts, [self._octaves[-1][1]]])
        self._first = int(np.searchsorted(self._edges, max(lowest_hz * self._segment_s - 1, 3)))
        self._basis = np.eye(channels) if channels <= MOST_DIMENSIONS else None
        self._scale, self._presence = np.zeros((2, channels))
        self._levels: deque[float] = deque(maxlen=64)
        self._parts: list[_Sums] = []
        self.knocks = 0

    def add(self, samples: np.ndarray, rate_hz: float, fading: bool = True) -> None:
        """`samples` are finite, channels by time. A constant row is a channel that is absent.

        Without `fading`, neither the ends nor knocks are faded out, as a free decay needs.
        """
        # Differences have no gravity and little drift to leak; the spectrum is restored later.
        steps = np.diff(samples)
        steps -= steps.mean(axis=1, keepdims=True)
        window = np.ones(steps.shape[1], np.float32)
        if fading:
            window *= taper(len(window)) * self._without_knocks(steps, max(round(rate_hz / 2), 1))
        steps *= window
        peak = np.maximum(steps.max(axis=1), -steps.min(axis=1))
        present = peak > 1e-30
        if not present.any():
            return
        # One scale for each channel keeps any unit within the range of single precision.
        self._scale = np.where(self._scale > 0, self._scale, peak * present)
        steps /= np.maximum(np.maximum(self._scale, 1e-6 * peak), 1e-30)[:, None].astype(np.float32)
        size = round(self._segment_s * rate_hz)
        size = self._size if abs(rate_hz / self._rate_hz - 1) < 1e-4 else size
        cells = int(np.searchsorted(self._edges, USABLE_SHARE_OF_RATE * size, "right")) - 1
        if cells <= self._first:
            return
        bins = np.zeros((len(steps), self._edges[-1]), np.complex64)
        bins[:, : self._edges[cells]] = np.fft.rfft(steps, size)[:, : self._edges[cells]]
        if self._basis is None:
            self._basis = _main_directions(bins[:, self._first : self._edges[cells]])
        if len(self._basis) > MOST_DIMENSIONS:
            bins = self._basis.T.astype(np.float32) @ bins

        squares = window.astype(np.float64) ** 2
        widths = np.diff(self._edges)
        gain = 2 * rate_hz * np.sin(np.pi * np.minimum((self._edges[:-1] + widths / 2) / size, 0.5))
        density = 2 * rate_hz / squares.sum() / gain**2 / widths
        matrices = self._products(bins)
        level = float(
            np.median((np.einsum("kii->k", matrices).real * density)[self._first : cells])
        )
        if level == 0:
            return
        # A loud stretch, such as a storm or a tremor, counts no more than a usual one.
        self._levels.append(level)
        weight = window.sum() / rate_hz * min(1.0, 2 * float(np.median(self._levels)) / level)
        independent = squares.sum() ** 2 / (squares @ squares) / size
        counts = widths * np.minimum(independent, self._steadiness(bins[:, : self._edges[cells]]))
        matrices *= (weight * density).astype(np.float32)[:, None, None]
        tallies = np.broadcast_arrays(weight, weight * level, (weight * level) ** 2 / counts)
        self._keep(_Sums(matrices, np.array(tallies) * (np.arange(len(widths)) < cells), 1))
        self._presence += weight * present

    def _products(self, bins: np.ndarray) -> np.ndarray:
        found = []
        for low, high, width in self._octaves:
            cells = bins[:, low:high].reshape(len(bins), -1, width).transpose(1, 0, 2)
            other = cells.conj().transpose(0, 2, 1)
            found.append(cells @ other if width > 1 else cells * other)
        return np.concatenate(found)

    def _keep(self, segment: _Sums) -> None:
        """Parts double in length as the recording goes on, so that their number is bounded."""
        parts = self._parts
        if len(parts) == MOST_PARTS and parts[-1].segments == parts[0].segments:
            parts[:] = [one + other for one, other in zip(parts[::2], parts[1::2], strict=True)]
        if parts and parts[-1].segments < parts[0].segments:
            segment = parts.pop() + segment
        parts.append(segment)

    def _without_knocks(self, steps: np.ndarray, span: int) -> np.ndarray | float:
        """A weight that fades out the rare moments that would drown all the rest."""
        starts = np.arange(0, steps.shape[1], span)
        power = np.add.reduceat(steps**2, starts, axis=1)
        loud = (power > KNOCK_POWER * np.median(power, axis=1, keepdims=True)).any(axis=0)
        if not 0 < loud.mean() <= MOST_KNOCKED:
            return 1.0
        self.knocks += int((np.diff(loud.astype(int), prepend=0) > 0).sum())
        near = np.convolve(loud, np.ones(3), "same") > 0
        ramp = np.interp(np.arange(steps.shape[1]), starts + span / 2, 1.0 - near)
        return np.asarray(np.sin(np.pi / 2 * ramp.astype(np.float32)) ** 2)

    def _steadiness(self, bins: np.ndarray) -> np.ndarray:
        """For each cell, the share of the segment over which the motion near it is spread.

        Neighbouring bins of a burst are alike, and their ripples would pass for peaks.
        """
        shares = np.ones(len(self._edges) - 1)
        low = 0
        while low < bins.shape[1]:
            count = min(max(low, 128), 2048, bins.shape[1])
            start = min(low, bins.shape[1] - count)
            power = np.abs(np.fft.ifft(bins[:, start : start + count])).astype(np.float64) ** 2
            spread = 2 * power.sum(axis=1) ** 2 / np.maximum(count * (power**2).sum(axis=1), 1e-200)
            # Steady noise falls a little short by chance, and loses nothing for it.
            least = spread[spread > 0].min(initial=1)
            shares[np.searchsorted(self._edges, low) :] = least * (1 + 0.35 * least)
            low = max(2 * low, 128)
        return shares

    def spectra(self) -> CrossSpectra | None:
        """None until a segment with some motion was added."""
        return self._spectra(sum(self._parts[1:], self._parts[0])) if self._parts else None

    @property
    def part_count(self) -> int:
        return len(self._parts)

    def parts(self) -> Iterator[CrossSpectra]:
        """The spectra of consecutive parts, each of one or more segments."""
        return map(self._spectra, self._parts)

    def _spectra(self, sums: _Sums) -> CrossSpectra:
        assert self._basis is not None
        used = slice(self._first, np.count_nonzero(sums.tallies[0]))
        weight, share, variance = sums.tallies[:, used]
        hertz = ((self._edges[:-1] + self._edges[1:] - 1) / 2 / self._segment_s)[used]
        # Channels are brought to one level, so that neither units nor a noisy one decide.
        power = np.einsum("kii->ik", sums.matrices[used]).real / weight
        level = np.sqrt(np.median(power, axis=1))
        live = level > 1e-9 * level.max()
        matrices = sums.matrices[used] if live.all() else sums.matrices[used, live][:, :, live]
        matrices = np.ascontiguousarray(matrices, complex)
        reals = matrices.view(np.float64)
        reals *= 1 / np.outer(level[live], level[live].repeat(2))
        reals *= 1 / weight[:, None, None]
        absence = np.sqrt(self._presence.max() / np.maximum(self._presence, 1e-200))
        basis = self._basis[:, live] * np.outer(self._scale * absence, level[live])
        return CrossSpectra(hertz, matrices, share**2 / variance, basis, 1 / self._segment_s)


def _main_directions(bins: np.ndarray) -> np.ndarray:
    """Of very many channels, the combinations that hold the most motion in any band."""
    power = (np.abs(bins).astype(np.float64) ** 2).sum(axis=0)
    scaled = bins / (power**0.25 * np.sqrt(np.arange(1, len(power) + 1)) + 1e-200)
    return np.linalg.eigh((scaled @ scaled.conj().T).real)[1][:, -MOST_DIMENSIONS:]
