"""New settings are checked, then tried for one window, and only then saved.

They are not written during the trial, so a crash or a power cut also goes back to the old ones.
"""

import logging
from collections.abc import Callable, Sequence

from swaywatch.config import Config
from swaywatch.errors import SwaywatchError
from swaywatch.runtime.commands.base import Reply, Target
from swaywatch.runtime.commands.configure import Configure, remove_unused_models
from swaywatch.runtime.service import PendingCommand, Service
from swaywatch.sources.base import Source

log = logging.getLogger(__name__)

Respond = Callable[[Reply], None]


class SettingsTrial:
    """Says with which settings the daemon runs next."""

    def __init__(self, config: Config) -> None:
        self._proven = config
        self._next: Config | None = config
        self._tried: tuple[Respond, Configure] | None = None

    @property
    def wants_restart(self) -> bool:
        return self._next is not None

    @property
    def is_running(self) -> bool:
        return self._tried is not None and self._next is None

    def take_next(self) -> Config | None:
        settings, self._next = self._next, None
        return settings

    def begin(
        self, respond: Respond, command: Configure, node: Target, sources: Sequence[Source]
    ) -> None:
        if self._tried or self._next:
            respond(Reply("refused", "Another change is being tried. Send this one after it."))
            return
        try:
            self._next, command = command.propose(node, sources)
        except (SwaywatchError, OSError) as error:
            remove_unused_models(self._proven)
            respond(Reply("refused", f"{error} Nothing was changed."))
        else:
            log.info("Trying the settings that %s sent.", command.who)
            self._tried = respond, command

    def conclude(self, service: Service) -> dict[Respond, PendingCommand]:
        """A window has been measured. Gives the command, if the settings are kept."""
        assert self._tried
        respond, command = self._tried
        if isinstance(result := service.execute(command), Reply):
            self.go_back(result.text)
            return {}
        self._proven, self._tried = service.target.config, None
        return {respond: result}

    def go_back(self, why: str) -> None:
        assert self._tried
        text = f"The node went back to its earlier settings. {why}"
        log.error("%s", text)
        self._tried[0](Reply("refused", text))
        self._next, self._tried = self._proven, None
        remove_unused_models(self._proven)
