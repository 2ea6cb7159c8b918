"""What a channel can measure. A new kind of slow sensor is one name in `Kind` and one row here.

Recordings, MQTT topics, `forward`, windows and `check` then carry it, and a detector finds its
means in `Window.readings`.
"""

import math
from dataclasses import dataclass
from typing import Literal

GRAVITY_M_S2 = 9.80665

# A chip's own temperature follows its electronics, so it is never taken for the weather.
Kind = Literal["acceleration", "temperature", "chip_temperature", "strain"]


@dataclass(frozen=True, slots=True)
class Quantity:
    """`units` maps spellings, as `units.simplify` leaves them, to their scale and offset to SI.

    `heading` is a pattern for the words of a table's heading that name the quantity. People are
    shown it in `shown_unit`, and `check` fails a reading that is not `plausible` (in SI units).
    """

    units: dict[str, tuple[float, float]]
    examples: str
    heading: str
    shown_unit: str
    plausible: tuple[float, float]

    @property
    def si_unit(self) -> str:
        """The unit of its samples, which is the first of the `examples`."""
        return self.examples.partition(",")[0]


_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "in": 0.0254, "ft": 0.3048}
_TEMPERATURE = Quantity(
    {
        "c degc celsius degreesc degreescelsius": (1.0, 0.0),
        "f degf fahrenheit degreesf": (5 / 9, -32 * 5 / 9),
        "k kelvin": (1.0, -273.15),
    },
    "degC, degF or K",
    r"\b(temp|temperatur\w*|tmp|air|outdoor)\b",
    "°C",
    (-80.0, 125.0),
)

QUANTITIES: dict[Kind, Quantity] = {
    "strain": Quantity(
        {
            "strain ε m/m mm/mm in/in": (1.0, 0.0),
            "%": (1e-2, 0.0),
            "mm/m millistrain mε": (1e-3, 0.0),
            "microstrain microstrains ustrain uε ue ueps um/m": (1e-6, 0.0),
        },
        "strain, microstrain, um/m, mm/m or %",
        r"strain|\b(eps|epsilon|sg)\b",
        "microstrain",
        (-0.05, 0.05),
    ),
    "temperature": _TEMPERATURE,
    "chip_temperature": _TEMPERATURE,
    "acceleration": Quantity(
        {
            "g gs g's gn g-force": (GRAVITY_M_S2, 0.0),
            "mg millig milli-g": (GRAVITY_M_S2 * 1e-3, 0.0),
            "ug microg micro-g": (GRAVITY_M_S2 * 1e-6, 0.0),
            "%g": (GRAVITY_M_S2 * 1e-2, 0.0),
            "gal gals": (1e-2, 0.0),
            "mgal": (1e-5, 0.0),
            "mps2 ms2": (1.0, 0.0),
        }
        | {
            length + per_second_squared: (metres, 0.0)
            for length, metres in _METRES.items()
            for per_second_squared in ("/s2", "/s/s", "/sec2", "/sec/sec", "s-2", "/ss")
        },
        "m/s^2, cm/s^2, mm/s^2, g, mg or ug",
        r"\b(acc(?!ura)\w*|beschleunigung|acel\w*|a ?[xyz]|g f[xyz]|gf[xyz])\b",
        "m/s²",
        (-math.inf, math.inf),
    ),
}


def is_gauge(kind: Kind | None) -> bool:
    """Whether it is a slow measurement of the structure itself, as strain is."""
    return kind not in (None, "acceleration", "temperature", "chip_temperature")
