"""The store that the last release wrote, and the names that this one writes."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

from swaywatch.versions import FormatError
from swaywatch_dashboard.fleet.rollback import roll_back
from swaywatch_dashboard.fleet.store import FleetStore
from testkit import stored
from testkit.fleet import START_S, Bench, alert, assessment, placard, state
from testkit.people import Person

# Changing one of these takes a new version, and a step in migrations.py.
STORED_NAMES = {
    "tracker": "id site node streams current_stream last_live_stream first_seen heard last_live"
    " offline_since events lost_baseline twin_signs absence_notified alarm_notified notified"
    " retired",
    "stream": "seen state alert baseline present_seq present_time alert_seq alert_time"
    " alarm_since closed_since alert_due_from alerted substituted peak",
    "events": "felt cleared",
    "event": "happened message earthquake",
    "notice": "id created site node kind level headline body state grade sent_to offered to",
    "broker": "had_session cut_off_notified session_lost",
    "entry": "at_s what",
}


@pytest.fixture
def old(version_1, tmp_path):
    return shutil.copytree(version_1 / "dashboard", tmp_path / "old")


def query(folder, statement, *values):
    with closing(sqlite3.connect(folder / "history.sqlite")) as db, db:
        return db.execute(statement, values).fetchall()


def first(folder, table):
    return json.loads(query(folder, f"SELECT body FROM {table} ORDER BY id")[0][0])


def dump(folder):
    with closing(sqlite3.connect(folder / "history.sqlite")) as db:
        return list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()


def test_last_releases_store_opens_with_its_carried_alarm_and_unsent_notices(old, receiver):
    identity = query(old, "SELECT id FROM identity")[0][0]
    with closing(Bench(old, notify=(receiver.url(),))) as bench:
        node = bench.node("tower-a")
        assert (node.condition, node.carried, node.lost_baseline) == ("alarm", True, True)
        assert bench.node("school").report.state == "normal"
        store = bench.fleet.store
        assert sum(len(store.points(number, 0, 2e9)) for number in (0, 1)) == 150
        assert (len(store.entries(0)), store.identity) == (2, identity)
        assert "fell by 8.1%" in bench.get("/buildings/tower-a/report").text
        bench.wait(30)
        bench.restart()
        bench.wait(30)
    assert receiver.titles() == ["Alarm: tower-a", "Baseline lost: tower-a"]
    assert "fell by 8.1%" in receiver.received[0]["message"]


def test_recipient_that_had_a_notice_before_the_upgrade_does_not_get_it_again(
    tmp_path, release, receiver
):
    urls = (receiver.url(), receiver.url("down"))
    script = f"""
import json, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from swaywatch_dashboard.fleet.hub import Hub, Received
from swaywatch_dashboard.fleet.store import Store
from swaywatch_dashboard.notify.courier import Courier
from swaywatch_dashboard.settings import Settings
hub = Hub(Settings(notify={urls}), Store(Path(sys.argv[1])))
hub.take("alerts", [Received("swaywatch/a/pi/alert", sys.argv[2].encode())])
with ThreadPoolExecutor() as senders:
    Courier(hub, senders).dispatch(outage_spreading=False)
hub.store.close()
"""
    receiver.failing.add("down")
    release.python("-c", script, tmp_path, json.dumps(alert("a", 1, time_s=START_S)))
    receiver.failing.clear()
    with closing(Bench(tmp_path, notify=urls)) as bench:
        bench.wait(30)
    assert receiver.titles() == receiver.titles("down") == ["Alarm: a"]


@pytest.mark.parametrize("name", ["drift", "unsent"])
def test_old_nodes_messages_are_read_whole(bench, old_node, name):
    messages = list(stored.messages(old_node(name)).values())
    for message in messages:
        bench.send(message)
    node = bench.node(messages[0]["site"])
    assert (bench.fleet.counts["dropped"], node.report.version) == (0, None)
    last = [each for each in messages if each["type"] == "state"][-1]
    assert (node.report.state, list(node.report.problems)) == (last["state"], last["problems"])


def test_kill_at_any_statement_of_the_migration_leaves_the_old_store_whole(old):
    script = """
import itertools, os, sqlite3, sys
from pathlib import Path
from swaywatch_dashboard.fleet.store import FleetStore
folder, connect = Path(sys.argv[1]), sqlite3.connect
def dump():
    db = connect(folder / "history.sqlite")
    found = list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()
    db.close()
    return found
