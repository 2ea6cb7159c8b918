"""sudo .venv/bin/python -m benchmarks.deployment

systemd boots as PID 1 of private namespaces in a scratch Debian root, which debootstrap makes, and
runs the shipped units unchanged. Each step prints what it has shown.
"""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.deployment import fleet, steps
from benchmarks.deployment.machine import Machine
from benchmarks.deployment.town import Town
from benchmarks.scratch import kept

BY_NAME = {step.__name__: step for step in steps.STEPS}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*BY_NAME, "fleet"]))
@click.option("--keep", type=Path, help="Keep the machines in this folder, to go on from there.")
def main(names: tuple[str, ...], keep: Path | None) -> None:
    """Install, run and upgrade a node, and then a fleet. By default, every step."""
    if os.geteuid() != 0:
        raise click.UsageError("Namespaces and debootstrap need root. Run this with sudo.")
    with tempfile.TemporaryDirectory(dir=kept("")) as scratch:
        folder = (keep or Path(scratch)).resolve()
        if chosen := [BY_NAME[name] for name in names or BY_NAME if name != "fleet"]:
            machine = Machine(folder / "node")
            try:
                machine.boot()
                for step in chosen:
                    step(machine)
                    click.echo(f"passed  {step.__name__:<19}{step.__doc__}")
            finally:
                machine.cut_power()
        if not names or "fleet" in names:
            with ExitStack() as stack:
                town = Town(folder, stack)
                for fleet_step in fleet.STEPS:
                    fleet_step(town)
                    click.echo(f"passed  {fleet_step.__name__:<19}{fleet_step.__doc__}")


if __name__ == "__main__":
    main()
