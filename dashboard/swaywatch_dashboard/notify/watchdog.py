"""Noticing what did not come: a node's state, an alert, the broker itself."""

from collections.abc import Hashable
from dataclasses import replace

from swaywatch_dashboard.fleet.contact import FleetMoment, absence
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.status import node_status
from swaywatch_dashboard.fleet.tracker import NodeTracker
from swaywatch_dashboard.notify import texts
from swaywatch_dashboard.notify.earthquakes import EarthquakeDigests
from swaywatch_dashboard.people.acts import Act

# An alert travels on another connection than its state, and may be a moment behind.
ALERT_GRACE_S = 5.0
# An order takes two round trips, and the first one opens a connection.
PLACARD_GRACE_S = 10.0
# As shares of `silent_after_s`: long enough for a restart, and for one late window.
OFFLINE_GRACE = 1 / 3
OVERDUE = 1 / 2


class Watchdog:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._digests = fleet, EarthquakeDigests(fleet)
        # When each awaited alert was first missed, as of this check and of the last.
        self._missed_s: dict[Hashable, float] = {}
        self._missed_before_s: dict[Hashable, float] = {}

    def check(self) -> bool:
        """Queue the notices that are due. True while more nodes seem about to fall silent."""
        fleet = self._fleet
        with fleet.lock:
            moment = fleet.moment()
            self._missed_before_s, self._missed_s = self._missed_s, {}
            for tracker in fleet.trackers:
                self._check_alerts(tracker, moment)
                if tracker.absence_notified and not tracker.streams:
                    self._check_forwarder(tracker, moment)
            for act in fleet.people.standing.values():
                if act.unannounced:
                    self._check_placard(act, moment)
            self._check_broker(moment)
            # With no broker, or one that has only just come back, every node looks silent.
            listened_s = fleet.links.listened_s(moment.now_s)
            spreading = [self._check_contact(each, moment, listened_s) for each in fleet.active()]
            self._digests.queue(moment.now_s)
            if fleet.store.commit():  # first, so that a kill repeats a notice and loses none
                fleet.people.flush()
        return any(spreading)

    def _overdue(self, what: Hashable, now_s: float) -> bool:
        first_s = self._missed_before_s.get(what, now_s)
        overdue = not 0 <= now_s - first_s < ALERT_GRACE_S
        if not overdue:
            self._missed_s[what] = first_s
        return overdue

    def _check_alerts(self, tracker: NodeTracker, moment: FleetMoment) -> None:
        """Alerts can be lost, so what people were last told is held against the states."""
        fleet, awaited = self._fleet, False
        for name, stream in tracker.streams.items():
            if (state := stream.unalerted) is None:
                continue
            awaited = True
            if self._overdue((tracker.id, name), moment.now_s):
                fleet.links.miss_alert(stream.substitute().timestamp())
                fleet.note(tracker, "The node's alert has not arrived. People hear of its state.")
                fleet.notify(tracker, texts.of_state(fleet.config, state))
        if awaited or tracker.retired or tracker.in_alarm == tracker.alarm_notified:
            return
        # Only a state that came after the alarm's notice can say that the alarm is over.
        if not (tracker.in_alarm or (tracker.live_s or 0.0) > tracker.notified_s):
            return
        if self._overdue(tracker.id, moment.now_s) and (
            report := node_status(tracker, replace(moment, placards={})).report
        ):
            notice = texts.of_state if tracker.in_alarm else texts.of_ending
            fleet.notify(tracker, notice(fleet.config, report))

    def _check_placard(self, act: Act, moment: FleetMoment) -> None:
        """A node that takes a placard alerts people. If none does so soon, they are told here."""
        fleet, nodes = self._fleet, self._fleet.sites.get(act.site, {})
        assert act.inspection
        if not any(map(act.is_taken_by, nodes)):
            asked = (nodes.get(each.node) for each in act.orders if each.status == "pending")
            may_answer = any(each and not absence(each, moment) for each in asked)
            if may_answer and 0 <= moment.now_s - act.time_s < PLACARD_GRACE_S:
                return
            fleet.outbox.add(texts.of_placard(fleet.config, act.site, act.inspection), moment.now_s)
        act.unannounced = False
        fleet.people.update(act)

    def _check_broker(self, moment: FleetMoment) -> None:
        links = self._fleet.links
        cut_off = links.cut_off_s(moment.now_s) > moment.silent_after_s
        notified = links.memory.cut_off_notified
        if (cut_off and not notified) or (notified and links.outage is None):
            links.remember(cut_off_notified=cut_off)
            self._fleet.outbox.add(texts.of_broker(links.outage), moment.now_s)

    def _check_forwarder(self, tracker: NodeTracker, moment: FleetMoment) -> None:
        """It sends no state, so its return takes it off the list of those that are checked."""
        if not tracker.retired and tracker not in self._fleet.watching(tracker.site):
            self._tell_of_return(tracker, moment)

    def _tell_of_return(self, tracker: NodeTracker, moment: FleetMoment) -> None:
        fleet, tracker.absence_notified = self._fleet, False
        fleet.note(tracker, "The node is back.")
        fleet.notify(tracker, texts.of_return(fleet.config, node_status(tracker, moment)))

    def _check_contact(self, tracker: NodeTracker, moment: FleetMoment, listened_s: float) -> bool:
        """Tell of a node that went or came back. True if it is missed, but not yet for long."""
        fleet, now_s, limit_s = self._fleet, moment.now_s, moment.silent_after_s
        away = absence(tracker, moment)
        if tracker.absence_notified:
            if away is None:
                self._tell_of_return(tracker, moment)
            return False
        if away is None:
            return now_s - (tracker.heard_s or now_s) > OVERDUE * limit_s
        # A node that has only just appeared has had no time to be silent either.
        listened_s = min(listened_s, now_s - tracker.first_seen_s)
        if tracker.offline_s is None:
            due = listened_s >= limit_s
        else:
            due = min(listened_s, now_s - tracker.offline_s) >= OFFLINE_GRACE * limit_s
        if due:
            tracker.absence_notified = True
            node = node_status(tracker, moment)
            if node.lost_in:
                fleet.earthquakes.take_silence(node.lost_in, tracker.site, tracker.node)
            fleet.note(tracker, texts.absence(node))
            fleet.notify(tracker, texts.of_absence(fleet.config, node))
        return not due
