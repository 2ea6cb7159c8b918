"""The values inside the messages. Their field names are the JSON keys."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

State = Literal["alarm", "unknown", "learning", "watch", "normal"]
Cause = Literal["change", "storey", "drift", "sensor", "operator", "drill", "inspection"]
Direction = Literal["x", "y", "z"]
FaultName = Literal[
    "gap", "nan", "flat", "clipped", "spiking", "noisy", "tilted", "loose", "skew", "turned"
]
Coverage = Literal["watched", "learning", "quiet", "unlearned", "fault"]
Placard = Literal["green", "yellow", "red"]


class Fault(Struct, frozen=True):
    channel: str
    fault: FaultName


class Mode(Struct, frozen=True):
    frequency_hz: float | None
    baseline_hz: float
    direction: Direction | None = None


class Suspect(Struct, frozen=True):
    """A storey that may have lost stiffness. `low` and `high` bound that with 90% probability."""

    storey: int
    probability: float
    member: Literal["beam", "column"] | None
    direction: Direction | None
    stiffness_loss: float | None
    low: float
    high: float


class Damage(Struct, frozen=True):
    """Each part is None unless the evidence supports it. The place is that of the first suspect."""

    label: str | None = field(name="class", default=None)
    probability: float | None = None
    storey: int | None = None
    member: Literal["beam", "column"] | None = None
    direction: Direction | None = None
    stiffness_loss: float | None = None
    suspects: tuple[Suspect, ...] = ()


class ModelFit(Struct, frozen=True):
    """Whether the model suits this building, and the smallest storey loss it would catch in 6 h.

    `classes` says what the labels in this message stand for. A routine state must stay small, so
    it and `reason_code` are left out when there is nothing to explain.
    """

    name: str
    fits: bool | None
    reason: str | None = None
    detectable_loss: float | None = None
    reason_code: str | UnsetType | None = UNSET
    classes: dict[str, str] | UnsetType = UNSET


class Bands(Struct, frozen=True):
    """Wavelet band powers, in decibels above the baseline's."""

    frequency_hz: tuple[float, ...]
    change_db: tuple[float, ...]


class Peak(Struct, frozen=True):
    channel: str
    acceleration_m_s2: float
    displacement_m: float | None
    floor: int | None = None
    lower_bound: bool = False


class Drift(Struct, frozen=True):
    """Peak relative displacement over height; an `average` when it spans several storeys."""

    from_floor: int
    to_floor: int
    direction: Direction | None
    ratio: float
    limit: float
    average: bool = False
    lower_bound: bool = False


def governing_drift(drifts: Iterable[Drift] | None) -> Drift | None:
    """The drift nearest to its limit, or furthest past it. Limits differ, so not the largest."""
    return max(drifts or (), key=lambda drift: drift.ratio / drift.limit, default=None)


class AlarmCause(Struct, frozen=True):
    """One thing that holds the alarm. An earthquake's `id` is its event's."""

    id: str
    cause: Cause
    time: datetime
    reason_code: str
    reason: str


class Inspection(Struct, frozen=True):
    """The placard that an inspector posted: ATC-20's inspected, restricted use, or unsafe."""

    placard: Placard
    who: str
    time: datetime
    note: str = ""
