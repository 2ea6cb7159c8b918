"""One shock, as the sites that felt it report it."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field, structs

from swaywatch.protocol.earthquake import Assessment, Intensity, graver, urgency
from swaywatch.protocol.messages import EventMessage
from swaywatch_dashboard.fleet.events import drift_share, measured_drift
from swaywatch_dashboard.sites import Place

# Waves cross 200 km in a minute, and a tall building triggers later than a low one.
SAME_SHOCK_S = 60.0
SAME_SHOCK_KM = 300.0
# Two knocks may fall in one minute somewhere in a large fleet, but seldom this close.
NEIGHBOURS_S = 20.0
NEIGHBOURS_KM = 50.0
GRID_KM = 10


class EventKey(NamedTuple):
    site: str
    node: str
    id: str


class SiteShaking(Struct, forbid_unknown_fields=True):
    """What one node's event says of a shock. Times are by the dashboard's clock.

    `revision` is None until the event's `end` has come. `drift_share` is of the measured drift.
    """

    site: str = field(name="site")
    node: str = field(name="node")
    id: str = field(name="event")
    shock: str = field(name="shock")
    began_s: float = field(name="began")
    heard_s: float = field(name="heard")
    revision: int | None = field(name="revision")
    confirmed: bool = field(name="confirmed")
    peak_m_s2: float = field(name="peak")
    drift_share: float | None = field(name="drift_share")
    intensity: Intensity | None = field(name="intensity")
    assessment: Assessment | None = field(name="assessment")

    @classmethod
    def new(cls, key: EventKey, began_s: float, now_s: float) -> "SiteShaking":
        return cls(*key, "", began_s, now_s, None, False, 0.0, None, None, None)

    @property
    def key(self) -> EventKey:
        return EventKey(self.site, self.node, self.id)

    def take(self, event: EventMessage) -> bool:
        """In any order. False if the message adds nothing."""
        before = structs.astuple(self)
        self.confirmed |= event.confirmed
        if event.event == "end":
            is_latest = self.revision is None or event.revision > self.revision
            if self.revision is None and event.assessment:
                self.assessment = None  # an alert's grade was of the first seconds only
            self.assess(event.assessment, is_latest)
            if is_latest:
                drift = measured_drift(event)
                self.revision, self.drift_share = (
                    event.revision,
                    drift_share(drift) if drift else None,
                )
                self.peak_m_s2 = max((each.acceleration_m_s2 for each in event.peaks), default=0.0)
                self.intensity = event.shaking and structs.replace(event.shaking, spectrum=())
        return before != structs.astuple(self)

    def assess(self, new: Assessment | None, is_latest: bool) -> None:
        """The latest counts, unless another was graver and asked for an alarm."""
        if new is None:
            return
        new = structs.replace(new, frequencies=(), assumed=(), doubts=())
        older, latest = (self.assessment, new) if is_latest else (new, self.assessment)
        holds = older is not None and urgency(older) == "alarm" and graver(older, latest)
        self.assessment = older if holds or latest is None else latest


class ShockMemory(Struct, forbid_unknown_fields=True):
    """`aliases` are the ids of shocks that turned out to be this one.

    `silent` holds the site and node of each that fell silent. A digest is due from `news_s`,
    to those who are not yet `told`. A main shock keeps what each was last given to inspect, as
    `listed`, and holds that against the present at `update_s`.
    """

    id: str = field(name="id")
    aliases: list[str] = field(name="aliases")
    silent: set[tuple[str, str]] = field(name="silent")
    news_s: float | None = field(name="news")
    told: set[str] = field(name="told")
    listed: dict[str, dict[str, int]] = field(name="listed", default_factory=dict)
    update_s: float | None = field(name="update", default=None)


class FleetShock:
    """It is `confirmed` by two sensors, in one building or in two that are neighbours."""

    def __init__(self, memory: ShockMemory) -> None:
        self.memory, self.id = memory, memory.id
        self.sites: dict[str, list[SiteShaking]] = {}
        self.began_s, self.last_began_s, self.heard_s = math.inf, -math.inf, -math.inf
        self.confirmed = False
        self._cells: set[Place | None] = set()
        self._lone: list[tuple[SiteShaking, Place | None]] = []

    def __iter__(self) -> Iterator[SiteShaking]:
        return (each for of_site in self.sites.values() for each in of_site)

    def add(self, felt: SiteShaking, place: Place | None) -> None:
        felt.shock = self.id
        self.sites.setdefault(felt.site, []).append(felt)
        self.began_s = min(self.began_s, felt.began_s)
        self.last_began_s = max(self.last_began_s, felt.began_s)
        self.heard_s = max(self.heard_s, felt.heard_s)
        self._cells.add(place and _cell(place))
        self.confirmed = self.confirmed or felt.confirmed or self._has_neighbour(felt, place)
        self._lone = [] if self.confirmed else [*self._lone, (felt, place)]

    def _has_neighbour(self, felt: SiteShaking, place: Place | None) -> bool:
        return any(
            other.key[:2] != felt.key[:2]
            and abs(other.began_s - felt.began_s) <= NEIGHBOURS_S
            and _is_within(NEIGHBOURS_KM, place, [there])
            for other, there in self._lone
        )

    def includes(self, began_s: float, place: Place | None) -> bool:
        in_time = self.began_s - SAME_SHOCK_S <= began_s <= self.last_began_s + SAME_SHOCK_S
        return in_time and _is_within(SAME_SHOCK_KM, place, self._cells)

    def reaches(self, place: Place | None) -> bool:
        """Whether a building there has a neighbour that was shaken."""
        return _is_within(NEIGHBOURS_KM, place, self._cells)

    def has_ended_at(self, site: str, node: str) -> bool:
        return any(e.node == node and e.revision is not None for e in self.sites.get(site, ()))

    def is_aftershock_of(self, main: "FleetShock") -> bool:
        """If it shook some of the same buildings, and at least half of the main shock's no harder.

        One that it did not trigger was shaken less, so a small shock next door is an aftershock.
        """
        shared = self.sites.keys() & main.sites.keys()
        harder = sum(self._peak(site) > main._peak(site) > 0 for site in shared)
        return bool(shared) and 2 * harder <= sum(main._peak(site) > 0 for site in main.sites)

    def _peak(self, site: str) -> float:
        return max(each.peak_m_s2 for each in self.sites[site])


def _cell(place: Place) -> Place:
    x, y, z = (round(km / GRID_KM) * GRID_KM for km in place)
    return x, y, z


def _is_within(km: float, place: Place | None, others: Iterable[Place | None]) -> bool:
    """A building with no position may be anywhere."""
    return place is None or any(other is None or math.dist(place, other) <= km for other in others)
