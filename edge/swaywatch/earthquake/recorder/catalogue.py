"""The events that the node knows of, their samples, and each one's latest assessment."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec import structs

from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.assessment import Outcome
from swaywatch.earthquake.estimate.regression import DriftModel, load_drift_model
from swaywatch.earthquake.event import Archive, SavedEvent, SeismicEvent
from swaywatch.earthquake.history import History
from swaywatch.earthquake.recorder import summary
from swaywatch.earthquake.series import Samples, span_of, within
from swaywatch.earthquake.trigger.course import LONGEST_S, Detection
from swaywatch.earthquake.trigger.devices import Devices

MAX_EVENTS = 256


@dataclass(frozen=True, slots=True)
class Assessor:
    """What an assessment needs beside the record. `on_outcome` is told the detail of each end.

    The model is loaded only when an earthquake comes, so a node at rest does not hold it.
    """

    building: BuildingConfig | None = None
    history: Callable[[], History] = History
    model: Callable[[], DriftModel] = load_drift_model
    on_outcome: Callable[[SeismicEvent, Outcome], None] | None = None


class Catalogue:
    """Only the samples last used stay in memory. The others are read from the archive."""

    def __init__(self, assessor: Assessor, archive: Archive | None) -> None:
        self._assessor, self._archive = assessor, archive
        self._events = {one.event.id: one for one in (archive.events() if archive else ())}
        self._seen_before: dict[str, SeismicEvent] = {}
        self._unpublished: dict[str, History] = {}
        self._held: tuple[SavedEvent, Samples] | None = None

    def __iter__(self) -> Iterator[SavedEvent]:
        return iter(list(self._events.values()))

    def will_see_again(self, from_s: float) -> None:
        """A recording is read again from here, so its events start afresh."""
        for saved in self:
            if saved.start_s >= from_s:
                self._seen_before[saved.event.id] = self._events.pop(saved.event.id).event

    def during(self, start_s: float, end_s: float) -> list[SavedEvent]:
        found = [one for one in self if one.start_s <= end_s and start_s <= one.end_s]
        return sorted(found, key=lambda one: one.start_s)

    def continued_by(self, found: Detection) -> SavedEvent | None:
        """The event that these are more of."""
        for saved in self.during(found.start_s, found.last_s):
            full = saved.end_s - saved.start_s > LONGEST_S - 1
            if not full or found.last_s < saved.end_s:
                return saved
        return None

    def begin(self, found: Detection, devices: Devices, clock_ok: bool) -> SavedEvent:
        name = summary.event_id(found.start_s)
        start = SeismicEvent(name, "start", found.start_s, found.time_s, found.confirmed)
        history = self._assessor.history()
        for other, later in self._unpublished.items():
            history = history.merged(later, other)
        saved = self._events[name] = SavedEvent(
            structs.replace(start, clock_ok=clock_ok, record=self._path(name)),
            found.confirmed,
            found.start_s,
            found.last_s,
            found.time_s,
            dict(devices.numbers),
            self._assessor.building or BuildingConfig(),  # a later description regrades nothing
            history,
        )
        self._held = saved, {}
        if len(self._events) > MAX_EVENTS:
            self._unpublished.pop(oldest := next(iter(self._events)), None)
            del self._events[oldest]
        return saved

    def samples(self, saved: SavedEvent) -> Samples:
        if self._held is None or self._held[0] is not saved:
            self._held = saved, self._archive.load(saved) if self._archive else {}
        return self._held[1]

    def keep(self, saved: SavedEvent, samples: Samples, devices: Devices) -> None:
        """These are now the event's samples."""
        # A device that is known no longer, or not yet, is taken to have a clock of its own.
        clocks = {key: clock for key, clock in saved.clocks.items() if not key.name.endswith("/*")}
        theirs = {devices.numbers.get(key): clock for key, clock in clocks.items()}
        for channel in samples:
            number = devices.numbers.get(channel, -1)
            clocks.setdefault(channel, theirs.setdefault(number, max([-1, *theirs.values()]) + 1))
        saved.clocks, saved.recording = clocks, True
        self._held = saved, samples
        if self._archive:
            self._archive.save(saved, samples)

    def release(self) -> None:
        if self._archive:
            self._held = None

    def assess(
        self,
        saved: SavedEvent,
        time_s: float,
        samples: Samples | None = None,
        stopped: bool = False,
    ) -> list[SeismicEvent]:
        """The event's end, unless it says the same as the last. With `samples`, it goes on."""
        before = saved.event
        saved.building = saved.building or self._assessor.building
        saved.recording = samples is not None
        if samples is None:
            samples = self.samples(saved)
        samples = within(samples, -math.inf, saved.end_s)
        end, outcome = summary.end_of(saved, samples, self._assessor.model, stopped)
        news = before.phase != "end" or summary.revises(end, before)
        if news:
            last = before if before.phase == "end" else self._seen_before.get(end.id)
            revision = 0
            if last and last.phase == "end":
                revision = last.revision + (last is before or summary.revises(end, last))
            saved.event = end = structs.replace(
                end, time_s=max(time_s, before.time_s), revision=revision, record=self._path(end.id)
            )
            saved.published = False
            if end.history is not None:
                self._unpublished[end.id] = end.history
            if outcome and self._assessor.on_outcome:
                self._assessor.on_outcome(end, outcome)
        if self._archive:
            self._archive.save(saved)
        return [end] if news else []

    def recover(self, devices: Devices) -> list[SeismicEvent]:
        """The ends that a crash or a power cut kept from being published."""
        found = []
        for saved in self:
            if saved.recording:
                samples = self.samples(saved)
                saved.end_s = max(saved.end_s, span_of(samples)[1])
                stopped = saved.interrupted and saved.event.phase == "start"
                if stopped:
                    saved.last_s = saved.end_s
                self.keep(saved, samples, devices)
                self.assess(saved, saved.end_s, stopped=stopped)
            if not saved.published:
                found.append(saved.event)
        return found

    def note_published(self, end: SeismicEvent) -> None:
        saved = self._events.get(end.id)
        if saved and end.phase == "end" and end.revision == saved.event.revision:
            saved.published = True
            self._unpublished.pop(end.id, None)
            if self._archive:
                self._archive.save(saved)

    def _path(self, event_id: str) -> str | None:
        return self._archive.path(event_id) if self._archive else None
