"""Noisy samples of the bricks' strain changes, one from each analysis.

The noise is a share of the change and, independently, of the dead-load strain, so that a healthy
wall is noisy too. No analysis is in both the training and the test set.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import train_test_split

from swaywatch_sim.masonry.library import Walls

NOISE = 0.1
TEST_SHARE = 0.3
HEALTHY = 0


@dataclass(frozen=True, slots=True)
class Samples:
    """`change` is in microstrain, samples by bricks. `analyses` numbers where each came from."""

    change: np.ndarray
    labels: np.ndarray
    analyses: np.ndarray


def draw(
    walls: Walls, analyses: np.ndarray, rng: np.random.Generator, noise: float = NOISE
) -> Samples:
    """The noise is a share of each change and, so that a healthy wall is noisy too, of the
    brick's strain under dead load."""
    change = walls.change[analyses]
    spread = noise * np.hypot(change, walls.intact[analyses])
    return Samples(rng.normal(change, spread), walls.labels[analyses], analyses)


def split(walls: Walls, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Training and test analyses. They are balanced by load case, which needs no label."""
    train, test = train_test_split(
        np.arange(len(walls.aims)),
        test_size=TEST_SHARE,
        stratify=walls.aims,
        random_state=rng.integers(2**32),
    )
    return train, test
