"""A building's page, report and CSVs after an earthquake and its aftershocks, in Chromium."""

import csv
import io
import json
import re
import time
import zipfile
from datetime import UTC, datetime

import msgspec
import numpy as np
import obspy
import pytest
from playwright.sync_api import expect

import swaywatch
from swaywatch.errors import InputError
from swaywatch.runtime import compose
from swaywatch_dashboard.sites import SiteConfig
from testkit.broker import Broker, wait_for
from testkit.dashboard import publish, running
from testkit.fleet import alert, event, placard, state
from testkit.messages import NODE
from testkit.running import cli, json_lines
from testkit.uploads import Uploaders, saved_record

NOW_S = time.time()
MAIN_S = NOW_S - 2 * 86_400
REASON = (
    f"Strong shaking at {datetime.fromtimestamp(MAIN_S, UTC):%F %R} UTC bent the building by 1.20% "
    f"of the height between floors 0 and 2. {'Have the building inspected. ' * 24}That is all."
)


def event_id(time_s):
    return f"{datetime.fromtimestamp(time_s, UTC):%Y%m%dT%H%M%SZ}"


def shaken_school():
    """A main shock, 21 aftershocks that alert again, and a fall in the third mode alone."""
    damage = {"class": "D5", "storey": 1, "member": "column", "stiffness_loss": 0.37}
    sent = []
    for seq in range(40):
        hit, time_s = seq >= 10, MAIN_S + (seq - 10) * (NOW_S - MAIN_S) / 29
        modes = [
            {"frequency_hz": n * (1 - 0.1 * hit * (n == 3)), "baseline_hz": n} for n in (1, 2, 3)
        ]
        fields = {"modes": modes, "layout": {"storeys": 4, "sensors": {"X0": 0, "X2": 2}}}
        if hit:
            fields |= {"reason": REASON, "since": state("", 0, time_s=MAIN_S)["time"]}
        sent.append(state("school", seq, "alarm" if hit else "normal", time_s, **fields))
    for number in range(22):
        time_s, peak = MAIN_S + 3600 * number, 0.64 if number else 9.65
        own = {
            "id": event_id(time_s),
            "peaks": [{"channel": "X2", "acceleration_m_s2": peak, "displacement_m": 0.03}],
        }
        sent.append(event("school", 2 * number, "start", time_s, **own))
        sent.append(event("school", 2 * number + 1, "end", time_s + 30, peak / 800, **own))
        again = {"previous": "alarm", "reason": "Again."} if number else {"reason": REASON}
        sent.append(alert("school", number, "alarm", time_s + 30, cause="drift", **again))
    model = {"name": "g5", "fits": True, "classes": {"D4": "columns of storey 1 -20%"}}
    named = {"damage": damage, "opinions": {"forest": "D0", "tflite": "D4"}, "model": model}
    named |= placard("red", NOW_S - 60) | {"operator": {"action": "inspect", "who": "The engineer"}}
    return [*sent, state("frame", 1, "alarm", **named), alert("frame", 1, **named)]


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    end = saved_record(folder / "events", scale=2, start_s=NOW_S - 600)
    ended = msgspec.json.decode(msgspec.json.encode(compose.event(NODE, end))) | {
        "node": "pi",
        "seq": 1,
    }
    sites = {"tower": SiteConfig("The Tower", latitude=41.9, longitude=12.5)}
    with pytest.MonkeyPatch.context() as patch, Broker(folder) as broker:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        with running(broker, folder, sites=sites, silent_after_s=9000) as dashboard:
            messages = [*shaken_school(), state("gone", 1, time_s=NOW_S - 5 * 86_400)]
            for site in ("tower", "annex", "slow"):
                messages += [state(site, 1), ended | {"site": site}]
            publish(broker, messages)
            wait_for(lambda: dashboard.fleet.counts["events"] == 47)
            wait_for(lambda: dashboard.fleet.counts["states"] == 45)
            with Uploaders(broker.config(), end.record) as nodes:
                for site in ("tower", "annex"):
                    nodes.offer(site, "pi", end.id)
                wait_for(lambda: len(nodes.settled) == 2)
            dashboard.broker, dashboard.end = broker, end
            yield dashboard
    time.tzset()


def rows(page, address):
    return list(csv.DictReader(io.StringIO(page.request.get(address).body().decode("utf-8-sig"))))


