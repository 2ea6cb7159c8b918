"""Real nodes on simulated buildings, through the embedded broker."""

import logging
import re
import threading
from pathlib import Path

import pytest

from swaywatch.protocol.earthquake import GRADES
from swaywatch.sources.base import Context
from swaywatch_dashboard import service
from swaywatch_dashboard.notify import earthquakes
from swaywatch_dashboard.web.listing import listing
from swaywatch_sim.demo import show
from swaywatch_sim.demo.town import EARTHQUAKE_MINUTE, SHAKEN, STORY_MINUTES, TOWN
from swaywatch_sim.events import SimulatedEarthquake
from swaywatch_sim.source import Simulation


@pytest.fixture(autouse=True)
def hurried(monkeypatch, caplog):
    monkeypatch.setattr(show, "TERMINAL_SPEED", 2000)
    monkeypatch.setattr(show, "DASHBOARD_SPEED", 2000)
    with caplog.at_level(logging.INFO, "swaywatch"):  # puts back the level that the demo sets
        yield


def test_headless_demo_tells_the_story_and_ends(capsys):
    show.in_the_terminal(threading.Event())
    printed = capsys.readouterr().out
    assert re.search(r" learning .* normal .*ALERT.*class D5", printed, re.S)
    assert re.search(r"quarry-offices/pi-1 +alarm +ALERT \(drift\)", printed)


def test_town_without_a_terminal_lives_through_one_earthquake_and_ends(monkeypatch, capsys):
    fleets = []

    class Watched(service.Dashboard):
        def __exit__(self, *_):
            super().__exit__()
            fleets.append(self.fleet)

    monkeypatch.setattr(service, "Dashboard", Watched)
    monkeypatch.setattr(show, "LIVE_S", 0)
    for name in ("QUIET_S", "ALL_HAVE_SPOKEN_S"):
        monkeypatch.setattr(earthquakes, name, 0)
    monkeypatch.setenv("no_proxy", "")  # puts back what the demo sets
    monkeypatch.setattr(show, "TOWN", [each for each in TOWN if each.seed < 15 or each.loses_power])
    show.on_the_dashboard(threading.Event(), 0, stay=False, open_browser=False)
    (fleet,) = fleets
    assert "| Earthquake: " in capsys.readouterr().out
    rows = listing(fleet, {}).everything
    reports = {row.lead.site: row.lead.report for row in rows}
    assert [row.lead.site for row in rows[:2]] == ["quarry-offices", "harbour-flats"]
    assert [reports[site].state for site in ("harbour-flats", "quarry-offices")] == ["alarm"] * 2
    assert reports["hill-school"].quality.faults[0].channel == "X3"
    assert reports["town-hall"].earthquake.grade == "none"
    assert reports["fire-station"].earthquake is None
    (earthquake,) = fleet.earthquakes.sequences
    assert (len(earthquake.main.sites), len(earthquake.aftershocks)) == (4, 1)

    # The nodes grade what the shaking really did.
    event = SimulatedEarthquake(at_minute=EARTHQUAKE_MINUTE, peak_g=SHAKEN.peak_g)
    stream = Simulation(seed=SHAKEN.seed, events=(event,)).stream(Context(Path(), "story"))
    (truth,) = stream.earthquakes.until(STORY_MINUTES)
    graded = reports[SHAKEN.site].earthquake
    assert graded.drift.low < truth.peak_drift.max() < graded.drift.high
    assert abs(GRADES.index(graded.grade) - truth.grade) <= 1
