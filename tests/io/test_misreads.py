"""Files whose other numbers could pass for samples, channels or seconds."""

import io
import re
import tempfile

import h5py
import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

import swaywatch
from swaywatch.errors import InputError
from swaywatch.io.table.cells import CellParser
from testkit import instrument_files

ROWS, RATE_HZ = 1200, 50
TIMES = np.arange(ROWS) / RATE_HZ
XYZ = (0.1 * np.sin(2 * np.pi * TIMES[:, None] * [1.3, 3.7, 5.1] + 1)).round(5)


def text(*columns, top="", form="%.5f", delimiter=","):
    np.savetxt(held := io.StringIO(), np.column_stack(columns), form, delimiter)
    return top + held.getvalue()


@pytest.fixture
def opened(tmp_path):
    def opened(content, **options):
        (tmp_path / "a.txt").write_text(content)
        return swaywatch.read(tmp_path / "a.txt", **{"rate_hz": RATE_HZ, "unit": "m/s^2"} | options)

    return opened


def assert_holds(recording, expected=XYZ):
    np.testing.assert_allclose(recording.samples, expected, atol=1e-4)
    np.testing.assert_allclose(np.diff(recording.times_s), 1 / RATE_HZ, atol=1e-4)


def test_geonet_gives_each_components_acceleration_or_is_refused_when_cut(tmp_path):
    instrument_files.geonet(path := tmp_path / "a.V2A", XYZ, RATE_HZ)
    assert_holds(found := swaywatch.read(path))
    assert [one.direction for one in found.channels] == [None, "z", None]
    whole = path.read_text()
    for damaged in (whole.replace("Corrected", "?", 1), "?".join(whole.rsplit("Corrected", 1))):
        path.write_text(damaged)
        with pytest.raises(InputError, match="title"):
            swaywatch.read(path)
    path.write_text("".join(whole.splitlines(True)[:100]))
    with pytest.raises(InputError, match="740 of the 1200"):
        swaywatch.read(path)


@pytest.mark.parametrize(("count", "top"), [(1200, "Points: 1200\n"), (1195, "")])
def test_wrapped_series_with_no_title_between_are_not_joined(opened, count, top):
    series = [instrument_files._rows(k * XYZ[:count, 0], 10, "9.5f") for k in (1, 0.5, 0.2)]
    with pytest.raises(InputError, match="data row 120,"):
        opened(top + "".join(series))
    assert_holds(opened(top + series[0]), XYZ[:count, :1])
    assert len(opened(top + "".join(series), layout="wrapped").samples) >= 3 * count


@pytest.mark.parametrize(
    ("top", "samples", "form"),
    [
        ("2026,3,14\n50,3,1200\n", XYZ, "%.5f"),
        ("1,1,3\n0,0,0\n0.02,1.00,0.00\n", XYZ * 50, "%.5f"),
        ("50.5,0.02,1.5\n", XYZ, "%s"),
        ("0.02,0.1,0.1,4,5\n", XYZ, "%s"),
        ("Roof\n0.02\n", XYZ[:, :1], "%.5f"),
        ("17,2026,3\n", (XYZ * 50).round(), "%d"),
    ],
)
def test_a_header_of_numbers_is_refused_with_the_lines_to_skip(opened, top, samples, form):
    content = text(samples, top=top, form=form)
    with pytest.raises(InputError, match="skip=") as refusal:
        opened(content)
    assert_holds(opened(content, layout=re.search(r"skip=\d+", str(refusal.value))[0]), samples)
    assert len(opened(content, layout="columns", unit="ug").samples) > ROWS


@pytest.mark.parametrize("form", ["%.5f", "%s", "%g", "%.4e"])
@pytest.mark.parametrize("decay", [0, 1, 10])
def test_a_loud_start_is_no_header(opened, form, decay):
    noise = np.random.default_rng(0).normal(0, 1e-4, XYZ.shape)
    samples = XYZ * np.exp(-decay * TIMES[:, None]) + noise
    assert_holds(opened(text(samples, form=form)), samples)


def test_a_rate_below_the_headings_does_not_replace_them(opened):
    found = opened(text(XYZ, top="a (m/s2),b (m/s2),c (m/s2)\n100,100,100\n"), unit=None)
    assert_holds(found)
    assert [one.name for one in found.channels] == list("abc")


def test_an_unnamed_constant_is_no_channel_and_proves_no_unit(opened):
    content = text(np.full(ROWS, 7), XYZ, np.ones(ROWS))
    assert_holds(opened(content))
    assert opened(content, unit=None).unknown == ("ch1", "ch2", "ch3")
    with pytest.raises(InputError, match="`input`"):
        opened(content, channels=[{"floor": 1}])
    assert_holds(opened(content, channels=[{"floor": 1, "input": 1}]), XYZ[:, :1])


def test_a_sensor_that_rests_until_it_is_shaken_is_a_channel(opened):
    samples = np.tile(XYZ[:, :2], (3, 1))
    samples[:2500, 1] = samples[3000:, 1] = 0
    assert_holds(opened(text(samples)), samples)


