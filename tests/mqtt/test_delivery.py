import signal
import socket

import pytest

from swaywatch.broker.link import Link
from swaywatch.mqtt import scheduler
from testkit.broker import Broker, wait_for
from testkit.messages import alert, event, state
from testkit.publishing import publishing
from testkit.relay import Relay


def seqs(subscriber, *leaves):
    return [message["seq"] for message in subscriber.json(*leaves)]


def retained(broker):
    with broker.subscribe() as late:
        broker.publish("swaywatch/end", "end")
        late.wait(lambda: late.texts("end"))
        return late


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_with_a_working_broker_every_state_goes_out_on_state_in_order(tmp_path, broker, protocol):
    with broker.subscribe() as heard:
        with publishing(tmp_path, broker.url, protocol=protocol) as (publisher, send):
            send(*map(state, range(100)), alert(), event())
            wait_for(publisher.is_idle)
        heard.wait(lambda: heard.texts("status") == ["online", "offline"])
    assert seqs(heard, "state") == list(range(1, 101))
    assert (seqs(heard, "alert"), seqs(heard, "event"), seqs(heard, "history")) == ([1], [1], [])
    late = retained(broker)
    assert (seqs(late, "state", "alert", "event"), late.texts("status")) == ([100], ["offline"])


def test_an_alert_is_not_held_up_by_the_states_that_follow_it(tmp_path, broker):
    with broker.subscribe() as heard, publishing(tmp_path, broker.url) as (_, send):
        send(state(0))
        heard.wait(lambda: heard.json("state"))
        send(state(1), event(), state(2), alert(), *map(state, range(3, 60)))
        heard.wait(lambda: len(heard.json("state")) == 60)
    types = [message["type"] for message in heard.json("state", "alert", "event")]
    assert types[1:6] == ["state", "event", "state", "alert", "state"]


def test_after_an_outage_the_present_and_the_alert_come_before_the_history(tmp_path, broker):
    with broker.subscribe(persistent=True) as heard:
        broker.stop()
        with publishing(tmp_path, broker.url) as (publisher, send):
            wait_for(lambda: publisher.outage)
            send(*map(state, range(49)), alert(), state(50, "alarm"))
            broker.start()
            heard.wait(lambda: len(heard.json("history")) == 49)
    leaves = [m.topic.rpartition("/")[2] for m in heard.received if "status" not in m.topic]
    leaves = [leaf for leaf in leaves if leaf != "health"]
    assert leaves[:3] == ["alert", "state", "history"]
    assert (seqs(heard, "state"), seqs(heard, "history")) == ([50], list(range(1, 50)))
    assert seqs(retained(broker), "state") == [50]


def test_messages_left_by_an_earlier_run_arrive_in_order_under_the_present_name(tmp_path, broker):
    broker.stop()
    with publishing(tmp_path, broker.url) as (_, send):
        send(state(1), alert(1), state(2), alert(2), state(3))
    broker.start()
    with broker.subscribe() as heard, publishing(tmp_path, broker.url, node="renamed"):
        heard.wait(lambda: len(heard.json("history")) == 2)
    assert [seqs(heard, leaf) for leaf in ("state", "alert", "history")] == [[3], [1, 2], [1, 2]]
    assert {message["node"] for message in heard.json("state", "alert")} == {"renamed"}


def test_a_broker_that_restarts_empty_gets_the_retained_state_again(tmp_path):
    with Broker(tmp_path) as broker, publishing(tmp_path, broker.url) as (publisher, send):
        send(state(1), state(2))
        wait_for(publisher.is_idle)
        broker.kill()
        broker.start()
        with broker.subscribe() as heard:
            heard.wait(lambda: seqs(heard, "state") == [2] and heard.texts("status") == ["online"])
            send(state(3))
            heard.wait(lambda: seqs(heard, "state") == [2, 3])


def test_an_alert_that_a_killed_broker_had_not_saved_is_sent_again(tmp_path, broker):
    with broker.subscribe(persistent=True) as heard:
        heard.leave()
        broker.restart()
        with publishing(tmp_path, broker.url) as (publisher, send):
            send(alert(1), event(), alert(2))
            wait_for(publisher.is_idle)
            broker.kill()
            send(alert(3))
            broker.start()
            wait_for(publisher.is_idle)
        heard.come_back()
        heard.wait(lambda: len(heard.json("alert")) == 3)
    assert (seqs(heard, "alert"), seqs(heard, "event")) == ([1, 2, 3], [1])


