"""The strong shaking that a node has felt. No aftershock or revision hides a graver one."""

from datetime import UTC, datetime

from msgspec import Struct, field, structs

from swaywatch.protocol.earthquake import Earthquake, severity, urgency
from swaywatch.protocol.fields import Drift, Peak, governing_drift
from swaywatch.protocol.messages import EventMessage
from swaywatch_dashboard.dates import bounded
from swaywatch_dashboard.fleet.stream import is_dated

MAX_EVENTS = 6
LONGEST_S = 300.0
RECENT_S = 7 * 86_400.0
# For a publisher that sends a drift without the building's limit.
USUAL_DRIFT_LIMIT = 0.005


class FeltEvent(Struct, frozen=True, forbid_unknown_fields=True):
    """An event's latest revision, and when it happened by the dashboard's clock.

    `earthquake` is that revision's assessment, unless another was graver and asked for an alarm.
    """

    at_s: float = field(name="happened")
    message: EventMessage = field(name="message")
    earthquake: Earthquake | None = field(name="earthquake")

    @property
    def began(self) -> datetime:
        return began(self.message)

    @property
    def needs_visit(self) -> bool:
        return self.earthquake is not None and urgency(self.earthquake) != "none"


class EventLog(Struct, forbid_unknown_fields=True):
    """A green placard or a new baseline has `cleared` all shaking up to that time."""

    felt: list[FeltEvent] = field(name="felt")
    cleared: datetime | None = field(name="cleared")

    def covers(self, time: datetime) -> bool:
        return self.cleared is not None and time <= self.cleared

    def clear(self, until: datetime) -> None:
        if not self.covers(until):
            self.cleared = until
            self.felt = [each for each in self.felt if not self.covers(each.began)]

    def take(self, message: EventMessage, now_s: float, began_s: float) -> None:
        """`began_s` is by the dashboard's clock."""
        # A node whose clock is wrong may date a new earthquake before the last inspection.
        is_old = is_dated(message) and self.covers(datetime.fromtimestamp(began_s, UTC))
        if self.covers(began(message)) and (is_old or message.revision):
            return
        new = FeltEvent(happened_s(message, now_s), message, earthquake_of(message))
        for index, known in enumerate(self.felt):
            if _is_same(known.message, message):
                self.felt[index] = _revised(known, new)
                return
        self.felt.append(new)
        if len(self.felt) > MAX_EVENTS:
            recent = [each for each in self.felt if now_s - each.at_s < RECENT_S]
            unassessed = [e for e in self.felt if e.earthquake and e.earthquake.grade is None]
            mains = [max(some, key=strength) for some in (self.felt, recent, unassessed) if some]
            mains.append(max(self.felt, key=_measured))
            self.felt.remove(next(each for each in self.felt if each not in mains))


def earthquake_of(message: EventMessage) -> Earthquake | None:
    if message.assessment is None:
        return None
    return Earthquake(**structs.asdict(message.assessment), id=message.id, time=began(message))


def began(message: EventMessage) -> datetime:
    """A revision or a late event bears the time at which it was sent. Its `id` is its start."""
    try:
        start = datetime.strptime(message.id[:16], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
    except ValueError:
        return message.time
    return min(bounded(start), message.time)


def happened_s(message: EventMessage, received_s: float) -> float:
    if not is_dated(message):
        return received_s
    return min(message.time.timestamp(), began(message).timestamp() + LONGEST_S, received_s)


def gravity(quake: Earthquake | None) -> tuple[int, int, bool, float]:
    """An aftershock repeats the main shock's grade with its own small drift, and ranks below it."""
    if quake is None:
        return 0, 0, True, 0.0
    asked, grade, mean = severity(quake)
    return asked, grade, quake.earlier is None, mean


def strength(event: FeltEvent) -> tuple[object, ...]:
    return *gravity(event.earthquake), *_measured(event), event.at_s


def measured_drift(message: EventMessage) -> Drift | None:
    return governing_drift(_comparable(drift) for drift in message.drifts or ())


def peak_of(message: EventMessage) -> Peak | None:
    return max(message.peaks, key=lambda peak: peak.acceleration_m_s2, default=None)


def drift_share(drift: Drift) -> float:
    """Of its limit."""
    drift = _comparable(drift)
    return drift.ratio / drift.limit


def _comparable(drift: Drift) -> Drift:
    limit = drift.limit if drift.limit > 0 else USUAL_DRIFT_LIMIT
    return structs.replace(drift, ratio=abs(drift.ratio), limit=limit)


def _measured(event: FeltEvent) -> tuple[float, bool, float]:
    message, drift = event.message, measured_drift(event.message)
    peak = max((each.acceleration_m_s2 for each in message.peaks), default=0.0)
    return drift_share(drift) if drift else 0.0, message.confirmed, peak


def _is_same(one: EventMessage, other: EventMessage) -> bool:
    """A revision may come on another stream than the first `end`."""
    return one.id == other.id and (one.stream == other.stream or one.revision != other.revision)


def _revised(known: FeltEvent, new: FeltEvent) -> FeltEvent:
    older, latest = sorted(
        (known, new), key=lambda e: (e.message.event == "end", e.message.revision)
    )
    earlier = older.earthquake
    if earlier and urgency(earlier) == "alarm" and gravity(earlier) > gravity(latest.earthquake):
        return structs.replace(latest, earthquake=earlier)
    return latest
