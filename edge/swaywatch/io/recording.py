"""A recording: files or an array, read as blocks of samples in SI units."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import files, units
from swaywatch.io.calibration import WEIGHTLESS
from swaywatch.io.channels import (
    STATE_THE_UNIT,
    ChannelEntry,
    ChannelMap,
    Input,
    fold,
)
from swaywatch.io.checked import CheckedFile, ReadOptions
from swaywatch.io.reader import (
    MIN_VIBRATION_RATE_HZ,
    Chunk,
    Omission,
    Reader,
)
from swaywatch.io.together import side_by_side
from swaywatch.quantities import QUANTITIES
from swaywatch.signals import WINDOW_S, Block, Channel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

MAX_OVERLAP_S = WINDOW_S
MAX_WARNINGS = 20


class DifferentFiles(InputError):
    """Files that are each a recording, but do not follow each other as one."""


class Recording:
    """Samples in SI units, as `swaywatch.read` gives them. They are read only when asked for.

    Undated files follow each other from time 0. Dated ones keep their times and their gaps.

    Attributes:
        name: For titles and messages.
        channels: One `Channel` for each column of `samples`.
        rate_hz: The sample rate, of the first file if there are several.
        start_s: The first sample's time in seconds since 1970 UTC, or None without dates.
        clock_s: The first sample's time by the file's own clock, dated or not, or None.
        paths: The files; none for an array.
        units: The unit that each channel was recorded in, or None where it is not known.
        unknown: The names of the channels whose unit is not known. Their samples are the file's
            own numbers, which give frequencies, but no peak, drift or grade.
        inputs: Every column of the first file, with `why` it was left out, if it was.
        notes: Sentences on how the files were read, and on those that were left out.
    """

    live = False

    def __init__(
        self, origin: Sequence[Path] | Reader, options: ReadOptions, place: str = "", name: str = ""
    ) -> None:
        self.origin, self.options = origin, options
        self.paths = tuple(origin) if isinstance(origin, Sequence) else ()
        self._parts: list[CheckedFile] = []
        self.notes: list[str] = []
        opened: Iterable[tuple[list[Path], Callable[[], Reader], Reader]]
        if isinstance(origin, Sequence):
            opened = files.open_each(origin, options.hints, self.notes)
        else:
            opened = [([], lambda: origin, origin)]
        for paths, again, reader in opened:
            size = sum(path.stat().st_size for path in paths) or 1
            part = CheckedFile(reader, again, size, options, place)
            inputs, mapping = part.inputs, part.mapping
            if not self._parts:
                self.name: str = name or reader.name
                self.channels: tuple[Channel, ...] = mapping.channels
                self.rate_hz: float = reader.rate_hz
                self.clock_s: float | None = getattr(reader, "clock_s", reader.start_s)
                self.inputs, self.columns, self.units = inputs, mapping.columns, mapping.units
                self.notes += getattr(reader, "notes", ())
                self._explain(reader)
            part.order = self._match(reader, mapping)
            self._parts.append(part)
            self.units = tuple(
                unit if own < 0 or mapping.units[own] else None
                for unit, own in zip(self.units, part.order, strict=True)
            )
        if len(self._parts) == 1:
            self._parts[0].open = lambda: reader
        self.unknown = tuple(
            c.name for c, u in zip(self.channels, self.units, strict=True) if not u
        )
        self._warn()
        if all(part.start_s is not None for part in self._parts):
            self._parts.sort(key=lambda part: part.start_s or 0.0)
        self.start_s = self._parts[0].start_s
        self._origin_s = self._bytes_read = 0.0

    def __repr__(self) -> str:
        names = ", ".join(channel.name for channel in self.channels)
        return f"<Recording {self.name}: {names} at {self.rate_hz:g} Hz>"

    @staticmethod
    def beside(recordings: Sequence["Recording"]) -> "Recording":
        """Recordings of one time as one, at the fastest rate. Undated ones start together.

        Their channels must have different names. Where one has no data, its channels are NaN.
        """
        entries = tuple(
            ChannelEntry(
                one.name, one.name, one.floor, one.direction, one.kind, None, one.position_m
            )
            for recording in recordings
            for one in recording.channels
        )
        reader = side_by_side([RecordingReader(one) for one in recordings])
        return Recording(reader, ReadOptions(unit=units.UNKNOWN, channels=entries))

    @property
    def dated(self) -> bool:
        return self.start_s is not None

    @cached_property
    def samples(self) -> np.ndarray:
        """All the samples, in memory: shape (samples, channels), in m/s², °C or plain strain.

        The `unknown` channels are as the file has them. A missing value is NaN.
        A gap in time has no rows, and shows in `times_s`.
        """
        rows = [block.samples for block in self._read(-math.inf) if len(block.samples)]
        return np.concatenate(rows) if rows else np.empty((0, len(self.channels)))

    @cached_property
    def times_s(self) -> np.ndarray:
        """Each row's time in seconds after the first: shape (samples,)."""
        times = [block.times_s for block in self.blocks()]
        return np.concatenate(times) - times[0][0] if times else np.empty(0)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw each channel against time, into the file `path` or else a pyplot figure."""
        from swaywatch.io.plot import time_histories

        return time_histories(self, path)

    def progress(self) -> float:
        """The share of the files that `blocks` has read, from 0 to 1."""
        return self._bytes_read / sum(part.size for part in self._parts)

    def blocks(self, stop: Event | None = None, resume_s: float | None = None) -> Iterator[Block]:
        """The samples, up to a minute at a time, in bounded memory whatever their length.

        It ends early once `stop` is set, and skips all before the time `resume_s`.
        """
        for whole in self._read(-math.inf if resume_s is None else resume_s):
            for block in split(whole, WINDOW_S):
                if stop and stop.is_set():
                    return
                yield block

    def _read(self, resume_s: float) -> Iterator[Block]:
        began_s = end_s = -math.inf
        bytes_before = 0
        # A slow row may come early. Fast samples that overlap were read already.
        fast = self.rate_hz >= MIN_VIBRATION_RATE_HZ
        for part, following in zip(self._parts, [*self._parts[1:], None], strict=True):
            if following is None or following.start_s is None or following.start_s > resume_s:
                reader = part.open()
                placed_s = part.placed_s
                start_s = self._start_s(reader, began_s, end_s) if placed_s is None else placed_s
                began_s = start_s
                if part.identity:
                    part.placed_s = start_s
                for chunk in reader.chunks(part.mapping.columns, max(resume_s - start_s, 0.0)):
                    self._bytes_read = bytes_before + chunk.done * part.size
                    samples = part.samples(chunk.samples, np.float32 if fast else None)
                    whole = Block(self.channels, start_s + chunk.offset_s, chunk.rate_hz, samples)
                    yield whole.since(max(resume_s, end_s) if fast else resume_s)
                    end_s = max(end_s, whole.end_s)
            bytes_before += part.size

    def _start_s(self, reader: Reader, began_s: float, end_s: float) -> float:
        if reader.start_s is None:
            return max(end_s, self._origin_s)
        early_s = end_s - reader.start_s
        # Records of one earthquake are short, and begin together.
        if early_s > max(min(MAX_OVERLAP_S, 0.8 * (end_s - began_s)), 1.5 / reader.rate_hz):
            raise DifferentFiles(
                f"{reader.name}: starts {early_s:.0f} s before the previous file ends. List "
                "files that were recorded at the same time as separate sources in a configuration."
            )
        # Rounded or jittering stamps must not open a gap between files that join.
        joins = abs(early_s) < 0.75 / reader.rate_hz and self.rate_hz >= MIN_VIBRATION_RATE_HZ
        return end_s if joins else reader.start_s

    def _match(self, reader: Reader, mapping: ChannelMap) -> list[int]:
        names = {fold(one.name): place for place, one in enumerate(mapping.channels)}
        order = [names.get(fold(one.name), -1) for one in self.channels]
        if len(names) < len(mapping.channels) or max(order) < 0:
            order = list(range(len(mapping.channels)))
        numbered = not any(raw.heading for raw in reader.inputs)
        kinds = [mapping.channels[place].kind for place in order if place >= 0]
        expected = [
            one.kind for one, place in zip(self.channels, order, strict=False) if place >= 0
        ]
        same_count = len(mapping.channels) == len(self.channels)
        if kinds != expected or len(order) != len(self.channels) or (numbered and not same_count):
            raise DifferentFiles(
                f"{reader.name}: its {len(mapping.channels)} channels are not the "
                f"{len(self.channels)} of {self._parts[0].name}. Use files of one layout, or "
                "list the columns that they share under `channels`."
            )
        if extra := [one.name for n, one in enumerate(mapping.channels) if n not in order]:
            listed = ", ".join(extra)
            note = f"Left out {listed}, which only {reader.name} has. Only a survey merges set-ups."
            self.notes.append(Omission(note))
        return order

    def _explain(self, reader: Reader) -> None:
        given_hz = self.options.rate_hz
        if given_hz is not None and abs(given_hz / reader.rate_hz - 1) > 0.01:
            log.warning(
                "%s: using the file's own rate of %.6g Hz, not %g Hz.",
                reader.name, reader.rate_hz, given_hz,
            )  # fmt: skip
        unused = [
            raw.name
            for column, raw in enumerate(self.inputs)
            if column not in self.columns and not raw.clock and raw.heading
        ]
        if unused and self.options.channels is None:
            log.info("%s: left out %s.", reader.name, ", ".join(dict.fromkeys(unused)))
        doubted = [raw.name for raw in self.inputs if raw.why == WEIGHTLESS]
        if doubted and self.options.channels is None:
            note = f"Left out {', '.join(doubted)}: {WEIGHTLESS}. To use them, give --channel."
            self.notes.append(Omission(note))

    def _warn(self) -> None:
        for note in self.notes[:MAX_WARNINGS]:
            if isinstance(note, Omission):
                log.warning("%s: %s", self.name, note)
        said = [self.options.unit, *(entry.unit for entry in self.options.channels or ())]
        if self.unknown and units.UNKNOWN not in said:
            log.warning("%s: %s", self.name, self.unknown_unit)

    @property
    def unknown_unit(self) -> str:
        """What follows from the `unknown` channels, and the fix."""
        return (
            f"The unit of {', '.join(self.unknown[:8])} is not known, so there are frequencies, "
            f"but no peak, drift or grade of an earthquake. {STATE_THE_UNIT}"
        )


class RecordingReader:
    """A recording's samples, as those of a file in SI units."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self.name = recording, recording.name
        self.rate_hz, self.start_s = recording.rate_hz, recording.start_s
        self.inputs = tuple(
            Input(one.name, one.kind, QUANTITIES[one.kind].si_unit if unit else "raw")
            for one, unit in zip(recording.channels, recording.units, strict=True)
        )

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        for block in self._recording.blocks():
            offset_s, done = block.start_s - (self.start_s or 0.0), self._recording.progress()
            yield Chunk(offset_s, block.rate_hz, block.samples[:, columns], done)


def split(block: Block, longest_s: float) -> Iterator[Block]:
    step = max(round(longest_s * block.rate_hz), 1)
    for row in range(0, len(block.samples), step):
        start_s = block.start_s + row / block.rate_hz
        samples = np.ascontiguousarray(block.samples[row : row + step])
        yield Block(block.channels, start_s, block.rate_hz, samples)
