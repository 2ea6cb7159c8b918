"""Every shock that the fleet has felt, grouped into earthquakes.

Events belong to one shock when a chain of them, each close to the next in time and place, joins
them. So the order in which they arrive does not matter: a late one may join two shocks into one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from swaywatch.protocol.earthquake import urgency
from swaywatch.protocol.messages import EventMessage
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.earthquakes.clocks import NodeClocks
from swaywatch_dashboard.earthquakes.shocks import EventKey, FleetShock, ShockMemory, SiteShaking
from swaywatch_dashboard.fleet.events import RECENT_S, began
from swaywatch_dashboard.fleet.store import FleetStore
from swaywatch_dashboard.fleet.stream import Report

MAX_SHAKINGS = 100_000
MAX_SHOCKS = 2000
EVENTS_READ_BACK = 20_000


@dataclass(slots=True)
class ShockSequence:
    """An earthquake: a main shock, and each weaker one within a week of the last.

    What befalls a building up to `until_s` may be its doing. A `stronger` one ends that time.
    """

    main: FleetShock
    until_s: float
    stronger: FleetShock | None = None
    aftershocks: list[FleetShock] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.main.id

    @property
    def shocks(self) -> list[FleetShock]:
        return [self.main, *self.aftershocks]


class EarthquakeCatalogue:
    """The fleet's lock guards every use. `revision` moves with each change."""

    def __init__(self, config: DashboardConfig, store: FleetStore) -> None:
        self._config, self._store = config, store
        self.clocks = NodeClocks(store)
        self.revision = 0
        self._shocks: dict[str, FleetShock] = {}
        self._felt: dict[EventKey, SiteShaking] = {}
        self._confirmed: list[FleetShock] | None = None
        self._sequences: list[ShockSequence] | None = None
        memories = {each.id: each for each in store.values("earthquakes", ShockMemory)}
        for felt in store.values("felt", SiteShaking):
            if felt.shock not in self._shocks:
                self._shocks[felt.shock] = FleetShock(
                    memories.get(felt.shock) or _memory(felt.shock)
                )
            self._shocks[felt.shock].add(felt, config.site(felt.site).place)
            self._felt[felt.key] = felt
        # Release 0.1.0 logged events, and knew no earthquakes.
        known_s = max((each.heard_s for each in self._shocks.values()), default=0.0)
        for entry in reversed(store.latest("event", EVENTS_READ_BACK)):
            if entry.at_s > known_s and isinstance(entry.what, EventMessage):
                self.take_event(entry.what, entry.at_s, is_news=False)

    def take_event(self, event: EventMessage, now_s: float, *, is_news: bool = True) -> None:
        key = EventKey(event.site, event.node, event.id)
        felt = self._felt.get(key) or SiteShaking.new(key, self._when(event, now_s), now_s)
        if felt.take(event) or not felt.shock:
            felt.heard_s = now_s
            shock = self._keep(felt)
            if is_news and shock.memory.news_s is None:
                shock.memory.news_s = now_s
                self.save(shock)

    def _when(self, event: EventMessage, now_s: float) -> float:
        """A clock that has lost its time server may still be right, as a shock then shows."""
        stated_s, place = began(event).timestamp(), self._config.site(event.site).place
        if not event.clock_ok:
            others = (each for each in self.confirmed if event.site not in each.sites)
            if any(each.includes(stated_s, place) for each in others):
                return stated_s
        return self.clocks.began_s(event, now_s)

    def take_report(self, report: Report, now_s: float) -> None:
        """A state's or an alert's grade stands in for an `end` that has not come, or was lost."""
        if (quake := report.earthquake) is None:
            return
        key = EventKey(report.site, report.node, quake.id)
        felt = self._felt.get(key)
        if felt is None:
            began_s = self.clocks.corrected_s(report, quake.time, now_s)
            if began_s is None or (urgency(quake) == "none" and now_s - began_s > RECENT_S):
                return
            felt = SiteShaking.new(key, began_s, now_s)
        before = felt.assessment
        if felt.revision is None:
            felt.assess(quake.assessment, is_latest=True)
        if felt.assessment != before:
            self._keep(felt)

    def take_silence(self, shock: FleetShock, site: str, node: str) -> None:
        shock.memory.silent.add((site, node))
        self.save(shock)

    def save(self, shock: FleetShock) -> None:
        self._store.put("earthquakes", shock.id, shock.memory)

    def _keep(self, felt: SiteShaking) -> FleetShock:
        if felt.shock:
            shock = self._shocks[felt.shock]
            shock.confirmed |= felt.confirmed
            shock.heard_s = max(shock.heard_s, felt.heard_s)
        else:
            shock = self._place(felt)
        self._store.put("felt", "/".join(felt.key), felt)
        self.revision += 1
        self._confirmed = self._sequences = None
        if len(self._felt) > MAX_SHAKINGS or len(self._shocks) > MAX_SHOCKS:
            self._forget(sparing=shock)
        return shock

    def _place(self, felt: SiteShaking) -> FleetShock:
        place = self._config.site(felt.site).place
        joined = [each for each in self._shocks.values() if each.includes(felt.began_s, place)]
        shock = max(joined, key=lambda each: len(each.sites)) if joined else self._new(felt.began_s)
        shock.add(felt, place)
        self._felt[felt.key] = felt
        for other in joined:
            if other is not shock:
                self._merge(other, into=shock)
        return shock

    def _new(self, began_s: float) -> FleetShock:
        stamp = f"{datetime.fromtimestamp(began_s, UTC):%Y%m%dT%H%M%SZ}"
        names = (f"{stamp}-{number}".removesuffix("-1") for number in count(1))
        name = next(name for name in names if name not in self._shocks)
        self._shocks[name] = shock = FleetShock(_memory(name))
        return shock

    def _merge(self, other: FleetShock, into: FleetShock) -> None:
        for felt in other:
            into.add(felt, self._config.site(felt.site).place)
            self._store.put("felt", "/".join(felt.key), felt)
        into.memory.aliases += [other.id, *other.memory.aliases]
        into.memory.silent |= other.memory.silent
        into.memory.told |= other.memory.told
        into.memory.listed = other.memory.listed | into.memory.listed
        into.memory.news_s = into.memory.news_s or other.memory.news_s
        self.save(into)
        del self._shocks[other.id]
        self._store.put("earthquakes", other.id, None)

    def _forget(self, sparing: FleetShock) -> None:
        """A tenth, the oldest first: knocks, then harmless shocks, and then the others."""

        def worth(shock: FleetShock) -> tuple[bool, bool, float]:
            found = (each.assessment for each in shock if each.assessment and shock.confirmed)
            harmful = any(urgency(each) != "none" and not each.earlier for each in found)
            return shock.confirmed, harmful, shock.heard_s

        for shock in sorted(set(self._shocks.values()) - {sparing}, key=worth):
            if len(self._felt) <= 0.9 * MAX_SHAKINGS and len(self._shocks) <= 0.9 * MAX_SHOCKS:
                break
            for felt in shock:
                del self._felt[felt.key]
                self._store.put("felt", "/".join(felt.key), None)
            del self._shocks[shock.id]
            self._store.put("earthquakes", shock.id, None)

    @property
    def confirmed(self) -> list[FleetShock]:
        """The oldest first."""
        if self._confirmed is None:
            shocks = (each for each in self._shocks.values() if each.confirmed)
            self._confirmed = sorted(shocks, key=_began_s)
        return self._confirmed

    @property
    def sequences(self) -> list[ShockSequence]:
        """The newest first."""
        if self._sequences is None:
            self._sequences = list(self._group())[::-1]
        return self._sequences

    def _group(self) -> Iterator[ShockSequence]:
        running: list[ShockSequence] = []
        for shock in self.confirmed:
            running = [each for each in running if shock.began_s < each.until_s]
            own = next((e for e in reversed(running) if shock.is_aftershock_of(e.main)), None)
            if own:
                own.aftershocks.append(shock)
                own.until_s = shock.began_s + RECENT_S
                continue
            for foreshock in running:
                if not shock.sites.keys().isdisjoint(foreshock.main.sites):
                    foreshock.until_s, foreshock.stronger = shock.began_s, shock
            running.append(ShockSequence(shock, shock.began_s + RECENT_S))
            yield running[-1]

    def find(self, name: str) -> ShockSequence | None:
        """By the id of any of its shocks, so that no link goes stale."""
        for sequence in self.sequences:
            if any(name == each.id or name in each.memory.aliases for each in sequence.shocks):
                return sequence
        return None

    def events(self, name: str) -> list[EventKey]:
        sequence = self.find(name)
        return [felt.key for shock in sequence.shocks for felt in shock] if sequence else []

    def of(self, site: str, node: str, event: str) -> str | None:
        """The id of the earthquake that an event belongs to."""
        felt = self._felt.get(EventKey(site, node, event))
        sequence = self.find(felt.shock) if felt else None
        return sequence.id if sequence else None

    def began_s(self, event: EventMessage) -> float | None:
        """By the dashboard's clock."""
        felt = self._felt.get(EventKey(event.site, event.node, event.id))
        return felt.began_s if felt else None

    def confirms(self, event: EventMessage) -> bool:
        felt = self._felt.get(EventKey(event.site, event.node, event.id))
        return event.confirmed or (felt is not None and self._shocks[felt.shock].confirmed)

    def near(self, site: str, from_s: float, to_s: float) -> list[FleetShock]:
        """The shocks that began between these times, at this building or a neighbour."""
        shocks = self.confirmed
        first = bisect_left(shocks, from_s, key=_began_s)
        between = shocks[first : bisect_right(shocks, to_s, key=_began_s)]
        return [each for each in between if each.reaches(self._config.site(site).place)]


def _memory(name: str) -> ShockMemory:
    return ShockMemory(name, [], set(), None, set())


def _began_s(shock: FleetShock) -> float:
    return shock.began_s
