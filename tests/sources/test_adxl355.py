import ctypes
from contextlib import closing, suppress
from itertools import pairwise
from threading import Event

import numpy as np
import periphery
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swaywatch.acquisition.buffers import joins
from swaywatch.acquisition.readers import Arrival
from swaywatch.errors import InputError
from swaywatch.sources import adxl355, adxl355_fifo
from swaywatch.sources.base import SensorError
from testkit.fake_adxl355 import FakeAdxl355, environment
from testkit.sensing import CONTEXT, HandClock, HandStop, named, peak_hz, play

COUNT_M_S2 = 9.80665 / 256_000
RAMP = np.arange(20_000)[:, None] * [1, -1, 0] + [0, -1, 256_000]


@pytest.fixture
def clock(monkeypatch):
    clock = HandClock()
    monkeypatch.setattr(adxl355_fifo, "time", clock)
    return clock


@pytest.fixture
def wire(clock, monkeypatch):
    def connect(counts=RAMP, **quirks):
        chip = FakeAdxl355(counts, clock.monotonic, **quirks)
        monkeypatch.setattr(periphery, "SPI", lambda *_: chip)
        return chip

    return connect


class InProcess(adxl355.Adxl355Source):
    """Polls the FIFO on the test's own thread, and so on its clock."""

    def _packets(self, stop):
        chosen = self._options
        return adxl355_fifo.packets(
            chosen.device, chosen.spi_hz, chosen.rate_hz, chosen.range_g, stop.wait, self._shadow
        )


def source(**options):
    return InProcess({"range_g": 2} | options, CONTEXT)


def counts_of(blocks):
    return np.round(np.concatenate([block.samples for block in blocks]) / COUNT_M_S2)


def record(sensor, clock, stop):
    """Arrivals as the node's reader would have them: it reopens a source that fails."""
    began_s, arrivals, opening = clock.now_s, [], 0
    while not stop.wait(0.1):
        opening += 1
        with suppress(SensorError):
            for block in sensor.blocks(stop):
                arrivals.append(Arrival(0, opening, block, clock.now_s))
    clock.now_s = began_s
    return arrivals


@pytest.mark.parametrize("dribble", [False, True])
def test_samples_arrive_whole_signed_and_on_their_axes_wherever_a_read_ends(clock, wire, dribble):
    chip = wire(dribble=dribble)
    blocks = list(source().blocks(HandStop(clock, 5)))
    counts = counts_of(blocks)
    assert len(counts) > 1100
    assert np.array_equal(counts, RAMP[int(counts[0, 0]) :][: len(counts)])
    assert all(joins(*pair) for pair in pairwise(blocks))
    assert (chip.registers[0x28], chip.registers[0x2D]) == (4, 1)


@given(st.lists(st.integers(-(2**19), 2**19 - 1), min_size=6, max_size=6), st.integers(1, 2))
def test_any_20_bit_value_decodes_and_a_part_frame_is_kept(values, cut):
    entries = [
        ((value & 0xFFFFF) << 4 | (n % 3 == 0)).to_bytes(3) for n, value in enumerate(values)
    ]
    data = b"".join([*entries[cut:3], *entries[:4], b"\0\0\2", *entries[4:], *entries[:cut]])
    counts, rest = adxl355.decode(data, aligned=False)
    assert (counts.ravel().tolist(), rest) == (values, b"".join(entries[:cut]))


def test_a_missing_entry_is_a_gap_and_never_shifts_the_axes(clock, wire):
    chip = wire()

    def lose_an_entry():
        chip.transfer(bytes([0x11 << 1 | 1, 0, 0, 0]))

    blocks = list(source().blocks(HandStop(clock, 3).after(1, lose_an_entry)))
    assert set(counts_of(blocks)[:, 2]) == {256_000}
    assert [joins(*pair) for pair in pairwise(blocks)].count(False) == 1


def test_a_turned_sensor_is_put_right_and_the_chips_temperature_is_read(clock, wire):
    wire(np.array([[1000, 2000, -128_000]])).temperature_code = 1885 + 181
    entries = [
        {"name": "X", "input": "y", "direction": "-x"},
        {"name": "Z", "input": "z", "direction": "-z"},
        {"name": "air", "input": "temperature", "kind": "temperature"},
    ]
    block = next(source(range_g=4, channels=entries).blocks(HandStop(clock, 1)))
    assert block.samples[0] == pytest.approx([-4000 * COUNT_M_S2, 9.80665, 5.0])
    assert [channel.kind for channel in block.channels][1:] == ["acceleration", "temperature"]


def swaying(speed=1.0):
    times_s = np.arange(50_000) / (250 * speed)
    noise = np.random.default_rng(0).normal(0, 60, (50_000, 3))
    return np.round(noise + 300 * np.sin(2 * np.pi * 2 * times_s)[:, None])


