"""The strain detector on simulated facades: false alarms over a month, and damage caught and named.

Each facade has its own model, adapted to its first two days as `train --adapt-to` does it.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import click
import numpy as np

from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.strain.detector import StrainDetector
from swaywatch.models.model import DamageClass, Manifest, Model
from swaywatch.signals import Channel, Window
from swaywatch_sim.masonry.cases import CLASSES
from swaywatch_sim.masonry.field import DAY_S, record
from swaywatch_sim.masonry.library import Library
from swaywatch_sim.masonry.mesh import BRICKS
from swaywatch_train.export import to_tflite
from swaywatch_train.masonry import adapt, methods, samples
from testkit.walls import state

BASELINE_MINUTES = 1440
ADAPTED_DAYS = 2
NAMED_AFTER_S = 6 * 3600.0


class Fitter:
    """The panel's network is trained once, and aligned with each wall."""

    def __init__(self, library: Library, seed: int) -> None:
        panel, rng = library.walls("panel"), np.random.default_rng(seed)
        self._source = samples.draw(panel, samples.split(panel, rng)[0], rng)
        self._network = methods.train(self._source, seed)
        self._manifest = Manifest(
            name="masonry",
            kind="strain",
            channels=tuple(Channel(name, "strain") for name in BRICKS),
            classes=tuple(map(DamageClass, CLASSES)),
        )

    def detector(self, windows: list[Window]) -> StrainDetector:
        early = [w for w in windows if w.end_s - windows[0].end_s < ADAPTED_DAYS * DAY_S]
        baseline = adapt.read_changes(early, BRICKS, "facade").baseline
        network = methods.align(self._network, self._source, baseline)
        return StrainDetector(
            Settings(BASELINE_MINUTES), Model(self._manifest, {}, to_tflite(network)), {}
        )


def healthy(runs: list[list[Window]], fitter: Fitter) -> None:
    states: Counter[str] = Counter()
    alarms = named = opinions = 0
    highest, cpu_s = 0.0, 0.0
    for windows in runs:
        detector = fitter.detector(windows)
        started = process_time()
        findings = [detector.observe(window) for window in windows]
        cpu_s += process_time() - started
        for finding in findings:
            measures = finding.measures
            states[state(finding)] += 1
            alarms += finding.change is not None
            named += bool(measures.damage and measures.damage.label != CLASSES[0])
            opinions += measures.opinions.get("tflite", CLASSES[0]) != CLASSES[0]
            highest = max(highest, measures.score or 0)
    click.echo(
        f"  {len(runs)} healthy: {alarms} alarms, {named} readings with damage named, "
        f"{opinions} stray opinions, highest score {highest:.2f}, {dict(states)}, "
        f"{1000 * cpu_s / states.total():.2f} ms a reading"
    )


def damaged(label: str, runs: list[list[Window]], fitter: Fitter) -> None:
    names: Counter[str | None] = Counter()
    delays = []
    for windows in runs:
        detector, loaded_s = fitter.detector(windows), windows[0].end_s + ADAPTED_DAYS * DAY_S
        findings = [detector.observe(window) for window in windows]
        alarms = [w.end_s for w, finding in zip(windows, findings, strict=True) if finding.change]
        if alarms and alarms[0] >= loaded_s:
            delays.append((alarms[0] - loaded_s) / 60)
            names[damage.label if (damage := findings[-1].measures.damage) else None] += 1
    click.echo(
        f"  {label}: caught {len(delays)} of {len(runs)}, within {max(delays, default=0):.0f} "
        f"minutes, named {dict(names)}"
    )


def whole_node(library: Library, days: int, minutes: int, seed: int) -> None:
    """One healthy facade through the commands, from its CSV file to the state messages."""
    recording = record(
        library.walls("facade"), 0, 1 + days, interval_s=60.0 * minutes, seed=seed + 1
    )
    with TemporaryDirectory() as folder:
        recording[: ADAPTED_DAYS * 1440 // minutes].write_csv(Path(folder, "first.csv"))
        recording.write_csv(Path(folder, "all.csv"))
        for arguments in (
            "train --adapt-to first.csv --out wall.swm",
            "replay all.csv --model wall.swm --json",
        ):
            command = [sys.executable, "-m", "swaywatch", *arguments.split()]
            output = subprocess.check_output(command, cwd=folder)
    verdicts = Counter(
        (message["state"], (message["damage"] or {}).get("class"))
        for message in map(json.loads, output.splitlines())
    )
    click.echo(f"One healthy facade through `swaywatch replay`, in minutes: {dict(verdicts)}")


@click.command(help=__doc__)
@click.option("--healthy", "healthy_walls", default=10, help="Healthy facades.")
@click.option("--damaged", "damaged_walls", default=8, help="Facades for each kind of damage.")
@click.option("--days", default=30, help="Judged after each healthy baseline.")
@click.option("--minutes", default=10, help="Between readings.")
@click.option("--seed", default=0)
def main(healthy_walls: int, damaged_walls: int, days: int, minutes: int, seed: int) -> None:
    library = Library.shipped()
    facade, fitter = library.walls("facade"), Fitter(library, seed)
    for thermometer in (True, False):
        click.echo("With a thermometer" if thermometer else "With no thermometer")
        for label, name in enumerate(CLASSES):
            numbers = np.flatnonzero(facade.labels == label)
            runs = []
            for number in numbers[: damaged_walls if label else healthy_walls].tolist():
                length = ADAPTED_DAYS + NAMED_AFTER_S / DAY_S if label else 1 + days
                # A healthy facade gets its service load too.
                recording = record(
                    facade, number, length,
                    loaded_on_day=ADAPTED_DAYS, interval_s=60.0 * minutes, seed=seed,
                )  # fmt: skip
                runs.append(list(recording.windows(thermometer)))
            if label and runs:
                damaged(name, runs, fitter)
            elif runs:
                healthy(runs, fitter)
    whole_node(library, days, minutes, seed)


if __name__ == "__main__":
    main()
