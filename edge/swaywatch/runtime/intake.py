"""From sources to windows and seismic events: the one path that `run` and `replay` share."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Self

from msgspec import structs

from swaywatch.acquisition.clock import Calendar, GivenClock, Host
from swaywatch.acquisition.live import LiveWindows
from swaywatch.acquisition.quality import QualityControl, QualityMemory
from swaywatch.acquisition.readers import Readers
from swaywatch.acquisition.recorded import RecordedBlocks
from swaywatch.acquisition.windows import Assembler, Group
from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.estimate.regression import DriftModel, load_drift_model
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.earthquake.history import History
from swaywatch.earthquake.recorder.events import EventRecorder
from swaywatch.earthquake.trigger.coincidence import LEAD_IN_S
from swaywatch.signals import WINDOW_S, Block, Window
from swaywatch.sources.base import KeepsStrongMotion, Resumes, Source
from swaywatch.storage import folder
from swaywatch.storage.accelerograms import EventFolder

IDLE_S = 0.25


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """Shows that the pipeline still turns, and gives its consumer a moment for other work."""


Item = Window | SeismicEvent | Heartbeat


class Acquisition:
    """An iterator of windows, seismic events and heartbeats, in order of time.

    It ends when `stop` is set or every recording has ended. `resume_s` is the end of the last
    window that was judged, and `memory` is what `.memory` was then. Heartbeats come only when
    `heartbeat_s` is given. Live sources are read ahead, so the consumer may stall for minutes.

    Recordings are read again from a little before `resume_s`, so that shaking is summed up as it
    would be without the stop. `shaking_from_s` is the start of any that reaches into that lead-in.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        stop: Event | None = None,
        resume_s: float | None = None,
        shaking_from_s: float | None = None,
        building: BuildingConfig | None = None,
        record_dir: Path | None = None,
        history: Callable[[], History] = History,
        drift_model: Callable[[], DriftModel] = load_drift_model,
        memory: QualityMemory | None = None,
        heartbeat_s: float | None = None,
        host: Host | None = None,
    ) -> None:
        self._sources = sources
        self._stop = stop or Event()
        self._resume_s, self._shaking_from_s = resume_s, shaking_from_s
        self._building, self._record_dir = building, record_dir
        self._history, self._drift_model = history, drift_model
        self._quality = QualityControl(memory)
        self._heartbeat_s = heartbeat_s
        self._host = host or Host()
        self._beat_s = self._host.monotonic()
        self._readers: Readers | None = None
        self._timeline: LiveWindows | None = None
        self._items = self._run()

    @property
    def memory(self) -> QualityMemory:
        return self._quality.memory

    def forget(self, channel: str | None = None) -> None:
        """Learn one sensor's gravity and noise anew, or every sensor's."""
        self._quality.forget(channel)

    @property
    def problems(self) -> tuple[str, ...]:
        """What is wrong with the sources just now, each with its fix."""
        failures = list(self._readers.failures.values()) if self._readers else []
        own = [text for source in self._sources for text in getattr(source, "problems", ())]
        return (*failures, *own, *(self._timeline.problems if self._timeline else ()))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        return next(self._items)

    def close(self) -> None:
        self._items.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> Generator[Item, None, None]:
        archive = self._archive = EventFolder(self._record_dir) if self._record_dir else None
        self._recorder = EventRecorder(
            self._sensors(), self._building, archive, self._history, self._drift_model
        )
        for source in self._sources:
            if self._record_dir and isinstance(source, Resumes):
                source.resume_in(self._record_dir.with_name(folder.POSITIONS), keeps=True)
        readers = self._readers = Readers(self._sources, self._host)
        live = all(source.live for source in self._sources)
        try:
            yield from self._live(readers) if live else self._recorded(readers)
        finally:
            readers.close()
            if archive:
                archive.close()

    def _publish(self, event: SeismicEvent) -> Iterator[SeismicEvent]:
        """The consumer has saved an event's messages by the time it asks for the next item."""
        yield event
        self._recorder.published(event)

    def _sensors(self) -> list[Group]:
        """The channels that share a mount. A source of several says so with `devices`."""
        return [
            device
            for source in self._sources
            for device in getattr(source, "devices", [source.channels])
        ]

    def _heartbeat(self) -> Iterator[Heartbeat]:
        if self._heartbeat_s is not None:
            now_s = self._host.monotonic()
            if now_s - self._beat_s >= self._heartbeat_s / 2:
                self._beat_s = now_s
                yield Heartbeat()

    def _recorded(self, readers: Readers) -> Iterator[Item]:
        assembler = Assembler(self._sources, self._quality)
        clock = GivenClock()
        read_from_s = self._resume_s
        if read_from_s is not None:
            shaking_s = math.inf if self._shaking_from_s is None else self._shaking_from_s
            read_from_s = min(read_from_s, shaking_s) - LEAD_IN_S
        self._recorder.will_see_again(-math.inf if read_from_s is None else read_from_s)
        recordings = RecordedBlocks(self._sources, self._stop, read_from_s)
        unknown = {name for source in self._sources for name in getattr(source, "unknown", ())}
        events: deque[SeismicEvent] = deque()
        for _, block in recordings:
            if block is not None and len(block.samples):
                unjudged = block if self._resume_s is None else block.since(self._resume_s)
                if len(unjudged.samples):
                    assembler.add(unjudged, clock)
                events += self._recorder.feed(_without(block, unknown) if unknown else block)
            if (horizon_s := recordings.horizon_s) == math.inf:
                events += self._recorder.close()
            # A live thermometer beside a recording reads at the recording's present.
            while assembler.start_s is not None and (arrival := readers.get(0)):
                assembler.add(arrival.block, GivenClock(assembler.start_s - arrival.block.start_s))
            for window in assembler.recorded(horizon_s, self._resume_s):
                while events and events[0].time_s <= window.end_s:
                    yield from self._publish(events.popleft())
                yield self._marked(window, window.end_s)
                if self._stop.is_set():
                    return
            while events and events[0].time_s <= horizon_s:
                yield from self._publish(events.popleft())
            yield from self._heartbeat()

    def _live(self, readers: Readers) -> Iterator[Item]:
        timeline = self._timeline = LiveWindows(
            self._sources, self._quality, self._host, self._resume_s
        )
        recorder, sensors, offset_s = self._recorder, self._sensors(), timeline.date_offset_s
        keepers = [source for source in self._sources if isinstance(source, KeepsStrongMotion)]
        idle_s = min(IDLE_S, (self._heartbeat_s or math.inf) / 2)

        def dated(events: list[SeismicEvent]) -> Iterator[SeismicEvent]:
            for event in events:
                yield from self._publish(_dated(event, timeline.calendar))

        while not self._stop.is_set():
            host_s = self._host.monotonic()
            arrival = readers.get(idle_s)
            # Behind a backlog, the present is when the block in hand arrived.
            host_s = arrival.arrived_s if arrival else host_s
            epoch = timeline.epoch
            if arrival:
                timeline.add(arrival)
            if timeline.epoch != epoch or (
                timeline.date_offset_s != offset_s and not recorder.busy
            ):
                yield from dated(recorder.close())
                offset_s = timeline.date_offset_s
            if self._sensors() != sensors:
                recorder.arrange(sensors := self._sensors())
            for block in timeline.motion(host_s, offset_s):
                yield from dated(recorder.feed(block, timeline.clock_ok))
            for keeper in keepers:
                for block, receipt in keeper.take_kept(offset_s, timeline.clock_ok):
                    recorder.feed_late(block, receipt)
            now_s = timeline.now_s(host_s) + offset_s
            yield from dated(recorder.advance(now_s, timeline.expecting(host_s)))
            self._send_receipts()
            for window, end_s in timeline.windows(host_s):
                yield self._marked(window, end_s + offset_s)
            yield from self._heartbeat()
        yield from dated(recorder.close())

    def _send_receipts(self) -> None:
        """A forwarder forgets its copy only once ours is on the disk."""
        receipts, self._recorder.receipts = self._recorder.receipts, []
        for receipt in receipts:
            if self._archive:
                self._archive.after_saving(receipt)
            else:
                receipt()

    def _marked(self, window: Window, end_s: float) -> Window:
        if not self._recorder.overlaps(end_s - WINDOW_S, end_s):
            return window
        spans = self._recorder.shaken_spans(end_s - WINDOW_S, end_s) or [(0.0, 0.0)]
        return replace(window, shaking=True, spoiled=(*window.spoiled, *spans))


def _without(block: Block, unknown: set[str]) -> Block:
    """A channel in an unknown unit can neither trigger nor measure an earthquake."""
    kept = [n for n, one in enumerate(block.channels) if one.name not in unknown]
    channels = tuple(block.channels[n] for n in kept)
    return replace(block, channels=channels, samples=block.samples[:, kept])


def _dated(event: SeismicEvent, calendar: Calendar) -> SeismicEvent:
    """An event is never dated before a window that has gone out, even after a clock step."""
    if calendar.last_s is None or event.time_s >= calendar.last_s:
        return event
    clock_ok = event.clock_ok and not calendar.behind
    return structs.replace(event, time_s=calendar.last_s, clock_ok=clock_ok)
