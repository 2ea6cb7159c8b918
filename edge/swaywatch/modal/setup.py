"""One set-up: sensors that recorded together. It is read once, and its modes are found."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io.recording import Recording
from swaywatch.modal.decay import DecayFinder
from swaywatch.modal.identify import credible, find_modes
from swaywatch.modal.merge import Sighting, merge
from swaywatch.modal.mode import ModeEstimate, mac
from swaywatch.modal.segments import Segmenter, SurveySegment
from swaywatch.modal.sharpen import sharpen
from swaywatch.modal.spectra import MOST_PARTS, Averager, CrossSpectra
from swaywatch.modal.tones import without_tones
from swaywatch.protocol.fields import Fault
from swaywatch.signals import Block, Channel

Band = tuple[float, float]

USUAL_BAND_HZ = (0.04, 80.0)
SEGMENT_CYCLES = 24  # of the band's lowest frequency: ten minutes in the usual band
MOST_SEGMENT_VALUES = 2**21
ENOUGH_S = 30.0


@dataclass(frozen=True, slots=True, eq=False)
class Take:
    """A set-up's recording. Of files side by side, `files` has each one's moving columns."""

    name: str
    recording: Recording
    files: Sequence[Sequence[int]] = ()

    def blocks(self) -> Iterator[Block]:
        """Only what was recorded while every file was running."""
        for block in self.recording.blocks():
            if not self.files:
                yield block
                continue
            running = [np.isfinite(block.samples[:, own]).any(axis=1) for own in self.files]
            if len(times_s := block.times_s[np.all(running, axis=0)]):
                yield block.between(times_s[0], times_s[-1] + 0.5 / block.rate_hz)


@dataclass(frozen=True, slots=True)
class _Found:
    averager: Averager | None = None
    spectra: CrossSpectra | None = None
    modes: Sequence[ModeEstimate] = ()
    tones_hz: Sequence[float] = ()
    decays: int = 0


class Setup:
    """What one set-up of a survey shows.

    Attributes:
        name, recording, channels: The recording, and those of its channels that are acceleration.
        seconds, start_s, temperature_c, faults, notes: As for a `Survey`.
        spectra: The averaged cross-spectra, or None when there was no usable motion.
        modes: Its own modes, with those that have too little evidence to be listed.
        tones_hz: Its tones.
        beyond_hz: The frequencies of modes above the spectra, which end near the band.
    """

    def __init__(self, take: Take, band_hz: Band, progress: Callable[[float], object]) -> None:
        self.name, self._take = take.name, take
        self.recording = recording = take.recording
        self.channels: tuple[Channel, ...] = tuple(
            one for one in recording.channels if one.kind == "acceleration"
        )
        if not self.channels:
            raise InputError(
                f"{recording.name}: holds no acceleration. Choose its columns with --channel."
            )
        # A narrower band only leaves modes out, so that it never changes those that stay.
        self._lowest_hz = min(band_hz[0] / 1.5 or math.inf, USUAL_BAND_HZ[0])
        self._highest_hz = max(band_hz[1], USUAL_BAND_HZ[1])
        segmenter = Segmenter(
            recording.channels, SEGMENT_CYCLES / self._lowest_hz, self._highest_hz
        )
        values_a_second = len(self.channels) * segmenter.rate_after(recording.rate_hz)
        segmenter.longest_s = min(segmenter.longest_s, MOST_SEGMENT_VALUES / values_a_second)

        def segments() -> Iterator[SurveySegment]:
            for segment in segmenter.segments(take.blocks()):
                yield segment
                progress(recording.progress())

        found = _identify(segments(), segmenter, self._lowest_hz)
        self.spectra, self.modes, self.tones_hz = found.spectra, found.modes, found.tones_hz
        self._averager, self._decays = found.averager, found.decays
        self.beyond_hz: list[float] = []
        if self.spectra is not None and (raw := segmenter.excerpt()):
            top_hz = self.spectra.frequency_hz[-1]
            fast = _identify(iter([raw]), Segmenter((), raw.seconds, math.inf), top_hz / 2)
            sure = credible(fast.modes, fast.tones_hz)
            self.beyond_hz = [one.frequency_hz for one in sure if one.frequency_hz > 0.97 * top_hz]
        self.seconds, self.temperature_c = segmenter.seconds, segmenter.temperature_c
        self.start_s = segmenter.start_s if recording.dated else None
        self.faults: list[Fault] = []
        self.notes = [f"{len(take.files)} files are from one time, and were put side by side."]
        self.notes *= bool(take.files)
        self._note_faults(segmenter)

    def _note_faults(self, segmenter: Segmenter) -> None:
        for channel, missing, flat_s in zip(
            self.channels, segmenter.missing, segmenter.flat_s, strict=True
        ):
            name = channel.name
            if missing:
                self.faults.append(Fault(name, "nan"))
                self.notes.append(f"{name} lacks {missing} of its values (empty, NaN or infinite).")
            dead = flat_s - missing / self.recording.rate_hz > 0.1 * self.seconds + 1
            if dead and (not self._decays or flat_s > self.seconds - 1):
                self.faults.append(Fault(name, "flat"))
                self.notes.append(f"{name} is flat for {flat_s:.0f} s, as a dead sensor is.")
        if segmenter.gaps:
            self.faults += [Fault(one.name, "gap") for one in self.channels]
            self.notes.append(f"Gaps in time: {segmenter.gaps}.")
        if self._decays:
            self.notes.append(f"Free decays, as after a pluck, that were fitted: {self._decays}.")
        if self._averager and self._averager.knocks:
            self.notes.append(f"Knocks or jolts that were left out: {self._averager.knocks}.")
        if not self.is_long_enough:
            self.notes.append(
                f"{self.seconds:.3g} s is too short to rely on: record {ENOUGH_S:g} s or more."
            )

    @cached_property
    def quiet(self) -> CrossSpectra | None:
        """The spectra without the tones."""
        return self.spectra and without_tones(self.spectra, self.tones_hz)

    @property
    def is_long_enough(self) -> bool:
        return bool(self._decays) or self.seconds >= ENOUGH_S - 0.5

    def parts(self, shortest_s: float) -> Iterator[CrossSpectra]:
        """The spectra of consecutive parts. Only a short recording is read again for them."""
        averager = self._averager
        if averager is None or self._decays:
            return
        count = min(int(self.seconds // max(shortest_s, ENOUGH_S)), MOST_PARTS)
        if count <= 1:
            return
        if averager.part_count < min(count, MOST_PARTS // 2):
            part_s = self.seconds / count * 1.0001
            segmenter = Segmenter(self.recording.channels, part_s, self._highest_hz)
            rate_hz = segmenter.rate_after(self.recording.rate_hz)
            averager = Averager(len(self.channels), rate_hz, part_s, self._lowest_hz)
            for segment in segmenter.segments(self._take.blocks()):
                averager.add(segment.samples, segment.rate_hz)
        yield from (without_tones(one, self.tones_hz) for one in averager.parts())


def _identify(segments: Iterator[SurveySegment], segmenter: Segmenter, lowest_hz: float) -> _Found:
    decays = DecayFinder()
    found = _ambient(decays.quiet(segments), segmenter, lowest_hz)
    if not decays.modes:
        return found
    columns = np.arange(len(decays.samples[0].samples))
    plucked = merge([Sighting(columns, one) for one in decays.modes], len(columns))

    # Of a mode that shows both ways, the more exact estimate is kept.
    ambient, tones_hz = list(found.modes), found.tones_hz
    for mode in list(plucked):
        same = [m for m in ambient if mode.distance(m) < 1.5 and mac(mode.shapes, m.shapes) > 0.5]
        if any(one.evidence >= 1 and one.error_hz < mode.error_hz for one in same):
            plucked.remove(mode)
        else:
            ambient = [one for one in ambient if one not in same]
            tones_hz = [t for t in tones_hz if abs(t / mode.frequency_hz - 1) > 0.02 + mode.width]
    if plucked and sum(one.evidence >= 1 for one in ambient) < len(plucked):
        found = replace(found, spectra=_averaged(decays.samples, lowest_hz, fading=False).spectra())
    count = len(decays.modes) if plucked else 0
    return replace(found, modes=plucked + ambient, tones_hz=tones_hz, decays=count)


def _ambient(segments: Iterator[SurveySegment], segmenter: Segmenter, lowest_hz: float) -> _Found:
    # Enough segments to know how long the recording's unbroken stretches are.
    first: list[SurveySegment] = []
    for segment in segments:
        first.append(segment)
        if sum(one.seconds for one in first) > 1.01 * segmenter.longest_s:
            break
    if not first:
        return _Found()
    segmenter.longest_s = max(one.seconds for one in first)
    averager = _averaged(first, lowest_hz, segments)
    if (spectra := averager.spectra()) is None:
        return _Found()
    modes, tones_hz = find_modes(spectra)
    if len(first) == averager.part_count == 1 and not averager.knocks:
        modes = sharpen(modes, first[0])
    return _Found(averager, spectra, modes, tones_hz)


def _averaged(
    first: Sequence[SurveySegment],
    lowest_hz: float,
    rest: Iterable[SurveySegment] = (),
    fading: bool = True,
) -> Averager:
    rate_hz, longest_s = max(one.rate_hz for one in first), max(one.seconds for one in first)
    averager = Averager(len(first[0].samples), rate_hz, longest_s, lowest_hz)
    for segment in chain(first, rest):
        averager.add(segment.samples, segment.rate_hz, fading)
    return averager
