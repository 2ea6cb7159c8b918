"""Join the modes of several set-ups, whose shapes are scaled on the channels that they share.

Each set-up is identified alone, since its excitation and its weather are its own. This is what
pyOMA2 calls PoSER (`merge_mode_shapes` in functions/gen.py), but the references may change from
one set-up to the next, and a set-up that missed a mode still gives its part of the shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from swaywatch.modal.identify import LEAST_EVIDENCE, top_and_rise
from swaywatch.modal.mode import ModeEstimate, mac, unit_shapes
from swaywatch.modal.spectra import CrossSpectra

DRIFT = 0.015  # of a frequency, from one set-up to the next
MOST_DRIFT = 0.05
LIKE_SHAPE = 0.6
ALONE_EVIDENCE = 2.0


@dataclass(frozen=True, slots=True)
class Sighting:
    """The `modes` of one set-up, or of one decay, over the survey's channels `columns`."""

    columns: np.ndarray
    modes: Sequence[ModeEstimate]
    spectra: CrossSpectra | None = None


class _Track:
    """One mode through the set-ups. `shape` is NaN at the channels that are still to come."""

    def __init__(self, channels: int) -> None:
        self.seen: dict[int, ModeEstimate] = {}
        self.shape = np.full(channels, np.nan)

    @property
    def mode(self) -> ModeEstimate:
        return max(self.seen.values(), key=lambda one: one.evidence)

    def likeness(self, columns: np.ndarray, shape: np.ndarray) -> float:
        shared = np.isfinite(self.shape[columns])
        return mac(self.shape[columns][shared, None], shape[shared, None]) if shared.any() else 1.0

    def cost(self, columns: np.ndarray, mode: ModeEstimate) -> float:
        """How unlikely it is that `mode` is this one: infinite if it cannot be."""
        own, likeness = self.mode, self.likeness(columns, mode.shape)
        apart = abs(float(np.log(mode.frequency_hz / own.frequency_hz)))
        error = float(np.hypot(own.error_hz, mode.error_hz)) / own.frequency_hz
        # Modes under one peak mix their shapes by chance.
        possible = apart < MOST_DRIFT + error if likeness > LIKE_SHAPE else own.distance(mode) < 0.5
        return apart**2 / (DRIFT**2 + error**2) + 4 * (1 - likeness) if possible else np.inf

    def extend(self, columns: np.ndarray, shape: np.ndarray) -> None:
        known = self.shape[columns]
        shared = np.isfinite(known)
        if shared.any():
            shape = (
                shape * (shape[shared] @ known[shared]) / (shape[shared] @ shape[shared] + 1e-30)
            )
        self.shape[columns] = np.where(shared, known, shape)


def merge(sightings: Sequence[Sighting], channels: int) -> list[ModeEstimate]:
    """Each of `sightings` shares a channel with an earlier one."""
    if len(sightings) == 1:
        return list(sightings[0].modes)
    tracks: list[_Track] = []
    for number, sighting in enumerate(sightings):
        columns, free = sighting.columns, list(sighting.modes)
        options = [(one.cost(columns, mode), one, mode) for one in tracks for mode in free]
        for cost, track, mode in sorted(options, key=lambda option: option[0]):
            if cost < np.inf and number not in track.seen and mode in free:
                track.seen[number] = mode
                track.extend(columns, mode.shape)
                free.remove(mode)
        for mode in free:
            tracks.append(track := _Track(channels))
            track.seen[number] = mode
            track.extend(columns, mode.shape)
    ambient = sum(one.spectra is not None for one in sightings)
    return [
        replace(_pooled(list(track.seen.values())), shapes=_shape(track, sightings))
        for track in tracks
        if len(track.seen) > 1 or _stands_alone(track, tracks, ambient)
    ]


def _stands_alone(track: _Track, tracks: Sequence[_Track], setups: int) -> bool:
    """What only one of several set-ups shows is more likely a machine, or a stray of a mode."""
    mode = track.mode
    if mode.origin != "ambient" or setups == 1:
        return True
    stray = any(
        len(one.seen) > 1 and not one.seen.keys() & track.seen and mode.distance(one.mode) < 1
        for one in tracks
    )
    return setups == 2 and mode.evidence > ALONE_EVIDENCE and not stray


