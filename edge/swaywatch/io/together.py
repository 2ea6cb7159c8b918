"""Put readers that each have their own clock side by side, on the fastest one's grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee

import numpy as np

from swaywatch.io.reader import MIN_VIBRATION_RATE_HZ, Chunk, Reader, chunk_rows
from swaywatch.io.traces import Runs, align

# Samples on each side that band-limited interpolation uses. A straight line between two would
# damp the higher modes, and leave images of the lower ones to be taken for modes.
REACH = 8
ON_GRID = 0.01


def side_by_side(readers: Sequence[Reader]) -> Reader:
    return readers[0] if len(readers) == 1 else SideBySide(readers)


class SideBySide:
    def __init__(self, readers: Sequence[Reader]) -> None:
        self.name, self._readers = readers[0].name, readers
        self.rate_hz = max(one.rate_hz for one in readers)
        self._owners = [(n, c) for n, one in enumerate(readers) for c in range(len(one.inputs))]
        inputs = [raw for one in readers for raw in one.inputs]
        names = [raw.name for raw in inputs if raw.kind]
        self.inputs = tuple(
            replace(raw, name=f"{raw.name} {n}") if raw.kind and names.count(raw.name) > 1 else raw
            for n, raw in enumerate(inputs)
        )
        dated = all(one.start_s is not None for one in readers)
        undated = all(one.start_s is None for one in readers)
        starts_s = [
            (one.start_s if dated else getattr(one, "clock_s", None) if undated else 0.0) or 0.0
            for one in readers
        ]
        self._late_s = [start_s - min(starts_s) for start_s in starts_s]
        self.start_s = min(starts_s) if dated else None
        notes = [note for one in readers for note in getattr(one, "notes", ())]
        notes += [
            f"{raw.name!r} was sampled at {one.rate_hz:.6g} Hz."
            for one in readers
            for raw in one.inputs
            if raw.kind and abs(one.rate_hz / self.rate_hz - 1) > 1e-3
        ]
        self.notes = tuple(dict.fromkeys(notes))

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        done = [0.0]
        runs: dict[int, Runs] = {}
        for number, reader in enumerate(self._readers):
            if wanted := [n for n in dict.fromkeys(columns) if self._owners[n][0] == number]:
                chunks = reader.chunks([self._owners[n][1] for n in wanted])
                placed = self._placed(chunks, self._late_s[number], done)
                for place, copy in enumerate(tee(placed, len(wanted))):
                    runs[wanted[place]] = _column(copy, place)
        for chunk in align([runs[column] for column in columns], self.rate_hz, 1.0):
            yield replace(chunk, done=done[0])

    def _placed(self, chunks: Iterator[Chunk], late_s: float, done: list[float]) -> Runs:
        """Runs of samples by columns that lie on the grid. Positions are in its rows."""
        rows, samples, next_row = np.empty(0), np.empty((0, 0)), 0
        for chunk in chunks:
            done[0], step = max(done[0], chunk.done), self.rate_hz / chunk.rate_hz
            new = (chunk.offset_s + late_s) * self.rate_hz + step * np.arange(len(chunk.samples))
            if chunk.rate_hz < MIN_VIBRATION_RATE_HZ:  # a slow reading stays one reading
                for row, sample in zip(new, chunk.samples, strict=True):
                    yield round(row) / self.rate_hz, sample[None]
            elif len(new):
                if len(rows) and new[0] - rows[-1] < 1.5 * step:
                    rows, samples = np.r_[rows, new], np.vstack((samples, chunk.samples))
                else:
                    yield from self._between(rows, samples, next_row, len(rows))
                    rows, samples, next_row = new, chunk.samples, round(new[0])
                if len(rows) > 2 * REACH:
                    yield from self._between(rows, samples, next_row, len(rows) - REACH)
                    next_row = round(rows[-REACH - 1]) + 1
                    rows, samples = rows[-2 * REACH - 1 :], samples[-2 * REACH - 1 :]
        yield from self._between(rows, samples, next_row, len(rows))

    def _between(self, rows: np.ndarray, samples: np.ndarray, first: int, count: int) -> Runs:
        """The grid's rows from `first`, as far as `count` of the samples reach."""
        end, size = round(rows[count - 1]) + 1 if count else first, chunk_rows(samples.shape[1])
        for start in range(first, end, size):
            grid = np.arange(start, min(start + size, end))
            at = np.interp(grid, rows, np.arange(len(rows)))
            yield start / self.rate_hz, _interpolated(samples, at)


def _column(runs: Runs, column: int) -> Runs:
    return ((start_s, samples[:, column]) for start_s, samples in runs)


def _interpolated(samples: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The samples at fractional rows, by a sinc under a cos⁴ window."""
    nearest = np.rint(at).astype(int)
    if np.abs(at - nearest).max() < ON_GRID:
        return np.asarray(samples[nearest])
    taps = np.floor(at).astype(int)[:, None] + np.arange(1 - REACH, REACH + 1)
    away = at[:, None] - taps
    weights = np.sinc(away) * np.cos(away * math.pi / (2 * REACH)) ** 4
    weights /= weights.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.einsum("rt,rtc->rc", weights, samples.take(taps, 0, mode="clip")))
