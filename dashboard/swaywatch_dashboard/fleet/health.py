"""Each computer's version, disk, clock and sensors, from its `health` and its latest state."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import msgspec

from swaywatch.protocol.health import HEALTH_INTERVAL_S, DiskSpace, HealthMessage
from swaywatch_dashboard.config import IDENTIFIER
from swaywatch_dashboard.dates import bounded
from swaywatch_dashboard.fleet.contact import FleetMoment, absence
from swaywatch_dashboard.fleet.decoding import Unreadable
from swaywatch_dashboard.fleet.tracker import NodeTracker

MAX_PAYLOAD_BYTES = 16 * 1024
MAX_SITES = 20_000
MAX_COMPUTERS_A_SITE = 256
SILENT_AFTER_S = 2.5 * HEALTH_INTERVAL_S
# The only release whose messages have no `version`.
FIRST_RELEASE = "0.1.0"
# deploy/prometheus/alerts.yaml has the same limits.
LOW_DISK_BYTES = 500_000_000
WRONG_CLOCK_S = 30.0

Concern = Literal["silent", "sensor", "disk", "clock", "problem"]

_decode = msgspec.json.Decoder(HealthMessage).decode


class HeardHealth(NamedTuple):
    """A retained message cannot tell by how much its sender's clock is ahead."""

    message: HealthMessage
    at_s: float
    ahead_s: float | None


class Computer(NamedTuple):
    """A node or a forwarder. None is what it has not said, as 0.1.0 sends no `health`."""

    site: str
    node: str
    role: Literal["node", "forwarder"]
    up: bool | None = None
    heard_s: float | None = None
    version: str | None = None
    started_s: float | None = None
    disk: DiskSpace | None = None
    clock_ok: bool | None = None
    ahead_s: float | None = None
    faults: tuple[str, ...] | None = None
    problems: tuple[str, ...] = ()

    @property
    def concerns(self) -> list[Concern]:
        """The gravest first."""
        disk = self.disk
        found: dict[Concern, object] = {
            "silent": not self.up,
            "sensor": self.faults,
            "disk": disk and (disk.free_bytes < LOW_DISK_BYTES or not disk.writable),
            "clock": self.clock_ok is False or abs(self.ahead_s or 0.0) > WRONG_CLOCK_S,
            "problem": self.problems,
        }
        return [concern for concern, holds in found.items() if holds]


class FleetHealth:
    """Nothing is stored, as the broker retains each message. The fleet's lock guards every use."""

    def __init__(self) -> None:
        self.sites: dict[str, dict[str, HeardHealth]] = {}

    def take(self, site: str, node: str, payload: bytes, retained: bool, now_s: float) -> None:
        message = _read(site, node, payload)
        known = self.sites.get(site, {})
        is_full = len(known) >= MAX_COMPUTERS_A_SITE if known else len(self.sites) >= MAX_SITES
        if node not in known and is_full:
            raise Unreadable("the dashboard already follows as many computers as it can")
        sent_s = bounded(message.time).timestamp()
        if not retained:
            known[node] = HeardHealth(message, now_s, sent_s - now_s)
        elif node not in known or known[node].message != message:
            known[node] = HeardHealth(message, min(sent_s, now_s), None)
        self.sites[site] = known

    def computers(
        self, site: str, trackers: Mapping[str, NodeTracker], moment: FleetMoment
    ) -> Iterator[Computer]:
        """A forwarder that has fallen silent is listed for as long as a node would read it."""
        heard = self.sites.get(site, {})
        forwarders = {
            node
            for node, each in heard.items()
            if each.message.role == "forwarder" and _is_fresh(each, moment)
        }
        nodes = [t for t in trackers.values() if not (t.retired or t.node in forwarders)]
        for tracker in nodes:
            if own := heard.get(tracker.node):
                forwarders.update(own.message.forwarders)
        nodes = [tracker for tracker in nodes if tracker.node not in forwarders]
        for tracker in nodes:
            yield _node(tracker, heard.get(tracker.node), moment)
        for node in forwarders:
            yield _forwarder(site, node, heard.get(node), nodes, moment)


def _read(site: str, node: str, payload: bytes) -> HealthMessage:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Unreadable(f"larger than {MAX_PAYLOAD_BYTES // 1024} kB")
    try:
        message = _decode(payload)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Unreadable("not a message of type `health`") from None
    if (message.site, message.node) != (site, node):
        raise Unreadable("names another site or node than its topic")
    if not all(map(IDENTIFIER.fullmatch, (site, node, *message.forwarders))):
        raise Unreadable("a site or node is named with other than A-Z, a-z, 0-9, _ and -")
    return message


def _is_fresh(heard: HeardHealth, moment: FleetMoment) -> bool:
    return moment.connected and moment.now_s - heard.at_s < SILENT_AFTER_S


def _node(tracker: NodeTracker, heard: HeardHealth | None, moment: FleetMoment) -> Computer:
    up, report = absence(tracker, moment) is None, tracker.report
    # A silent node's last health may say why. One that goes on without any has been rolled back.
    if heard and up and not _is_fresh(heard, moment):
        heard = None
    health = heard.message if heard else None
    if report and not (health and bounded(health.time) > report.time):
        version: str | None = report.version or FIRST_RELEASE
    else:
        version = health.version if health else None
    clocks = [each.clock_ok for each in (report, health) if each]
    return Computer(
        tracker.site,
        tracker.node,
        "node",
        up,
        tracker.heard_s,
        version,
        heard.at_s - heard.message.uptime_s if heard else None,
        health.disk if health else None,
        all(clocks) if clocks else None,
        heard.ahead_s if heard else None,
        tuple(f"{one.channel}: {one.fault}" for one in report.quality.faults) if report else None,
        report.problems if report else (),
    )


def _forwarder(
    site: str, node: str, heard: HeardHealth | None, nodes: list[NodeTracker], moment: FleetMoment
) -> Computer:
    """It knows when a sensor cannot be read. Only the node that judges knows bad samples."""
    if heard is None:
        return Computer(site, node, "forwarder")
    health = heard.message
    own = {channel for sensor in health.sensors for channel in sensor.channels}
    judged = [fault for each in nodes if each.report for fault in each.report.quality.faults]
    failed = [sensor for sensor in health.sensors if sensor.failure]
    faults = {channel: "unreadable" for sensor in failed for channel in sensor.channels}
    faults = {one.channel: str(one.fault) for one in judged if one.channel in own} | faults
    return Computer(
        site,
        node,
        "forwarder",
        _is_fresh(heard, moment),
        heard.at_s,
        health.version,
        heard.at_s - health.uptime_s,
        health.disk,
        health.clock_ok,
        heard.ahead_s,
        tuple(f"{channel}: {fault}" for channel, fault in faults.items()),
        tuple(sensor.failure for sensor in failed if sensor.failure),
    )
