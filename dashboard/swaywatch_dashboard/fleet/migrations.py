"""Every change of the store's format, each in one transaction, so that a kill leaves it whole.

Steps work on plain JSON, and never on the classes that may since have changed.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from swaywatch.versions import Format

FORMAT = Format("history", 2, remedy="Restore it from a copy, or move it away to start afresh.")

Json = dict[str, Any]

_VERSION_1 = (
    "CREATE TABLE identity (id TEXT NOT NULL)",
    "INSERT INTO identity VALUES (lower(hex(randomblob(4))))",
    "CREATE TABLE trackers (id INTEGER PRIMARY KEY, body BLOB NOT NULL)",
    "CREATE TABLE notices (id INTEGER PRIMARY KEY, body BLOB NOT NULL)",
    "CREATE TABLE samples (node INTEGER, level INTEGER, time_s REAL, stream TEXT, seq INTEGER,"
    " body BLOB NOT NULL, PRIMARY KEY (node, level, time_s, stream, seq)) WITHOUT ROWID",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, node INTEGER, kind TEXT, time_s REAL,"
    " body BLOB NOT NULL)",
    "CREATE INDEX entries_by_node ON entries (node, time_s)",
    "CREATE INDEX entries_by_kind ON entries (kind, id)",
)
# Version 1's names, and version 2's.
_TRACKER = {
    **{name: name for name in ("id", "site", "node", "streams", "lost_baseline", "retired")},
    "current": "current_stream",
    "first_seen_s": "first_seen",
    "heard_s": "heard",
    "live_s": "last_live",
    "offline_s": "offline_since",
    "shakings": "events",
    "absence_told": "absence_notified",
}
_STREAM = {
    **{n: n for n in ("seen", "state", "alert", "alert_seq", "alarm_since", "closed_since")},
    "live_seq": "present_seq",
    "baseline_id": "baseline",
    "owed_from": "alert_due_from",
    "told": "alerted",
    "stood_in": "substituted",
}
_NOTICE = {
    **{name: name for name in ("id", "site", "node", "kind", "level", "body", "sent_to")},
    "created_s": "created",
    "title": "headline",
}


def upgrade(db: sqlite3.Connection, place: object) -> None:
    """Bring a new or older store to `FORMAT.version`."""
    found = _version(db)
    if found == FORMAT.version:
        return
    with _transaction(db, FORMAT.version):
        if found == 0:
            for statement in _VERSION_1:
                db.execute(statement)
        FORMAT.upgrade(db, found or 1, [_1_to_2], place)


def downgrade(db: sqlite3.Connection, place: object) -> None:
    """Back to version 1, with every alarm and unsent notice, for the installer's rollback."""
    if _version(db) == 0 or FORMAT.check(_version(db), place) == 1:
        return
    with _transaction(db, 1):
        db.execute("DROP TABLE broker")
        # Version 1 would send an earthquake's digest to people who may not see its sites.
        db.execute(
            "DELETE FROM notices WHERE json_extract(CAST(body AS TEXT), '$.kind') = 'earthquake'"
        )
        _rewrite(db, "trackers", _tracker_2_to_1)
        _rewrite(db, "notices", _notice_2_to_1)
        _rewrite(db, "entries", lambda entry: entry | {"what": _older(entry["what"])})


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def _transaction(db: sqlite3.Connection, version: int) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.execute(f"PRAGMA user_version = {version}")


def _rewrite(db: sqlite3.Connection, table: str, step: Callable[[Json], Json]) -> None:
    for key, body in db.execute(f"SELECT id, body FROM {table}").fetchall():
        if (new := step(json.loads(body))) != json.loads(body):
            db.execute(f"UPDATE {table} SET body = ? WHERE id = ?", (json.dumps(new).encode(), key))


def _renamed(old: Json, names: dict[str, str]) -> Json:
    if unknown := old.keys() - names.keys():
        raise ValueError(f"unknown field `{min(unknown)}`")
    return {new: old[name] for name, new in names.items()}


