import json
from contextlib import closing, contextmanager
from itertools import pairwise, takewhile
from threading import Event

import numpy as np
import pytest

from swaywatch.acquisition.buffers import joins
from swaywatch.acquisition.clock import Host
from swaywatch.acquisition.readers import Readers
from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.errors import InputError
from swaywatch.runtime.intake import Acquisition
from swaywatch.signals import Block, Channel, Window
from swaywatch.sources import backfill, seedlink, station_clock
from swaywatch.sources.base import SensorError
from testkit.broker import wait_for
from testkit.instrument_files import stationxml
from testkit.seedlink import COUNTS_PER_M_S2, SeedLinkServer, records_of
from testkit.sensing import CONTEXT, FastTime, peak_hz
from testkit.structures import earthquake

SAMPLES, METRES = earthquake(4.0, start_s=200, seconds=900, rate_hz=100)
TRUE_DRIFT = abs(METRES[:, 3] - METRES[:, 0]).max() / 9
FLOORS = [
    {"name": f"X{floor}", "input": f"0{floor}.HNE", "floor": floor, "direction": "x"}
    for floor in (0, 3)
]


@pytest.fixture
def clock(monkeypatch, request):
    clock = FastTime(monkeypatch, speed=getattr(request, "param", 100))
    monkeypatch.setattr(station_clock, "time", clock)
    monkeypatch.setattr(seedlink, "RETRY_S", (0.01, 0.01))
    return clock


def station(clock, samples=SAMPLES, ahead_s=0.0, **options):
    began_s = clock.began_s + ahead_s
    records = [r for n in (0, 3) for r in records_of(f"CE.B1.0{n}.HNE", began_s, samples[:, n])]
    clock.skip_to(0)
    return SeedLinkServer(records, clock=lambda: clock.time() + ahead_s, **options)


def source(server=None, **options):
    usual = {"host": "127.0.0.1", "station": "CE.B1", "counts_per_m_s2": COUNTS_PER_M_S2}
    usual |= {"channels": FLOORS} | (server.options if server else {})
    return seedlink.SeedLinkSource(usual | options, CONTEXT)


@contextmanager
def node(server, folder, sources=None):
    building = BuildingConfig(storey_heights_m=(3.0, 3.0, 3.0))
    options = {"building": building, "record_dir": folder / "events", "heartbeat_s": 0.1}
    with Acquisition(sources or [source(server)], **options) as items:
        yield items


def until(items, clock, seconds):
    found = []
    while clock.steady() < seconds:
        found.append(next(items))
    return found


def whole_end(items):
    """The first end that no missing sample makes a lower bound."""
    ends = (one for one in items if isinstance(one, SeismicEvent) and one.phase == "end")
    return next(one for one in ends if one.drifts and not one.assessment.lower_bound)


@pytest.mark.parametrize("version", [3, 4])
def test_an_outage_loses_no_sample_and_repeats_none(clock, version):
    with station(clock, version=version) as server:
        sensor, blocks = source(server), []
        with closing(Readers([sensor], Host())) as readers:
            first = wait_for(lambda: readers.get(0))
            server.up = False
            wait_for(lambda: sensor.problems)
            clock.skipped_s += 100
            server.up, back_s = True, clock.time()
            while not blocks or blocks[-1].start_s < back_s + 10:
                blocks.append(wait_for(lambda: readers.get(0)).block)
    roof = [block for block in [first.block, *blocks] if block.channels[0].floor == 3]
    assert all(joins(*pair) for pair in pairwise(roof))
    read = np.concatenate([block.samples[:, 0] for block in roof])
    true = SAMPLES[round((roof[0].start_s - clock.began_s) * 100) :, 3]
    assert read == pytest.approx(true[: len(read)], abs=2 / COUNTS_PER_M_S2)
    assert sensor.problems == ()


@pytest.mark.parametrize("cut_s", [60, 205], ids=["before", "in the shaking"])
def test_an_earthquake_during_an_outage_is_graded(clock, tmp_path, cut_s):
    with station(clock) as server, node(server, tmp_path) as items:
        until(items, clock, cut_s)
        server.up = False
        until(items, clock, cut_s + 20)
        clock.skip_to(500)
        server.up = True
        end = whole_end(items)
    assert end.drifts[0].ratio == pytest.approx(TRUE_DRIFT, rel=0.05)
    assert end.confirmed and len(list(tmp_path.glob("events/*.json"))) == 1


def test_an_earthquake_while_the_node_was_off_is_graded_once(clock, tmp_path):
    with station(clock) as server:
        with node(server, tmp_path) as items:
            until(items, clock, 30)
        clock.skip_to(400)
        with node(server, tmp_path) as items:
            end = whole_end(items)
            next(items)  # which says that it was published
        (position,) = tmp_path.glob("positions/*")
        position.write_text(json.dumps({"version": 1, "until_s": clock.began_s}))
        with node(server, tmp_path) as items:
            again = until(items, clock, clock.steady() + 100)
    assert end.drifts[0].ratio == pytest.approx(TRUE_DRIFT, rel=0.05)
    assert end.start_s == pytest.approx(clock.began_s + 200, abs=2)
    assert not [one for one in again if isinstance(one, SeismicEvent)]


