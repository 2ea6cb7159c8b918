"""What `modes` and `compare` say: as words, tables, JSON and CSV."""

import csv
import io
from pathlib import PurePath
from typing import Any

import msgspec

from swaywatch.modal.comparison import ModeChange, SurveyComparison
from swaywatch.modal.mode import ModeEstimate
from swaywatch.modal.setup import Setup
from swaywatch.modal.survey import Survey
from swaywatch.signals import utc
from swaywatch.spreadsheet import cell

MOST_NAMED = 8
WEAK = 0.3
CSV_COLUMNS = (
    "mode", "frequency_hz", "frequency_low_hz", "frequency_high_hz", "damping", "damping_low",
    "damping_high", "origin",
)  # fmt: skip
CHANGE_COLUMNS = (
    "before (Hz)", "after (Hz)", "change", "95% interval", "MAC", "varies before", "varies after",
    "judged",
)  # fmt: skip


def survey_dict(survey: Survey) -> dict[str, Any]:
    modes = [
        {
            "frequency_hz": mode.frequency_hz,
            "frequency_error_hz": mode.error_hz,
            "frequency_interval_hz": mode.frequency_interval_hz,
            "damping": mode.damping,
            "damping_interval": mode.damping_interval,
            "shape": mode.shape.round(3).tolist(),
            "multiplicity": mode.multiplicity,
            "shapes": mode.shapes.T.round(3).tolist(),
            "origin": mode.origin,
        }
        for mode in survey.modes
    ]
    content = {
        "modes": modes,
        "tones_hz": survey.tones_hz,
        "band_hz": survey.band_hz,
        "above_band_hz": survey.above_band_hz,
        "channels": survey.channels,
        "setups": [
            {
                "channels": [c.name for c in one.channels],
                "seconds": one.seconds,
                "start": start(one),
            }
            for one in survey.setups
        ],
        "rate_hz": survey.recording.rate_hz,
        "seconds": survey.seconds,
        "start": start(survey),
        "temperature_c": survey.temperature_c,
        "faults": survey.faults,
        "notes": survey.notes,
    }
    return dict(_rounded(msgspec.to_builtins(content)))


def comparison_dict(comparison: SurveyComparison) -> dict[str, Any]:
    before, after = comparison.surveys
    content = {
        "verdict": comparison.verdict,
        "reason": comparison.reason,
        "modes": comparison.changes,
        "weather": comparison.weather,
        "before": survey_dict(before),
        "after": survey_dict(after),
    }
    return dict(_rounded(msgspec.to_builtins(content)))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(inner) for inner in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def survey_csv(survey: Survey) -> str:
    """Modes that are too close to tell apart have a row each, under one number."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*CSV_COLUMNS, *map(cell, survey.channels)])
    for number, mode in enumerate(survey.modes, 1):
        figures = (
            mode.frequency_hz,
            *mode.frequency_interval_hz,
            mode.damping,
            *mode.damping_interval,
        )
        for shape in mode.shapes.T:
            writer.writerow(
                _rounded([number, *figures, mode.origin, *(shape.round(4) + 0.0).tolist()])
            )
    return text.getvalue()


def is_export(head: bytes) -> bool:
    """Whether a file that starts so is empty, or one that `survey_csv` wrote."""
    return not head or ",".join(CSV_COLUMNS[:3]).encode() in head


def start(survey: Survey | Setup) -> str | None:
    return None if survey.start_s is None else f"{utc(survey.start_s):%Y-%m-%dT%H:%M:%SZ}"


def when(survey: Survey | Setup) -> str:
    return "" if survey.start_s is None else f"{utc(survey.start_s):%Y-%m-%d %H:%M} UTC"


def file_name(name: str) -> str:
    """A report's reader has no use for the folders of the computer that made it."""
    return PurePath(name).name or name


def length(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 180 else f"{seconds / 60:.0f} min"


def describe(survey: Survey) -> str:
    names = survey.channels
    text = f"{length(survey.seconds)} at {survey.recording.rate_hz:.5g} Hz of "
    text += ", ".join(names) if len(names) <= MOST_NAMED else f"{len(names)} channels"
    text += f", in {len(survey.setups)} set-ups" * (len(survey.setups) > 1)
    text += f", from {when(survey)}" * (survey.start_s is not None)
    return text + ("" if survey.temperature_c is None else f", at {survey.temperature_c:.0f} °C")


def band(survey: Survey) -> str:
    return "{:.2g} to {:.3g} Hz".format(*survey.band_hz)


def tones(survey: Survey) -> str:
    return ", ".join(f"{hertz:.2f}" for hertz in survey.tones_hz) + " Hz"


def no_modes(survey: Survey) -> str:
    advice = (
        "" if survey.above_band_hz else " Record for longer, higher up, or with a quieter sensor."
    )
    return f"No modes found from {band(survey)}.{advice}"


def mode_row(mode: ModeEstimate) -> tuple[str, ...]:
    """The frequency and the damping in percent, each with its interval."""
    digits = 2 if mode.damping < 0.0095 or mode.origin == "decay" else 1
    return (
        f"{mode.frequency_hz:.3f}",
        "{:.3f} to {:.3f}".format(*mode.frequency_interval_hz),
        f"{100 * mode.damping:.{digits}f}",
        " to ".join(f"{100 * one:.{digits}f}" for one in mode.damping_interval),
    )


def remarks(mode: ModeEstimate) -> list[str]:
    found = {"decay": ["from a free decay"], "added": ["added by choice"]}.get(mode.origin, [])
    if mode.multiplicity > 1:
        found.append(f"{mode.multiplicity} modes too close to tell apart")
    return found + ["a weak peak"] * (mode.weight < WEAK)


def change_row(change: ModeChange) -> tuple[str, ...]:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    interval = "-" if change.interval is None else "{:+.1%} to {:+.1%}".format(*change.interval)
    return (
        shown(change.before_hz, ".3f"),
        shown(change.after_hz, ".3f"),
        shown(change.change, "+.1%"),
        interval,
        shown(change.mac, ".2f"),
        shown(change.before_variation, ".1%"),
        shown(change.after_variation, ".1%"),
        "yes" if change.judged else "no",
    )
