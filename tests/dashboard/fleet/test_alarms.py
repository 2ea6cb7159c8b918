"""Nothing but a person ends or hides an alarm, and nothing hides a graver earthquake."""

import csv
import io
import itertools

import pytest

from swaywatch_dashboard.people import acting
from swaywatch_dashboard.web import export
from swaywatch_dashboard.web.listing import listing
from testkit.fleet import START_S, alert, assessment, cause, earthquake, event, iso, placard, state
from testkit.people import filled

NEW_BASELINE = {"id": "b2", "from": iso(1e9), "to": iso(1e9)}


def rows(table):
    return list(csv.DictReader(io.StringIO(export.as_csv(table).decode("utf-8-sig"))))


def test_order_follows_the_grade_and_only_an_inspection_moves_an_alarm_down(bench):
    for grade in ("slight", "moderate", "extensive", "complete"):
        seen = grade == "extensive"
        bench.state(grade, 1, "alarm", acknowledged=seen, **earthquake(grade, START_S))
    bench.state("untold", 1, "watch", **earthquake(None, START_S))
    bench.state("none", 1, **earthquake("none", START_S))
    bench.state("calm", 1)
    bench.event("old-node", 1, drift=0.007)
    bench.state("old-node", 1, "alarm")
    bench.state("old-node-inspected", 1, "alarm", acknowledged=True)
    for colour in ("yellow", "red"):
        bench.state(colour, 1, "alarm", **placard(colour, START_S))
    assert bench.order() == [
        *("complete", "extensive", "untold", "moderate", "old-node", "slight"),
        *("red", "old-node-inspected", "yellow", "none", "calm"),
    ]
    assert bench.order(order="grade")[:3] == ["complete", "extensive", "untold"]


def test_earthquake_after_a_placard_asks_for_another_visit(bench):
    bench.state("a", 1, "alarm", **placard("yellow", START_S))
    assert bench.node("a").rank == "inspected"
    bench.wait(600, step_s=600)
    bench.event("a", 1, assessment=assessment("moderate"))
    assert bench.node("a").rank == "inspect"


@pytest.mark.parametrize(
    ("grades", "shown"),
    [
        (("slight", "extensive", "none"), "extensive"),
        ((None, None, "none"), "none"),
        (("none", "none", None), None),
        (("moderate", None, None), "moderate"),
    ],
)
def test_revisions_in_any_order_leave_the_graver_or_the_latest(bench, grades, shown):
    for number, order in enumerate(itertools.permutations(range(4))):
        site = f"s{number}"
        story = [event(site, 0, "start", START_S)] + [
            event(site, 1 + n, time_s=START_S, revision=n, assessment=assessment(grade))
            for n, grade in enumerate(grades)
        ]
        for index in order * 2:
            bench.send(story[index])
        node = bench.node(site)
        assert (node.graded or node.unassessed).grade == shown
        assert node.shaken.message.revision == 2


def test_aftershocks_hide_neither_the_main_shock_nor_a_record_that_cannot_tell(bench):
    bench.event("a", 0, id="main", assessment=assessment("moderate", 0.015))
    bench.event("a", 1, id="clipped", assessment=assessment(None))
    for seq in range(2, 40):
        bench.now_s += 86_400
        repeated = assessment("moderate", 0.001, earlier="main") if seq % 2 else assessment("none")
        bench.event("a", seq, id=f"after-{seq}", drift=0.02, assessment=repeated)
    bench.restart()
    bench.state("a", 1, stream="new-card")
    node = bench.node("a")
    assert (node.graded.id, node.graded.drift.ratio) == ("main", 0.015)
    assert (node.unassessed.id, node.condition, node.rank) == ("clipped", "watch", "inspect")


def test_green_placard_clears_only_the_shaking_before_it(bench):
    main = {"id": "20260301T100000Z", "assessment": assessment("moderate")}
    bench.event("a", 1, **main)
    bench.now_s += 600
    bench.state("a", 1, **placard("green", bench.now_s))
    bench.now_s += 60
    bench.event("a", 2, revision=1, **main)
    assert (bench.node("a").graded, bench.node("a").condition) == (None, "normal")
    bench.now_s += 600
    bench.event("a", 3, id="e2", assessment=assessment("slight"))
    assert bench.node("a").graded.id == "e2"


def test_green_placard_does_not_clear_the_next_earthquake_of_a_node_with_no_clock(bench):
    bench.state("a", 1, **placard("green", bench.now_s))
    bench.send(event("a", 1, time_s=600, clock_ok=False, assessment=assessment("moderate")))
    assert bench.node("a").graded.grade == "moderate"


