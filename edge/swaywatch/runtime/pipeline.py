"""The pipeline that `run` and `replay` share: sources, windows, diagnosis, messages."""

import hashlib
import logging
import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

import msgspec
from msgspec import structs

from swaywatch.config import Config
from swaywatch.diagnosis import reasons
from swaywatch.diagnosis.detector import Measures, Period
from swaywatch.diagnosis.monitor import HISTORY_PART, Monitor, Settings
from swaywatch.diagnosis.parts import unpack
from swaywatch.diagnosis.states import Diagnosis, States
from swaywatch.dsp.db4 import db4_energies
from swaywatch.earthquake.estimate.regression import load_drift_model
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.earthquake.history import History
from swaywatch.errors import InputError
from swaywatch.models.model import Model
from swaywatch.protocol.earthquake import urgency
from swaywatch.protocol.messages import Layout, Message, Quality, StateMessage
from swaywatch.runtime import checkpoint, compose
from swaywatch.runtime.intake import Acquisition
from swaywatch.signals import WINDOW_S, Window
from swaywatch.sources.base import Source
from swaywatch.storage.actions import VERDICT_PART
from swaywatch.storage.rows import Parts

log = logging.getLogger(__name__)

HEARTBEAT_S = 0.25
SAME_EVENT_S = 1.0
# What a window showed, which a state between two windows repeats.
OBSERVED = ("clock_ok", "temperature_c", "quality", "layout")


