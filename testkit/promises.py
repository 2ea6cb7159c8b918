"""What the manual promises of the frequencies. Each case takes a seed, and asserts one promise."""

import numpy as np

from swaywatch.earthquake.event import SeismicEvent
from swaywatch.protocol.fields import Fault, Peak
from testkit.site import Site, ramp, states
from testkit.swaying import FRAME, PLAN, Swaying

DAY = 24 * 60
ALONG_Y = np.array([mode[1] == 0 for mode in FRAME])
PLAIN = tuple(mode for mode in FRAME if 0 in mode[1:])
X_ONLY = tuple(mode for mode in FRAME if mode[2] == 0)


class Turning(Swaying):
    degrees = 0.0

    def wrap(self, samples, **options):
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        return super().wrap(samples @ np.array([[cos, -sin], [sin, cos]]), **options)


def _site(seed, modes=FRAME, **options):
    return Site(Turning(modes, seed=seed), **options)


def _coverage(site):
    return site.last.measures.coverage


def _alerts(site):
    return [(one.alert, one.state, one.reason.code) for one in site.alerts]


def _shake(site, peak_g, **during):
    """Gives the time at which it began."""
    start_s, peaks = site.building.time_s + 10, (Peak("X", peak_g * 9.81, None),)
    site.monitor.shaken(SeismicEvent(f"q{start_s}", "end", start_s, start_s + 30, True, peaks))
    site.run(1, shaking=True, spoiled=((0.0, 60.0),), loudness=100, **during)
    return start_s


def _visits(site, scales, hours=24, **weather):
    """A quarter of an hour at each scale, with the node off in between."""
    for scale in scales:
        site.restart(off_minutes=hours * 60 - 15)
        site.run(15, scale=scale, **weather)


def a_sudden_5_percent_alarms_within_6_minutes_at_its_size(seed):
    site = _site(seed)
    assert site.run(6, scale=0.95)[-1].state == "alarm", site.last.reason
    assert abs(site.last.reason.figures["drop"] - 0.05) < 0.012, site.last.reason


def a_sudden_2_percent_alarms_with_a_thermometer(seed):
    site = _site(seed, baseline=60, temperature_c=12.0)
    site.run(60, scale=0.98, temperature_c=12.0)
    assert _alerts(site) == [("change", "alarm", "frequency_drop")], _alerts(site)


def a_soft_storey_is_watch_in_two_windows_and_alarm_in_six(seed):
    site = Site(Swaying(((3.1, 1), (8.7, 0.6), (12.6, 0.3)), PLAN[:1], seed, damping=0.02))
    left = site.building.rng.uniform(0.25, 0.5)
    after = site.run(6, scale=np.array([left, 0.72, 0.93]))
    assert "normal" not in states(after[1:]), [one.state for one in after]
    assert site.last.state == "alarm", site.last.reason
    assert abs(site.last.reason.figures["drop"] - (1 - left)) < 0.02, site.last.reason


def a_first_mode_that_sinks_out_of_hearing_is_watch_in_two_windows(seed):
    site = Site(Swaying(((4.0, 1), (11.2, 0.6), (16.2, 0.3)), PLAN[:1], seed, damping=0.02))
    site.building.modes = ((0.9, 0.03), (9.1, 0.6), (15.7, 0.3))
    assert "normal" not in states(site.run(20)[1:]), [one.state for one in site.seen[-20:]]


def a_gross_loss_alerts_once_and_its_repair_ends_the_alarm(seed):
    site = _site(seed)
    site.run(25, scale=0.6)
    site.acknowledge()
    site.restart()
    assert states(site.run(15, scale=0.6)) == {"alarm"}
    assert site.run(35)[-1].state == "normal", site.last.reason
    assert [state for _, state, _ in _alerts(site)] == ["alarm", "normal"], _alerts(site)


def a_direction_that_calms_is_said_to_be_quiet(seed):
    site = _site(seed, PLAIN)
    site.run(70, loudness=np.where([mode[1] for mode in PLAIN], 1, 0.02))
    assert (site.last.state, _coverage(site)) == ("normal", {"x": "watched", "y": "quiet"})
    assert "direction_quiet" in site.last.reason.codes and not site.alerts, _alerts(site)


def a_direction_that_calms_beside_a_loud_twist_raises_no_alarm(seed):
    site = _site(seed)
    site.run(90, loudness=np.where(ALONG_Y, 0.03, 1))
    assert not site.alerts, _alerts(site)


def a_loss_in_a_quiet_direction_is_found_when_it_is_heard_again(seed):
    site, along_y = _site(seed, PLAIN), np.array([mode[1] == 0 for mode in PLAIN])
    site.run(110, loudness=np.where(along_y, 0.01, 1))
    site.run(75, scale=np.where(along_y, 0.93, 1))
    assert site.last.state == "alarm" and len(site.alerts) == 1, _alerts(site)


def a_direction_that_was_too_still_is_watch_until_it_is_learned(seed):
    site = _site(seed, X_ONLY, learn=False)
    site.run(35)
    assert (site.last.state, _coverage(site)["y"]) == ("watch", "unlearned"), site.last.reason
    site.building.modes = FRAME
    site.run(12)
    site.restart()
    site.run(35)
    assert (site.last.state, _coverage(site)["y"]) == ("normal", "watched"), site.last.reason
    site.restart()
    assert site.run(12, scale=np.where(ALONG_Y, 0.93, 1))[-1].state == "alarm"


