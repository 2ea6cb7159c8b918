"""The list of earthquakes, each one's ranked page, and its summary to print."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swaywatch_dashboard.earthquakes import words
from swaywatch_dashboard.earthquakes.impact import (
    EarthquakeImpact,
    SiteImpact,
    absent_buildings,
    impact,
)
from swaywatch_dashboard.web import maps
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.listing import Paged
from swaywatch_dashboard.web.rendering import fleet_of, render

ROWS_A_PAGE = 50


def every_earthquake(request: Request) -> list[EarthquakeImpact]:
    """Those that reached a site of the visitor's, the newest first."""
    fleet, sees = fleet_of(request), visitor(request).sees
    absent = absent_buildings(fleet)
    with fleet.lock:
        sequences = fleet.earthquakes.sequences
    impacts = (impact(fleet, each, absent, sees) for each in sequences)
    return [each for each in impacts if each.sites]


def named_earthquake(request: Request) -> EarthquakeImpact:
    fleet = fleet_of(request)
    with fleet.lock:
        sequence = fleet.earthquakes.find(request.path_params["id"])
    quake = sequence and impact(fleet, sequence, absent_buildings(fleet), visitor(request).sees)
    if not (quake and quake.sites):
        raise HTTPException(404)
    return quake


def index(request: Request) -> Response:
    revision = fleet_of(request).revision
    paged = Paged(every_earthquake(request), request.query_params)
    return render(request, "earthquakes.html", revision=revision, paged=paged, words=words)


def page(request: Request, template: str = "earthquake.html") -> Response:
    revision, quake = fleet_of(request).revision, named_earthquake(request)
    # Those that wait for a visit come first and have a place, and then those that have had one.
    others = sorted((s for s in quake.sites if not s.needs_visit), key=lambda s: not s.inspected)
    rows: list[tuple[SiteImpact, int | None]] = [(s, n) for n, s in enumerate(quake.to_inspect, 1)]
    rows += [(each, None) for each in others]
    marked = [(each.building, maps.impact_mark(each), place) for each, place in rows]
    marked += [(each, "unwatched", None) for each in quake.unwatched]
    show = request.query_params.get("show", "")
    show = show if show in words.KINDS else ""
    matching = [row for row in rows if show in ("", row[0].kind)]
    return maps.render_with_map(
        request,
        template,
        revision=revision,
        quake=quake,
        rows=rows,
        show=show,
        paged=Paged(matching, request.query_params, ROWS_A_PAGE),
        map=maps.site_map(marked),
        mark=maps.kind_mark,
        words=words,
    )


def summary(request: Request) -> Response:
    return page(request, "summary.html")


ROUTES = [
    Route("/earthquakes", index),
    Route("/earthquakes/{id}", page),
    Route("/earthquakes/{id}/summary", summary),
]
