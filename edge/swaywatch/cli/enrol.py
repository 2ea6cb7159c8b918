import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from swaywatch import atomic, systemd
from swaywatch.broker.enrolment import EnrolmentClient
from swaywatch.cli import init, restore
from swaywatch.cli.operator import who_options
from swaywatch.cli.options import INSTALLED_CONFIG, LOCAL_CONFIG
from swaywatch.config import MqttConfig, yamlfile, yamltree
from swaywatch.config.building import BuildingConfig
from swaywatch.errors import InputError
from swaywatch.protocol.enrolment import Code, EnrolmentAnswer
from swaywatch.runtime import backup, offsite
from swaywatch.storage import folder

AUTHORITY, PASSWORD = "ca.crt", "mqtt-password"
# What a node's earlier `mqtt:` section keeps.
CHOICES = ("protocol", "keepalive_s", "home_assistant", "discovery_prefix")
SERVICE_GROUP = NODE_SERVICE = "swaywatch"
FORWARDER_SERVICE = "swaywatch-forward"
MAX_CODE_LENGTH = 1000


def _default_path() -> Path:
    return INSTALLED_CONFIG if INSTALLED_CONFIG.parent.is_dir() else LOCAL_CONFIG


@click.command("enrol", context_settings={"allow_extra_args": True})
@click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=_default_path,
    help=f"The configuration to write or complete.  [default: {INSTALLED_CONFIG}, if installed]",
)
@who_options
def command(path: Path, who: str, note: str) -> None:
    """Join a fleet, with the code that `swaywatch invite` printed on the server.

    It asks for the code, or reads it from the standard input. A card that replaces another also
    gets that one's settings, baseline and alarm from the dashboard.
    """
    if click.get_current_context().args:
        raise InputError(
            "The code is no argument, as those are logged. Make another, which ends this one. Then "
            "run `swaywatch enrol` alone, and paste it."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path.parent}: cannot be written. Run this with sudo.")
    before = _read(path)
    has_state = (path.parent / str(before.get("state_dir") or "state") / folder.DATABASE).exists()
    text = click.prompt("The code") if sys.stdin.isatty() else sys.stdin.readline(MAX_CODE_LENGTH)
    code = Code.parse(text)

    with tempfile.TemporaryDirectory() as name:
        client, kept = EnrolmentClient(code, Path(name)), Path(name) / "the dashboard's backup"
        answer = client.ask()
        if has_state and before.get("site") is not None:
            _require_site(before, answer, path)
        mqtt = _save_login(path.parent, code, answer, client.claim(answer))
        click.echo(f"Enrolled as {answer.site}/{answer.node}, at {code.address}.")
        try:
            fetched = not has_state and _fetch(mqtt, path, answer, kept)
        except InputError as error:
            _configure(path, b"", answer, mqtt)
            raise InputError(
                f"{error} If this node had a baseline, do not start it before: "
                f"swaywatch restore --from-dashboard -c {path}"
            ) from None
        fresh = init.template(answer.site, answer.node, "adxl355", BuildingConfig(), mqtt["url"])
        _configure(path, backup.read_config(kept) if fetched else fresh.encode(), answer, mqtt)
        if not answer.command_key:
            click.echo("The server gave no `command_key`, so no dashboard can send commands here.")
        service = None
        if fetched:
            restore.restore(path, kept, False, who, note)
            forwards = backup.read_manifest(kept).lineage == backup.FORWARDER
            service = FORWARDER_SERVICE if forwards else NODE_SERVICE
    _start(path, service)


def _read(path: Path) -> dict[str, Any]:
    found = yamlfile.read(path) if path.exists() else None
    if not isinstance(found, dict | None):
        raise InputError(f"{path}: holds no settings. Is this the right file?")
    return found or {}


def _require_site(before: dict[str, Any], answer: EnrolmentAnswer, path: Path) -> None:
    site = yamlfile.convert({"site": before["site"]}, dict[str, str], str(path))["site"]
    if site != answer.site:
        raise InputError(
            f"This code is for the site {answer.site}, but {path} and its baseline are of {site}. "
            "The code is not used up. If the computer has moved, move its state folder away."
        )


def _save_login(beside: Path, code: Code, answer: EnrolmentAnswer, password: str) -> dict[str, Any]:
    """Gives the `mqtt:` section that names the files."""
    mqtt = {"url": f"mqtts://{code.address}", "username": f"{answer.site}/{answer.node}"}
    _write(beside / PASSWORD, f"{password}\n".encode(), secret=True)
    if answer.authority:
        _write(beside / AUTHORITY, answer.authority.encode(), secret=False)
        mqtt["ca_file"] = AUTHORITY
    return mqtt | {"password_file": PASSWORD}


def _fetch(mqtt: dict[str, Any], path: Path, answer: EnrolmentAnswer, target: Path) -> bool:
    """A new account has nothing to lose, so for it the dashboard need not be running."""
    settings = yamlfile.convert(mqtt, MqttConfig, str(path)).resolved(path.parent)
    try:
        return offsite.download(settings, answer.site, answer.node, target)
    except InputError:
        if answer.replaces:
            raise
        return False


def _configure(path: Path, otherwise: bytes, answer: EnrolmentAnswer, mqtt: dict[str, Any]) -> None:
    own = _read(path)
    data = path.read_bytes() if own else otherwise
    earlier = (own or yamltree.parse(data, str(path)) or {}).get("mqtt")
    chosen = {key: earlier[key] for key in CHOICES if isinstance(earlier, dict) and key in earlier}
    settings: dict[str, Any] = {"site": answer.site, "node": answer.node, "mqtt": mqtt | chosen}
    if answer.command_key:
        settings["command_key"] = answer.command_key
    # It may hold a plug-in's password.
    private = path.exists() and not path.stat().st_mode & 0o004
    _write(path.resolve(), yamltree.replaced(data, settings, str(path)), secret=private)
    click.echo(f"Wrote {path}.")


def _write(path: Path, data: bytes, secret: bool) -> None:
    """A secret is for its folder's owner, and for the installed service."""
    with atomic.replacing(path) as scratch:
        scratch.touch(0o600)
        scratch.write_bytes(data)
        atomic.adopt(scratch)
        if not secret:
            scratch.chmod(0o644)
        elif os.geteuid() == 0:
            with suppress(LookupError):
                shutil.chown(scratch, group=SERVICE_GROUP)
                scratch.chmod(0o640)


def _start(path: Path, restored: str | None) -> None:
    """A `restored` service takes up its work. One that runs takes up its new login."""
    if path.absolute() == INSTALLED_CONFIG:
        for service in (NODE_SERVICE, FORWARDER_SERVICE):
            if systemd.control("enable" if service == restored else "is-active", service):
                if not systemd.control("restart", service):
                    raise InputError(f"{service} did not start. See: journalctl -u {service}")
                click.echo(f"The service {service} is running.")
                return
    step = "Try it" if restored else "Describe the building and its sensors there. Then try it"
    click.echo(f"{step}: swaywatch check -c {path}")
