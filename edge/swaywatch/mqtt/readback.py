"""What a node learns by reading its own topics: its retained state, its echoes, and any twin."""

import logging
import math
import secrets
import time
from collections import deque
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from swaywatch.broker.link import Answer, Delivery, Link
from swaywatch.config import Config
from swaywatch.protocol.messages import StateMessage
from swaywatch.storage.store import Store

log = logging.getLogger(__name__)

GRANT_WITHIN_S = 10.0
ECHO_WITHIN_S = 2.0
# Once an echo has come, a late one is more likely a busy broker than a new access list.
LATER_ECHO_WITHIN_S = 30.0
# A broker that keeps retained messages apart may send one a little after the echo.
RETAINED_LAG_S = 0.2
TWIN_REMEMBERED_S = 300.0
MAX_STATE_BYTES = 1 << 18
MAX_REMEMBERED = 2000

UPGRADE_ACL = "Bring the broker's access list up to date (`deploy/broker.sh upgrade`)."


class Echo(Struct, frozen=True):
    """On the `echo` topic, `check` sends an `echo`, and each running node answers it."""

    type: Literal["echo", "running"]
    id: str


class Subscribed(Struct, frozen=True):
    """Tags the subscription to one of the node's topics."""

    leaf: str


class Readback:
    """Driven by the publisher's thread. Only `retained` is emptied by another.

    Until `finished`, no state may be published: it would replace the retained one, which may be
    the only copy of an alarm. A broker says neither that it has none nor that reading is denied.
    So the node waits for the echo of its own `online`, which follows any retained state.
    Time alone never ends the wait, as the link may have stalled: with no echo the node subscribes
    again, and the answer to that shows that nothing is still on its way.
    """

    def __init__(self, config: Config, link: Link, store: Store, *, announce: bool) -> None:
        self.retained: deque[StateMessage] = deque()
        self.finished = False
        self._config, self._link, self._announce = config, link, announce
        self._id = secrets.token_hex(6)
        self._sent = {hash(store.present.payload): False} if store.present else {}
        self._first_time = store.latest.time if store.latest else None
        self._recalling = True
        self._finish_s = self._ask_again_s = math.inf
        self._grants = 0
        self._echoes = False
        self._owed: set[str] = set()
        self._proven: set[str] = set()
        self._due_s: dict[str, float] = {}
        self._silent: frozenset[str] = frozenset()
        self._twin_s = -math.inf

    @property
    def has_twin(self) -> bool:
        return time.monotonic() < self._twin_s + TWIN_REMEMBERED_S

    @property
    def problems(self) -> dict[str, str]:
        """By code."""
        config, problems = self._config, {}
        if self.has_twin:
            problems["twin"] = (
                f"Another node also publishes as {config.site}/{config.node}, so each overwrites "
                "the other's state. Give each its own `node` name and account."
            )
        if "state" in self._silent:
            problems["unreadable"] = (
                f"This node cannot read {config.topic('state')}, so it cannot tell whether the "
                f"broker holds an alarm that it has lost, or whether it has a twin. {UPGRADE_ACL}"
            )
        if self._silent and not self._link.reports_refusals:
            problems["unproven"] = (
                f"Nothing proves that {config.topic('alert')} gets through, as this connection "
                f"reports no refusal and gives no echo. {UPGRADE_ACL}"
            )
        return problems

    def begin(self) -> None:
        """On each new connection, before anything is published."""
        self._recalling = not self.finished
        self._finish_s = self._ask_again_s = math.inf
        self._grants, self._echoes = 0, False
        self._owed, self._proven, self._due_s = set(), set(), {}
        # Reading `alert` would hide the broker's word that nobody else is subscribed.
        leaves = ["state"] + ["status"] * self._announce
        for leaf in leaves + ["alert"] * (not self._link.reports_refusals):
            self._subscribe(leaf)

    def subscribed(self, leaf: str, answer: Answer) -> None:
        if leaf != "state":
            return
        self._grants += 1
        if answer.refusal or self._grants > 1 or not self._link.limits.retain:
            self._finish_within(0.0)
        else:
            self._finish_s = self._finish_s if self._echoes else math.inf
            self._ask_again_s = time.monotonic() + ECHO_WITHIN_S

    def sent(self, leaf: str, payload: bytes) -> None:
        if leaf == "state" or (leaf == "alert" and not self._link.reports_refusals):
            self._owed.add(leaf)
            self._remember(payload, echoed=False)

    def accepted(self, leaf: str) -> None:
        if not self._grants:  # the broker has passed the subscription over
            self._finish_within(GRANT_WITHIN_S)
        if leaf in self._owed:
            within_s = LATER_ECHO_WITHIN_S if leaf in self._proven else ECHO_WITHIN_S
            self._due_s.setdefault(leaf, time.monotonic() + within_s)

    def echoed(self, payload: bytes) -> bool:
        return self._sent.get(hash(payload), False)

    def note_twin(self) -> None:
        self._twin_s = time.monotonic()

    def take(self, deliveries: list[Delivery]) -> None:
        """After every turn of the link."""
        for delivery in deliveries:
            leaf = delivery.topic.rpartition("/")[2]
            if delivery.topic == self._config.topic(leaf):
                self._take(leaf, delivery)
        now = time.monotonic()
        self._silent |= {leaf for leaf, due_s in self._due_s.items() if now > due_s}
        if now >= self._ask_again_s and not self.finished:
            self._ask_again_s = math.inf
            self._subscribe("state")
        if now >= self._finish_s and not self.finished:
            self.finished = True
            if self._announce and not self._echoes and self._link.limits.retain:
                self._silent |= {"state"}

    def _take(self, leaf: str, delivery: Delivery) -> None:
        if not self._echoes and self._announce:
            self._subscribe("echo")
        self._echoes = True
        if leaf == "status":
            self._take_status(delivery)
        elif leaf == "echo":
            self._answer_check(delivery.payload)
        elif hash(delivery.payload) in self._sent:
            self._remember(delivery.payload, echoed=True)
            self._owed.discard(leaf)
            self._proven.add(leaf)
            self._due_s.pop(leaf, None)
            if leaf in self._silent:  # the access list has changed, so all is tried anew
                self._silent = frozenset()
        elif leaf == "state" and delivery.payload:
            self._take_foreign(delivery)
        if leaf == "state" and delivery.retain:
            self._finish_within(0.0)

    def _take_status(self, delivery: Delivery) -> None:
        if delivery.retain:
            return
        self._finish_within(RETAINED_LAG_S)
        if delivery.payload == b"offline":  # the will of a twin, or of an earlier connection
            self._link.publish(delivery.topic, b"online", delivery.topic, retain=True)

    def _take_foreign(self, delivery: Delivery) -> None:
        """A state that this run of the node did not send."""
        try:
            if len(delivery.payload) > MAX_STATE_BYTES:
                raise ValueError("it is too large")
            state = msgspec.json.decode(delivery.payload, type=StateMessage)
            if (state.site, state.node) != (self._config.site, self._config.node):
                raise ValueError("it names another node")
            dated = filter(None, (state, state.inspection, state.earthquake, *state.alarms))
            if not (state.since.tzinfo and all(each.time.tzinfo for each in dated)):
                raise ValueError("its times have no zone")
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            log.warning("Ignored a message on %s: %.200s", delivery.topic, error)
            return
        if delivery.retain and self._recalling:
            self._first_time = state.time
            self.retained.append(state)
        # A broker that was killed may hold an older state of this node's, which is no twin's.
        elif not delivery.retain or self._first_time is None or state.time > self._first_time:
            self.note_twin()

    def _answer_check(self, payload: bytes) -> None:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            if msgspec.json.decode(payload, type=Echo).type == "echo" and not self._link.queued:
                reply = msgspec.json.encode(Echo("running", self._id))
                self._link.publish(self._config.topic("echo"), reply, None, optional=True)

    def _subscribe(self, leaf: str) -> None:
        self._link.subscribe([self._config.topic(leaf)], Subscribed(leaf), qos=0, optional=True)

    def _finish_within(self, wait_s: float) -> None:
        self._finish_s = min(self._finish_s, time.monotonic() + wait_s)

    def _remember(self, payload: bytes, *, echoed: bool) -> None:
        self._sent[hash(payload)] = echoed
        if len(self._sent) > MAX_REMEMBERED:
            del self._sent[next(iter(self._sent))]
