"""`swaywatch info`: what was read from a recording, and what was left out."""

from datetime import datetime

import numpy as np
from msgspec import Struct

from swaywatch.io.recording import Recording
from swaywatch.quantities import Kind
from swaywatch.signals import utc


class ChannelInfo(Struct, frozen=True):
    """`peak_m_s2` is taken about the mean. It and the `unit` are None where that is not known."""

    name: str
    unit: str | None
    peak_m_s2: float | None
    missing: int
    why: str


class ReadingInfo(Struct, frozen=True):
    """A slow channel. Its `mean` is in °C or plain strain."""

    name: str
    kind: Kind
    unit: str | None
    mean: float | None


class LeftOut(Struct, frozen=True):
    name: str
    why: str


class RecordingInfo(Struct, frozen=True):
    """`channels` are the acceleration. `seconds` counts the samples, and not the `gaps`."""

    name: str
    rate_hz: float
    seconds: float
    start: datetime | None
    gaps: int
    channels: list[ChannelInfo]
    readings: list[ReadingInfo]
    left_out: list[LeftOut]
    notes: list[str]


def info(recording: Recording) -> RecordingInfo:
    """Reads the whole recording, in bounded memory."""
    width = len(recording.channels)
    total, count = np.zeros(width), np.zeros(width, int)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    rows, seconds, gaps, end_s = 0, 0.0, 0, None
    for block in recording.blocks():
        there = np.isfinite(block.samples)
        total += block.samples.sum(axis=0, dtype=np.float64, where=there)
        low = np.minimum(low, block.samples.min(axis=0, initial=np.inf, where=there))
        high = np.maximum(high, block.samples.max(axis=0, initial=-np.inf, where=there))
        count += there.sum(axis=0)
        rows, seconds = rows + len(there), seconds + len(there) / block.rate_hz
        gaps += end_s is not None and block.start_s - end_s > 0.5 / block.rate_hz
        end_s = block.end_s

    channels, readings = [], []
    for n, (channel, unit) in enumerate(zip(recording.channels, recording.units, strict=True)):
        mean = float(total[n] / count[n]) if count[n] else None
        if channel.kind != "acceleration":
            readings.append(ReadingInfo(channel.name, channel.kind, unit, mean))
            continue
        peak = None if mean is None or not unit else float(max(high[n] - mean, mean - low[n]))
        why = _why(recording, n)
        channels.append(ChannelInfo(channel.name, unit, peak, rows - int(count[n]), why))
    left_out = {
        raw.name: "not chosen" if raw.kind and raw.default else raw.why or "no acceleration"
        for column, raw in enumerate(recording.inputs)
        if column not in recording.columns and not raw.clock and (raw.heading or raw.why != "empty")
    }
    start_s = recording.start_s
    return RecordingInfo(
        recording.name, recording.rate_hz, round(seconds, 6),
        utc(start_s) if start_s is not None and abs(start_s) < 1e10 else None, int(gaps),
        channels, readings, [LeftOut(*one) for one in left_out.items()],
        [*map(str, recording.notes)] + [recording.unknown_unit] * bool(recording.unknown),
    )  # fmt: skip


def _why(recording: Recording, channel: int) -> str:
    """How a channel's unit is known, or why it is not."""
    raw, unit = recording.inputs[recording.columns[channel]], recording.units[channel]
    own = raw.why if raw.kind and raw.default else ""
    if unit is None:
        said = raw.unit not in (None, "unknown")
        return own or (f"in {raw.unit}, with no calibration" if said else "no unit is stated")
    if unit == raw.unit:
        return own or "stated by the file"
    given = [recording.options.unit, *(entry.unit for entry in recording.options.channels or ())]
    return "stated by you" if unit in given else "the format's usual unit"
