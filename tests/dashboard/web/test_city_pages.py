"""The fleet, the map and an earthquake in headless Chromium."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from swaywatch_dashboard.config import MapConfig, SiteConfig
from swaywatch_dashboard.wording import when
from testkit.broker import Broker, free_port, wait_for
from testkit.city import end, placed, start
from testkit.dashboard import publish, running
from testkit.fleet import START_S, iso, placard, state

expect.set_options(timeout=60_000)

MARKUP = "'\"><img src=/planted>" + " Wide" * 40
GRADES = ("complete", "extensive", None, "moderate", "slight", "none")
BLOCKS = [f"b{number}" for number in range(1, 31)]


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    folder, began_s = tmp_path_factory.mktemp("city"), time.time() - 60
    sites = {
        site: placed(n % 6, n // 6, name=f"Block {n + 1}", use="housing", occupants=100 - n)
        for n, site in enumerate(BLOCKS)
    }
    sites |= {"e": placed(2.5, 2.5, name="École Østre"), "never": SiteConfig(MARKUP)}
    sites |= {"odd": placed(3, -1, name=MARKUP, use=MARKUP, occupants=9000)}
    with Broker(folder) as broker, running(broker, folder, sites=sites, silent_after_s=900) as it:
        messages = [end(site, began_s, GRADES[n % 6]) for n, site in enumerate(BLOCKS)]
        messages += [state(site, 1) for site in (*BLOCKS, "odd")]
        messages += [start("odd", began_s), state("e", 1, "alarm", acknowledged=True)]
        publish(broker, messages)
        wait_for(lambda: it.fleet.counts["states"] == 32 and it.fleet.counts["events"] == 31)
        wait_for(lambda: it.fleet.sites["odd"]["pi"].live_s)
        broker.publish("swaywatch/odd/pi/status", "offline")
        wait_for(lambda: it.fleet.statuses("odd")[0].absence)
        it.broker, it.began_s = broker, began_s
        it.quake = f"{it.url}earthquakes/{it.fleet.earthquakes.sequences[0].id}"
        yield it


def test_search_finds_the_words_that_rows_show_and_no_others(city, page):
    def found(query):
        page.goto(f"{city.url}?{query}")
        return page.locator(".fleet tbody tr").evaluate_all("rows => rows.map(r => r.id.slice(5))")

    assert found("q=ecole+ostre") == found("q=acknowledged") == ["e"]
    assert found("q=silent") == ["odd", "never"]
    assert len(found("q=shaken")) == 31
    assert "odd" not in found("q=reason+for+normal"), "a silent node's last words are not shown"
    assert found("q=span") == found("q=lost") == []
    assert found("q=block&order=name") == BLOCKS


@pytest.mark.parametrize("width", [360, 870, 1170])
def test_pages_fit_their_width_and_no_cells_collide(city, page, width):
    page.set_viewport_size({"width": width, "height": 740})
    addresses = (city.quake, f"{city.quake}/summary", f"{city.url}map", f"{city.url}earthquakes")
    for address in (*addresses, city.url):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == width, address
        assert page.locator("main img").count() == 0
        spilling = (
            "cells => cells.filter(c => c.scrollWidth > c.clientWidth + 1).map(c => c.innerText)"
        )
        assert page.locator(".fleet tbody :is(th, td)").evaluate_all(spilling) == [], address
    box = page.get_by_label("Order")
    shown = box.bounding_box()["width"]
    box.evaluate("box => Object.assign(box.style, {maxWidth: 'none', flex: 'none'})")
    assert box.bounding_box()["width"] == shown


def test_summary_of_the_longest_kind_is_one_page_with_its_map(city, page):
    page.goto(f"{city.quake}/summary")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
    page.emulate_media(media="print")
    assert page.locator("#sheet").evaluate("it => it.scrollHeight <= it.clientHeight")
    expect(page.locator("#map .building")).to_have_count(31)
    expect(page.locator("#totals dd")).to_have_text(["20", "6", "5", "0"])


def test_ranking_and_map_follow_a_revision_and_keep_the_view(city, page):
    page.goto(city.url)
    page.locator("#recent").click()
    rows = page.locator("#ranking tr[id^=site-]")
    expect(rows.first).to_have_id("site-b1")
    expect(rows.nth(5)).to_have_id("site-odd")
    expect(page.locator("#site-b4")).to_contain_text("moderate 70%")
    shapes = page.locator("#map use").evaluate_all(
        "uses => uses.map(use => document.querySelector(use.href.baseVal).innerHTML)"
    )
    assert (len(shapes), len(set(shapes))) == (31, 6)

    scale = page.locator(".leaflet-control-scale-line")
    before = scale.inner_text()
    page.get_by_label("Zoom out").click()
    expect(scale).not_to_have_text(before)
    zoomed = scale.inner_text()
    publish(city.broker, [end("b6", city.began_s, "complete", revision=1)])
    expect(rows.nth(1)).to_have_id("site-b6")
    expect(page.locator("#map a[href$='/b6'] .mark-complete")).to_be_visible()
    expect(scale).to_have_text(zoomed)
    page.locator("#map a[href$='/b1'] .mark").click()
    expect(page.locator("h1")).to_contain_text("Block 1")


def test_map_takes_tiles_from_the_given_address(broker, tmp_path, page):
    origin = f"http://127.0.0.1:{free_port()}"
    tile = '<svg xmlns="http://www.w3.org/2000/svg"/>'
    page.route(f"{origin}/**", lambda route: route.fulfill(body=tile, content_type="image/svg+xml"))
    settings = MapConfig(origin + "/{z}/{x}/{y}.svg", "<b>The surveyors</b>")
    with running(broker, tmp_path, sites={"a": placed()}, map=settings) as dashboard:
        page.goto(f"{dashboard.url}map")
        loaded = page.locator(".leaflet-tile-loaded").first
        expect(loaded).to_have_attribute("src", re.compile(rf"{origin}/16/\d+/\d+\.svg"))
        expect(page.locator(".leaflet-control-attribution")).to_contain_text("<b>The surveyors")


def test_fleet_keeps_the_worst_through_aftershocks_and_dead_sensors(broker, tmp_path, page):
    now_s = time.time()

    def alarm(site, seq, frequency_hz):
        modes = [{"frequency_hz": frequency_hz, "baseline_hz": 2}]
        return state(site, seq, "alarm", since=iso(now_s - 9000), modes=modes)

    messages = [
        end("eighty", now_s - 9000 + 300 * n, peak=0.64, assessment=None) for n in range(22)
    ]
    messages[0] = end("eighty", now_s - 9000, peak=9.65, assessment=None)
    messages += [alarm("forty", 1, 1.82), alarm("eighty", 1, 1.4), alarm("eighty", 2, None)]
    messages += [alarm("inspected", 1, 1.0) | placard("red", now_s - 60)]
    with running(broker, tmp_path) as dashboard:
        publish(broker, messages)
        wait_for(lambda: dashboard.fleet.counts["states"] + dashboard.fleet.counts["events"] == 26)
        page.goto(dashboard.url)
        expect(page.locator(".fleet tbody th a")).to_have_text(["eighty", "forty", "inspected"])
        expect(page.locator("#site-eighty")).to_contain_text("30.0%")
        expect(page.locator("#site-eighty .flags")).to_contain_text(when(now_s - 9000))


def test_largest_words_never_reassure_about_what_is_not_heard(broker, tmp_path, page):
    def heading(then):
        wait_for(then)
        page.goto(dashboard.url)
        return page.inner_text("h1")

    with running(broker, tmp_path, sites={"a": SiteConfig(), "b": SiteConfig()}) as dashboard:
        fleet = dashboard.fleet
        publish(broker, [state("a", 1)])
        assert heading(lambda: fleet.counts["states"]) == "Nothing is known of 1 building of 2"
        expect(page.locator("#site-b")).to_contain_text("No node reports")
        assert page.request.get(f"{dashboard.url}buildings/b").ok
        publish(broker, [state("b", 1)])
        assert heading(lambda: fleet.counts["states"] == 2) == "No change in any building"
        broker.publish("swaywatch/b/forwarder/status", "offline")
        assert heading(lambda: fleet.statuses("b")[1:]) == "Nothing is known of 1 building of 2"
        expect(page.locator("#site-b")).to_contain_text("b/forwarder")
        broker.stop()
        assert heading(lambda: fleet.links.outage) == "The buildings' state is not known"


def test_every_view_asks_for_another_visit_after_shaking_since_green(bench):
    def shown():
        (site,) = bench.get("/api/v1/sites").json()
        mark = re.search(r"data-points='(.*?)'", bench.get("/map").text)[1]
        heading = re.search(r"<h1>(.*?)</h1>", bench.get("/").text, re.S)[1]
        return site["to_inspect"], json.loads(mark)[0][2], "inspect" in heading

    bench.restart(sites={"a": placed()})
    green = placard("green", START_S)
    bench.state("a", 1, "watch", reason_code="placard_green", **green)
    assert shown() == (False, "green", False)
    bench.now_s += 60
    bench.send(end("a", bench.now_s - 30))
    bench.state("a", 2, **green)
    assert shown() == (True, "watch", True)


def test_row_gives_whole_first_sentences_and_signing_in_comes_back_to_the_form(bench):
    bench.state("a", 1, "alarm", reason="It drifted by 1.20%. " * 20 + "Last.")
    row = re.search(r'<td class="reason">(.*?)<', bench.get("/").text, re.S)[1]
    assert row.strip() == "It drifted by 1.20%. " * 10 + "…"
    assert "Last." in bench.get("/buildings/a").text
    assert "/sign-in?next=/buildings/a/inspect" in bench.get("/buildings/a/inspect").text


def test_browser_keeps_the_scripts_but_never_a_page(bench):
    script = bench.get("/static/leaflet/leaflet.js").headers
    again = bench.get("/static/leaflet/leaflet.js", headers={"if-none-match": script["etag"]})
    assert (script["cache-control"], again.status) == ("no-cache", 304)
    assert bench.get("/").headers["cache-control"] == "no-store"
