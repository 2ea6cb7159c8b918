import logging
from contextlib import closing
from datetime import UTC, datetime

import click
import msgspec
from msgspec import Struct

from swaywatch.cli import text
from swaywatch.cli.options import as_options, broker_options, name_option
from swaywatch.cli.stopping import stop_on_signal
from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.protocol.topics import node_topic

log = logging.getLogger(__name__)

LEAVES = ("state", "alert", "event", "status")
MAX_PAYLOAD_BYTES = 1 << 18
MAX_REMEMBERED = 100_000


class Heard(Struct):
    """The few fields that a line needs, so that messages from other versions show too."""

    time: datetime
    stream: str = ""
    seq: int | None = None
    state: str | None = None
    acknowledged: bool = False
    reason: str = ""
    cause: str = ""
    event: str | None = None
    summary: str = ""
    problems: tuple[str, ...] = ()


class Lines:
    """Words for each message, leaving out repeats and, with `changes`, unchanged states."""

    def __init__(self, changes: bool, as_json: bool) -> None:
        self._changes, self._as_json = changes, as_json
        self._seen: dict[int, None] = {}
        self._states: dict[int, int] = {}

    def of(self, topic: str, payload: bytes) -> str | None:
        _, site, node, leaf = topic.split("/")
        name = text.plain(f"{site[:64]}/{node[:64]}")
        if leaf == "status":
            if self._as_json or payload not in (b"online", b"offline"):
                return None
            return f"{text.when(datetime.now(UTC))}  {name}  {text.coloured(payload.decode())}"
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError("it is too large")
        heard = msgspec.json.decode(payload, type=Heard)
        word = "shaking" if leaf == "event" and heard.event else heard.state
        if word is None:
            raise ValueError("it has no state")
        if heard.seq is not None and self._repeats(hash((topic, heard.stream, heard.seq))):
            return None
        if self._changes and leaf == "state" and self._unchanged(topic, heard):
            return None
        if self._as_json:
            return msgspec.json.encode(msgspec.json.decode(payload)).decode()
        words = [heard.reason or heard.summary or f"It {heard.event}s." * bool(heard.event)]
        if leaf == "alert":
            words.insert(0, f"ALERT ({heard.cause}):")
        words += ["(acknowledged)"] * heard.acknowledged + list(heard.problems)
        detail = text.plain(" ".join(words))
        return f"{text.when(heard.time)}  {name}  {text.coloured(word[:20], 8)}  {detail}"

    def _repeats(self, key: int) -> bool:
        if key in self._seen:
            return True
        if len(self._seen) >= MAX_REMEMBERED:
            self._seen.clear()
        self._seen[key] = None
        return False

    def _unchanged(self, topic: str, heard: Heard) -> bool:
        if len(self._states) >= MAX_REMEMBERED:
            self._states.clear()
        now = hash((heard.state, heard.acknowledged, heard.problems))
        before, self._states[hash(topic)] = self._states.get(hash(topic)), now
        return before == now


@click.command("watch")
@broker_options
@name_option("--site", help="Only this building.")
@name_option("--node", help="Only this node.")
@click.option("--changes", is_flag=True, help="Leave out a state that is as it was.")
@click.option("--json", "as_json", is_flag=True, help="One message a line.")
def command(
    mqtt: MqttConfig, site: str | None, node: str | None, changes: bool, as_json: bool
) -> None:
    """Follow states, alerts and events in a terminal. Times are in UTC."""
    stop = stop_on_signal()
    from swaywatch.broker.link import Link, new_client_id
    from swaywatch.broker.subscription import Subscription

    link, lines = Link(mqtt, new_client_id("watch")), Lines(changes, as_json)
    topics = [node_topic(site or "+", node or "+", leaf) for leaf in LEAVES]
    said: str | None = "connecting"
    with closing(Subscription(link, topics, stop)) as subscription:
        while not stop.is_set():
            deliveries, trouble = subscription.poll(0.2), subscription.trouble
            code = trouble.code if trouble else None
            if trouble and (not link.connections or code == "no_wildcards") and not stop.is_set():
                raise InputError(as_options(str(trouble)))
            if code not in (said, "connecting"):
                if trouble:
                    log.warning("%s", as_options(str(trouble)))
                else:
                    log.info("Connected. Waiting for messages; Ctrl-C ends.")
                said = code
            for delivery in deliveries:
                _show(lines, delivery.topic, delivery.payload)


def _show(lines: Lines, topic: str, payload: bytes) -> None:
    try:
        if payload and (line := lines.of(topic, payload)):
            click.echo(line)
    except (ValueError, RecursionError) as error:
        log.warning("Ignored a message: %s", text.plain(f"{topic}: {error}"))
