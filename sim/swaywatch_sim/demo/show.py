"""The demo's story, as a subscriber hears it."""

import logging
import os
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from swaywatch.broker.link import Delivery, Link, new_client_id
from swaywatch.broker.subscription import Subscription
from swaywatch.cli import text
from swaywatch.cli.watch import Lines
from swaywatch.config import MqttConfig
from swaywatch.protocol.messages import AlertMessage, Message, StateMessage
from swaywatch_dashboard.config import DashboardConfig, WebConfig
from swaywatch_dashboard.fleet.decoding import TYPE_ON_TOPIC, Unreadable, read
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.people.rights import EVERY_SITE
from swaywatch_sim.demo.broker import embedded_broker, free_port
from swaywatch_sim.demo.phone import phone
from swaywatch_sim.demo.town import (
    DAMAGED,
    EARTHQUAKE_MINUTE,
    SHAKEN,
    STORY_MINUTES,
    TOWN,
    DemoSite,
    running_nodes,
)

# Times real time. On the dashboard there must be time to look.
TERMINAL_SPEED = 480
DASHBOARD_SPEED = 120
# The dashboard's story starts in the past, and lives through its last seconds in real time.
LIVE_S = 70
TERMINAL_MINUTES = 60
ACCOUNT = "demo"
# A fixed day, so that the terminal's story is the same each time.
TERMINAL_START = "2026-03-02T09:00:00Z"
HARMED = (DAMAGED, SHAKEN)
STALLED_S = 120.0
POLL_S = 0.1


class DemoSubscriber:
    """Prints the news on the `printed` topics, and keeps what the story's end depends on."""

    def __init__(self, printed: Container[str]) -> None:
        self._printed = printed
        self.subscribed = threading.Event()
        self.alarmed: set[str] = set()
        self.latest: dict[str, StateMessage] = {}
        self.last_message_s = time.monotonic()
        self._lines = Lines(changes=True, as_json=False)

    def listen(self, mqtt: MqttConfig, ended: threading.Event) -> None:
        subscription = Subscription(Link(mqtt, new_client_id("demo")), ["swaywatch/+/+/+"], ended)
        while not ended.is_set():
            for delivery in subscription.poll(POLL_S):
                self._show(delivery)
            if subscription.trouble is None:
                self.subscribed.set()
        subscription.close()

    def _show(self, received: Delivery) -> None:
        _, site, node, leaf = received.topic.split("/")
        if leaf not in TYPE_ON_TOPIC or leaf == "history":
            return
        try:
            message: Message = read(site, node, leaf, received.payload)
        except Unreadable:
            return
        if leaf in self._printed and (line := self._lines.of(received.topic, received.payload)):
            click.echo(line)
        self.last_message_s = time.monotonic()
        if isinstance(message, StateMessage):
            self.latest[site] = message
        elif isinstance(message, AlertMessage) and message.state == "alarm":
            self.alarmed.add(site)


def in_the_terminal(stop: threading.Event) -> None:
    damage = DAMAGED.events[0]
    _say(
        f"Two simulated six-storey frames, {TERMINAL_SPEED} times faster than life.\n"
        f"At minute {damage['at_minute']} the lowest columns of {DAMAGED.site} lose 40% of their "
        "stiffness.\n"
        f"At minute {EARTHQUAKE_MINUTE} an earthquake shakes both, and {SHAKEN.site} at "
        f"{SHAKEN.peak_g} g. An aftershock follows.\n"
        "The nodes are not told. This is what a subscriber receives:\n"
    )
    pace: dict[str, Any] = {
        "start": TERMINAL_START,
        "minutes": TERMINAL_MINUTES,
        "speed": TERMINAL_SPEED,
    }
    with (
        _broker_and_subscriber(TYPE_ON_TOPIC) as (mqtt, folder, subscriber),
        running_nodes(HARMED, mqtt, folder, stop, **pace) as nodes,
    ):
        end = datetime.fromisoformat(TERMINAL_START) + timedelta(minutes=TERMINAL_MINUTES)
        if not _wait(lambda: _has_reached(subscriber, end, HARMED), stop, nodes, subscriber):
            return
    _require_alarm(subscriber)
    for building in HARMED:
        state = subscriber.latest[building.site]
        heading = text.field("Site", building.site), text.field("State", state.state)
        click.echo("\n" + "\n".join([*heading, *text.details(state)]))


