"""Empties an ADXL355's FIFO into a pipe, as a small process of its own.

The FIFO lasts 128 ms. On a Raspberry Pi, one garbage collection or import in the node would keep
a thread waiting for longer, and both are likeliest as an earthquake starts. This imports no numpy.
"""

import errno
import fcntl
import os
import select
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple, Protocol, cast

from swaywatch import steady
from swaywatch.errors import SwaywatchError

IDENTITY, STATUS, TEMPERATURE, FIFO_DATA = 0x00, 0x04, 0x06, 0x11
FILTER, SYNC, RANGE, POWER_CTL, RESET = 0x28, 0x2B, 0x2C, 0x2D, 0x2F
IDS = bytes([0xAD, 0x1D, 0xED])
RESET_CODE, RESET_TRIES = 0x52, 5
SHADOW, SHADOW_BYTES = 0x50, 5
FIFO_OVERRUN, NVM_BUSY = 0x04, 0x10
MEASURE, STANDBY = 0x00, 0x01
RATE_CODES = {500.0: 3, 250.0: 4, 125.0: 5, 62.5: 6}
# The ADXL357 has the same ID and registers, and five times the ranges.
RANGE_CODES = {2: 0x81, 4: 0x82, 8: 0x83, 10: 0x81, 20: 0x82, 40: 0x83}

FIFO_ENTRIES = 96
AXES = ENTRY_BYTES = 3
POLL_AT_SHARE = 0.3  # of the FIFO, which leaves the rest for the scheduler's delays
PACKET_S = 0.25
SILENT_S = 1.0
SETTLE_S = 0.05
PIPE_BYTES = 1 << 20  # seven minutes at 250 Hz

SAMPLES, OVERRUN, FAILURE, BAD_RESET = range(4)
# A packet's kind, time by the raw clock and temperature, and the length of its data.
HEADER = struct.Struct("<BdHI")

FIXES = {
    errno.ENOENT: "Turn SPI on (dtparam=spi=on in config.txt), or correct `device`.",
    errno.EACCES: "Add this user to the group spi.",
    errno.EAGAIN: "Another swaywatch is reading it. Stop that one first.",
}


class Packet(NamedTuple):
    """`data` holds FIFO entries, a failure's text, or the shadow registers before a bad reset."""

    kind: int
    seen_s: float = 0.0
    temperature_code: int = 0
    data: bytes = b""


class Bus(Protocol):
    def transfer(self, data: bytes) -> bytes: ...


