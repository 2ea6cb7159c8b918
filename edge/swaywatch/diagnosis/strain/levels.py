"""A gauge's levels, and what they were while it learned. Strains are in microstrain."""

from msgspec import Struct
from msgspec.structs import replace

from swaywatch.diagnosis.temperature import Lagged


class Point(Struct, frozen=True, array_like=True):
    """A reading, or a mean of readings, with the temperatures at that time."""

    time_s: float
    strain: float
    lagged_c: Lagged | None

    def toward(self, other: "Point", share: float) -> "Point":
        def blend(mine: float, theirs: float) -> float:
            return mine + share * (theirs - mine)

        lagged_c = None
        if self.lagged_c and other.lagged_c:
            fast, slow = map(blend, self.lagged_c, other.lagged_c)
            lagged_c = fast, slow
        return Point(blend(self.time_s, other.time_s), blend(self.strain, other.strain), lagged_c)


class GaugeStatistics(Struct, frozen=True):
    """What a gauge did while it was learning. The scatters are mean squares.

    They are of its departures from its recent level: the part that all gauges shared, and its own.
    """

    from_s: float = 0.0
    to_s: float = 0.0
    minutes: float = 0.0
    count: int = 0
    mean: Point | None = None
    noise: float = 0.0
    own_scatter: float = 0.0
    shared_scatter: float = 0.0

    def extended(self, level: Point, noise: float, own: float, shared: float) -> "GaugeStatistics":
        """With one more level. The times are the caller's to set."""
        share = 1 / (self.count + 1)
        return replace(
            self,
            count=self.count + 1,
            mean=(self.mean or level).toward(level, share),
            noise=self.noise + share * (noise - self.noise) if self.noise else noise,
            own_scatter=self.own_scatter + share * (own**2 - self.own_scatter),
            shared_scatter=self.shared_scatter + share * (shared**2 - self.shared_scatter),
        )
