"""One thing that a person did, on the dashboard or at a node, as it is stored."""

from datetime import UTC, datetime
from typing import Any, Literal, get_args

from msgspec import Struct

from swaywatch.protocol.fields import Inspection, Placard

# `lost`: the node restarted between being sent an order and replying.
Progress = Literal[
    "pending", "done", "undelivered", "refused", "no_key", "superseded", "expired", "lost"
]
_SUMMARIES = {
    "ack": "Acknowledged the alarm",
    "rebaseline": "Asked for a new baseline",
    "test-alert": "Sent a drill",
    "configure": "Sent new settings",
    "restore": "Restored a backup",
    "close": "Closed an earlier alarm",
    "finding": "Added a finding",
    "retire": "Took the node off the list",
}


class Seen(Struct, frozen=True, forbid_unknown_fields=True):
    """What a form showed of one node. Each time is by the dashboard's clock, or None if unknown.

    `alarms` is by each cause's key. `quakes` gives an event's time, urgency and grade by its id.
    """

    marks: tuple[str, ...]
    alarms: dict[str, float | None]
    quakes: dict[str, tuple[float | None, int, int]]


class SentOrder(Struct, forbid_unknown_fields=True):
    """An act's way to one node. `run` is the run of the node that it was signed for."""

    id: str
    node: str
    command: dict[str, Any]
    marks: tuple[str, ...]
    status: Progress
    reply: str
    run: str | None


class Act(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`node` is None for what concerns the whole building.

    An inspection has a `placard`, the time of its visit, and what that visit `covered` at each
    node. It is `overruled` when a placard that its author had not seen must stand instead.
    It is `unannounced` until a node has taken it, and so alerts people, or they have been told.
    """

    id: str
    site: str
    time_s: float
    who: str
    action: str
    place: Literal["dashboard", "node"]
    node: str | None = None
    note: str = ""
    placard: Placard | None = None
    visit_s: float = 0.0
    covered: dict[str, Seen] = {}
    overruled: bool = False
    unannounced: bool = False
    photos: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    model_file: str | None = None
    orders: tuple[SentOrder, ...] = ()

    @property
    def inspection(self) -> Inspection | None:
        visit = datetime.fromtimestamp(self.visit_s, UTC)
        return self.placard and Inspection(self.placard, self.who, visit, self.note)

    def is_echoed_by(self, posted: Inspection | None, node: str) -> bool:
        """Whether that node's placard is this one. One whose clock is wrong may date it later."""
        sent = next((each.command for each in self.orders if each.node == node and each.run), None)
        if not (posted and sent and self.placard):
            return False
        same = (posted.placard, posted.who, posted.note) == (self.placard, self.who, sent["note"])
        return same and posted.time >= datetime.fromisoformat(sent["time"])

    @property
    def is_pending(self) -> bool:
        return any(order.status == "pending" for order in self.orders)

    def is_taken_by(self, node: str) -> bool:
        return any((order.node, order.status) == (node, "done") for order in self.orders)

    @property
    def status(self) -> str:
        return ", ".join(dict.fromkeys(order.status for order in self.orders))

    @property
    def summary(self) -> str:
        if self.placard:
            return f"Posted a {self.placard} placard"
        return _SUMMARIES.get(self.action, f"Ran {self.action}")


def is_graver(one: Inspection, other: Inspection) -> bool:
    colours = get_args(Placard)
    return colours.index(one.placard) > colours.index(other.placard)
