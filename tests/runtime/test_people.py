import csv
import io
import os
import zipfile
from contextlib import contextmanager, nullcontext

import msgspec
import pytest

from swaywatch.runtime.commands.ack import Acknowledge
from swaywatch.spreadsheet import cell
from testkit.broker import Broker, free_port, wait_for
from testkit.running import Home, cli


@contextmanager
def started(home):
    """Running, but too slowly for a window to end."""
    home.add_day((3, 0.92))
    home.configure(source={"speed": 0.5})
    with home.running():
        wait_for(lambda: home.status()["running"])
        yield
    home.configure(source={"speed": 0})


either_way = pytest.mark.parametrize("way", [started, nullcontext], ids=["running", "stopped"])


def exported(home, *options):
    return list(csv.DictReader(io.StringIO(home.cli("export", *options).stdout)))


@either_way
def test_ack_then_rebaseline_are_published_and_recorded(in_alarm, broker, way):
    before = in_alarm.status()
    in_alarm.configure(mqtt={"url": broker.url})
    with broker.subscribe() as heard, way(in_alarm):
        assert "nobody has acknowledged" in in_alarm.cli("rebaseline", code=2).stderr
        in_alarm.cli("ack", "--who", "caretaker", "--note", "cracks in storey 1")
        status = in_alarm.cli("status").stdout
        in_alarm.cli("rebaseline", "--note", "repaired")
        assert "no alarm" in in_alarm.cli("ack", code=2).stderr
        heard.wait(lambda: heard.json("alert"))
    assert "acknowledged" in status
    assert "ack by caretaker: cracks in storey 1" in status
    acknowledged, learning = heard.json("state")
    assert (acknowledged["state"], acknowledged["acknowledged"]) == ("alarm", True)
    assert (acknowledged["seq"], acknowledged["modes"]) == (76, before["modes"])
    assert acknowledged["operator"]["who"] == "caretaker"
    assert (learning["state"], learning["seq"]) == ("learning", 77)
    assert [(a["previous"], a["cause"]) for a in heard.json("alert")] == [("alarm", "operator")]
    actions = exported(in_alarm, "--type", "action")
    assert [(row["action"], row["note"], row["kept_baseline"]) for row in actions] == [
        ("ack", "cracks in storey 1", ""),
        ("rebaseline", "repaired", before["baseline"]["id"]),
    ]


def test_ack_never_makes_a_changed_building_normal(in_alarm):
    in_alarm.cli("ack")
    in_alarm.add_day((40, 0.92))
    in_alarm.cli("run")
    assert {(row["state"], row["acknowledged"]) for row in exported(in_alarm)[75:]} == {
        ("alarm", "true")
    }


def test_rebaseline_back_to_a_kept_baseline_brings_its_alarm_back(in_alarm):
    first = in_alarm.status()["baseline"]["id"]
    in_alarm.cli("ack")
    in_alarm.cli("rebaseline")
    in_alarm.add_day((20, 0.92))
    in_alarm.cli("run")
    assert in_alarm.status()["state"] == "normal"
    assert "No baseline nope" in in_alarm.cli("rebaseline", "--back-to", "nope", code=2).stderr
    in_alarm.cli("rebaseline", "--back-to", first)
    assert in_alarm.status()["state"] == "alarm"
    in_alarm.add_day((20, 0.92))
    in_alarm.cli("run")
    assert (in_alarm.status()["state"], in_alarm.status()["baseline"]["id"]) == ("alarm", first)


def test_a_kept_baseline_is_unknown_until_compared_and_its_normal_starts_anew(tmp_path):
    home = Home(tmp_path)
    home.add_day((20, 1.0))
    home.cli("run")
    first = home.status()["baseline"]
    home.cli("rebaseline")
    home.cli("rebaseline", "--back-to", first["id"])
    assert (home.status()["state"], home.status()["baseline"]) == ("unknown", first)
    assert "the state is unknown" in home.cli("ack", code=2).stderr
    home.add_day((1, 1.0))
    home.cli("run")
    assert (home.status()["state"], home.status()["since"]) == ("normal", "1970-01-01T00:21:00Z")


