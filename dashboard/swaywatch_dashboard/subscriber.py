"""Listening to the broker, on three connections.

A broker keeps one queue for each client, and drops whatever does not fit. So alerts and events
have a session of their own, which routine states cannot fill. States and history have a second.
The third keeps no queue at all: it starts from the retained states, and so shows the present
while the second is still working through a backlog.
"""

import logging
import threading
import time

from msgspec import structs

from swaywatch.broker.handshake import SESSION_EXPIRY_S
from swaywatch.broker.link import Delivery, Link
from swaywatch.broker.subscription import Subscription
from swaywatch.config import MqttConfig
from swaywatch.protocol.topics import node_topic
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.links import LEAVES, Feed, FeedTrouble
from swaywatch_dashboard.wording import duration

log = logging.getLogger("swaywatch.dashboard")

# The broker knows each session by this name, so it outlasts every release.
SESSIONS: dict[Feed, str] = {"alerts": "alerts", "present": "present", "history": "record"}
# Mosquitto sends 20 messages ahead unless it is told otherwise, and that would mean a disk
# transaction for every 20. What is in flight also does not count against its queue.
IN_FLIGHT = 30_000
# The answer to a ping waits behind all of those, which on a slow link takes minutes.
HISTORY_KEEPALIVE_S = 300
BATCH = {"alerts": 200, "present": 500, "history": 4000}
BATCH_BYTES = 8 * 2**20
# The broker drops a larger message, so that it never has to fit in this process's memory.
LARGEST_PACKET_BYTES = 2**20
# How long a feed waits for more before it saves: a burst then shares one transaction.
LINGER_S = {"alerts": 0.0, "present": 0.005, "history": 0.005}
IDLE_S = 0.25
RETRY_S = 1.0
MAX_UNSAVED = 100_000
RETAINED_COME_WITHIN_S = 2.0


class Subscriber:
    """One feed. A message is acknowledged only once it is on disk."""

    def __init__(self, fleet: Fleet, feed: Feed, mqtt: MqttConfig, stop: threading.Event) -> None:
        self._fleet, self._feed, self._stop = fleet, feed, stop
        if feed == "history":
            mqtt = structs.replace(mqtt, keepalive_s=HISTORY_KEEPALIVE_S)
        self._link = Link(
            mqtt,
            f"swaywatch-{fleet.store.identity}-{SESSIONS[feed]}",
            persistent=feed != "present",
            receive_maximum=IN_FLIGHT,
            max_packet_bytes=LARGEST_PACKET_BYTES,
            fall_back=True,
        )
        self._subscription = Subscription(
            self._link,
            [f"swaywatch/+/+/{leaf}" for leaf in LEAVES[feed]],
            stop,
            # At QoS 0 a large fleet's retained states do not have to fit in the broker's queue.
            qos=1 if self._link.persistent else 0,
            resuming=fleet.links.memory.had_session,
            optional=["swaywatch/+/+/health"] if feed == "present" else [],
        )
        self._unacknowledged: list[Delivery] = []
        self._connections = self._sessions_lost = 0
        self._unheard: set[str] = set()
        self._fetch_s = 0.0
        self._taking = False

    @property
    def busy(self) -> bool:
        """Whether messages are on their way to the disk, or may be waiting in the broker."""
        return self._taking or not self._link.connected

    def run(self) -> None:
        """Listen until `stop`, connecting again whenever the broker is lost."""
        try:
            while not self._stop.is_set():
                batch = self._gather()
                self._save(batch)
                self._taking = len(batch) >= BATCH[self._feed]  # more are waiting
                self._report()
        finally:
            self._subscription.close()

    def _gather(self) -> list[Delivery]:
        batch: list[Delivery] = []
        size, until_s = 0, time.monotonic() + 2 * IDLE_S
        more = self._subscription.poll(IDLE_S)
        self._taking = bool(more)
        while more:
            batch += more
            size += sum(len(each.payload) for each in more)
            if len(batch) >= BATCH[self._feed] or size >= BATCH_BYTES or time.monotonic() > until_s:
                break
            more = self._subscription.poll(LINGER_S[self._feed])
        if self._feed == "present":
            self._fetch_retained(batch)
        return batch

    def _fetch_retained(self, batch: list[Delivery]) -> None:
        """Some brokers send no retained message to a wildcard, so known nodes are asked for."""
        if self._connections != self._link.connections:
            self._connections = self._link.connections
            self._fetch_s = time.monotonic() + RETAINED_COME_WITHIN_S
            with self._fleet.lock:
                nodes = [each for each in self._fleet.trackers if not each.retired]
            leaves = LEAVES["present"] if self._link.limits.retain else ()
            self._unheard = {node_topic(n.site, n.node, leaf) for n in nodes for leaf in leaves}
        self._unheard.difference_update(each.topic for each in batch)
        if self._unheard and not batch and time.monotonic() > self._fetch_s:
            self._subscription.fetch(sorted(self._unheard))
            self._unheard = set()

    def _save(self, batch: list[Delivery]) -> None:
        if not (batch or self._unacknowledged):
            return
        fleet = self._fleet
        saved = fleet.take(self._feed, batch)
        if not self._link.persistent:
            return
        self._unacknowledged += batch
        # With the disk full, stop reading: the broker keeps the rest. Alerts never wait.
        while not saved and fleet.store.waiting > MAX_UNSAVED and self._feed == "history":
            if self._stop.wait(RETRY_S):
                return
            saved = fleet.take(self._feed, [])
        if saved:
            self._link.ack(self._unacknowledged)
            self._unacknowledged = []

    def _report(self) -> None:
        fleet, subscription = self._fleet, self._subscription
        error = subscription.trouble
        trouble = FeedTrouble(error.code, str(error)) if error else None
        if trouble != fleet.links.troubles[self._feed]:
            fleet.set_link(self._feed, trouble)
            if self._feed == "present" and not (trouble and trouble.code == "connecting"):
                log.log(logging.WARNING if error else logging.INFO, "%s", error or "Connected.")
        if self._feed != "alerts" or self._connections == self._link.connections:
            return
        self._connections = self._link.connections
        with fleet.lock:
            fleet.links.caveats = self._caveats()
            fleet.links.remember(had_session=True)
            if subscription.sessions_lost > self._sessions_lost:
                self._sessions_lost = subscription.sessions_lost
                fleet.lose_session()

    def _caveats(self) -> list[str]:
        limits, caveats = self._link.limits, []
        if limits.qos == 0:
            caveats.append("This broker keeps no alert while the dashboard is away.")
        elif limits.session_s is not None and limits.session_s < SESSION_EXPIRY_S:
            kept = duration(limits.session_s)
            caveats.append(f"This broker keeps alerts for {kept} while the dashboard is away.")
        if not limits.retain:
            caveats.append("This broker retains no state, so a node shows with its next one.")
        return caveats
