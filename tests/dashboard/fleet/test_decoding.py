import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swaywatch_dashboard.fleet import runs
from swaywatch_dashboard.fleet.decoding import Unreadable, read
from swaywatch_dashboard.fleet.runs import SeqRuns
from testkit.fleet import START_S, alert, event, state


def parsed(message):
    return read("a", "pi", message["type"], json.dumps(message).encode())


def test_read_with_unknown_fields_and_nulls_keeps_normal():
    message = parsed(state("a", 1, novelty={"x": [1]}, modes=None, opinions={"forest": None}))
    assert (message.state, message.problems, message.modes) == ("normal", (), ())


def test_read_of_a_drift_without_a_limit_keeps_the_drift():
    assert parsed(event("a", 1, drift=0.007)).drifts[0].ratio == 0.007


SPOILT = [
    {"score": float("nan")},
    {"score": "high"},
    {"modes": [{"frequency_hz": []}]},
    {"quality": 7},
    {"reason": "\ud800"},
    {"since": "yesterday"},
    {"schema": 2},
]


@pytest.mark.parametrize("spoilt", SPOILT)
def test_read_with_a_spoilt_field_keeps_an_alarm_and_doubts_normal(spoilt):
    assert parsed(alert("a", 1, **spoilt)).state == "alarm"
    assert parsed(state("a", 1, **spoilt)).state == "unknown"


@pytest.mark.parametrize(
    "payload",
    [
        b"\xff\xfe\x00",
        b"null",
        b"[" * 100_000,
        b'{"x":' + b"[" * 50_000,
        b'{"seq":' + b"9" * 50_000 + b"}",
        json.dumps(state("a", 1, reason="x" * 200_000)).encode(),
        json.dumps(state("another", 1)).encode(),
        json.dumps(state("a", -1)).encode(),
        json.dumps(state("a", 2**70)).encode(),
        json.dumps(state("a", 1, "safe")).encode(),
        json.dumps(state("a", 1, time="9999-12-31T23:59:59Z")).encode(),
        json.dumps(event("a", 1)).encode(),
    ],
    ids=range(12),
)
def test_read_of_garbage_is_refused(payload):
    with pytest.raises(Unreadable):
        read("a", "pi", "state", payload)


@pytest.mark.parametrize("time", ["2026-03-01T10:00:00", "2026-03-01T11:00:00.000+01:00"])
def test_read_of_another_spelling_of_time_gives_the_same_moment(time):
    assert parsed(state("a", 1, time=time)).time.timestamp() == START_S


@given(st.lists(st.integers(0, 40), min_size=1))
def test_runs_in_any_order_know_repeats_and_gaps(numbers):
    seen = SeqRuns([], [], 0)
    assert [seen.add(n) for n in numbers] == [n not in numbers[:i] for i, n in enumerate(numbers)]
    lacking = sorted(set(range(min(numbers), max(numbers))) - set(numbers))
    assert [n for first, last in seen.gaps() for n in range(first, last + 1)] == lacking
    assert seen.missing == len(lacking)


def test_runs_past_their_bound_still_count_what_is_missing(monkeypatch):
    monkeypatch.setattr(runs, "MAX_RUNS", 4)
    seen = SeqRuns([], [], 0)
    for number in range(0, 31, 3):
        seen.add(number)
    assert (len(seen.firsts), seen.missing) == (4, 20)


def test_absurd_probabilities_stop_neither_the_digest_nor_the_alarm(bench, receiver):
    bench.restart(notify=(receiver.url(),), silent_after_s=1e6)
    chances = {"slight": 1e308, "moderate": 1e308, "extensive": -1e308, "complete": -1e308}
    bench.event("a", 1, confirmed=True, assessment={"grade": "slight", "probabilities": chances})
    bench.wait(120, 60), bench.alert("b", 1), bench.wait(5)
    assert len(receiver.titles()) == 2 and bench.get("/").status == 200
