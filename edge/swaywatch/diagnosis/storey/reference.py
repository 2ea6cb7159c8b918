"""All that the detector derives from a model and a baseline, once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
from msgspec import structs

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.storey.classes import class_changes
from swaywatch.diagnosis.storey.evidence import Evidence, SideEvidence, SideLikelihood
from swaywatch.diagnosis.storey.fitting import fit_frame
from swaywatch.diagnosis.storey.naming import Namer
from swaywatch.diagnosis.storey.patterns import (
    ALARM_Z,
    FREE,
    Member,
    Patterns,
    PatternTest,
    loss_of,
)
from swaywatch.diagnosis.storey.physics import FramePhysics
from swaywatch.diagnosis.storey.priors import covariance
from swaywatch.diagnosis.storey.suitability import difference, misfit, miswiring
from swaywatch.models.layout import match_channels
from swaywatch.models.model import Model
from swaywatch.protocol.fields import Damage, ModelFit

BLOCK_WINDOWS = 8
HORIZON_BLOCKS = 36  # what six hours are worth in the slowest pool
# Harmless changes of log stiffness and log mass, as standard deviations.
ANY_UNIFORM = 0.3
UNIFORM_ERROR = 0.02
ANY_LOCAL = 0.05
LOCAL = 0.006
OCCUPANCY = 0.012
# Weather does not act alike on each storey, on its columns and its beams, or on all of one kind or
# direction. They differ by these shares of its effect.
UNEVEN, UNEVEN_MEMBERS, UNEVEN_KINDS = 0.17, 0.05, 0.1
# While a frozen building thaws and freezes, its storeys lag each other by this much.
UNEVEN_THAW = 0.06
# Heat may soften one kind alone, and then leaves no other trace.
ANY_KIND = 0.022
UNSEEN = 0.3
# No block is taken to be surer of a parameter than this. Blocks from before and after a large loss
# would otherwise be reconciled by a vast change in members that carry little.
WANDER = 0.005
# A block that misfits by more is fitted anew, and that fit is used if it is nearly as good.
BEYOND_LINEAR = 3.0
# Noise hides the misfit of a large loss, so less is asked once the frequencies are this low.
FALLEN, FALLEN_BEYOND_LINEAR = 0.94, 1.0
# So is a clear change this large, which would read too high, unless a frost hides the way to it.
LARGE_AMOUNT, RISEN = 0.45, 1.04
REFIT_SLACK = 0.1
# The factor in power by which one direction may fall behind the other, and still be compared.
CALM = 10.0
ROUTINE_Z = 3.5
# A loss this many standard deviations past the threshold is caught nineteen times in twenty.
SURE_Z = 1.6
LARGEST_LOSS = 0.6
USUAL_SEASON, SEASON = 0.03, 0.05


class Reference:
    def __init__(self, model: Model, baseline: Baseline) -> None:
        physics = FramePhysics(model)
        found = match_channels(model.manifest.channels, baseline.channels)
        self.channel_names = tuple(baseline.channels[column].name for column in found)
        baseline = baseline.select(self.channel_names)
        self.slots = slots = physics.slots
        cross = baseline.mean_cross().astype(np.complex64)
        self._weight = sum(p.weight * p.windows for p in baseline.pieces) / baseline.windows
        self.frame = fit_frame(physics, cross, baseline.windows)
        axes = list(physics.sides)
        self._sides = [
            SideLikelihood(self.frame, index, axis, cross, slots.changing)
            for index, axis in enumerate(axes)
        ]
        self.frame = replace(self.frame, sides=())  # each likelihood keeps what it needs
        clearest = np.sum([side.clearest() for side in self._sides], axis=0)
        self.patterns = Patterns(slots, physics.bare, axes, clearest)
        self._namer = Namer(self.patterns, class_changes(model, physics))

        stiffness, size = slots.stiffness, slots.changing
        wide = [*(stiffness[:, member] for member in (0, 1)), *(stiffness[..., a] for a in (0, 1))]
        storeys, wides = (covariance(size, [(g, 1.0) for g in each]) for each in (stiffness, wide))
        members = covariance(size, [(member, 1.0) for storey in stiffness for member in storey])
        self._uneven = UNEVEN**2 * storeys + UNEVEN_MEMBERS**2 * members + UNEVEN_KINDS**2 * wides
        self.thawing = UNEVEN_THAW**2 * storeys
        people: list[tuple[np.ndarray | int, float]] = [(m, OCCUPANCY) for m in slots.mass]
        self._steady = covariance(size, [(0, ANY_UNIFORM), (slots.mass, OCCUPANCY), *people])
        self._steady += LOCAL**2 * (storeys + np.eye(size)) + ANY_KIND**2 * wides
        own_slots = np.diag(np.isin(np.arange(size), stiffness))
        self._anything = self._steady + ANY_LOCAL**2 * (storeys + wides + own_slots)
        self._heard = stiffness[..., ["xy".index(axis) for axis in axes]]
        # Its own error lasts. A short baseline has also met few kinds of load, so it counts half.
        own = self.measure(cross, baseline.windows / 2, self._weight)
        # How much each change moves the frequencies, against a change of all stiffness.
        self._overall = own.information[0] / own.information[0, 0]
        self._steady += np.linalg.inv(own.information + np.eye(size) / UNSEEN**2)

        self.fit = ModelFit(model.manifest.name, True)
        if finding := difference(physics, self.frame):
            wiring = miswiring(physics, self.frame, cross, baseline.windows, self.channel_names)
            fault = wiring or misfit(finding)
            self.fit = ModelFit(model.manifest.name, False, str(fault), reason_code=fault.code)
            return
        self._allow_routine([self.measure(p.cross, p.windows, p.weight) for p in baseline.pieces])
        self._horizon = self.measure(cross, BLOCK_WINDOWS, self._weight) * HORIZON_BLOCKS
        self.fit = self.fit_in(USUAL_SEASON)

    def fit_in(self, weather: float) -> ModelFit:
        """The model's fit, with the loss that it would catch in this weather."""
        losses = self.detectable_losses(self._horizon, weather=max(abs(weather), USUAL_SEASON))
        worst = round(float(losses.max()), 2)
        return structs.replace(self.fit, detectable_loss=worst if worst < LARGEST_LOSS else None)

    def measure(
        self,
        cross: np.ndarray,
        windows: float,
        weight: float,
        refits: list[np.ndarray] | None = None,
    ) -> Evidence:
        """The evidence in level-normalised cross-spectra, whose mean normalising factor is given.

        What the frame cannot explain, such as knocks or a loose sensor, makes it count for less.
        `refits` holds the last refit's values, from which the next starts, and is kept up to date.
        """
        size = self.slots.changing
        total = Evidence(np.zeros(size), np.zeros((size, size)))
        beyond_linear = False
        sides = [side.measure(cross, windows, weight / self._weight) for side in self._sides]
        unheard = np.zeros((size, size))
        if (calm := self._calm(sides)) is not None:
            slots = self._heard[..., calm].ravel()
            unheard[slots, slots] = FREE
            del sides[calm]
        for evidence, error, stretch, _ in sides:
            total += evidence * (1 / max(error, 1.0) ** 2)
            beyond_linear |= error > (BEYOND_LINEAR if stretch > FALLEN else FALLEN_BEYOND_LINEAR)
        if max(side.stretch for side in sides) < RISEN:
            z, amount = self.patterns.strongest(total.allowing(self._steady + unheard))
            beyond_linear |= z > ALARM_Z and amount > LARGE_AMOUNT
        if beyond_linear and windows <= BLOCK_WINDOWS:
            total = self._refit(cross, windows, weight, [] if refits is None else refits) or total
        return total if calm is None else total.allowing(unheard)

    def _calm(self, sides: list[SideEvidence]) -> int | None:
        """The direction that is calm now but was not in the baseline, or the reverse.

        Its sensors then hear what leaks from the other one, which the frame follows poorly.
        """
        if len(sides) == 1 or abs(change := np.log(sides[0].level / sides[1].level)) < np.log(CALM):
            return None
        before = np.log(self._sides[0].power / self._sides[1].power)
        return int(max(before, before + change, key=abs) > 0)

    def _refit(
        self, cross: np.ndarray, windows: float, weight: float, refits: list[np.ndarray]
    ) -> Evidence | None:
        """A large loss misfits the linear comparison too. Only a loss lets the frame fit again."""
        for start in (*refits, None):
            with suppress(np.linalg.LinAlgError):
                fit = self.frame.again(cross, windows, weight / self._weight, start)
                if fit.misfit <= self.frame.misfit + REFIT_SLACK:
                    refits[:] = [fit.values]
                    break
        else:
            refits.clear()
            return None
        size, stiffness = self.slots.changing, self.slots.stiffness
        changes = (fit.parameters - self.frame.parameters)[:size]
        # The median storey stands for the weather; the rest goes on the scale of `loss_of`.
        common = np.median(changes[stiffness].mean(axis=(1, 2)))
        changes[0] += common
        changes[stiffness] = -2 * np.expm1((common - changes[stiffness]) / 2)
        information = fit.information[:size, :size]
        return Evidence(information @ changes, information)

    def harmless(self, weather: float) -> np.ndarray:
        """The covariance of what weather and people do, at this log change of stiffness."""
        return np.asarray(self._steady + weather**2 * self._uneven)

    def weather(self, evidence: Evidence) -> float:
        """What the weather has done to the median storey, in its stiffest members and direction.

        Damage only softens, and only in places, so it cannot pass for weather and excuse itself.
        """
        changes = self._likeliest(evidence)
        ranked = np.sort(changes[self._heard], axis=0)
        return float(changes[0] + ranked[len(ranked) // 2].max())

    def name(self, evidence: Evidence) -> tuple[Damage | None, tuple[str, ...]]:
        """Once the building has changed, much softening is likelier to be damage than heat."""
        weather = max(self.weather(evidence), -USUAL_SEASON)
        spread = self.harmless(weather)
        spread[0, 0] += SEASON**2 + weather**2 - ANY_UNIFORM**2
        return self._namer.name(evidence.allowing(spread))

    def cleared(self, evidence: Evidence) -> Evidence:
        return evidence.allowing(self.harmless(self.weather(evidence)))

    def test(self, evidence: Evidence, doubt: np.ndarray | float = 0.0) -> PatternTest:
        weather = self.weather(evidence)
        return self.patterns.test(evidence.allowing(self.harmless(weather) + doubt), weather)

    def apart(self, block: Evidence) -> Evidence:
        """The same evidence, with the uniform change stated by itself, to be pooled.

        That change follows the weather. Taken as one value for a whole pool, it would leak into
        the other patterns whenever it moves quickly, as in a frost.
        """
        only = np.zeros_like(block.information)
        only[0, 0] = 1
        uniform = self._overall @ self._likeliest(block)
        rest = block.about(uniform * only[0]).allowing(only + WANDER**2 * np.eye(len(only)))
        stated = Evidence(uniform * self._overall, np.outer(self._overall, self._overall))
        return rest + stated * UNIFORM_ERROR**-2

    def _likeliest(self, evidence: Evidence) -> np.ndarray:
        return np.asarray(self._anything @ evidence.allowing(self._anything).score)

    def _allow_routine(self, pieces: Sequence[Evidence]) -> None:
        """Whatever came and went while the baseline was learned is this building's routine."""
        routine = np.zeros(len(self.patterns.vectors))
        for piece in pieces:
            z, deviation = self.patterns.measure(self.cleared(self.apart(piece)))
            worst = abs(z).argmax()
            if abs(z[worst]) > ROUTINE_Z:
                routine[worst] = max(routine[worst], abs(z[worst]) * deviation[worst] / 2)
        scaled = self.patterns.vectors * routine[:, None]
        self._steady += scaled.T @ scaled

    def detectable_losses(
        self, evidence: Evidence, member: Member | None = None, weather: float = USUAL_SEASON
    ) -> np.ndarray:
        """For each storey, the smallest loss in that member, or in all, that the evidence shows."""
        _, deviation = self.patterns.measure(evidence.allowing(self.harmless(weather)))
        least = self.patterns.least(weather)
        threshold = (
            np.maximum(ALARM_Z * deviation[: len(least)], least) + SURE_Z * deviation[: len(least)]
        )
        both_ways = [
            index
            for index, place in enumerate(self.patterns.places)
            if len(place.storeys) == 1 and place.member == member and not place.direction
        ]
        return np.array([loss_of(amount) for amount in threshold[both_ways]])


@lru_cache(maxsize=1)
def reference(model: Model, baseline: Baseline) -> Reference:
    """Both are immutable and compared by identity, so copies of a monitor share one fit."""
    try:
        return Reference(model, baseline)
    except np.linalg.LinAlgError as error:
        raise misfit("its frame cannot be fitted to the baseline") from error