def test_a_chip_that_runs_4_percent_slow_gives_true_frequencies_at_200_hz(clock, wire):
    wire(swaying(0.96), speed=0.96)
    sensor = source()
    (window,) = play([sensor], record(sensor, clock, HandStop(clock, 65)), clock)
    assert (window.rate_hz, window.faults) == (200, ())
    assert peak_hz(window) == pytest.approx(2.0, rel=5e-4)


@pytest.mark.parametrize("trouble", ["overflow", "bus error", "unplugged", "brown-out"])
def test_trouble_spoils_one_window_and_the_sensor_recovers(clock, wire, trouble):
    chip, sensor = wire(swaying()), source(rate_hz=62.5)
    actions = {
        "overflow": lambda: setattr(clock, "now_s", clock.now_s + 0.6),
        "bus error": lambda: setattr(chip, "bus_errors", 1),
        "unplugged": lambda: setattr(chip, "plugged_in", False),
        "brown-out": chip.power_on,
    }
    stop = HandStop(clock, 185).after(80, actions[trouble])
    stop.after(95, lambda: setattr(chip, "plugged_in", True))
    arrivals = record(sensor, clock, stop)
    gaps = {(axis, "gap") for axis in "xyz"}
    assert [named(window) for window in play([sensor], arrivals, clock)] == [set(), gaps, set()]
    assert bool(sensor.problems) == (trouble == "overflow")


def test_wiring_faults_are_named(clock, wire, tmp_path):
    with pytest.raises(SensorError, match="dtparam=spi=on"):
        next(source(device=str(tmp_path / "spidev0.0")).blocks(HandStop(clock, 1)))
    chip = wire()
    chip.registers[0x02] = 0xE5
    with pytest.raises(SensorError, match="another chip"):
        next(source().blocks(HandStop(clock, 1)))
    chip.plugged_in = False
    with pytest.raises(SensorError, match=r"Nothing answers: check 3\.3 V"):
        next(source().blocks(HandStop(clock, 1)))
    wire()._write = lambda *_: None
    with pytest.raises(SensorError, match="MOSI"):
        next(source().blocks(HandStop(clock, 1)))


def test_a_second_reader_is_refused_before_it_resets_the_chip(clock, wire):
    chip = wire()
    first = source().blocks(HandStop(clock, 5))
    next(first)
    with open(f"/proc/self/fd/{chip.fd}") as again:  # noqa: PTH123
        chip.fd = again.fileno()
        with pytest.raises(SensorError, match="Another swaywatch"):
            next(source().blocks(HandStop(clock, 1)))
    assert len(next(first).samples)


def test_the_reading_process_loses_nothing_while_the_node_holds_the_interpreter(
    tmp_path, monkeypatch
):
    for name, value in environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    # The slowest rate, whose FIFO lasts half a second, so that a busy test machine keeps up.
    sensor = adxl355.Adxl355Source({"device": "1.0", "rate_hz": 62.5}, CONTEXT)
    with closing(sensor.blocks(Event())) as stream:
        blocks = [next(stream)]
        ctypes.PyDLL(None).usleep(1_000_000)  # as a long garbage collection would
        blocks += [next(stream) for _ in range(4)]
    assert all(joins(*pair) for pair in pairwise(blocks))
    assert blocks[1].seen_s - blocks[0].seen_s < 0.9


def test_a_rate_that_the_chip_lacks_is_refused_with_those_it_has():
    with pytest.raises(InputError, match=r"sources\[0\].*125, 250"):
        source(rate_hz=200)


def test_the_default_range_holds_a_roof_in_a_strong_earthquake(clock, wire):
    wire()
    block = next(InProcess({}, CONTEXT).blocks(HandStop(clock, 1)))
    assert block.samples[0, 2] == pytest.approx(2 * 9.80665)  # half of the full scale


def test_a_reset_that_spoils_the_shadow_registers_is_tried_again(clock, wire):
    chip = wire()
    chip.bad_resets = 4
    assert len(next(source().blocks(HandStop(clock, 2))).samples)
    assert chip.registers[0x53] == 0x07


def test_spoiled_shadow_registers_are_not_taken_for_the_right_ones_at_the_next_try(clock, wire):
    chip, sensor = wire(), source()
    chip.bad_resets = 10
    for _ in range(2):
        with pytest.raises(SensorError, match="reset"):
            next(sensor.blocks(HandStop(clock, 2)))
    assert len(next(sensor.blocks(HandStop(clock, 2))).samples)


@pytest.mark.parametrize(("counts_per_g", "wrong", "right"), [(25_600, 4, 20), (128_000, 20, 4)])
def test_gravity_tells_an_adxl357_from_an_adxl355(clock, wire, counts_per_g, wrong, right):
    wire(np.array([[0.6, 0.0, -0.8]]) * counts_per_g)
    with pytest.raises(SensorError, match=f"`range_g: {right}`"):
        next(source(range_g=wrong).blocks(HandStop(clock, 1)))
    block = next(source(range_g=right).blocks(HandStop(clock, 1)))
    assert np.linalg.norm(block.samples[0]) == pytest.approx(9.80665)
