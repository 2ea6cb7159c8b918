import json
import runpy
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import yaml

from swaywatch.acquisition.buffers import joins
from swaywatch.acquisition.clock import Host
from swaywatch.acquisition.readers import Arrival, Readers
from swaywatch.config import from_raw
from swaywatch.io.channels import ChannelEntry
from swaywatch.runtime import daemon
from swaywatch.sources.counting import Drops
from swaywatch.sources.json_blocks import JsonBlocks
from swaywatch.sources.registry import open_source
from testkit.broker import Broker, wait_for
from testkit.fake_adxl355 import FakeAdxl355
from testkit.needs import ROOT
from testkit.sensing import CONTEXT, FastTime, HandClock, Live, peak_hz, play, running, sensed


def receiver(unit="samples", *entries):
    drops = Drops("", "")
    entries = entries or [ChannelEntry("x", unit="m/s^2")]
    return JsonBlocks(entries, 100.0, ("n", unit), "here", drops), drops


def message(n, **fields):
    return json.dumps({"n": n, "x": [0.5] * 25} | fields).encode()


def test_the_manuals_microcontroller_reaches_the_manuals_source(tmp_path, monkeypatch):
    counts = np.arange(2000)[:, None] * [1, -1, 0] + [0, -1, 128_000]
    clock = HandClock()
    chip = FakeAdxl355(counts, clock.monotonic)
    examples = (ROOT / "docs/sources.md").read_text().split("```yaml")
    (entry,) = yaml.safe_load(next(one for one in examples if "sensors/" in one).split("```")[0])

    def write_readinto(data, answer):
        answer[:] = chip.transfer(data)

    def sleep(seconds):
        clock.now_s += seconds
        if clock.now_s > 1003:
            raise KeyboardInterrupt

    with Broker(tmp_path) as broker, broker.subscribe("unused") as sender:
        machine, umqtt = Mock(), Mock()
        machine.SPI().write_readinto = write_readinto
        umqtt.MQTTClient().publish = sender.client.publish
        monkeypatch.setitem(sys.modules, "machine", machine)
        monkeypatch.setitem(sys.modules, "umqtt.simple", umqtt)
        main = runpy.run_path(ROOT / "docs/examples/adxl355_blocks.py")["main"]
        main.__globals__["time"] = Mock(sleep=sleep)
        source = open_source(entry, replace(CONTEXT, mqtt=broker.config()))
        with closing(Readers([source], Host())) as readers:
            wait_for(lambda: broker.publish(entry["topic"], b"?") or source.problems)
            with suppress(KeyboardInterrupt):
                main()
            blocks = [wait_for(lambda: readers.get(0)).block for _ in range(11)]
    assert all(joins(*pair) for pair in pairwise(blocks))
    assert chip.frames / 3 == pytest.approx(blocks[0].rate_hz, rel=0.02)
    read = np.concatenate([block.samples for block in blocks])
    assert read == pytest.approx(counts[: len(read), :2] * 9.80665 / 128_000)


@pytest.mark.parametrize(
    ("unit", "step"), [("samples", 25), ("messages", 1), ("s", 0.25), ("ms", 250)]
)
def test_a_slow_sender_that_loses_and_repeats_messages_gives_a_true_window(unit, step):
    blocks, drops = receiver(unit)
    sensor, arrivals = Live(blocks.channels, 100.0), []
    for number, sent in enumerate(sensed(sensor, 0, 70, speed=lambda _: 0.97)):
        jitter = np.sin(number) / 5 if unit in ("s", "ms") else 0
        payload = message((number + jitter) * step, x=sent.block.samples[:, 0].tolist())
        for _ in range({50: 0, 51: 0, 90: 2}.get(number, 1)):
            if block := blocks.block(payload, sent.arrived_s):
                arrivals.append(Arrival(0, 1, block, sent.arrived_s))
    (window,) = play([sensor], arrivals)
    assert (window.faults, drops.counts.total()) == ((), 1)
    assert peak_hz(window) == pytest.approx(2.0, rel=5e-4)


@pytest.mark.parametrize(
    ("counts", "joined"), [((2**32 - 10, 15), True), ((7000, 0), False), ((0, 1e300), False)]
)
def test_a_counter_may_wrap_and_a_restart_breaks_the_run(counts, joined):
    blocks, _ = receiver()
    first, second = (blocks.block(message(count), 0.0) for count in counts)
    assert joins(first, second) == joined and second.start_s < first.start_s + 2


def test_rows_and_a_thermometer_share_a_message():
    entries = ChannelEntry("x", "rows.*.1", unit="mg"), ChannelEntry("t", kind="temperature")
    blocks, _ = receiver("samples", *entries)
    block = blocks.block(message(0, rows=[[0, 1000], [0, None]], t="50 F"), 0.0)
    assert block.samples == pytest.approx(np.array([[9.80665, 10], [np.nan, 10]]), nan_ok=True)


@pytest.mark.parametrize(
    "payload",
    [
        *(message(0, x=x) for x in (1.0, [], ["1"], [[1]], [True], [9807, 9810], [0] * 1001)),
        *(message(n) for n in (None, "0", [0], 10**400)),
        *(b"", b"\xff", b"[" * 60_000),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_message_that_is_no_block_is_counted(payload):
    blocks, drops = receiver()
    assert (blocks.block(payload, 0.0), drops.counts.total()) == (None, 1)


def test_a_crack_in_strain_from_a_topic_raises_an_alert(tmp_path, monkeypatch):
    clock, rng = FastTime(monkeypatch, speed=1200), np.random.default_rng(0)
    gauges = [{"name": f"S{n}", "input": f"ue.*.{n}", "unit": "microstrain"} for n in range(4)]
    source = {"type": "mqtt", "topic": "wall", "rate_hz": 1, "channels": gauges}
    settings = {"site": "s", "node": "n", "sources": [source], "baseline": {"minutes": 30}}
    with Broker(tmp_path) as broker, broker.subscribe() as heard:
        config = from_raw(settings | {"mqtt": {"url": broker.url}}, tmp_path / "node.yaml")
        with running(daemon.run, config):
            crack, count = np.zeros(4), 0
            while not heard.json("alert"):
                if any(state["state"] == "normal" for state in heard.json("state")[-1:]):
                    crack = np.array([-150.0, 120.0, 140.0, -160.0])
                rows = rng.normal(crack - 300, 2.0, (10, 4)).round(1).tolist()
                heard.client.publish("wall", message(count := count + 10, ue=rows))
                time.sleep(10 / clock.speed)
    alert = heard.json("alert")[0]
    assert (alert["state"], alert["cause"], crack.any()) == ("alarm", "change", True)
