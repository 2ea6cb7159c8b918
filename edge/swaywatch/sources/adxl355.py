"""The `adxl355` source: Analog Devices' low-noise accelerometer, read from its FIFO over SPI."""

import select
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from threading import Event
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from swaywatch import steady
from swaywatch.io.channels import ChannelEntry, Input, select_channels
from swaywatch.signals import GRAVITY_M_S2, Block
from swaywatch.sources import adxl355_fifo as fifo
from swaywatch.sources.adxl355_fifo import AXES, ENTRY_BYTES, RATE_CODES, Packet
from swaywatch.sources.base import Context, RemoteBlock, SensorError
from swaywatch.sources.counting import Drops, Tally

COUNTS_AT_FULL_RANGE = 512_000
TEMPERATURE_AT_25_C, TEMPERATURE_PER_C = 1885, -9.05
X_MARKER, EMPTY_MARKER = 0x01, 0x02
WAKE_S = 0.5
HUNG_WAKES = 60
ADXL357_SCALE = 5

INPUTS = (
    Input("x", direction="x"),
    Input("y", direction="y"),
    Input("z", direction="z"),
    Input("temperature", "chip_temperature", default=False),
)


class Adxl355Options(Struct, frozen=True, forbid_unknown_fields=True):
    device: str = "/dev/spidev0.0"
    rate_hz: float = 250.0
    range_g: Literal[2, 4, 8, 10, 20, 40] = 4  # a roof passes 2 g in a strong earthquake
    spi_hz: Annotated[int, Meta(ge=100_000, le=10_000_000)] = 1_000_000
    channels: tuple[ChannelEntry, ...] | None = None

    def __post_init__(self) -> None:
        if self.rate_hz not in RATE_CODES:
            raise ValueError(
                "the ADXL355 has no such `rate_hz`. Use 62.5, 125, 250 or 500; the node "
                "resamples 250 to 200"
            )


class Adxl355Source:
    live = True

    def __init__(self, options: dict[str, Any], context: Context) -> None:
        self._options = context.convert(options, Adxl355Options)
        self._mapping = select_channels(self._options.channels, INPUTS, context.place)
        self.channels = self._mapping.channels
        self.rate_hz = self._options.rate_hz
        self._shadow = b""
        self._drops = Drops(
            f"The ADXL355 on {self._options.device} lost samples",
            "Lower `rate_hz` or the computer's load, and keep the wires short.",
        )

    @property
    def problems(self) -> tuple[str, ...]:
        return self._drops.problems

    def blocks(self, stop: Event, resume_s: float | None = None) -> Iterator[Block]:
        tally = Tally(self.channels, self.rate_hz)
        m_s2_per_count = self._options.range_g * GRAVITY_M_S2 / COUNTS_AT_FULL_RANGE
        rest, aligned, checked = b"", False, False
        with closing(self._packets(stop)) as packets:
            for packet in packets:
                self._shadow = packet.data if packet.kind == fifo.BAD_RESET else b""
                if self._shadow:
                    raise SensorError(
                        f"{self._options.device}: the ADXL355 does not come out of its reset "
                        "whole. Switch its supply off and on, and check its 3.3 V."
                    )
                if packet.kind == fifo.FAILURE:
                    raise SensorError(f"{self._options.device}: {packet.data.decode()}")
                overrun = packet.kind == fifo.OVERRUN
                counts, rest = (None, b"") if overrun else decode(rest + packet.data, aligned)
                aligned = counts is not None
                if counts is None:
                    self._drops.count("overruns" if overrun else "garbled reads")
                    tally.lose()
                    continue
                if not checked:
                    self._check_chip(counts * m_s2_per_count)
                    checked = True
                raw = np.empty((len(counts), len(INPUTS)), np.float32)
                raw[:, :AXES] = counts * m_s2_per_count
                raw[:, AXES] = (
                    25 + (packet.temperature_code - TEMPERATURE_AT_25_C) / TEMPERATURE_PER_C
                )
                block = tally.block(self._mapping.apply(raw))
                yield RemoteBlock(
                    block.channels,
                    block.start_s,
                    block.rate_hz,
                    block.samples,
                    seen_s=packet.seen_s,
                )

    def _check_chip(self, m_s2: np.ndarray) -> None:
        range_g = self._options.range_g
        if range_g <= 8 and reads_gravity(m_s2 * ADXL357_SCALE):
            chip, right_g = "ADXL357", range_g * ADXL357_SCALE
        elif range_g > 8 and reads_gravity(m_s2 / ADXL357_SCALE):
            chip, right_g = "ADXL355", range_g // ADXL357_SCALE
        else:
            return
        raise SensorError(
            f"{self._options.device}: by the gravity that it reads, this is an {chip}. Set "
            f"`range_g: {right_g}`."
        )

    def _packets(self, stop: Event) -> Generator[Packet, None, None]:
        chosen = self._options
        settings = chosen.device, chosen.spi_hz, chosen.rate_hz, chosen.range_g, self._shadow.hex()
        # -P keeps the working folder out of its imports. Its own session shields it from Ctrl-C.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", fifo.__name__, *map(str, settings)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as reader:
            assert reader.stdin and reader.stdout
            try:
                wakes = 0
                while not stop.is_set() and wakes < HUNG_WAKES:
                    wakes += 1
                    if select.select([reader.stdout], [], [], WAKE_S)[0]:
                        if not (header := reader.stdout.read(fifo.HEADER.size)):
                            break
                        kind, raw_s, temperature_code, size = fifo.HEADER.unpack(header)
                        seen_s = steady.at(raw_s, steady.raw)
                        yield Packet(kind, seen_s, temperature_code, reader.stdout.read(size))
                        wakes = 0
            finally:
                reader.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    reader.wait(WAKE_S)
                reader.kill()
        if not stop.is_set():
            yield Packet(fifo.FAILURE, data=b"the process that reads it ended. See the log.")


def reads_gravity(m_s2: np.ndarray) -> bool:
    """Whether rows of x, y and z hold about 1 g. Only that tells an ADXL355 from an ADXL357."""
    return bool(0.5 < np.linalg.norm(m_s2.mean(axis=0)) / GRAVITY_M_S2 < 1.5)


def decode(data: bytes, aligned: bool) -> tuple[np.ndarray | None, bytes]:
    """Whole frames of x, y and z counts, and the bytes left over. None if the axes are mixed up.

    Unless `data` is known to be `aligned`, whatever comes before its first x is dropped.
    """
    entries = np.frombuffer(data, np.uint8).reshape(-1, ENTRY_BYTES)
    entries = entries[entries[:, 2] & EMPTY_MARKER == 0]
    if not aligned and len(entries):
        entries = entries[int(np.argmax(entries[:, 2] & X_MARKER)) :]
    whole = len(entries) // AXES * AXES
    frames = entries[:whole].reshape(-1, AXES, ENTRY_BYTES).astype(np.int32)
    if not whole or ((frames[:, :, 2] & X_MARKER) != (1, 0, 0)).any():
        return None, b""
    # With the sign in the top bit, shifting down extends it.
    counts = (frames[:, :, 0] << 24 | frames[:, :, 1] << 16 | frames[:, :, 2] << 8) >> 12
    return counts, entries[whole:].tobytes()
