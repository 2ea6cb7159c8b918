"""What the fleet page says of a node, whatever order its messages come in."""

import itertools

import pytest

from swaywatch_dashboard.people import acting
from testkit.fleet import START_S, Bench, alert, event, iso, placard, state


def dropped(fraction):
    return [{"frequency_hz": 2 * (1 - fraction), "baseline_hz": 2}]


def test_order_puts_the_most_urgent_first(bench):
    bench.state("silent", 1)
    bench.wait(200)
    for condition in ("normal", "learning", "unknown", "watch", "alarm"):
        bench.state(condition, 1, condition)
    bench.state("seen", 1, "alarm", acknowledged=True)
    assert bench.order() == ["alarm", "seen", "watch", "silent", "unknown", "learning", "normal"]


def test_order_after_an_earthquake_counts_drift_change_and_silence(bench):
    bench.state("long-dead", 1)
    bench.wait(3600, step_s=3600)
    bench.state("switched-off", 1)
    bench.status("switched-off", "offline")
    bench.wait(90, step_s=90)
    bench.state("died", 1)
    bench.event("died", 1, "start")
    bench.state("died-unheard", 1)
    for site, drift in {"bent": 0.02, "soft": 0.001, "cracked": 0.006, "swayed": 0.003}.items():
        bench.event(site, 1, drift=drift)
    bench.event("stirred", 1, drift=0.001)
    bench.wait(600, step_s=600)
    for site, drop in {"bent": 0.03, "soft": 0.12, "cracked": 0.02}.items():
        bench.state(site, 2, "alarm", modes=dropped(drop))
    bench.state("stirred", 2, "watch", modes=dropped(0.035))  # a hot day: its score is low
    bench.state("swayed", 2, "watch")
    bench.state("calm", 2)

    assert bench.order() == [
        *("died", "bent", "soft", "cracked", "died-unheard"),
        *("swayed", "stirred", "long-dead", "switched-off", "calm"),
    ]
    assert bench.order(order="drift")[:5] == ["died", "died-unheard", "bent", "cracked", "swayed"]
    assert bench.order(order="change", show="alarm") == ["soft", "bent", "cracked"]
    assert bench.order(q="DIED unheard") == ["died-unheard"]


def test_aftershocks_do_not_hide_the_main_shock(bench):
    bench.event("a", 0, drift=0.02, id="main")
    for seq in range(1, 40):
        bench.event("a", seq, drift=0.001, id=f"after-{seq}")
    bench.send(event("a", 40, "start", bench.now_s - 30, id="main"))
    assert bench.node("a").drift.ratio == 0.02


def test_alarm_ranks_by_its_worst_window_whatever_the_sensors_read_since(bench):
    alarm = {"since": iso(START_S), "modes": dropped(0.09), "score": 3.0}
    bench.state("forty", 1, "alarm", **alarm)
    bench.state("eighty", 1, "alarm", **alarm | {"modes": dropped(0.3), "score": 9.0})
    bench.state("inspected", 1, "alarm", **alarm | placard("red", START_S + 1))
    for seq, frequency_hz in enumerate((None, 1.98), start=2):
        bench.wait(60)
        blank = {"modes": [{"frequency_hz": frequency_hz, "baseline_hz": 2}], "score": None}
        bench.state("eighty", seq, "alarm", **alarm | blank)
        bench.restart()
        for order in ("urgency", "change", "score"):
            assert bench.order(order=order) == ["eighty", "forty", "inspected"]
    bench.wait(60)
    bench.state("eighty", 4)
    bench.state("eighty", 5, "alarm", modes=dropped(0.05))
    assert bench.order()[:2] == ["forty", "eighty"], "a new alarm starts afresh"


def test_broker_lost_just_after_shaking_silences_no_building_in_it(bench):
    for site in ("shaken", "calm", "willed"):
        bench.state(site, 1)
    bench.event("shaken", 1)
    bench.status("willed", "offline")  # a broker that shuts down sends every will
    bench.cut_off()
    bench.wait(600, step_s=60)
    assert bench.order(show="shaken") == ["shaken"]
    bench.connect()
    bench.state("willed", 2)
    assert [bench.node(site).absence for site in ("shaken", "calm")] == ["silent"] * 2
    bench.wait(180, step_s=60)
    bench.restart(connected=False)
    assert bench.node("calm").absence == "lost", "it stayed away when it could have spoken"


