"""One saved event: `ID.mseed` with the raw acceleration, and `ID.json` beside it."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from swaywatch import versions
from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.event import SavedEvent, SeismicEvent
from swaywatch.earthquake.history import History
from swaywatch.earthquake.record import MAX_TIMING_ERROR_S
from swaywatch.earthquake.series import Samples, joined
from swaywatch.protocol.earthquake import Assessment, Intensity
from swaywatch.protocol.fields import Direction, Drift, Peak
from swaywatch.signals import Block, Channel, Position
from swaywatch.storage import migrations

RECORD_BYTES = 512
RESTAMP_S = 10.0
MAX_JSON_BYTES = 4 * 2**20


class _StoredChannel(Struct, frozen=True):
    """Channels with one `clock` were sampled together. It is not `timed` if its clock was lost."""

    name: str
    floor: int | None
    direction: Direction | None
    position_m: Position | None
    clock: int
    timed: bool

    @property
    def channel(self) -> Channel:
        return Channel(self.name, "acceleration", self.floor, self.direction, self.position_m)


class _StoredMessage(Struct, frozen=True):
    event: Literal["start", "end"]
    revision: int
    time_s: float
    clock_ok: bool
    confirmed: bool
    peaks: tuple[Peak, ...]
    drifts: tuple[Drift, ...]
    summary: str
    shaking: Intensity | None
    assessment: Assessment | None


class _StoredEvent(Struct, frozen=True):
    """`channels` is by miniSEED source identifier."""

    version: int
    id: str
    start_s: float
    last_motion_s: float
    end_s: float
    confirmed: bool
    recording: bool
    interrupted: bool
    published: bool
    building: BuildingConfig | None
    channels: dict[str, _StoredChannel]
    message: _StoredMessage
    history_before: History | None
    history_after: History | None


def identifiers(channels: Iterable[Channel]) -> dict[Channel, str]:
    """A channel's name is its station code if all fit in one. Otherwise they are numbered."""
    channels = list(channels)
    fit = all(re.fullmatch(r"[A-Za-z0-9]{1,5}", one.name) for one in channels)
    letters = {"x": "1", "y": "2", "z": "Z", None: "X"}
    return {
        one: f"FDSN:XX_{one.name if fit else f'C{number:03}'}__H_N_{letters[one.direction]}"
        for number, one in enumerate(channels)
    }


def untimed(samples: Samples) -> frozenset[Channel]:
    return frozenset(key for key, one in samples.items() if one.timing_error_s > MAX_TIMING_ERROR_S)


def encode_description(saved: SavedEvent, untimed: frozenset[Channel]) -> bytes:
    event = saved.event
    stored = _StoredEvent(
        version=migrations.EVENT.version,
        id=event.id,
        start_s=saved.start_s,
        last_motion_s=saved.last_s,
        end_s=saved.end_s,
        confirmed=saved.confirmed,
        recording=saved.recording,
        interrupted=saved.interrupted,
        published=saved.published,
        building=saved.building,
        channels={
            code: _StoredChannel(
                one.name,
                one.floor,
                one.direction,
                one.position_m,
                saved.clocks[one],
                one not in untimed,
            )
            for one, code in identifiers(saved.clocks).items()
        },
        message=_StoredMessage(
            "start" if event.phase == "start" else "end",
            event.revision,
            event.time_s,
            event.clock_ok,
            event.confirmed,
            event.peaks,
            event.drifts,
            event.summary,
            event.intensity,
            event.assessment,
        ),
        history_before=saved.history,
        history_after=event.history,
    )
    return msgspec.json.format(msgspec.json.encode(stored, enc_hook=lambda number: number.item()))


def encode_samples(samples: Samples, codes: Mapping[Channel, str]) -> Iterator[bytes]:
    import pymseed

    for channel, code in codes.items():
        for block in samples[channel].blocks(channel, RESTAMP_S) if channel in samples else ():
            record = pymseed.MS3Record(RECORD_BYTES, pymseed.DataEncoding.FLOAT32)
            record.formatversion = 2  # the version that every seismic program reads
            record.sourceid, record.samprate = code, block.rate_hz
            record.starttime = round(block.start_s * 1e6) * 1000
            yield b"".join(record.generate(block.samples.flatten(), "f"))


class EventFile:
    """Reads a saved event, given either of its files. Raises `FormatError` or `OSError`."""

    def __init__(self, path: Path) -> None:
        self.path, described = path.with_suffix(".mseed"), path.with_suffix(".json")
        plain = migrations.upgrade_event(_plain(described), described)
        stored = versions.decode(msgspec.json.encode(plain), _StoredEvent, described, msgspec.json)
        self._channels, message = stored.channels, stored.message
        event = SeismicEvent(
            self.path.stem,
            message.event,
            stored.start_s,
            message.time_s,
            message.confirmed,
            message.peaks,
            message.drifts,
            message.summary,
            str(self.path),
            message.clock_ok,
            message.revision,
            message.shaking,
            message.assessment,
            stored.history_after,
        )
        self.saved = SavedEvent(
            event,
            stored.confirmed,
            stored.start_s,
            stored.last_motion_s,
            stored.end_s,
            {one.channel: one.clock for one in stored.channels.values()},
            stored.building,
            stored.history_before or History(),
            stored.recording,
            stored.interrupted,
            stored.published,
        )
        self.untimed = frozenset(one.channel for one in stored.channels.values() if not one.timed)

    @property
    def seed_ids(self) -> dict[str, Channel]:
        """By the names that ObsPy gives their traces, such as `XX.ROOF..HN1`."""
        return {
            code.removeprefix("FDSN:").replace("_", ".", 3).replace("_", ""): one.channel
            for code, one in self._channels.items()
        }

    @staticmethod
    def beside(path: Path) -> "EventFile | None":
        """The event whose record this is. Another program's JSON of that name is passed over."""
        described = path.with_suffix(".json")
        if path.suffix != ".mseed" or not path.is_file() or not described.is_file():
            return None
        with described.open("rb") as file:
            text = file.read(MAX_JSON_BYTES)
        return EventFile(path) if b'"FDSN:XX_' in text or not text.strip() else None

    def samples(self) -> Samples:
        """All that can be read: a record that a power cut ended is good up to there."""
        from swaywatch.io.formats.miniseed import records, samples_in

        channels = {code: (one.channel,) for code, one in self._channels.items()}
        found = joined(
            Block(channels[record.sourceid], record.starttime_seconds, record.samprate, values)
            for record in records(self.path)
            if record.sourceid in channels and len(values := samples_in(record)[:, None])
        )
        return {
            key: replace(one, timing_error_s=math.inf) if key in self.untimed else one
            for key, one in found.items()
        }


def _plain(path: Path) -> migrations.Plain:
    with path.open("rb") as file:
        data = file.read(MAX_JSON_BYTES)
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=migrations.Plain)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        text = f"{path}: damaged ({error}). {migrations.EVENT.remedy}"
        raise versions.FormatError("damaged", text) from None
