"""Temperature, seasons and sun on strain gauges."""

import math

import numpy as np
import pytest

from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.strain.detector import StrainDetector
from testkit.walls import CRACK, DAY_S, Wall, live, outdoors, seasons


def sunlit(wall, size, count=3):
    before = wall.offset.copy()

    def shine(hour):
        wall.offset[:count] = before[:count] + size * max(-math.cos(math.pi * hour / 12), 0)

    return shine


@pytest.mark.parametrize("gauges", [1, 6])
@pytest.mark.parametrize("thermometer", [True, False])
def test_warming_by_30_degrees_stays_normal(gauges, thermometer):
    wall = Wall(gauges, 60, 1440, air=seasons(1.5), thermometer=thermometer).learned()
    assert set(wall.run(20 * 24)) == {"normal"}


def test_the_learned_slope_and_range_are_those_seen():
    wall = Wall(minutes=30, baseline=1440, air=seasons(1)).learned()
    first = wall.detector.gauges["S1"].thermal
    assert 3 < first.low_c < first.high_c < 17
    wall.run(10 * 48)
    later = wall.detector.gauges["S1"].thermal
    assert later.high_c > first.high_c + 6
    assert sum(later.slopes) == pytest.approx(wall.slopes[0], rel=0.1)


def test_a_baseline_at_one_temperature_survives_the_first_cold_spell():
    wall = Wall(air=lambda t: 15.0 if t < DAY_S else 0.0).learned()
    states = wall.run(400)
    assert "watch" in states
    assert states[-1] == "normal"
    assert not wall.changes


def test_slow_damage_in_changing_weather_is_not_learned_away():
    wall = Wall(minutes=60, baseline=1440, air=seasons(0.3)).learned()
    wall.run(25 * 24, drift=2 * CRACK / (25 * 24))
    assert wall.finding.changed


def test_a_thermometer_that_jumps_raises_no_alarm():
    wall = Wall(minutes=20, baseline=1440, air=seasons(0)).learned()
    wall.thermometer_error = 25.0
    wall.run(200)
    assert not wall.changes


def test_losing_the_thermometer_for_days_raises_no_alarm_and_is_noted():
    wall = Wall(minutes=60, baseline=1440, air=seasons(1.5)).learned()
    wall.thermometer = False
    assert set(wall.run(120)) == {"normal"}
    assert wall.finding.note.code == "no_temperature"
    wall.thermometer = True
    assert wall.run(72)[-1] == "normal"
    assert not wall.changes


def test_an_alarm_holds_through_weeks_of_weather_and_dead_gauges():
    wall = Wall(minutes=60, baseline=1440, air=seasons(1)).learned()
    wall.offset += CRACK
    states = wall.run(20 * 24)[5:]
    wall.overrides = dict.fromkeys(["S1", "S2", "S5", "S6"])
    assert set(states + wall.run(24)) == {"alarm"}
    assert len(wall.changes) == 1


def test_a_season_that_cancels_a_step_does_not_end_the_alarm():
    wall = Wall(1, 60, 1440, air=lambda t: t / DAY_S, thermometer=False).learned()
    wall.offset -= 150
    assert set(wall.run(30 * 24)[5:]) == {"alarm"}


def test_a_thermometer_added_after_the_baseline_is_noted_until_a_new_one():
    wall = Wall(thermometer=False).learned()
    wall.thermometer = True
    wall.run(5)
    assert wall.finding.note.code == "baseline_without_temperature"
    wall.detector = StrainDetector(Settings(wall.baseline), None, {})
    assert wall.learned().finding.note is None


@pytest.mark.parametrize(
    ("minutes", "size", "count", "thermometer"),
    [(5, 60, 3, True), (60, 60, 3, True), (30, 100, 9, True), (30, 100, 3, False)],
)
def test_sun_is_no_alarm_and_after_its_first_day_no_watch(minutes, size, count, thermometer):
    wall = outdoors(minutes, thermometer=thermometer)
    states = live(wall, 96, sunlit(wall, size, count))
    assert not wall.changes
    assert set(states[len(states) // 4 :]) == {"normal"}


def test_what_returns_each_day_alerts_once_however_sharply_it_comes():
    wall = outdoors(gauges=6)

    def shadow(hour):
        wall.offset[:2] = 80 * (10 <= hour < 15)

    assert set(live(wall, 120, shadow)[48:]) == {"normal"}
    assert len(wall.changes) == 1


@pytest.mark.parametrize(("hour", "within"), [(1, 3), (12, 40)])
def test_a_crack_under_sunlit_gauges_is_caught_and_alerts_once(hour, within):
    wall = outdoors(gauges=6)
    shine, crack = sunlit(wall, 60, 2), np.array([-70.0, 70.0])
    live(wall, 48 + hour - int(wall.time_s / 3600 % 24), shine)

    def cracked(hour):
        shine(hour)
        wall.offset[:2] += crack

    states = live(wall, 96, cracked)
    assert set(states[2 * within :]) == {"alarm"}
    assert len(wall.changes) == 1


@pytest.mark.parametrize(("times", "hours"), [(1, 26), (4, 1)])
def test_a_crack_that_opens_as_slowly_as_sun_comes_is_caught(times, hours):
    wall = outdoors(10, 6)
    wall.run(36 * times, drift=CRACK / 36)
    assert set(wall.run(6 * hours)) <= {"watch", "alarm"}
    assert len(wall.changes) >= 1
