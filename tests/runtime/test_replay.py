import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import soxr

from swaywatch import config
from swaywatch.cli.watch import Lines
from swaywatch.runtime import compose
from swaywatch.sources.registry import open_sources
from testkit.broker import free_port, wait_for
from testkit.running import RATE_HZ, Home, cli, json_lines, record


def replay(*arguments, rate=RATE_HZ, **options):
    return cli("replay", "--rate", rate, "--baseline-minutes", 15, *arguments, **options)


def states(*arguments, **options):
    return [message["state"] for message in json_lines(replay("--json", *arguments, **options))]


def test_palisaden_is_quiet_and_alarms_when_its_last_25_minutes_are_slowed(shared_data, tmp_path):
    path = shared_data / "palisaden" / "palisaden-45min.npy"
    healthy = states(path, rate=100)
    assert (len(healthy), healthy[0], healthy[-1]) == (45, "learning", "normal")
    assert "alarm" not in healthy
    samples = np.load(path).astype(np.float32)
    slowed = soxr.resample(samples[120_000:], 96, 100)
    np.save(tmp_path / "slowed.npy", np.concatenate([samples[:120_000], slowed]))
    assert states(tmp_path / "slowed.npy", rate=100)[-1] == "alarm"


def test_replay_gives_what_run_gave_and_leaves_the_node_alone(in_alarm):
    in_alarm.configure(mqtt={"url": f"mqtt://127.0.0.1:{free_port()}"}, source={"speed": 1})
    before = (in_alarm.state_dir / "node.db").read_bytes()
    last, live = json_lines(in_alarm.cli("replay", "--json"))[-1], in_alarm.status()
    assert last | {"stream": live["stream"]} == {name: live[name] for name in last}
    for how in (("-c", in_alarm.path), (in_alarm.folder / "day-1.npy",)):
        assert "live node" in replay(*how, "--state-dir", in_alarm.state_dir, code=2).stderr
    assert (in_alarm.state_dir / "node.db").read_bytes() == before


def test_replay_with_a_state_dir_carries_on(tmp_path):
    first = record(tmp_path / "a.npy", (45, 1.0))
    second = record(tmp_path / "b.npy", (30, 0.92), seed=1)
    whole = json_lines(replay("--json", first, second))
    halves = [
        json_lines(replay("--json", f, "--state-dir", tmp_path / "s")) for f in (first, second)
    ]
    told = [[(m["seq"], m["time"], m["state"]) for m in run] for run in (whole, *halves)]
    assert told[0] == told[1] + told[2]
    assert whole[-1]["state"] == "alarm"


def test_a_short_file_after_an_earlier_replay_is_unknown(tmp_path):
    whole = record(tmp_path / "a.npy", (20, 1.0))
    np.save(tmp_path / "b.npy", np.load(whole)[:500])
    assert states(whole, "--state-dir", tmp_path / "s")[-1] == "normal"
    assert states(tmp_path / "b.npy", "--state-dir", tmp_path / "s") == ["unknown"]


def test_drift_is_null_without_a_building(shared_data):
    path = shared_data / "berkeley-2018" / "acceleration.csv"
    events = [m for m in json_lines(cli("replay", "--json", path)) if m["type"] == "event"]
    assert [(m["event"], m["drifts"]) for m in events] == [("start", None), ("end", None)]


def test_replay_without_json_tells_the_story(in_alarm):
    lines = replay(in_alarm.folder / "day-1.npy").stdout.splitlines()
    assert lines[0].startswith("1970-01-01 00:01:00  learning")
    assert "Verdict     alarm" in lines


def test_replay_of_files_uses_a_configuration_s_channels(in_alarm):
    other = record(in_alarm.folder / "other.npy", (2, 1.0))
    messages = json_lines(in_alarm.cli("replay", other, "--json"))
    assert [message["layout"]["sensors"] for message in messages] == [{"X": 6, "Y": 6}] * 2


