"""One as-built building through the node's quality checks and diagnosis, day after day."""

import copy
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
import numpy as np

from swaywatch import models
from swaywatch.acquisition.quality import QualityControl, QualityMemory
from swaywatch.diagnosis.monitor import Monitor, Settings
from swaywatch.diagnosis.states import Diagnosis
from swaywatch.models.model import Model
from swaywatch.signals import WINDOW_S, Window
from swaywatch_sim.building import StructuralLoss, load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.events import Damaged, Event, Fan, Frost, GainStep, Skew
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from swaywatch_train.parallel import Arrays
from testkit.site import baseline_of

NOISES_UG = (25, 2)
DAY = 1440
WAIT_MINUTES = 360
NAMING_MINUTES = 60
NUISANCE_MINUTES = 150
DAMAGES = ("D1", "D2", "D3", "D4", "D5", "D6", "D7", "storey", "one direction", "uniform")
LOADS = {"mass": "10% more mass on a floor", "low mass": "15% more mass on floor 1"}
NUISANCES = ("fan", "gain", "frost", "skew")
KINDS = (*DAMAGES, *LOADS, *NUISANCES)
STATES = ("normal", "watch", "unknown", "learning", "alarm")
NEVER = 10**6
# Each stage takes several minutes in turn, which keeps its code in the CPU's cache.
BATCH_MINUTES = 24
# The classifiers never change the state, and would double the time.
SETTINGS = Settings(DAY, classifier=None)


@dataclass
class Node:
    monitor: Monitor
    quality: QualityControl
    columns: slice
    model: Model | None

    def fork(self) -> "Node":
        # Shared rather than copied, so that the frame is not fitted to the baseline again.
        shared = {id(value): value for value in (baseline_of(self.monitor), self.model) if value}
        return copy.deepcopy(self, shared)

    def inspect(self, window: Window) -> Window:
        samples, channels = window.samples[:, self.columns], window.channels[self.columns]
        faults = self.quality.check(samples, window.rate_hz, channels)
        return replace(window, samples=samples, channels=channels, faults=faults)


