"""Detects a lasting change in a wall's strain. A model only names the damage."""

import math

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from swaywatch.diagnosis import temperature
from swaywatch.diagnosis.course import NEARLY, Course
from swaywatch.diagnosis.detector import Confirmed, Detector, Finding, Measures, Settings
from swaywatch.diagnosis.parts import Parts, unpack
from swaywatch.diagnosis.reasons import Reason
from swaywatch.diagnosis.strain import loss, status
from swaywatch.diagnosis.strain.change import (
    FULL_AGE_S,
    NEEDS_NO_WITNESS,
    Departure,
    compare,
    deciding,
    quorum,
)
from swaywatch.diagnosis.strain.daily import HOUR_S, THERMOMETER, Days
from swaywatch.diagnosis.strain.gauge import Gauge, GaugeBaseline
from swaywatch.diagnosis.strain.levels import Point
from swaywatch.diagnosis.strain.loss import LastingChange
from swaywatch.diagnosis.strain.model import StrainClassifier
from swaywatch.diagnosis.strain.sun import Kind, Witnesses
from swaywatch.models.model import Model
from swaywatch.protocol.fields import Damage, Fault
from swaywatch.signals import Window

MICRO = 1e6
# No gauge on masonry survives this strain. Readings beyond it are in the wrong unit.
LARGEST_STRAIN = 1.0


class StrainMemory(Struct, frozen=True):
    gauges: dict[str, Gauge] = {}
    air: temperature.LaggedTemperature | None = None
    course: Course[LastingChange] = field(default_factory=Course)
    kinds: dict[str, Kind] = {}
    score: float | None = None


