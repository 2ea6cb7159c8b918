import csv
import io
import json
import sqlite3

import pytest

from swaywatch.broker.link import Delivery
from swaywatch.errors import InputError
from swaywatch_dashboard.fleet import store
from swaywatch_dashboard.fleet.store import DAY_S, HOUR_S, FleetStore
from swaywatch_dashboard.web import export
from swaywatch_dashboard.web.building import building
from testkit.fleet import START_S, alert, state, topic

HOUR_START_S = START_S - 5 * DAY_S


def record(bench, messages):
    batch = [Delivery(topic(m, "history"), json.dumps(m).encode(), False, 0) for m in messages]
    return bench.fleet.take("history", batch)


def minutes(seqs, from_s=HOUR_START_S, **fields):
    return [state("a", seq, time_s=from_s + 60 * seq, **fields) for seq in seqs]


def thinned(bench):
    bench.state("a", 10**6)
    bench.fleet.thin(bench.fleet.trackers[0])
    return bench.fleet.store.points(0, 0, START_S - 1)


def test_thinning_keeps_the_worst_of_an_hour_and_the_mean_frequency(bench):
    fault = {"ok": False, "faults": [{"channel": "X3", "fault": "flat"}]}
    low = [{"frequency_hz": 1.119, "baseline_hz": 1.22}]
    record(bench, minutes(range(30)))
    record(bench, minutes([30], condition="watch", score=0.9, quality=fault, modes=[]))
    assert [point.windows for point in thinned(bench)] == [31]

    record(bench, minutes(range(31, 41), modes=low, temperature_c=None))
    (hour,) = thinned(bench)
    assert (hour.windows, hour.state, hour.score) == (41, "watch", 0.9)
    assert (hour.faults, hour.temperature_c) == ((("X3", "flat"),), pytest.approx(11.5))
    assert hour.frequencies[0] == pytest.approx((1.194, 1.22), abs=1e-3)


def test_thinning_spares_the_minutes_around_an_alert(bench):
    record(bench, minutes(range(240)))
    bench.send(alert("a", 1, "alarm", HOUR_START_S + 2.5 * HOUR_S))
    assert [point.windows for point in thinned(bench)] == [60, *[1] * 120, 60]


def test_thinning_leaves_days_after_three_months_and_minutes_of_the_last_two(bench):
    record(bench, minutes(range(180), START_S - 100 * DAY_S))
    record(bench, minutes(range(180, 190), START_S - DAY_S))
    assert [point.windows for point in thinned(bench)] == [180, *[1] * 10]


def test_thinning_of_an_undated_recording_counts_from_its_own_end(bench):
    record(bench, minutes(range(1, 100), from_s=0))
    bench.fleet.thin(bench.fleet.trackers[0])
    assert len(bench.fleet.store.points(0, 0, START_S)) == 99


def test_chart_follows_a_mode_whose_place_in_the_list_has_changed(bench):
    first, second = ({"frequency_hz": hz, "baseline_hz": hz} for hz in (1.2, 3.8))
    for seq, modes in enumerate([[second], [first, second]]):
        bench.now_s += 60
        bench.state("a", seq, modes=modes)
    charts = building(bench.fleet, bench.fleet.trackers[0], None).frequencies
    assert [chart.readings for chart in charts] == [["–", "1.200"], ["3.800"] * 2]


def test_full_disk_holds_back_acknowledgement_but_not_the_alarm(bench, monkeypatch):
    monkeypatch.setattr(store, "RETRY_S", 0)
    database = bench.fleet.store._db
    database.execute("PRAGMA max_page_count = 1")
    assert not record(bench, minutes(range(300)))
    assert not bench.alert("a", 1)
    assert (bench.node("a").condition, bench.fleet.store.problem) == (
        "alarm",
        "database or disk is full",
    )

    database.execute("PRAGMA max_page_count = 100000")
    assert bench.fleet.take("history", [])
    bench.restart()
    assert len(bench.fleet.store.points(0, 0, START_S)) == 300
    assert bench.node("a").condition == "alarm"


def test_store_in_use_is_refused(bench):
    with pytest.raises(InputError, match="in use by another dashboard"):
        FleetStore(bench.folder)


def test_store_of_a_newer_version_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "history.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer swaywatch"):
        FleetStore(tmp_path)


def test_store_that_is_corrupt_is_refused_and_left_alone(tmp_path):
    (tmp_path / "history.sqlite").write_bytes(b"noise" * 1000)
    with pytest.raises(InputError, match=r"history\.sqlite.*move it away"):
        FleetStore(tmp_path)
    assert (tmp_path / "history.sqlite").read_bytes() == b"noise" * 1000


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1+1", "\r\n=1"])
def test_csv_keeps_numbers_as_numbers_and_formulas_as_text(bench, formula):
    bench.state("a", 1, "watch", reason=formula, temperature_c=-3.5)
    table = export.history(bench.fleet.store.points(0, 0, START_S))
    (row,) = csv.DictReader(io.StringIO(export.as_csv(table).decode("utf-8-sig")))
    assert row["reason"] == f"'{formula.strip()}"
    assert (row["time"], row["temperature_c"]) == ("2026-03-01T10:00:00Z", "-3.5")
    assert (row["frequency_1_hz"], row["baseline_1_hz"]) == ("1.219", "1.22")


def test_csv_starts_no_formula_in_a_spreadsheet_that_splits_at_semicolons():
    assert export.as_csv([["a;=1+1"]]).decode("utf-8-sig") == '"a,=1+1"\r\n'
