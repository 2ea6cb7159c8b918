"""The detector of ambient vibration: the natural frequencies and, with a model, the storeys."""

import math
from dataclasses import replace

from msgspec import Struct, field, structs

from swaywatch.diagnosis import coverage, reasons
from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.detector import Confirmed, Detector, Finding, Period, Settings
from swaywatch.diagnosis.frequency import status, wording
from swaywatch.diagnosis.frequency.detector import FrequencyDetector, FrequencyMemory, Step
from swaywatch.diagnosis.frequency.learning import Learning
from swaywatch.diagnosis.localisation import LocalisationMemory, Localiser
from swaywatch.diagnosis.parts import Parts, unpack
from swaywatch.dsp.hum import ToneTracker
from swaywatch.dsp.spectra import Spectrum, spectrum
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.models.model import Model
from swaywatch.protocol.fields import Cause, Direction, Fault, Mode
from swaywatch.signals import WINDOW_S, Window

_UNKNOWN_GAP_MINUTES = 3 * 24 * 60
_SAME_LOSS_MINUTES = 3
_MOST_MODES = 6
BASELINE_PART, MEMORY_PART = "vibration.baseline", "vibration.memory"
_LATER_PART = "vibration.directions"


class VibrationMemory(Struct):
    """`later` follows each direction that could not be learned with the baseline."""

    frequencies: FrequencyMemory = field(default_factory=FrequencyMemory)
    later: dict[Direction, FrequencyMemory] = {}
    localisation: LocalisationMemory = field(default_factory=LocalisationMemory)
    end_s: float | None = None
    fault_windows: dict[str, int] = {}
    alerted_cause: Cause | None = None
    alerted_minute: float = -math.inf


