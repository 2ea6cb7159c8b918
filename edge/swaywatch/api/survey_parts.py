"""Open each file of a survey by itself, with the channels that the user chose or placed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import structs

from swaywatch.api.read import RecordingLike, read, read_each
from swaywatch.config import Config, source_type
from swaywatch.errors import InputError
from swaywatch.io import files
from swaywatch.io.channels import ChannelEntry, fold
from swaywatch.io.recording import Recording
from swaywatch.io.source import FileOptions
from swaywatch.io.units import UNKNOWN

SurveyLike = RecordingLike | Sequence[RecordingLike]


def open_parts(
    recording: SurveyLike | None, config: Config | None, wanted: Sequence[str | int], **given: Any
) -> list[Recording]:
    """`wanted` are columns, and `given` are the options of `read`, which come before `config`'s."""
    given = {key: value for key, value in given.items() if value is not None}
    parts = []
    for source, stated, entries in _sources(recording, config):
        options = {key: getattr(stated, key, None) for key in ("rate_hz", "date_order", "layout")}
        if not isinstance(source, Recording):
            options["unit"] = getattr(stated, "unit", None) or UNKNOWN  # modes need no scale
        parts += _opened(source, options | given, _chosen(entries, wanted))
        if recording is None and not wanted:
            _require([one.name if one.input is None else one.input for one in entries], parts)
    _require(wanted, parts)
    for number, part in enumerate(parts, 1):
        if len(parts) > 1 and part.name == "the array":
            part.name = f"set-up {number}"
    return parts


def mixed_units(parts: Sequence[Recording]) -> list[str]:
    """A note, if only some channels have a known unit."""
    moving = [(c.name, one) for one in parts for c in one.channels if c.kind == "acceleration"]
    unknown = [name for name, part in moving if name in part.unknown]
    note = (
        f"Only some units are known, so the share of {', '.join(dict.fromkeys(unknown))} in the "
        "shapes may be wrong. State the others with --unit."
    )
    return [note] * (0 < len(unknown) < len(moving) and len(dict(moving)) > 1)


def _sources(
    recording: Any, config: Config | None
) -> list[tuple[Any, FileOptions | None, Sequence[ChannelEntry]]]:
    """What to read, each with the `file` source and the entries that describe it."""
    own, stated, live = [], None, []
    for number, source in enumerate(config.sources if config else ()):
        assert config is not None
        context, keys = config.context(number), {k: v for k, v in source.items() if k != "type"}
        if source_type(source) == "file":
            own.append((context.folder, context.convert(keys, FileOptions)))
            stated = own[0][1]
        else:
            live += context.convert(source.get("channels", []), list[ChannelEntry])
    if recording is None:
        if not own:
            raise InputError("Name a recording, or a configuration that has a `file` source.")
        return [
            (files.find(np.atleast_1d(one.path).tolist(), folder), one, one.channels or ())
            for folder, one in own
        ]
    # A live sensor's `input` and `unit` are not those of a file's column.
    entries = [entry for _, one in own for entry in one.channels or ()]
    entries = entries or [structs.replace(one, input=None, unit=None) for one in live]
    several = isinstance(recording, list | tuple) and all(
        isinstance(one, Recording) or (isinstance(one, np.ndarray) and one.ndim == 2)
        for one in recording or [None]
    )
    return [(one, stated, entries) for one in (recording if several else [recording])]


def _chosen(entries: Sequence[ChannelEntry], wanted: Sequence[str | int]) -> Sequence[ChannelEntry]:
    """A column that is asked for counts as acceleration, in any unit, and keeps its place."""
    known = {fold(str(key)): one for one in entries for key in (one.input, one.name)}
    chosen = [known.get(fold(str(one)), ChannelEntry(input=one, unit=UNKNOWN)) for one in wanted]
    return chosen or entries


def _opened(
    source: Any, options: dict[str, Any], entries: Sequence[ChannelEntry]
) -> list[Recording]:
    """A roving set-up has only some of the channels, so those are taken that each file has."""
    if not entries:
        return (
            [read(source, **options)]
            if isinstance(source, Recording)
            else read_each(source, **options)
        )
    named = [structs.replace(one, input=one.name) if one.input is None else one for one in entries]
    try:
        return [
            _with(one, named) for one in read_each(source, **options, channels=_unplaced(named))
        ]
    except InputError:
        parts = read_each(source, **options)
    return [
        _with(part, [one for one in named if fold(str(one.input)) in _names(part)] or entries)
        for part in parts
    ]


def _unplaced(entries: Sequence[ChannelEntry]) -> list[ChannelEntry]:
    return [structs.replace(one, floor=None) for one in entries]


def _with(part: Recording, entries: Sequence[ChannelEntry]) -> Recording:
    """A channel may have a floor though its unit is unknown, if its entry says so."""
    bare = read(part, channels=_unplaced(entries))
    placed = [
        structs.replace(entry, unit=UNKNOWN) if channel.name in bare.unknown else entry
        for entry, channel in zip(entries, bare.channels, strict=True)
    ]
    found = read(bare, channels=placed)
    found.paths = part.paths
    return found


def _names(part: Recording) -> set[str]:
    names = (name for raw in part.inputs for name in (raw.name, raw.heading))
    return {fold(name) for name in (*names, *(one.name for one in part.channels))}


def _require(columns: Sequence[str | int | None], parts: Sequence[Recording]) -> None:
    present = set().union(*map(_names, parts))
    for column in columns:
        if isinstance(column, str) and fold(column) not in present:
            raise InputError(f"{parts[0].name}: no file has a column {column!r}. Check its name.")
