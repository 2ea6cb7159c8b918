"""A unit is stated, proven by gravity, or unknown."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import swaywatch
from swaywatch.cli import swaywatch as cli
from swaywatch.errors import InputError
from swaywatch.protocol.messages import EventMessage

G, RATE_HZ = 9.80665, 50
TIMES = np.arange(70 * RATE_HZ) / RATE_HZ
NOISE = np.random.default_rng(0).normal(0, 1e-3, (len(TIMES), 3))
# Quiet at first, and then an earthquake with a peak of 3 m/s².
BURST = 3 * np.exp(-(((TIMES - 52.1) / 3) ** 2)) * np.sin(2 * np.pi * 2.5 * TIMES)
QUAKE = NOISE + np.outer(BURST, [1, 0.5, 0])
UPRIGHT = QUAKE + np.array([0, 0, G])


@pytest.fixture
def saved(tmp_path):
    def saved(header, values, name="a.csv"):
        np.savetxt(tmp_path / name, np.c_[TIMES, values], "%.8g", ",", header=header, comments="")
        return str(tmp_path / name)

    return saved


def info(*arguments):
    result = CliRunner().invoke(cli, ["info", "--json", *arguments])
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("header", "values", "unit"),
    [
        ("time,x,y,z", UPRIGHT, "m/s^2"),
        ("time,x,y,z", UPRIGHT / G, "g"),
        ("time,a,b,c", UPRIGHT * 100, "cm/s^2"),
        ("time,x,y,z", UPRIGHT * 1000, "mm/s^2"),
        ("time,x,y,z", UPRIGHT * 1000 / G, "mg"),
        ("time,x,y,z", QUAKE / G + [0.6, 0, 0.8], "g"),
        ("time,x,y,z", QUAKE / G + [0.02, -0.03, 0.94], "g"),
        ("time,x,z", UPRIGHT[:, ::2], "m/s^2"),
        ("time,X (40g),Y (±40 g),Z [40G]", UPRIGHT / G, "g"),
        ("time,X (40g) [mg],Y (40g) [mg],Z (40g) [mg]", QUAKE * 1000 / G, "mg"),
        ("time,x (3.9 ug),y (3.9 ug),z (3.9 ug)", QUAKE / G / 3.9e-6, "3.9 ug"),
        ("time,a(1) (g),a(2) (g),a(3) (g)", QUAKE / G, "g"),
        ("#AmplitudeUnit: gal(cm/s/s)\ntime,x,y,z", QUAKE * 100, "gal"),
        ("Units: g\ntime,x,y,z", QUAKE / G, "g"),
        ("# Acceleration in units of cm/s².\ntime,x,y,z", QUAKE * 100, "cm/s2"),
        ("time,x,y,z", QUAKE, None),
        ("time,X (2g),Y (2g),Z (2g)", QUAKE / G, None),
        ("time,x,y,z", QUAKE * 10 + [512, 512, 614], None),
        ("time,x,y,z", UPRIGHT * 16384 / G, None),
        ("time,x (counts),y (counts),z (counts)", UPRIGHT * 1000 / G, None),
        ("time,x (V),y (V),z (V)", UPRIGHT / G, None),
        ("time,x (m/s^2),y (m/s^2),z (m/s^2)", UPRIGHT / G, None),
        ("time,roof", QUAKE[:, :1] + 1, None),
    ],
    ids=range(23),
)
def test_info_gives_the_unit_and_the_peak_or_neither(saved, header, values, unit):
    (found,) = info(saved(header, values))
    assert (found["rate_hz"], found["seconds"], len(found["channels"])) == (50, 70, values.shape[1])
    assert {one["unit"] for one in found["channels"]} == {unit}
    assert found["channels"][0]["peak_m_s2"] == (unit and pytest.approx(3, rel=0.01))


@pytest.mark.parametrize("scale", [1, 4e5])
def test_an_unknown_unit_gives_no_earthquake_until_it_is_stated(saved, scale):
    path = saved("time,x,y,z", QUAKE * scale)
    assert swaywatch.read(path).unknown == ("x", "y", "z")
    np.testing.assert_allclose(swaywatch.read(path).samples, QUAKE * scale, rtol=1e-5)
    messages = list(swaywatch.replay(path))
    assert messages
    assert all("--unit" in one.problems[0] for one in messages)
    for refused in (swaywatch.assess, lambda p: swaywatch.read(p, channels=[{"floor": 1}])):
        with pytest.raises(InputError, match=r"not known.*--unit"):
            refused(path)

    unit = f"{1 / scale} m/s^2"
    *_, end = (one for one in swaywatch.replay(path, unit=unit) if isinstance(one, EventMessage))
    assert end.peaks == swaywatch.assess(path, unit=unit).event.peaks
    assert max(one.acceleration_m_s2 for one in end.peaks) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("header", "values", "unit"),
    [
        ("time,x (g),y (g),z (g)", UPRIGHT, "m/s^2"),
        ("time,x (m/s^2),y (m/s^2),z (m/s^2)", UPRIGHT * 1000, "mm/s^2"),
        ("time,x (m/s^2),y (m/s^2),z (m/s^2)", QUAKE * 100, "gal"),
    ],
    ids=range(3),
)
def test_an_impossible_size_is_refused_until_the_true_unit_is_given(saved, header, values, unit):
    path = saved(header, values)
    with pytest.raises(InputError, match=r"impossible.*--unit"):
        list(swaywatch.replay(path))
    assert info(path, "--unit", unit)[0]["channels"][0]["peak_m_s2"] == pytest.approx(3, rel=0.01)


def test_a_spike_or_a_dead_channels_code_is_no_wrong_unit(saved):
    values = QUAKE.copy()
    values[::500, 0], values[:, 1] = 1e4 + np.arange(7), -9999
    assert swaywatch.read(saved("time,a (m/s^2),b (m/s^2),c (m/s^2)", values)).samples.max() > 1e4


def test_each_file_has_its_own_scale(saved, tmp_path):
    saved("time,x,y,z", UPRIGHT / G, "1.csv")
    saved("time,x (gal),y (gal),z (gal)", UPRIGHT * 100, "2.csv")
    np.testing.assert_allclose(swaywatch.read(tmp_path).samples, [*UPRIGHT] * 2, atol=1e-5)
    saved("time,x,y,z", QUAKE * 4e5, "3.csv")
    assert swaywatch.read(tmp_path).units == (None,) * 3


def test_arrays_stay_in_si_units(tmp_path):
    np.save(tmp_path / "a.npy", QUAKE)
    assert swaywatch.read(tmp_path / "a.npy", rate_hz=50).units == ("m/s^2",) * 3


@pytest.mark.parametrize(
    ("header", "readings", "mean_c"),
    [
        ("air (degC)", [85, 10, 10, -127, 10], 10),
        ("air (degF)", [185, 68, 68, 68, 68], 20),
        ("air", [85, 85, 85, 85, 10], 10),
        ("air", [68] * 5, None),
    ],
)
def test_a_thermometers_codes_and_fahrenheit_are_no_weather(saved, header, readings, mean_c):
    (found,) = info(saved(f"time,a (g),{header}", np.c_[NOISE[:, 0], np.resize(readings, 3500)]))
    assert [one["mean"] for one in found["readings"]] == [pytest.approx(mean_c)] * bool(mean_c)
    assert [one["name"] for one in found["left_out"]] == ["air"] * (not mean_c)


def test_info_names_a_file_that_was_left_out(saved):
    (found,) = info(saved("time,a (g)", NOISE[:, 0]), saved("time,x", NOISE[:, 0], "Gyroscope.csv"))
    assert any("Gyroscope.csv" in note for note in found["notes"])


def test_info_shows_files_that_do_not_follow_each_other_apart(saved):
    paths = saved("time,a (g),gyro", NOISE[:, :2]), saved("time,b,c,d", UPRIGHT, "b.csv")
    first, second = info(*paths)
    assert (first["left_out"], len(second["channels"])) == (
        [{"name": "gyro", "why": "a rotation"}],
        3,
    )
    assert "proven by gravity" in CliRunner().invoke(cli, ["info", *paths]).stdout
