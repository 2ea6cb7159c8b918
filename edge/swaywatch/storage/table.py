"""Stored messages as rows for a spreadsheet."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from swaywatch.protocol.fields import Damage, governing_drift
from swaywatch.protocol.messages import AlertMessage, EventMessage, Message, Operator
from swaywatch.storage.rows import Action


def columns_of(item: Message | Action) -> dict[str, Any]:
    if isinstance(item, Action):
        return structs.asdict(item)
    if isinstance(item, EventMessage):
        return _event(item) | _origin(item) | _assessment(item)
    damage, operator = item.damage or Damage(), item.operator or Operator("", "")
    row: dict[str, Any] = {"time": item.time, "state": item.state}
    if isinstance(item, AlertMessage):
        row |= {"previous": item.previous, "cause": item.cause}
    return {
        **row,
        "since": item.since,
        "acknowledged": item.acknowledged,
        "score": item.score,
        "reason": item.reason,
        "temperature_c": item.temperature_c,
        "damage_class": damage.label,
        "probability": damage.probability,
        "storey": damage.storey,
        "member": damage.member,
        "direction": damage.direction,
        "stiffness_loss": damage.stiffness_loss,
        "faults": ", ".join(f"{fault.channel} {fault.fault}" for fault in item.quality.faults),
        "problems": " ".join(item.problems),
        "baseline": item.baseline and item.baseline.id,
        "action": operator.action,
        "who": operator.who,
        "note": operator.note,
        **_origin(item),
        "grade": item.earthquake and item.earthquake.grade,
        "placard": item.inspection and item.inspection.placard,
        **dict(_modes(item)),
    }


def _assessment(event: EventMessage) -> dict[str, Any]:
    drift = event.assessment and event.assessment.drift
    return {
        "revision": event.revision,
        "grade": event.assessment and event.assessment.grade,
        "worst_drift": drift and drift.ratio,
        "worst_drift_low": drift and drift.low,
        "worst_drift_high": drift and drift.high,
        "pga_m_s2": event.shaking and event.shaking.pga_m_s2,
    }


def _origin(message: Message) -> dict[str, Any]:
    return {name: getattr(message, name) for name in ("clock_ok", "site", "node", "stream", "seq")}


def _modes(message: Any) -> Iterator[tuple[str, float | None]]:
    for number, mode in enumerate(message.modes, 1):
        yield f"mode_{number}_hz", mode.frequency_hz
        yield f"mode_{number}_baseline_hz", mode.baseline_hz


def _event(event: EventMessage) -> dict[str, Any]:
    peak = max(event.peaks, key=lambda peak: peak.acceleration_m_s2, default=None)
    drift = governing_drift(event.drifts)
    return {
        "time": event.time,
        "event": event.event,
        "id": event.id,
        "confirmed": event.confirmed,
        "peak_channel": peak and peak.channel,
        "peak_acceleration_m_s2": peak and peak.acceleration_m_s2,
        "drift_from_floor": drift and drift.from_floor,
        "drift_to_floor": drift and drift.to_floor,
        "drift_ratio": drift and drift.ratio,
        "summary": event.summary,
        "record": event.record,
    }
