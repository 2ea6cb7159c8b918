"""The life of a fleet that began with 0.1.0. Each step's docstring is its line in the report."""

import io
import zipfile

import yaml

from benchmarks.deployment import steps
from benchmarks.deployment.machine import Machine, wait_for
from benchmarks.deployment.steps import CLONE, CONFIG, FIRST, INSTALL, as_pi, status
from benchmarks.deployment.town import Town
from benchmarks.scratch import PROJECT
from swaywatch.release import VERSION
from testkit.people import PASSWORD

BROKER = f"{CLONE}/deploy/broker.sh"
NODES = {"pi-1", "roof", "ground"}


def _start_as_first_released(
    town: Town, machine: Machine, unit: str, node: dict, *rights: str
) -> None:
    name = f"{node['site']}/{node['node']}"
    password = town.server.run(f"{FIRST}/deploy/broker.sh add {name} {' '.join(rights)}")
    machine.run("install -m 640 -g swaywatch /dev/stdin /etc/swaywatch/password", typed=password)
    machine.write("/etc/swaywatch/ca.crt", town.server.run("cat /etc/mosquitto/swaywatch/ca.crt"))
    login = {"username": name, "password_file": "password", "ca_file": "ca.crt"}
    machine.write(CONFIG, yaml.safe_dump(node | {"mqtt": {"url": "mqtts://server:8883"} | login}))
    machine.run(f"systemctl enable --now {unit}")


def _records(town: Town, site: str) -> list[str]:
    data = town.get(f"/buildings/{site}/records.zip")
    names = zipfile.ZipFile(io.BytesIO(data)).namelist() if data else []
    return [name for name in names if name.endswith(".mseed")]


def _assert_alarm_stands(town: Town) -> None:
    wait_for(lambda: town.site("simulated"), "the dashboard")
    assert town.site("simulated")["condition"] == "alarm"
    assert not any("ended" in title or "lost" in title for title in town.webhook.titles())


def _await_samples(town: Town, after: int = 0) -> None:
    """A window with no gap in what the forwarder sent. It is noise, so its state may be unknown."""
    wait_for(lambda: (now := status(town.roof))["seq"] > after and now["quality"]["ok"], "samples")


def first_fleet(town: Town) -> None:
    """0.1.0 runs a broker, a dashboard, two nodes and a forwarder, and one building is in alarm"""
    town.image.boot()
    try:
        steps.prepare(town.image)
        wheel = steps.first_release(town.image)
        town.image.run(f"{FIRST}/deploy/install.sh {wheel}", online=True)
    finally:
        town.image.cut_power()
    town.boot()
    server = town.server
    server.run("DEBIAN_FRONTEND=noninteractive apt-get install -y mosquitto", online=True)
    server.run(f"{FIRST}/deploy/broker.sh setup server")
    server.run(f"{FIRST}/deploy/install.sh --dashboard {wheel}", online=True)
    steps.account(server, "dashboard", "dashboard-password", "swaywatch-dashboard", FIRST)
    settings = server.run(f"cat {FIRST}/deploy/examples/dashboard.yaml")
    server.write("/etc/swaywatch/dashboard.yaml", f"{settings}\nnotify: [{town.webhook.url()}]\n")
    server.run("systemctl enable --now swaywatch-dashboard")

    school = yaml.safe_load((PROJECT / "deploy/examples/simulated.yaml").read_text())
    del school["sources"][0]["minutes"]
    # Mild, as only the later simulator lets a strong one do damage of its own.
    school["sources"][0]["events"].append({"type": "earthquake", "at_minute": 59, "peak_g": 0.03})
    _start_as_first_released(town, town.school, "swaywatch", school)
    ground = {"site": "tower-a", "node": "ground", "sources": [{"type": "shake"}]}
    _start_as_first_released(town, town.ground, "swaywatch-forward", ground)
    roof = {"site": "tower-a", "node": "roof", "sources": [{"type": "mqtt", "nodes": ["ground"]}]}
    _start_as_first_released(town, town.roof, "swaywatch", roof, "--reads", "ground")
    steps.await_status(town.school, "alarm")
    _await_samples(town)
    wait_for(lambda: any("Alarm" in title for title in town.webhook.titles()), "the notification")


def upgrade_fleet(town: Town) -> None:
    """Each machine is upgraded while it runs, and the alarm stands, with no second notice"""
    before = status(town.school)
    town.server.run(f"{BROKER} upgrade")
    for machine in town.machines:
        wheel = steps.build(machine, VERSION)
        assert f"version {VERSION}" in machine.run(f"{INSTALL} {wheel}", online=True)
        _assert_alarm_stands(town)
    after = status(town.school)
    assert all(before[key] == after[key] for key in ("state", "baseline", "since")), (before, after)
    wait_for(lambda: town.metric("node_info", "version") == dict.fromkeys(NODES, VERSION), "health")
    assert town.metric("node_disk_writable") == town.metric("node_up") == dict.fromkeys(NODES, 1)
    _await_samples(town, after=status(town.roof)["seq"])
    assert not any(town.metric("node_problems").values()), town.get("/system")
    assert town.metric("dashboard_messages_missing") == {"": 0}
    assert town.webhook.titles() == ["Alarm: simulated"]


