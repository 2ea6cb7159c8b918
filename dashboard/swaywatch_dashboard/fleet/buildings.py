"""Each building's status, kept for as long as it holds: a large fleet takes long to work out."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from swaywatch.protocol.earthquake import Earthquake
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.fleet.events import gravity
from swaywatch_dashboard.fleet.status import FleetMoment, NodeStatus
from swaywatch_dashboard.sites import SiteConfig, priority

# Time alone can change the status of a node that is absent or was shaken.
EVENTFUL_LASTS_S = 2.0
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
    def graded(self) -> NodeStatus:
        """The node with the gravest grade, which another node's alarm must not hide."""
        return max(self.nodes, key=lambda node: node.expected_grade or -(not node.graded))

    @property
    def cannot_tell(self) -> bool:
        return any(node.unassessed or node.unfinished for node in self.nodes)

    @property
    def assessment(self) -> Earthquake | None:
        """The gravest with a grade. `none` would reassure wrongly beside one that cannot tell."""
        found = max((n.graded for n in self.nodes if n.graded), key=gravity, default=None)
        return None if found and found.grade == "none" and self.cannot_tell else found


class BuildingCache:
    def __init__(
        self, config: DashboardConfig, statuses: Callable[[str], list[NodeStatus]]
    ) -> None:
        self._config, self._statuses = config, statuses
        self._kept: dict[str, tuple[BuildingStatus, object, int | None, float, float]] = {}

    def get(self, site: str, revision: int, moment: FleetMoment) -> BuildingStatus | None:
        now_s, basis, known = moment.now_s, (revision, moment.connected), self._kept.get(site)
        if known:
            building, its_basis, quakes, from_s, until_s = known
            holds = its_basis == basis and quakes in (None, moment.earthquakes.revision)
            if holds and from_s <= now_s < until_s:
                return building
        if not (nodes := self._statuses(site)):
            return None
        title, config, lead = self._config.title(site), self._config.site(site), nodes[0]
        name = known[0].name_order if known else name_order(title)
        rank, red, *rest = lead.urgency
        weighed = priority(-rest[0], config) if rest else ()
        building = BuildingStatus(
            site, title, config, nodes, name, (rank, red, weighed, rest, name)
        )
        silent_s = min((node.heard_s or now_s) + moment.silent_after_s for node in nodes)
        quakes, until_s = None, silent_s
        if any(n.absence or n.triggered or n.has_twin or not n.heard_s for n in nodes):
            quakes, until_s = moment.earthquakes.revision, now_s + EVENTFUL_LASTS_S
        self._kept[site] = building, basis, quakes, now_s, until_s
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
