"""Whatever was lost, late or held up, the last that people hear of a building is true."""

import re
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swaywatch_dashboard.notify.services import Address, SendFailure
from swaywatch_dashboard.people import acting
from testkit.fleet import START_S, Bench, alert, cause, earthquake, iso, placard, state


@pytest.fixture
def bench(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    return bench


def heartbeats(bench, site, first_seq, condition, minutes=3, **fields):
    for seq in range(first_seq, first_seq + minutes):
        bench.now_s += 1
        bench.state(site, seq, condition, **{"since": iso(START_S)} | fields)
        bench.wait(59)


@pytest.mark.parametrize("returns", [True, False])
def test_absence_that_waited_never_says_normal_after_an_alarm(bench, receiver, returns):
    receiver.failing.add("all")
    bench.state("b", 1)
    bench.status("b", "offline")
    bench.wait(120)
    bench.alert("b", 1)
    if returns:
        bench.state("b", 2, "alarm")
    bench.wait(10)
    receiver.failing.clear()
    bench.wait(160)
    then = "Back" if returns else "Offline"
    assert receiver.titles() == ["Alarm: b", f"{then}, in alarm: b"]
    assert "normal" not in receiver.text()
    assert {each["type"] for each in receiver.received} == {"failure"}


@pytest.mark.parametrize("others", [0, 5])
@pytest.mark.parametrize("story", ["AEA", "AEAE"])
def test_alarm_that_ended_and_came_again_is_told_in_order(bench, receiver, story, others):
    for number in range(others):
        bench.alert(f"s{number}", 1)
    for seq, step in enumerate(story):
        bench.now_s += 1
        ending = {"condition": "normal", "previous": "alarm"} if step == "E" else {}
        bench.alert("b", seq, reason=f"Step {seq}.", **ending)
    bench.wait(5)
    assert re.findall(r"Step (\d)", receiver.text()) == [str(n) for n in range(len(story))]
    last = re.findall(r"^(.*): b$", receiver.text(), re.M)[-1]
    assert last == ("Alarm" if story.endswith("A") else "Alarm ended")
    if story.endswith("A"):
        assert not any("ended" in title for title in receiver.titles())


def test_one_nodes_all_clear_is_none_for_a_building_with_another_in_alarm(bench, receiver):
    for node in ("east", "west"):
        bench.alert("b", 1, node=node)
    bench.wait(5)
    bench.alert("b", 2, "normal", previous="alarm", node="west")
    bench.wait(5)
    assert (receiver.titles()[-1], receiver.received[-1]["type"]) == ("In alarm: b", "failure")
    assert "east" in receiver.received[-1]["message"].splitlines()[-1]


def test_late_ending_is_no_all_clear(bench, receiver):
    bench.alert("b", 3)
    bench.send(alert("b", 2, "normal", START_S - 60, previous="alarm"))
    bench.wait(30)
    assert receiver.titles() == ["Alarm: b", "In alarm: b"]


def test_ending_whose_alert_was_lost_is_told_from_the_states(bench, receiver):
    bench.alert("b", 1)
    heartbeats(bench, "b", 1, "alarm")
    bench.restart()
    heartbeats(bench, "b", 4, "normal")
    assert receiver.titles() == ["Alarm: b", "Alarm ended: b"]


def test_state_from_before_an_alarms_alert_does_not_end_it(bench, receiver):
    bench.state("b", 1)
    bench.now_s += 1
    bench.send(alert("b", 1, time_s=START_S - 3600))  # the node's clock has stepped back
    bench.wait(60)
    assert receiver.titles() == ["Alarm: b"]


@pytest.mark.parametrize(
    "worse",
    [
        earthquake("extensive", START_S),
        placard("red", START_S + 90, cause("e1", "drift", START_S)),
        earthquake("slight", START_S) | {"alarms": [cause("e2", "drift", START_S + 90)]},
    ],
    ids=["revision", "placard", "aftershock"],
)
def test_worsening_whose_alert_was_lost_is_told_from_the_states(bench, receiver, worse):
    bench.alert("b", 1, cause="drift", **earthquake("slight", START_S))
    heartbeats(bench, "b", 1, "alarm", **earthquake("slight", START_S))
    heartbeats(bench, "b", 4, "alarm", **worse)
    assert receiver.titles() == ["Alarm: b"] * 2


@pytest.mark.parametrize("alert_comes", [True, False])
def test_record_that_cannot_tell_is_told_once(bench, receiver, alert_comes):
    fields = earthquake(None, START_S + 30)
    heartbeats(bench, "b", 1, "normal", minutes=1, version="0.2.0")
    if alert_comes:
        bench.alert("b", 1, "watch", cause="sensor", **fields)
    heartbeats(bench, "b", 2, "watch", **fields)
    assert receiver.titles() == ["Cannot tell: b"]


def test_acknowledgement_and_a_nodes_upgrade_tell_nobody(bench, receiver):
    bench.alert("b", 1)
    heartbeats(bench, "b", 1, "alarm")
    heartbeats(bench, "b", 4, "alarm", **earthquake("slight", START_S))
    heartbeats(bench, "b", 7, "alarm", **earthquake("slight", START_S), acknowledged=True)
    assert receiver.titles() == ["Alarm: b"]


def test_grade_and_placard_are_in_the_notice(bench, receiver):
    bench.alert("b", 1, cause="drift", **earthquake("moderate", START_S))
    bench.alert("b", 2, previous="alarm", cause="inspection", **placard("red", START_S))
    bench.wait(5)
    assert receiver.titles() == ["Alarm: b", "Alarm, red placard: b"]
    graded, posted = (each["message"] for each in receiver.received)
    assert all(part in graded for part in ("moderate 70%", "1.30%", "0.78 to 2.60%"))
    assert "The engineer" in posted


@pytest.mark.parametrize("action", ["close", "retire"])
def test_alarm_that_is_ended_on_the_dashboard_is_told(bench, receiver, action):
    bench.alert("b", 1)
    bench.state("b", 1, "alarm")
    bench.wait(60)
    bench.state("b", 1, stream="restored")
    bench.wait(5)
    getattr(acting, action)(bench.fleet, bench.fleet.trackers[0], "The engineer", "No cracks.")
    bench.wait(60)
    assert len(receiver.received) == 2
    assert "No cracks." in receiver.received[1]["message"]


def test_healthy_nodes_that_connect_at_once_are_not_silent(bench, receiver):
    """Their first states reach one feed some seconds before the other."""
    bench.wait(600, step_s=600)
    dated = [state(f"s{number}", 1, time_s=bench.now_s) for number in range(300)]
    messages = dated[:150] + [each | {"clock_ok": False} for each in dated[150:]]
    for feed in ("history", "present"):
        for message in messages:
            bench.send(message, feeds=[feed])
        bench.wait(10)
    bench.wait(120)
    assert receiver.received == []


def test_absence_that_nobody_has_heard_of_ends_without_a_word(bench, receiver):
    bench.state("b", 1)
    bench.wait(80)
    bench.state("late", 1)
    bench.wait(110)  # the notice of `b` waits, since `late` seems about to follow
    for seq in (2, 3, 4):
        bench.state("b", seq)
        bench.state("late", seq)
        bench.wait(60)
    assert receiver.received == []


def test_restart_in_a_brokers_outage_neither_repeats_it_nor_forgets_its_end(bench, receiver):
    bench.cut_off()
    for _ in range(2):
        bench.wait(600)
        bench.restart(connected=False)
    bench.wait(5)
    assert receiver.titles() == ["Dashboard cut off from the broker"]
    bench.restart()
    bench.wait(5)
    assert receiver.titles()[1:] == ["Dashboard connected again"]


STEPS = st.tuples(
    st.sampled_from("abcde"),
    st.sampled_from(["alert", "alert", "lost", "late"]),
    st.sampled_from([None, None, "outage", "mended", "restart", "offline"]),
    st.sampled_from([1, 10, 100]),
)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=1, max_size=25))
def test_any_story_ends_with_the_truth(steps):
    """Each step turns a building's alarm on or off."""
    heard, down, late = [], [False], []

    def send(_self, title, body, _level, digest):
        if down[0] or len(body) > 600:
            return SendFailure("http_500", "")
        heard.append(f"{title}\n{body}")
        return None

    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Address, "send", send)
        bench, alarms = Bench(Path(folder), notify=("json://127.0.0.1:1",)), {}
        with closing(bench):
            for seq, (site, fate, trouble, seconds) in enumerate(steps):
                was = alarms.get(site, (False,))[0]
                alarms[site] = not was, iso(bench.now_s)
                now, before = ("normal", "alarm") if was else ("alarm", "normal")
                message = alert(site, seq, now, bench.now_s, previous=before)
                bench.state(site, seq, now)
                if fate != "lost":
                    late.append(message) if fate == "late" else bench.send(message)
                down[0] = {"outage": True, "mended": False}.get(trouble, down[0])
                if trouble == "restart":
                    bench.restart()
                if trouble == "offline":
                    bench.status(site, "offline")
                bench.wait(seconds, step_s=10)
            down[0] = False
            for message in late:
                bench.send(message)
            for seq in range(100, 106):
                bench.now_s += 1
                for site, (alarming, since) in alarms.items():
                    bench.state(site, seq, "alarm" if alarming else "normal", since=since)
                bench.wait(60, step_s=10)
    for site, (alarming, _) in alarms.items():
        words = re.findall(rf"^(Alarm|In alarm|Alarm ended): {site}$", "\n".join(heard), re.M)
        assert (words[-1:] not in ([], ["Alarm ended"])) == alarming, (site, heard)


def test_event_does_not_prove_that_alerts_get_through(bench):
    heartbeats(bench, "b", 1, "normal", minutes=1)
    bench.event("b", 1)
    heartbeats(bench, "b", 2, "alarm", minutes=1, since=iso(bench.now_s))
    assert bench.fleet.links.trouble("alerts").code == "denied"


def test_alarm_that_dates_from_after_the_nodes_clock_is_told_once(bench, receiver):
    """As after a restore on a Pi whose clock is behind."""
    heartbeats(bench, "b", 1, "alarm", minutes=5, since=iso(START_S + 9e5))
    assert receiver.titles() == ["Alarm: b"]
