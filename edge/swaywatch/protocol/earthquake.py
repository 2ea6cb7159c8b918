"""What the messages say of an earthquake: the ground's intensity, and the damage expected."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from swaywatch.protocol.fields import Direction

Grade = Literal["none", "slight", "moderate", "extensive", "complete"]
GRADES: tuple[Grade, ...] = get_args(Grade)
# What an assessment asks of the state, from the least to the most.
Urgency = Literal["none", "watch", "cannot_tell", "alarm"]
URGENCIES: tuple[Urgency, ...] = get_args(Urgency)

ALARM_SLIGHT = 0.5
ALARM_MODERATE = 0.2
WATCH_SLIGHT = 0.1


class SpectralAcceleration(Struct, frozen=True):
    period_s: float
    acceleration_m_s2: float


class Intensity(Struct, frozen=True):
    """The ground's motion. The response `spectrum` is at 5% damping."""

    pga_m_s2: float
    pgv_m_s: float
    mmi: float
    spectrum: tuple[SpectralAcceleration, ...] = ()


class StoreyDrift(Struct, frozen=True):
    """The worst storey's peak drift ratio, which `low` and `high` bound with 90% probability."""

    ratio: float
    low: float
    high: float
    storey: int | None = None
    direction: Direction | None = None
    residual: float | None = None


class Nonstructural(Struct, frozen=True):
    """Partitions are sensitive to drift, and ceilings to acceleration."""

    drift_sensitive: Grade | None = None
    acceleration_sensitive: Grade | None = None


class FrequencyHistory(Struct, frozen=True):
    """One direction's apparent first frequency before, during and after the shaking."""

    direction: Direction | None
    before_hz: float | None
    lowest_hz: float | None
    after_hz: float | None


class Assumption(Struct, frozen=True):
    """A `building` key that was not stated or could not be used, and what stood in for it."""

    key: str
    text: str


class Doubt(Struct, frozen=True):
    """A channel whose record was not taken as it came: what was wrong, and what was done."""

    channel: str
    code: str
    action: Literal["corrected", "dropped", "kept"]
    text: str = ""


class Assessment(Struct, frozen=True):
    """`grade` is the median damage grade, or None when the record cannot tell.

    The grades and `probabilities` are the building's after this event, so they count the damage
    of earlier ones: `earlier` is the id of the event whose damage outweighs this one's. `drift`
    and `frequencies` are this event's alone. With `lower_bound`, part of the motion is missing
    and the damage may be worse.
    """

    grade: Grade | None
    probabilities: dict[Grade, float] = {}
    drift: StoreyDrift | None = None
    nonstructural: Nonstructural | None = None
    frequencies: tuple[FrequencyHistory, ...] = ()
    reason: str = ""
    reason_code: str = ""
    lower_bound: bool = False
    earlier: str | None = None
    assumed: tuple[Assumption, ...] = ()
    doubts: tuple[Doubt, ...] = ()


class Earthquake(Assessment, frozen=True, kw_only=True):
    """An assessment, with the `id` of its event and the `time` at which that began."""

    id: str
    time: datetime

    @property
    def assessment(self) -> Assessment:
        return Assessment(*(getattr(self, name) for name in Assessment.__struct_fields__))


def at_least(assessment: Assessment, grade: Grade) -> float:
    """The probability of this grade or a worse one."""
    worse = GRADES[GRADES.index(grade) :]
    chance = sum(assessment.probabilities.get(one, 0.0) for one in worse)
    return round(min(max(chance, 0.0), 1.0), 9)  # anybody may have published it


def urgency(assessment: Assessment) -> Urgency:
    """The one rule for what an assessment asks of the building's state."""
    if assessment.grade is None:
        return "cannot_tell"
    slight = at_least(assessment, "slight")
    # A median of slight or worse is the same 50%, before any rounding.
    if assessment.grade != "none" or slight >= ALARM_SLIGHT:
        return "alarm"
    if at_least(assessment, "moderate") >= ALARM_MODERATE:
        return "alarm"
    return "watch" if slight >= WATCH_SLIGHT else "none"


def severity(assessment: Assessment) -> tuple[int, int, float]:
    """A key that sorts the gravest last: by urgency, by grade, then by the mean grade."""
    grade = GRADES.index(assessment.grade or "none")
    mean = sum(at_least(assessment, one) for one in GRADES[1:])
    return URGENCIES.index(urgency(assessment)), grade, mean


def graver(new: Assessment, old: Assessment | None) -> bool:
    """Whether `new` is news: more urgent than `old`, or of a higher grade."""
    return severity(new)[:2] > (severity(old)[:2] if old else (0, 0))
