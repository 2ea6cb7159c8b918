"""A subscription that outlasts outages, and is trusted only once something has come through it."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Sequence
from threading import Event

from swaywatch.broker.link import Answer, Delivery, Link, LinkError

log = logging.getLogger(__name__)

# A reader may write to no node, so all readers echo here.
READERS_ECHO = "swaywatch/_/_/echo"
ECHO = b'{"type":"echo"}'
PROOF_WITHIN_S = 3.0
FIRST_ECHO_S = 1.0
ECHO_EVERY_S = 60.0
# AWS IoT takes 8 filters in a request, and 50 on a connection.
FILTERS_AT_ONCE = 8
FETCHES_AT_ONCE = 4
FETCH_S = 1.0

CONNECTING = LinkError("connecting", "Connecting to the broker.")
_FILTERS, _ECHO_FILTER, _OTHER = object(), object(), object()


class Subscription:
    """`poll` does everything, on its caller's thread.

    `resuming` says that the broker should still hold a persistent link's session. `answers` are
    those to what the caller itself published on the link, as of the last `poll`. An echo shows only
    that the account reads something, so it stands in for a first message for `due_s` at most.
    The broker may refuse the `optional` filters.
    """

    def __init__(
        self,
        link: Link,
        filters: Sequence[str],
        stop: Event,
        qos: int = 1,
        resuming: bool = False,
        due_s: float = math.inf,
        optional: Sequence[str] = (),
    ) -> None:
        self.sessions_lost = 0
        self.answers: list[Answer] = []
        self._link, self._filters, self._stop, self._qos = link, filters, stop, qos
        self._resuming, self._due_s, self._optional = resuming, due_s, optional
        self._failure: LinkError | None = CONNECTING
        self._retry_s = 0.0
        self._to_fetch: deque[str] = deque()
        self._reset()

    @property
    def connected(self) -> bool:
        return self._link.connected

    @property
    def trouble(self) -> LinkError | None:
        if self._failure:
            return self._failure
        now = time.monotonic()
        if now < min(self._silent_since_s + PROOF_WITHIN_S, self._first_due_s):
            return None if self._proven else CONNECTING
        return LinkError(
            "unproven",
            f"The broker granted {self._filters[0]}, but nothing has come to prove it. Check that "
            f"its access list lets this account read that, and echo on {READERS_ECHO}.",
        )

    def poll(self, timeout_s: float) -> list[Delivery]:
        self.answers = []
        try:
            return self._poll(timeout_s)
        except LinkError as error:
            self._failure = error
        self._link.close(cleanly=False)
        self._retry_s = time.monotonic() + self._link.retry_s
        return []

    def fetch(self, topics: Iterable[str]) -> None:
        """Ask for retained messages by exact topic, since AWS IoT sends none to a wildcard."""
        self._to_fetch.extend(topics)

    def close(self) -> None:
        self._link.close()

    def _reset(self) -> None:
        self._proven = self._echoed = False
        self._silent_since_s = self._echo_s = math.inf
        self._first_due_s = time.monotonic() + PROOF_WITHIN_S + self._due_s
        self._echo_pause_s = FIRST_ECHO_S
        self._fetching: deque[tuple[float, list[str]]] = deque()

    def _poll(self, timeout_s: float) -> list[Delivery]:
        if not self._link.connected:
            wait_s = self._retry_s - time.monotonic()
            if self._stop.wait(max(0.0, min(wait_s, timeout_s))) or wait_s > timeout_s:
                return []
            self._connect()
        answers, deliveries = self._link.turn(timeout_s)
        for answer in answers:
            self._answered(answer)
        echoes = [delivery for delivery in deliveries if delivery.topic == READERS_ECHO]
        self._link.ack(echoes)
        if len(deliveries) > len(echoes):
            self._first_due_s = math.inf
        self._prove(heard=bool(deliveries), echoed=bool(echoes))
        self._fetch()
        return [d for d in deliveries if d.topic != READERS_ECHO] if echoes else deliveries

    def _connect(self) -> None:
        link = self._link
        link.open(self._stop)
        if link.persistent and self._resuming and not link.session_present:
            self.sessions_lost += 1
            log.warning("The broker had lost the session, with any message that waited in it.")
        self._resuming, self._failure = True, None
        self._to_fetch.extend(topic for _, topics in self._fetching for topic in topics)
        self._reset()
        for first in range(0, len(self._filters), FILTERS_AT_ONCE):
            link.subscribe(self._filters[first : first + FILTERS_AT_ONCE], _FILTERS, self._qos)

    def _answered(self, answer: Answer) -> None:
        if answer.tag is _FILTERS:
            if answer.refusal:
                text = f"The broker refuses {', '.join(self._filters)}: {answer.refusal}."
                self._failure = LinkError("denied", f"{text} Let this account read it.")
            elif not self._proven and self._silent_since_s == math.inf:
                self._silent_since_s = time.monotonic()
            if self._echo_s == math.inf:
                self._link.subscribe([READERS_ECHO], _ECHO_FILTER, qos=0, optional=True)
        elif answer.tag is _ECHO_FILTER:
            self._echo_s = math.inf if answer.refusal else 0.0
            if self._optional:
                self._link.subscribe(self._optional, _OTHER, qos=0, optional=True)
        elif answer.tag is not _OTHER:
            self.answers.append(answer)

    def _prove(self, heard: bool, echoed: bool) -> None:
        """An echo that has worked once must go on working, as an access list can change."""
        now = time.monotonic()
        self._echoed |= echoed
        if heard:
            self._proven, self._silent_since_s = True, math.inf
        if self._echo_s == math.inf:
            return
        if heard and self._echoed:
            self._echo_s, self._echo_pause_s = now + ECHO_EVERY_S, FIRST_ECHO_S
        elif now >= self._echo_s:
            self._link.publish(READERS_ECHO, ECHO, _OTHER, optional=True)
            self._echo_s = now + self._echo_pause_s
            self._echo_pause_s = min(2 * self._echo_pause_s, ECHO_EVERY_S)
            if self._echoed:
                self._silent_since_s = min(self._silent_since_s, now)

    def _fetch(self) -> None:
        now = time.monotonic()
        while self._fetching and self._fetching[0][0] < now:
            self._link.unsubscribe(self._fetching.popleft()[1])
        while self._to_fetch and len(self._fetching) < FETCHES_AT_ONCE:
            count = min(FILTERS_AT_ONCE, len(self._to_fetch))
            topics = [self._to_fetch.popleft() for _ in range(count)]
            self._link.subscribe(topics, _OTHER, qos=0, optional=True)
            self._fetching.append((now + FETCH_S, topics))
