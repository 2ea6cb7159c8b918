"""Tell apart the modes under one peak, and the poles that are one mode found twice."""

import numpy as np

from swaywatch.modal.fit import overlapping
from swaywatch.modal.spectra import CrossSpectra
from swaywatch.modal.subspace import Poles

SAME_MOTION = 0.6  # a coherence
LEAST_RISE = 1.7


def separated(spectra: CrossSpectra, poles: Poles) -> Poles:
    """One pole for each direction that peaks, where several overlap. The best `poles` are first.

    The combinations of their filters that best tell the peak's two sides apart hold one mode each,
    as in second-order blind separation.
    """
    near, free = overlapping(poles), np.ones(len(poles), bool)
    found = poles[~free]
    while free.any():
        members = near[free.argmax()] & free
        members |= (
            near[members].any(axis=0) & free & (poles.widths < 2 * poles.widths[free.argmax()])
        )
        free &= ~members
        group = poles[members]
        found += _unmixed(spectra, group) if len(group) > 1 else group
    return found


def _unmixed(spectra: CrossSpectra, group: Poles) -> Poles:
    width = max(float(np.median(group.widths)), 2 * float(spectra.narrowest(group.centres)[0]))
    middle = (group.centres.max() + group.centres.min()) / 2
    reach = np.ptp(group.centres) / 2 + width
    detuning = (spectra.x - middle) / reach
    near = np.exp(-((detuning / 1.6) ** 2))
    lean = np.tanh(detuning)
    top, flanks, upper = spectra.means(
        np.array([near, (np.abs(detuning) > 2) & (np.abs(detuning) < 4), near * (1 + lean)])
    )
    # The independent motions that the filters pick out, each of unit power under the peak.
    sizes, span = np.linalg.svd(group.filters, full_matrices=False)[1:]
    span = span[sizes > 0.03 * sizes[0]].T
    powers, directions = np.linalg.eigh(span.conj().T @ top @ span)
    strong = powers > 0.003 * powers[-1]
    span = span @ directions[:, strong] / np.sqrt(powers[strong])
    # Of those, the ones that stand above their flanks.
    levels, directions = np.linalg.eigh(span.conj().T @ flanks @ span)
    span = span @ directions[:, levels < 1 / LEAST_RISE]
    if span.shape[1] < 2:
        return group[distinct(spectra, group, np.arange(len(group), 0, -1))]
    filters = (span @ np.linalg.eigh(span.conj().T @ upper @ span)[1]).T
    weights = spectra.along(filters) * near * spectra.counts
    centres = middle + 1.3 * weights @ (spectra.x - middle) / weights.sum(axis=1)
    return Poles(centres, np.full(len(filters), width), filters)


def distinct(spectra: CrossSpectra, poles: Poles, merit: np.ndarray) -> np.ndarray:
    """Of the poles that pick out the same motion, the best. Those with no merit are left out."""
    order = np.argsort(-merit)[: np.count_nonzero(merit > 0)]
    if not len(order):
        return order
    poles = poles[order]
    tops, filters = spectra.means(spectra.around(poles.centres, poles.widths)[0]), poles.filters
    near = overlapping(poles)
    kept: list[int] = []
    for number in range(len(order)):
        if rivals := [one for one in kept if near[one, number]]:
            both = filters[[*rivals, number]]
            cross = both.conj() @ tops[number] @ both.T
            shared = cross[-1, :-1] @ np.linalg.lstsq(cross[:-1, :-1], cross[:-1, -1])[0]
            if shared.real >= SAME_MOTION * cross[-1, -1].real:
                continue
        kept.append(number)
    return order[kept]
