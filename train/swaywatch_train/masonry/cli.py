"""`swaywatch study masonry`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from swaywatch_train.cli import options

if TYPE_CHECKING:
    from swaywatch_sim.masonry.library import Library


@click.command("masonry")
@click.option(
    "-o",
    "--out",
    type=options.FOLDER,
    metavar="DIR",
    help="Write report.html and an example here.",
)
@click.option("--json", "as_json", is_flag=True, help="Print `panel`, and `facade` by method.")
@click.option(
    "--seed", type=options.SEED, default=0, help="Of the noise, the split and the training."
)
@click.option(
    "--recompute", is_flag=True, help="Run the OpenSees analyses again, resuming those in DIR."
)
@options.workers
def command(
    out: Path | None,
    as_json: bool,
    seed: int,
    recompute: bool,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Carry a masonry damage classifier from a panel to a facade that has no labels."""
    if out is None and (recompute or not as_json):
        raise click.UsageError("Name a folder for the results with --out.")
    from swaywatch_sim.masonry.library import Library
    from swaywatch_train.masonry import example, report, study
    from swaywatch_train.parallel import workers

    if out:
        out.mkdir(parents=True, exist_ok=True)
    with workers(jobs, scheduler):
        library = _recompute(out) if out and recompute else Library.shipped()
        result = study.run(library.walls("panel"), library.walls("facade"), seed)
    if out:
        report.build(library, result).write(out / "report.html")
        example.write(library.walls("facade"), out, seed)
        click.echo(f"Wrote {out / 'report.html'}", err=True)
    click.echo(json.dumps(result.summary()) if as_json else "\n".join(report.findings(result)))


def _recompute(out: Path) -> "Library":
    from swaywatch_sim.masonry.analysis import analyse
    from swaywatch_sim.masonry.library import FILE_NAME, JOBS, Library
    from swaywatch_train.parallel import run_cached

    results = run_cached(analyse, JOBS, out / "analyses", "Analyses")
    library = Library.collect(dict(zip(JOBS, results, strict=True)))
    library.save(out / FILE_NAME)
    return library
