import struct
import time
import tracemalloc
from threading import Event

import h5py
import numpy as np
import pymseed
import pytest
import soundfile
from scipy.io import savemat

import swaywatch
from swaywatch.errors import InputError

SAMPLES = np.random.default_rng(0).normal(0, 0.1, (60_000, 3))
T0 = 1_700_000_000


def write_mseed(path, samples, start_s=T0, codes="ENZ", mode="wb"):
    with path.open(mode) as file:
        for code, column in zip(codes, samples.T, strict=True):
            record = pymseed.MS3Record(4096, pymseed.DataEncoding.FLOAT32)
            record.sourceid, record.samprate = f"FDSN:NP_1103__H_N_{code}", 100
            record.formatversion, record.starttime = 2, round(start_s * 1e9)
            file.writelines(record.generate(column.astype("f4"), "f"))


def write_hdf5(path, samples):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["acc"], file["fs"] = samples.T, [[100.0]]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "transposed.npy": lambda path, x: np.save(path, np.ascontiguousarray(x.T, ">f4")),
    "timed.npy": lambda path, x: np.save(path, np.c_[np.arange(len(x)) / 100, x]),
    "a.mat": lambda path, x: savemat(path, {"acceleration": x, "Fs": 100, "note": "roof"}),
    "packed.mat": lambda path, x: savemat(path, {"x": x, "dt": 0.01}, do_compression=True),
    "rows.mat": lambda path, x: savemat(path, {"x": x.T, "fs": 100}, do_compression=True),
    "vectors.mat": lambda path, x: savemat(
        path, {"t": np.arange(len(x)) / 100, **dict(zip("abc", x.T, strict=True))}
    ),
    "struct.mat": lambda path, x: savemat(path, {"survey": {"data": x, "sample_rate": 100}}),
    "hdf5.mat": write_hdf5,
    "a.wav": lambda path, x: soundfile.write(path, x, 100, "FLOAT"),
    "a.mseed": write_mseed,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_samples_and_resumes_in_the_middle(tmp_path, read, name):
    WRITERS[name](tmp_path / name, SAMPLES)
    options = {"rate_hz": 100} if name.endswith("npy") and name != "timed.npy" else {}
    found = read(name, **options)
    assert np.allclose(found.samples, SAMPLES, atol=1e-6)
    assert (found.source.rate_hz, found.gaps_s, found.source.progress()) == (
        100,
        [],
        pytest.approx(1, abs=0.01),
    )
    assert max(block.end_s - block.start_s for block in found.blocks) <= 60.001
    rest = read(name, found.start_s + 480, **options)
    assert rest.start_s == pytest.approx(found.start_s + 480, abs=1e-4)
    assert np.allclose(rest.samples, SAMPLES[48_000:], atol=1e-6)


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "packed.mat", "hdf5.mat", "a.wav", "a.mseed"])
def test_a_damaged_file_is_read_in_part_or_refused(tmp_path, read, name):
    WRITERS[name](path := tmp_path / name, SAMPLES)
    whole = path.read_bytes()
    for content in (whole[:3], whole[:40], whole[:200], whole[: len(whole) // 2], b"junk" * 99):
        path.write_bytes(content)
        try:
            found = read(name, rate_hz=100)
        except InputError as error:
            assert name in str(error)
        else:
            assert np.allclose(found.samples[:, 0], SAMPLES[: len(found.samples), 0], atol=1e-6)


@pytest.mark.parametrize("name", ["a.npy", "hdf5.mat", "a.wav", "a.mseed"])
def test_memory_does_not_grow_with_length(tmp_path, name):
    peaks = []
    for copies in (3, 3, 15):  # the first run pays for imports
        WRITERS[name](tmp_path / name, np.tile(SAMPLES, (copies, 1)))
        tracemalloc.start()
        source = swaywatch.read([tmp_path / name], rate_hz=100)
        assert sum(len(block.samples) for block in source.blocks(Event())) == copies * 60_000
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("name", ["a.mat", "packed.mat", "struct.mat"])
def test_a_mat_file_that_is_read_whole_is_refused_past_its_limit(tmp_path, read, name, monkeypatch):
    WRITERS[name](tmp_path / name, np.zeros((60_000, 3)))  # 1.44 MB, which packs to almost nothing
    monkeypatch.setattr("swaywatch.io.formats.mat.MAX_LOADED_BYTES", 1_450_000)
    assert read(name).samples.shape == (60_000, 3)
    monkeypatch.setattr("swaywatch.io.formats.mat.MAX_LOADED_BYTES", 1_430_000)
    with pytest.raises(InputError, match=r"-v7\.3"):
        read(name)


@pytest.mark.parametrize(
    "content", [np.zeros((0, 3)), np.zeros((9, 9, 9)), np.array(["a"]), np.zeros(9, complex)]
)
def test_an_array_that_is_not_samples_by_channels_is_refused(tmp_path, read, content):
    np.save(tmp_path / "a.npy", content)
    with pytest.raises(InputError, match="samples by channels"):
        read("a.npy", rate_hz=100)


def test_undated_files_follow_each_other_in_name_order_and_resume(tmp_path, read):
    for day, part in zip((1, 2, 10), np.split(SAMPLES, 3), strict=True):
        np.save(tmp_path / f"day-{day}.npy", part)
    found = read("day-*.npy", rate_hz=100)
    assert np.allclose(found.samples, SAMPLES, atol=1e-6)
    assert (found.start_s, found.end_s, found.gaps_s) == (0, 600, [])
    assert np.allclose(read(".", 420, rate_hz=100).samples, SAMPLES[42_000:], atol=1e-6)
    found.source.follow(600)
    assert next(found.source.blocks(Event())).start_s == 600


def test_dated_files_keep_their_gaps_and_columns_whatever_their_order(tmp_path, read):
    for name, start_s, header in (("a", 100, "q,p"), ("b", 0, "p,q"), ("c", 110, "P,Q")):
        values = "1,2" if header.lower() == "p,q" else "2,1"
        rows = [f"{T0 + start_s + n / 10:.1f},{values}" for n in range(100)]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"time,{header}", *rows]))
    found = read("*.csv")
    assert (found.start_s, found.gaps_s, found.names) == (T0, [90], ["q", "p"])
    assert (found.samples == [2, 1]).all()


