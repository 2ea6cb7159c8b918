"""Recording an inspection, and giving a command. Hold the fleet's lock."""

from datetime import UTC, datetime
from typing import Any

from swaywatch.protocol.orders import FINGERPRINT_LENGTH
from swaywatch_dashboard import wording
from swaywatch_dashboard.fleet import placards
from swaywatch_dashboard.fleet.contact import absence
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.notify import texts
from swaywatch_dashboard.people.acts import Act, Seen, SentOrder, is_graver
from swaywatch_dashboard.people.journal import MAX_TEXT


def obeys(fleet: Fleet, tracker: NodeTracker) -> bool:
    """Whether the node says that it has this dashboard's key."""
    key = tracker.report.command_key if tracker.report else None
    return key == fleet.people.store.public_key[:FINGERPRINT_LENGTH]


def judging(fleet: Fleet, site: str) -> list[NodeTracker]:
    """A site's nodes, but for forwarders and those that are off the list."""
    return [one for one in fleet.sites.get(site, {}).values() if one.streams and not one.retired]


def command(fleet: Fleet, act: Act, marks: tuple[str, ...], **fields: Any) -> None:
    assert act.node
    act.orders = (_order(act, act.node, marks, fields),)
    fleet.people.add(act)
    fleet.touch(act.site)


def inspect(fleet: Fleet, act: Act, shown: dict[str, Seen], standing: str, is_now: bool) -> None:
    """`shown` and the id of the `standing` placard are as the inspector's form had them."""
    before, posted = fleet.people.standing.get(act.site), act.inspection
    assert posted
    if before and before.inspection:
        if is_now:
            act.visit_s = max(act.visit_s, int(before.visit_s) + 1)
        unseen = before.id != standing and is_graver(before.inspection, posted)
        act.overruled = unseen or act.visit_s < before.visit_s
    trackers = [] if act.overruled else judging(fleet, act.site)
    act.covered = {
        node: seen if is_now else placards.until(seen, act.visit_s) for node, seen in shown.items()
    }
    act.orders = tuple(_placard_order(fleet, act, one, shown.get(one.node)) for one in trackers)
    fleet.people.add(act)
    fleet.touch(act.site)
    if act.overruled:
        return
    if posted.placard != "green" and not trackers:
        for tracker in fleet.sites.get(act.site, {}).values():
            tracker.retired = False  # a restricted building stays on the list
            fleet.save(tracker)
    # A node that takes the placard now alerts people itself.
    moment = fleet.moment()
    if not any(obeys(fleet, one) and not absence(one, moment) for one in trackers):
        fleet.outbox.add(texts.of_placard(fleet.config, act.site, posted), fleet.clock())
    fleet.store.commit()


def _placard_order(fleet: Fleet, act: Act, tracker: NodeTracker, shown: Seen | None) -> SentOrder:
    shown, covered = shown or placards.NOTHING_SEEN, act.covered.get(tracker.node)
    time_s = act.visit_s
    if act.placard == "green" and covered != shown:
        # The node goes by its own dates, in which what came later may seem earlier.
        dates = placards.uncovered_dates(tracker, covered or placards.NOTHING_SEEN)
        time_s = min([time_s, *(date.timestamp() - 1 for date in dates)])
    fields = {
        "placard": act.placard,
        "time": datetime.fromtimestamp(time_s, UTC).isoformat(),
        "covers": "all" if covered == shown else "earlier",
    }
    order = _order(act, tracker.node, shown.marks, fields)
    if not obeys(fleet, tracker):
        order.status = "no_key"
    return order


def _order(act: Act, node: str, marks: tuple[str, ...], fields: dict[str, Any]) -> SentOrder:
    given = {"action": act.action, "who": act.who, "note": wording.plain(act.note, MAX_TEXT)}
    return SentOrder(f"{act.id}.{node}", node, given | fields, marks, "pending", "", None)
