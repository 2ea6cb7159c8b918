"""The morning after, in Chromium: the shipped broker, a real node, and an inspector's phone."""

import threading
import time
import zipfile

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from swaywatch_dashboard.config import DashboardConfig, SiteConfig, WebConfig
from swaywatch_dashboard.service import Dashboard
from testkit import yielding
from testkit.broker import wait_for
from testkit.dashboard import publish, running
from testkit.fleet import iso, state
from testkit.people import add_account, sign_in
from testkit.running import Home
from testkit.shipped_broker import ShippedBroker
from testkit.swaying import Swaying

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
RATE_HZ = yielding.RATE_HZ
CHANNELS = [
    {"name": name, "floor": floor, "direction": direction}
    for name, floor, direction in (("X6", 6, "x"), ("Y6", 6, "y"), ("X0", 0, "x"))
]


def record(path, start_s, minutes, seed, shaken_at=None):
    building = Swaying(seed=seed, rate_hz=RATE_HZ)
    roof = np.concatenate([building.window().samples for _ in range(minutes)])
    samples = np.column_stack([roof, 5e-5 * building.rng.standard_normal(len(roof))])
    if shaken_at:
        ground = 4.0 * yielding.ground_motion(np.random.default_rng(3), 40)[None]
        (shaken,) = yielding.shake(np.ones((1, 6)), building.first_hz, np.array(0.005), ground)
        first = shaken_at * 60 * RATE_HZ
        samples[first : first + 40 * RATE_HZ, [0, 2]] += shaken.acceleration[:, [6, 0]]
    table = np.column_stack([start_s + np.arange(len(samples)) / RATE_HZ, samples])
    np.savetxt(path, table, "%.2f,%.6f,%.6f,%.6f", header="time,X6,Y6,X0", comments="")


def test_from_the_shaking_to_a_green_placard_that_ends_the_node_s_alarm(
    browser, receiver, tmp_path
):
    sites = {"school": SiteConfig("Hill School", notify=(receiver.url(),))}
    settings = DashboardConfig(state_dir=tmp_path / "kept", web=WebConfig(port=0), sites=sites)
    broker = ShippedBroker(tmp_path)
    with broker:
        broker.add("dashboard"), broker.add("school/pi")
        mqtt = broker.config(**broker.login("dashboard"))
        with Dashboard(settings, mqtt, threading.Event()) as dashboard:
            wait_for(lambda: dashboard.connected)
            home = Home(
                tmp_path / "node",
                site="school",
                node="pi",
                sources=[{"type": "file", "path": "*.csv", "unit": "m/s^2", "channels": CHANNELS}],
                building={"type": "concrete-frame", "code": "low", "storeys": 6},
                mqtt=broker.node_settings("school/pi"),
                command_key=dashboard.fleet.people.store.public_key,
            )
            live_through_the_morning(browser, dashboard, home, receiver)
        assert not dashboard.failed


