"""The node on a small, real file system that only this test's processes can see."""

import sys

import pytest

from testkit.disks import small_disk
from testkit.needs import ROOT
from testkit.running import Home


@pytest.fixture
def disk(in_alarm):
    with small_disk(in_alarm) as disk:
        yield disk


def swaywatch(disk, home, command, *arguments):
    done = disk(sys.executable, "-m", "swaywatch", command, "-c", home.path, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_full_disk_is_reported_and_a_further_loss_outlasts_a_restart(in_alarm, broker, disk):
    in_alarm.configure(mqtt={"url": broker.url})
    disk("cp", "/dev/zero", in_alarm.state_dir / "filler")
    in_alarm.add_day((30, 0.92), (30, 0.8))
    with broker.subscribe() as heard:
        swaywatch(disk, in_alarm, "run")
        heard.wait(lambda: "offline" in heard.texts("status"))
        states, (alert,) = heard.json("state"), heard.json("alert")
        assert [message["seq"] for message in states] == list(range(76, 136))
        assert all("the disk is full" in message["problems"][0] for message in states)
        assert (alert["previous"], alert["cause"]) == ("alarm", "change")

        disk("rm", in_alarm.state_dir / "filler")
        in_alarm.add_day((1, 0.8))
        swaywatch(disk, in_alarm, "run")
        (after,) = heard.wait(lambda: heard.json("state")[60:])
    assert (after["seq"], after["problems"]) == (136, [])
    assert (after["state"], after["alarms"]) == ("alarm", alert["alarms"])
    assert len(heard.json("alert")) == 1


def test_a_read_only_disk_is_reported_while_the_alarm_holds(in_alarm, broker, disk):
    in_alarm.configure(mqtt={"url": broker.url})
    assert disk("mount", "-o", "remount,bind,ro", in_alarm.state_dir).returncode == 0
    in_alarm.add_day((2, 0.92))
    with broker.subscribe() as heard:
        swaywatch(disk, in_alarm, "run")
        heard.wait(lambda: len(heard.json("state")) == 2)
    last = heard.json("state")[-1]
    assert (last["seq"], last["state"]) == (77, "alarm")
    assert "the disk is read-only" in last["problems"][0]
    swaywatch(disk, in_alarm, "backup", in_alarm.folder / "rescued.zip")
    in_alarm.cli("restore", in_alarm.folder / "rescued.zip")
    assert in_alarm.status()["state"] == "alarm"


def test_a_node_that_starts_on_a_read_only_disk_is_never_normal(broker, tmp_path):
    home = Home(tmp_path / "node")
    home.add_day((20, 1.0))
    home.cli("run")
    home.configure(mqtt={"url": broker.url})
    home.add_day((3, 1.0))
    with small_disk(home) as disk, broker.subscribe() as heard:
        assert disk("mount", "-o", "remount,bind,ro", home.state_dir).returncode == 0
        swaywatch(disk, home, "run")
        heard.wait(lambda: "offline" in heard.texts("status"))
    assert [message["state"] for message in heard.json("state")] == ["unknown"] * 3
    (alert,) = heard.json("alert")
    assert (alert["previous"], alert["cause"]) == ("normal", "sensor")
    assert alert["reason_code"] == "alarm_may_be_lost"


@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_version_1_is_read_and_run_on_a_disk_that_takes_no_migration(old_node, broker, trouble):
    home = Home(old_node("change"), broker.url, site="tower-a", node="roof")
    home.add_day((2, 0.92))
    script = (
        "import sys; from testkit.running import cli\n"
        "for name, *more in [['status'], ['export'], ['backup', sys.argv[2]], ['run']]:\n"
        "    cli(name, '-c', sys.argv[1], *more)"
    )
    with small_disk(home) as disk, broker.subscribe() as heard:
        if trouble == "full":
            disk("cp", "/dev/zero", home.state_dir / "filler")
        else:
            assert disk("mount", "-o", "remount,bind,ro", home.state_dir).returncode == 0
        arguments = script, home.path, home.folder / "rescued.zip"
        done = disk("env", f"PYTHONPATH={ROOT}", sys.executable, "-c", *arguments)
        assert done.returncode == 0, done.stderr
        heard.wait(lambda: len(heard.json("state")) == 2)
    last = heard.json("state")[-1]
    assert (last["seq"], last["state"], last["baseline"] is None) == (77, "alarm", False)
    assert f"the disk is {trouble}" in last["problems"][0]
    home.cli("restore", home.folder / "rescued.zip")
    assert home.status()["state"] == "alarm"
