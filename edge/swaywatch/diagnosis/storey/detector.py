"""Pools the blocks' evidence over time, and tests it for a new loss or the end of one.

The pools allow for what averaging never removes: occupancy, storeys and members that feel the
weather unequally, the baseline's own error, and whatever came and went while it was learned.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct, field

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.course import Course, shown_by
from swaywatch.diagnosis.storey.evidence import Evidence
from swaywatch.diagnosis.storey.patterns import Mass, PatternTest
from swaywatch.diagnosis.storey.reference import BLOCK_WINDOWS, UNSEEN, reference
from swaywatch.diagnosis.temperature import FREEZING_C
from swaywatch.dsp.spectra import Spectrum
from swaywatch.models.model import Model
from swaywatch.protocol.fields import Damage, ModelFit
from swaywatch.signals import WINDOW_S

# What each pool keeps from one block to the next: a quarter of an hour, an hour, four hours.
KEEP = (0.5, 0.87, 0.967)
LASTING_MINUTES, RECOVERY_MINUTES = 3 * BLOCK_WINDOWS, 6 * BLOCK_WINDOWS
# The blocks after an alarm sharpen its size, unless they show more: an aftershock may have come.
SETTLING_BLOCKS, SAME_LOSS_SCORE = 8, 0.7
RECOVERED_SCORE, RECOVERED_Z = 0.7, 2.0
# The measured size of a known loss wanders with the loads, by about these shares of it.
WANDER_ALONG, WANDER_ACROSS = 0.15, 0.08
MOST_FURTHER_LOSSES = 8
_SIGN = "loss"
# A block that spanned a night or a power cut would date a loss from before it.
LONGEST_PAUSE_S = 60 * WINDOW_S


@dataclass(frozen=True, slots=True)
class StoreyReading:
    """`alarm` is true once for each new or further loss; `changed` until the building is back.

    `mass` says whether more weight on `floor` explains the change: "maybe" as well as a loss would.
    `unlike` are the model's classes that the evidence rules out.
    """

    score: float | None = None
    watch: bool = False
    alarm: bool = False
    changed: bool = False
    since_s: float | None = None
    damage: Damage | None = None
    mass: Mass = "no"
    floor: int | None = None
    unlike: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class WindowSum:
    """Sums over windows, each counted by the share of its minute that was good."""

    start_s: float
    windows: float
    cross: np.ndarray
    weight: float

    @classmethod
    def of(cls, spectrum: Spectrum, earlier: "WindowSum | None") -> "WindowSum":
        share = float(spectrum.share)
        cross, weight = share * spectrum.cross, share * spectrum.weight
        if earlier is None:
            return cls(spectrum.end_s - WINDOW_S, share, cross, weight)
        windows = earlier.windows + share
        return cls(earlier.start_s, windows, earlier.cross + cross, earlier.weight + weight)


class Pool(Struct, frozen=True, eq=False):
    """Summed evidence, as the upper triangle of [information | score], to keep the memory small."""

    packed: np.ndarray
    blocks: int


class StoreyLoss(Struct, frozen=True):
    """`found` is each alarm's pattern and size. `amount` is the whole loss at the last one."""

    found: tuple[tuple[int, float], ...]
    amount: float

    def worsened(self, further: "StoreyLoss") -> "StoreyLoss":
        later = (self.found[1:] + further.found)[-MOST_FURTHER_LOSSES:]
        return StoreyLoss(self.found[:1] + later, further.amount)


class StoreyMemory(Struct, eq=False):
    """`known` is the evidence of the last alarm's loss, and `since` that of a suspected one.

    It changes once a block. The windows of an unfinished block are lost in a restart.
    """

    pools: tuple[Pool, ...] = ()
    since: Pool | None = None
    known: Pool | None = None
    course: Course[StoreyLoss] = field(default_factory=Course)
    since_s: float | None = None
    score: float | None = None
    damage: Damage | None = None
    mass: Mass = "no"
    floor: int | None = None
    unlike: tuple[str, ...] = ()


