"""What one run of a node's `seq` numbers has said, in messages that may be repeated or late."""

from datetime import datetime, timedelta
from typing import Self

from msgspec import Struct, field

from swaywatch.protocol.earthquake import graver
from swaywatch.protocol.fields import Mode
from swaywatch.protocol.messages import AlertMessage, EventMessage, StateMessage
from swaywatch_dashboard.fleet.runs import SeqRuns

# Twenty years of minutes. A `seq` so far ahead was garbage, and must not mute the node.
IMPOSSIBLE_JUMP = 10_000_000

Report = StateMessage | AlertMessage


class AlarmPeak(Struct, frozen=True, forbid_unknown_fields=True):
    """The worst that was measured in the alarm that began at `since`."""

    since: datetime = field(name="since")
    drop: float | None = field(name="drop")
    score: float | None = field(name="score")


class NodeStream(Struct, forbid_unknown_fields=True):
    """`alert` is kept while it is newer than `state`."""

    seen: dict[str, SeqRuns] = field(name="seen")
    state: StateMessage | None = field(name="state")
    alert: AlertMessage | None = field(name="alert")
    baseline_id: str | None = field(name="baseline")
    # The latest of the broker's present states, and of the alerts.
    live_seq: int = field(name="present_seq")
    live_time: datetime | None = field(name="present_time")
    alert_seq: int = field(name="alert_seq")
    alert_time: datetime | None = field(name="alert_time")
    # The `since` of its latest alarm, and of an alarm that was closed or handed over.
    alarm_since: datetime | None = field(name="alarm_since")
    closed_since: datetime | None = field(name="closed_since")
    # An alert dated `alert_due_from` or later is expected, and `alerted` dates the latest such.
    alert_due_from: datetime | None = field(name="alert_due_from")
    alerted: datetime | None = field(name="alerted")
    # The dates between which a state has stood in for an alert.
    substituted: tuple[datetime, datetime] | None = field(name="substituted")
    # Dead sensors and aftershocks blank the figures, and must not make an alarm look slight.
    peak: AlarmPeak | None = field(name="peak", default=None)

    @classmethod
    def empty(cls) -> Self:
        return cls({}, None, None, None, -1, None, -1, None, None, None, None, None, None)

    @property
    def report(self) -> Report | None:
        return self.alert or self.state

    @property
    def alarm(self) -> Report | None:
        report = self.report
        return report if report and report.state == "alarm" else None

    def is_new(self, kind: str, seq: int) -> bool:
        if kind not in self.seen:
            self.seen[kind] = SeqRuns([], [], 0)
        return self.seen[kind].add(seq)

    def contradicts(self, message: Report) -> bool:
        """Whether it bears a number that is past, but a later time: a copied card is sending."""
        if isinstance(message, AlertMessage):
            seq, time = self.alert_seq, self.alert_time
        else:
            seq, time = self.live_seq, self.live_time
            if (own := self.state) and own.seq == message.seq:
                return (own.time, own.state) != (message.time, message.state)
        return time is not None and message.time > time and not follows(message.seq, seq)

    def take_state(self, message: StateMessage) -> None:
        before = self.state
        self._keep_peak(message)
        if before and not follows(message.seq, before.seq):
            return
        self.state = message
        if message.baseline or message.state == "learning":
            self.baseline_id = message.baseline.id if message.baseline else None
        alarming = message.state == "alarm"
        if self.alert and _order(message) >= _order(self.alert):
            self.alert = None
        if not (alarming or _cannot_tell(message)):
            self.alert_due_from = None
        elif alarming and (before is None or before.state != "alarm"):
            if message.since != self.alarm_since or before is not None:
                self.alert_due_from = min(message.since, message.time)
        elif before is None:
            self.alert_due_from = min(message.since, (message.earthquake or message).time)
        elif alarming and before.since != message.since > before.time:
            self.alert_due_from = min(message.since, message.time)  # a new alarm, after a gap
        elif _is_worse(message, before):
            self.alert_due_from = min(before.time + timedelta(milliseconds=1), message.time)
        if alarming:
            self.alarm_since = message.since

    def take_alert(self, message: AlertMessage) -> bool:
        """Whether people must be told: not if a state has stood in for this alert."""
        self.alert_time = max(self.alert_time or message.time, message.time)
        if message.cause == "drill":
            return True
        self._keep_peak(message)
        alarming = message.state == "alarm"
        if follows(message.seq, self.alert_seq):
            self.alert_seq = message.seq
            is_news = self.state is None or _order(message) >= _order(self.state)
            self.alert = message if is_news else None
            if alarming and is_news:
                self.alarm_since, self.closed_since = message.since, None
        if not (_cannot_tell(message) or (alarming and message.cause != "sensor")):
            return True
        self.alerted = max(self.alerted or message.time, message.time)
        if self.substituted and self.substituted[0] <= message.time <= self.substituted[1]:
            self.substituted = None
            return message.operator is not None
        return True

    def _keep_peak(self, message: Report) -> None:
        standing = self.alarm
        is_past = standing and message.since != standing.since and message.time < standing.time
        if message.state == "alarm" and not is_past:
            self.peak = alarm_peak(message, self.peak)

    @property
    def unalerted(self) -> StateMessage | None:
        """A state whose alert has not come."""
        if self.alert_due_from is None or (self.alerted and self.alerted >= self.alert_due_from):
            return None
        return self.state

    def substitute(self) -> datetime:
        """People have been told of the `unalerted` state. Gives the date of the missing alert."""
        assert self.alert_due_from and self.state
        due, self.alert_due_from = self.alert_due_from, None
        # The state speaks of its latest cause. The alerts of earlier ones are still news.
        latest = max([due, *(cause.time - timedelta(seconds=1) for cause in self.state.alarms)])
        self.substituted = (latest, self.state.time)
        return due

    def close(self) -> None:
        if alarm := self.alarm:
            self.closed_since, self.alert_due_from = alarm.since, None


