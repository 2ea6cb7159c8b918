import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from swaywatch import models
from swaywatch.io.source import FileSource
from swaywatch.runtime import pipeline
from testkit.broker import Broker, Certificates, wait_for
from testkit.running import CHANNELS, Home, Manager, record


def story(messages):
    return [name for name, _ in groupby(message["state"] for message in messages)]


def run_to_the_end(home, heard):
    before = heard.texts("status").count("offline")
    home.cli("run")
    heard.wait(lambda: heard.texts("status").count("offline") > before)


def test_a_subscriber_sees_learning_normal_and_alarm_with_the_right_class(tmp_path, broker):
    damage = {"type": "damage", "at_minute": 70, "scenario": "D5"}
    source = {"type": "sim", "seed": 11, "noise_ug": 2, "speed": 0, "minutes": 110}
    source |= {"events": [damage], "temperature": True}
    home = Home(
        tmp_path, broker.url, sources=[source], model="builtin:g5", baseline={"minutes": 40}
    )
    with broker.subscribe() as heard, home.process() as process:
        assert process.wait() == 0, home.log
        heard.wait(lambda: heard.texts("status") == ["online", "offline"])
    states, alerts = heard.json("state"), heard.json("alert")
    assert [message["seq"] for message in states] == list(range(1, 111))
    assert [name for name in story(states) if name != "watch"] == ["learning", "normal", "alarm"]
    assert (states[65]["state"], states[65]["damage"]["class"]) == ("normal", "D0")
    assert states[-1]["damage"]["class"] == "D5"
    assert [(alert["state"], alert["seq"]) for alert in alerts] == [("alarm", 1)]
    assert len(heard.texts("state")[65]) < 1500


def test_a_restart_holds_the_alarm_and_resumes_the_recording(in_alarm, broker):
    before = in_alarm.status()
    in_alarm.add_day((5, 1.0))
    in_alarm.configure(mqtt={"url": broker.url}, source={"channels": CHANNELS[::-1]})
    with broker.subscribe() as heard:
        run_to_the_end(in_alarm, heard)
        run_to_the_end(in_alarm, heard)
    states = heard.json("state", "history", "alert")
    assert [(m["seq"], m["state"]) for m in states] == [(seq, "alarm") for seq in range(76, 81)]
    assert states[0]["time"] == "1970-01-01T01:16:00Z"
    for kept in ("stream", "baseline", "since"):
        assert states[-1][kept] == before[kept]


def test_another_undated_recording_follows_on_instead_of_being_skipped(in_alarm):
    record(in_alarm.folder / "other.npy", (3, 0.92), seed=9)
    in_alarm.configure(source={"path": "other.npy"})
    in_alarm.cli("run")
    in_alarm.cli("run")
    assert (in_alarm.status()["seq"], in_alarm.status()["time"]) == (78, "1970-01-01T01:18:00Z")


def test_another_site_is_refused_this_building_s_baseline(in_alarm):
    in_alarm.configure(site="elsewhere")
    assert "baseline of the site s" in in_alarm.cli("run", code=2).stderr


