"""The verdict on the measured frequencies: a loss, a softening that shaking explains, or a rise."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from swaywatch.diagnosis.course import has_lasted
from swaywatch.diagnosis.frequency import model
from swaywatch.diagnosis.frequency.environment import (
    MINUTE,
    MODES,
    SURFACE,
    WINDOWS,
    Compensation,
    Environment,
    level,
)
from swaywatch.diagnosis.frequency.groups import Fall, Groups
from swaywatch.diagnosis.frequency.memory import Change, ChangeMemory, Pace
from swaywatch.diagnosis.frequency.reference import ReferenceModes
from swaywatch.diagnosis.frequency.steps import Jump, StepSearch


@dataclass(frozen=True, slots=True)
class Decision:
    """`suspected` is the size of a fall that has not lasted yet. A `loss` or `softening` is new."""

    score: float = 0.0
    suspected: float | None = None
    loss: Change | None = None
    softening: Change | None = None


class ChangeDetector:
    def __init__(
        self, reference: ReferenceModes, memory: ChangeMemory, weather: Environment
    ) -> None:
        self.memory, self._history, self._weather = memory, memory.history, weather
        self._reference, self._course = reference, memory.course
        self._known = memory.compensation or Compensation.prior(len(reference.tracks))
        memory.compensation, self._groups = self._known, Groups(reference)
        self._steps = StepSearch(memory, self._known, self._groups)
        self._slide: Decision | None = None

    def update(self, row: np.ndarray, missing: Sequence[bool] = ()) -> Decision:
        """`missing` marks the modes that should have been heard in this window, and were not."""
        memory, history = self.memory, self._history
        paused = row[MINUTE] - history.minutes[-1, MINUTE] > model.HOUR
        if history.since_hour >= (model.LEVEL_WINDOWS if paused else model.HOUR):
            self._close_hour()
        history.add(row)
        jump = self._steps.update(row)
        verdict = self._judge_step(jump) if jump else Decision()
        if verdict.loss or verdict.softening:
            return verdict
        if (self._course.signs or any(missing)) and (lost := self._test_vanishing(row, missing)):
            return lost
        due = "slide" in self._course.signs or history.readings % (2 * model.LEVEL_WINDOWS) == 0
        if (due or self._slide is None) and verdict.score < 1:
            if (slide := self._test_slide()).loss:
                return slide
            self._slide = slide
        if self._slide and self._slide.score >= verdict.score and not verdict.suspected:
            verdict = self._slide
        return self._follow(verdict) if memory.loss or memory.softening or memory.rise else verdict

    def _confirm(self, change: Change, score: float) -> Decision:
        memory = self.memory
        self._course.confirm(memory.softening.worsened(change) if memory.softening else change)
        memory.softening = memory.rise = None
        # A copy: an alarm during learning restates the one that stands, in a new baseline's modes.
        return Decision(score, loss=copy(change))

    def _test_vanishing(self, row: np.ndarray, missing: Sequence[bool]) -> Decision | None:
        """A view's first mode that stays away, while most of the others go on, is a loss."""
        reference, found = self._reference, np.isfinite(row[MODES]).tolist()
        for i in reference.strong_tracks() if missing else ():
            # A window that could not have shown it says less than one that does.
            minutes, needed = 1 if missing[i] or found[i] else 1 / 3, model.VANISHED_WINDOWS
            lasted = self._course.observe(f"mode {i}", missing[i], minutes, needed)
            # A twist shows in two directions, so one other mode says little of this one's.
            others = [found[j] for j in reference.in_view(reference.tracks[i].view)[1:]]
            alone = reference.is_first(i) and sum(others) > max(len(others) / 2, 1)
            if lasted and alone and np.isfinite(self.memory.anchor[MODES][i]):
                before, onset = level(self._history.minutes), float(row[MINUTE]) - needed
                before[MODES] = np.nan_to_num(before[MODES])
                self._restart(-model.LEVEL_WINDOWS)
                after = self._history.now()
                return self._confirm(Change("vanished", onset, onset, before, after, (i,), 0.0), 1)
        return None

    def _fall(self, then: np.ndarray, now: np.ndarray) -> Fall:
        return self._groups.fall(then, now, self._known, self._history.scatter)

    def _judge_step(self, jump: Jump) -> Decision:
        memory, rows = self.memory, self._history.minutes
        start, end = jump.from_minute, jump.to_minute
        pace: Pace = "unseen" if end - start > model.HOUR else "sudden"
        # Only a fall is urgent, and a brief rise that passed for a level would end in one.
        doubtful = pace == "unseen" or jump.doubtful or jump.size < 0
        lasting = model.LEVEL_WINDOWS if doubtful else model.STEP_WINDOWS
        if jump.score < 1 or not has_lasted(jump.shown, lasting):
            suspected = jump.size if jump.score >= model.SUSPECT else None
            return Decision(jump.score, suspected) if jump.size > 0 else Decision()
        earlier = rows[rows[:, MINUTE] <= start][-model.KEPT_WINDOWS // 3 :]
        before, after = level(earlier), level(rows[jump.index :])
        change = self._change(pace, start, end, before, after, jump.group)
        near = [s for s in memory.shakings if start - model.LEVEL_WINDOWS < s.minute <= end + 1]
        change.shaking = max(near, key=lambda one: one.softening, default=None)
        self._restart(jump.index, forget=False)
        if jump.size < 0:
            risen = -max(jump.size, change.size) > 2 * model.LEAST_STEP
            if memory.loss:
                self._course.eased = True
            elif risen and not (memory.softening or self._weather.frosty(end)):
                memory.rise = memory.rise or change
            return Decision()
        if pace == "unseen" and not change.shaking and self._may_be_thaw(jump, before):
            return Decision()
        self._history.forget()
        softened, minute = memory.softening or change, float(after[MINUTE])
        explained = memory.explained(minute) if change.shaking else 0.0
        if explained < model.LEAST_STEP or self._beyond(softened.before, after) > explained:
            return self._confirm(change, jump.score)
        is_news = not (memory.softening or memory.loss)
        memory.softening, memory.rise, softened.after = softened, None, after
        return Decision(jump.score, softening=change if is_news else None)

    def _may_be_thaw(self, jump: Jump, before: np.ndarray) -> bool:
        """Unseen, a thaw looks like a step, so only what lies below the usual level counts.

        If the rise was old or unexplained, or the gap long, a person must say what happened.
        """
        memory = self.memory

        def excuses(most_rise: float) -> bool:
            usual = self._usual(jump.to_minute, most_rise)
            above = self._fall(before, usual).size[jump.group] + self._thawable(before)
            return bool(above > model.LEAST_STEP and jump.score * (1 - above / jump.size) < 1)

        if not excuses(model.LEAST_STEP):
            return False
        if jump.to_minute - jump.from_minute > model.DAY or memory.rise or not excuses(math.inf):
            memory.doubt_minute, memory.rise = jump.to_minute + model.DOUBT_MINUTES, None
        return True

    def _beyond(self, then: np.ndarray, now: np.ndarray) -> float:
        """The largest fall that is likely to be more than weather."""
        fall = self._fall(then, now)
        return float((fall.size - fall.margin - 2 * fall.deviation).max())

    def _test_slide(self) -> Decision:
        """Compare the present with the usual level, and with the baseline or the last change."""
        now, anchor = self._history.now(), self.memory.anchor
        usual = self._usual(float(now[MINUTE]), model.LEAST_STEP)
        tests = []
        for then in (anchor,) if usual is anchor else (anchor, usual):
            fall = self._fall(then, now)
            scores = fall.scores(self._thawable(then))
            tests.append((float(scores.max()), int(scores.argmax()), fall, then))
        score, group, fall, then = max(tests, key=lambda test: test[0])
        if self._course.observe("slide", score >= 1, 1, model.HOUR):
            self._restart(-model.LEVEL_WINDOWS)
            times = float(then[MINUTE]), float(now[MINUTE])
            return self._confirm(self._change("slow", *times, then, now, group), score)
        return Decision(max(score, 0), float(fall.size[group]) if score >= 1 else None)

    def _follow(self, verdict: Decision) -> Decision:
        """See whether the standing changes have gone, and whether a softening is recovering."""
        memory, history, course = self.memory, self._history, self._course
        now, score = history.now(), verdict.score
        if memory.rise and self._fall(now, memory.rise.before).size.max() < -memory.rise.size / 2:
            memory.rise = None
        if latest := memory.softening or memory.loss:
            after = latest.after if len(history.hours) else level(history.minutes)
            latest.after = np.where(np.isnan(after), now, after)
        if loss := memory.loss:
            left, back = self._left(loss, now)
            score = max(score, left)
            course.eased &= back or len(history.minutes) < model.HOUR
            if course.recover(back, 1, model.STEP_WINDOWS, model.USUAL_AGE_MINUTES):
                self._restart(-model.LEVEL_WINDOWS)
        if softening := memory.softening:
            left, back = self._left(softening, now)
            score = max(score, left)
            if unrecovered := self._follow_recovery(softening, back):
                return self._confirm(unrecovered, score)
        return Decision(score, verdict.suspected)

    def _left(self, change: Change, now: np.ndarray) -> tuple[float, bool]:
        """What is left of a change, over the least that counts, and whether it has gone."""
        fall = self._fall(change.before, now)
        unsure = fall.deviation / 2 if change is self.memory.softening else fall.doubt
        left = float(((fall.size + unsure) / (model.LEAST_STEP + fall.margin)).max())
        # Cold and frost stiffen a damaged building too.
        colder = now[SURFACE] < change.before[SURFACE] - 1
        frozen = colder and self._weather.frosty(float(now[MINUTE]))
        heard = np.isfinite(now[MODES][list(change.tracks)]).all()
        return left, bool(left < 1 and heard and not frozen)

    def _follow_recovery(self, softening: Change, back: bool) -> Change | None:
        """End a softening that has gone, and give it as a loss if it outlasts its explanation."""
        history, before = self._history, softening.before
        recovered = self._course.observe("recovery", back, 1, model.HOUR)
        recent = level(history.hours if len(history.hours) > 5 else history.minutes)
        explained, fall = self.memory.explained(float(recent[MINUTE])), self._fall(before, recent)
        left, expired = fall.size - fall.margin, explained < model.LEAST_STEP / 2
        stays = expired and left.max() > max(softening.size * 2 / 3, model.LEAST_STEP)
        outlasts = stays or self._beyond(before, recent) > explained
        if outlasts and "recovery" not in self._course.signs:
            times, group = (softening.from_minute, softening.to_minute), int(left.argmax())
            change = self._change("unrecovered", *times, before, history.now(), group)
            change.shaking = softening.shaking
            return change
        if expired or recovered:
            self.memory.softening = None
            self._course.signs.pop("recovery", None)
            self._restart(-model.LEVEL_WINDOWS)
        return None

    def _change(
        self, pace: Pace, start: float, end: float, then: np.ndarray, now: np.ndarray, group: int
    ) -> Change:
        """The one figure of a change is that of the modes which moved most."""
        falls, scatter = (then - now)[MODES].astype(float), self._history.scatter
        heard, falls = np.isfinite(falls), np.nan_to_num(falls)
        size = float(self._groups.weights(scatter, heard)[group] @ falls)
        error = 2 * scatter * math.sqrt(1 / then[WINDOWS] + 1 / now[WINDOWS])
        moved = falls * math.copysign(1, size)
        most = max(abs(size), float((moved - 2 * error).max()))
        chosen = heard & (moved + error >= 0.8 * most) & (moved > most / 3)
        if chosen.any():
            size = float(np.average(falls[chosen], weights=scatter[chosen] ** -2))
        tracks = (chosen if chosen.any() else self._groups.members[group]).nonzero()[0].tolist()
        return Change(pace, start, end, then, now, tuple(tracks), size)

    def _usual(self, minute: float, most_rise: float) -> np.ndarray:
        """The level of the last weeks, with no more of a rise than this, for it may go again."""
        days, anchor = self._history.days, self.memory.anchor
        days = days[days[:, MINUTE] < minute - model.USUAL_AGE_MINUTES]
        if not len(days) or self.memory.softening:
            return anchor
        usual = level(days)
        usual[MODES] -= np.fmax(self._known.unexplained(usual - anchor) - most_rise, 0)
        return usual

    def _thawable(self, then: np.ndarray) -> float:
        """How much of a level may have been frost, while no level is known to be free of it."""
        if not (self.memory.frozen and self._weather.mild_minute > then[MINUTE]):
            return 0.0
        lost = float(np.nan_to_num((self.memory.origin - then)[MODES]).mean())
        return max(model.MOST_FROST - max(lost, 0), 0)

    def _restart(self, index: int, forget: bool = True) -> None:
        """Keep only the windows of the present level."""
        history = self._history
        if forget:
            history.forget()
        self._course.signs.pop("slide", None)
        history.minutes = history.minutes[index:]
        history.since_hour = min(history.since_hour, len(history.minutes))
        self._known.free_offsets()
        self._steps, self._slide = StepSearch(self.memory, self._known, self._groups), None

    def _close_hour(self) -> None:
        memory, history, known = self.memory, self._history, self._known
        days, hour = history.days, history.close_hour()
        minute = float(hour[MINUTE])
        if not memory.softening:
            known.learn(hour, history.scatter)
        if memory.frozen and hour[SURFACE] == hour[SURFACE] and not self._weather.frosty(minute):
            # The building shows its own level for the first time.
            memory.origin, memory.frozen = np.where(hour == hour, hour, memory.origin), False
            history.hours, history.days = history.hours[-1:], history.days[:0]
        elif history.days is not days:
            known.learn_unrest(days[days[:, MINUTE] < minute - model.USUAL_AGE_MINUTES])
