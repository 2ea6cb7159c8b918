"""`check` and `test-alert` pass only if a real alarm would get through."""

import pytest

from swaywatch import config
from swaywatch.checks import broker as broker_check
from testkit.broker import Broker, wait_for
from testkit.running import Home
from testkit.shipped_broker import ShippedBroker
from testkit.strict_broker import StrictBroker

OK = [("ok", None)]
PROTOCOLS = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("swaywatch.broker.link.FIRST_RETRY_S", 0.05)
    monkeypatch.setattr("swaywatch.broker.rights.LEAK_WITHIN_S", 0.1)


def checked(home):
    return [(one.outcome, one.code) for one in broker_check.check(config.load(home.path))]


@PROTOCOLS
@pytest.mark.parametrize(
    ("setting", "results"),
    [
        ("allow_zero_length_clientid false", OK),
        ("retain_available false", [*OK, ("warning", "no_retain")]),
        ("max_qos 0", [("warning", "echo_only"), ("warning", "qos_0")]),
    ],
)
def test_both_pass_where_the_node_follows_a_limit(tmp_path, setting, results, protocol):
    with Broker(tmp_path, setting) as broker, broker.subscribe() as heard:
        home = Home(tmp_path, mqtt={"url": broker.url, "protocol": protocol})
        assert checked(home) == results
        home.cli("test-alert")
        assert heard.wait(lambda: heard.json("alert"))[0]["cause"] == "drill"


@PROTOCOLS
@pytest.mark.parametrize(
    "acl", ["topic readwrite #\ntopic deny swaywatch/s/n/alert", "topic write swaywatch/s/n/state"]
)
def test_both_fail_where_alerts_are_denied(tmp_path, acl, protocol, monkeypatch):
    monkeypatch.setattr("swaywatch.mqtt.publisher.ECHO_WITHIN_S", 0.2)
    with Broker(tmp_path, acl=acl) as broker:
        home = Home(tmp_path, mqtt={"url": broker.url, "protocol": protocol})
        assert checked(home) == [("failure", "denied")]
        home.cli("test-alert", code=1)


@pytest.mark.parametrize("setting", ["max_packet_size 600", "message_size_limit 1600"])
def test_check_fails_where_a_real_alert_is_too_large(tmp_path, setting):
    with Broker(tmp_path, setting) as broker:
        assert checked(Home(tmp_path, broker.url)) == [("failure", "denied")]


@pytest.mark.parametrize(
    ("version", "before"), [("2.0", ("warning", "unreadable")), ("2.1", ("failure", "denied"))]
)
def test_the_first_release_s_access_list_is_judged_rightly_until_it_is_upgraded(
    tmp_path, version, before
):
    fleet = ShippedBroker(tmp_path, version)
    fleet.add("s/n"), fleet.add("dashboard")
    fleet.enrol_as_first_released()
    home = Home(tmp_path / "node", mqtt=fleet.node_settings("s/n"))
    with fleet, fleet.subscribe(**fleet.login("dashboard")) as heard:
        assert checked(home) == [before]
        home.cli("test-alert", code=int(version == "2.1"))
        fleet.script("upgrade")
        fleet.restart()
        assert checked(home) == OK
        assert {message["cause"] for message in heard.json("alert")} <= {"drill"}
        assert len(heard.json("alert")) == len(heard.received)


@pytest.mark.parametrize(
    ("strictness", "result"),
    [
        ({"early_qos_2": True}, ("warning", "echo_only")),
        ({"MaximumQoS": 1}, ("warning", "echo_only")),
        ({"forbidden": ["echo"]}, ("failure", "unproven")),
    ],
)
def test_no_probe_reaches_a_subscriber_of_another_broker(tmp_path, broker, strictness, result):
    with broker.subscribe() as heard, StrictBroker(broker, **strictness) as strict:
        assert checked(Home(tmp_path, strict.url)) == [result]
    assert {message.topic for message in heard.received} <= {"swaywatch/s/n/echo"}


def test_check_leaves_a_running_node_alone_and_finds_a_second_one(tmp_path, broker):
    home, other = (Home(tmp_path / name, broker.url, source={"speed": 0.01}) for name in "ab")
    home.add_day((1, 1.0)), other.add_day((1, 1.0))
    twin = [*OK, ("failure", "twin")]
    with broker.subscribe() as heard, home.running():
        heard.wait(lambda: heard.texts("status"))
        assert checked(home) == OK
        wait_for(lambda: checked(other) == twin)
        routine = ("echo", "health", "upload")
        news = [message[:2] for message in heard.received if not message.topic.endswith(routine)]
        assert news == [("swaywatch/s/n/status", b"online")]
        with other.running():
            wait_for(lambda: checked(home) == twin)
