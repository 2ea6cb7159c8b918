import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from swaywatch import config as configuration
from swaywatch.cli import text
from swaywatch.cli.options import layout_option

if TYPE_CHECKING:
    from swaywatch.api.info import RecordingInfo


@click.command("info")
@click.argument("files", nargs=-1, required=True)
@click.option("-c", "--config", type=Path, help="Use the options of a node's file source.")
@click.option("--rate", "rate_hz", type=float, metavar="HZ", help="The rate, if no file says it.")
@click.option("--unit", metavar="U", help="The unit of acceleration, if no file says it.")
@click.option("--channel", "channels", multiple=True, metavar="NAME", help="A column; repeatable.")
@layout_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, one recording a line.")
def command(
    files: tuple[str, ...],
    config: Path | None,
    channels: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Show how recordings are read, and what is left out.

    FILES that follow each other are shown as one recording, and any others each by itself.
    """
    from swaywatch.api.info import info
    from swaywatch.api.read import read, read_each
    from swaywatch.io.checked import ReadOptions
    from swaywatch.io.recording import DifferentFiles

    logging.getLogger("swaywatch.io.recording").setLevel(logging.ERROR)  # the output says it all
    sources = configuration.load(config).sources if config else []
    own = next((one for one in sources if configuration.source_type(one) == "file"), {})
    given["channels"] = [int(one) if one.isdecimal() else one for one in channels] or None
    options = {name: own[name] for name in ReadOptions.__struct_fields__ if name in own}
    options |= {name: value for name, value in given.items() if value is not None}
    try:
        found = [info(read(files, **options))]
    except DifferentFiles:
        found = [info(one) for one in read_each(files, **options)]
    if as_json:
        click.echo(b"\n".join(map(msgspec.json.encode, found)))
    else:
        click.echo("\n\n".join("\n".join(_lines(one)) for one in found))


def _lines(found: "RecordingInfo") -> Iterator[str]:
    start = f", from {found.start:%Y-%m-%d %H:%M:%S} UTC" if found.start else ""
    gaps = f", with {found.gaps:,} gap{'s' * (found.gaps > 1)}" if found.gaps else ""
    yield text.field("Recording", found.name)
    yield text.field("Length", f"{found.seconds:,.1f} s at {found.rate_hz:.6g} Hz{start}{gaps}")
    for one in found.channels:
        peak = "" if one.peak_m_s2 is None else f", peak {one.peak_m_s2:.3g} m/s²"
        missing = f", {one.missing:,} values missing" if one.missing else ""
        unit = one.unit or "unknown unit"
        yield text.field("Channel", f"{one.name}: {unit} ({one.why}){peak}{missing}")
    for slow in found.readings:
        unit = " °C" * slow.kind.endswith("temperature")
        mean = "no valid reading" if slow.mean is None else f"mean {slow.mean:.4g}{unit}"
        kind = slow.kind.replace("_", " ")
        yield text.field("Reading", f"{slow.name}: {kind} in {slow.unit}, {mean}")
    for left in found.left_out:
        yield text.field("Left out", f"{left.name}: {left.why}")
    for note in found.notes:
        yield text.field("Note", note)