def test_aftershocks_hide_neither_the_main_shock_nor_the_alarm(town, page):
    page.goto(town.url + "buildings/school")
    log = page.inner_text("#log")
    assert "9.65" in log and "That is all." in log and log.count("0.64") < 8
    for chart in ("#history .strip .pin", "#history .chart:has(.line) >> nth=0 >> .mark"):
        assert (
            page.locator(f"{chart}.shaken").count() == page.locator(f"{chart}.alarm").count() == 1
        )
    assert page.locator("#history .minor[x1]").count() == 21


def test_the_report_keeps_what_matters_and_leaves_room_to_write(town, page):
    page.goto(town.url + "buildings/school/report")
    page.emulate_media(media="print")
    text = page.inner_text("#sheet")
    assert "Mode 3" in text and "9.65" in page.inner_text("#sheet .log") and "…" not in text
    assert "That is all." in page.inner_text(".verdict")
    expect(page.locator("#sheet .key-line")).to_have_count(2)
    clipped = "e => e.scrollHeight > e.clientHeight && getComputedStyle(e).overflowY == 'hidden'"
    assert page.eval_on_selector_all("#sheet *", f"all => all.filter({clipped}).length") == 0
    assert page.locator(".ruled").bounding_box()["height"] >= 30 / 25.4 * 96
    for site in ("school", "tower", "frame"):
        page.goto(f"{town.url}buildings/{site}/report")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1, site


@pytest.mark.parametrize("path", ["", "buildings/school", "buildings/school/report"])
def test_a_page_has_one_time_zone(town, page, path):
    page.goto(town.url + path)
    assert set(re.findall(r"\d\d:\d\d ([A-Z]{3})", page.text_content("main"))) == {"JST"}


def test_floors_unmeasured_storeys_and_classes_are_put_in_words(town, page):
    page.goto(town.url + "buildings/school")
    assert re.search(
        r"floors G and 2.*not measured in storeys 3 and 4.*storeys 1 and 2",
        page.inner_text("#elevation"),
        re.S,
    )
    page.goto(town.url + "buildings/frame")
    assert re.search(r"D0: healthy.*D4: col.*20%.*D5: col.*37%", page.inner_text(".classes"))


def test_the_days_for_which_a_node_has_been_away_show_as_a_blank(town, page):
    page.goto(town.url + "buildings/gone")
    last = page.locator(".strip .plot rect").last
    assert float(last.get_attribute("x")[:-1]) + float(last.get_attribute("width")[:-1]) < 5


def test_the_csvs_have_the_storey_the_loss_the_peaks_and_what_people_did(town, page):
    fleet = {row["site"]: row for row in rows(page, town.url + "fleet.csv")}
    assert (fleet["school"]["peak_m_s2"], fleet["school"]["drift_to_floor"]) == ("9.65", "2")
    log = rows(page, town.url + "buildings/frame/log.csv")
    (alarm,), (act,) = ([row for row in log if row["type"] == t] for t in ("alert", "action"))
    for row in (fleet["frame"], alarm, *rows(page, town.url + "buildings/frame/history.csv")):
        assert (row["suspect_storey"], row["stiffness_loss"]) == ("1", "0.37")
    assert (act["who"], act["placard"], act["place"]) == ("The engineer", "red", "node")
    assert rows(page, town.url + "buildings/school/log.csv")[1]["peaks_m_s2"] == "X2:9.65"


def test_a_record_is_drawn_with_its_spectrum_drifts_and_frequency(town, page):
    page.goto(town.url + "buildings/tower")
    expect(page.locator("#waveforms .trace")).to_have_count(6)
    readings = page.eval_on_selector_all(".trace", "all => all.map(e => e.dataset.readings)")
    drawn = max(abs(float(v.replace("−", "-"))) for one in readings for v in json.loads(one))
    assert drawn == pytest.approx(max(p.acceleration_m_s2 for p in town.end.peaks), rel=0.02)
    page.locator(".frequency .plot").hover()
    hertz = re.search(r"x ([\d.]+)", page.inner_text(".frequency output"))
    assert float(hertz[1]) == pytest.approx(1.2, rel=0.1)
    for part in ("#response .line >> nth=0", "#profile .measured[d]", "#profile .interval[d]"):
        assert "L" in page.locator(
            part if "[" in part else part.replace(".line", "path")
        ).get_attribute("d")
    page.goto(town.url + "buildings/slow")
    for part in ("#awaited", "#response", "#profile"):
        expect(page.locator(part)).to_be_visible()


