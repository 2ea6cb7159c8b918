"""What `modes` and `compare` share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from swaywatch.api.survey import modes
from swaywatch.cli.options import Command, layout_option
from swaywatch.cli.progress import progress_bar
from swaywatch.errors import InputError
from swaywatch.modal.survey import Survey


def _columns(flag: str, name: str, text: str) -> Callable[[Command], Command]:
    return click.option(
        flag,
        name,
        multiple=True,
        callback=lambda _, __, names: [int(one) if one.isdecimal() else one for one in names],
        metavar="NAME",
        help=text,
    )


rate_option = click.option(
    "--rate", "rate_hz", type=float, metavar="HZ", help="Sample rate of files that do not state it."
)
_OPTIONS = (
    click.option(
        "-c",
        "--config",
        type=click.Path(path_type=Path),
        help="A node's configuration, for the building and the sensors' places.",
    ),
    rate_option,
    click.option("--unit", help="Unit of files that do not state it. Modes need none."),
    layout_option,
    _columns(
        "--channel",
        "channels",
        "A column to use, by name or number from 0; repeatable. Default: all acceleration.",
    ),
    _columns(
        "--reference",
        "references",
        "A channel that stayed in place, while the others roved under the same names; repeatable.",
    ),
    click.option(
        "--band",
        "band_hz",
        type=(float, float),
        metavar="LOW HIGH",
        help="The frequencies between which to look for modes.  [default: 0.04 80]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
)


def survey_options(command: Command) -> Command:
    """Adds `--json`, and those options of `swaywatch.modes` that both commands have."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def output_option(
    flag: str, name: str, suffixes: Sequence[str], text: str
) -> Callable[[Command], Command]:
    def check(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
        """Refuse before the long work, and never write over a recording named here by mistake."""
        if path is not None and path.suffix.lower() not in suffixes:
            raise InputError(
                f"{path}: give the output a name that ends in {' or '.join(suffixes)}."
            )
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        return path

    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(
        flag, name, type=kind, callback=check, metavar=suffixes[0][1:].upper(), help=text
    )


report_option = output_option("--report", "page", (".html", ".htm"), "Write a report, as one page.")


def analyse(files: Sequence[str], **options: Any) -> Survey:
    with progress_bar("Reading") as progress:
        return modes(files or None, progress=progress, **options)


def aligned(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
