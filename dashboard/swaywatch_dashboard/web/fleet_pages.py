"""The fleet's page, its map and its CSV."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swaywatch_dashboard.earthquakes.catalogue import ShockSequence
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.store import LogEntry, Note
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web import export, maps
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.listing import FILTERS, ORDERS, Listing, Paged, listing
from swaywatch_dashboard.web.rendering import fleet_of, render

EARTHQUAKES_SHOWN = 3
ALERTS_SHOWN = 6
ALERTS_SEARCHED = 1000


def page(request: Request) -> Response:
    fleet, asking = fleet_of(request), visitor(request)
    revision, shown = fleet.revision, _listing(request)
    return render(
        request,
        "fleet.html",
        revision=revision,
        listing=shown,
        paged=Paged(shown.matching, request.query_params),
        alerts=_latest_alerts(fleet, asking),
        earthquakes=_recent_earthquakes(fleet, asking),
        FILTERS=FILTERS,
        ORDERS=ORDERS,
    )


def map_page(request: Request) -> Response:
    fleet = fleet_of(request)
    revision, shown = fleet.revision, _listing(request)
    marked = ((row.building, maps.present_mark(row.building), None) for row in shown.matching)
    return maps.render_with_map(
        request,
        "map.html",
        revision=revision,
        listing=shown,
        map=maps.site_map(marked),
        earthquakes=_recent_earthquakes(fleet, visitor(request)),
    )


def csv(request: Request) -> Response:
    return export.download("fleet", export.fleet(_listing(request).matching))


def _listing(request: Request) -> Listing:
    return listing(fleet_of(request), request.query_params, visitor(request))


def _latest_alerts(fleet: Fleet, asking: Visitor) -> list[LogEntry]:
    with fleet.lock:
        alerts = fleet.store.latest("alert", ALERTS_SHOWN if asking.sees_all else ALERTS_SEARCHED)
    seen = [e for e in alerts if not isinstance(e.what, Note) and asking.sees(e.what.site)]
    return seen[:ALERTS_SHOWN]


def _recent_earthquakes(fleet: Fleet, asking: Visitor) -> list[ShockSequence]:
    """A harmless one in another town must not hide the last."""
    with fleet.lock:
        recent = (each for each in fleet.earthquakes.sequences if fleet.clock() < each.until_s)
        return [e for e in recent if any(map(asking.sees, e.main.sites))][:EARTHQUAKES_SHOWN]


ROUTES = [Route("/", page), Route("/map", map_page), Route("/fleet.csv", csv)]
