"""The life of a node, in order. Each step's docstring is its line in the report."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml

from benchmarks.deployment.machine import Machine, wait_for
from benchmarks.scratch import PROJECT, uv
from swaywatch.protocol.enrolment import Code
from testkit.released import Release

CLONE = "/home/pi/swaywatch"
CONFIG = "/etc/swaywatch/node.yaml"
WHEELS = "/home/pi/wheels"
INSTALL = f"SWAYWATCH_TRIAL_S=15 {CLONE}/deploy/install.sh"
FIRST = "/home/pi/first-release"
DAEMON = "edge/swaywatch/runtime/daemon.py"
CRASH_AFTER_SAVING = """
_report = Service.report
Service.report = lambda *arguments: (_report(*arguments), __import__("os")._exit(1))
"""


def copy_project(target: Path) -> None:
    listing = subprocess.check_output(
        ["git", "ls-files", "-coz", "--exclude-standard"], cwd=PROJECT
    )
    for name in listing.decode().split("\0"):
        if (PROJECT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, target / name)


def build(machine: Machine, version: str, spoil: str = "", by: str = "") -> str:
    """The project as a later release, with the text `by` added to the file `spoil`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(machine.path(CLONE), folder, dirs_exist_ok=True)
        (folder / "edge/swaywatch/release.py").write_text(f'VERSION = "{version}"\n')
        if spoil:
            (folder / spoil).write_text((folder / spoil).read_text() + by)
        uv("build", "--wheel", folder)
        shutil.copytree(folder / "dist", machine.path(WHEELS), dirs_exist_ok=True)
    return f"{WHEELS}/swaywatch-{version}-py3-none-any.whl"


def as_pi(machine: Machine, command: str, **options: Any) -> str:
    return machine.run(f"cd /home/pi && runuser -u pi -- {command}", **options)


def status(machine: Machine) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(as_pi(machine, f"sudo swaywatch status --json -c {CONFIG}"))
    return found


def await_status(machine: Machine, beginning: str, unit: str = "swaywatch") -> None:
    wait_for(lambda: machine.show(unit, "StatusText").startswith(beginning), beginning)


def assert_alarm_kept(machine: Machine, *, acknowledged: bool = True) -> None:
    await_status(machine, "alarm")
    now = status(machine)
    assert now["running"] and now["state"] == "alarm", now
    assert now["acknowledged"] or not acknowledged, now
    assert not now.get("problems"), now


def account(machine: Machine, name: str, file: str, group: str, clone: str = CLONE) -> None:
    machine.run(
        f"{clone}/deploy/broker.sh add {name} |"
        f" install -m 640 -g {group} /dev/stdin /etc/swaywatch/{file}"
    )


def invite(server: Machine, arguments: str) -> str:
    said = as_pi(server, f"sudo swaywatch invite {arguments}")
    return next(line for line in said.splitlines() if re.fullmatch(r"\S+:8883/\S+", line))


def enrol(machine: Machine, text: str, code: int = 0) -> str:
    return as_pi(machine, "sudo swaywatch enrol", typed=text, code=code)


def prepare(machine: Machine) -> None:
    machine.share_registries()
    machine.write("/etc/hosts", "127.0.0.1 localhost pi server\n")
    machine.write("/etc/sudoers.d/pi", "pi ALL=(ALL) NOPASSWD: ALL\n")
    machine.run("echo pi >/etc/hostname && hostname pi && (id pi || useradd --create-home pi)")
    copy_project(machine.path(CLONE))


def install(machine: Machine) -> None:
    """One command installs from a clone, with compiled bytecode"""
    prepare(machine)
    as_pi(machine, f"sudo {CLONE}/deploy/install.sh", online=True)
    packages = "/opt/swaywatch/current/lib/python3*/site-packages"
    machine.run(
        f"ls {packages}/swaywatch/runtime/__pycache__/daemon.* {packages}/scipy/__pycache__"
    )


