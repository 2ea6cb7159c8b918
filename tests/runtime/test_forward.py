import os
import signal
import subprocess
import sys
import threading
import time

import msgspec
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from swaywatch.acquisition.clock import Host
from swaywatch.acquisition.readers import Arrival, Readers
from swaywatch.config import from_raw
from swaywatch.errors import SwaywatchError
from swaywatch.protocol.messages import StateMessage
from swaywatch.runtime import daemon
from swaywatch.runtime.forward import forward
from swaywatch.runtime.pipeline import Pipeline
from swaywatch.sources import raw
from swaywatch.sources.counting import Drops, Tally
from swaywatch.sources.forwarded import Forwarded
from swaywatch.sources.registry import open_sources
from swaywatch_sim.building import load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.events import Damaged
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from testkit.broker import Broker, wait_for
from testkit.sensing import HandClock, Live, channels, named, phase_at, play, running, sensed

FLOORS = (2, 3, 4, 6)
MINUTES = 60


def settings(broker, node, *sources, **more):
    mqtt = {"url": broker.url}
    return {"site": "tower", "node": node, "sources": list(sources), "mqtt": mqtt} | more


def floor_entries(floor):
    column = FLOORS.index(floor)
    return [
        {
            "name": f"{axis.upper()}{floor}",
            "input": column + 4 * n,
            "floor": floor,
            "direction": axis,
        }
        for n, axis in enumerate("xy")
    ]


def test_four_forwarders_and_a_judge_reach_the_verdict_of_one_node(tmp_path):
    damage = Damaged(at_minute=25, scenario="D7")
    stream = Stream(Structure(load_building("g5")), Field(), 1, 50, [damage], start_s=12 * 3600)
    samples = np.concatenate([stream.window().samples for _ in range(MINUTES)])
    np.save(tmp_path / "building.npy", samples)
    file = {"type": "file", "path": "building.npy", "rate_hz": 50, "unit": "m/s^2"}
    learning = {"baseline": {"minutes": 15}}
    every = [entry for floor in FLOORS for entry in floor_entries(floor)]
    receiver = {"type": "mqtt", "nodes": [f"floor-{floor}" for floor in FLOORS]}

    with Broker(tmp_path, extra="log_type subscribe") as broker:
        alone = from_raw(
            settings(broker, "a", file | {"channels": every}, **learning), tmp_path / "a"
        )
        batches = Pipeline(alone, None, {}).follow(open_sources(alone), threading.Event())
        expected = [m for batch in batches for m in batch if isinstance(m, StateMessage)]

        judge = from_raw(settings(broker, "judge", receiver, **learning), tmp_path / "judge.yaml")
        with broker.subscribe("swaywatch/tower/judge/#") as subscriber, running(daemon.run, judge):
            wait_for(lambda: "floor-6/raw" in broker.log)
            forwarders = []
            for floor in FLOORS:
                own = settings(broker, f"floor-{floor}", file | {"channels": floor_entries(floor)})
                (tmp_path / f"{floor}.yaml").write_text(yaml.safe_dump(own))
                command = [sys.executable, "-m", "swaywatch", "forward", "-c", f"{floor}.yaml"]
                forwarders.append(subprocess.Popen(command, cwd=tmp_path))
            assert [process.wait(120) for process in forwarders] == [0] * 4
            wait_for(
                lambda: len({m["seq"] for m in subscriber.json("state", "history")}) >= MINUTES
            )
            states = {m["seq"]: m for m in subscriber.json("state", "history")}
            wait_for(lambda: subscriber.json("alert"))

    compared = "time", "state", "reason", "score", "modes", "quality"
    for seq, message in zip(sorted(states), expected, strict=False):
        one = msgspec.json.decode(msgspec.json.encode(message))
        assert [states[seq][key] for key in compared] == [one[key] for key in compared]
    assert {"learning", "normal"} < {message.state for message in expected}
    assert expected[-1].state == "alarm"


class Counting(Live):
    """Eight channels at 250 Hz, in real time, whose samples count themselves."""

    def __init__(self):
        super().__init__(channels(*"abcdefgh"), 250.0)
        self.count = 0

    def blocks(self, stop, resume_s=None):
        tally = Tally(self.channels, self.rate_hz)
        while not stop.wait(0.02):
            yield tally.block(np.tile(self.count + np.arange(5.0)[:, None], 8))
            self.count += 5


