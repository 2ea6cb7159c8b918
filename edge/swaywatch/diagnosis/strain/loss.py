"""A lasting change in a wall's strain: whether it has grown or gone, and what it is called."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from swaywatch.diagnosis.course import NEARLY
from swaywatch.diagnosis.strain.change import Departure, compare
from swaywatch.diagnosis.strain.gauge import Gauge
from swaywatch.diagnosis.strain.levels import Point
from swaywatch.protocol.fields import Damage

FURTHER = 1.2
BACK_RATIO = 0.5
BACK_MINUTES = 30
# After this, a season could undo a step on paper, so the way back must be seen as a change too.
DRIFT_MATTERS_AFTER_S = 6 * 3600.0
NAMING_READINGS = 60
NAMED_AT_LEAST = 0.5


class LastingChange(Struct, frozen=True):
    """`distance` is the RMS change at the last alert. `evidence` sums the model's probabilities."""

    time_s: float
    distance: float
    witnesses: tuple[str, ...]
    evidence: dict[str, float] = {}
    readings: int = 0

    @classmethod
    def of(cls, time_s: float, changes: Mapping[str, float], over: list[str]) -> "LastingChange":
        distance = math.sqrt(sum(c**2 for c in changes.values()) / max(len(changes), 1))
        return cls(time_s, distance, tuple(over))

    def worsened(self, further: "LastingChange") -> "LastingChange":
        witnesses = tuple(dict.fromkeys(self.witnesses + further.witnesses))
        return LastingChange(self.time_s, further.distance, witnesses)

    def is_exceeded(
        self, later: "LastingChange", before: Mapping[str, Departure], quorum: int
    ) -> bool:
        """By its size, or by other gauges, which the RMS of a large first change hides."""
        others = [name for name in later.witnesses if name in before and name not in self.witnesses]
        spread = sum(before[name].ratio >= 1 for name in others) >= quorum
        return spread or later.distance >= FURTHER * self.distance

    def is_back(self, before: Mapping[str, Departure]) -> bool:
        """Whether the gauges that raised it are where they were."""
        seen = [name for name in self.witnesses if name in before]
        return (
            2 * len(seen) > len(self.witnesses)
            and all(departure.ratio < NEARLY for departure in before.values())
            and sum(before[name].ratio for name in seen) < BACK_RATIO * len(seen)
        )

    def with_opinion(self, probabilities: Mapping[str, float]) -> "LastingChange":
        """The name is settled soon after the change, so that the seasons cannot alter it."""
        if not probabilities or self.readings >= NAMING_READINGS:
            return self
        summed = {name: self.evidence.get(name, 0) + share for name, share in probabilities.items()}
        return replace(self, evidence=summed, readings=self.readings + 1)

    def damage(self, labels: Sequence[str]) -> Damage:
        """Unnamed if the model is unsure of all these kinds of damage."""
        for label in labels:
            probability = self.evidence.get(label, 0) / max(self.readings, 1)
            if probability > NAMED_AT_LEAST:
                return Damage(label=label, probability=min(probability, 1.0))
        return Damage()


def since_before(
    gauges: Mapping[str, Gauge], levels: Mapping[str, Point], time_s: float, doubting: bool = True
) -> dict[str, Departure]:
    anchors = {name: gauge.before for name, gauge in gauges.items()}
    return compare(gauges, levels, anchors, time_s, doubting=doubting)