def one_loss_in_directions_that_were_learned_apart_gives_one_alert(seed):
    site = _site(seed, learn=False)
    site.run(30, faults=(Fault("Y", "flat"),))
    site.run(45)
    site.run(20, scale=0.93)
    assert [one[0] for one in _alerts(site)] == ["sensor", "change"], _alerts(site)


def a_turned_sensor_is_a_fault_until_it_is_turned_back(seed):
    site = _site(seed)
    site.building.degrees = site.building.rng.choice([-1, 1]) * site.building.rng.uniform(45, 90)
    site.run(25)
    assert {fault.fault for fault in site.last.measures.faults} == {"turned"}, site.last.reason
    site.building.degrees = 0
    assert site.run(25)[-1].state == "normal", site.last.reason
    assert [one[0] for one in _alerts(site)] == ["sensor"], _alerts(site)


def a_turned_sensor_can_be_relearned(seed):
    site = _site(seed)
    site.building.degrees = 90
    site.run(8)
    site.rebaseline("X")
    assert site.run(50)[-1].state == "normal", site.last.reason
    assert site.run(10, scale=0.94)[-1].state == "alarm", site.last.reason
    assert len(site.alerts) == 1, _alerts(site)


def a_loss_that_moves_y_onto_x_is_no_turned_sensor(seed):
    site = _site(seed)
    site.run(15, scale=1.2 / 1.3)
    assert site.last.state == "alarm" and not site.last.measures.faults, site.last.reason


def aftershocks_neither_delay_the_alert_nor_take_the_blame(seed):
    site = _site(seed)
    main_s = _shake(site, 0.2)
    for _ in range(8):
        site.run(4, scale=0.88)
        _shake(site, 0.02, scale=0.88)
    (alert,) = site.alerts
    assert alert.time_s - main_s <= 600 and alert.state == "alarm", alert
    assert alert.reason.figures["onset_s"] == main_s, alert.reason


def a_softening_that_recovers_is_watch_with_one_alert(seed):
    site = _site(seed)
    main_s = _shake(site, 0.3)
    site.run(20, scale=0.95)
    _visits(site, [0.965, 0.98, 0.99, 0.995])
    assert site.run(80)[-1].state == "normal", site.last.reason
    assert _alerts(site) == [("change", "watch", "softened")], _alerts(site)
    assert site.alerts[0].reason.figures["onset_s"] == main_s


def a_softening_that_stays_becomes_an_alarm(seed):
    site = _site(seed)
    _shake(site, 0.3)
    later = site.run(20, scale=0.95)
    _visits(site, [0.95] * 9)
    assert "normal" not in states(site.seen[site.seen.index(later[0]) :])
    assert [code for *_, code in _alerts(site)] == ["softened", "not_recovered"], _alerts(site)


def slight_shaking_explains_no_5_percent(seed):
    site = _site(seed)
    _shake(site, 0.005)
    site.run(10, scale=0.95)
    assert _alerts(site) == [("change", "alarm", "frequency_drop")], _alerts(site)


def an_aftershock_that_softens_a_damaged_building_is_no_further_loss(seed):
    site = _site(seed)
    site.run(30, scale=0.9)
    site.acknowledge()
    _shake(site, 0.05, scale=0.9)
    site.run(60, scale=ramp(0.875, 0.895, 60))
    assert len(site.alerts) == 1 and site.last.acknowledged, _alerts(site)


def a_rise_excuses_a_slow_fall_only_back_to_the_level_before_it(seed):
    site = _site(seed)
    site.run(60, scale=ramp(1, 1.06, 60))
    site.run(120, scale=ramp(1.06, 0.93, 120))
    site.run(80, scale=0.93)
    assert _alerts(site) == [("change", "alarm", "frequency_drop_slow")], _alerts(site)
    first = site.last.measures.modes[0]
    below = site.last.reason.figures["below_baseline"]
    assert abs(below - (1 - first.frequency_hz / first.baseline_hz)) < 1e-3, site.last.reason


def heat_that_stiffens_is_learned_and_hides_no_loss(seed):
    site = _site(seed, temperature_c=20.0)
    for air_c in 20 + 9 * np.sin(np.arange(20)):
        _visits(site, [1 + 0.003 * (air_c - 20)], hours=29, temperature_c=air_c)
    _visits(site, [0.949], temperature_c=3.0)
    assert not site.alerts, _alerts(site)
    _visits(site, [0.985], temperature_c=32.0)
    assert site.last.state == "alarm", site.last.reason


def a_dip_of_two_minutes_is_no_alarm(seed):
    site = _site(seed)
    for _ in range(3):
        site.run(2, scale=0.94)
        site.run(15)
    assert not site.alerts and site.last.state == "normal", _alerts(site)


PROMISES = [
    case
    for name, case in list(globals().items())
    if getattr(case, "__module__", None) == __name__ and name[0] != "_" and name != "Turning"
]