def test_live_samples_all_arrive_after_the_broker_stalls(tmp_path):
    with Broker(tmp_path, extra="log_type subscribe") as broker:
        judge = settings(broker, "judge", {"type": "mqtt", "nodes": ["roof"]})
        (source,) = open_sources(from_raw(judge, tmp_path / "judge.yaml"))
        readers, sensor = Readers([source], Host()), Counting()
        wait_for(lambda: "roof/raw" in broker.log)
        assert [channel.name for channel in source.channels] == ["roof/*"]
        assert "Nothing has come from roof" in source.problems[0]
        config = from_raw(settings(broker, "roof", {"type": "own"}), tmp_path / "roof.yaml")
        with running(forward, config, [sensor]):
            arrivals = [wait_for(lambda: readers.get(0))]
            os.kill(broker._process.pid, signal.SIGSTOP)
            stalled = sensor.count
            wait_for(lambda: sensor.count > stalled + 300)
            resumed_s = time.monotonic()
            os.kill(broker._process.pid, signal.SIGCONT)
            while 5 * len(arrivals) < stalled + 400:
                arrivals.append(wait_for(lambda: readers.get(0.1)))
        readers.close()
    counts = np.concatenate([arrival.block.samples for arrival in arrivals])[:, 7]
    assert np.array_equal(counts, np.arange(len(counts)))
    assert (source.channels[0].name, source.problems) == ("roof/a", ())
    # What was held back keeps the time at which it was read.
    assert any(a.seen_s < resumed_s - 0.5 and a.arrived_s > resumed_s for a in arrivals)


def test_forwarder_is_online_until_it_is_killed(tmp_path):
    with Broker(tmp_path) as broker, broker.subscribe("swaywatch/tower/roof/status") as heard:
        own = settings(broker, "roof", {"type": "sim", "building": "school", "rate_hz": 100})
        (tmp_path / "roof.yaml").write_text(yaml.safe_dump(own))
        command = [sys.executable, "-m", "swaywatch", "forward", "-c", "roof.yaml"]
        with subprocess.Popen(command, cwd=tmp_path) as process:
            try:
                wait_for(lambda: heard.texts("status") == ["online"])
                broker.publish("swaywatch/tower/roof/status", "offline")  # an earlier run's will
                wait_for(lambda: heard.texts("status") == ["online", "offline", "online"])
            finally:
                process.kill()
        wait_for(lambda: heard.texts("status")[3:] == ["offline"])


def test_a_broker_that_refuses_a_recording_is_an_error(tmp_path):
    with Broker(tmp_path, acl="topic read #") as broker:
        sim = {"type": "sim", "building": "g5", "speed": 0, "minutes": 1}
        config = from_raw(settings(broker, "roof", sim), tmp_path / "roof.yaml")
        with pytest.raises(SwaywatchError, match="refuses swaywatch/tower/roof/raw"):
            forward(config, open_sources(config), threading.Event())


def message(block, seq, seen_s=0.0, session=1, recorded=False):
    described = tuple(raw.Described(c.name, c.kind, c.floor, c.direction) for c in block.channels)
    sensors, columns = (raw.Sensor(block.rate_hz, described),), tuple(range(len(described)))
    times = float(block.start_s), block.rate_hz, float(seen_s), float(seen_s), 0.0
    data = block.samples.astype(raw.SAMPLE).tobytes()
    return raw.encode(
        raw.Raw(session, seq, sensors, 0, columns, *times, False, recorded, False, data)
    )


def received(*nodes):
    drops = Drops("dropped", "")
    content = Forwarded("s", nodes, drops)
    content.live = True
    return content, drops


