"""Files of one time, roving set-ups, and the sensors' places."""

import json

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import swaywatch as api
from swaywatch.cli import swaywatch
from testkit.structures import ambient
from testkit.surveys import made_survey, matches, recordings

TRUE_HZ = [2.0, 6.0]
SHAPES = {"a": (0.2, 0.7), "b": (0.45, 1.0), "c": (0.7, 0.3), "d": (0.9, -0.5), "e": (1.0, -0.9)}
NOON = 1_775_000_000
RATE_HZ = 25


def motion(places, seed=0, seconds=200, rate_hz=RATE_HZ, scale=1.0):
    shapes = np.array([SHAPES[one] for one in places]).T
    true_hz = scale * np.array(TRUE_HZ)
    samples = ambient(
        true_hz, seconds, rate_hz=rate_hz, channels=len(places), shapes=shapes, seed=seed
    )
    return samples * (1 + seed)  # each set-up has its own wind


def save(path, samples, names, start_s=0.0, rate_hz=RATE_HZ):
    table = np.c_[start_s + np.arange(len(samples)) / rate_hz, samples]
    header = ",".join(["time (s)", *(f"{name} (m/s^2)" for name in names)])
    np.savetxt(path, table, "%.7f", ",", header=header, comments="")


def assert_whole(survey, places, names=None):
    assert sorted(survey.channels) == sorted(names or places)
    assert [mode.frequency_hz for mode in survey.modes] == pytest.approx(TRUE_HZ, rel=0.015)
    order = [survey.channels.index(name) for name in names or places]
    for mode, true in zip(survey.modes, np.array([SHAPES[one] for one in places]).T, strict=True):
        shape = mode.shape[order]
        assert shape * np.sign(shape @ true) == pytest.approx(true / abs(true).max(), abs=0.06)


@pytest.mark.parametrize("start_s", [0, NOON])
@pytest.mark.parametrize("setups", [("ea", "eb", "cde"), ("ab", "de", "bcd")])
def test_roving_setups_are_merged_on_the_channels_that_they_share(tmp_path, setups, start_s):
    for n, places in enumerate(setups):
        samples = motion(places, n, scale=1 + 0.006 * (n - 1))
        save(tmp_path / f"{n}.csv", samples, places, start_s and start_s + 900 * n)
    survey = api.modes(tmp_path)
    assert len(survey.setups) == 3
    assert_whole(survey, "abcde")


@pytest.mark.parametrize("start_s", [0, NOON])
def test_simultaneous_files_with_the_same_headings_go_side_by_side(tmp_path, start_s):
    for column, samples in enumerate(motion("bde").T):
        save(tmp_path / f"day1-floor{column}.csv", samples, ["x"], start_s)
    survey = api.modes(tmp_path)
    assert survey.seconds == pytest.approx(200, abs=1)
    assert_whole(survey, "bde", ["floor0.x", "floor1.x", "floor2.x"])


def test_loggers_with_their_own_rates_and_starts_keep_their_phases(tmp_path):
    samples = motion("be", rate_hz=100)
    save(tmp_path / "1.csv", samples[:, 0], "b", NOON, 100)
    save(tmp_path / "2.csv", samples[1013:-2000:2, 1], "e", NOON + 10.13, 50)
    survey = api.modes(tmp_path)
    assert (survey.seconds, survey.faults) == (pytest.approx(170, abs=1), ())
    assert_whole(survey, "be")


def test_a_reference_logger_may_run_through_every_setup(tmp_path):
    samples = motion("ebd", seconds=500)
    save(tmp_path / "reference.csv", samples[:, 0], "e", NOON)
    save(tmp_path / "1.csv", samples[500:5500, 1], "b", NOON + 20)
    save(tmp_path / "2.csv", samples[7000:12000, 2], "d", NOON + 280)
    survey = api.modes(tmp_path)
    assert [round(one.seconds) for one in survey.setups] == [200, 200]
    assert_whole(survey, "ebd")


