"""Find which mode of a later survey each earlier one has become, by its shape and frequency."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swaywatch.io.channels import fold
from swaywatch.modal.identify import look_for
from swaywatch.modal.mode import ModeEstimate, mac
from swaywatch.modal.survey import Survey

MAIN_MODES = 3
MAIN_WEIGHT = 0.4
# Changes are logarithms of the ratio of frequencies. Damage lowers them, and little raises them.
SHIFTS = np.arange(-1.0, 1.0, 0.005)
SHIFT_ODDS = np.exp(np.minimum(SHIFTS / 1.5, -SHIFTS / 0.6))
SCATTER = 0.03
LIKE_SHAPE = 0.5
SAME_SHAPE = 0.85
FAR = 0.15
FURTHEST = 0.7
FURTHEST_SPLIT = 0.25
TRACE_EVIDENCE = 0.25
PART_CYCLES = 60


@dataclass(frozen=True, slots=True)
class Pair:
    """Indices into each survey's modes; None where it has no partner. `mac` is 1 for one shape."""

    before: int | None
    after: int | None
    mac: float | None = None


def main_modes(survey: Survey, count: int = MAIN_MODES) -> list[ModeEstimate]:
    """The lowest modes, without weak bumps unless there is nothing else."""
    least = MAIN_WEIGHT * max((one.weight for one in survey.modes), default=0)
    return [one for one in survey.modes if one.weight >= least][:count]


def shared_channels(before: Survey, after: Survey) -> tuple[list[int], list[int]]:
    """The working channels of both, matched by name or else by position."""
    names = [[fold(name) for name in one.channels] for one in (before, after)]
    numbered = any(own == [f"ch{n}" for n in range(len(own))] for own in names)
    matched = [(n, names[1].index(name)) for n, name in enumerate(names[0]) if name in names[1]]
    if numbered or not matched:
        matched = [(n, n) for n in range(len(names[0]))] if len(names[0]) == len(names[1]) else []
    old, new = _working(before), _working(after)
    matched = [(first, second) for first, second in matched if first in old and second in new]
    return [first for first, _ in matched], [second for _, second in matched]


def _working(survey: Survey) -> set[int]:
    return {
        column
        for setup in survey.setups
        if setup.spectra
        for column in survey.columns(setup)[setup.spectra.basis.any(axis=1)].tolist()
    }


def _is_seen(found: ModeEstimate, mode: ModeEstimate, reach: float) -> bool:
    near = (
        abs(np.log(found.frequency_hz / mode.frequency_hz))
        < reach + found.error_hz / mode.frequency_hz
    )
    return bool(near and found.evidence > TRACE_EVIDENCE and found.prominence > 1.5)


def shows_weakly(mode: ModeEstimate, own: Survey, other: Survey) -> bool:
    """Whether `other` has a peak where this mode is, although too weak a one to be listed."""
    rows, columns = shared_channels(own, other)
    shapes = np.eye(len(other.channels))
    if rows:
        shapes = np.zeros((len(other.channels), 1))
        shapes[columns, 0] = mode.shape[rows]
    return any(
        _is_seen(found, mode, SCATTER) and found.width < 3 * mode.width + 0.01
        for setup in other.setups
        if setup.quiet
        for found in look_for(setup.quiet, [mode] * shapes.shape[1], shapes[other.columns(setup)])
    )


def frequencies_by_part(survey: Survey) -> np.ndarray:
    """Each mode's frequency in consecutive parts of the survey: parts by modes, NaN if unseen."""
    modes, rows = survey.modes, []
    for setup in survey.setups if modes else ():
        shapes = np.column_stack([one.shape for one in modes])[survey.columns(setup)]
        parts = setup.parts(PART_CYCLES / modes[0].frequency_hz)
        for spectra in parts if len(survey.setups) == 1 else filter(None, [setup.quiet]):
            rows.append(
                [
                    found.frequency_hz if _is_seen(found, mode, mode.width + SCATTER) else np.nan
                    for found, mode in zip(look_for(spectra, modes, shapes), modes, strict=True)
                ]
            )
    return np.array(rows).reshape(len(rows), len(modes))


