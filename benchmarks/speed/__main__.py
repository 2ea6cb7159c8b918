"""python -m benchmarks.speed"""

import tempfile
from contextlib import closing
from pathlib import Path

import click

from benchmarks.scratch import PROJECT
from benchmarks.speed import footprint, page, timing
from benchmarks.speed.peers import PyOma


@click.command()
@click.option("--windows", default=40, show_default=True, help="For the first frequency.")
@click.option("--output", type=Path, default=PROJECT / "docs" / "results" / "speed.md")
def main(windows: int, output: Path) -> None:
    """Measure the node beside its peers, and write the page of results."""
    figures: dict[str, float] = {}

    def note(more: dict[str, float]) -> None:
        figures.update(more)
        click.echo(" ".join(f"{name}={value:.4g}" for name, value in more.items()), err=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        minutes = timing.record(folder)
        with closing(PyOma(folder)) as pyoma:
            note(timing.one_window(minutes, pyoma))
            note({"pyoma_mb": footprint.resident_mb(pyoma.process.pid)})
            note(timing.first_frequency(pyoma, windows))
        note(timing.one_row())
        note(timing.one_record())
        footprint.use_bytecode()
        note(footprint.running(folder, minutes))
        note(footprint.installed(folder))
        text = page.render(figures, footprint.growth(folder, minutes))
    output.write_text(text, encoding="utf-8")
    click.echo(text, nl=False)


if __name__ == "__main__":
    main()
