"""The `iio` source: any accelerometer with a buffered driver in Linux's Industrial I/O system."""

import errno
import os
import re
import select
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from swaywatch.io.channels import ChannelEntry, Input, select_channels
from swaywatch.signals import Block
from swaywatch.sources.adxl355 import ADXL357_SCALE, reads_gravity
from swaywatch.sources.base import Context, SensorError
from swaywatch.sources.counting import Drops, Tally

WANTED_RATE_HZ = 200.0
BUFFER_SCANS = 8192
BLOCK_S = 0.2
SILENT_S = 5.0
LOST_AT_PERIODS = 1.75
TIMESTAMP = "timestamp"
ADXL355_M_S2 = 0.000038245  # the only scale of its kernel driver

INPUTS = (
    Input("x", direction="x"),
    Input("y", direction="y"),
    Input("z", direction="z"),
    Input("temperature", "chip_temperature", scale=0.001, default=False),
)
ELEMENTS = ("accel_x", "accel_y", "accel_z", "temp")

_TYPE = re.compile(r"(be|le):([suf])(\d+)/(8|16|32|64)(?:>>(\d+))?", re.IGNORECASE)


class IioOptions(Struct, frozen=True, forbid_unknown_fields=True):
    device: str | None = None
    rate_hz: Annotated[float, Meta(ge=10, le=4000)] | None = None
    trigger: str | None = None
    sysfs_dir: Path = Path("/sys/bus/iio/devices")
    dev_dir: Path = Path("/dev")
    channels: tuple[ChannelEntry, ...] | None = None


@dataclass(frozen=True, slots=True)
class ScanElement:
    """Where one element lies in a scan, and how it is packed."""

    offset: int
    stored: np.dtype
    bits: int
    shift: int

    def read(self, scans: np.ndarray) -> np.ndarray:
        """The element's values, from scans by bytes."""
        column = np.ascontiguousarray(scans[:, self.offset : self.offset + self.stored.itemsize])
        values = column.view(self.stored)[:, 0]
        if self.stored.kind == "f":
            return values
        # Shifting left, then right, drops the bits on both sides, and extends any sign.
        spare = 8 * self.stored.itemsize - self.bits
        return np.asarray((values << (spare - self.shift)) >> spare)


class IioSource:
    live = True

    def __init__(self, options: dict[str, Any], context: Context) -> None:
        self._options = context.convert(options, IioOptions)
        self._folder = context.folder
        self._mapping = select_channels(self._options.channels, INPUTS, context.place)
        self._used = [ELEMENTS[column] for column in self._mapping.columns]
        self.channels = self._mapping.channels
        self.rate_hz = self._options.rate_hz or WANTED_RATE_HZ
        self._drops = Drops(
            "The IIO sensor lost samples", "Lower `rate_hz` or the computer's load."
        )

    @property
    def problems(self) -> tuple[str, ...]:
        return self._drops.problems

    def blocks(self, stop: Event, resume_s: float | None = None) -> Iterator[Block]:
        device = _Device(_find(self._folder / self._options.sysfs_dir, self._options.device))
        node = self._folder / self._options.dev_dir / device.path.name
        try:
            # Opened first: if another program holds it, its settings are then left alone.
            descriptor = os.open(node, os.O_RDONLY | os.O_NONBLOCK)
            try:
                self.rate_hz = device.start(self._used, self._options)
                yield from self._follow(device, descriptor, stop)
            finally:
                with suppress(OSError):
                    device.enable(False)
                os.close(descriptor)
        except OSError as error:
            fixes = {
                errno.EACCES: "Give this user's group write access to it, with a udev rule.",
                errno.EBUSY: "Stop the other program that reads it, such as iio-sensor-proxy.",
                errno.EINVAL: "The driver refuses these settings: check `rate_hz` and `trigger`.",
            }
            fix = fixes.get(error.errno or 0, "Check the sensor's wiring and its kernel driver.")
            raise SensorError(f"{error.filename or node}: {error.strerror}. {fix}") from None

    def _follow(self, device: "_Device", descriptor: int, stop: Event) -> Iterator[Block]:
        fields, size = device.layout()
        scales, offsets = np.array([device.calibration(name) for name in self._used]).T
        tally, pending = Tally(self.channels, self.rate_hz), b""
        last_ns: int | None = None
        read_s, unchecked = time.monotonic(), _text(device.path / "name") == "adxl355"
        while not stop.is_set():
            if not select.select([descriptor], [], [], 2 * BLOCK_S)[0]:
                if time.monotonic() - read_s > SILENT_S:
                    raise SensorError(
                        f"{device.path}: no samples. Check its interrupt wire, or set `trigger`."
                    )
                continue
            data = os.read(descriptor, BUFFER_SCANS * size)
            if not data:
                raise OSError(errno.ENODEV, "the device has gone")
            read_s, pending = time.monotonic(), pending + data
            whole = len(pending) // size * size
            scans, pending = np.frombuffer(pending[:whole], np.uint8), pending[whole:]
            if not whole:
                continue
            scans = scans.reshape(-1, size)
            if unchecked:
                _refuse_adxl357(device, [fields[name].read(scans) for name in ELEMENTS[:3]])
                unchecked = False
            raw = np.column_stack([fields[name].read(scans) for name in self._used])
            samples = self._mapping.convert(((raw + offsets) * scales).astype(np.float32))
            # A full buffer drops new scans silently.
            breaks = [len(scans)] if len(scans) >= BUFFER_SCANS else []
            if TIMESTAMP in fields:
                times_ns = fields[TIMESTAMP].read(scans).astype(np.int64)
                steps_ns = np.diff(times_ns, prepend=times_ns[0] if last_ns is None else last_ns)
                breaks = np.flatnonzero(steps_ns > LOST_AT_PERIODS * 1e9 / self.rate_hz).tolist()
                last_ns = int(times_ns[-1])
            for number, part in enumerate(np.split(samples, breaks)):
                if number:
                    self._drops.count("gaps")
                    tally.lose()
                if len(part):
                    yield tally.block(part)


