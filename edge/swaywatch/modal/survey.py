"""A survey: the modes of one or more set-ups, and what was wrong with their recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from swaywatch.config.building import BuildingConfig
from swaywatch.errors import InputError
from swaywatch.io.channels import fold
from swaywatch.io.recording import Recording
from swaywatch.modal.identify import credible, measure
from swaywatch.modal.merge import Sighting, join_twins, merge
from swaywatch.modal.mode import ModeEstimate
from swaywatch.modal.setup import USUAL_BAND_HZ, Band, Setup, Take
from swaywatch.protocol.fields import Fault
from swaywatch.signals import Channel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from swaywatch.figures import FigurePath

NEAR = 0.05  # how far from its peak a frequency to add or drop may be
MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Choices:
    """What the user decides: the band, and the peaks to add to the modes or to drop from them."""

    band_hz: Band | None = None
    add_hz: Sequence[float] = ()
    drop_hz: Sequence[float] = ()


@dataclass(frozen=True, slots=True)
class Survey:
    """What `swaywatch.modes` found.

    Attributes:
        modes: The modes, lowest first.
        tones_hz: Peaks that are too sharp for modes, as from machines.
        band_hz: The frequencies between which modes were looked for.
        above_band_hz: The frequencies of modes that lie above it.
        sensors: The acceleration channels of all set-ups, in the order of each mode's `shape`.
        notes: What was wrong with the recordings, and what was done with them, in words.
    """

    name: str
    setups: tuple[Setup, ...] = field(repr=False)
    sensors: tuple[Channel, ...] = field(repr=False)
    modes: tuple[ModeEstimate, ...]
    tones_hz: tuple[float, ...]
    band_hz: Band
    above_band_hz: tuple[float, ...]
    notes: tuple[str, ...]
    site: str | None = None
    building: BuildingConfig | None = field(default=None, repr=False)

    @property
    def recording(self) -> Recording:
        """The first set-up's."""
        return self.setups[0].recording

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the `sensors`."""
        return tuple(one.name for one in self.sensors)

    @property
    def seconds(self) -> float:
        """The length of all set-ups, without their gaps."""
        return sum(one.seconds for one in self.setups)

    @property
    def start_s(self) -> float | None:
        """The start in seconds since 1970 UTC, or None without dates."""
        return min((one.start_s for one in self.setups if one.start_s is not None), default=None)

    @property
    def temperature_c(self) -> float | None:
        """The mean air temperature, if a channel gives it."""
        known = [one.temperature_c for one in self.setups if one.temperature_c is not None]
        return float(np.mean(known)) if known else None

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(dict.fromkeys(fault for one in self.setups for fault in one.faults))

    def columns(self, setup: Setup) -> np.ndarray:
        """Where a set-up's channels are among the `sensors`."""
        names = [fold(name) for name in self.channels]
        if len(self.setups) == 1:
            return np.arange(len(names))
        return np.array([names.index(fold(one.name)) for one in setup.channels])

    def plot(self, path: "FigurePath" = None) -> "Figure":
        """Draw the spectrum and the shapes, into the file `path` or else a pyplot figure."""
        from swaywatch.modal.report import plots

        return plots.survey_figure(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What `swaywatch modes --json` prints."""
        from swaywatch.modal.report import tables

        return tables.survey_dict(self)

    def to_csv(self) -> str:
        """What `swaywatch modes --csv` writes: a row for each mode."""
        from swaywatch.modal.report import tables

        return tables.survey_csv(self)

    def to_html(self) -> str:
        """The page that `swaywatch modes --report` writes."""
        from swaywatch.modal.report import page

        return page.survey_page(self)


def analyse(
    name: str,
    takes: Sequence[Take],
    choices: Choices,
    progress: Callable[[float], object] | None = None,
) -> Survey:
    """Each of `takes` shares a channel with an earlier one."""

    def setup(number: int) -> Setup:
        def tell(done: float) -> object:
            return progress and progress((number + done) / len(takes))

        return Setup(takes[number], choices.band_hz or (0.0, USUAL_BAND_HZ[1]), tell)

    setups = tuple(map(setup, range(len(takes))))
    sensors = setups[0].channels
    for one in setups[1:]:
        known = {fold(sensor.name) for sensor in sensors}
        sensors += tuple(sensor for sensor in one.channels if fold(sensor.name) not in known)
    low_hz, high_hz = choices.band_hz or USUAL_BAND_HZ
    seen_hz = [one.spectra.frequency_hz[[0, -1]].tolist() for one in setups if one.spectra]
    if seen_hz:
        low_hz, high_hz = max(low_hz, min(seen_hz)[0]), min(high_hz, max(max(seen_hz, key=max)))
        if low_hz >= high_hz and choices.band_hz:
            raise InputError(
                f"{name}: it shows {min(seen_hz)[0]:.3g} to {max(map(max, seen_hz)):.3g} Hz. "
                "Choose a band in there, or record faster or for longer."
            )
    notes = [
        f"{PurePath(one.name).name}: {note}" if len(setups) > 1 else note
        for one in setups
        for note in one.notes
    ]
    survey = Survey(name, setups, sensors, (), (), (low_hz, high_hz), (), tuple(notes))
    survey = _with_modes(survey, choices)
    if survey.above_band_hz and not (survey.modes or choices.band_hz or choices.drop_hz):
        # Something small and stiff was measured, and no building.
        band_hz = USUAL_BAND_HZ[0], 1.5 * max(survey.above_band_hz)
        survey = analyse(name, takes, replace(choices, band_hz=band_hz), progress)
        note = (
            f"The modes lie above the usual band, which ends at {high_hz:.3g} Hz, so it was raised."
        )
        return replace(survey, notes=(*survey.notes, note))
    return survey


def _with_modes(survey: Survey, choices: Choices) -> Survey:
    low_hz, high_hz = survey.band_hz
    tones_hz = _distinct([hertz for one in survey.setups for hertz in one.tones_hz])
    merged = _merged(survey, [one.modes for one in survey.setups])
    # A user who sets the band's low end says that the first mode is above it.
    found = list(join_twins(credible([m for m in merged if m.frequency_hz >= low_hz], tones_hz)))
    modes = [one for one in found if one.frequency_hz <= high_hz]
    beyond_hz = [hertz for one in survey.setups for hertz in one.beyond_hz]
    above_hz = _distinct([one.frequency_hz for one in found if one not in modes] + beyond_hz)
    notes = list(survey.notes)
    if above_hz:
        named = ", ".join(f"{hertz:.4g}" for hertz in above_hz[:MOST_NAMED])
        notes.append(
            f"Modes above the band, which ends at {high_hz:.3g} Hz: {named} Hz"
            f"{' and more' * (len(above_hz) > MOST_NAMED)}. Raise it with --band to list them."
        )
    notes += [
        f"A peak at {one.frequency_hz:.4g} Hz shows only in {PurePath(setup.name).name}, and is "
        "not listed. If it is a mode, --add lists it."
        for setup in survey.setups
        for one in setup.modes
        if one.weight == 1 and one.frequency_hz < high_hz and not _nearest(merged, one.frequency_hz)
    ]
    for hertz in choices.drop_hz:
        if (mode := _nearest(modes, hertz)) is None:
            listed = ", ".join(f"{one.frequency_hz:.4g} Hz" for one in modes) or "none"
            raise InputError(f"No mode to drop is within 5% of {hertz:g} Hz. There are: {listed}.")
        modes.remove(mode)
        notes.append(f"The peak at {mode.frequency_hz:.4g} Hz was dropped by choice.")
    for hertz in choices.add_hz:
        mode = _added(survey, modes, hertz)
        if all(mode.distance(one) > 0.3 for one in modes):
            modes.append(mode)
            tones_hz = [one for one in tones_hz if abs(one / mode.frequency_hz - 1) > 0.01]
            notes.append(f"The peak at {mode.frequency_hz:.4g} Hz was added by choice.")
    return replace(
        survey,
        modes=tuple(sorted(modes, key=lambda one: one.frequency_hz)),
        tones_hz=tuple(one for one in tones_hz if low_hz <= one <= high_hz),
        above_band_hz=tuple(above_hz),
        notes=tuple(notes),
    )


def _merged(survey: Survey, modes: Sequence[Sequence[ModeEstimate]]) -> list[ModeEstimate]:
    sightings = [
        Sighting(survey.columns(setup), own, setup.quiet)
        for setup, own in zip(survey.setups, modes, strict=True)
    ]
    return merge(sightings, len(survey.sensors))


def _added(survey: Survey, modes: Sequence[ModeEstimate], hertz: float) -> ModeEstimate:
    low_hz, high_hz = survey.band_hz
    if not low_hz <= hertz <= high_hz:
        raise InputError(
            f"{hertz:g} Hz to add is outside the band, {low_hz:.3g} to {high_hz:.3g} Hz."
        )
    fitted = []
    for setup in survey.setups:
        found = measure(setup.spectra, hertz, modes) if setup.spectra else None
        near = found is not None and abs(found.frequency_hz / hertz - 1) < NEAR
        fitted.append([found] if found and near else [])
    if (mode := _nearest(_merged(survey, fitted), hertz)) is None:
        raise InputError(f"There is no peak to add within 5% of {hertz:g} Hz. See the spectrum.")
    return mode


def _nearest(modes: Sequence[ModeEstimate], hertz: float) -> ModeEstimate | None:
    near = [one for one in modes if abs(one.frequency_hz / hertz - 1) < NEAR]
    return min(near, key=lambda one: abs(one.frequency_hz - hertz), default=None)


def _distinct(frequencies_hz: Sequence[float]) -> list[float]:
    kept: list[float] = []
    for hertz in sorted(frequencies_hz):
        if not kept or hertz > 1.006 * kept[-1]:
            kept.append(hertz)
    return kept
