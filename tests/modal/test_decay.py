import numpy as np
import pytest
from scipy import signal

import swaywatch
from testkit.structures import ambient


def ringing(hertz, damping, times, start_s):
    age = times - start_s
    turning = 2 * np.pi * hertz * age.clip(0)
    return (age >= 0) * np.exp(-damping * turning) * np.sin(turning * np.sqrt(1 - damping**2))


def found(samples, rate_hz, noise=0.003, seed=0):
    samples = samples + np.random.default_rng(seed).normal(9.81, noise, samples.shape)
    return swaywatch.modes(samples, rate_hz=rate_hz)


@pytest.mark.parametrize(
    ("hertz", "damping", "rate_hz", "seconds", "starts_s"),
    [
        (2.5, 0.02, 50, 60, [0]),
        (2.5, 0.02, 50, 60, [1]),
        (2.5, 0.02, 50, 60, [30]),
        (2.5, 0.02, 50, 60, [52]),
        (4.0, 0.03, 100, 60, [3, 17, 31, 47]),
        (12.0, 0.001, 100, 20, [0.5]),  # it never dies away
        (0.3, 0.015, 10, 400, [20]),
        (8.0, 0.1, 200, 10, [2]),
        (110.0, 0.01, 1000, 6, [1]),
        (30.0, 0.01, 200, 2, [0.2]),
        (2.0, 0.02, 25, 1500, [400, 900]),
    ],
)
def test_a_pluck_gives_its_frequency_and_damping(hertz, damping, rate_hz, seconds, starts_s):
    times = np.arange(seconds * rate_hz) / rate_hz
    survey = found(sum(ringing(hertz, damping, times, one) for one in starts_s), rate_hz)
    (mode,) = survey.modes
    assert (mode.frequency_hz, mode.origin) == (pytest.approx(hertz, rel=0.003), "decay")
    assert mode.damping == pytest.approx(damping, rel=0.05)
    assert survey.tones_hz == ()


def test_a_blow_gives_each_mode_and_its_shape_beside_a_loud_column():
    times = np.arange(4000) / 100
    shapes = np.array([[0.5, 1, 0], [1, -0.3, 0], [1, -0.8, 0]])
    waves = [ringing(*one, times, 2) for one in ((2, 0.02), (2.15, 0.01), (6.5, 0.03))]
    samples = np.array(waves).T @ shapes
    samples[:, 2] = np.random.default_rng(1).normal(0, 50, len(times))
    modes = found(samples, 100).modes
    assert [one.frequency_hz for one in modes] == pytest.approx([2, 2.15, 6.5], rel=0.003)
    assert [one.damping for one in modes] == pytest.approx([0.02, 0.01, 0.03], rel=0.05)
    assert np.array([one.shape for one in modes]) == pytest.approx(shapes, abs=0.03)


def test_a_shaker_that_stops_gives_the_mode_and_not_its_own_speed():
    times, turning = np.arange(4500) / 50, 2 * np.pi * 3
    force = np.sin(0.97 * turning * times) * np.minimum(times / 10, 1) * (times < 40)
    samples = signal.lsim(([1, 0, 0], [1, 0.03 * turning, turning**2]), force, times)[1]
    (mode,) = found(samples, 50).modes
    assert mode.frequency_hz == pytest.approx(3, rel=0.005)
    assert mode.damping == pytest.approx(0.015, rel=0.1)


def test_the_quiet_time_still_gives_the_modes_that_were_not_plucked():
    samples = ambient([2, 6], 200, rate_hz=50, channels=2, shapes=[[0.5, 1], [1, -0.7]])
    samples += 0.2 * np.outer(ringing(2, 0.02, np.arange(10000) / 50, 60), [0.5, 1])
    modes = found(samples, 50, noise=0).modes
    assert [one.origin for one in modes] == ["decay", "ambient"]
    assert [one.frequency_hz for one in modes] == pytest.approx([2, 6], rel=0.01)


def test_plucks_in_files_of_their_own_are_repeats_and_not_simultaneous(tmp_path):
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(0, 0.003, 2000)
        np.save(tmp_path / f"{seed}.npy", ringing(3, 0.02, np.arange(2000) / 50, 10) + noise)
    survey = swaywatch.modes(tmp_path, rate_hz=50)
    assert (survey.channels, survey.seconds) == (("ch0",), pytest.approx(120))
    assert [one.damping for one in survey.modes] == pytest.approx([0.02], rel=0.03)


def test_a_machine_that_starts_and_stops_is_no_decay():
    times = np.arange(6000) / 50
    assert found(np.sin(2 * np.pi * 7 * times) * (abs(times - 60) < 15), 50).modes == ()


def test_the_intervals_of_a_decay_hold_the_truth():
    times = np.arange(600) / 50
    modes = [found(ringing(3, 0.03, times, 1), 50, 0.01, seed).modes[0] for seed in range(40)]
    scores = [
        ((one.frequency_hz - 3) / one.error_hz, np.log(one.damping / 0.03) / one.damping_error)
        for one in modes
    ]
    assert np.sqrt(np.mean(np.square(scores), axis=0)) == pytest.approx([1, 1], abs=0.3)
