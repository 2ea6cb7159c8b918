"""A building's page, its report, its CSVs, and the zips of records."""

from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from swaywatch_dashboard.dates import EARLIEST, LATEST
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.web import export
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.building import PERIODS, building
from swaywatch_dashboard.web.bundle import bundle
from swaywatch_dashboard.web.logbook import runs
from swaywatch_dashboard.web.rendering import fleet_of, render, tracker_of
from swaywatch_dashboard.web.waveforms import record_charts


def page(request: Request) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    revision = fleet.site_revisions[tracker.site]
    shown = building(fleet, tracker, request.query_params.get("period"))
    event_id = request.query_params.get("event") or shown.main_event
    event = next((e for line in shown.log if (e := line.event) and e.id == event_id), None)
    path = fleet.files.record(tracker.site, tracker.node, event_id or "")
    with fleet.lock:
        earthquake = fleet.earthquakes.of(tracker.site, tracker.node, shown.main_event or "")
    return render(
        request,
        "building.html",
        revision=revision,
        b=shown,
        earthquake=earthquake,
        event=event,
        event_id=event_id,
        charts=record_charts(path, event) if path or event else None,
        evicted=not path and event_id in fleet.files.evicted((tracker.site, tracker.node)),
        runs=runs,
        PERIODS=PERIODS,
    )


def report(request: Request) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    revision = fleet.site_revisions[tracker.site]
    shown = building(fleet, tracker, request.query_params.get("period"))
    return render(request, "report.html", revision=revision, b=shown, runs=runs)


def records_zip(request: Request) -> Response:
    """The record of `?event=`, or else every one of the node's."""
    fleet, tracker = fleet_of(request), tracker_of(request)
    site, node, asked = tracker.site, tracker.node, request.query_params.get("event")
    events = [
        (site, node, one) for one in fleet.files.event_ids(site, node) if asked in (None, one)
    ]
    return _zipped(fleet, events, f"{site}-{node}-{asked or 'records'}")


def earthquake_zip(request: Request) -> Response:
    fleet, name, sees = fleet_of(request), request.path_params["id"], visitor(request).sees
    with fleet.lock:
        events = fleet.earthquakes.events(name)
    return _zipped(fleet, [one for one in events if sees(one.site)], f"earthquake-{name}")


def _zipped(fleet: Fleet, events: Sequence[tuple[str, str, str]], name: str) -> Response:
    if not events:
        raise HTTPException(404)
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.zip"',
        "Content-Encoding": "identity",  # or it would be compressed on the event loop
    }
    pieces = bundle(fleet.files, fleet.config, events)
    return StreamingResponse(pieces, media_type="application/zip", headers=headers)


def history_csv(request: Request) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    with fleet.lock:
        points = fleet.store.points(tracker.id, EARLIEST.timestamp(), LATEST.timestamp())
    return export.download(f"{tracker.site}-{tracker.node}-history", export.history(points))


def log_csv(request: Request) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    with fleet.lock:
        entries = fleet.store.entries(tracker.id)
    acts = [act for act in fleet.acts(tracker.site) if act.node in (None, tracker.node)]
    return export.download(f"{tracker.site}-{tracker.node}-log", export.log(entries, acts))


ROUTES = [
    Route("/buildings/{site}", page),
    Route("/buildings/{site}/report", report),
    Route("/buildings/{site}/history.csv", history_csv),
    Route("/buildings/{site}/log.csv", log_csv),
    Route("/buildings/{site}/records.zip", records_zip),
    Route("/api/v1/earthquakes/{id}/records.zip", earthquake_zip),
]
