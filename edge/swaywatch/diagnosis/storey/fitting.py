"""Fits the frame, its loads and its sensors to a healthy building's cross-spectra.

This is Bayesian model updating in the frequency domain. Each band's cross-spectral matrix is taken
as complex Wishart, and the bands as independent (Yuen, Katafygiotis and Beck, 2002, "Spectral
density estimation of stochastic vector processes", Probabilistic Engineering Mechanics 17).
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from swaywatch.diagnosis.storey.bands import (
    TRIANGLE_VARIANCE,
    NarrowBands,
    pack,
    pool,
    sensor_columns,
    through_sensors,
    trace,
    whitener,
)
from swaywatch.diagnosis.storey.physics import LOADS, FramePhysics, Modal, band_derivatives
from swaywatch.diagnosis.storey.priors import covariance, damage_prior, frame_prior
from swaywatch.diagnosis.storey.search import USUAL_DAMPING, damaged_start, healthy_starts
from swaywatch.dsp.spectra import CELL_HZ
from swaywatch.models.layout import Mismatch

# The bands, as multiples of the lowest natural frequency.
LOWEST, HIGHEST = 0.65, 13.0
# The error of each whitened entry that no length of record removes, from the first step on.
MODEL_ERRORS = (0.6, 0.4, 0.3, 0.2, 0.15, *[0.1] * 15)
SETTLED, STEPS_FROM_NEARBY = 0.01, 3
BANDS_AT_ONCE = 14
GOOD_MISFIT = 0.1
# The spectra must reach this multiple of the lowest frequency, which the search may nearly treble.
LEAST_RANGE = 2.5
MOST_CHANNELS = 10  # in one direction


@dataclass(frozen=True, slots=True)
class Side:
    """One direction's channels, in bands. Packed arrays are bands by entries by causes."""

    columns: np.ndarray
    measured: np.ndarray
    expected: np.ndarray
    noise: np.ndarray
    loads: np.ndarray
    frame: np.ndarray
    damping: np.ndarray


@dataclass(frozen=True, slots=True)
class FrameFit:
    """`misfit` is the RMS whitened difference, beyond sampling error, where there is signal.

    `under(loads, index)` is that side as it would be under those of the fitted loads alone.
    `again(cross, windows, noisiness, start)` fits the same building anew, to later spectra. It
    is far quicker from the `values` of such a fit to the minutes before.
    `information` is what the spectra say of the frame, once all else is fitted.
    """

    parameters: np.ndarray
    frequencies_hz: np.ndarray
    damping: float
    bands: NarrowBands
    sides: tuple[Side, ...]
    misfit: float
    under: Callable[[list[int], int], Side]
    again: Callable[[np.ndarray, float, float, np.ndarray | None], "FrameFit"]
    information: np.ndarray
    values: np.ndarray


def fit_frame(physics: FramePhysics, cross: np.ndarray, windows: int) -> FrameFit:
    """Gauss-Newton on the whitened band matrices, from each start until one fits well."""
    sides = [
        side[np.linspace(0, len(side) - 1, min(len(side), MOST_CHANNELS)).round().astype(int)]
        for side in physics.sides.values()
    ]
    if (
        CELL_HZ[len(cross) - 1]
        < LEAST_RANGE * physics.modal(np.zeros(physics.slots.size)).frequencies_hz[0]
    ):
        raise Mismatch(
            "The sensors are sampled too slowly for this model. Raise their rate.", "rate_too_low"
        )
    fits: list[FrameFit] = []
    for start in healthy_starts(physics, cross, sides):
        fits.append(_Problem(physics, cross, windows, sides, start).solve())
        if fits[-1].misfit < GOOD_MISFIT:
            break
    return min(fits, key=lambda fit: fit.misfit)


