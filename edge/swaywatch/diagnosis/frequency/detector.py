"""The model-free watch on a building's frequencies: learning them, then following them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field, structs

from swaywatch.diagnosis.baseline import FEWEST_PIECE_WINDOWS, Baseline
from swaywatch.diagnosis.frequency import model
from swaywatch.diagnosis.frequency.change import ChangeDetector, Decision
from swaywatch.diagnosis.frequency.environment import MODES, WINDOWS, Environment
from swaywatch.diagnosis.frequency.gate import SignalGate
from swaywatch.diagnosis.frequency.learning import (
    DRAFT_WINDOWS,
    Learning,
    correspondence,
    keep_frequencies,
)
from swaywatch.diagnosis.frequency.memory import ChangeMemory, Shaking, ShiftHistory, origin_of
from swaywatch.diagnosis.frequency.orientation import TURNED_WINDOWS, Orientation
from swaywatch.diagnosis.frequency.reference import ReferenceModes, choose_modes
from swaywatch.diagnosis.frequency.tracking import HEARD, ModeTracker, Reading
from swaywatch.diagnosis.temperature import FREEZING_C
from swaywatch.dsp.peaks import log_power, signal_to_noise
from swaywatch.dsp.spectra import Spectrum
from swaywatch.signals import WINDOW_S, Channel

_MODELESS_WINDOWS = 30  # after which learning that has found no mode starts again
_SETTLING_WINDOWS = 40  # in which a step can still be cut out of a finished baseline


class FrequencyMemory(Struct):
    """`minute` is the detector's own clock: it never goes back, whatever the host's does.

    `places` is where `tracking` seeks each mode. By view, `unheard` counts the usable windows
    without it, and `fresh` those with it since shaking or a gap. `turned` counts a channel's.
    """

    minute: float = 0.0
    learning: Learning | None = field(default_factory=Learning)
    baseline: Baseline | None = None
    reference: ReferenceModes | None = None
    change: ChangeMemory | None = None
    weather: Environment = field(default_factory=Environment)
    gate: SignalGate = field(default_factory=SignalGate)
    places: list[int] = []
    unheard: list[int] = []
    fresh: list[int] = []
    turned: dict[str, int] = {}
    measured_minute: float = 0.0
    measured_s: float = 0.0
    gap_s: tuple[float, float] | None = None
    jump_windows: int = 0
    unknown_gap: bool = False
    shaken_s: float | None = None
    shaken: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """What one window gave. It is `usable` when the building was heard in it.

    A new loss's `tracks` are those of `reference`, which an alarm during learning replaces.
    """

    usable: bool = False
    unfamiliar: bool = False
    jumped: bool = False
    verdict: Decision | None = None
    reference: ReferenceModes | None = None


class FrequencyDetector:
    def __init__(self, baseline_windows: int, memory: FrequencyMemory) -> None:
        self.memory = memory
        self._target = max(baseline_windows, FEWEST_PIECE_WINDOWS)
        self._bind()

    def _bind(self) -> None:
        memory = self.memory
        self._trackers: dict[tuple[tuple[str, ...], int], ModeTracker] = {}
        self._detector: ChangeDetector | None = None
        self._orientation: Orientation | None = None
        if memory.reference and memory.change and memory.baseline:
            self._detector = ChangeDetector(memory.reference, memory.change, memory.weather)
            self._orientation = Orientation(memory.reference, memory.baseline)
        self.shifts = self._present_shifts()
        self.covered = [True] * len(memory.reference.views if memory.reference else ())

    @property
    def learned(self) -> bool:
        learning = self.memory.learning
        return learning is None or learning.done_windows is not None

    @property
    def relearning(self) -> bool:
        return self.memory.learning is not None and self.memory.learning.channel is not None

    @property
    def progress(self) -> tuple[int, int]:
        return self.memory.learning.windows if self.memory.learning else 0, self._target

    @property
    def channel_names(self) -> list[str]:
        return [c.name for c in self.memory.baseline.channels] if self.memory.baseline else []

    def match(self, channels: Sequence[Channel]) -> tuple[list[str], list[str]]:
        """The baseline's channels that are in their place among these, and those that are not."""
        present = {channel.name: channel for channel in channels}
        same: list[str] = []
        mismatched: list[str] = []
        for was in self.memory.baseline.channels if self.memory.baseline else ():
            now = present.get(was.name)
            pairs = ((was.floor, now.floor), (was.direction, now.direction)) if now else ()
            kept = now is not None and all(a == b or None in (a, b) for a, b in pairs)
            (same if kept else mismatched).append(was.name)
        return same, mismatched

    def split(self) -> tuple[Baseline | None, FrequencyMemory]:
        """The finished baseline, and the working memory without it. A draft is working memory."""
        if self.learned or self.relearning:
            return self.memory.baseline, structs.replace(self.memory, baseline=None)
        return None, self.memory

    def acknowledge(self) -> bool:
        """End the watch on a rise that went away unexplained, and say whether there was one."""
        known = self.memory.change
        if known is None or known.doubt_minute < self.memory.minute:
            return False
        known.doubt_minute = -math.inf
        return True

    def start_from(self, baseline: Baseline) -> None:
        """Watch from a finished baseline alone, as if the building had been unseen for days."""
        memory = self.memory
        memory.learning, memory.measured_s = None, baseline.pieces[-1].end_s
        self._follow_baseline(baseline)
        memory.minute += model.USUAL_AGE_MINUTES

    def _tracker(self, names: tuple[str, ...], bins: int) -> ModeTracker | None:
        reference, baseline = self.memory.reference, self.memory.baseline
        if reference is None or baseline is None:
            return None
        if (names, bins) not in self._trackers:
            if len(self._trackers) > 3:
                self._trackers.clear()
            self._trackers[names, bins] = ModeTracker(reference, baseline, names, bins)
        return self._trackers[names, bins]

    def shake(self, time_s: float, ago_minutes: float, peak_m_s2: float) -> None:
        memory = self.memory
        if memory.change:
            memory.change.shake(Shaking.of(memory.minute - ago_minutes, time_s, peak_m_s2))
        if not memory.shaken or max(memory.fresh, default=1):
            memory.shaken_s = time_s
        memory.shaken = True
        self._interrupt()

    def _interrupt(self) -> None:
        self.memory.fresh = [0] * len(self.memory.fresh)
        for tracker in self._trackers.values():
            tracker.forget()

    def find_turned(self, spectrum: Spectrum | None) -> list[str]:
        """The channels that are surely turned. That stands until a window shows otherwise."""
        memory = self.memory
        if self.relearning:
            return []
        if spectrum and self._orientation and self.learned:
            memory.turned = self._orientation.count(memory.turned, spectrum, self.shifts)
        return [name for name, count in memory.turned.items() if count == TURNED_WINDOWS]

    def update(self, spectrum: Spectrum, names: tuple[str, ...]) -> Step:
        """Measure one window on the `names` that match the baseline, and learn from it."""
        memory = self.memory
        if (gap := memory.minute - memory.measured_minute - 1) >= model.SHORT_GAP_MINUTES:
            memory.fresh = [0] * len(memory.fresh)
        if self.relearning:
            names = tuple(name for name in names if name not in memory.turned)
        tracker = self._tracker(names, len(spectrum.coefficients))
        self.covered = tracker.covered if tracker else []
        if tracker is None or not any(tracker.covered):
            loudest = 0.0
            for power in spectrum.power.T:
                if (loudest := max(loudest, signal_to_noise(log_power(power)))) >= HEARD:
                    break
            step = Step(usable=loudest >= HEARD)
            memory.gate.update(step.usable, loudest)
            if memory.reference is None and memory.gate.low_snr and not memory.gate.run:
                # What is left of a machine passes for sway in a window now and then.
                memory.learning = Learning()
        elif memory.turned.keys() & set(names):
            step = Step()  # it may be turned, which the next windows will tell
        else:
            power, machines_hz = spectrum.select(names).power, spectrum.machines_hz
            step = self._decide(spectrum, tracker.read(power, memory.places, machines_hz))
        if step.usable:
            if gap >= model.HOUR and memory.reference:
                start_s = memory.measured_s
                memory.gap_s = start_s, start_s if memory.unknown_gap else spectrum.end_s - WINDOW_S
            memory.measured_minute, memory.measured_s = memory.minute, spectrum.end_s
            memory.unknown_gap = False
            self._learn(spectrum, step)
        memory.jump_windows = model.STEP_WINDOWS if step.jumped else max(memory.jump_windows - 1, 0)
        return step

    def _decide(self, spectrum: Spectrum, reading: Reading) -> Step:
        memory, reference = self.memory, self.memory.reference
        assert self._detector and reference
        found = np.isfinite(reading.shifts).tolist()
        # A faint window counts only while the building is being heard, and on two modes.
        faint = not memory.gate.low_snr and sum(found) >= min(2, len(found))
        usable = any(found) and (reading.signal_to_noise >= HEARD or faint)
        memory.gate.update(usable, reading.signal_to_noise)
        if not usable:
            return Step(unfamiliar=reading.signal_to_noise >= 2 * HEARD, jumped=reading.strange)
        heard = {track.view for i, track in enumerate(reference.tracks) if found[i]}
        memory.unheard = [0 if view in heard else n + 1 for view, n in enumerate(memory.unheard)]
        memory.fresh = [min(n + (view in heard), model.DAY) for view, n in enumerate(memory.fresh)]
        memory.shaken &= min(memory.fresh) <= model.HOUR
        falls = sorted(fall for fall in (self.shifts - reading.shifts).tolist() if fall == fall)
        jumped = reading.strange or (bool(falls) and falls[(len(falls) - 1) // 2] > model.JUMP)
        row = memory.weather.row(memory.minute, spectrum.rms_m_s2, reading.shifts)
        row[WINDOWS] = spectrum.share
        verdict = self._detector.update(row, reading.missing.tolist())
        self.shifts = self._present_shifts()
        return Step(True, False, jumped, verdict, reference)

    def _present_shifts(self) -> np.ndarray:
        return self.memory.change.history.now()[MODES] if self.memory.change else np.empty(0)

    def _learn(self, spectrum: Spectrum, step: Step) -> None:
        memory, learning = self.memory, self.memory.learning
        if learning is None:
            return
        onset = memory.change.onset(self.shifts) if memory.change and not self.relearning else None
        lost = memory.change is not None and memory.change.loss is not None
        if onset is not None and learning.windows < min(model.HOUR, self._target / 4) and not lost:
            # So few windows would be a poor baseline for years, and a rise is no harm.
            memory.learning = Learning()
            memory.baseline = memory.reference = memory.change = None
            memory.fresh, memory.unheard = [], []
            self._bind()
        elif onset is not None:
            # A change ends the learning: the baseline is what came before it.
            cut = learning.cut(memory.minute - onset - (learning.done_windows or 0))
            if cut or learning.done_windows is None:
                self._follow_baseline(learning.baseline())
            memory.learning = None
        elif learning.done_windows is not None:
            learning.done_windows += 1
            if learning.done_windows > _SETTLING_WINDOWS:
                memory.learning = None
        elif self._steady(step) and spectrum.share == 1 and learning.add(spectrum, self._target):
            windows = learning.windows
            draft = not self.relearning and (windows in DRAFT_WINDOWS or not memory.reference)
            heard = memory.reference or not memory.gate.low_snr
            if heard and windows >= FEWEST_PIECE_WINDOWS and (draft or windows >= self._target):
                if self._follow_baseline(learning.baseline()) and windows >= self._target:
                    learning.done_windows, memory.turned = 0, {}
                elif windows >= _MODELESS_WINDOWS and memory.reference is None:
                    memory.learning = Learning()

    def _steady(self, step: Step) -> bool:
        memory, reference = self.memory, self.memory.reference
        if memory.change is None or reference is None or step.verdict is None:
            return True
        # A higher peak that has gone was as likely a machine, and may never come back.
        vanishing = any(reference.is_first(track) for track in memory.change.missing)
        unsettled = step.verdict.suspected is not None or step.jumped or memory.change.softening
        return not (unsettled or vanishing or max(memory.fresh) <= model.LEVEL_WINDOWS / 2)

    def _follow_baseline(self, baseline: Baseline) -> bool:
        """Follow this baseline, if it has modes, keeping what has been measured."""
        memory, change = self.memory, self.memory.change
        if self.relearning and memory.baseline:
            heard = self.shifts[np.isfinite(self.shifts)]
            shift = float(np.median(heard)) if len(heard) else 0.0
            baseline = keep_frequencies(baseline, memory.baseline, shift, memory.turned)
        reference = choose_modes(baseline)
        if not reference.tracks:
            return False
        origin = origin_of(baseline, len(reference.tracks), memory.minute, memory.measured_s)
        places = [0] * len(reference.tracks)
        if change is None:
            change = memory.change = ChangeMemory(origin, ShiftHistory.begin(origin))
        else:
            assert memory.reference and memory.baseline
            old = memory.reference, memory.baseline
            sources, offsets = correspondence(reference, baseline, *old, memory.turned)
            change.restate(sources, offsets)
            places = [0 if source is None else memory.places[source] for source in sources]
        if not self.relearning:
            known_c = (p.temperature_c for p in baseline.pieces if p.temperature_c is not None)
            change.origin, change.frozen = origin, min(known_c, default=math.inf) < FREEZING_C
        views = len(reference.views)
        memory.fresh, memory.unheard = [max(memory.fresh, default=model.DAY)] * views, [0] * views
        memory.baseline, memory.reference, memory.places = baseline, reference, places
        self._bind()
        return True