def packets(
    device: str,
    spi_hz: int,
    rate_hz: float,
    range_g: int,
    stopped: Callable[[float], bool],
    shadow: bytes = b"",
) -> Iterator[Packet]:
    """Set the chip up and read it, until it fails or `stopped(seconds)` ends a pause early.

    `shadow` is what the last try found, if its resets spoiled those registers.
    """
    import periphery

    try:
        with closing(periphery.SPI(device, 0, spi_hz)) as spi:
            # The kernel lets two programs in, and each would get half of the samples.
            fcntl.flock(spi.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            chip = _Chip(cast(Bus, spi), stopped)
            chip.identify()
            if not chip.reset(shadow := shadow or chip.read(SHADOW, SHADOW_BYTES)):
                yield Packet(BAD_RESET, data=shadow)
                return
            chip.start(rate_hz, range_g)
            yield from chip.follow(rate_hz)
            chip.set(POWER_CTL, STANDBY)
    except OSError as error:
        fix = FIXES.get(error.errno or 0, "Check `device` and the wiring.")
        yield Packet(FAILURE, data=f"{error.strerror}. {fix}".encode())
    except SwaywatchError as error:
        yield Packet(FAILURE, data=str(error).encode())


class _Chip:
    def __init__(self, bus: Bus, stopped: Callable[[float], bool]) -> None:
        self._bus, self._stopped = bus, stopped

    def read(self, address: int, count: int) -> bytes:
        return self._bus.transfer(bytes([address << 1 | 1]) + bytes(count))[1:]

    def set(self, address: int, value: int) -> None:
        self._bus.transfer(bytes([address << 1, value]))
        if (found := self.read(address, 1)[0]) != value:
            raise SwaywatchError(
                f"register {address:#04x} reads {found:#04x} after {value:#04x} was written. "
                "Check the MOSI wire, shorten the wires, or lower `spi_hz`."
            )

    def identify(self) -> None:
        found = self.read(IDENTITY, len(IDS))
        if found == IDS:
            return
        if set(found) <= {0x00, 0xFF}:
            fix = "Nothing answers: check 3.3 V, ground, MISO and the chip select."
        else:
            fix = "It is another chip, or the signal is poor: shorten the wires or lower `spi_hz`."
        raise SwaywatchError(f"the ID is {found.hex()}, not the ADXL355's. {fix}")

    def reset(self, shadow: bytes) -> bool:
        """A reset can load the chip's factory settings wrongly, which its shadow registers show.

        Analog Devices' no-OS driver compares them, and Linux's adxl355_core.c tries five times.
        """
        for _ in range(RESET_TRIES):
            self._bus.transfer(bytes([RESET << 1, RESET_CODE]))
            self._stopped(SETTLE_S)
            busy = self.read(STATUS, 1)[0] & NVM_BUSY
            if not busy and self.read(SHADOW, SHADOW_BYTES) == shadow:
                return True
        return False

    def start(self, rate_hz: float, range_g: int) -> None:
        self.set(FILTER, RATE_CODES[rate_hz])
        self.set(RANGE, RANGE_CODES[range_g])
        self.set(SYNC, 0)
        self.set(POWER_CTL, MEASURE)
        # The first samples show the filter settling.
        self._stopped(SETTLE_S)
        self.read(FIFO_DATA, min(self.read(STATUS, 2)[1], FIFO_ENTRIES) * ENTRY_BYTES)

    def follow(self, rate_hz: float) -> Iterator[Packet]:
        entries_per_s = AXES * rate_hz
        pending, heard_s = b"", time.monotonic()
        while not self._stopped(POLL_AT_SHARE * FIFO_ENTRIES / entries_per_s):
            asked_s = time.monotonic()
            status, entries = self.read(STATUS, 2)
            if entries > FIFO_ENTRIES or (not entries and asked_s - heard_s > SILENT_S):
                self.identify()
                raise SwaywatchError("the ADXL355 stopped. Check its 3.3 V supply.")
            if not entries:
                continue
            counted_s = time.monotonic()
            pending += self.read(FIFO_DATA, entries * ENTRY_BYTES)
            heard_s = time.monotonic()
            # The FIFO can also fill between the two reads, after its flag was looked at.
            most = entries + (heard_s - asked_s) * entries_per_s
            if status & FIFO_OVERRUN or most >= FIFO_ENTRIES:
                yield Packet(OVERRUN)
                pending = b""
            elif len(pending) >= PACKET_S * entries_per_s * ENTRY_BYTES:
                yield Packet(SAMPLES, counted_s, self._temperature_code(), pending)
                pending = b""

    def _temperature_code(self) -> int:
        # Its two bytes are not latched together, so one reading of the three may be torn.
        return sorted(int.from_bytes(self.read(TEMPERATURE, 2)) & 0xFFF for _ in range(3))[1]


def main(device: str, spi_hz: str, rate_hz: str, range_g: str, shadow: str) -> None:
    """It ends when the node closes its standard input, or dies."""

    def stopped(seconds: float) -> bool:
        return bool(select.select([sys.stdin], [], [], seconds)[0])

    with suppress(OSError, AttributeError):
        fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    with suppress(BrokenPipeError):
        settings = int(spi_hz), float(rate_hz), int(range_g)
        for kind, seen_s, code, data in packets(device, *settings, stopped, bytes.fromhex(shadow)):
            raw_s = seen_s - time.monotonic() + steady.raw()
            # Under 4 kB, so that the pipe takes it whole.
            os.write(sys.stdout.fileno(), HEADER.pack(kind, raw_s, code, len(data)) + data)


if __name__ == "__main__":
    main(*sys.argv[1:])
