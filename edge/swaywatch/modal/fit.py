"""Fit a resonance to the spectrum round each of many poles at once, by Whittle's likelihood.

The cost is the sum over the cells of ln(model) + power / model (Wikipedia, "Whittle likelihood").
The axis is x = ln(frequency), on which a resonance is 1 / (1 + (sinh(x - centre) / damping)²)
whatever drives it. The slopes of the forces and of the background are fitted beside it, and so are
the heights of the neighbouring peaks. Every array has one row for each pole.
"""

from dataclasses import dataclass

import numpy as np

from swaywatch.modal.spectra import CrossSpectra
from swaywatch.modal.subspace import Poles

BINS = 64
NEIGHBOURS = 4
NO_DIP = 0.8  # peaks closer than this, in their two half-widths, show as one
FEWEST_VALUES = 80
WIDEST = 0.4
MOST_STEPS = 14
SLOPE_SCATTER = 4.0
TILT = 1.0  # of acceleration: 2 under white forces, and about 0 in the wind
TILT_SCATTER = 1.5


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The power round each pole, in bins that widen away from it. `x` is 0 at the pole.

    `extent` is each bin's width, and `resolution` the distance between the FFT's own bins.
    """

    x: np.ndarray
    extent: np.ndarray
    power: np.ndarray
    counts: np.ndarray
    resolution: np.ndarray
    narrowest: np.ndarray

    def means(
        self, low: np.ndarray, high: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean of `values` in several spans (poles by spans), and the count behind each."""
        x = self.x[:, None]
        weights = ((x >= low[:, :, None]) & (x < high[:, :, None])) * self.counts[:, None]
        count = weights.sum(axis=2)
        return (weights @ values[:, :, None])[:, :, 0] / np.maximum(count, 1e-200), count

    def cost(self, model: np.ndarray) -> np.ndarray:
        return np.asarray(np.vecdot(self.counts, np.log(model) + self.power / model))


@dataclass(frozen=True, slots=True)
class Fits:
    """`centres` are from each band's pole. `errors` are of the centre and of ln(width).

    `alone` is the share of the `model` that is not the neighbours'.
    `dispersion` is the residuals' variance over what chance gives, and at least 1. The errors
    include it, as a real peak is never quite ideal.
    """

    centres: np.ndarray
    widths: np.ndarray
    errors: np.ndarray
    model: np.ndarray
    alone: np.ndarray
    cost: np.ndarray
    dispersion: np.ndarray


def bands_of(spectra: CrossSpectra, poles: Poles) -> Surroundings:
    x, centres = spectra.x, poles.centres[:, None]
    resolution = spectra.resolution_hz * np.exp(-poles.centres)
    values = np.interp(poles.centres, x, np.cumsum(spectra.counts) / np.exp(x))
    enough = FEWEST_VALUES / 2 / np.maximum(values * np.exp(poles.centres), 1e-9)
    reach = np.maximum(np.clip(16 * poles.widths, 0.15, 0.7), np.minimum(enough, 0.9))[:, None]
    unit = np.maximum(poles.widths, 0.004)[:, None]
    steps = np.arcsinh(reach / unit) * np.linspace(-1, 1, BINS + 1)
    edges = np.searchsorted(x, centres + unit * np.sinh(steps))

    def summed(rows: np.ndarray, offsets: np.ndarray | int = 0) -> np.ndarray:
        sums = np.add.reduceat(np.append(rows, 0), (edges + offsets).ravel()).reshape(edges.shape)
        return np.asarray(sums[:, :-1] * (np.diff(edges) > 0))

    counts = summed(spectra.counts)
    empty = counts == 0
    offsets = len(x) * np.arange(len(poles))[:, None]
    power = summed(spectra.along(poles.filters) * spectra.counts, offsets) / (counts + empty)
    middles = np.where(empty, 0.0, summed(spectra.counts * x) / (counts + empty) - centres)
    # With a mean logarithm of 0, one set of limits serves every band.
    logs = np.log(power + empty)
    power = np.exp(
        logs - (logs.sum(axis=1) / np.maximum((~empty).sum(axis=1), 1))[:, None] * ~empty
    )
    extent = summed(np.gradient(x)) + 1e-6
    return Surroundings(
        middles, extent, power, counts, resolution, spectra.narrowest(poles.centres)
    )


