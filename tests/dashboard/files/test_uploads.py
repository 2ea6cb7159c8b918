"""Records reach the dashboard by themselves, through outages and limits, and behind every alert."""

import os
import signal
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from swaywatch import config
from swaywatch.mqtt import uploader
from swaywatch.mqtt.uploader import Outgoing, Uploader
from swaywatch.protocol import files
from swaywatch.protocol.files import FileChunk, FileRequest, Offer, OfferedFile
from swaywatch_dashboard.files import collector, folder
from swaywatch_dashboard.files.collector import Collector
from swaywatch_dashboard.files.folder import FileFolder
from swaywatch_dashboard.files.recovered import recover_event
from swaywatch_dashboard.subscriber import Subscriber
from testkit import messages
from testkit.broker import Broker, wait_for
from testkit.fleet import health
from testkit.publishing import publishing
from testkit.shaking import T0
from testkit.shipped_broker import ShippedBroker
from testkit.strict_broker import StrictBroker
from testkit.uploads import hand_over, offered, saved_record

NODE, NAME = ("s", "n"), "20270102T081500Z.mseed"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    for name in ("LOOK_EVERY_S", "TURN_S", "FIRST_PAUSE_S"):
        monkeypatch.setattr(uploader, name, 0.05)
    monkeypatch.setattr(uploader, "MAX_PAUSE_S", 0.4)
    monkeypatch.setattr(collector, "CROSSING_S", 0.05)
    monkeypatch.setattr(collector, "IDLE_S", 0.05)


@pytest.fixture
def source(tmp_path):
    (tmp_path / NAME).write_bytes(os.urandom(300_000))
    return tmp_path / NAME


def sending(mqtt, path, clear=lambda: True):
    settings = config.from_raw({"site": "s", "node": "n", "sources": [{}]}, path)
    return Uploader(settings, mqtt, lambda _: [Outgoing(NAME, path, path.stat().st_size, 1)], clear)


@contextmanager
def collecting(mqtt, state_dir, busy=lambda: False):
    held, stop = FileFolder(state_dir, 1 << 30), threading.Event()
    thread = threading.Thread(target=Collector(held, mqtt, stop, lambda *_: True, busy).run)
    thread.start()
    try:
        yield held
    finally:
        stop.set()
        thread.join()


def arrives(held, source):
    path = held.path(NODE, NAME)
    wait_for(lambda: path.exists() and path.read_bytes() == source.read_bytes())


def part_bytes(held):
    return sum(path.stat().st_size for path in held.path(NODE).glob(".*.part"))


def heard(listener, kind):
    found = [files.decode(one.payload) for one in list(listener.received)]
    return [(message, data) for message, data in found if isinstance(message, kind)]


@pytest.mark.parametrize("broker_too", [False, True])
def test_an_upload_resumes_where_it_broke_off(broker, tmp_path, source, broker_too):
    mqtt, held = broker.config(), FileFolder(tmp_path, 1)
    node = sending(mqtt, source, lambda: not any(end > 50_000 for end in node._sent_to.values()))
    with broker.subscribe("swaywatch/s/n/upload") as listener, node:
        wait_for(lambda: heard(listener, Offer))  # the dashboard is started later
        with collecting(mqtt, tmp_path):
            wait_for(lambda: part_bytes(held) > 50_000)
    go, have = threading.Event(), part_bytes(held)
    with sending(mqtt, source, go.is_set), collecting(mqtt, tmp_path):
        if broker_too:
            broker.restart()
        with broker.subscribe("swaywatch/s/n/upload") as listener:
            go.set()
            arrives(held, source)
            assert wait_for(lambda: heard(listener, FileChunk))[0][0].start == have


def test_a_revised_record_replaces_the_first(broker, tmp_path, source):
    with sending(broker.config(), source), collecting(broker.config(), tmp_path) as held:
        arrives(held, source)
        source.write_bytes(os.urandom(310_000))
        arrives(held, source)
        wait_for(lambda: held.used_bytes == 310_000)


def test_no_byte_moves_while_either_side_has_an_alert_in_hand(broker, tmp_path, source):
    clear, busy = threading.Event(), threading.Event()
    busy.set()
    with (
        broker.subscribe() as listener,
        sending(broker.config(), source, clear.is_set),
        collecting(broker.config(), tmp_path, busy.is_set) as held,
    ):
        time.sleep(0.2)
        assert not listener.received
        clear.set()
        wait_for(lambda: len(heard(listener, Offer)) > 2)
        assert not heard(listener, FileRequest)
        busy.clear()
        arrives(held, source)


def test_the_link_is_clear_only_once_the_broker_has_every_alert(broker, tmp_path):
    with publishing(tmp_path / "node", broker.url) as (publisher, send):
        wait_for(publisher.is_clear)
        broker.signal(signal.SIGSTOP)
        send(messages.alert())
        assert not publisher.is_clear()
        broker.signal(signal.SIGCONT)
        wait_for(publisher.is_clear)


