import numpy as np
import pytest

from swaywatch.diagnosis.frequency.environment import WINDOWS, Compensation, Environment

SCATTER = np.array([0.008])


def taught(per_c, loss_a_day=0.0, by_day=0.0):
    """A month of hours, in weather that warms."""
    rng, weather, known = np.random.default_rng(0), Environment(), Compensation.prior(1)
    structure_c = 10.0
    for hour in range(30 * 24):
        daytime = np.sin(hour * np.pi / 12)
        air_c = 10 + hour / 100 + 4 * np.sin(hour / 17) + 4 * daytime
        weather.update(air_c, hour * 60)
        structure_c += (air_c - structure_c) * (1 - np.exp(-1 / 4))
        shift = per_c * structure_c - loss_a_day * hour / 24 + by_day * daytime
        row = weather.row(hour * 60, 1e-3, rng.normal(shift, 0.001, 1))
        row[WINDOWS] = 60
        known.learn(row, SCATTER)
    return known


def explained_by_10_degrees(known):
    cool, warm = (Environment.steady(c, 0).row(0, 1e-3, np.zeros(1)) for c in (10.0, 20.0))
    return -float(known.unexplained(warm - cool)[0])


@pytest.mark.parametrize("per_c", [-0.003, 0.0, 0.002])
def test_the_slope_is_learned_whatever_its_sign_and_beside_a_slow_loss(per_c):
    known = taught(per_c, loss_a_day=0.001)
    assert explained_by_10_degrees(known) == pytest.approx(10 * per_c, abs=0.004)


def test_people_who_come_by_day_are_not_taken_for_its_warmth():
    assert abs(explained_by_10_degrees(taught(0.0, by_day=-0.008))) < 0.003
