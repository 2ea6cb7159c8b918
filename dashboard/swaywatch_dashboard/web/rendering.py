"""What every page's handler needs. Pages are rendered here; `static/live.js` keeps them current."""

from pathlib import Path
from typing import Any

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from swaywatch.protocol.earthquake import GRADES
from swaywatch_dashboard import wording
from swaywatch_dashboard.fleet import events, status
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.stream import mode_drop
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.notify import texts
from swaywatch_dashboard.people import acting
from swaywatch_dashboard.web.access import visitor

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters.update(
    absence=texts.absence,
    assessed=wording.assessed,
    chance=wording.chance,
    drop=mode_drop,
    duration=wording.duration,
    governing=events.measured_drift,
    headline=wording.headline,
    interval=wording.interval,
    kind=lambda what: what.__struct_config__.tag,
    nearest_limit_first=lambda e: sorted(e.drifts, key=events.drift_share, reverse=True),
    number=wording.number,
    numbered=wording.numbered,
    of=wording.count,
    opening=wording.opening,
    peak=events.peak_of,
    percent=wording.percent,
    placard=wording.placard,
    plain=wording.shown,
    share=events.drift_share,
    when=wording.when,
)
TEMPLATES.globals.update(
    CONDITIONS=wording.CONDITIONS,
    GRADES=GRADES,
    TWINS=texts.TWINS,
    obeys=acting.obeys,
    posted=status.posted_placard,
)


def fleet_of(request: Request) -> Fleet:
    fleet: Fleet = request.app.state.fleet
    return fleet


def tracker_of(request: Request) -> NodeTracker:
    """The node of the address's `{site}` that `?node=` names, or else the most urgent."""
    fleet, site = fleet_of(request), request.path_params["site"]
    with fleet.lock:
        nodes = fleet.sites.get(site, {}) | {each.node: each for each in fleet.watching(site)}
        listed = [each.node for each in fleet.statuses(site)] or list(nodes)
        name = request.query_params.get("node", listed[0] if listed else "")
        if name not in nodes:
            raise HTTPException(404)
        return nodes[name]


def render(
    request: Request, template: str, code: int = 200, revision: int = -1, **values: Any
) -> Response:
    """`revision` must have been read before `values` were."""
    fleet = fleet_of(request)
    page = TEMPLATES.get_template(template).render(
        fleet=fleet,
        config=fleet.config,
        recipients=list(fleet.outbox.recipients.values()),
        visitor=visitor(request),
        path=request.url.path,
        now_s=fleet.clock(),
        revision=revision,
        **values,
    )
    return HTMLResponse(page, code)
