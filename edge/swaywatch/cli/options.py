"""Options that several commands share."""

import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from swaywatch import config as configuration
from swaywatch.config.building import BUILDING_TYPES, DESIGN_LEVELS, MAX_STOREYS
from swaywatch.errors import InputError
from swaywatch.protocol.topics import NAME

Command = Callable[..., Any]


LOCAL_CONFIG = Path("node.yaml")
INSTALLED_CONFIG = Path("/etc/swaywatch/node.yaml")


def default_config() -> Path:
    # Path.exists raises in a folder that this user may not enter, such as another's home.
    installed = not os.path.exists(LOCAL_CONFIG) and INSTALLED_CONFIG.exists()  # noqa: PTH110
    return INSTALLED_CONFIG if installed else LOCAL_CONFIG


def config_option(command: Command) -> Command:
    """Adds `-c`, and passes the loaded `config`."""

    @click.option(
        "-c",
        "--config",
        type=click.Path(path_type=Path),
        default=default_config,
        help=f"The node's configuration.  [default: {LOCAL_CONFIG}, or else {INSTALLED_CONFIG}]",
    )
    @functools.wraps(command)
    def loaded(config: Path, **options: Any) -> Any:
        return command(config=configuration.load(config), **options)

    return loaded


def name_option(flag: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option that holds the name of a site or a node."""

    def check(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
        if value is not None and not NAME.fullmatch(value):
            raise click.BadParameter("use only letters, digits, _ and -, up to 64 of them.")
        return value

    return click.option(flag, callback=check, metavar="NAME", **attributes)


layout_option = click.option(
    "--layout",
    metavar="WORDS",
    help="How an ambiguous table is laid out: rows, wrapped, columns, time=COLUMN, time=none, "
    "tick=ms, by=COLUMN, skip=LINES or sheet=NAME, joined with commas.",
)


def finite(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    """A callback for a `FloatRange`, which lets nan through."""
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("give a finite number.")
    return value


def as_options(advice: str) -> str:
    """Advice about `mqtt:` settings, reworded for a command that takes them as options."""

    def option(setting: re.Match[str]) -> str:
        name = "broker" if setting[1] == "url" else setting[1].replace("_", "-")
        return f"--{name} {setting[2]}" if setting[2] else f"--{name}"

    return re.sub(r'`(\w+)(?:: true|: "(.*?)")?`', option, advice)


def broker_options(command: Command) -> Command:
    """Adds `--broker` with its TLS and login options, and passes them as `mqtt`."""
    file = click.Path(exists=True, dir_okay=False, path_type=Path)

    @click.option("--broker", "url", required=True, metavar="URL", help="mqtt://HOST or mqtts://.")
    @click.option("--protocol", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True)
    @click.option("--ca-file", type=file, help="The authority that signed the broker's key.")
    @click.option("--cert-file", type=file, help="A client certificate.")
    @click.option("--key-file", type=file, help="The client certificate's key.")
    @click.option("--username", help="The login at the broker.")
    @click.option("--password-file", type=file, help="A file that holds the password.")
    @click.option(
        "--allow-cleartext-password", is_flag=True, help="Send the password even without TLS."
    )
    @functools.wraps(command)
    def gathered(**options: Any) -> Any:
        names = configuration.MqttConfig.__struct_fields__
        given = {name: options.pop(name) for name in names if name in options}
        try:
            mqtt = configuration.MqttConfig(**given)
        except ValueError as error:
            raise InputError(f"--broker: {as_options(str(error))}.") from None
        return command(mqtt=mqtt, **options)

    return gathered


def building_options(command: Command) -> Command:
    """Adds `--type`, `--code` and `--storeys`, and passes those that were given as `building`."""

    @click.option(
        "--type", "type_", metavar="TYPE", help=f"{', '.join(BUILDING_TYPES)}, or a Hazus label."
    )
    @click.option(
        "--code",
        type=click.Choice(DESIGN_LEVELS, case_sensitive=False),
        help="The seismic design level.",
    )
    @click.option("--storeys", type=click.IntRange(1, MAX_STOREYS), metavar="N")
    @functools.wraps(command)
    def gathered(type_: str | None, code: str | None, storeys: int | None, **options: Any) -> Any:
        given = {"type": type_, "code": code, "storeys": storeys}
        return command(building={k: v for k, v in given.items() if v is not None}, **options)

    return gathered
