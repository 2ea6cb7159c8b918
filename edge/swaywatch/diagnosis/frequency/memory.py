"""What the change detector remembers: past levels, shaking, and the changes that stand."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct, field, structs

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.course import Course
from swaywatch.diagnosis.frequency import model
from swaywatch.diagnosis.frequency.environment import (
    MINUTE,
    MODES,
    WINDOWS,
    Compensation,
    Environment,
    level,
)
from swaywatch.signals import WINDOW_S

Pace = Literal["sudden", "unseen", "slow", "unrecovered", "vanished"]


class ShiftHistory(Struct):
    """Rows by window, hour and day, which count usable windows: a quiet night pauses them.

    `scatter` is each mode's in one window, and `readings` how many windows it is known from.
    """

    minutes: np.ndarray
    hours: np.ndarray
    days: np.ndarray
    scatter: np.ndarray
    readings: int = 0
    since_hour: int = 0

    @classmethod
    def begin(cls, origin: np.ndarray) -> "ShiftHistory":
        """Start at a baseline's level, as though its last windows had all read the same."""
        minutes = np.tile(origin, (min(int(origin[WINDOWS]), model.KEPT_WINDOWS // 3), 1))
        minutes[:, MINUTE] += np.arange(1 - len(minutes), 1)
        minutes[:, WINDOWS] = 1
        scatter = np.full(len(origin[MODES]), model.USUAL_SCATTER)
        return cls(minutes, minutes[:0], minutes[:0], scatter)

    def add(self, row: np.ndarray) -> None:
        # The mean size of a difference is 1.13 deviations. A real step is only one, and capped.
        sample = np.minimum(abs(row - self.minutes[-1])[MODES] / 1.13, 4 * self.scatter)
        change = np.where(sample == sample, sample - self.scatter, 0)
        self.readings, self.since_hour = self.readings + 1, self.since_hour + 1
        scatter = self.scatter + change / min(self.readings + 5, model.HOUR)
        self.scatter = np.maximum(scatter, model.LEAST_SCATTER)
        self.minutes = np.concatenate([self.minutes[1 - model.KEPT_WINDOWS :], row[None]])

    def now(self, windows: int = model.LEVEL_WINDOWS) -> np.ndarray:
        return level(self.minutes[-windows:])

    def close_hour(self) -> np.ndarray:
        hour, self.since_hour = self.now(self.since_hour), 0
        if len(self.hours) and hour[MINUTE] - self.hours[0, MINUTE] >= model.DAY:
            kept = model.USUAL_DAYS + model.USUAL_AGE_MINUTES // model.DAY
            self.days = np.concatenate([self.days[1 - kept :], level(self.hours)[None]])
            self.hours = self.hours[:0]
        self.hours = np.concatenate([self.hours, hour[None]])
        return hour

    def forget(self) -> None:
        """Forget the levels before a change, so that the next one is measured from the new."""
        self.hours, self.days = self.hours[:0], self.days[:0]


class Shaking(Struct):
    """`softening` is the most that it explains."""

    minute: float
    time_s: float
    softening: float

    @classmethod
    def of(cls, minute: float, time_s: float, peak_m_s2: float) -> "Shaking":
        decades = math.log10(max(peak_m_s2 / model.HARMLESS_M_S2, 1))
        return cls(minute, time_s, model.SOFTENING * decades)

    def explains(self, minute: float) -> float:
        return self.softening * math.exp(-max(minute - self.minute, 0) / model.RECOVERY_MINUTES)


class Change(Struct):
    """A change that stands until the level from `before` it is back.

    It came between `from_minute` and `to_minute`, and `after` is the level that it led to. `size`
    is the plain fall of its `tracks`.
    """

    pace: Pace
    from_minute: float
    to_minute: float
    before: np.ndarray
    after: np.ndarray
    tracks: tuple[int, ...]
    size: float
    shaking: Shaking | None = None

    def worsened(self, further: "Change") -> "Change":
        tracks = tuple(sorted({*self.tracks, *further.tracks}))
        return structs.replace(further, before=self.before, tracks=tracks)


class ChangeMemory(Struct):
    """`origin` is the baseline's level, which may be `frozen`.

    A `loss` is the latest, but with the level from before the first. `shakings` are those that
    may still matter. A rise that was lost unseen is doubted until `doubt_minute`.
    """

    origin: np.ndarray
    history: ShiftHistory
    frozen: bool = False
    compensation: Compensation | None = None
    shakings: list[Shaking] = []
    course: Course[Change] = field(default_factory=Course)
    softening: Change | None = None
    rise: Change | None = None
    doubt_minute: float = -math.inf

    @property
    def loss(self) -> Change | None:
        return self.course.loss

    @property
    def missing(self) -> list[int]:
        """The modes that have stayed away while others were heard."""
        modes = range(len(self.history.scatter) if self.course.signs else 0)
        return [i for i in modes if self.course.sign(f"mode {i}").minutes >= model.MISSING_WINDOWS]

    @property
    def anchor(self) -> np.ndarray:
        """The level that the last change led to, or else the baseline's."""
        standing = self.softening or self.loss
        return standing.after if standing else self.origin

    def onset(self, shifts: np.ndarray) -> float | None:
        """The last minute before a change, once there is one. `shifts` are the present ones."""
        if change := self.loss or self.rise:
            return change.to_minute - (3 * model.HOUR if change.pace == "slow" else 1)
        if np.nan_to_num(shifts).mean() <= model.LEAST_SLIDE:
            return None
        rows = self.history.minutes
        low = np.nan_to_num(rows[:-1, MODES]).mean(axis=1) < model.LEAST_STEP
        return float(rows[low.nonzero()[0].max(initial=-1) + 1, MINUTE]) - 1

    def explained(self, minute: float) -> float:
        """The most softening that the shaking so far can have left."""
        return max((one.explains(minute) for one in self.shakings), default=0.0)

    def shake(self, shaking: Shaking) -> None:
        """Take in strong shaking, or more of the last one."""
        first = self.history.minutes[0, MINUTE]
        others = [one for one in self.shakings if one.time_s != shaking.time_s]
        # An old one matters only while it explains more than the others do.
        strongest = max(others, key=lambda one: one.explains(shaking.minute), default=None)
        recent = [one for one in others[-model.KEPT_WINDOWS :] if one.minute >= first]
        self.shakings = [one for one in others if one is strongest or one in recent] + [shaking]

    def restate(self, sources: list[int | None], offsets: np.ndarray) -> None:
        """Change to new modes: track i was track `sources[i]`, less its offset."""
        kept = [source or 0 for source in sources]
        lowered = np.array([np.nan if s is None else offsets[s] for s in sources], np.float32)

        def moved(rows: np.ndarray) -> np.ndarray:
            shifts = rows[..., MODES][..., kept] - lowered
            return np.concatenate([rows[..., : MODES.start], shifts], axis=-1)

        def reference(row: np.ndarray) -> np.ndarray:
            """A new mode was at the baseline's level."""
            row = moved(row)
            row[MODES] = np.nan_to_num(row[MODES])
            return row

        self.course.signs.clear()
        history, self.origin = self.history, reference(self.origin)
        history.minutes, history.hours, history.days = map(
            moved, (history.minutes, history.hours, history.days)
        )
        history.scatter = np.where(np.isnan(lowered), model.USUAL_SCATTER, history.scatter[kept])
        if known := self.compensation:
            known.state, known.covariance = known.state[kept], known.covariance[kept]
            known.free_offsets()
        for change in filter(None, (self.loss, self.softening, self.rise)):
            change.before, change.after = reference(change.before), moved(change.after)
            tracks = tuple(i for i, source in enumerate(sources) if source in change.tracks)
            change.tracks = tracks or tuple(range(len(sources)))


def origin_of(baseline: Baseline, modes: int, minute: float, time_s: float) -> np.ndarray:
    """A baseline's level as a row, on a clock that reads `minute` at `time_s`."""
    rows = []
    for piece in baseline.pieces:
        then = minute + ((piece.start_s + piece.end_s) / 2 - time_s) / WINDOW_S
        weather = Environment.steady(baseline.temperature_c, then)
        rows.append(weather.row(then, piece.rms_m_s2, np.zeros(modes)))
    origin = np.average(rows, axis=0, weights=[piece.windows for piece in baseline.pieces])
    origin[MINUTE] = minute + (baseline.pieces[-1].end_s - time_s) / WINDOW_S
    origin[WINDOWS] = baseline.windows
    return np.asarray(origin, np.float32)
