"""Turns a microcontroller's JSON messages, with a list of samples for each channel, into blocks."""

from collections import deque
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.calibration import impossible_size
from swaywatch.io.channels import ChannelEntry
from swaywatch.sources.base import RemoteBlock
from swaywatch.sources.counting import Drops, Tally
from swaywatch.sources.readings import Fields, decode, field

CounterUnit = Literal["samples", "messages", "s", "ms"]

MAX_BLOCK_S = 10.0
LONGEST_LOSS_S = 600.0
REMEMBERED = 64
WRAPS = (2**8, 2**16, 2**32)


class JsonBlocks:
    """Only the `counter` tells a lost block from a late one, and a hidden loss fakes a drift."""

    def __init__(
        self,
        entries: Sequence[ChannelEntry],
        rate_hz: float,
        counter: tuple[str, CounterUnit],
        place: str,
        drops: Drops,
    ) -> None:
        self._fields = Fields(entries, "acceleration", place)
        self.channels = self._fields.mapping.channels
        self.devices = (self.channels,)
        self.rate_hz = rate_hz
        self.problems: tuple[str, ...] = ()
        self._moves = [channel.kind == "acceleration" for channel in self.channels]
        for number, entry in enumerate(entries):
            if self._moves[number] and not units.parse(entry.unit or ""):
                raise InputError(
                    f"{place}: channels[{number}] needs its `unit`, such as g, or `3.9 ug` for "
                    "counts of that size."
                )
        (self._counter, self._counter_unit), self._drops = counter, drops
        self._tally = Tally(self.channels, rate_hz)
        self._seen: deque[int] = deque(maxlen=REMEMBERED)
        self._last: tuple[float, int] | None = None  # its counter and its samples
        self._missed = 0

    def block(self, payload: bytes, arrived_s: float) -> RemoteBlock | None:
        if hash(payload) in self._seen:  # QoS 1 may deliver twice
            return None
        body = decode(payload)
        try:
            samples = self._samples(body)
            count = _checked(field(body, self._counter), float, f"the counter {self._counter!r}")
        except ValueError as error:
            self._drops.count(str(error))
            return None
        self._seen.append(hash(payload))
        if (lost := self._lost(count)) is None:
            self._tally.lose()
        elif lost:
            self._tally.skip(lost)
            self._missed += 1
            self._drops.count("lost on the way")
        self._last = count, len(samples)
        block = self._tally.block(samples)
        timing = block.start_s, block.rate_hz
        return RemoteBlock(
            self.channels, *timing, samples, device="json", seen_s=arrived_s, missed=self._missed
        )

    def _samples(self, body: Any) -> np.ndarray:
        """A slow channel may have one reading for the whole block, or none."""
        columns = []
        for column, path in enumerate(self._fields.paths):
            value = field(body, path)
            if isinstance(value, list) or self._moves[column]:
                columns.append(_checked(value, list[float | None], f"a list in {path!r}"))
            else:
                columns.append(self._fields.reading(body, column, value))
        lengths = {len(column) for column in columns if isinstance(column, list)}
        if len(lengths) != 1 or not 0 < max(lengths) <= MAX_BLOCK_S * self.rate_hz:
            raise ValueError(f"without lists of one length, of up to {MAX_BLOCK_S:g} s")
        raw = np.column_stack(np.broadcast_arrays(*(np.array(one, float) for one in columns)))
        with np.errstate(over="ignore"):
            samples = self._fields.mapping.convert(raw)
        if impossible_size(samples[:, self._moves], steady=self._last is None):
            raise ValueError("too large for their `unit`")
        return samples

    def _lost(self, count: float) -> int | None:
        """The samples lost before this block. None if the sender has begun anew."""
        if self._last is None:
            return 0
        before, rows = self._last
        seconds = rows / self.rate_hz
        step = {"samples": rows, "messages": 1, "s": seconds, "ms": 1000 * seconds}[
            self._counter_unit
        ]
        advance = count - before
        if advance < 0 and count < step:
            advance = next((advance + w for w in WRAPS if abs(advance + w - step) < step / 2), -1)
        if not 0 < advance / step * seconds < LONGEST_LOSS_S:
            return None
        # Times jitter, but whole messages are lost.
        exact = self._counter_unit == "samples"
        lost = round(advance) - rows if exact else (round(advance / step) - 1) * rows
        if lost < 0:
            self._drops.count("whose counter does not fit `counter_unit`")
        return lost if lost >= 0 else None


def _checked(value: Any, kind: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise ValueError(f"without {what}") from None
