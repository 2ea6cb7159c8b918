"""Cut a source's blocks into finite stretches of acceleration, noting what was wrong with them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from swaywatch.signals import Block, Channel

SAMPLES_A_CYCLE = 2.5
EXCERPT_VALUES = 2**18
BRIDGED_S = 10.0
SHORTEST_S = 0.5
FEWEST_SAMPLES = 64
LARGEST_M_S2 = 1e15


@dataclass(frozen=True, slots=True)
class SurveySegment:
    """`samples` are channels by time, so that each channel is together in memory."""

    samples: np.ndarray
    rate_hz: float

    @property
    def seconds(self) -> float:
        return int(self.samples.shape[1]) / self.rate_hz


class Segmenter:
    """Missing values and short gaps are bridged by straight lines, which add no frequency.

    Samples that are far faster than `highest_hz` needs are resampled.
    """

    def __init__(self, channels: tuple[Channel, ...], longest_s: float, highest_hz: float) -> None:
        self._enough_hz = SAMPLES_A_CYCLE * highest_hz
        kinds = np.array([channel.kind for channel in channels])
        self._columns = np.flatnonzero(kinds == "acceleration")
        self._air = np.flatnonzero(kinds == "temperature")
        self.longest_s = longest_s
        self.missing = np.zeros(len(self._columns), int)
        self.flat_s = np.zeros(len(self._columns))
        self.gaps = 0
        self.seconds = 0.0
        self.start_s: float | None = None
        self._air_sum = self._air_count = 0.0
        self._held: list[SurveySegment] = []
        self._held_s = 0.0
        self._raw: list[np.ndarray] = []
        self._raw_room, self._raw_hz = EXCERPT_VALUES, 0.0
        self._resampler: soxr.ResampleStream | None = None

    @property
    def temperature_c(self) -> float | None:
        return self._air_sum / self._air_count if self._air_count else None

    def rate_after(self, rate_hz: float) -> float:
        return self._enough_hz if rate_hz > 1.3 * self._enough_hz else rate_hz

    def excerpt(self) -> SurveySegment | None:
        """The first samples as they were, if they have been resampled."""
        if not self._raw:
            return None
        return SurveySegment(np.concatenate(self._raw).T.copy(), self._raw_hz)

    def segments(self, blocks: Iterable[Block]) -> Iterator[SurveySegment]:
        before: Block | None = None
        for block in blocks:
            self._tally(block)
            samples = self._finite(block.samples[:, self._columns], before)
            if before is not None:
                gap_s = block.start_s - before.end_s
                lost = round(gap_s * block.rate_hz)
                self.gaps += lost > 0
                if gap_s > BRIDGED_S or abs(block.rate_hz / before.rate_hz - 1) > 0.01:
                    yield from self._flush()
                elif lost > 0:
                    bridge = np.linspace(before.samples[-1], samples[0], lost + 2)[1:-1]
                    self._hold(bridge.astype(np.float32), block.rate_hz)
            self._hold(samples, block.rate_hz)
            before = Block((), block.start_s, block.rate_hz, samples)
            while self._held_s >= 2 * self.longest_s:
                whole = self._joined()
                count = int(self.longest_s * whole.rate_hz)
                self._held = [SurveySegment(whole.samples[:, count:], whole.rate_hz)]
                self._held_s = self._held[0].seconds
                yield self._checked(whole.samples[:, :count], whole.rate_hz)
        yield from self._flush()

    def _tally(self, block: Block) -> None:
        self.start_s = block.start_s if self.start_s is None else self.start_s
        self.seconds += block.end_s - block.start_s
        air = block.samples[:, self._air]
        air = air[np.abs(air) < 100]
        self._air_sum += float(air.sum(dtype=np.float64))
        self._air_count += len(air)

    def _finite(self, samples: np.ndarray, before: Block | None) -> np.ndarray:
        if samples.min() > -LARGEST_M_S2 and samples.max() < LARGEST_M_S2:
            return samples
        good = np.abs(samples) < LARGEST_M_S2
        self.missing += (~good).sum(axis=0)
        rows = np.arange(len(samples))
        for column in np.flatnonzero(~good.all(axis=0)):
            known = good[:, column]
            if known.any():
                samples[:, column] = np.interp(rows, rows[known], samples[known, column])
            else:
                samples[:, column] = 0.0 if before is None else before.samples[-1, column]
        return samples

    def _hold(self, samples: np.ndarray, rate_hz: float) -> None:
        if self._resampler is None and self.rate_after(rate_hz) < rate_hz:
            self._resampler = soxr.ResampleStream(rate_hz, self._enough_hz, samples.shape[1])
            self._level, self._resampled_hz = samples[0].copy(), rate_hz
        if self._resampler is not None:
            if self._raw_room >= samples.shape[1]:
                self._raw.append(samples[: self._raw_room // samples.shape[1]].copy())
                self._raw_room, self._raw_hz = self._raw_room - self._raw[-1].size, rate_hz
            # Without its level a dead channel stays exactly flat, and gravity does not ring.
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples - self._level))
            rate_hz *= self._enough_hz / self._resampled_hz
        self._held.append(SurveySegment(samples.T, rate_hz))
        self._held_s += len(samples) / rate_hz

    def _joined(self) -> SurveySegment:
        count = sum(one.samples.shape[1] for one in self._held)
        samples = np.empty((len(self._columns), count), np.float32)
        np.concatenate([one.samples for one in self._held], axis=1, out=samples)
        return SurveySegment(samples, count / self._held_s)

    def _checked(self, samples: np.ndarray, rate_hz: float) -> SurveySegment:
        """Count the seconds in which a channel does not change at all."""
        starts = np.arange(0, samples.shape[1] - 1, max(round(rate_hz), 8))
        changes = np.logical_or.reduceat(samples[:, 1:] != samples[:, :-1], starts, axis=1)
        self.flat_s += (1 - changes.mean(axis=1)) * samples.shape[1] / rate_hz
        return SurveySegment(samples, rate_hz)

    def _flush(self) -> Iterator[SurveySegment]:
        if self._resampler is not None:
            nothing = np.empty((0, len(self._columns)), np.float32)
            rest, rate_hz = (
                self._resampler.resample_chunk(nothing, last=True),
                self._held[-1].rate_hz,
            )
            self._resampler, self._raw_room = None, 0
            self._hold(rest, rate_hz)
        if (
            self._held_s >= SHORTEST_S
            and (whole := self._joined()).samples[0].size >= FEWEST_SAMPLES
        ):
            count = math.ceil(self._held_s / self.longest_s - 1e-6)
            for part in np.array_split(whole.samples, count, axis=1):
                yield self._checked(part, whole.rate_hz)
        self._held, self._held_s = [], 0.0
