"""The sites and the earthquakes, for programs. Fields are only ever added."""

from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from swaywatch.protocol.earthquake import Grade, Intensity, StoreyDrift
from swaywatch.protocol.fields import Inspection, Placard
from swaywatch_dashboard.earthquakes.impact import EarthquakeImpact, Outcome, SiteImpact
from swaywatch_dashboard.fleet.contact import Condition
from swaywatch_dashboard.fleet.status import posted_placard
from swaywatch_dashboard.web.access import visitor
from swaywatch_dashboard.web.earthquake_pages import every_earthquake, named_earthquake
from swaywatch_dashboard.web.listing import FleetRow, listing
from swaywatch_dashboard.web.rendering import fleet_of


class ApiNode(Struct):
    """`contact` is `online`, `silent`, `offline`, or `lost` if it fell silent in shaking."""

    node: str
    condition: Condition
    contact: str
    heard: datetime | None


class ApiSite(Struct):
    """A building as it is now. `grade` is the gravest that no green placard has cleared.

    With `cannot_tell`, a record could not be graded or never ended, and the damage may be worse.
    """

    site: str
    name: str
    address: str | None
    latitude: float | None
    longitude: float | None
    use: str | None
    occupants: int | None
    place: int
    condition: Condition
    reason: str | None
    reason_code: str | None
    grade: Grade | None
    probabilities: dict[Grade, float]
    drift: StoreyDrift | None
    cannot_tell: bool
    to_inspect: bool
    placard: Placard | None
    inspection: Inspection | None
    nodes: list[ApiNode]


class ApiPoint(Struct, tag="Point"):
    """The longitude, then the latitude."""

    coordinates: tuple[float, float]


class ApiFeature(Struct, tag="Feature"):
    id: str
    geometry: ApiPoint | None
    properties: ApiSite


class ApiFeatures(Struct, tag="FeatureCollection"):
    features: list[ApiFeature]


class ApiShakenSite(Struct):
    """The gravest of the main shock and its aftershocks. `grade` is null unless it is `graded`."""

    site: str
    name: str
    grade: Grade | None
    outcome: Outcome
    probabilities: dict[Grade, float]
    drift: StoreyDrift | None
    lower_bound: bool
    shaking: Intensity | None
    silent: bool
    in_alarm: bool
    placard: Placard | None
    to_inspect: bool
    node: str | None
    event: str | None


class ApiAftershock(Struct):
    """`shaken` counts the sites that felt it, and `worsened` names those whose rank it raised."""

    id: str
    time: datetime
    shaken: int
    worsened: list[str]


class ApiEarthquake(Struct):
    """`sites` has the gravest first. Those `unwatched` are near, and were last heard before it."""

    id: str
    time: datetime
    sites: list[ApiShakenSite]
    unwatched: list[str]
    aftershocks: list[ApiAftershock]


def _site(row: FleetRow) -> ApiSite:
    building, lead, config = row.building, row.lead, row.building.config
    found, posted = building.assessment, posted_placard(row.nodes)
    # An absent node's "no change" would read as the present.
    report = lead.report if lead.report and lead.report.state == lead.condition else None
    return ApiSite(
        site=building.site,
        name=row.title,
        address=config.address,
        latitude=config.latitude,
        longitude=config.longitude,
        use=config.use,
        occupants=config.occupants,
        place=row.place,
        condition=lead.condition,
        reason=report.reason if report else None,
        reason_code=report.reason_code if report else None,
        grade=found.grade if found else None,
        probabilities=found.probabilities if found else {},
        drift=found.drift if found else None,
        cannot_tell=building.cannot_tell,
        to_inspect=row.needs_visit,
        placard=posted.placard if posted else None,
        inspection=posted,
        nodes=[
            ApiNode(
                n.node, n.condition, n.absence or "online", _time(n.heard_s) if n.heard_s else None
            )
            for n in row.nodes
            if n.node
        ],
    )


def _feature(site: ApiSite) -> ApiFeature:
    if site.latitude is None or site.longitude is None:
        return ApiFeature(site.site, None, site)
    return ApiFeature(site.site, ApiPoint((site.longitude, site.latitude)), site)


def _shaken(site: SiteImpact) -> ApiShakenSite:
    found, felt = site.assessment if site.grade else None, site.worst.felt
    posted = site.placard and posted_placard(site.building.nodes)
    return ApiShakenSite(
        site=site.site,
        name=site.building.title,
        grade=site.grade,
        outcome=site.outcome,
        probabilities=found.probabilities if found else {},
        drift=found.drift if found else None,
        lower_bound=bool(found and found.lower_bound),
        shaking=site.intensity,
        silent=site.fell_silent,
        in_alarm=site.in_alarm,
        placard=posted.placard if posted else None,
        to_inspect=site.needs_visit,
        node=felt.node if felt else None,
        event=felt.id if felt else None,
    )


def _earthquake(quake: EarthquakeImpact) -> ApiEarthquake:
    aftershocks = [
        ApiAftershock(a.shock.id, _time(a.shock.began_s), a.sites, [b.site for b in a.worsened])
        for a in quake.aftershocks
    ]
    main, unwatched = quake.sequence.main, [each.site for each in quake.unwatched]
    sites = [_shaken(each) for each in quake.sites]
    return ApiEarthquake(main.id, _time(main.began_s), sites, unwatched, aftershocks)


def _time(time_s: float) -> datetime:
    return datetime.fromtimestamp(int(time_s), UTC)


def _json(value: object, kind: Literal["json", "geo+json", "schema+json"] = "json") -> Response:
    return Response(msgspec.json.encode(value), media_type=f"application/{kind}")


def _sites(request: Request) -> list[ApiSite]:
    rows = listing(fleet_of(request), request.query_params, visitor(request)).matching
    return [_site(row) for row in rows]


def sites(request: Request) -> Response:
    return _json(_sites(request))


def geojson(request: Request) -> Response:
    return _json(ApiFeatures([_feature(site) for site in _sites(request)]), "geo+json")


def earthquakes(request: Request) -> Response:
    return _json([_earthquake(each) for each in every_earthquake(request)])


def earthquake(request: Request) -> Response:
    return _json(_earthquake(named_earthquake(request)))


def schema(_: Request) -> Response:
    """Each address's answer is described under its own name in `$defs`."""
    answers = {
        "sites": list[ApiSite],
        "sites.geojson": ApiFeatures,
        "earthquakes": list[ApiEarthquake],
    }
    schemas, parts = msgspec.json.schema_components(answers.values())
    definitions = dict(zip(answers, schemas, strict=True)) | parts
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return _json({"$schema": dialect, "$defs": definitions}, "schema+json")


ROUTES = [
    Route("/api/v1/sites", sites),
    Route("/api/v1/sites.geojson", geojson),
    Route("/api/v1/earthquakes", earthquakes),
    Route("/api/v1/earthquakes/{id}", earthquake),
    Route("/api/v1/schema.json", schema),
]
