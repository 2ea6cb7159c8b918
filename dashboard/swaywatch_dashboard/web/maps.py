"""Buildings as marks on a map. Leaflet draws it, from the package XStatic-Leaflet."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from swaywatch.protocol.earthquake import GRADES, urgency
from swaywatch_dashboard.earthquakes.impact import UNKNOWN, SiteImpact
from swaywatch_dashboard.fleet.buildings import BuildingStatus
from swaywatch_dashboard.fleet.status import posted_placard
from swaywatch_dashboard.web.access import HEADERS
from swaywatch_dashboard.web.rendering import fleet_of, render

# Each has a shape of its own in marks.html. The gravest come first.
MARKS = {
    "red": "Red placard",
    "complete": "Complete damage",
    "extensive": "Extensive damage",
    "untold": "Shaken, damage unknown",
    "yellow": "Yellow placard",
    "moderate": "Moderate damage",
    "slight": "Slight damage",
    "alarm": "Alarm",
    "possible": "Damage possible",
    "watch": "Watch",
    "unwatched": "State not known",
    "green": "Green placard",
    "none": "No damage expected",
    "normal": "Normal",
}


@dataclass(frozen=True, slots=True)
class SiteMap:
    """`points` is what `static/map.js` reads. `unplaced` counts the buildings with no position."""

    points: list[tuple[float, float, str, str, str, int | None]]
    legend: dict[str, str]
    unplaced: int


def site_map(marked: Iterable[tuple[BuildingStatus, str, int | None]]) -> SiteMap:
    """From buildings, the gravest first, each with its mark and any place in a ranking."""
    points, unplaced = [], 0
    for building, mark, place in marked:
        north, east = building.config.latitude, building.config.longitude
        if north is None or east is None:
            unplaced += 1
        else:
            points.append((north, east, mark, building.site, building.title, place))
    used = {point[2] for point in points}
    return SiteMap(points, {name: text for name, text in MARKS.items() if name in used}, unplaced)


def present_mark(building: BuildingStatus) -> str:
    lead, found = building.lead, building.assessment
    posted = posted_placard(building.nodes)
    if posted and (posted.placard == "red" or lead.rank == "inspected"):
        return posted.placard
    grade = found.grade if found and found.grade != "none" else None
    if (building.cannot_tell or (lead.rank == "lost" and not found)) and grade not in GRADES[3:]:
        return "untold"
    if grade or lead.condition == "alarm":
        return grade or "alarm"
    if found and urgency(found) != "none":
        return "possible"
    # After any shaking, a node watches until it has measured the building again.
    measuring = found and lead.report and lead.report.reason_code == "shaken"
    if lead.shaken_since_placard or (lead.condition == "watch" and not (measuring or posted)):
        return "watch"
    if lead.condition not in ("normal", "learning", "watch"):
        return "unwatched"
    if posted or found:
        return posted.placard if posted else "none"
    return "normal" if lead.condition == "normal" else "unwatched"


def kind_mark(kind: str) -> str:
    """For one of an earthquake's `words.KINDS`."""
    if kind in UNKNOWN:
        return "untold"
    return kind if kind in MARKS else "unwatched"


def impact_mark(site: SiteImpact) -> str:
    return site.placard.placard if site.placard and site.inspected else kind_mark(site.kind)


def render_with_map(request: Request, template: str, **values: Any) -> Response:
    """Only these pages may load anything from another host, and only the tiles."""
    response = render(request, template, **values)
    if origin := fleet_of(request).config.map.origin:
        policy = HEADERS["Content-Security-Policy"]
        allowed = policy.replace("img-src 'self'", f"img-src 'self' data: {origin}")
        response.headers["Content-Security-Policy"] = allowed
    return response


ROUTES = [Mount("/static/leaflet", StaticFiles(directory=leaflet.BASE_DIR))]
