"""What the owner says of each building: where it is, what it is for, and who is in it."""

import math
import re
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

IDENTIFIER = re.compile(r"[A-Za-z0-9_-]{1,128}")
EARTH_RADIUS_KM = 6371.0
# Among equal grades, a building counts by its occupants times the weight of its use.
USUAL_OCCUPANTS = 50
USE_WEIGHTS = {
    **dict.fromkeys(("hospital", "clinic", "fire", "police", "ambulance"), 10),
    **dict.fromkeys(("emergency", "shelter", "utility", "essential"), 10),
    **dict.fromkeys(("school", "nursery", "kindergarten", "university", "care", "assembly"), 3),
}
# Worth a look: below every damaged building, and above those that are known to be whole.
DOUBTFUL = 0.9

# In km from the Earth's centre, so that a short distance is a straight line.
Place = tuple[int, int, int]


class SiteConfig(Struct, frozen=True, forbid_unknown_fields=True):
    name: str | None = None
    address: str | None = None
    notify: tuple[str, ...] = ()
    latitude: Annotated[float, Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Meta(ge=-180, le=180)] | None = None
    use: str | None = None
    occupants: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None

    def __post_init__(self) -> None:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both `latitude` and `longitude`, or neither")

    @property
    def exposure(self) -> int:
        occupants = USUAL_OCCUPANTS if self.occupants is None else max(self.occupants, 1)
        return occupants * _weight(self.use or "")

    @property
    def place(self) -> Place | None:
        if self.latitude is None or self.longitude is None:
            return None
        north, east = math.radians(self.latitude), math.radians(self.longitude)
        ring_km = EARTH_RADIUS_KM * math.cos(north)
        x, y = round(ring_km * math.cos(east)), round(ring_km * math.sin(east))
        return x, y, round(EARTH_RADIUS_KM * math.sin(north))


@lru_cache(maxsize=1024)
def _weight(use: str) -> int:
    words = re.findall(r"[a-z]+", use.lower())
    return max((USE_WEIGHTS.get(word.removesuffix("s"), 1) for word in words), default=1)


def priority(damage: float, site: SiteConfig) -> tuple[int, bool, float]:
    """A sort key, most pressing first. `damage` is a grade's number, with a fraction.

    No crowd puts a building before one of a graver grade.
    """
    return -int(damage), damage < DOUBTFUL, -(damage + 0.01) * site.exposure
