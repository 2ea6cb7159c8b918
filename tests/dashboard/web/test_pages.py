"""Headless Chromium, through real Mosquitto."""

import copy
import json
import math
import random
import re
import threading
import time

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from swaywatch import config
from swaywatch.cli import swaywatch
from swaywatch.runtime import daemon
from swaywatch_dashboard.config import SiteConfig
from swaywatch_sim.demo.town import CONDITIONS
from testkit.broker import Broker, wait_for
from testkit.dashboard import publish, running
from testkit.fleet import START_S, alert, assessment, earthquake, event, iso, placard, state

MARKUP = "\"'><img src=/planted onerror=alert(1)>{{7*7}}</svg>\u202e" + "W" * 900


def full(site, seq, time_s, text="Storey 2 columns are less stiff.", name="X"):
    """An alarm with every field filled."""
    return state(
        *(site, seq, "alarm", time_s),
        reason=text,
        layout={"storeys": 12, "sensors": {f"{name}{floor}": floor for floor in range(13)}},
        quality={"ok": False, "faults": [{"channel": f"{name}3", "fault": "flat"}]},
        modes=[{"frequency_hz": n - seq / 999, "baseline_hz": n} for n in range(1, 9)],
        damage={"class": name, "probability": 0.9, "storey": 2, "member": "column"},
        opinions={"forest": name, "tflite": name},
        model={"name": name, "fits": False, "reason": text, "detectable_loss": 0.1},
        bands={"frequency_hz": [1, 2, 4], "change_db": [3, -2, 0]},
        problems=[text],
        **graded(time_s, text),
    )


def graded(time_s, text):
    parts = {
        "nonstructural": {"drift_sensitive": "moderate", "acceleration_sensitive": "slight"},
        "frequencies": [{"direction": "x", "before_hz": 2.4, "lowest_hz": 1.1, "after_hz": None}],
        "assumed": [{"key": "type", "text": text}],
    }
    posted = placard("red", time_s - 7200)
    posted["inspection"] |= {"who": text, "note": text}
    return posted | earthquake("moderate", time_s - 3600, **parts) | {"acknowledged": False}


def shaking(site, seq, time_s, text=""):
    drift = {"direction": "x", "ratio": 0.006, "limit": 0.005}
    drifts = [drift | {"from_floor": floor, "to_floor": floor + 1} for floor in range(12)]
    ground = {"pga_m_s2": 3.3, "pgv_m_s": 0.41, "mmi": 7.9}
    found = assessment("slight" if seq % 2 else None, reason=text)
    own = {"summary": text, "drifts": drifts, "shaking": ground, "assessment": found}
    return event(site, seq, time_s=time_s, id=f"{seq}{text}", **own)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    folder, now_s = tmp_path_factory.mktemp("town"), time.time()
    options = {"sites": {"tower": SiteConfig("The Tower", "1 Quay Street")}, "silent_after_s": 900}
    with Broker(folder) as broker, running(broker, folder, **options) as dashboard:
        messages = [full("tower", seq, now_s - 60 * (50 - seq)) for seq in (*range(40), 50)]
        messages += [full("markup", seq, now_s, MARKUP, MARKUP) for seq in (1, 3)]
        messages += [shaking("markup", seq, now_s - 3600, MARKUP) for seq in range(5)]
        messages += [alert("markup", 1, time_s=now_s, reason=MARKUP), state("calm", 1)]
        publish(broker, messages)
        broker.publish("swaywatch/<b>/pi/status", "online")
        broker.publish("swaywatch/new/pi/status", "online")
        counts = dashboard.fleet.counts
        wait_for(
            lambda: counts["states"] == 44 and counts["alerts"] and "new" in dashboard.fleet.sites
        )
        dashboard.broker = broker
        yield dashboard