def pair_modes(before: Survey, after: Survey) -> list[Pair]:
    """Every mode of both surveys, in order of frequency."""
    old, new = before.modes, after.modes
    pairs = _partners(before, after) if old and new else []
    pairs += [Pair(a, None) for a in range(len(old)) if all(one.before != a for one in pairs)]
    pairs += [Pair(None, b) for b in range(len(new)) if all(one.after != b for one in pairs)]

    def hertz(pair: Pair) -> float:
        return (new[pair.after or 0] if pair.before is None else old[pair.before]).frequency_hz

    return sorted(pairs, key=hertz)


def _ranks(modes: Sequence[ModeEstimate]) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's weight, and how many modes lie below it, counted by their weights."""
    weights = np.array([one.weight for one in modes])
    return weights, np.cumsum(weights) - weights


def _partners(before: Survey, after: Survey) -> list[Pair]:
    """Most modes move together, so one common scale pairs them first. Shapes pair the rest."""
    old, new = before.modes, after.modes
    rows, columns = shared_channels(before, after)
    shaped = len(rows) > 1
    macs = np.ones((len(old), len(new)))
    if shaped:
        macs = np.array([[mac(a.shapes[rows], b.shapes[columns]) for b in new] for a in old])
    shift = np.log([[b.frequency_hz / a.frequency_hz for b in new] for a in old])
    (old_weights, old_ranks), (new_weights, new_ranks) = _ranks(old), _ranks(new)
    weight = np.minimum.outer(old_weights, new_weights)
    rank = np.maximum.outer(old_ranks, new_ranks)
    # Only clear modes can show a large change, and they keep about their order in it.
    clear = (weight > MAIN_WEIGHT) & (np.abs(old_ranks[:, None] - new_ranks) < 1.5 + shaped)
    possible = clear | (np.abs(shift) < FAR)
    fits = (
        possible
        * (0.15 + macs)
        * weight
        * np.exp(-(((shift - SHIFTS[:, None, None]) / SCATTER) ** 2) / 2)
    )
    score = (fits / np.sqrt(2 * rank + 1)).max(axis=2).sum(axis=1) * SHIFT_ODDS
    stray = shift - SHIFTS[np.argmax(score)]
    off = np.abs(stray)

    def has_moved(mode: ModeEstimate, own: Survey, other: Survey) -> bool:
        """A mode that still shows, unlisted, at its own frequency has not become another."""
        listed = any(
            abs(one.frequency_hz / mode.frequency_hz - 1) < 2 * SCATTER for one in other.modes
        )
        return listed or not shows_weakly(mode, own, other)

    # Two modes at one frequency may have two partners, as when one direction has weakened.
    old_room, new_room = ([mode.multiplicity for mode in one] for one in (old, new))
    pairs: list[Pair] = []
    for allowed in (
        (off < 2 * SCATTER) & (macs > LIKE_SHAPE),
        (off < (FURTHEST if shaped else 0.2)) & (macs > SAME_SHAPE) & clear & (rank < MAIN_MODES),
        (off < SCATTER) & (np.abs(shift) < FAR),
        (macs > LIKE_SHAPE) & clear & (rank < 0.5) & (shift < FAR),
    ):
        places = np.argwhere(allowed & possible)
        for a, b in places[
            np.argsort((off + 0.1 * (2 - macs - weight))[allowed & possible])
        ].tolist():
            old_taken = any(one.before == a for one in pairs)
            new_taken = any(one.after == b for one in pairs)
            # Further away it may be the twisting mode, whose shape is a mix of both sways.
            split = not new_taken and -FURTHEST_SPLIT < stray[a, b] < 0
            free = not (old_taken or new_taken) or split or off[a, b] < SCATTER
            if not (free and (shared := min(old_room[a], new_room[b]))):
                continue
            if abs(shift[a, b]) < FAR or (
                has_moved(old[a], before, after) and has_moved(new[b], after, before)
            ):
                old_room[a] -= shared
                new_room[b] -= shared
                pairs.append(Pair(a, b, float(macs[a, b]) if shaped else None))
    return pairs
