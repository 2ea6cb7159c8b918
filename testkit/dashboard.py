"""A running dashboard, in this process or as the command, and a browser to look at it."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from swaywatch_dashboard.config import DashboardConfig, WebConfig
from swaywatch_dashboard.service import Dashboard
from testkit.broker import wait_for
from testkit.fleet import topic
from testkit.needs import program


@contextmanager
def running(broker, folder, protocol="5", login=None, **settings):
    settings = DashboardConfig(
        **{"state_dir": folder / "dashboard", "web": WebConfig(port=0)} | settings
    )
    with Dashboard(
        settings, broker.config(protocol=protocol, **login or {}), threading.Event()
    ) as dashboard:
        wait_for(lambda: dashboard.connected)
        yield dashboard
    assert not dashboard.failed


@contextmanager
def command(*arguments):
    """The process of a command that serves the dashboard, and the address that it printed."""
    words = [sys.executable, "-m", "swaywatch", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


def publish(broker, messages, leaf=None):
    """As a node would: QoS 1, and states retained."""
    with broker.subscribe("unused") as sender:
        for index, message in enumerate(messages):
            address = topic(message, leaf)
            sent = sender.client.publish(address, json.dumps(message), 1, address.endswith("state"))
            if index % 500 == 0:
                sent.wait_for_publish(60)
        wait_for(sent.is_published)
