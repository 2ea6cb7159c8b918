"""The fleet's page and its CSV."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swaywatch_dashboard.web import export
from swaywatch_dashboard.web.listing import FILTERS, ORDERS, listing
from swaywatch_dashboard.web.rendering import fleet_of, render

ALERTS_SHOWN = 6


def page(request: Request) -> Response:
    fleet = fleet_of(request)
    with fleet.lock:
        revision, alerts = fleet.revision, fleet.store.latest("alert", ALERTS_SHOWN)
    return render(
        request,
        "fleet.html",
        revision=revision,
        listing=listing(fleet, request.query_params),
        alerts=alerts,
        FILTERS=FILTERS,
        ORDERS=ORDERS,
    )


def csv(request: Request) -> Response:
    rows = listing(fleet_of(request), request.query_params).matching
    return export.download("fleet", export.fleet(rows))


ROUTES = [Route("/", page), Route("/fleet.csv", csv)]
