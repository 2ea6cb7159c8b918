"""A node reads its own topics: the retained state comes first, and a twin is noticed."""

import shutil
from types import SimpleNamespace

import msgspec
import pytest
from msgspec import structs

from swaywatch.broker.link import Delivery
from swaywatch.mqtt import readback
from testkit.broker import Broker, wait_for
from testkit.messages import alert, state
from testkit.publishing import publishing
from testkit.strict_broker import StrictBroker

STATE = "swaywatch/s/n/state"
HELD = msgspec.json.encode(structs.replace(state(9, "alarm"), stream="earlier", seq=9))
NO_ZONE = HELD.replace(
    b'"inspection":null', b'"inspection":{"placard":"red","who":"","time":"2026-03-01T10:00:00"}'
)


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("swaywatch.broker.link.FIRST_RETRY_S", 0.05)
    monkeypatch.setattr("swaywatch.mqtt.readback.ECHO_WITHIN_S", 0.5)


def test_states_wait_for_the_recall_and_alerts_do_not(tmp_path, broker):
    broker.publish(STATE, HELD, retain=True)
    broker.stop()
    with publishing(tmp_path, broker.url) as (publisher, send):
        send(state(1), state(2))
        wait_for(lambda: publisher.outage)
        broker.start()
        with broker.subscribe() as heard:
            send(alert())
            heard.wait(lambda: heard.json("alert"))
            assert [message["stream"] for message in heard.json("state", "history")] == ["earlier"]

            def adopt(retained):
                send(state(3, retained.state))
                return True

            heard.wait(lambda: publisher.recall(adopt) or len(heard.json("history")) == 2)
    assert [message["state"] for message in heard.json("state")] == ["alarm", "alarm"]


def test_a_link_that_stalls_during_the_reading_does_not_end_it(tmp_path, broker):
    broker.publish(STATE, HELD, retain=True)
    recalled = []
    with (
        StrictBroker(broker, stalls=1) as strict,
        publishing(tmp_path, strict.url, keepalive_s=1) as (publisher, send),
    ):
        send(state())
        wait_for(
            lambda: publisher.recall(lambda one: bool(recalled.append(one))) or publisher.is_idle()
        )
    assert [one.stream for one in recalled] == ["earlier"]


@pytest.mark.parametrize(
    "payload",
    [b"\xff\xfe", b"[" * 5000, b'{"type":"state"}', HELD.replace(b'"n"', b'"m"'), NO_ZONE],
    ids=["binary", "nested", "incomplete", "another node's", "no zone"],
)
def test_a_retained_message_that_is_not_its_state_is_replaced(tmp_path, broker, payload):
    broker.publish(STATE, payload, retain=True)
    with publishing(tmp_path, broker.url) as (publisher, send):
        send(state())
        wait_for(publisher.is_idle)
        assert publisher.troubles == {}


@pytest.mark.parametrize(
    ("protocol", "troubles"), [("5", ["unreadable"]), ("3.1.1", ["unreadable", "unproven"])]
)
def test_a_node_that_may_read_nothing_goes_on_and_says_so(tmp_path, protocol, troubles):
    acl = "topic write #\nuser reader\ntopic read #"
    with (
        Broker(tmp_path, acl=acl) as broker,
        broker.subscribe(username="reader") as heard,
        publishing(tmp_path, broker.url, protocol=protocol) as (publisher, send),
    ):
        send(state(1, "alarm"), alert())
        heard.wait(lambda: heard.json("state") and heard.json("alert"))
        assert list(publisher.troubles) == troubles


def test_reading_status_alone_does_not_prove_reading_the_state(tmp_path):
    acl = "topic write #\ntopic read swaywatch/s/n/status"
    with Broker(tmp_path, acl=acl) as broker, publishing(tmp_path, broker.url) as (publisher, send):
        send(state())
        assert list(wait_for(lambda: publisher.troubles)) == ["unreadable"]


@pytest.mark.parametrize("copied", [False, True], ids=["two cards", "a copied card"])
def test_two_nodes_of_one_name_notice_each_other_and_both_deliver(tmp_path, broker, copied):
    if copied:
        with publishing(tmp_path / "a", broker.url) as (publisher, send):
            send(state(0))
            wait_for(publisher.is_idle)
        shutil.copytree(tmp_path / "a", tmp_path / "b")
    with broker.subscribe() as heard, publishing(tmp_path / "a", broker.url) as (a, send_a):
        with publishing(tmp_path / "b", broker.url) as (b, send_b):
            minutes = iter(range(1, 10_000))

            def noticed():
                for publisher, send in ((a, send_a), (b, send_b)):
                    publisher.recall(lambda _: False)
                    if publisher.is_idle():
                        send(state(next(minutes)))
                return all("twin" in one.troubles and not one.outage for one in (a, b))

            wait_for(noticed)
            send_a(alert(1)), send_b(alert(2))
            heard.wait(lambda: len({message["time"] for message in heard.json("alert")}) == 2)
            before = len(heard.texts("status"))
        heard.wait(lambda: heard.texts("status")[before:][-2:] == ["offline", "online"])


def test_an_older_state_on_a_broker_that_was_killed_is_no_twin(tmp_path, broker):
    with publishing(tmp_path, broker.url) as (publisher, send):
        send(state(1))
        wait_for(publisher.is_idle)
        broker.restart()
        send(state(2))
        wait_for(publisher.is_idle)
    with publishing(tmp_path, broker.url) as (publisher, send):
        send(state(3))
        wait_for(publisher.is_idle)
        broker.kill()
        wait_for(lambda: publisher.outage)
        broker.start()
        send(state(4))
        with broker.subscribe() as heard:
            heard.wait(lambda: 4 in [message["seq"] for message in heard.json("state")])
        assert publisher.troubles == {}


@pytest.mark.parametrize(("late_s", "troubles"), [(5, []), (60, ["unproven"])])
def test_an_echo_that_has_worked_may_be_late_on_a_busy_broker(monkeypatch, late_s, troubles):
    now_s, topic = [0.0], "swaywatch/s/n/{}".format
    monkeypatch.setattr(readback, "time", SimpleNamespace(monotonic=lambda: now_s[0]))
    link, store = (
        SimpleNamespace(reports_refusals=False),
        SimpleNamespace(present=None, latest=None),
    )
    reader = readback.Readback(SimpleNamespace(topic=topic), link, store, announce=False)
    reader.finished = True
    reader.sent("alert", b"1"), reader.accepted("alert")
    reader.take([Delivery(topic("alert"), b"1", False, 0)])
    reader.sent("alert", b"2"), reader.accepted("alert")
    now_s[0] = late_s
    reader.take([])
    assert list(reader.problems) == troubles