@pytest.mark.parametrize("start_s", [50, 12 * 3600 + 5, 13 * 3600 - 9, 24 * 3600 - 9])
@pytest.mark.parametrize("form", ["{:010.3f}", "{:.0f}", "fff"])
def test_a_time_of_day_as_one_number_has_no_gap_at_the_minute(opened, start_s, form):
    ms = (1000 * start_s + 20 * np.arange(3 * ROWS)) % 86_400_000
    digits = ms // 3_600_000 * 10**7 + ms // 60_000 % 60 * 10**5 + ms % 60_000
    numbers = digits / 1000 if "3f" in form else digits // 1000
    stamps = [f"{one:09}" for one in digits] if form == "fff" else map(form.format, numbers)
    samples = np.tile(XYZ, (3, 1))
    content = text(list(stamps), samples, top="time,x,y,z\n", form="%s")
    assert_holds(opened(content, rate_hz=None), samples)


@pytest.mark.parametrize(("heading", "after_s"), [("time", 110), ("time (s)", 100)])
def test_a_gap_in_plain_seconds_stays_a_gap(opened, heading, after_s):
    times_s = np.r_[48 + TIMES[:600], after_s + TIMES[:600]]
    found = opened(text(times_s, XYZ, top=f"{heading},x,y,z\n"))
    np.testing.assert_allclose(found.times_s, times_s - 48, atol=1e-4)


LABELS = ["time", "roof", "base", "gyro_x"]
DATA = np.c_[TIMES, XYZ]


def cells(items):
    held = np.empty(len(items), object)
    held[:] = list(items)
    return held


@pytest.mark.parametrize(
    "held",
    [
        {"data": DATA, "labels": cells(LABELS)},
        {"acc": DATA.T, "chn": np.array(LABELS), "notes": cells(["wind"] * 4)},
        {"s": {"data": cells(DATA.T), "names": cells(LABELS)}},
        {"data": DATA * [1000, 100, 1, 1], "names": cells("tabc"), "units": cells(["ms", "gal", "m/s^2", "rad/s"])},  # noqa: E501
        {"t": TIMES, "acc_gal": XYZ[:, :2] * 100, "gyro": XYZ[:, 1:], "axes": cells("xy")},
    ],
    ids=range(5),
)  # fmt: skip
def test_labels_in_a_mat_file_head_its_columns(tmp_path, held):
    savemat(tmp_path / "a.mat", held)
    assert_holds(swaywatch.read(tmp_path / "a.mat"), XYZ[:, :2])


def test_labels_and_a_unit_in_a_mat_file_of_version_7_3(tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:

        def characters(key, word):
            file[key] = np.array([[ord(one)] for one in word], "u2")
            file[key].attrs["MATLAB_class"] = np.bytes_("char")
            return file[key].ref

        file["data"] = (DATA * [1, 100, 100, 1]).T
        characters("unit", "gal")
        found = [[characters(f"#refs#/{word}", word)] for word in LABELS]
        file.create_dataset("labels", data=found, dtype=h5py.ref_dtype)
        file["labels"].attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_holds(swaywatch.read(path), XYZ[:, :2])


@pytest.mark.parametrize(
    ("first", "usual"),
    [
        ("ACX = {} | Ac Y = {} | acz={}", "AcX = {} | AcY = {} | AcZ = {}"),
        ("{{'X': {}, 'Y ': {}, 'Z': {}}}", "{{'x': {}, 'y': {}, 'z': {}}}"),
        ("Offsets: x=1 y=2 z=3\nX={} Y={} Z={}", "x={} y={} z={}"),
    ],
)
def test_a_first_line_that_is_spelt_differently_is_a_sample(opened, first, usual):
    rows = [(usual if n else first).format(*row) for n, row in enumerate(XYZ.tolist())]
    assert_holds(opened("\n".join(rows)))


def test_damaged_parquet_is_read_or_refused(tmp_path):
    frame = pl.DataFrame({"t": TIMES[:50], "x": XYZ[:50, 0]})
    frame.write_parquet(path := tmp_path / "a.parquet", compression="uncompressed")
    whole, refused = path.read_bytes(), 0
    for at in range(4, 40):
        path.write_bytes(whole[:at] + b"\0" + whole[at + 1 :])
        try:
            _ = swaywatch.read(path).samples
        except InputError:
            refused += 1
    assert refused


def test_many_sensors_rows_are_not_parsed_once_for_each(opened, monkeypatch, tmp_path):
    parsed, parse = [], CellParser.parse
    monkeypatch.setattr(CellParser, "parse", lambda *a: parsed.append(len(a[1])) or parse(*a))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    samples = XYZ[:, :1] * np.arange(1, 17)
    ids = np.tile(np.arange(16), ROWS)
    content = text(TIMES.repeat(16), ids, samples.ravel(), top="time,sensor,acc\n")
    assert_holds(opened(content), samples)
    assert sum(parsed) < 8 * len(content) and not list(scratch.iterdir())