def on_the_dashboard(
    stop: threading.Event, port: int | None, *, stay: bool, open_browser: bool
) -> None:
    from swaywatch_dashboard.service import Dashboard

    with _broker_and_subscriber(["alert"]) as (mqtt, folder, subscriber), phone() as notify:
        settings = DashboardConfig(
            state_dir=folder / "dashboard",
            web=WebConfig(port=free_port(WebConfig().port) if port is None else port),
            notify=(notify,),
            sites={building.site: building.label for building in TOWN},
        )
        with Dashboard(settings, mqtt, stop) as dashboard:
            people, password = dashboard.fleet.people, secrets.token_hex(4)
            people.accounts.add(ACCOUNT, {EVERY_SITE: "administrator"}, password)
            click.echo(f"The dashboard is at {dashboard.url}")
            sign_in = f"To post a placard, sign in as {ACCOUNT} with the password {password}."
            _say(
                f"{len(TOWN)} simulated buildings learn their baselines, {DASHBOARD_SPEED} times "
                "faster than life. Then an earthquake strikes, and an aftershock follows.\n"
                f"The broker is {mqtt.url}. {sign_in}\n"
            )
            if not _wait(lambda: dashboard.connected, stop, [], subscriber):
                return
            if open_browser and _has_a_screen():
                address = f"{dashboard.url}map"
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            end = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=LIVE_S)
            start = end - timedelta(minutes=STORY_MINUTES)
            pace: dict[str, Any] = {"start": start, "speed": DASHBOARD_SPEED, "catch_up": True}
            with running_nodes(TOWN, mqtt, folder, stop, people.store.public_key, **pace) as nodes:

                def is_over() -> bool:
                    return _has_reached(subscriber, end, TOWN) and _has_told(dashboard.fleet)

                if _wait(is_over, stop, nodes, subscriber):
                    _require_alarm(subscriber)
                    _say(f"\nThe story has ended. {_what_now(dashboard.url, stay, sign_in)}")
                    _wait(lambda: not stay, stop, nodes, None)
    if dashboard.failed:
        sys.exit(1)


@contextmanager
def _broker_and_subscriber(
    printed: Container[str],
) -> Iterator[tuple[MqttConfig, Path, DemoSubscriber]]:
    logging.getLogger("swaywatch").setLevel(logging.ERROR)
    subscriber = DemoSubscriber(printed)
    with TemporaryDirectory(prefix="swaywatch-demo-") as folder, embedded_broker() as mqtt:
        ended = threading.Event()
        listener = threading.Thread(target=subscriber.listen, args=(mqtt, ended))
        listener.start()
        try:
            if not subscriber.subscribed.wait(STALLED_S):
                raise click.ClickException("The demo's broker does not answer on 127.0.0.1.")
            yield mqtt, Path(folder), subscriber
        finally:
            ended.set()
            listener.join()


def _wait(
    is_over: Callable[[], bool],
    stop: threading.Event,
    nodes: Sequence[Future[None]],
    subscriber: DemoSubscriber | None,
) -> bool:
    """False if the user stopped it. Raises what a node raised, or if `subscriber` hears nothing."""
    while not is_over():
        if stop.wait(POLL_S):
            return False
        for node in nodes:
            if node.done():
                node.result()
        if subscriber and time.monotonic() - subscriber.last_message_s > STALLED_S:
            raise click.ClickException(f"The demo has heard nothing for {STALLED_S:.0f} s.")
    return True


def _has_reached(subscriber: DemoSubscriber, end: datetime, buildings: Sequence[DemoSite]) -> bool:
    states = [subscriber.latest.get(each.site) for each in buildings if not each.loses_power]
    return all(state and state.time >= end for state in states)


def _has_told(fleet: Fleet) -> bool:
    """Whether the earthquake's digest has gone out."""
    with fleet.lock:
        due = any(shock.memory.news_s for shock in fleet.earthquakes.confirmed[:1])
        return not due and not any(each.beside for each in fleet.outbox.recipients.values())


def _require_alarm(subscriber: DemoSubscriber) -> None:
    for building in HARMED:
        if building.site not in subscriber.alarmed:
            raise click.ClickException(f"The story ended, and {building.site} raised no alarm.")


def _what_now(url: str, stay: bool, sign_in: str) -> str:
    if stay:
        return f"The town goes on until Ctrl-C: see {url}earthquakes\n{sign_in}"
    return "To keep the dashboard open, add --stay."


def _has_a_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))


def _say(words: str) -> None:
    click.echo(words, err=True)
