import pytest

from swaywatch.errors import InputError
from swaywatch.runtime import gathering
from testkit.messages import alert, event, state


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(gathering, "LONGEST_WAIT_S", 3600.0)


def sizes(batches, most=4):
    return [len(batch) for batch in gathering.gathered((one for one in batches), most)]


def test_routine_states_share_a_commit_and_keep_their_order():
    states = [state(minute) for minute in range(11)]
    joined = list(gathering.gathered(([one] for one in states), 4))
    assert [len(batch) for batch in joined] == [1, 4, 4, 2]
    assert [one for batch in joined for one in batch] == states


@pytest.mark.parametrize("news", [[state(3, "watch")], [state(3), alert(3)], [event(3)]])
def test_news_is_saved_before_the_next_window_is_read(news):
    def batches():
        yield from ([state(1)], [state(2)], news)
        raise AssertionError("it read on")

    joined = gathering.gathered(batches(), 100)
    assert (next(joined), next(joined)) == ([state(1)], [state(2), *news])


def test_nothing_waits_for_a_slow_recording(monkeypatch):
    monkeypatch.setattr(gathering, "LONGEST_WAIT_S", 0.0)
    assert sizes([[state(1)], [], [state(2)]]) == [1, 0, 1, 0]


def test_the_windows_before_a_bad_file_are_kept():
    def batches():
        yield from ([state(1)], [state(2)])
        raise InputError("bad")

    joined = gathering.gathered(batches())
    assert (next(joined), next(joined)) == ([state(1)], [state(2)])
    with pytest.raises(InputError):
        next(joined)
