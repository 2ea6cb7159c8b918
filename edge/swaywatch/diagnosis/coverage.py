"""Which directions the node watches, and what it says of those that it does not."""

from collections.abc import Sequence
from dataclasses import dataclass

from swaywatch.diagnosis import reasons
from swaywatch.diagnosis.frequency import model, wording
from swaywatch.diagnosis.frequency.detector import FrequencyDetector
from swaywatch.diagnosis.reasons import Reason
from swaywatch.protocol.fields import Coverage, Direction
from swaywatch.signals import Channel

_QUIET_WINDOWS = 30


@dataclass(frozen=True, slots=True)
class Covered:
    """`lost` names the views that faults have taken."""

    directions: dict[Direction, Coverage]
    lost: list[str]
    watch: Reason | None
    note: Reason | None


def directions(channels: Sequence[Channel]) -> list[Direction]:
    """The directions that the channels promise to watch. A vertical one only stands in."""
    stated = sorted({channel.direction for channel in channels if channel.direction})
    sideways = any(channel.direction != "z" for channel in channels)
    return [direction for direction in stated if direction != "z" or not sideways]


def covered(
    detectors: Sequence[FrequencyDetector], channels: Sequence[Channel], valid: Sequence[str]
) -> Covered:
    found: dict[Direction, Coverage] = {
        one: "unlearned"
        if any(c.direction == one and c.name in valid for c in channels)
        else "fault"
        for one in directions(channels)
    }
    lost, overdue = [], []
    for detector in detectors:
        known = detector.memory
        for number, view in enumerate(known.reference.views if known.reference else ()):
            status: Coverage = "watched" if detector.learned else "learning"
            if not (detector.covered[number] and set(view.names) & set(valid)):
                status = "fault"
                lost.append(view.direction or view.names[0])
            elif known.gate.low_snr or known.unheard[number] >= _QUIET_WINDOWS:
                status = "quiet"
                overdue += [view.direction] * (known.unheard[number] >= model.DAY)
            if view.direction:
                found[view.direction] = status

    def having(status: Coverage) -> list[Direction]:
        return [direction for direction, has in found.items() if has == status]

    lost += [direction for direction in having("fault") if direction not in lost]
    watch = note = None
    if detectors[0].learned and not detectors[0].memory.gate.low_snr:
        quiet = wording.quiet_along(having("quiet"))
        watch = reasons.join(
            wording.unlearned(having("unlearned")), quiet if any(overdue) else None
        )
        note = reasons.join(
            None if any(overdue) else quiet, wording.learning_along(having("learning"))
        )
    return Covered(found, lost, watch, note)
