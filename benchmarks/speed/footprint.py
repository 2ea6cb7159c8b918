"""Whole processes: memory, start-up, install size, and how they grow."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import yaml

from benchmarks.scratch import PROJECT, kept, uv
from benchmarks.speed.timing import RATE_HZ, cpu_s, settings
from testkit.broker import Broker, Certificates, wait_for
from testkit.running import Manager

SWAYWATCH = Path(sys.executable).with_name("swaywatch")
GROWTH_MINUTES = 40
POLL_S = 0.02
# With it, a node loads the signature library and opens its connection for commands.
ANY_KEY = "A" * 43 + "="


class Usage(NamedTuple):
    cpu_s: float
    peak_mb: float


def resident_mb(pid: int) -> float:
    """From /proc, as the figure that wait4 gives includes the parent's memory at the fork."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0.0


def measure(*arguments: str | Path) -> Usage:
    before = os.times()
    command = [SWAYWATCH, *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        peak = 0.0
        while child.poll() is None:
            time.sleep(POLL_S)
            peak = max(peak, resident_mb(child.pid))
        assert child.returncode == 0, child.communicate()[1].decode()
    after = os.times()
    return Usage(sum(after[2:4]) - sum(before[2:4]), peak)


def use_bytecode() -> None:
    """As on an installed node. Compiling at each start costs seconds, and megabytes."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(kept("bytecode"))


def running(folder: Path, minutes: np.ndarray) -> dict[str, float]:
    """`run` with a real broker. Each ADXL355's own small process is not counted."""
    path, figures = folder / "node.yaml", {}

    def run(state_dir: str, files: list[str], mqtt: dict[str, str]) -> Usage:
        node = settings(state_dir=state_dir, mqtt=mqtt, command_key=ANY_KEY)
        node["sources"][0] |= {"path": files}
        path.write_text(yaml.safe_dump(node))
        return measure("run", "-c", path)

    authority = Certificates(folder)
    with Broker(folder, tls=(authority.ca, *authority.issue("broker"))) as broker:
        secure = {"url": broker.url, "ca_file": str(authority.ca)}
        shaken = ["g5.npy", str(quake(folder, 10) / "hour-0000.npy")]
        run("compiled", shaken[1:], secure)
        figures["calm_mb"] = run("calm", shaken[:1], secure).peak_mb
        figures["shaken_mb"] = run("shaken", shaken, secure).peak_mb
    with Broker(folder) as broker:
        # The difference leaves out starting and learning.
        once_s = run("once", ["g5.npy"], {"url": broker.url}).cpu_s
        thrice_s = run("thrice", ["g5.npy"] * 3, {"url": broker.url}).cpu_s
        figures["run_window_s"] = (thrice_s - once_s) / (2 * len(minutes))
        figures["run_fft_s"] = cpu_s(lambda samples: np.fft.rfft(samples, axis=0), minutes)
        node = yaml.safe_load(path.read_text())
        node["sources"][0] |= {"path": ["g5.npy"] * 4, "speed": 1}
        path.write_text(yaml.safe_dump(node))
        figures["ready_s"] = _until_ready_s(path)
    measure("status", "-c", path)
    return figures | {"status_s": measure("status", "-c", path).cpu_s}


def quake(folder: Path, minutes: int) -> Path:
    out = folder / f"quake-{minutes}"
    measure("simulate", "--minutes", str(minutes), "--earthquake", "0.3", "--seed", "1", "-o", out)
    return out


def _until_ready_s(path: Path) -> float:
    with Manager() as manager:
        environment = os.environ | {"NOTIFY_SOCKET": manager.address}
        command = [str(SWAYWATCH), "run", "-c", str(path)]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as node:
            try:
                wait_for(lambda: "READY=1" in manager.heard())
                fields = Path(f"/proc/{node.pid}/stat").read_text().rpartition(")")[2].split()
            finally:
                node.terminate()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def growth(folder: Path, minutes: np.ndarray) -> dict[str, Usage]:
    """The first `replay`s have no model, as a model is tied to its channels."""
    rng, path = np.random.default_rng(0), folder / "growth.npy"
    base = np.concatenate(minutes[:GROWTH_MINUTES])

    def replay(samples: np.ndarray, rate_hz: int, copies: int = 1) -> Usage:
        np.save(path, samples)
        options = "--rate", str(rate_hz), "--baseline-minutes", str(GROWTH_MINUTES // 2)
        return measure("replay", *[path] * copies, *options, "--json")

    def shaken(command: str, minutes: int) -> Usage:
        made = folder / f"quake-{minutes}"
        files = sorted((made if made.exists() else quake(folder, minutes)).glob("*.npy"))
        return measure(command, *files, "-c", made / "node.yaml")

    wide = np.tile(base, 10)
    wide += 2e-3 * rng.standard_normal(wide.shape, np.float32)
    replay(minutes[0], RATE_HZ)  # so that it is compiled
    shaken("assess", 10)
    return {
        "base": replay(base, RATE_HZ),
        "channels": replay(wide, RATE_HZ),
        "rate": replay(soxr.resample(base, RATE_HZ, 10 * RATE_HZ), 10 * RATE_HZ),
        "length": replay(base, RATE_HZ, copies=10),
        "damaged": shaken("replay", 10 * GROWTH_MINUTES),
        "assess": shaken("assess", GROWTH_MINUTES),
        "assess_long": shaken("assess", 10 * GROWTH_MINUTES),
    }


def size_mb(folder: Path) -> float:
    files = (path for path in folder.rglob("*") if path.suffix != ".pyc" and path.is_file())
    return sum(path.lstat().st_size for path in files) / 2**20


def installed(folder: Path) -> dict[str, float]:
    target = folder / "installed"
    pins = "--constraint", PROJECT / "constraints.txt"
    uv("pip", "install", "--python", sys.executable, "--target", target, *pins, PROJECT)
    return {"install_mb": size_mb(target), "own_mb": sum(map(size_mb, target.glob("swaywatch*")))}
