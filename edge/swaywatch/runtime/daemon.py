"""The running node: one loop that diagnoses, saves, executes commands and feeds the watchdog."""

import logging
import time
from contextlib import closing
from pathlib import Path
from threading import Event

from swaywatch.config import Config
from swaywatch.runtime import mailbox
from swaywatch.runtime.commands.base import Reply
from swaywatch.runtime.gathering import MOST_STATES, gathered
from swaywatch.runtime.service import PendingCommand, Service, open_service
from swaywatch.sources.registry import open_sources
from swaywatch.storage import folder
from swaywatch.systemd import Notifier

log = logging.getLogger(__name__)

HOUSEKEEPING_EVERY_S = 0.1
WAIT_S = 0.02


def run(config: Config, stop: Event) -> None:
    """Run until `stop` is set, or until every source has ended and all is delivered."""
    sources = open_sources(config)
    can_wait = not any(source.live for source in sources)
    if config.mqtt is None:
        log.warning("%s has no `mqtt:` section, so alerts reach nobody.", config.path)
    with (
        open_service(config, announce=True) as service,
        closing(_Housekeeping(config, service)) as housekeeping,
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
        if publisher and not stop.is_set():
            log.info("The data have ended. The node ends once the broker has every message.")
        while publisher and not publisher.is_idle() and not stop.wait(WAIT_S):
            housekeeping.do()


class _Housekeeping:
    """What the loop does between windows. It runs on the pipeline's thread, so needs no locks."""

    def __init__(self, config: Config, service: Service) -> None:
        self._config, self._service = config, service
        self._pending: dict[Path, PendingCommand] = {}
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
        for reply_path, command in mailbox.receive(self._config.state_dir):
            result = service.execute(command)
            if isinstance(result, Reply):
                mailbox.answer(reply_path, result)
            else:
                self._pending[reply_path] = result
        self._answer(final=False)
        self._notifier.status(self._status())
        self._notifier.alive()

    def close(self) -> None:
        self._notifier.stopping()
        self._answer(final=True)

    def _answer(self, final: bool) -> None:
        for reply_path, pending in list(self._pending.items()):
            if reply := self._service.outcome(pending, final=final):
                mailbox.answer(reply_path, reply)
                del self._pending[reply_path]

    def _status(self) -> str:
        latest, publisher = self._service.pipeline.latest, self._service.publisher
        verdict = f"{latest.state}: {latest.reason}" if latest else "Waiting for the first window."
        return " ".join([verdict, *self._service.problems, (publisher and publisher.outage) or ""])
