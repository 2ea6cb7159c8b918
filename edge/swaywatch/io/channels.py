"""The `channels:` entries of a source, and how they turn its raw columns into channels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, cast

import numpy as np
from msgspec import Meta, Struct

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.protocol.fields import Direction
from swaywatch.quantities import QUANTITIES
from swaywatch.signals import Channel, Kind, Position

CONSTANT = "constant, like an id or a status"

MAX_CHANNELS = 256
MAX_NAME_LENGTH = 64
# A DS18B20 holds 85 °C until its first conversion, and Arduino's library gives -127 for no answer.
NO_READING_C = (85.0, -127.0)
STATE_THE_UNIT = 'State it with --unit or `unit`: "g", "m/s^2", or a count\'s size, as "3.9 ug".'


class ChannelEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """One entry under `channels:`. With no `input`, it reads that of its name or position."""

    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    input: Annotated[int, Meta(ge=0)] | str | None = None
    floor: Annotated[int, Meta(ge=-20, le=300)] | None = None
    direction: Literal["x", "y", "z", "+x", "+y", "+z", "-x", "-y", "-z"] | None = None
    kind: Kind | None = None
    unit: str | None = None
    position_m: Position | None = None


@dataclass(frozen=True, slots=True)
class Input:
    """A raw column that a device or file offers.

    Its values times `scale` are in `unit`, or in SI when nothing says otherwise. With no `kind`
    it measures nothing that the node knows. Unless it is a `default`, an entry must ask for it.
    `heading` is a second name, such as a table's whole header cell. A `clock` is never a channel.
    A `unit` that is none of its kind's, such as `counts`, is not known. `why` tells a user why it
    is left out, or else how its unit is known.
    """

    name: str
    kind: Kind | None = "acceleration"
    unit: str | None = None
    direction: Direction | None = None
    scale: float = 1.0
    default: bool = True
    heading: str = ""
    clock: bool = False
    why: str = ""


@dataclass(frozen=True, slots=True)
class ChannelMap:
    """Channel `i` is raw column `columns[i]`, times `scales[i]`, plus `offsets[i]`.

    `units` names the unit of each. Where it is not known, it is None, and the scale is 1.
    """

    channels: tuple[Channel, ...]
    columns: tuple[int, ...]
    scales: np.ndarray
    offsets: np.ndarray
    units: tuple[str | None, ...]

    def apply(self, raw: np.ndarray) -> np.ndarray:
        """Samples by inputs become samples by channels, in SI units and with signs put right."""
        return np.ascontiguousarray(self.convert(raw[:, self.columns]))

    def convert(self, chosen: np.ndarray, dtype: type[np.floating] | None = None) -> np.ndarray:
        """As `apply`, for samples that hold `columns` alone. They are never changed in place.

        A thermometer's codes for "no reading" become NaN.
        """
        dtype = dtype or (np.float32 if chosen.dtype == np.float32 else np.float64)
        samples = np.asarray(chosen, dtype)
        if (self.scales != 1).any():
            samples = samples * self.scales.astype(dtype)
        if self.offsets.any():
            samples = samples + self.offsets.astype(dtype)
        for column, channel in enumerate(self.channels):
            if channel.kind == "temperature":
                codes = (np.abs(samples[:, column, None] - NO_READING_C) < 0.005).any(axis=1)
                if codes.any():
                    samples = samples.copy()
                    samples[codes, column] = np.nan
        return samples


def select_channels(
    entries: Sequence[ChannelEntry] | None,
    inputs: Sequence[Input],
    place: str,
    unit: str | None = None,
    allow_unknown: bool = False,
) -> ChannelMap:
    """Match a source's `channels:` entries to the raw `inputs` that its device offers.

    `place` starts error messages, and `unit` serves inputs that state none. The result has the
    `channels`, and `apply(raw)` turns raw (samples, inputs) into SI (samples, channels).
    Acceleration in an unknown unit is refused, or with `allow_unknown` only where it has a floor.
    """
    if unit is not None and unit != units.UNKNOWN:
        _unit(unit, None, f"{place}: unit")
    if entries is None:
        usable = [number for number, raw in enumerate(inputs) if raw.default and raw.kind]
        entries = [ChannelEntry(input=number) for number in usable]
        if not entries:
            raise InputError(
                f"{place}: found no acceleration among {_listing(inputs)}. If a column is "
                "acceleration, put a unit such as (m/s^2) in its heading, or choose it with "
                "--channel or under `channels`."
            )
    if not 1 <= len(entries) <= MAX_CHANNELS:
        raise InputError(
            f"{place}: {len(entries)} channels, but a source has 1 to {MAX_CHANNELS}. "
            "List the ones to use under `channels`."
        )

    channels, columns, scales, offsets, names = [], [], [], [], []
    for position, entry in enumerate(entries):
        here = f"{place}: channels[{position}]"
        column = _find(entry, position, inputs, here)
        raw = inputs[column]
        kind, named = _kind_and_unit(entry, raw, unit, here)
        # A floor brings drift and its alarm, which must not rest on an unknown scale.
        modes_only = entry.floor is None or units.UNKNOWN in (entry.unit, unit)
        if named is None and not (allow_unknown and modes_only):
            raise unknown_unit(here, raw.name)
        chosen = units.Unit(kind, 1.0) if named is None else _unit(named, kind, here)
        names.append(named)
        if kind == "acceleration":
            direction = cast(Direction, entry.direction[-1]) if entry.direction else raw.direction
            sign = -1.0 if entry.direction and entry.direction[0] == "-" else 1.0
        else:
            direction, sign = None, 1.0
        name = entry.name or raw.name[:MAX_NAME_LENGTH]
        channels.append(Channel(name, kind, entry.floor, direction, entry.position_m))
        columns.append(column)
        scales.append(sign * raw.scale * chosen.scale)
        offsets.append(chosen.offset)

    for name, count in Counter(channel.name for channel in channels).items():
        if count > 1:
            raise InputError(f"{place}: two channels are named {name!r}. Give each its own name.")
    for column, count in Counter(columns).items():
        if count > 1:
            raise InputError(
                f"{place}: two channels read input {column} ({inputs[column].name!r}). "
                "Give each its own input."
            )
    return ChannelMap(
        tuple(channels), tuple(columns), np.array(scales), np.array(offsets), tuple(names)
    )


def unknown_unit(place: str, name: str) -> InputError:
    return InputError(
        f"{place}: the unit of {name!r} is not known, and peaks, drift and grades need it. "
        f"{STATE_THE_UNIT}"
    )


def _find(entry: ChannelEntry, position: int, inputs: Sequence[Input], place: str) -> int:
    if isinstance(entry.input, int):
        found = [entry.input] if entry.input < len(inputs) else []
    else:
        found = _named(entry.input or entry.name or "", inputs)
        if not found and entry.input is None:
            measured = [number for number, raw in enumerate(inputs) if raw.kind]
            found = measured[position : position + 1]
            # It may be a dead sensor, whose floor must not pass to the next one.
            if steady := [
                raw.name for raw in inputs[: min(found, default=0)] if raw.why == CONSTANT
            ]:
                raise InputError(
                    f"{place}: {steady[0]!r} never changes, so it may or may not count as a "
                    f"channel. Set `input` to a number or name of {_listing(inputs)}."
                )
    wanted = entry.name if entry.input is None else entry.input
    if len(found) != 1:
        problem = "more than one input is called" if found else "there is no input"
        raise InputError(
            f"{place}: {problem} {wanted!r}. Set `input` to a number or name of {_listing(inputs)}."
        )
    if inputs[found[0]].clock:
        raise InputError(
            f"{place}: input {wanted!r} is the time. Columns count from 0, with the time among "
            f"them: {_listing(inputs)}."
        )
    return found[0]


def _named(wanted: str, inputs: Sequence[Input]) -> list[int]:
    exact = [number for number, raw in enumerate(inputs) if wanted == raw.name]
    return exact or [
        number
        for number, raw in enumerate(inputs)
        if wanted and fold(wanted) in (fold(raw.name), fold(raw.heading))
    ]


def fold(name: str) -> str:
    """A name without the differences of case and spacing that retyping brings."""
    return "".join(name.casefold().split())


def _kind_and_unit(
    entry: ChannelEntry, raw: Input, source_unit: str | None, place: str
) -> tuple[Kind, str | None]:
    """The entry's unit comes first, then the input's, then the source's. None is unknown."""
    stated, general = units.parse(raw.unit or ""), units.parse(source_unit or "")
    if entry.unit == units.UNKNOWN:
        return "acceleration", raw.unit if stated and stated.kind == "acceleration" else None
    if entry.unit is not None:
        unit = _unit(entry.unit, entry.kind, f"{place}.unit")
        kind = entry.kind or (raw.kind if raw.kind and _suits(unit, raw.kind) else unit.kind)
        return kind, entry.unit
    kind = entry.kind or raw.kind or "acceleration"
    if stated is not None and _suits(stated, kind):
        return kind, raw.unit
    if stated is None and general is not None:
        if _suits(general, kind):
            return kind, source_unit
        if entry.kind is None and kind == "acceleration":
            return general.kind, source_unit
    unsaid = raw.unit is None or (raw.unit == units.UNKNOWN and raw.kind != kind)
    if kind == "acceleration" and stated is None and (unsaid or raw.kind == kind):
        si = raw.unit is None and source_unit != units.UNKNOWN
        return kind, QUANTITIES[kind].si_unit if si else None
    if not unsaid:
        raise InputError(
            f"{place}: {raw.name!r} is in {raw.unit!r}, which is no unit of {kind}. Choose another "
            f"input, or set the channel's `kind` or `unit` ({QUANTITIES[kind].examples}, with a "
            "factor in front if needed)."
        )
    return kind, QUANTITIES[kind].si_unit


def _suits(unit: units.Unit, kind: Kind) -> bool:
    return unit.kind == kind.removeprefix("chip_")


def _unit(text: str, kind: Kind | None, place: str) -> units.Unit:
    unit = units.parse(text)
    if unit is None or (kind is not None and not _suits(unit, kind)):
        kind = kind or "acceleration"
        examples = QUANTITIES[kind].examples
        raise InputError(f"{place}: {text!r} is no unit of {kind}. Use {examples}.")
    return unit


def _listing(inputs: Sequence[Input], most: int = 24) -> str:
    shown = [
        f"{number} {raw.name!r}" + (f" ({raw.why})" if raw.why and not raw.kind else "")
        for number, raw in enumerate(inputs[:most])
    ]
    return ", ".join(shown) + (", ..." if len(inputs) > most else "")
