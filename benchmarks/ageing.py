"""Does a node's memory stay flat for a year, and how much does it write?

    python -m benchmarks.ageing                       # growth
    python -m benchmarks.ageing --days 2 --rate 200   # the peak
    python -m benchmarks.ageing --days 4 --as-live    # disk writes

`swaywatch run` reads days of the simulated benchmark building, with 10 channels and a
harmless earthquake each week. It runs every model, and publishes to a private Mosquitto over TLS.
Only its limit on publishes a second is lifted. Figures come from /proc at the end of each day.
Writes leave out the file system's journal and a card's own amplification.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import yaml

from testkit.broker import Broker, Certificates, wait_for
from testkit.running import cli

DAY = 1440
PATIENCE_S = 3600
NODE = """
import swaywatch.broker.limits as limits, swaywatch.runtime.gathering as gathering
limits.PUBLISHES_PER_S = 5000.0
gathering.LONGEST_WAIT_S *= {gathers}
from swaywatch.cli import main
main()
"""


def prepare(folder: Path, days: int, minutes: int, rate_hz: int) -> dict[str, Any]:
    """The days as files, and the node's settings."""
    options = "--minutes", minutes, "--rate", rate_hz, "--ground-sensors", "--seed", 7
    for name, more in (("calm", ()), ("shaken", ("--earthquake", 0.03))):
        cli("simulate", *options, *more, "--out", folder / name)
        hours = sorted((folder / name).glob("*.npy"))
        np.save(folder / f"{name}.npy", np.concatenate([np.load(hour) for hour in hours]))
    for number in range(days + 1):
        name = "shaken" if number % 7 == 1 else "calm"
        (folder / f"day-{number:04}.npy").hardlink_to(folder / f"{name}.npy")
    settings = yaml.safe_load((folder / "calm/node.yaml").read_text())
    settings["sources"][0] |= {"path": "day-*.npy"}
    return settings | {"model": "builtin:g5", "baseline": {"minutes": minutes * 9 // 10}}


def age(folder: Path, days: int, minutes: int, rate_hz: int, as_live: bool) -> dict[str, float]:
    settings, authority = prepare(folder, days, minutes, rate_hz), Certificates(folder)
    with Broker(folder, tls=(authority.ca, *authority.issue("broker"))) as broker:
        settings["mqtt"] = {"url": broker.url, "ca_file": str(authority.ca)}
        path, samples = folder / "node.yaml", []
        path.write_text(yaml.safe_dump(settings | {"state_dir": "state"}))
        command = [sys.executable, "-c", NODE.format(gathers=not as_live), "run", "-c", path]
        with broker.subscribe() as heard, subprocess.Popen(command) as node:
            latest = [b'{"seq": 0}']
            heard.client.message_callback_add(
                "swaywatch/+/+/state", lambda *got: latest.__setitem__(0, got[2].payload)
            )

            def windows() -> int:
                assert node.poll() is None
                return int(json.loads(latest[0])["seq"])

            try:
                for day in range(1, days + 1):
                    wait_for(lambda day=day: windows() >= day * minutes, PATIENCE_S)
                    samples.append(usage(node.pid) | {"windows": windows()})
                    click.echo(f"day {day}: {samples[-1]}", err=True)
            finally:
                node.terminate()
    # The second day holds the first earthquake, which loads the drift model.
    first, settled, last = samples[0], samples[1], samples[-1]
    written = (last["write_bytes"] - first["write_bytes"]) / (last["windows"] - first["windows"])
    return {
        "peak MB": last["VmHWM"] / 1024,
        "resident MB at the end": last["VmRSS"] / 1024,
        "most growth after two days, MB": max(s["RssAnon"] for s in samples[1:]) / 1024
        - settled["RssAnon"] / 1024,
        "MB written on the first day": first["write_bytes"] / 1e6,
        "MB written on a later one": written * DAY / 1e6,
        "state folder, MB": sum(p.stat().st_size for p in (folder / "state").rglob("*")) / 1e6,
    }


def usage(pid: int) -> dict[str, int]:
    text = "".join(Path(f"/proc/{pid}/{name}").read_text() for name in ("status", "io"))
    fields = dict(line.split(":", 1) for line in text.splitlines())
    names = "VmHWM", "VmRSS", "RssAnon", "write_bytes"
    return {name: int(fields[name].split()[0]) for name in names}


@click.command(help=__doc__)
@click.option("--days", default=365, show_default=True, type=click.IntRange(2))
@click.option("--rate", "rate_hz", default=50, show_default=True)
@click.option("--as-live", is_flag=True, help="Commit each window alone, as with live sensors.")
def main(days: int, rate_hz: int, as_live: bool) -> None:
    # Not the temporary folder, which may be in memory and would then count no writes.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name, value in age(Path(folder), days, DAY, rate_hz, as_live).items():
            click.echo(f"{name}: {value:.1f}")


if __name__ == "__main__":
    main()
