"""Empties the outbox into the broker, on a thread of its own, through every kind of outage."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import msgspec

from swaywatch.broker.link import Answer, Link, LinkError, new_client_id
from swaywatch.config import Config, MqttConfig
from swaywatch.mqtt.health import HealthReporter
from swaywatch.mqtt.readback import ECHO_WITHIN_S, Readback, Subscribed
from swaywatch.mqtt.scheduler import Scheduler, TopicQueue
from swaywatch.protocol.messages import StateMessage
from swaywatch.release import VERSION
from swaywatch.storage.rows import Row
from swaywatch.storage.store import Store

log = logging.getLogger(__name__)

CONNECTED = "connected"
SETTLE_EVERY_S = 2.0
IDLE_TURN_S = 0.5
BUSY_TURN_S = 0.05
FLUSH_S = 2.0
GOODBYE_S = 1.0
MAX_LAG = 200
# Left out of a message that is too large for the broker, so that its verdict still arrives.
DETAILS = {"bands", "db4_energies", "layout", "modes", "opinions", "model", "problems"}
DETAILS |= {"peaks", "drifts", "shaking"}


class Fate(NamedTuple):
    """What became of an alert. `unproven`: accepted, but a refusal would look the same."""

    code: Literal["waiting", "refused", "unproven", "unheard", "delivered"]
    refusal: str | None = None


class Publisher:
    """With `announce`, it speaks as the running node: `online`, `offline` and the last will.

    States wait until the retained one has been read and has passed through `recall`. Alerts and
    events never wait.
    """

    def __init__(self, config: Config, mqtt: MqttConfig, store: Store, *, announce: bool) -> None:
        self._config, self._store, self._announce = config, store, announce
        self._status = config.topic("status")
        # Any account that guessed the id could take the connection over, and so set off the will.
        self._own_id = f"swaywatch.{config.site}.{config.node}.{store.client_token}"
        self._link = Link(mqtt, self._own_id, will=self._status if announce else None)
        self._scheduler = Scheduler(store)
        self._readback = Readback(config, self._link, store, announce=announce)
        self._health = HealthReporter(config, self._link)
        self._recalled = self._status_refused = False
        self._logged: set[str] = set()
        self._warned = ""
        self._closing = threading.Event()
        self._close_by_s = 0.0
        self._alert_answers: deque[tuple[int, tuple[Answer, float]]] = deque(maxlen=64)
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self.outage: str | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._close_by_s = time.monotonic() + FLUSH_S
        self._closing.set()
        self.wake()
        self._thread.join(FLUSH_S + GOODBYE_S + IDLE_TURN_S)

    def wake(self) -> None:
        self._link.wake()

    def recall(self, adopt: Callable[[StateMessage], bool]) -> None:
        """Hand any retained state to `adopt`, on the caller's thread. It says if that was news."""
        retained = self._readback.retained
        while retained:
            self._recalled |= adopt(retained[0])
            retained.popleft()  # only now, as this releases the states
            self.wake()

    @property
    def refused(self) -> bool:
        return bool(self._scheduler.refusals)

    @property
    def troubles(self) -> dict[str, str]:
        """The `problems`, by code."""
        refusals = {
            f"refused_{leaf}": f"The broker refuses {self._config.topic(leaf)}: {why}. These "
            "messages are kept. Check its access list and limits."
            for leaf, why in self._scheduler.refusals.items()
        }
        return refusals | self._link.limits.shortcomings | self._readback.problems

    @property
    def problems(self) -> list[str]:
        return list(self.troubles.values())

    @property
    def lagging(self) -> bool:
        """Whether a source that can wait should, so that every state goes out on `state`."""
        limit = min(MAX_LAG, self._config.storage.outbox_messages // 2)
        return self.outage is None and self._scheduler.lag > limit

    def is_idle(self, *, history: bool = True) -> bool:
        return not self._readback.retained and self._scheduler.is_empty(history=history)

    def is_clear(self) -> bool:
        """Whether files may use the link: the broker has every message that it will take."""
        return self._link.connected and self._scheduler.is_caught_up()

    def fate(self, alert: Row) -> Fate:
        if not (answered := dict(self._alert_answers.copy()).get(alert.id)):
            return Fate("waiting")
        answer, answered_s = answered
        if answer.refusal:
            return Fate("refused", answer.refusal)
        if self._link.reports_refusals or self._readback.echoed(self._payload("alert", alert)):
            return Fate("unheard" if answer.nobody_subscribed else "delivered")
        return Fate("waiting" if time.monotonic() < answered_s + ECHO_WITHIN_S else "unproven")

    def _run(self) -> None:
        self._link.keep(self._serve, self._note_outage, self._closing)

    def _note_outage(self, error: LinkError) -> None:
        if error.code == "taken_over":
            self._readback.note_twin()
        if self._readback.has_twin and self._link.client_id == self._own_id:
            # A copied card has the same id, and the two would throw each other off for ever.
            self._link.client_id = new_client_id("twin")
        if str(error) != self.outage:
            log.warning("%s Messages are kept until it is back.", error)
        self.outage = str(error)
        self._store.settle(self.outage)

    def _serve(self) -> None:
        link = self._link
        if self.outage:
            self._scheduler.after_outage()
        self.outage = None
        self._readback.begin()
        if self._announce:
            log.info("Connected to the broker at %s:%d.", link.mqtt.host, link.mqtt.port)
            link.publish(self._status, b"online", self._status, retain=True)
            self._discover()
        self._send()
        link.close(cleanly=not self._announce or self._say_goodbye())

    def _discover(self) -> None:
        mqtt = self._link.mqtt
        if mqtt.home_assistant:
            from swaywatch.mqtt.homeassistant import discovery

            site, node, prefix = self._config.site, self._config.node, mqtt.discovery_prefix
            entries = discovery(site, node, version=VERSION, prefix=prefix)
            for topic, payload in entries.items():
                self._link.publish(topic, payload, topic, retain=True, optional=True)

    def _send(self) -> None:
        link, scheduler, readback = self._link, self._scheduler, self._readback
        settled_s = -SETTLE_EVERY_S
        while not self._may_close():
            if scheduler.holding and readback.finished and not readback.retained:
                scheduler.release(superseded=self._recalled)
            for queue, row in scheduler.take(link.room):
                topic, payload = self._config.topic(queue.leaf), self._payload(queue.leaf, row)
                link.publish(topic, payload, (queue, row), retain=queue.leaf == "state")
                readback.sent(queue.leaf, payload)
            if self._announce and not (scheduler.holding or self._closing.is_set()):
                self._health.turn()
            busy = self._closing.is_set() or scheduler.holding
            answers, deliveries = link.turn(BUSY_TURN_S if busy else IDLE_TURN_S)
            for answer in answers:
                self._note_answer(answer)
            readback.take(deliveries)
            if not link.unanswered or time.monotonic() >= settled_s + SETTLE_EVERY_S:
                self._settle()
                settled_s = time.monotonic()

    def _payload(self, leaf: str, row: Row) -> bytes:
        payload = row.addressed(self._config.site, self._config.node)
        if len(payload) <= self._link.limits.payload_bytes(self._config.topic(leaf)):
            return payload
        fields = msgspec.json.decode(payload).items()
        return msgspec.json.encode({name: value for name, value in fields if name not in DETAILS})

    def _settle(self) -> None:
        troubles = self.troubles
        for code in troubles.keys() - self._logged:
            log.warning("%s", troubles[code])
        self._logged = set(troubles)
        self._store.settle(" ".join(troubles.values()) or CONNECTED)

    def _warn(self, text: str) -> None:
        if text != self._warned:
            log.warning("%s", text)
        self._warned = text

    def _may_close(self) -> bool:
        if not self._closing.is_set():
            return False
        done = not self._link.unanswered and self._scheduler.is_empty()
        return done or time.monotonic() >= self._close_by_s

    def _say_goodbye(self) -> bool:
        """A clean disconnection cancels the will, so `offline` must be seen to arrive first."""
        self._link.publish(self._status, b"offline", self._status, retain=True)
        deadline = time.monotonic() + GOODBYE_S
        while self._link.unanswered and time.monotonic() < deadline:
            for answer in self._link.turn(BUSY_TURN_S)[0]:
                self._note_answer(answer)
        return not self._link.unanswered

    def _note_answer(self, answer: Answer) -> None:
        match answer.tag:
            case Subscribed(leaf):
                self._readback.subscribed(leaf, answer)
            case str(topic) if answer.refusal:
                self._warn(f"The broker refuses {topic}: {answer.refusal}. Check its access list.")
                self._status_refused |= topic == self._status
            case self._status:
                self._readback.accepted("status")
            case (TopicQueue() as queue, Row() as row):
                if row.type == "alert":
                    self._alert_answers.append((row.id, (answer, time.monotonic())))
                    if answer.nobody_subscribed and self._announce:
                        log.warning("The broker took an alert, but nobody is subscribed to it.")
                self._scheduler.answered(queue, row, answer.refusal)
                if not answer.refusal:
                    self._readback.accepted(queue.leaf)
                if self._status_refused and not (answer.refusal or self._closing.is_set()):
                    self._status_refused = False  # the access list may have been mended
                    self._link.publish(self._status, b"online", self._status, retain=True)