class Pipeline:
    """Its messages are not yet numbered. Save `parts()` together with them."""

    def __init__(
        self,
        config: Config,
        model: Model | None,
        parts: Parts,
        latest: StateMessage | None = None,
    ) -> None:
        self._config = config
        limit_alarms = config.building is None or config.building.limit_alarms
        settings = Settings(config.baseline.minutes, config.classifier, limit_alarms)
        self.monitor = Monitor(settings, model, parts)
        self.checkpoint = checkpoint.load(parts) or checkpoint.Checkpoint(config.site)
        self.latest = self._resumed = latest
        if latest:
            self.monitor.states.resume(latest)

    def parts(self) -> Parts:
        return {**self.monitor.parts(), checkpoint.PART: self.checkpoint.pack()}

    def follow(
        self, sources: Sequence[Source], stop: Event, record_dir: Path | None = None
    ) -> Generator[list[Message], None, None]:
        """The messages of each window or event, and an empty list whenever time has passed."""
        live = any(source.live for source in sources)
        recordings, before_s = checkpoint.undated(sources), self.checkpoint.end_s
        all_new = not self.checkpoint.place(recordings) and len(recordings) == len(sources)
        # Recordings pass their last event again. A summary that now goes further is news.
        repeats = not (all_new or all(source.live for source in sources))
        event_s = self.checkpoint.event_s if repeats else None
        with Acquisition(
            sources,
            stop=stop,
            resume_s=None if all_new else before_s,
            shaking_from_s=self.checkpoint.shaking_from_s,
            building=self._config.building,
            record_dir=record_dir,
            history=lambda: self.monitor.history,
            drift_model=partial(load_drift_model, self._config.classifier),
            memory=self.checkpoint.quality,
            heartbeat_s=HEARTBEAT_S,
        ) as stream:
            items = iter(stream)
            while True:
                while self.checkpoint.forget:
                    stream.forget(self.checkpoint.forget.pop())
                    self.checkpoint.quality = stream.memory
                item = next(items, None)
                if item is None:
                    break
                if isinstance(item, Window):
                    self.checkpoint.note_window(item.end_s, recordings)
                    self.checkpoint.quality = stream.memory
                    yield self._diagnose(item, stream, live)
                elif isinstance(item, SeismicEvent) and not _was_published(item, event_s):
                    self.checkpoint.note_shaking(item, recordings)
                    yield self._report_event(item)
                else:
                    yield []
        if self.checkpoint.end_s == before_s and not stop.is_set():
            last = compose.moment(self.last_s)
            log.warning("No data are later than the last window, at %s.", f"{last:%F %R} UTC")

    @property
    def last_s(self) -> float:
        """People act between windows. Their time is that of the data, so it never runs ahead."""
        stated_s = self.latest.time.timestamp() if self.latest else 0.0
        return max(self.checkpoint.end_s or 0.0, stated_s)

    @property
    def mark(self) -> str:
        """A digest of the latest alarm, earthquakes and placard, to which an order is bound."""
        alarm = self.monitor.states.alarm
        shocks = [(shock.id, shock.rank) for shock in alarm.earthquakes.shocks]
        known = alarm.loss and alarm.loss.id, shocks, alarm.inspection, self.checkpoint.event_s
        return hashlib.sha256(msgspec.json.encode(known, enc_hook=float)).hexdigest()[:16]

    def require_measured(self) -> None:
        if self.latest is None:
            raise InputError("This node has not measured anything yet.")

    def recall(self, retained: StateMessage) -> list[Message]:
        """Take up any alarm that the broker still holds and the saved state has lost."""
        own = self._resumed
        if own and own.stream == retained.stream and retained.seq <= own.seq:
            return []
        diagnosis = self.monitor.states.recall(self.last_s, retained)
        return self.amend(diagnosis) if diagnosis else []

    def keep_from(self, present: Parts) -> list[Message]:
        """This state is a backup's. Keep the placard and the earthquakes of `present`."""
        replaced = States(present)
        time_s = max(self.last_s, replaced.since_s)  # no alarm dates from before its cause
        diagnosis = self.monitor.states.replace(time_s, replaced.alarm)
        self.monitor.history = unpack(present, HISTORY_PART, History) or self.monitor.history
        return self.amend(diagnosis) if diagnosis else []

    def rebaseline(self, channel: str | None = None) -> list[Message]:
        diagnosis = self.monitor.rebaseline(self.last_s, channel)
        self.checkpoint.forget.append(channel)
        return self.restate(diagnosis) if channel else self.between_windows(diagnosis)

    def archive(self) -> Parts:
        """All that `return_to` needs."""
        return {**self.monitor.parts(), VERDICT_PART: msgspec.json.encode(self.latest)}

    def return_to(self, archived: Parts, baseline: str) -> list[Message]:
        span = msgspec.json.decode(archived[VERDICT_PART], type=StateMessage).baseline
        diagnosis = self.monitor.return_to(self.last_s, archived, baseline)
        self.checkpoint.forget.append(None)
        period = Period(span.id, span.start.timestamp(), span.to.timestamp()) if span else None
        return self.between_windows(replace(diagnosis, measures=Measures(baseline=period)))

    def drill(self, who: str, note: str) -> list[Message]:
        now_s, reason = time.time(), reasons.drill(who, note)
        present = self.latest or compose.undecided(self._config, now_s, reasons.NOT_MEASURED)
        marks = {"time": compose.moment(now_s), "reason": reason.text, "reason_code": reason.code}
        marked = structs.replace(present, **compose.envelope(self._config), **marks)
        return [compose.alert(marked, present.state, "drill")]

    def announce(self, who: str, changed: str) -> list[Message]:
        """Tell people of new settings. The verdict stays as it is."""
        state, reason = self.latest, reasons.configured(who, changed)
        assert state
        told = structs.replace(
            state, reason=f"{reason.text} {state.reason}", reason_code=reason.code
        )
        return [state, compose.alert(told, state.state, "operator")]

    def restate(self, diagnosis: Diagnosis) -> list[Message]:
        """The last window's figures stand for as long as its state does."""
        same = self.latest and self.latest.state == diagnosis.state
        return self.amend(diagnosis) if same else self.between_windows(diagnosis)

    def amend(self, diagnosis: Diagnosis) -> list[Message]:
        """A new verdict on the last window's figures, also when the monitor has been restarted."""
        if self.latest is None:
            return self.between_windows(diagnosis)
        fields = compose.envelope(self._config) | compose.verdict(diagnosis)
        if diagnosis.state != self.latest.state:
            fields["damage"] = None
        return self._publish(
            structs.replace(self.latest, **fields, problems=(), operator=None), diagnosis
        )

    def between_windows(self, diagnosis: Diagnosis, **observed: object) -> list[Message]:
        earlier = {name: getattr(self.latest, name) for name in OBSERVED} if self.latest else {}
        return self._publish(
            compose.state(self._config, diagnosis, **earlier | observed), diagnosis
        )

    def _diagnose(self, window: Window, stream: Acquisition, live: bool) -> list[Message]:
        behind = _clock_behind(window) if live else ()
        building = self._config.building
        diagnosis = self.monitor.assess(window)
        faults = (*window.faults, *diagnosis.measures.faults)
        problems, quality = stream.problems, Quality(ok=not faults, faults=faults)
        if window.short_s is not None:  # its gaps are no fault of the sensors
            quality = Quality(ok=False)
        state = compose.state(
            self._config,
            diagnosis,
            clock_ok=bool(window.clock_ok) and not behind,
            temperature_c=compose.rounded(window.temperature_c, 3),
            quality=quality,
            db4_energies=compose.rounded(db4_energies(window), 3),
            layout=Layout(
                building.storey_count if building else None,
                {channel.name: channel.floor for channel in window.channels},
            ),
            problems=(*problems, *diagnosis.measures.problems, *behind),
        )
        return self._publish(state, diagnosis)

    def _report_event(self, shaking: SeismicEvent) -> list[Message]:
        messages: list[Message] = []
        if shaking.phase != "update":
            messages.append(compose.event(self._config, shaking))
        # The state must hold the very figures that the event's message has.
        rounded = structs.replace(shaking, assessment=compose.rounded(shaking.assessment))
        diagnosis = self.monitor.shaken(rounded)
        quake = diagnosis.earthquake
        graded = quake and quake.id == shaking.id and urgency(quake) != "none"
        if diagnosis.alert or diagnosis.state != diagnosis.previous or graded:
            messages += self.between_windows(diagnosis, clock_ok=bool(shaking.clock_ok))
        return messages

    def _publish(self, state: StateMessage, diagnosis: Diagnosis) -> list[Message]:
        self.latest = state
        if diagnosis.alert is None:
            return [state]
        return [state, compose.alert(state, diagnosis.previous, diagnosis.alert)]


def _was_published(shaking: SeismicEvent, event_s: float | None) -> bool:
    return event_s is not None and shaking.time_s <= event_s + SAME_EVENT_S


def _clock_behind(window: Window) -> tuple[str, ...]:
    now_s = time.time()
    if window.end_s - now_s < 2 * WINDOW_S:
        return ()
    return (
        f"The clock is behind: it says {compose.moment(now_s):%Y-%m-%d %H:%M} UTC, which is before "
        "this node's last measurement. Times are counted on from that until the clock is set.",
    )
