"""From many nodes' events to one earthquake, its ranking and its digest."""

import csv
import json
import random
import re
import threading

import jsonschema
import pytest

from swaywatch_dashboard.config import SiteConfig
from swaywatch_dashboard.earthquakes import catalogue
from swaywatch_dashboard.fleet.rollback import roll_back
from swaywatch_dashboard.notify.sender import Sender
from swaywatch_dashboard.notify.services import Address
from swaywatch_dashboard.people import acting
from testkit.broker import wait_for
from testkit.city import end, event_id, placed, start
from testkit.fleet import START_S, Bench, alert, assessment, earthquake, iso, placard, state
from testkit.people import Person
from testkit.recipients import digests

HOUR_S, DAY_S = 3600, 86_400


def quakes(bench):
    return bench.get("/api/v1/earthquakes").json()


def ranked(bench):
    (quake,) = quakes(bench)
    return [(site["site"], site["grade"] or site["outcome"]) for site in quake["sites"]]


def shake(bench, grades, **fields):
    """A whole shock, which begins now."""
    began_s = bench.now_s
    bench.now_s += 30
    for site, grade in grades.items():
        bench.send(start(site, began_s))
        bench.send(end(site, began_s, grade, **fields))
    return began_s


def live(bench, sites, seconds):
    for _ in range(round(seconds / 30)):
        for site in sites:
            bench.state(site, int(bench.now_s))
        bench.wait(30, step_s=10)


def test_ranking_is_by_grade_then_use_and_occupants_and_the_unknown_rank_with_extensive(bench):
    sites = {
        "barn": SiteConfig(use="store", occupants=2),
        "school": SiteConfig(use="Primary school", occupants=400),
        "offices": SiteConfig(use="office", occupants=900),
        "stadium": SiteConfig(use="assembly", occupants=50_000),
        "clipped": SiteConfig(occupants=300),
        "cut": SiteConfig(occupants=200),
        "dark": SiteConfig(occupants=10),
        "never": SiteConfig(),
    }
    bench.restart(sites=sites)
    bench.state("long-dead", 1)
    bench.wait(HOUR_S, step_s=HOUR_S)
    live(bench, ["dark", "cut", "calm"], 30)
    grades = {"barn": "complete", "bent": "extensive", "clipped": None, "stadium": "slight"}
    grades |= {"school": "moderate", "offices": "moderate", "whole": "none"}
    bench.send(start("cut", bench.now_s))
    shake(bench, grades)
    live(bench, [*grades, "calm"], 240)
    expected = [
        *(("barn", "complete"), ("clipped", "cannot_tell"), ("cut", "unfinished")),
        *(("bent", "extensive"), ("dark", "silent"), ("school", "moderate")),
        *(("offices", "moderate"), ("stadium", "slight"), ("whole", "none")),
    ]
    assert ranked(bench) == expected
    (quake,) = quakes(bench)
    assert [site["site"] for site in quake["sites"] if site["silent"]] == ["cut", "dark"]
    assert quake["unwatched"] == ["long-dead", "never"]
    assert bench.order()[:6] == ["barn", "clipped", "cut", "bent", "school", "offices"]

    bench.restart()
    assert quakes(bench) == [quake]
    live(bench, ["dark"], 30)
    assert ranked(bench)[-2] == ("dark", "unrecorded")
    bench.send(end("dark", START_S + HOUR_S + 31, "slight", lasted_s=280))
    assert ("dark", "slight") in ranked(bench)