def test_a_stranger_who_guesses_the_client_id_cannot_set_off_the_will(tmp_path, broker):
    with broker.subscribe() as heard, publishing(tmp_path, broker.url) as (_, send):
        heard.wait(lambda: heard.texts("status"))
        stranger = Link(broker.config(), "swaywatch.s.n")
        stranger.open()
        send(state())
        heard.wait(lambda: heard.json("state"))
        stranger.close()
        assert heard.texts("status") == ["online"]


def test_a_link_that_goes_silent_is_noticed_and_replaced(tmp_path, broker):
    with (
        broker.subscribe() as heard,
        Relay(broker.port) as relay,
        publishing(tmp_path, relay.url, keepalive_s=1) as (_, send),
    ):
        heard.wait(lambda: heard.texts("status"))
        relay.go_silent()
        send(state(1), alert(), state(2))
        heard.wait(lambda: heard.json("alert") and heard.json("history"))
    assert (seqs(heard, "state")[-1], seqs(heard, "history")) == (2, [1])


def test_publishing_resumes_after_an_exception_in_the_sending_thread(tmp_path, broker, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        raise RuntimeError("unexpected")

    monkeypatch.setattr(scheduler.Scheduler, "answered", fail_once)
    with publishing(tmp_path, broker.url) as (publisher, send):
        send(alert())
        wait_for(publisher.is_idle)


def test_a_peer_that_answers_with_garbage_is_an_outage(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"mqtt://127.0.0.1:{server.getsockname()[1]}"
        with publishing(tmp_path, url) as (publisher, send), server.accept()[0] as peer:
            send(alert())
            peer.sendall(b"\x20\x03\xff\xff\xffHTTP/1.1 400 Bad Request\r\n\r\n")
            server.close()
            assert wait_for(lambda: publisher.outage)
            assert not publisher.is_idle()


def test_a_refused_alert_is_kept_and_reported_while_states_go_on(tmp_path):
    allowed = "topic read #\ntopic write swaywatch/s/n/state\ntopic write swaywatch/s/n/status"
    with (
        Broker(tmp_path, acl=allowed) as broker,
        broker.subscribe() as heard,
        publishing(tmp_path, broker.url) as (publisher, send),
    ):
        send(alert(), state(1))
        assert list(wait_for(lambda: publisher.troubles)) == ["refused_alert"]
        send(state(2))
        heard.wait(lambda: seqs(heard, "state") == [1, 2])
        assert not publisher.is_idle()
        (broker.folder / "acl").write_text("topic readwrite #\n")
        broker.signal(signal.SIGHUP)
        heard.wait(lambda: seqs(heard, "alert") == [1])
        wait_for(lambda: publisher.is_idle() and not publisher.problems)


def test_a_node_that_was_refused_says_online_once_the_access_list_is_mended(tmp_path):
    with (
        Broker(tmp_path, acl="topic read #") as broker,
        broker.subscribe() as heard,
        publishing(tmp_path, broker.url) as (publisher, send),
    ):
        send(alert())
        wait_for(lambda: publisher.refused)
        (broker.folder / "acl").write_text("topic readwrite #\n")
        broker.signal(signal.SIGHUP)
        heard.wait(lambda: heard.texts("status") == ["online"] and heard.json("alert"))


def test_an_alert_gets_into_an_absent_subscriber_s_queue_before_the_backlog_fills_it(tmp_path):
    with (
        Broker(tmp_path, "max_queued_messages 30", persistence=True) as broker,
        broker.subscribe(persistent=True) as heard,
    ):
        heard.leave()
        broker.stop()
        with publishing(tmp_path, broker.url) as (publisher, send):
            wait_for(lambda: publisher.outage)
            send(*map(state, range(150)), alert())
            broker.start()
            wait_for(publisher.is_idle)
        heard.come_back()
        heard.wait(lambda: heard.json("alert") and seqs(heard, "state") == [150])


def test_home_assistant_is_told_only_when_asked(tmp_path, broker):
    with broker.subscribe("#") as heard:
        with publishing(tmp_path, broker.url):
            heard.wait(lambda: heard.texts("status"))
        with publishing(tmp_path, broker.url, home_assistant=True):
            heard.wait(lambda: heard.texts("config"))
    roots = [m.topic.split("/")[0] for m in heard.received if "health" not in m.topic]
    assert roots[:4] == ["swaywatch"] * 3 + ["homeassistant"]
