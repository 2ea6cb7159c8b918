"""Turns the messages on a plain MQTT topic into temperature or strain readings."""

import math
import re
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.calibration import HOTTEST_AIR_C
from swaywatch.io.channels import ChannelEntry, ChannelMap, Input, select_channels
from swaywatch.quantities import is_gauge
from swaywatch.signals import Block, Kind
from swaywatch.sources.counting import Drops

MAX_BYTES = 64 * 1024
WHOLE_MESSAGE = "value"
# Tasmota's, and the usual ones. Zigbee2MQTT's `temperature_unit` is only that of a display.
UNIT_FIELDS = ("TempUnit", "unit", "units", "unit_of_measurement")

_TEXT = re.compile(r"\s*([-+−]?[\d.,]{1,30}(?:[eE][-+]?\d{1,3})?)\s*(.{0,24}?)\s*")
_FAHRENHEIT_FIELD = re.compile(r"(?i)(\W|_|\bt|temp|temperature)(deg_?)?f(ahrenheit)?$")


class Fields:
    """The fields of a JSON message that the channels' `input`s name."""

    def __init__(self, entries: Sequence[ChannelEntry], kind: Kind, place: str) -> None:
        self._entries = entries
        self.paths = [
            (entry.name or WHOLE_MESSAGE) if entry.input is None else str(entry.input)
            for entry in entries
        ]
        inputs = [Input(path, kind) for path in self.paths]
        numbered = [structs.replace(entry, input=n) for n, entry in enumerate(entries)]
        self.mapping: ChannelMap = select_channels(numbered, inputs, place)

    def reading(self, body: Any, column: int, value: Any) -> float:
        """A slow channel's raw value. A unit that the message states comes before the channel's."""
        kind, path = self.mapping.channels[column].kind, self.paths[column]
        number, text = _number(value, kind)
        stated = [text] if text else [*_stated_units(body, path)]
        suited = [u for u in map(units.parse, stated) if u and kind.endswith(u.kind)]
        if suited:
            si = number * suited[0].scale + suited[0].offset
            return float((si - self.mapping.offsets[column]) / self.mapping.scales[column])
        perhaps_fahrenheit = kind == "temperature" and number > HOTTEST_AIR_C
        return (
            math.nan if text or (perhaps_fahrenheit and not self._entries[column].unit) else number
        )


class Readings:
    """A message is one number, or JSON in which each channel's `input` names a field."""

    def __init__(
        self, entries: Sequence[ChannelEntry] | None, every_s: float, place: str, drops: Drops
    ) -> None:
        self._fields = Fields(entries or [ChannelEntry("temperature")], "temperature", place)
        self._drops = drops
        self.channels = self._fields.mapping.channels
        self.devices = (self.channels,)
        self.rate_hz = 1 / every_s
        self.problems: tuple[str, ...] = ()
        if any(channel.kind == "acceleration" for channel in self.channels):
            raise InputError(
                f"{place}: acceleration comes in blocks of samples, so set `rate_hz`. Or run "
                "`swaywatch forward` beside the sensor, and list that node under `nodes`."
            )

    def block(self, payload: bytes, retained: bool) -> Block | None:
        body, fields = decode(payload), self._fields
        bare = len(fields.paths) == 1 and not isinstance(body, dict | list)
        raw = [
            fields.reading(body, column, body if bare else field(body, path))
            for column, path in enumerate(fields.paths)
        ]
        values = fields.mapping.convert(np.array([raw]))
        present = np.isfinite(values[0])
        if not present.any():
            self._drops.count("without a reading")
        if retained:
            # It may be days old. An old temperature is a fair start; an old strain is not.
            present &= [not is_gauge(channel.kind) for channel in self.channels]
        if not present.any():
            return None
        channels = tuple(c for c, there in zip(self.channels, present, strict=True) if there)
        return Block(channels, time.time(), self.rate_hz, values[:, present])


def decode(payload: bytes) -> Any:
    try:
        return msgspec.json.decode(payload) if len(payload) <= MAX_BYTES else None
    except (ValueError, msgspec.DecodeError, RecursionError):
        return payload.decode(errors="replace")  # such as +21.50, which is not JSON


def field(body: Any, path: str) -> Any:
    """A field by its name, or by names and list positions joined with dots. `*` is every item."""
    if isinstance(body, dict) and path in body:
        return body[path]
    part, more, rest = path.partition(".")
    if isinstance(body, list) and part == "*":
        return [field(item, rest) for item in body] if more else body
    if isinstance(body, list):
        body = body[int(part)] if part.isdecimal() and int(part) < len(body) else None
    else:
        body = body.get(part) if isinstance(body, dict) else None
    return field(body, rest) if more else body


def _stated_units(body: Any, path: str) -> list[str]:
    """By the field's own name, as in `temperature_F`, then beside it, and then further out."""
    parts = path.split(".")
    found = [
        field(body, ".".join([*parts[:depth], name]))
        for depth in reversed(range(len(parts)))
        for name in UNIT_FIELDS
    ]
    own = ["degF"] if _FAHRENHEIT_FIELD.search(path) else []
    return own + [text for text in found if isinstance(text, str)]


def _number(value: Any, kind: Kind) -> tuple[float, str]:
    """The number, and the words after it."""
    text = ""
    if isinstance(value, str):
        found = _TEXT.fullmatch(value)
        # A gauge's 1,234 may as well be over a thousand.
        if found is None or (is_gauge(kind) and re.fullmatch(r"\D?[1-9]\d?\d?,\d{3}", found[1])):
            return math.nan, ""
        value, text = found[1].replace(",", ".").replace("−", "-"), found[2]
    try:
        return math.nan if isinstance(value, bool) else float(value), text
    except (TypeError, ValueError, OverflowError):
        return math.nan, ""