def test_forwarder_is_listed_and_told_of_each_time_that_it_dies(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    for word in ("offline", "online", "offline"):
        bench.status("a", word, node="roof")
        for _ in range(4):
            bench.state("a", int(bench.now_s))
            bench.wait(60, step_s=20)
        assert bench.node("a").node == ("roof" if word == "offline" else "pi")
    assert receiver.titles() == ["Offline: a", "Back: a", "Offline: a"]


def test_green_placard_shows_while_the_node_measures_again_and_not_after_more_happens(bench):
    def shown():
        return bench.get("/api/v1/sites").json()[0]["placard"]

    green = placard("green", START_S)
    bench.state("a", 1, "watch", reason_code="shaken", **green)
    assert shown() == "green"
    bench.wait(3600, step_s=3600)
    bench.state("a", 2, "watch", **green)
    assert shown() is None
    bench.state("a", 3, **green)
    assert shown() == "green"
    bench.event("a", 1)
    assert shown() is None


def test_retired_node_returns_with_any_event(bench):
    bench.state("a", 1)
    acting.retire(bench.fleet, bench.fleet.sites["a"]["pi"], "The caretaker", "Demolished.")
    assert bench.order() == []
    bench.event("a", 1, "start", confirmed=False)
    assert bench.order() == ["a"]


def test_knock_on_one_sensor_or_shaking_long_ago_is_no_earthquake(bench):
    for site in ("cracked", "whole"):
        bench.event(site, 1, drift=0.004)
    bench.wait(30 * 86_400, step_s=30 * 86_400)
    bench.state("cracked", 1, "alarm", since=iso(START_S + 1200))
    bench.state("whole", 1)
    bench.event("knocked", 1, confirmed=False)
    bench.state("knocked", 1)
    assert bench.order(show="shaken") == ["cracked"]


def test_node_that_is_offline_silent_or_cut_off_is_never_normal(bench):
    bench.state("a", 1)
    assert bench.node("a").condition == "normal"
    bench.status("a", "offline")
    assert bench.node("a").condition == "offline"
    bench.status("a", "online")
    bench.cut_off()
    assert bench.node("a").condition == "silent"
    bench.connect()
    bench.wait(181, step_s=181)
    assert bench.node("a").condition == "silent"
    bench.state("a", 1)
    assert bench.node("a").condition == "silent", "a repeat is no sign of life"


@pytest.mark.parametrize(
    "dating",
    [{"time": iso(START_S - 3600)}, {"time": iso(START_S + 86_400)}, {"clock_ok": False}],
)
def test_retained_state_of_doubtful_age_is_silent(bench, dating):
    bench.send(state("a", 1, time_s=START_S, **dating), retained=True)
    assert bench.node("a").condition == "silent"


def test_node_with_a_wrong_date_counts_as_present_once_it_keeps_sending(bench):
    bench.send(state("a", 1, time_s=START_S - 9e5))
    assert bench.node("a").condition == "silent"
    bench.send(state("a", 2, time_s=START_S - 9e5 + 60))
    assert bench.node("a").condition == "normal"


def test_alarm_of_an_offline_node_stays_an_alarm(bench):
    bench.state("a", 1, "alarm")
    bench.status("a", "offline")
    assert (bench.node("a").condition, bench.node("a").absence) == ("alarm", "offline")


@pytest.mark.parametrize("ends", [False, True])
def test_messages_in_any_order_and_twice_give_the_same_state(bench, ends):
    for number, order in enumerate(itertools.permutations(range(4))):
        site = f"s{number}"
        story = [state(site, 1, "normal", START_S - 90), alert(site, 1, "alarm", START_S - 60)]
        if ends:
            story += [state(site, 2, "alarm", START_S - 60), state(site, 3, "normal", START_S)]
        else:
            story += [state(site, 0, "learning", START_S - 150), event(site, 1, time_s=START_S)]
        for index in order * 2:
            bench.send(story[index])
        assert bench.node(site).condition == ("normal" if ends else "alarm"), order


def test_state_after_the_clock_stepped_back_is_ordered_by_seq(bench):
    bench.state("a", 1)
    bench.send(state("a", 2, "alarm", START_S - 86_400))
    assert bench.node("a").condition == "alarm"


def test_absurd_seq_does_not_mute_a_node(bench):
    bench.state("a", 2**50)
    bench.state("a", 7, "alarm")
    assert bench.node("a").condition == "alarm"


def test_drill_changes_no_state(bench):
    bench.state("a", 1)
    bench.alert("a", 1, "alarm", cause="drill")
    assert bench.node("a").condition == "normal"


def test_alarm_outlives_an_empty_card_and_a_restart_until_it_is_closed(bench):
    bench.state("a", 9, "alarm")
    bench.wait(60)
    bench.state("a", 1, "learning", stream="new")
    bench.send(state("a", 9, "alarm", START_S))
    bench.restart()
    bench.state("a", 2, stream="new", baseline={"id": "b2", "from": iso(1e9), "to": iso(1e9)})
    node = bench.node("a")
    assert (node.condition, node.carried, node.lost_baseline) == ("alarm", True, True)

    acting.close(bench.fleet, bench.fleet.sites["a"]["pi"], "The engineer", "No cracks.")
    bench.restart()
    assert (bench.node("a").condition, bench.node("a").lost_baseline) == ("normal", False)


def test_alarm_raised_and_wiped_while_the_dashboard_was_down_is_open(bench):
    bench.state("a", 1)
    bench.now_s += 7200
    bench.send(state("a", 5, "learning", bench.now_s, stream="new"), retained=True)
    bench.send(alert("a", 1, "alarm", START_S + 600))
    bench.send(state("a", 2, "alarm", START_S + 600), feeds=["history"])
    assert (bench.node("a").condition, bench.node("a").carried) == ("alarm", True)


def test_restored_node_takes_its_alarm_over_and_can_end_it(bench):
    bench.state("a", 9, "alarm")
    bench.wait(60)
    bench.state("a", 1, "alarm", stream="restored", since=iso(START_S))
    bench.wait(60)
    bench.state("a", 2, stream="restored")
    assert (bench.node("a").condition, bench.node("a").lost_baseline) == ("normal", False)


def test_restore_from_before_the_alarm_does_not_end_it(bench):
    bench.state("a", 9, "alarm")
    bench.wait(60)
    bench.state("a", 1, stream="restored")
    assert (bench.node("a").condition, bench.node("a").lost_baseline) == ("alarm", False)


def test_stream_that_comes_back_is_current_again(bench):
    for seq, stream, condition in [(1, "s1", "normal"), (1, "spare", "normal"), (2, "s1", "watch")]:
        bench.wait(60)
        bench.state("a", seq, condition, stream=stream)
    assert bench.node("a").condition == "watch"


def test_gap_shows_until_history_fills_it(bench):
    bench.state("a", 1)
    bench.state("a", 4)
    bench.alert("a", 1, "unknown")
    bench.alert("a", 3, "unknown")
    assert bench.node("a").missing == 3
    for seq in (3, 2):
        bench.send(state("a", seq, "alarm", START_S - 60), "history")
    assert (bench.node("a").missing, bench.node("a").condition) == (1, "normal")


def test_site_is_as_urgent_as_its_worst_node_and_a_forwarder_is_not_silent(bench):
    bench.status("a", "online", node="forwarder")
    bench.wait(600, step_s=600)
    bench.state("a", 1, node="east")
    bench.state("a", 1, "watch", node="west")
    assert [each.node for each in bench.fleet.statuses("a")] == ["west", "east"]


def test_retired_node_returns_when_it_reports(tmp_path):
    bench = Bench(tmp_path)
    bench.state("a", 1)
    acting.retire(bench.fleet, bench.fleet.sites["a"]["pi"], "The caretaker", "Demolished.")
    bench.restart()
    bench.send(state("a", 1, time_s=START_S), retained=True)
    assert bench.order() == []
    bench.state("a", 2)
    assert bench.order() == ["a"]


def test_node_that_relearned_after_losing_its_baseline_is_not_normal_until_closed(bench):
    bench.state("a", 9)
    bench.wait(60)
    bench.state("a", 1, stream="new", baseline={"id": "b2", "from": iso(1e9), "to": iso(1e9)})
    assert bench.node("a").condition == "unknown"
    page = bench.get("/").text
    assert "cannot see a change from before" in page
    assert "The reason for normal" not in page
    acting.close(bench.fleet, bench.fleet.sites["a"]["pi"], "The engineer", "No cracks.")
    assert bench.node("a").condition == "normal"
