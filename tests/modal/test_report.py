import csv
import re

import numpy as np
import pytest
from click.testing import CliRunner

import swaywatch as api
from swaywatch.cli import swaywatch
from swaywatch.modal.report.building import plan_of
from swaywatch.modal.subspace import stabilisation
from testkit.structures import ambient

PLACES = [
    {"name": "=<b>$x^$", "floor": 3, "direction": "x", "position_m": [0, 5]},
    {"name": "south", "floor": 3, "direction": "x", "position_m": [0, -5]},
    {"name": "east", "floor": 3, "direction": "y", "position_m": [8, 0]},
]
SAMPLES = ambient(
    [2, 3, 5], 200, rate_hz=25, channels=3, shapes=[[1, 1, 0], [0, 0, 1], [-0.625, 0.625, 1]]
)


@pytest.fixture(scope="module")
def survey():
    return api.modes(api.read(SAMPLES, rate_hz=25, channels=PLACES))


def test_the_places_turn_a_shape_into_the_floors_sway_and_twist(survey):
    plan = plan_of(survey)
    assert [plan.kind(one.shape) for one in survey.modes] == [
        "sway along x",
        "sway along y",
        "twist",
    ]
    assert plan.floor_motion(survey.modes[2].shape)[3, :2] == pytest.approx([0, 0], abs=0.05)


def test_stable_poles_line_up_at_the_modes(survey):
    poles = stabilisation(survey.setups[0].spectra)
    stable_hz = poles[poles[:, 2] > 0, 0]
    assert all((abs(stable_hz / true_hz - 1) < 0.02).sum() >= 10 for true_hz in (2, 3, 5))


def test_the_report_is_one_file_with_every_picture_and_shows_names_as_text(survey):
    page = survey.to_html()
    sources = re.findall(r'(?:src|href)="([^"]{0,15})', page)
    assert sources == ["data:image/png;"] * 6  # intervals, three shapes, spectra, stabilisation
    assert page.count("background: rgb(") == 9
    assert "=&lt;b&gt;" in page
    assert "=<b>" not in page


def test_the_csv_has_each_mode_and_keeps_names_from_being_formulas(survey):
    rows = list(csv.DictReader(survey.to_csv().splitlines()))
    assert [float(row["frequency_hz"]) for row in rows] == pytest.approx([2, 3, 5], rel=0.015)
    assert all(
        float(r["damping_low"]) < float(r["damping"]) < float(r["damping_high"]) for r in rows
    )
    assert float(rows[0]["'=<b>$x^$"]) == pytest.approx(1, abs=0.05)


def test_an_export_replaces_an_export_but_never_a_recording(tmp_path):
    np.savetxt(recording := tmp_path / "a.csv", SAMPLES, delimiter=",")
    saved = recording.read_bytes()
    codes = [
        CliRunner()
        .invoke(swaywatch, ["modes", str(recording), "--rate", "25", "--csv", str(out)])
        .exit_code
        for out in (tmp_path / "modes.csv", tmp_path / "modes.csv", recording)
    ]
    assert (codes, recording.read_bytes()) == ([0, 0, 2], saved)


@pytest.mark.parametrize("samples", [np.zeros((2000, 2)), SAMPLES[:, 1] + SAMPLES[:, 0]])
def test_a_dead_or_a_single_channel_has_a_report(samples):
    survey = api.modes(samples, rate_hz=25)
    assert survey.to_html().count("<img") == 3 * len(survey.modes)