def follows(seq: int, latest: int) -> bool:
    return seq > latest or latest - seq > IMPOSSIBLE_JUMP


def mode_drop(mode: Mode) -> float | None:
    if mode.frequency_hz is None or mode.baseline_hz <= 0:
        return None
    return 1 - mode.frequency_hz / mode.baseline_hz


def alarm_peak(report: Report, known: AlarmPeak | None = None) -> AlarmPeak:
    """The report's own figures, or those that are `known` of its alarm if they are worse."""
    drops, scores = [mode_drop(mode) for mode in report.modes], [report.score]
    if known and report.state == "alarm" and known.since == report.since:
        drops.append(known.drop)
        scores.append(known.score)
    drop, score = (
        max((e for e in some if e is not None), default=None) for some in (drops, scores)
    )
    return AlarmPeak(report.since, drop, score)


def is_dated(message: Report | EventMessage) -> bool:
    """A recording without dates starts in 1970."""
    return message.clock_ok and message.time.year >= 2000


def _order(report: Report) -> tuple[datetime, float, bool, bool]:
    """Alerts and states are numbered apart, and a command bears the last window's time.

    At one time, the later placard is the later word. Only a command may then follow an alarm.
    """
    posted_s = report.inspection.time.timestamp() if report.inspection else 0.0
    pressing = report.state == "alarm" or report.operator is not None
    return report.time, posted_s, pressing, pressing or isinstance(report, StateMessage)


def _cannot_tell(report: Report) -> bool:
    return report.earthquake is not None and report.earthquake.grade is None


def _is_worse(state: StateMessage, before: StateMessage) -> bool:
    """Whether the node has sent an alert for it. Anything less would tell people twice."""
    quake, known = state.earthquake, {cause.id for cause in before.alarms}
    if quake and not quake.earlier and before.version and quake.grade != "none":
        repeated = quake.grade is None and quake.id in known  # its drift has raised the alarm
        if graver(quake, before.earthquake) and not repeated:
            return True
    if state.state != "alarm":
        return False
    # A node that was upgraded in an alarm lists its causes for the first time.
    posted = state.inspection != before.inspection
    further = bool(known) and any(posted or cause.id not in known for cause in state.alarms)
    return further or (before.acknowledged and not state.acknowledged)
