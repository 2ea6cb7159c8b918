import csv
import sys
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import click

from swaywatch.cli.options import config_option
from swaywatch.config import Config
from swaywatch.errors import InputError
from swaywatch.spreadsheet import cell
from swaywatch.storage import actions, reading, table


def _time(_context: click.Context, _option: click.Parameter, value: str | None) -> datetime | None:
    if value is None:
        return None
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        raise click.BadParameter("write it as 2026-03-01 or 2026-03-01T10:15.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@click.command("export")
@config_option
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="As FILE.")
@click.option(
    "--type",
    "kind",
    type=click.Choice(["state", "alert", "event", "action"]),
    default="state",
    show_default=True,
    help="`action` is the record of what people did.",
)
@click.option("--since", callback=_time, metavar="TIME", help="From this time on, in UTC.")
@click.option("--until", callback=_time, metavar="TIME", help="Before this time, in UTC.")
def command(
    config: Config,
    file: Path | None,
    output: Path | None,
    kind: str,
    since: datetime | None,
    until: datetime | None,
) -> None:
    """Write the node's history as CSV, to FILE or to standard output."""
    target = file or output
    if target and target.is_file() and target.stat().st_size and target.suffix.lower() != ".csv":
        raise InputError(f"{target}: exists, and is no .csv file. Choose another name.")
    with ExitStack() as stack:
        db = stack.enter_context(reading.opened(config.state_dir))

        # The widest row gives the header, as the number of modes varies. So the rows wait on disk.
        waiting = stack.enter_context(tempfile.TemporaryFile("w+", newline="", encoding="utf-8"))
        header: list[str] = []
        spool = csv.writer(waiting)
        for item in actions.listed(db) if kind == "action" else reading.history(db, kind):
            if (not since or item.time >= since) and (not until or item.time < until):
                row = table.columns_of(item)
                header = list(row) if len(row) > len(header) else header
                spool.writerow(map(cell, row.values()))
        waiting.seek(0)
        if not header:
            click.echo(
                f"No {kind} is stored{' for that period' if since or until else ''}.", err=True
            )
        out = sys.stdout
        if target and str(target) != "-":
            out = stack.enter_context(target.open("w", newline="", encoding="utf-8"))
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(header or ["time"])
        writer.writerows(row + [""] * (len(header) - len(row)) for row in csv.reader(waiting))
