"""`swaywatch modes`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from swaywatch.cli import surveying
from swaywatch.cli.text import plain
from swaywatch.errors import InputError
from swaywatch.modal.report import tables
from swaywatch.modal.survey import Survey

MOST_SHAPE_COLUMNS = 12


@click.command("modes")
@click.argument("files", nargs=-1, metavar="FILE...")
@surveying.survey_options
@click.option(
    "--add",
    "add_hz",
    type=float,
    multiple=True,
    metavar="HZ",
    help="List this peak as a mode; repeatable.",
)
@click.option(
    "--drop",
    "drop_hz",
    type=float,
    multiple=True,
    metavar="HZ",
    help="Leave this mode out; repeatable.",
)
@surveying.report_option
@surveying.output_option(
    "--csv", "table", (".csv",), "Write the modes and their shapes as a table."
)
@surveying.output_option(
    "--plot", "plot", (".png", ".svg", ".pdf"), "Draw the spectrum and the shapes."
)
def command(
    files: tuple[str, ...],
    page: Path | None,
    table: Path | None,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find natural frequencies, damping and shapes in recordings.

    Each FILE is a file, a folder or a pattern. Together they are one survey: files of one time go
    side by side, and roving set-ups are merged on the channels that they share.
    """
    if table is not None and table.is_file():
        with table.open("rb") as file:
            if not tables.is_export(file.read(64)):
                raise InputError(f"{table}: exists, and may be a recording. Choose another name.")
    survey = surveying.analyse(files, **options)
    click.echo(msgspec.json.encode(survey.to_dict()) if as_json else _text(survey))
    if table is not None:
        table.write_text(survey.to_csv(), encoding="utf-8-sig")  # Excel needs the mark
    if plot is not None:
        survey.plot(plot)
    if page is not None:
        page.write_text(survey.to_html(), encoding="utf-8")


def _text(survey: Survey) -> str:
    lines = [plain(one) for one in (f"{survey.name}: {tables.describe(survey)}", *survey.notes, "")]
    shown = survey.channels if 1 < len(survey.channels) <= MOST_SHAPE_COLUMNS else ()
    rows = [
        (
            "mode",
            "frequency (Hz)",
            "90% interval",
            "damping (%)",
            "90% interval",
            *map(plain, shown),
        )
    ]
    for number, mode in enumerate(survey.modes, 1):
        shape = (f"{value:+z.2f}" for value in mode.shape[: len(shown)])
        rows.append(("*" * (mode.multiplicity > 1) + str(number), *tables.mode_row(mode), *shape))
    lines.append(surveying.aligned(rows) if survey.modes else tables.no_modes(survey))
    if any(mode.multiplicity > 1 for mode in survey.modes):
        lines.append(
            "* Several modes too close to tell apart, such as both sways of a square building."
        )
    if survey.tones_hz:
        lines.append(f"\nTones, as from machines, that are not modes: {tables.tones(survey)}")
    return "\n".join(lines)