def overlapping(poles: Poles, reach: float = NO_DIP) -> np.ndarray:
    """For each two poles of like width, whether they are within `reach` times both widths."""
    widths = poles.widths
    near = np.abs(poles.centres - poles.centres[:, None]) < reach * (widths + widths[:, None])
    return np.asarray(near & (np.abs(np.log(widths / widths[:, None])) < np.log(6)))


def neighbours(bands: Surroundings, poles: Poles, reach: float = NO_DIP) -> np.ndarray:
    """The outlines of the nearest poles that do not overlap: poles by neighbours by bins."""
    offsets = poles.centres - poles.centres[:, None]
    far = overlapping(poles, reach) | (np.abs(offsets) > 1.5 * np.abs(bands.x).max(axis=1)[:, None])
    nearest = np.argsort(np.where(far, np.inf, np.abs(offsets)), axis=1)[:, :NEIGHBOURS]
    rows = np.arange(len(poles))[:, None]
    widths = poles.widths[nearest][:, :, None]
    detuning = np.sinh(bands.x[:, None] - offsets[rows, nearest][:, :, None]) / widths
    half = bands.extent[:, None] / widths / 2  # a bin may be wider than a neighbour
    outlines = (np.arctan(detuning + half) - np.arctan(detuning - half)) / (2 * half)
    return np.asarray(outlines * ~far[rows, nearest][:, :, None])


