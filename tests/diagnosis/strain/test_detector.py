"""A change in strain: when it lasts, grows and goes."""

import pytest

from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.parts import Packer
from swaywatch.diagnosis.strain.detector import StrainDetector
from testkit.walls import CRACK, DAY_S, Wall, seasons


def test_learning_takes_the_configured_minutes():
    states = Wall(minutes=1, baseline=60).run(61)
    assert states == ["learning"] * 59 + ["normal"] * 2


@pytest.mark.parametrize("minutes", [1, 10, 60])
def test_a_lasting_step_gives_watch_and_then_one_alarm(minutes):
    wall = Wall(minutes=minutes, baseline=30 * minutes).learned()
    wall.offset += CRACK
    states = wall.run(60)
    first = states.index("alarm")
    assert 15 <= first * minutes <= max(20, 5 * minutes)
    assert states[first - 1] == "watch"
    assert set(states[first:]) == {"alarm"}
    [change] = wall.changes
    assert (change.reason.code, change.reason.figures["gauges"]) == ("strain_change", 4)
    assert wall.finding.measures.score > 1
    assert wall.finding.measures.damage is None


@pytest.mark.parametrize("minutes", [1, 60])
def test_one_wild_reading_never_changes_the_state(minutes):
    wall = Wall(minutes=minutes, baseline=30 * minutes).learned()
    wall.offset += 20 * CRACK
    states = wall.run(1)
    wall.offset -= 20 * CRACK
    assert set(states + wall.run(20)) == {"normal"}


def test_a_load_that_leaves_within_minutes_raises_no_alarm():
    wall = Wall(minutes=1, baseline=30).learned()
    wall.offset += CRACK
    assert wall.run(10)[-1] == "watch"
    wall.offset -= CRACK
    assert wall.run(10)[-1] == "normal"
    assert not wall.changes


def test_a_step_at_one_of_many_gauges_stays_watch_and_names_it():
    wall = Wall().learned()
    wall.offset[2] += 400
    assert set(wall.run(200)[5:]) == {"watch"}
    assert wall.finding.watch.code == "strain_one_gauge"
    assert wall.finding.blind_by_fault  # which is an alert


@pytest.mark.parametrize("gauges", [1, 2, 3])
def test_a_step_at_one_of_few_gauges_alarms(gauges):
    wall = Wall(gauges).learned()
    wall.offset[0] += 100
    assert wall.run(8)[-1] == "alarm"


def test_crushing_that_moves_all_gauges_alike_alarms():
    wall = Wall().learned()
    wall.offset -= 400
    assert wall.run(8)[-1] == "alarm"


def test_damage_during_an_outage_is_caught_and_never_normal():
    wall = Wall(baseline=1440, air=seasons(0)).learned()
    wall.time_s += DAY_S
    wall.offset += CRACK
    states = wall.run(10)
    assert "normal" not in states
    assert states[-1] == "alarm"


def test_a_step_during_learning_is_reported_and_kept_out_of_the_baseline():
    wall = Wall(baseline=600)
    wall.run(30)
    wall.offset += CRACK
    assert wall.run(60)[-1] == "alarm"
    wall.offset -= CRACK
    assert wall.run(60)[-1] == "normal"
    baseline = wall.detector.gauges["S1"].baseline
    assert baseline.strain == pytest.approx(15 * wall.slopes[0] - 300, abs=2)


def test_an_alarm_alerts_again_on_a_further_loss_and_ends_only_when_all_is_back():
    wall = Wall().learned()
    alerts = []
    for step in (1, 1, -1, -1):
        wall.offset += step * CRACK
        alerts.append((wall.run(30)[-1], len(wall.changes)))
    assert alerts == [("alarm", 1), ("alarm", 2), ("alarm", 2), ("normal", 2)]
    assert wall.changes[1].reason.figures["microstrain"] == pytest.approx(180, abs=10)


def test_an_alarm_ends_when_the_load_leaves_days_later():
    wall = Wall(minutes=60, baseline=1440, air=seasons(0)).learned()
    wall.offset += CRACK
    wall.run(72)
    wall.offset -= CRACK
    assert wall.run(10)[-1] == "normal"


def test_restarting_at_every_reading_changes_nothing():
    steady, restarted = (Wall(baseline=150, air=seasons(0)) for _ in range(2))
    for reading in range(40):
        for wall in (steady, restarted):
            wall.offset += CRACK * (reading == 25)
            wall.run(1)
        assert restarted.finding == steady.finding
        restarted.restart()
    assert restarted.finding.changed


def test_a_new_detector_starts_from_the_stored_baseline_alone():
    wall = Wall().learned()
    parts = Packer().pack({"strain.baseline": wall.detector.save()["strain.baseline"]})
    wall.detector = StrainDetector(Settings(wall.baseline), None, parts)
    wall.offset += CRACK
    states = wall.run(20)
    assert (states[-1], {"learning", "normal"} & set(states)) == ("alarm", set())


def test_a_smaller_crack_at_other_gauges_alerts_again():
    wall = Wall(8).learned()
    wall.offset[:2] += (400, -400)
    wall.run(20)
    wall.offset[6:] += (150, -150)
    wall.run(20)
    assert len(wall.changes) == 2
    assert wall.changes[1].reason.figures["gauges"] == 2
    wall.offset[:] = 0
    assert wall.run(20)[-1] == "normal"
    assert len(wall.changes) == 2


def test_a_small_crack_is_caught_soon_after_a_long_gap():
    wall = Wall().learned()
    wall.time_s += 7 * DAY_S
    assert wall.run(6)[-1] == "normal"
    wall.offset += CRACK / 2
    assert wall.run(8)[-1] == "alarm"


def test_a_huge_change_at_one_gauge_is_an_alarm_that_says_so():
    wall = Wall(13).learned()
    wall.offset[2] += 3000
    assert wall.run(30)[5:] == ["alarm"] * 25
    [change] = wall.changes
    assert change.reason.codes == ("strain_change", "strain_one_gauge")
    assert change.reason.figures["microstrain"] == pytest.approx(3000, abs=10)
    assert wall.finding.measures.score > 1
