"""What a node's own states and alerts make the dashboard show and tell."""

from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import structs

from swaywatch.diagnosis.detector import Measures
from swaywatch.errors import InputError
from swaywatch.protocol.fields import Inspection
from swaywatch.protocol.messages import Operator
from swaywatch.runtime import compose
from swaywatch.signals import utc
from swaywatch_dashboard.notify.services import Address
from testkit.alarms import GRADED, LOWER, Node
from testkit.fleet import START_S, Bench

COMMANDS = {
    **dict.fromkeys(("green", "yellow", "red"), "inspect"),
    "ack": "acknowledge",
    "rebaseline": "rebaseline",
}
WINDOWS = {"calm": {}, "loss": {"change": LOWER}, "changed": {"changed": True}}
QUAKES = [f"{how} {kind}" for how in ("quake", "bent", "revised") for kind in GRADED]
STEPS = st.tuples(st.sampled_from([*COMMANDS, *WINDOWS] * 2 + QUAKES), st.booleans())


def act(node, step):
    """Gives the state message. A command bears the time of the last window."""
    how, _, kind = step.partition(" ")
    if step in COMMANDS:
        name = COMMANDS[step]
        if name == "inspect":
            posted = node.last.inspection
            visit_s = max(node.time_s, posted.time.timestamp() if posted else 0) + 1
            visit = Inspection(step, "somebody", utc(visit_s))
            node.took(node.states.inspect(node.time_s, visit, False, Measures()))
        else:
            getattr(node, name)()
        return structs.replace(node.message(), operator=Operator(name, "somebody", ""))
    if step in WINDOWS:
        node.window(**WINDOWS[step])
    else:
        known = node.states.alarm.earthquakes.shocks
        node.quake(
            kind, known[-1].id if known and how == "revised" else None, 0.01 * (how == "bent")
        )
    return node.message()


@settings(max_examples=40)
@example([("loss", False), ("ack", False), ("rebaseline", True)])
@example([("quake slight", False), ("green", True)])
@example([("red", False), ("quake watch", False)])
@example([("bent none", False), ("revised watch", False), ("revised unknown", False)])
@example([("quake slight", False), ("revised slight", False)])
@example([("yellow", False), ("quake unknown", False)])
@given(st.lists(STEPS, min_size=1, max_size=12))
def test_each_alert_is_told_once_and_nothing_else_is(steps):
    titles, numbers, node = [], Counter(), Node()
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Address, "send", lambda _, title, *__, **___: titles.append(title))
        bench = Bench(Path(folder), notify=("json://127.0.0.1:1",), silent_after_s=1e6)
        node.time_s = START_S
        with closing(bench):
            for step, alert_first in [("calm", False), *steps, ("changed", False)]:
                with suppress(InputError):
                    state = structs.replace(act(node, step), version="0.2.0")
                    sent = [state]
                    if cause := node.last.alert:
                        sent.append(compose.alert(state, node.last.previous, cause))
                    for message in reversed(sent) if alert_first else sent:
                        numbers[type(message)] += 1
                        numbered = structs.replace(message, seq=numbers[type(message)])
                        bench.send(msgspec.json.decode(msgspec.json.encode(numbered)))
                    bench.wait(15)
                    alarming = node.last.state == "alarm"
                    assert (bench.node("s").condition == "alarm") == alarming
                    assert len(titles) == numbers[compose.AlertMessage], (step, titles)
                    if cause and node.last.previous == "alarm":
                        assert (titles[-1] == "Alarm ended: s") != alarming
