"""What each gauge says of a change, once sun is allowed for.

Sun comes slowly and is gone at night. A crack steps, goes further than sun can, or stays.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from swaywatch.diagnosis.course import Course, shown_by
from swaywatch.diagnosis.strain.change import Departure
from swaywatch.diagnosis.strain.daily import HOUR_S
from swaywatch.diagnosis.strain.gauge import MEDIAN_OF, Gauge

LASTS_MINUTES, LASTS_READINGS = 15, 3
OUTLASTS_SUN_MINUTES = 1440

# A `routine` gauge went as far at this hour of earlier days, and came back.
Kind = Literal["routine", "maybe_sun", "not_sun"]


class Witnesses:
    """Feeds the course one sign for each gauge. `kinds` has those that are over their limits."""

    def __init__(self, course: Course[Any], kinds: dict[str, Kind]) -> None:
        self._course, self.kinds = course, kinds

    def observe(
        self,
        gauges: Mapping[str, Gauge],
        departures: Mapping[str, Departure | None],
        not_sun: Collection[str],
        now_s: float,
    ) -> None:
        course = self._course
        # What begins together with a step has the same cause.
        with_step = any(
            kind == "not_sun" and 0 <= now_s - course.sign(name).since < HOUR_S
            for name, kind in self.kinds.items()
        )
        for name, far in departures.items():
            gauge, sign = gauges[name], course.sign(name)
            shown, minutes = shown_by(far.ratio if far else 0), gauge.interval_s / 60
            was = self.kinds.pop(name, None)
            if far and (shown or (shown is None and was)):
                new = with_step and sign.minutes < MEDIAN_OF * minutes
                if far.unusual < min(far.ratio, 1) and sign.minutes < OUTLASTS_SUN_MINUTES:
                    self.kinds[name] = "routine"
                elif was == "not_sun" or name in not_sun or new or gauge.stepped:
                    self.kinds[name] = "not_sun"
                else:
                    self.kinds[name] = "maybe_sun"
            course.observe(name, shown, minutes, self._needed(name, gauge), now_s)

    def _needed(self, name: str, gauge: Gauge) -> float:
        """The first reading may have come just after the change, so it counts for nothing."""
        minutes = gauge.interval_s / 60
        least = LASTS_MINUTES if self.kinds.get(name) == "not_sun" else OUTLASTS_SUN_MINUTES
        return max(least + minutes, LASTS_READINGS * minutes)

    def suspects(self, gauges: Collection[str]) -> list[str]:
        return [name for name in gauges if self.kinds.get(name, "routine") != "routine"]

    def lasted(self, name: str, gauge: Gauge) -> bool:
        return self._course.sign(name).lasted(self._needed(name, gauge))

    def forget(self, names: Collection[str]) -> None:
        for name in names:
            self.kinds.pop(name, None)
            self._course.signs.pop(name, None)
