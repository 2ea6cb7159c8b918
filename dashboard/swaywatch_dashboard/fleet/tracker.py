"""One node's present condition, across its streams. An alarm outlives the card that raised it."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, field

from swaywatch.protocol.fields import Inspection
from swaywatch.protocol.messages import AlertMessage, StateMessage
from swaywatch_dashboard.fleet.events import EventLog
from swaywatch_dashboard.fleet.stream import NodeStream, Report, follows, is_dated

MAX_STREAMS = 32
CLOCK_SLACK_S = 120.0
# One sign of a second node has innocent causes, such as a disk that was read-only for a while.
TWIN_SIGNS = 2
TWIN_SIGN_LASTS_S = 900.0
COPY = "+copy"


class NodeTracker(Struct, kw_only=True, forbid_unknown_fields=True):
    """Times ending in `_s` are by the dashboard's clock."""

    id: int = field(name="id")
    site: str = field(name="site")
    node: str = field(name="node")
    streams: dict[str, NodeStream] = field(name="streams")
    current: str | None = field(name="current_stream")
    last_live: str | None = field(name="last_live_stream")
    first_seen_s: float = field(name="first_seen")
    heard_s: float | None = field(name="heard")
    live_s: float | None = field(name="last_live")
    offline_s: float | None = field(name="offline_since")
    events: EventLog = field(name="events")
    lost_baseline: str | None = field(name="lost_baseline")
    twin_signs_s: dict[str, float] = field(name="twin_signs")
    # What people were last told, and when they were last told of an alarm or its end.
    absence_notified: bool = field(name="absence_notified")
    alarm_notified: bool = field(name="alarm_notified")
    notified_s: float = field(name="notified")
    retired: bool = field(name="retired")

    @classmethod
    def new(cls, number: int, site: str, node: str, now_s: float) -> Self:
        return cls(
            id=number,
            site=site,
            node=node,
            streams={},
            current=None,
            last_live=None,
            first_seen_s=now_s,
            heard_s=None,
            live_s=None,
            offline_s=None,
            events=EventLog([], None),
            lost_baseline=None,
            twin_signs_s={},
            absence_notified=False,
            alarm_notified=False,
            notified_s=0.0,
            retired=False,
        )

    @property
    def report(self) -> Report | None:
        return None if self.current is None else self.streams[self.current].report

    @property
    def carried(self) -> list[Report]:
        """Alarms that were open when the node lost its memory."""
        return [
            alarm
            for name, stream in self.streams.items()
            if name != self.current
            and (alarm := stream.alarm)
            and alarm.since != stream.closed_since
        ]

    @property
    def closable(self) -> list[Report]:
        return [alarm for alarm in self.carried if not is_restricted(alarm)]

    @property
    def alarms(self) -> list[Report]:
        report = self.report
        return [report, *self.carried] if report and report.state == "alarm" else self.carried

    @property
    def in_alarm(self) -> bool:
        return bool(self.alarms)

    @property
    def inspection(self) -> Inspection | None:
        """The standing placard, which the node itself may have forgotten."""
        return gravest_placard(each.inspection for each in (self.report, *self.carried) if each)

    @property
    def missing(self) -> int:
        streams = self.streams.values()
        return sum(runs.missing for stream in streams for runs in stream.seen.values())

    def has_twin(self, now_s: float) -> bool:
        signs = self.twin_signs_s
        return len(signs) == TWIN_SIGNS and now_s - min(signs.values()) < TWIN_SIGN_LASTS_S

    def stream(self, name: str) -> NodeStream:
        if name not in self.streams:
            if len(self.streams) >= MAX_STREAMS:
                carried = {each.stream for each in self.carried}
                spare = [old for old in self.streams if old != self.current]
                del self.streams[min(spare, key=lambda old: old.removesuffix(COPY) in carried)]
            self.streams[name] = NodeStream.empty()
        return self.streams[name]

    def take_present(
        self, message: StateMessage, now_s: float, *, retained: bool, fresh_s: float
    ) -> None:
        """The broker's latest state. Only this tells which stream is current."""
        stream = self.stream(message.stream)
        advances = follows(message.seq, stream.live_seq)
        if not retained:
            self._watch_for_twin(stream, message, now_s, advances)
        if message.stream != self.current:
            report = self.report
            is_late = (
                report and report.clock_ok and message.clock_ok and message.time <= report.time
            )
            if stream.live_seq >= 0 and (is_late or not advances):
                stream.take_state(message)
                return
            self._switch_to(message)
        self._keep_placard(message)
        stream.take_state(message)
        self._reconcile(message, now_s)
        if not advances:
            return
        stream.live_seq, stream.live_time, self.retired = message.seq, message.time, False
        if retained:
            self._heard_by_date(message, now_s)
            return
        # An old date means a stale state, unless the node has no date or keeps on sending.
        flowing = self.live_s is not None and now_s - self.live_s < fresh_s
        if flowing or not is_dated(message) or message.time.timestamp() > now_s - fresh_s:
            self.heard_s = now_s
        else:
            self._heard_by_date(message, now_s)
        self.live_s, self.offline_s = now_s, None

    def take_history(self, message: StateMessage, now_s: float) -> None:
        """A state that may be old. It may also be here before the present feed has it."""
        self._keep_placard(message)
        self.stream(message.stream).take_state(message)
        if self.current is None:
            self.current = message.stream
        if message.stream == self.current:
            self._heard_by_date(message, now_s)
        self._reconcile(message, now_s)

    def take_alert(self, message: AlertMessage, now_s: float) -> bool:
        """Whether people must be told."""
        stream = self.stream(message.stream)
        must_tell = stream.take_alert(message)
        if message.cause != "drill":
            self.retired = False
            if self.current is None:
                self.current = message.stream
            self._reconcile(message, now_s)
        return must_tell

    def take_copy(self, message: Report, now_s: float) -> None:
        """A message from a copy of the node's card. Neither may end the other's alarm."""
        self._add_twin_sign(f"{message.stream}{COPY}{message.seq}", now_s)
        self.keep_apart(message)

    def _heard_by_date(self, message: StateMessage, now_s: float) -> None:
        dated_s = message.time.timestamp()
        if is_dated(message) and dated_s <= now_s + CLOCK_SLACK_S:
            self.heard_s = max(self.heard_s or 0.0, min(dated_s, now_s))

    def _watch_for_twin(
        self, stream: NodeStream, message: StateMessage, now_s: float, advances: bool
    ) -> None:
        """A replaced card's stream ends. Those of two nodes with one name take turns."""
        if stream.contradicts(message):
            self.take_copy(message, now_s)
        elif advances:
            if stream.live_seq >= 0 and self.last_live not in (None, message.stream):
                self._add_twin_sign(message.stream, now_s)
                stream.closed_since = None
            elif self.has_twin(now_s) and any(COPY in sign for sign in self.twin_signs_s):
                self.keep_apart(message)
            self.last_live = message.stream

    def _add_twin_sign(self, name: str, now_s: float) -> None:
        signs = [each for each in self.twin_signs_s.items() if each[0] != name]
        self.twin_signs_s = dict([*signs, (name, now_s)][-TWIN_SIGNS:])

    def _keep_placard(self, message: StateMessage) -> None:
        """A node that was rolled back to 0.1.0 knows no placard, and could end its alarm."""
        last = self.stream(message.stream).state
        if not message.version and last and is_restricted(last) and follows(message.seq, last.seq):
            self.keep_apart(last)

    def keep_apart(self, message: Report) -> None:
        """Carry the stream's alarm in a stream of its own, where no later `normal` reaches."""
        alarm = message if message.state == "alarm" else self.stream(message.stream).alarm
        if alarm:
            copy = self.stream(message.stream + COPY)
            copy.closed_since = None
            copy.state, copy.alert = (
                (alarm, None) if isinstance(alarm, StateMessage) else (None, alarm)
            )

    def _switch_to(self, message: StateMessage) -> None:
        had = self.lost_baseline
        if had is None and self.current is not None:
            had = self.streams[self.current].baseline_id
        has = message.baseline.id if message.baseline else None
        self.lost_baseline = None if had == has else had
        self.current = message.stream

    def _reconcile(self, message: Report, now_s: float) -> None:
        """End what the node has taken over, and what an inspector has been to see."""
        if (posted := message.inspection) and posted.placard == "green":
            self.events.clear(posted.time)
        if _accepts_the_building(message):
            self.events.clear(message.time)
        if self.current is None or len(self.streams) == 1 or self.has_twin(now_s):
            return
        current = self.streams[self.current]
        if self.lost_baseline == current.baseline_id:
            self.lost_baseline = None
        for name, stream in self.streams.items():
            alarm = stream.alarm
            if stream is current or not alarm or alarm.since == stream.closed_since:
                continue
            # Two nodes with one name may share an alarm, and a copy's is not the node's to end.
            if _is_answered(alarm, current, taking_over=name == alarm.stream):
                if stream.unalerted is None and _adds_nothing(current.alarm, alarm):
                    current.alert_due_from = None
                stream.close()

    def close(self) -> None:
        """Someone has dealt with the lost baseline and the carried alarms, placards apart."""
        self.lost_baseline = None
        for name, stream in self.streams.items():
            if name != self.current and not is_restricted(stream.alarm):
                stream.close()