@pytest.mark.parametrize("start_s", [0, NOON])
def test_files_that_follow_each_other_stay_one_setup(tmp_path, start_s):
    hum = 0.5 * np.sin(2 * np.pi * 9.3 * np.arange(7500) / RATE_HZ)[:, None]
    for n, samples in enumerate(np.split(motion("be", seconds=300) + hum, 3)):
        save(tmp_path / f"{n}.csv", samples, "be", start_s and start_s + 100 * n)
    survey = api.modes(tmp_path)
    assert (len(survey.setups), survey.seconds) == (1, pytest.approx(300))
    assert_whole(survey, "be")


def test_a_real_record_in_pieces_is_put_end_to_end_or_side_by_side(tmp_path, shared_data):
    samples = np.load(shared_data / "palisaden" / "palisaden-45min.npy")[:90_000]
    for axis in (0, 1):
        for n, piece in enumerate(np.split(samples, 3, axis)):
            np.save(tmp_path / f"{axis}-{n}.npy", piece)
        survey = api.modes(tmp_path / f"{axis}-*.npy", rate_hz=100)
        assert (round(survey.seconds), len(survey.channels)) == (900, 6)


def test_two_loggers_series_are_one_setup(tmp_path):
    for n, samples in enumerate(np.split(motion("be", seconds=300), 3)):
        for logger, column in zip(("low", "top"), samples.T, strict=True):
            save(tmp_path / f"{logger}-{n}.csv", column, "x", NOON + 100 * n)
    survey = api.modes(tmp_path)
    assert (len(survey.setups), survey.seconds) == (1, pytest.approx(300, abs=1))
    assert_whole(survey, "be", ["low.x", "top.x"])


def test_references_say_which_unnamed_columns_stayed(tmp_path):
    arrays = [motion(places, n) for n, places in enumerate(("ea", "ebc"))]
    for n, samples in enumerate(arrays, 1):
        np.save(tmp_path / f"set{n}.npy", samples)
    names = ["ch0", "set1.ch1", "set2.ch1", "set2.ch2"]
    assert_whole(api.modes(tmp_path, rate_hz=RATE_HZ, references=[0]), "eabc", names)
    names = [name.removeprefix("set") for name in names]
    assert_whole(api.modes(arrays, rate_hz=RATE_HZ, references=0), "eabc", names)
    for references in ([], ["roof"]):
        with pytest.raises(api.InputError, match="--reference"):
            api.modes(tmp_path, rate_hz=RATE_HZ, references=references)


def test_setups_under_one_repeated_shaking_are_not_taken_as_simultaneous(tmp_path):
    samples = motion("eab")
    save(tmp_path / "1.csv", samples[:, [0, 1]], "ea")
    save(tmp_path / "2.csv", samples[:, [0, 2]], "eb")
    assert_whole(api.modes(tmp_path), "eab")


def test_each_file_source_keeps_its_own_unit(tmp_path):
    samples = motion("be")
    np.save(tmp_path / "b.npy", samples[:, 0] / 9.80665e-3)
    np.save(tmp_path / "e.npy", samples[:, 1] * 100)
    sources = [
        {"type": "file", "path": f"{name}.npy", "rate_hz": RATE_HZ, "unit": unit}
        | {"channels": [{"name": name, "input": 0, "floor": floor}]}
        for name, unit, floor in (("b", "mg", 2), ("e", "gal", 5))
    ]
    config = tmp_path / "node.yaml"
    config.write_text(yaml.safe_dump({"site": "s", "node": "n", "sources": sources}))
    assert_whole(api.modes(config=config), "be")
    del sources[1]["unit"]
    config.write_text(yaml.safe_dump({"site": "s", "node": "n", "sources": sources}))
    assert "--unit" in api.modes(config=config).notes[-1]


def test_setups_that_share_nothing_are_refused(tmp_path):
    for n, places in enumerate(("ab", "de")):
        save(tmp_path / f"{n}.csv", motion(places, n), places, NOON + 900 * n)
    with pytest.raises(api.InputError, match="shares no channel"):
        api.modes(tmp_path)


