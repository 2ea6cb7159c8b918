"""A forwarder keeps its strong motion until the judging node has it."""

import math
import time

import msgspec
import numpy as np
import pytest

from swaywatch.acquisition.readers import Arrival
from swaywatch.config import from_raw
from swaywatch.runtime import daemon
from swaywatch.runtime.forward import forward
from swaywatch.runtime.keeper import Keeper
from swaywatch.signals import Channel
from swaywatch.sources import raw
from swaywatch.sources.base import RemoteBlock
from swaywatch.sources.kept import KeptMotion, SenderClock
from swaywatch.storage import spool
from swaywatch.storage.spool import Spool
from testkit.broker import wait_for
from testkit.sensing import HandClock, Live, running, sensed
from testkit.shipped_broker import ShippedBroker
from testkit.structures import earthquake

FINE_HZ = 400
SAMPLES, METRES = earthquake(4.0, start_s=40, seconds=200, rate_hz=FINE_HZ)


class Sensor(Live):
    def __init__(self, floor):
        super().__init__((Channel(f"X{floor}", floor=floor, direction="x"),), 100.0)
        self.floor = floor

    def blocks(self, stop, resume_s=None):
        stop.wait()
        yield from ()


class Link:
    """Stands in for the uplink."""

    backlog, listeners_met = 0, 1

    def __init__(self, sensor, listened_to):
        self.sent, self.receipts, self.listened_to = [], [], listened_to
        self._channel = sensor.channels[0]

    def described(self, index):
        one = self._channel
        return raw.Sensor(100.0, (raw.Described(one.name, one.kind, one.floor, one.direction),))

    def announce(self, sensor, kept):
        self.sent.append(kept)

    def take_receipts(self):
        receipts, self.receipts = self.receipts, []
        return receipts


def shaken(folder, floor, ended_s=None, speed=1.0, size=1.0, listened_to=False):
    """A keeper that has just been through an earthquake."""
    sensor, clock = Sensor(floor), HandClock()
    clock.now_s = began_s = (ended_s or time.monotonic()) - 180
    clock.wall_offset_s = time.time() - time.monotonic()
    link = Link(sensor, listened_to)
    keeper = Keeper([sensor], Spool(folder), link, clock)

    def motion(times_s):
        rows = (times_s - began_s) * FINE_HZ
        return size * np.interp(rows, np.arange(len(SAMPLES)), SAMPLES[:, floor])[:, None]

    for arrival in sensed(sensor, 0, 180, lambda _: speed, began_s, motion, late_s=0.002):
        clock.now_s = arrival.arrived_s
        keeper.turn(arrival)
    return keeper, link, clock


def test_an_earthquake_that_only_the_forwarders_saw_is_assessed_after_they_restart(tmp_path):
    nodes, ended_s = {"ground": (0, 1.007), "roof": (3, 0.992)}, time.monotonic()
    for node, (floor, speed) in nodes.items():
        shaken(tmp_path / node / "state" / "kept", floor, ended_s, speed)[0].close()
    (folder := tmp_path / "broker").mkdir()
    broker = ShippedBroker(folder)
    broker.add("s/judge", "--reads", "ground", "--reads", "roof")
    for account in ("s/ground", "s/roof", "reader"):
        broker.add(account)

    def config(node, source):
        settings = {"site": "s", "node": node, "sources": [source], "building": {"storeys": 3}}
        mqtt = broker.node_settings(f"s/{node}")
        return from_raw(settings | {"mqtt": mqtt}, tmp_path / node / "node.yaml")

    with (
        broker,
        broker.subscribe("swaywatch/+/+/event", **broker.login("reader")) as events,
        running(daemon.run, config("judge", {"type": "mqtt", "nodes": list(nodes)})),
    ):
        time.sleep(0.5)
        with (
            running(forward, config("ground", {"type": "own"}), [Sensor(0)]),
            running(forward, config("roof", {"type": "own"}), [Sensor(3)]),
        ):
            end = wait_for(lambda: [m for m in events.json("event") if m["drifts"]])[-1]
            wait_for(lambda: not list(tmp_path.glob("*/state/kept/*.segment")))
    true = abs(METRES[:, 3] - METRES[:, 0]).max() / 9
    assert end["drifts"][0]["ratio"] == pytest.approx(true, rel=0.1)
    assert (end["confirmed"], end["assessment"]["lower_bound"]) == (True, False)
    assert len({message["id"] for message in events.json("event")}) == 1


