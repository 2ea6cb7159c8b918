"""The pipeline with its store and its broker: what the daemon runs, and what a command opens."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from msgspec import UNSET, structs

from swaywatch.config import Config
from swaywatch.diagnosis import reasons
from swaywatch.errors import InputError, SwaywatchError
from swaywatch.mqtt.publisher import Publisher
from swaywatch.protocol.messages import (
    AlertMessage,
    EventMessage,
    Message,
    Operator,
    StateMessage,
    with_problems,
)
from swaywatch.protocol.orders import FINGERPRINT_LENGTH
from swaywatch.runtime import carry, checkpoint, compose
from swaywatch.runtime.commands.base import Command, Reply, Target
from swaywatch.runtime.modelfile import ModelFile
from swaywatch.runtime.pipeline import Pipeline
from swaywatch.storage.rows import Action, Parts, Row
from swaywatch.storage.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PendingCommand:
    """A command that has been executed, and whose messages are on their way."""

    command: Command
    text: str
    rows: list[Row]
    deadline_s: float


class Service:
    def __init__(self, config: Config, store: Store, publisher: Publisher | None) -> None:
        self._config, self._store, self.publisher = config, store, publisher
        parts = store.take_parts()
        saved = checkpoint.load(parts)
        if saved and saved.site != config.site and not saved.replay:
            raise InputError(
                f"{config.state_dir}: holds the baseline of the site {saved.site}, but "
                f"{config.path} says {config.site}. Give each building its own `state_dir`. "
                "To rename a site, run `swaywatch backup`, then `swaywatch restore --force`."
            )
        self.model_file = ModelFile(config)
        model = self.model_file.load(used_before=bool(saved and saved.model_source == config.model))
        self.pipeline = Pipeline(config, model, parts, store.latest)
        self.pipeline.checkpoint.site, self.pipeline.checkpoint.replay = config.site, False
        self.pipeline.checkpoint.model_source = config.model
        if model:
            self.model_file.keep(model)
        self.target = Target(config, self.pipeline, store, publisher)
        states = self.pipeline.monitor.states
        if store.unwritable:
            states.alarm.doubt()
        if carried := carry.after_rollback(self.pipeline, store.rolled_back()):
            self.report(carried)
        if store.lost:  # an alarm may have gone with it
            lost = states.interrupt(self.pipeline.last_s, reasons.STATE_LOST, "sensor")
            self.report(self.pipeline.between_windows(lost))

    @property
    def failure(self) -> str | None:
        return self._store.failure

    @property
    def store(self) -> Store:
        return self._store

    def is_clear(self) -> bool:
        return self.publisher is not None and self.publisher.is_clear()

    @property
    def problems(self) -> list[str]:
        return [*self._store.problems, *self._outer_problems()]

    def report(
        self, messages: list[Message], action: Action | None = None, archive: Parts | None = None
    ) -> list[Row]:
        """Save the messages with the state that caused them; only then may they be sent."""
        before = self._store.latest
        problems = self._outer_problems()
        drafts = [with_problems(message, problems) for message in messages]
        if key := self._config.command_key:
            marks = {"command_key": key[:FINGERPRINT_LENGTH], "command_mark": self.pipeline.mark}
            drafts = [structs.replace(draft, **marks) for draft in drafts]
        rows = self._store.commit(drafts, self.pipeline.parts(), action, archive)
        if self.publisher:
            self.publisher.wake()
        for message in messages:
            if isinstance(message, EventMessage):
                log.warning("Strong shaking, %s. %s", message.event, message.summary)
            elif isinstance(message, AlertMessage):
                log.warning("Alert (%s), %s: %s", message.cause, message.state, message.reason)
            elif before is None or message.state != before.state:
                log.info(
                    "%s %s: %s", f"{message.time:%Y-%m-%d %H:%M}", message.state, message.reason
                )
        return rows

    def recall(self) -> None:
        """Take up any alarm in the broker's retained state. No state is published before."""

        def adopt(retained: StateMessage) -> bool:
            messages = self.pipeline.recall(retained)
            return bool(messages and self.report(messages))

        if self.publisher:
            self.publisher.recall(adopt)

    def execute(self, command: Command) -> PendingCommand | Reply:
        before = self.pipeline.latest
        try:
            done = command.execute(self.target)
        except SwaywatchError as error:
            return Reply("refused", str(error))
        kept = before.baseline.id if done.archive and before and before.baseline else None
        name, who, note = command.name, command.who, command.note
        now, state = compose.moment(time.time()), before.state if before else None
        log.info("%s by %s. %s", name, who, note)
        operator = Operator(name, who, note, command.order or UNSET)
        signed = [structs.replace(one, operator=operator) for one in done.messages]
        action = Action(now, name, who, note, done.detail, state, kept)
        rows = self.report(signed, action, done.archive)
        text = done.text + (f" The earlier baseline, {kept}, is kept." if kept else "")
        return PendingCommand(command, text, rows, time.monotonic() + command.wait_s)

    def outcome(self, pending: PendingCommand, *, final: bool = False) -> Reply | None:
        """What to tell the operator, or None while the broker may yet answer."""
        self.recall()
        final = final or time.monotonic() >= pending.deadline_s
        return pending.command.reply(self.target, pending.text, pending.rows, final)

    def _outer_problems(self) -> list[str]:
        """The store adds its own, as it learns of them while it saves."""
        own = [*self.model_file.problems, *filter(None, [self._config.override_problem])]
        return [*own, *(self.publisher.problems if self.publisher else ())]


@contextmanager
def open_service(config: Config, *, announce: bool) -> Iterator[Service]:
    with ExitStack() as stack:
        mqtt = config.mqtt
        store = stack.enter_context(Store(config.state_dir, config.storage, queue=bool(mqtt)))
        publisher = Publisher(config, mqtt, store, announce=announce) if mqtt else None
        service = Service(config, store, publisher)
        if publisher:
            stack.enter_context(publisher)
        yield service
        store.refresh_snapshot(service.pipeline.parts())
