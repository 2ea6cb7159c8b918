import ast
import json
import subprocess
import sys
import tracemalloc

import msgspec
import numpy as np
import pytest

import swaywatch
from swaywatch import InputError
from testkit.needs import ROOT
from testkit.running import cli
from testkit.structures import ambient

SAMPLES = ambient([1.5, 4.6], 300, rate_hz=25, channels=2).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "a.npy", SAMPLES)
    return tmp_path / "a.npy"


def test_importing_the_package_loads_nothing_else():
    code = "import sys, swaywatch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith(("swaywatch.", "numpy", "msgspec"))] == []


def test_every_public_name_loads_and_is_typed_and_in_the_manual():
    tree = ast.parse((ROOT / "edge" / "swaywatch" / "__init__.py").read_text())
    typed = {
        name.asname
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("swaywatch")
        for name in node.names
    }
    assert typed == set(dir(swaywatch))
    manual = (ROOT / "docs" / "python.md").read_text()
    assert [n for n in typed if not (getattr(swaywatch, n) and f"`{n}" in manual)] == []


def test_the_example_script_finds_the_modes_and_their_change(tmp_path):
    script = ROOT / "docs" / "examples" / "survey.py"
    lines = subprocess.check_output([sys.executable, script, tmp_path], text=True).splitlines()
    assert [line[:6] for line in lines[:2]] == ["2.0 Hz", "6.0 Hz"]
    assert lines[2] == "changed ['-10%', '-8%']"
    assert "'normal'" in lines[3]
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_a_recording_has_its_samples_in_si_units_and_shows_a_gap_in_its_times(tmp_path):
    times_s = np.r_[np.arange(100), np.arange(300, 400)] / 10
    rows = [f"{1_700_000_000 + t:.1f},{n % 2},68" for n, t in enumerate(times_s)]
    (tmp_path / "a.csv").write_text("\n".join(["time,roof (g),air (degF)", *rows]))
    recording = swaywatch.read(str(tmp_path / "a.csv"))
    assert (recording.rate_hz, recording.start_s) == (10, 1_700_000_000)
    assert [one.kind for one in recording.channels] == ["acceleration", "temperature"]
    np.testing.assert_allclose(recording.samples[:2], [[0, 20], [9.80665, 20]], rtol=1e-6)
    np.testing.assert_allclose(recording.times_s, times_s, atol=1e-4)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (SAMPLES, SAMPLES),
        (SAMPLES.T, SAMPLES),
        (SAMPLES.tolist(), SAMPLES),
        (SAMPLES[:, 0], SAMPLES[:, :1]),
        # In a file, the first column would pass for the time.
        (np.arange(24).reshape(-1, 3), np.arange(24).reshape(-1, 3)),
    ],
)
def test_an_array_is_read_as_it_stands(given, expected):
    np.testing.assert_array_equal(swaywatch.read(given, rate_hz=np.int64(25)).samples, expected)


def test_a_recording_is_read_again_with_new_options_and_keeps_its_rate():
    first = swaywatch.read(SAMPLES, rate_hz=25, unit="g")
    assert swaywatch.read(first, rate_hz=99) is first
    again = swaywatch.read(first, channels=[{"input": 1, "floor": 3, "direction": "-x"}, "ch0"])
    assert (again.rate_hz, again.channels[0].floor) == (25, 3)
    np.testing.assert_allclose(again.samples, SAMPLES[:, ::-1] * [-9.80665, 9.80665], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: swaywatch.modes(SAMPLES), "rate_hz"),
        (lambda: swaywatch.modes(SAMPLES, rate_hz=float("nan")), "rate_hz"),
        (lambda: swaywatch.read(SAMPLES, rate_hz="fast"), "rate_hz"),
        (lambda: swaywatch.read([], rate_hz=25), "shape"),
        (lambda: swaywatch.read([[1, 2], [3]], rate_hz=25), "samples by channels"),
        (lambda: swaywatch.read(SAMPLES * 1j, rate_hz=25), "complex"),
        (lambda: swaywatch.read(np.zeros((9, 9, 9)), rate_hz=25), "shape"),
        (lambda: swaywatch.read(SAMPLES, rate_hz=25, unit="furlongs"), "furlongs"),
        (lambda: swaywatch.read(SAMPLES, rate_hz=25, channels=[{"flor": 1}]), "floor"),
        (lambda: swaywatch.compare(SAMPLES, SAMPLES, rate_hz=25, weather=3), "ratio"),
        (lambda: swaywatch.replay("no-such-file.csv"), "no file"),
        (lambda: swaywatch.replay(SAMPLES, rate_hz=25, baseline_minutes=0), "minutes"),
        (lambda: swaywatch.replay(), "Nothing to replay"),
    ],
)
def test_bad_input_is_refused_at_the_call_with_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_path_an_array_a_recording_and_the_command_give_the_same_modes(path):
    printed = json.loads(cli("modes", path, "--rate", 25, "--json").stdout)
    assert [one["frequency_hz"] for one in printed["modes"]] == pytest.approx([1.5, 4.6], rel=0.02)
    for given in path, [str(path)], SAMPLES, swaywatch.read(path, rate_hz=25):
        assert swaywatch.modes(given, rate_hz=25).to_dict() == printed
    assert swaywatch.modes(SAMPLES, rate_hz=25, channels=np.array([1])).channels == ("ch1",)


def test_a_path_an_array_a_recording_and_the_command_give_the_same_messages(path, tmp_path):
    printed = cli("replay", path, "--rate", 25, "--baseline-minutes", 2, "--json").stdout
    expected = [json.loads(line)["state"] for line in printed.splitlines()]
    assert len(expected) == 5
    recording = swaywatch.read(SAMPLES, rate_hz=25)
    for given in path, SAMPLES, recording:
        messages = swaywatch.replay(given, rate_hz=25, baseline_minutes=2)
        assert [msgspec.to_builtins(one)["state"] for one in messages] == expected
    # With a state folder, it follows on in time. The caller's recording is left as it was.
    for last_minute in 5, 10:
        *_, last = swaywatch.replay(recording, state_dir=tmp_path / "state")
        assert last.time.minute == last_minute
    assert next(recording.blocks()).start_s == 0


def test_the_modes_of_a_longer_file_take_no_more_memory(path):
    peaks = []
    for rows in (10_000, 100_000, 1_000_000):  # the first run pays for imports
        np.save(path, np.random.default_rng(0).normal(size=(rows, 2)))
        tracemalloc.start()
        assert swaywatch.modes(path, rate_hz=25).seconds == pytest.approx(rows / 25)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_the_plot_of_a_long_recording_keeps_a_single_peak(tmp_path):
    samples = np.zeros(500_000)
    samples[123_456] = 3
    figure = swaywatch.read(samples, rate_hz=100).plot(tmp_path / "a.svg")
    times_s, values = figure.axes[0].lines[0].get_data()
    assert len(values) < 100_000
    assert (values.max(), times_s[values.argmax()]) == (3, pytest.approx(1234.56, abs=2))


def test_results_without_modes_still_draw_on_a_pyplot_figure(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    from matplotlib import pyplot

    comparison = swaywatch.compare(np.zeros(2000), np.zeros(2000), rate_hz=25)
    assert comparison.verdict == "unknown"
    for result in comparison, comparison.surveys[0]:
        assert result.plot() is pyplot.gcf()
        pyplot.close()
