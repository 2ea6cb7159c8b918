"""Operational modal analysis: frequencies, damping and shapes from ambient vibration alone.

Subspace identification proposes poles, each with a filter that picks it out of the channels. A
resonance is fitted to each filter's spectrum, and is a mode only if it is far likelier than none.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swaywatch.modal.mode import ModeEstimate, real_shape, unit_shapes
from swaywatch.modal.peak import LEAST_DAMPING, MOST_DAMPING, Peaks
from swaywatch.modal.separation import distinct, separated
from swaywatch.modal.spectra import CrossSpectra
from swaywatch.modal.subspace import Poles, aimed, propose
from swaywatch.modal.tones import sharp_lines, without_tones

WORTH_TESTING = 0.25
WORTH_MASKING = 0.6
# Several set-ups together can be sure of a mode that has only this evidence in each.
LEAST_EVIDENCE = 0.35
HIGH_RATIO = 4.0
HIGH_PROMINENCE = 4.0
BROAD = 0.035
SHARP = 0.006
MACHINE_WANDER = 0.025
BLUR = 0.3  # the half-width that the taper adds, in bins


def find_modes(spectra: CrossSpectra) -> tuple[list[ModeEstimate], list[float]]:
    """The modes, with any that have only a little evidence, and the frequencies of the tones."""
    tones_hz = sharp_lines(spectra)
    quiet = without_tones(spectra, tones_hz)
    if not len(proposed := propose(quiet)):
        return [], tones_hz
    first = Peaks(quiet, proposed)
    poles, sharp = first.poles, first.poles.widths <= LEAST_DAMPING
    if faint_hz := np.exp(poles.centres[sharp & (first.evidence > WORTH_MASKING)]).tolist():
        quiet = without_tones(quiet, faint_hz)
    # A pole that strayed to its peak is a mixture, whose filter is the worse one.
    strayed = np.log(poles.widths / proposed.widths) ** 2
    strayed += ((poles.centres - proposed.centres) / poles.widths) ** 2
    kept = ~sharp & (first.evidence > WORTH_TESTING) & (poles.widths < 1.5 * MOST_DAMPING)
    if not kept.any():
        return [], tones_hz + faint_hz
    # The second look is free of the spurious neighbours of the first.
    order = np.argsort(-first.evidence * kept / (0.1 + strayed))[: kept.sum()]
    peaks = Peaks(quiet, separated(quiet, poles[order]), pruned=True)
    faint_hz += np.exp(peaks.poles.centres[peaks.tonal & (peaks.evidence > 1)]).tolist()
    likely = peaks.resonant & (peaks.evidence > LEAST_EVIDENCE)
    chosen = distinct(quiet, peaks.poles, peaks.evidence * likely)
    return _estimates(quiet, peaks, chosen), tones_hz + faint_hz


def credible(modes: Sequence[ModeEstimate], tones_hz: Sequence[float]) -> list[ModeEstimate]:
    """Above the first modes, floors and machines ring too, with a damping unlike the building's."""
    sure = sorted((one for one in modes if one.evidence >= 1), key=lambda one: one.frequency_hz)

    def stands(mode: ModeEstimate) -> bool:
        least, most = sure[0].damping_interval
        high = mode.frequency_hz > HIGH_RATIO * sure[0].frequency_hz
        if mode.damping > max(1.5 * most, BROAD):
            shoulder = any(
                one.evidence > mode.evidence and mode.distance(one) < 1.6 for one in sure
            )
            return not shoulder and (not high or mode.prominence > HIGH_PROMINENCE)
        if high and any(abs(one / mode.frequency_hz - 1) < MACHINE_WANDER for one in tones_hz):
            return mode.damping > min(least / 1.5, 2 * SHARP)
        return not high or mode.damping > min(least / 3, SHARP)

    return [one for one in sure if one.origin != "ambient" or stands(one)]


def look_for(
    spectra: CrossSpectra, modes: Sequence[ModeEstimate], shapes: np.ndarray
) -> list[ModeEstimate]:
    """What the spectra show where each of `modes` should be. `shapes` are over their channels."""
    centres = np.log([one.frequency_hz for one in modes]).clip(*spectra.x[[0, -1]])
    directions = np.linalg.lstsq(spectra.basis, shapes)[0].T
    widths = np.array([one.width for one in modes])
    peaks = Peaks(spectra, aimed(spectra, centres, widths, directions))
    return _estimates(spectra, peaks, np.arange(len(modes)))


def measure(spectra: CrossSpectra, hertz: float, others: Sequence[ModeEstimate]) -> ModeEstimate:
    """The best resonance near `hertz`, however little the evidence for it."""
    centres = np.log([hertz, *(one.frequency_hz for one in others)]).clip(*spectra.x[[0, -1]])
    found = []
    for width in (0.004, 0.015, 0.04):
        widths = np.array([max(width, spectra.resolution_hz / hertz), *(m.width for m in others)])
        filters = np.linalg.eigh(top_and_rise(spectra, centres, widths)[1])[1][:, :, -1]
        peaks = Peaks(spectra, Peaks(spectra, Poles(centres, widths, filters)).poles)
        found += _estimates(spectra, peaks, np.arange(1))
    best = max(
        found, key=lambda one: one.evidence / (0.01 + abs(one.frequency_hz / hertz - 1)) ** 2
    )
    return replace(best, origin="added")


def top_and_rise(
    spectra: CrossSpectra, centres: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean matrix under each peak, and that less its flanks', which the mode alone gives."""
    under, beside = spectra.around(centres, widths)
    tops = spectra.means(under)
    return tops, tops - spectra.means(beside)


def _estimates(spectra: CrossSpectra, peaks: Peaks, chosen: np.ndarray) -> list[ModeEstimate]:
    """The modes that the `chosen` peaks are."""
    poles = peaks.poles[chosen]
    tops, rises = top_and_rise(spectra, poles.centres, poles.widths)
    # Beside a stronger neighbour, a peak hardly rises above its flanks.
    rises = np.where((peaks.prominence[chosen] > 1.3)[:, None, None], rises, tops)
    shapes = np.matvec(rises, poles.filters) @ spectra.basis.T
    shared = np.matvec(tops, poles.filters)
    own = np.abs(np.vecdot(poles.filters, shared))[:, None] + 1e-200
    power = np.vecdot(spectra.basis, spectra.basis @ tops.real)
    values = spectra.around(poles.centres, poles.widths)[0] @ spectra.counts
    # A channel's usual level is that of the octave round the peak, and its noise is no less.
    octave = np.abs(spectra.x - poles.centres[:, None]) < 0.35
    logs = octave @ np.log(spectra.diagonal + 1e-200) / np.maximum(octave.sum(axis=1), 1)[:, None]
    usual = np.exp(logs) @ spectra.basis.T**2
    noise = np.maximum(power - np.abs(shared @ spectra.basis.T) ** 2 / own, usual)
    errors = np.sqrt(noise * own / np.maximum(values, 0.5)[:, None])

    modes = []
    for row, number in enumerate(chosen):
        hertz, width = float(np.exp(poles.centres[row])), float(poles.widths[row])
        blur = BLUR * spectra.resolution_hz / hertz
        damping = float(np.sqrt(max(width**2 - blur**2, width**2 / 4)))
        modes.append(
            ModeEstimate(
                hertz,
                hertz * float(peaks.errors[number, 0]),
                damping,
                float(peaks.errors[number, 1]) * width / damping,
                unit_shapes(real_shape(shapes[row], errors[row], usual[row] ** 0.5)[:, None]),
                width,
                float(peaks.evidence[number]),
                float(peaks.prominence[number]),
            )
        )
    return modes
