"""Notices that have yet to reach each of their recipients."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.fleet.store import FleetStore
from swaywatch_dashboard.notify.notice import LISTED, Notice
from swaywatch_dashboard.notify.services import Address, SendFailure, addresses

MAX_NOTICES = 20_000


@dataclass
class Recipient:
    """One address and its queue. Only `key` is stored, since the address may hold a secret.

    `room` is the size of the next digest in bytes, and `accepted` the largest that got through.
    Each thread's failures are counted in `refusals`, and in `refusals_alone` if it had no company.
    """

    key: str
    address: Address
    room: int
    accepted: int = 0
    waiting: dict[int, Notice] = field(default_factory=dict)
    sending: list[list[Notice]] = field(default_factory=list)
    refusals: Counter[str] = field(default_factory=Counter)
    refusals_alone: Counter[str] = field(default_factory=Counter)
    has_news: bool = False
    failure: SendFailure | None = None
    failures: int = 0
    tried_s: float = 0.0
    sent_s: float | None = None
    # An earthquake's digest is sent beside the alerts, so that neither waits for the other.
    beside: Notice | None = None
    beside_failures: int = 0
    beside_tried_s: float = 0.0

    @property
    def failing(self) -> bool:
        """A later success does not hide a notice that is still refused."""
        return bool(self.waiting and (self.failures or self.refusals_alone or self.beside_failures))


class Outbox:
    def __init__(self, config: DashboardConfig, store: FleetStore) -> None:
        self._store = store
        self.recipients: dict[str, Recipient] = {}
        self._keys_of_url: dict[str, set[str]] = {}
        self._of_all = self._register(config.notify, "notify")
        self._of_site = {
            name: self._of_all | self._register(site.notify, f"sites.{name}.notify")
            for name, site in config.sites.items()
        }
        self._notices: dict[int, Notice] = {}
        self._listed: dict[tuple[str | None, str | None], int] = {}
        saved = store.values("notices", Notice)
        self._last_id = saved[-1].id if saved else 0
        for notice in saved:
            # Version 1 of the store knew whole URLs only.
            notice.sent_to.update(*[self._keys_of_url.get(key, ()) for key in notice.sent_to])
            self._queue(notice)

    def _register(self, urls: tuple[str, ...], place: str) -> set[str]:
        for index, url in enumerate(urls):
            if _key(url) in self._keys_of_url:
                continue
            found = {_key(each.url): each for each in addresses(url, f"{place}[{index}]")}
            self._keys_of_url[_key(url)] = set(found)
            for key, address in found.items():
                self.recipients.setdefault(key, Recipient(key, address, address.limit_bytes))
        return {key for url in urls for key in self._keys_of_url[_key(url)]}

    def audience(self, site: str | None) -> set[str]:
        return set(self.recipients) if site is None else self._of_site.get(site, self._of_all)

    @property
    def fleet_wide(self) -> set[str]:
        return self._of_all

    def _addressees(self, notice: Notice) -> set[str]:
        if notice.kind != "earthquake":
            return self.audience(notice.site)
        return self._of_all if notice.to is None else notice.to & self.recipients.keys()

    def add(self, notice: Notice, now_s: float) -> None:
        self._last_id += 1
        notice.id, notice.created_s = self._last_id, now_s
        # A node's absence or return that still waits is outdated by the next, and a return by
        # any alert.
        stale = self._notices.get(self._listed.get((notice.site, notice.node), 0))
        if stale and (notice.kind in LISTED or (stale.kind == "back" and notice.kind != "drill")):
            self._forget(stale)
            if notice.kind == "back" and not stale.offered:
                return
            notice.offered = True
        self._queue(notice)
        if len(self._notices) > MAX_NOTICES:
            # A dead address fills the outbox with notices that others have. Those give way first.
            by_worth = sorted(self._notices.values(), key=self._worth)
            for each in by_worth[: MAX_NOTICES // 10]:
                self._forget(each)

    def _worth(self, notice: Notice) -> tuple[bool, bool]:
        working = (self.recipients[key] for key in self._addressees(notice) - notice.sent_to)
        return any(not each.failing for each in working), notice.kind == "alarm"

    def _queue(self, notice: Notice) -> None:
        self._notices[notice.id] = notice
        if notice.kind in LISTED:
            self._listed[notice.site, notice.node] = notice.id
        for key in self._addressees(notice) - notice.sent_to:
            recipient = self.recipients[key]
            recipient.waiting[notice.id] = notice
            if notice.kind not in (*LISTED, "earthquake"):
                recipient.has_news = True
                del recipient.refusals[notice.thread]
        self._save(notice)

    def offer(self, notices: list[Notice]) -> None:
        for notice in notices:
            if notice.kind == "absent" and not notice.offered:
                notice.offered = True
                self._save(notice)

    def mark_sent(self, recipient: Recipient, notices: list[Notice]) -> None:
        for notice in notices:
            if recipient.waiting.pop(notice.id, None):
                notice.sent_to.add(recipient.key)
                self._save(notice)

    def _save(self, notice: Notice) -> None:
        if self._addressees(notice) <= notice.sent_to:
            self._forget(notice)
        else:
            self._store.put("notices", notice.id, notice)

    def _forget(self, notice: Notice) -> None:
        for key in self._addressees(notice):
            self.recipients[key].waiting.pop(notice.id, None)
        del self._notices[notice.id]
        self._store.put("notices", notice.id, None)


def _key(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]
