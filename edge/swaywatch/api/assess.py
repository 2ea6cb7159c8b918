"""`swaywatch.assess`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec import structs

from swaywatch import config as configuration
from swaywatch.api.read import ChannelLike, PathLike, RecordingLike, read
from swaywatch.api.records import RecordsZip
from swaywatch.api.replay import file_source, saved_events
from swaywatch.config import Config, yamlfile
from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.assessment import Outcome
from swaywatch.earthquake.estimate.regression import DriftModel, load_drift_model
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.earthquake.recorder import summary
from swaywatch.earthquake.recorder.events import EventRecorder
from swaywatch.earthquake.series import within
from swaywatch.earthquake.trigger.course import LONGEST_S
from swaywatch.errors import InputError
from swaywatch.io.channels import ChannelEntry, unknown_unit
from swaywatch.protocol.earthquake import Assessment, Grade, Intensity, StoreyDrift, severity
from swaywatch.protocol.messages import EventMessage
from swaywatch.runtime import compose
from swaywatch.signals import Block, Channel
from swaywatch.sources.base import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from swaywatch.figures import FigurePath

# Only the gravest events keep their waveforms, so that memory does not grow with the recording.
DETAILED_EVENTS = 5


@dataclass(frozen=True)
class Assessed:
    """Each earthquake's `end` message. The properties are the gravest one's.

    Unless it was `triggered`, the shaking was too weak for a node to report it.
    """

    name: str
    building: BuildingConfig
    events: tuple[EventMessage, ...]
    triggered: bool
    dated: bool
    _outcomes: Mapping[str, Outcome] = field(repr=False)

    @property
    def event(self) -> EventMessage:
        return max(self.events, key=lambda one: _gravity(one.assessment))

    @property
    def assessment(self) -> Assessment:
        return self.event.assessment or summary.FAILED

    @property
    def shaking(self) -> Intensity | None:
        return self.event.shaking

    @property
    def grade(self) -> Grade | None:
        return self.assessment.grade

    @property
    def probabilities(self) -> dict[Grade, float]:
        return self.assessment.probabilities

    @property
    def drift(self) -> StoreyDrift | None:
        return self.assessment.drift

    def plot(self, path: "FigurePath" = None) -> "Figure":
        """Draw the gravest event's waveforms, into the file `path` or else a pyplot figure."""
        from swaywatch.report.plots import waveforms

        outcome = self._outcomes.get(self.event.id)
        if outcome is None or not outcome.record.traces:
            raise InputError(f"{self.name}: there is nothing to draw. {self.assessment.reason}")
        return waveforms(outcome, path)

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        from swaywatch.report.page import page

        gravest_first = sorted(self.events, key=lambda one: _gravity(one.assessment), reverse=True)
        return page(self.name, self.building, gravest_first, self._outcomes, self.dated)


def assess(
    recording: RecordingLike,
    building: BuildingConfig | Mapping[str, Any] | PathLike | None = None,
    *,
    config: Config | PathLike | None = None,
    rate_hz: float | None = None,
    unit: str | None = None,
    layout: str | None = None,
    channels: Sequence[ChannelLike] | None = None,
    site: str | None = None,
) -> Assessed:
    """Grade the damage of each earthquake in a recording, as a node would.

    Args:
        recording: Whatever `read` takes. A node's saved event brings its sensors' places, its
            building and the earlier damage, from the JSON beside it. If nothing in the recording
            would trigger a node, its strongest motion is graded.
        building: The keys of `building:`, such as {"type": "masonry", "storeys": 3}. They replace
            the same keys of `config` or of a saved event. A path is taken as `config`.
        config: The path of a node's configuration, for its `building` and its file source's
            `channels`, `rate_hz` and `unit`. With no file source, columns are matched by name.
        rate_hz, unit, layout, channels: As for `read`. Give each channel its `floor` and
            `direction`. One whose unit is not known is refused.
        site: Which `SITE` or `SITE/NODE` of the dashboard's `records.zip`, if it has several.

    Raises:
        InputError: The recording cannot be read, or the building contradicts itself or it.
    """
    if isinstance(building, str | os.PathLike):
        config, building = building, None
    if config is None:
        config = Config(site="assess", node="assess", sources=[], path=Path("assess"))
    elif not isinstance(config, Config):
        config = configuration.load(Path(config))
    if records := RecordsZip.given(recording):
        key, *others = records.chosen(site)
        if others:
            raise InputError(f"{records.path}: holds several buildings. {records.choices}")
        return assess_in(records, key, building, config)
    if site is not None:
        raise InputError("`site` chooses from the dashboard's records.zip, and this is none.")
    model = partial(load_drift_model, config.classifier)
    found = _Found()
    triggered = dated = True

    if not channels and (files := saved_events(config, recording)):
        name = _title([file.path for file in files])
        for file in sorted(files, key=lambda one: one.saved.start_s):
            described = _described(config.building or file.saved.building, building)
            saved = replace(file.saved, building=described)
            samples = file.samples()
            if saved.event.assessment and not saved.recording:
                # The node records on after it has spoken, and revises only for a real change.
                samples = within(samples, -np.inf, saved.event.time_s)
            found.add(*summary.end_of(saved, samples, model))
    else:
        described = _described(config.building, building)
        given: dict[str, Any] = {"unit": unit, "layout": layout}
        if channels:
            recording = read(recording, rate_hz=rate_hz, channels=channels, **given)
        source = file_source(config, recording, rate_hz, **given)
        if placed := _placed_by_name(source.channels, config):
            recording = read(recording, rate_hz=source.rate_hz, channels=placed, **given)
            source = file_source(config, recording, rate_hz, **given)
        name, dated = _title(source.paths) or source.name, source.dated
        if source.unknown:
            raise unknown_unit(name, source.unknown[0])
        _check(name, source, described)
        triggered = _record(source, described, model, found)
    events = tuple(compose.event(config, one) for one in found.ends.values())
    return Assessed(name, described, events, triggered, dated, found.outcomes)


