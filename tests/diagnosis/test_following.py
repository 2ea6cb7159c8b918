"""Modes that vanish, move apart or could be taken for each other, through the whole diagnosis."""

import numpy as np
import pytest

from swaywatch.diagnosis.monitor import Monitor, Settings
from swaywatch.signals import Channel
from swaywatch_sim.building import load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from testkit.hard_cases import a_step_during_learning
from testkit.site import Site, ramp, states
from testkit.swaying import FRAME, Swaying

DAY = 24 * 60
ROOF = (Channel("roof"),)


@pytest.fixture
def site():
    return Site(Swaying(seed=3), baseline=15)


def test_a_mode_that_vanishes_while_the_others_sway_alarms(site):
    site.building.modes = FRAME[1:]
    assert "normal" not in states(site.run(45)[10:])
    assert site.alerts[0].reason.code == "mode_vanished"
    site.acknowledge()
    assert states(site.run(40)) == {"alarm"}


def test_heavy_damage_that_lowers_each_mode_differently_alarms(site):
    after = site.run(45, scale=np.array([0.6, 0.6, 0.62, 0.8, 0.8, 0.9]))
    assert "normal" not in states(after[8:])
    assert site.last.state == "alarm"


def test_a_tall_building_is_watched_too():
    tower = Swaying(((0.22, 1), (0.7, 0.7), (1.3, 0.5)), ROOF, damping=0.012, rate_hz=20.0)
    site = Site(tower, baseline=40)
    assert "alarm" not in states(site.run(120))
    assert site.run(35, scale=0.95)[-1].state == "alarm"


def test_a_higher_mode_that_vanishes_is_not_normal(site):
    site.building.modes = FRAME[:-1]
    assert states(site.run(40)[12:]) == {"watch"}
    assert site.last.reason.code == "mode_missing"


@pytest.mark.parametrize("mode", [0, 3])
def test_one_mode_that_drops_by_itself_alarms(site, mode):
    site.run(40, scale=np.where(np.arange(len(FRAME)) == mode, 0.935, 1))
    assert site.last.state == "alarm"
    assert site.last.reason.figures["drop"] == pytest.approx(0.065, abs=0.015)


def test_a_mode_that_fades_is_not_taken_to_have_moved_to_a_neighbours_place():
    modes = ((2.4, 0.9), (5.0, 1))
    site = Site(Swaying(modes, ROOF, noise=0.3), baseline=15)
    site.building.modes = ((2.4, 1.5), (5.0, 0.3))
    site.run(60)
    assert not site.alerts


@pytest.mark.parametrize("first_hz", [0.83, 0.87])
def test_a_slow_fan_beside_a_towers_first_mode_raises_no_alarm_and_hides_no_loss(first_hz):
    modes = tuple((hz * first_hz / 1.2, *sizes) for hz, *sizes in FRAME)
    site = Site(Swaying(modes, damping=0.015, rate_hz=20.0), baseline=40)
    fans = [(first_hz * share, 40) for share in ramp(0.91, 0.86, 70)]
    assert "alarm" not in states(site.run(70, fan=fans))
    assert site.run(35, scale=0.95, fan=fans[-1])[-1].state == "alarm"


def test_a_very_slow_mode_is_followed_only_once_it_has_been_heard_for_long_enough():
    tower = Swaying(((0.22, 1), (0.8, 0.7), (1.3, 0.5)), ROOF, damping=0.02, rate_hz=20.0)
    seen = Site(tower, baseline=DAY, learn=False).run(45)
    lowest_hz = [seen[minute].measures.modes[0].baseline_hz for minute in (8, 44)]
    assert lowest_hz == pytest.approx([0.8, 0.22], rel=0.05)


@pytest.mark.parametrize("rise", [1.12, 1.17, 1.22])
def test_a_risen_first_mode_is_not_taken_for_a_fallen_second(rise):
    school = Swaying(((4.5, 1), (12.3, 0.2)), ROOF, damping=0.04)
    site = Site(school, baseline=30)
    school.modes = ((4.5, 1), (12.3, 0.0))  # lost in the noise, as on a still night
    site.run(40, scale=ramp(1, rise, 40))
    found_hz = [one.measures.modes[0].frequency_hz for one in site.run(40, scale=rise)]
    assert "alarm" not in states(site.seen)
    assert found_hz[-1] == pytest.approx(4.5 * rise, rel=0.02)


@pytest.mark.parametrize("scale", [(0.65, 0.95), (0.55, 0.9), (0.75, 1.0)])
def test_a_soft_storey_that_lowers_little_but_the_first_mode_alarms_with_its_size(scale):
    site = Site(Swaying(((4.7, 1), (14.0, 0.6)), ROOF), baseline=30)
    after = site.run(22, scale=np.array(scale))
    assert "normal" not in states(after[2:]) and site.last.state == "alarm"
    assert site.last.measures.modes[0].frequency_hz == pytest.approx(4.7 * scale[0], rel=0.02)


def test_a_machine_too_slow_to_be_subtracted_is_not_taken_for_a_fallen_first_mode():
    tower = Swaying(((0.85, 1), (2.6, 0.7), (4.6, 0.5)), ROOF, damping=0.04, rate_hz=20.0)
    site = Site(tower, baseline=40)
    tower.modes = ((0.85, 0.2), *tower.modes[1:])
    site.run(28, fan=(0.66, 40))
    assert not site.alerts


def test_a_mode_that_a_rough_draft_cannot_place_has_not_vanished():
    # Ten minutes of this frame blur its sway and its twist into one lopsided peak.
    seed = 750031
    stream = Stream(Structure(load_building("g5"), seed=seed), Field(temperature=True), seed, 50)
    monitor = Monitor(Settings(DAY, classifier=None), None)
    seen = [monitor.assess(stream.sense(stream.advance(), 25)) for _ in range(70)]
    assert states(seen) == {"learning"}
    assert seen[-1].reason.figures["done"] > 60


def test_a_mode_that_vanishes_during_learning_is_named():
    site = Site(Swaying(seed=3), baseline=DAY, learn=False)
    site.run(50)
    site.building.modes = FRAME[1:]
    site.run(45)
    reason = site.alerts[0].reason
    assert reason.code == "mode_vanished" and 1.1 <= reason.figures["frequency_hz"] < 1.3


def test_learning_finishes_without_a_higher_peak_of_its_first_minutes():
    site = Site(Swaying(seed=3), baseline=150, learn=False)
    site.run(20)
    site.building.modes = FRAME[:-1]
    assert site.run(170)[-1].state == "normal" and not site.alerts


def test_an_alarm_that_ends_the_learning_is_told_in_the_modes_of_its_draft():
    a_step_during_learning(Swaying(seed=927001))  # whose last baseline has more modes


@pytest.mark.parametrize("strays", [3, 9])
def test_stray_readings_are_no_level_to_fall_from_as_they_leave_the_history(strays):
    site = Site(Swaying(((5.2, 1),), ROOF, damping=0.04), baseline=15)
    site.run(70)
    site.run(strays, scale=1.2)
    site.run(95)
    assert not site.alerts
