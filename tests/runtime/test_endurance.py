"""Short forms of the trials in benchmarks/."""

from benchmarks import ageing, endurance


def test_kills_and_broker_restarts_lose_nothing(tmp_path):
    figures = endurance.kills(tmp_path, 3)
    assert (figures["alarm held"], figures["streams"]) == (True, 1)
    assert figures["kills"] > 0
    assert figures["earthquakes that alerted"] == figures["earthquakes"]
    faults = (
        "states lost",
        "alerts lost",
        "events lost",
        "windows never judged",
        "state went back",
    )
    assert {name: figures[name] for name in faults} == dict.fromkeys(faults, 0)


def test_everything_arrives_after_a_long_outage(tmp_path):
    figures = endurance.outage(tmp_path, 140)
    assert (figures["states lost"], figures["history in order"]) == (0, True)
    assert (figures["on state"], figures["alerts"]) == ([(140, "alarm")], 1)


def test_memory_does_not_grow_after_the_baseline(tmp_path):
    assert ageing.age(tmp_path, 4, 80, 50, as_live=False)["most growth after two days, MB"] < 2