def fit(bands: Surroundings, outlines: np.ndarray, widths: np.ndarray | None = None) -> Fits:
    """Fisher scoring, with Levenberg's damping. With no `widths` to start from, no resonance.

    The parameters are the background's slope, then ln(height) of the background and of each of
    `outlines`, and last the resonance's ln(height), centre and ln(width), and the forces' slope.
    """
    x, counts, power = bands.x, bands.counts, bands.power
    fixed = 2 + outlines.shape[1]
    size = fixed if widths is None else fixed + 4
    low, high = np.full((len(x), size), -30.0), np.full((len(x), size), 30.0)
    parameters, prior = np.zeros((len(x), size)), np.zeros(size)
    stride = np.full((len(x), size), 1.5)
    prior[0], parameters[:, 1] = SLOPE_SCATTER**-2, -1.0

    def height(outline: np.ndarray) -> np.ndarray:
        weights = counts[:, None] * outline**2 + 1e-200
        return np.asarray(np.log(np.vecdot(weights, power[:, None]) / weights.sum(axis=2)))

    parameters[:, 2:fixed] = height(outlines) - 1
    if widths is not None:
        prior[-1] = TILT_SCATTER**-2
        parameters[:, -4] = height(1 / (1 + (x / widths[:, None])[:, None] ** 2))[:, 0]
        parameters[:, -2] = np.log(widths)
        low[:, -3], high[:, -3] = x.min(axis=1), x.max(axis=1)
        low[:, -2], high[:, -2] = np.log(bands.narrowest), np.log(WIDEST)
        low[:, -1], high[:, -1] = -8, 8
        stride[:, -3], stride[:, -2] = widths, 0.5

    def evaluate(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        model, slopes = _model(x, outlines, trial)
        return model, slopes, bands.cost(model) + trial**2 @ prior / 2

    parameters = parameters.clip(low, high)
    model, slopes, cost = evaluate(parameters)
    caution, going, identity = np.full(len(x), 0.01), np.ones(len(x), bool), np.eye(size)
    for _ in range(MOST_STEPS):
        weighted = slopes * counts[:, None]
        information = weighted @ slopes.transpose(0, 2, 1) + identity * (prior + 1e-2)
        gradient = np.matvec(weighted, power / model - 1) - prior * parameters
        pinned = np.where(gradient < 0, parameters <= low, parameters >= high)
        damped = information * (1 + identity * (caution[:, None] + 1e9 * pinned)[:, None])
        step = np.linalg.solve(damped, gradient[:, :, None])[:, :, 0]
        trial = np.minimum(np.maximum(parameters + step.clip(-stride, stride), low), high)
        found = evaluate(trial)
        gain = cost - found[2]
        better = going & (gain > 0)
        for kept, new in zip((parameters, model, slopes, cost), (trial, *found), strict=True):
            kept[better] = new[better]
        caution = np.where(better, caution / 3, np.maximum(6 * caution, 0.1))
        going &= (np.abs(gain) > 0.05) & (caution < 1e3)
        if not going.any():
            break

    ratio = power / model
    freedom = np.maximum(np.count_nonzero(counts, axis=1) - 6, 1)
    dispersion = np.maximum(2 * np.vecdot(counts, ratio - 1 - np.log(ratio)) / freedom, 1)
    alone = (1 - slopes[:, 2:fixed].sum(axis=1)).clip(1e-9)
    if widths is None:
        nothing = np.zeros(len(x))
        return Fits(nothing, nothing, nothing, model, alone, cost, dispersion)
    variances = np.einsum("pii->pi", np.linalg.inv(information))[:, -3:-1]
    errors = np.sqrt(np.abs(variances) * dispersion[:, None])
    return Fits(
        parameters[:, -3], np.exp(parameters[:, -2]), errors, model, alone, cost, dispersion
    )


def _model(
    x: np.ndarray, outlines: np.ndarray, parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The spectrum, and the derivatives of its logarithm (poles by parameters by bins)."""
    fixed = 2 + outlines.shape[1]
    slopes = np.empty((*parameters.shape, x.shape[1]))
    slopes[:, 1] = np.exp(parameters[:, 1:2] + parameters[:, :1] * x)
    slopes[:, 0] = slopes[:, 1] * x
    slopes[:, 2:fixed] = outlines * np.exp(parameters[:, 2:fixed, None])
    if parameters.shape[1] > fixed:
        height, centre, log_width, extra_tilt = parameters[:, fixed:].T[:, :, None]
        tilt = TILT + extra_tilt
        distance, sharpness = x - centre, np.exp(-log_width)
        detuning = np.sinh(distance) * sharpness
        shape = 1 / (1 + detuning**2)
        slopes[:, -4] = line = shape * np.exp(height + tilt * distance)
        falling = 2 * detuning * shape
        slopes[:, -3] = line * (falling * np.cosh(distance) * sharpness - tilt)
        slopes[:, -2] = line * falling * detuning
        slopes[:, -1] = line * distance
    model = slopes[:, 1 : fixed + 1].sum(axis=1)
    slopes /= model[:, None]
    return model, slopes


def smooth_cost(bands: Surroundings) -> np.ndarray:
    """The cost of the best smooth curve, such as noise has after any filter."""
    low, high = bands.x.min(axis=1, keepdims=True), bands.x.max(axis=1, keepdims=True)
    terms = np.polynomial.chebyshev.chebvander(2 * (bands.x - low) / (high - low + 1e-9) - 1, 6)
    weighted = terms.transpose(0, 2, 1) * bands.counts[:, None]
    solver = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(7), weighted)
    logs = np.matvec(terms, np.matvec(solver, np.log(bands.power)))
    for _ in range(12):
        excess = np.minimum(bands.power * np.exp(-logs.clip(-50, 50)) - 1, 8)
        logs += 0.7 * np.matvec(terms, np.matvec(solver, excess))
    return bands.cost(np.exp(logs.clip(-50, 50)))
