"""What defeats a plain frequency tracker. Each case takes a building, and asserts the verdict."""

from functools import cache

import numpy as np

from swaywatch.signals import Channel
from testkit.needs import SHARED_DATA
from testkit.site import Site, ramp, states
from testkit.swaying import Recorded, Swaying, at_full_height

DAY = 24 * 60
ROOF = (Channel("roof"),)


@cache
def _palisaden():
    return at_full_height(np.load(SHARED_DATA / "palisaden" / "palisaden-45min.npy"))


def buildings():
    makers = {
        "frame": lambda seed: Swaying(seed=seed),
        "one roof channel": lambda seed: Swaying(((1.5, 1), (4.6, 0.6), (7.9, 0.4)), ROOF, seed),
    }
    if SHARED_DATA.is_dir():
        six = tuple(Channel(f"c{i}") for i in range(6))
        makers["Palisaden"] = lambda seed: Recorded(_palisaden(), six, seed)
        makers["Palisaden, one channel"] = lambda seed: Recorded(_palisaden()[:, :1], ROOF, seed)
    return makers


def _silent(site):
    assert not site.alerts, site.alerts[0].reason


def _alarmed(site):
    assert site.last.state == "alarm", f"{site.last.state}: {site.last.reason}"
    assert len(site.alerts) == 1, [alert.reason for alert in site.alerts]
    return site.last.reason.figures


def _fan(building, slows=1.0):
    """Within 3-10% of the first mode, from as high as its peak to 1,000 times that."""
    rng = building.rng
    offset = rng.choice([-1, 1]) * rng.uniform(0.03, 0.1)
    hz, height = building.first_hz * (1 + offset), 10 ** rng.uniform(0, 3)
    return (hz, height), (hz * slows, height)


def a_drop_of_4_percent(building):
    site = Site(building, baseline=15)
    site.run(30, scale=0.96)
    _alarmed(site)


def a_drop_of_25_to_50_percent(building):
    site = Site(building)
    after = site.run(30, scale=building.rng.uniform(0.5, 0.75))
    assert "normal" not in states(after[1:]), [a.state for a in after]
    assert after[5].state == "alarm", [a.state for a in after]
    _alarmed(site)


def a_rise_of_three_minutes(building):
    site = Site(building)
    for _ in range(2):
        site.run(3, scale=1.07)
        site.run(10)
    _silent(site)


def a_drop_in_one_direction(building):
    site = Site(building)
    site.run(35, scale=building.along_x(0.95))
    _alarmed(site)


def a_fan_starts_and_stops(building):
    site = Site(building)
    site.run(60, fan=_fan(building)[0])
    site.run(40)
    _silent(site)


def a_fan_in_the_baseline_slows_and_stops(building):
    fan, slowed = _fan(building, 0.95)
    site = Site(building, fan=fan)
    site.run(60, fan=slowed)
    site.run(45)
    _silent(site)
    assert site.last.state == "normal", site.last.reason


def a_drop_of_5_percent_beside_a_fan(building):
    fan = _fan(building)[0]
    site = Site(building, fan=fan)
    site.run(35, scale=0.95, fan=fan)
    _alarmed(site)


def amplitude_and_gain_change(building):
    site = Site(building)
    site.run(45, loudness=10, scale=0.99)
    site.run(45, gains=np.linspace(0.5, 2, len(building.channels)))
    _silent(site)


def _night(site):
    night = site.run(30, loudness=0)
    assert states(night[1:]) == {"unknown"}, [a.state for a in night]
    site.building.time_s += 5.5 * 3600


def six_quiet_hours_and_a_drift_of_2_percent(building):
    site = Site(building)
    _night(site)
    site.run(70, scale=0.98)
    _silent(site)
    assert site.last.state == "normal", site.last.reason


def a_drop_of_5_percent_overnight(building):
    site = Site(building)
    _night(site)
    morning = site.run(40, scale=0.95)
    assert "normal" not in states(morning), [a.state for a in morning]
    assert _alarmed(site)["gap_s"] > 0


def _frost(site, **weather):
    site.run(60, scale=ramp(1, 1.1, 60), **weather)
    site.run(70, scale=1.1, **weather)


def _thaw(site, start, end, **weather):
    minutes = int(site.building.rng.integers(60, 180))
    site.run(minutes, scale=ramp(start, end, minutes), **weather)
    site.run(70, scale=end, **weather)


def frost_and_thaw(building):
    site = Site(building)
    _frost(site)
    _thaw(site, 1.1, 1)
    _silent(site)
    assert site.last.state == "normal", site.last.reason


def a_drop_of_5_percent_during_frost(building):
    site = Site(building)
    _frost(site)
    site.run(35, scale=1.045)
    _alarmed(site)


def thaw_after_a_frozen_baseline_with_a_thermometer(building):
    site = Site(building, scale=1.1, temperature_c=-6.0)
    _thaw(site, 1.1, 1, temperature_c=4.0)
    site.restart(off_minutes=3 * DAY)
    site.run(130, temperature_c=8.0)
    site.restart(off_minutes=3 * DAY)
    site.run(30, temperature_c=9.0)
    _silent(site)
    assert site.last.state == "normal", site.last.reason


def thaw_after_a_frozen_baseline_without_one(building):
    site = Site(building, scale=1.1)
    _thaw(site, 1.1, 1)
    assert site.alerts, "no alarm"
    assert "maybe_thaw" in site.alerts[0].reason.codes, site.alerts[0].reason


def three_healthy_days_off(building):
    site = Site(building)
    site.restart(off_minutes=3 * DAY)
    site.run(70, scale=0.985)
    _silent(site)
    assert site.last.state == "normal", site.last.reason


def three_days_off_and_5_percent_lower(building):
    site = Site(building)
    site.restart(off_minutes=3 * DAY)
    after = site.run(40, scale=0.95)
    assert "normal" not in states(after), [a.state for a in after]
    assert abs(_alarmed(site)["gap_s"] - 3 * 86400) < 600


def damage_after_a_retrofit(building):
    site = Site(building)
    assert site.run(90, scale=1.08)[-1].state == "watch", site.last.reason
    after = site.run(35, scale=1.02)
    assert "normal" not in states(after), [a.state for a in after]
    _alarmed(site)


def a_step_during_learning(building):
    site = Site(building, baseline=60, learn=False)
    site.run(25)
    step_s = building.time_s
    site.run(45, scale=0.95)
    _alarmed(site)
    assert site.last.measures.baseline.to_s <= step_s, "the step is in the baseline"


CASES = [
    case
    for name, case in list(globals().items())
    if getattr(case, "__module__", None) == __name__ and name[0] != "_" and name != "buildings"
]
