"""The shipped rules, under promtool, on what a real dashboard exposes."""

import re
import subprocess
from contextlib import closing

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from swaywatch_dashboard.fleet.links import FeedTrouble
from testkit.fleet import Bench, health
from testkit.needs import ROOT, program
from testkit.recipients import Receiver

RULES = ROOT / "deploy" / "prometheus" / "alerts.yaml"
BY_NAME = {
    rule["alert"]: rule
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
HOURS = 26


def promtool(*arguments, text=None):
    done = subprocess.run(
        [program("promtool"), *arguments], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closing(Receiver()) as to, closing(Bench(tmp_path / "d", notify=(to.url(),))) as bench:
        yield bench


def series(bench):
    """Its metrics as they now are, for a day. Prometheus's clock starts at 0, which is now."""
    for family in text_string_to_metric_families(bench.get("/metrics").text):
        for name, labels, value, *_ in family.samples:
            pairs = ",".join(f'{k}="{v}"' for k, v in (labels | {"job": "swaywatch"}).items())
            if name.endswith(("timestamp_seconds", "time_seconds")):
                value -= bench.now_s
            elif name == "swaywatch_dashboard_disk_free_bytes":
                value = 1e12
            yield f"{name}{{{pairs}}}", f"{value:.0f}x{12 * HOURS}"


def assert_firing(folder, inputs, expected, hours=HOURS - 1):
    """`expected` maps each alert to the sites that it names, or to '' for none."""
    samples = [
        {
            "labels": f'{{alertname="Swaywatch{name}", site="{site}"}}'.replace(', site=""', ""),
            "value": 1,
        }
        for name, site in expected.items()
    ]
    test = {
        "interval": "5m",
        "input_series": [{"series": name, "values": values} for name, values in inputs.items()],
        "promql_expr_test": [
            {
                "expr": 'group by (alertname, site) (ALERTS{alertstate="firing"})',
                "eval_time": f"{round(hours * 60)}m",
                "exp_samples": samples,
            }
        ],
    }
    file = folder / "test.yaml"
    settings = {"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": [test]}
    file.write_text(yaml.safe_dump(settings))
    promtool("test", "rules", file)


def scraped(bench, **changes):
    found = dict(series(bench)) | {'up{job="swaywatch"}': f"1x{12 * HOURS}"}
    for name, values in changes.items():
        found[next(key for key in found if key.startswith(name))] = values
    return found


def test_promtool_accepts_the_rules_and_the_metrics(bench):
    bench.state("a", 1), bench.send(health("a", bench.now_s))
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("check", "metrics", text=bench.get("/metrics").text)
    used = set(re.findall(r"swaywatch_\w+", " ".join(rule["expr"] for rule in BY_NAME.values())))
    assert used <= set(re.findall(r"# TYPE (\w+)", bench.get("/metrics").text))


def test_a_healthy_fleet_fires_nothing(bench, tmp_path):
    bench.state("a", 1), bench.send(health("a", bench.now_s, uptime_s=0))
    fresh = {"swaywatch_dashboard_backup": f"0x{12 * HOURS}"}
    assert_firing(tmp_path, scraped(bench, **fresh), {})


def test_each_fault_of_a_node_or_a_building_fires_its_own_alert(bench, tmp_path):
    bench.state("silent", 1), bench.wait(3000, 3000)
    bench.state("lost", 1), bench.event("lost", 1, drift=0.001), bench.wait(600, 600)
    bench.state("alarm", 1, "alarm"), bench.state("unknown", 1, "unknown")
    bench.state("sensor", 1, quality={"ok": False, "faults": [{"channel": "X", "fault": "flat"}]})
    bench.state("problem", 1, problems=["The model is missing."])
    disk = {"free_bytes": 10**10, "size_bytes": 10**11, "writable": True}
    for site, fields in {
        "full": {"disk": disk | {"free_bytes": 10**8}},
        "worn": {"disk": disk | {"writable": False}},
        "late": {"time": "2026-01-01T00:00:00Z"},
        "a-looping": {},
    }.items():
        bench.state(site, 1), bench.send(health(site, bench.now_s) | fields)
    inputs = scraped(bench)
    looping = next(key for key in inputs if "start_time" in key and "a-looping" in key)
    inputs[looping] = f"0+300x{12 * HOURS}"
    inputs.pop(next(key for key in inputs if "node_up" in key and "lost" in key))
    expected = {
        "BuildingInAlarm": "alarm", "BuildingLost": "lost", "BuildingNotJudged": "unknown",
        "NodeSilent": "silent", "NodeRestarting": "a-looping", "SensorFault": "sensor",
        "NodeDiskLow": "full", "NodeDiskReadOnly": "worn", "NodeClockWrong": "late",
        "NodeProblem": "problem", "DashboardBackupOld": "",
    }  # fmt: skip
    assert_firing(tmp_path, inputs, expected)
    at_once = {"BuildingInAlarm": "alarm", "BuildingLost": "lost"}
    assert_firing(tmp_path, inputs, at_once, hours=0)


def test_a_dashboard_in_trouble_is_one_alert_and_not_one_for_each_node(bench, tmp_path):
    bench.restart(notify=())
    bench.state("a", 1)
    bench.fleet.set_link("present", FeedTrouble("unreachable", "No route."))
    bench.fleet.store.problem = "database or disk is full"
    inputs = scraped(bench, swaywatch_dashboard_disk_free=f"1000x{12 * HOURS}")
    faults = ("DashboardCutOff", "DashboardNotSaving", "DashboardDiskLow", "NotificationsFailing")
    assert_firing(tmp_path, inputs, dict.fromkeys(faults, ""), hours=1)
    for inputs in ({}, {'up{job="swaywatch"}': "0x20"}):
        assert_firing(tmp_path, inputs, {"DashboardDown": ""}, hours=1)
