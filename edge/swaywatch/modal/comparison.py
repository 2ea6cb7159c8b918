"""Has the building changed between two surveys?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec import Struct

from swaywatch.modal.identify import MACHINE_WANDER
from swaywatch.modal.mode import CLEAR_EVIDENCE, ModeEstimate
from swaywatch.modal.pairing import (
    MAIN_MODES,
    Pair,
    frequencies_by_part,
    main_modes,
    pair_modes,
    shows_weakly,
)
from swaywatch.modal.survey import Survey
from swaywatch.modal.weather import DAYS, Allowance, allowance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from swaywatch.figures import FigurePath

JUDGED_WEIGHT = 0.8
CERTAIN_EVIDENCE = 4.0  # with less, a mode is sometimes missed or its shape is rough
MOST_JUDGED = 6
BROADEST = 0.035
PLAIN_PROMINENCE = 6.0
PLAIN_EVIDENCE = 9.0
SURE_ERRORS = 2.0
SURE_ERRORS_OF_ONE = 2.6  # each of several modes has its own chance to stray
UNCHANGED_MARGIN = 0.02
SAME_SHAPE = 0.8

SurveyVerdict = Literal["changed", "unchanged", "unknown"]


class ModeChange(Struct, frozen=True):
    """One mode, before and after. A value is None where a survey lacks the mode.

    `change` is the relative change in frequency, and `interval` bounds it at 95%. `mac` is the
    modal assurance criterion, 1 for the same shape. A `variation` is the relative standard
    deviation between the parts of one survey. Only a mode that is `judged` counts for the verdict:
    the others are weak, or crowded by their neighbours.
    """

    before_hz: float | None
    after_hz: float | None
    change: float | None
    interval: tuple[float, float] | None
    mac: float | None
    before_variation: float | None
    after_variation: float | None
    before_damping: float | None
    after_damping: float | None
    judged: bool

    @property
    def error(self) -> float:
        return (
            (self.interval[1] - self.interval[0]) / (2 * SURE_ERRORS) if self.interval else np.inf
        )


@dataclass(frozen=True, slots=True)
class SurveyComparison:
    """What `swaywatch.compare` found.

    Attributes:
        verdict: "changed", "unchanged" or "unknown". Unchanged does not mean undamaged.
        reason: Why, in words.
        changes: Every mode of both surveys, in order of frequency.
        weather: The relative changes that the weather may explain.
        surveys: Before and after.
        pairs: For each of `changes`, the mode's index in each survey.
        parts_hz: For each survey, the frequencies in its consecutive parts: shape (parts, modes).
    """

    verdict: SurveyVerdict
    reason: str
    weather: Allowance
    surveys: tuple[Survey, Survey] = field(repr=False)
    parts_hz: tuple[np.ndarray, np.ndarray] = field(repr=False)
    pairs: tuple[Pair, ...] = field(repr=False)
    changes: tuple[ModeChange, ...]

    def plot(self, path: "FigurePath" = None) -> "Figure":
        """Draw both spectra and each change, into the file `path` or else a pyplot figure."""
        from swaywatch.modal.report import plots

        return plots.comparison_figure(self, path)

    def to_dict(self) -> dict[str, Any]:
        """What `swaywatch compare --json` prints."""
        from swaywatch.modal.report import tables

        return tables.comparison_dict(self)

    def to_html(self) -> str:
        """The page that `swaywatch compare --report` writes."""
        from swaywatch.modal.report import page

        return page.comparison_page(self)


def compare_surveys(
    before: Survey, after: Survey, weather: float | None = None
) -> SurveyComparison:
    parts = frequencies_by_part(before), frequencies_by_part(after)
    pairs = pair_modes(before, after)
    changes = [_change(pair, pairs, before, after, parts) for pair in pairs]
    allowed = allowance(before, after, weather)
    verdict, reason = _unusable(before, after) or _verdict(changes, allowed)
    if verdict == "unchanged":
        verdict, reason = _other_shapes(pairs, changes, before, after) or (verdict, reason)
    return SurveyComparison(
        verdict, reason, allowed, (before, after), parts, tuple(pairs), tuple(changes)
    )


def _change(
    pair: Pair, pairs: Sequence[Pair], before: Survey, after: Survey, parts: Sequence[np.ndarray]
) -> ModeChange:
    old, old_variation, old_error = _measured(before, pair.before, parts[0])
    new, new_variation, new_error = _measured(after, pair.after, parts[1])
    partners = [(p.before, p.after) for p in pairs if p.before is not None and p.after is not None]
    change = interval = None
    if old is not None and new is not None:
        change = new.frequency_hz / old.frequency_hz - 1
        reach = SURE_ERRORS * (1 + change) * float(np.hypot(old_error, new_error))
        interval = (change - reach, change + reach)
        judged = _is_reliable(old, before) and _is_reliable(new, after)
    elif old is not None:
        kept = [before.modes[first] for first, _ in partners]
        judged = _should_show(old, before, after, kept)
    else:
        assert new is not None
        kept = [after.modes[second] for _, second in partners]
        judged = _should_show(new, after, before, kept)
    return ModeChange(
        old.frequency_hz if old else None,
        new.frequency_hz if new else None,
        change,
        interval,
        pair.mac,
        old_variation,
        new_variation,
        old.damping if old else None,
        new.damping if new else None,
        judged,
    )


def _measured(
    survey: Survey, index: int | None, parts_hz: np.ndarray
) -> tuple[ModeEstimate | None, float | None, float]:
    """A mode, its variation between parts, and its relative error: the fit's or theirs."""
    if index is None:
        return None, None, np.inf
    mode = survey.modes[index]
    seen = parts_hz[:, index][np.isfinite(parts_hz[:, index])] / mode.frequency_hz
    error = mode.error_hz / mode.frequency_hz
    if len(seen) < 3:
        return mode, None, error
    variation = float(np.std(seen, ddof=1))
    return mode, variation, max(error, variation / np.sqrt(len(seen)))


