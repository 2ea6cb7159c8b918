"""The commands `dashboard backup` and `dashboard restore`."""

from pathlib import Path

import click

from swaywatch_dashboard.locating import folder_options


@click.command()
@click.argument("target", metavar="FILE", type=click.Path(path_type=Path))
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    default=7,
    show_default=True,
    help="How many backups stay, if FILE is a folder.",
)
@folder_options
def backup(folder: Path, target: Path, keep: int) -> None:
    """Write the whole state folder to FILE, also while the dashboard runs.

    It holds the signing key and the accounts, so only you can read it. In a folder, it is named by
    the time.
    """
    from swaywatch_dashboard.backup import jobs

    written = jobs.back_up(folder, target, keep)
    click.echo(f"Wrote {written}, {written.stat().st_size / 1e6:,.1f} MB.")


@click.command()
@click.argument("source", metavar="FILE", type=click.Path(True, dir_okay=False, path_type=Path))
@folder_options
def restore(folder: Path, source: Path) -> None:
    """Bring back what a backup FILE holds, also while the dashboard runs.

    All that has happened since stays: no alarm, placard or record is lost.
    """
    from swaywatch_dashboard import wording
    from swaywatch_dashboard.backup import jobs

    made, notes = jobs.restore(folder, source)
    click.echo("\n".join([f"Restored the backup of {wording.when(made)} to {folder}.", *notes]))


COMMANDS = {"backup": backup, "restore": restore}
