"""The alarm's life cycle, on findings and assessments that are given."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from msgspec import structs

from swaywatch.diagnosis.alarm import Alarm
from swaywatch.diagnosis.detector import Confirmed
from swaywatch.diagnosis.states import States
from swaywatch.errors import InputError
from testkit.alarms import GRADED, LOWER, Node, said


class Walk(RuleBasedStateMachine):
    """Any order of findings, earthquakes, people, restarts and old messages."""

    def __init__(self):
        super().__init__()
        self.node, self.sent = Node(), []
        self.changed = self.unseen = self.damaged = self.suspect = self.restricted = False

    @rule(loss=st.booleans(), back=st.booleans(), doubts=st.sets(st.sampled_from("blw")))
    def window(self, loss, back, doubts):
        self.changed = loss or (self.changed and not back)
        self.unseen |= loss
        got = self.node.window(
            change=LOWER if loss else None,
            changed=self.changed,
            blind=said("blind") if "b" in doubts else None,
            learning=said("learning") if "l" in doubts else None,
            watch=said("watch") if "w" in doubts else None,
        )
        held = self.node.states.alarm.is_open or self.suspect
        assert (got.state == "normal") == (not doubts and not held)
        if loss:
            assert (got.state, got.alert, got.acknowledged) == ("alarm", "change", False)
        if got.previous == "alarm" and doubts & {"b", "w"}:
            assert got.state == "alarm"
        if not held and "b" in doubts:
            assert got.state == "unknown"
        assert (got.since_s == self.node.time_s) >= (got.state != got.previous)

    @rule(kind=st.sampled_from(sorted(GRADED)))
    def quake(self, kind):
        got = self.node.quake(kind)
        self.suspect |= kind != "none"
        assert got.state != "normal"
        if kind in ("slight", "extensive"):
            self.damaged = self.unseen = True
            assert (got.state, got.alert, got.acknowledged) == ("alarm", "drift", False)
        else:
            assert got.alert == ("sensor" if kind == "unknown" else None)

    @rule()
    def acknowledge(self):
        if self.node.last.state != "alarm":
            with pytest.raises(InputError, match="no alarm"):
                self.node.acknowledge()
            return
        got = self.node.acknowledge()
        assert (got.state, got.acknowledged) == ("alarm", True)
        self.unseen = False

    @rule(placard=st.sampled_from(["green", "yellow", "red"]))
    def inspect(self, placard):
        got = self.node.inspect(placard)
        self.restricted, self.unseen = placard != "green", False
        if placard == "green":
            self.damaged = self.suspect = False
        assert (got.inspection.placard, got.earthquake) == (placard, None)

    @rule()
    def rebaseline(self):
        if self.unseen:
            with pytest.raises(InputError, match="nobody has acknowledged"):
                self.node.rebaseline()
            return
        assert self.node.rebaseline().state == ("alarm" if self.restricted else "learning")
        self.changed = self.damaged = self.suspect = False

    @rule()
    def relearn_one_channel(self):
        got = self.node.rebaseline("X")
        assert (got.state == "alarm") == (got.previous == "alarm")

    @rule()
    def restart(self):
        saved = self.node.states.save()
        self.node.states = States(self.node.parts())
        assert self.node.states.save() == saved

    @rule(data=st.data())
    def an_old_message_is_never_news(self, data):
        assert self.node.recall(data.draw(st.sampled_from(self.sent))) is None

    @rule()
    def a_new_card_recalls_all_that_holds_the_state(self):
        new, last = Node(), self.node.last
        new.recall(self.node.message())
        got = new.window()
        assert [one.id for one in got.alarms] == [one.id for one in last.alarms]
        assert (got.state == "alarm", got.acknowledged) == (
            last.state == "alarm",
            last.acknowledged,
        )
        assert got.state != "normal" or not self.suspect

    @invariant()
    def only_a_person_or_a_repair_ends_an_alarm(self):
        last = self.node.last
        self.sent.append(self.node.message())
        if self.changed or self.unseen or self.damaged or self.restricted:
            assert last.state == "alarm"
        if self.suspect:
            assert last.state in ("alarm", "watch")
        assert bool(last.alarms) == (last.state == "alarm")
        if (last.state == "alarm") != (last.previous == "alarm"):
            assert last.alert


TestWalk = Walk.TestCase
TestWalk.settings = settings(max_examples=60, stateful_step_count=30)


def alerts_after(windows, **finding):
    node = Node()
    got = [node.window(**finding) for _ in range(windows)]
    return [(n, diagnosis.alert) for n, diagnosis in enumerate(got, 1) if diagnosis.alert]


def test_a_blinding_fault_alerts_after_ten_minutes_and_again_after_a_day():
    found = alerts_after(3000, blind=said("dead"), blind_by_fault=True)
    assert found == [(10, "sensor"), (1440, "sensor")]


def test_quiet_alerts_only_after_a_day():
    assert alerts_after(3000, blind=said("still")) == [(1440, "sensor")]


def test_doubt_rules_out_normal_and_alerts_once_until_it_is_acknowledged():
    node = Node()
    node.states.alarm.doubt()
    got = [node.window(), node.window(watch=said("watch")), node.window()]
    assert [(a.state, a.alert) for a in got] == [
        ("unknown", "sensor"),
        ("watch", None),
        ("unknown", None),
    ]
    assert node.acknowledge().state == "unknown"
    assert node.window().state == "normal"


def test_a_caveat_is_given_until_the_loss_is_located():
    node, change = Node(), Confirmed("change", said("lower"), said("load"))
    got = [node.window(change=change), node.window(changed=True, detail=said("storey"))]
    assert ["load" in one.reason.codes for one in (*got, node.window())] == [True, False, False]


@pytest.mark.parametrize("kind", ["watch", "unknown"])
@pytest.mark.parametrize("finding", [{}, {"learning": said("learning")}, {"blind": said("still")}])
def test_possible_damage_is_watch_in_any_state_until_an_inspection(kind, finding):
    node = Node()
    node.window(**finding)
    node.quake(kind)
    node.quake("none")
    assert {node.window(**finding).state for _ in range(100)} == {"watch"}
    assert node.last.earthquake.id == "q1"
    node.inspect("green")
    assert node.window().state == "normal"


@pytest.mark.parametrize(("limit_alarms", "state"), [(True, "alarm"), (False, "watch")])
def test_the_drift_limit_alarms_whatever_the_grade_where_it_applies(limit_alarms, state):
    assert Node().quake("none", drift=0.006, limit_alarms=limit_alarms).state == state


def test_aftershocks_neither_hide_the_main_shock_nor_repeat_its_alert():
    node = Node()
    node.quake("extensive")
    node.acknowledge()
    for _ in range(150):
        got = node.quake("extensive", earlier="q1")
        assert (got.alert, got.acknowledged) == (None, True)
    got = node.quake("slight")
    assert (got.alert, got.acknowledged, got.earthquake.id) == ("drift", False, "q1")
    assert [one.id for one in got.alarms] == ["q1", "q152"]
    assert len(node.states.alarm.earthquakes.shocks) < 110


def test_a_revision_alerts_if_it_is_graver_and_never_ends_an_alarm():
    node = Node()
    node.quake("none")
    kinds = ["none", "watch", "slight", "slight", "extensive", "none", "unknown"]
    got = [node.quake(kind, "q1") for kind in kinds]
    assert [one.alert for one in got] == [None, "drift", "drift", None, "drift", None, None]
    assert (node.window().state, node.last.earthquake.grade) == ("alarm", "extensive")


def test_a_milder_end_corrects_the_early_grade_and_keeps_the_alarm():
    node = Node()
    node.quake("extensive")
    got = node.quake("slight", "q1")
    assert (got.state, got.alert, got.earthquake.grade) == ("alarm", None, "slight")


def test_late_data_settle_a_record_that_could_not_tell():
    node = Node()
    node.quake("unknown")
    node.quake("none", "q1")
    assert node.window().state == "normal"


def test_after_a_green_placard_only_a_graver_revision_raises_the_alarm_again():
    node = Node()
    node.quake("slight")
    node.inspect("green")
    assert node.quake("slight", "q1").state != "alarm"
    assert node.quake("extensive", "q1").alert == "drift"


def test_a_green_placard_clears_only_what_came_before_the_visit():
    node = Node()
    visit_s = node.quake("extensive").time_s + 10
    node.quake("slight")
    got = node.inspect("green", visit_s)
    assert (got.state, got.acknowledged, got.earthquake.id) == ("alarm", False, "q2")
    assert [one.id for one in got.alarms] == ["q2"]


def test_an_earlier_visit_does_not_lift_a_later_placard():
    node = Node()
    node.inspect("red")
    with pytest.raises(InputError, match="later than this one"):
        node.inspect("green", 30.0)
    assert node.window().inspection.placard == "red"


def test_a_recalled_change_ends_with_a_green_placard_and_not_with_an_acknowledgement():
    old, node = Node(), Node()
    old.window(change=LOWER)
    got = node.recall(old.message())
    assert (got.previous, got.alert, got.since_s) == ("normal", "change", old.last.since_s)
    node.acknowledge()
    assert node.window().state == "alarm"
    assert node.inspect("green").state == "normal"
    assert node.recall(old.message()) is None


def test_a_recalled_message_never_ends_an_alarm_or_lifts_a_placard():
    other, node = Node(), Node()
    node.inspect("red")
    other.time_s += 1000
    other.inspect("green")
    assert node.recall(other.message()) is None
    assert node.window().state == "alarm"


def test_a_further_loss_that_only_an_old_release_s_message_knows_needs_a_new_acknowledgement():
    node = Node()
    node.quake("slight")
    message = structs.replace(node.message(), alarms=(), earthquake=None, reason_code=None)
    assert node.recall(message) is None
    node.acknowledge()
    got = node.recall(message)
    assert (got.state, got.acknowledged, got.alert) == ("alarm", False, "change")


def test_a_backup_keeps_the_placard_and_the_earthquakes_that_came_since():
    node, restored = Node(), Node()
    node.inspect("yellow")
    node.quake("slight")
    got = restored.states.replace(0.0, Alarm(node.parts()))
    assert [one.cause for one in got.alarms] == ["inspection", "drift"]
    assert not got.acknowledged


@pytest.mark.parametrize(
    ("in_backup", "standing", "kept"),
    [("green", "red", "red"), ("yellow", "red", "red"), ("red", "yellow", "red")],
)
def test_a_backup_s_placard_lifts_none_however_late_its_date(in_backup, standing, kept):
    node, restored = Node(), Node()
    restored.time_s += 1e9
    restored.inspect(in_backup)
    node.inspect(standing)
    restored.states.replace(0.0, Alarm(node.parts()))
    assert restored.window().inspection.placard == kept


def test_a_backup_does_not_end_a_change_whose_measurements_were_lost():
    old, node, restored = Node(), Node(), Node()
    old.window(change=LOWER)
    node.recall(old.message())
    assert restored.states.replace(0.0, Alarm(node.parts())).state == "alarm"
    assert (restored.window().state, restored.inspect("green").state) == ("alarm", "normal")


@pytest.mark.parametrize("green", ["before", "since"])
def test_an_earlier_baseline_brings_back_no_earthquake_that_was_passed_since(green):
    node = Node()
    node.inspect("green", 1e9 if green == "before" else 1.0)
    node.quake("slight")
    node.acknowledge()
    archived = Alarm(node.parts())
    node.rebaseline()
    if green == "since":
        node.inspect("green")
    got = node.states.return_to(node.time_s, archived, "b1")
    assert (got.state == "alarm") == (green == "before")


def test_a_placard_that_corrects_one_of_the_same_visit_is_recalled():
    old, node = Node(), Node()
    old.inspect("red", 30.0)
    node.inspect("green", 30.0)
    assert node.recall(old.message()).inspection.placard == "red"
