"""Every node's tracker, fed by the subscriber and read by the pages."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from swaywatch.broker.link import Delivery
from swaywatch.protocol.messages import AlertMessage, EventMessage, StateMessage
from swaywatch_dashboard import wording
from swaywatch_dashboard.config import IDENTIFIER, DashboardConfig
from swaywatch_dashboard.earthquakes.catalogue import EarthquakeCatalogue
from swaywatch_dashboard.files.folder import FileFolder
from swaywatch_dashboard.fleet.buildings import BuildingCache, BuildingStatus
from swaywatch_dashboard.fleet.contact import FleetMoment, absence, listed
from swaywatch_dashboard.fleet.decoding import Unreadable, read
from swaywatch_dashboard.fleet.health import FleetHealth
from swaywatch_dashboard.fleet.history import point_of
from swaywatch_dashboard.fleet.links import LEAVES, Feed, FeedTrouble, Links
from swaywatch_dashboard.fleet.status import NodeStatus, node_status
from swaywatch_dashboard.fleet.store import FleetStore, LogEntry, Note
from swaywatch_dashboard.fleet.stream import Report
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.notify import texts
from swaywatch_dashboard.notify.notice import Notice
from swaywatch_dashboard.notify.outbox import Outbox
from swaywatch_dashboard.people.acts import Act
from swaywatch_dashboard.people.journal import Journal
from swaywatch_dashboard.people.store import PeopleStore

log = logging.getLogger("swaywatch.dashboard")

MAX_NODES = 20_000
BUILDINGS_AT_ONCE = 1000
DROPS_SHOWN = 20
LOST_SESSION_NOTICE_EVERY_S = 3600.0


class Dropped(NamedTuple):
    at_s: float
    topic: str
    why: str


class Fleet:
    """Hold `lock` around any use of the attributes; the methods take it themselves."""

    def __init__(
        self, config: DashboardConfig, store: FleetStore, clock: Callable[[], float] = time.time
    ) -> None:
        self.lock = threading.RLock()
        self.config, self.store, self.clock = config, store, clock
        self.files = FileFolder(store.path.parent, config.records_mb << 20)
        self.outbox = Outbox(config, store)
        self.people = Journal(PeopleStore(store.path.parent))
        self.sites: dict[str, dict[str, NodeTracker]] = {}
        self.trackers = store.values("trackers", NodeTracker)
        for tracker in self.trackers:
            self.sites.setdefault(tracker.site, {})[tracker.node] = tracker
        self.links = Links(store, clock)
        self.health = FleetHealth()
        self.counts: Counter[str] = Counter()
        self.dropped: deque[Dropped] = deque(maxlen=DROPS_SHOWN)
        # What a page must show at once moves `revision`; any news of a site moves its own.
        self.revision = 0
        self.site_revisions: Counter[str] = Counter()
        self.earthquakes = EarthquakeCatalogue(config, store)
        self._buildings = BuildingCache(config, self.statuses)

    def moment(self) -> FleetMoment:
        now_s, limit_s, links = self.clock(), self.config.silent_after_s, self.links
        listened_s = links.listened_s(now_s)
        known = self.earthquakes, self.people.standing
        return FleetMoment(now_s, limit_s, links.listening, listened_s, *known)

    def watching(self, site: str) -> list[NodeTracker]:
        """A site's nodes. A blank one stands for those that a listed site lacks."""
        trackers = listed(self.sites.get(site, {}).values())
        if trackers or site not in self.config.sites:
            return trackers
        return [NodeTracker.new(-1, site, "", 0.0)]

    def statuses(self, site: str) -> list[NodeStatus]:
        """A building's nodes, the most urgent first."""
        with self.lock:
            moment = self.moment()
            nodes = [node_status(each, moment) for each in self.watching(site)]
        return sorted(nodes, key=lambda each: (each.urgency, each.node)) if nodes[1:] else nodes

    def buildings(self, sites: Iterable[str] | None = None) -> list[BuildingStatus]:
        """Of these sites, or all on the list. No alert waits for the lock until the last."""
        with self.lock:
            names = list(self.sites | self.config.sites if sites is None else sites)
        found = []
        for at in range(0, len(names), BUILDINGS_AT_ONCE):
            with self.lock:
                moment = self.moment()
                for site in names[at : at + BUILDINGS_AT_ONCE]:
                    found.append(self._buildings.get(site, self.site_revisions[site], moment))
        return [each for each in found if sites is not None or not each.retired]

    def acts(self, site: str) -> list[Act]:
        with self.lock:
            return self.people.of(site)

    def set_link(self, feed: Feed, trouble: FeedTrouble | None) -> None:
        with self.lock:
            self.links.set(feed, trouble)
            self.revision += 1

    def lose_session(self) -> None:
        with self.lock:
            now_s, before_s = self.clock(), self.links.memory.session_lost_s
            if before_s is None or abs(now_s - before_s) > LOST_SESSION_NOTICE_EVERY_S:
                self.links.remember(session_lost_s=now_s)
                self.outbox.add(texts.of_lost_session(), now_s)
                self.revision += 1

    def take(self, feed: Feed, batch: Iterable[Delivery]) -> bool:
        """Take messages in. True once they are on disk, and may be acknowledged."""
        with self.lock:
            now_s = self.clock()
            for received in batch:
                try:
                    self._take(feed, received, now_s)
                except Unreadable as error:
                    self._drop(feed, received.topic, str(error))
                except Exception:
                    # Unacknowledged, it would come again after each restart and block the rest.
                    log.exception("A message could not be handled.")
                    self._drop(feed, received.topic, "a fault in the dashboard: see its log")
            self.people.flush()
            return self.store.commit()

    def _drop(self, feed: Feed, topic: str, why: str) -> None:
        if feed != "history" or not topic.endswith("/state"):  # two feeds hear `state`
            self.counts["dropped"] += 1
            self.dropped.appendleft(Dropped(self.clock(), topic[:200], why))

    def _take(self, feed: Feed, received: Delivery, now_s: float) -> None:
        parts = received.topic.split("/")
        if feed == "present" and parts[3:] == ["health"] and received.payload:
            self.health.take(parts[1], parts[2], received.payload, received.retain, now_s)
        # amqtt also sends what other clients subscribed to. An empty payload clears a topic.
        if len(parts) != 4 or parts[3] not in LEAVES[feed] or not received.payload:
            return
        _, site, node, leaf = parts
        if leaf == "status":
            if received.payload not in (b"online", b"offline"):
                raise Unreadable("neither `online` nor `offline`")
            self._take_status(self.tracker(site, node), received.payload == b"online", now_s)
            return
        message = read(site, node, leaf, received.payload)
        tracker = self.tracker(site, node)
        had_twin = tracker.has_twin(now_s)
        if isinstance(message, AlertMessage):
            self._take_alert(tracker, message, now_s)
        elif isinstance(message, EventMessage):
            self._take_event(tracker, message, now_s)
        elif feed == "present":
            self._take_present(tracker, message, received.retain, now_s)
        else:
            self._take_history(tracker, message, now_s)
        if not isinstance(message, EventMessage):
            self.earthquakes.take_report(message, now_s)
        if not had_twin and tracker.has_twin(now_s):
            self.note(tracker, texts.TWINS)
            self.notify(tracker, texts.of_twins(self.config, node_status(tracker, self.moment())))
        if not isinstance(message, EventMessage) and self.people.hear(message, now_s):
            self.touch(site)

    def tracker(self, site: str, node: str) -> NodeTracker:
        """It is made if the node is new, and saved at the next commit."""
        tracker = self.sites.get(site, {}).get(node)
        if tracker is None:
            if not (IDENTIFIER.fullmatch(site) and IDENTIFIER.fullmatch(node)):
                raise Unreadable("a site or node is named with other than A-Z, a-z, 0-9, _ and -")
            if len(self.trackers) >= MAX_NODES:
                raise Unreadable(f"the dashboard already follows {MAX_NODES:,} nodes")
            tracker = NodeTracker.new(len(self.trackers), site, node, self.clock())
            self.trackers.append(tracker)
            self.sites.setdefault(site, {})[node] = tracker
            self.revision += 1
        self.save(tracker)
        return tracker

    def save(self, tracker: NodeTracker) -> None:
        self.store.put("trackers", tracker.id, tracker)
        self.site_revisions[tracker.site] += 1

    def touch(self, site: str) -> None:
        """Something that the pages show of it has changed."""
        self.site_revisions[site] += 1
        self.revision += 1

    def note(self, tracker: NodeTracker, text: str) -> None:
        self._log(tracker, LogEntry(self.clock(), Note(text)))

    def notify(self, tracker: NodeTracker, notice: Notice) -> None:
        if notice.kind in ("alarm", "ended"):
            # While an alarm stands, an ending is sent as "In alarm".
            stands = tracker.in_alarm and not tracker.retired
            tracker.alarm_notified = notice.kind == "alarm" or stands
            tracker.notified_s = self.clock()
            self.save(tracker)
        self.outbox.add(notice, self.clock())

    def _log(self, tracker: NodeTracker, entry: LogEntry) -> None:
        self.store.add_entry(tracker.id, entry)
        self.save(tracker)
        self.revision += 1

    def _take_status(self, tracker: NodeTracker, online: bool, now_s: float) -> None:
        if online != (tracker.offline_s is None):
            tracker.offline_s = None if online else now_s
            self.revision += 1

    def _take_present(
        self, tracker: NodeTracker, message: StateMessage, retained: bool, now_s: float
    ) -> None:
        moment, stream = self.moment(), tracker.current
        before = absence(tracker, moment), _finding(tracker.report), stream
        if not retained:
            self.earthquakes.clocks.take(message, now_s)
        tracker.take_present(message, now_s, retained=retained, fresh_s=moment.silent_after_s)
        if before != (absence(tracker, moment), _finding(tracker.report), tracker.current):
            self.revision += 1
        replaced = stream not in (None, tracker.current) and not tracker.has_twin(now_s)
        if replaced and tracker.lost_baseline:
            node = node_status(tracker, moment)
            self.note(tracker, texts.lost_baseline(node))
            self.notify(tracker, texts.of_lost_baseline(self.config, node))

    def _is_new(self, tracker: NodeTracker, kind: str, stream: str, seq: int) -> bool:
        is_new = tracker.stream(stream).is_new(kind, seq)
        self.counts[f"{kind}s" if is_new else "repeats"] += 1
        return is_new

    def _take_history(self, tracker: NodeTracker, message: StateMessage, now_s: float) -> None:
        if not self._is_new(tracker, "state", message.stream, message.seq):
            return
        self.store.add_point(tracker.id, point_of(message))
        stream = tracker.stream(message.stream)
        before = stream.state
        tracker.take_history(message, now_s)
        if stream.state is message and _finding(before) != _finding(message):
            self.revision += 1
            posted = message.inspection
            is_new = posted and before and posted != before.inspection
            # A green placard comes with an alert only if it ends an alarm.
            if posted and is_new and posted.placard == "green":
                self.note(tracker, f"{wording.placard(posted)}. {posted.note}".strip())

    def _take_alert(self, tracker: NodeTracker, message: AlertMessage, now_s: float) -> None:
        self.links.hear_alerts()
        if not self._is_new(tracker, "alert", message.stream, message.seq):
            if not tracker.stream(message.stream).contradicts(message):
                return
            tracker.take_copy(message, now_s)
        must_tell = tracker.take_alert(message, now_s)
        self._log(tracker, LogEntry(now_s, message))
        if must_tell:
            self.notify(tracker, texts.of_alert(self.config, message))

    def _take_event(self, tracker: NodeTracker, message: EventMessage, now_s: float) -> None:
        # Also a repeated number, which may be a copy's.
        self.earthquakes.take_event(message, now_s)
        tracker.events.take(message, now_s, self.earthquakes.began_s(message) or now_s)
        if not self._is_new(tracker, "event", message.stream, message.seq):
            return
        tracker.retired = False
        self._log(tracker, LogEntry(now_s, message))

    def may_retire(self, node: NodeStatus) -> bool:
        """A yellow or red placard stays on the list until another node records a later one."""
        posted = node.inspection
        if not (node.absence and posted and posted.placard != "green"):
            return bool(node.absence)
        others = (each.inspection for each in self.statuses(node.site))
        return any(other and other.time > posted.time for other in others)

    def active(self) -> Iterator[NodeTracker]:
        return (each for nodes in self.sites.values() for each in listed(nodes.values()))

    def thin(self, tracker: NodeTracker) -> None:
        """Age counts from the earlier of two clocks, so that one wrong clock costs nothing."""
        with self.lock:
            latest_s = tracker.report.time.timestamp() if tracker.report else 0.0
            self.store.thin(tracker.id, min(latest_s, self.clock()))


def _finding(report: Report | None) -> object:
    """What a page must show at once."""
    return report and (report.state, report.acknowledged, report.inspection, report.earthquake)
