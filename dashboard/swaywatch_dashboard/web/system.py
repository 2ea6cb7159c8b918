"""Whether the nodes, and the dashboard itself, are well."""

import shutil
from collections import Counter
from typing import get_args

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from swaywatch.release import VERSION
from swaywatch_dashboard import backup
from swaywatch_dashboard.fleet.health import LOW_DISK_BYTES, WRONG_CLOCK_S, Concern
from swaywatch_dashboard.web import metrics
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.rendering import fleet_of, render

NODES_SHOWN = 100
CONCERNS: tuple[Concern, ...] = get_args(Concern)


def page(request: Request) -> Response:
    """`?q=` finds nodes by site, name, version or concern. Those with a concern come first."""
    fleet, sees = fleet_of(request), visitor(request).sees
    revision, search = fleet.revision, request.query_params.get("q", "")[:200].strip()
    nodes = [(each.concerns, each) for each in metrics.computers(fleet, sees)]
    versions = Counter(each.version for _, each in nodes if each.version)
    concerns = Counter(concern for found, _ in nodes for concern in found)
    total = len(nodes)
    for word in search.casefold().split()[:10]:
        nodes = [
            (found, each)
            for found, each in nodes
            if word in found
            or word in (each.version, each.role)
            or (word not in CONCERNS and word in f"{each.site}/{each.node}".casefold())
        ]
    ranks = {concern: rank - len(CONCERNS) for rank, concern in enumerate(CONCERNS)}
    nodes.sort(key=lambda row: (ranks[row[0][0]] if row[0] else 0, row[1].site, row[1].node))
    with fleet.lock:
        return render(
            request,
            "system.html",
            revision=revision,
            nodes=nodes[:NODES_SHOWN],
            matching=len(nodes),
            total=total,
            search=search,
            versions=sorted(versions.items()),
            concerns={concern: concerns[concern] for concern in CONCERNS if concerns[concern]},
            trackers=[each for each in fleet.trackers if sees(each.site)],
            untold=[site for site in fleet.sites if not fleet.outbox.audience(site)],
            free_bytes=shutil.disk_usage(fleet.store.path.parent).free,
            backed_up_s=backup.backed_up_s(fleet.store.path.parent),
            LOW_DISK_BYTES=LOW_DISK_BYTES,
            WRONG_CLOCK_S=WRONG_CLOCK_S,
            VERSION=VERSION,
        )


async def health(request: Request) -> Response:
    fleet = fleet_of(request)
    well = not (fleet.links.problem or fleet.store.problem)
    return PlainTextResponse("ok" if well else "failing", 200 if well else 503)


ROUTES = [Route("/system", page), Route("/health", health), Route("/metrics", metrics.page)]
