import subprocess
import sys
import time
from datetime import UTC, datetime
from threading import Event

import numpy as np
import pytest
from click.testing import CliRunner

from swaywatch import config, read
from swaywatch.cli import swaywatch
from swaywatch.errors import InputError
from swaywatch.sources.base import Context
from swaywatch.sources.registry import open_sources
from swaywatch_sim.building import SHIPPED, load_building
from swaywatch_sim.source import SimSource


def source(tmp_path, **options):
    return SimSource({"rate_hz": 50, "speed": 0} | options, Context(tmp_path, "node.yaml"))


def samples(blocks):
    return np.vstack([block.samples for block in blocks])


def simulate(*arguments):
    return CliRunner().invoke(swaywatch, ["simulate", *map(str, arguments)])


@pytest.mark.parametrize("suffix", ["npy", "csv"])
def test_simulated_files_read_back_as_the_sim_source(tmp_path, suffix):
    out = tmp_path / "out"
    arguments = [
        "--minutes",
        "2",
        "--rate",
        "50",
        "--seed",
        "3",
        "--temperature",
        "--damage",
        "D5",
        "--format",
    ]
    assert simulate("g5", "--out", out, *arguments, suffix).exit_code == 0
    [files] = open_sources(config.load(out / "node.yaml"))
    damage = [{"type": "damage", "at_minute": 1, "scenario": "D5"}]
    direct = source(tmp_path, minutes=2, seed=3, temperature=True, events=damage)
    assert files.channels == direct.channels
    assert np.allclose(samples(files.blocks(Event())), samples(direct.blocks(Event())), atol=1e-7)


def test_a_simulated_table_states_its_units(tmp_path):
    simulate("--minutes", 1, "--rate", 50, "--temperature", "--format", "csv", "--out", tmp_path)
    recording = read(tmp_path / "hour-0000.csv")
    assert (recording.channels[0].name, list(recording.unknown)) == ("X2", [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.yaml", "no such building"),
        ("--damage D9", "use one of D0, D1"),
        ("--damage other/D1", "storey, member"),
        ("--damage D1 --damage-at 500", "less than 120"),
        ("--noise-percent 5", "conditions: lab"),
        ("--noise-ug nan", "noise_ug"),
        ("--rate 5", "rate_hz"),
        ("--seed -1", "seed"),
    ],
)
def test_simulate_refuses_bad_options_and_writes_nothing(tmp_path, arguments, message):
    result = simulate("--out", tmp_path / "out", *arguments.split())
    assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("story", "message"),
    [
        ("minutes: 600000", "at most 527040 minutes"),
        ("events: [{type: earthquake, minutes: 2}]", "as `seconds`"),
    ],
)
def test_simulate_refuses_a_story_that_it_could_not_tell(tmp_path, story, message):
    (tmp_path / "story.yaml").write_text(story)
    result = simulate("--out", tmp_path / "out", "--story", tmp_path / "story.yaml")
    assert result.exit_code == 2 and message in result.output


def test_opensees_leaves_nothing_on_the_terminal():
    pytest.importorskip("openseespy")
    script = "from swaywatch_sim.opensees import load_opensees; load_opensees()"
    assert subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT) == b""


def test_simulate_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "node.yaml").write_text("mine")
    assert simulate("--out", tmp_path).exit_code == 2
    assert (tmp_path / "node.yaml").read_text() == "mine"


def test_simulate_without_a_folder_prints_the_modes():
    assert "1.486" in simulate().output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("X6, floor: 6", "X6, floor: 7", r"sensors\[3\].floor is 7; use 0"),
        ("name: X3", "name: X2", "X2 is used 2 times"),
        ("[-7.5, -7.5]", "[15, 15]", "middle of the plan"),
        ("x_mm: 400", "x_mm: 0.4", r"columns\[0\].x_mm"),
        ("y_mm: 400}", "y_mm: 400, storeys: [1, 2]}", "storey 3 has no section"),
        ("name: g5", "name: Torre Sur", "with only A-Z"),
        ("slab_mm", "slab_m", "slab_mm"),
        ("part: columns, storeys: [1]", "part: columns, storeys: [9]", "D4.*names 9"),
        ("part: columns", "part: infill", "has no infill"),
        ("    D0: []\n", "", "start with the healthy one"),
    ],
)
def test_a_faulty_description_names_the_place_and_the_fix(tmp_path, old, new, message):
    path = tmp_path / "mine.yaml"
    path.write_text((SHIPPED / "g5.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        load_building(path)


def test_the_source_names_an_event_on_an_unknown_channel(tmp_path):
    with pytest.raises(InputError, match=r"node.yaml: events\[0\].*'X9'"):
        source(tmp_path, events=[{"type": "dead_sensor", "channel": "X9"}])


def test_the_source_resumes_within_a_minute_with_the_same_samples(tmp_path):
    whole = samples(source(tmp_path, minutes=6).blocks(Event()))
    blocks = list(source(tmp_path, minutes=6).blocks(Event(), resume_s=270))
    assert blocks[0].start_s == 270
    assert np.allclose(samples(blocks), whole[270 * 50 :], atol=1e-6)


def test_the_source_keeps_to_its_speed(tmp_path):
    began = time.monotonic()
    assert len(samples(source(tmp_path, minutes=1, speed=200).blocks(Event()))) == 3000
    assert time.monotonic() - began >= 0.29


def test_a_source_that_catches_up_never_runs_ahead_of_the_clock(tmp_path):
    now = time.time()
    start = datetime.fromtimestamp(now - 90, UTC).isoformat()
    for block in source(tmp_path, start=start, catch_up=True).blocks(Event()):
        assert block.end_s <= time.time() + 0.01
        if block.end_s > now + 0.3:
            break


def described(tmp_path, heights=(3, 3, 3, 3), bay=5, column=400, beam=(250, 450)):
    (tmp_path / "own.yaml").write_text(
        f"{{name: own, bays_x_m: [{bay}], bays_y_m: [{bay}], storey_heights_m: {list(heights)}, "
        f"columns: [{{x_mm: {column}, y_mm: {column}}}], slab_mm: 125, "
        f"beams: [{{width_mm: {beam[0]}, depth_mm: {beam[1]}}}], "
        "sensors: [{name: X, floor: 1, direction: x}]}"
    )
    return tmp_path / "own.yaml"


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ({"column": 40}, "in mm"),
        ({"beam": (25, 45), "column": 300}, "in mm"),
        ({"bay": 20}, "in metres"),
        ({"heights": (10, 10), "column": 300}, "in metres"),
        ({"heights": (12, 10, 10, 10)}, "not feet"),
        ({"heights": (4, 7, 10)}, "[4, 3, 3]"),
    ],
)
def test_a_description_in_other_units_is_refused(tmp_path, slip, advice):
    pytest.importorskip("openseespy")
    result = simulate(described(tmp_path, **slip), "--out", tmp_path / "out")
    assert result.exit_code == 2 and advice in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("sizes", [{"column": 230}, {"heights": (9,)}, {"heights": (8, 4, 4)}])
def test_a_slender_building_is_accepted_and_its_period_printed(tmp_path, sizes):
    pytest.importorskip("openseespy")
    result = simulate(described(tmp_path, **sizes))
    _, hz, period_s, *_ = result.output.splitlines()[3].split()
    assert float(hz) * float(period_s) == pytest.approx(1, abs=0.01)
