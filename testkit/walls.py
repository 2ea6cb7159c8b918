"""A wall whose gauges' every movement is known, under a strain detector."""

import math

import numpy as np

from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.parts import Packer
from swaywatch.diagnosis.strain.detector import StrainDetector
from swaywatch.signals import Window

CRACK = np.array([-90.0, 40.0, 0.0, 0.0, 50.0, -80.0])
DAY_S = 86400


class Wall:
    """Gauges in microstrain, read every `minutes`. They follow the air by `slopes`."""

    def __init__(self, gauges=6, minutes=10, baseline=300, noise=2.0, air=None, thermometer=True):
        self.rng = np.random.default_rng(1)
        self.names = [f"S{n}" for n in range(1, gauges + 1)]
        self.slopes = self.rng.uniform(5, 9, gauges)
        self.offset = np.zeros(gauges)
        self.minutes, self.baseline, self.noise = minutes, baseline, noise
        self.air = air or (lambda time_s: 15.0)
        self.thermometer, self.thermometer_error = thermometer, 0.0
        self.brick_c = self.air(0)
        self.overrides = {}
        self.time_s, self.clock_error_s, self.clock_ok = 0.0, 0.0, True
        self.channels = ()
        self.detector = StrainDetector(Settings(baseline), None, {})
        self.changes = []

    def run(self, readings, drift=0.0, faults=()):
        states = []
        for _ in range(readings):
            self.time_s += 60 * self.minutes
            self.offset = self.offset + drift
            air_c = self.air(self.time_s)
            self.brick_c += (air_c - self.brick_c) * (1 - math.exp(-self.minutes / 180))
            strain = self.rng.normal(self.offset + self.slopes * self.brick_c - 300, self.noise)
            self.finding = self.detector.observe(
                Window(
                    self.time_s + self.clock_error_s, 0.0, self.channels,
                    np.zeros((0, 0), np.float32), faults, clock_ok=self.clock_ok,
                    temperature_c=air_c + self.thermometer_error if self.thermometer else None,
                    readings={"strain": dict(zip(self.names, 1e-6 * strain, strict=False))
                              | self.overrides},
                )
            )  # fmt: skip
            self.changes += filter(None, [self.finding.change])
            states.append(state(self.finding))
        return states

    def learned(self):
        assert self.run(max(self.baseline // self.minutes, 15) + 5)[-1] == "normal"
        return self

    def restart(self):
        parts = Packer().pack(self.detector.save())
        self.detector = StrainDetector(Settings(self.baseline), None, parts)


def state(finding):
    ranked = {
        "alarm": finding.changed,
        "unknown": finding.blind,
        "learning": finding.learning,
        "watch": finding.watch,
    }
    return next((name for name, holds in ranked.items() if holds), "normal")


def seasons(degrees_a_day):
    return lambda t: 10 + degrees_a_day * t / DAY_S + 6 * math.sin(2 * math.pi * t / DAY_S)


def outdoors(minutes=30, gauges=13, **options):
    return Wall(gauges, minutes, 1440, air=seasons(0.5), **options).learned()


def live(wall, hours, each):
    """Run for some hours, calling `each` with the hour of the day before every reading."""
    states = []
    for _ in range(hours * 60 // wall.minutes):
        each((wall.time_s / 3600 + wall.minutes / 60) % 24)
        states += wall.run(1)
    return states
