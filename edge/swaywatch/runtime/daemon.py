"""The running node: one loop that diagnoses, saves, executes commands and feeds the watchdog."""

import gc
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from threading import Event

from swaywatch.config import Config
from swaywatch.runtime import mailbox
from swaywatch.runtime.commands.base import Command, Reply
from swaywatch.runtime.commands.configure import Configure
from swaywatch.runtime.gathering import MOST_STATES, gathered
from swaywatch.runtime.offsite import uploading
from swaywatch.runtime.remote import RemoteControl
from swaywatch.runtime.service import PendingCommand, Service, open_service
from swaywatch.runtime.trial import SettingsTrial
from swaywatch.sources.base import Source
from swaywatch.sources.registry import open_sources
from swaywatch.storage import folder
from swaywatch.systemd import Notifier

log = logging.getLogger(__name__)

HOUSEKEEPING_EVERY_S = 0.1
WAIT_S = 0.02


def run(config: Config, stop: Event) -> None:
    """Run until `stop` is set, or until every source has ended and all is delivered."""
    with ExitStack() as stack:
        remote, trial = None, SettingsTrial(config)
        if config.mqtt and config.command_key:
            remote = RemoteControl(config, config.mqtt, config.command_key)
            stack.callback(remote.close)
        while (settings := trial.take_next()) and not stop.is_set():
            try:
                _run_with(settings, stop, remote, trial)
            except Exception as error:
                if not trial.is_running:
                    raise
                trial.go_back(str(error))
            if trial.is_running:
                trial.go_back("The node stopped measuring before it had tried them.")
            gc.collect()  # or two services' models are in memory at once


def _run_with(
    config: Config, stop: Event, remote: RemoteControl | None, trial: SettingsTrial
) -> None:
    sources = open_sources(config)
    can_wait = not any(source.live for source in sources)
    if config.mqtt is None:
        log.warning("%s has no `mqtt:` section, so alerts reach nobody.", config.path)
    with (
        open_service(config, announce=True) as service,
        closing(_Housekeeping(service, sources, remote, trial)) as housekeeping,
        uploading(config, service.store, service.is_clear) as uploaded,
    ):
        publisher = service.publisher
        batches = service.pipeline.follow(sources, stop, config.state_dir / folder.EVENTS)
        if can_wait:
            # With what the publisher may lag by, a commit must fit into the outbox.
            batches = gathered(batches, min(MOST_STATES, config.storage.outbox_messages // 4))
        with closing(batches):
            for messages in batches:
                if messages:
                    service.report(messages)
                housekeeping.do()
                while can_wait and publisher and publisher.lagging and not stop.wait(WAIT_S):
                    housekeeping.do()
                if trial.wants_restart:
                    return
        if publisher and not stop.is_set():
            log.info("The data have ended. The node ends once the broker has every message.")
        while publisher and not (publisher.is_idle() and uploaded()) and not stop.wait(WAIT_S):
            housekeeping.do()


class _Housekeeping:
    """What the loop does between windows. It runs on the pipeline's thread, so needs no locks."""

    def __init__(
        self,
        service: Service,
        sources: Sequence[Source],
        remote: RemoteControl | None,
        trial: SettingsTrial,
    ) -> None:
        self._config, self._service = service.target.config, service
        self._sources, self._remote, self._trial = sources, remote, trial
        self._pending: dict[Callable[[Reply], None], PendingCommand] = {}
        self._resumed_s = service.pipeline.checkpoint.end_s
        self._due_s = 0.0
        self._notifier = Notifier()
        self._notifier.ready()

    def do(self) -> None:
        if time.monotonic() < self._due_s:
            return
        self._due_s = time.monotonic() + HOUSEKEEPING_EVERY_S
        service = self._service
        service.recall()
        service.model_file.poll(service.pipeline.monitor.use_model)
        checkpoint = service.pipeline.checkpoint
        # Going back restarts the measuring, which would cut an earthquake's record short.
        is_tried = checkpoint.end_s != self._resumed_s and checkpoint.shaking_from_s is None
        if self._trial.is_running and is_tried:
            self._pending |= self._trial.conclude(service)
        for reply_path, command in mailbox.receive(self._config.state_dir):
            self._take(partial(mailbox.answer, reply_path), command)
        if self._remote:
            for answer, command in self._remote.receive(service.target, self._sources):
                self._take(answer, command)
        self._answer(final=False)
        self._notifier.status(self._status())
        self._notifier.alive()

    def close(self) -> None:
        if not (self._trial.wants_restart or self._trial.is_running):
            self._notifier.stopping()
        self._answer(final=True)

    def _take(self, answer: Callable[[Reply], None], command: Command) -> None:
        if isinstance(command, Configure):
            self._trial.begin(answer, command, self._service.target, self._sources)
        elif isinstance(result := self._service.execute(command), Reply):
            answer(result)
        else:
            self._pending[answer] = result

    def _answer(self, final: bool) -> None:
        for answer, pending in list(self._pending.items()):
            if reply := self._service.outcome(pending, final=final):
                answer(reply)
                del self._pending[answer]

    def _status(self) -> str:
        latest, publisher = self._service.pipeline.latest, self._service.publisher
        verdict = f"{latest.state}: {latest.reason}" if latest else "Waiting for the first window."
        return " ".join([verdict, *self._service.problems, (publisher and publisher.outage) or ""])