def join(machine: Machine) -> None:
    """A code outlasts a power cut of the server, works once, and reaches no log"""
    machine.run("DEBIAN_FRONTEND=noninteractive apt-get install -y mosquitto", online=True)
    machine.run(f"{CLONE}/deploy/broker.sh setup pi")
    machine.run("swaywatch invite simulated/spare | swaywatch enrol -c /root/spare/node.yaml")
    code = invite(machine, "simulated/pi-1")
    machine.cut_power()
    machine.boot()
    machine.run(f"sed /minutes:.100/d {CLONE}/deploy/examples/simulated.yaml >{CONFIG}")
    enrol(machine, code)
    assert "has been used" in enrol(machine, code, code=2)
    wait_for(lambda: machine.show("swaywatch-enrol", "ActiveState") == "inactive", "its end")
    assert machine.show("swaywatch-enrol", "Result") == "success"
    password = machine.run("cat /etc/swaywatch/mqtt-password")
    logs = machine.run("journalctl --all; cat /var/log/mosquitto/*")
    assert "simulated/pi-1 has enrolled" in logs
    assert not any(
        secret in logs for secret in (code[-8:], Code.parse(code).secret.hex(), password)
    )
    assert not machine.succeeds("runuser -u pi cat /etc/swaywatch/mqtt-password")


def serve(machine: Machine) -> None:
    """The unit becomes ready, shows its state, and reaches Debian's Mosquitto over TLS"""
    machine.run("systemctl enable --now swaywatch")
    started = machine.show("swaywatch", "InvocationID")
    for state in ("learning", "normal", "alarm"):
        await_status(machine, state)
    assert machine.show("swaywatch", "InvocationID") == started


def operate(machine: Machine) -> None:
    """With sudo, `status`, `ack`, `test-alert` and `backup` work on the service's state"""
    assert "accepted" in as_pi(machine, f"sudo swaywatch test-alert -c {CONFIG}")
    as_pi(machine, f"sudo swaywatch ack -c {CONFIG} --note inspected")
    as_pi(machine, f"sudo swaywatch backup -c {CONFIG} backup.zip")
    assert status(machine)["actions"][-1]["who"] == "pi@pi"
    assert "sudo" in as_pi(machine, f"swaywatch status -c {CONFIG}", code=2)
    assert_alarm_kept(machine)


def freeze(machine: Machine) -> None:
    """The watchdog restarts a node whose pipeline thread alone is frozen"""
    pid = machine.show("swaywatch", "MainPID")
    machine.run(f"timeout 600 python3 {CLONE}/benchmarks/deployment/freeze.py {pid}")
    wait_for(lambda: machine.show("swaywatch", "MainPID") not in (pid, "0"), "the restart")
    assert "Watchdog timeout" in machine.run("journalctl --unit swaywatch")
    assert_alarm_kept(machine)


def stop(machine: Machine) -> None:
    """It stops cleanly, and commands on the stopped node leave no file that it cannot write"""
    machine.run("systemctl stop swaywatch")
    assert machine.show("swaywatch", "Result") == "success"
    assert machine.show("swaywatch", "ExecMainStatus") == "0"
    as_pi(machine, f"sudo swaywatch test-alert -c {CONFIG}")
    as_pi(machine, f"sudo swaywatch restore --force -c {CONFIG} backup.zip")
    assert not status(machine)["running"]
    assert not machine.run("find /var/lib/swaywatch ! -user swaywatch")
    machine.run("systemctl start swaywatch")
    assert_alarm_kept(machine)


def lose_power(machine: Machine) -> None:
    """After every process is killed, the next boot starts it with its acknowledged alarm"""
    machine.cut_power()
    machine.boot()
    assert_alarm_kept(machine)


