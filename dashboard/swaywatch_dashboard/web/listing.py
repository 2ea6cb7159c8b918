"""What the fleet page shows: the buildings, filtered and in order."""

import html
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from swaywatch.protocol.earthquake import urgency
from swaywatch_dashboard.fleet.buildings import BuildingStatus, folded
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.status import NodeStatus
from swaywatch_dashboard.people.rights import UNNAMED, Visitor
from swaywatch_dashboard.web.rendering import TEMPLATES

PAGE_SIZE = 100
MAX_SEARCH_WORDS = 10

T = TypeVar("T")


@dataclass(slots=True)
class FleetRow:
    """A building, in its place by urgency. Its most urgent node speaks for it."""

    place: int
    building: BuildingStatus
    title: str
    address: str
    nodes: list[NodeStatus]
    lead: NodeStatus

    @property
    def has_grade(self) -> bool:
        return self.building.assessment is not None or self.building.cannot_tell

    @property
    def needs_second_look(self) -> bool:
        return any(node.shaken_since_placard for node in self.nodes)

    @property
    def needs_visit(self) -> bool:
        found = self.building.assessment
        in_doubt = found is not None and urgency(found) != "none" and self.lead.rank != "inspected"
        return self.lead.rank in ("inspect", "lost") or in_doubt or self.needs_second_look


def _in(condition: str) -> Callable[[FleetRow], bool]:
    return lambda row: row.lead.condition == condition


def _was_shaken(node: NodeStatus) -> bool:
    return bool(node.shaken or node.graded or node.unassessed) or node.absence == "lost"


FILTERS: dict[str, tuple[str, Callable[[FleetRow], bool]]] = {
    "all": ("All buildings", lambda _: True),
    "alarm": ("Alarm", _in("alarm")),
    "watch": ("Watch", _in("watch")),
    "silent": ("Silent or offline", lambda row: any(node.absence for node in row.nodes)),
    "unknown": ("Unknown", _in("unknown")),
    "learning": ("Learning", _in("learning")),
    "normal": ("Normal", _in("normal")),
    "shaken": ("Shaken", lambda row: any(map(_was_shaken, row.nodes))),
}


def _largest(value: Callable[[NodeStatus], float | None]) -> Callable[[FleetRow], Any]:
    def key(row: FleetRow) -> tuple[bool, float]:
        known = [each for node in row.nodes if (each := value(node)) is not None]
        # Nothing is known of a building whose node the shaking silenced, so it stays on top.
        return row.lead.absence != "lost", -max(known, default=-float("inf"))

    return key


def _drift(node: NodeStatus) -> float | None:
    """The one that the row shows."""
    drift = (node.graded.drift if node.graded else None) or node.drift
    return drift.ratio if drift else None


ORDERS: dict[str, tuple[str, Callable[[FleetRow], Any]]] = {
    "urgency": ("By urgency", lambda row: row.place),
    "grade": ("By grade", _largest(lambda node: node.expected_grade)),
    "drift": ("By drift", _largest(_drift)),
    "change": ("By frequency", _largest(lambda node: node.peak.drop if node.peak else None)),
    "score": ("By score", _largest(lambda node: node.peak.score if node.peak else None)),
    "name": ("By name", lambda row: row.building.name_order),
}


class Paged(Generic[T]):
    """The part of a long list that `?page=` asks for."""

    def __init__(self, items: Sequence[T], query: Mapping[str, str], size: int = PAGE_SIZE) -> None:
        asked = query.get("page", "")[:6]
        self.pages = max(-(-len(items) // size), 1)
        self.page = min(max(int(asked), 1), self.pages) if asked.isdecimal() else 1
        self.rows = items[(self.page - 1) * size : self.page * size]


@dataclass(frozen=True, slots=True)
class Listing:
    everything: list[FleetRow]
    matching: list[FleetRow]
    search: str
    show: str
    order: str

    @property
    def counts(self) -> dict[str, int]:
        return {name: sum(map(keeps, self.everything)) for name, (_, keeps) in FILTERS.items()}


def listing(fleet: Fleet, query: Mapping[str, str], visitor: Visitor = UNNAMED) -> Listing:
    buildings = fleet.buildings()
    if not visitor.sees_all:
        buildings = [each for each in buildings if visitor.sees(each.site)]
    buildings.sort(key=lambda each: each.urgency)
    everything = [
        FleetRow(place, each, each.title, each.address, each.nodes, each.lead)
        for place, each in enumerate(buildings, start=1)
    ]
    search = query.get("q", "").strip()
    show = query["show"] if query.get("show") in FILTERS else "all"
    order = query["order"] if query.get("order") in ORDERS else "urgency"
    words = folded(search).split()[:MAX_SEARCH_WORDS]
    matching = list(filter(FILTERS[show][1], everything))
    if words:
        matching = [row for row in matching if all(w in _shown(row.building) for w in words)]
    matching.sort(key=ORDERS[order][1])
    return Listing(everything, matching, search, show, order)


def _shown(building: BuildingStatus) -> str:
    """The words of the row as it is rendered, so that a search finds all of them and no others."""
    if building.words is None:
        row: Any = TEMPLATES.get_template("fleet_row.html").module
        text = re.sub(r"<[^>]*>", " ", str(row.words(building)))
        building.words = folded(html.unescape(text))
    return building.words
