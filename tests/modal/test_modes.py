import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal

import swaywatch as api
from swaywatch.cli import swaywatch
from testkit.structures import ambient


def frequencies(samples, rate_hz=100):
    return [mode.frequency_hz for mode in api.modes(samples, rate_hz=rate_hz).modes]


def run(*arguments):
    result = CliRunner().invoke(swaywatch, ["modes", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("true_hz", "seconds", "rate_hz", "channels", "tolerance"),
    [
        ([1.5, 4.6, 7.8], 30, 100, 4, 0.03),
        ([2.0, 6.0], 30, 100, 1, 0.03),
        ([0.2, 0.26, 0.65], 600, 10, 4, 0.02),
        ([15.0, 38.0], 60, 100, 2, 0.01),
        ([2.0, 2.06, 6.0], 600, 25, 4, 0.007),
        ([1.5, 4.6], 120, 25, 40, 0.015),
    ],
)
def test_a_structures_modes_are_found_and_no_others(true_hz, seconds, rate_hz, channels, tolerance):
    samples = ambient(true_hz, seconds, rate_hz=rate_hz, channels=channels, noise=0.3)
    assert frequencies(samples + 9.81, rate_hz) == pytest.approx(true_hz, rel=tolerance)


def test_damping_and_shapes_are_those_of_the_structure():
    shapes = [[0.3, 0.7, 1.0], [1.0, 0.4, -0.8]]
    modes = api.modes(
        ambient([3, 9], 600, channels=3, damping=[0.01, 0.05], shapes=shapes), rate_hz=100
    ).modes
    assert [mode.damping for mode in modes] == pytest.approx([0.01, 0.05], rel=0.25)
    assert np.array([mode.shape for mode in modes]) == pytest.approx(np.array(shapes), abs=0.05)


@pytest.mark.parametrize("ground", [True, False])
def test_a_shear_frame_stepped_through_time_gives_every_mode(ground):
    """The ground drives all modes in step, so that they interfere."""
    springs = 1950 * (2 * np.eye(5) - np.eye(5, k=1) - np.eye(5, k=-1) - np.diag([0, 0, 0, 0, 1]))
    squares, shapes = np.linalg.eigh(springs)
    turning, rng = np.sqrt(squares), np.random.default_rng(1)
    forces = rng.normal(size=(15000, 1 if ground else 5)) * np.ones(5) @ shapes
    modal = []
    for one, force in zip(turning, forces.T, strict=True):
        system = [0.04 * one, one**2] if ground else [1, 0, 0], [1, 0.04 * one, one**2]
        top, bottom, _ = signal.cont2discrete(system, 1 / 50)
        modal.append(signal.lfilter(top[0], bottom, force))
    modes = api.modes(np.array(modal).T @ shapes.T, rate_hz=50).modes
    assert [one.frequency_hz for one in modes] == pytest.approx(turning / 2 / np.pi, rel=0.012)
    for mode, true in zip(modes, shapes.T, strict=True):
        assert (mode.shape @ true) ** 2 > 0.9 * mode.shape @ mode.shape


def test_two_modes_at_one_frequency_are_listed_once():
    (mode,) = api.modes(
        ambient([2, 2], 300, rate_hz=25, channels=2, shapes=np.eye(2)), rate_hz=25
    ).modes
    assert (mode.frequency_hz, mode.shapes.shape) == (pytest.approx(2, rel=0.01), (2, 2))


@pytest.mark.parametrize(("seconds", "channels"), [(30, 8), (200, 1)])
@pytest.mark.parametrize("kind", ["white", "brown", "low", "band", "bursts", "tone", "wandering"])
def test_noise_and_tones_give_no_modes(kind, seconds, channels):
    rng = np.random.default_rng(7)
    noise = rng.normal(size=(100 * seconds, channels))
    times = np.arange(len(noise))[:, None] / 100
    samples = {
        "white": noise,
        "brown": noise.cumsum(axis=0),
        "low": signal.sosfilt(signal.butter(8, 12, fs=100, output="sos"), noise, axis=0),
        "band": signal.sosfilt(
            signal.butter(4, (1, 6), "band", fs=100, output="sos"), noise, axis=0
        ),
        "bursts": noise * np.exp(1.5 * rng.normal(size=seconds)).repeat(100)[:, None],
        "tone": noise + 20 * np.sin(2 * np.pi * 3.31 * times) + np.sin(2 * np.pi * 24.7 * times),
        "wandering": noise + 5 * np.sin(2 * np.pi * 12 * (times + 0.05 * np.sin(times / 10))),
    }[kind]
    assert frequencies(samples) == []


def test_ripples_on_a_narrow_band_of_noise_are_no_modes():
    rng = np.random.default_rng(43)
    noise = rng.normal(size=(50 * rng.choice([30, 60, 200]), rng.choice([1, 3, 8])))
    low_hz = rng.uniform(2, 12)
    band = signal.butter(4, (low_hz, 1.5 * low_hz), "band", fs=50, output="sos")
    assert frequencies(signal.sosfilt(band, noise, axis=0) + 0.003 * noise, 50) == []


@pytest.mark.parametrize("fan_hz", [2.0, 2.08, 3.3])
def test_a_fan_neither_hides_a_mode_nor_is_one(fan_hz):
    samples = ambient([2, 6], 300, rate_hz=25, channels=3)
    samples += 3e-3 * np.sin(2 * np.pi * fan_hz * np.arange(len(samples)) / 25)[:, None]
    assert frequencies(samples, 25) == pytest.approx([2, 6], rel=0.01)


@pytest.mark.parametrize("rate_hz", [50, 1000])
def test_nan_a_dead_channel_a_gap_and_a_knock_are_named_and_survived(tmp_path, rate_hz):
    samples = ambient([2, 6], 80, rate_hz=rate_hz)
    samples[100, 0], samples[:, 1], samples[2000, 2] = np.nan, 9.81, 5.0
    table = np.delete(np.c_[np.arange(len(samples)) / rate_hz, samples], slice(3000, 3050), axis=0)
    np.save(tmp_path / "a.npy", table)
    found = run(tmp_path / "a.npy")
    assert [mode["frequency_hz"] for mode in found["modes"]] == pytest.approx([2, 6], rel=0.02)
    faults = {(one["channel"], one["fault"]) for one in found["faults"]}
    assert faults == {("ch1", "nan"), ("ch2", "flat")} | {(f"ch{n}", "gap") for n in range(1, 5)}
    assert found["modes"][0]["shape"][1] == 0
    assert "Knocks" in " ".join(found["notes"])


@pytest.mark.parametrize(
    "samples", [np.ones((1, 2)), ambient([2], 2.5), np.zeros((4000, 2)), np.full((4000, 2), np.nan)]
)
def test_a_short_or_dead_file_gives_no_modes_and_says_why(tmp_path, samples):
    np.save(tmp_path / "a.npy", samples if len(samples) > 1 else samples.T)
    found = run(tmp_path / "a.npy", "--rate", 100, "--plot", tmp_path / "a.svg")
    assert found["modes"] == []
    assert found["notes"]


def test_a_counter_that_is_asked_for_gives_no_modes(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3000))
    assert run(tmp_path / "a.npy", "--rate", 100, "--channel", 0)["modes"] == []


