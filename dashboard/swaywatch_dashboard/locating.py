"""Finding a dashboard's state folder, for the commands that work beside it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch_dashboard import config as configuration

INSTALLED_CONFIG = Path("/etc/swaywatch/dashboard.yaml")
INSTALLED_STATE = Path("/var/lib/swaywatch-dashboard")
_PATH = click.Path(path_type=Path)


def folder_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `-c`, `--state-dir` and `--broker`, and passes the folder first."""

    @click.option("-c", "--config", type=_PATH, help="The dashboard's configuration.")
    @click.option("--state-dir", type=_PATH, help="Its state folder.  [default: the service's]")
    @click.option("--broker", metavar="URL", help="Its broker, if that alone names its folder.")
    @functools.wraps(command)
    def found(config: Path | None, state_dir: Path | None, broker: str | None, **own: Any) -> None:
        command(_folder(config, state_dir, broker), **own)

    return found


def _folder(config: Path | None, state_dir: Path | None, broker: str | None) -> Path:
    """Where `swaywatch dashboard` keeps its state under the same options."""
    settings = configuration.load(config) if config else configuration.DashboardConfig()
    if stated := state_dir or settings.state_dir:
        return stated
    is_service = not broker and (config is None or config.resolve() == INSTALLED_CONFIG)
    if is_service and INSTALLED_STATE.exists():
        return INSTALLED_STATE
    try:
        mqtt = MqttConfig(broker) if broker else settings.mqtt
    except ValueError as error:
        raise InputError(f"--broker: {error}.") from None
    if mqtt is None:
        raise InputError("Say which dashboard, as it is started: with -c, --state-dir or --broker.")
    return configuration.default_state_dir(mqtt)