def _shape(track: _Track, sightings: Sequence[Sighting]) -> np.ndarray:
    """From the most typical set-up outwards, each next being the best linked to what is known."""

    whole, left = _Track(len(track.shape)), dict(enumerate(sightings))
    own_shapes = {number: _Track(len(track.shape)) for number in track.seen}
    for number, one in own_shapes.items():
        one.extend(sightings[number].columns, track.seen[number].shape)

    def typical(number: int) -> tuple[float, float]:
        columns, mode = sightings[number].columns, track.seen[number]
        likeness = sum(one.likeness(columns, mode.shape) for one in own_shapes.values())
        return round(likeness, 2), mode.evidence

    number = max(track.seen, key=typical)
    while left:
        sighting, seen = left.pop(number), track.seen.get(number)
        columns = sighting.columns
        # Modes under one peak are mixed in another way in each set-up.
        known, own = whole.shape[columns], seen or track.mode
        mixed = [one.shape for one in sighting.modes if own.distance(one) < 0.7]
        if 1 < len(mixed) <= (shared := np.isfinite(known)).sum():
            shapes = np.column_stack(mixed)
            whole.extend(columns, shapes @ np.linalg.lstsq(shapes[shared], known[shared], 0.1)[0])
        elif seen and whole.likeness(columns, seen.shape) > LIKE_SHAPE:
            whole.extend(columns, seen.shape)
        elif sighting.spectra is not None:
            whole.extend(columns, _follow(sighting.spectra, own, known))
        number = max(left, key=lambda n: np.isfinite(whole.shape[left[n].columns]).sum(), default=0)
    return unit_shapes(np.nan_to_num(whole.shape)[:, None])


def _follow(spectra: CrossSpectra, mode: ModeEstimate, known: np.ndarray) -> np.ndarray:
    """What moves in this set-up when its shared channels move in the `known` shape."""
    shared = np.isfinite(known)
    top, rise = (
        (spectra.basis @ one[0] @ spectra.basis[shared].T).real
        for one in top_and_rise(spectra, np.log([mode.frequency_hz]), np.array([mode.width]))
    )
    loaded = top[shared] + 0.02 * np.diag(np.diag(top[shared]))
    return np.asarray(rise @ np.linalg.lstsq(loaded, known[shared])[0])


def _pooled(modes: Sequence[ModeEstimate]) -> ModeEstimate:
    best = max(modes, key=lambda one: one.evidence)
    hertz, error_hz = _mean([(one.frequency_hz, one.error_hz) for one in modes])
    log_damping, error = _mean([(np.log(one.damping), one.damping_error) for one in modes])
    return replace(
        best,
        frequency_hz=hertz,
        error_hz=error_hz,
        damping=float(np.exp(log_damping)),
        damping_error=error,
        width=float(np.median([one.width for one in modes])),
        evidence=sum(one.evidence for one in modes) - LEAST_EVIDENCE * (len(modes) - 1),
        prominence=float(np.median([one.prominence for one in modes])),
    )


def _mean(estimates: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The weighted mean and its error. Scatter beyond the errors adds to each one's variance."""
    values, errors = np.array(estimates).T
    weights = 1 / (errors**2 + 1e-18)
    if len(values) > 1:
        excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (len(values) - 1)
        scale = weights.sum() - weights @ weights / weights.sum()
        weights = 1 / (1 / weights + max(excess, 0) / max(scale, 1e-30))
    return float(np.average(values, weights=weights)), float(weights.sum() ** -0.5)


def join_twins(modes: Sequence[ModeEstimate]) -> tuple[ModeEstimate, ...]:
    """Modes that are too close to tell apart become one with several shapes. Lowest first."""
    joined: list[ModeEstimate] = []
    for mode in sorted(modes, key=lambda one: one.frequency_hz):
        last = joined[-1] if joined else mode
        gap_hz = mode.frequency_hz - last.frequency_hz
        if joined and mode.is_twin(last):
            main, other = sorted((last, mode), key=lambda one: -one.evidence)
            if mac(main.shapes, other.shapes) < 0.9:
                both = _pooled([main, other])
                main = replace(
                    both,
                    error_hz=float(np.hypot(both.error_hz, gap_hz / 2)),
                    damping_error=float(
                        np.hypot(both.damping_error, np.log(last.damping / mode.damping) / 2)
                    ),
                    shapes=np.hstack((main.shapes, other.shapes)),
                )
            joined[-1] = main
        else:
            joined.append(mode)
    return tuple(joined)