@pytest.mark.parametrize("flaw", ["short", "nan", "dead", "noise"])
def test_replay_of_unusable_data_is_never_normal(tmp_path, flaw):
    samples, minute = np.load(record(tmp_path / "a.npy", (22, 1.0))), 60 * RATE_HZ
    if flaw == "short":
        samples = samples[: minute // 2]
    elif flaw == "nan":
        samples[-minute // 2 :, 0] = np.nan
    elif flaw == "dead":
        samples[-minute:, 1] = 0
    else:
        samples = np.random.default_rng(0).normal(0, 1e-3, samples.shape)
    np.save(tmp_path / "a.npy", samples)
    result = replay("--json", tmp_path / "a.npy")
    assert json_lines(result)[-1]["state"] == "unknown"
    assert (json_lines(result)[-1]["reason_code"] == "too_short") == (flaw == "short")
    assert "NaN" not in result.stdout.replace("(NaN)", "")


def test_replay_refuses_a_live_sensor_and_no_input(tmp_path):
    home = Home(tmp_path, sources=[{"type": "adxl355"}])
    assert "cannot be replayed" in home.cli("replay", code=2).stderr
    assert "Name some recordings" in cli("replay", code=2).stderr


def test_figures_are_rounded_and_never_nan():
    assert compose.rounded((np.float32(1.20149), np.int64(3), 1.234567e-7)) == (1.201, 3, 1.235e-7)
    assert [compose.rounded(value) for value in (np.nan, np.inf, (1.0, np.nan))] == [None] * 3


@pytest.mark.parametrize("source", ["adxl355", "file", "sim"])
def test_init_writes_a_configuration_that_loads_and_overwrites_nothing(tmp_path, source):
    path = tmp_path / "node.yaml"
    record(tmp_path / "day-1.npy", (1, 1.0))
    cli("init", path, "--site", "no", "--source", source)
    assert (config.load(path).site, len(open_sources(config.load(path)))) == ("no", 1)
    path.write_text(
        path.read_text().replace("# channels:", "channels:").replace("#   - {", "  - {")
    )
    assert open_sources(config.load(path))[0].channels
    assert "already exists" in cli("init", path, code=2).stderr


STATE = {
    "time": "2026-03-01T10:15:00Z",
    "stream": "a",
    "seq": 1,
    "state": "alarm",
    "reason": "Why.",
}


def test_watch_prints_what_it_hears_once_and_survives_garbage(tmp_path, broker):
    command = [sys.executable, "-m", "swaywatch", "watch", "--broker", broker.url]
    broker.publish("swaywatch/s/n/state", json.dumps(STATE), retain=True)
    out = tmp_path / "out"
    with out.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            wait_for(out.read_text)
            for payload in (json.dumps(STATE), b"\xff{", "[" * 100_000, "{}"):
                broker.publish("swaywatch/s/n/state", payload)
            hostile = STATE | {"cause": "change", "reason": "\x1b[2J\nfake"}
            broker.publish("swaywatch/s/n/alert", json.dumps(hostile))
            wait_for(lambda: "ALERT" in out.read_text())
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert out.read_text().splitlines() == [
        "2026-03-01 10:15:00  s/n  alarm     Why.",
        "2026-03-01 10:15:00  s/n  alarm     ALERT (change):  [2J fake",
    ]


def test_watch_with_changes_leaves_out_a_state_that_is_as_it_was():
    lines = Lines(changes=True, as_json=False)
    payloads = [STATE, STATE | {"seq": 2}, STATE | {"seq": 3, "acknowledged": True}]
    shown = [lines.of("swaywatch/s/n/state", json.dumps(payload).encode()) for payload in payloads]
    assert [line is not None for line in shown] == [True, False, True]


def test_watch_names_a_broker_that_is_not_there():
    refusal = cli("watch", "--broker", f"mqtt://127.0.0.1:{free_port()}", code=2).stderr
    assert "Check that it runs, the --broker" in refusal
