"""Inspections that are recorded on the dashboard, whatever the node does."""

import io
from datetime import datetime

import pytest
from PIL import Image

from swaywatch.errors import InputError
from swaywatch_dashboard.config import SiteConfig
from swaywatch_dashboard.fleet.status import posted_placard
from swaywatch_dashboard.people import journal, photos
from testkit.fleet import START_S, assessment, cause, earthquake, iso, placard
from testkit.people import Person


@pytest.fixture
def inspector(bench):
    return Person(bench)


def shake(bench, seq, grade="moderate", time_s=None, **fields):
    """An earthquake `e{seq}` at site a, and the state that follows it."""
    time_s, name = time_s or bench.now_s, f"e{seq}"
    own = {"time": iso(time_s), **fields}
    bench.event("a", seq, id=name, assessment=assessment(grade), **own)
    held = [*(bench.fleet.sites["a"]["pi"].report.alarms if seq > 1 else ())]
    held = [cause(one.id, one.cause, one.time.timestamp()) for one in held]
    said = earthquake(grade, time_s, name)
    bench.state("a", seq, "alarm", **said | {"alarms": held + said["alarms"]} | own)


def shown(bench, site="a"):
    nodes = bench.fleet.statuses(site)
    posted = posted_placard(nodes)
    return nodes[0].condition, posted and posted.placard


def local(time_s):
    return datetime.fromtimestamp(time_s).isoformat()


def test_yellow_and_red_outrank_the_sensor_until_a_later_placard(bench, inspector):
    for site in "abc":
        bench.state(site, 1)
    bench.status("c", "offline")
    inspector.inspect("b", "yellow"), inspector.inspect("c", "red", findings="=Shear\r\ncracks")
    bench.state("b", 2), bench.restart()
    assert bench.order() == ["c", "b", "a"]
    assert (shown(bench, "b"), shown(bench, "c")) == (("alarm", "yellow"), ("alarm", "red"))
    assert not bench.fleet.may_retire(bench.node("c"))
    for path in ("/buildings/c", "/buildings/c/report", "/fleet.csv"):
        assert "cracks" in inspector.get(path).text and inspector.name in inspector.get(path).text
    inspector.inspect("b", "green")
    assert shown(bench, "b") == ("normal", "green")


def test_people_are_told_of_a_placard_that_no_node_will_report(bench, receiver):
    bench.restart(notify=(receiver.url(),), silent_after_s=1e6)
    bench.state("a", 1)
    Person(bench).inspect("a", "red")
    bench.wait(60), bench.state("a", 2), bench.wait(60)
    assert receiver.titles() == ["Red placard: a"]


@pytest.mark.parametrize("fate", ["done", "refused", "lost", "pending"])
def test_people_are_told_of_a_placard_unless_its_node_takes_it_soon(bench, receiver, fate):
    bench.restart(notify=(receiver.url(),), silent_after_s=1e6)
    bench.state("a", 1, command_key=bench.fleet.people.store.public_key[:8])
    act = Person(bench).inspect("a", "red")
    bench.wait(1), bench.restart()
    assert receiver.titles() == []
    act = bench.fleet.people.find(act.id)
    act.orders[0].status = fate
    bench.fleet.people.update(act)
    bench.wait(15), bench.restart(), bench.wait(15)
    assert receiver.titles() == ["Red placard: a"] * (fate != "done")


def test_a_node_lifts_a_placard_that_it_took_though_its_reply_was_lost(bench):
    bench.state("a", 1, command_key=bench.fleet.people.store.public_key[:8])
    act = Person(bench).inspect("a", "red")
    order = (act := bench.fleet.people.find(act.id)).orders[0]
    order.status, order.run = "lost", "run1"
    bench.fleet.people.update(act), bench.fleet.people.flush()
    bench.state("a", 2, operator={"action": "inspect", "who": act.who, "order": order.id})
    bench.now_s += 60
    bench.state("a", 3, **placard("green", bench.now_s))
    assert shown(bench) == ("normal", "green")


def test_no_number_of_drills_pushes_out_a_placard(bench, monkeypatch):
    monkeypatch.setattr(journal, "MAX_NODE_ACTS", 3)
    bench.state("a", 1, **placard("green", bench.now_s))
    for seq in range(1, 5):
        bench.now_s += 60
        bench.alert("a", seq, "normal", cause="drill", operator={"action": "test-alert", "who": ""})
    assert [act.placard for act in bench.fleet.acts("a")] == [None, None, "green"]


def test_green_clears_a_dead_node_s_earthquake_until_later_shaking(bench, inspector):
    shake(bench, 1)
    bench.status("a", "offline"), bench.wait(600, 600)
    assert (bench.node("a").rank, bench.node("a").absence) == ("inspect", "lost")
    inspector.inspect("a", "green")
    assert shown(bench) == ("offline", "green") and bench.node("a").graded is None
    bench.wait(600, 600), bench.event("b", 1)
    assert shown(bench) == ("lost", None)


@pytest.mark.parametrize("clock", [{}, {"time_s": START_S - 9e6, "clock_ok": False}])
@pytest.mark.parametrize("when", ["after", "while the form is open", "before it is recorded"])
def test_green_never_clears_what_came_after_the_visit(bench, inspector, when, clock):
    shake(bench, 1)
    visit_s = bench.now_s = bench.now_s + 600
    send = inspector.open("/buildings/a/inspect")
    if when == "after":
        send(placard="green")
    bench.now_s += 600
    shake(bench, 2, "slight", **clock)
    if when == "while the form is open":
        send(placard="green")
    elif when != "after":
        command = inspector.inspect("a", "green", time=local(visit_s)).orders[0].command
        dated_s = min(visit_s, clock.get("time_s", 9e9) - 1)
        assert command["covers"] == "earlier"
        assert datetime.fromisoformat(command["time"]).timestamp() == dated_s
    node = bench.node("a")
    assert (node.condition, node.rank, node.graded.id) == ("alarm", "inspect", "e2")
    assert [one.id for one in node.report.alarms] == ["e2"]


