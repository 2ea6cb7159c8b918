"""Commands between a running node and a command line of another release."""

import subprocess
import sys

import pytest

from swaywatch import locks
from swaywatch.errors import InputError
from swaywatch.runtime import mailbox
from swaywatch.runtime.commands.ack import Acknowledge
from swaywatch.storage import folder, reading
from testkit import stored
from testkit.broker import wait_for
from testkit.running import Home


@pytest.fixture
def home(old_node, version_1):
    """In alarm, and too slow for a window to end."""
    home = Home(old_node("change"), site="tower-a", node="roof")
    home.configure(source={"speed": 0.1})
    stored.add_recording(home.folder, version_1 / "signals" / "still-damaged.npy")
    return home


def test_the_release_s_running_node_runs_no_later_command(home, release):
    command = [sys.executable, "-m", "swaywatch", "run", "-c", home.path]
    with subprocess.Popen(command, env=release.environment) as node:
        try:
            wait_for(lambda: locks.is_held(home.state_dir))
            for arguments in (["ack"], ["inspect", "--placard", "red"]):
                assert "older swaywatch" in home.cli(*arguments, code=2).stderr
        finally:
            node.kill()
    assert reading.overview(home.state_dir).actions == []


def test_the_release_s_commands_reach_a_later_node(home, release):
    with home.running():
        wait_for(lambda: locks.is_held(home.state_dir))
        release.cli("ack", "-c", home.path)
        release.cli("rebaseline", "-c", home.path, "--channel", "X")
    done = reading.overview(home.state_dir).actions
    assert [(one.action, one.detail) for one in done] == [("ack", ""), ("rebaseline", "X")]
    assert {path.name for path in home.state_dir.iterdir()} <= {"node.db", "spare"} | {
        f"node.db{suffix}" for suffix in ("-wal", "-shm")
    }


@pytest.mark.parametrize(
    ("request_bytes", "named"),
    [
        (b'{"version": 900}', "newer swaywatch"),
        (b'{"version": 2, "command": {"action": "evacuate"}}', "evacuate"),
        (b'{"version":2,"command":{"action":"ack","who":"","note":"","wait_s":1,"x":1}}', "`x`"),
        (b"[" * 9000, "not understand"),
    ],
)
def test_a_command_that_is_not_understood_is_refused_at_once(
    home, monkeypatch, request_bytes, named
):
    encode = mailbox._encode
    monkeypatch.setattr(
        mailbox, "_encode", lambda c: request_bytes if "command" in c else encode(c)
    )
    with home.running():
        wait_for(lambda: locks.is_held(home.state_dir))
        reply = mailbox.send(home.state_dir, Acknowledge(who="somebody"), 60)
    assert reply.outcome == "refused" and named in reply.text
    assert not home.status()["acknowledged"]


def test_a_request_that_nobody_takes_is_withdrawn(tmp_path):
    lock = folder.FolderLock(tmp_path)
    with pytest.raises(InputError, match="nothing was changed"):
        mailbox.send(tmp_path, Acknowledge(who="somebody"), 0)
    lock.release()
    assert mailbox.send(tmp_path, Acknowledge(who="somebody"), 60) is None
    assert not list(tmp_path.iterdir())