def _restored(new: Json, names: dict[str, str]) -> Json:
    return {old: new[name] for old, name in names.items()}


def _1_to_2(db: sqlite3.Connection) -> sqlite3.Connection:
    _rewrite(db, "trackers", _tracker_1_to_2)
    _rewrite(db, "notices", _notice_1_to_2)
    notices = [json.loads(body) for (body,) in db.execute("SELECT body FROM notices ORDER BY id")]
    levels = [notice["level"] for notice in notices if notice["kind"] == "link"]
    memory = {
        "had_session": db.execute("SELECT 1 FROM trackers").fetchone() is not None,
        "cut_off_notified": levels[-1:] == ["warning"],
        "session_lost": None,
    }
    db.execute("CREATE TABLE broker (id INTEGER PRIMARY KEY, body BLOB NOT NULL)")
    db.execute("INSERT INTO broker VALUES (0, ?)", (json.dumps(memory).encode(),))
    return db


def _tracker_1_to_2(old: Json) -> Json:
    new, in_alarm = _renamed(old, _TRACKER), False
    for name, stream in old["streams"].items():
        report = stream["alert"] or stream["state"]
        if report and report["state"] == "alarm":
            in_alarm |= name == old["current"] or report["since"] != stream["closed_since"]
    return new | {
        "streams": {
            name: _renamed(stream, _STREAM) | {"present_time": None, "alert_time": None}
            for name, stream in old["streams"].items()
        },
        "events": {
            "felt": [
                {
                    "happened": each["at_s"],
                    "message": each["message"],
                    "earthquake": _earthquake(each["message"]),
                }
                for each in old["shakings"]
            ],
            "cleared": None,
        },
        "last_live_stream": old["current"],
        "twin_signs": {},
        "alarm_notified": in_alarm,
        "notified": 0.0,
    }


def _earthquake(event: Json) -> Json | None:
    """Only a store that was rolled back has an assessment."""
    assessment = event.get("assessment")
    return assessment and assessment | {"id": event["id"], "time": event["time"]}


def _notice_1_to_2(old: Json) -> Json:
    """Version 1 kept a notice's meaning in its words, and the node's state among them."""
    new = _renamed({name: value for name, value in old.items() if name != "name"}, _NOTICE)
    headline, kind, lines = old["title"].partition(": ")[0], old["kind"], old["body"].split("\n")
    if kind == "alert":
        by_level = {"failure": "alarm", "info": "drill"}.get(old["level"], "warning")
        kind = "ended" if headline == "Alarm ended" else by_level if old["site"] else "link"
    else:
        lines = [line for line in lines if not line.startswith("Its last state was ")]
        lines[0] = lines[0].partition(" The state is ")[0]
    return new | {
        "kind": kind,
        "headline": headline,
        "body": "\n".join(lines),
        "state": "alarm" if kind == "alarm" else None,
        "grade": None,
        "offered": True,
    }


def _tracker_2_to_1(new: Json) -> Json:
    streams = {name: _restored(stream, _STREAM) for name, stream in new["streams"].items()}
    return _restored(new, _TRACKER) | {
        "streams": {name: s | {"alert": _older(s["alert"])} for name, s in streams.items()},
        "shakings": [
            {"at_s": each["happened"], "message": each["message"]} for each in new["events"]["felt"]
        ],
    }


def _notice_2_to_1(new: Json) -> Json:
    site, kind = new["site"], new["kind"]
    return _restored(new, _NOTICE) | {
        "kind": kind if kind in ("absent", "back") else "alert",
        "title": f"{new['headline']}: {site}" if site else new["headline"],
        "name": f"{site} ({new['node']})",
    }


def _older(message: Json | None) -> Json | None:
    """Version 1 knows no inspections, and ignores every field that messages have gained."""
    if message and message.get("cause") == "inspection":
        return message | {"cause": "operator"}
    return message