def test_the_table_and_the_plot_show_the_modes(tmp_path):
    np.save(tmp_path / "a.npy", ambient([3], 60, rate_hz=25, channels=2))
    arguments = [
        "modes",
        str(tmp_path / "a.npy"),
        "--rate",
        "25",
        "--plot",
        str(tmp_path / "a.png"),
    ]
    row = CliRunner().invoke(swaywatch, arguments).stdout.splitlines()[-1].split()
    assert (row[0], float(row[1])) == ("1", pytest.approx(3, rel=0.02))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["white", "walk", "hum", "counter"])
def test_a_loud_unrelated_column_takes_no_part_in_the_shapes(kind):
    samples = ambient([2.5], 100, rate_hz=50, channels=3, shapes=[[0, 1, 0.5]])
    noise = np.random.default_rng(3).normal(size=len(samples))
    samples[:, 0] = {
        "white": 3 * noise,
        "walk": noise.cumsum(),
        "hum": noise + 100 * np.sin(np.arange(len(noise))),
        "counter": np.arange(len(noise)) % 256 + noise,
    }[kind]
    (mode,) = api.modes(samples, rate_hz=50).modes
    assert mode.shape == pytest.approx([0, 1, 0.5], abs=0.03)


@pytest.mark.parametrize("rate_hz", [250, 500, 4000])
def test_a_mode_above_the_band_is_named_and_listed_if_it_is_the_only_one(rate_hz):
    both = ambient([5, 105], 30, rate_hz=rate_hz, channels=2)
    survey = api.modes(both, rate_hz=rate_hz)
    assert [one.frequency_hz for one in survey.modes] == pytest.approx([5], rel=0.02)
    assert (survey.band_hz[1], survey.above_band_hz) == (80, pytest.approx([105], rel=0.01))
    assert len(api.modes(both, rate_hz=rate_hz, band_hz=(1, 200)).modes) == 2
    alone = ambient([105], 30, rate_hz=rate_hz, channels=1)
    assert frequencies(alone, rate_hz) == pytest.approx([105], rel=0.01)


