"""The field trial: false alarms, catches and naming, on simulated buildings in weather.

    python -m benchmarks.field_trial right      # the model's own kind of building
    python -m benchmarks.field_trial wrong      # frames with T-beams or infill
    python -m benchmarks.field_trial roof       # one roof channel and no model

It resumes from `--cache`, also with more `--days` (a multiple of 3, from 6).
Empty that folder when the code has changed.
"""

from pathlib import Path

import click
import numpy as np
from scipy.stats import chi2

from benchmarks.field_timeline import (
    DAMAGES,
    DAY,
    KINDS,
    LOADS,
    NEVER,
    NOISES_UG,
    NUISANCES,
    STATES,
    stage,
)
from swaywatch_train.parallel import Arrays, run_cached, workers
from swaywatch_train.scores import over_groups

Results = list[Arrays]

STAGE_DAYS = 3

CATCHES = (
    ("D2, D3, D5-D7", ("D2", "D3", "D5", "D6", "D7")),
    ("D1, D4, or one storey's columns at -20%", ("D1", "D4", "storey")),
    ("one storey's columns at -30% in one direction", ("one direction",)),
    ("a uniform loss of 8%", ("uniform",)),
)


def share(hits: np.ndarray) -> str:
    """`hits` is buildings by trials."""
    low, high = over_groups(hits.ravel(), np.indices(hits.shape)[0].ravel())
    return f"{hits.mean():.1%} ({low:.1%}-{high:.1%}; {hits.sum()}/{hits.size})"


def rows(results: Results, level: int) -> dict[str, str]:
    def column(kinds: tuple[str, ...], index: int) -> np.ndarray:
        return np.array([[result[kind][level, index] for kind in kinds] for result in results])

    states = sum(result["states"][level] for result in results)
    alarms = sum(int(result["false_alarms"][level]) for result in results)
    months = np.sum(states) / DAY / 30
    low = chi2.ppf(0.025, 2 * alarms) / 2 if alarms else 0.0
    high = chi2.ppf(0.975, 2 * alarms + 2) / 2
    table = {
        "healthy days": f"{months * 30:.0f} in {len(results)} buildings",
        "false alarms a month": (
            f"{alarms / months:.3f} ({low / months:.3f}-{high / months:.3f}; {alarms} in all)"
        ),
        "healthy windows": ", ".join(
            f"{count / np.sum(states):.2%} {state}"
            for state, count in zip(STATES[:3], np.asarray(states), strict=False)
        ),
        "a model in use": f"{sum(r['fits'][level] for r in results)}/{len(results)}",
    }
    for title, kinds in CATCHES:
        if set(kinds) <= set(results[0]):
            table[f"{title}: caught in 1 h"] = share(column(kinds, 0) <= 60)
            table[f"{title}: caught in 6 h"] = share(column(kinds, 0) <= 360)
    if placed := tuple(kind for kind in DAMAGES[:8] if kind in results[0]):
        table["storey named correctly an hour later"] = share(column(placed, 1) == 1)
    for kind in (kind for kind in LOADS if kind in results[0]):
        alarmed, named = column((kind,), 0) < NEVER, column((kind,), 2) == 1
        table[LOADS[kind]] = (
            f"{np.sum(named & ~alarmed)} named as mass, {np.sum(named & alarmed)} alarms that say "
            f"it may be mass, {np.sum(alarmed & ~named)} that do not"
        )
    for kind in (kind for kind in NUISANCES if kind in results[0]):
        table[f"alarms from {kind}"] = f"{np.sum(column((kind,), 0) < NEVER)}/{len(results)}"
    return table


@click.command()
@click.argument("part", type=click.Choice(["right", "wrong", "roof"]))
@click.option("--building", default="g5", show_default=True, help="For `right` and `roof`.")
@click.option("--model", default="builtin:g5", show_default=True)
@click.option("--buildings", default=60, show_default=True)
@click.option("--days", type=int, help="Healthy days of each building.  [default: 15; roof: 0]")
@click.option("--rate", "rate_hz", default=50, show_default=True)
@click.option("--seed", default=750_000, show_default=True, help="Tune below 100,000.")
@click.option("--jobs", type=int)
@click.option("--scheduler", help="A Dask scheduler's address.")
@click.option("--cache", type=click.Path(path_type=Path), default="out/field-trial")
def main(
    part: str,
    building: str,
    model: str,
    buildings: int,
    days: int | None,
    rate_hz: int,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    cache: Path,
) -> None:
    days = (0 if part == "roof" else 15) if days is None else days
    kinds = {"right": KINDS, "wrong": (), "roof": ("uniform",)}[part]
    names = ("g5-tbeams", "g5-infill") if part == "wrong" else (building,)
    used = None if part == "roof" else model
    stages = max(days // STAGE_DAYS, 1)
    minutes = max(days * DAY // stages, 240)
    results: list[Arrays | None] = [None] * buildings
    for number in range(stages):
        trials = []
        for n, earlier in enumerate(results):
            # Each building meets every kind once, in one of its first two stages.
            now = kinds if stages == 1 else kinds[(number + n) % 2 :: 2] if number < 2 else ()
            name = names[n // 2 % len(names)]
            trials.append((name, used, seed + n, rate_hz, minutes, now, earlier))
        with workers(jobs, scheduler):
            finished = run_cached(stage, trials, cache, f"stage {number + 1} of {stages}")
        results = list(finished)
    report(finished)


def report(results: Results) -> None:
    tables = [rows(results, level) for level in range(len(NOISES_UG))]
    click.echo(f"| | {' | '.join(f'{noise} µg/√Hz' for noise in NOISES_UG)} |\n| --- | --- | --- |")
    for title in tables[0]:
        click.echo(f"| {title} | {' | '.join(table[title] for table in tables)} |")
    for result in results:
        for reason in result["reasons"]:
            click.echo(f"false alarm: {reason}", err=True)


if __name__ == "__main__":
    main()
