"""The dashboard's own backup. No restore may lose an alarm or a placard."""

import json
import os
import shutil
import sqlite3
import tempfile
import threading
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from swaywatch.broker.link import Link
from swaywatch.protocol.files import BACKUP, MANIFEST
from swaywatch_dashboard import backup
from swaywatch_dashboard.backup import archive, jobs
from swaywatch_dashboard.config import DashboardConfig, WebConfig
from swaywatch_dashboard.people import acting
from swaywatch_dashboard.serving import serve
from testkit.broker import wait_for
from testkit.dashboard import publish
from testkit.fleet import Bench, alert, assessment, iso, state
from testkit.people import Person, add_account
from testkit.running import cli


class Stoppable(Bench):
    @contextmanager
    def stopped(self):
        self.close()
        self.fleet.people.store.close()
        yield
        self._open(self._settings)

    def back_up(self, target):
        with self.stopped():
            cli("dashboard", "backup", target, "--state-dir", self.folder)
        return target

    def restore(self, source, code=0):
        with self.stopped():
            return cli("dashboard", "restore", source, "--state-dir", self.folder, code=code).output

    def points(self, site):
        return [
            each.seq for each in self.fleet.store.points(self.fleet.sites[site]["pi"].id, 0, 9e9)
        ]

    def log(self, site):
        return self.fleet.store.entries(self.fleet.sites[site]["pi"].id)

    def conditions(self):
        return {each.site: each.lead.condition for each in self.fleet.buildings()}


@pytest.fixture
def old(tmp_path):
    with closing(Stoppable(tmp_path / "old")) as bench:
        yield bench


@pytest.fixture
def new(tmp_path):
    """A dashboard that began empty on another server, a day later."""
    with closing(Stoppable(tmp_path / "new")) as bench:
        bench.now_s += 86_400
        yield bench


def keep(bench, name, data=b"x"):
    path = bench.folder / "files" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def node_backup(bench, stream, baselines):
    lineage = {"stream": stream, "baselines": baselines, "windows": 9, "established": False}
    manifest = {"format": 2, "site": "a", "node": "pi", "made": iso(0), "lineage": lineage}
    with zipfile.ZipFile(path := keep(bench, f"a/pi/{BACKUP}"), "w") as file:
        file.writestr(MANIFEST, json.dumps(manifest))
    return path.read_bytes()


def test_everything_comes_back_in_an_empty_folder(old, tmp_path):
    old.state("a", 1), old.event("a", 1, assessment=assessment("moderate")), old.alert("a", 1)
    act = Person(old, name="inspector-1").inspect("a", "red")
    old.fleet.people.keep_file("a", "photo", b"jpeg")
    keep(old, "a/pi/e1.mseed", b"record"), keep(old, "a/pi/.scratch")
    file = old.back_up(tmp_path / "b.zip")
    assert file.stat().st_mode & 0o077 == 0 and backup.backed_up_s(old.folder)
    cli("dashboard", "restore", file, "--state-dir", tmp_path / "empty")
    with closing(Stoppable(tmp_path / "empty")) as new:
        assert (new.conditions(), new.points("a"), new.log("a")) == (
            {"a": "alarm"},
            [1],
            old.log("a"),
        )
        assert new.node("a").graded.grade == "moderate"
        assert len(new.fleet.earthquakes.sequences) == 1
        people = new.fleet.people
        assert people.standing["a"].id == act.id and people.file("a", "photo") == b"jpeg"
        assert people.store.public_key == old.fleet.people.store.public_key
        assert (
            people.accounts.find("inspector-1")
            and new.fleet.store.identity == old.fleet.store.identity
        )
        assert [path.name for path in new.folder.glob("files/*/*/*")] == ["e1.mseed"]
        assert people.store.path.stat().st_mode & 0o077 == 0


def test_an_older_backup_undoes_nothing_that_has_happened_since(old, tmp_path):
    old.state("a", 1), old.state("b", 1), old.state("closed", 1, "alarm")
    old.now_s += 60
    old.state("closed", 1, stream="new-card")
    add_account(old.fleet, "viewer-1", "viewer")
    record = keep(old, "a/pi/e1.json", b"first")
    file = old.back_up(tmp_path / "b.zip")

    old.now_s += 60
    old.alert("a", 1), old.state("a", 2, "alarm"), old.state("b", 2), old.state("c", 1, "alarm")
    old.event("a", 1, assessment=assessment("extensive"))
    acting.close(old.fleet, old.fleet.sites["closed"]["pi"], "inspector-1", "Seen.")
    Person(old, name="inspector-1").inspect("b", "red")
    old.fleet.people.accounts.remove(old.fleet.people.accounts.find("viewer-1"))
    record.write_bytes(b"revised")
    before = old.conditions(), old.log("a"), old.points("a")
    assert before[0]["closed"] == "normal"
    for _ in range(2):
        old.restore(file)
        assert (old.conditions(), old.log("a"), old.points("a")) == before
        assert old.fleet.people.standing["b"].placard == "red"
        assert [each.name for each in old.fleet.people.accounts.listed()] == ["inspector-1"]
        assert record.read_bytes() == b"revised" and len(old.fleet.earthquakes.sequences) == 1