def gravest_placard(posted: Iterable[Inspection | None]) -> Inspection | None:
    """The latest that is yellow or red, or else the latest."""
    return max(filter(None, posted), key=lambda e: (e.placard != "green", e.time), default=None)


def is_restricted(report: Report | None) -> bool:
    return bool(report and report.inspection and report.inspection.placard != "green")


def _accepts_the_building(message: Report) -> bool:
    """A green placard or a new baseline that leaves no earthquake open, whatever the clocks say."""
    commanded = message.operator and message.operator.action in ("inspect", "rebaseline")
    shaken = message.earthquake or any(cause.cause == "drift" for cause in message.alarms)
    return bool(commanded and message.version and not shaken)


def _is_answered(alarm: Report, current: NodeStream, *, taking_over: bool) -> bool:
    """Whether each cause of an earlier stream's alarm is held by the node, or was inspected."""
    report = current.report
    posted = report.inspection if report else None
    # A placard that the alarm already bore came before it, whatever the clocks say.
    is_new = posted and (alarm.inspection is None or posted.time > alarm.inspection.time)
    passed = posted.time if posted and is_new and posted.placard == "green" else None
    if not alarm.alarms:
        same = taking_over and alarm.since == current.alarm_since and not is_restricted(alarm)
        return same or (passed is not None and passed > alarm.time)
    held = {cause.id for cause in report.alarms} if report and taking_over else set()
    return all(
        posted is not None and posted.time >= cause.time
        if cause.cause == "inspection"
        else cause.id in held or (passed is not None and passed > cause.time)
        for cause in alarm.alarms
    )


def _adds_nothing(alarm: Report | None, earlier: Report) -> bool:
    if alarm is None or not earlier.alarms:
        return alarm is not None and alarm.since == earlier.since
    return {(c.id, c.time) for c in alarm.alarms} <= {(c.id, c.time) for c in earlier.alarms}
