"""The earthquakes that the building has been through, and which still await an inspection."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct, structs

from swaywatch.diagnosis import reasons
from swaywatch.diagnosis.reasons import Reason
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.protocol.earthquake import (
    URGENCIES,
    Assessment,
    Earthquake,
    Urgency,
    severity,
    urgency,
)
from swaywatch.protocol.fields import governing_drift
from swaywatch.signals import utc

# Beside the gravest, these many are kept, so that a late revision is not taken for news.
_LATEST_KEPT = 100
_CODES: dict[Urgency, str] = {
    "none": "earthquake_harmless",
    "watch": "earthquake_watch",
    "cannot_tell": "earthquake_unassessed",
    "alarm": "earthquake_damage",
}


class Shock(Struct, frozen=True):
    """One earthquake. Any placard makes it `inspected`, and a green one `cleared`.

    `assessment` is the message's JSON, which only ever gains fields. `grade` counts from 0 for
    none, and `carried` means that its damage is mostly an earlier earthquake's.
    """

    id: str
    time: datetime
    urgency: Urgency
    reason: Reason
    grade: int = 0
    size: float = 0.0
    carried: bool = False
    assessment: bytes | None = None
    status: Literal["open", "inspected", "cleared"] = "open"

    @property
    def rank(self) -> tuple[int, int]:
        return URGENCIES.index(self.urgency), self.grade

    @classmethod
    def assessed(cls, event_id: str, time: datetime, assessment: Assessment | None) -> "Shock":
        asked = urgency(assessment) if assessment else "none"
        reason = reasons.assessed(_CODES[asked], assessment, time.timestamp())
        if assessment is None:
            return cls(event_id, time, asked, reason)
        _, grade, size = severity(assessment)
        stored = msgspec.json.encode(assessment)
        return cls(event_id, time, asked, reason, grade, size, bool(assessment.earlier), stored)

    @classmethod
    def of(cls, event: SeismicEvent, limit_alarms: bool) -> "Shock":
        shock = cls.assessed(event.id, utc(round(event.start_s)), event.assessment)
        worst = governing_drift(event.drifts)
        if not (limit_alarms and worst and worst.ratio >= worst.limit):
            return shock
        code, assessment = shock.reason.code, event.assessment
        graded = reasons.assessed(code, assessment, None) if assessment else None
        reason = reasons.drifted(worst, event.start_s).then(graded)
        size = shock.size if graded else float(worst.ratio / worst.limit)
        return structs.replace(shock, urgency="alarm", reason=reason, size=size, carried=False)


class Earthquakes(Struct):
    """In the order in which the node learned of them."""

    shocks: list[Shock] = []

    @property
    def uncleared(self) -> list[Shock]:
        return [shock for shock in self.shocks if shock.status != "cleared"]

    @property
    def gravest(self) -> Shock | None:
        return max(self.uncleared, key=_gravity, default=None)

    @property
    def alarming(self) -> list[Shock]:
        """The gravest that asks for an alarm, and then the latest, if that is another."""
        found = [shock for shock in self.uncleared if shock.urgency == "alarm"]
        if not found:
            return []
        gravest = max(found, key=_gravity)
        return [gravest] if found[-1] is gravest or found[-1].carried else [gravest, found[-1]]

    @property
    def reported(self) -> Earthquake | None:
        """The gravest assessment since the last inspection."""
        since = (shock for shock in self.shocks if shock.status == "open" and shock.assessment)
        if not (shock := max(since, key=_gravity, default=None)) or not shock.assessment:
            return None
        assessment = msgspec.json.decode(shock.assessment, type=Assessment)
        return Earthquake(**structs.asdict(assessment), id=shock.id, time=shock.time)

    def find(self, event_id: str) -> Shock | None:
        return next((shock for shock in self.shocks if shock.id == event_id), None)

    def add(self, shock: Shock) -> bool:
        """Take in an earthquake or a revision of one, and say whether it is news."""
        known, gravest = self.find(shock.id), self.gravest
        if known is None:
            kept = {id(one) for one in (*self.shocks[-_LATEST_KEPT:], *self._gravest_by_status())}
            self.shocks = [*(one for one in self.shocks if id(one) in kept), shock]
            news = shock.urgency in ("alarm", "cannot_tell")
        else:
            news = shock.rank > known.rank
            self.shocks[self.shocks.index(known)] = shock if news else _revised(known, shock)
        # A harmless aftershock repeats the main shock's grade, which people already know.
        return news and not (shock.carried and gravest and shock.rank <= gravest.rank)

    def inspect(self, until: datetime | None, *, clear: bool) -> None:
        """A visit covers the earthquakes up to `until`, or with None all that are known."""
        status: Literal["inspected", "cleared"] = "cleared" if clear else "inspected"
        self.shocks = [
            structs.replace(shock, status=status, assessment=None)
            if shock.status != "cleared" and (until is None or shock.time <= until)
            else shock
            for shock in self.shocks
        ]

    def _gravest_by_status(self) -> list[Shock]:
        groups = ([s for s in self.shocks if s.status == one] for one in ("open", "inspected"))
        return [max(group, key=_gravity) for group in groups if group]


def _gravity(shock: Shock) -> tuple[tuple[int, int], bool, float]:
    return shock.rank, not shock.carried, shock.size


def _revised(known: Shock, shock: Shock) -> Shock:
    """A revision that is no graver. It never ends an alarm, and never undoes an inspection."""
    if known.status != "open":
        return known
    if known.urgency == "alarm" and shock.urgency != "alarm":
        return structs.replace(known, assessment=known.assessment or shock.assessment)
    return shock