def test_messages_in_any_order_twice_and_across_restarts_give_one_result(tmp_path):
    messages = []
    for index, grade in enumerate(("none", "slight", None, "extensive")):
        site, began_s = f"s{index}", START_S - 4000 + 50 * index  # only a chain joins the ends
        messages += [start(site, began_s), end(site, began_s, grade)]
        messages += [start(site, began_s + 900), end(site, began_s + 900, "none", peak=0.5)]
    messages += [
        end("s0", START_S - 4000, "moderate", revision=1, lasted_s=3000),
        end("s2", START_S - 3900, "none", revision=2, lasted_s=3000),
        end("s3", START_S - 3850, "none", revision=1, lasted_s=3000),
    ]
    for seed in range(8):
        chance, bench, names = random.Random(seed), Bench(tmp_path / str(seed)), set()
        for message in chance.sample(messages * 2, 2 * len(messages)):
            bench.send(message)
            names.update(each.id for each in bench.fleet.earthquakes.confirmed)
            if chance.random() < 0.1:
                bench.restart()
        grades = [("s3", "extensive"), ("s0", "moderate"), ("s1", "slight"), ("s2", "none")]
        assert ranked(bench) == grades, seed
        (quake,) = quakes(bench)
        assert (quake["time"], len(quake["aftershocks"])) == (iso(START_S - 4000), 1)
        assert {bench.fleet.earthquakes.find(name).id for name in names} == {quake["id"]}
        assert len(bench.fleet.earthquakes.events(quake["id"])) == 8
        bench.close()


@pytest.mark.parametrize(
    ("off_s", "clock_ok", "states", "late_s"),
    [
        (-HOUR_S, True, 2, 0),
        (-HOUR_S, True, 1, 0),
        (-HOUR_S, True, 2, 2 * HOUR_S),
        (DAY_S, True, 0, 0),
        (DAY_S, True, 2, 2 * HOUR_S),
        (-3 * DAY_S, False, 0, 0),
        (-3 * DAY_S, False, 2, 2 * HOUR_S),
        (100 - START_S, False, 0, 0),
        (0, False, 2, 2 * HOUR_S),
        (0, True, 0, 3 * DAY_S),
    ],
)
def test_node_with_a_wrong_clock_or_a_late_event_joins_the_same_earthquake(
    bench, off_s, clock_ok, states, late_s
):
    for seq in range(states):
        bench.send(state("odd", seq, time_s=bench.now_s + off_s, clock_ok=clock_ok))
        bench.now_s += 60
    began_s = shake(bench, {"a": "none"})
    bench.now_s += late_s
    bench.restart()
    bench.send(end("odd", began_s + off_s, "slight", clock_ok=clock_ok))
    assert ranked(bench) == [("odd", "slight"), ("a", "none")]
    assert quakes(bench)[0]["time"] == iso(began_s)


def test_node_that_works_through_a_backlog_is_not_taken_for_a_wrong_clock(bench):
    began_s = shake(bench, {"a": "none"})
    bench.now_s += 90
    for seq, before_s in enumerate((120, 60, 0, 0)):  # the last follows a command
        bench.send(state("slow", seq, time_s=began_s - before_s))
        bench.now_s += 1
    bench.now_s += 30
    bench.send(end("slow", began_s, "slight"))
    assert ranked(bench) == [("slow", "slight"), ("a", "none")]


def test_only_a_neighbour_confirms_a_lone_sensor(bench):
    bench.restart(sites={"a": placed(), "far": placed(120), "b": placed(3), "abroad": placed(900)})
    live(bench, ["a", "b", "far", "abroad"], 30)
    began_s, bench.now_s = bench.now_s, bench.now_s + 40
    bench.status("abroad", "offline")
    for site in ("a", "far"):
        bench.send(end(site, began_s, confirmed=False))
    assert quakes(bench) == []
    assert not bench.node("a").confirmed
    bench.send(end("b", began_s + 3, confirmed=False))
    assert [site for site, _ in ranked(bench)] == ["a", "b", "far"]
    assert bench.node("a").confirmed
    assert bench.node("abroad").condition == "offline"
    bench.send(end("abroad", began_s))
    assert [len(quake["sites"]) for quake in quakes(bench)] in ([1, 3], [3, 1])


