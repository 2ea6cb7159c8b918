"""What a station sends after an outage: its strong motion, and how far it has been dealt with."""

import logging
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from swaywatch import atomic, versions
from swaywatch.signals import Block, Channel, TimedBlock

log = logging.getLogger(__name__)

FORMAT = versions.Format("SeedLink position", 1, remedy="Delete it.")
# The ground moves less than the roof, and stops sooner. So a station or a forwarder triggers
# lower than a node, and keeps longer.
THRESHOLD_M_S2 = 0.03
LEAD_IN_S, TAIL_S = 60.0, 90.0
LEVEL_S = 60.0
SAVE_EVERY_S = 300.0
MAX_WAITING = 2048


class _Position(Struct, frozen=True):
    version: int
    until_s: float


class Backfill:
    """Days of calm would keep the node from the present, so only strong motion is passed on.

    The source's thread calls `add`, and the pipeline's `take`. Times are by the station's clock.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.until_s = self._saved_s = _load(path) if path else -math.inf
        self._levels: dict[tuple[Channel, ...], float] = {}
        self._strong_s = -math.inf
        self._lead_in: deque[tuple[Block, float]] = deque(maxlen=MAX_WAITING)
        self._waiting: deque[tuple[Block, float]] = deque()
        self._unsaved: dict[object, float] = {}

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MAX_WAITING

    def add(self, block: Block, offset_s: float, late: bool) -> None:
        """Every block passes here, as one that is in time may end a `late` lead-in."""
        if self._is_strong(block):
            self._strong_s = max(self._strong_s, block.end_s)
        if late:
            self._lead_in.append((block, offset_s))
        while self._lead_in and self._lead_in[0][0].end_s < block.start_s - LEAD_IN_S:
            self._lead_in.popleft()
        while self._lead_in and self._lead_in[0][0].start_s < self._strong_s + TAIL_S:
            self._unsaved[id(self._lead_in[0][0])] = self._lead_in[0][0].start_s
            self._waiting.append(self._lead_in.popleft())
        self.until_s = max(self.until_s, block.end_s)
        self._save()

    def forget(self) -> None:
        """The station's clock has gone back, so its past times mean nothing."""
        self.until_s = self._saved_s = self._strong_s = -math.inf
        self._lead_in.clear()

    def take(self, date_offset_s: float) -> list[tuple[Block, Callable[[], None]]]:
        found: list[tuple[Block, Callable[[], None]]] = []
        for _ in range(len(self._waiting)):
            block, offset_s = self._waiting.popleft()
            start_s = block.start_s - offset_s + date_offset_s
            dated = TimedBlock(block.channels, start_s, block.rate_hz, block.samples)
            found.append((dated, partial(self._release, block)))
        return found

    def _release(self, block: Block) -> None:
        del self._unsaved[id(block)]

    def _is_strong(self, block: Block) -> bool:
        mean = float(block.samples.mean())
        level = self._levels.get(block.channels, math.nan)
        level = level if math.isfinite(level) else mean
        share = min(1.0, (block.end_s - block.start_s) / LEVEL_S)
        self._levels[block.channels] = level + share * (mean - level)
        return bool(np.abs(block.samples - level).max() > THRESHOLD_M_S2)

    def _save(self) -> None:
        """Never past strong motion that the node has yet to save."""
        if self._path is None or self.until_s < self._saved_s + SAVE_EVERY_S:
            return
        until_s = min([self.until_s, *self._unsaved.copy().values()])
        if until_s < self._saved_s + SAVE_EVERY_S:
            return
        self._saved_s = until_s
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            atomic.write(self._path, msgspec.json.encode(_Position(FORMAT.version, until_s)))
        except OSError as error:  # the next start only fetches more
            log.warning("%s: %s.", self._path, error.strerror)


def _load(path: Path) -> float:
    """Where the last run stopped. If that is lost, at the start of time, so nothing is missed."""
    try:
        data = path.read_bytes()
        FORMAT.check(versions.stated(data, "version"), path)
        return versions.decode(data, _Position, path, msgspec.json).until_s
    except FileNotFoundError:
        return -math.inf
    except (OSError, versions.FormatError) as error:
        log.warning("%s", error)
        return 0.0
