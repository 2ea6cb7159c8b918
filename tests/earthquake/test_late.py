"""Samples that come late: from a stalled link, after a restart, or from a forwarder's disk."""

import math
from functools import cache

import numpy as np
import pytest

from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.recorder.events import EventRecorder
from swaywatch.earthquake.series import completed, joined
from swaywatch.protocol.earthquake import urgency
from swaywatch.signals import TimedBlock
from swaywatch.storage.accelerograms import EventFolder
from swaywatch.storage.eventfile import EventFile
from testkit.shaking import BUILDING, FLOORS, T0, blocks, detect
from testkit.structures import earthquake

RATE = 50
GROUND, ROOF = SENSORS = (FLOORS[:1], FLOORS[3:])
SAMPLES = earthquake(start_s=80, seconds=420, rate_hz=RATE)[0]


@cache
def undisturbed():
    return detect(SAMPLES[:, ::3], FLOORS[::3], rate_hz=RATE)[-1].drifts[0].ratio


class Node:
    """A judging node, stepped through time by the second."""

    def __init__(self, folder, samples=SAMPLES, building=BUILDING):
        self.building = building
        self.folder, self.events, self.receipts, self.now_s = folder, [], [], 0
        self.samples = {one: samples[:, [one[0].floor]] for one in SENSORS}
        self.live = {one: blocks(self.samples[one], one, 1, RATE) for one in SENSORS}
        self._heard_s = {}
        self.start()

    def start(self):
        self.archive = EventFolder(self.folder)
        self.recorder = EventRecorder(SENSORS, self.building, self.archive)

    def restart(self, after_s):
        self.archive.close()
        self.now_s += after_s
        self.start()

    def run(self, until_s, hearing=SENSORS):
        for second in range(self.now_s, until_s):
            self.feed(self.live[one][second] for one in hearing)
            self.take(self.recorder.advance(T0 + second + 1, expecting=True))
        self.now_s = until_s
        self.archive.flush()

    def feed(self, arrivals):
        for block in arrivals:
            continues = self._heard_s.get(block.channels) == block.start_s
            self._heard_s[block.channels] = block.end_s
            timed = TimedBlock(block.channels, block.start_s, RATE, block.samples, continues)
            self.take(self.recorder.feed(timed))

    def send_kept(self, sensor, late_s=0.0, error_s=0.0):
        for one in blocks(self.samples[sensor], sensor, 5, RATE)[10 : min(self.now_s // 5, 40)]:
            block = TimedBlock(sensor, one.start_s + late_s, RATE, one.samples, None, error_s)
            self.recorder.feed_late(block, lambda: None)

    def take(self, events):
        for event in events:
            self.events.append(event)
            self.recorder.published(event)

    @property
    def story(self):
        assert len({one.id for one in self.events}) <= 1
        return [(one.phase, one.revision) for one in self.events if one.phase != "update"]

    def check_whole(self):
        end = self.events[-1]
        (drift,) = end.drifts
        assert drift.ratio == pytest.approx(undisturbed(), rel=0.03)
        assert (end.confirmed, drift.lower_bound, end.assessment.lower_bound) == (1, 0, 0)
        assert end.start_s == pytest.approx(T0 + 80, abs=1.5)
        saved = EventFile(self.folder / f"{end.id}.json")
        assert saved.saved.event.revision == end.revision
        for channel, series in saved.samples().items():
            first = round((series.times_s[0] - T0) * RATE)
            assert len(series.values) > 50 * RATE
            expected = SAMPLES[first:, channel.floor][: len(series.values)].astype("f4")
            assert np.array_equal(series.values, expected)


@pytest.mark.parametrize("keeps", [False, True], ids=["old forwarder", "new forwarder"])
@pytest.mark.parametrize(("back_s", "revisions"), [(95, 1), (111, 1), (160, 2)])
def test_a_stalled_sensor_that_catches_up_completes_the_event(tmp_path, back_s, revisions, keeps):
    node = Node(tmp_path)
    node.run(79)
    node.run(back_s, hearing=[GROUND])
    node.feed(node.live[ROOF][79:back_s])
    node.run(back_s + 1)
    if keeps:
        node.send_kept(ROOF, 0.012)
    node.run(back_s + 40)
    assert node.story == [("start", 0), *(("end", n) for n in range(revisions))]
    node.check_whole()


@pytest.mark.parametrize(("cut_s", "back_s"), [(79, 104), (79, 88), (84, 109), (60, 300)])
def test_kept_motion_fills_an_outage_of_the_judge(tmp_path, cut_s, back_s):
    node = Node(tmp_path)
    node.run(cut_s)
    node.run(back_s, hearing=[])
    node.run(back_s + 3)
    for sensor, late_s in zip(SENSORS, (0.004, -0.003), strict=True):
        node.send_kept(sensor, late_s)
    node.run(back_s + 60)
    assert node.story == [("start", 0), ("end", 0)]
    assert len(node.recorder.receipts) == 2 * (min((back_s + 3) // 5, 40) - 10)
    node.check_whole()


def test_an_earthquake_that_a_stopped_judge_missed_is_assessed_sensor_by_sensor(tmp_path):
    node = Node(tmp_path)
    node.restart(250)
    for sensor in SENSORS:
        node.send_kept(sensor)
        node.run(node.now_s + 20)
        node.restart(10)
    node.send_kept(ROOF)  # its receipt was lost
    node.run(node.now_s + 20)
    assert node.story == [("start", 0), ("end", 0), ("end", 1)]
    node.check_whole()


def test_a_later_description_of_the_building_regrades_no_earthquake(tmp_path):
    node = Node(tmp_path, building=None)
    node.restart(250)
    for sensor in SENSORS:
        node.send_kept(sensor)
        node.run(node.now_s + 20)
        node.building = BuildingConfig(type="masonry", code="pre", storeys=3)
        node.restart(10)
    assert node.events[-1].revision == 1
    assert "type" in {one.key for one in node.events[-1].assessment.assumed}


def test_sensors_whose_clocks_were_lost_are_not_compared(tmp_path):
    node = Node(tmp_path)
    node.restart(250)
    node.send_kept(GROUND, 0.4, math.inf)
    node.send_kept(ROOF, 0.0, math.inf)
    node.run(270)
    end = node.events[-1]
    assert ([peak.floor for peak in end.peaks], end.drifts) == ([3], ())
    assert end.assessment.grade


def test_a_sensor_that_moved_offline_while_another_stood_still_is_no_earthquake(tmp_path):
    samples = SAMPLES.copy()
    samples[:, 0] = np.resize(SAMPLES[:3000, 0], len(samples))
    node = Node(tmp_path, samples)
    node.run(300, hearing=[GROUND])
    node.send_kept(ROOF)
    node.run(320)
    assert (node.events, len(node.recorder.receipts)) == ([], 30)


def test_motion_that_was_heard_live_is_not_assessed_again(tmp_path):
    node = Node(tmp_path)
    node.run(210)
    node.send_kept(ROOF)
    node.run(230)
    assert node.story == [("start", 0), ("end", 0)]


def test_a_restart_in_the_shaking_goes_on_with_the_same_event(tmp_path):
    node = Node(tmp_path)
    node.run(83)
    node.restart(2)
    node.run(150)
    assert node.story == [("start", 0), ("end", 0), ("end", 1)]
    assert node.events[-1].drifts[0].ratio > 0.7 * undisturbed()
    assert urgency(node.events[-1].assessment) == "alarm"
    for sensor in SENSORS:
        node.send_kept(sensor, 0.008)
    node.run(170)
    node.check_whole()


def test_an_end_that_a_crash_kept_from_being_saved_comes_again(tmp_path):
    node = Node(tmp_path)
    node.recorder.published = lambda _: None
    node.run(130)
    for _ in range(2):
        node.restart(5)
        node.run(node.now_s + 2)
    assert node.story == [("start", 0), ("end", 0), ("end", 0)]
    assert node.events[-1].assessment == node.events[-2].assessment


@pytest.mark.parametrize("late_s", [-0.031, 0.0, 0.013, 2.5])
def test_a_second_copy_fills_a_gap_to_the_sample_however_it_was_timed(late_s):
    live = blocks(SAMPLES[:500, :1], GROUND, 1, RATE)
    copy = blocks(SAMPLES[100:400, :1], GROUND, 2, RATE, T0 + 2 + late_s)
    (series,) = completed(joined(live[:3] + live[7:]), joined(copy)).values()
    assert np.array_equal(series.values, SAMPLES[:500, 0].astype("f4"))
    assert series.times_s - T0 == pytest.approx(np.arange(500) / RATE, abs=1e-5)
