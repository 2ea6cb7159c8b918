from dataclasses import replace
from threading import Event

import pytest

from swaywatch.acquisition.clock import Host
from swaywatch.acquisition.readers import Readers
from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.io.channels import ChannelEntry
from swaywatch.sources.base import SensorError
from swaywatch.sources.counting import Drops
from swaywatch.sources.mqtt import MqttSource
from swaywatch.sources.onewire import OneWireSource
from swaywatch.sources.readings import Readings
from testkit.broker import Broker, wait_for
from testkit.sensing import CONTEXT

SCRATCHPAD = "5e ff 4b 46 7f ff 02 10 b6"


def thermometer(root, value=-10125, scratchpad=SCRATCHPAD, crc="YES", name="28-0316a279e4ff"):
    (root / name).mkdir(exist_ok=True)
    text = f"{scratchpad} : crc={scratchpad[-2:]} {crc}\n{scratchpad} t={value}\n"
    (root / name / "w1_slave").write_text(text)


def first_reading(root, **options):
    source = OneWireSource({"sysfs_dir": str(root)} | options, CONTEXT)
    return next(source.blocks(Event())).samples.item()


def test_a_one_wire_thermometer_is_found_and_read_below_freezing(tmp_path):
    with pytest.raises(SensorError, match="dtoverlay=w1-gpio"):
        first_reading(tmp_path)
    (tmp_path / "w1_bus_master1").mkdir()
    thermometer(tmp_path)
    assert first_reading(tmp_path) == -10.125
    thermometer(tmp_path, 21500, name="28-00000aaaaaaa")
    with pytest.raises(SensorError, match="Set `device` to one of 28-00000aaaaaaa, 28-0316"):
        first_reading(tmp_path)
    assert first_reading(tmp_path, device="28-00000AAAAAAA") == 21.5


@pytest.mark.parametrize(
    "spoiled", [{"crc": "NO"}, {"value": 85000}, {"value": 0, "scratchpad": " ".join(["00"] * 9)}]
)
def test_a_bad_checksum_a_reset_or_a_shorted_wire_is_no_temperature(tmp_path, spoiled):
    thermometer(tmp_path, **spoiled)
    with pytest.raises(SensorError, match="no valid reading"):
        first_reading(tmp_path)


@pytest.mark.parametrize(
    ("field", "payload", "celsius"),
    [
        (None, b"21.5", 21.5),
        (None, b" +021.50\r\n", 21.5),
        (None, b'"-3"', -3),
        (None, b'{"temperature": 4, "battery": 99}', 4),
        ("DS18B20.Temperature", b'{"DS18B20": {"Temperature": 7.25}}', 7.25),
        (None, b"21,5", 21.5),
        (None, "20.5 ℃".encode(), 20.5),
        (None, "−4°F".encode(), -20),
        ("a.Temperature", b'{"a": {"Temperature": 68.0}, "TempUnit": "F"}', 20),
        ("a.Temperature", b'{"a": {"Temperature": 85.0}, "TempUnit": "C"}', None),
        ("a.Temperature", b'{"a": {"Temperature": 185.0}, "TempUnit": "F"}', None),
        ("temperature_F", b'{"temperature_F": 50}', 10),
        ("roof", b'{"roof": 50, "unit": "kitchen"}', 50),
        ("list.1", b'{"list": [1, 2]}', 2),
        *((None, junk, None) for junk in (b"", b"unavailable", b"nan", b"true", b"1e999", b"\xff")),
        *(
            (None, junk, None)
            for junk in (b"68", b"85.0 C", b"3 V", b'{"temp": 1}', b"[" * 60_000, b"1" * 70_000)
        ),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_topics_message_is_a_reading_or_is_counted(field, payload, celsius):
    drops = Drops("dropped", "")
    entries = [ChannelEntry("temperature", field)]
    block = Readings(entries, 60, "here", drops).block(payload, retained=False)
    assert (block and block.samples.item()) == pytest.approx(celsius)
    assert drops.counts.total() == (celsius is None)


def test_a_unit_that_both_the_channel_and_the_message_state_is_applied_once():
    readings = Readings([ChannelEntry("t", unit="degF")], 60, "here", Drops("", ""))
    payloads = b"68", b'{"t": 68, "TempUnit": "F"}', b'{"t": 20, "TempUnit": "C"}'
    assert [readings.block(one, False).samples.item() for one in payloads] == pytest.approx(
        [20] * 3
    )


def test_strain_and_temperature_come_from_a_topic_but_old_strain_does_not(tmp_path):
    entries = [
        {"name": "wall", "input": "ch1", "kind": "strain", "unit": "microstrain"},
        {"name": "air", "input": "t", "unit": "degF"},
    ]
    with Broker(tmp_path) as broker:
        broker.publish("logger/1", b'{"ch1": 1, "t": 32}', retain=True)
        context = replace(CONTEXT, mqtt=broker.config())
        readers = Readers([MqttSource({"topic": "logger/1", "channels": entries}, context)], Host())
        old = wait_for(lambda: readers.get(0)).block
        broker.publish("logger/1", b'{"ch1": -120, "t": 50}')
        new = wait_for(lambda: readers.get(0)).block
        readers.close()
    assert ([channel.name for channel in old.channels], old.samples[0]) == (
        ["air"],
        pytest.approx([0]),
    )
    assert new.samples[0] == pytest.approx([-120e-6, 10])


def test_a_topic_that_is_granted_but_not_delivered_is_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr("swaywatch.broker.subscription.PROOF_WITHIN_S", 0.1)
    with Broker(tmp_path, acl="topic write #") as broker:
        source = MqttSource({"topic": "logger/1"}, replace(CONTEXT, mqtt=broker.config()))
        readers = Readers([source], Host())
        (problem,) = wait_for(lambda: source.problems)
        readers.close()
    assert "logger/1" in problem


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `nodes`"),
        ({"topic": "rooms/+/temperature"}, "wildcard"),
        ({"nodes": ["#"]}, "node names"),
        ({"topic": "t", "channels": [{"name": "a", "kind": "acceleration"}]}, "`rate_hz`"),
        ({"topic": "t", "rate_hz": 100, "channels": [{"name": "a"}]}, "needs its `unit`"),
    ],
)
def test_an_mqtt_source_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        MqttSource(options, replace(CONTEXT, mqtt=MqttConfig("mqtt://127.0.0.1")))
