"""Units as people and instruments write them, and how each becomes SI."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from swaywatch.quantities import QUANTITIES, Kind

# What an input's `unit` is when its file says nothing, and what a user may say of any column.
UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Unit:
    """A value times `scale`, plus `offset`, is in m/s², degrees Celsius or plain strain."""

    kind: Kind
    scale: float
    offset: float = 0.0


# In reverse, so that a temperature is the air's unless a channel says that it is a chip's.
_UNITS = {
    word: Unit(kind, *conversion)
    for kind, quantity in reversed(QUANTITIES.items())
    for words, conversion in quantity.units.items()
    for word in words.split()
}
_FACTOR = re.compile(r"\s*(\d*\.?\d+(?:[eE][-+]?\d{1,2})?)\s*(\D.*)")


@lru_cache(maxsize=1024)
def simplify(text: str) -> str:
    """One spelling for a unit's many: `m·s⁻²`, `M S^-2` and `m*s**-2` all give `ms-2`."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).casefold()
    text = text.replace("μ", "u").replace("−", "-").replace("°", "deg").replace("_", "/")
    return re.sub(r"[\s^*·⋅.]", "", text)


@lru_cache(maxsize=1024)
def parse(text: str) -> Unit | None:
    """The unit that `text` names, or None when it is no unit of a channel.

    A factor may come first, as in `3.9 ug` for the counts of a digitiser.
    """
    factor, name = found.groups() if (found := _FACTOR.fullmatch(text)) else ("1", text)
    unit = _UNITS.get(simplify(name))
    if unit is None or float(factor) == 0:
        return None
    return Unit(unit.kind, unit.scale * float(factor), unit.offset)


def shown(values: np.ndarray, kind: Kind) -> np.ndarray:
    """Values in SI units, in the unit that people are shown."""
    return np.asarray(values / _UNITS[simplify(QUANTITIES[kind].shown_unit)].scale)
