"""Sending notices, so that no notice, address or limit holds back another alarm.

Each address has its own queue and its own threads. Services seldom state their limits or say why
they refuse, so these rules need no cause:

- A digest that fails is tried again at once at half the size, and digests grow with each success.
- A building whose notice failed goes behind those whose notices have not.
- A notice that is refused by itself is followed at once by a few words that stand for it.
- A new alert waits for neither a long pause between tries nor another building's slow request.
"""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from swaywatch.protocol.earthquake import GRADES
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.notify.digest import Composer, Notification
from swaywatch_dashboard.notify.notice import LEVELS, LISTED, Notice
from swaywatch_dashboard.notify.outbox import Recipient
from swaywatch_dashboard.notify.services import SendFailure
from swaywatch_dashboard.notify.watchdog import OVERDUE
from swaywatch_dashboard.wording import when

log = logging.getLogger("swaywatch.dashboard")

# A few alerts go one by one. More are an earthquake, and share a notification.
ALERTS_SENT_SINGLY = 3
GROWTH = 1.25
SHORTEST_LIST_BYTES = 300
# A failure that gives no cause is more often an outage than the text's fault.
UNEXPLAINED_BEFORE_BRIEF = 6
FIRST_RETRY_S = 2.0
LONGEST_RETRY_S = 60.0
REQUESTS_AT_ONCE = 4
LAST_ANSWERS_S = 5.0


def _in_a_thread(work: Callable[[], None]) -> None:
    # Not a pool, which a few addresses that never answer would fill.
    threading.Thread(target=work, daemon=True).start()


