"""Collecting the windows of a baseline, and carrying what is known over to a new one."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct, structs

from swaywatch.diagnosis.baseline import (
    FEWEST_PIECE_WINDOWS,
    Baseline,
    MeanSpectrum,
    assemble,
    extend,
    piece_windows,
)
from swaywatch.diagnosis.frequency.reference import ReferenceModes
from swaywatch.diagnosis.frequency.tracking import ModeTracker
from swaywatch.dsp.spectra import Spectrum

# A channel that is out for this long is no reason to stop learning the others.
_PATIENCE_WINDOWS = 5
# A draft baseline is made at these counts, so that a change is seen during learning too.
DRAFT_WINDOWS = (5, 10, 30, 120)


class Learning(Struct):
    """`channel` is set while one replaced sensor is relearned."""

    pieces: tuple[MeanSpectrum, ...] = ()
    channel: str | None = None
    skipped: int = 0
    done_windows: int | None = None

    @property
    def windows(self) -> int:
        return sum(piece.windows for piece in self.pieces)

    def add(self, spectrum: Spectrum, target_windows: int) -> bool:
        """Take in a window, unless it lacks a channel that the last one had."""
        last = self.pieces[-1] if self.pieces else None
        if last is not None and set(spectrum.channels) == set(last.channels):
            spectrum = spectrum.select([channel.name for channel in last.channels])
        elif last is not None and set(spectrum.channels) < set(last.channels):
            self.skipped += 1
            if self.skipped <= _PATIENCE_WINDOWS:
                return False
        self.skipped = 0
        # The first pieces are short, so that an early step leaves a clean one behind.
        full = FEWEST_PIECE_WINDOWS if len(self.pieces) <= 2 else piece_windows(target_windows)
        if last is not None and last.channels == spectrum.channels and last.windows < full:
            self.pieces = (*self.pieces[:-1], extend(last, spectrum))
        else:
            self.pieces = (
                *self.pieces[:-1],
                *map(_closed, self.pieces[-1:]),
                extend(None, spectrum),
            )
        return True

    def cut(self, windows: float) -> bool:
        """Drop the pieces that hold the last `windows`, but never the first, and say if any."""
        count = len(self.pieces)
        while windows > 0 and len(self.pieces) > 1:
            windows, self.pieces = windows - self.pieces[-1].windows, self.pieces[:-1]
        return len(self.pieces) < count

    def baseline(self) -> Baseline:
        return assemble(self.pieces)


def _closed(piece: MeanSpectrum) -> MeanSpectrum:
    """Half precision is ample for a logarithm to which nothing more is added."""
    logs = piece.log_power
    return piece if logs is None else structs.replace(piece, log_power=logs.astype(np.float16))


def keep_frequencies(
    new: Baseline, old: Baseline, shift: float, turned: Collection[str]
) -> Baseline:
    """`new`, but with the old spectra, so that a replaced sensor cannot hide a change.

    A channel that is new in its place or `turned` is stretched back by the present `shift`.
    """
    bins = np.arange(min(len(new.log_power), len(old.log_power)))
    columns = [
        old.log_power[bins, old.channels.index(channel)]
        if channel in old.channels and channel.name not in turned
        else np.interp(bins * np.exp(shift), bins, new.log_power[bins, column])
        for column, channel in enumerate(new.channels)
    ]
    return Baseline(new.id, new.pieces, np.stack(columns, axis=1).astype(np.float32))


def correspondence(
    reference: ReferenceModes,
    baseline: Baseline,
    old_reference: ReferenceModes,
    old: Baseline,
    turned: Collection[str],
) -> tuple[list[int | None], np.ndarray]:
    """Each new track's old one, and how far the old tracks read the new baseline to be."""
    names = [c.name for c in baseline.channels if c in old.channels and c.name not in turned]
    mean, places = np.exp(baseline.select(names).log_power), [0] * len(old_reference.tracks)
    offsets = ModeTracker(old_reference, old, names, len(mean)).read(mean, places, (), 0).shifts
    sources: list[int | None] = []
    for track in reference.tracks:
        view = set(reference.views[track.view].names)
        distances = [
            abs(np.log(track.frequency_hz / was.frequency_hz) - offset)
            if offset == offset and view & set(old_reference.views[was.view].names)
            else np.inf
            for was, offset in zip(old_reference.tracks, offsets, strict=True)
        ]
        sources.append(int(np.argmin(distances)) if min(distances) < 0.04 else None)
    return sources, offsets
