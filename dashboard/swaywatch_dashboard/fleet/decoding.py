"""From an MQTT payload to a message, whoever published it.

One bad field must not cost an alarm, and a damaged message must not pass for `normal`.
"""

import json
from datetime import datetime
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct, structs

from swaywatch.protocol.messages import (
    SCHEMA,
    AlertMessage,
    EventMessage,
    Message,
    StateMessage,
)
from swaywatch_dashboard.dates import EARLIEST, LATEST, as_utc, bounded

MAX_PAYLOAD_BYTES = 128 * 1024
MAX_SEQ = 2**53
MAX_STREAM_LENGTH = 64
# Other publishers send a drift without the building's limit.
NO_LIMIT = 0.0

TYPE_ON_TOPIC: dict[str, type[Message]] = {
    "state": StateMessage,
    "history": StateMessage,
    "alert": AlertMessage,
    "event": EventMessage,
}
_DECODERS = {leaf: msgspec.json.Decoder(kind) for leaf, kind in TYPE_ON_TOPIC.items()}
_FIELDS = {kind: structs.fields(kind) for kind in TYPE_ON_TOPIC.values()}
_ESSENTIALS: dict[str, list[tuple[str, ...]]] = {
    "assessment": [("grade", "probabilities"), ("grade",)],
    "earthquake": [("grade", "id", "time", "probabilities"), ("grade", "id", "time")],
    "inspection": [("placard", "time", "who")],
}
_BAD_JSON = (ValueError, RecursionError, msgspec.DecodeError)


T = TypeVar("T")


class Unreadable(Exception):
    """Why a payload was dropped. The text never quotes the payload."""


def read(site: str, node: str, leaf: str, payload: bytes) -> Message:
    """The message that was published on swaywatch/`site`/`node`/`leaf`."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Unreadable(f"larger than {MAX_PAYLOAD_BYTES // 1024} kB")
    try:
        message: Message = _DECODERS[leaf].decode(payload)
    except _BAD_JSON:
        message = _salvage(TYPE_ON_TOPIC[leaf], payload)
    if (message.site, message.node) != (site, node):
        raise Unreadable("names another site or node than its topic")
    if not 0 <= message.seq <= MAX_SEQ or len(message.stream) > MAX_STREAM_LENGTH:
        raise Unreadable("`seq` or `stream` is out of range")
    if not EARLIEST <= as_utc(message.time) <= LATEST:
        raise Unreadable("`time` is out of range")
    message = _in_utc(message)
    if isinstance(message, EventMessage):
        return message
    alarms = tuple(map(_in_utc, message.alarms))
    nested = {name: _in_utc(getattr(message, name)) for name in ("inspection", "earthquake")}
    message = structs.replace(message, since=bounded(message.since), alarms=alarms, **nested)
    if message.schema != SCHEMA:
        return _doubted(message, "The node's messages are of another version than this dashboard.")
    return message


def _in_utc(value: T) -> T:
    """With a `time` that can be compared with any other: in a zone, and within a few centuries."""
    if not isinstance(value, Struct):
        return value
    time: datetime = value.time  # type: ignore[attr-defined]
    if time.tzinfo and EARLIEST <= time <= LATEST:
        return value
    return structs.replace(value, time=bounded(time))


def _salvage(kind: type[Message], payload: bytes) -> Message:
    """Read field by field. Null stands for a field that is left out."""
    try:
        # NaN becomes text, so that it spoils its own field and no other.
        raw = json.loads(payload, parse_constant=str)
    except _BAD_JSON:
        raise Unreadable("not JSON") from None
    tag = kind.__struct_config__.tag
    if not isinstance(raw, dict) or raw.get("type", tag) != tag:
        raise Unreadable(f"not a message of type `{tag}`")

    values: dict[str, Any] = {}
    spoilt = []
    for field in _FIELDS[kind]:
        given = raw.get(field.encode_name)
        if given is None:
            continue
        wanted = get_args(field.type)[0] if field.name == "drifts" else field.type  # less its null
        if get_origin(wanted) is tuple and isinstance(given, list):
            items = [_convert(item, get_args(wanted)[0], field.name) for item in given]
            values[field.name] = tuple(item for item in items if item is not None)
            whole = None not in items
        else:
            whole = (value := _convert(given, field.type, field.name)) is not None
            if whole or (value := _essence(given, field.type, field.name)):
                values[field.name] = value
        if not whole:
            spoilt.append(field.encode_name)

    fallbacks = {
        "since": values.get("time"),
        "reason": "The node gave no reason.",
        "previous": "unknown",
        "cause": "change" if values.get("state") == "alarm" else "sensor",
    }
    for field in _FIELDS[kind]:
        if field.required and field.name not in values:
            if fallbacks.get(field.name) is None:
                raise Unreadable(f"`{field.encode_name}` is missing or wrong")
            values[field.name] = fallbacks[field.name]
            spoilt.append(field.encode_name)
    message = kind(**values)
    if spoilt and not isinstance(message, EventMessage):
        names = ", ".join(dict.fromkeys(spoilt))
        return _doubted(message, f"Part of the node's message could not be read: {names}.")
    return message


def _convert(given: Any, kind: Any, name: str) -> Any:
    if name == "drifts" and isinstance(given, dict) and given.get("limit") is None:
        given = given | {"limit": NO_LIMIT}
    if name == "opinions" and isinstance(given, dict):
        given = {key: label for key, label in given.items() if label is not None}
    if name == "id" and isinstance(given, int):
        given = str(given)
    try:
        return msgspec.json.decode(json.dumps(given), type=kind)
    except _BAD_JSON:
        return None


def _essence(given: Any, kind: Any, name: str) -> Any:
    """What is left of a grade or a placard. A grade that cannot be read cannot tell."""
    if name not in _ESSENTIALS or not isinstance(given, dict):
        return None
    tries = [{key: given.get(key) for key in keys} for keys in _ESSENTIALS[name]]
    tries.append(tries[-1] | {"grade": None, "who": "somebody"})
    return next(filter(None, (_convert(each, kind, name) for each in tries)), None)


def _doubted(message: StateMessage | AlertMessage, problem: str) -> StateMessage | AlertMessage:
    message = structs.replace(message, problems=(*message.problems, problem))
    if message.state == "normal":
        return structs.replace(message, state="unknown", reason=problem, reason_code="unreadable")
    return message
