"""What live sources count: their samples, and the packets that they drop."""

import math
import time
from collections import Counter

import numpy as np

from swaywatch.signals import Block, Channel

REPORT_DROPS_S = 3600.0


class Tally:
    """Times a device's blocks by counting its samples. The node measures the true rate itself."""

    def __init__(self, channels: tuple[Channel, ...], rate_hz: float) -> None:
        self._channels, self._rate_hz = channels, rate_hz
        self._first_s = time.time()
        self._count = 0

    def block(self, samples: np.ndarray) -> Block:
        """The next samples, which follow the last without a break."""
        start_s = self._first_s + self._count / self._rate_hz
        self._count += len(samples)
        return Block(self._channels, start_s, self._rate_hz, samples)

    def skip(self, count: int) -> None:
        """So many samples were taken, but never came."""
        self._count += count

    def lose(self) -> None:
        """Samples were lost, however many: the next block must not be joined to the last."""
        self._count += math.ceil(self._rate_hz) + 1


class Drops:
    """Counts what was dropped, by cause, and reports it until an hour has passed without any."""

    def __init__(self, subject: str, fix: str) -> None:
        self.counts: Counter[str] = Counter()
        self._subject, self._fix = subject, fix
        self._last_s = -math.inf

    def count(self, cause: str) -> None:
        self.counts[cause] += 1
        self._last_s = time.monotonic()

    @property
    def problems(self) -> tuple[str, ...]:
        if time.monotonic() - self._last_s > REPORT_DROPS_S:
            return ()
        causes = ", ".join(f"{count} {cause}" for cause, count in sorted(self.counts.items()))
        return (f"{self._subject}: {causes}. {self._fix}",)
