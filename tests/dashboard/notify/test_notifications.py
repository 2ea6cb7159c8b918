"""Through Apprise, to a webhook on loopback."""

import pytest

from swaywatch.errors import InputError
from swaywatch_dashboard.config import SiteConfig
from testkit.fleet import START_S, alert, iso, state


@pytest.fixture
def bench(bench, receiver):
    sites = {"a": SiteConfig("Tower A", notify=(receiver.url("a"), receiver.url()))}
    bench.restart(notify=(receiver.url(),), sites=sites)
    return bench


def test_alert_goes_once_to_its_own_sites_recipients(bench, receiver):
    for _ in range(2):
        bench.send(alert("a", 1, time_s=START_S))
        bench.send(state("a", 1, "alarm", START_S))
        bench.send(alert("b", 1, time_s=START_S))
        bench.wait(30)
        bench.restart()
    assert receiver.titles() == ["Alarm: Tower A", "Alarm: b"]
    assert receiver.titles("a") == ["Alarm: Tower A"]
    assert "The reason for alarm." in receiver.received[0]["message"]


def test_failed_recipient_is_retried_across_a_restart_and_no_other_is(bench, receiver):
    receiver.failing.add("a")
    bench.alert("a", 1)
    bench.wait(30)
    assert 2 <= receiver.refused <= 5
    bench.restart()
    receiver.failing.clear()
    bench.wait(30)
    assert receiver.titles("a") == receiver.titles() == ["Alarm: Tower A"]


def test_corrected_url_gets_what_the_wrong_one_missed(bench, receiver):
    receiver.failing.add("all")
    bench.alert("b", 1)
    bench.wait(5)
    bench.restart(notify=(receiver.url("right"),))
    bench.wait(5)
    assert receiver.titles("right") == ["Alarm: b"]


def test_retained_alarm_is_sent_once_although_its_alert_comes_late(bench, receiver):
    since = iso(START_S - 600)
    bench.send(state("b", 20, "alarm", START_S, since=since), retained=True)
    bench.wait(15)
    assert receiver.titles() == ["Alarm: b"]
    bench.restart()
    bench.state("b", 21, "alarm", since=since)
    bench.send(alert("b", 1, time_s=START_S - 600))
    bench.wait(15)
    assert receiver.titles() == ["Alarm: b"]
    bench.alert("b", 2, previous="alarm", since=since)
    bench.wait(15)
    assert receiver.titles() == ["Alarm: b", "Alarm worsened: b"]


@pytest.mark.parametrize("between", [{"condition": "normal"}, {"acknowledged": True}])
def test_second_alarm_or_further_loss_without_an_alert_is_sent(bench, receiver, between):
    bench.alert("b", 1)
    for seq, fields in enumerate([{}, between, {}]):
        since = iso(START_S if "acknowledged" in between else bench.now_s)
        bench.state("b", seq, **{"condition": "alarm", "since": since} | fields)
        bench.wait(60)
    ended = ["Alarm ended: b"] * ("condition" in between)
    assert receiver.titles() == ["Alarm: b", *ended, "Alarm: b"]


def test_restored_alarm_is_not_sent_again_but_a_lost_baseline_is(bench, receiver):
    bench.alert("b", 1)
    bench.state("b", 1, "alarm")
    bench.wait(30)
    bench.state("b", 1, "alarm", stream="restored", since=iso(START_S))
    bench.wait(30)
    bench.state("b", 1, "learning", stream="empty")
    bench.wait(30)
    assert receiver.titles() == ["Alarm: b", "Baseline lost: b"]


def test_drill_says_that_it_is_one(bench, receiver):
    bench.alert("b", 1, "normal", cause="drill")
    bench.wait(5)
    assert receiver.titles() == ["Drill: b"]


def test_silent_node_is_told_once_and_so_is_its_return(bench, receiver):
    bench.state("b", 1)
    bench.wait(190)
    assert receiver.titles() == ["Silent: b"]
    bench.restart()
    bench.wait(600)
    bench.state("b", 2)
    bench.wait(120)
    assert receiver.titles() == ["Silent: b", "Back: b"]