@either_way
def test_rebaseline_of_one_channel_keeps_the_alarm(in_alarm, way):
    with way(in_alarm):
        assert "X, Y" in in_alarm.cli("rebaseline", "--channel", "Z", code=2).stderr
        in_alarm.cli("rebaseline", "--channel", "X")
    status = in_alarm.status()
    assert (status["state"], status["acknowledged"]) == ("alarm", False)
    assert [action["detail"] for action in status["actions"]] == ["X"]


def test_an_abandoned_request_is_never_carried_out(in_alarm):
    forgotten = in_alarm.state_dir / "old.request"
    forgotten.write_bytes(msgspec.json.encode(Acknowledge(who="somebody")))
    with started(in_alarm):
        wait_for(lambda: not forgotten.exists())
    assert not in_alarm.status()["acknowledged"]


def test_ack_with_no_broker_is_saved_and_sent_later(in_alarm, broker):
    broker.stop()
    in_alarm.configure(mqtt={"url": broker.url})
    assert "once the broker takes it" in in_alarm.cli("ack").stdout
    assert in_alarm.status()["waiting"] == 1
    broker.start()
    with broker.subscribe() as heard:
        in_alarm.cli("run")
        assert heard.wait(lambda: heard.json("state"))[0]["acknowledged"]


@either_way
def test_a_drill_is_marked_and_changes_nothing(in_alarm, broker, way):
    in_alarm.configure(mqtt={"url": broker.url})
    with way(in_alarm):
        assert "nobody is subscribed" in in_alarm.cli("test-alert").stdout
        with broker.subscribe() as heard:
            assert "nobody" not in in_alarm.cli("test-alert", "--note", "monthly").stdout
            (drill,) = heard.wait(lambda: heard.json("alert"))
    assert (drill["cause"], drill["state"], drill["previous"]) == ("drill", "alarm", "alarm")
    assert drill["reason"].startswith("DRILL") and drill["reason_code"] == "drill"
    assert (in_alarm.status()["seq"], in_alarm.status()["acknowledged"]) == (75, False)


def test_a_drill_that_does_not_get_through_says_why(tmp_path):
    assert "no `mqtt:` section" in Home(tmp_path).cli("test-alert", code=2).stderr
    home = Home(tmp_path, f"mqtt://127.0.0.1:{free_port()}")
    assert "Cannot reach" in home.cli("test-alert", "--wait", 1, code=1).stdout
    with Broker(tmp_path, acl="topic read #") as broker:
        home.configure(mqtt={"url": broker.url})
        assert "Not authorized" in home.cli("test-alert", code=1).stdout


@pytest.mark.parametrize("command", ["status", "ack", "rebaseline", "export", "backup"])
def test_a_command_on_a_node_that_never_ran_says_so(tmp_path, command):
    assert "no node has run here" in Home(tmp_path).cli(command, code=2).stderr
    assert not (tmp_path / "state").exists()