before = dump()
for last in itertools.count():
    if os.fork() == 0:
        count = itertools.count()
        def doomed(*arguments, **options):
            db = connect(*arguments, **options)
            db.set_trace_callback(lambda _: next(count) == last and os.kill(os.getpid(), 9))
            return db
        sqlite3.connect = doomed
        FleetStore(folder)
        os._exit(0)
    os.wait()
    if dump() != before:
        break
print(last)
"""
    done = subprocess.run([sys.executable, "-c", script, old], capture_output=True, check=True)
    assert int(done.stdout) > 12
    assert dump(old)[1] == (2,)
    with closing(Bench(old)) as bench:
        assert bench.node("tower-a").carried


def test_old_store_of_another_shape_is_refused_and_left_alone(old):
    body = first(old, "notices")
    body["heading"] = body.pop("title")
    query(old, "UPDATE notices SET body = ? WHERE id = 1", json.dumps(body).encode())
    before = dump(old)
    with pytest.raises(FormatError) as refusal:
        FleetStore(old)
    assert (refusal.value.kind, dump(old)) == ("mismatch", before)


@pytest.fixture
def new(tmp_path):
    with closing(Bench(tmp_path / "new", notify=("json://127.0.0.1:1",))) as bench:
        bench.event("a", 1, assessment=assessment("moderate"))
        bench.alert("a", 1, cause="inspection", **placard("red", START_S))
    return tmp_path / "new"


def test_stored_names_are_the_chosen_ones(new):
    tracker = first(new, "trackers")
    found = {
        "tracker": tracker,
        "stream": tracker["streams"]["s1"],
        "events": tracker["events"],
        "event": tracker["events"]["felt"][0],
        "notice": first(new, "notices"),
        "broker": first(new, "broker"),
        "entry": first(new, "entries"),
    }
    assert {name: " ".join(value) for name, value in found.items()} == STORED_NAMES


@pytest.mark.parametrize(
    "change",
    [
        lambda tracker: tracker["streams"]["s1"].pop("alert"),
        lambda tracker: tracker.pop("lost_baseline"),
        lambda tracker: tracker["events"].update(novelty=1),
    ],
)
def test_missing_or_unknown_name_is_loud(new, change):
    tracker = first(new, "trackers")
    change(tracker)
    query(new, "UPDATE trackers SET body = ?", json.dumps(tracker).encode())
    with pytest.raises(FormatError) as refusal:
        Bench(new)
    assert refusal.value.kind == "mismatch"


def test_rollback_leaves_the_last_release_its_alarm_and_notice(new, release, receiver):
    for _ in range(2):
        assert CliRunner().invoke(roll_back, [str(new)]).exit_code == 0
    script = """
import sys
from pathlib import Path
from swaywatch_dashboard.fleet.hub import Hub
from swaywatch_dashboard.fleet.store import Store
from swaywatch_dashboard.settings import Settings
hub = Hub(Settings(notify=("json://127.0.0.1:1",)), Store(Path(sys.argv[1])))
(recipient,) = hub.outbox.recipients.values()
print(hub.standings("a")[0].condition, len(hub.store.entries(0)), len(recipient.waiting))
"""
    assert release.python("-c", script, new).stdout.split() == ["alarm", "2", "1"]
    with closing(Bench(new, notify=(receiver.url(),))) as bench:
        bench.wait(30)
        assert (bench.node("a").inspection.placard, bench.node("a").graded.grade) == (
            "red",
            "moderate",
        )
    assert receiver.titles() == ["Alarm, red placard: a"]


def test_a_placard_that_only_the_dashboard_holds_is_an_alarm_after_a_rollback(tmp_path, release):
    with closing(Bench(tmp_path)) as bench:
        inspector = Person(bench)
        for site, colour in (("a", "red"), ("b", "green")):
            bench.state(site, 1)
            inspector.inspect(site, colour)
    assert CliRunner().invoke(roll_back, [str(tmp_path)]).exit_code == 0
    script = """
import sys
from pathlib import Path
from swaywatch_dashboard.fleet.hub import Hub, Received
from swaywatch_dashboard.fleet.store import Store
from swaywatch_dashboard.settings import Settings
hub = Hub(Settings(), Store(Path(sys.argv[1])))
hub.take("present", [Received("swaywatch/a/pi/state", sys.argv[2].encode())])
print(*(len(tracker.carried) for tracker in hub.trackers))
hub.store.close()
"""
    later = json.dumps(state("a", 2, time_s=START_S + 60))
    assert release.python("-c", script, tmp_path, later).stdout.split() == ["1", "0"]
    with closing(Bench(tmp_path)) as bench:
        bench.now_s += 120
        bench.state("a", 3)
        assert bench.node("a").condition == "alarm"
        Person(bench, name="Another").inspect("a", "green")
        assert bench.node("a").condition == "normal"
