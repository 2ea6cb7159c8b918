"""A node's backup reaches the dashboard by itself, and a new card takes up where it stopped."""

import shutil
import time
import zipfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
import yaml

from swaywatch import config
from swaywatch.config import yamltree
from swaywatch.mqtt import uploader
from swaywatch.protocol.files import BACKUP, MANIFEST, BackupManifest, Lineage
from swaywatch.runtime.offsite import uploading
from swaywatch.storage import database, reading
from swaywatch_dashboard.files.folder import FileFolder
from testkit.broker import wait_for
from testkit.dashboard import running
from testkit.running import Home, cli
from testkit.shipped_broker import ShippedBroker
from testkit.uploads import hand_over, saved_record


def test_a_new_card_takes_up_where_the_old_one_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(uploader, "FIRST_PATIENCE_S", 20.0)  # a busy machine
    with ShippedBroker(tmp_path) as broker:
        broker.add("dashboard"), broker.add("s/n")
        mqtt = broker.node_settings("s/n")
        with running(broker, tmp_path, login=broker.login("dashboard")) as dashboard:
            held = dashboard.fleet.files
            old = Home(tmp_path / "old", mqtt=mqtt)
            old.path.write_text(old.path.read_text() + "# the password is swordfish\n")
            old.add_day((45, 1.0))
            old.cli("run")
            before_alarm = held.path(("s", "n"), BACKUP).read_bytes()
            token = reading.overview(old.state_dir).saved.head.client_token
            with zipfile.ZipFile(held.path(("s", "n"), BACKUP)) as archive:
                assert b"swordfish" not in archive.read("node.yaml")
                copy = archive.extract("node.db", tmp_path)
            with closing(database.open_readable(tmp_path / copy)) as db:
                assert database.read_head(db).client_token != token

            old.add_day((30, 0.92))
            old.cli("run")
            assert held.path(("s", "n"), BACKUP).read_bytes() != before_alarm
            held.path(("s", "n"), BACKUP).write_bytes(before_alarm)  # as if the card had died then

            blank = Home(tmp_path / "blank", mqtt=mqtt)
            blank.add_day((50, 0.92))
            blank.cli("run")
            assert held.has_new_card("s", "n")
            assert held.path(("s", "n"), BACKUP).read_bytes() == before_alarm

            new = Home(tmp_path / "new")
            new.path.write_text(yaml.safe_dump({"site": "s", "node": "other", "mqtt": mqtt}))
            new.cli("restore", "--from-dashboard", code=2)
            new.path.write_text(yaml.safe_dump({"site": "s", "node": "n", "mqtt": mqtt}))
            cli("restore", "-c", new.path, "--from-dashboard")
            assert yaml.safe_load(new.path.read_text()) == old.settings
            shutil.copy(old.folder / "day-1.npy", new.folder)
            new.add_day((2, 1.0))
            new.cli("run")
            latest, last = (reading.overview(one.state_dir).saved.latest for one in (new, old))
            assert latest.state().baseline == last.state().baseline
            assert latest.state().state == "alarm"
            wait_for(lambda: not held.has_new_card("s", "n"))
            (node,) = dashboard.fleet.statuses("s")
            assert node.condition == "alarm" and not node.lost_baseline


GOOD = Lineage("a", ("b1",), 5000, established=False)


@pytest.mark.parametrize(
    ("new", "replaces"),
    [
        (Lineage("a", ("b2",), 6000, False), True),  # the same card
        (Lineage("b", ("b1",), 4000, False), True),  # restored
        (Lineage("b", (), 9000, False), False),  # empty
        (Lineage("b", ("b9",), 9000, False), False),  # has learned the building as it is now
        (Lineage("b", ("b9",), 90, True), True),  # because a person told it to
        (None, False),
    ],
)
def test_only_its_continuation_or_an_established_card_replaces_a_backup(tmp_path, new, replaces):
    held, key = FileFolder(tmp_path, 1 << 20), ("s", "n")
    for name, lineage in (("good", GOOD), ("new", new)):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            manifest = BackupManifest(2, *key, "2027-01-02T00:00:00Z", lineage)
            archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        assert hand_over(held, key, tmp_path / name, BACKUP)
        assert not hand_over(held, key, tmp_path / name, BACKUP)
    kept = {path.name: path.read_bytes() for path in held.path(key).iterdir()}
    assert kept[BACKUP] == (tmp_path / ("new" if replaces else "good")).read_bytes()
    assert (tmp_path / "good").read_bytes() in kept.values() or new.continues(GOOD)


def test_settings_lose_their_secrets_and_nothing_else():
    typed = (
        "\ufeffsite: 010  # root password: a1\r\nnode: '1e3'\r\nmodel:\r\n"
        "mqtt: {password_file: p, allow_cleartext_password: yes}\r\n"
        "sources:\r\n- &a {type: École, api_key: a2, url: 'https://me:a3@host/x'}\r\n"
        "- *a\r\n---\r\n"
    ).encode()
    clean = yamltree.without_secrets(typed, "")
    assert not any(secret in clean for secret in (b"a1", b"a2", b"a3"))
    source = {"type": "École", "url": "https://host/x"}
    assert yamltree.parse(clean, "") == yamltree.parse(typed, "") | {"sources": [source] * 2}
    assert b"site: 010" in clean
    for own in (b"site: b # mine", b"{site: b}", b"site: b\n---\n"):
        whole = yamltree.parse(yamltree.completed(own, clean, ""), "")
        assert whole == yamltree.parse(clean, "") | {"site": "b"}


def test_a_dashboard_that_is_set_up_later_gets_the_earthquake_and_every_backup(broker, tmp_path):
    judge = Home(tmp_path / "judge", broker.url, sources=[{"type": "sim", "speed": 120}])
    end = saved_record(judge.state_dir / "events", start_s=time.time() - 9000)
    floor = Home(tmp_path / "floor", broker.url, node="floor", sources=[{"type": "sim"}])
    with (
        broker.subscribe("swaywatch/s/+/upload") as listener,
        judge.running(),
        uploading(config.load(floor.path), None, lambda: True),
    ):
        broker.publish("swaywatch/s/floor/status", "online", retain=True)
        wait_for(lambda: listener.received)
        with running(broker, tmp_path) as dashboard:
            fleet = dashboard.fleet
            wait_for(lambda: fleet.earthquakes.of("s", "n", end.id))
            assert (
                fleet.files.record("s", "n", end.id).read_bytes() == Path(end.record).read_bytes()
            )
            wait_for(lambda: all(fleet.files.backed_up_s("s", node) for node in ("n", "floor")))
            bare = {name: floor.settings[name] for name in ("site", "node", "mqtt")}
            floor.path.write_text(yaml.safe_dump(bare))
            floor.cli("restore", "--from-dashboard")
    assert yaml.safe_load(floor.path.read_text()) == floor.settings