def test_aftershocks_hang_under_the_main_shock_and_a_stronger_shock_is_its_own(bench):
    first_s = shake(bench, {"a": "moderate", "b": "slight", "c": "none"})
    for _ in range(21):
        bench.now_s += 600
        repeated = assessment("moderate", ratio=0.0001, earlier=event_id(first_s))
        shake(bench, {"a": "none"}, peak=0.6, assessment=repeated)
    bench.now_s += 600
    shake(bench, {"a": "none", "b": "extensive", "c": "none"}, peak=1.0)
    (quake,) = quakes(bench)
    assert [each["worsened"] for each in quake["aftershocks"]] == [[]] * 21 + [["b"]]
    assert ranked(bench) == [("b", "extensive"), ("a", "moderate"), ("c", "none")]
    assert quake["sites"][1]["drift"]["ratio"] == pytest.approx(16 / 1200)
    assert bench.get(f"/api/v1/earthquakes/{quake['aftershocks'][3]['id']}").json() == quake

    bench.now_s += DAY_S
    stronger_s = shake(bench, {"a": "complete", "b": "complete"})
    bench.now_s += 8 * DAY_S
    later_s = shake(bench, {"a": "none"})
    assert [each["time"] for each in quakes(bench)] == list(
        map(iso, (later_s, stronger_s, first_s))
    )


def test_alarm_placard_and_early_grade_count_beside_the_events(bench):
    began_s = shake(bench, {"yielded": "none", "tagged": "none", "cracked": "slight", "ok": "none"})
    bench.send(start("falling", began_s))
    bench.alert("falling", 1, **earthquake("moderate", began_s, event_id(began_s)))
    bench.state("unsent", 1, "alarm", **earthquake("moderate", began_s, event_id(began_s)))
    bench.state("yielded", 1, "alarm", modes=[{"frequency_hz": 1.7, "baseline_hz": 2.0}])
    bench.state("tagged", 1, "alarm", **placard("red", bench.now_s))
    sites = quakes(bench)[0]["sites"]
    assert [(each["site"], each["to_inspect"]) for each in sites] == [
        *(("tagged", False), ("falling", True), ("yielded", True), ("unsent", True)),
        *(("cracked", True), ("ok", False)),
    ]
    bench.send(end("falling", began_s, "slight"))
    assert ("falling", "slight") in ranked(bench), "the end corrects an early grade"


def test_inspected_building_leaves_the_list_until_it_is_shaken_again(bench):
    def waiting():
        page = bench.get(f"/earthquakes/{quakes(bench)[0]['id']}").text
        return re.findall(r'<tr id="site-(\w+)" class="waiting"', page)

    live(bench, ["a", "b", "cut", "dark"], 30)
    bench.send(start("cut", bench.now_s))
    shake(bench, {"a": "moderate", "b": "slight"})
    live(bench, "ab", 240)
    assert waiting() == ["cut", "dark", "a", "b"]
    inspector = Person(bench)
    for site, colour in {"a": "green", "cut": "green", "dark": "red"}.items():
        inspector.inspect(site, colour)
    assert waiting() == ["b"]
    assert ("dark", "silent") in ranked(bench)
    live(bench, "ab", 60)
    shake(bench, {"a": "none"}, peak=0.3)
    assert [site for site in waiting() if site in "ab"] == ["b", "a"]
    assert "a" in bench.order(q="inspect again")


def test_earthquakes_are_read_back_from_an_older_log_and_the_harmless_go_first(bench, monkeypatch):
    for grade in ("slight", *["none"] * 11):
        bench.now_s += 10 * DAY_S
        shake(bench, {"a": grade})
    before = quakes(bench)
    for table in ("felt", "earthquakes", "clocks"):
        bench.fleet.store._db.execute(f"DROP TABLE {table}")
    bench.restart()
    assert quakes(bench) == before
    monkeypatch.setattr(catalogue, "MAX_SHOCKS", 10)
    bench.now_s += 10 * DAY_S
    shake(bench, {"a": "none"})
    bench.restart()
    assert quakes(bench)[1:] == before[:7] + before[-1:]