def _is_crowded(mode: ModeEstimate, survey: Survey) -> bool:
    return any(one is not mode and mode.distance(one) < 1.5 for one in survey.modes)


def _is_reliable(mode: ModeEstimate, survey: Survey) -> bool:
    """Far up, peaks belong to floors and fittings more than to the building."""
    if mode in main_modes(survey):
        return True
    clear = mode.weight > JUDGED_WEIGHT and mode.width < BROADEST
    return clear and mode in main_modes(survey, MOST_JUDGED) and not _is_crowded(mode, survey)


def _should_show(
    mode: ModeEstimate, own: Survey, other: Survey, paired: Sequence[ModeEstimate]
) -> bool:
    """Whether it matters that the other survey lacks this mode."""
    main = main_modes(own)
    evidence = mode.evidence * min(other.seconds / own.seconds, 1.0)
    if mode.weight < JUDGED_WEIGHT or evidence < (
        CLEAR_EVIDENCE if mode is main[0] else CERTAIN_EVIDENCE
    ):
        return False
    if not other.band_hz[0] < mode.frequency_hz < 0.9 * other.band_hz[1]:
        return mode is main[0]
    if any(mode.distance(one) < 1 for one in paired):
        return False  # the other survey sees the two as one
    tone = any(abs(one / mode.frequency_hz - 1) < MACHINE_WANDER for one in other.tones_hz)
    local = mode.frequency_hz > 8 * main[0].frequency_hz or mode.damping < 0.005
    plain = mode.prominence > PLAIN_PROMINENCE and evidence > PLAIN_EVIDENCE
    matters = mode in main or (plain and not local and _is_reliable(mode, own))
    return (mode is main[0] or (matters and not tone)) and not shows_weakly(mode, own, other)


def _unusable(before: Survey, after: Survey) -> tuple[SurveyVerdict, str] | None:
    for which, survey in (("before", before), ("after", after)):
        if not any(one.is_long_enough for one in survey.setups):
            return "unknown", f"The survey from {which} is too short: record ten minutes or more."
        if not survey.modes:
            return "unknown", (
                f"No modes were found in the survey from {which}. Record for longer, higher up, "
                "or with a quieter sensor."
            )
    return None


