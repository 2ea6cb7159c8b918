"""What every source offers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Protocol, runtime_checkable

from swaywatch.config import Context as Context
from swaywatch.errors import SwaywatchError
from swaywatch.signals import Block, Channel


class SensorError(SwaywatchError):
    """A sensor that cannot be read just now. The node reports it and keeps trying."""


@dataclass(frozen=True, slots=True)
class RemoteBlock(Block):
    """A block that another process or computer read. Each `device` has a clock of its own.

    `seen_s` is when its last sample was known to exist, by this host's `steady.now()`. The
    times of a `dated` block claim to be UTC. A `recorded` one is part of a recording, however
    fast it came, and `last` marks that recording's end. `missed` counts the sender's messages
    that were lost on the way so far.
    """

    device: str = ""
    seen_s: float | None = None
    dated: bool = False
    recorded: bool = False
    last: bool = False
    missed: int = 0


class Source(Protocol):
    """A device, protocol or recording, registered under the `swaywatch.sources` entry point.

    `rate_hz` is nominal. A `live` source cannot wait, so it is read on a thread of its own and
    its clock is measured. Any other is pulled as needed, and its times are taken as given.

    A block starts where the one before ended, unless samples were lost between them. It may
    hold some of the channels, and an empty one says only that time has reached its start. When
    a live source's `blocks` raises or ends, it is called again after a pause.

    A source may also have `problems`, a tuple of sentences for whoever looks after it. A
    recording may have `unknown`, the names of the channels whose unit is not known.
    """

    @property
    def channels(self) -> tuple[Channel, ...]: ...

    @property
    def rate_hz(self) -> float: ...

    @property
    def live(self) -> bool: ...

    def __init__(self, options: dict[str, Any], context: Context) -> None:
        """Check the entry under `sources:` (without `type`), or raise `InputError`."""

    def blocks(self, stop: Event, resume_s: float | None = None) -> Iterator[Block]:
        """Yield blocks until `stop` is set or the data end, skipping all before `resume_s`."""


@runtime_checkable
class KeepsStrongMotion(Protocol):
    """A source whose sensors keep their strong motion, and deliver it again, however late."""

    def take_kept(
        self, date_offset_s: float, clock_ok: bool
    ) -> list[tuple[Block, Callable[[], None]]]:
        """Blocks in UTC, each with the call that lets its sensor forget it.

        `date_offset_s` turns `steady.now()` into UTC, which is right if `clock_ok`.
        """


@runtime_checkable
class Resumes(Protocol):
    """A source that fetches what it missed while the node was off."""

    def resume_in(self, folder: Path, keeps: bool) -> None:
        """Remember in `folder` how far it has read. `keeps` says that `take_kept` is called."""
