"""How fast each format is read, and whether memory grows with a recording's length.

CSV is timed against `pandas.read_csv` in turns, and each one's least CPU time counts.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sized
from pathlib import Path
from threading import Event

import numpy as np
import pandas as pd
import polars as pl
import pymseed
import soundfile
from scipy.io import savemat

import swaywatch
from swaywatch.earthquake.recorder.events import EventRecorder
from testkit.structures import ambient

RATE_HZ = 200
MINUTES = 20
MONTH_MINUTES = 30 * 24 * 60
SLOW_RATE_HZ = 25
TURNS = 7
HEADINGS = ["time (s)", *(f"{name} (m/s^2)" for name in "abcdefgh")]
# The kernel's own high-water mark: getrusage would include the parent's.
REPORTING = (
    "import atexit, re, sys; from swaywatch.cli import main; atexit.register(lambda: print("
    r"re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1], file=sys.stderr)); main()"
)


def write_miniseed(path: Path, samples: np.ndarray) -> None:
    with path.open("wb") as file:
        for number, column in enumerate(samples.T):
            record = pymseed.MS3Record(4096, pymseed.DataEncoding.STEIM2)
            record.sourceid, record.samprate = f"FDSN:AM_S{number}__E_N_E", RATE_HZ
            record.set_starttime_str("2026-01-01T00:00:00Z")
            file.writelines(record.generate((column * 4e5).astype(np.int32), "i"))


def write_csv(path: Path, samples: np.ndarray) -> None:
    table = np.column_stack((np.arange(len(samples)) / RATE_HZ, samples))
    np.savetxt(path, table, "%.6f", ",", header=",".join(HEADINGS))


WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "npy": np.save,
    "mat": lambda path, samples: savemat(path, {"samples": samples}, do_compression=True),
    "wav": lambda path, samples: soundfile.write(path, samples, RATE_HZ, "FLOAT"),
    "mseed": write_miniseed,
    "parquet": lambda path, samples: pl.DataFrame(samples, HEADINGS[1:]).write_parquet(path),
    "csv": write_csv,
}


def speeds(folder: Path) -> None:
    rng = np.random.default_rng(0)
    samples = rng.normal(0, 0.01, (MINUTES * 60 * RATE_HZ, 8)).astype(np.float32)
    print("| 8 channels at 200 Hz | CPU for a minute of data | for a month |\n| --- | --- | --- |")

    def row(name: str, began: float) -> None:
        minute_s = (time.process_time() - began) / MINUTES
        print(f"| {name} | {1000 * minute_s:.2f} ms | {minute_s * MONTH_MINUTES:.0f} s |")

    for suffix, write in WRITERS.items():
        write(path := folder / f"speed.{suffix}", samples)
        swaywatch.read(path, rate_hz=RATE_HZ, unit="m/s^2")  # for its imports
        began = time.process_time()
        source = swaywatch.read([path], rate_hz=RATE_HZ, unit="m/s^2")
        rows = sum(len(block.samples) for block in source.blocks(Event()))
        row(suffix, began)
        assert rows == len(samples)
    blocks = list(source.blocks(Event()))
    detector = EventRecorder([source.channels], None, None)
    began = time.process_time()
    assert not any(detector.feed(block) for block in blocks)
    row("the shaking trigger, when quiet", began)


def against_pandas(folder: Path) -> None:
    rows = 60 * 60 * RATE_HZ
    samples, times_s = (
        np.random.default_rng(0).normal(0, 0.01, (rows, 8)),
        np.arange(rows) / RATE_HZ,
    )
    table = pl.DataFrame(np.c_[times_s, samples], HEADINGS)
    dates = pl.from_epoch(pl.nth(0).mul(1000).round() + 1.8e12, "ms").dt.cast_time_unit("ms")
    kinds = {
        "8 channels, 6 decimals": (table, 6),
        "3 channels, 17 digits": (table[:, :4], None),
        "3 channels, ISO dates": (table[:, :4].with_columns(dates.alias(HEADINGS[0])), 6),
    }
    print(
        "\n| an hour of CSV | MB | CPU / pandas | wall time / pandas |\n| --- | --- | --- | --- |"
    )
    for name, (frame, digits) in kinds.items():
        frame.write_csv(path := folder / "pandas.csv", float_precision=digits)
        readers = (lambda: swaywatch.read(path).samples, lambda: pd.read_csv(path))
        ours, theirs = np.min([[timed(read, rows) for read in readers] for _ in range(TURNS)], 0)
        cpu, wall = ours / theirs
        print(f"| {name} | {path.stat().st_size >> 20} | {cpu:.2f} | {wall:.2f} |")


def timed(read: Callable[[], Sized], rows: int) -> tuple[float, float]:
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    assert len(read()) == rows
    return time.process_time() - cpu_s, time.perf_counter() - wall_s


def peak_megabytes(command: str, path: Path) -> float:
    arguments = [sys.executable, "-c", REPORTING, command, str(path), "--rate", str(SLOW_RATE_HZ)]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def memory(folder: Path) -> None:
    hour = ambient([1.5, 4.6], 3600, rate_hz=SLOW_RATE_HZ, channels=2).astype(np.float32)
    lines = "".join(f"{first:.6f},{second:.6f}\n" for first, second in hour)
    print("\n| peak memory, 2 channels at 25 Hz | an hour | a week |\n| --- | --- | --- |")
    for name, hours in (("hour", 1), ("week", 168)):
        np.save(folder / f"{name}.npy", np.tile(hour, (hours, 1)))
        with (folder / f"{name}.csv").open("w") as file:
            file.writelines([lines] * hours)
    for command, suffix in (("info", "csv"), ("modes", "csv"), ("replay", "npy")):
        peaks = [peak_megabytes(command, folder / f"{name}.{suffix}") for name in ("hour", "week")]
        print(f"| `{command}`, {suffix} | {peaks[0]:.0f} MB | {peaks[1]:.0f} MB |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        speeds(Path(scratch))
        against_pandas(Path(scratch))
        memory(Path(scratch))
