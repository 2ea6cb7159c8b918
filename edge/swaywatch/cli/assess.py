"""`swaywatch assess`."""

import re
from pathlib import Path
from typing import Any

import click
import msgspec

from swaywatch.api.assess import Assessed, assess, assess_in
from swaywatch.api.records import RecordsZip
from swaywatch.cli import surveying
from swaywatch.cli.options import building_options, layout_option
from swaywatch.errors import InputError
from swaywatch.report import tables

_PLACED = re.compile(r"(.+?)(?::(-?\d{1,3})(?::([-+]?[xyz]))?)?", re.IGNORECASE | re.DOTALL)


def _entries(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    entries = []
    for text in texts:
        if not (match := _PLACED.fullmatch(text)):
            raise click.BadParameter("name a column, as in roof:6:x.")
        name, floor, direction = match.groups()
        column = int(name) if name.isdecimal() else name
        entries.append({"input": column, "floor": floor and int(floor), "direction": direction})
    return entries


@click.command("assess")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-c", "--config", type=Path, help="Take the building and channels from a node's.")
@building_options
@click.option("--storey-height", type=float, metavar="M", help="Of every storey.  [default: 3]")
@click.option(
    "--channel",
    "channels",
    multiple=True,
    callback=_entries,
    metavar="NAME:FLOOR:DIRECTION",
    help="A column to use and its place, such as roof:6:x; repeatable. The ground is floor 0.",
)
@surveying.rate_option
@click.option("--unit", metavar="U", help="The unit of acceleration, such as m/s^2 or g.")
@layout_option
@click.option("--site", metavar="SITE[/NODE]", help="One building of a dashboard's records.zip.")
@surveying.output_option(
    "--report", "report", (".html", ".htm"), "Write a report with waveforms, spectra and drifts."
)
@click.option("--json", "as_json", is_flag=True, help="Each event's `end` message, one a line.")
def command(
    files: tuple[str, ...],
    config: Path | None,
    building: dict[str, Any],
    storey_height: float | None,
    channels: list[dict[str, Any]],
    rate_hz: float | None,
    unit: str | None,
    layout: str | None,
    site: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Grade the damage from a recorded earthquake, as a node would.

    A node's saved event needs no options. Several FILES follow each other in time, and the damage
    of one earthquake counts in the next. The dashboard's records.zip gives each building in turn.
    """
    if storey_height is not None:
        if "storeys" not in building:
            raise click.UsageError("--storey-height needs --storeys.")
        building["storey_heights_m"] = [storey_height] * building["storeys"]
    records = RecordsZip.given(files)
    if records and (rate_hz or unit or channels):
        raise click.UsageError("A node's records bring their own rates, units and channels.")
    if records and records.chosen(site)[1:] and not (building or config or report):
        _assess_each(records, site, as_json)
    else:
        result = assess(
            files,
            building,
            config=config,
            rate_hz=rate_hz,
            unit=unit,
            layout=layout,
            channels=channels,
            site=site,
        )
        _show(result, as_json)
        if report is not None:
            report.write_text(result.to_html(), encoding="utf-8")
    if not as_json:
        click.echo(tables.CAVEAT)


def _assess_each(records: RecordsZip, site: str | None, as_json: bool) -> None:
    """One building's bad record does not cost the others'."""
    failures = []
    for key in records.chosen(site):
        try:
            _show(assess_in(records, key), as_json)
        except InputError as error:
            failures.append(str(error))
    if failures:
        raise InputError("\n".join(failures))


def _show(result: Assessed, as_json: bool) -> None:
    for line in map(msgspec.json.encode, result.events) if as_json else [_text(result)]:
        click.echo(line)


def _text(result: Assessed) -> str:
    lines = [f"{result.name}: {tables.building_line(result.building)}"]
    if not result.triggered:
        lines.append("Nothing in it would trigger a node, so this is its strongest motion.")
    for event in result.events:
        found = event.assessment
        assert found is not None
        lines += ["", f"{tables.when(event, result.dated)}: {tables.headline(found)}", found.reason]
        lines += [f"  {label:<18}{text}" for label, text in tables.findings(event)]
        lines += [f"  {'Assumed':<18}{one.text}" for one in found.assumed]
        lines += [f"  {one.action.capitalize():<18}{one.text}" for one in found.doubts]
    return "\n".join([*lines, ""])