def _refuse_adxl357(device: "_Device", axes: list[np.ndarray]) -> None:
    scale, _ = device.calibration(ELEMENTS[0])
    if scale == ADXL355_M_S2 and reads_gravity(np.column_stack(axes) * scale * ADXL357_SCALE):
        raise SensorError(
            f"{device.path}: by the gravity that it reads, this is an ADXL357, which the kernel "
            "takes for an ADXL355. Use `type: adxl355` with `range_g: 10`."
        )


def _text(path: Path) -> str | None:
    return path.read_text().strip() if path.is_file() else None


def _find(root: Path, wanted: str | None) -> Path:
    """A device by name, as the numbers change from boot to boot, or by `iio:deviceN`."""
    sensors = [
        path for path in sorted(root.glob("iio:device*")) if any(path.glob("*/in_accel*_en"))
    ]
    found = [
        path
        for path in sensors
        if wanted is None or Path(wanted).name in (path.name, _text(path / "name"))
    ]
    if len(found) == 1:
        return found[0]
    if not sensors:
        raise SensorError(
            f"{root}: no buffered accelerometer. Check the wiring, and load its kernel driver "
            "(on a Raspberry Pi, with a dtoverlay line)."
        )
    listing = ", ".join(f"{path.name} ({_text(path / 'name')})" for path in sensors)
    raise SensorError(f"{root}: {len(found)} devices match. Set `device` to one of {listing}.")


