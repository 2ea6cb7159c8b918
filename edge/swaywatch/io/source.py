"""The `file` source: a recording that a node can play at any speed, and resume after a restart."""

import math
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from swaywatch.config import Context
from swaywatch.io import files
from swaywatch.io.channels import unknown_unit
from swaywatch.io.checked import CheckedFile, ReadOptions
from swaywatch.io.reader import Reader
from swaywatch.io.recording import Recording, split
from swaywatch.signals import Block

PACED_BLOCK_S = 0.25
IDLE_S = 0.5
MARK_ROWS = 1024


class FileOptions(ReadOptions, frozen=True, kw_only=True):
    path: str | Annotated[list[str], Meta(min_length=1)]
    speed: Annotated[float, Meta(ge=0)] = 0.0


class Placement(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """Where an undated file lay in a node's time, with checksums of its name and first rows.

    It is saved in the checkpoint, in this order.
    """

    name: int
    mark: int
    start_s: float


class FileSource(Recording):
    """An `origin` is read in place of the `path` among the options."""

    def __init__(
        self,
        options: dict[str, Any],
        context: Context,
        origin: Sequence[Path] | Reader | None = None,
    ) -> None:
        chosen = context.convert(options, FileOptions)
        wanted = [chosen.path] if isinstance(chosen.path, str) else chosen.path
        super().__init__(origin or files.find(wanted, context.folder), chosen, context.place)
        self._speed = chosen.speed
        for one in self.channels:
            if one.name in self.unknown and one.floor is not None:
                raise unknown_unit(context.place, one.name)
        self.problems = (self.unknown_unit,) if self.unknown else ()
        for part in self._parts:
            part.shrink_counts()

    def follow(self, end_s: float, known: Sequence[Placement] | None = None) -> bool:
        """Start undated files at `end_s`, where earlier data ended.

        Those that are among the `known` keep their time instead. Returns whether there are any.
        """
        self._origin_s = end_s
        if known is None:
            return False
        undated = [part for part in self._parts if part.start_s is None]
        identities = [_identify(part) for part in undated]
        for part, identity, start_s in zip(
            undated, identities, _known_starts(identities, known), strict=True
        ):
            part.identity, part.placed_s = identity, start_s
        if len(undated) == len(self._parts):
            self._parts.sort(key=lambda part: math.inf if part.placed_s is None else part.placed_s)
        return any(part.placed_s is not None for part in undated)

    @property
    def places(self) -> list[Placement]:
        """The undated files that have been begun, for a later `follow`."""
        return [
            Placement(*part.identity, part.placed_s)
            for part in self._parts
            if part.identity and part.placed_s is not None
        ]

    def blocks(self, stop: Event | None = None, resume_s: float | None = None) -> Iterator[Block]:
        blocks = super().blocks(stop, resume_s)
        return self._paced(blocks, stop or Event()) if self._speed else blocks

    def _paced(self, blocks: Iterator[Block], stop: Event) -> Iterator[Block]:
        due = time.monotonic()
        for whole in blocks:
            for block in split(whole, PACED_BLOCK_S * self._speed):
                due += len(block.samples) / block.rate_hz / self._speed  # gaps take no time
                # An empty block shows a watchdog that the wait for a slow row is no hang.
                while due - time.monotonic() > IDLE_S and not stop.wait(IDLE_S):
                    yield Block(self.channels, block.start_s, block.rate_hz, block.samples[:0])
                if stop.wait(due - time.monotonic()):
                    return
                yield block


def _identify(part: CheckedFile) -> tuple[int, int]:
    """The mark covers every column, so it outlasts a file's growth and a change of channels."""
    reader, mark, wanted = part.open(), 0, MARK_ROWS
    for chunk in islice(reader.chunks(range(len(reader.inputs))), MARK_ROWS):
        rows = np.ascontiguousarray(chunk.samples[:wanted], np.float64)
        mark, wanted = zlib.crc32(rows.tobytes(), mark), wanted - len(rows)
        if wanted == 0:
            break
    return zlib.crc32(os.fsencode(Path(part.name).name)), mark


def _known_starts(
    found: Sequence[tuple[int, int]], known: Sequence[Placement]
) -> list[float | None]:
    """For each (name, mark), the start of the known file that it is, even if it was renamed."""
    by_name = {(place.name, place.mark): place.start_s for place in known}
    present = set(found)
    renamed: dict[int, list[float]] = {}
    for place in reversed(known):
        if (place.name, place.mark) not in present:
            renamed.setdefault(place.mark, []).append(place.start_s)
    starts = [by_name.get(file) for file in found]
    for index, (_, mark) in enumerate(found):
        if starts[index] is None and renamed.get(mark):
            starts[index] = renamed[mark].pop()
    return starts
