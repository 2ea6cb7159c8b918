"""The history of a node: one point a window, merged into hours and days as it ages."""

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import get_args

import numpy as np
from msgspec import Struct, structs

from swaywatch.protocol.earthquake import Grade
from swaywatch.protocol.fields import Damage, Placard, State
from swaywatch.protocol.messages import StateMessage

MAX_MODES = 12
MAX_TEXT = 500
MAX_STOREY = 1000
_PRECEDENCE = {state: index for index, state in enumerate(get_args(State))}

# A mode's measured frequency and its baseline.
Frequency = tuple[float | None, float | None]


class HistoryPoint(Struct, frozen=True, array_like=True, gc=False, forbid_unknown_fields=True):
    """`windows` of one node, the last of which ended at `time_s`.

    `modes` holds float32 pairs of frequency (NaN if not seen) and baseline, in hertz. A point
    is stored as a list, so fields are only ever added at the end.
    """

    time_s: float
    stream: str
    seq: int
    windows: int
    state: State
    score: float | None
    temperature_c: float | None
    modes: bytes
    faults: tuple[tuple[str, str], ...]
    damage: str | None
    opinions: dict[str, str]
    reason: str
    grade: Grade | None = None
    placard: Placard | None = None
    storey: int | None = None
    stiffness_loss: float | None = None

    @property
    def frequencies(self) -> list[Frequency]:
        values = [value if math.isfinite(value) else None for value in array("f", self.modes)]
        return list(zip(values[::2], values[1::2], strict=True))


def point_of(message: StateMessage) -> HistoryPoint:
    modes, damage = array("f"), message.damage or Damage()
    storey = damage.storey if 0 < (damage.storey or 0) <= MAX_STOREY else None
    for mode in message.modes[:MAX_MODES]:
        modes.append(math.nan if mode.frequency_hz is None else mode.frequency_hz)
        modes.append(mode.baseline_hz)
    return HistoryPoint(
        message.time.timestamp(),
        message.stream,
        message.seq,
        1,
        message.state,
        message.score,
        message.temperature_c,
        modes.tobytes(),
        tuple([(fault.channel, fault.fault) for fault in message.quality.faults]),
        damage.label,
        message.opinions,
        "" if message.state == "normal" else message.reason[:MAX_TEXT],
        message.earthquake.grade if message.earthquake else None,
        message.inspection.placard if message.inspection else None,
        storey,
        damage.stiffness_loss,
    )


def thinned(points: Iterable[HistoryPoint], span_s: float) -> list[HistoryPoint]:
    """One point for each `span_s`, from points in order of time."""
    groups = groupby(points, key=lambda point: point.time_s // span_s)
    return [merged(list(group)) for _, group in groups]


def merged(points: Sequence[HistoryPoint]) -> HistoryPoint:
    """The gravest state, the highest score and every fault; mean frequencies and temperature."""
    last = points[-1]
    if len(points) == 1:
        return last
    warm = [(s.temperature_c, s.windows) for s in points if s.temperature_c is not None]
    weight = sum(windows for _, windows in warm)
    return structs.replace(
        min(reversed(points), key=lambda point: _PRECEDENCE[point.state]),
        time_s=last.time_s,
        stream=last.stream,
        seq=last.seq,
        windows=sum(point.windows for point in points),
        score=max((s.score for s in points if s.score is not None), default=None),
        temperature_c=sum(value * (n / weight) for value, n in warm) if warm else None,
        modes=_mean_modes([point for point in points if point.modes]),
        faults=tuple(dict.fromkeys(fault for point in points for fault in point.faults)),
    )


def _mean_modes(points: Sequence[HistoryPoint]) -> bytes:
    if not points:
        return b""
    # After a new baseline the modes may be others: only the latest kind is averaged.
    alike = [point for point in points if len(point.modes) == len(points[-1].modes)]
    values = np.frombuffer(b"".join(s.modes for s in alike), np.float32).reshape(len(alike), -1)
    seen = np.isfinite(values)
    weights = seen * np.array([[point.windows] for point in alike], float)
    with np.errstate(invalid="ignore"):
        means = (np.where(seen, values, 0) * weights).sum(axis=0) / weights.sum(axis=0)
    return bytes(means.astype(np.float32).tobytes())
