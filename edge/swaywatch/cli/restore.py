import tempfile
import time
from pathlib import Path

import click

from swaywatch import atomic
from swaywatch import config as configuration
from swaywatch.cli import text
from swaywatch.cli.operator import who_options
from swaywatch.cli.options import default_config
from swaywatch.config import Config, yamlfile, yamltree
from swaywatch.errors import InputError
from swaywatch.runtime import backup, offsite
from swaywatch.runtime.compose import moment
from swaywatch.storage import folder
from swaywatch.storage.rows import Action


@click.command("restore")
@click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(path_type=Path),
    default=default_config,
    help="The node's configuration. If it has no `sources` yet, the backup's settings are added.",
)
@click.argument("file", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("--from-dashboard", is_flag=True, help="Fetch the backup that the dashboard keeps.")
@click.option("--force", is_flag=True, help="Even over an alarm, or from another site's name.")
@who_options
def command(
    path: Path, file: Path | None, from_dashboard: bool, force: bool, who: str, note: str
) -> None:
    """Bring a stopped node back from a backup FILE. The state that it replaces is kept.

    For --from-dashboard the configuration needs only `site`, `node` and `mqtt`.
    """
    if from_dashboard == bool(file):
        raise click.UsageError("Give a backup FILE, or --from-dashboard.")
    with tempfile.TemporaryDirectory() as scratch:
        restore(path, file or _fetched(path, Path(scratch)), force, who, note)


def _fetched(path: Path, scratch: Path) -> Path:
    raw = yamlfile.read(path)
    config = configuration.from_raw(raw | {"sources": [{}]} if isinstance(raw, dict) else raw, path)
    if config.mqtt is None:
        raise InputError(f"{path}: the dashboard is reached through the broker. Add `mqtt:`.")
    target = scratch / "the dashboard's backup"
    if not offsite.download(config.mqtt, config.site, config.node, target):
        raise InputError(
            f"The dashboard has no backup of {config.site}/{config.node}. Check these names."
        )
    return target


def restore(path: Path, file: Path, force: bool, who: str, note: str) -> None:
    made = text.when(backup.read_manifest(file).made)
    if not path.exists():
        atomic.write(path, backup.read_config(file))
        click.echo(f"Wrote {path}. Copy any key or password file that it names.")
    elif isinstance(raw := yamlfile.read(path), dict) and "sources" not in raw:
        path.write_bytes(yamltree.completed(path.read_bytes(), backup.read_config(file), str(path)))
        click.echo(f"Added the backup's settings to {path}.")
    config = configuration.load(path)
    action = Action(moment(time.time()), "restore", who, note, f"of {made}")
    aside = backup.restore(config, file, action, force)
    _put_model_back(configuration.load(path))  # the restored settings may name it
    click.echo(f"Restored {config.site}/{config.node} as it was at {made} UTC.")
    if aside:
        click.echo(f"The state that it replaced is kept in {aside}.")


def _put_model_back(config: Config) -> None:
    """Only beside the configuration: a backup must not choose where else to write."""
    kept = config.state_dir / folder.MODEL
    if config.model is None or not kept.exists() or not Path(config.model).is_absolute():
        return
    model = Path(config.model).resolve()
    if not model.exists() and model.is_relative_to(config.folder.resolve()):
        model.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(model, kept.read_bytes())
        click.echo(f"Wrote {model}.")
