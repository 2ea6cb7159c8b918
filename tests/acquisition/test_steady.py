from dataclasses import replace

import pytest

from swaywatch import steady
from swaywatch.acquisition.clock import Host
from swaywatch.steady import SteadyClock
from testkit.sensing import Live, channels, peak_hz, play, sensed


class Kernel:
    """Its crystal is 40 ppm slow. From 1,000 s on, NTP gains `gain_s` at chrony's default limit."""

    def __init__(self, gain_s):
        self.true_s, self._gain_s = 1000.0, gain_s
        self.clock = SteadyClock(lambda: self.true_s * (1 - 40e-6), self.monotonic)

    def monotonic(self):
        return self.true_s + min(self._gain_s, (self.true_s - 1000) / 12)

    def read(self, clock, true_s):
        self.true_s = true_s
        return clock()


def test_a_slew_moves_no_frequency():
    sensor, kernel = Live(channels("x"), 100.0), Kernel(gain_s=60)

    def frequency_hz(clock):
        arrivals = sensed(sensor, 0, 70)
        timed = [replace(one, arrived_s=kernel.read(clock, one.arrived_s)) for one in arrivals]
        return peak_hz(play([sensor], timed)[0])

    assert frequency_hz(kernel.clock) == pytest.approx(2.0, rel=5e-4)
    assert frequency_hz(kernel.monotonic) == pytest.approx(2.0 * 12 / 13, rel=2e-3)


def test_it_comes_back_to_the_monotonic_clock_and_stays_with_it():
    kernel = Kernel(gain_s=0.3)
    errors_s = [kernel.read(kernel.clock, s) - kernel.monotonic() for s in range(1010, 90_000, 10)]
    assert errors_s[0] == pytest.approx(-0.3, abs=0.001)
    assert max(map(abs, errors_s[600:])) < 1e-6


def test_the_node_reads_it(monkeypatch):
    monkeypatch.setattr(steady, "now", lambda: 7.0)
    assert Host().monotonic() == 7.0
