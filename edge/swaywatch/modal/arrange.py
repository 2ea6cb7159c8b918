"""Sort a day's files into set-ups: side by side if simultaneous, end to end if they are alike."""

import re
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
import soxr
from msgspec import structs

from swaywatch.errors import InputError
from swaywatch.io.channels import MAX_NAME_LENGTH, ChannelEntry, fold
from swaywatch.io.recording import MAX_OVERLAP_S, Recording
from swaywatch.modal.setup import ENOUGH_S, Take
from swaywatch.signals import Span

MOST_SETUPS = 100
MOST_UNDATED = 40  # more files than this, with no dates, follow each other
HEAD_S = 240.0
MOST_TESTED = 8  # channels of each file
STRETCHES = 3
HEAD_RATE_HZ = 50.0
LOCKED_BINS = 24
LOCKED = 0.75
RUNNING_CLOCK_S = 60.0  # an earlier first stamp only counts from when its logger was switched on


def arrange(parts: Sequence[Recording], references: Sequence[str | int] = ()) -> list[Take]:
    """The set-ups, in an order in which each shares a channel with an earlier one.

    Channels of one name are one place, unless `references` says that only those stayed.
    """
    if len(parts) == 1:
        return [Take(parts[0].name, parts[0])]
    dated = all(one.dated for one in parts)
    groups = _by_time(parts) if dated else _by_motion(parts, references)
    names = [_names([parts[n] for n in members]) for members in groups]
    if references:
        names = _roving(names, references, _labels([parts[members[0]] for members in groups]))

    alike: dict[object, list[int]] = {}
    for number, members in enumerate(groups):
        key = tuple(frozenset(fold(name) for name in lane.values()) for lane in names[number])
        # What is no file of its own cannot be opened again as part of a series.
        whole = all(
            parts[n].paths and sum(p.paths == parts[n].paths for p in parts) == 1 for n in members
        )
        alike.setdefault(key if whole else number, []).append(number)
    if len(alike) > MOST_SETUPS:
        raise InputError(
            f"{parts[0].name}: {len(alike)} set-ups, but a survey has {MOST_SETUPS} at most."
        )
    takes = []
    for numbers in alike.values():
        lanes = [
            _lane([parts[n] for n in dict.fromkeys(files)], lane)
            for *files, lane in zip(*(groups[n] for n in numbers), names[numbers[0]], strict=True)
        ]
        files = [parts[n].name for n in dict.fromkeys(n for m in numbers for n in groups[m])]
        name = files[0] + f" and {len(files) - 1} more" * (len(files) > 1)
        takes.append(Take(name, lanes[0]) if len(lanes) == 1 else _side_by_side(name, lanes))
    return _linked(takes, bool(references))


def _side_by_side(name: str, lanes: Sequence[Recording]) -> Take:
    recording = Recording.beside(lanes)
    names = [one.name for one in recording.channels]
    columns = [[names.index(one) for one in _moving(lane)] for lane in lanes]
    return Take(name, recording, [own for own in columns if own])


def _moving(recording: Recording) -> list[str]:
    return [one.name for one in recording.channels if one.kind == "acceleration"]


def _span(recording: Recording) -> Span:
    start_s = recording.start_s or 0.0
    return start_s, max((block.end_s for block in recording.blocks()), default=start_s)


def _by_time(parts: Sequence[Recording]) -> list[list[int]]:
    """Each largest set of files that ran together. A reference's may run through several."""
    order = sorted(range(len(parts)), key=lambda n: parts[n].start_s or 0.0)
    if len({frozenset(_moving(one)) for one in parts}) == 1:
        # A long series is not read twice, if its first two files do not overlap.
        (start_s, end_s), next_s = _span(parts[order[0]]), parts[order[1]].start_s or 0.0
        if end_s - next_s < min(MAX_OVERLAP_S, (end_s - start_s) / 2):
            return [[n] for n in order]
    spans = [_span(one) for one in parts]
    found: list[list[int]] = []
    for start_s, end_s in pairwise(sorted({time_s for span in spans for time_s in span})):
        running = [n for n, span in enumerate(spans) if span[0] <= start_s < span[1]]
        if running and end_s - start_s >= min(ENOUGH_S, *(np.ptp(spans[n]) / 2 for n in running)):
            found += [running] * (running not in found)
    found += [[n] for n in order if not any(n in members for members in found)]
    return [one for one in found if not any(set(one) < set(other) for other in found)]


