import numpy as np
import pytest
from msgspec import Struct

from swaywatch.diagnosis.course import Course, has_lasted


class Levels(Struct, frozen=True):
    before: float
    after: float

    def worsened(self, further):
        return Levels(self.before, further.after)


def lasted_at(shown, needed=4):
    course = Course()
    lasted = [course.observe("sign", one, 1, needed) for one in shown]
    return lasted.index(True) if any(lasted) else None


def test_a_sign_lasts_after_the_time_needed_and_a_doubtful_minute_only_pauses_it():
    assert lasted_at([True] * 9) == 3
    assert lasted_at([True, None, None, True, True, True]) == 5


def test_a_sign_must_hold_for_over_three_quarters_of_the_time():
    assert lasted_at([True, True, True, False] * 100) is None
    assert lasted_at(([True] * 5 + [False]) * 100, needed=20) is not None


@pytest.mark.parametrize("seed", range(20))
def test_hindsight_agrees_with_watching_and_needs_the_last_minute(seed):
    shown, course = (np.random.default_rng(seed).random(30) < 0.8).tolist(), Course()
    lasted = [course.observe("sign", one, 1, 6) for one in shown][-1]
    assert has_lasted(shown, 6) == lasted
    assert not has_lasted([*shown, False], 6)


def test_a_sign_is_dated_to_its_start_and_forgotten_once_it_is_gone():
    course = Course()
    for minute, shown in enumerate([True, False, True, True]):
        course.observe("sign", shown, 1, 9, start=minute)
    assert course.sign("sign").since == 2
    course.observe("sign", False, 1, 9)
    assert not course.signs


def test_a_further_loss_keeps_the_first_level_and_starts_the_recovery_again():
    course = Course()
    course.confirm(Levels(10, 8))
    course.eased = True
    assert not course.recover(True, 3, 4, 100)
    course.confirm(Levels(8, 5))
    assert (course.loss, course.eased, course.back.minutes) == (Levels(10, 5), False, 0)


@pytest.mark.parametrize(("eased", "minutes"), [(True, 4), (False, 100)])
def test_a_loss_ends_soon_only_if_it_was_seen_to_ease(eased, minutes):
    course = Course(loss=Levels(10, 8), eased=eased)
    assert [course.recover(True, 1, 4, 100) for _ in range(minutes)].index(True) == minutes - 1
    assert course.loss is None
