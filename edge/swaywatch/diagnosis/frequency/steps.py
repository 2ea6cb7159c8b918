"""The likelihood-ratio test for a step at an unknown minute among the recent windows.

It is the generalised likelihood ratio test for a jump in a linear system, as set out in Gustafsson,
"The marginalized likelihood ratio test for detecting abrupt changes" (1995), but on the whole
covariance at once. A gap then needs no care: its two sides are only less alike.
"""

import math
from dataclasses import dataclass

import numpy as np

from swaywatch.diagnosis.frequency import model
from swaywatch.diagnosis.frequency.environment import (
    CONDITIONS,
    MINUTE,
    MODES,
    SURFACE,
    WINDOWS,
    Compensation,
    level,
)
from swaywatch.diagnosis.frequency.groups import Groups
from swaywatch.diagnosis.frequency.memory import ChangeMemory

_NEVER = 1e-30
_LEVEL_BEFORE = model.KEPT_WINDOWS // 3
_RATES = np.array([[1 / model.STEP_WINDOWS], [2 / model.KEPT_WINDOWS]], np.float32)


@dataclass(frozen=True, slots=True)
class Jump:
    """A group's fall of `size` between two minutes. A `score` of 1 is the threshold.

    `index` is that of the first window after it, and `shown` says which readings since show it.
    One that is `doubtful` may yet prove to be a slide, or the pull of a machine.
    """

    group: int
    index: int
    from_minute: float
    to_minute: float
    shown: list[bool]
    doubtful: bool
    size: float
    score: float


class StepSearch:
    """The test is costly. It is run where a short running mean has left a long one."""

    def __init__(self, memory: ChangeMemory, known: Compensation, groups: Groups) -> None:
        self._memory, self._known, self._groups = memory, known, groups
        self._means = np.stack([memory.history.now(), level(memory.history.minutes)])
        self._followed = {0}
        self._adapt()

    def _adapt(self) -> None:
        """Take up the present scatter, and the modes that are heard at present."""
        history, groups = self._memory.history, self._groups
        scatter = history.scatter
        weights = groups.weights(scatter, np.isfinite(history.now()[MODES]))
        limits = (model.LEAST_STEP + groups.margin(weights)) / 2 + np.sqrt(weights**2 @ scatter**2)
        self._screen = weights / limits[:, None]

    def update(self, row: np.ndarray) -> Jump | None:
        if self._memory.history.readings % model.LEVEL_WINDOWS == 0:
            self._adapt()
        means = np.where(self._means == self._means, self._means, row)
        self._means = np.where(row == row, means + (row - means) * _RATES, means)
        moved = self._known.unexplained(self._means[1] - self._means[0])
        # Only a large rise matters.
        falls = (self._screen @ np.where(moved == moved, moved, 0)).tolist()
        furthest = sorted((max(fall, -fall / 2), group) for group, fall in enumerate(falls))
        tested = self._followed | {group for far, group in furthest[-2:] if far > 1}
        jump = max(filter(None, map(self._test, tested)), key=lambda one: one.score, default=None)
        self._followed = {jump.group} if jump and jump.score > model.SUSPECT**3 else set()
        return jump

    def _test(self, group: int) -> Jump | None:
        history, known = self._memory.history, self._known
        change = (history.minutes - level(history.minutes)).astype(float)
        values = known.unexplained(change)
        chosen = np.isfinite(values) & self._groups.members[group]
        heard = chosen.any(axis=1)
        used = heard.nonzero()[0]
        # A mode that has faded is still read in the noise, now and then.
        if len(used) <= model.STEP_WINDOWS + 1 or heard[-model.LEVEL_WINDOWS :].mean() < 1 / 2:
            return None
        weights = self._groups.weights_among(chosen[used], history.scatter)
        lately = weights[-model.LEVEL_WINDOWS :].mean(axis=0)
        minutes = history.minutes[used, MINUTE].astype(float)
        conditions = np.nan_to_num(change[used, CONDITIONS])
        slopes = conditions @ np.tensordot(lately, known.slope_covariance, 1) @ conditions.T
        lags = abs(minutes[:, None] - minutes)[..., None] / model.WANDER_MINUTES
        wander = np.exp(-lags) @ known.wander(np.isfinite(change[:, SURFACE]).all())
        margin = float(self._groups.margin(lately))
        readings = (weights * np.nan_to_num(values[used])).sum(axis=1)
        noise = weights**2 @ history.scatter**2 / history.minutes[used, WINDOWS]
        odds, least = self._odds(minutes), model.LEAST_STEP + margin
        index, size, sure, score = find_step(minutes, readings, noise, wander + slopes, odds, least)
        # A few stray readings are no level to have fallen from.
        before = np.median(readings[: max(index, self._oldest(minutes))][-_LEVEL_BEFORE:])
        moved = (before - readings) * np.sign(size)
        shown = (moved + 2 * np.sqrt(noise) > abs(size) / 2)[index:].tolist()
        start, end = minutes[index - 1 : index + 1].tolist()
        doubtful = sure < model.CERTAIN or (margin > model.PULL and size < model.PULL_REACH)
        return Jump(group, int(used[index]), start, end, shown, doubtful, size, score)

    def _odds(self, minutes: np.ndarray) -> np.ndarray:
        """A step is as likely in any minute, seen or not, and far likelier in strong shaking."""
        odds = np.maximum(np.diff(minutes, prepend=minutes[0]), 1)
        for start in (0, *(odds > model.HOUR).nonzero()[0]):
            odds[start + 1 : start + model.STEP_WINDOWS] = _NEVER  # too few windows come before
        for shaking in self._memory.shakings:
            index = np.searchsorted(minutes, shaking.minute)
            odds[index : index + 1] += model.HOUR * math.exp(shaking.softening / model.LEAST_STEP)
        # The end of a slide would pass for a step once the rest of it is no longer kept.
        odds[: self._oldest(minutes)] = _NEVER
        return np.asarray(odds)

    def _oldest(self, minutes: np.ndarray) -> int:
        """How many of these windows are too old for a step to come before them."""
        rows = self._memory.history.minutes
        full = len(rows) == model.KEPT_WINDOWS
        return int(minutes.searchsorted(rows[_LEVEL_BEFORE, MINUTE])) if full else 0


