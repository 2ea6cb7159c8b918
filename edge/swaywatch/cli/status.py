import time
from collections.abc import Iterator

import click
import msgspec
from msgspec import structs

from swaywatch import locks
from swaywatch.cli import text
from swaywatch.cli.options import config_option
from swaywatch.config import Config, overrides
from swaywatch.diagnosis.reasons import Reason
from swaywatch.protocol.messages import StateMessage
from swaywatch.runtime import compose
from swaywatch.storage import reading

STALE_AFTER_S = 180
RECENT_ACTIONS = 10


@click.command("status")
@config_option
@click.option("--json", "as_json", is_flag=True, help="The state message, and the node's health.")
def command(config: Config, as_json: bool) -> None:
    """Show the node's state, its outbox, and what people last did to it."""
    overview = reading.overview(config.state_dir)
    running = locks.is_held(config.state_dir)
    verdict = _verdict(config, overview, running)
    if not as_json:
        click.echo("\n".join(_lines(config, overview, verdict, running)))
        return
    health = {
        "running": running,
        "broker": overview.saved.head.broker if running and config.mqtt else None,
        "waiting": overview.waiting,
        "dropped": overview.saved.head.dropped,
        "actions": overview.actions,
    }
    click.echo(msgspec.json.encode(msgspec.to_builtins(verdict) | health))


def _verdict(config: Config, overview: reading.Overview, running: bool) -> StateMessage:
    saved = overview.saved
    if saved.latest is None:
        reason = "The database cannot be read." if overview.damaged else "Nothing is measured yet."
        return compose.undecided(config, time.time(), Reason("not_measured", reason))
    verdict = saved.latest.state()
    doubt = None
    age_s = abs(time.time() - saved.head.saved_s)  # a Pi may boot with its clock days behind
    if overview.damaged:
        doubt = "The database cannot be read, so this is from its snapshot, up to an hour old."
    elif running and age_s > STALE_AFTER_S:
        doubt = (
            f"Nothing has been saved for {age_s / 60:,.0f} minutes. "
            "The node has just started, has no more data, is stuck, or cannot write its disk."
        )
    if doubt is None:
        return verdict
    if verdict.state == "alarm":
        return structs.replace(verdict, problems=(*verdict.problems, doubt))
    return structs.replace(verdict, state="unknown", reason=doubt, reason_code="stale")


def _lines(
    config: Config, overview: reading.Overview, verdict: StateMessage, running: bool
) -> Iterator[str]:
    head = overview.saved.head
    process = "running" if running else "not running, so the building is not being watched"
    yield text.field("Node", f"{config.site}/{config.node}, {process}")
    state = f"{text.coloured(verdict.state)} since {text.when(verdict.since)} UTC"
    if verdict.state == "alarm":
        state += ", acknowledged" if verdict.acknowledged else ", needs `swaywatch ack`"
    yield f"{'State' if running else 'Last state':<{text.WIDTH}}{state}"
    clock = "" if verdict.clock_ok else " (the clock was not synchronised)"
    yield text.field("Measured", f"{text.when(verdict.time)} UTC{clock}")
    yield from text.details(verdict)
    if config.mqtt is None:
        yield text.field("Broker", "none is configured, so alerts reach nobody")
    else:
        link = f", {head.broker}" if running and head.broker else ""
        yield text.field("Broker", f"{config.mqtt.url}{link}")
        yield text.field("Outbox", f"{overview.waiting:,} waiting, {head.dropped:,} dropped")
    if config.overridden:
        path = config.state_dir / overrides.FILE
        yield text.field("Settings", f"{path} overrides {', '.join(config.overridden)}")
    for index, action in enumerate(overview.actions[-RECENT_ACTIONS:]):
        what = f"{action.action} {action.detail}".strip()
        kept = f" (baseline {action.kept_baseline} kept)" if action.kept_baseline else ""
        note = f": {action.note}" if action.note else ""
        line = f"{text.when(action.time)} {what} by {action.who}{kept}{note}"
        yield text.field("" if index else "Record", line)
