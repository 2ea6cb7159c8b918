"""The `dashboard` command."""

import sys
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from swaywatch.cli.options import broker_options, finite
from swaywatch.cli.stopping import stop_on_signal
from swaywatch.config import MqttConfig
from swaywatch_dashboard import config as configuration
from swaywatch_dashboard.backup.cli import COMMANDS as backup_commands
from swaywatch_dashboard.config import DashboardConfig


def _load(ctx: click.Context, _: click.Parameter, path: Path | None) -> DashboardConfig:
    """The file's `mqtt` section becomes the defaults of the broker's options."""
    settings = configuration.load(path) if path else DashboardConfig()
    if settings.mqtt:
        values = structs.asdict(settings.mqtt).items()
        ctx.default_map = {name: value for name, value in values if value is not None}
    return settings


class _WithBackups(click.Command):
    """Not a group, whose own required options its subcommands would need too."""

    def make_context(
        self, info_name: str | None, args: list[str], *more: Any, **extra: Any
    ) -> click.Context:
        if args and (command := backup_commands.get(args[0])):
            return command.make_context(f"{info_name} {args[0]}", args[1:], *more, **extra)
        return super().make_context(info_name, args, *more, **extra)


@click.command(cls=_WithBackups)
@click.option(
    "-c",
    "--config",
    "settings",
    type=click.Path(path_type=Path),
    callback=_load,
    is_eager=True,
    help="A dashboard.yaml. It can hold all that follows, and each site's name and recipients.",
)
@click.option("--host", help="The address to serve on.  [default: 127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The port to serve on.  [default: 8080]"
)
@click.option(
    "--web-password-file",
    type=click.Path(path_type=Path),
    help="A file that holds the pages' password. Needed on any address but loopback.",
)
@click.option(
    "--allow-cleartext-web-password",
    is_flag=True,
    help="Ask for the pages' password even without HTTPS.",
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the history is kept.  [default: under ~/.local/state/swaywatch]",
)
@click.option("--notify", multiple=True, metavar="URL", help="An Apprise URL, told of every site.")
@click.option(
    "--silent-after",
    type=click.FloatRange(min=1),
    callback=finite,
    metavar="SECONDS",
    help="A node is silent after so long without a state.  [default: 180]",
)
@broker_options
def dashboard(
    settings: DashboardConfig,
    mqtt: MqttConfig,
    host: str | None,
    port: int | None,
    web_password_file: Path | None,
    allow_cleartext_web_password: bool,
    state_dir: Path | None,
    notify: tuple[str, ...],
    silent_after: float | None,
) -> None:
    """Serve the web dashboard, and tell people of alerts and silent nodes.

    See also `swaywatch dashboard backup` and `swaywatch dashboard restore`.
    """
    from swaywatch_dashboard.serving import serve

    given = {
        "host": host,
        "port": port,
        "password_file": web_password_file,
        "allow_cleartext_password": allow_cleartext_web_password or None,
    }
    settings = structs.replace(
        settings,
        web=structs.replace(settings.web, **{k: v for k, v in given.items() if v is not None}),
        state_dir=state_dir or settings.state_dir,
        notify=settings.notify + notify,
        silent_after_s=silent_after or settings.silent_after_s,
    )
    if settings.mqtt:
        mqtt = structs.replace(mqtt, keepalive_s=settings.mqtt.keepalive_s)
    stop = stop_on_signal()
    well = serve(settings, mqtt, stop, lambda one: click.echo(f"The dashboard is at {one.url}"))
    sys.exit(0 if well else 1)