def test_fleet_follows_an_alert_and_keeps_what_is_being_typed(town, page):
    page.goto(town.url)
    page.get_by_role("searchbox").fill("calm")
    expect(page.locator(".fleet tbody tr")).to_have_count(1)
    expect(page.locator("#site-calm .badge")).to_have_text("Normal")
    town.broker.publish("swaywatch/calm/pi/status", "offline")
    expect(page.locator("#site-calm .badge")).to_have_text("Offline")
    publish(town.broker, [alert("calm", 1, reason="It has cracked.")])
    expect(page.locator("#site-calm")).to_contain_text("It has cracked.")
    expect(page.locator("#site-calm .badge")).to_have_text(["Alarm", "Offline"])
    expect(page.get_by_role("searchbox")).to_have_value("calm")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_building_shows_the_evidence_and_exports_it(town, page):
    page.goto(town.url + "?show=alarm")
    page.get_by_role("link", name="The Tower").click()
    expect(page.locator(".elevation")).to_contain_text("Storey 2 suspect")
    expect(page.locator(".elevation tspan.faulty")).to_have_text("X3")
    expect(page.locator("#sensors tbody tr").first).to_contain_text("Fault: no signal")
    expect(page.locator("#classifiers")).to_contain_text(re.compile("Forest.*network", re.S))
    expect(page.locator("#bands .bar")).to_have_count(3)
    expect(page.locator("#gaps")).to_contain_text("seq 40 to 49")
    mode = page.locator("figure", has_text="Mode 1, Hz")
    assert mode.locator(".line").get_attribute("d").count("M") == 2, "the line breaks at the gap"
    mode.locator(".plot").hover(position={"x": 2, "y": 20})
    expect(mode.locator("output")).to_contain_text("1.000 Hz")
    with page.expect_download() as download:
        page.get_by_role("link", name="History CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 41


def test_grade_and_placard_show_on_every_page(town, page):
    for path, part in (
        ("", "#site-tower"),
        ("buildings/tower", "main"),
        ("buildings/tower/report", "#sheet"),
    ):
        page.goto(town.url + path)
        shown = page.locator(part)
        expect(shown.locator(".grade")).to_have_text("Moderate")
        expect(shown.locator(".placard.red").first).to_be_visible()
        assert all(
            figure in shown.inner_text() for figure in ("70%", "15%", "1.30%", "0.78 to 2.60%")
        )


def test_pages_on_a_phone_fit_its_width_and_show_markup_as_text(town, page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("", "buildings/markup", "buildings/markup/report", "system", "buildings/new"):
        page.goto(town.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.locator("main img").count() == 0
        text = page.inner_text("main")
        assert "\u202e" not in text
        assert {"system": "<b>", "buildings/new": "first window"}.get(path, "{{7*7}}") in text


def test_report_of_the_longest_kind_is_bounded(town, page):
    page.goto(town.url + "buildings/markup/report")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) <= 3


def test_carried_alarm_is_closed_by_name(town, page):
    publish(town.broker, [state("wiped", 7, "alarm"), state("wiped", 1, "learning", stream="new")])
    wait_for(lambda: town.fleet.statuses("wiped"))
    page.goto(town.url + "buildings/wiped")
    expect(page.locator("#verdict")).to_contain_text("Baseline lost")
    expect(page.locator("#verdict .badge")).to_have_text("Alarm")
    page.get_by_role("link", name="Close after inspection").click()
    page.get_by_label("Your name").fill("The engineer")
    page.get_by_label("What was found").fill("No cracks.")
    page.get_by_role("button", name="Close it").click()
    expect(page.locator("#verdict .badge")).to_have_text("Learning")
    expect(page.locator("#log")).to_contain_text(
        "The engineer closed the earlier alarm: No cracks."
    )


def test_running_node_goes_from_normal_to_alarm_and_its_drill_reaches_a_person(
    broker, receiver, tmp_path, page
):
    start = iso(time.time() // 60 * 60 - 3600)
    source = {"type": "sim", "seed": 3, "start": start, "speed": 0, "catch_up": True}
    damage = {"type": "damage", "at_minute": 30, "scenario": "D5"}
    settings = {
        "site": "frame",
        "node": "pi",
        "sources": [source | CONDITIONS | {"events": [damage]}],
        "model": "builtin:g5",
        "baseline": {"minutes": 20},
        "mqtt": {"url": broker.url},
    }
    path, stop = tmp_path / "node.yaml", threading.Event()
    path.write_text(json.dumps(settings))
    node = threading.Thread(target=daemon.run, args=(config.load(path), stop))
    with running(broker, tmp_path, notify=(receiver.url(),)) as dashboard:
        node.start()
        try:
            wait_for(lambda: receiver.received, timeout=200)
            page.goto(dashboard.url + "buildings/frame")
            expect(page.locator("#verdict .badge")).to_have_text("Alarm")
            expect(page.locator(".elevation")).to_contain_text("Storey 1 suspect")
            expect(page.locator(".swatch")).to_contain_text(["learning", "normal", "alarm"])
            expect(page.locator("#classifiers")).to_contain_text("D5")
            assert CliRunner().invoke(swaywatch, ["test-alert", "-c", path]).exit_code == 0
            expect(page.locator("#log")).to_contain_text("Drill")
            wait_for(lambda: "Drill: frame" in receiver.titles())
            assert CliRunner().invoke(swaywatch, ["ack", "-c", path]).exit_code == 0
            expect(page.locator(".flags")).to_contain_text("Acknowledged, not inspected")
            inspect = ["inspect", "-c", path, "--placard", "red", "--who", "The engineer"]
            assert CliRunner().invoke(swaywatch, inspect).exit_code == 0
            expect(page.locator("#verdict .badge")).to_have_text(["Alarm", "Red placard"])
            wait_for(lambda: dashboard.fleet.statuses("frame")[0].rank == "inspected")
            wait_for(lambda: len(receiver.received) == 3)
        finally:
            stop.set()
            node.join()
    assert receiver.titles() == ["Alarm: frame", "Drill: frame", "Alarm, red placard: frame"]


def test_empty_page_fills_by_itself_and_says_when_it_is_out_of_date(broker, tmp_path, page):
    with running(broker, tmp_path) as dashboard:
        page.goto(dashboard.url)
        expect(page.locator("h1")).to_have_text("No building has reported yet")
        publish(broker, [state("a", 1)])
        expect(page.locator("h1")).to_have_text("No change in the building")
        expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("#stale")).to_be_visible()


ODD_VALUES = [
    *(None, True, 0, -1, 2**63, 10**400, 1e308, -1e308, 5e-324, math.nan, "", MARKUP, [], {}, [[]]),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2026-03-01T10:00:00"),
]


def mutated(message, chance):
    """`message` with one value, at any depth, replaced."""
    message = copy.deepcopy(message)
    holder, key = message, chance.choice(list(message))
    while isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.85:
        holder = holder[key]
        key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    holder[key] = chance.choice(ODD_VALUES)
    return message


def test_pages_after_odd_values_in_any_field_still_render(bench, caplog, rounds=25):
    chance = random.Random(1)
    fleet = bench.fleet
    for number in range(rounds):
        site = f"s{number}"
        verdicts = [full(site, seq, START_S - 9 + seq) for seq in range(3)]
        worse = verdicts[2] | {"type": "alert", "previous": "alarm", "cause": "drift"}
        for message in (verdicts[0], *verdicts, worse, shaking(site, 1, START_S)):
            leaf = message["type"]
            for _ in range(3):
                message = mutated(message, chance)
            bench.deliver(f"swaywatch/{site}/pi/{leaf}", json.dumps(message).encode())
        if site in fleet.sites:
            for page in ("", "/report", "/history.csv", "/log.csv"):
                reply = bench.get(f"/buildings/{site}{page}")
                assert reply.status == 200
                assert "<img src=/planted" not in reply.text or "csv" in page
    bench.wait(600, step_s=200)
    quake = f"/earthquakes/{fleet.earthquakes.sequences[0].id}"
    lists = ("/map", "/earthquakes", "/api/v1/sites.geojson", "/api/v1/earthquakes")
    for page in ("/", "/?q=a", "/fleet.csv", "/system", *lists, quake, f"{quake}/summary"):
        assert bench.get(page).status == 200
    assert "normal" not in {each.lead.condition for each in fleet.buildings()}
    assert not caplog.records
    known = len(fleet.trackers)
    bench.restart()
    assert len(bench.fleet.trackers) == known > rounds / 2
