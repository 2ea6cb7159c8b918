"""How soon an earthquake's ranked page is right, and how fast it loads, in a large fleet.

python -m benchmarks.dashboard_earthquake [--nodes N] [--shaken N]

Every node sends a state a minute throughout. The shaken ones send their `start` in the first
20 s and their `end` in the last 20 s of one minute, alert if they are damaged, and then upload
their record. The last `end` is the gravest, and one browser has the page open all the while.
The order that the page must show is worked out here, from the grades and the occupants.
"""

import json
import os
import random
import statistics
import threading
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

import click
import msgspec
from paho.mqtt.client import Client
from playwright.sync_api import Page

from benchmarks import dashboard_fleet as rig
from swaywatch.protocol.earthquake import GRADES
from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.web.earthquake_pages import ROWS_A_PAGE
from testkit import city, fleet
from testkit.broker import Broker, wait_for
from testkit.dashboard import chromium, command
from testkit.recipients import Receiver, digests
from testkit.uploads import Uploaders, saved_record

NODE = "pi-1"
LOADS = 6
SHARES = {"none": 60, "slight": 25, "moderate": 10, "extensive": 5}
SHOWN = "[...document.querySelectorAll('#ranking tr[id^=site-]')].map(row => row.id.slice(5))"


def configure(folder: Path, sites: list[str], occupants: list[int], notify: str) -> Path:
    chance, rows = random.Random(1), ["site,name,latitude,longitude,use,occupants"]
    for site, people in zip(sites, occupants, strict=True):
        place = f"{chance.gauss(40, 0.04):.5f},{chance.gauss(13, 0.07):.5f}"
        rows.append(f"{site},Block {site[5:]},{place},housing,{people}")
    (folder / "sites.csv").write_text("\n".join(rows))
    settings = {"sites_file": "sites.csv", "state_dir": "dashboard", "notify": [notify]}
    (path := folder / "dashboard.yaml").write_text(json.dumps(settings))
    return path


def send_state(client: Client, site: str, seq: int, held: dict[str, Any]) -> None:
    state = msgspec.to_builtins(rig.state(site, seq, time.time())) | held.get(site, {})
    client.publish(f"swaywatch/{site}/{NODE}/state", msgspec.json.encode(state), 1, retain=True)


