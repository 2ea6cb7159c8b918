"""The sets of modes that are tested together, and how far each lies below an earlier level."""

from dataclasses import dataclass

import numpy as np

from swaywatch.diagnosis.frequency import model
from swaywatch.diagnosis.frequency.environment import (
    CONDITIONS,
    MINUTE,
    SURFACE,
    WINDOWS,
    Compensation,
)
from swaywatch.diagnosis.frequency.reference import ReferenceModes


@dataclass(frozen=True, slots=True)
class Fall:
    """By group: the unexplained fall, its standard deviation while healthy, and `Groups.margin`.

    `doubt` is the share of that deviation which comes from the slopes.
    """

    size: np.ndarray
    deviation: np.ndarray
    margin: np.ndarray
    doubt: np.ndarray

    def scores(self, excused: float) -> np.ndarray:
        threshold = np.maximum(model.FALL_SIGMAS * self.deviation, model.LEAST_SLIDE) + self.margin
        return np.asarray((self.size - excused) / threshold)


class Groups:
    """The sets of modes that are tested together: all, each view's, and each clear one alone."""

    def __init__(self, reference: ReferenceModes) -> None:
        views = np.array([track.view for track in reference.tracks])
        each = np.eye(len(views), dtype=bool)
        sets = [views >= 0, *(views == view for view in views), *each[reference.clear_tracks()]]
        sets.append(each[[reference.is_first(i) for i in range(len(views))]].any(axis=0))
        self.members = np.array(list(dict.fromkeys(map(tuple, sets))))
        hz = np.array([track.frequency_hz for track in reference.tracks])
        self._pull = model.PULL + model.PULL_HZ / hz
        # A machine pulls every mode near it, in both directions, so those count as one.
        self._near = abs(np.log(hz[:, None] / hz)) < model.PULL_REACH
        self._accompanied = np.bincount(views)[views] > 1

    def weights(self, scatter: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """Groups by modes. A group of which none is heard has no weights."""
        return self.weights_among(self.members * heard, scatter)

    def weights_among(self, chosen: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """By precision, but no one mode outweighs all its fellows, since a machine may pull it."""
        weights = chosen / (scatter**2 + (self._pull / model.FALL_SIGMAS) ** 2)
        own = weights @ self._near
        rest = weights.sum(axis=1, keepdims=True) - own
        weights *= np.where(rest > 1e-6 * own, np.minimum(rest / (own + 1e-9), 1), 1)
        return np.asarray(weights / (weights.sum(axis=1, keepdims=True) + 1e-9))

    def margin(self, weights: np.ndarray) -> np.ndarray:
        """How much further a group must fall when one mode speaks for it, against its fellows."""
        alone = np.maximum(2 * weights @ self._near - 1, 0) * weights
        share = weights @ self._near + 1e-9
        return np.asarray((alone / share) @ (self._pull * self._accompanied))

    def fall(
        self, then: np.ndarray, now: np.ndarray, known: Compensation, scatter: np.ndarray
    ) -> Fall:
        change = (then - now).astype(float)
        falls = known.unexplained(change)
        weights = self.weights(scatter, falls == falls)
        conditions = np.nan_to_num(change[CONDITIONS])
        doubt = weights @ (known.slope_covariance @ conditions @ conditions)
        faded = 1 - np.exp(-abs(change[MINUTE]) / model.WANDER_MINUTES)
        wander = 2 * known.wander(change[SURFACE] == change[SURFACE]) @ faded
        noise = 2 * weights**2 @ scatter**2 * (1 / then[WINDOWS] + 1 / now[WINDOWS])
        deviation = np.sqrt(wander + doubt + noise)
        return Fall(weights @ np.nan_to_num(falls), deviation, self.margin(weights), doubt**0.5)
