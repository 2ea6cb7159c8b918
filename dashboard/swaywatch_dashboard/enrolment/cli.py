"""The `invite` command."""

import os
import secrets
import time
from contextlib import closing
from pathlib import Path

import click

from swaywatch import systemd
from swaywatch.cli.options import finite
from swaywatch.cli.stopping import stop_on_signal
from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.protocol.enrolment import SECRET_BYTES, Code
from swaywatch.protocol.orders import PUBLIC_KEY
from swaywatch.protocol.topics import NAME
from swaywatch_dashboard import wording
from swaywatch_dashboard.enrolment.mosquitto import NO_KEY, Mosquitto
from swaywatch_dashboard.enrolment.server import EnrolmentServer
from swaywatch_dashboard.locating import INSTALLED_STATE
from swaywatch_dashboard.people.store import FILE_NAME, PeopleStore

SERVICE = "swaywatch-enrol"


@click.command()
@click.argument("account", metavar="SITE/NODE", required=False)
@click.option("--reads", multiple=True, metavar="NODE", help="A forwarder that it reads.")
@click.option("--home-assistant", is_flag=True, help="Let it announce itself to Home Assistant.")
@click.option(
    "--hours",
    type=click.FloatRange(0, 30 * 24, min_open=True),
    callback=finite,
    default=24,
    show_default=True,
    help="How long the code lasts.",
)
@click.option("--address", metavar="HOST[:PORT]", help="Where the node reaches the broker.")
@click.option(
    "--state-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The dashboard's state folder, for its key.  [default: the service's]",
)
@click.option("--command-key", metavar="KEY", help="The key of a dashboard on another machine.")
@click.option("--serve", is_flag=True, help="Make no code, and answer those that are open.")
def invite(
    account: str | None,
    reads: tuple[str, ...],
    home_assistant: bool,
    hours: float,
    address: str | None,
    state_dir: Path | None,
    command_key: str | None,
    serve: bool,
) -> None:
    """Print a code with which one computer can join the fleet, by `swaywatch enrol`.

    Run it on the broker's machine. An account that exists keeps its rights, unless options give
    others, and its old card is cut off when the code is used.
    """
    if serve == bool(account):
        raise click.UsageError("Name the node, as in: swaywatch invite tower-a/roof")
    broker, stop = Mosquitto(), stop_on_signal()
    if account is None:
        EnrolmentServer(broker, stop).run()
        return
    site, _, node = account.partition("/")
    if not (NAME.fullmatch(site) and NAME.fullmatch(node)):
        raise InputError(f"{account!r}: a node is SITE/NODE, of letters, digits, _ and -.")
    key, until_s = _key(command_key, state_dir), round(time.time() + 3600 * hours)
    code = Code(_address(broker, address), broker.pin(), secrets.token_bytes(SECRET_BYTES))
    options = [word for one in reads for word in ("--reads", one)]
    options += ["--home-assistant"] * home_assistant
    broker.port(tls=False)  # better refused now than on the roof
    words = code.login, str(until_s), key or NO_KEY, account, *options
    broker.script("invite", *words, password=code.secret.hex())

    _say(f"On {account}, run `sudo swaywatch enrol` and paste this code.")
    _say(f"It works once, until {wording.when(until_s)}.\n")
    click.echo(code.text)
    _say("")
    if broker.knows(account):
        _say(f"{account} has an account. Its present card is cut off when the code is used.")
    if key is None:
        _say("No dashboard has run here, so the node gets no key for commands. See --command-key.")
    has_service = "MOSQUITTO_DIR" not in os.environ and systemd.control("enable", SERVICE)
    if not (has_service and systemd.control("restart", SERVICE)):
        _say("Waiting for it. After Ctrl-C, `swaywatch invite --serve` goes on waiting.")
        EnrolmentServer(broker, stop, code.login).run()
        if time.time() >= until_s:
            raise InputError("The code has expired.")


def _say(text: str) -> None:
    """Only the code goes to the standard output, so that it can be piped."""
    click.echo(text, err=True)


def _address(broker: Mosquitto, given: str | None) -> str:
    address = (given or broker.host()).lower().removeprefix("mqtts://").rstrip("/")
    try:
        MqttConfig(f"mqtts://{address}")
    except ValueError:
        raise InputError("--address: write it as broker.example.org, or with :8883.") from None
    has_port = ":" in address.rpartition("]")[2]
    return address if has_port else f"{address}:{broker.port(tls=True)}"


def _key(given: str | None, state_dir: Path | None) -> str | None:
    if given is not None:
        if not PUBLIC_KEY.fullmatch(given):
            raise InputError("--command-key: give the line that `swaywatch people key` prints.")
        return given
    if state_dir and not (state_dir / FILE_NAME).exists():
        raise InputError(f"{state_dir}: no dashboard has run in this folder. Start it first.")
    if not (state_dir or INSTALLED_STATE.exists()):
        return None
    with closing(PeopleStore(state_dir or INSTALLED_STATE)) as people:
        return people.public_key
