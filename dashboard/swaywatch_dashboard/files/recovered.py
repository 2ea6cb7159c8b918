"""An event whose messages never came, as before the dashboard's first start, is in its record."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from swaywatch.errors import InputError
from swaywatch.protocol.messages import EventMessage
from swaywatch.saved_events import EventFile
from swaywatch_dashboard.fleet.decoding import Unreadable, read
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.store import LogEntry


def recover_event(fleet: Fleet, site: str, node: str, record: Path) -> None:
    """It joins the log and its earthquake. It is old news, and the node's state has its verdict."""
    try:
        message = read(site, node, "event", msgspec.json.encode(_end(site, node, record)))
    except (InputError, Unreadable, ValueError, OverflowError):
        return
    assert isinstance(message, EventMessage)
    with fleet.lock:
        tracker = fleet.tracker(site, node)
        if any(each.message.id == message.id for each in tracker.events.felt):
            return
        logged = (entry.what for entry in fleet.store.entries(tracker.id))
        if any(isinstance(each, EventMessage) and each.id == message.id for each in logged):
            return
        fleet.store.add_entry(tracker.id, LogEntry(fleet.clock(), message))
        if message.clock_ok:  # or nothing says which earthquake it was
            fleet.earthquakes.take_event(message, fleet.clock(), is_news=False)
        fleet.store.commit()


def _end(site: str, node: str, record: Path) -> EventMessage:
    end = EventFile(record).saved.event
    return EventMessage(
        site=site,
        node=node,
        stream="record",
        seq=0,
        time=datetime.fromtimestamp(end.time_s, UTC),
        clock_ok=end.clock_ok,
        event="end",
        id=end.id,
        confirmed=end.confirmed,
        peaks=end.peaks,
        drifts=end.drifts or None,
        summary=end.summary,
        revision=end.revision,
        shaking=end.intensity,
        assessment=end.assessment,
    )