class StrainDetector(Detector):
    def __init__(self, settings: Settings, model: Model | None, parts: Parts) -> None:
        memory = unpack(parts, "strain.memory", StrainMemory)
        baselines = unpack(parts, "strain.baseline", dict[str, GaugeBaseline]) or {}
        self._in_use = bool(memory or baselines)
        memory = memory or StrainMemory()
        self.gauges = memory.gauges | {
            name: baseline.restore(memory.gauges.get(name)) for name, baseline in baselines.items()
        }
        self._baseline_minutes = settings.baseline_minutes
        self._air, self._course, self._score = memory.air, memory.course, memory.score
        self._witnesses = Witnesses(memory.course, memory.kinds)
        self._days = unpack(parts, "strain.days", Days) or Days.empty()
        self._passing: dict[str, np.ndarray] | None = None
        self._stayed: set[str] = set()
        self._restarted = True
        self._needed = 1
        self._faults: tuple[Fault, ...] = ()
        self.use_model(model)

    def save(self) -> dict[str, object]:
        if not self._in_use:
            return {}
        split = {name: gauge.split() for name, gauge in self.gauges.items()}
        gauges = {name: rest for name, (_, rest) in split.items()}
        return {
            "strain.baseline": {name: learned for name, (learned, _) in split.items() if learned},
            "strain.memory": StrainMemory(
                gauges, self._air, self._course, self._witnesses.kinds, self._score
            ),
            "strain.days": self._days,
        }

    def use_model(self, model: Model | None) -> None:
        suited = model is not None and model.manifest.kind == "strain"
        self._classifier = StrainClassifier(model) if model and suited else None
        self._probabilities: dict[str, float] = {}

    @property
    def channel_names(self) -> list[str]:
        return list(self.gauges)

    def relearn(self, channel: str) -> None:
        del self.gauges[channel]
        self._witnesses.forget([channel])
        self._days, self._passing = self._days.without(channel), None

    def observe(self, window: Window) -> Finding | None:
        # Once it has had gauges, it must say that it cannot tell when they are gone.
        self._in_use |= bool(window.strain)
        if not self._in_use:
            return None
        self._allow_for_clock(window)
        self._air = temperature.follow(self._air, window.end_s, window.temperature_c)
        fresh = self._read(window)
        self._needed = quorum(self._watched(window))
        change = self._detect(fresh, window.end_s) if fresh else None
        return self._finding(window, change)

    def _allow_for_clock(self, window: Window) -> None:
        """A Pi has no clock of its own: until it is set, nobody knows how long the node was off."""
        unset, self._restarted = self._restarted and not window.clock_ok, False
        last_s = max((gauge.heard_s for gauge in self.gauges.values()), default=-math.inf)
        hidden_s = FULL_AGE_S - (window.end_s - last_s)
        if hidden_s <= 0 or not (unset or window.end_s < last_s):
            return
        self.gauges = {n: gauge.aged(hidden_s, window.end_s) for n, gauge in self.gauges.items()}
        self._air, self._days = None, Days.empty(self._days.stuck)
        if lasting := self._course.loss:
            self._course.loss = replace(lasting, time_s=lasting.time_s - hidden_s)

    def _watched(self, window: Window) -> dict[str, Gauge]:
        """All but the gauges that left the configuration before they had a baseline."""
        return {n: g for n, g in self.gauges.items() if g.baseline or n in window.strain}

    def _read(self, window: Window) -> set[str]:
        """Take the readings in, find the faults, and return the gauges with news."""
        now_s = window.end_s
        lagged_c = self._lagged_c(now_s)
        faults = {f.channel: f.fault for f in window.faults if f.channel in window.strain}
        fresh = set()
        for name, strain in window.strain.items():
            gauge = self.gauges.get(name) or Gauge(now_s, now_s)
            if strain is not None and not abs(strain) < LARGEST_STRAIN:
                faults[name] = "clipped" if math.isfinite(strain) else "nan"
            elif strain is not None and name not in faults:
                gauge = gauge.read(Point(now_s, MICRO * float(strain), lagged_c))
                if not (gauge.lively and gauge.repeats_now):
                    fresh.add(name)
            self.gauges[name] = gauge
            if fault := gauge.fault(now_s):
                faults.setdefault(name, fault)
        read = {name for name in fresh - faults.keys() if self.gauges[name].ready}
        if read and (hour := int(now_s // HOUR_S)) > self._days.hour:
            measured = temperature.current(self._air, now_s)
            self._days = self._days.extended(
                hour, window.temperature_c, measured, self.gauges, read
            )
            self._passing = None
        for name in self._days.stuck:
            faults.setdefault(name, "flat")
        self._witnesses.forget(self._days.stuck)
        self._faults = tuple(Fault(name, fault) for name, fault in faults.items())
        return fresh

    def _lagged_c(self, now_s: float) -> temperature.Lagged | None:
        return None if THERMOMETER in self._days.stuck else temperature.current(self._air, now_s)

    def _detect(self, fresh: set[str], now_s: float) -> Confirmed | None:
        gauges = self.gauges
        # A noisy gauge still counts, with wider limits: a failing wall may be what shakes it.
        failed = {fault.channel for fault in self._faults if fault.fault != "noisy"}
        levels = {
            name: gauge.level
            for name, gauge in gauges.items()
            if gauge.ready and name not in failed and not gauge.overdue(now_s)
        }
        if self._passing is None:
            compensated = self._lagged_c(now_s) is not None
            self._passing = self._days.passing(gauges, compensated)
            self._stayed = self._days.stayed(gauges, compensated)
        anchors = {name: gauge.recent for name, gauge in gauges.items()}
        sudden = compare(gauges, levels, anchors, now_s, self._passing)
        anchors = {name: gauge.settled or gauge.baseline for name, gauge in gauges.items()}
        gradual = compare(gauges, levels, anchors, now_s, self._passing)
        worst = sudden | {
            name: departure
            for name, departure in gradual.items()
            if name not in sudden or departure.ratio > sudden[name].ratio
        }
        self._score = deciding(worst, self._needed)
        fresh, witnesses = fresh & levels.keys(), self._witnesses
        not_sun = self._stayed | {name for name, far in sudden.items() if far.beyond_sun}
        witnesses.observe(gauges, {name: worst.get(name) for name in sorted(fresh)}, not_sun, now_s)
        over = witnesses.suspects(levels)
        lasted = [
            name
            for name in over
            if witnesses.lasted(name, gauges[name]) and gauges[name].steady(worst[name].total)
        ]
        change = None
        huge = any(abs(worst[name].own) >= NEEDS_NO_WITNESS for name in lasted)
        if len(lasted) >= self._needed or huge:
            is_sudden = (deciding(sudden, min(len(lasted), self._needed)) or 0) >= NEARLY
            change = self._confirm(levels, over, is_sudden, now_s)
            if change and len(over) < self._needed:
                change = change.then(status.ALONE)
        elif len(over) < self._needed:
            for name in fresh - witnesses.kinds.keys():
                self._absorb(name, levels[name], sudden.get(name))
        self._predict(levels)
        if self._course.loss and fresh:
            minutes = min(gauges[name].interval_s for name in fresh) / 60
            self._await_return(self._course.loss, levels, minutes, now_s)
        return Confirmed("change", change) if change else None

    def _absorb(self, name: str, level: Point, sudden: Departure | None) -> None:
        gauge = self.gauges[name].track(level)
        if not gauge.before and not gauge.noisy:
            gauge = gauge.learn_temperature(level)
            if gauge.baseline is None:
                own, shared = (sudden.own, sudden.shared) if sudden else (0.0, 0.0)
                gauge = gauge.learn(level, own, shared, self._baseline_minutes)
        self.gauges[name] = gauge

    def _confirm(
        self, levels: dict[str, Point], over: list[str], is_sudden: bool, now_s: float
    ) -> Reason | None:
        """Take a lasting level as the one to watch from. Gives any new or further loss."""
        course, earlier = self._course, self._course.loss
        for name, gauge in self.gauges.items():
            if earlier is None:
                anchors = (gauge.recent, gauge.baseline)
                first, second = anchors if is_sudden else anchors[::-1]
                gauge = replace(gauge, before=first or second)
            if level := levels.get(name):
                gauge = replace(gauge, recent=level, settled=level)
            self.gauges[name] = gauge
        self._witnesses.forget(self.gauges)
        self._stayed = set()
        changes = self._changes(levels, since_before=True)
        found = LastingChange.of(now_s, changes, over)
        # A gauge that was fitted after the change cannot say whether the wall has come back.
        comparable = any(name in changes for name in over)
        before = loss.since_before(self.gauges, levels, now_s)
        if earlier and comparable and not earlier.is_exceeded(found, before, self._needed):
            course.eased = found.distance < loss.BACK_RATIO * earlier.distance
            return None
        course.confirm(found)
        return status.changed(over, earlier is not None, changes if comparable else {})

    def _changes(self, points: dict[str, Point], since_before: bool) -> dict[str, float]:
        """Each gauge's change since before the alarm, or else since its recent level."""
        return {
            name: gauge.departure(points[name], anchor)
            for name, gauge in self.gauges.items()
            if name in points and (anchor := gauge.before if since_before else gauge.recent)
        }

    def _predict(self, levels: dict[str, Point]) -> None:
        if self._classifier is None:
            return
        changes = self._changes(levels, since_before=self._course.loss is not None)
        shares = self._classifier.probabilities(changes) or ()
        labels = [entry.label for entry in self._classifier.classes]
        self._probabilities = dict(zip(labels, shares, strict=False))
        if lasting := self._course.loss:
            self._course.loss = lasting.with_opinion(self._probabilities)

    def _await_return(
        self, lasting: LastingChange, levels: dict[str, Point], minutes: float, now_s: float
    ) -> None:
        gauges, needed = self.gauges, loss.BACK_MINUTES + minutes
        before = loss.since_before(gauges, levels, lasting.time_s, doubting=False)
        witnesses = min(self._needed, len(lasting.witnesses))
        self._score = max(self._score or 0, deciding(before, witnesses) or 0)
        by_weather = needed if now_s - lasting.time_s < loss.DRIFT_MATTERS_AFTER_S else math.inf
        if self._course.recover(lasting.is_back(before), minutes, needed, by_weather):
            self._witnesses.forget(gauges)
            for name, gauge in gauges.items():
                recent = levels.get(name, gauge.before)
                gauges[name] = replace(gauge, recent=recent, settled=None, before=None)

    def _finding(self, window: Window, change: Confirmed | None) -> Finding:
        gauges, lasting = self._watched(window), self._course.loss
        learned = status.period(gauges)
        blind = status.blind(gauges, window.strain, self._faults)
        watch = status.watch(gauges, self._witnesses, self._air)
        thermometer = self._lagged_c(window.end_s) is not None
        learning = None
        if not learned and (gauges or not window.channels):
            minutes = max((gauge.usual.minutes for gauge in gauges.values()), default=0)
            learning = status.learning(minutes, self._baseline_minutes)

        damage = fit = None
        opinions = {}
        if self._classifier:
            fit = self._classifier.fit(window.strain)
            if sum(self._probabilities.values()) > loss.NAMED_AT_LEAST and learned and not blind:
                opinions["tflite"] = max(self._probabilities, key=self._probabilities.__getitem__)
            if lasting and fit.fits:
                damage = lasting.damage([entry.label for entry in self._classifier.classes[1:]])
            elif fit.fits and not (blind or learning or watch):
                healthy = self._classifier.classes[0].label
                damage = Damage(label=healthy, probability=self._probabilities.get(healthy))
        kind = damage.label if lasting and damage else None
        failed = sum(fault.channel in window.strain for fault in self._faults)
        working = len(window.strain) - failed
        # People must hear of a lone gauge too, since only they can tell a crack from a fault.
        doubted = watch is not None and watch.code == status.ALONE.code
        score = self._score if working and (learned or lasting) else None
        return Finding(
            change=change,
            changed=lasting is not None,
            detail=status.named(kind) if kind else None,
            blind=blind,
            blind_by_fault=doubted or (bool(failed) and working <= failed),
            learning=learning,
            watch=watch,
            note=status.note(gauges, thermometer) if learned else None,
            measures=Measures(
                score, learned, damage=damage, opinions=opinions, model=fit, faults=self._faults
            ),
        )
