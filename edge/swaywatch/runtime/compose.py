"""Turns the pipeline's conclusions into messages, which the store then numbers."""

import math
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET, Struct, structs

from swaywatch.config import Config
from swaywatch.diagnosis.detector import Period
from swaywatch.diagnosis.reasons import Reason
from swaywatch.diagnosis.states import Diagnosis
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.protocol.fields import Bands, Cause, State
from swaywatch.protocol.messages import (
    AlertMessage,
    BaselineSpan,
    EventMessage,
    StateMessage,
)
from swaywatch.release import VERSION
from swaywatch.signals import utc

T = TypeVar("T")

DIGITS = 4


def moment(time_s: float, decimals: int = 0) -> datetime:
    return utc(round(float(time_s), decimals))


def rounded(value: T, digits: int = DIGITS) -> T:
    """The same value in plain types, with short figures, and None for any that is not finite."""
    result: Any = value
    if isinstance(result, float):
        result = float(f"{result:.{digits}g}") if math.isfinite(result) else None
    elif isinstance(result, tuple):
        items = [rounded(item, digits) for item in result]
        result = None if any(item is None for item in items) else tuple(items)
    elif isinstance(result, dict):
        result = {key: rounded(item, digits) for key, item in result.items()}
    elif isinstance(result, np.generic):
        result = rounded(result.item(), digits)
    elif isinstance(result, Struct):
        result = type(result)(*[rounded(field, digits) for field in structs.astuple(result)])
    return result  # type: ignore[no-any-return]


def envelope(config: Config) -> dict[str, Any]:
    unnumbered = {"stream": "", "seq": 0, "command_key": UNSET, "command_mark": UNSET}
    return {"site": config.site, "node": config.node, "version": VERSION, **unnumbered}


def verdict(diagnosis: Diagnosis) -> dict[str, Any]:
    """The fields of a state that can change between windows."""
    return {
        "time": moment(diagnosis.time_s),
        "state": diagnosis.state,
        "since": moment(diagnosis.since_s),
        "acknowledged": bool(diagnosis.acknowledged),
        "reason": diagnosis.reason.text,
        "reason_code": diagnosis.reason.code,
        "alarms": diagnosis.alarms,
        "earthquake": diagnosis.earthquake,
        "inspection": diagnosis.inspection,
    }


def state(config: Config, diagnosis: Diagnosis, **observed: Any) -> StateMessage:
    """`observed` holds the fields that come from the window rather than from the diagnosis."""
    measures, period = diagnosis.measures, diagnosis.measures.baseline
    model = measures.model
    if model and diagnosis.state == "normal":
        model = structs.replace(model, classes=UNSET)
    return StateMessage(
        **envelope(config),
        **verdict(diagnosis),
        score=rounded(measures.score, 3),
        baseline=_span(period) if period else None,
        modes=rounded(measures.modes),
        coverage=measures.coverage,
        damage=rounded(measures.damage, 3),
        opinions=measures.opinions,
        model=rounded(model, 3),
        bands=measures.bands and _bands(measures.bands),
        **observed,
    )


def undecided(config: Config, time_s: float, reason: Reason) -> StateMessage:
    """The state of a node that has measured nothing."""
    time = moment(time_s)
    return StateMessage(
        **envelope(config),
        time=time,
        state="unknown",
        since=time,
        reason=reason.text,
        reason_code=reason.code,
    )


def alert(message: StateMessage, previous: State, cause: Cause) -> AlertMessage:
    return AlertMessage(**structs.asdict(message), previous=previous, cause=cause)


def event(config: Config, found: SeismicEvent) -> EventMessage:
    return EventMessage(
        **envelope(config),
        time=moment(found.time_s, 3),
        clock_ok=bool(found.clock_ok),
        event="start" if found.phase == "start" else "end",
        id=found.id,
        confirmed=bool(found.confirmed),
        peaks=rounded(found.peaks),
        drifts=rounded(found.drifts) or None,
        summary=found.summary,
        record=found.record,
        revision=found.revision,
        shaking=rounded(found.intensity),
        assessment=rounded(found.assessment),
    )


def _span(period: Period) -> BaselineSpan:
    return BaselineSpan(period.id, moment(period.from_s), moment(period.to_s))


def _bands(bands: Bands) -> Bands | None:
    if not all(map(math.isfinite, (*bands.frequency_hz, *bands.change_db))):
        return None
    change_db = tuple(round(float(change), 1) + 0.0 for change in bands.change_db)
    return Bands(rounded(tuple(bands.frequency_hz), 3), change_db)