class _Problem:
    """Unknowns: the frame; log damping and log loads at the knots; log gains, delays, log noise."""

    def __init__(
        self,
        physics: FramePhysics,
        cross: np.ndarray,
        windows: int,
        sides: list[np.ndarray],
        parameters: np.ndarray,
    ) -> None:
        self.physics, self.sides = physics, sides
        modal = physics.modal(parameters)
        lowest, highest = modal.frequencies_hz[[0, -1]]
        top_hz = min(HIGHEST * lowest, 1.2 * highest, CELL_HZ[len(cross) - 1])
        self.bands = NarrowBands(float(LOWEST * lowest), float(top_hz))
        weights, bins = self.bands.weights(len(cross))
        if not bins.any():
            raise Mismatch(
                "The model's frequencies lie outside what these sensors measure.", "frame_misfit"
            )
        self.samples = bins * windows
        self.measured = [pool(weights, cross[:, side[:, None], side]) for side in sides]
        cells = np.flatnonzero(weights.any(axis=0))
        self.weights, self.cell_hz = weights[:, cells], CELL_HZ[cells]
        self.cell_knots = self.bands.smooth(self.cell_hz)

        knots, channels = self.bands.knots.shape[1], len(physics.axes)
        sizes = [
            physics.slots.size,
            knots + len(modal.omega),
            LOADS * knots,
            channels,
            channels,
            channels,
        ]
        places = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        self.frame, self.damping, loads, self.gains, self.delays, self.noise = places
        self.loads = loads.reshape(LOADS, knots)
        groups: list[tuple[np.ndarray | int, float]] = [
            (self.damping[:knots], 0.7),
            (self.noise, 2.0),
        ]
        groups += [(together, 2.0) for together in (*self.loads, *self.loads.T)]
        for each, deviation in (
            (self.damping[:knots], 0.25),
            (self.damping[knots:], 0.12),
            (loads, 0.7),
            (self.gains, 0.05),
            (self.delays, 0.005),
            (self.noise, 0.4),
        ):
            groups += [(index, deviation) for index in each]
        prior = covariance(sum(sizes), groups)
        prior[np.ix_(self.frame, self.frame)] = frame_prior(physics.slots)
        self.precision = np.linalg.inv(prior)

        self.centre = np.zeros(sum(sizes))
        self.centre[self.damping[:knots]] = np.log(USUAL_DAMPING)
        least = np.hstack([np.linalg.eigvalsh(m[self.samples > 0])[:, 0] for m in self.measured])
        quietest = np.interp(0.1, np.linspace(0, 1, len(least)), np.sort(least))
        self.centre[self.noise] = np.log(max(quietest, 1e-9) / 2)
        self.values = self.centre.copy()
        self.values[self.frame] = parameters
        first = self._sides(modal)
        ratio = sum(trace(s.measured) for s in first) / sum(trace(s.expected) for s in first)
        level = np.log(ratio + 1e-30) @ self.bands.knots / self.bands.knots.sum(axis=0)
        self.centre[self.loads] = self.values[self.loads] = level

    def _damping(self, modal: Modal) -> tuple[np.ndarray, np.ndarray]:
        """Each mode's, and its basis: smooth in frequency, with a little of the mode's own."""
        knots = np.hstack([self.bands.smooth(modal.frequencies_hz), np.eye(len(modal.omega))])
        return np.exp(np.clip(knots @ self.values[self.damping], -6, -1)), knots

    def _sides(self, modal: Modal, only: tuple[list[int], int] | None = None) -> list[Side]:
        values, centres_hz = self.values, self.bands.centres_hz
        damping, knots = self._damping(modal)
        dashpots = (2 * damping * modal.omega * knots.T)[:, :, None] * np.eye(len(damping))
        changes = (*self.physics.modal_derivatives(modal), dashpots)
        levels = np.exp(self.cell_knots @ values[self.loads].T).astype(np.float32)
        wanted = list(zip(self.sides, self.measured, strict=True))
        if only:
            levels, wanted = levels * np.isin(np.arange(LOADS), only[0]), [wanted[only[1]]]
        power = levels @ self.physics.mixture.T
        sides = []
        for columns, measured in wanted:
            transfer = self.physics.transfer(modal, damping, self.cell_hz, columns)
            loads = self._load_spectra(transfer[2], levels)
            slopes = band_derivatives(modal, transfer, self.cell_hz, power, self.weights, changes)
            sensing = values[self.gains[columns]], values[self.delays[columns]]
            response = through_sensors(np.ones_like(measured), centres_hz, *sensing)[..., None]
            loads *= response
            slopes *= response
            packed = pack(slopes)
            noise = np.exp(values[self.noise[columns]])
            expected = loads.sum(axis=-1) + np.diag(noise)
            frame, dashed = np.split(packed, [len(self.frame)], axis=-1)
            sides.append(Side(columns, measured, expected, noise, pack(loads), frame, dashed))
        return sides

    def _load_spectra(self, by_input: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """(bands, m, m, loads), one row of the matrices at a time to spare memory."""
        rows = []
        for row in by_input.swapaxes(0, 1):
            pairs = (row[:, None] * by_input.conj()).reshape(-1, row.shape[-1])
            each = (pairs @ self.physics.mixture).reshape(len(row), -1, LOADS)
            rows.append(pool(self.weights, each * levels[:, None]))
        return np.stack(rows, axis=1)

    def solve(self, model_errors: tuple[float, ...] = MODEL_ERRORS) -> FrameFit:
        for count, model_error in enumerate(model_errors, start=1):
            modal = self.physics.modal(self.values[self.frame])
            sides = self._sides(modal)
            normal, slope = self.precision.copy(), self.precision @ (self.centre - self.values)
            squares = []
            weight = np.sqrt(self.samples / (1 + self.samples * model_error**2))
            for side in sides:
                white = whitener((side.measured + side.expected) / 2)
                residual = white @ pack(side.measured - side.expected)[..., None]
                squares.append((residual**2).mean(axis=(1, 2)))
                # A band that the model cannot explain, such as a machine's, has less say.
                trust = weight / np.sqrt(1 + squares[-1] * weight**2 / 4)
                for start in range(0, len(trust), BANDS_AT_ONCE):
                    some = slice(start, start + BANDS_AT_ONCE)
                    places, columns = self._columns(side, some)
                    design = white[some] @ columns * trust[some, None, None]
                    design = design.reshape(-1, len(places))
                    normal[np.ix_(places, places)] += design.T @ design
                    slope[places] += design.T @ (residual[some] * trust[some, None, None]).ravel()
            step = np.linalg.solve(normal, slope)
            moved = abs(step[: self.physics.slots.changing]).max()
            if count == len(model_errors) or (model_error == MODEL_ERRORS[-1] and moved < SETTLED):
                break
            self.values += step / max(1, moved / 0.25, abs(step).max() / 2)
            sides.clear()  # or they would outlive the making of the next ones
        frame, rest = np.split(np.arange(len(normal)), [len(self.frame)])
        linked = normal[np.ix_(rest, frame)]
        information = (normal - self.precision)[np.ix_(frame, frame)]
        information -= linked.T @ np.linalg.solve(normal[np.ix_(rest, rest)], linked)
        return FrameFit(
            modal.parameters,
            modal.frequencies_hz,
            float(self._damping(modal)[0][0]),
            self.bands,
            tuple(sides),
            self._misfit(sides, squares),
            lambda loads, index: self._sides(modal, (loads, index))[0],
            self._again,
            information,
            self.values,
        )

    def _again(
        self, cross: np.ndarray, windows: float, noisiness: float, start: np.ndarray | None
    ) -> FrameFit:
        later, slots = copy.copy(self), self.physics.slots
        weights, bins = self.bands.weights(len(cross))
        later.samples = bins * windows * (self.samples > 0)
        later.measured = [pool(weights, cross[:, side[:, None], side]) for side in self.sides]
        later.centre, later.precision = self.values.copy(), self.precision.copy()
        later.centre[self.noise] += np.log(noisiness)
        later.precision[np.ix_(self.frame, self.frame)] = np.linalg.inv(damage_prior(slots))
        if start is not None:
            later.values = start.copy()
            return later.solve(MODEL_ERRORS[-STEPS_FROM_NEARBY:])
        later.values = later.centre.copy()
        healthy = self.values[self.frame]
        later.values[self.frame] = damaged_start(self.physics, cross, self.sides, healthy)
        return later.solve()

    def _columns(self, side: Side, some: slice) -> tuple[np.ndarray, np.ndarray]:
        own, shape = side.columns, side.loads[some].shape[:2]
        loads = (side.loads[some, ..., None] * self.bands.knots[some, None, None]).reshape(
            *shape, -1
        )
        signal = side.expected[some] - np.diag(side.noise)
        sensors = sensor_columns(signal, self.bands.centres_hz[some])
        noise = np.zeros((*shape, len(own)))
        noise[:, :: len(own) + 1] = np.diag(side.noise)
        places = [self.frame, self.damping, self.loads.ravel()]
        places += [self.gains[own], self.delays[own], self.noise[own]]
        columns = [side.frame[some], side.damping[some], loads, sensors, noise]
        return np.concatenate(places), np.concatenate(columns, axis=-1, dtype=np.float32)

    def _misfit(self, sides: list[Side], squares: list[np.ndarray]) -> float:
        """The worse direction's, counting each band by how far it stands above the noise."""
        misfits = []
        for side, square in zip(sides, squares, strict=True):
            heard = (1 - side.noise.sum() / np.maximum(trace(side.measured), side.noise.sum())) ** 2
            heard *= self.samples > 0
            excess = square - TRIANGLE_VARIANCE / np.maximum(self.samples, 1)
            misfits.append(np.sqrt(max((excess * heard).sum() / max(heard.sum(), 1e-9), 0)))
        return float(max(misfits))
