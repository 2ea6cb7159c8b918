"""Each building's status, kept for as long as it holds: a large fleet takes long to work out."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from swaywatch.protocol.earthquake import Earthquake
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.fleet.contact import FleetMoment
from swaywatch_dashboard.fleet.events import gravity
from swaywatch_dashboard.fleet.status import NodeStatus, node_status
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.sites import SiteConfig, priority

# Time alone can change the status of a node that is absent, and more slowly of a shaken one.
EVENTFUL_LASTS_S = 2.0
SHAKEN_LASTS_S = 30.0
# Letters that Unicode does not take for a plain one with an accent.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
)


@dataclass(slots=True)
class BuildingStatus:
    """`nodes` has the most urgent first, and `urgency` sorts the fleet. `words` is for a search."""

    site: str
    title: str
    config: SiteConfig
    nodes: list[NodeStatus]
    retired: bool
    name_order: tuple[str | int, ...]
    urgency: tuple[object, ...]
    words: str | None = None

    @property
    def address(self) -> str:
        return self.config.address or ""

    @property
    def lead(self) -> NodeStatus:
        return self.nodes[0]

    @property
    def cannot_tell(self) -> bool:
        return any(node.cannot_tell for node in self.nodes)

    @property
    def assessment(self) -> Earthquake | None:
        """The gravest with a grade. `none` would reassure wrongly beside one that cannot tell."""
        found = max((n.graded for n in self.nodes if n.graded), key=gravity, default=None)
        return None if found and found.grade == "none" and self.cannot_tell else found


class KeptStatus(NamedTuple):
    """`quakes` is the catalogue's revision, for a status that depends on it."""

    building: BuildingStatus
    revision: int
    connected: bool
    quakes: int | None
    from_s: float
    until_s: float

    def holds(self, revision: int, moment: FleetMoment) -> bool:
        return (
            (self.revision, self.connected) == (revision, moment.connected)
            and self.quakes in (None, moment.earthquakes.revision)
            and self.from_s <= moment.now_s < self.until_s
        )


class BuildingCache:
    def __init__(
        self, config: DashboardConfig, statuses: Callable[[str], list[NodeStatus]]
    ) -> None:
        self._config, self._statuses = config, statuses
        self._kept: dict[str, KeptStatus] = {}

    def get(self, site: str, revision: int, moment: FleetMoment) -> BuildingStatus:
        kept = self._kept.get(site)
        if kept and kept.holds(revision, moment):
            return kept.building
        watched = self._statuses(site)
        nodes = watched or [node_status(NodeTracker.new(-1, site, "", 0.0), moment)]
        title, config = self._config.title(site), self._config.site(site)
        name = kept.building.name_order if kept else name_order(title)
        rank, red, *rest = nodes[0].urgency
        urgency = rank, red, priority(-rest[0], config) if rest else (), rest, name
        building = BuildingStatus(site, title, config, nodes, not watched, name, urgency)
        now_s, quakes = moment.now_s, None
        until_s = min((node.heard_s or now_s) + moment.silent_after_s for node in nodes)
        if any(n.absence or n.lone or n.has_twin or not n.heard_s for n in nodes):
            quakes, until_s = moment.earthquakes.revision, now_s + EVENTFUL_LASTS_S
        elif any(node.shaken for node in nodes):
            until_s = min(until_s, now_s + SHAKEN_LASTS_S)
        self._kept[site] = KeptStatus(building, revision, moment.connected, quakes, now_s, until_s)
        return building


def folded(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN)
    return "".join(each for each in letters if not unicodedata.combining(each))


def name_order(name: str) -> tuple[str | int, ...]:
    """Block 2 comes before Block 10."""
    parts = re.split(r"([0-9]{1,18})", folded(name))
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))
