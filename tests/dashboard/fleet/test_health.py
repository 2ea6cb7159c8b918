"""Each computer's health, on the System page and in /metrics."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from swaywatch import config
from swaywatch.release import VERSION
from swaywatch.runtime.forward import forward
from swaywatch.sources.registry import open_sources
from swaywatch_dashboard.people.rights import Visitor
from swaywatch_dashboard.web import metrics
from testkit import sensing
from testkit.broker import wait_for
from testkit.dashboard import running
from testkit.fleet import earthquake, health, iso, placard
from testkit.running import Home

FLAT = {"ok": False, "faults": [{"channel": "X0", "fault": "flat"}]}


def scrape(bench, **labels):
    return {
        sample.name.removeprefix("swaywatch_"): sample
        for family in text_string_to_metric_families(bench.get("/metrics").text)
        for sample in family.samples
        if labels.items() <= sample.labels.items()
    }


def values(bench, **labels):
    return {name: sample.value for name, sample in scrape(bench, **labels).items()}


def computers(fleet):
    return {each.node: each for each in metrics.computers(fleet, lambda _: True)}


def forwarder(bench, **fields):
    sensors = [{"channels": ["X0"]}, {"channels": ["T"], "failure": fields.pop("failure", None)}]
    own = {"node": "ground", "role": "forwarder", "sensors": sensors}
    bench.send(health("a", bench.now_s, **own | fields))


def test_a_nodes_version_disk_clock_and_sensors_are_exposed(bench):
    bench.state("a", 1, version="0.2.0", quality=FLAT)
    bench.send(health("a", bench.now_s + 45, clock_ok=False))
    assert scrape(bench, node="pi")["node_info"].labels["version"] == "0.2.0"
    assert values(bench, node="pi") == {
        "node_info": 1, "node_up": 1, "node_problems": 0, "node_sensor_faults": 1,
        "node_last_heard_timestamp_seconds": bench.now_s,
        "node_start_time_seconds": bench.now_s - 86_400,
        "node_disk_free_bytes": 2e10, "node_disk_size_bytes": 3e10, "node_disk_writable": 1,
        "node_clock_synchronised": 0, "node_clock_offset_seconds": 45,
    }  # fmt: skip
    assert computers(bench.fleet)["pi"].concerns == ["sensor", "clock"]


def test_a_first_release_node_shows_what_its_states_say_and_no_disk(bench):
    bench.state("a", 1, version="0.2.0"), bench.send(health("a", bench.now_s))
    bench.wait(900, 900), bench.state("a", 2)  # it was rolled back, and its health is retained
    pi = computers(bench.fleet)["pi"]
    assert (pi.version, pi.disk, pi.clock_ok, pi.faults) == ("0.1.0", None, True, ())


def test_a_silent_node_keeps_the_disk_that_may_say_why(bench):
    full = {"free_bytes": 0, "size_bytes": 10**10, "writable": True}
    bench.state("a", 1), bench.send(health("a", bench.now_s, disk=full))
    bench.wait(3600, 3600)
    assert computers(bench.fleet)["pi"].concerns == ["silent", "disk"]


def test_a_forwarder_has_its_own_failures_and_the_faults_that_its_judge_finds(bench):
    bench.state("a", 1, quality=FLAT)
    forwarder(bench, failure="No such device.")
    assert set(computers(bench.fleet)["ground"].faults) == {"X0: flat", "T: unreadable"}
    assert [node.node for node in bench.fleet.statuses("a")] == ["pi"]


def test_a_silent_forwarder_is_listed_only_while_a_node_reads_it(bench):
    forwarder(bench)
    assert bench.order() == [] and computers(bench.fleet)["ground"].up
    bench.wait(900, 900)
    bench.state("a", 1), bench.send(health("a", bench.now_s, forwarders=["ground", "unheard"]))
    ups = {name: each.up for name, each in computers(bench.fleet).items()}
    assert ups == {"pi": True, "ground": False, "unheard": None}
    bench.send(health("a", bench.now_s))
    assert list(computers(bench.fleet)) == ["pi"]


def test_a_retained_health_is_as_old_as_it_says_and_tells_nothing_of_the_clock(bench):
    bench.state("a", 1), bench.send(health("a", bench.now_s, forwarders=["ground"]))
    bench.send(health("a", bench.now_s - 3600, node="ground", role="forwarder"), retained=True)
    ground = computers(bench.fleet)["ground"]
    assert (ground.up, ground.ahead_s) == (False, None)


@pytest.mark.parametrize(
    "spoilt",
    [
        {"site": "b"},
        {"uptime_s": 1e99},
        {"forwarders": ['"><b>']},
        {"version": "x" * 20_000},
        {"disk": {"free_bytes": -1}},
    ],
)
def test_a_bad_health_is_dropped(bench, spoilt):
    bench.deliver("swaywatch/a/pi/health", json.dumps(health("a", bench.now_s) | spoilt).encode())
    assert (bench.fleet.counts["dropped"], bench.fleet.health.sites) == (1, {})


def test_a_nodes_words_stay_text(bench):
    odd = '<b>"\n\\'
    forwarder(bench, version=odd, failure=odd, time=iso(0))
    assert scrape(bench, node="ground")["node_info"].labels["version"] == odd
    assert "<b>" not in bench.get("/system").text


def test_a_buildings_condition_grade_and_placard_are_exposed(bench):
    fields = earthquake("moderate", bench.now_s - 60)
    bench.state("a", 1, "alarm", **fields | placard("red", bench.now_s, *fields["alarms"]))
    bench.state("b", 1, "unknown", **earthquake(None, bench.now_s))
    found = scrape(bench, site="a")
    words = {key: found[f"building_{key}"].labels[key] for key in ("condition", "grade", "placard")}
    assert words == {"condition": "alarm", "grade": "moderate", "placard": "red"}
    assert scrape(bench, site="b")["building_grade"].labels["grade"] == "unknown"


def test_the_page_puts_what_needs_attention_first_and_finds_the_rest(bench):
    def shown(query=""):
        return re.findall(r'id="node-(\w+)\.', bench.get(f"/system{query}").text)

    for number in range(120):
        bench.state(f"s{number:03}", 1, **({"quality": FLAT} if number == 119 else {}))
    assert (shown()[:2], len(shown())) == (["s119", "s000"], 100)
    assert (shown("?q=sensor"), shown("?q=S118"), shown("?q=0.2.0")) == (["s119"], ["s118"], [])


def test_a_visitor_gets_only_their_own_sites(bench):
    for site in ("mine", "theirs"):
        bench.state(site, 1), bench.state(site, 3), bench.send(health(site, bench.now_s))
    found = metrics.computers(bench.fleet, Visitor("viewer-1", {"mine": "viewer"}).sees)
    assert [each.site for each in found] == ["mine"]


def forwarding(home):
    settings = config.load(home.path)
    return sensing.running(forward, settings, open_sources(settings))


def test_a_real_node_and_its_forwarder_report_their_health(broker, tmp_path):
    mqtt = {"url": broker.url}
    broken = {"type": "adxl355", "device": str(tmp_path / "no-spi")}
    sources = [{"type": "mqtt", "nodes": ["ground"]}]
    judge = Home(tmp_path / "roof", site="a", node="roof", mqtt=mqtt, sources=sources)
    ground = Home(tmp_path / "ground", site="a", node="ground", mqtt=mqtt, sources=[broken])
    with running(broker, tmp_path) as dashboard, judge.running(), forwarding(ground):
        wait_for(lambda: sum(bool(e.disk) for e in computers(dashboard.fleet).values()) == 2)
        wait_for(lambda: computers(dashboard.fleet)["ground"].faults)
        wait_for(lambda: dashboard.fleet.files.backed_up_s("a", "ground"))
        found = computers(dashboard.fleet)
    assert [(e.role, e.version) for e in found.values()] == [
        ("node", VERSION),
        ("forwarder", VERSION),
    ]
    assert all(
        0 < e.disk.free_bytes < e.disk.size_bytes and e.disk.writable for e in found.values()
    )
    assert all(abs(e.ahead_s) < 30 for e in found.values())
