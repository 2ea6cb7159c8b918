"""`ack`, `inspect` and the other operator commands, whether the node is running or stopped."""

import inspect
import logging
import os
import pwd
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import click
from msgspec import inspect as types

from swaywatch import locks
from swaywatch.cli import text
from swaywatch.cli.options import config_option, finite
from swaywatch.config import Config
from swaywatch.errors import InputError
from swaywatch.protocol.orders import MAX_TEXT
from swaywatch.runtime import mailbox
from swaywatch.runtime.commands.base import Command, Reply
from swaywatch.storage import folder

# Enough for a node on a small computer to start, or to finish what it is doing.
PATIENCE_S = 60.0


def who_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--who` and `--note`."""
    note = click.option("--note", default="", callback=_short, help="What was found, or why.")
    who = click.option(
        "--who", "--by", default=_login, callback=_short, help="Your name.  [default: your login]"
    )
    return note(who(command))


def build(name: str, kind: type[Command]) -> click.Command:
    """The command line of one entry in the table of operator commands."""

    def run(config: Config, **options: Any) -> None:
        try:
            command = kind(**options)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        if deliver(config, command).outcome != "done" and kind.tests_delivery:
            sys.exit(1)

    made = click.command(name, help=inspect.getdoc(kind))(config_option(who_options(run)))
    described = types.type_info(kind)
    assert isinstance(described, types.StructType)
    made.params[1:1] = filter(None, map(_option, described.fields))
    return made


def _option(field: types.Field) -> click.Option | None:
    if not isinstance(field.type, types.Metadata):
        return None
    kind, about = field.type.type, field.type.extra_json_schema or {}
    settings: dict[str, Any] = {"help": about["description"], "metavar": about.get("title")}
    settings |= {"required": True} if field.required else {"default": field.default}
    match kind.types[0] if isinstance(kind, types.UnionType) else kind:
        case types.LiteralType(values=values):
            settings["type"] = click.Choice(values, case_sensitive=False)
        case types.FloatType(ge=low, le=high):
            settings |= {
                "type": click.FloatRange(low, high),
                "callback": finite,
                "show_default": True,
            }
        case types.DateTimeType():
            settings |= {"type": datetime.fromisoformat, "metavar": "TIME"}
        case _:
            settings["callback"] = _short
    flag = field.name.removesuffix("_s").replace("_", "-")
    return click.Option([f"--{flag}", field.name], **settings)


def deliver(config: Config, command: Command) -> Reply:
    from swaywatch.storage import reading

    if not reading.has_state(config.state_dir) and not command.tests_delivery:
        reading.require_state(config.state_dir)
    reply = None
    while reply is None:
        if locks.is_held(config.state_dir):
            reply = mailbox.send(config.state_dir, command, PATIENCE_S + command.wait_s)
        else:
            with suppress(folder.FolderInUseError):  # the node started just now
                reply = _stand_in(config, command)
    if reply.outcome == "refused":
        raise InputError(text.plain(reply.text))
    click.echo(text.plain(reply.text))
    return reply


def _stand_in(config: Config, command: Command) -> Reply:
    from swaywatch.runtime.service import open_service

    logging.getLogger("swaywatch").setLevel(logging.ERROR)  # the reply says it all
    with open_service(config, announce=False) as service:
        if service.failure and not command.tests_delivery:
            raise InputError(
                f"{config.state_dir}: {service.failure}. Run this as the node's user or with "
                "sudo, on a disk with some room."
            )
        pending = service.execute(command)
        if isinstance(pending, Reply):
            return pending
        while (reply := service.outcome(pending)) is None:
            time.sleep(mailbox.POLL_S)
        return reply


def _login() -> str:
    name = str(os.getuid())
    with suppress(KeyError):
        name = pwd.getpwuid(os.getuid()).pw_name
    return f"{os.environ.get('SUDO_USER') or name}@{socket.gethostname()}"


def _short(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    if len(value) > MAX_TEXT:
        raise click.BadParameter(f"at most {MAX_TEXT} characters, please.")
    return text.plain(value)
