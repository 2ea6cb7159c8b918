"""Which of a baseline's modes are followed, and on which channels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.dsp.peaks import find_peaks
from swaywatch.dsp.spectra import CELL_BINS, CELL_HZ
from swaywatch.protocol.fields import Direction
from swaywatch.signals import WINDOW_S

MOST_VIEWS = 6
MOST_MODES_IN_VIEW = 4
_LEAST_PROMINENCE, _STRONG_PROMINENCE = float(np.log(2.5)), float(np.log(8))
_SAME_VIEW_COHERENCE = 0.6
# A mode heard for fewer cycles is placed too roughly, and would later seem to have moved.
_FEWEST_CYCLES = 210


class ModeTrack(Struct, frozen=True):
    """A mode, as one view sees it. `prominence` is in log power."""

    view: int
    frequency_hz: float
    prominence: float


class View(Struct, frozen=True):
    """Channels that look in one direction, whose spectra are summed."""

    names: tuple[str, ...]
    direction: Direction | None


class ReferenceModes(Struct, frozen=True):
    views: tuple[View, ...]
    tracks: tuple[ModeTrack, ...]

    def is_first(self, track: int) -> bool:
        """Whether this track is the lowest of its view."""
        return track == 0 or self.tracks[track - 1].view != self.tracks[track].view

    def in_view(self, view: int) -> list[int]:
        return [i for i, track in enumerate(self.tracks) if track.view == view]

    def strong_tracks(self) -> list[int]:
        return [i for i, track in enumerate(self.tracks) if track.prominence >= _STRONG_PROMINENCE]

    def clear_tracks(self) -> list[int]:
        """The modes that are strong and low enough to be the frame's beyond doubt."""
        lowest_hz = min(track.frequency_hz for track in self.tracks)
        return [
            i
            for i in self.strong_tracks()
            if i in self.in_view(self.tracks[i].view)[:2]
            or self.tracks[i].frequency_hz < 4.5 * lowest_hz
        ]


def choose_modes(baseline: Baseline) -> ReferenceModes:
    """Choose the views and the modes to follow."""
    names = [channel.name for channel in baseline.channels]
    views: list[View] = []
    tracks: list[ModeTrack] = []
    lowest_hz = _FEWEST_CYCLES / (baseline.windows * WINDOW_S)
    for view in _views(baseline):
        logs = summed(baseline.log_power, [names.index(name) for name in view.names])
        peaks = [p for p in find_peaks(logs, baseline.windows) if p[1] >= _LEAST_PROMINENCE]
        # High, faint peaks are as often a floor or a machine as the frame.
        faint = max((prominence for _, prominence in peaks), default=0.0) / 4
        peaks = [p for p in peaks if p[1] >= faint and p[0] >= lowest_hz]
        # Two tops of equal height are one mode.
        peaks[1:] = [p for below, p in pairwise(peaks) if p[0] > 1.01 * below[0]]
        peaks = peaks[:MOST_MODES_IN_VIEW]
        if peaks and len(views) < MOST_VIEWS:
            tracks += [ModeTrack(len(views), *peak) for peak in peaks]
            views.append(view)
    return ReferenceModes(tuple(views), tuple(tracks))


def _views(baseline: Baseline) -> list[View]:
    """One view for each stated direction; other channels are grouped by moving together."""
    channels = baseline.channels
    sideways = any(channel.direction != "z" for channel in channels)
    directions: tuple[Direction, ...] = ("x", "y") if sideways else ("z",)
    views = [View(tuple(c.name for c in channels if c.direction == d), d) for d in directions]
    left = [i for i, channel in enumerate(channels) if channel.direction is None]
    if left:
        cross = baseline.mean_cross()
        weights = (CELL_BINS * (CELL_HZ > 0.5) / CELL_HZ)[: len(cross)]
        shared = np.tensordot(weights, np.abs(cross), 1)
        shifts = np.sqrt(shared.diagonal()) + 1e-30
        alike = shared / np.outer(shifts, shifts) >= _SAME_VIEW_COHERENCE
    while left:
        loudest = max(left, key=lambda i: shifts[i])
        group = [i for i in left if i == loudest or alike[loudest, i]]
        views.append(View(tuple(channels[i].name for i in group), None))
        left = [i for i in left if i not in group]
    return [view for view in views if view.names]


def summed(log_powers: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    return np.asarray(np.logaddexp.reduce(log_powers[:, columns].astype(float), axis=1))
