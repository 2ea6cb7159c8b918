"""Brokers that allow less than Mosquitto does by default."""

import pytest
from msgspec import structs

from swaywatch.protocol.messages import Layout
from swaywatch.sources import raw
from testkit.broker import Broker, wait_for
from testkit.messages import alert, state
from testkit.publishing import publishing
from testkit.running import Home
from testkit.strict_broker import StrictBroker


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("swaywatch.broker.link.FIRST_RETRY_S", 0.05)
    monkeypatch.setattr("swaywatch.mqtt.readback.ECHO_WITHIN_S", 0.3)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize(
    ("setting", "troubles"),
    [
        ("retain_available false", ["no_retain"]),
        ("max_qos 0", ["qos_0"]),
        ("allow_zero_length_clientid false", []),
    ],
)
def test_an_alarm_gets_through_and_what_is_lacking_is_said(tmp_path, setting, troubles, protocol):
    with (
        Broker(tmp_path, setting) as broker,
        broker.subscribe() as heard,
        publishing(tmp_path, broker.url, protocol=protocol) as (publisher, send),
    ):
        send(state(1, "alarm"), alert())
        wait_for(lambda: publisher.is_idle() and heard.json("alert") and heard.json("state"))
        wait_for(lambda: list(publisher.troubles) == troubles)


def test_a_backlog_keeps_to_100_a_second_and_to_the_receive_maximum(tmp_path, broker):
    with (
        broker.subscribe() as heard,
        StrictBroker(broker, per_s=100, ReceiveMaximum=3) as strict,
        publishing(tmp_path, strict.url) as (_, send),
    ):
        send(*map(state, range(125)))
        wait_for(lambda: strict.violations or len(heard.json("state")) == 125)
    assert not strict.violations


def test_a_forwarder_keeps_to_the_receive_maximum_and_the_packet_size(tmp_path, broker):
    with (
        broker.subscribe("swaywatch/+/+/raw") as heard,
        StrictBroker(broker, ReceiveMaximum=2, MaximumPacketSize=4000) as strict,
    ):
        home = Home(tmp_path / "node", strict.url)
        home.add_day((3, 1.0))
        home.cli("forward")
        wait_for(lambda: raw.decode(heard.received[-1].payload).last)
    assert not strict.violations
    assert max(len(message.payload) for message in heard.received) < 4000
    blocks = [raw.decode(message.payload) for message in heard.received]
    blocks = [block for block in blocks if len(block.rows)]
    assert sum(len(block.rows) for block in blocks) == 3 * 60 * 40
    ends_s = [block.start_s + len(block.rows) / block.rate_hz for block in blocks]
    assert [block.start_s for block in blocks[1:]] == pytest.approx(ends_s[:-1], abs=1e-4)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_an_alert_that_is_too_large_arrives_without_its_details(tmp_path, protocol):
    layout = Layout(sensors={f"channel-{number}": number for number in range(200)})
    with (
        Broker(tmp_path, "max_packet_size 2000") as broker,
        broker.subscribe() as heard,
        publishing(tmp_path, broker.url, protocol=protocol) as (_, send),
    ):
        send(structs.replace(alert(), layout=layout))
        (told,) = wait_for(lambda: heard.json("alert"))
    assert (told["state"], "layout" in told) == ("alarm", False)


@pytest.mark.parametrize(
    ("strictness", "trouble"),
    [({"no_will": True}, "no_will"), ({"forbidden": ["n/echo"]}, None)],
)
def test_a_broker_that_hangs_up_on_what_it_forbids_still_gets_alarms(
    tmp_path, broker, strictness, trouble
):
    with (
        broker.subscribe() as heard,
        StrictBroker(broker, **strictness) as strict,
        publishing(tmp_path, strict.url) as (publisher, send),
    ):
        wait_for(lambda: len(strict.violations) == 2)
        send(state(1, "alarm"), alert())
        wait_for(lambda: publisher.is_idle() and heard.json("alert") and heard.json("state"))
        assert list(publisher.troubles) == ([trouble] if trouble else [])
    assert len(strict.violations) == 2
