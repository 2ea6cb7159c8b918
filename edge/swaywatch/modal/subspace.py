"""Propose modes by stochastic subspace identification (SSI).

This is covariance-driven SSI (as in pyOMA2's functions/ssi.py), weighted by canonical variates, a
band at a time. The covariances are the Fourier transform of the cross-spectra over ln(frequency).
On that axis every mode is a pole of about one width, so small models serve from 0.04 to 80 Hz, and
their cost does not grow with the recording. Many poles are spurious: `peak.py` tests them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from swaywatch.modal.spectra import CrossSpectra

# In ln(frequency): each band answers for its middle, and sees a margin on both sides.
MIDDLE = 0.9
MARGIN = 0.3
SEAM = 0.02
MOST_DIMENSIONS = 5
MOST_ROWS = 50
MOST_ORDER = 24
VALUES_A_ROW = 5
FEWEST_VALUES = 8
FLOOR = 1e-3
WIDEST = 0.2
APART_SHARE = 0.7


@dataclass(frozen=True, slots=True)
class Poles:
    """`centres` are ln(frequency), and `widths` are damping ratios as the spectrum shows them.

    Each row of `filters` is the combination of dimensions that picks a pole out of the spectra.
    """

    centres: np.ndarray
    widths: np.ndarray
    filters: np.ndarray

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.centres[chosen], self.widths[chosen], self.filters[chosen])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.concatenate((self.centres, other.centres)),
            np.concatenate((self.widths, other.widths)),
            np.concatenate((self.filters, other.filters)),
        )


class BandModel:
    """The state-space models, of every order, of one band."""

    def __init__(self, spectra: CrossSpectra, middle: float, cells: slice) -> None:
        self._spectra, self._middle, self._cells = spectra, middle, cells
        self._span = MIDDLE + 2 * MARGIN
        x, power = spectra.x[cells] - middle, spectra.diagonal[cells]
        extent = np.gradient(x)
        values = extent.sum() ** 2 / (extent**2 / np.maximum(spectra.counts[cells], 0.5)).sum()
        rows = int(np.clip(values / VALUES_A_ROW, 6, MOST_ROWS))
        size = min(power.shape[1], MOST_DIMENSIONS, max(rows // 5, 2))
        lags = max(rows // size, 4)

        # The band is bent into a circle, so its slope is taken out and its ends fade.
        level = np.exp(np.log(power + 1e-200).mean(axis=0) / 2)
        total = power @ level**-2 + 1e-200
        logs, offset = np.log(total), x - x.mean()
        trend = np.exp(logs.mean() + offset * (offset @ logs) / (offset @ offset))
        fade = np.sin(np.pi / 2 * np.minimum((self._span / 2 - np.abs(x)) / (0.7 * MARGIN), 1)) ** 2
        weights = extent * fade / trend
        shape = len(level), len(level)
        mean = (weights / np.sqrt(total / trend) @ spectra.flat[cells]).view(complex).reshape(shape)
        self._reduce = np.linalg.eigh(mean / np.outer(level, level))[1][:, -size:] / level[:, None]

        turns = np.cumprod(np.tile(np.exp(2j * np.pi * x / self._span), (2 * lags, 1)), axis=0)
        turns *= weights / turns[0]
        sums = (turns @ spectra.matrices[cells].reshape(len(x), -1)).reshape(-1, *shape)
        covariances = self._reduce.conj().T @ sums @ self._reduce
        # What the fading and the spectrum's ends leave empty is filled with white noise.
        background = max(np.linalg.eigvalsh(covariances[0])[0], 1e-12)
        circle = np.fft.fftfreq(256) * self._span
        filled = np.fft.ifft(1 - np.interp(circle, x, fade, 0, 0))[: 2 * lags]
        covariances += (
            min(background, self._span / len(level)) * filled[:, None, None] * np.eye(size)
        )
        covariances[0] += FLOOR * np.trace(covariances[0]).real / size * np.eye(size)

        both = np.concatenate((covariances[:0:-1].conj().transpose(0, 2, 1), covariances))
        steps = np.arange(2 * lags)
        toeplitz = both[steps[:, None] - steps + 2 * lags - 1].transpose(0, 2, 1, 3)
        half = lags * size
        toeplitz = toeplitz.reshape(2 * half, 2 * half)
        root = np.linalg.cholesky(toeplitz[:half, :half])
        whiten = np.linalg.inv(root)
        hankel = whiten @ toeplitz[half:, :half]
        weighted = hankel @ whiten.conj().T
        squares, vectors = np.linalg.eigh(weighted @ weighted.conj().T)
        self.most_order = min(MOST_ORDER, half - size)
        vectors = vectors[:, ::-1][:, : self.most_order]
        states, whiten = root @ vectors, whiten[:-size, :-size]
        self._outputs, self._inputs = states[:size], vectors.conj().T @ hankel[:, -size:]
        earlier = whiten @ states[:-size]
        self._normal = earlier.conj().T @ earlier + 1e-9 * np.eye(self.most_order)
        self._shifted = earlier.conj().T @ whiten @ states[size:]
        # Chance alone gives canonical correlations up to about this.
        chance = min(3 * half / values, 0.5)
        self.order = min(int((squares > chance).sum()) + 1, self.most_order)
        self.is_empty = squares[-1] < 0.8 * chance

    def poles(self, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The centres, widths and shapes (one a row), and which are in this band's middle.

        A shape's squared length is its pole's share of the variance.
        """
        step = np.linalg.solve(self._normal[:order, :order], self._shifted[:order, :order])
        roots, vectors = np.linalg.eig(step)
        logs = np.log(roots + 1e-200) * self._span / (2 * np.pi)
        centres, x = self._middle + logs.imag, self._spectra.x
        kept = (np.abs(logs.imag) < MIDDLE / 2 + SEAM) & (np.abs(logs.real) < WIDEST)
        kept &= (centres > x[0]) & (centres < x[-1])
        shapes = (self._outputs[:, :order] @ vectors).T
        driven = np.linalg.solve(vectors + 1e-12 * np.eye(order), self._inputs[:order])
        sizes = np.linalg.norm(driven, axis=1) / (np.linalg.norm(shapes, axis=1) + 1e-200)
        return centres, np.abs(logs.real), shapes * np.sqrt(sizes)[:, None], kept

    def proposals(self) -> Poles:
        centres, widths, shapes, kept = self.poles(self.order)
        own = np.maximum(widths[kept], 1.5 * self._spectra.narrowest(centres[kept]))
        near, values = _near(self._spectra, centres[kept], own, self._cells)
        near = self._reduce.conj().T @ near @ self._reduce
        # Where one force drives all modes, as the ground does, a filter could cancel one with
        # another. So the model's modes count too, as if each moved by itself.
        reach = np.maximum(2 * own, 0.02)[:, None] + widths
        shares = reach / (reach**2 + (centres[kept, None] - centres) ** 2)
        apart = (shares[:, None] * shapes.T) @ shapes.conj()
        near = (1 - APART_SHARE) * _unit_trace(near) + APART_SHARE * _unit_trace(apart)
        return Poles(centres[kept], own, _filters(near, values, shapes[kept], self._reduce))


