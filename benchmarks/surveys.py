"""`modes` beside pyOMA2 on simulated surveys, and beside the last release on ten hours.

    python -m benchmarks.surveys peer     # 100 surveys; add --alone to leave pyOMA2 out
    python -m benchmarks.surveys hours

A found mode is a true one if its frequency is within 2%, and its shape has a MAC of 0.8 with the
true shapes within 2% (which no method can tell apart when they coincide). Each true mode is matched
once, and counts even when the noise hides it. Both are given the same samples, at a rate that
suits the modes, and pyOMA2 is told the reference channels.

pyOMA2's setting made the fewest errors on seeds under 100, of six clustering presets, 15 to 50
block rows, and highest orders from 30 to 50. It is also the quickest preset.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import numpy as np
from scipy.optimize import linear_sum_assignment

import swaywatch
from benchmarks.speed.peers import PyOma
from testkit.released import Release
from testkit.structures import ambient
from testkit.surveys import MadeSurvey, made_survey, matches, recordings

FIRST_SEED = 100_000
NEAR = 0.02
# A child inherits its parent's peak memory, so a small process starts each command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.2f} s, {used.ru_maxrss / 1024:.0f} MB")
"""


def _score(made: MadeSurvey, found_hz: np.ndarray, shapes: np.ndarray) -> dict[int, int]:
    """Which of the found modes each true one is."""
    fits = matches(made, found_hz, shapes, NEAR)
    rows, columns = linear_sum_assignment(
        abs(found_hz / made.frequencies_hz[:, None] - 1) - 9 * fits
    )
    return {row: column for row, column in zip(rows, columns, strict=True) if fits[row, column]}


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--count", default=100)
@click.option("--first", default=FIRST_SEED, help="The first seed.")
@click.option("--alone", is_flag=True, help="Leave pyOMA2 out.")
def peer(count: int, first: int, alone: bool) -> None:
    """Missed and invented modes, CPU time, and the intervals' coverage."""
    tally: dict[str, Counter[str]] = {"swaywatch": Counter(), "pyOMA2": Counter()}
    seconds = dict.fromkeys(tally, 0.0)
    held: list[list[bool]] = []

    def add(who: str, made: MadeSurvey, found_hz: np.ndarray, shapes: np.ndarray) -> dict[int, int]:
        pairs = _score(made, found_hz, shapes)
        true = len(made.frequencies_hz)
        tally[who].update(true=true, missed=true - len(pairs), invented=len(found_hz) - len(pairs))
        return pairs

    with tempfile.TemporaryDirectory() as folder:
        other = None if alone else PyOma(Path(folder))
        swaywatch.modes(ambient([2], 60), rate_hz=100)  # imports are timed on neither side
        for seed in range(first, first + count):
            made = made_survey(seed)
            began_s = time.process_time()
            survey = swaywatch.modes(recordings(made))
            seconds["swaywatch"] += time.process_time() - began_s
            modes = [mode for mode in survey.modes for _ in mode.shapes.T]
            shapes = np.hstack([made.shapes[:, :0], *(mode.shapes for mode in survey.modes)])
            found_hz = np.array([mode.frequency_hz for mode in modes])
            for true, own in add("swaywatch", made, found_hz, shapes).items():
                intervals = modes[own].frequency_interval_hz, modes[own].damping_interval
                truth = made.frequencies_hz[true], made.dampings[true]
                held.append([a <= one <= b for one, (a, b) in zip(truth, intervals, strict=True)])
            if other:
                setups = [np.column_stack(list(one.values())) for one in made.setups]
                cpu_s, found_hz, shapes = other.survey(setups, made.rate_hz, references=3)
                seconds["pyOMA2"] += cpu_s
                add("pyOMA2", made, found_hz, shapes)
        if other:
            other.close()
    click.echo("| | true modes | missed | invented | CPU for a survey |\n|" + " --- |" * 5)
    for who, one in tally.items():
        if one:
            counts = f"{one['true']} | {one['missed']} | {one['invented']}"
            click.echo(f"| {who} | {counts} | {1000 * seconds[who] / count:.0f} ms |")
    click.echo(
        "90% intervals hold {:.1%} of frequencies, {:.1%} of dampings".format(*np.mean(held, 0))
    )


def _run(environment: dict[str, str], *arguments: str | Path) -> str:
    command = [sys.executable, "-m", "swaywatch", *arguments, "--rate", "200"]
    quiet = environment | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.check_output(
        [sys.executable, "-c", METER, *command], env=quiet, text=True
    ).strip()


@main.command()
def hours() -> None:
    """The commands' CPU time and peak memory on 8 channels at 200 Hz, now and at the release."""
    with tempfile.TemporaryDirectory() as name:
        trees = Release(Path(name) / "release").environment, dict(os.environ)
        click.echo("| | 0.1.0 | now |\n|" + " --- |" * 3)
        for minutes in (1, 10, 120, 600):
            paths = [Path(name) / f"{seed}.npy" for seed in (1, 2)]
            _write(minutes, paths)
            for command, files in (("modes", paths[:1]), ("compare", paths)):
                figures = " | ".join(_run(tree, command, *files) for tree in trees)
                click.echo(f"| `{command}`, {minutes} min | {figures} |")


def _write(minutes: int, paths: list[Path]) -> None:
    true_hz, piece = [1.2, 1.5, 3.7, 4.6, 6.4], min(minutes, 30)
    for number, path in enumerate(paths):
        seeds = FIRST_SEED + 100 * number + np.arange(minutes // piece)
        pieces = [
            ambient(true_hz, 60 * piece, rate_hz=200, channels=8, seed=seed).astype(np.float32)
            for seed in seeds
        ]
        np.save(path, np.concatenate(pieces))


if __name__ == "__main__":
    main()