def _by_motion(parts: Sequence[Recording], references: Sequence[str | int]) -> list[list[int]]:
    """Without dates, files are simultaneous if their clocks or their motion are in step."""
    groups = [[n] for n in range(len(parts))]
    layouts = [set(map(fold, _moving(one))) for one in parts]
    # Files that share only some channels, or a reference, are set-ups however they move.
    roving = any(
        one & other and (one != other or one & _folded(references))
        for one, other in combinations(layouts[:MOST_UNDATED], 2)
    )
    if len(parts) <= MOST_UNDATED and all(one.paths for one in parts) and not roving:
        rate_hz = min(HEAD_RATE_HZ, *(one.rate_hz for one in parts))
        heads = [_head(one, rate_hz) for one in parts]
        for one, other in combinations(range(len(parts)), 2):
            first, second = (next(group for group in groups if n in group) for n in (one, other))
            apart = first is not second and parts[one].paths != parts[other].paths
            clocks_s = parts[one].clock_s or 0.0, parts[other].clock_s or 0.0
            one_clock = min(clocks_s) > RUNNING_CLOCK_S and np.ptp(clocks_s) < 1
            if apart and (one_clock or _in_step(heads[one], heads[other])):
                groups.remove(second)
                first[:] = sorted(first + second)
        # Directions that do not move together, each in a file of its own.
        if len(groups) > 1 and len(set().union(*layouts)) == sum(map(len, layouts)):
            seconds = [np.ptp(_span(one)) for one in parts]
            groups = [list(range(len(parts)))] if np.ptp(seconds) < 0.01 * max(seconds) else groups
    return groups


def _head(recording: Recording, rate_hz: float) -> np.ndarray:
    """The steps in the first minutes of acceleration, channels by time."""
    moving = [one.kind == "acceleration" for one in recording.channels]
    rows = [np.zeros((0, sum(moving)))]
    for block in recording.blocks():
        rows.append(np.nan_to_num(block.samples[:, moving][:, :MOST_TESTED], posinf=0, neginf=0))
        if sum(map(len, rows)) >= HEAD_S * recording.rate_hz:
            break
    samples = np.concatenate(rows[1:] or rows)
    return np.diff(np.asarray(soxr.resample(samples - samples[:1], recording.rate_hz, rate_hz)).T)


