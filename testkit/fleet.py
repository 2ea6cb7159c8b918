"""Messages as any publisher might send them, and a dashboard without a network."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from urllib3 import encode_multipart_formdata

from swaywatch.broker.link import Delivery
from swaywatch.protocol.earthquake import GRADES
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.links import LEAVES, FeedTrouble
from swaywatch_dashboard.fleet.store import FleetStore
from swaywatch_dashboard.notify.sender import Sender
from swaywatch_dashboard.notify.watchdog import Watchdog
from swaywatch_dashboard.web.app import build_app
from swaywatch_dashboard.web.listing import listing

START_S = datetime(2026, 3, 1, 10, tzinfo=UTC).timestamp()


def iso(time_s):
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def envelope(kind, site, seq, time_s):
    source = {"site": site, "node": "pi", "stream": "s1", "seq": seq}
    return {
        "schema": 1,
        "type": kind,
        **source,
        "time": iso(time_s or time.time()),
        "clock_ok": True,
    }


def state(site, seq, condition="normal", time_s=None, **fields):
    """Only the fields that every publisher must know."""
    message = envelope("state", site, seq, time_s)
    baseline = {"id": "b1", "from": iso(START_S - 9e5), "to": iso(START_S - 8e5)}
    return message | {
        "state": condition,
        "since": message["time"],
        "acknowledged": False,
        "reason": f"The reason for {condition}.",
        "score": 2.4 if condition == "alarm" else 0.2,
        "temperature_c": 11.5,
        "baseline": None if condition == "learning" else baseline,
        "quality": {"ok": True, "faults": []},
        "modes": [{"frequency_hz": 1.219, "baseline_hz": 1.22}],
        "damage": None,
        "opinions": {},
        **fields,
    }


def alert(site, seq, condition="alarm", time_s=None, **fields):
    own = {"type": "alert", "previous": "normal", "cause": "change"}
    return state(site, seq, condition, time_s, **own | fields)


def event(site, seq, which="end", time_s=None, drift=None, **fields):
    drifts = [{"from_floor": 0, "to_floor": 2, "direction": "x", "ratio": drift}] if drift else []
    peaks = [{"channel": "X2", "acceleration_m_s2": 2.1, "displacement_m": 0.03}]
    own = {"event": which, "id": "e1", "peaks": peaks, "drifts": drifts}
    return envelope("event", site, seq, time_s) | own | fields


def health(site, time_s, **fields):
    disk = {"free_bytes": 2 * 10**10, "size_bytes": 3 * 10**10, "writable": True}
    source = {"schema": 1, "type": "health", "site": site, "node": "pi", "time": iso(time_s)}
    own = {"clock_ok": True, "version": "0.2.0", "role": "node", "uptime_s": 86_400, "disk": disk}
    return source | own | fields


def assessment(grade, ratio=0.013, **fields):
    """Seven tenths on `grade`, and the rest on its neighbours."""
    if grade is None:
        return {"grade": None, **fields}
    index = GRADES.index(grade)
    chances = dict.fromkeys(GRADES, 0.0) | {grade: 0.7}
    for neighbour in (max(index - 1, 0), min(index + 1, 4) if index else 0):
        chances[GRADES[neighbour]] += 0.15
    drift = {"ratio": ratio, "low": 0.6 * ratio, "high": 2 * ratio, "storey": 1, "direction": "x"}
    return {"grade": grade, "probabilities": chances, "drift": drift, **fields}


def earthquake(grade, time_s, name="e1", **fields):
    """The fields of a state that an earthquake of this grade leads to."""
    held = [cause(name, "drift", time_s)] if grade not in (None, "none") else []
    quake = assessment(grade, **fields) | {"id": name, "time": iso(time_s)}
    return {"version": "0.2.0", "earthquake": quake, "alarms": held}


def placard(colour, time_s, *others):
    """The fields of a state under this placard, with `others` of the alarm's causes."""
    posted = {"placard": colour, "who": "The engineer", "time": iso(time_s), "note": "Storey 1."}
    held = [cause("placard", "inspection", time_s)] * (colour != "green") + list(others)
    return {"version": "0.2.0", "inspection": posted, "alarms": held, "acknowledged": bool(held)}