def test_a_user_sets_the_band_and_drops_and_adds_peaks(tmp_path):
    samples = ambient([1.5, 3, 5, 7, 10], 300, rate_hz=25, damping=[0.02] * 3 + [0.001, 0.02])
    np.save(tmp_path / "a.npy", samples)

    def listed(*options):
        found = run(tmp_path / "a.npy", "--rate", 25, *options)
        return [(round(one["frequency_hz"], 1), one["origin"]) for one in found["modes"]], found

    modes, whole = listed()
    assert [hertz for hertz, _ in modes] == [1.5, 3, 5, 10]
    modes, found = listed("--band", 2, 8, "--drop", 5.1, "--add", 7.05, "--add", 3)
    assert modes == [(3, "ambient"), (7, "added")]
    assert (found["tones_hz"], found["above_band_hz"]) == ([], pytest.approx([10], rel=0.01))
    assert found["modes"][0] == whole["modes"][1]
    assert found["modes"][1]["damping"] < 0.003


@pytest.mark.parametrize(
    ("choice", "named"),
    [
        ({"band_hz": (5, 2)}, "--band"),
        ({"band_hz": (1, float("nan"))}, "--band"),
        ({"band_hz": (20, 30)}, "band"),
        ({"add_hz": [-1]}, "--add"),
        ({"add_hz": [40]}, "outside the band"),
        ({"drop_hz": [5]}, "No mode to drop"),
    ],
)
def test_an_impossible_choice_is_refused(choice, named):
    with pytest.raises(api.InputError, match=named):
        api.modes(ambient([2], 60, rate_hz=25), rate_hz=25, **choice)


@pytest.mark.parametrize(
    ("name", "published_hz"), [("intact", [1.141, 3.632, 6.299]), ("cut", [1.129, 3.576, 6.244])]
)
def test_a_steel_frame_gives_its_published_frequencies(shared_data, name, published_hz):
    found = run(shared_data / "cut-columns" / f"{name}.npy", "--rate", 200)["modes"]
    # Each floor has two sensors along x, which move together but in the frame's twisting modes.
    sways = [one for one in found if np.dot(one["shape"][::2], one["shape"][1::2]) > 0]
    assert [one["frequency_hz"] for one in sways[:3]] == pytest.approx(published_hz, rel=0.01)


def test_palisaden_gives_the_published_frequencies_first_and_no_machine(shared_data):
    found = run(shared_data / "palisaden" / "palisaden-45min.npy", "--rate", 100)
    found_hz = [mode["frequency_hz"] for mode in found["modes"]]
    assert found_hz[:3] == pytest.approx([1.882, 2.421, 2.689], rel=0.015)
    assert max(found_hz) < 10


@pytest.mark.parametrize(("model", "main_hz"), [("stiff", 7.76), ("flexible", 3.69)])
def test_a_shake_table_top_gives_its_main_frequency_first(shared_data, model, main_hz):
    found = run(shared_data / "shake-table" / f"{model}-level3.csv")
    assert found["modes"][0]["frequency_hz"] == pytest.approx(main_hz, rel=0.03)