def test_a_backfill_is_kept_whole_without_waiting(tmp_path):
    sensor, clock, spooled = Sensor(3), HandClock(), Spool(tmp_path)
    keeper = Keeper([sensor], spooled, Link(sensor, listened_to=False), clock)
    for second in range(180):
        rows = SAMPLES[second * FINE_HZ : (second + 1) * FINE_HZ : 4, 3:]
        block = RemoteBlock(sensor.channels, second, 100.0, rows, seen_s=second + 1.0)
        keeper.turn(Arrival(0, 1, block, clock.now_s))
    kept = [spooled.get(entry)[0] for entry in spooled.in_order()]
    assert sum(len(segment.rows) for segment in kept) > 100 * 120


def test_with_no_receipt_it_repeats_ever_more_rarely_and_at_once_when_asked(tmp_path):
    keeper, link, clock = shaken(tmp_path, 3, listened_to=True)

    def sent_in(seconds):
        link.sent.clear()
        for _ in range(seconds // 5):
            clock.now_s += 5
            keeper._send(clock.now_s)
        return [segment.id for segment in link.sent]

    numbers = set(sent_in(3600))
    assert len(numbers) > 5
    assert 3 * len(numbers) <= len(sent_in(86400)) <= 6 * len(numbers)
    first = numbers.pop()
    link.receipts.append(raw.Receipt((first,), again=True))
    assert set(sent_in(30)) == numbers
    keeper.close()
    assert set(Spool(tmp_path).entries) == numbers


def test_the_strongest_record_outlasts_a_full_spool_and_a_damaged_file(tmp_path, monkeypatch):
    shaken(tmp_path, 3)[0].close()
    main = Spool(tmp_path).entries
    monkeypatch.setattr(spool, "LIMITS", (sum(one.size for one in main.values()) + 20_000, 1e9))
    (tmp_path / "torn.segment").write_bytes(b"\x83\xa7ver")
    shaken(tmp_path, 3, size=0.3)[0].close()
    assert len(main) < len(Spool(tmp_path).entries) <= len(main) + 4
    assert Spool(tmp_path).entries.keys() >= main.keys()


def test_a_disk_that_cannot_be_written_still_lets_the_motion_be_sent(tmp_path):
    (tmp_path / "kept").write_text("a file, not a folder")
    keeper, link, _ = shaken(tmp_path / "kept", 3, listened_to=True)
    keeper.close()
    largest = max(abs(segment.rows).max() for segment in link.sent)
    assert largest == pytest.approx(abs(SAMPLES[:, 3]).max(), rel=0.02)


def segment(steady_s, clock_ok):
    channel = raw.Described("X", "acceleration", 0, "x")
    return raw.Segment(1, 1, channel, 5000.0, steady_s, clock_ok, 100.0, bytes(8))


@pytest.mark.parametrize(
    ("heard_s", "steady_s", "clock_ok", "start_s", "trusted"),
    [
        ([0, 3600], 1800, False, 9000 + 1800.09, True),  # between two sightings of its clock
        ([1830, 1840], 1800, False, 9000 + 1800.09, True),
        ([3600, 3610], 1800, False, 9000 + 1800.18, False),  # its crystal has drifted since
        ([3600, 3610], 1800, True, 5000, True),
        ([10, 20], None, True, 5000, True),
        ([10, 20], None, False, 5000, False),
        ([10, 20], 5000, False, 9000 + 4000 - 1800, False),  # it claims to be from the future
    ],
)
def test_kept_motion_is_timed_by_the_better_clock(
    heard_s, steady_s, clock_ok, start_s, trusted, monkeypatch
):
    monkeypatch.setattr("swaywatch.steady.now", lambda: 4000.0)
    clock, kept = SenderClock(-math.inf), KeptMotion()
    for own_s in heard_s:
        clock.note(own_s, 5e-5 * own_s, own_s)
    kept.add("roof", segment(steady_s, clock_ok), clock)
    ((block, receipt),) = kept.take(9000, True)
    assert block.start_s == pytest.approx(start_s, abs=0.003)
    assert (block.timing_error_s < 0.03) == trusted
    assert kept.receipts() == {}
    receipt()
    assert kept.receipts() == {"roof": raw.Receipt((1,))}


def test_a_release_that_knows_no_kept_motion_reads_an_announcement_and_the_reverse():
    fields = [(one.name, one.type) for one in msgspec.structs.fields(raw.Raw)[:14]]
    earlier = msgspec.defstruct("Earlier", fields, array_like=True)
    sensors = (raw.Sensor(100.0, (segment(0, True).channel,)),)
    values = (1, 1, sensors, 0, (0,), 0.0, 100.0, 1.0, 1.0, 0.0, False, False, False, b"")
    payload = raw.encode(raw.Raw(*values, segment(0, True)))
    assert msgspec.msgpack.decode(payload[4:], type=earlier) == earlier(*values)
    assert raw.decode(b"SWR\1" + msgspec.msgpack.encode(earlier(*values))).kept is None