def reach_sensors(machine: Machine) -> None:
    """In its sandbox it reaches imitations of SPI, IIO, 1-Wire and sound, and writes no more"""
    iio, spi = "/sys/devices/iio:device0", "/sys/devices/spidev0.0"
    for device, bus in ((iio, "iio"), (spi, "spidev")):
        name = Path(device).name
        machine.write(f"{device}/uevent", f"MAJOR=1\nMINOR=3\nDEVNAME={name}\n")
        machine.run(
            f"mkdir -p /sys/bus/{bus}/devices; ln -sfn {device} /sys/bus/{bus}/devices/{name};"
            f"ln -sfn /sys/bus/{bus} {device}/subsystem; mknod -m 600 /dev/{name} c 1 3"
        )
    machine.write(f"{iio}/buffer0/enable", "0")
    machine.write("/sys/bus/w1/devices/28-1/w1_slave", "t=21000")
    machine.write("/etc/asound.conf", "pcm.accel { type null }\n")
    machine.run(
        "mkdir /dev/snd; mknod -m 660 /dev/snd/pcmC0D0c c 1 3; chgrp audio /dev/snd/*;"
        f"mkdir -p -m 777 /srv/open-to-all; cp {CLONE}/benchmarks/deployment/reach.py /opt"
    )
    for device in (iio, spi):
        # This applies the rules to the device file, and only names the command that they run.
        verdict = machine.run(f"SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test {device}")
        for command in re.findall(r"(?m)^run: '(/usr/bin/find .*)'$", verdict):
            machine.run(command)
    drop_in = "/run/systemd/system/swaywatch.service.d/reach.conf"
    machine.write(
        drop_in, "[Service]\nExecStartPre=/opt/swaywatch/current/bin/python /opt/reach.py"
    )
    machine.run(
        "systemctl daemon-reload; systemctl restart swaywatch || ! journalctl -n 20 -u swaywatch;"
        f"rm {drop_in}; systemctl daemon-reload; systemctl is-active swaywatch"
    )


def upgrade(machine: Machine) -> None:
    """An upgrade from a wheel, with no network, keeps the configuration and the alarm"""
    seq = status(machine)["seq"]  # which may still be of the stream before the restore
    wait_for(lambda: status(machine)["seq"] > seq, "a window")
    before, configured = status(machine), machine.run(f"cat {CONFIG}")
    wheel = build(machine, "90")
    assert "Installed: swaywatch, version 90" in machine.run(f"{INSTALL} {wheel}")
    assert_alarm_kept(machine)
    after, pid = status(machine), machine.show("swaywatch", "MainPID")
    assert all(before[key] == after[key] for key in ("baseline", "stream", "since")), (
        before,
        after,
    )
    assert machine.run(f"cat {CONFIG}") == configured
    assert "Already installed" in machine.run(f"{INSTALL} {wheel}")
    assert machine.show("swaywatch", "MainPID") == pid


def fail_upgrade(machine: Machine) -> None:
    """A release whose pipeline is broken is refused, and the old process is never stopped"""
    pid = machine.show("swaywatch", "MainPID")
    wheel = build(machine, "91", "edge/swaywatch/runtime/pipeline.py", "del Pipeline._diagnose\n")
    assert "still in use" in machine.run(f"{INSTALL} {wheel}", code=1)
    assert machine.show("swaywatch", "MainPID") == pid
    assert machine.run("swaywatch --version").endswith(" 90")


def roll_back(machine: Machine) -> None:
    """A release that crashes after it has reported ready is replaced by the old one"""
    wheel = build(machine, "92", DAEMON, "del _Housekeeping.do\n")
    assert "still in use" in machine.run(f"{INSTALL} {wheel}", code=1)
    assert machine.run("swaywatch --version").endswith(" 90")
    assert_alarm_kept(machine)


def dashboard(machine: Machine) -> None:
    """The dashboard's unit serves the node's alarm, under a user that cannot read its password"""
    machine.run(f"{INSTALL} --dashboard {build(machine, '90')}", online=True)
    account(machine, "dashboard", "dashboard-password", "swaywatch-dashboard")
    machine.run(f"cp {CLONE}/deploy/examples/dashboard.yaml /etc/swaywatch")
    machine.run("systemctl enable --now swaywatch-dashboard")
    fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8080/{}').read())"
    wait_for(lambda: machine.succeeds(f'python3 -c "{fetch.format("health")}"'), "its health")
    wait_for(lambda: "simulated" in machine.run(f'python3 -c "{fetch.format("")}"'), "the node")
    assert not machine.succeeds("runuser -u swaywatch-dashboard cat /etc/swaywatch/mqtt-password")


def first_release(machine: Machine) -> str:
    """Puts its source in FIRST, and gives its wheel."""
    with tempfile.TemporaryDirectory() as name:
        uv("build", "--wheel", Release(name).folder)
        shutil.copytree(name, machine.path(FIRST), dirs_exist_ok=True)
    return f"{FIRST}/dist/swaywatch-0.1.0-py3-none-any.whl"


