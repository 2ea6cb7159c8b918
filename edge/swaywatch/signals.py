"""The values that travel from a sensor to the diagnosis, in SI units."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct

from swaywatch.protocol.fields import Direction, Fault
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch.quantities import GRAVITY_M_S2 as GRAVITY_M_S2
from swaywatch.quantities import Kind as Kind

WINDOW_S = STATE_INTERVAL_S
LEAST_GOOD_SHARE = 1 / 3
SHORTEST_GOOD_S = 15.0

Offset = Annotated[float, Meta(ge=-1000, le=1000)]
Position = tuple[Offset, Offset]
Span = tuple[float, float]


def utc(time_s: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time_s)


class Channel(Struct, frozen=True):
    """One measured quantity. Its samples already point along the positive `direction`.

    `position_m` is its place in plan, x and y from the floor's centre. That is no part of its
    identity, so stating it later leaves the channel's baseline and models valid.
    """

    name: str
    kind: Kind = "acceleration"
    floor: int | None = None
    direction: Direction | None = None
    position_m: Position | None = None

    def _identity(self) -> tuple[object, ...]:
        return self.name, self.kind, self.floor, self.direction

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Channel) and self._identity() == other._identity()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, slots=True)
class Block:
    """Evenly spaced samples by channels: m/s², degrees Celsius or strain (a plain ratio).

    `start_s` is the first sample's time, in seconds since 1970 UTC.
    """

    channels: tuple[Channel, ...]
    start_s: float
    rate_hz: float
    samples: np.ndarray

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / self.rate_hz

    @property
    def times_s(self) -> np.ndarray:
        return self.start_s + np.arange(len(self.samples)) / self.rate_hz

    def since(self, start_s: float) -> Self:
        return self.between(start_s, math.inf)

    def between(self, start_s: float, end_s: float) -> Self:
        if start_s <= self.start_s and self.end_s <= end_s:
            return self
        ends_s = (min(max(one, self.start_s), self.end_s) for one in (start_s, end_s))
        first, last = (math.ceil((one - self.start_s) * self.rate_hz - 1e-3) for one in ends_s)
        first_s = self.start_s + first / self.rate_hz
        return replace(self, start_s=first_s, samples=self.samples[first:last])


@dataclass(frozen=True, slots=True)
class TimedBlock(Block):
    """A live sensor's block, in the node's time, which is measured and so jitters.

    It `continues` the block before when no sample was lost between them.
    """

    continues: bool | None = None
    timing_error_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Window:
    """One minute of every channel.

    `samples` is float32, samples by acceleration `channels`, and always finite. A column that
    `faults` names holds nothing of use. Slow channels arrive as one value each: for each kind
    of gauge, `readings` maps a channel's name to its mean, or to None when it had no new reading.
    `spoiled` lists the spans, in seconds from its start, that hold shaking or a long gap.
    """

    end_s: float
    rate_hz: float
    channels: tuple[Channel, ...]
    samples: np.ndarray
    faults: tuple[Fault, ...] = ()
    temperature_c: float | None = None
    readings: dict[Kind, dict[str, float | None]] = field(default_factory=dict)
    shaking: bool = False
    clock_ok: bool = True
    short_s: float | None = None  # the length of a whole recording that is under a minute
    spoiled: tuple[Span, ...] = ()

    @property
    def good_spans(self) -> list[Span]:
        """What lies between the spoiled spans. Shaking of unknown extent spoils it all."""
        spans, start_s = [], WINDOW_S if self.shaking and not self.spoiled else 0.0
        for first_s, last_s in (*sorted(self.spoiled), (WINDOW_S, WINDOW_S)):
            if first_s - start_s >= SHORTEST_GOOD_S:
                spans.append((start_s, first_s))
            start_s = max(start_s, last_s)
        return spans

    @property
    def good_share(self) -> float:
        return sum(last_s - first_s for first_s, last_s in self.good_spans) / WINDOW_S

    @property
    def usable(self) -> bool:
        """Whether it has enough calm motion for a spectrum."""
        return bool(self.valid_columns) and self.good_share >= LEAST_GOOD_SHARE

    @property
    def strain(self) -> dict[str, float | None]:
        return self.readings.get("strain", {})

    @property
    def valid_columns(self) -> list[int]:
        faulty = {fault.channel for fault in self.faults}
        return [i for i, channel in enumerate(self.channels) if channel.name not in faulty]
