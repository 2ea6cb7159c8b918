import pickle
import sys

import h5py
import numpy as np
import pytest

import swaywatch
from swaywatch.api.read import read_each
from swaywatch.errors import InputError
from swaywatch.io import formats
from testkit import instrument_files as write
from testkit.instrument_files import START_S, WRITERS

RATE_HZ = 50
TIMES_S = np.arange(1003)[:, None] / RATE_HZ
SAMPLES = np.sin(2 * np.pi * TIMES_S * [2.5, 4.0]) * [3.0, 0.5]
COUNTS = np.round(SAMPLES * 400_000).astype(np.int32)


def same(recording, samples=SAMPLES):
    found = recording.samples
    return found == pytest.approx(samples[:, : found.shape[1]], abs=2e-3)


def refused_with_a_floor(path):
    with pytest.raises(InputError, match="unit"):
        swaywatch.read(path, channels=[{"floor": 1}])
    return True


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_is_known_by_its_content_and_gives_its_rate_and_unit(tmp_path, suffix):
    WRITERS[suffix](tmp_path / "record.dat", SAMPLES, RATE_HZ)
    recording = swaywatch.read(tmp_path / "record.dat")
    assert len(recording.channels) == (
        1 if suffix in (".sac", ".knet", ".at2", ".asc", ".smc") else 2
    )
    assert same(recording) and recording.rate_hz == pytest.approx(RATE_HZ)
    assert recording.start_s == (None if suffix in (".at2", ".uff", ".h5") else START_S)


