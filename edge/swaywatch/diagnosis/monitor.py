"""Runs the detectors on each window, and hands their findings to the states."""

from dataclasses import replace

from msgspec import structs

from swaywatch.diagnosis import reasons
from swaywatch.diagnosis.alarm import Alarm
from swaywatch.diagnosis.detector import Detector, Finding, Measures, Settings
from swaywatch.diagnosis.earthquakes import Shock
from swaywatch.diagnosis.parts import Packer, Parts, unpack
from swaywatch.diagnosis.states import Diagnosis, States
from swaywatch.diagnosis.strain.detector import StrainDetector
from swaywatch.diagnosis.vibration import VibrationDetector
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.earthquake.history import History
from swaywatch.errors import InputError
from swaywatch.models.model import Model
from swaywatch.protocol.fields import Inspection, governing_drift
from swaywatch.signals import Window

__all__ = ["Monitor", "Settings"]

# Where two give the same figure, the message has the first one's.
DETECTORS: list[type[Detector]] = [VibrationDetector, StrainDetector]
HISTORY_PART = "history"


class Monitor:
    """One building's diagnosis. `parts` is what an earlier `parts()` gave."""

    def __init__(self, settings: Settings, model: Model | None, parts: Parts | None = None) -> None:
        self._settings, self._model = settings, model
        self._packer = Packer()
        self.states = States(parts or {})
        self.history = unpack(parts or {}, HISTORY_PART, History) or History()
        self._start(parts or {})

    def parts(self) -> dict[str, bytes | memoryview]:
        values = self.states.save()
        values[HISTORY_PART] = self.history if self.history != History() else None
        for detector in self.detectors:
            values |= detector.save()
        return self._packer.pack(values)

    def use_model(self, model: Model | None) -> None:
        for detector in self.detectors:
            detector.use_model(model)
        self._model = model

    def assess(self, window: Window) -> Diagnosis:
        findings = [finding for one in self.detectors if (finding := one.observe(window))]
        findings = findings or [Finding(blind=reasons.NO_CHANNELS, blind_by_fault=True)]
        self._measures = self._explained(_merged(findings))
        return self._without_unfounded_class(
            self.states.step(window.end_s, findings, self._measures)
        )

    def shaken(self, event: SeismicEvent) -> Diagnosis:
        if event.revision == 0:
            for detector in self.detectors:
                detector.shaken(event)
        known = self.states.alarm.earthquakes.find(event.id)
        if event.history is not None and not (known and known.status == "cleared"):
            self.history = self.history.merged(event.history, event.id)
        shock = None if event.phase == "start" else Shock.of(event, self._settings.limit_alarms)
        measures = replace(self._measures, damage=None)
        if (worst := governing_drift(event.drifts)) and worst.ratio >= worst.limit:
            measures = replace(measures, score=worst.ratio / worst.limit)
        return self.states.shaken(event.time_s, event.start_s, shock, measures)

    def acknowledge(self, time_s: float) -> Diagnosis:
        if not self.states.alarm.is_open and sum(one.acknowledge() for one in self.detectors):
            return self.states.restate(time_s, self._measures)
        return self._without_unfounded_class(self.states.acknowledge(time_s, self._measures))

    def inspect(self, time_s: float, inspection: Inspection, backdated: bool = False) -> Diagnosis:
        diagnosis = self.states.inspect(time_s, inspection, backdated, self._measures)
        if not self.states.alarm.earthquakes.uncleared:
            self.history = self.history.inspected()
        return self._without_unfounded_class(diagnosis)

    def rebaseline(self, time_s: float, channel: str | None = None) -> Diagnosis:
        if channel is None:
            self.states.alarm.check_rebaseline()
            self._start({})
            self.history = History()
        elif owner := next((one for one in self.detectors if channel in one.channel_names), None):
            owner.relearn(channel)
            self._measures = Measures()
        else:
            names = ", ".join(name for one in self.detectors for name in one.channel_names)
            raise InputError(f"There is no channel {channel!r}. Choose from: {names}.")
        return self.states.rebaseline(time_s, channel)

    def return_to(self, time_s: float, archived: Parts, baseline: str) -> Diagnosis:
        """Take up an earlier baseline again, with any alarm that stood against it."""
        self.states.alarm.check_rebaseline()
        alarm = Alarm(archived)
        self._start(archived)
        return self.states.return_to(time_s, alarm, baseline)

    def _start(self, parts: Parts) -> None:
        self.detectors = [kind(self._settings, self._model, parts) for kind in DETECTORS]
        self._measures = Measures()

    def _explained(self, measures: Measures) -> Measures:
        """A subscriber has no model file in which to look a label up."""
        if not (self._model and measures.model):
            return measures
        used = {*measures.opinions.values(), measures.damage and measures.damage.label}
        known = self._model.manifest.classes
        classes = {one.label: one.description[:200] for one in known if one.label in used}
        return replace(measures, model=structs.replace(measures.model, classes=classes))

    def _without_unfounded_class(self, diagnosis: Diagnosis) -> Diagnosis:
        """A node that cannot tell names no damage, and only `normal` has the healthy class."""
        damage, state = diagnosis.measures.damage, diagnosis.state
        if damage is None or state == "normal":
            return diagnosis
        healthy = self._model is not None and damage.label == self._model.labels[0]
        if healthy or state in ("unknown", "learning"):
            return replace(diagnosis, measures=replace(diagnosis.measures, damage=None))
        return diagnosis


def _merged(findings: list[Finding]) -> Measures:
    first, *others = (finding.measures for finding in findings)
    for other in others:
        scores = [score for score in (first.score, other.score) if score is not None]
        first = replace(
            first,
            score=max(scores, default=None),
            damage=first.damage or other.damage,
            opinions=first.opinions or other.opinions,
            model=first.model or other.model,
            faults=first.faults + other.faults,
            problems=first.problems + other.problems,
        )
    return first