def keep_reporting(
    client: Client, sites: list[str], held: dict[str, Any], stop: threading.Event
) -> None:
    began_s, sent = time.monotonic(), 0
    while not stop.wait(0.05):
        while sent < (time.monotonic() - began_s) / STATE_INTERVAL_S * len(sites):
            send_state(client, sites[sent % len(sites)], 1 + sent // len(sites), held)
            sent += 1


def script(grades: dict[str, str], began_s: float) -> list[tuple[float, dict[str, Any]]]:
    messages, own = [], {"node": NODE, "stream": rig.state("", 0, 0).stream}
    for index, (site, grade) in enumerate(grades.items()):
        start_s, end_s = (began_s + at + 20 * index / len(grades) for at in (0, 40))
        messages.append((start_s + 1, city.start(site, start_s) | own))
        if grade != "none":
            found = fleet.earthquake(grade, start_s, city.event_id(start_s))
            messages.append(
                (end_s, fleet.alert(site, 0, time_s=end_s, cause="drift", **found) | own)
            )
        messages.append((end_s, city.end(site, start_s, grade, lasted_s=end_s - start_s) | own))
    return sorted(messages, key=lambda each: each[0])


def play(
    messages: list[tuple[float, dict[str, Any]]],
    client: Client,
    uploaders: Uploaders,
    held: dict[str, Any],
) -> None:
    for due_s, message in messages:
        time.sleep(max(due_s - time.time(), 0))
        client.publish(fleet.topic(message), json.dumps(message), 1)
        if message["type"] == "alert":
            names = ("state", "since", "reason", "version", "earthquake", "alarms")
            held[message["site"]] = {name: message[name] for name in names}
        elif message["event"] == "end":
            uploaders.offer(message["site"], NODE, message["id"])


def fetch(address: str) -> Any:
    with urlopen(address) as reply:
        return json.load(reply)


def measure(
    page: Page,
    url: str,
    order: list[str],
    last_s: float,
    uploaders: Uploaders,
    cpu_s: Callable[[], float],
) -> None:
    right = f"order => String({SHOWN}) == String(order) && Date.now()"
    shown = page.wait_for_function(right, arg=order[:ROWS_A_PAGE], polling=50, timeout=120_000)
    click.echo(
        f"The open page is right {shown.json_value() / 1000 - last_s:.2f} s after the last event"
    )
    (quake,) = fetch(f"{url}api/v1/earthquakes")
    assert [site["site"] for site in quake["sites"]] == order
    click.echo(
        f"The API has all {len(order):,} in order, when asked at {time.time() - last_s:.2f} s"
    )
    for what, address in (("Ranked page", page.url), ("Fleet page", url), ("Map", f"{url}map")):
        before, before_s = len(uploaders.waiting), cpu_s()
        loads = [rig.seconds_to_load(page, address) for _ in range(LOADS)]
        click.echo(
            f"{what}: median {statistics.median(loads):.2f} s, worst {max(loads):.2f} s, with "
            f"{before:,} to {len(uploaders.waiting):,} records still to come; "
            f"{(cpu_s() - before_s) / LOADS:.2f} s of CPU time a load, all other work included"
        )


@click.command()
@click.option("--nodes", default=10_000, show_default=True)
@click.option("--shaken", default=1000, show_default=True)
def main(nodes: int, shaken: int) -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    chance, sites = random.Random(100_001), [rig.site_name(index) for index in range(nodes)]
    occupants = dict(zip(sites, chance.sample(range(1, 2 * nodes), nodes), strict=True))
    drawn = [*chance.choices(list(SHARES), list(SHARES.values()), k=shaken - 1), "complete"]
    grades = dict(zip(chance.sample(sites, shaken), drawn, strict=True))
    order = sorted(grades, key=lambda site: (-GRADES.index(grades[site]), -occupants[site]))
    held: dict[str, Any] = {}
    stop, receiver = threading.Event(), Receiver()
    with TemporaryDirectory() as scratch, Broker(scratch) as broker, chromium() as browser:
        path = configure(Path(scratch), sites, list(occupants.values()), receiver.url())
        record = saved_record(Path(scratch) / "record").record
        with (
            command("dashboard", "-c", path, "--broker", broker.url, "--port", 0) as (process, url),
            broker.subscribe("unused") as sender,
            Uploaders(broker.config(), record) as uploaders,
        ):
            page, client = browser.new_page(), sender.client
            inspector = browser.new_browser_cdp_session()
            for site in sites:
                send_state(client, site, 0, held)
            threading.Thread(target=keep_reporting, args=(client, sites, held, stop)).start()
            try:
                while len(fetch(f"{url}api/v1/sites?show=silent")):
                    time.sleep(2)
                began_s, cpu_s = time.time(), rig.cpu_s(process.pid)
                messages = script(grades, began_s)
                player = threading.Thread(target=play, args=(messages, client, uploaders, held))
                player.start()
                time.sleep(3)
                quakes = wait_for(lambda: fetch(f"{url}api/v1/earthquakes"))
                page.goto(f"{url}earthquakes/{quakes[0]['id']}")
                player.join()
                measure(
                    page,
                    url,
                    order,
                    messages[-1][0],
                    uploaders,
                    lambda: rig.cpu_s(process.pid) + rig.browser_cpu_s(inspector),
                )
                page.close()
                (digest,) = wait_for(lambda: digests(receiver), 120)
                click.echo(
                    f"The digest came {digest['at_s'] - began_s:.0f} s after the first shaking"
                )
                wait_for(lambda: not uploaders.waiting, 600)
                last_s = max(uploaders.settled.values()) - messages[-1][0]
                click.echo(f"The last record came {last_s:.0f} s after the last event")
                share = (rig.cpu_s(process.pid) - cpu_s) / (time.time() - began_s)
                memory = rig.peak_memory_mb(process.pid)
                click.echo(f"Dashboard: {share:.0%} of a core, {memory:.0f} MB at most")
            finally:
                stop.set()
                receiver.close()
    click.echo(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