def test_a_new_server_joins_what_it_has_heard_with_what_only_the_backup_knows(old, new, tmp_path):
    for site in ("later", "gone", "a", "felt"):
        old.state(site, 1), old.state(site, 2)
    old.state("ended", 1, "alarm"), old.state("forgot", 1, "alarm")
    old.event("felt", 1, assessment=assessment("moderate"))
    acting.retire(old.fleet, old.fleet.sites["gone"]["pi"], "inspector-1", "Demolished.")
    Person(old, name="inspector-1").inspect("a", "yellow")
    good = node_backup(old, "s1", ["b1"])
    file = old.back_up(tmp_path / "b.zip")

    new.state("other", 1), new.state("ended", 9), new.state("felt", 9), new.state("a", 9)
    new.state("forgot", 1, "learning", stream="blank")
    new.alert("later", 1), new.state("later", 9, "alarm")
    new.send(state("gone", 2, time_s=old.now_s), retained=True)
    Person(new, name="inspector-2").inspect("other", "red")
    node_backup(new, "blank", [])
    new.restore(file)

    found = new.conditions()
    assert [found[s] for s in ("later", "forgot", "ended")] == ["alarm", "alarm", "normal"]
    assert new.node("forgot").lost_baseline and "gone" not in found
    assert new.node("felt").graded.grade == "moderate"
    assert {s: a.placard for s, a in new.fleet.people.standing.items()} == {
        "a": "yellow",
        "other": "red",
    }
    assert [each.name for each in new.fleet.people.accounts.listed()] == [
        "inspector-1",
        "inspector-2",
    ]
    assert new.fleet.people.store.public_key == old.fleet.people.store.public_key
    assert (new.points("later"), new.points("other"), len(new.log("later"))) == ([1, 2, 9], [1], 1)
    assert new.node("later").missing == 6
    assert new.fleet.files.path(("a", "pi"), BACKUP).read_bytes() == good
    assert new.fleet.files.has_new_card("a", "pi")


def test_what_is_unsent_stays_and_what_was_sent_is_not_sent_again(old, receiver, tmp_path):
    old.restart(notify=(receiver.url(),), silent_after_s=1e6)
    old.alert("sent", 1)
    file = old.back_up(tmp_path / "b.zip")
    old.wait(1), old.alert("unsent", 1), old.restore(file), old.wait(1)
    assert [title.split()[-1] for title in receiver.titles()] == ["sent", "unsent"]


def test_a_restore_mends_a_damaged_history_and_keeps_it_aside(old, tmp_path):
    old.state("a", 1, "alarm")
    file = old.back_up(tmp_path / "b.zip")
    with old.stopped():
        (old.folder / "history.sqlite").write_bytes(b"spoilt" * 1000)
        cli("dashboard", "backup", file, "--state-dir", old.folder, code=2)
        cli("dashboard", "restore", file, "--state-dir", old.folder)
    assert old.conditions() == {"a": "alarm"}
    assert next(old.folder.glob("replaced-*/history.sqlite")).read_bytes().startswith(b"spoilt")


@pytest.mark.parametrize("fault", ["cut", "flipped", "newer", "newer history", "a node's"])
def test_a_bad_backup_changes_nothing(old, tmp_path, fault):
    old.state("a", 1, "alarm"), keep(old, "a/pi/e1.mseed", b"record")
    data = old.back_up(tmp_path / "b.zip").read_bytes()
    bad = tmp_path / "bad.zip"
    bad.write_bytes(data[:-200] if fault == "cut" else data.replace(b"record", b"recore"))
    if fault not in ("cut", "flipped"):
        shutil.unpack_archive(tmp_path / "b.zip", parts := tmp_path / "parts")
        if fault == "newer history":
            with closing(sqlite3.connect(parts / "history.sqlite")) as db:
                db.execute("PRAGMA user_version = 99")
        elif fault == "newer":
            (parts / archive.MANIFEST).write_text('{"format": 2}')
        else:
            (parts / archive.MANIFEST).rename(parts / MANIFEST)
        shutil.make_archive(tmp_path / "bad", "zip", parts)
    assert ("newer" in old.restore(bad, code=2)) == ("newer" in fault)
    assert old.conditions() == {"a": "alarm"} and not [*old.folder.glob("replaced-*")]