def listening_sockets(pid):
    own = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir()}
    for table, listens in (("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")):
        path = Path(f"/proc/{pid}/net/{table}")
        rows = [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []
        yield from (row[1] for row in rows if row[3] == listens and f"socket:[{row[9]}]" in own)


def test_the_daemon_tells_systemd_listens_nowhere_and_ends_cleanly_on_sigterm(tmp_path):
    authority = Certificates(tmp_path)
    (tmp_path / "secret").write_text("hunter2\n")
    login = {"username": "pi", "password_file": str(tmp_path / "secret")}
    tls = (authority.ca, *authority.issue("broker"))
    with (
        Broker(tmp_path, "log_type subscribe", users={"pi": "hunter2"}, tls=tls) as broker,
        broker.subscribe(username="pi", password_file=tmp_path / "secret") as heard,
        Manager() as manager,
    ):
        mqtt = {"url": broker.url, "ca_file": str(authority.ca), **login}
        home = Home(tmp_path, mqtt=mqtt, source={"speed": 60})
        home.add_day((200, 1.0))
        with home.process(NOTIFY_SOCKET=manager.address, WATCHDOG_USEC="1000000") as process:
            wait_for(lambda: any(text.startswith("STATUS=learning") for text in manager.heard()))
            wait_for(lambda: manager.heard().count("WATCHDOG=1") > 1 and heard.json("state"))
            assert not list(listening_sockets(process.pid))
            assert "scipy" not in Path(f"/proc/{process.pid}/maps").read_text().replace(
                "libscipy", ""
            )
            assert "already running" in home.cli("run", code=2).stderr
            manager.heard()
            process.terminate()
            assert process.wait() == 0
        heard.wait(lambda: heard.texts("status") == ["online", "offline"])
        assert (manager.heard()[0], manager.heard()[-1]) == ("READY=1", "STOPPING=1")
    assert (home.status()["waiting"], home.status()["seq"]) == (0, heard.json("state")[-1]["seq"])
    filters = [line.split()[-1] for line in broker.log.splitlines() if "swaywatch.s.n" in line]
    assert filters == [f"swaywatch/s/n/{leaf}" for leaf in ("state", "status", "echo")]
    assert "hunter2" not in home.log + str(heard.received)


def test_the_last_will_says_offline_when_the_node_is_killed(tmp_path, broker):
    home = Home(tmp_path, broker.url, source={"speed": 1})
    home.add_day((3, 1.0))
    with broker.subscribe() as heard, home.process() as process:
        heard.wait(lambda: heard.texts("status"))
        process.send_signal(signal.SIGKILL)
        heard.wait(lambda: heard.texts("status") == ["online", "offline"])


def test_a_frozen_pipeline_starves_the_watchdog(tmp_path, broker, monkeypatch):
    frozen, thaw = threading.Event(), threading.Event()
    monkeypatch.setattr(pipeline, "db4_energies", lambda _: frozen.set() or (thaw.wait() and None))
    home = Home(tmp_path, broker.url, source={"speed": 120})
    home.add_day((100, 1.0))
    with Manager() as manager:
        monkeypatch.setenv("NOTIFY_SOCKET", manager.address)
        monkeypatch.setenv("WATCHDOG_USEC", "100000")
        with home.running():
            wait_for(lambda: manager.heard() and frozen.is_set())
            pings = manager.heard().count("WATCHDOG=1")
            thaw.wait(0.5)
            starved = manager.heard().count("WATCHDOG=1") == pings
            thaw.set()
            wait_for(lambda: manager.heard().count("WATCHDOG=1") > pings)
    assert starved


def test_a_clock_that_is_days_behind_is_named(tmp_path, monkeypatch):
    home = Home(tmp_path)
    home.add_day((2, 1.0))
    real = pipeline.Acquisition

    def as_recorded(sources, **options):
        monkeypatch.setattr(FileSource, "live", False)
        return real(sources, **options)

    monkeypatch.setattr(FileSource, "live", True)
    monkeypatch.setattr(pipeline, "Acquisition", as_recorded)
    monkeypatch.setattr(pipeline, "time", type("Clock", (), {"time": lambda: -3 * 86400}))
    home.cli("run")
    assert not home.status()["clock_ok"]
    assert "The clock is behind" in home.status()["problems"][0]


def test_a_corrupt_database_is_reported_while_the_alarm_holds(in_alarm, broker):
    (in_alarm.state_dir / "node.db").write_bytes(b"garbage" * 1000)
    in_alarm.configure(mqtt={"url": broker.url})
    in_alarm.add_day((1, 0.92))
    with broker.subscribe() as heard:
        run_to_the_end(in_alarm, heard)
    (message,) = heard.json("state", "history", "alert")
    assert (message["seq"], message["state"]) == (76, "alarm")
    assert "corrupt" in message["problems"][0]


def test_a_node_that_lost_both_copies_of_its_state_alerts_and_keeps_the_files(in_alarm, broker):
    for path in [in_alarm.state_dir / "node.db", *in_alarm.state_dir.glob("spare/*")]:
        path.write_bytes(np.random.default_rng(0).bytes(5000))
    in_alarm.configure(mqtt={"url": broker.url})
    with broker.subscribe() as heard:
        run_to_the_end(in_alarm, heard)
    assert heard.json("alert")[0]["reason_code"] == "state_lost"
    assert all("corrupt" in message["problems"][0] for message in heard.json("state"))
    assert list(in_alarm.state_dir.glob("damaged-*/node.db"))


def test_an_alarm_outlasts_the_loss_of_its_baseline_until_a_rebaseline(in_alarm):
    before = in_alarm.status()
    shutil.rmtree(in_alarm.state_dir / "spare")
    with closing(sqlite3.connect(in_alarm.state_dir / "node.db")) as db, db:
        db.execute("UPDATE parts SET data = 'garbage'")
    in_alarm.cli("ack")
    record(in_alarm.folder / "day-1.npy", (20, 0.92))  # enough to learn the damaged building
    in_alarm.cli("run")
    after = in_alarm.status()
    assert (after["state"], after["since"]) == ("alarm", before["since"])
    assert (after["reason_code"], len(after["alarms"])) == ("frequency_drop", 1)
    assert ",normal," not in in_alarm.cli("export").stdout.partition(",alarm,")[2]
    in_alarm.cli("rebaseline")
    assert in_alarm.status()["state"] == "learning"


@pytest.fixture
def modelled(tmp_path, broker):
    """A node of the benchmark building, with its model in a file."""
    models.save(models.load("builtin:g5"), tmp_path / "own.swm")
    source = {"type": "sim", "seed": 11, "noise_ug": 2, "rate_hz": 50, "speed": 0, "minutes": 25}
    home = Home(tmp_path, broker.url, sources=[source], model="own.swm")
    home.cli("run")
    return home


def test_a_new_model_is_taken_up_and_a_broken_one_is_not(modelled, broker):
    path, baseline = modelled.folder / "own.swm", modelled.status()["baseline"]
    model = models.load(path)
    retrained = replace(model, manifest=structs.replace(model.manifest, name="retrained"))
    modelled.configure(source={"speed": 600, "minutes": 10_000})

    def latest(wanted):
        heard.wait(lambda: heard.json("state") and wanted(heard.json("state")[-1]))
        return heard.json("state")[-1]

    with broker.subscribe() as heard:
        with modelled.running():
            latest(lambda message: message["seq"] > 25)
            models.save(retrained, path)
            latest(lambda message: message["model"]["name"] == "retrained")
            os.truncate(path, 1000)
            latest(lambda message: "was refused" in str(message["problems"]))
        seq = modelled.status()["seq"]
        with modelled.running():
            message = latest(lambda message: message["seq"] > seq)
    assert (message["model"]["name"], message["baseline"]) == ("retrained", baseline)
    assert "was refused" in message["problems"][0]


def test_a_broken_model_is_refused_at_the_first_start(tmp_path):
    (tmp_path / "own.swm").write_text("not a model")
    home = Home(tmp_path, model="own.swm")
    home.add_day((1, 1.0))
    assert "own.swm" in home.cli("run", code=2).stderr