class Sender:
    def __init__(
        self, fleet: Fleet, start: Callable[[Callable[[], None]], None] = _in_a_thread
    ) -> None:
        self._fleet, self._start = fleet, start
        self._outage_spreading = self._stopping = self._closed = False

    def dispatch(self, *, outage_spreading: bool) -> None:
        """Start on each address that has a notification due."""
        self._outage_spreading = outage_spreading
        for recipient in self._fleet.outbox.recipients.values():
            if recipient.waiting and (notification := self._next(recipient, FIRST_RETRY_S)):
                self._start(partial(self._drain, recipient, notification))
            if recipient.waiting and (notice := self._next_earthquake(recipient)):
                self._start(partial(self._send_earthquake, recipient, notice))

    def close(self) -> None:
        """Wait a little for answers. A notice whose answer comes later is sent again."""
        self._stopping, until_s = True, time.monotonic() + LAST_ANSWERS_S
        recipients = self._fleet.outbox.recipients.values()
        while (
            any(each.sending or each.beside for each in recipients) and time.monotonic() < until_s
        ):
            time.sleep(0.02)
        with self._fleet.lock:
            self._closed = True

    def _drain(self, recipient: Recipient, notification: Notification | None) -> None:
        while notification:
            batch, failure = notification.notices, self._send(recipient, notification)
            if failure and self._wants_brief(recipient, notification, failure):
                # If the first notice is refused even in brief, the latest speaks for them all.
                for whole_thread in (False, True):
                    brief = self._brief(recipient, batch, whole_thread)
                    if brief and not self._send(recipient, brief):
                        notification, failure = brief, None
                        break
            with self._fleet.lock:
                recipient.sending.remove(batch)
                if self._closed:
                    return
                if failure:
                    self._failed(recipient, notification, failure)
                else:
                    self._succeeded(recipient, notification)
                notification = self._next(recipient, 0.0)

    def _next_earthquake(self, recipient: Recipient) -> Notice | None:
        with self._fleet.lock:
            since_s, failures = (
                self._fleet.clock() - recipient.beside_tried_s,
                recipient.beside_failures,
            )
            if (
                recipient.beside
                or self._stopping
                or (failures and 0 <= since_s < _pause_s(failures))
            ):
                return None
            waiting = recipient.waiting.values()
            recipient.beside = next((each for each in waiting if each.kind == "earthquake"), None)
            return recipient.beside

    def _send_earthquake(self, recipient: Recipient, notice: Notice) -> None:
        send = partial(recipient.address.send, notice.headline, level=notice.level, digest=False)
        failure = send(notice.body)
        suspect = recipient.beside_failures + 1 >= UNEXPLAINED_BEFORE_BRIEF
        if failure and (suspect if failure.text_refused is None else failure.text_refused):
            failure = send(f"{when(notice.created_s)}. See the dashboard.")
        with self._fleet.lock:
            recipient.beside, recipient.beside_tried_s = None, self._fleet.clock()
            if self._closed:
                return
            if failure:
                recipient.failure = failure
                recipient.beside_failures += 1
                log.warning("Could not notify %s. %s", recipient.address.label, failure.why)
            else:
                recipient.beside_failures, recipient.sent_s = 0, self._fleet.clock()
                self._fleet.outbox.mark_sent(recipient, [notice])
                self._fleet.store.commit()

    def _send(self, recipient: Recipient, notification: Notification) -> SendFailure | None:
        title, body, level, notices = notification
        return recipient.address.send(title, body, level, digest=len(notices) > 1)

    def _next(self, recipient: Recipient, slow_after_s: float) -> Notification | None:
        with self._fleet.lock:
            now_s = self._fleet.clock()
            pause_s = slow_after_s if recipient.sending else 0.0
            if recipient.failures:
                pause_s = FIRST_RETRY_S if recipient.has_news else _pause_s(recipient.failures)
            # The lower bound frees a recipient when the clock has stepped back.
            pausing = 0 <= now_s - recipient.tried_s < pause_s
            if pausing or self._stopping or len(recipient.sending) >= REQUESTS_AT_ONCE:
                return None
            composer = Composer(self._fleet)
            if not (batch := self._choose(recipient, composer, now_s)):
                return None
            recipient.sending.append(batch)
            recipient.tried_s, recipient.has_news = now_s, False
            self._fleet.outbox.offer(batch)
            room = max(recipient.room, min(SHORTEST_LIST_BYTES, recipient.address.limit_bytes))
            return composer.whole(batch, room)

    def _choose(self, recipient: Recipient, composer: Composer, now_s: float) -> list[Notice]:
        busy = {notice.site for batch in recipient.sending for notice in batch}
        threads: dict[str, list[Notice]] = {}
        for notice in recipient.waiting.values():
            threads.setdefault(notice.thread, [])
            if notice.site not in busy and notice.kind != "earthquake":
                threads[notice.thread].append(notice)
        refusals = recipient.refusals
        for counts in (refusals, recipient.refusals_alone):
            for withdrawn in counts.keys() - threads.keys():
                del counts[withdrawn]
        due = [each for each in threads.values() if each and not self._gathering(each, now_s)]
        due.sort(key=lambda thread: (refusals[thread[0].thread], min(map(_priority, thread))))
        if not due or due[0][0].kind in LISTED:
            return due[0] if due else []
        tried = due[0][0].thread in refusals
        alike = [t for t in due if t[0].kind not in LISTED and (t[0].thread in refusals) == tried]
        if sum(map(len, alike)) <= ALERTS_SENT_SINGLY:
            return alike[0][:1]
        return composer.pack(alike, recipient.room)

    def _gathering(self, thread: list[Notice], now_s: float) -> bool:
        """Nodes that go or return together make one list."""
        first, limit_s = thread[0], self._fleet.config.silent_after_s
        if first.kind == "absent":
            return self._outage_spreading and now_s - first.created_s < limit_s
        return (
            first.kind == "back"
            and now_s - thread[-1].created_s < OVERDUE * limit_s
            and now_s - first.created_s < 2 * limit_s
        )

    def _wants_brief(self, recipient: Recipient, tried: Notification, failure: SendFailure) -> bool:
        if _divisible(tried) or failure.text_refused is False:
            return False
        refusals = recipient.refusals_alone[tried.notices[0].thread] + 1
        return bool(failure.text_refused) or refusals >= UNEXPLAINED_BEFORE_BRIEF

    def _brief(
        self, recipient: Recipient, batch: list[Notice], whole_thread: bool
    ) -> Notification | None:
        with self._fleet.lock:
            if whole_thread:
                thread = [n for n in recipient.waiting.values() if n.thread == batch[0].thread]
                if batch[0].kind in LISTED or len(thread) <= len(batch):
                    return None
                batch = thread
            return Composer(self._fleet).brief(batch)

    def _succeeded(self, recipient: Recipient, sent: Notification) -> None:
        fleet = self._fleet
        recipient.failures, recipient.sent_s = 0, fleet.clock()
        recipient.accepted = max(recipient.accepted, sent.size)
        grown = GROWTH * max(recipient.room, sent.size)
        recipient.room = min(int(max(grown, recipient.accepted)), recipient.address.limit_bytes)
        for notice in sent.notices:
            del recipient.refusals[notice.thread], recipient.refusals_alone[notice.thread]
        fleet.outbox.mark_sent(recipient, sent.notices)
        fleet.store.commit()

    def _failed(self, recipient: Recipient, tried: Notification, failure: SendFailure) -> None:
        if failure.text_refused is not False:
            threads = {notice.thread for notice in tried.notices}
            recipient.refusals.update(threads)
            if _divisible(tried):
                recipient.room = tried.size // 2
                recipient.tried_s -= LONGEST_RETRY_S
                return
            recipient.refusals_alone.update(threads)
        recipient.failure, recipient.tried_s = failure, self._fleet.clock()
        recipient.failures += 1
        log.warning("Could not notify %s. %s", recipient.address.label, failure.why)


def _pause_s(failures: int) -> float:
    return min(FIRST_RETRY_S * 2.0 ** min(failures - 1, 10), LONGEST_RETRY_S)


def _divisible(notification: Notification) -> bool:
    first, *others = notification.notices
    return bool(others) and (first.kind not in LISTED or notification.size > SHORTEST_LIST_BYTES)


def _priority(notice: Notice) -> tuple[bool, int, int, int]:
    grade = GRADES.index(notice.grade or "none")
    return notice.kind in LISTED, LEVELS.index(notice.level), -grade, notice.id
