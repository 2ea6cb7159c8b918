"""Likelihood-ratio tests of whether a pole is a resonance, a tone, or nothing."""

from functools import cached_property

import numpy as np

from swaywatch.modal.fit import bands_of, fit, neighbours, overlapping, smooth_cost
from swaywatch.modal.spectra import CELL, CrossSpectra
from swaywatch.modal.subspace import Poles
from swaywatch.modal.tones import leak

LEAST_DAMPING = 0.003
USUAL_DAMPING = 0.03
MOST_DAMPING = 0.12
LESSER_FALL = 1.6
GREATER_FALL = 2.2
# Log-likelihood ratios. The first grows with the number of directions in which noise was searched.
EVIDENCE = 11.0
EVIDENCE_PER_DIRECTION = 1.6
SPLIT_EVIDENCE = 8.0
SPLIT_REACH = 2.5
SIDE_SHARE = 0.33
MISFIT = 2.2
SMOOTH_EVIDENCE = 5.0
SMOOTH_MISFIT = 0.05
CLEAR_FALL = 4.0
_FLANKS = np.array([(1.3, 3), (2, 5), (2, 9), (2, 20)])  # in half-widths


class Peaks:
    """A resonance fitted at each pole. Every attribute has one entry for each.

    Poles that are `pruned` of the spurious ones are also tested for being halves of one peak.

    Attributes:
        poles: Each pole, moved to the peak that it is on.
        errors: The standard errors of its centre and of ln(width).
        evidence: The log-likelihood ratio of the peak against none, over what is needed to be sure.
        prominence: Its power over that of its higher flank.
        tonal, resonant: What it looks like, however weak the evidence.
    """

    def __init__(self, spectra: CrossSpectra, poles: Poles, pruned: bool = False) -> None:
        self._bands = bands = bands_of(spectra, poles)
        self._beside = neighbours(bands, poles)
        best = fit(bands, self._beside, poles.widths)
        close = (overlapping(poles, SPLIT_REACH) & ~overlapping(poles)).any(axis=1)
        if pruned and (doubtful := close & (best.alone.min(axis=1) < 0.25)).any():
            # Chance may split one peak in two, so two must fit far better than one does.
            further = neighbours(bands, poles, SPLIT_REACH)
            gain = fit(bands, further, 1.5 * poles.widths).cost - best.cost
            if (one := doubtful & (gain < SPLIT_EVIDENCE)).any():
                self._beside = np.where(one[:, None, None], further, self._beside)
                best = fit(bands, self._beside, poles.widths * (1 + one / 2))
        self._best = best
        self.poles = Poles(poles.centres + best.centres, best.widths, poles.filters)
        self.errors = best.errors
        self.prominence = self._falls(bands.power)[0].min(axis=1)

        own = bands.power * best.alone
        falls, certainty = self._falls(own)
        for scale in (2, 4):  # with few values the width is rough, and a wider look may be surer
            steeper, wider = self._falls(own, scale)
            surer = np.maximum(falls, steeper / 2).min(axis=1) > CLEAR_FALL
            surer &= wider.min(axis=1) > certainty.min(axis=1)
            falls[surer], certainty[surer] = np.maximum(falls, steeper)[surer], wider[surer]
        ratio = fit(bands, self._beside).cost - best.cost
        sides = np.minimum(certainty.sum(axis=1), certainty.min(axis=1) / SIDE_SHARE)
        needed = EVIDENCE + EVIDENCE_PER_DIRECTION * (min(spectra.basis.shape[1], 5) - 1)
        # The narrower a peak, the more places there were for chance to make one.
        chances = np.log(np.maximum(USUAL_DAMPING / best.widths, 1))
        self.evidence = np.minimum(ratio, sides) / (needed + chances) / best.dispersion
        self._stands = (falls.min(axis=1) > LESSER_FALL) & (falls.max(axis=1) > GREATER_FALL)
        self._stands &= best.widths < MOST_DAMPING

    def _falls(self, power: np.ndarray, scale: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """By what factor the power itself falls on each side, and the evidence that it does.

        The edge of filtered noise fits a resonance well, but falls on one side only.
        """
        bands, centres = self._bands, self._best.centres[:, None]
        # The top reaches at least to the nearest bin that no tone has taken.
        nearest = np.where(bands.counts > 0, np.abs(bands.x - centres), 1).min(axis=1)
        width = np.maximum.reduce([self._best.widths, 0.8 * bands.resolution, 1.5 * nearest])
        width = np.minimum(scale * width, MOST_DAMPING)[:, None]
        low, high = np.concatenate(([(-1, 1)], -_FLANKS[:, ::-1], _FLANKS)).T
        means, counts = bands.means(centres + width * low, centres + width * high, power)
        top, count = means[:, :1, None] + 1e-100, counts[:, :1, None]
        beside, others = means[:, 1:].reshape(-1, 2, 4), counts[:, 1:].reshape(-1, 2, 4)
        # A cliff further out says nothing of this peak.
        beside[:, :, 2:] = np.maximum(beside[:, :, 2:], 0.5 * beside[:, :, 1:2])
        beside = np.where(others > 0, beside, top)
        pooled = (top * count + beside * others + 1e-200) / (count + others + 1e-200)
        contrast = count * np.log(pooled / top) + others * np.log(pooled / beside)
        return (top / beside).max(axis=2), (contrast * (top > beside)).max(axis=2)

    @cached_property
    def tonal(self) -> np.ndarray:
        """A short record cannot resolve a mode's width, but a mode has skirts that a tone lacks."""
        bands, best = self._bands, self._best
        tonal = best.widths <= LEAST_DAMPING
        if (narrow := ~tonal & (best.widths < 3 * bands.narrowest)).any():
            away = np.abs(bands.x - best.centres[:, None])
            outline = leak(away / np.maximum(bands.resolution, CELL)[:, None])
            tone = fit(bands, np.concatenate((self._beside, outline[:, None]), axis=1))
            tonal |= narrow & (tone.cost < best.cost + np.where(bands.resolution < 0.01, 2, -1))
        return np.asarray(self._stands & tonal)

    @cached_property
    def resonant(self) -> np.ndarray:
        """A wandering tone or a band of noise has the wrong top and the wrong skirts."""
        bands, best = self._bands, self._best
        # A real peak may be less than ideal, but low ones may be ripples on a flat top.
        clear = self.prominence > CLEAR_FALL
        excused = SMOOTH_EVIDENCE + clear * (
            SMOOTH_EVIDENCE + SMOOTH_MISFIT * bands.counts.sum(axis=1)
        )
        width = np.maximum(best.widths, bands.resolution)[:, None]
        edges = best.centres[:, None] + width * np.array([-7, -3, -1, 1, 3, 7])
        means, counts = bands.means(edges[:, :-1], edges[:, 1:], bands.power / best.model)
        wrong = np.abs(np.log(means + 1e-200)) > np.log(MISFIT) + 2.5 / np.sqrt(counts + 1e-200)
        fitting = (
            smooth_cost(bands) > bands.cost(best.model) - excused * best.dispersion**clear
        ) & ~wrong.any(axis=1)
        return np.asarray(self._stands & ~self.tonal & fitting)