class Timeline:
    """Nodes of each noise level on one building. Every other building has a thermometer."""

    def __init__(self, building: str, model: str | None, seed: int, rate_hz: int) -> None:
        self.building = load_building(building)
        self.structure = Structure(self.building, seed=seed)
        self.stream = Stream(self.structure, Field(temperature=seed % 2 == 1), seed, rate_hz)
        self.rng = np.random.default_rng([seed, 99])
        loaded = models.load(model) if model else None
        # Without a model, the node gets one roof channel.
        columns = slice(None) if model else slice(-1, None)
        self.nodes = [
            Node(Monitor(SETTINGS, loaded), QualityControl(), columns, loaded) for _ in NOISES_UG
        ]
        self.states = np.zeros((len(NOISES_UG), len(STATES)), int)
        self.alarms: list[str] = []
        self.false_alarms = np.zeros(len(NOISES_UG), int)
        self.fits = np.zeros(len(NOISES_UG), bool)

    def saved(self) -> Arrays:
        arrays = {
            "minute": np.array(self.stream.minute),
            "states": self.states,
            "false_alarms": self.false_alarms,
            "reasons": np.array(self.alarms, str),
            "fits": self.fits,
        }
        for level, node in enumerate(self.nodes):
            both = msgspec.msgpack.encode((node.monitor.parts(), node.quality.memory))
            arrays[f"node{level}"] = np.frombuffer(both, np.uint8)
        return arrays

    def restore(self, saved: Arrays) -> None:
        self.stream.seek(int(saved["minute"]))
        self.states, self.false_alarms = saved["states"].copy(), saved["false_alarms"].copy()
        self.alarms = saved["reasons"].tolist()
        for level, node in enumerate(self.nodes):
            stored = tuple[dict[str, bytes], QualityMemory]
            parts, memory = msgspec.msgpack.decode(saved[f"node{level}"].tobytes(), type=stored)
            node.monitor, node.quality = (
                Monitor(SETTINGS, node.model, parts),
                QualityControl(memory),
            )

    def step(self, stream: Stream, nodes: list[Node | None]) -> list[Diagnosis | None]:
        motion = stream.advance()
        assert motion is not None
        return [
            node.monitor.assess(node.inspect(stream.sense(motion, noise))) if node else None
            for node, noise in zip(nodes, NOISES_UG, strict=True)
        ]

    def live(self, healthy_minutes: int) -> None:
        """Run until each node has judged this many minutes, starting anew after a false alarm."""
        while (left := healthy_minutes - self.states.sum(axis=1).min()) > 0 or not self._learned():
            motions = [self.stream.advance() for _ in range(np.clip(left, 1, BATCH_MINUTES))]
            for level, (node, noise) in enumerate(zip(self.nodes, NOISES_UG, strict=True)):
                for window in [node.inspect(self.stream.sense(m, noise)) for m in motions if m]:
                    self._count(level, node.monitor.assess(window))

    def _count(self, level: int, verdict: Diagnosis) -> None:
        monitor = self.nodes[level].monitor
        if baseline_of(monitor) is not None or verdict.state == "alarm":
            self.states[level, STATES.index(verdict.state)] += 1
        if verdict.measures.model and baseline_of(monitor) is not None:
            self.fits[level] = verdict.measures.model.fits is not False
        if verdict.state == "alarm":
            self.false_alarms[level] += 1
            minute = round(verdict.time_s / WINDOW_S)
            where = f"seed {self.stream.seed}, {NOISES_UG[level]} µg, minute {minute}"
            self.alarms.append(f"{where}: {verdict.reason.text}")
            monitor.acknowledge(verdict.time_s)
            monitor.rebaseline(verdict.time_s)

    def _learned(self) -> bool:
        return all(baseline_of(node.monitor) is not None for node in self.nodes)

    def branch(self, events: list[Event], minutes: int, places: set[int]) -> np.ndarray:
        """What would happen from now on. By noise level: minutes to the alarm, whether the
        storey was right an hour later, and whether added mass was named."""
        stream = self.stream.fork(*events)
        nodes: list[Node | None] = [node.fork() for node in self.nodes]
        outcome = np.tile([NEVER, 0, 0], (len(nodes), 1))
        for minute in range(1, minutes + NAMING_MINUTES + 1):
            for level, verdict in enumerate(self.step(stream, nodes)):
                if verdict is None:
                    continue
                if verdict.state == "alarm":
                    outcome[level, 0] = min(outcome[level, 0], minute)
                damage = verdict.measures.damage
                outcome[level, 1] = damage is not None and damage.storey in places
                outcome[level, 2] = any("added_mass" in code for code in verdict.reason.codes)
                alarm_minute = outcome[level, 0]
                end = minutes if alarm_minute == NEVER else alarm_minute
                if minute >= end + (NAMING_MINUTES if places and alarm_minute != NEVER else 0):
                    nodes[level] = None
            if not any(nodes):
                break
        return outcome

    def damage(self, kind: str) -> np.ndarray:
        storey = int(self.rng.integers(1, self.building.storeys + 1))
        along: Literal["x", "y"] = "x" if self.rng.random() < 0.5 else "y"
        # Beside infill, the columns alone carry almost nothing.
        part: Literal["storey", "columns"] = "storey" if self.building.infill else "columns"
        losses = {
            "storey": (StructuralLoss(part, 0.2, (storey,)),),
            "one direction": (StructuralLoss(part, 0.3, (storey,), along),),
            "uniform": (StructuralLoss("all", 0.08),),
            "mass": (StructuralLoss("mass", -0.1, (storey,)),),
            "low mass": (StructuralLoss("mass", -0.15, (1,)),),
        }.get(kind) or self.building.scenario_set()[kind]
        places = {place for loss in losses if loss.part != "mass" for place in loss.storeys}
        event = Damaged(at_minute=self.stream.minute, losses=losses)
        return self.branch([event], NUISANCE_MINUTES if kind in LOADS else WAIT_MINUTES, places)

    def nuisance(self, kind: str) -> np.ndarray:
        now, rng = self.stream.minute, self.rng
        channels = self.building.channels
        channel = channels[int(rng.integers(len(channels)))]
        beside = 1 + rng.choice([-1, 1]) * rng.uniform(0.03, 0.1)
        hz = float(self.structure.modes().frequencies_hz[0] * beside)
        floor = [c.name for c in channels if c.floor == channel.floor]
        events: dict[str, list[Event]] = {
            "fan": [Fan(at_minute=now, minutes=100, frequency_hz=hz, slows=0.05, ramp_minutes=60)],
            "gain": [GainStep(at_minute=now, channel=channel.name, gain=rng.uniform(0.8, 1.2))],
            "frost": [Frost(at_minute=now, minutes=90, ramp_minutes=60, thaw_minutes=90)],
            "skew": [Skew(at_minute=now, channel=name, delay_ms=3) for name in floor],
        }
        return self.branch(events[kind], 220 if kind == "frost" else NUISANCE_MINUTES, set())


def stage(
    building: str,
    model: str | None,
    seed: int,
    rate_hz: int,
    minutes: int,
    kinds: tuple[str, ...],
    earlier: Arrays | None,
) -> Arrays:
    """More healthy minutes, with each kind of damage or nuisance branching off at a random one.

    The nodes restart from what the `earlier` stage saved, so a trial can be stopped or extended.
    """
    timeline = Timeline(building, model, seed, rate_hz)
    results = {}
    if earlier:
        timeline.restore(earlier)
        results = {kind: earlier[kind] for kind in KINDS if kind in earlier}
    done = int(timeline.states.sum(axis=1).min())
    timeline.rng = np.random.default_rng([seed, 99, done])
    moments = done + timeline.rng.integers(60, minutes, len(kinds))
    for moment, kind in sorted(zip(moments.tolist(), kinds, strict=True)):
        timeline.live(moment)
        results[kind] = timeline.nuisance(kind) if kind in NUISANCES else timeline.damage(kind)
    timeline.live(done + minutes)
    return results | timeline.saved()