def test_files_of_another_layout_are_refused_before_any_is_read(tmp_path):
    np.save(tmp_path / "1.npy", SAMPLES)
    np.save(tmp_path / "2.npy", SAMPLES[:, :2])
    with pytest.raises(InputError, match=r"2\.npy: its 2 channels"):
        swaywatch.read([tmp_path], rate_hz=100)


def test_miniseed_files_of_one_channel_each_lie_side_by_side_with_their_gaps(tmp_path, read):
    write_mseed(tmp_path / "E.2023.318", SAMPLES[:3000, :1], codes="E")
    write_mseed(tmp_path / "E.2023.319", SAMPLES[5000:6000, :1], T0 + 50, "E")
    write_mseed(tmp_path / "N.2023.318", SAMPLES[1000:4000, 1:2], T0 + 10, "N")
    found = read(".")
    assert (found.names, found.gaps_s) == (["HNE", "HNN"], [10])
    assert np.isnan(found.samples).sum(axis=0).tolist() == [1000, 2000]
    assert np.allclose(found.samples[1000:3000], SAMPLES[1000:3000, :2], atol=1e-6)


def test_miniseed_loses_only_its_damaged_record_and_none_that_came_late(tmp_path, read):
    counts = (1e4 * SAMPLES[:4000, 0]).astype("i4")
    record = pymseed.MS3Record(512, pymseed.DataEncoding.STEIM2)
    record.sourceid, record.samprate, record.formatversion = "FDSN:NP_1__H_N_Z", 100, 2
    parts = []
    for row in range(0, 4000, 100):
        record.starttime = (T0 + row // 100) * 10**9
        parts += record.generate(counts[row : row + 100], "i")
    parts[5] = parts[5][:64].ljust(512, b"\xff")
    (tmp_path / "a.mseed").write_bytes(b"".join(parts[:10] + 40 * parts[20:] + parts[8:20]))
    found = read("a.mseed", unit="0.001 m/s^2")
    assert found.gaps_s == [1]
    assert np.allclose(found.samples[:, 0], np.delete(counts, slice(500, 600)) / 1000)


def test_a_name_may_start_with_a_tilde(tmp_path, read):
    np.save(tmp_path / "~survey.npy", SAMPLES[:100])
    assert read("~survey.npy", rate_hz=100).end_s == 1


def test_a_digiducer_wav_is_calibrated_by_its_own_chunk(tmp_path, read):
    soundfile.write(path := tmp_path / "a.wav", np.tile([0.25, 0.5], (800, 1)), 8000, "PCM_24")
    chunk = b"333D01  000001    10000013000060000260101"
    whole = path.read_bytes()
    path.write_bytes(
        whole[:36] + b"CAL1" + struct.pack("<I", len(chunk)) + chunk + b"\0" + whole[36:]
    )
    found = read(path, channels=[{"input": "A"}, {"input": "B"}])
    assert found.samples[0] == pytest.approx([2**21 / 30_000] * 2)


def test_counts_with_a_floor_need_a_calibration(tmp_path, read, caplog):
    soundfile.write(tmp_path / "a.wav", SAMPLES, 100, "PCM_16")
    assert read("a.wav").names == ["ch0", "ch1", "ch2"]
    assert "not known" in caplog.text
    with pytest.raises(InputError, match="`unit`"):
        read("a.wav", channels=[{"input": 0, "floor": 1}])


def test_speed_paces_the_blocks_and_stop_ends_the_wait(tmp_path, read):
    np.save(tmp_path / "a.npy", SAMPLES)
    began = time.monotonic()
    read("a.npy", rate_hz=100, speed=2000)
    assert time.monotonic() - began >= 0.3
    source = read("a.npy", 599.9, rate_hz=100, speed=1).source
    blocks = source.blocks(stop := Event())
    assert len(next(blocks).samples) == 25
    stop.set()
    assert list(blocks) == []


@pytest.mark.parametrize(
    ("name", "names", "rate_hz", "rows"),
    [
        ("berkeley-2018/acceleration.csv", ["BE", "BW", "4E", "4W", "RC", "RE", "RS"], 200, 8200),
        ("digiducer/Example.wav", ["A"], 8000, 170_325),
        ("shake-table/stiff-level3.csv", ["Acc_X", "Acc_Y", "Acc_Z"], 120, 12_599),
        ("raspberry-shake/datacast.txt", ["ENE", "ENN", "ENZ"], 100, 11_000),
    ],
)
def test_a_real_recording_opens_as_it_is(shared_data, read, name, names, rate_hz, rows):
    found = read(shared_data / name)
    assert (found.names, len(found.samples), found.gaps_s) == (names, rows, [])
    assert found.source.rate_hz == pytest.approx(rate_hz, rel=1e-4)


def test_a_shakes_datagrams_and_miniseed_agree(shared_data, read):
    text, seed = (
        read(shared_data / "raspberry-shake" / name) for name in ("datacast.txt", "rs4d.mseed")
    )
    assert text.start_s == pytest.approx(seed.start_s, abs=1e-3)
    assert np.array_equal(text.samples, seed.samples[:11_000])
    assert text.samples[:, 2].mean() == pytest.approx(9.81, rel=0.06)
