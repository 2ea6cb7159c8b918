"""The `swaywatch` command. Each subcommand is imported only when it is used."""

import logging
import os
from typing import Any

import click

from swaywatch.errors import SwaywatchError
from swaywatch.plugins import PluginError, Registry
from swaywatch.release import VERSION

BUILT_IN = (
    "init", "check", "run", "forward", "replay", "assess", "info", "modes", "compare", "status",
    "export", "backup", "restore", "rollback", "watch", "enrol",
)  # fmt: skip

COMMANDS = Registry(
    "swaywatch.commands",
    {name: f"swaywatch.cli.{name}:command" for name in BUILT_IN},
)

EXTRA_OF_MODULE = {
    "openseespy": "sim",
    "autograd": "train",
    "joblib": "train",
    "sklearn": "train",
    "threadpoolctl": "train",
    "dask": "cluster",
    "distributed": "cluster",
    "amqtt": "dashboard",
    "apprise": "dashboard",
    "argon2": "dashboard",
    "prometheus_client": "dashboard",
    "starlette": "dashboard",
    "uvicorn": "dashboard",
}


class Refusal(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*COMMANDS.names(), *_operator_commands()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        try:
            command: click.Command | None = COMMANDS.load(cmd_name)
        except ModuleNotFoundError as error:
            return _unavailable(cmd_name, _missing_extra(error))
        except PluginError as error:
            return _unavailable(cmd_name, str(error))
        if command is None and (kind := _operator_commands().get(cmd_name)):
            from swaywatch.cli import operator

            return operator.build(cmd_name, kind)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SwaywatchError as error:
            raise Refusal(str(error)) from error
        except ModuleNotFoundError as error:
            raise Refusal(_missing_extra(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader of the output has gone
        except OSError as error:
            if error.filename is None:
                raise
            raise Refusal(f"{error.filename}: {error.strerror}. Check this path.") from error


def _operator_commands() -> dict[str, Any]:
    from swaywatch.runtime import commands

    return {name: kind for name, kind in commands.COMMANDS.items() if kind.on_command_line}


def _missing_extra(error: ModuleNotFoundError) -> str:
    extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
    if extra is None:
        raise error
    return f'Needs the {extra} extra. In a clone of swaywatch, run: pip install ".[{extra}]"'


def _unavailable(name: str, message: str) -> click.Command:
    @click.command(
        name, help=message, add_help_option=False, context_settings={"ignore_unknown_options": True}
    )
    @click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
    def command(arguments: tuple[str, ...]) -> None:
        raise Refusal(message)

    return command


@click.group(cls=Commands)
@click.version_option(VERSION)
def swaywatch() -> None:
    """Watch a building's vibration and report its damage state."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("swaywatch").setLevel(logging.INFO)


def main() -> None:
    # The matrices are small: more BLAS threads cost memory and gain nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    swaywatch()
