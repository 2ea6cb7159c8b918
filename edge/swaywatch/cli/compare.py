"""`swaywatch compare`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from swaywatch.api.survey import compare
from swaywatch.cli import surveying
from swaywatch.cli.options import finite
from swaywatch.cli.text import plain
from swaywatch.modal.comparison import SurveyComparison
from swaywatch.modal.report import tables


@click.command("compare")
@click.argument("before")
@click.argument("after")
@surveying.survey_options
@click.option("--after-rate", type=float, metavar="HZ", help="The rate of AFTER, if it differs.")
@click.option(
    "--weather",
    type=click.FloatRange(0, 30),
    callback=finite,
    metavar="PERCENT",
    help="The change in frequency that the weather may explain: 0 if it was the same. Default: 3, "
    "or more when the files' dates or temperatures call for it.",
)
@surveying.report_option
def command(
    before: str,
    after: str,
    after_rate: float | None,
    weather: float | None,
    page: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Say whether a building has changed between two surveys.

    BEFORE and AFTER are each a file, a folder or a quoted pattern.
    """
    later = options if after_rate is None else options | {"rate_hz": after_rate}
    surveys = surveying.analyse([before], **options), surveying.analyse([after], **later)
    comparison = compare(*surveys, weather=None if weather is None else weather / 100)
    click.echo(msgspec.json.encode(comparison.to_dict()) if as_json else _text(comparison))
    if page is not None:
        page.write_text(comparison.to_html(), encoding="utf-8")


def _text(comparison: SurveyComparison) -> str:
    lines = [f"{comparison.verdict}: {comparison.reason}", ""]
    if comparison.changes:
        rows = [tables.CHANGE_COLUMNS, *map(tables.change_row, comparison.changes)]
        lines += [surveying.aligned(rows), ""]
    for side, survey in zip(("Before", "After"), comparison.surveys, strict=True):
        lines.append(plain(" ".join((f"{side}: {tables.describe(survey)}.", *survey.notes))))
    return "\n".join([*lines, comparison.weather.reason])