def test_short_restart_of_a_node_tells_nobody(bench, receiver):
    bench.state("b", 1)
    bench.status("b", "offline")
    bench.wait(40)
    bench.status("b", "online")
    bench.state("b", 2)
    bench.wait(120)
    assert receiver.received == []


def test_mass_outage_is_one_digest(bench, receiver):
    sites = [f"s{number}" for number in range(60)]
    for site in sites:
        bench.state(site, 1)
        bench.now_s += 1
    for site in sites[::2]:
        bench.status(site, "offline")
        bench.wait(1)
    bench.wait(900)
    assert receiver.titles() == ["60 nodes silent or offline"]
    assert sorted(receiver.received[0]["message"].splitlines()) == sorted(
        f"{s} (pi)" for s in sites
    )


def test_burst_of_alerts_shares_notifications_and_names_each_once(bench, receiver):
    for number in range(30):
        bench.alert(f"s{number}", 1)
    bench.wait(30)
    text = "\n".join(each["message"] for each in receiver.received)
    assert len(receiver.received) <= 2
    assert [text.count(f"Node s{number}/pi") for number in range(30)] == [1] * 30


def test_service_with_little_room_gets_every_alert_whole_and_one_digest(bench, receiver):
    for recipient in bench.fleet.outbox.recipients.values():
        recipient.room = recipient.address.limit_bytes = 160
    for number in range(8):
        bench.alert(f"building-{number}", 1)
    bench.wait(300)
    assert receiver.titles()[:8] == [f"Alarm: building-{number}" for number in range(8)]
    assert receiver.titles()[8:] == ["8 nodes silent or offline"]
    assert receiver.received[-1]["message"].endswith("and 5 more: see the dashboard.")


def test_lost_broker_is_told_as_such_and_not_as_silent_nodes(bench, receiver):
    bench.state("b", 1)
    bench.cut_off()
    bench.wait(600)
    bench.connect()
    bench.wait(60)
    bench.state("b", 2)
    bench.wait(120)
    assert receiver.titles() == ["Dashboard cut off from the broker", "Dashboard connected again"]


def test_text_from_a_node_cannot_mention_or_link(bench, receiver):
    bench.alert("b", 1, reason="@everyone <!channel> [here](x)\r\nBcc: y" + "z" * 9000)
    bench.wait(5)
    first_line = receiver.received[0]["message"].splitlines()[0]
    assert "Bcc: y" in first_line
    assert len(first_line) <= 600
    assert not set("@<[") & set(first_line)


def test_bad_url_is_refused_by_its_place_without_its_secret(bench):
    with pytest.raises(InputError, match=r"sites\.a\.notify\[0\]") as refusal:
        bench.restart(sites={"a": SiteConfig(notify=("nosuch://user:hunter2@127.0.0.1",))})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("then", "last"),
    [
        (lambda bench: bench.status("b", "offline"), "Offline: b"),
        (lambda bench: bench.alert("b", 1), "Alarm: b"),
    ],
    ids=["offline", "alarm"],
)
def test_return_is_never_told_after_worse_news(bench, receiver, then, last):
    bench.state("b", 1)
    bench.wait(190)
    bench.state("b", 2)
    bench.wait(5)
    bench.restart()
    then(bench)
    bench.wait(120)
    assert receiver.titles() == ["Silent: b", last]


def test_alarm_that_an_operator_brings_back_is_an_alarm(bench, receiver):
    bench.alert("b", 1, cause="operator", acknowledged=True)
    bench.wait(5)
    assert receiver.titles() == ["Alarm: b"]


def test_alarm_that_an_operator_ended_names_them_and_their_note(bench, receiver):
    operator = {"action": "rebaseline", "who": "caretaker", "note": "Repaired."}
    bench.alert("b", 1, "learning", previous="alarm", cause="operator", operator=operator)
    bench.wait(5)
    assert "caretaker ran rebaseline. Repaired." in receiver.received[0]["message"]
