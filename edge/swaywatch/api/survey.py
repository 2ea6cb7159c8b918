"""`swaywatch.modes` and `swaywatch.compare`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from swaywatch import config as configuration
from swaywatch.api.read import PathLike, RecordingLike, read, read_each
from swaywatch.config import Config, source_type
from swaywatch.errors import InputError
from swaywatch.io import files
from swaywatch.io.channels import ChannelEntry, fold
from swaywatch.io.recording import Recording
from swaywatch.io.source import FileOptions
from swaywatch.io.units import UNKNOWN
from swaywatch.modal.arrange import arrange
from swaywatch.modal.comparison import SurveyComparison, compare_surveys
from swaywatch.modal.survey import Choices, Survey, analyse

MOST_WEATHER = 0.3
MOST_CHOICES = 100
LOWEST_BAND_HZ = 0.005

SurveyLike = RecordingLike | Sequence[RecordingLike]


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
    given = {"rate_hz": rate_hz, "unit": unit, "layout": layout}
    given = {key: value for key, value in given.items() if value is not None}
    parts = _parts(recording, config, given, _listed(channels))
    name = parts[0].name + f" and {len(parts) - 1} more" * (len(parts) > 1)
    survey = analyse(name, arrange(parts, _listed(references)), choices, progress)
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


def _parts(
    recording: SurveyLike | None, config: Config | None, given: dict[str, Any], wanted: list[Any]
) -> list[Recording]:
    """Each file, or each set-up in a file, with the channels that the user chose or placed."""
    sources = [(config.context(n), one) for n, one in enumerate(config.sources)] if config else []
    listed = [
        entry
        for context, one in sources
        for entry in context.convert(one.get("channels", []), list[ChannelEntry])
    ]
    own = [
        (context, context.convert({k: v for k, v in one.items() if k != "type"}, FileOptions))
        for context, one in sources
        if source_type(one) == "file"
    ]
    reads: list[tuple[Any, FileOptions | None, Sequence[ChannelEntry]]]
    if recording is not None:
        several = isinstance(recording, list | tuple) and all(
            isinstance(one, Recording) or (isinstance(one, np.ndarray) and one.ndim == 2)
            for one in recording or [None]
        )
        # A live sensor's `input` is no column of a file.
        listed = listed if own else [structs.replace(one, input=None, unit=None) for one in listed]
        every: Any = recording if several else [recording]
        reads = [(one, own[0][1] if own else None, listed) for one in every]
    elif own:
        reads = [
            (files.find(_listed(one.path), context.folder), one, one.channels or ())
            for context, one in own
        ]
    else:
        raise InputError("Name a recording, or a configuration that has a `file` source.")

    parts = []
    for source, stated, entries in reads:
        options = {key: getattr(stated, key, None) for key in ("rate_hz", "date_order", "layout")}
        if not isinstance(source, Recording):
            options["unit"] = getattr(stated, "unit", None) or UNKNOWN
        parts += _opened(source, options | given, entries, wanted)
    found = {
        fold(name)
        for one in parts
        for c in one.columns
        for name in (one.inputs[c].name, one.inputs[c].heading)
    }
    found |= {fold(channel.name) for one in parts for channel in one.channels}
    if lacking := [one for one in wanted if isinstance(one, str) and fold(one) not in found]:
        raise InputError(f"--channel {lacking[0]}: no file has a column of this name.")
    for number, part in enumerate(parts, 1):
        if len(parts) > 1 and not part.paths and part.name == "the array":
            part.name = f"set-up {number}"
    return parts


def _opened(
    source: Any, options: dict[str, Any], entries: Sequence[ChannelEntry], wanted: list[Any]
) -> list[Recording]:
    """A roving set-up has only some of the channels, so those are taken that each file has."""
    if wanted:
        known = {fold(str(key)): one for one in entries for key in (one.input, one.name)}
        entries = [known.get(fold(str(one)), ChannelEntry(input=one)) for one in wanted]
    if not entries:
        return (
            [read(source, **options)]
            if isinstance(source, Recording)
            else read_each(source, **options)
        )
    # Modes need no scale, so a column that is asked for counts as acceleration, in any unit.
    entries = [
        structs.replace(one, unit=UNKNOWN)
        if (wanted or one.floor is not None) and not (one.unit or one.kind)
        else one
        for one in entries
    ]
    named = [structs.replace(one, input=one.name) if one.input is None else one for one in entries]
    try:
        return read_each(source, **options, channels=named)
    except InputError:
        parts = read_each(source, **options)
    for number, part in enumerate(parts):
        has = {fold(name) for raw in part.inputs for name in (raw.name, raw.heading)}
        its = [one for one in named if fold(str(one.input)) in has]
        parts[number] = read(part, channels=its or entries)
        parts[number].paths = part.paths
    return parts
