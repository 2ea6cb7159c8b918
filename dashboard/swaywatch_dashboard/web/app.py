"""The web application. Each feature's module brings its own `ROUTES`."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.web import (
    api,
    building_pages,
    closing,
    commanding,
    earthquake_pages,
    fleet_pages,
    inspecting,
    maps,
    settings,
    signing_in,
    system,
)
from swaywatch_dashboard.web.access import guarded
from swaywatch_dashboard.web.rendering import fleet_of, render


async def revision(request: Request) -> Response:
    """Changes when a page should be fetched again. It takes no lock, and so never waits."""
    fleet, site = fleet_of(request), request.query_params.get("site")
    return PlainTextResponse(str(fleet.site_revisions[site] if site else fleet.revision))


def not_found(request: Request, _: Exception) -> Response:
    return render(request, "missing.html", 404)


ROUTES: list[BaseRoute] = [
    *fleet_pages.ROUTES,
    *earthquake_pages.ROUTES,
    *api.ROUTES,
    *maps.ROUTES,
    *building_pages.ROUTES,
    *system.ROUTES,
    Route("/revision", revision),
    Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    *closing.ROUTES,
    *commanding.ROUTES,
    *inspecting.ROUTES,
    *settings.ROUTES,
    *signing_in.ROUTES,
]


def build_app(fleet: Fleet, password: bytes | None) -> ASGIApp:
    app = Starlette(
        routes=ROUTES,
        middleware=[Middleware(GZipMiddleware, compresslevel=3)],
        exception_handlers={404: not_found},
    )
    app.state.fleet = fleet
    return guarded(app, fleet.config.web, fleet.people.accounts, password)