def _in_step(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two channels keep one phase, over a run of bins and in every stretch of time.

    A tone does so in only a few bins, and two blows or earthquakes in only one stretch.
    """
    size = min(one.shape[1], other.shape[1]) // STRETCHES
    if size < 4 * LOCKED_BINS or np.array_equal(one, other):
        return False

    def phasors(steps: np.ndarray) -> np.ndarray:
        stretches = steps[:, : STRETCHES * size].reshape(len(steps), STRETCHES, size)
        bins = np.fft.rfft(stretches * np.hanning(size) ** 2)
        # What a loud tone leaks into the bins round it counts for nothing.
        around = np.apply_along_axis(np.convolve, 2, np.abs(bins), np.ones(LOCKED_BINS), "same")
        return np.asarray(bins / (np.abs(bins) + 1e-3 * around + 1e-100))

    sums = np.cumsum(phasors(one).transpose(2, 0, 1) @ phasors(other).conj().T, axis=0)
    runs = np.abs(sums[LOCKED_BINS:] - sums[:-LOCKED_BINS])
    return bool(runs.max(initial=0) > LOCKED * LOCKED_BINS * STRETCHES)


def _labels(parts: Sequence[Recording]) -> list[str]:
    """The words by which the files' names differ, or else their numbers."""
    words = [re.findall(r"[^\W_]+", re.sub(r"\.[A-Za-z]\w*$", "", one.name)) for one in parts]
    common = set.intersection(*map(set, words))
    labels = ["-".join(word for word in own if word not in common)[-24:] for own in words]
    distinct = all(labels) and len(set(labels)) == len(labels)
    return labels if distinct else [str(n + 1) for n in range(len(parts))]


def _names(together: Sequence[Recording]) -> list[dict[str, str]]:
    """For each simultaneous file, what its channels are called in the survey."""
    every = [fold(name) for one in together for name in _moving(one)]
    clash = len(set(every)) < len(every)
    return [
        {name: f"{label}.{name}" if clash else name for name in _moving(one)}
        for one, label in zip(together, _labels(together), strict=True)
    ]


def _folded(references: Sequence[str | int]) -> set[str]:
    return {fold(f"ch{one}" if isinstance(one, int) else one) for one in references}


def _roving(
    names: list[list[dict[str, str]]], references: Sequence[str | int], labels: Sequence[str]
) -> list[list[dict[str, str]]]:
    """Every channel but the references is another place in each set-up."""
    wanted = _folded(references)

    def called(name: str) -> set[str]:
        return {fold(name), fold(name.partition(".")[0])}

    every = dict.fromkeys(name for lanes in names for lane in lanes for name in lane.values())
    if unknown := wanted - {one for name in every for one in called(name)}:
        raise InputError(
            f"--reference {min(unknown)}: there is no such channel in {', '.join(every)}."
        )
    return [
        [
            {old: new if called(new) & wanted else f"{label}.{new}" for old, new in lane.items()}
            for lane in lanes
        ]
        for lanes, label in zip(names, labels, strict=True)
    ]


def _lane(files: Sequence[Recording], names: dict[str, str]) -> Recording:
    """Files that follow each other, with their channels renamed."""
    first = files[0]
    options = first.options
    if any(old != new for old, new in names.items()):
        entries = options.channels or [ChannelEntry(input=one.name) for one in first.channels]
        prefix = next(new.removesuffix(old) for old, new in names.items() if old != new)
        renamed = (
            structs.replace(
                entry, input=column, name=names.get(one.name, prefix + one.name)[-MAX_NAME_LENGTH:]
            )
            for entry, one, column in zip(entries, first.channels, first.columns, strict=True)
        )
        options = structs.replace(options, channels=tuple(renamed))
    if len(files) > 1:
        return Recording([path for one in files for path in one.paths], options)
    return first if options is first.options else Recording(first.origin, options, name=first.name)


def _linked(takes: list[Take], stated: bool) -> list[Take]:
    def names(take: Take) -> set[str]:
        return set(map(fold, _moving(take.recording)))

    layouts = [names(one) for one in takes]
    numbered = all(re.fullmatch(r"ch\d+", name) for layout in layouts for name in layout)
    if numbered and not stated and any(one != layouts[0] for one in layouts):
        raise InputError(
            f"{takes[0].name}: the set-ups differ in their number of columns, which have no names. "
            "Say which columns stayed in place with --reference."
        )
    ordered, known = [takes.pop(0)], layouts[0]
    while takes:
        best = max(takes, key=lambda one: len(names(one) & known))
        if not names(best) & known:
            raise InputError(
                f"{best.name}: shares no channel with {ordered[0].name}, and does not seem to be "
                "from the same time, so their shapes cannot be joined. Give a sensor that stayed "
                "in place the same name in each, or run each file alone."
            )
        takes.remove(best)
        ordered.append(best)
        known |= names(best)
    return ordered
