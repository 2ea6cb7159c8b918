"""The running dashboard: subscriber, notifications, housekeeping and web server."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Self

import uvicorn

from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.systemd import Notifier
from swaywatch_dashboard.config import DashboardConfig, WebConfig, default_state_dir
from swaywatch_dashboard.files.collector import Collector
from swaywatch_dashboard.files.recovered import recover_event
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.links import LEAVES
from swaywatch_dashboard.fleet.store import FleetStore
from swaywatch_dashboard.notify.sender import Sender
from swaywatch_dashboard.notify.watchdog import Watchdog
from swaywatch_dashboard.people.dispatch import Dispatcher
from swaywatch_dashboard.subscriber import Subscriber
from swaywatch_dashboard.web.access import read_password
from swaywatch_dashboard.web.app import build_app
from swaywatch_dashboard.wording import count

log = logging.getLogger("swaywatch.dashboard")

TICK_S = 0.5
NODES_THINNED_A_TICK = 5
MAX_CONNECTIONS = 1000


class Dashboard:
    """Runs while its `with` block does. If a part fails, `stop` is set and `failed` is true."""

    def __init__(self, config: DashboardConfig, mqtt: MqttConfig, stop: threading.Event) -> None:
        self._config, self._mqtt, self._stop = config, mqtt, stop
        self.failed = False

    def __enter__(self) -> Self:
        web = self._config.web
        folder = self._config.state_dir or default_state_dir(self._mqtt)
        password = read_password(web, folder)
        with ExitStack() as stack:
            listener = stack.enter_context(_listen(web))
            store = FleetStore(folder)
            stack.callback(store.close)
            self.fleet = Fleet(self._config, store)
            stack.callback(self.fleet.people.store.close)
            feeds = [Subscriber(self.fleet, feed, self._mqtt, self._stop) for feed in LEAVES]
            server = _server(self.fleet, web, password)
            sender = Sender(self.fleet)
            stack.callback(sender.close)

            self._start(stack, _collector(self.fleet, feeds, self._mqtt, self._stop).run)
            for feed in feeds:
                self._start(stack, feed.run)
            self._start(stack, lambda: Dispatcher(self.fleet).run(self._mqtt, self._stop))
            self._start(stack, lambda: self._maintain(sender))
            self._start(stack, lambda: server.run([listener]))
            stack.callback(setattr, server, "should_exit", True)
            stack.callback(self._stop.set)

            host = f"[{web.host}]" if ":" in web.host else web.host
            scheme = "https" if web.cert_file else "http"
            self.url = f"{scheme}://{host}:{listener.getsockname()[1]}/"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def connected(self) -> bool:
        return self.fleet.links.problem is None

    def _start(self, stack: ExitStack, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception:
                # Pages that outlive their subscriber would look calm. End, and be restarted.
                log.exception("The dashboard has failed.")
                self.failed = True
                self._stop.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        stack.callback(thread.join)

    def _maintain(self, sender: Sender) -> None:
        fleet, watchdog, systemd, turn = self.fleet, Watchdog(self.fleet), Notifier(), 0
        systemd.ready()
        while not self._stop.wait(TICK_S):
            sender.dispatch(outage_spreading=watchdog.check())
            for _ in range(min(NODES_THINNED_A_TICK, len(fleet.trackers))):
                turn = (turn + 1) % len(fleet.trackers)
                fleet.thin(fleet.trackers[turn])
            following = f"Following {count(len(fleet.trackers), 'node')}."
            systemd.status(fleet.links.problem or fleet.store.problem or following)
            systemd.alive()


def _collector(
    fleet: Fleet, feeds: list[Subscriber], mqtt: MqttConfig, stop: threading.Event
) -> Collector:
    def follows(site: str, node: str) -> bool:
        """A forwarder sends no states, and is known by its health alone."""
        return any(node in known.get(site, ()) for known in (fleet.sites, fleet.health.sites))

    alerts = dict(zip(LEAVES, feeds, strict=True))["alerts"]
    return Collector(
        fleet.files,
        mqtt,
        stop,
        follows=follows,
        busy=lambda: alerts.busy,
        arrived=partial(recover_event, fleet),
    )


def _listen(web: WebConfig) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
        listener = socket.create_server((web.host, web.port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {web.host}, port {web.port}: {error}. Give another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _server(fleet: Fleet, web: WebConfig, password: bytes | None) -> uvicorn.Server:
    options = uvicorn.Config(
        build_app(fleet, password),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
        ssl_certfile=web.cert_file,
        ssl_keyfile=web.key_file,
    )
    try:
        options.load()
    except OSError:
        raise InputError(
            f"{web.cert_file}, {web.key_file}: `web.cert_file` and `web.key_file` must be a "
            "readable, matching PEM pair."
        ) from None
    return uvicorn.Server(options)
