"""The `seedlink` source: one station's accelerometers, from a digitiser or a data server."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct, structs
from seedlink_client import SeedLink, SeedLinkError

from swaywatch.errors import InputError
from swaywatch.io import seed, stationxml, units
from swaywatch.io.calibration import impossible_size
from swaywatch.io.channels import ChannelEntry, Input, select_channels
from swaywatch.io.formats import datacast, miniseed
from swaywatch.release import VERSION
from swaywatch.signals import Block, utc
from swaywatch.sources.backfill import Backfill
from swaywatch.sources.base import Context, RemoteBlock, SensorError
from swaywatch.sources.counting import Drops
from swaywatch.sources.station_clock import LAG_S, StationClock

ASSUMED_RATE_HZ = 100.0
RATES_HZ = (10.0, 4000.0)
CONNECT_S, IDLE_S = 10.0, 30.0
RETRY_S = (0.25, 5.0)
WAKE_S = 0.25
# Older samples are too late for their window.
IN_TIME_S = 40.0
# Fetched again: the channels' records end at different times, and an earthquake needs a lead-in.
OVERLAP_S = 120.0
MAX_BACKFILL_S = 7 * 86400.0
RESUME_TRIES = 3
CLOCKS_AGREE_S = 3.0


class SeedLinkOptions(Struct, frozen=True, forbid_unknown_fields=True):
    host: Annotated[str, Meta(min_length=1, max_length=253)]
    station: str
    port: Annotated[int, Meta(ge=1, le=65535)] = 18000
    counts_per_m_s2: Annotated[float, Meta(gt=0)] | None = None
    stationxml: Path | None = None
    channels: tuple[ChannelEntry, ...] | None = None

    def __post_init__(self) -> None:
        if not seed.STATION.fullmatch(self.station):
            raise ValueError("`station` is the network's code and the station's, as in AM.R1A2B")
        if ":" in self.host and self.host.count(":") < 2:
            raise ValueError("`host` is a name or an address alone. Give the `port` its own line")


class _Record(NamedTuple):
    column: int
    block: Block


class SeedLinkSource:
    """It reconnects by itself, so that the samples on both sides of an outage still join."""

    live = True

    def __init__(self, options: dict[str, Any], context: Context) -> None:
        self._options = chosen = context.convert(options, SeedLinkOptions)
        self._name = f"{chosen.station} at {chosen.host}:{chosen.port}"
        network, station = chosen.station.upper().split(".")
        self._station = network, station
        band = "E" if network == seed.SHAKE_NETWORK else "H"
        entries = chosen.channels or [ChannelEntry(input=f"{band}N{axis}") for axis in "ENZ"]
        self._wanted = [str(entry.input or entry.name).upper() for entry in entries]
        self._mapping = select_channels(
            [structs.replace(entry, input=n) for n, entry in enumerate(entries)],
            [self._input(*pair, context) for pair in zip(self._wanted, entries, strict=True)],
            context.place,
        )
        self.channels = self._mapping.channels
        self.rate_hz = ASSUMED_RATE_HZ
        self._rates_hz: dict[int, float] = {}
        self._locations: dict[int, str] = {}
        self._ends_s: dict[int, float] = {}
        self._clock, self._backfill = StationClock(), Backfill()
        self._keeps = False
        self._failed_resumes = 0
        self._trouble: str | None = None
        self._drops = Drops(f"Lost from {self._name}", "Check its buffer, its clock and the gain.")

    def _input(self, wanted: str, entry: ChannelEntry, context: Context) -> Input:
        chosen, code = self._options, wanted.rpartition(".")[2]
        if not seed.CHANNEL.fullmatch(wanted) or entry.kind not in (None, "acceleration"):
            raise InputError(
                f"{context.place}: {wanted!r} is no accelerometer's channel. Set `input` to a code "
                "such as HNE, or 10.HNE with its location."
            )
        raw = replace(datacast.seed_input(code), name=wanted, kind="acceleration", scale=1.0)
        unit = units.parse(entry.unit or "")
        if code[1] in seed.VELOCITY or (unit and unit.kind != "acceleration"):
            raise InputError(
                f"{context.place}: {code} does not measure acceleration. An accelerometer's second "
                "letter is N."
            )
        if unit:
            return raw
        if chosen.stationxml:
            path, now_s = context.folder / chosen.stationxml, time.time()
            gains = [one for one in stationxml.gains_in(path) if self._suits(wanted, one.codes)]
            gain = next((one for one in gains if one.end_s > now_s), None)
            if gain is None:
                raise InputError(f"{path}: has no present gain for {chosen.station} {wanted}.")
            return replace(raw, unit=gain.unit, scale=1 / gain.counts)
        shake = self._station[0] == seed.SHAKE_NETWORK
        if not (counts := chosen.counts_per_m_s2 or (shake and datacast.COUNTS_PER_M_S2)):
            raise InputError(
                f"{context.place}: SeedLink sends counts, and not their gain. Set `stationxml` to "
                "the station's file, or `counts_per_m_s2`."
            )
        return replace(raw, scale=1 / counts)

    @property
    def problems(self) -> tuple[str, ...]:
        found = [self._trouble] if self._trouble else []
        if abs(error_s := self._clock.error_s) > CLOCKS_AGREE_S:
            found.append(
                f"The clock of {self._name} differs from this computer's by {error_s:+.0f} s. Give "
                "both NTP or GPS, or its drift against other sensors is wrong."
            )
        return (*found, *self._drops.problems)

    def resume_in(self, folder: Path, keeps: bool) -> None:
        self._backfill = Backfill(folder / f"{'.'.join((*self._station, *self._wanted[:1]))}.json")
        self._keeps = keeps

    def take_kept(
        self, date_offset_s: float, clock_ok: bool
    ) -> list[tuple[Block, Callable[[], None]]]:
        return self._backfill.take(date_offset_s)

    def blocks(self, stop: Event, resume_s: float | None = None) -> Iterator[Block]:
        pause_s = RETRY_S[0]
        while not stop.is_set():
            try:
                for block in self._connection(stop):
                    pause_s = RETRY_S[0]
                    yield block
            except SeedLinkError as error:
                self._trouble = (
                    f"{self._name}: {str(error)[:200]}. Check the network, `host`, `station`, and "
                    f"that it has the channels {', '.join(self._wanted)}."
                )
            stop.wait(pause_s)
            pause_s = min(2 * pause_s, RETRY_S[1])

    def _connection(self, stop: Event) -> Iterator[Block]:
        """The present comes first, as it shows the station's clock. Then what was missed."""
        with closing(self._records(stop)) as present:
            for first in present:
                if self._clock.find(first.block.end_s):
                    break
                self._trouble = f"The time stamps of {self._name} are not of the present."
            else:
                return
            if first.block.end_s < self._backfill.until_s - OVERLAP_S / 2:
                self._backfill.forget()
                self._ends_s.clear()
            since_s = self._backfill.until_s
            if since_s == -math.inf or self._failed_resumes >= RESUME_TRIES:
                self._failed_resumes = 0
                yield from self._follow(chain([first], present), stop)
                return
        self._failed_resumes += 1
        since_s = max(since_s - OVERLAP_S, first.block.end_s - MAX_BACKFILL_S)
        with closing(self._records(stop, since_s)) as missed:
            if oldest := next(missed, None):
                self._failed_resumes = 0
                yield from self._follow(chain([oldest], missed), stop)

    def _follow(self, records: Iterator[_Record], stop: Event) -> Iterator[Block]:
        offset_s, resumed_s = self._clock.offset_s, self._backfill.until_s
        for column, block in records:
            self._trouble = None
            if self._clock.has_stepped(block.end_s):
                return
            if (lag_s := self._clock.lag_s(block.end_s)) < LAG_S[0]:
                self._drops.count("records from the future")
                continue
            end_s = self._ends_s.get(column, resumed_s)
            if end_s > -math.inf and block.start_s > end_s + 1.0:
                self._drops.count("gaps that the server could not fill")
            repeated = column in self._ends_s and (block.start_s + block.end_s) / 2 < end_s
            self._ends_s[column] = end_s if repeated else block.end_s
            late = self._keeps and lag_s > IN_TIME_S
            while self._backfill.full and not stop.wait(WAKE_S):
                pass
            self._backfill.add(block, offset_s, late)
            if not (late or repeated):
                yield RemoteBlock(
                    block.channels,
                    block.start_s,
                    block.rate_hz,
                    block.samples,
                    device=f"{offset_s:.3f}",  # a new offset is a new clock
                    seen_s=block.end_s - offset_s,
                    dated=True,
                )

    def _records(self, stop: Event, since_s: float | None = None) -> Generator[_Record, None, None]:
        client = SeedLink(
            self._options.host,
            self._options.port,
            timeout=CONNECT_S,
            idle_timeout=IDLE_S,
            clientname="swaywatch",
            clientversion=VERSION,
        )
        client.add_stream("_".join(self._station), sorted({name[-3:] for name in self._wanted}))
        if since_s is not None:
            # By time and not by sequence number, which a digitiser that lost power starts anew.
            client.set_timewindow(utc(since_s))
        with client:
            for packet in client.collect(reconnect=False):
                if stop.is_set():
                    return
                try:
                    record = self._decode(packet.record())
                except (SeedLinkError, ValueError):
                    self._drops.count("damaged records")
                    continue
                if record:
                    yield record

    def _decode(self, record: Any) -> _Record | None:
        codes = miniseed.codes_of(record.sourceid)
        column = next((n for n, one in enumerate(self._wanted) if self._suits(one, codes)), None)
        if column is None or not miniseed.is_series(record):
            return None
        if self._locations.setdefault(column, codes[2]) != codes[2]:
            raise SensorError(
                f"{self._name} has two channels {codes[3]}. Set `input` to {codes[2]}.{codes[3]} "
                f"or {self._locations[column]}.{codes[3]}."
            )
        counts, rate_hz = miniseed.samples_in(record), record.samprate
        if not len(counts) or not RATES_HZ[0] <= rate_hz <= RATES_HZ[1]:
            raise ValueError("no samples at an accelerometer's rate")
        self._rates_hz.setdefault(column, round(rate_hz, 1))
        self.rate_hz = min(self._rates_hz.values())
        samples = (counts * self._mapping.scales[column]).astype(np.float32)[:, None]
        if impossible_size(samples, steady=column not in self._ends_s):
            self._drops.count("records too large for their gain")
            return None
        channels = (self.channels[column],)
        return _Record(column, Block(channels, record.starttime_seconds, rate_hz, samples))

    def _suits(self, wanted: str, codes: stationxml.Codes) -> bool:
        return codes[:2] == self._station and wanted in (codes[3], ".".join(codes[2:]))