def assess_in(
    records: RecordsZip,
    key: tuple[str, str],
    building: BuildingConfig | Mapping[str, Any] | None = None,
    config: Config | PathLike | None = None,
) -> Assessed:
    """One node's records, under its own site and name."""
    with records.unpacked(key) as paths:
        result = assess(paths, building, config=config)
    events = tuple(structs.replace(one, site=key[0], node=key[1]) for one in result.events)
    return replace(result, name="/".join(key), events=events)


def _title(paths: Sequence[Path]) -> str:
    # A name that is not UTF-8 could not be printed.
    first = os.fsencode(paths[0].name).decode(errors="replace") if paths else ""
    return first + (f" and {len(paths) - 1} more" if paths[1:] else "")


def _placed_by_name(channels: Sequence[Channel], config: Config) -> list[ChannelEntry]:
    """The places of columns that are named as the node's live channels are. Empty if none is."""
    if any(str(one.get("type")).lower() == "file" for one in config.sources):
        return []
    listed = [
        entry
        for number, one in enumerate(config.sources)
        for entry in config.context(number).convert(one.get("channels", []), list[ChannelEntry])
    ]
    known = {entry.name.casefold(): entry for entry in listed if entry.name}
    if any(one.floor is not None for one in channels):
        return []
    return [
        structs.replace(entry, input=one.name, unit=None)
        for one in channels
        if (entry := known.get(one.name.casefold()))
    ]


def _gravity(assessment: Assessment | None) -> tuple[object, ...]:
    """An aftershock that only repeats a grade comes after the shock that earned it."""
    assessment = assessment or summary.FAILED
    urgency, grade, mean = severity(assessment)
    return (
        urgency,
        grade,
        not assessment.earlier,
        mean,
        assessment.drift.ratio if assessment.drift else 0,
    )


class _Found:
    """Each event's latest end, and the detail of the gravest."""

    def __init__(self) -> None:
        self.ends: dict[str, SeismicEvent] = {}
        self.outcomes: dict[str, Outcome] = {}

    def add(self, end: SeismicEvent, outcome: Outcome | None = None) -> None:
        self.ends[end.id] = end
        if outcome:
            self.outcomes[end.id] = outcome
        if len(self.outcomes) > DETAILED_EVENTS:
            del self.outcomes[min(self.outcomes, key=lambda k: _gravity(self.ends[k].assessment))]


def _described(
    known: BuildingConfig | None, given: BuildingConfig | Mapping[str, Any] | None
) -> BuildingConfig:
    keys = dict(given) if isinstance(given, Mapping) else msgspec.to_builtins(given) or {}
    keys = msgspec.to_builtins(keys, enc_hook=lambda value: np.asarray(value).tolist())
    stated = {key: value for key, value in keys.items() if value not in (None, (), [])}
    merged = (msgspec.to_builtins(known) or {}) | stated
    if "storey_heights_m" in stated and "storeys" not in stated:
        merged.pop("storeys", None)
    return yamlfile.convert(merged, BuildingConfig, "building")


def _check(name: str, source: Source, building: BuildingConfig) -> None:
    moving = [one for one in source.channels if one.kind == "acceleration"]
    if all(one.direction == "z" for one in moving):
        raise InputError(f"{name}: has no horizontal acceleration, which a grade needs.")
    top = max(moving, key=lambda one: one.floor or 0)
    if building.storey_count and (top.floor or 0) > building.storey_count:
        raise InputError(
            f"{name}: {top.name} is on floor {top.floor}, but the building has "
            f"{building.storey_count} storeys. The ground is floor 0, and the roof is floor "
            f"{building.storey_count}."
        )


def _record(
    source: Source, building: BuildingConfig, model: Callable[[], DriftModel], found: _Found
) -> bool:
    """Run the node's recorder, and say whether it triggered."""
    recorder = EventRecorder([source.channels], building, model=model, on_outcome=found.add)
    strongest = 0.0, 0.0
    events = []
    for block in source.blocks(Event()):
        events += recorder.feed(block)
        strongest = max(strongest, (_swing(block), block.start_s))
    for event in (*events, *recorder.close()):
        if event.phase == "end":
            found.add(event)
    if found.ends:
        return True
    first_s, blocks = strongest[1] - LONGEST_S / 2, []
    for block in source.blocks(Event()):
        if block.start_s > first_s + LONGEST_S:
            break
        blocks += [block] * (block.end_s > first_s)
    found.add(*summary.assess_whole(blocks, building, model=model))
    return False


def _swing(block: Block) -> float:
    samples = block.samples[:, [one.kind == "acceleration" for one in block.channels]]
    swings = np.fmax.reduce(samples, initial=-np.inf) - np.fmin.reduce(samples, initial=np.inf)
    return float(np.fmax.reduce(swings, initial=0.0))