class VibrationDetector(Detector):
    def __init__(self, settings: Settings, model: Model | None, parts: Parts) -> None:
        saved = unpack(parts, MEMORY_PART, VibrationMemory)
        self._memory = memory = saved or VibrationMemory()
        self._settings = settings
        self._frequencies = self._resume(memory.frequencies, stored_baseline(parts))
        later = unpack(parts, _LATER_PART, dict[Direction, Baseline]) or {}
        self._later = {
            one: self._resume(memory.later.setdefault(one, FrequencyMemory()), later.get(one))
            for one in sorted({*later, *memory.later})
        }
        if self.baseline and not saved:
            memory.end_s = self.baseline.pieces[-1].end_s
        self.use_model(model)
        self._hum = ToneTracker()
        self._restarted = True
        self._unfamiliar = False

    def _resume(self, known: FrequencyMemory, baseline: Baseline | None) -> FrequencyDetector:
        known.baseline = baseline if baseline and known.reference else known.baseline
        detector = FrequencyDetector(self._settings.baseline_minutes, known)
        if baseline and not known.reference:
            detector.start_from(baseline)
        return detector

    @property
    def _detectors(self) -> list[FrequencyDetector]:
        return [self._frequencies, *self._later.values()]

    @property
    def baseline(self) -> Baseline | None:
        return self._memory.frequencies.baseline if self._frequencies.learned else None

    @property
    def channel_names(self) -> list[str]:
        learned = (name for one in self._detectors for name in one.channel_names)
        return list(dict.fromkeys([*self._memory.fault_windows, *learned]))

    def save(self) -> dict[str, object]:
        baseline, frequencies = self._frequencies.split()
        later = {direction: one.split() for direction, one in self._later.items()}
        rest = {direction: memory for direction, (_, memory) in later.items()}
        return {
            BASELINE_PART: baseline,
            _LATER_PART: {one: learned for one, (learned, _) in later.items() if learned} or None,
            MEMORY_PART: structs.replace(self._memory, frequencies=frequencies, later=rest),
        }

    def use_model(self, model: Model | None) -> None:
        suited = model if model and model.manifest.kind == "vibration" else None
        self._localiser = Localiser(self._settings, suited, self._memory.localisation)

    def shaken(self, event: SeismicEvent) -> None:
        peak_m_s2 = max((peak.acceleration_m_s2 for peak in event.peaks), default=0.0)
        ago_minutes = ((self._memory.end_s or event.start_s) - event.start_s) / WINDOW_S
        for one in self._detectors:
            one.shake(event.start_s, ago_minutes, peak_m_s2)

    def acknowledge(self) -> bool:
        return sum(one.acknowledge() for one in self._detectors) > 0

    def relearn(self, channel: str) -> None:
        """Learn the channels' relations anew, and keep the building's frequencies."""
        owners = [one for one in self._later.values() if channel in one.channel_names]
        for one in owners or [self._frequencies]:
            # A draft baseline has no frequencies worth keeping.
            one.memory.learning = Learning(
                channel=channel if one.learned or one.relearning else None
            )
        self._localiser.lose_reference()

    def observe(self, window: Window) -> Finding | None:
        # With a baseline, it must say that it cannot tell when its channels are gone.
        if not (window.channels or self.baseline):
            return None
        memory, main, known = self._memory, self._frequencies, self._memory.frequencies
        self._add_directions(window)
        self._tick(window)
        measured = spectrum(window, self._hum) if window.usable else None
        turned = tuple(Fault(name, "turned") for name in main.find_turned(measured))
        window = replace(window, faults=window.faults + turned)
        faulty = {fault.channel for fault in window.faults}
        memory.fault_windows = {
            c.name: memory.fault_windows.get(c.name, 0) + 1 if c.name in faulty else 0
            for c in window.channels
        }
        steps = self._measure(window, measured)
        step = steps[main]
        self._unfamiliar = step.unfamiliar or (self._unfamiliar and not step.usable)

        news = []
        for one, taken in steps.items():
            if taken.verdict and (found := taken.verdict.loss or taken.verdict.softening):
                onset_s = status.time_of(one.memory, found.to_minute, window.end_s)
                news.append((status.confirmed(one.memory, taken, window.end_s), onset_s))
        if suspects := [onset_s for change, onset_s in news if change]:
            self._localiser.suspect(suspects[0])
        changed = any(one.memory.change and one.memory.change.loss for one in steps)
        verdicts = [taken.verdict for taken in steps.values() if taken.verdict]
        heard = (step.usable and not step.jumped) or (changed and step.unfamiliar)
        location = self._localiser.localise(
            window,
            measured if heard and window.good_share == 1 else None,
            self.baseline,
            changed=changed,
            changing=any(verdict.suspected is not None for verdict in verdicts),
            frosty=known.weather.frosty(known.minute),
        )
        softened = any(change is None for change, _ in news)
        news.append((location.change, location.since_s or window.end_s))

        valid = [name for name, count in memory.fault_windows.items() if not count]
        covered = coverage.covered(self._detectors, window.channels, valid)
        sensors = status.Sensors(
            window,
            memory.fault_windows,
            [name for one in steps for name in one.match(window.channels)[1]],
            [flag for one in steps for flag in one.covered]
            if measured and known.reference
            else None,
            self._unfamiliar,
        )
        blind, by_fault = status.blind(known, sensors)
        watch = (status.watch(one.memory, taken, window) for one, taken in steps.items())
        every = (*(verdict.score for verdict in verdicts), location.measures.score)
        scores = [max(value, 0.0) for value in every if value is not None]
        half_blind = bool(sensors.faults) and "fault" in covered.directions.values()
        measures = replace(
            location.measures,
            score=max(scores, default=None) if self.baseline or changed else None,
            baseline=self._period(),
            modes=self._modes(steps),
            coverage=covered.directions,
            faults=turned,
        )
        return Finding(
            change=self._first_news(news, window.end_s),
            changed=changed or location.changed,
            detail=location.detail,
            present=next(filter(None, map(status.present, steps)), None),
            blind=blind,
            blind_by_fault=by_fault or half_blind,
            learning=None if main.learned else wording.learning_modes(*main.progress),
            watch=reasons.join(
                next(filter(None, watch), location.watch),
                status.degraded(sensors, covered.lost, self._localiser.channel_names),
                covered.watch,
            ),
            urgent=softened,
            note=reasons.join(
                status.aftermath(known, step, window.end_s), covered.note, location.note
            ),
            measures=measures,
        )

    def _add_directions(self, window: Window) -> None:
        reference = self._memory.frequencies.reference
        if not (reference and self._frequencies.learned):
            return
        wanted = coverage.directions(window.channels)
        for direction in set(wanted) - {view.direction for view in reference.views}:
            if direction not in self._later:
                known = self._memory.later[direction] = FrequencyMemory()
                self._later[direction] = self._resume(known, None)
        for direction in self._later.keys() - set(wanted):
            if not self._later[direction].learned:
                del self._later[direction], self._memory.later[direction]

    def _tick(self, window: Window) -> None:
        memory = self._memory
        minutes = 1.0 if memory.end_s is None else (window.end_s - memory.end_s) / WINDOW_S
        # A Pi has no clock of its own: until it is set, nobody knows how long the node was off.
        unknown = self._restarted and bool(memory.end_s) and (minutes <= 0 or not window.clock_ok)
        for one in self._detectors:
            known = one.memory
            known.minute += max(minutes, _UNKNOWN_GAP_MINUTES if unknown else 1.0)
            known.unknown_gap |= unknown
            known.weather.update(window.temperature_c, known.minute)
            if window.shaking:
                one.shake(window.end_s, 0.5, 0.0)
        memory.end_s, self._restarted = window.end_s, False

    def _measure(self, window: Window, measured: Spectrum | None) -> dict[FrequencyDetector, Step]:
        steps = dict.fromkeys(self._detectors, Step())
        for direction, one in ((None, self._frequencies), *self._later.items()):
            channels = measured.channels if measured else ()
            own = [c.name for c in channels if direction in (None, c.direction)]
            if measured and own:
                placed = one.match(window.channels)[0]
                names = tuple(n for n in placed if n in own and not self._memory.fault_windows[n])
                steps[one] = one.update(measured.select(own), names)
        return steps

    def _first_news(
        self, news: list[tuple[Confirmed | None, float]], end_s: float
    ) -> Confirmed | None:
        """Two detectors that confirm one loss, minutes apart, give one alert."""
        memory, minute = self._memory, self._memory.frequencies.minute
        for change, onset_s in news:
            if change is None:
                continue
            onset = minute - (end_s - onset_s) / WINDOW_S
            later = onset > memory.alerted_minute + _SAME_LOSS_MINUTES
            # A storey's second loss may be dated before its first.
            again = change.cause == memory.alerted_cause == "storey"
            memory.alerted_cause = change.cause
            if later or again:
                memory.alerted_minute = minute
                return change
        return None

    def _period(self) -> Period | None:
        if (baseline := self.baseline) is None:
            return None
        return Period(baseline.id, baseline.pieces[0].start_s, baseline.pieces[-1].end_s)

    def _modes(self, steps: dict[FrequencyDetector, Step]) -> tuple[Mode, ...]:
        modes: list[Mode] = []
        for one, step in steps.items():
            if (reference := one.memory.reference) is None:
                continue
            pairs = zip(reference.tracks, one.shifts.tolist(), strict=True)
            for track, shift in sorted(pairs, key=lambda pair: -pair[0].prominence):
                hz, direction = track.frequency_hz, reference.views[track.view].direction
                if not any(
                    m.direction == direction and abs(m.baseline_hz / hz - 1) < 0.02 for m in modes
                ):
                    heard = step.verdict and not math.isnan(shift)
                    modes.append(Mode(hz * math.exp(shift) if heard else None, hz, direction))
        return tuple(sorted(modes, key=lambda mode: mode.baseline_hz)[:_MOST_MODES])


def stored_baseline(parts: Parts) -> Baseline | None:
    """The finished baseline in a node's saved state."""
    return unpack(parts, BASELINE_PART, Baseline)