def find_step(
    minutes: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    covariance: np.ndarray,
    odds: np.ndarray,
    least: float,
) -> tuple[int, float, float, float]:
    """The likeliest step's index, fall, evidence over what is needed, and score.

    It must beat every slide, and be over `least`.

    `noise` is each value's variance, and `covariance` that of the healthy building. `odds` says
    how many times likelier than in any minute a step is before each value.
    """
    count = len(values)
    # Modes that err together, or a fading signal, scatter more than `noise` says.
    shown = np.median(np.diff(values) ** 2 / (noise[1:] + noise[:-1])) / 0.455
    noise = noise * max(float(shown), 1)
    # A stray reading counts for little. A running median keeps steps and slides as they are.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, "reflect"), 5)
    noise = np.maximum(noise, (values - np.sort(around, axis=1)[:, 2]) ** 2 / 3)
    lag = math.sqrt(3) * abs(minutes[:, None] - minutes) / model.SLIDE_MINUTES
    slide = (1 + lag) * np.exp(-lag)  # Matérn 3/2: smooth, but free to bend
    sizes, shares = np.array(model.SLIDES).T
    # The 1 frees the level itself.
    full = covariance + np.diag(noise) + 1 + sizes[:, None, None] ** 2 * slide
    inverse = np.linalg.inv(full)
    weighted = inverse @ values
    # Twice the log likelihood of each kind of slide, with no step and then with each.
    without = 2 * np.log(shares) - np.linalg.slogdet(full)[1] - weighted @ values
    after = np.triu(np.ones((count, count)))[1:-1]
    information = ((after @ inverse) * after).sum(axis=2)
    falls = -(weighted @ after.T) / information
    gains = without[:, None] - without.max() + falls**2 * information
    needed = np.maximum(model.STEP_SIGMAS**2 - 2 * np.log(odds[1:-1]), model.FALL_SIGMAS**2)
    best = np.unravel_index((gains - needed).argmax(), gains.shape)
    size, error = float(falls[best]), float(information[best]) ** -0.5
    sure = math.sqrt(max(gains[best], 0) / needed[best[1]])
    return int(best[1]) + 1, size, sure, min(sure, abs(size) / (least + error))