@pytest.mark.parametrize(
    "suffix", [".slist", ".knet", ".at2", ".v2", ".v2a", ".smc", ".lvm", ".uff"]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_format_that_windows_saved_is_the_same(tmp_path, suffix, encoding):
    WRITERS[suffix](path := tmp_path / "record.txt", SAMPLES, RATE_HZ)
    path.write_text(path.read_text().replace("\n", "  \n") + "\n", encoding, newline="\r\n")
    assert same(swaywatch.read(path))


@pytest.mark.parametrize("suffix", [".sac", ".slist", ".knet", ".at2", ".smc", ".uff", ".h5"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"record{suffix}", SAMPLES, RATE_HZ)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(InputError, match="again"):
        swaywatch.read(path)


@pytest.mark.parametrize(
    ("suffix", "library"),
    [(".sac", "obspy"), (".tdms", "nptdms"), (".lvm", "lvm_read"), (".uff", "pyuff")],
)
def test_a_missing_library_names_the_extra(tmp_path, monkeypatch, suffix, library):
    WRITERS[suffix](tmp_path / "record", SAMPLES, RATE_HZ)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match="`formats` extra"):
        swaywatch.read(tmp_path / "record")


def test_no_pickle_is_ever_loaded(tmp_path, monkeypatch):
    write.lvm(tmp_path / "a.lvm", SAMPLES, RATE_HZ)
    write.seismic(tmp_path / "b.sac", "PICKLE", SAMPLES, RATE_HZ)
    (tmp_path / "a.lvm.pkl").write_bytes(pickle.dumps({}))
    loaded = []
    monkeypatch.setattr(pickle, "load", lambda *arguments, **_: loaded.append(arguments))
    assert same(swaywatch.read(tmp_path / "a.lvm"))
    with pytest.raises(InputError):
        swaywatch.read(tmp_path / "b.sac")
    assert not loaded


@pytest.mark.parametrize(
    "make",
    [
        lambda path: write.sac(path, SAMPLES, RATE_HZ, idep=7),
        lambda path: write.seismic(path, "SAC", SAMPLES[:, :1], RATE_HZ, ["AM.R1.00.EHZ"]),
        lambda path: write.miniseed(path, COUNTS[:, 0], RATE_HZ, "GE.APE..BHZ"),
        lambda path: write.at2(path, SAMPLES, RATE_HZ, what="VELOCITY IN UNITS OF CM/S"),
        lambda path: write.smc(path, SAMPLES, RATE_HZ, "3 VELOCITY"),
        lambda path: write.uff(path, SAMPLES, RATE_HZ, quantity=11, unit="NONE"),
    ],
)
def test_a_velocity_is_not_acceleration(tmp_path, make):
    make(tmp_path / "record")
    with pytest.raises(InputError, match="velocity"):
        swaywatch.read(tmp_path / "record")


def test_a_spectrum_is_refused(tmp_path):
    write.uff(tmp_path / "a.uff", SAMPLES, RATE_HZ, function=9)
    with pytest.raises(InputError, match="spectrum"):
        swaywatch.read(tmp_path / "a.uff")


def test_sac_in_metres_under_the_mark_for_nanometres_has_no_known_unit(tmp_path):
    write.sac(tmp_path / "a.sac", SAMPLES / 1e9, RATE_HZ)
    assert refused_with_a_floor(tmp_path / "a.sac")
    assert same(swaywatch.read(tmp_path / "a.sac", unit="m/s^2"))


@pytest.mark.parametrize("name", ["MSEED", "SAC", "GSE2", "SH_ASC", "TSPAIR"])
def test_stationxml_beside_counts_gives_their_gain(tmp_path, name):
    codes = ".B1..HNE" if name == "SH_ASC" else "CE.B1..HNE"
    write.seismic(tmp_path / "counts", name, COUNTS[:, :1], RATE_HZ, [codes])
    assert refused_with_a_floor(tmp_path / "counts")
    write.stationxml(tmp_path / "later.xml", {codes: (1, "M/S**2")}, "2030-01-01")
    write.stationxml(tmp_path / "station.xml", {codes: (400_000, "M/S**2")})
    assert same(swaywatch.read(tmp_path / "counts"))
    assert same(swaywatch.read(tmp_path / "counts", channels=[{"unit": "2.5e-6 m/s^2"}]))
    write.stationxml(tmp_path / "station.xml", {codes: (400_000, "M/S")})
    with pytest.raises(InputError, match="velocity"):
        swaywatch.read(tmp_path / "counts")


def test_floats_that_were_corrected_already_are_not_divided_by_the_gain_again(tmp_path):
    write.miniseed(tmp_path / "a.mseed", SAMPLES[:, 0], RATE_HZ)
    write.stationxml(tmp_path / "station.xml", {"XX.T..HNE": (400_000, "M/S**2")})
    assert refused_with_a_floor(tmp_path / "a.mseed")


def test_stamps_that_drift_from_the_stated_rate_are_the_rate_and_no_gaps(tmp_path):
    write.miniseed(tmp_path / "a.mseed", COUNTS[:, 0], 49.5, stated_hz=50)
    recording = swaywatch.read(tmp_path / "a.mseed", unit="2.5e-6 m/s^2")
    assert recording.rate_hz == pytest.approx(49.5, rel=1e-4)
    assert same(recording) and np.ptp(np.diff(recording.times_s)) < 1e-6


def test_each_miniseed_file_has_its_own_scale(tmp_path):
    code = "AM.R1.00.ENE"
    write.miniseed(tmp_path / "a.mseed", SAMPLES[:500, 0], RATE_HZ, code)
    counts = np.round(SAMPLES[500:, 0] * 385_000).astype(int)
    write.miniseed(tmp_path / "b.mseed", counts, RATE_HZ, code, START_S + 10)
    assert same(swaywatch.read(tmp_path, unit="m/s^2"))


def test_gravity_shows_that_a_shakes_floats_are_counts(tmp_path):
    with_gravity = SAMPLES + np.array([0, 9.6])
    for column, code in zip(with_gravity.T, ("AM.R1.00.ENE", "AM.R1.00.ENZ"), strict=True):
        write.miniseed(tmp_path / f"{code}.mseed", column * 385_000, RATE_HZ, code)
    assert same(swaywatch.read(tmp_path), with_gravity)


def test_the_components_of_a_record_lie_side_by_side(tmp_path):
    for name, writer, components in (
        ("knet", write.knet, ("E-W", "U-D")),
        ("peer", write.at2, ("090", "UP")),
    ):
        (tmp_path / name).mkdir()
        for n, component in enumerate(components):
            writer(tmp_path / name / f"record.{n}", SAMPLES[:, n:], RATE_HZ, component)
        recording = swaywatch.read(tmp_path / name)
        assert tuple(channel.name for channel in recording.channels) == components
        assert same(recording) and recording.channels[1].direction == "z"


@pytest.mark.parametrize(
    "options",
    [{"segments": 3}, {"times": "Multi", "segments": 2}, {"times": "One", "step_s": 1}],
    ids=str,
)
def test_lvm_with_segments_or_time_columns(tmp_path, options):
    write.lvm(tmp_path / "a.lvm", SAMPLES, RATE_HZ, **options)
    recording = swaywatch.read(tmp_path / "a.lvm")
    assert same(recording) and recording.samples.shape == SAMPLES.shape
    assert recording.times_s == pytest.approx(TIMES_S[:, 0], abs=1e-4)


def test_binary_uff(tmp_path):
    write.uff(tmp_path / "a.uff", SAMPLES / 9.80665, RATE_HZ, unit="g", binary=True)
    assert same(swaywatch.read(tmp_path / "a.uff"))


def test_tdms_groups_of_different_times_follow_each_other(tmp_path):
    write.tdms(tmp_path / "a.tdms", SAMPLES, RATE_HZ, groups=("morning", "noon"))
    recording = swaywatch.read(tmp_path / "a.tdms")
    assert same(recording, np.tile(SAMPLES, (2, 1)))
    assert recording.times_s[len(SAMPLES)] == pytest.approx(3600)


@pytest.mark.parametrize("layout", ["sensors", "by rows", "compound"])
def test_hdf5_as_people_lay_it_out(tmp_path, layout):
    (tmp_path / "other").write_bytes(bytes(8 * len(SAMPLES)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["unit"] = "m/s2"
        file.create_dataset("outside", (len(SAMPLES),), "f8", external=str(tmp_path / "other"))
        if layout == "sensors":
            file["time"], file["a/acc"], file["b/acc"] = TIMES_S[:, 0], *SAMPLES.T
            file["b/force"] = SAMPLES[:, 0]
            file["b/force"].attrs["unit"] = "lbf"
        elif layout == "by rows":
            file["dt"], file["acc"] = 1 / RATE_HZ, SAMPLES.T
        else:
            file["log"] = np.rec.fromarrays([TIMES_S[:, 0], *SAMPLES.T], names="time,ax,ay")
    recording = swaywatch.read(tmp_path / "a.h5")
    assert same(recording) and len(recording.channels) == 2
    assert recording.rate_hz == pytest.approx(RATE_HZ)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("layout", ["%.6f", "%15.6e", "%6d"])
def test_a_plain_table_is_no_instruments_file(tmp_path, encoding, layout):
    for width in (1, 5):
        np.savetxt(path := tmp_path / "a.txt", np.full((300, width), -1), layout, encoding=encoding)
        assert formats.format_of(path) is formats.text.FORMAT


def test_traces_of_roving_sensors_are_set_ups(tmp_path):
    for hour, stations in enumerate((("REF", "A"), ("REF", "B"))):
        for name in stations:
            path = tmp_path / f"{name}{hour}.mseed"
            write.miniseed(path, COUNTS[:, 0], RATE_HZ, f"CE.{name}..HNE", START_S + 3600 * hour)
    found = [{channel.name for channel in one.channels} for one in read_each(tmp_path)]
    assert found == [{"REF", "A"}, {"REF", "B"}]


def test_a_damaged_first_header_does_not_lose_its_channel_in_silence(tmp_path):
    write.slist(path := tmp_path / "a.slist", SAMPLES, RATE_HZ)
    path.write_text(path.read_text().replace("TIMESERIES", "TIME", 1))
    with pytest.raises(InputError, match="header"):
        swaywatch.read(path)


def test_gse_with_two_lines_run_together_is_refused_before_its_decoder_sees_it(tmp_path):
    write.seismic(path := tmp_path / "a.gse", "GSE2", COUNTS, RATE_HZ)
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:4], lines[4].rstrip(), *lines[5:]]))
    with pytest.raises(InputError, match="damaged"):
        swaywatch.read(path)
