"""Recordings, and live sensors on a clock that a test turns by hand."""

import time
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import numpy as np

from swaywatch.acquisition.clock import Host
from swaywatch.acquisition.live import LiveWindows
from swaywatch.acquisition.quality import QualityControl
from swaywatch.acquisition.readers import Arrival
from swaywatch.runtime.intake import Acquisition
from swaywatch.signals import Block, Channel, Window
from swaywatch.sources.base import Context

EPOCH_S = 1_800_000_000.0
CONTEXT = Context(Path(), "node.yaml: sources[0]", "site", "node")


def channels(*names):
    return tuple(Channel(name) for name in names)


def sway(times_s, hz=2.0):
    """Two tones and a little noise, all a function of time, as one column."""
    noise = np.random.default_rng(len(times_s) + int(times_s[0] * 1000) % 2**31)
    motion = np.sin(2 * np.pi * hz * times_s) + 0.3 * np.sin(2 * np.pi * 11.3 * times_s)
    return (1e-3 * motion + 1e-7 * noise.standard_normal(len(times_s)))[:, None]


def phase_at(window, column=0, hz=2.0):
    times_s = np.arange(len(window.samples)) / window.rate_hz
    taper = np.hanning(len(times_s))
    return np.angle(window.samples[:, column] @ (taper * np.exp(-2j * np.pi * hz * times_s)))


def peak_hz(window, column=0):
    motion = window.samples[:, column] - window.samples[:, column].mean()
    size = 1 << 18
    spectrum = np.abs(np.fft.rfft(motion * np.hanning(len(motion)), size))
    return spectrum.argmax() * window.rate_hz / size


def named(window):
    return {(fault.channel, fault.fault) for fault in window.faults}


class Recording:
    """`stretches` are (start_s, samples) pairs, given in blocks of `block_s`."""

    live = False

    def __init__(self, channels, rate_hz, *stretches, block_s=60.0):
        self.channels, self.rate_hz = channels, rate_hz
        self._stretches, self._rows = stretches, max(1, round(block_s * rate_hz))

    def blocks(self, stop, resume_s=None):
        for start_s, samples in self._stretches:
            for row in range(0, len(samples), self._rows):
                rows = samples[row : row + self._rows]
                block = Block(self.channels, start_s + row / self.rate_hz, self.rate_hz, rows)
                if resume_s is None or block.end_s > resume_s:
                    yield block


def windows_of(*sources, **options):
    return [item for item in Acquisition(sources, **options) if isinstance(item, Window)]


@contextmanager
def running(job, *arguments):
    stop = Event()
    thread = Thread(target=job, args=(*arguments, stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class HandClock(Host):
    """It also stands in for the `time` module."""

    def __init__(self):
        self.now_s, self.wall_offset_s, self.in_sync = 1000.0, EPOCH_S, True

    def monotonic(self):
        return self.now_s

    def wall(self):
        return self.now_s + self.wall_offset_s

    def synchronised(self):
        return self.in_sync


class FastTime:
    """Runs the node's clocks at `speed` times real time. It can stand in for `time`."""

    def __init__(self, monkeypatch, speed):
        self.began_s, self._real_s = round(time.time()), time.monotonic()
        self.speed, self.skipped_s = speed, 0.0
        monkeypatch.setattr("swaywatch.steady.now", self.steady)
        monkeypatch.setattr(Host, "wall", lambda _: self.time())
        monkeypatch.setattr(Host, "synchronised", lambda _: True)

    def steady(self):
        return self.skipped_s + self.speed * (time.monotonic() - self._real_s)

    def time(self):
        return self.began_s + self.steady()

    def skip_to(self, seconds):
        self.skipped_s += seconds - self.steady()


class HandStop(Event):
    """Waiting on it turns the clock, and runs whatever falls due."""

    def __init__(self, clock, seconds):
        super().__init__()
        self._clock, self._until_s, self._due = clock, clock.now_s + seconds, []

    def after(self, seconds, action):
        self._due.append((self._clock.now_s + seconds, action))
        return self

    def wait(self, timeout=None):
        self._clock.now_s += timeout
        for entry in [entry for entry in self._due if entry[0] <= self._clock.now_s]:
            self._due.remove(entry)
            entry[1]()
        if self._clock.now_s >= self._until_s:
            self.set()
        return self.is_set()


class Live:
    live = True

    def __init__(self, channels, rate_hz):
        self.channels, self.rate_hz = channels, rate_hz


def sensed(
    source,
    index,
    seconds,
    speed=lambda _: 1.0,
    start_s=1000.0,
    signal=sway,
    late_s=0.02,
    block_s=0.25,
):
    """Arrivals from a sensor whose clock runs at `speed(time)`, each delayed at random."""
    rng, rows = np.random.default_rng(index), round(source.rate_hz * block_s)
    now_s, count, arrived_s = start_s, 0, 0.0
    while now_s < start_s + seconds:
        step_s = 1 / (source.rate_hz * speed(now_s - start_s))
        samples = signal(now_s + step_s * np.arange(rows))
        now_s += rows * step_s
        arrived_s = max(arrived_s, now_s + rng.exponential(late_s))
        block = Block(source.channels, start_s + count / source.rate_hz, source.rate_hz, samples)
        yield Arrival(index, 1, block, arrived_s)
        count += rows


def play(sources, arrivals, clock=None, until_s=None, resume_s=None, on_time=lambda _: None):
    """The windows that the node makes of these arrivals, with a look at the clock each second."""
    clock = clock or HandClock()
    timeline = LiveWindows(sources, QualityControl(), clock, resume_s)
    arrivals = sorted(arrivals, key=lambda arrival: arrival.arrived_s)
    ticks = np.arange(clock.now_s, until_s or arrivals[-1].arrived_s)
    moments = [(a.arrived_s, a) for a in arrivals] + [(float(tick), None) for tick in ticks]
    windows = []
    for clock.now_s, arrival in sorted(moments, key=lambda moment: moment[0]):
        on_time(clock)
        if arrival:
            timeline.add(arrival)
        list(timeline.motion(clock.now_s, 0.0))
        windows += [window for window, _ in timeline.windows(clock.now_s)]
    return windows