def aimed(
    spectra: CrossSpectra, centres: np.ndarray, widths: np.ndarray, shapes: np.ndarray
) -> Poles:
    """The poles of modes that are known. Their `shapes`, one a row, are over the dimensions."""
    widths = np.maximum(widths, 1.5 * spectra.narrowest(centres))
    near, values = _near(spectra, centres, widths, slice(None))
    return Poles(
        centres, widths, _filters(_unit_trace(near), values, shapes, np.eye(near.shape[1]))
    )


def _near(
    spectra: CrossSpectra, centres: np.ndarray, widths: np.ndarray, cells: slice
) -> tuple[np.ndarray, np.ndarray]:
    """The summed cross-spectra round each pole, and the number of values behind them."""
    detuning = (spectra.x[cells] - centres[:, None]) / np.maximum(3 * widths, 0.03)[:, None]
    weights = spectra.counts[cells] / (1 + detuning**2) ** 2
    sums = (weights @ spectra.flat[cells]).view(complex)
    return sums.reshape(-1, *spectra.matrices.shape[1:]), weights.sum(axis=1)


def _unit_trace(matrices: np.ndarray) -> np.ndarray:
    return np.asarray(matrices / (np.einsum("pii->p", matrices).real[:, None, None] + 1e-200))


def _filters(
    near: np.ndarray, values: np.ndarray, shapes: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """Those that pass each shape, and as little as they can of all else that is `near` it."""
    # The fewer the values, the less the other directions are known.
    loaded = near + (0.01 + 1 / (values + 1e-9))[:, None, None] * np.eye(shapes.shape[1])
    filters = np.linalg.solve(loaded, shapes[:, :, None])[:, :, 0] @ basis.T
    return np.asarray(filters / (np.linalg.norm(filters, axis=1)[:, None] + 1e-200))


def band_models(spectra: CrossSpectra) -> Iterator[BandModel]:
    x = spectra.x
    for middle in np.arange(x[-1] - MIDDLE / 2, x[0] - MIDDLE / 2, -MIDDLE)[::-1]:
        cells = slice(*np.searchsorted(x, middle + (MIDDLE / 2 + MARGIN) * np.array([-1, 1])))
        if np.count_nonzero(spectra.counts[cells]) >= FEWEST_VALUES:
            yield BandModel(spectra, middle, cells)


def propose(spectra: CrossSpectra) -> Poles:
    none = Poles(np.empty(0), np.empty(0), np.empty((0, spectra.basis.shape[1]), complex))
    return sum((model.proposals() for model in band_models(spectra) if not model.is_empty), none)


def stabilisation(spectra: CrossSpectra) -> np.ndarray:
    """A row for each pole of each order: its frequency, the order, and 1 if it is stable."""
    rows = [np.empty((0, 3))]
    for model in band_models(spectra):
        last = None
        for order in range(1, model.most_order + 1):
            *every, kept = model.poles(order)
            centres, widths, shapes = (one[kept] for one in every)
            shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-200
            stable = np.zeros(len(centres), bool)
            if last is not None:
                same = np.abs(centres[:, None] - last[0]) < 0.01
                same &= np.abs(widths[:, None] - last[1]) < 0.2 * widths[:, None]
                stable = (same & (np.abs(shapes @ last[2].conj().T) ** 2 > 0.95)).any(axis=1)
            rows.append(np.column_stack((np.exp(centres), np.full(len(centres), order), stable)))
            last = centres, widths, shapes
    return np.concatenate(rows)
