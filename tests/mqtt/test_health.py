from swaywatch.mqtt import health
from testkit.messages import alert
from testkit.publishing import publishing
from testkit.strict_broker import StrictBroker


def test_a_broker_that_hangs_up_on_health_still_gets_the_alerts(tmp_path, broker):
    with (
        broker.subscribe() as heard,
        StrictBroker(broker, forbidden=["health"]) as strict,
        publishing(tmp_path, strict.url) as (publisher, send),
    ):
        heard.wait(lambda: heard.texts("status").count("online") == 3)
        send(alert())
        heard.wait(lambda: heard.json("alert"))
        assert not publisher.problems and not heard.json("health")


def test_health_is_retained_and_sent_again_only_when_it_changes(tmp_path, broker, monkeypatch):
    synchronised = [True] * 5 + [False]
    monkeypatch.setattr(health, "LOOK_EVERY_S", 0.0)
    monkeypatch.setattr(health.Host, "synchronised", lambda _: (synchronised or [False]).pop(0))
    with broker.subscribe() as heard, publishing(tmp_path, broker.url) as (publisher, _):
        heard.wait(lambda: publisher.wake() or len(heard.json("health")) == 2)
    assert [message["clock_ok"] for message in heard.json("health")] == [True, False]
    with broker.subscribe() as late:
        assert late.wait(lambda: late.json("health"))[0]["disk"]["writable"]
