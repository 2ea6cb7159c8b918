"""Decides which stored message goes out next, and on which topic."""

import time
from dataclasses import dataclass, field

from swaywatch.storage.rows import Row
from swaywatch.storage.store import Store

FIRST_PAUSE_S = 1.0
MAX_PAUSE_S = 30.0
# A broker that is killed loses what it took since it last saved, which the shipped one does each
# minute. So the latest alerts and events are sent again after an outage, a few times at most.
UNSAVED_S = 180.0
MAX_UNSAVED = 20
MAX_REPEATS = 5


@dataclass(slots=True)
class _Accepted:
    row: Row
    accepted_s: float
    repeats: int = 0


@dataclass(slots=True)
class TopicQueue:
    """One topic. A refusal pauses it alone, so a refused topic never holds up another."""

    leaf: str
    type: str
    sent_to: int = 0
    refusal: str | None = None
    resume_s: float | None = None
    pause_s: float = FIRST_PAUSE_S
    accepted: dict[int, _Accepted] = field(default_factory=dict)
    again: list[Row] = field(default_factory=list)


class Scheduler:
    """No state goes out while it is `holding`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._inherited_to = store.last_id
        self._state, self._history = TopicQueue("state", "state"), TopicQueue("history", "state")
        self._queues = (
            self._state,
            TopicQueue("alert", "alert"),
            TopicQueue("event", "event"),
            self._history,
        )
        self._repeat: Row | None = None
        self._answered_s = 0.0
        self.holding = True
        self._hold_back()

    @property
    def refusals(self) -> dict[str, str]:
        return {queue.leaf: queue.refusal for queue in self._queues if queue.refusal}

    @property
    def lag(self) -> int:
        """About how many states are still to be sent on `state`."""
        present = self._store.present
        return 0 if present is None or self._state.refusal else present.id - self._state.sent_to

    def release(self, *, superseded: bool) -> None:
        """If the states that were held are `superseded`, only the latest goes out on `state`."""
        self.holding = False
        if superseded:
            self._hold_back()

    def after_outage(self) -> None:
        for queue in self._queues:
            queue.sent_to, queue.resume_s = 0, None
            queue.again = [
                one.row
                for one in queue.accepted.values()
                if one.accepted_s > self._answered_s - UNSAVED_S and one.repeats < MAX_REPEATS
            ]
        self._hold_back()
        # A broker that restarted may have lost the retained state, or have kept an older one.
        present = self._store.present
        self._repeat = present if present and present.id > self._inherited_to else None

    def take(self, room: int) -> list[tuple[TopicQueue, Row]]:
        """Up to `room` messages: the present state, the news in its own order, then history."""
        if room <= 0:
            return []
        news = [
            (queue, row)
            for queue in self._queues
            if queue is not self._history and self._is_open(queue)
            for row in self._news(queue, room)
        ]
        taken = sorted(news, key=self._turn)[:room]
        if len(taken) < room and self._is_open(history := self._history):
            rows = self._store.waiting("state", history.sent_to, self._held_to, room - len(taken))
            taken += [(history, row) for row in rows]
        for queue, row in taken:
            queue.sent_to = max(queue.sent_to, row.id)
        return taken

    def answered(self, queue: TopicQueue, row: Row, refusal: str | None) -> None:
        self._answered_s = time.monotonic()
        if refusal is None:
            self._store.accept(row.id)
            if queue.type != "state":
                queue.again = [one for one in queue.again if one.id != row.id]
                earlier = queue.accepted.get(row.id)
                repeats = earlier.repeats + 1 if earlier else 0
                queue.accepted[row.id] = _Accepted(row, self._answered_s, repeats)
                if len(queue.accepted) > MAX_UNSAVED:
                    del queue.accepted[min(queue.accepted)]
            if queue.resume_s is None:
                queue.refusal, queue.pause_s = None, FIRST_PAUSE_S
        elif queue.resume_s is None:
            queue.refusal, queue.resume_s = refusal, time.monotonic() + queue.pause_s
            queue.pause_s = min(2 * queue.pause_s, MAX_PAUSE_S)

    def is_empty(self, *, history: bool = True) -> bool:
        first_state = 0 if history else self._held_to
        ranges = (("state", first_state), ("alert", 0), ("event", 0))
        return not any(self._store.waiting(kind, after, None, 1) for kind, after in ranges)

    def is_caught_up(self) -> bool:
        """Old states may still wait, and so may whatever the broker refuses."""
        return not any(
            queue.again
            or self._store.waiting(queue.type, self._held_to * (queue is self._state), None, 1)
            for queue in self._queues
            if queue is not self._history and not queue.refusal
        )

    def _hold_back(self) -> None:
        """Every waiting state but the present one now belongs on `history`."""
        last_id, present = self._store.last_id, self._store.present
        self._held_to = self._state.sent_to = present.id - 1 if present else last_id

    def _is_open(self, queue: TopicQueue) -> bool:
        if self.holding and queue.type == "state":
            return False
        if queue.resume_s is not None and time.monotonic() >= queue.resume_s:
            queue.sent_to, queue.resume_s = 0, None
            if queue is self._state:
                self._hold_back()
        return queue.resume_s is None

    def _turn(self, entry: tuple[TopicQueue, Row]) -> int:
        queue, row = entry
        return 0 if queue is self._state and row.id == self._held_to + 1 else row.id

    def _news(self, queue: TopicQueue, room: int) -> list[Row]:
        rows = self._store.waiting(queue.type, queue.sent_to, None, room)
        if queue is self._state and self._repeat:
            rows, self._repeat = rows or [self._repeat], None
        return [row for row in queue.again if row.id > queue.sent_to] + rows