def go_back(machine: Machine) -> None:
    """A red placard holds through rollbacks to the first release, by either installer"""
    first, later = first_release(machine), build(machine, "94")
    crashing = build(machine, "95", DAEMON, CRASH_AFTER_SAVING)
    first_install = INSTALL.replace(CLONE, FIRST)
    machine.run(f"swaywatch inspect --placard red -c {CONFIG}")
    for installer, wheel, code, version in (
        (INSTALL, first, 0, "0.1.0"),
        (first_install, crashing, 1, "0.1.0"),
        (INSTALL, crashing, 1, "0.1.0"),
        (first_install, later, 0, "94"),
        (first_install, first, 0, "0.1.0"),
        (INSTALL, later, 0, "94"),
    ):
        machine.run(f"{installer} {wheel}", code=code, online=True)
        assert machine.run("swaywatch --version").endswith(f" {version}")
        # The first release simulates the building from its start, and so finds the loss again.
        assert_alarm_kept(machine, acknowledged=False)
        assert machine.succeeds("systemctl is-active swaywatch-dashboard")
    now = status(machine)
    assert now["inspection"]["placard"] == "red", now
    assert [one["action"] for one in now["actions"]].count("rollback") == 4, now


def break_plug_in(machine: Machine) -> None:
    """A release that cannot load a configured plug-in is refused, and nothing is stopped"""
    pip, good = "/opt/swaywatch/current/bin/python -m pip", machine.run(f"cat {CONFIG}")
    machine.run(f"{pip} install --no-deps {CLONE}/docs/examples/swaywatch-lines", online=True)
    source = {"type": "lines", "port": "/dev/null", "rate_hz": 100}
    machine.write(CONFIG, yaml.safe_dump(yaml.safe_load(good) | {"sources": [source]}))
    pid = machine.show("swaywatch", "MainPID")
    wheel = build(machine, "96", "edge/swaywatch/sources/counting.py", "del Tally\n")
    assert "cannot load sources[0] (lines)" in machine.run(f"{INSTALL} {wheel}", code=1)
    assert machine.show("swaywatch", "MainPID") == pid
    machine.write(CONFIG, good + "\n")


def playbook(machine: Machine) -> None:
    """The playbook upgrades, repeats with no change, undoes a bad file, and starts a forwarder"""
    machine.run(
        "python3 -m venv /opt/ansible && /opt/ansible/bin/pip install --no-compile ansible-core",
        online=True,
    )
    hosts = {"pi": {"ansible_connection": "local"}}
    machine.write("/root/fleet/inventory.yaml", yaml.safe_dump({"swaywatch": {"hosts": hosts}}))
    good, file = machine.run(f"cat {CONFIG}") + "\n", "/root/fleet/hosts/pi/node.yaml"
    play = (
        "/opt/ansible/bin/ansible-playbook -i /root/fleet/inventory.yaml"
        f" {CLONE}/deploy/ansible/fleet.yaml -e wheel={build(machine, '93')}"
    )
    machine.run(play)  # an enrolled node needs no files
    assert machine.run("swaywatch --version").endswith(" 93")
    machine.write(file, good + "classifier: forest\n")
    machine.run(play)
    assert "changed=0" in machine.run(play)

    machine.write(file, good + "basline: 5\n")
    assert "Did you mean `baseline`" in machine.run(play, code=2)
    assert "classifier: forest" in machine.run(f"cat {CONFIG}")
    assert_alarm_kept(machine, acknowledged=False)
    assert machine.show("swaywatch-dashboard", "NRestarts") == "0"

    machine.write(file, good)
    machine.run(f"{play} -e swaywatch_service=swaywatch-forward")
    wait_for(lambda: "Forwarding" in machine.run("journalctl -t swaywatch-forward"), "forward")
    assert machine.show("swaywatch", "UnitFileState") == "disabled"
    assert machine.show("swaywatch", "ActiveState") == "inactive"


STEPS = (
    install, join, serve, operate, freeze, stop, lose_power, reach_sensors, upgrade,
    fail_upgrade, roll_back, dashboard, go_back, break_plug_in, playbook,
)  # fmt: skip
