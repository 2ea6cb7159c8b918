"""The JSON messages that a node publishes."""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field, structs

from swaywatch.protocol.earthquake import Assessment, Earthquake, Intensity
from swaywatch.protocol.fields import (
    AlarmCause,
    Bands,
    Cause,
    Coverage,
    Damage,
    Direction,
    Drift,
    Fault,
    Inspection,
    Mode,
    ModelFit,
    Peak,
    State,
)

SCHEMA = 1
STATE_INTERVAL_S = 60.0


class BaselineSpan(Struct, frozen=True):
    id: str
    start: datetime = field(name="from")
    to: datetime


class Quality(Struct, frozen=True):
    ok: bool
    faults: tuple[Fault, ...] = ()


class Layout(Struct, frozen=True):
    """Where the sensors are: `sensors` maps a channel's name to its floor."""

    storeys: int | None = None
    sensors: dict[str, int | None] = {}


class Operator(Struct, frozen=True):
    """The command that caused a message, and who gave it. One from the dashboard has `order`."""

    action: str
    who: str
    note: str = ""
    order: str | UnsetType = UNSET


class Envelope(Struct, frozen=True, kw_only=True, tag_field="type"):
    """A node that takes orders gives the start of its `command_key`, and a `command_mark` that
    changes with each new alarm, earthquake or placard."""

    schema: int = SCHEMA
    site: str
    node: str
    stream: str
    seq: int
    time: datetime
    clock_ok: bool = True
    version: str | None = None
    command_key: str | UnsetType = UNSET
    command_mark: str | UnsetType = UNSET


class Verdict(Envelope, frozen=True, kw_only=True):
    state: State
    since: datetime
    acknowledged: bool = False
    reason: str
    reason_code: str | None = None
    alarms: tuple[AlarmCause, ...] = ()
    earthquake: Earthquake | None = None
    inspection: Inspection | None = None
    score: float | None = None
    temperature_c: float | None = None
    baseline: BaselineSpan | None = None
    quality: Quality = Quality(ok=True)
    modes: tuple[Mode, ...] = ()
    coverage: dict[Direction, Coverage] = {}
    damage: Damage | None = None
    opinions: dict[str, str] = {}
    model: ModelFit | None = None
    bands: Bands | None = None
    db4_energies: tuple[float, ...] | None = None
    layout: Layout | None = None
    problems: tuple[str, ...] = ()
    operator: Operator | None = None


class StateMessage(Verdict, frozen=True, kw_only=True, tag="state"):
    """The verdict on one window."""


class AlertMessage(Verdict, frozen=True, kw_only=True, tag="alert"):
    """A verdict that people must be told."""

    previous: State
    cause: Cause


class EventMessage(Envelope, frozen=True, kw_only=True, tag="event"):
    """The start of strong shaking, or its summary, which a higher `revision` replaces."""

    event: Literal["start", "end"]
    id: str
    confirmed: bool = True
    peaks: tuple[Peak, ...] = ()
    drifts: tuple[Drift, ...] | None = None
    summary: str = ""
    record: str | None = None
    revision: int = 0
    shaking: Intensity | None = None
    assessment: Assessment | None = None


Message = StateMessage | AlertMessage | EventMessage


def with_problems(message: Message, problems: list[str]) -> Message:
    if isinstance(message, EventMessage) or not problems:
        return message
    return structs.replace(message, problems=(*message.problems, *problems))