def cause(name, kind, time_s):
    return {"id": name, "cause": kind, "time": iso(time_s), "reason_code": kind, "reason": "Why."}


def topic(message, leaf=None):
    return f"swaywatch/{message['site']}/{message['node']}/{leaf or message['type']}"


class WebReply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class Bench:
    """A dashboard whose clock stands still, and whose messages are handed to it."""

    password = None

    def __init__(self, folder, **settings):
        self.folder, self.now_s = folder, START_S
        self._open(settings)

    def _open(self, settings, connected=True):
        self._settings = settings
        self.fleet = Fleet(DashboardConfig(**settings), FleetStore(self.folder), lambda: self.now_s)
        self.fleet.store._db.execute("PRAGMA synchronous = OFF")
        self.connect() if connected else self.cut_off()
        self._watchdog, self._sender = Watchdog(self.fleet), Sender(self.fleet, lambda work: work())

    def restart(self, connected=True, **settings):
        self.close()
        self._open(self._settings | settings, connected)

    def close(self):
        self.fleet.store.close()

    def connect(self):
        for feed in LEAVES:
            self.fleet.set_link(feed, None)

    def cut_off(self):
        for feed in LEAVES:
            self.fleet.set_link(feed, FeedTrouble("unreachable", "No route."))

    def deliver(self, topic, payload, retained=False, feeds=LEAVES):
        saved = [self.fleet.take(feed, [Delivery(topic, payload, retained, 0)]) for feed in feeds]
        return all(saved)

    def send(self, message, leaf=None, **options):
        return self.deliver(topic(message, leaf), json.dumps(message).encode(), **options)

    def state(self, site, seq, condition="normal", **fields):
        return self.send(state(site, seq, condition, self.now_s, **fields))

    def alert(self, site, seq, condition="alarm", **fields):
        return self.send(alert(site, seq, condition, self.now_s, **fields))

    def event(self, site, seq, which="end", **fields):
        return self.send(event(site, seq, which, self.now_s, **fields))

    def status(self, site, word, node="pi"):
        self.deliver(f"swaywatch/{site}/{node}/status", word.encode())

    def wait(self, seconds, step_s=5):
        for _ in range(max(round(seconds / step_s), 1)):
            self.now_s += min(step_s, seconds)
            self._sender.dispatch(outage_spreading=self._watchdog.check())

    def get(self, address, form=None, headers=None):
        """As a browser on loopback would. With `form`, it posts those fields and `Path`s."""
        path, _, query = address.partition("?")
        sent = {"host": "localhost", "sec-fetch-site": "same-origin"}
        body = urlencode(form or {}).encode()
        if form:
            sent["content-type"] = "application/x-www-form-urlencoded"
        if files := {
            k: (v.name, v.read_bytes()) for k, v in (form or {}).items() if isinstance(v, Path)
        }:
            body, sent["content-type"] = encode_multipart_formdata(form | files)
        scope = {
            "type": "http",
            "asgi": {"spec_version": "2.4"},
            "method": "POST" if form else "GET",
            "path": path,
            "query_string": query.encode(),
            "headers": [(k.encode(), v.encode()) for k, v in (sent | (headers or {})).items()],
        }
        parts = []

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(part):
            parts.append(part)

        with ThreadPoolExecutor(1) as apart:  # a browser may hold this thread's event loop
            apart.submit(
                asyncio.run, build_app(self.fleet, self.password)(scope, receive, send)
            ).result()
        got = {name.decode(): value.decode() for name, value in parts[0]["headers"]}
        return WebReply(parts[0]["status"], got, b"".join(part["body"] for part in parts[1:]))

    def node(self, site):
        return self.fleet.statuses(site)[0]

    def order(self, **query):
        return [row.lead.site for row in listing(self.fleet, query).matching]