def test_forwarders_whose_clocks_differ_are_aligned_and_a_missing_one_is_named():
    content, _ = received("one", "two", "three")
    rng, arrivals = np.random.default_rng(0), []
    for index, (node, clock_s, crystal) in enumerate([("one", 77.0, 5e-5), ("two", -900.0, -5e-5)]):
        arrived_s = 0.0
        sensor = sensed(Live(channels(node), 100.0), index, 130, lambda _, n=index: 1 + n / 50)
        for seq, local in enumerate(sensor):
            payload = message(local.block, seq, clock_s + local.arrived_s * (1 + crystal))
            arrived_s = max(arrived_s, local.arrived_s + 0.001 + rng.exponential(0.02))
            block = content.block(f"swaywatch/s/{node}/raw", payload, arrived_s)
            arrivals.append(Arrival(0, 1, block, arrived_s))
    windows = play([content], arrivals)
    assert [named(window) for window in windows] == [{("three/*", "gap")}] * 2
    turn = np.exp(1j * (phase_at(windows[1], 0) - phase_at(windows[1], 1)))
    assert abs(np.angle(turn)) / (2 * np.pi * 2.0) < 0.002


def test_a_recording_that_comes_after_silent_minutes_follows_them_in_time():
    content, _ = received("one")
    tally, clock = Tally(channels("a"), 50.0), HandClock()
    tally._first_s = 0.0
    arrivals = []
    for seq in range(3):
        block = tally.block(np.random.default_rng(seq).normal(0, 1e-3, (3000, 1)))
        payload = message(block, seq, recorded=True)
        arrivals.append(Arrival(0, 1, content.block("swaywatch/s/one/raw", payload, 0), 1100.0))
    windows = play([content], arrivals, clock, until_s=1210)
    assert [bool(window.faults) for window in windows] == [True, False, False, False, True]
    assert np.diff([window.end_s for window in windows]) == pytest.approx(60)


def test_a_message_lost_on_the_way_is_filled_in_and_a_sensors_lost_count_is_not():
    for skips_seq, faults in ((True, set()), (False, {("a", "gap")})):
        (content, _), arrivals = received("one"), []
        for n, sent in enumerate(sensed(Live(channels("a"), 100.0), 0, 65)):
            payload = message(sent.block, n if skips_seq else len(arrivals), sent.arrived_s)
            if n != 100:
                block = content.block("swaywatch/s/one/raw", payload, sent.arrived_s)
                arrivals.append(Arrival(0, 1, block, sent.arrived_s))
        assert [named(window) for window in play([content], arrivals)] == [faults]


BLOCK = Tally(channels("a", "b"), 100.0).block(np.ones((25, 2)))
SOUND = message(BLOCK, 5)


def test_malformed_repeated_and_newer_blocks_are_counted_and_dropped():
    content, drops = received("one")
    newer = SOUND[:3] + b"\x02" + SOUND[4:]
    payloads = (
        SOUND,
        b"",
        SOUND[:-1],
        b"{}",
        newer,
        SOUND,
        message(BLOCK, 4),
        message(BLOCK, 0, 0, 2),
    )
    blocks = [content.block("swaywatch/s/one/raw", payload, 0.0) for payload in payloads]
    assert [block is not None for block in blocks] == [True, *[False] * 6, True]
    assert drops.counts == {"malformed": 3, "from a newer swaywatch": 1, "late or repeated": 2}
    assert len(SOUND) < BLOCK.samples.size * 4 + 120


@given(st.integers(0, len(SOUND) - 1), st.binary(min_size=1, max_size=4))
def test_a_corrupted_block_never_stops_the_node(at, junk):
    content, _ = received("one")
    payload = SOUND[:at] + junk + SOUND[at + len(junk) :]
    if block := content.block("swaywatch/s/one/raw", payload, 1001.0):
        windows = play([content], [Arrival(0, 1, block, 1001.0)], until_s=1120)
        assert all(window.faults for window in windows)


def test_a_forwarded_channel_named_like_a_local_one_is_a_gap_and_never_mixed_in():
    local, remote = Live(channels("a"), 100.0), Live(channels("a"), 100.0)
    windows = play([local, remote], [*sensed(local, 0, 65), *sensed(remote, 1, 65)])
    assert [(window.samples.shape, named(window)) for window in windows] == [
        ((6000, 1), {("a", "gap")})
    ]


def test_two_nodes_with_one_channel_name_are_both_left_out():
    content, _ = received("one", "two")
    for node in ("one", "two"):
        content.block(f"swaywatch/s/{node}/raw", SOUND, 0.0)
    assert [channel.name for channel in content.channels] == ["one/*", "two/*"]
    assert "its own `name`" in content.problems[0]