def test_new_baseline_clears_the_shaking(bench):
    bench.event("a", 1, assessment=assessment("moderate"))
    operator = {"action": "rebaseline", "who": "The engineer"}
    bench.state("a", 1, "learning", version="0.2.0", operator=operator)
    assert (bench.node("a").graded, bench.node("a").condition) == (None, "learning")


def test_drift_is_the_one_nearest_to_its_limit(bench):
    span = {"from_floor": 0, "direction": "x"}
    drifts = [
        span | {"to_floor": 1, "ratio": 0.0045, "limit": 0.005},
        span | {"to_floor": 6, "ratio": 0.004, "limit": 0.0033},
    ]
    bench.event("a", 1, drifts=drifts)
    assert bench.node("a").drift.ratio == 0.004
    assert rows(export.log(bench.fleet.store.entries(0), []))[0]["drift"] == "0.004"


def test_red_placard_outlives_a_new_card_and_close_until_a_later_placard(bench):
    bench.state("a", 9, "alarm", **placard("red", START_S))
    bench.wait(60)
    bench.state("a", 1, stream="new", baseline=NEW_BASELINE, **placard("green", START_S - 600))
    acting.close(bench.fleet, bench.fleet.trackers[0], "Somebody", "Looks fine.")
    bench.restart()
    node = bench.node("a")
    assert (node.condition, node.inspection.placard, node.closable) == ("alarm", "red", False)
    bench.state("a", 2, stream="new", baseline=NEW_BASELINE, **placard("green", bench.now_s))
    assert (bench.node("a").condition, bench.node("a").inspection.placard) == ("normal", "green")


def test_restored_node_takes_over_only_the_alarm_that_it_still_knows(bench):
    loss = {"since": iso(START_S - 600), "alarms": [cause("loss", "change", START_S - 600)]}
    quake = earthquake("extensive", START_S)
    bench.state("a", 9, "alarm", **quake | loss | {"alarms": quake["alarms"] + loss["alarms"]})
    for seq, fields in enumerate([{"condition": "alarm", **loss}, {"condition": "normal"}]):
        bench.wait(60)
        bench.state("a", seq, stream="restored", version="0.2.0", **fields)
        assert (bench.node("a").condition, bench.node("a").graded.grade) == ("alarm", "extensive")
    bench.state("a", 3, stream="restored", **placard("green", bench.now_s))
    assert bench.node("a").condition == "normal"


