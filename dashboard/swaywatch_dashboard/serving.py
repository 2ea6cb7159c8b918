"""Runs the dashboard, and beside it does its part of each backup and restore."""

import functools
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from swaywatch.broker.link import Link, LinkError
from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.locks import locked
from swaywatch.systemd import Notifier
from swaywatch_dashboard.backup import jobs, merging
from swaywatch_dashboard.config import DashboardConfig, default_state_dir
from swaywatch_dashboard.service import Dashboard
from swaywatch_dashboard.subscriber import SESSIONS

LOOK_EVERY_S = 0.2


def serve(
    config: DashboardConfig,
    mqtt: MqttConfig,
    stop: threading.Event,
    opened: Callable[[Dashboard], None],
) -> bool:
    """Until `stop`, or False if a part has failed.

    For a restore the dashboard closes and opens again. The broker keeps the alerts meanwhile.
    """
    folder = config.state_dir or default_state_dir(mqtt)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with locked(folder) as is_alone:
        if not is_alone:
            raise InputError(
                f"{folder} is in use by another dashboard, or by a backup or a restore. Stop that, "
                "or give another --state-dir."
            )
        while not stop.is_set():
            if (folder / jobs.RESTORING).exists():
                jobs.finish_restore(folder)
            halt = threading.Event()
            with Dashboard(config, mqtt, halt) as running:
                opened(running)
                while not (stop.wait(LOOK_EVERY_S) or halt.is_set()):
                    if (folder / jobs.RESTORING).exists():
                        break
                    _attend(running, mqtt, folder)
                if stop.is_set():
                    Notifier().stopping()
            if running.failed:
                return False
            web = structs.replace(config.web, port=urlsplit(running.url).port)
            config = structs.replace(config, web=web)
    return True


def _attend(running: Dashboard, mqtt: MqttConfig, folder: Path) -> None:
    fleet, abandoned = running.fleet, folder / merging.ABANDONED
    if (folder / jobs.ASKED).exists():
        jobs.copy_history(folder, functools.partial(fleet.store.copy, lock=fleet.lock))
    if abandoned.exists() and running.connected:
        # The broker would fill their queues for a month. A clean start ends a session.
        with suppress(LinkError, OSError):
            if (identity := abandoned.read_text()) != fleet.store.identity:
                for name in SESSIONS.values():
                    link = Link(mqtt, f"swaywatch-{identity}-{name}", fall_back=True)
                    with closing(link):
                        link.open()
            abandoned.unlink()
