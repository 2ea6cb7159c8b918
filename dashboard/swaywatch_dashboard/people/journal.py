"""The record of what people did, each building's standing placard, and the pending orders."""

import sqlite3
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

import msgspec

from swaywatch.errors import InputError
from swaywatch.protocol.fields import Inspection
from swaywatch.protocol.messages import AlertMessage, StateMessage
from swaywatch.protocol.orders import MAX_TEXT, Order, OrderReply
from swaywatch.versions import mismatch
from swaywatch_dashboard.fleet.stream import Report, is_dated
from swaywatch_dashboard.fleet.tracker import CLOCK_SLACK_S
from swaywatch_dashboard.people.accounts import Accounts
from swaywatch_dashboard.people.acts import Act, SentOrder, is_graver
from swaywatch_dashboard.people.store import PeopleStore

MAX_FILES_BYTES = 4 * 2**30
# A faulty node must not fill the disk, or push an inspector's acts off the page.
MAX_NODE_ACTS = 500

_decode = msgspec.json.Decoder(Act).decode


class Question(NamedTuple):
    """A page that waits for a node's settings."""

    order: Order
    replies: SimpleQueue[OrderReply]


class Journal:
    """Hold the fleet's lock around every use but `file` and `keep_file`."""

    def __init__(self, store: PeopleStore) -> None:
        self.store, self.accounts = store, Accounts(store)
        self.standing: dict[str, Act] = {}
        self.pending: dict[str, Act] = {}
        self.questions: dict[str, Question] = {}
        self._unsaved: dict[str, Act] = {}
        self._placards_heard: dict[tuple[str, str], Inspection] = {}
        for act in self._read("WHERE pending OR placard IS NOT NULL"):
            self._take(act)

    def of(self, site: str) -> list[Act]:
        """The newest first."""
        acts = {act.id: act for act in self._read("WHERE site = ?", site)}
        acts |= {key: act for key, act in self._unsaved.items() if act.site == site}
        return sorted(acts.values(), key=lambda act: act.time_s)[::-1]

    def find(self, act_id: str) -> Act | None:
        known = self.pending.get(act_id) or self._unsaved.get(act_id)
        return known or next(iter(self._read("WHERE id = ?", act_id)), None)

    def order(self, order_id: str, site: str, node: str) -> tuple[Act, SentOrder] | None:
        """A node speaks only for what was sent to it."""
        act = self.find(order_id.partition(".")[0])
        if act is None or act.site != site:
            return None
        return next(((act, o) for o in act.orders if (o.id, o.node) == (order_id, node)), None)

    def add(self, act: Act) -> None:
        """On the disk when this returns. Otherwise it raises `InputError`, and nothing counts."""
        with self.store.writing() as db:
            _write(db, act)
        self._take(act)

    def update(self, act: Act) -> None:
        """It counts at once, and is saved by the next `flush` that the disk allows."""
        self._unsaved[act.id] = act
        if act.site in self.standing and self.standing[act.site].id == act.id:
            self.standing[act.site] = act
        if not act.is_pending:
            self.pending.pop(act.id, None)

    def flush(self) -> bool:
        if self._unsaved:
            with suppress(InputError):
                self._save(list(self._unsaved.values()))
                self._unsaved = {}
        return not self._unsaved

    def keep_file(self, site: str, name: str, data: bytes) -> None:
        with self.store.writing() as db:
            (used,) = db.execute("SELECT total(size) FROM files").fetchone()
            if used + len(data) > MAX_FILES_BYTES:
                raise InputError(f"the dashboard already holds {MAX_FILES_BYTES >> 30} GB of files")
            db.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", (name, site, len(data), data))

    def file(self, site: str, name: str) -> bytes | None:
        rows = self.store.read("SELECT data FROM files WHERE id = ? AND site = ?", name, site)
        return rows[0][0] if rows else None

    def hear(self, message: Report, now_s: float) -> bool:
        """Note what somebody did at the node itself, and say whether that is news."""
        by, posted, address = message.operator, message.inspection, (message.site, message.node)
        news = False
        if posted and self._placards_heard.get(address) != posted:
            self._placards_heard[address] = posted
            news = self._hear_placard(message, posted, now_s)
        # The reply may have been lost in a restart, which the saved message outlives.
        found = self.order(by.order, *address) if by and by.order else None
        if found and found[1].status == "lost":
            found[1].status, news = "done", True
            self.update(found[0])
        is_drill = isinstance(message, AlertMessage) and message.cause == "drill"
        is_own = by and not by.order and by.action != "inspect"
        if by and is_own and (is_drill or isinstance(message, StateMessage)):
            time_s = min(message.time.timestamp(), now_s) if is_dated(message) else now_s
            name = f"{message.stream}/{by.action[:40]}/{message.seq}"
            news |= self._hear(_at_node(message, name, time_s, by.action, by.who, by.note))
        return news

    def _hear_placard(self, message: Report, posted: Inspection, now_s: float) -> bool:
        if any(act.is_echoed_by(posted, message.node) for act in self.of(message.site)):
            return False
        dated_s = posted.time.timestamp()
        is_ahead, name = dated_s > now_s + CLOCK_SLACK_S, f"{posted.placard}/{dated_s}"
        act = _at_node(message, name, min(dated_s, now_s), "inspect", posted.who, posted.note)
        act.placard, act.visit_s = posted.placard, now_s if is_ahead else dated_s
        before = self.standing.get(message.site)
        if before and (graver := before.inspection) and is_graver(graver, posted):
            # Neither a node that never had it, nor one whose clock runs ahead, lifts a placard.
            unseen = before.place == "dashboard" and not before.is_taken_by(message.node)
            act.overruled = unseen or is_ahead
        return self._hear(act)

    def _hear(self, act: Act) -> bool:
        if self.find(act.id):
            return False
        self._unsaved[act.id] = act
        self._take(act)
        return True

    def _take(self, act: Act) -> None:
        if act.is_pending:
            self.pending[act.id] = act
        before = self.standing.get(act.site)
        if act.placard and not act.overruled and not (before and before.visit_s > act.visit_s):
            self.standing[act.site] = act
            if before and before.id in self.pending:
                self._supersede(self.pending[before.id])

    def _supersede(self, act: Act) -> None:
        for order in act.orders:
            if order.status == "pending":
                order.status = "superseded"
        self.update(act)

    def _save(self, acts: list[Act]) -> None:
        with self.store.writing() as db:
            for act in acts:
                _write(db, act)
                if act.model_file and not act.is_pending:
                    db.execute("DELETE FROM files WHERE id = ?", (act.model_file,))
            for site in {act.site for act in acts if act.place == "node"}:
                db.execute(
                    "DELETE FROM acts WHERE id IN (SELECT id FROM acts WHERE site = ?"
                    " AND id LIKE 'node/%' ORDER BY placard IS NULL, time_s DESC"
                    " LIMIT -1 OFFSET ?)",
                    (site, MAX_NODE_ACTS),
                )

    def _read(self, where: str, *values: object) -> list[Act]:
        rows = self.store.read(f"SELECT body FROM acts {where} ORDER BY rowid", *values)
        try:
            return [_decode(body) for (body,) in rows]
        except msgspec.DecodeError as error:
            raise mismatch(self.store.path, error) from error


def _at_node(message: Report, name: str, time_s: float, action: str, who: str, note: str) -> Act:
    return Act(
        id=f"node/{message.site}/{message.node}/{name}",
        site=message.site,
        node=message.node,
        time_s=time_s,
        place="node",
        action=action[:40],
        who=who[:MAX_TEXT],
        note=note[:MAX_TEXT],
    )


def _write(db: sqlite3.Connection, act: Act) -> None:
    db.execute(
        "INSERT INTO acts VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
        " ON CONFLICT (id) DO UPDATE SET pending = ?4, body = ?6",
        (act.id, act.site, act.time_s, act.is_pending, act.placard, msgspec.json.encode(act)),
    )