def _verdict(changes: Sequence[ModeChange], allowed: Allowance) -> tuple[SurveyVerdict, str]:
    judged = [one for one in changes if one.judged]
    paired = [one for one in judged if one.change is not None]
    values = np.array([one.change for one in paired], float)
    errors = np.array([one.error for one in paired])
    main = slice(MAIN_MODES)
    weights = 1 / np.maximum(errors[main], 1e-3) ** 2
    common = float(values[main] @ weights / weights.sum()) if paired else 0.0
    common_error = float(weights.sum() ** -0.5) if paired else np.inf

    def beyond(value: np.ndarray | float, limits: tuple[float, float]) -> np.ndarray:
        return np.asarray(np.maximum(limits[0] - value, value - limits[1]))

    sure = beyond(values, allowed.possible) > SURE_ERRORS_OF_ONE * errors
    if beyond(common, allowed.possible) > SURE_ERRORS * common_error:
        subject = "The lowest frequencies are" if len(paired) > 1 else "The frequency is"
        return "changed", _changed(subject, common)
    if sure.any():
        worst = int(np.argmin(np.where(sure, values, np.inf)))
        return "changed", _changed(
            f"The mode at {paired[worst].before_hz:.3g} Hz is", values[worst]
        )

    for one in judged:
        if one.change is None:
            where = "before but not after" if one.before_hz else "after but not before"
            return "unknown", (
                f"A mode at {one.before_hz or one.after_hz:.3g} Hz is there {where}. Either the "
                "building changed, or the sensors' places or the excitation did. Repeat the survey."
            )
    if not paired:
        return "unknown", "The two surveys have no clear mode in common. Repeat the survey."
    # A change casts doubt only if chance alone would not give it.
    outside = (beyond(values, allowed.usual) > errors) & (abs(values) > SURE_ERRORS_OF_ONE * errors)
    together = beyond(common, allowed.usual) > 0 and abs(common) > SURE_ERRORS * common_error
    if together or outside.any():
        worst = int(np.argmax(beyond(values, allowed.usual) - errors))
        return "unknown", (
            f"The mode at {paired[worst].before_hz:.3g} Hz moved by {100 * values[worst]:+.1f}%. "
            "That is more than usual, but the weather or chance could explain it. Repeat the "
            "survey in weather like the first one's."
        )
    doubt = max(
        float(beyond(common, allowed.usual)) + SURE_ERRORS * common_error,
        min(float(beyond(values[0], allowed.usual)), abs(values[0]) - DAYS) + errors[0],
    )
    if doubt > UNCHANGED_MARGIN:
        return "unknown", "The surveys are too short to rule out a change. Record for longer."
    return "unchanged", (
        f"The lowest frequencies moved by {100 * common:+.1f}%, and no mode by more than weather "
        "and chance explain. Small or local damage does not show in frequencies."
    )


def _changed(subject: str, change: float) -> str:
    if change > 0:
        return (
            f"{subject} {100 * change:.1f}% higher, more than the weather explains. The building "
            "is stiffer or lighter than it was, or frozen."
        )
    return (
        f"{subject} {-100 * change:.1f}% lower, more than the weather explains. That is about "
        f"{100 * (1 - (1 + change) ** 2):.0f}% less stiffness, unless mass was added: inspect."
    )


def _other_shapes(
    pairs: Sequence[Pair], changes: Sequence[ModeChange], before: Survey, after: Survey
) -> tuple[SurveyVerdict, str] | None:
    for pair, change in zip(pairs, changes, strict=True):
        if pair.before is None or pair.after is None or pair.mac is None:
            continue
        modes = (before.modes[pair.before], before), (after.modes[pair.after], after)
        # Modes that overlap mix their shapes by chance.
        clear = all(
            mode in main_modes(survey)
            and mode.weight > JUDGED_WEIGHT
            and mode.evidence > CERTAIN_EVIDENCE
            and not _is_crowded(mode, survey)
            for mode, survey in modes
        )
        if clear and pair.mac < SAME_SHAPE:
            return "unknown", (
                f"The frequencies held, but the mode at {change.before_hz:.3g} Hz has another "
                f"shape (MAC {pair.mac:.2f}). If the sensors were placed as before, inspect."
            )
    return None