@pytest.mark.parametrize("colour", ["green", "yellow", "red"])
def test_later_strong_shaking_flags_a_placard_even_if_no_damage_is_expected(
    bench, inspector, colour
):
    bench.state("a", 1)
    inspector.inspect("a", colour)
    assert not bench.node("a").shaken_since_placard
    bench.now_s += 60
    bench.event("a", 1, assessment=assessment("none"))
    assert bench.node("a").shaken_since_placard and shown(bench)[1] != "green"


def test_a_graver_revision_reopens_what_green_had_cleared(bench, inspector):
    shake(bench, 1, "slight")
    inspector.inspect("a", "green")
    assert shown(bench) == ("unknown", "green")
    bench.event("a", 2, revision=1, assessment=assessment("extensive"))
    assert (shown(bench), bench.node("a").rank) == (("alarm", None), "inspect")


def test_green_does_not_end_a_change_that_is_still_measured(bench, inspector):
    bench.state("a", 1, "alarm", version="0.2.0", alarms=[cause("loss", "change", START_S)])
    bench.state("old", 1, "alarm")
    for site in ("a", "old"):
        inspector.inspect(site, "green")
        assert (shown(bench, site), bench.node(site).rank) == (("alarm", "green"), "inspected")
    bench.now_s += 60
    bench.alert("old", 1, previous="alarm", since=iso(START_S))
    assert bench.node("old").rank == "inspect"


def test_green_lifts_no_placard_that_its_inspector_had_not_seen(bench, inspector):
    bench.state("a", 1), bench.state("b", 1)
    sends = [inspector.open(f"/buildings/{site}/inspect") for site in "ab"]
    Person(bench, name="Another").inspect("a", "red")
    bench.state("b", 2, "alarm", **placard("red", START_S - 9e6))
    bench.now_s += 60
    for site, send in zip("ab", sends, strict=True):
        send(placard="green", findings="Looks fine.")
        assert shown(bench, site) == ("alarm", "red")
        assert bench.fleet.acts(site)[0].note == "Looks fine."
    assert inspector.inspect("a", "green", time=local(START_S - 60)).overruled
    assert not inspector.inspect("a", "green").overruled and shown(bench) == ("normal", "green")


def test_what_is_done_at_the_node_is_listed_once_and_lifts_nothing_unseen(bench, inspector):
    bench.state("a", 1, **placard("green", START_S + 9e6))  # its clock is far ahead
    bench.now_s += 60
    inspector.inspect("a", "red")
    bench.restart(), bench.state("a", 2, **placard("green", START_S + 9e6))
    assert shown(bench) == ("alarm", "red")
    bench.now_s += 60
    bench.state("a", 3, "learning", operator={"action": "rebaseline", "who": "pi@a"})
    bench.now_s += 60
    bench.state("a", 4, **placard("green", bench.now_s))
    assert shown(bench) == ("alarm", "red")
    assert [(act.place, act.placard or act.action) for act in bench.fleet.acts("a")] == [
        ("node", "green"),
        ("node", "rebaseline"),
        ("dashboard", "red"),
        ("node", "green"),
    ]


def test_a_form_that_is_sent_twice_counts_once_and_a_bad_one_keeps_its_words(bench, inspector):
    bench.state("a", 1)
    send = inspector.open("/buildings/a/inspect")
    for bad in ({"placard": ""}, {"time": "noon"}, {"time": local(START_S + 999)}, {"shown": "["}):
        reply = send(**{"placard": "red", "findings": "<b>Cracks"} | bad)
        assert reply.status == 400 and "&lt;b&gt;Cracks</textarea>" in reply.text
    send(placard="red"), send(placard="red")
    assert len(bench.fleet.acts("a")) == 1


def test_a_site_that_was_never_heard_takes_a_placard(bench, inspector):
    bench.restart(sites={"a": SiteConfig("Annex")})
    inspector.inspect("a", "red")
    assert shown(bench) == ("alarm", "red") and bench.order() == ["a"]
    assert inspector.name in inspector.get("/buildings/a").text
    assert inspector.get("/buildings/b/inspect").status == 404


def picture(kind, size=(3000, 1500), mode="RGB", **options):
    Image.new(mode, size).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_a_photograph_is_upright_bounded_and_bare():
    notes = Image.Exif()
    notes[0x0112], notes[0x013B] = 6, "The owner"  # turned a quarter, and by whom
    kept = photos.redrawn(io.BytesIO(picture("JPEG", exif=notes) + b"<script>"))
    assert Image.open(io.BytesIO(kept)).size == (1024, 2048)
    assert b"The owner" not in kept and b"<script>" not in kept
    for kind, mode in (
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("PNG", "I;16"),
        ("WEBP", "RGB"),
        ("JPEG", "CMYK"),
    ):
        assert photos.redrawn(io.BytesIO(picture(kind, (40, 30), mode)))[:2] == b"\xff\xd8"


def test_what_is_no_photograph_is_refused():
    whole = picture("PNG", (400, 300))
    huge = picture("PNG", (8000, 7000), "1")
    for data in (b"", b"<svg onload='x'/>", picture("GIF", (9, 9)), whole[:-99], huge):
        with pytest.raises(InputError):
            photos.redrawn(io.BytesIO(data))
