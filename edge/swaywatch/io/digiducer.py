"""The calibration that a Digiducer USB accelerometer writes in its name and in its WAV files."""

import re

FULL_SCALE_COUNTS = 2**23

# As in the maker's DigiDecoder.m: the format, the serial, and the counts per m/s² of channels A
# and B. Format 1 adds a date to format 0. Formats 2 and 3 are longer, and measure volts.
_FIELDS = re.compile(r"(?<!\d)(?:333D0\d)?(?:0|(1))\d{6}(?P<A>\d{5})(?P<B>\d{5})(?(1)\d{6})(?!\d)")


def scales(text: str) -> tuple[float, float] | None:
    """The m/s² at full scale of A and B, from a device name, USB serial string or CAL1 chunk."""
    found = _FIELDS.search(text)
    if found is None or not (int(found["A"]) and int(found["B"])):
        return None
    return FULL_SCALE_COUNTS / int(found["A"]), FULL_SCALE_COUNTS / int(found["B"])