def test_new_card_that_recalls_the_alarm_takes_it_over_without_a_second_notice(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    fields = earthquake("moderate", START_S)
    bench.alert("a", 1, cause="drift", **fields)
    bench.wait(60)
    bench.state("a", 1, "alarm", since=iso(START_S), **fields)
    bench.wait(60)
    bench.state("a", 1, "alarm", stream="new", **fields)
    bench.wait(60)
    assert (bench.fleet.trackers[0].carried, receiver.titles()) == ([], ["Alarm: a"])


def test_late_messages_end_no_alarm(bench):
    bench.state("a", 5, "alarm", **placard("red", START_S))
    bench.send(state("a", 4, time_s=START_S - 60, **placard("green", START_S - 60)))
    bench.send(state("a", 3, time_s=START_S - 120), "history")
    bench.send(alert("a", 1, "normal", START_S - 60, previous="alarm"))
    bench.send(state("a", 900, time_s=START_S - 9e5, stream="long-ago"), retained=True)
    assert (bench.node("a").condition, bench.node("a").inspection.placard) == ("alarm", "red")


@pytest.mark.parametrize(
    ("other", "lead"),
    [({"stream": "s2", "baseline": NEW_BASELINE}, 0), ({}, 0), ({}, 500), ({}, -5)],
    ids=["own-card", "copied-card", "copy-ahead", "copy-behind"],
)
def test_two_nodes_with_one_name_are_told_and_neither_ends_the_others_alarm(
    bench, receiver, other, lead
):
    bench.restart(notify=(receiver.url(),))
    for seq in range(10, 22):
        alarming = seq >= 16
        if seq == 16:
            assert (bench.node("a").has_twin, bench.node("a").condition) == (True, "unknown")
            bench.alert("a", 1)
        since = iso(START_S + 360 * alarming)
        bench.state("a", seq, "alarm" if alarming else "normal", since=since)
        bench.wait(30)
        bench.state("a", seq + lead, **other)
        if seq == 11:
            bench.alert("a", 1, "normal", cause="drill", **other)
        bench.wait(30)
        assert (bench.node("a").condition == "alarm") == alarming
    titles = [title for title in receiver.titles() if title not in ("Baseline lost: a", "Drill: a")]
    assert titles == ["Two nodes with one name: a", "Alarm: a"]
    assert receiver.titles().count("Baseline lost: a") <= 1


def test_stream_that_returns_after_each_read_only_spell_is_no_twin(bench):
    for seq, stream in enumerate(["s1", "spell-1", "s1", "spell-2", "s1", "s1"]):
        bench.wait(60)
        bench.state("a", seq, stream=stream)
        bench.state("a", seq, stream=stream)
    assert (bench.node("a").has_twin, bench.node("a").condition) == (False, "normal")


@pytest.mark.parametrize(
    ("spoilt", "grade"), [({"drift": "large"}, "moderate"), ({"grade": "awful"}, None)]
)
def test_assessment_with_a_spoilt_part_keeps_its_grade_or_cannot_tell(bench, spoilt, grade):
    bench.event("a", 1, assessment=assessment("moderate") | spoilt)
    node = bench.node("a")
    assert (node.graded or node.unassessed).grade == grade


def test_csv_files_hold_the_grade_its_uncertainty_and_the_placard(bench):
    bench.event("a", 1, assessment=assessment("moderate"))
    bench.wait(60)
    bench.state("a", 1, "alarm", **placard("red", bench.now_s))
    (site,) = rows(export.fleet(listing(bench.fleet, {}).matching))
    logged = rows(export.log(bench.fleet.store.entries(0), []))[0]
    for row in (site, logged):
        names = ("grade", "p_moderate", "worst_drift", "worst_drift_low", "worst_drift_high")
        assert [row[name] for name in names] == ["moderate", "0.7", "0.013", "0.0078", "0.026"]
    assert (site["placard"], site["inspected_by"]) == ("red", "The engineer")
    assert rows(export.history(bench.fleet.store.points(0, 0, 2e9)))[0]["placard"] == "red"


def test_red_placard_outlives_a_rollback_to_a_release_that_knows_none(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    bench.state("a", 1, "alarm", **placard("red", START_S))
    bench.wait(60)
    bench.state("a", 2, "alarm", since=iso(START_S), acknowledged=True)
    bench.wait(60)
    bench.state("a", 3, "learning")
    bench.alert("a", 2, "learning", previous="alarm", cause="operator")
    bench.wait(60)
    assert (bench.node("a").condition, bench.node("a").inspection.placard) == ("alarm", "red")
    assert receiver.titles() == ["Alarm: a", "In alarm: a"]
    bench.state("a", 4, **placard("green", bench.now_s))
    assert bench.node("a").condition == "normal"


def test_placard_covers_no_later_earthquake_whatever_the_clocks_say(bench):
    green = placard("green", START_S + 9e5)
    bench.state("a", 1, "alarm", **green | earthquake("moderate", START_S) | {"acknowledged": True})
    assert bench.node("a").rank == "inspect"
    bench.wait(60)
    bench.state("a", 1, stream="restored", **green)
    assert bench.node("a").condition == "alarm"


def test_stream_that_returns_with_its_clock_behind_is_the_present(bench):
    bench.state("a", 1)
    bench.wait(600)
    bench.state("a", 2, stream="read-only")
    bench.send(state("a", 2, "watch", START_S + 60, clock_ok=False))
    assert bench.node("a").condition == "watch"


def test_node_off_the_list_returns_with_a_retained_alarm(bench):
    bench.state("a", 1)
    acting.retire(bench.fleet, bench.fleet.trackers[0], "Somebody", "Gone.")
    bench.send(state("a", 2, "alarm", START_S + 60), retained=True)
    assert bench.order() == ["a"]


def submit(bench, action, **fields):
    """Opens the form, and with fields posts it. Gives the status and the page."""
    reply = bench.get(address := f"/buildings/a/{action}?node=pi")
    if fields:
        reply = bench.get(address, filled(reply.text) | fields)
    return reply.status, reply.text


def test_red_placard_stays_on_the_list_until_another_node_has_a_later_one(bench):
    bench.state("a", 1, "alarm", **placard("red", START_S))
    bench.status("a", "offline")
    for posted_s, listed in ((START_S - 60, {"pi", "new"}), (START_S + 60, {"new"})):
        bench.state("a", int(posted_s), node="new", **placard("green", posted_s))
        submit(bench, "retire", who="Somebody", why="Gone.")
        assert {node.node for node in bench.fleet.statuses("a")} == listed


def test_close_ends_only_the_alarms_that_its_form_showed(bench):
    def form():
        page = submit(bench, "close")[1]
        return page, filled(page)["shown"]

    for number in range(3):
        bench.wait(60)
        bench.state("a", 1, "alarm", stream=f"s{number}", reason=f"Finding {number}.")
    page, shown = form()
    assert "Finding 0." in page and "Finding 1." in page
    bench.state("a", 1, stream="last")
    assert submit(bench, "close", who="Somebody", why="Sound.", shown=shown)[0] == 400
    assert len(bench.fleet.trackers[0].carried) == 3
    submit(bench, "close", who="Somebody", why="Sound.", shown=form()[1])
    assert bench.node("a").condition == "normal"
