"""The rows of `export`."""

from msgspec import structs

from swaywatch.protocol.fields import Drift
from swaywatch.protocol.messages import Operator
from swaywatch.storage.table import columns_of
from testkit import messages


def test_the_operator_s_columns_are_those_of_the_first_release():
    for operator in (None, Operator("ack", "x", order="1.n")):
        names = list(columns_of(structs.replace(messages.state(), operator=operator)))
        assert names[names.index("action") :][:4] == ["action", "who", "note", "clock_ok"]


def test_an_event_s_drift_is_the_one_that_governs():
    drifts = tuple(
        Drift(from_floor=0, to_floor=top, direction="x", ratio=ratio, limit=limit)
        for top, ratio, limit in ((1, 0.0045, 0.005), (6, 0.004, 0.0033))
    )
    assert columns_of(structs.replace(messages.event(), drifts=drifts))["drift_ratio"] == 0.004