class StoreyDetector:
    """Nothing here adapts to the building, so no slow loss can be learned away."""

    def __init__(
        self, model: Model, baseline: Baseline, memory: StoreyMemory | None = None
    ) -> None:
        self._reference = reference(model, baseline)
        self.channel_names = self._reference.channel_names
        self.memory = memory or StoreyMemory()
        self._upper = np.triu_indices(
            self._reference.slots.changing, 0, self._reference.slots.changing + 1
        )
        self.fit = self._fit()
        self._frozen = baseline.temperature_c is not None and baseline.temperature_c < FREEZING_C
        self._recent: deque[Spectrum] = deque(maxlen=BLOCK_WINDOWS)
        self._open: WindowSum | None = None
        self._onset_s: float | None = None
        self._refits: list[np.ndarray] = []

    def suspect(self, since_s: float) -> None:
        """Another detector saw a change then, so the evidence from before it is set aside."""
        memory, self._refits = self.memory, []
        late_s = BLOCK_WINDOWS * WINDOW_S
        settled = memory.course.loss and not memory.course.signs
        if not settled or (memory.since_s or 0) < since_s - 2 * late_s:
            self._onset_s = since_s

    def update(self, spectrum: Spectrum, frosty: bool = False) -> StoreyReading:
        """It is `frosty` while the thermometer says that walls and ground may be frozen."""
        spectrum = spectrum.select(self.channel_names)
        if (last := self._recent[-1] if self._recent else None) and (
            abs(spectrum.end_s - last.end_s) > LONGEST_PAUSE_S or spectrum.cells != last.cells
        ):
            self._open = None
            self._recent.clear()
        self._recent.append(replace(spectrum))  # without its cross-spectra, which are large
        block = self._open = WindowSum.of(spectrum, self._open)
        if at_once := self._since_onset(spectrum.end_s):
            block = at_once
        elif block.windows <= BLOCK_WINDOWS - 1:
            return self._reading(alarm=False)
        self._open, windows = None, block.windows
        cross, weight = block.cross / windows, block.weight / windows
        evidence = self._reference.measure(cross, windows, weight, self._refits)
        return self.weigh(evidence, block.start_s, frosty and self._frozen)

    def _since_onset(self, now_s: float) -> WindowSum | None:
        """Drop the pools that reach back before a suspected change, as they would understate it.

        If that is all of them, start anew from the last windows: the first alert cannot wait.
        """
        if self._onset_s is None:
            return None
        onset_s, self._onset_s, memory = self._onset_s, None, self.memory
        spans_s = [2 * BLOCK_WINDOWS * WINDOW_S / (1 - keep) for keep in KEEP]
        pools = [p for p, s in zip(memory.pools, spans_s, strict=False) if s < now_s - onset_s]
        pools += pools[-1:] * (len(KEEP) - len(pools))
        memory.pools, memory.since = tuple(pools), memory.since if pools else None
        if pools:
            return None
        block = None
        for spectrum in self._recent:
            # The window in which it began is part healthy.
            if spectrum.end_s >= min(onset_s + 2 * WINDOW_S, now_s):
                block = WindowSum.of(replace(spectrum), block)
        return block

    def weigh(self, block: Evidence, start_s: float, thawing: bool = False) -> StoreyReading:
        """Take in the evidence of one block, which began at `start_s`.

        While the frost of the baseline may be `thawing`, what that explains cannot last.
        """
        memory, course, test = self.memory, self.memory.course, self._reference.test
        block = self._reference.apart(block)
        earlier: tuple[Pool | None, ...] = memory.pools or (None,) * len(KEEP)
        memory.pools = tuple(map(self._add, earlier, [block] * len(KEEP), KEEP))
        pooled = list(map(self._evidence, memory.pools, KEEP))
        whole = [test(evidence) for evidence in pooled]
        new = whole if memory.known is None else [self._beyond(e) for e in pooled]
        at, strongest = max(enumerate(new), key=lambda pair: pair[1].score)
        shown = shown_by(strongest.score)
        loaded = shown is not False and self._is_load(strongest, pooled[at])
        if loaded or (shown is not False and not self._agrees(block, strongest)):
            shown = False
        if shown and thawing and test(pooled[at], self._reference.thawing).score < 1:
            shown = None if course.signs else True
        alarm = course.observe(_SIGN, shown, BLOCK_WINDOWS, LASTING_MINUTES, start_s)
        sign = course.signs.get(_SIGN)
        # The block in which a change began is part healthy, so the pool starts with the next.
        since = memory.since = self._add(memory.since if alarm else None, block)
        if sign or not course.loss:
            memory.since_s = sign.since if sign else None
        settling = memory.known and not sign and memory.known.blocks < SETTLING_BLOCKS
        if settling and self._beyond(block).score < SAME_LOSS_SCORE:
            memory.known = self._add(memory.known, block)

        tested = [*zip(whole, pooled, strict=True)]
        if sign and (latest := test(fresh := self._evidence(since))).score >= 1:
            tested = [(latest, fresh)]
        clearest, evidence = max(tested, key=lambda pair: _clearness(pair[0]))
        memory.damage, memory.unlike = self._reference.name(evidence)
        memory.score = max(one.score for one in whole)
        memory.mass, memory.floor = (
            ("yes", strongest.floor) if loaded else (clearest.mass, clearest.floor)
        )
        if alarm:
            named = strongest if course.loss else clearest
            course.confirm(StoreyLoss(((named.pattern, named.amount),), clearest.amount))
            memory.known = since
            if new[0].score >= 1:
                memory.pools = (since,) * len(KEEP)
        elif course.loss:
            back = self._is_back(course.loss, whole[0], pooled[0])
            if course.recover(back, BLOCK_WINDOWS, RECOVERY_MINUTES, RECOVERY_MINUTES):
                pools = memory.pools[:1] * len(KEEP)
                self.memory = StoreyMemory(pools, since, score=whole[0].score)
        self.fit = self._fit()
        return self._reading(alarm=alarm)

    def _fit(self) -> ModelFit:
        reference, pools = self._reference, self.memory.pools
        if not (reference.fit.fits and pools):
            return reference.fit
        return reference.fit_in(reference.weather(self._evidence(pools[1])))

    def _is_load(self, test: PatternTest, evidence: Evidence) -> bool:
        """Where a load rivals the loss, all explanations are weighed, and may leave no suspect."""
        rivalled = test.mass == "maybe" and test.floor and not self.memory.course.loss
        return bool(rivalled) and self._reference.name(evidence)[0] is None

    def _agrees(self, block: Evidence, test: PatternTest) -> bool:
        """Whether this block shows the loss too, so that one odd block cannot carry a pool."""
        own = (
            self._reference.cleared(block)
            if self.memory.known is None
            else self._beyond(block).evidence
        )
        z, deviation = (values[test.pattern] for values in self._reference.patterns.measure(own))
        return bool((z + 1) * deviation > test.amount / 2)

    def _beyond(self, evidence: Evidence) -> PatternTest:
        """The test for a loss beyond the one that is known."""
        assert self.memory.known and self.memory.course.loss
        known, size = self._evidence(self.memory.known), len(evidence.score)
        changes = known.estimate(UNSEEN)
        doubt = np.linalg.inv(known.information + np.eye(size) / UNSEEN**2)
        doubt += WANDER_ALONG**2 * np.outer(changes, changes)
        doubt += (WANDER_ACROSS * self.memory.course.loss.amount) ** 2 * np.eye(size)
        return self._reference.test(evidence.about(changes), doubt)

    def _is_back(self, loss: StoreyLoss, recent: PatternTest, evidence: Evidence) -> bool | None:
        """A quiet hour is no repair: every loss must be seen to be gone."""
        z, deviation = self._reference.patterns.measure(self._reference.cleared(evidence))
        small = all(z[at] * deviation[at] < amount / 2 for at, amount in loss.found)
        gone = all((z[at] + RECOVERED_Z) * deviation[at] < amount for at, amount in loss.found)
        return small and recent.score < RECOVERED_SCORE and (gone or None)

    def _reading(self, *, alarm: bool) -> StoreyReading:
        memory = self.memory
        return StoreyReading(
            memory.score,
            bool(memory.course.signs),
            alarm,
            memory.course.loss is not None,
            memory.since_s,
            memory.damage,
            memory.mass,
            memory.floor,
            memory.unlike,
        )

    def _add(self, pool: Pool | None, block: Evidence, keep: float = 1.0) -> Pool:
        packed = np.column_stack([block.information, block.score])[self._upper]
        if pool is None:
            return Pool(packed.astype(np.float32), 1)
        return Pool((pool.packed * keep + packed).astype(np.float32), pool.blocks + 1)

    def _evidence(self, pool: Pool, keep: float = 1.0) -> Evidence:
        size = self._reference.slots.changing
        both = np.zeros((size, size + 1))
        both[self._upper] = pool.packed
        upper = both[:, :-1]
        # Fading weights leave the sum less noisy than its information says.
        worth = (1 + keep) / (1 + keep**pool.blocks)
        return Evidence(both[:, -1], upper + np.triu(upper, 1).T) * worth


def _clearness(test: PatternTest) -> tuple[bool, bool, float]:
    return test.score >= 1, test.score < 1 and test.mass == "yes", test.z
