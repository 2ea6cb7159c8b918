import json

import numpy as np
import pytest
from click.testing import CliRunner

import swaywatch as api
from swaywatch.cli import swaywatch
from testkit.structures import ambient

HEALTHY_HZ = np.array([1.5, 1.9, 4.8])
SHAPES = np.array([[0.5, 1, 0, 0.1], [0, 0.1, 0.5, 1], [1, -0.7, 0.1, 0]])
SPRING = 1_775_000_000


def survey(scale=1.0, keep=slice(None), shapes=SHAPES, seconds=600, rate_hz=20, seed=2):
    true_hz = (HEALTHY_HZ * scale)[keep]
    return ambient(true_hz, seconds, rate_hz=rate_hz, shapes=shapes[keep], seed=seed)


def run(*arguments):
    result = CliRunner().invoke(swaywatch, ["compare", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def against(tmp_path):
    def against(after, *options, before=None):
        np.save(tmp_path / "before.npy", survey(seed=1) if before is None else before)
        np.save(tmp_path / "after.npy", after)
        return run(tmp_path / "before.npy", tmp_path / "after.npy", "--rate", 20, *options)

    return against


@pytest.mark.parametrize(
    ("scale", "verdict"),
    [(1, "unchanged"), (0.98, "unchanged"), (0.95, "changed"), (0.6, "changed"), (1.15, "changed"),
     ([1, 0.93, 1], "changed"), ([0.6, 1, 1], "changed")],
)  # fmt: skip
def test_the_verdict_follows_the_true_change_which_each_mode_reports(against, scale, verdict):
    found = against(survey(np.array(scale)))
    assert found["verdict"] == verdict
    for mode, true in zip(found["modes"], np.broadcast_to(scale, 3) - 1, strict=True):
        low, high = mode["interval"]
        assert abs(mode["change"] - true) < high - low < 0.03
        assert mode["mac"] > 0.95
        assert 0 < mode["before_variation"] < 0.02


def test_one_channel_sees_a_drop_that_puts_one_mode_where_another_was(against):
    before, after = (
        ambient(s * np.array([1, 3, 5]), 300, rate_hz=20, channels=1, shapes=[[1]] * 3)
        for s in (1, 0.6)
    )
    found = against(after, before=before)
    assert found["verdict"] == "changed"
    assert [mode["change"] for mode in found["modes"]] == pytest.approx([-0.4] * 3, abs=0.02)


def test_a_square_building_that_weakens_in_one_direction_has_changed(against):
    before = survey([1, 1.5 / 1.9, 1], seed=1)
    assert against(survey([1, 1.38 / 1.9, 1]), before=before)["verdict"] == "changed"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (survey(keep=slice(1, None)), "before but not after"),
        (survey(keep=[0, 1]), "before but not after"),
        (survey(keep=[]), "No modes"),
        (survey(seconds=15), "too short"),
        (survey(shapes=SHAPES * [-1, 1, 1, 1]), "another shape"),
    ],
)
def test_a_survey_that_cannot_show_the_same_building_is_unknown(against, after, reason):
    found = against(after)
    assert found["verdict"] == "unknown"
    assert reason in found["reason"]


def test_a_twisting_mode_that_one_survey_misses_is_not_paired_with_a_sway(against):
    shapes = np.array([[0.5, 1, 0, 0], [0, 0, 0.5, 1], [0.5, 1, -0.5, -1]])
    before = ambient([1.5, 1.5], 600, rate_hz=20, shapes=shapes[:2], seed=1)
    after = ambient([1.5, 1.5, 1.8], 600, rate_hz=20, shapes=shapes, seed=2)
    assert against(after, before=before)["verdict"] == "unknown"


def bump(hertz, channels, seed):
    """A peak of a few decibels in the noise."""
    shapes = [np.ones(channels) / np.sqrt(channels)]
    return 0.052 * ambient(
        [hertz], 1800, rate_hz=20, channels=channels, noise=0, shapes=shapes, seed=seed
    )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("scale", "verdict"), [(1, "unchanged"), (0.94, "changed")])
