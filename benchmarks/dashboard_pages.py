"""How fast the pages load and show an alert, with a large fleet and a month of history.

python -m benchmarks.dashboard_pages [--nodes N] [--days N] [--keep FOLDER]
"""

import os
import random
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
from paho.mqtt.client import Client
from playwright.sync_api import Browser

from benchmarks import dashboard_fleet as rig
from swaywatch.broker.link import Delivery
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.fleet.history import point_of, thinned
from swaywatch_dashboard.fleet.store import HOUR_S, HOURS, MINUTES, THINNING, FleetStore
from testkit.broker import Broker
from testkit.dashboard import chromium, command

TRIES = 6


def fill(folder: Path, nodes: int, days: int) -> None:
    """Write the history as thinning leaves it, which is far quicker than living through it."""
    count, now_s = days * 1440, time.time()
    last = int(now_s) // 60 - 1
    points = [point_of(rig.state("", n, 60 * n)) for n in range(last - count + 1, last + 1)]
    border_s = (now_s - THINNING[0][1]) // HOUR_S * HOUR_S
    hours = thinned([each for each in points if each.time_s < border_s], HOUR_S)
    minutes = [each for each in points if each.time_s >= border_s]
    store = FleetStore(folder)
    fleet = Fleet(DashboardConfig(), store)
    for index in range(nodes):
        for level, rows in ((HOURS, hours), (MINUTES, minutes)):
            for point in rows:
                store.add_point(index, point, level)
        fleet.take("history", [_received(rig.site_name(index), last, 60 * last)])
    store.close()


def _received(site: str, seq: int, time_s: float) -> Delivery:
    payload = msgspec.json.encode(rig.state(site, seq, time_s))
    return Delivery(f"swaywatch/{site}/pi-1/state", payload, False, 0)


def measure(browser: Browser, pid: int, url: str, sites: list[str], sender: Client) -> None:
    page, inspector = browser.new_page(), browser.new_browser_cdp_session()

    def cpu_s() -> float:
        return rig.cpu_s(pid) + rig.browser_cpu_s(inspector)

    def load(address: str) -> tuple[float, float]:
        before_s = cpu_s()
        return rig.seconds_to_load(page, address), cpu_s() - before_s

    def alert(site: str, address: str) -> tuple[float, float]:
        page.goto(address)
        time.sleep(1 + random.random() / 2)
        before_s, sent_s = cpu_s(), time.time()
        reason = f"An alarm at {sent_s}."
        sender.publish(f"swaywatch/{site}/pi-1/alert", rig.alert(site, reason), 1)
        return rig.seconds_until_shown(page, reason, sent_s), cpu_s() - before_s

    page.goto(f"{url}system")
    page.get_by_text("Not connected").first.wait_for(state="detached", timeout=0)
    pages = {site: f"{url}buildings/{site}?period=30d" for site in sites[TRIES:]}
    report("Fleet page", [load(url) for _ in range(TRIES)])
    report("Building page, 30 days", [load(address) for address in pages.values()])
    report("Alert to the fleet page", [alert(site, url) for site in sites[:TRIES]])
    report("Alert to the building page", [alert(*each) for each in pages.items()])


def report(what: str, tries: list[tuple[float, float]]) -> None:
    walls, cpus = zip(*tries, strict=True)
    click.echo(
        f"{what}: median {statistics.median(walls):.2f} s, worst {max(walls):.2f} s; "
        f"CPU time: median {statistics.median(cpus):.2f} s, worst {max(cpus):.2f} s"
    )


@click.command()
@click.option("--nodes", default=1000, show_default=True)
@click.option("--days", default=30, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the history here, for reuse.")
def main(nodes: int, days: int, keep: Path | None) -> None:
    with TemporaryDirectory() as scratch, Broker(scratch) as broker:
        folder = keep or Path(scratch) / "dashboard"
        if not folder.exists():
            fill(folder, nodes, days)
        size_mb = (folder / "history.sqlite").stat().st_size / 1e6
        click.echo(f"{nodes} nodes, {days} days: {size_mb:.0f} MB")
        sites, now_s = [rig.site_name(index) for index in range(nodes)], time.time()
        options = ("--broker", broker.url, "--port", 0, "--state-dir", folder)
        with broker.subscribe("unused") as sender:
            for site in sites:
                topic, payload, *_ = _received(site, int(now_s) // 60, now_s)
                sender.client.publish(topic, payload, 0, retain=True)
            with command("dashboard", *options) as (process, url), chromium() as browser:
                measure(browser, process.pid, url, random.sample(sites, 2 * TRIES), sender.client)
                click.echo(f"Dashboard: {rig.peak_memory_mb(process.pid):.0f} MB at most")
    click.echo(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