def test_a_folder_keeps_the_latest_and_nothing_else_is_overwritten(old, tmp_path, monkeypatch):
    (kept := tmp_path / "kept").mkdir()
    for name in ("dashboard-20200101T000000Z.zip", "dashboard-20210101T000000Z.zip", "mine.zip"):
        (kept / name).write_text("x")
    with old.stopped():
        cli("dashboard", "backup", kept / "mine.zip", "--state-dir", old.folder, code=2)
        cli("dashboard", "backup", kept, "--keep", 2, "--state-dir", old.folder)
        monkeypatch.setattr(archive, "RESERVE_BYTES", 10**18)
        cli("dashboard", "backup", kept, "--keep", 1, "--state-dir", old.folder, code=2)
    names = sorted(path.name for path in kept.iterdir())
    assert (len(names), names[0][:14], (kept / "mine.zip").read_text()) == (
        3,
        "dashboard-2021",
        "x",
    )


def test_the_oldest_backups_give_way_on_a_full_disk_but_never_the_latest(
    old, tmp_path, monkeypatch
):
    (kept := tmp_path / "kept").mkdir()
    for year in (2020, 2021, 2022):
        (kept / f"dashboard-{year}0101T000000Z.zip").write_bytes(bytes(10**6))

    def disk_usage(_):
        used = sum(path.stat().st_size for path in kept.iterdir())
        return SimpleNamespace(free=archive.RESERVE_BYTES + room - used)

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    for room, code, first in ((10**6, 2, "2020"), (3 * 10**6, 0, "2021")):  # noqa: B007
        with old.stopped():
            cli("dashboard", "backup", kept, "--state-dir", old.folder, code=code)
        assert first in min(kept.iterdir()).name and len([*kept.iterdir()]) == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_root_leaves_nothing_that_the_service_cannot_write(old, tmp_path):
    old.state("a", 1), keep(old, "a/pi/e1.mseed")
    file = old.back_up(tmp_path / "b.zip")
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, 12345, 12345)
        cli("dashboard", "restore", file, "--state-dir", name)
        cli("dashboard", "backup", file, "--state-dir", name)
        assert {path.stat().st_uid for path in Path(name).rglob("*")} == {12345}


@contextmanager
def serving(broker, folder):
    """Gives the dashboard as each opening has made it."""
    config = DashboardConfig(state_dir=folder, web=WebConfig(port=0))
    stop, opened = threading.Event(), []
    thread = threading.Thread(target=serve, args=(config, broker.config(), stop, opened.append))
    thread.start()
    try:
        wait_for(lambda: opened and opened[0].connected)
        yield opened
    finally:
        stop.set()
        thread.join()


def alarms(opened):
    return {each.site for each in opened[-1].fleet.buildings() if each.lead.condition == "alarm"}


def test_both_work_while_it_runs_and_the_lost_dashboards_queue_is_taken_up(broker, tmp_path):
    first, second, file = tmp_path / "first", tmp_path / "second", tmp_path / "b.zip"
    with serving(broker, first) as opened:
        publish(broker, [alert("before", 1)])
        wait_for(lambda: alarms(opened))
        cli("dashboard", "backup", file, "--state-dir", first)
        cli("dashboard", "--broker", broker.url, "--state-dir", first, code=2)
        assert len(opened) == 1
    publish(broker, [alert("between", 1)])
    with serving(broker, second) as opened:
        stand_in = opened[0].fleet.store.identity
        publish(broker, [alert("after", 1)])
        wait_for(lambda: alarms(opened))
        cli("dashboard", "restore", file, "--state-dir", second)
        wait_for(lambda: len(opened) == 2 and alarms(opened) == {"before", "between", "after"})
        assert opened[1].url == opened[0].url
        wait_for(lambda: not [*second.glob(".abandoned*")])
    with closing(Link(broker.config(), f"swaywatch-{stand_in}-record", persistent=True)) as link:
        link.open()
        assert not link.session_present


@pytest.mark.parametrize("survived", range(4))
def test_a_restore_that_is_cut_short_is_finished_at_the_next_start(
    old, new, tmp_path, monkeypatch, survived
):
    old.state("a", 1, "alarm"), new.state("b", 1, "alarm")
    Person(old).inspect("a", "red"), Person(new).inspect("b", "red")
    file, rename, done = old.back_up(tmp_path / "b.zip"), Path.rename, []

    def power_cut(path, target):
        if path.suffix == ".sqlite":
            if len(done) == survived:
                shutil.copytree(new.folder, tmp_path / "cut")
            done.append(path)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", power_cut)
    new.restore(file)
    jobs.finish_restore(tmp_path / "cut")
    with closing(Stoppable(tmp_path / "cut")) as again:
        assert again.conditions() == {"a": "alarm", "b": "alarm"}
        assert set(again.fleet.people.standing) == {"a", "b"} and again.points("b") == [1]


@pytest.mark.timeout(20, method="thread")
def test_a_backup_beside_an_older_dashboard_is_refused_and_does_not_hang(old, tmp_path):
    """0.1.0 holds its history, and does not look for requests."""
    old.state("a", 1)
    cli("dashboard", "backup", tmp_path / "b.zip", "--state-dir", old.folder, code=2)
    assert not (tmp_path / "b.zip").exists()