def upload_records(town: Town) -> None:
    """A record of 0.1.0's, a new one through the forwarder, and each backup reach the dashboard"""
    town.shake()
    wait_for(lambda: _records(town, "simulated"), "the earlier record")
    wait_for(lambda: _records(town, "tower-a"), "the new record")
    wait_for(lambda: set(town.metric("node_backup_timestamp_seconds")) == NODES, "the backups")


def send_commands(town: Town) -> None:
    """Enrolled again for the key, a running node takes a signed placard and a changed setting"""
    assert "is running" in steps.enrol(town.school, steps.invite(town.server, "simulated/pi-1"))
    adding = (
        "swaywatch people add admin --role administrator --all-sites --password-file /dev/stdin"
    )
    town.server.run(adding, typed=PASSWORD)
    town.sign_in("admin")
    wait_for(lambda: status(town.school).get("command_key"), "a state with the key")
    wait_for(lambda: b'name="was"' in town.get("/buildings/simulated/settings"), "its settings")
    town.send("/buildings/simulated/inspect", placard="red", findings="Storey 1.")
    wait_for(lambda: status(town.school)["inspection"], "the placard")
    wait_for(lambda: town.site("simulated")["inspection"], "its echo")
    town.send("/buildings/simulated/settings", type="concrete-frame")
    changed = "grep -q concrete-frame /var/lib/swaywatch/settings.json"
    wait_for(lambda: town.school.succeeds(changed), "the setting")
    assert town.school.show("swaywatch", "NRestarts") == "0"
    _assert_alarm_stands(town)


def replace_cards(town: Town) -> None:
    """A revoked node is cut off. A code brings back its alarm and placard, another a forwarder"""
    kept = "/var/lib/swaywatch-dashboard/files/simulated/pi-1/backup.zip"
    has_setting = f"python3 -m zipfile -l {kept} | grep -q settings.json"
    wait_for(lambda: town.server.succeeds(has_setting), "the backup")
    before = status(town.school)
    town.server.run(f"{BROKER} revoke simulated/pi-1")
    refused = "systemctl show --property StatusText swaywatch | grep -q 'was refused'"
    wait_for(lambda: town.school.succeeds(refused), "the refusal")
    for machine, name in ((town.school, "simulated/pi-1"), (town.ground, "tower-a/ground")):
        machine.run(
            "systemctl disable --now swaywatch swaywatch-forward;"
            "find /etc/swaywatch /var/lib/swaywatch -mindepth 1 ! -type l -delete"
        )
        assert "is running" in steps.enrol(machine, steps.invite(town.server, name))
    steps.await_status(town.school, "alarm")
    after = status(town.school)
    assert all(before[key] == after[key] for key in ("baseline", "inspection")), (before, after)
    town.school.run("grep concrete-frame /var/lib/swaywatch/settings.json")
    assert town.ground.show("swaywatch-forward", "UnitFileState") == "enabled"
    wait_for(lambda: town.metric("node_up") == dict.fromkeys(NODES, 1), "every node")
    _assert_alarm_stands(town)


def restore_dashboard(town: Town) -> None:
    """The nightly unit backs the dashboard up, and an emptied one takes that back while it runs"""
    server = town.server
    assert server.succeeds("systemctl is-active swaywatch-backup.timer")
    server.run("systemctl start swaywatch-backup || ! journalctl -n 20 -u swaywatch-backup")
    assert town.metric("dashboard_backup_timestamp_seconds")[""] > 0
    key, records = server.run("swaywatch people key"), _records(town, "simulated")
    server.run(
        "systemctl stop swaywatch-dashboard; rm -r /var/lib/swaywatch-dashboard;"
        "systemctl start swaywatch-dashboard"
    )
    pid = server.show("swaywatch-dashboard", "MainPID")
    as_pi(
        server, f"sudo swaywatch dashboard restore {server.run('ls /var/lib/swaywatch-backups/*')}"
    )
    _assert_alarm_stands(town)
    assert (server.run("swaywatch people key"), _records(town, "simulated")) == (key, records)
    assert town.site("simulated")["placard"] == "red"
    assert not server.run("find /var/lib/swaywatch-dashboard ! -user swaywatch-dashboard")
    assert server.show("swaywatch-dashboard", "MainPID") == pid
    assert server.show("swaywatch-dashboard", "ActiveState") == "active"


STEPS = (
    first_fleet,
    upgrade_fleet,
    upload_records,
    send_commands,
    replace_cards,
    restore_dashboard,
)