def test_an_earthquake_s_zip_opens_in_assess_and_obspy(town, page, tmp_path):
    quake = town.fleet.earthquakes.of("tower", "pi", town.end.id)
    path = tmp_path / "records.zip"
    path.write_bytes(page.request.get(f"{town.url}api/v1/earthquakes/{quake}/records.zip").body())
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path)
    events, sensors = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("events.csv", "sensors.csv")
    )
    assert {row["site"]: bool(row["file"]) for row in events} == {
        "annex": True,
        "slow": False,
        "tower": True,
    }
    (roof,) = [row for row in sensors if (row["site"], row["channel"]) == ("tower", "X3")]
    assert (roof["latitude"], roof["floor"], roof["height_m"]) == ("41.9", "3", "9")
    (trace,) = obspy.read(tmp_path / roof["file"]).merge().select(id=roof["seed_id"])
    assert np.array_equal(trace.data, swaywatch.read(town.end.record).samples[:, 2])

    graded = json_lines(cli("assess", path, "--json"))
    grade = town.end.assessment.grade
    assert [(one["site"], one["assessment"]["grade"]) for one in graded] == [
        ("annex", grade),
        ("tower", grade),
    ]
    assert swaywatch.assess(path, site="tower").grade == grade
    with pytest.raises(InputError, match="annex/pi"):
        swaywatch.assess(path)
    path.write_bytes(path.read_bytes()[:9999])
    cli("assess", path, code=2)
    assert page.request.get(f"{town.url}api/v1/earthquakes/none/records.zip").status == 404


def test_a_record_that_is_no_record_costs_only_its_charts(town, page):
    path = town.fleet.files.path(("slow", "pi"), f"{town.end.id}.mseed")
    path.parent.mkdir(parents=True)
    for samples, described in (
        (
            b"x" * 999,
            town.fleet.files.record("tower", "pi", path.stem).with_suffix(".json").read_bytes(),
        ),
        (b"", b"["),
    ):
        path.write_bytes(samples)
        path.with_suffix(".json").write_bytes(described)
        assert 'id="profile"' in page.request.get(town.url + "buildings/slow").text()


def test_a_reorder_never_changes_the_link_under_the_pointer_or_the_focus(town, page):
    page.goto(town.url)
    link = page.locator("#site-annex a").first
    link.hover()
    box = link.bounding_box()
    middle = [box["x"] + 5, box["y"] + box["height"] / 2]
    page.mouse.move(*middle)
    page.locator("#site-slow a").first.evaluate("e => e.focus({preventScroll: true})")
    under = "([x, y]) => document.elementFromPoint(x, y).closest('tr').id"
    order = "all => all.map(row => row.id)"
    before = page.eval_on_selector_all("tr[id^=site-]", order)
    publish(town.broker, [alert("a-new", 1, reason=REASON), alert("slow", 1, reason=REASON)])
    expect(page.locator("#site-slow")).to_contain_text("bent the building")
    expect(page.locator("#site-a-new")).to_be_attached()
    expect(page.locator("#held")).to_be_visible()
    assert page.evaluate(under, middle) == "site-annex"
    assert page.eval_on_selector_all("tr[id^=site-]", order) == [*before, "site-a-new"]
    page.mouse.move(1, 1)
    expect(page.locator("#held")).to_be_hidden()
    assert page.eval_on_selector_all("tr[id^=site-]", order)[-1] != "site-a-new"
    expect(page.locator("#site-slow a").first).to_be_focused()


def test_a_tapped_reading_stays_through_an_update_and_the_chart_does_not_move(town, browser):
    with browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True) as phone:
        page = phone.new_page()
        page.goto(town.url + "buildings/school")
        chart = page.locator("figure", has_text="Mode 3")
        chart.scroll_into_view_if_needed()
        box = chart.locator(".plot").bounding_box()
        chart.locator(".plot").tap()
        expect(chart.locator("output")).to_contain_text("2.700 Hz")
        reading = chart.locator("output").inner_text()
        assert chart.locator(".plot").bounding_box() == box
        last = next(
            one
            for one in reversed(shaken_school())
            if one["type"] == "state" and one["site"] == "school"
        )
        publish(town.broker, [last | {"seq": 40, "problems": ["The disk is full. " * 9]}])
        expect(page.locator("#verdict")).to_contain_text("The disk is full.")
        expect(chart.locator("output")).to_be_visible()
        assert chart.locator("output").inner_text() == reading
        assert chart.locator(".plot").bounding_box()["y"] == pytest.approx(box["y"], abs=1)
