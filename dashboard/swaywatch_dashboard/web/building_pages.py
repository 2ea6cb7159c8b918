"""A building's page, its report and its CSVs."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swaywatch_dashboard.fleet.decoding import EARLIEST, LATEST
from swaywatch_dashboard.web import export
from swaywatch_dashboard.web.building import PERIODS, building
from swaywatch_dashboard.web.rendering import fleet_of, render, tracker_of


def page(request: Request, template: str = "building.html") -> Response:
    fleet = fleet_of(request)
    revision = fleet.site_revisions[request.path_params["site"]]
    shown = building(fleet, tracker_of(request), request.query_params.get("period"))
    return render(request, template, revision=revision, b=shown, PERIODS=PERIODS)


def report(request: Request) -> Response:
    return page(request, "report.html")


def history_csv(request: Request) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    with fleet.lock:
        points = fleet.store.points(tracker.id, EARLIEST.timestamp(), LATEST.timestamp())
    return export.download(f"{tracker.site}-{tracker.node}-history", export.history(points))


def log_csv(request: Request) -> Response:
    fleet, tracker = fleet_of(request), tracker_of(request)
    with fleet.lock:
        entries = fleet.store.entries(tracker.id)
    return export.download(f"{tracker.site}-{tracker.node}-log", export.log(entries))


ROUTES = [
    Route("/buildings/{site}", page),
    Route("/buildings/{site}/report", report),
    Route("/buildings/{site}/history.csv", history_csv),
    Route("/buildings/{site}/log.csv", log_csv),
]
