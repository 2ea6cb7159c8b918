import os
import struct
from threading import Event

import numpy as np
import pytest

from swaywatch.acquisition.buffers import joins
from swaywatch.sources.base import SensorError
from swaywatch.sources.iio import IioSource
from testkit.sensing import CONTEXT

TIME = {"timestamp": (9, "le:s64/64>>0")}
ADXL355 = {f"accel_{axis}": (n, "be:s20/32>>4") for n, axis in enumerate("xyz")}
ADXL355 |= {"temp": (3, "be:s12/16>>0")} | TIME
SMALL = {f"accel_{axis}": (2 * n, "le:s12/16>>4") for n, axis in enumerate("xyz")}
SMALL |= {"anglvel_x": (7, "le:s16/16>>0")}


class Kernel:
    """A device's sysfs folder, and a pipe for its character device."""

    def __init__(self, root, elements, old_layout=False, number=0, name="adxl355", **attributes):
        self.options = {"sysfs_dir": str(root / "sys"), "dev_dir": str(root)}
        self.path = root / "sys" / f"iio:device{number}"
        scan, self.buffer = ("scan_elements", "buffer") if old_layout else ("buffer0", "buffer0")
        files = {"name": name, "in_accel_scale": 0.001, "current_timestamp_clock": "realtime"}
        files |= {"in_accel_sampling_frequency": 4000, "trigger/current_trigger": ""}
        files |= {"in_accel_sampling_frequency_available": "4000.000000 250.000000 125.000000"}
        files |= {f"{self.buffer}/{leaf}": 0 for leaf in ("enable", "length", "watermark")}
        for element, (index, packing) in elements.items():
            for leaf, value in {"en": 1, "index": index, "type": packing}.items():
                files[f"{scan}/in_{element}_{leaf}"] = value
        files[f"../trigger{number}/name"] = f"{name}-dev{number}"
        self.path.mkdir(parents=True)
        for leaf, value in (files | attributes).items():
            (self.path / leaf).parent.mkdir(exist_ok=True)
            (self.path / leaf).write_text(f"{value}\n")
        os.mkfifo(root / self.path.name)
        self.pipe = os.open(root / self.path.name, os.O_RDWR)

    def blocks(self, **options):
        return IioSource(self.options | options, CONTEXT).blocks(Event())

    def read(self, leaf):
        return (self.path / leaf).read_text().strip()


def adxl355_scan(x, y, z, code, sample):
    axes = struct.pack(">3I", *((value & 0xFFFFF) << 4 | 1 for value in (x, y, z)))
    return axes + struct.pack(">H2x", code) + struct.pack("<q", 4_000_000 * sample)


def test_an_adxl355s_scans_decode_across_a_split_read(tmp_path):
    kernel = Kernel(tmp_path, ADXL355, in_temp_scale=-110.497238, in_temp_offset=-2111.25)
    data = adxl355_scan(-1, 524287, -524288, 1885, 0) + adxl355_scan(5, -6, 7, 1885, 1)
    entries = [{"input": name} for name in ("x", "y", "z", "temperature")]
    blocks = kernel.blocks(channels=entries)
    os.write(kernel.pipe, data[:30])
    first = next(blocks)
    os.write(kernel.pipe, data[30:])
    second = next(blocks)
    assert first.samples[0] == pytest.approx([-0.001, 524.287, -524.288, 25], rel=1e-4)
    assert second.samples[0] == pytest.approx([0.005, -0.006, 0.007, 25], rel=1e-4)
    assert joins(first, second)
    settings = "in_accel_sampling_frequency", "trigger/current_trigger", "current_timestamp_clock"
    assert [kernel.read(leaf) for leaf in settings] == ["250", "adxl355-dev0", "monotonic"]
    assert (first.rate_hz, kernel.read("buffer0/enable")) == (250, "1")
    blocks.close()
    assert kernel.read("buffer0/enable") == "0"


def test_the_older_layout_with_a_scale_for_each_axis_decodes(tmp_path):
    kernel = Kernel(tmp_path, SMALL, old_layout=True, in_accel_y_scale=0.5, in_accel_y_offset=10)
    os.write(kernel.pipe, struct.pack("<3h", -2048 << 4, 2 << 4 | 15, 2047 << 4))
    assert next(kernel.blocks()).samples == pytest.approx(np.array([[-2.048, 6.0, 2.047]]))
    assert kernel.read("scan_elements/in_anglvel_x_en") == "0"


def test_a_dropped_scan_shows_in_the_timestamps_and_breaks_the_run(tmp_path):
    kernel = Kernel(tmp_path, ADXL355)
    os.write(kernel.pipe, b"".join(adxl355_scan(n, 0, 0, 0, n) for n in (0, 1, 2, 4, 5)))
    blocks = kernel.blocks()
    before, after = next(blocks), next(blocks)
    assert (len(before.samples), len(after.samples), joins(before, after)) == (3, 2, False)


def test_a_device_that_returns_under_another_number_is_found_by_name(tmp_path):
    Kernel(tmp_path, SMALL, name="mpu6050")
    kernel = Kernel(tmp_path, ADXL355, number=1)
    source = IioSource(kernel.options | {"device": "adxl355"}, CONTEXT)
    os.write(kernel.pipe, adxl355_scan(1, 0, 0, 0, 0))
    blocks = source.blocks(Event())
    next(blocks)
    os.close(kernel.pipe)
    kernel.path.rename(tmp_path / "gone")
    with pytest.raises(SensorError, match="has gone"):
        next(blocks)
    os.write(Kernel(tmp_path, ADXL355, number=2).pipe, adxl355_scan(7, 0, 0, 0, 0))
    assert next(source.blocks(Event())).samples[0, 0] == pytest.approx(0.007)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"one of iio:device0 \(adxl355\), iio:device1 \(mpu6050\)"),
        ({"device": "iio:device0", "rate_hz": 200}, "one of 125, 250, 4000"),
        ({"device": "mpu6050", "trigger": "timer"}, "no trigger 'timer'"),
        ({"device": "mpu6050", "channels": [{"input": "temperature"}]}, "has no temp"),
    ],
)
def test_a_wrong_choice_names_the_right_ones(tmp_path, options, message):
    Kernel(tmp_path, SMALL, number=1, name="mpu6050")
    with pytest.raises(SensorError, match=message):
        next(Kernel(tmp_path, ADXL355).blocks(**options))


@pytest.mark.parametrize(("own_rate", "rate_hz"), [(True, 250), (False, 200)])
def test_an_hrtimer_trigger_is_set_to_the_rate(tmp_path, own_rate, rate_hz):
    timer = {"../trigger7/name": "timer", "../trigger7/sampling_frequency": 100}
    kernel = Kernel(tmp_path, SMALL, name="bma180", **timer)
    if not own_rate:
        (kernel.path / "in_accel_sampling_frequency").unlink()
    os.write(kernel.pipe, bytes(6))
    block = next(kernel.blocks(trigger="timer"))
    assert block.rate_hz == int(kernel.read("../trigger7/sampling_frequency")) == rate_hz


def test_an_adxl357_under_the_adxl355s_driver_is_refused(tmp_path):
    kernel = Kernel(tmp_path, ADXL355, in_accel_scale=0.000038245)
    os.write(kernel.pipe, adxl355_scan(0, 0, 51_200, 0, 0))
    with pytest.raises(SensorError, match="ADXL357"):
        next(kernel.blocks(channels=[{"input": "x"}]))