class _Device:
    """One device's folder in sysfs, in the present layout or the older one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        present = (path / "buffer0").is_dir()
        self._buffer = path / ("buffer0" if present else "buffer")
        self._elements = path / ("buffer0" if present else "scan_elements")

    def enable(self, on: bool) -> None:
        (self._buffer / "enable").write_text(str(int(on)))

    def start(self, used: list[str], options: IioOptions) -> float:
        """Begin to buffer, and return the nominal rate."""
        self.enable(False)
        switches = {path.name[3:-3]: path for path in self._elements.glob("in_*_en")}
        if missing := [name for name in used if name not in switches]:
            raise SensorError(f"{self.path} has no {missing[0]}. Leave it out of `channels`.")
        # Some drivers scan their axes and temperature all together or not at all.
        for name, switch in switches.items():
            switch.write_text(str(int(name in (*ELEMENTS, TIMESTAMP))))
        if (clock := self.path / "current_timestamp_clock").exists():
            clock.write_text("monotonic\n")
        self._set_trigger(options.trigger)
        timer = self._timer()
        rate_hz = self._set_rate(options.rate_hz, timed=timer is not None)
        if timer is not None:
            timer.write_text(str(round(rate_hz)))  # older kernels take whole numbers only
            rate_hz = float(timer.read_text())
        (self._buffer / "length").write_text(str(BUFFER_SCANS))
        if (watermark := self._buffer / "watermark").exists():
            watermark.write_text(str(max(1, round(BLOCK_S * rate_hz))))
        self.enable(True)
        return rate_hz

    def layout(self) -> tuple[dict[str, ScanElement], int]:
        """The enabled elements, and the bytes in a scan."""
        names = [p.name[3:-3] for p in self._elements.glob("in_*_en") if _text(p) == "1"]
        names.sort(key=lambda name: int((self._elements / f"in_{name}_index").read_text()))
        fields, offset = {}, 0
        for name in names:
            described = self._elements / f"in_{name}_type"
            if not (found := _TYPE.fullmatch(_text(described) or "")):
                raise SensorError(
                    f"{described}: this packing is not supported. Use another driver."
                )
            order, kind, bits, storage, shift = found.groups("0")
            size = int(storage) // 8
            stored = np.dtype(
                f"{'>' if order == 'be' else '<'}{kind.lower().replace('s', 'i')}{size}"
            )
            offset += -offset % size
            fields[name] = ScanElement(offset, stored, int(bits), int(shift))
            offset += size
        return fields, offset + -offset % max(field.stored.itemsize for field in fields.values())

    def calibration(self, name: str) -> tuple[float, float]:
        """An element's scale and offset: its own, or those of its kind."""
        scale, offset = (
            _text(self.path / f"in_{name}_{part}")
            or _text(self.path / f"in_{name.partition('_')[0]}_{part}")
            for part in ("scale", "offset")
        )
        if scale is None:
            raise SensorError(f"{self.path}: {name} has no scale. Use another driver.")
        return float(scale), float(offset or 0)

    def _set_trigger(self, wanted: str | None) -> None:
        current = self.path / "trigger" / "current_trigger"
        if not current.exists() or (wanted is None and _text(current)):
            return
        names = [_text(path) or "" for path in sorted(self.path.parent.glob("trigger*/name"))]
        own = f"{_text(self.path / 'name')}-dev{self.path.name.removeprefix('iio:device')}"
        if wanted is not None and wanted not in names:
            raise SensorError(
                f"{self.path}: no trigger {wanted!r}. Set `trigger` to one of {names}."
            )
        if (wanted or own) in names:
            current.write_text(f"{wanted or own}\n")

    def _timer(self) -> Path | None:
        """The rate of an hrtimer trigger, which is then that of the scans. It starts at 100 Hz."""
        current = _text(self.path / "trigger" / "current_trigger")
        rates = self.path.parent.glob("trigger*/sampling_frequency")
        return next((path for path in rates if _text(path.with_name("name")) == current), None)

    def _set_rate(self, wanted_hz: float | None, timed: bool) -> float:
        names = ("in_accel_sampling_frequency", "sampling_frequency")
        setting = next((self.path / name for name in names if (self.path / name).exists()), None)
        if setting is None:
            if wanted_hz is None and not timed:
                raise SensorError(f"{self.path} states no rate. Set `rate_hz` to its trigger's.")
            return wanted_hz or WANTED_RATE_HZ
        listed = _text(setting.with_name(f"{setting.name}_available")) or ""
        # "[low step high]" is a range; anything else lists the rates.
        offered = [] if listed.startswith("[") else sorted(map(float, listed.split()))
        if wanted_hz is None and offered:
            wanted_hz = next((hz for hz in offered if hz >= WANTED_RATE_HZ), offered[-1])
        elif offered and wanted_hz not in offered:
            rates = ", ".join(f"{hz:g}" for hz in offered)
            raise SensorError(f"{self.path} has no such rate. Set `rate_hz` to one of {rates}.")
        if wanted_hz is not None:
            setting.write_text(f"{wanted_hz:.10g}")
        return float(setting.read_text())
