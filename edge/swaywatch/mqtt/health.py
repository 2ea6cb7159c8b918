"""Reports this computer's version, disk, clock and sensors, on a connection that is open anyway."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from swaywatch.acquisition.clock import Host
from swaywatch.broker.link import Link
from swaywatch.config import Config, source_type
from swaywatch.protocol.health import HEALTH_INTERVAL_S, DiskSpace, HealthMessage, SourceHealth
from swaywatch.release import VERSION
from swaywatch.signals import utc

LOOK_EVERY_S = 5.0

Sensors = Callable[[], tuple[SourceHealth, ...]]


class HealthReporter:
    """A forwarder gives its `sensors`. A broker may refuse the topic, and nothing else suffers."""

    def __init__(self, config: Config, link: Link, sensors: Sensors | None = None) -> None:
        self._config, self._link, self._sensors, self._host = config, link, sensors, Host()
        self._started_s = time.monotonic()
        self._connections, self._look_s, self._due_s = 0, 0.0, 0.0
        self._said: object = None

    def turn(self) -> None:
        """Publish on each new connection, when something fails or mends, and now and then."""
        link, now_s = self._link, time.monotonic()
        if link.connections != self._connections:
            self._connections, self._said = link.connections, None
            self._look_s = now_s + LOOK_EVERY_S
        # Alerts go first, as some brokers hang up on a topic that they forbid.
        is_first = self._said is None and not link.unanswered
        if not (link.room and (is_first or now_s >= self._look_s)):
            return
        self._look_s = now_s + LOOK_EVERY_S
        health = self.measure()
        writable = health.disk and health.disk.writable
        news = (health.clock_ok, writable, health.sensors)
        if news != self._said or now_s >= self._due_s:
            self._said, self._due_s = news, now_s + HEALTH_INTERVAL_S
            payload = msgspec.json.encode(health)
            link.publish(self._config.topic("health"), payload, None, retain=True, optional=True)

    def measure(self) -> HealthMessage:
        config = self._config
        lists = [each.get("nodes") or () for each in config.sources if source_type(each) == "mqtt"]
        return HealthMessage(
            site=config.site,
            node=config.node,
            time=utc(round(self._host.wall())),
            clock_ok=self._host.synchronised(),
            version=VERSION,
            role="forwarder" if self._sensors else "node",
            uptime_s=round(time.monotonic() - self._started_s),
            disk=disk_space(config.state_dir),
            sensors=self._sensors() if self._sensors else (),
            forwarders=tuple(str(name) for names in lists for name in names),
        )


def disk_space(folder: Path) -> DiskSpace | None:
    """A forwarder makes its folder only once it has something to keep."""
    for path in (folder, *folder.parents):
        with suppress(OSError):
            disk = os.statvfs(path)
            free, size = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
            return DiskSpace(free, size, os.access(path, os.W_OK))
    return None