@pytest.mark.parametrize("side", [0, 1])
def test_a_weak_bump_is_neither_paired_with_a_mode_nor_missed(channels, scale, verdict, side):
    records = [
        ambient([4 * s], 1800, rate_hz=20, channels=channels, noise=0.3, seed=seed)
        for seed, s in enumerate((1, scale))
    ]
    records[side] += bump(2.2, channels, 5)
    surveys = [
        api.modes(one, rate_hz=20, add_hz=[2.2] * (n == side)) for n, one in enumerate(records)
    ]
    assert surveys[side].modes[0].prominence < 2.5
    found = api.compare(*surveys)
    assert found.verdict == verdict
    assert [one.change for one in found.changes] == [None, pytest.approx(scale - 1, abs=0.005)]


def test_modes_that_cross_are_paired_by_their_shapes(against):
    found = against(survey([1, 1.4 / 1.9, 1]))
    pairs = [(round(one["before_hz"], 1), round(one["after_hz"], 1)) for one in found["modes"]]
    assert (found["verdict"], pairs) == ("changed", [(1.5, 1.5), (1.9, 1.4), (4.8, 4.8)])


def test_the_variation_of_a_long_survey_shows_its_drift():
    hours = [survey(scale, seconds=1800, seed=n) for n, scale in enumerate((0.99, 1, 1.01, 1))]
    drifting = api.modes(np.concatenate(hours), rate_hz=20)
    found = api.compare(drifting, api.modes(survey(seconds=3600), rate_hz=20))
    assert found.verdict == "unchanged"
    assert found.changes[2].before_variation > 0.005 > 2 * found.changes[2].after_variation


def test_a_frame_is_unchanged_until_its_columns_are_cut(shared_data):
    records = [np.load(shared_data / "cut-columns" / f"{name}.npy") for name in ("intact", "cut")]
    for record in records:
        halves = [api.modes(one, rate_hz=200) for one in np.split(record, 2)]
        assert {api.compare(*halves, weather=w).verdict for w in (None, 0)} == {"unchanged"}
    found = api.compare(*records, rate_hz=200, weather=0)
    assert found.verdict == "changed"
    sways = [one for one in found.changes if round(one.before_hz or 0, 1) in (1.1, 3.6, 6.3)]
    assert [one.change for one in sways] == pytest.approx([-0.011, -0.015, -0.009], abs=0.004)


def test_surveys_may_differ_in_rate_length_and_working_channels(against):
    after = survey(seconds=200, rate_hz=64)
    after[:, 0] = 0
    assert against(after, "--after-rate", 64)["verdict"] == "unchanged"


@pytest.mark.parametrize(
    ("days", "warming", "scale", "verdict"),
    [(180, None, 0.95, "unknown"), (365, None, 0.95, "changed"), (180, 25, 0.962, "unchanged"),
     (180, -15, 0.95, "changed")],
)  # fmt: skip
def test_dates_and_temperatures_set_what_the_weather_explains(
    tmp_path, days, warming, scale, verdict
):
    for name, samples, day, air in (
        ("a", survey(seed=1), 0, 0),
        ("b", survey(scale), days, warming),
    ):
        columns = [SPRING + 86400 * day + np.arange(len(samples)) / 20, *samples.T]
        columns += [] if warming is None else [np.full(len(samples), 16 + air)]
        header = ",".join(["time", "w", "x", "y", "z", "air (°C)"][: len(columns)])
        np.savetxt(
            tmp_path / f"{name}.csv",
            np.array(columns).T,
            "%.6f",
            ",",
            header=header,
            encoding="utf-8",
        )
    assert run(tmp_path / "a.csv", tmp_path / "b.csv")["verdict"] == verdict


def test_the_report_is_one_file_with_plots_and_shows_names_as_text(tmp_path):
    np.save(tmp_path / "<b>$x^$.npy", survey(seconds=150))
    run(tmp_path, tmp_path / "*.npy", "--rate", 20, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == 4
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


@pytest.mark.parametrize(("after_hz", "verdict"), [(100, "unchanged"), (95, "changed")])
def test_palisadens_halves_are_unchanged_until_one_is_slowed(
    shared_data, against, after_hz, verdict
):
    before, after = np.split(np.load(shared_data / "palisaden" / "palisaden-45min.npy"), 2)
    assert (
        against(after, "--rate", 100, "--after-rate", after_hz, before=before)["verdict"] == verdict
    )