def test_two_stations_that_come_back_at_different_times_give_one_drift(clock, tmp_path):
    with station(clock) as ground, station(clock) as roof:
        sources = [source(ground, channels=FLOORS[:1]), source(roof, channels=FLOORS[1:])]
        with node(None, tmp_path, sources) as items:
            until(items, clock, 60)
            ground.up = roof.up = False
            until(items, clock, 80)
            clock.skip_to(450)
            ground.up = True
            until(items, clock, 500)
            roof.up = True
            end = whole_end(items)
    assert end.drifts[0].ratio == pytest.approx(TRUE_DRIFT, rel=0.05)
    assert len(list(tmp_path.glob("events/*.json"))) == 1


def test_counts_taken_for_metres_are_dropped_and_named(clock):
    with station(clock) as server:
        sensor = source(server, counts_per_m_s2=1)
        with closing(Readers([sensor], Host())) as readers:
            assert "too large" in wait_for(lambda: sensor.problems)[0]
            assert readers.get(0) is None


@pytest.mark.parametrize("clock", [30], indirect=True)  # a stall of 20 ms must not look like 2 s
def test_a_station_whose_clock_is_days_ahead_gives_true_windows_and_a_problem(clock, tmp_path):
    times_s = np.arange(len(SAMPLES))[:, None] / 100
    noise = np.random.default_rng(0).normal(0, 0.002, SAMPLES.shape)
    with (
        station(clock, noise + 0.004 * np.sin(4 * np.pi * times_s), ahead_s=3e5) as server,
        node(server, tmp_path) as items,
    ):
        in_time = takewhile(lambda _: clock.steady() < 900, items)
        window = next(one for one in in_time if isinstance(one, Window) and not one.faults)
        assert "+300" in items.problems[0] or "+299" in items.problems[0]
    assert peak_hz(window) == pytest.approx(2.0, rel=5e-4)


@pytest.mark.parametrize("version", [3, 4])
def test_a_server_that_keeps_no_past_still_gives_the_present(clock, tmp_path, version):
    with station(clock, version=version, time_windows=False) as server:
        sensor = source(server)
        with closing(sensor.blocks(Event())) as blocks:
            next(blocks)
        clock.skip_to(300)
        with closing(sensor.blocks(Event())) as blocks:
            assert next(blocks).start_s > clock.began_s + 290
    assert "could not fill" in sensor.problems[0]


def test_two_stations_with_gps_stay_in_step_though_the_node_has_no_clock(clock):
    clocks = station_clock.StationClock(), station_clock.StationClock()
    wait_for(lambda: clocks[0].find(clock.time() + 5e6 - 0.2))
    assert clocks[1].find(clock.time() + 5e6 - 2.5)
    assert clocks[0].offset_s == clocks[1].offset_s


def test_a_wrong_clock_is_measured_by_its_promptest_record(monkeypatch):
    own, now = station_clock.StationClock(), [0.0]
    monkeypatch.setattr(station_clock.steady, "now", lambda: now[0])
    for now[0], late_s in ((0.0, 3.0), (8.0, 0.2), (16.0, 4.0)):
        found = own.find(7e9 + now[0] - late_s)
    assert found and own.lag_s(7e9 + now[0] - 0.2) == pytest.approx(1.0)


def test_a_backlog_is_not_taken_for_a_wrong_clock(clock):
    own, stamp_s = station_clock.StationClock(), clock.time() - 3000
    while not own.find(stamp_s := stamp_s + 20):
        clock.skipped_s += 1
    assert own.error_s == pytest.approx(0, abs=0.5)


def test_the_position_never_passes_strong_motion_that_is_not_saved(tmp_path):
    path, channels = tmp_path / "position.json", (Channel("X"),)
    fill = backfill.Backfill(path)
    for start_s in range(0, 2000, 2):
        samples = np.array([[9.8], [9.8 + (start_s == 400)]])
        fill.add(Block(channels, start_s, 1.0, samples), 0.0, late=True)
    taken = fill.take(0.0)
    assert (taken[0][0].start_s, taken[-1][0].end_s) == (338, 492)
    assert backfill.Backfill(path).until_s <= 338
    for _, receipt in taken:
        receipt()
    fill.add(Block(channels, 2000, 1.0, samples), 0.0, late=False)
    assert backfill.Backfill(path).until_s == 2002
    path.write_text("{")
    assert backfill.Backfill(path).until_s == 0


def test_the_gain_comes_from_stationxml_and_two_locations_are_not_mixed(clock, tmp_path):
    path = stationxml(tmp_path / "b1.xml", {"CE.B1.03.HNE": (COUNTS_PER_M_S2 / 100, "CM/S**2")})
    with station(clock, np.ones_like(SAMPLES[:20_000])) as server:
        sensor = source(server, stationxml=str(path), counts_per_m_s2=None, channels=FLOORS[1:])
        assert next(sensor.blocks(Event())).samples == pytest.approx(1.0)
        with pytest.raises(SensorError, match=r"0[03]\.HNE or 0[03]\.HNE"):
            list(source(server, channels=[{"input": "HNE"}]).blocks(Event()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts_per_m_s2": None}, "`stationxml`"),
        ({"channels": [{"input": "EHZ"}]}, "does not measure acceleration"),
        ({"channels": [{"name": "roof"}]}, "such as HNE"),
        ({"station": "B1\r\nINFO"}, "AM.R1A2B"),
        ({"host": "shake.local:18000"}, "`port`"),
    ],
)
def test_a_source_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        source(**options)
