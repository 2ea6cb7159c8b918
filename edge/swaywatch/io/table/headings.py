"""A column's heading: its name, its unit, and whether it reads like a time."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from swaywatch.io import units
from swaywatch.quantities import QUANTITIES

MAX_HEADING = 200
_SECONDS = {
    "s sec secs second seconds": 1.0,
    "ms msec millis millisecond milliseconds": 1e-3,
    "us usec usecs micros microsecond microseconds": 1e-6,
    "ns nsec nsecs nanosec nanos nanosecond nanoseconds": 1e-9,
    "min mins minute minutes": 60.0,
    "h hr hrs hour hours": 3600.0,
    "d day days": 86400.0,
}
SECONDS = {word: seconds for words, seconds in _SECONDS.items() for word in words.split()}
UNCALIBRATED = ("count", "counts", "lsb", "raw", "adc", "v", "volt", "volts", "mv", "mvolts")
OTHER_UNITS = re.compile(
    r"(m|cm|mm|um|nm|in|ft|deg|rad)(/s(ec)?2?)?|dps|[mun]t|gauss|[hkm]?pa|m?bar|%rh|k?n|k?hz|db"
    r"|rpm|lu?x|m?a|degrees|inch(es)?|kips?|lbf|[kp]si|.*/(sqrt|√)?\(?hz\)?"
)

_TIME = re.compile(
    r"\b(\w*time(stamp)?s?|date|epoch|elapsed|utc|hhmmss\w*|zeit|tempo|temps|tiempo|datum)\b"
    r"|\b(t|ts|stamp|[mun]?secs?|nanosec)$|\b(millis|micros)\b"
)
NAMES = {kind: re.compile(quantity.heading) for kind, quantity in QUANTITIES.items()}
# A sensor's full scale, as in `X (40g)` or `X ±2 g`. A count is never as large.
_RANGE = re.compile(r"(±|\+/?-)? ?([1-9]\d*(\.\d+)?|0?\.(25|5)) ?g", re.IGNORECASE)
# Not to be taken for part of a name. The last is µg or °F, as a rare encoding garbles them.
_UNKNOWN_UNIT = re.compile(r"/|\^|^[^ -~]{1,2}[gCF]$")
# A unit's °, µ or ² that was saved in another encoding, such as DOS's `øF` or the old Mac's `¡F`.
_STRAY = r"(?:[\x80-\xaf\xb1-\xff\ufffd]|1\u20444)"
GARBLED_UNIT = re.compile(
    rf"""(?: (?: (?<![^\W_])T? | (?i:temp[a-z]*|deg) ) {_STRAY}{{1,2}} °?[CF]
           | (?<![^\W_]) {_STRAY}{{1,2}} μ? (?: g | m/\w+ | strain )
           | /s(?:ec)? {_STRAY}2?
         ) (?![^\W_])""",
    re.VERBOSE,
)
_BRACKETS = re.compile(r"[\s_]?[(\[{]([^()\[\]{}]*)[)\]}]")
_BEFORE_UNIT = re.compile(
    r"\s+in\s+|[\s_,/]+|(?=°[CF]$)|(?i:(?<=temp)|(?<=temperature))(?=[cfkCFK]$)"
)


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    unit: str | None

    @property
    def words(self) -> str:
        return words_of(self.name)

    @cached_property
    def is_time(self) -> bool:
        if units.parse(self.unit or "") or any(name.search(self.words) for name in NAMES.values()):
            return False
        timed = units.simplify(self.unit or "") in SECONDS or (
            self.words in SECONDS and len(self.words) > 1
        )
        return timed or bool(_TIME.search(self.words)) or self.is_xsens_clock

    @property
    def is_xsens_clock(self) -> bool:
        return self.words.replace(" ", "") == "sampletimefine"


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """A name in lower case, with `Acc_X1` and `accX1` both split into `acc x 1`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)|[\W_]+", " ", name)
    return " ".join(spaced.casefold().split())


def normalise(text: str) -> str:
    """NFKC, which by itself would make a letter of the º that people type in `°F`."""
    text = unicodedata.normalize("NFKC", re.sub(r"(?<!\d)[º˚](?=[CF]\b)", "°", text))
    return re.sub(r"/\((s\^?2)\)", r"/\1", text)


def is_unit(text: str) -> bool:
    simple = units.simplify(text.strip("()[] "))
    return bool(
        (units.parse(simple) and not _RANGE.fullmatch(text.strip("()[] ")))
        or simple in SECONDS
        or simple in UNCALIBRATED
        or OTHER_UNITS.fullmatch(simple)
    )


@lru_cache(maxsize=4096)
def split(text: str) -> Heading:
    """Find the unit in `roof (cm/s²)`, `roof [g]`, `roof / mg`, `roof_m_s2` or `tempF`."""
    text = " ".join(normalise(text[:MAX_HEADING]).split())
    plainly_unit = (len(text) > 2 or text.startswith("°")) and text.casefold() not in SECONDS
    if is_unit(text) and plainly_unit and not NAMES["strain"].search(text.casefold()):
        return Heading(text, text, text)
    for found in reversed(list(_BRACKETS.finditer(text))):
        name = f"{text[: found.start()]} {text[found.end() :].strip()}".strip()
        if _RANGE.fullmatch(inside := found[1].strip()) or ": " in inside:  # or `(S/N: 101)`
            rest = split(name)
            return Heading(text, rest.name or text, rest.unit)
        if is_unit(inside) or _UNKNOWN_UNIT.search(inside):
            return Heading(text, name or text, inside)
    for gap in _BEFORE_UNIT.finditer(text):
        name, unit = text[: gap.start()], text[gap.end() :]
        plain = Heading(text, name, None)
        if name and _is_suffix(units.simplify(unit), plain):
            return Heading(text, name, unit)
    return Heading(text, text, None)


def split_all(texts: Sequence[str]) -> list[Heading]:
    """In `floor_g, floor_1, floor_2`, the g is the ground and no unit."""
    found = [split(text) for text in texts]
    plain = [one.text for one in found if one.unit is None]

    def names_a_place(one: Heading) -> bool:
        stem = one.text.removesuffix(one.unit or "")
        return one.unit in ("g", "G") and any(text.startswith(stem) for text in plain)

    return [Heading(one.text, one.text, None) if names_a_place(one) else one for one in found]


def _is_suffix(unit: str, rest: Heading) -> bool:
    """Without brackets, a short word may as well be part of the name, as in `corner_c`."""
    if rest.is_time:
        return unit in SECONDS
    known = None if unit[:1].isdigit() else units.parse(unit)
    if known is None:
        return unit in ("mm", "cm", "m/s", "mm/s", "deg", "deg/s", "rad/s", "counts", "mv")
    if unit in ("c", "f", "k"):
        return bool(NAMES["temperature"].search(rest.words)) or rest.words == "t"
    return unit != "strain"
