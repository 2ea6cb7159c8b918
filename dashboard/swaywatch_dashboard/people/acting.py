"""What people do: inspect, command a node, close an alarm, retire a node. Hold the fleet's lock."""

from datetime import UTC, datetime
from typing import Any

from swaywatch.protocol.orders import FINGERPRINT_LENGTH, MAX_TEXT
from swaywatch_dashboard import wording
from swaywatch_dashboard.fleet import placards
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.status import node_status
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.notify import texts
from swaywatch_dashboard.people.acts import Act, Seen, SentOrder, is_graver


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
    act.unannounced = not act.overruled
    fleet.people.add(act)
    fleet.touch(act.site)
    if posted.placard != "green" and not (trackers or act.overruled):
        for tracker in fleet.sites.get(act.site, {}).values():
            tracker.retired = False  # a restricted building stays on the list
            fleet.save(tracker)
        fleet.store.commit()


def close(fleet: Fleet, tracker: NodeTracker, who: str, why: str) -> None:
    """End what only the dashboard remembers: a carried alarm and a lost baseline."""
    carried = len(tracker.carried)
    tracker.close()
    what = "the earlier alarm" if len(tracker.carried) < carried else "the lost baseline's flag"
    _record_ending(fleet, tracker, "Alarm closed", f"{who} closed {what}: {why}")


def retire(fleet: Fleet, tracker: NodeTracker, who: str, why: str) -> None:
    """Leave a node out of the fleet until it speaks again. Its history stays."""
    tracker.retired = True
    text = f"{who} took this node off the list: {why}"
    _record_ending(fleet, tracker, "Taken off the list in alarm", text)


def _record_ending(fleet: Fleet, tracker: NodeTracker, headline: str, text: str) -> None:
    fleet.note(tracker, text)
    if tracker.alarm_notified and (tracker.retired or not tracker.in_alarm):
        node = node_status(tracker, fleet.moment())
        fleet.notify(tracker, texts.of_closing(fleet.config, node, headline, text))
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
