"""An ADXL355 as its SPI bus sees it, for running the real driver with no hardware."""

import errno
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

POWER_ON = {0x00: 0xAD, 0x01: 0x1D, 0x02: 0xED, 0x29: 0x60, 0x2C: 0x81, 0x2D: 0x01}
SHADOW = dict(enumerate(b"\x00\x3a\x91\x07\xc4", 0x50))
FIFO_BYTES = 96 * 3
EMPTY_ENTRY = b"\x00\x00\x02"


def environment(folder: Path) -> dict[str, str]:
    """Variables with which new processes find a noisy chip at any `device`, such as "0.96".

    The device's name is the speed of its clock.
    """
    (folder / "periphery.py").write_text("from testkit.fake_adxl355 import noisy_chip as SPI\n")
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[1])])}


def noisy_chip(device: str, *_: object) -> "FakeAdxl355":
    return FakeAdxl355(np.random.default_rng().normal(0, 60, (50_000, 3)), speed=float(device))


class FakeAdxl355:
    """Stands in for `periphery.SPI`. It plays `counts`, rows of x, y and z, round and round.

    Its clock runs at `speed` times the nominal rate. With `dribble`, FIFO_ENTRIES stops short,
    so that reads end in the middle of a frame.
    """

    def __init__(
        self,
        counts: np.ndarray,
        clock: Callable[[], float] = time.monotonic,
        speed: float = 1.0,
        dribble: bool = False,
    ) -> None:
        entries = ((counts.astype(np.int64) & 0xFFFFF) << 4) | (1, 0, 0)
        self._tape = entries.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()
        self._clock, self._speed, self._dribble = clock, speed, dribble
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.fd = self._file.fileno()
        self.temperature_code = 1885
        self.plugged_in = True
        self.bus_errors = self.bad_resets = 0
        self.power_on()

    def power_on(self) -> None:
        self.registers = POWER_ON | SHADOW
        self.fifo = b""
        self._overrun = False
        self._began_s, self.frames = 0.0, 0

    def close(self) -> None:
        """The chip outlives the driver's handle."""

    def transfer(self, data: bytes) -> bytes:
        if self.bus_errors:
            self.bus_errors -= 1
            raise OSError(errno.EIO, "SPI transfer: Input/output error")
        if not self.plugged_in:
            self.power_on()
            return b"\xff" * len(data)
        self._sample()
        address, count = data[0] >> 1, len(data) - 1
        if not data[0] & 1:
            self._write(address, data[1])
            return bytes(len(data))
        if address == 0x11:
            taken, self.fifo, self._overrun = self.fifo[:count], self.fifo[count:], False
            return b"\0" + taken + EMPTY_ENTRY * ((count - len(taken)) // 3)
        entries = len(self.fifo) // 3
        self.registers[0x04] = 0x04 * self._overrun | bool(entries)
        self.registers[0x05] = max(0, entries - self._dribble * (self.frames % 3))
        self.registers[0x06], self.registers[0x07] = divmod(self.temperature_code, 256)
        return b"\0" + bytes(self.registers.get(address + n, 0) for n in range(count))

    def _write(self, address: int, value: int) -> None:
        if (address, value) == (0x2F, 0x52):
            self.power_on()
            if self.bad_resets:
                self.bad_resets -= 1
                self.registers[0x53] = 0xFF
        elif address == 0x2D:
            self.registers[address], self.fifo = value, b""
            self._began_s, self.frames = self._clock(), 0
        elif self.registers[0x2D] & 1:  # settings take only in standby
            self.registers[address] = value

    def _sample(self) -> None:
        if self.registers[0x2D] & 1:
            return
        rate_hz = self._speed * 4000 / 2 ** (self.registers.get(0x28, 0) & 0x0F)
        due = int((self._clock() - self._began_s) * rate_hz)
        while self.frames < due:
            first = 9 * self.frames % len(self._tape)
            piece = self._tape[first : first + 9 * (due - self.frames)]
            self.fifo += piece
            self.frames += len(piece) // 9
        if len(self.fifo) > FIFO_BYTES:
            self.fifo, self._overrun = self.fifo[-FIFO_BYTES:], True
