import sys
from pathlib import Path

import click
import msgspec

from swaywatch import config as configuration
from swaywatch.cli.options import layout_option
from swaywatch.cli.progress import progress_bar
from swaywatch.cli.stopping import stop_on_signal

MINUTES = click.IntRange(configuration.MIN_BASELINE_MINUTES, configuration.MAX_BASELINE_MINUTES)


@click.command("replay")
@click.argument("files", nargs=-1)
@click.option("-c", "--config", "config_path", type=Path, help="Use a node's configuration.")
@click.option("--rate", type=float, metavar="HZ", help="The sample rate, if a file does not say.")
@click.option("--unit", metavar="U", help="The unit of acceleration, such as m/s^2 or g.")
@layout_option
@click.option("--baseline-minutes", type=MINUTES, metavar="N", help="[default: 1440]")
@click.option("--model", metavar="M", help="builtin:g5, or a model file.")
@click.option("--state-dir", type=Path, metavar="DIR", help="Carry on from an earlier replay.")
@click.option("--json", "as_json", is_flag=True, help="One state or event message a line.")
def command(
    files: tuple[str, ...],
    config_path: Path | None,
    rate: float | None,
    unit: str | None,
    layout: str | None,
    baseline_minutes: int | None,
    model: str | None,
    state_dir: Path | None,
    as_json: bool,
) -> None:
    """Judge recordings as a node would, at full speed.

    Undated FILES follow each other in time; dated ones keep their gaps. Nothing is published, and
    a live node's state is left alone. With both FILES and -c, the files replace the `path` of the
    configuration's file source.
    """
    if not files and config_path is None:
        raise click.UsageError("Name some recordings, or a configuration with -c.")
    stop = stop_on_signal()
    from swaywatch.api.replay import replay
    from swaywatch.cli.summary import Summary

    config = configuration.load(config_path) if config_path else None
    usual = config.baseline.minutes if config else configuration.DEFAULT_BASELINE_MINUTES
    summary = Summary(baseline_minutes or usual)
    with progress_bar("Replaying", hidden=as_json) as progress:
        messages = replay(
            files or None, config=config, rate_hz=rate, unit=unit, layout=layout, model=model,
            baseline_minutes=baseline_minutes, state_dir=state_dir, stop=stop, progress=progress,
        )  # fmt: skip
        for message in messages:
            if not as_json:
                summary.add(message)
            elif message.__struct_config__.tag != "alert":
                click.echo(msgspec.json.encode(message))
    if not as_json:
        click.echo("\n".join(summary.lines()))
    if stop.is_set():
        click.echo("Stopped before the end of the data.", err=True)
        sys.exit(130)