def test_commands_find_the_installed_configuration(in_alarm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("swaywatch.cli.options.INSTALLED_CONFIG", in_alarm.path)
    assert "alarm since" in cli("status").stdout


def test_a_working_folder_that_cannot_be_searched_is_passed_over(in_alarm, monkeypatch):
    # A name that is too long fails as a forbidden folder does, and for root too.
    monkeypatch.setattr("swaywatch.cli.options.LOCAL_CONFIG", in_alarm.folder / ("x" * 300))
    monkeypatch.setattr("swaywatch.cli.options.INSTALLED_CONFIG", in_alarm.path)
    assert "alarm since" in cli("status").stdout


def test_status_of_a_running_node_that_saves_nothing_is_not_normal(tmp_path, monkeypatch):
    home = Home(tmp_path)
    home.add_day((20, 1.0))
    home.cli("run")
    assert "not running" in home.cli("status").stdout
    assert home.status()["state"] == "normal"
    monkeypatch.setattr("swaywatch.cli.status.STALE_AFTER_S", 0)
    with started(home):
        assert home.status()["state"] == "unknown"


def test_status_does_not_trust_a_state_that_was_saved_in_the_future(tmp_path, monkeypatch):
    home = Home(tmp_path)
    home.add_day((20, 1.0))
    home.cli("run")
    monkeypatch.setattr("swaywatch.cli.status.time", type("Clock", (), {"time": lambda: 0.0}))
    with started(home):
        assert home.status()["state"] == "unknown"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_writes_stays_the_service_user_s(in_alarm):
    in_alarm.cli("backup", in_alarm.folder / "b.zip")
    for path in [in_alarm.state_dir, *in_alarm.state_dir.rglob("*")]:
        os.chown(path, 4321, 4321)
    in_alarm.cli("restore", "--force", in_alarm.folder / "b.zip")
    in_alarm.cli("ack")
    in_alarm.cli("status")
    assert {path.stat().st_uid for path in in_alarm.state_dir.rglob("*")} == {4321}


def test_export_has_a_row_for_each_window_and_takes_a_period(in_alarm):
    rows = exported(in_alarm)
    assert [int(row["seq"]) for row in rows] == list(range(1, 76))
    assert float(rows[-1]["mode_1_baseline_hz"]) == pytest.approx(1.2, rel=0.05)
    hour = exported(in_alarm, "--since", "1970-01-01T01:00", "--until", "1970-01-01 01:02")
    assert [row["time"] for row in hour] == ["1970-01-01T01:00:00Z", "1970-01-01T01:01:00Z"]
    assert [row["cause"] for row in exported(in_alarm, "--type", "alert")] == ["change"]
    in_alarm.cli("inspect", "--placard", "red")
    assert [row["placard"] for row in exported(in_alarm)[-2:]] == ["", "red"]
    assert "No state is stored for" in in_alarm.cli("export", "--since", "2000-01-01").stderr
    assert "exists" in in_alarm.cli("export", in_alarm.path, code=2).stderr


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "\r=1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert cell(text).startswith("'")
    assert (cell("a;=1"), cell(-1.5)) == ("a,=1", -1.5)


@either_way
def test_a_backup_restores_on_new_hardware_with_the_alarm_and_a_new_stream(in_alarm, tmp_path, way):
    (in_alarm.state_dir / "events").mkdir(exist_ok=True)
    (in_alarm.state_dir / "events" / "quake.npz").write_text("record")
    with way(in_alarm):
        in_alarm.cli("backup", tmp_path / "b.zip")
    before, new = in_alarm.status(), Home(tmp_path / "new")
    new.path.unlink()
    new.cli("restore", tmp_path / "b.zip", "--note", "new card")
    assert new.path.read_text().startswith("baseline")
    new.configure()
    new.add_day((45, 1.0), (35, 0.92))
    new.cli("run")
    after = new.status()
    assert (after["state"], after["seq"], after["baseline"]) == ("alarm", 80, before["baseline"])
    assert after["stream"] != before["stream"]
    assert (len(exported(new)), after["actions"][0]["note"]) == (80, "new card")
    assert (new.state_dir / "events" / "quake.npz").read_text() == "record"


def test_restore_guards_what_is_there(in_alarm, tmp_path):
    backup = in_alarm.cli("backup", tmp_path).stdout.strip()
    assert "is no backup" in in_alarm.cli("backup", in_alarm.path, code=2).stderr
    assert "is in alarm" in in_alarm.cli("restore", backup, code=2).stderr
    with started(in_alarm):
        assert "already running" in in_alarm.cli("restore", backup, "--force", code=2).stderr
    in_alarm.configure(site="renamed")
    assert "backup of the site 's'" in in_alarm.cli("restore", backup, code=2).stderr
    in_alarm.cli("restore", backup, "--force")
    in_alarm.cli("run")
    assert (in_alarm.status()["site"], in_alarm.status()["state"]) == ("renamed", "alarm")
    assert list(in_alarm.state_dir.glob("replaced-*/node.db"))


def test_restore_refuses_a_bad_file_and_writes_only_known_names(in_alarm, tmp_path):
    good, bad, new = tmp_path / "good.zip", tmp_path / "bad.zip", Home(tmp_path / "new")
    in_alarm.cli("backup", good)
    bad.write_bytes(good.read_bytes()[:-200])
    assert "not a whole swaywatch backup" in new.cli("restore", bad, code=2).stderr
    with zipfile.ZipFile(bad, "w") as archive:
        archive.writestr("backup.json", '{"format": 900}')
    assert "newer swaywatch" in cli("restore", "-c", new.path, bad, code=2).stderr
    with zipfile.ZipFile(good, "a") as archive:
        archive.writestr("events/../../../outside", "x")
    new.cli("restore", good)
    assert not list(tmp_path.rglob("outside"))
