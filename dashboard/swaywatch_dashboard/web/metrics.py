"""`/metrics`, in Prometheus's text format. What is not known has no series."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.samples import Sample
from starlette.requests import Request
from starlette.responses import Response

from swaywatch.release import VERSION
from swaywatch_dashboard import backup
from swaywatch_dashboard.fleet.buildings import BuildingStatus
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.health import Computer
from swaywatch_dashboard.fleet.links import LEAVES
from swaywatch_dashboard.fleet.status import posted_placard
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.rendering import fleet_of

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Between these, the lock is free for an alert.
SITES_AT_ONCE = 500

Series = tuple[dict[str, str], float | None]


def _disk(name: str) -> Callable[[Computer], float | None]:
    return lambda computer: getattr(computer.disk, name, None)


NODE_GAUGES: dict[str, tuple[str, Callable[[Computer], float | None]]] = {
    "up": ("Whether it is heard.", lambda c: c.up),
    "last_heard_timestamp_seconds": ("When it was last heard.", lambda c: c.heard_s),
    "start_time_seconds": ("When swaywatch last started there.", lambda c: c.started_s),
    "disk_free_bytes": ("Room for its state folder.", _disk("free_bytes")),
    "disk_size_bytes": ("The size of that disk.", _disk("size_bytes")),
    "disk_writable": ("Whether that can be written.", _disk("writable")),
    "clock_synchronised": ("Whether NTP keeps its clock.", lambda c: c.clock_ok),
    "clock_offset_seconds": ("How far its clock is ahead of ours.", lambda c: c.ahead_s),
    "sensor_faults": (
        "Its channels' faults.",
        lambda c: None if c.faults is None else len(c.faults),
    ),
    "problems": ("Problems that it reports.", lambda c: len(c.problems)),
}


@dataclass(frozen=True, slots=True)
class Families:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def page(request: Request) -> Response:
    fleet, who = fleet_of(request), visitor(request)
    rows = [row for row in fleet.buildings() if who.sees(row.site)]
    families = [*_of_buildings(rows), *_of_nodes(fleet, computers(fleet, who.sees))]
    with fleet.lock:
        families += _of_dashboard(fleet, who.sees_all)
    return Response(generate_latest(Families(families)), media_type=CONTENT_TYPE)


def computers(fleet: Fleet, sees: Callable[[str], bool]) -> list[Computer]:
    with fleet.lock:
        sites = [site for site in fleet.sites | fleet.health.sites if sees(site)]
    found: list[Computer] = []
    for first in range(0, len(sites), SITES_AT_ONCE):
        with fleet.lock:
            moment = fleet.moment()
            for site in sites[first : first + SITES_AT_ONCE]:
                found += fleet.health.computers(site, fleet.sites.get(site, {}), moment)
    return found


def _gauge(name: str, meaning: str, series: Iterable[Series]) -> Metric:
    family = GaugeMetricFamily(name := f"swaywatch_{name}", meaning)
    family.samples = [Sample(name, labels, value) for labels, value in series if value is not None]
    return family


def _of_buildings(rows: list[BuildingStatus]) -> Iterator[Metric]:
    def series(label: str, word: Callable[[BuildingStatus], str | None]) -> Iterator[Series]:
        return (({"site": r.site, label: w}, 1) for r in rows if (w := word(r)))

    def grade(row: BuildingStatus) -> str | None:
        return found.grade if (found := row.assessment) else "unknown" if row.cannot_tell else None

    def placard(row: BuildingStatus) -> str | None:
        return posted.placard if (posted := posted_placard(row.nodes)) else None

    conditions = series("condition", lambda row: row.lead.condition)
    yield _gauge("building_condition", "As on the fleet page.", conditions)
    yield _gauge("building_grade", "The earthquake damage that stands.", series("grade", grade))
    yield _gauge("building_placard", "The placard that stands.", series("placard", placard))


def _of_nodes(fleet: Fleet, nodes: list[Computer]) -> Iterator[Metric]:
    named = [({"site": each.site, "node": each.node}, each) for each in nodes]
    described = ((n | {"role": c.role, "version": c.version or ""}, 1) for n, c in named)
    yield _gauge("node_info", "Each node and forwarder, with its version.", described)
    for name, (meaning, value) in NODE_GAUGES.items():
        yield _gauge(f"node_{name}", meaning, ((labels, value(each)) for labels, each in named))
    backups = ((n, fleet.files.backed_up_s(c.site, c.node)) for n, c in named)
    yield _gauge("node_backup_timestamp_seconds", "When its latest backup came.", backups)


def _of_dashboard(fleet: Fleet, sees_all: bool) -> Iterator[Metric]:
    def single(name: str, meaning: str, value: float | None) -> Metric:
        return _gauge(f"dashboard_{name}", meaning, [({}, value)])

    links, recipients = fleet.links, fleet.outbox.recipients.values()
    feeds: list[Series] = [({"feed": feed}, links.trouble(feed) is None) for feed in LEAVES]
    yield _gauge("dashboard_info", "The dashboard's version.", [({"version": VERSION}, 1)])
    yield single("listening", "Whether it hears the nodes.", links.problem is None)
    yield single("saving", "Whether it saves the history.", fleet.store.problem is None)
    if not sees_all:
        return
    yield _gauge("dashboard_feed_up", "Whether each connection to the broker is proven.", feeds)
    free_bytes = shutil.disk_usage(fleet.store.path.parent).free
    yield single("disk_free_bytes", "Room for its state folder.", free_bytes)
    backed_up_s = backup.backed_up_s(fleet.store.path.parent) or 0
    yield single("backup_timestamp_seconds", "When it was last backed up, or 0.", backed_up_s)
    yield single("collecting", "Whether it takes the nodes' files.", fleet.files.problem is None)
    yield single("files_bytes", "The nodes' records and backups.", fleet.files.used_bytes)
    yield single("recipients", "Addresses that it notifies.", len(recipients))
    failing = sum(each.failing for each in recipients)
    yield single("recipients_failing", "Addresses that it cannot reach.", failing)
    waiting = sum(len(each.waiting) for each in recipients)
    yield single("notices_waiting", "Notices that have yet to be sent.", waiting)
    missing = sum(each.missing for each in fleet.trackers)
    yield single("messages_missing", "Gaps in the nodes' sequence numbers.", missing)
    counts = Metric("swaywatch_dashboard_messages", "Messages since the start.", "counter")
    for kind in ("states", "alerts", "events", "repeats", "dropped"):
        counts.add_sample(f"{counts.name}_total", {"kind": kind}, fleet.counts[kind])
    yield counts
