"""Whether the dashboard itself is well."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from swaywatch_dashboard.web.rendering import fleet_of, render


def page(request: Request) -> Response:
    fleet = fleet_of(request)
    with fleet.lock:
        untold = [site for site in fleet.sites if not fleet.outbox.audience(site)]
        return render(request, "system.html", untold=untold)


async def health(request: Request) -> Response:
    fleet = fleet_of(request)
    well = not (fleet.links.problem or fleet.store.problem)
    return PlainTextResponse("ok" if well else "failing", 200 if well else 503)


ROUTES = [Route("/system", page), Route("/health", health)]
