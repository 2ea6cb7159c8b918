"""`swaywatch.modes` and `swaywatch.compare`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaywatch import config as configuration
from swaywatch.api.read import PathLike
from swaywatch.api.survey_parts import SurveyLike, mixed_units, open_parts
from swaywatch.config import Config
from swaywatch.errors import InputError
from swaywatch.modal.arrange import arrange
from swaywatch.modal.comparison import SurveyComparison, compare_surveys
from swaywatch.modal.survey import Choices, Survey, analyse

MOST_WEATHER = 0.3
MOST_CHOICES = 100
LOWEST_BAND_HZ = 0.005


def modes(
    recording: SurveyLike | None = None,
    *,
    config: Config | PathLike | None = None,
    rate_hz: float | None = None,
    unit: str | None = None,
    layout: str | None = None,
    channels: Sequence[str | int] | None = None,
    references: Sequence[str | int] = (),
    band_hz: tuple[float, float] | None = None,
    add_hz: Sequence[float] = (),
    drop_hz: Sequence[float] = (),
    progress: Callable[[float], object] | None = None,
) -> Survey:
    """Operational modal analysis: natural frequencies, damping and shapes.

    Args:
        recording: Whatever `read` takes, or a list of recordings or arrays, one for each set-up.
            Files of one time are put side by side, and set-ups are merged on the channels that
            they share. All is streamed, so memory does not grow with the length.
        config: A node's configuration, for its `building` and the places of its `channels`.
            With no `recording`, its file sources are read.
        rate_hz, unit, layout: As for `read`. Modes need no unit.
        channels: The columns to use, by name or number from 0. They may be in any unit, such as
            a velocity's. By default, all acceleration.
        references: The channels that stayed in place, where the others moved between the
            set-ups but kept their names.
        band_hz: The lowest and the highest frequency of a mode. By default 0.04 and 80.
        add_hz, drop_hz: Peaks to list as modes whatever their evidence, and modes to leave out.
        progress: Called now and then with the share that has been read, from 0 to 1.

    Returns:
        A `Survey`, whose `modes` are in order of frequency. Noise gives none.
    """
    choices = _choices(band_hz, add_hz, drop_hz)
    if config is not None and not isinstance(config, Config):
        config = configuration.load(Path(config))
    parts = open_parts(
        recording, config, _listed(channels), rate_hz=rate_hz, unit=unit, layout=layout
    )
    name = parts[0].name + f" and {len(parts) - 1} more" * (len(parts) > 1)
    survey = analyse(name, arrange(parts, _listed(references)), choices, progress)
    survey = replace(survey, notes=(*survey.notes, *mixed_units(parts)))
    return replace(survey, site=config.site, building=config.building) if config else survey


def compare(
    before: Survey | SurveyLike,
    after: Survey | SurveyLike,
    *,
    weather: float | None = None,
    **options: Any,
) -> SurveyComparison:
    """Say whether a building's modes have changed between two surveys.

    Args:
        before, after: Each a result of `modes`, or whatever `modes` takes.
        weather: The relative change in frequency that the weather may explain, from 0, if it was
            the same, to 0.3. By default 0.03, or more when dates or temperatures call for it.
        options: Those of `modes`, such as `rate_hz` and `channels`, for both.

    Returns:
        A `SurveyComparison`, whose `verdict` is "changed", "unchanged" or "unknown".
    """
    if weather is not None and not 0 <= weather <= MOST_WEATHER:
        raise InputError(f"`weather` is a ratio from 0 to {MOST_WEATHER}: 0.03 allows 3%.")
    first, second = (
        one if isinstance(one, Survey) else modes(one, **options) for one in (before, after)
    )
    return compare_surveys(first, second, weather)


def _listed(given: Any) -> list[Any]:
    """One value or several, as plain Python values."""
    given = [] if given is None else [given] if np.isscalar(given) else given
    return [one.item() if isinstance(one, np.generic) else one for one in given]


def _choices(band_hz: Any, add_hz: Any, drop_hz: Any) -> Choices:
    band, added, dropped = _listed(band_hz), _listed(add_hz), _listed(drop_hz)
    if band and not (len(band) == 2 and 0 <= band[0] < band[1] and band[1] >= 0.1):
        raise InputError("--band (`band_hz`) takes a low and a high frequency, such as 0.5 and 20.")
    chosen = added + dropped
    if len(chosen) > MOST_CHOICES or not all(0 < one < math.inf for one in chosen):
        raise InputError(f"--add and --drop take up to {MOST_CHOICES} frequencies in Hz, above 0.")
    return Choices(
        (band[0] and max(band[0], LOWEST_BAND_HZ), band[1]) if band else None, added, dropped
    )