@pytest.mark.parametrize(
    ("extra", "protocol"),
    [
        ("max_packet_size 4000\nmax_qos 0\nretain_available false", "5"),
        ("message_size_limit 9000", "3.1.1"),  # neither announced nor reported
    ],
)
def test_a_broker_s_limits_are_kept_or_found(tmp_path, source, extra, protocol):
    source.write_bytes(os.urandom(60_000))
    with Broker(tmp_path, extra) as broker, StrictBroker(broker, 100, ReceiveMaximum=1) as strict:
        mqtt = (broker if protocol == "5" else strict).config(protocol=protocol)
        with sending(mqtt, source), collecting(mqtt, tmp_path) as held:
            arrives(held, source)
        assert not strict.violations


def test_a_broker_that_hangs_up_on_these_topics_costs_no_alert(broker, tmp_path, source):
    with (
        StrictBroker(broker, forbidden=("/upload", "/download")) as strict,
        broker.subscribe() as listener,
        publishing(tmp_path / "node", strict.url) as (publisher, send),
        sending(strict.config(), source, publisher.is_clear),
    ):
        wait_for(lambda: len(strict.violations) > 2)
        send(messages.alert())
        wait_for(lambda: listener.json("alert"))
        assert listener.texts("status") == ["online"] and not publisher.problems


def test_files_wait_for_the_access_list_to_be_upgraded(tmp_path, source, caplog):
    broker = ShippedBroker(tmp_path)
    broker.add("dashboard"), broker.add("s/n")
    broker.enrol_as_first_released()
    with broker:
        node, dashboard = (broker.config(**broker.login(name)) for name in ("s/n", "dashboard"))
        with sending(node, source) as sender, collecting(dashboard, tmp_path) as held:
            wait_for(lambda: caplog.records and sender.finished())
            assert not held.path(NODE).exists()
            broker.script("upgrade")
            arrives(held, source)
    assert len(caplog.records) == 1


def test_bytes_that_are_not_the_offered_ones_never_become_the_file(tmp_path, source):
    held = FileFolder(tmp_path, 1 << 30)
    assert held.add(NODE, offered(source), 0, bytes(400_000)) == 0
    assert not list(held.path(NODE).iterdir())


def test_the_largest_holder_s_aftershocks_give_way_and_do_not_come_back(tmp_path):
    events = tmp_path / "events"
    ends = [saved_record(events, 40, 2 if n == 0 else 0.3, T0 + 999 * n) for n in range(2)]
    main, small = (events / f"{end.id}.mseed" for end in ends)
    held = FileFolder(tmp_path, int(4.5 * main.stat().st_size))

    def give(key, path, event_id):
        pair = path.with_suffix(".json"), path
        return [hand_over(held, key, one, event_id + one.suffix) for one in pair]

    give(("other", "n"), small, "1")
    for number in range(10, 30):
        give(NODE, main if number == 10 else small, str(number))
        assert held.used_bytes <= 4.5 * main.stat().st_size
    assert held.record("other", "n", "1") and held.record(*NODE, "10") and held.record(*NODE, "29")
    assert give(NODE, small, "11") == [False, False]
    smaller = FileFolder(tmp_path, int(2.5 * main.stat().st_size))
    smaller.survey()
    assert sorted(path.stem for path in tmp_path.glob("files/*/*/*.mseed")) == ["1", "10"]


def test_a_full_disk_is_left_to_the_history(broker, tmp_path, source, monkeypatch):
    monkeypatch.setattr(folder, "RESERVE_BYTES", 1 << 60)
    monkeypatch.setattr(collector, "FAILURE_PAUSE_S", 0.05)
    with sending(broker.config(), source), collecting(broker.config(), tmp_path) as held:
        wait_for(lambda: held.problem)
        assert not held.path(NODE).exists()
        monkeypatch.setattr(folder, "RESERVE_BYTES", 0)
        arrives(held, source)
        assert held.problem is None


@pytest.mark.parametrize("name", ["../1.json", "1/../../x.json", "evicted", ".1.json", "1.json\n"])
def test_an_offer_cannot_name_a_file_outside_the_node_s_records(name):
    for each, valid in ((name, False), (NAME, True)):
        offer = Offer((OfferedFile(each, files.NO_DIGEST, 1),))
        assert (files.decode(files.encode(offer))[0] == offer) == valid


def test_no_record_is_fetched_while_its_event_may_wait_in_the_broker(bench):
    """It would be taken for old news, and nobody would get the earthquake's digest."""
    with Broker(bench.folder) as gone:
        mqtt = gone.config()
    stop = threading.Event()
    feed = Subscriber(bench.fleet, "alerts", mqtt, stop)
    assert feed.busy
    threading.Timer(0.3, stop.set).start()
    feed.run()
    assert feed.busy


def test_a_record_tells_of_its_event_though_only_the_node_s_health_has_come(bench):
    end = saved_record(bench.folder / "events", start_s=bench.now_s - 600)
    bench.send(health("a", bench.now_s))
    recover_event(bench.fleet, "a", "pi", Path(end.record))
    assert bench.fleet.earthquakes.of("a", "pi", end.id)