def test_one_digest_goes_within_two_minutes_also_with_no_damage_and_a_restart(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    live(bench, "abc", 30)
    shake(bench, {"a": "none", "b": "none"})
    bench.restart()
    live(bench, "abc", 60)
    assert receiver.titles() == ["Earthquake: no damage expected in 2 shaken buildings"]
    bench.send(end("c", START_S + 31, lasted_s=80))
    bench.restart()
    live(bench, "abc", 300)
    shake(bench, {"a": "none"}, peak=0.5)
    live(bench, "abc", 120)
    assert len(receiver.received) == 1
    shake(bench, {"a": "slight"}, peak=0.9)
    live(bench, "abc", 90)
    assert receiver.titles()[1:] == ["Aftershock: 1 of 3 buildings to inspect"]


def test_digest_does_not_wait_for_an_end_and_does_not_reassure_about_the_unheard(bench, receiver):
    bench.restart(notify=(receiver.url(),), sites={"never": SiteConfig()})
    live(bench, ["a", "cut", "dark"], 30)
    bench.send(start("cut", bench.now_s))
    bench.send(start("a", bench.now_s))
    live(bench, "a", 30)
    bench.send(end("a", bench.now_s - 30))
    live(bench, "a", 90)
    (digest,) = receiver.received
    assert digest["title"] == "Earthquake: 1 of 2 buildings to inspect, 1 building not heard since"
    assert all(name in digest["message"] for name in ("1. cut", "dark", "never"))


def test_results_follow_a_digest_that_long_shaking_outlasted(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    for site in "abc":
        bench.send(start(site, START_S))
    for site in "abc":
        live(bench, "abc", 120 if site == "a" else 30)
        bench.send(end(site, START_S, lasted_s=bench.now_s - START_S))
    live(bench, "abc", 300)
    assert receiver.titles() == [
        "Earthquake: no result yet from 3 of 3 buildings",
        "Earthquake update: no damage expected in 3 shaken buildings",
    ]


def test_update_follows_only_what_makes_the_digest_untrue(bench, receiver):
    def told(seconds=300):
        receiver.received.clear()
        live(bench, "abc", seconds)
        return [re.findall(r"^\d\. (\w+)", e["message"], re.M) for e in digests(receiver)]

    bench.restart(notify=(receiver.url(),))
    bench.send(start("c", START_S))
    shake(bench, {"a": "none", "b": "none"})
    assert told(120) == [["c"]]
    assert bench.node("c").condition == "watch"
    bench.send(end("c", START_S, lasted_s=150))
    assert told(30) == []
    bench.restart()
    assert told() == [[]]
    bench.send(end("a", START_S, revision=1, peak=1.1))
    assert told() == []
    doubt = assessment("none", probabilities={"none": 0.7, "slight": 0.3})
    bench.send(end("b", START_S, revision=1, assessment=doubt))
    assert told() == [["b"]]

    Person(bench).inspect("b", "green")
    assert told() == []
    for expected in ([["b"]], []):
        bench.send(start("b", bench.now_s))
        live(bench, "abc", 30)
        bench.send(end("b", bench.now_s - 30, peak=0.3))
        assert told(120) == expected


def test_small_shock_next_door_is_an_aftershock_and_a_foreshock_points_on(bench):
    shake(bench, {"a": "extensive", "b": "moderate", "c": "none"})
    bench.now_s += 300
    shake(bench, {"c": "none"}, peak=1.5)
    (first,) = quakes(bench)
    bench.now_s += 300
    shake(bench, {"a": "complete", "b": "complete"})
    link = f'href="/earthquakes/{quakes(bench)[0]["id"]}"'
    for page in (f"/earthquakes/{first['id']}", f"/earthquakes/{first['id']}/summary"):
        assert link in bench.get(page).text
    assert link not in Person(bench, "viewer", "c").get(page).text


def test_earthquake_counts_the_unheard_and_the_placards_of_buildings_with_no_record(bench):
    bench.restart(sites={"a": placed(), "far": placed(200), "never": placed(1)})
    live(bench, ["a", "calm", "late", "far"], 30)
    shake(bench, {"a": "none"})
    live(bench, ["a", "calm", "far"], 60)
    assert quakes(bench)[0]["unwatched"] == ["late", "never"]
    inspector = Person(bench)
    for site, colour in {"never": "red", "calm": "yellow", "far": "red"}.items():
        inspector.inspect(site, colour)
    placards = [(each["site"], each["placard"]) for each in quakes(bench)[0]["sites"]]
    assert placards == [("never", "red"), ("calm", "yellow"), ("a", None)]
    assert len(Person(bench, "viewer", "a").get("/api/v1/earthquakes").json()[0]["sites"]) == 1


def test_aftershock_does_not_put_a_red_building_with_a_dead_node_before_the_uninspected(bench):
    live(bench, ["dead", "a"], 30)
    shake(bench, {"a": "slight"})
    live(bench, "a", 240)
    Person(bench).inspect("dead", "red")
    live(bench, "a", 120)
    shake(bench, {"a": "none"}, peak=0.3)
    assert bench.order() == ["a", "dead"]


@pytest.mark.parametrize(("off_s", "clock_ok"), [(-DAY_S, True), (-DAY_S, False), (HOUR_S, True)])
@pytest.mark.parametrize("colour", ["green", "yellow"])
def test_shaking_is_since_a_placard_by_the_dashboards_clock(bench, colour, off_s, clock_ok):
    def speak(**fields):
        for _ in range(2):
            bench.now_s += 60
            time_s = bench.now_s + off_s
            bench.send(state("a", int(time_s), time_s=time_s, clock_ok=clock_ok, **fields))

    def felt():
        bench.send(end("a", bench.now_s + off_s - 30, clock_ok=clock_ok))
        return bench.node("a").shaken_since_placard

    speak()
    felt()
    act = Person(bench).inspect("a", colour)
    assert not bench.node("a").shaken_since_placard
    act.orders[0].run = "the node has taken it"
    bench.fleet.people.update(act)
    speak(inspection={"placard": colour, "who": act.who, "time": iso(act.visit_s), "note": ""})
    assert not bench.node("a").shaken_since_placard
    assert felt()


def test_building_that_is_taken_off_the_list_stays_in_its_earthquake(bench):
    shake(bench, {"fallen": "complete", "old": "none"}, assessment=None)
    bench.send(end("fallen", START_S, "complete", revision=1))
    acting.retire(bench.fleet, bench.fleet.sites["fallen"]["pi"], "The engineer", "Demolished.")
    assert bench.order() == ["old"]
    assert ranked(bench) == [("fallen", "complete"), ("old", "ungraded")]
    assert [each["to_inspect"] for each in quakes(bench)[0]["sites"]] == [True, False]


def test_older_node_that_shook_hard_and_measured_no_drift_cannot_tell(bench):
    began_s = shake(bench, {"hard": "complete", "soft": "none"}, assessment=None)
    bench.send(end("graded", began_s, "moderate"))
    assert ranked(bench) == [("hard", "cannot_tell"), ("graded", "moderate"), ("soft", "ungraded")]
    assert "9.00" in bench.get(f"/earthquakes/{quakes(bench)[0]['id']}").text


def test_earlier_none_does_not_speak_for_a_node_that_an_aftershock_silenced(bench):
    live(bench, "ab", 30)
    shake(bench, {"a": "none", "b": "none"})
    live(bench, "ab", 300)
    shake(bench, {"a": "none"}, peak=0.9)
    live(bench, "a", 240)
    site = bench.get("/api/v1/sites").json()[0]
    assert (site["site"], site["grade"], site["cannot_tell"]) == ("b", None, True)
    row = next(csv.DictReader(bench.get("/fleet.csv").text.splitlines()))
    assert (row["grade"], row["to_inspect"]) == ("cannot tell", "true")


def test_fleet_and_earthquake_agree_on_an_earlier_placard_and_a_retired_node(bench):
    bench.restart(sites={"passed": placed(), "gone": placed(1), "far": placed(900)})
    bench.state("gone", 1)
    acting.retire(bench.fleet, bench.fleet.sites["gone"]["pi"], "The engineer", "Stolen.")
    bench.state("passed", 1, **placard("green", START_S - DAY_S))
    shake(bench, {"passed": "none"})
    shake(bench, {"far": "none"})
    both = quakes(bench)
    assert (both[1]["sites"][0]["to_inspect"], both[1]["unwatched"]) == (True, ["gone"])
    assert bench.get("/api/v1/sites").json()[0]["to_inspect"]
    assert all(f'/earthquakes/{each["id"]}"' in bench.get("/").text for each in both)


def test_green_placard_that_leaves_an_alarm_open_is_not_the_title(bench, receiver):
    bench.restart(notify=(receiver.url(),))
    bench.state("a", 1)
    send = Person(bench).open("/buildings/a/inspect")
    bench.alert("a", 1, **earthquake("extensive", bench.now_s))
    bench.wait(30)
    send(placard="green")
    bench.wait(30)
    assert receiver.titles() == ["Alarm: a", "In alarm: a"]


def test_site_recipient_reads_of_their_own_sites_only(bench, receiver):
    own = {site: SiteConfig(notify=(receiver.url() + site,)) for site in ("mine", "late", "calm")}
    bench.restart(notify=(receiver.url() + "city",), sites=own)
    began_s = shake(bench, {"mine": "none", "theirs": "moderate"})
    live(bench, ["mine", "theirs", "calm"], 90)
    bench.send(end("late", began_s, "slight", lasted_s=110))
    live(bench, ["mine", "theirs", "calm", "late"], 60)
    city, mine, late = digests(receiver)
    assert "theirs" in city["message"] and "late" in late["message"]
    assert "theirs" not in json.dumps([mine, late]) and "moderate" not in json.dumps([mine, late])


def test_digest_and_alarm_never_wait_for_each_other(bench, receiver, monkeypatch):
    sent, answer = [], threading.Event()

    def send(_, title, *__, **___):
        sent.append(title.partition(":")[0])
        answer.wait(60)

    monkeypatch.setattr(Address, "send", send)
    bench.restart(notify=(receiver.url(),))
    bench._sender = sender = Sender(bench.fleet)
    shake(bench, {"a": "none"})
    bench.wait(60)
    wait_for(lambda: sent == ["Earthquake"])
    bench.send(alert("a", 1, time_s=bench.now_s))
    sender.dispatch(outage_spreading=False)  # the clock stands still, and no answer has come
    wait_for(lambda: sent == ["Earthquake", "Alarm"])
    answer.set()
    sender.close()


def test_digest_is_retried_and_a_rollback_does_not_give_it_to_everybody(bench, receiver):
    bench.restart(notify=("json://127.0.0.1:1",))
    shake(bench, {"a": "none"})
    live(bench, "a", 90)
    (recipient,) = bench.fleet.outbox.recipients.values()
    assert recipient.failing
    bench.restart(notify=(receiver.url(),))
    live(bench, "a", 30)
    assert len(digests(receiver)) == 1

    bench.restart(notify=("json://127.0.0.1:1",))
    shake(bench, {"b": "none"})
    live(bench, "ab", 90)
    bench.close()
    roll_back.callback(bench.folder)
    bench._open({"notify": (receiver.url(),)})
    live(bench, "ab", 30)
    assert (len(digests(receiver)), len(quakes(bench))) == (1, 2)


def test_api_follows_its_schema_and_the_fleets_order(bench):
    sites = {"a": placed(name="École", use="school", occupants=400), "never": SiteConfig()}
    bench.restart(sites=sites)
    live(bench, ["a", "b", "gone"], 30)
    bench.status("gone", "offline")
    shake(bench, {"a": "moderate", "b": None})
    bench.now_s += 100
    shake(bench, {"b": "none"}, peak=0.2)
    bench.state("b", int(bench.now_s))
    bench.state("a", int(bench.now_s), "alarm", **placard("yellow", bench.now_s))
    schema = bench.get("/api/v1/schema.json").json()
    answers = {}
    for name in ("sites", "sites.geojson", "earthquakes"):
        answers[name] = bench.get(f"/api/v1/{name}").json()
        jsonschema.validate(answers[name], schema | {"$ref": f"#/$defs/{name}"})
    listed = [(s["site"], s["condition"], s["grade"], s["placard"]) for s in answers["sites"]]
    assert listed == [
        *(("b", "watch", None, None), ("gone", "lost", None, None)),
        *(("a", "alarm", "moderate", "yellow"), ("never", "silent", None, None)),
    ]
    assert answers["sites"][1]["reason"] is None
    features = answers["sites.geojson"]["features"]
    assert [each["properties"] for each in features] == answers["sites"]
    assert [each["geometry"] for each in features[2:]] == [
        {"type": "Point", "coordinates": [12.5, 41.9]},
        None,
    ]
    assert bench.get("/api/v1/earthquakes/none").status == 404
