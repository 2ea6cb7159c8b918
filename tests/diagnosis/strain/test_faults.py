"""Gauges, thermometers and clocks that fail or are replaced."""

import math

import numpy as np
import pytest

from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.strain.detector import StrainDetector
from swaywatch.protocol.fields import Fault
from swaywatch.signals import Channel
from testkit.walls import CRACK, DAY_S, Wall, live, outdoors, seasons


@pytest.mark.parametrize(
    ("value", "fault"),
    [(None, "gap"), (-2e-4, "flat"), (math.nan, "nan"), (math.inf, "nan"), (-250.0, "clipped")],
)
def test_a_failed_gauge_is_named_and_never_normal_until_it_recovers(value, fault):
    wall = Wall().learned()
    wall.overrides = {"S2": value}
    assert set(wall.run(30)[7:]) == {"unknown"}
    assert wall.finding.measures.faults == (Fault("S2", fault),)
    assert "S2" in wall.finding.blind.text
    assert not wall.finding.blind_by_fault
    wall.overrides = {}
    assert wall.run(15)[-1] == "normal"
    assert not wall.changes


@pytest.mark.parametrize("value", [None, 0.0, 0.032767])
def test_a_dead_logger_blinds_the_node_and_raises_no_alarm(value):
    wall = Wall().learned()
    wall.overrides = dict.fromkeys(wall.names, value)
    assert wall.run(20)[-1] == "unknown"
    assert wall.finding.blind_by_fault
    assert wall.finding.measures.score is None
    assert not wall.changes


def test_gauges_that_never_varied_are_flat_and_never_normal():
    wall = Wall(minutes=1, baseline=10, noise=0.0)
    assert set(wall.run(60)) == {"learning", "unknown"}


def test_a_fault_found_by_the_acquisition_is_never_normal():
    assert Wall().learned().run(1, faults=(Fault("S4", "gap"),)) == ["unknown"]


@pytest.mark.parametrize("seed", range(5))
def test_gauges_that_all_go_wild_are_noisy_and_raise_no_alarm(seed):
    wall = Wall(13).learned()
    wall.rng, wall.noise = np.random.default_rng(seed), 200.0
    assert wall.run(40)[-1] == "unknown"
    assert not wall.changes


def test_damage_is_still_caught_with_one_gauge_dead():
    wall = Wall().learned()
    wall.overrides = {"S3": None}
    wall.run(10)
    wall.offset += CRACK
    assert wall.run(8)[-1] == "alarm"


def test_rebaselining_one_replaced_gauge_keeps_the_others_and_the_alarm():
    wall = Wall().learned()
    wall.offset += CRACK
    wall.run(10)
    wall.detector.relearn("S1")
    wall.offset[0] += 5000
    assert set(wall.run(50)) == {"alarm"}
    assert len(wall.changes) == 1
    wall.detector = StrainDetector(Settings(wall.baseline), None, {})
    states = wall.run(40)
    assert (states[0], states[-1]) == ("learning", "normal")


def test_a_removed_channel_is_unknown_until_dropped_and_an_added_one_keeps_the_baseline():
    wall = Wall().learned()
    baseline = wall.finding.measures.baseline
    wall.names[-1] = "new"
    assert wall.run(1) == ["unknown"]
    assert "S6" in wall.finding.blind.text
    wall.detector.relearn("S6")
    assert wall.run(1) == ["normal"]
    assert wall.finding.note.code == "learning"
    assert wall.finding.measures.baseline == baseline


def test_one_loose_gauge_raises_no_alarm_when_another_falls_silent():
    wall = Wall(4).learned()
    wall.offset[0] += 400
    assert wall.run(10)[-1] == "watch"
    wall.overrides = {"S4": None}
    assert wall.run(10)[-1] == "unknown"
    assert not wall.changes


@pytest.mark.parametrize("cracked", [False, True])
def test_a_week_off_that_the_clock_does_not_show_is_judged_as_a_gap(cracked):
    wall = Wall(baseline=1440, air=seasons(2)).learned()
    wall.run(144)
    wall.time_s += 7 * DAY_S
    wall.brick_c = wall.air(wall.time_s)
    wall.offset += 70 + cracked * 3 * CRACK  # a wet week
    wall.clock_error_s, wall.clock_ok = -7 * DAY_S, False
    wall.restart()
    states = wall.run(40)
    assert states[0] == "watch"
    assert len(wall.changes) == cracked


@pytest.mark.parametrize("restarted", [False, True])
def test_a_clock_that_goes_back_does_not_make_the_baseline_new(restarted):
    wall = Wall(minutes=60, baseline=1440).learned()
    wall.run(240, drift=-0.5)  # creep
    wall.clock_error_s = -365 * DAY_S
    if restarted:
        wall.restart()
    assert wall.run(20)[-1] == "normal"
    wall.offset += 2 * CRACK
    assert wall.run(8)[-1] == "alarm"
    assert len(wall.changes) == 1


def test_a_node_whose_last_gauge_is_dropped_leaves_the_verdict_to_its_accelerometers():
    wall = Wall(1).learned()
    wall.names = []
    assert wall.run(1) == ["unknown"]
    wall.detector.relearn("S1")
    assert wall.run(1) != ["normal"]
    wall.channels = (Channel("X"),)
    assert wall.run(1) == ["normal"]


@pytest.mark.parametrize(
    ("count", "thermometer", "gain", "hours"),
    [
        (1, True, 0, 24),
        (3, True, 0.08, 24),
        (13, True, 0, 24),
        (3, False, 0, 24),
        (13, False, 0, 76),
    ],
)
def test_gauges_that_stop_following_the_day_are_faults(count, thermometer, gain, hours):
    wall = outdoors(thermometer=thermometer)
    wall.run(7 * count)
    slopes = wall.slopes.copy()
    wall.offset[:count] += (1 - gain) * slopes[:count] * wall.brick_c
    wall.slopes[:count] *= gain
    wall.run(2 * hours)
    assert set(wall.run(96)) == {"unknown"}
    assert wall.finding.measures.faults == tuple(Fault(n, "flat") for n in wall.names[:count])
    assert wall.finding.blind_by_fault == (count == 13)
    wall.restart()
    assert wall.run(1) == ["unknown"]
    assert not wall.changes
    wall.offset[:], wall.slopes = 0, slopes
    wall.run(48)
    assert not wall.finding.measures.faults


@pytest.mark.parametrize("noise_c", [0, 0.1])
def test_a_frozen_thermometer_is_a_fault_and_a_crack_is_still_caught(noise_c):
    wall = outdoors(gauges=6)

    def freeze(_):
        wall.thermometer_error = wall.rng.normal(15, noise_c) - wall.air(wall.time_s + 1800)

    assert set(live(wall, 72, freeze)[68:]) == {"unknown"}
    assert wall.finding.measures.faults == (Fault("temperature", "flat"),)
    assert not wall.changes
    wall.offset += CRACK
    assert live(wall, 3, freeze)[-1] == "alarm"
    wall.thermometer_error = 0
    wall.run(48)
    assert not wall.finding.measures.faults


@pytest.mark.parametrize("thermometer", [True, False])
def test_two_days_of_fog_are_no_fault(thermometer):
    wall = outdoors(thermometer=thermometer)
    level_c = wall.air(wall.time_s)
    wall.air = lambda t: level_c + 0.4 * math.sin(2 * math.pi * t / DAY_S)
    assert set(wall.run(96)) == {"normal"}