def live_through_the_morning(browser, dashboard, home, receiver):
    url, start_s = dashboard.url, (time.time() // 60 - 37) * 60
    add_account(dashboard.fleet, "City engineer", "viewer")
    add_account(dashboard.fleet, "Field inspector", "inspector", "school")
    desk, phone = browser.new_page(), browser.new_page(**PHONE)
    sign_in(desk, url, "City engineer")

    # The building is shaken, and its node reports that.
    record(home.folder / "1.csv", start_s, 37, seed=1, shaken_at=16)
    home.cli("run")
    assert home.status()["state"] == "alarm"
    expect(desk.locator("h1")).to_contain_text("Inspect Hill School first")
    wait_for(receiver.titles)
    desk.get_by_role("link", name="Earthquakes").click()
    desk.locator('main a[href^="/earthquakes/"]').first.click()
    row = desk.locator("#site-school")
    expect(row.locator(".place")).to_have_text("1")
    expect(row.locator(".kind")).to_contain_text(home.status()["earthquake"]["grade"].title())
    with desk.expect_download() as download:
        desk.get_by_role("link", name="Records (zip)").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        (kept,) = (archive.read(name) for name in archive.namelist() if name.endswith(".mseed"))
    assert [kept] == [path.read_bytes() for path in home.state_dir.glob("events/*.mseed")]

    # The node is down. A red placard counts at once all the same.
    sign_in(phone, url, "Field inspector")
    phone.get_by_role("link", name="Hill School").first.tap()
    expect(phone.locator("#record svg path").first).to_be_attached()
    phone.get_by_role("link", name="Record an inspection").tap()
    phone.get_by_label("Red: unsafe").tap()
    phone.get_by_label("Findings").fill("Shear cracks in storey 1.")
    Image.new("RGB", (3000, 2000), "grey").save(home.folder / "crack.jpg")
    phone.get_by_label("Photographs").set_input_files([home.folder / "crack.jpg", home.path])
    phone.get_by_role("button", name="Record it").tap()
    latest = phone.locator("#people li").first
    expect(latest.locator("[data-status]")).to_have_attribute("data-status", "pending")
    expect(latest).to_contain_text("node.yaml")  # it is no photograph
    latest.locator("img").scroll_into_view_if_needed()
    expect(latest.locator("img")).to_have_js_property("naturalWidth", 2048)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    expect(row.locator(".placard.red")).to_be_visible()

    # The node comes back, and takes it. After the repair, green ends its alarm.
    record(home.folder / "2.csv", start_s + 37 * 60, 5, seed=2)
    home.configure(source={"speed": 1})
    with home.running():
        expect(latest.locator("[data-status]")).to_have_attribute("data-status", "done")
        assert home.status()["inspection"]["placard"] == "red"
        wait_for(lambda: dashboard.fleet.sites["school"]["pi"].inspection)
        phone.get_by_role("link", name="Record an inspection").tap()
        phone.get_by_label("Green: inspected").tap()
        phone.get_by_label("Findings").fill("The cracks are in the plaster.")
        phone.get_by_role("button", name="Record it").tap()
        expect(latest).to_contain_text("plaster")
        expect(latest.locator("[data-status]")).to_have_attribute("data-status", "done")
        status = home.status()
        assert (status["state"], status["inspection"]["who"]) == ("normal", "Field inspector")
        expect(row.locator(".placard.green")).to_be_visible()
        expect(row.locator(".place")).to_be_empty()
        expect(row).not_to_contain_text("Alarm")
        wait_for(lambda: "Alarm ended: Hill School" in receiver.titles())
    for path in ("fleet.csv", "buildings/school/log.csv", "buildings/school/report"):
        text = desk.request.get(url + path).text()
        assert "Field inspector" in text and "plaster" in text, path


def test_closing_from_two_browsers_loses_no_word_and_ends_no_unseen_alarm(
    browser, broker, tmp_path
):
    def alarm(stream, ago_s):
        # Alarms that began in the same second are taken for one.
        own = {"since": iso(time.time() - ago_s), "reason": f"Finding {stream}."}
        publish(broker, [state("a", 1, "alarm", stream=stream, **own)])
        publish(broker, [state("a", 1, "learning", stream=f"after-{stream}")])
        wait_for(lambda: "a" in fleet.sites and fleet.sites["a"]["pi"].current == f"after-{stream}")

    with running(broker, tmp_path) as dashboard:
        fleet, (first, second) = dashboard.fleet, (browser.new_page(), browser.new_page(**PHONE))
        alarm("one", 600)
        first.goto(dashboard.url + "buildings/a/close")
        first.get_by_label("Your name").fill(" ")
        first.get_by_label("What was found").fill("No cracks.")
        first.get_by_role("button", name="Close it").click()
        expect(first.locator(".form").get_by_role("alert")).to_be_visible()
        expect(first.get_by_label("What was found")).to_have_value("No cracks.")

        alarm("two", 0)
        first.get_by_label("Your name").fill("First")
        first.get_by_role("button", name="Close it").click()
        expect(first.locator("form.card")).to_contain_text("Finding two.")
        assert len(fleet.sites["a"]["pi"].carried) == 2

        second.goto(dashboard.url + "buildings/a/close")
        second.get_by_label("Your name").fill("Second")
        second.get_by_label("What was found").fill("A wide crack in the stairwell.")
        first.get_by_role("button", name="Close it").click()
        expect(first.locator("#verdict .badge")).to_have_text("Learning")
        second.get_by_role("button", name="Close it").click()
        expect(second.locator(".form").get_by_role("alert")).to_be_visible()
        for words in ("No cracks.", "A wide crack in the stairwell."):
            expect(first.locator("#people")).to_contain_text(words)