def test_two_roving_surveys_are_compared_over_all_their_channels():
    def survey(scale, seed):
        arrays = [motion(places, seed + n, scale=scale) for n, places in enumerate(("ea", "eb"))]
        return api.modes(arrays, rate_hz=RATE_HZ, references=[0])

    found = [api.compare(survey(1, 0), survey(scale, 2)) for scale in (1, 0.94)]
    assert [one.verdict for one in found] == ["unchanged", "changed"]
    assert all(change.mac > 0.99 for one in found for change in one.changes)


def test_chosen_channels_are_taken_from_the_setups_that_have_them(tmp_path):
    for n, places in enumerate(("eab", "ecd")):
        save(tmp_path / f"{n}.csv", motion(places, n), places)
    assert_whole(api.modes(tmp_path, channels=["e", "b", "d"]), "ebd")
    with pytest.raises(api.InputError, match="nowhere"):
        api.modes(tmp_path, channels=["e", "nowhere"])


def test_what_one_of_three_setups_alone_shows_is_no_mode():
    arrays = [motion(places, n) for n, places in enumerate(("ea", "eb", "ec"))]
    arrays[1] += 0.3 * ambient([3.7], 200, rate_hz=RATE_HZ, channels=2, shapes=[[1, 1]], seed=9)
    assert len(api.modes(arrays[1], rate_hz=RATE_HZ).modes) == 3
    assert len(api.modes(arrays, rate_hz=RATE_HZ, references=[0]).modes) == 2


@pytest.mark.parametrize("source", ["file", "adxl355"])
def test_a_configuration_places_and_turns_the_channels(tmp_path, source):
    for n, places in enumerate(("eb", "ed")):
        save(tmp_path / f"{n}.csv", motion(places, n) * (1, -1 if n else 1), places)
    floors = {"e": (5, "x"), "b": (2, "x"), "d": (4, "-x")}
    channels = [{"name": k, "floor": n, "direction": way} for k, (n, way) in floors.items()]
    own = {"path": "?.csv"} if source == "file" else {}
    settings = {
        "site": "tower",
        "node": "n",
        "sources": [{"type": source, "channels": channels} | own],
    }
    (config := tmp_path / "node.yaml").write_text(yaml.safe_dump(settings))
    survey = api.modes(None if own else tmp_path / "?.csv", config=config)
    assert_whole(survey, "ebd")
    assert [one.floor for one in survey.sensors] == [5, 2, 4]
    printed = CliRunner().invoke(swaywatch, ["modes", f"{tmp_path}/?.csv", "-c", config, "--json"])
    assert json.loads(printed.stdout) == survey.to_dict()


def test_whole_buildings_give_their_modes_with_intervals_that_hold():
    held = []
    for seed in range(8):
        made = made_survey(seed, minutes=5)
        modes = api.modes(recordings(made)).modes
        each = [mode for mode in modes for _ in mode.shapes.T]
        found_hz = np.array([mode.frequency_hz for mode in each])
        fits = matches(made, found_hz, np.hstack([mode.shapes for mode in modes]), 0.02)
        assert fits.any(axis=0).all()
        assert fits.any(axis=1).sum() >= len(fits) - 1
        for true in np.flatnonzero(fits.any(axis=1)):
            mode = each[np.where(fits[true], abs(found_hz - made.frequencies_hz[true]), 9).argmin()]
            held.append(
                [
                    np.prod(np.subtract(mode.frequency_interval_hz, made.frequencies_hz[true])) < 0,
                    np.prod(np.subtract(mode.damping_interval, made.dampings[true])) < 0,
                ]
            )
    assert np.mean(held, axis=0) == pytest.approx([0.89, 0.89], abs=0.1)


def test_the_shake_tables_four_loggers_give_one_shape(shared_data):
    survey = api.modes(shared_data / "shake-table" / "flexible-*.csv", channels=["Acc_X"])
    assert survey.channels == tuple(f"level{n}.Acc_X" for n in range(4))
    assert survey.modes[0].frequency_hz == pytest.approx(3.69, rel=0.02)
    # A uniform shear frame of three storeys on a table that stands still.
    assert survey.modes[0].shape == pytest.approx([0, 0.445, 0.802, 1], abs=0.05)
