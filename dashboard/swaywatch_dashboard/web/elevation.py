"""The drawing of a building's storeys, with its sensors, drifts and suspect storey."""

from dataclasses import dataclass
from itertools import pairwise

from swaywatch.protocol.fields import Drift
from swaywatch_dashboard.fleet.events import drift_share
from swaywatch_dashboard.fleet.status import NodeStatus
from swaywatch_dashboard.fleet.stream import Report

MAX_STOREYS = 200
TALLEST = 300
STOREY_HEIGHT = 44
TOP = 18
TEXT_HEIGHT = 13


@dataclass(frozen=True, slots=True)
class DrawnFloor:
    """Floor n sits on storey n. `sensors` pairs each name with whether it is faulty."""

    number: int
    y: float
    labelled: bool
    sensors: list[tuple[str, bool]]


@dataclass(frozen=True, slots=True)
class Elevation:
    """A storey's drift is measured alone, `averaged` with others, or `unmeasured`."""

    floors: list[DrawnFloor]
    storey_height: float
    suspect: int | None
    member: str | None
    drifts: list[Drift]
    height_known: bool
    averaged: list[int]
    unmeasured: list[int]

    @property
    def unmeasured_runs(self) -> list[tuple[int, int]]:
        """The floors under and over each stretch of them."""
        lows = [storey - 1 for storey in self.unmeasured if storey - 1 not in self.unmeasured]
        tops = [storey for storey in self.unmeasured if storey + 1 not in self.unmeasured]
        return list(zip(lows, tops, strict=True))


def elevation(node: NodeStatus, present: Report | None) -> Elevation | None:
    """None if nothing says how tall the building is. The sensors are those of `present`."""
    report = node.report
    layout = (present and present.layout) or (report and report.layout) or None
    sensors = dict(layout.sensors) if layout else {}
    damage = report.damage if report and report.state in ("alarm", "watch") else None
    suspect = damage.storey if damage and _is_floor(damage.storey, lowest=1) else None
    worst = node.graded.drift if node.graded and node.graded.grade != "none" else None
    if suspect is None and worst and _is_floor(worst.storey, lowest=1):
        suspect, damage = worst.storey, None

    has_ended = node.shaken is not None and node.shaken.message.event == "end"
    spans: dict[tuple[int, int], Drift] = {}
    for drift in sorted(
        (node.shaken.message.drifts if node.shaken else None) or (), key=drift_share
    ):
        if _is_floor(drift.from_floor) and _is_floor(drift.to_floor, lowest=drift.from_floor + 1):
            spans[drift.from_floor, drift.to_floor] = drift  # the worse direction comes last

    stated = layout.storeys if layout else None
    levels = [stated, suspect, *sensors.values(), *(top for _, top in spans)]
    storeys = max((level for level in levels if level and _is_floor(level)), default=0)
    if not storeys:
        return None
    height = round(min(STOREY_HEIGHT, TALLEST / storeys), 2)
    every = 1 if height >= TEXT_HEIGHT else 5 if 5 * height >= TEXT_HEIGHT else 20
    faulty = {fault.channel for fault in present.quality.faults} if present else set()
    floors = []
    for number in range(storeys + 1):
        names = [name for name, floor in sensors.items() if floor == number]
        names.sort(key=lambda name: name not in faulty)
        y = round(TOP + (storeys - number) * height, 2)
        floors.append(DrawnFloor(number, y, number % every == 0, [(n, n in faulty) for n in names]))
    member = damage.member if damage else None
    # With no drifts to go by, the sensors' places say what could be measured.
    placed = sorted({floor for floor in sensors.values() if floor is not None and _is_floor(floor)})
    pairs = list(spans) if spans or has_ended else list(pairwise(placed))
    alone = {top for low, top in pairs if top - low == 1}
    covered = {storey for low, top in pairs for storey in range(low + 1, top + 1)}
    unmeasured = sorted(set(range(1, storeys + 1)) - covered)
    drifts, known = list(spans.values()), stated == storeys
    return Elevation(
        floors, height, suspect, member, drifts, known, sorted(covered - alone), unmeasured
    )


def _is_floor(number: int | None, lowest: int = 0) -> bool:
    return number is not None and lowest <= number <= MAX_STOREYS
