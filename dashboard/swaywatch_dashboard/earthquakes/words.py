"""An earthquake in words, as its pages and its digest both say it."""

from swaywatch.protocol.earthquake import Intensity, at_least
from swaywatch_dashboard.earthquakes.impact import EarthquakeImpact, SiteImpact
from swaywatch_dashboard.wording import count, number, percent

GRAVITY_M_S2 = 9.80665
# In the order in which they rank.
KINDS = {
    "complete": "Complete",
    "extensive": "Extensive",
    "cannot_tell": "Cannot tell",
    "unfinished": "No result",
    "silent": "Fell silent",
    "moderate": "Moderate",
    "slight": "Slight",
    "unrecorded": "No record",
    "ungraded": "Not graded",
    "none": "None",
}
WHY_NO_GRADE = {
    "cannot_tell": "Its record cannot tell the damage.",
    "unfinished": "Its node reported the start of shaking, and no end.",
    "silent": "Its node fell silent in the shaking.",
    "unrecorded": "Its node fell silent, and is back with no record.",
    "ungraded": "Its node's release gives no grade.",
}
_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")


def verdict(quake: EarthquakeImpact) -> str:
    total, waiting = len(quake.sites), len(quake.to_inspect)
    if waiting:
        return f"{waiting:,} of {count(total, 'building')} to inspect"
    if inspected := sum(each.inspected for each in quake.sites):
        return f"{inspected:,} of {count(total, 'building')} inspected, and none waiting"
    if quake.counts["ungraded"]:
        return f"No alarm in {count(total, 'shaken building')}"
    return f"No damage expected in {count(total, 'shaken building')}"


def tally(quake: EarthquakeImpact) -> str:
    counts = quake.counts
    return ", ".join(
        f"{counts[kind]:,} {word.lower()}" for kind, word in KINDS.items() if counts[kind]
    )


def finding(site: SiteImpact) -> str:
    """In a few words."""
    if site.grade in (None, "none") or site.assessment is None:
        words = "no damage expected" if site.grade else KINDS[site.kind].lower()
        return f"in alarm, {words}" if site.in_alarm else words
    chance = percent(at_least(site.assessment, site.grade), 0)
    return f"{site.grade} damage or worse ({chance} likely)"


def certainty(site: SiteImpact) -> str:
    if site.grade is None or site.assessment is None:
        return "In alarm" if site.in_alarm else "Nothing is known"
    if site.grade == "none":
        words = f"{percent(at_least(site.assessment, 'slight'), 0)} chance of damage"
        return "In alarm all the same" if site.in_alarm and not site.inspected else words
    return f"{percent(at_least(site.assessment, site.grade), 0)} this or worse"


def numeral(intensity: Intensity) -> str:
    return _NUMERALS[round(min(max(intensity.mmi, 1), len(_NUMERALS))) - 1]


def peak_g(intensity: Intensity) -> str:
    return f"{number(intensity.pga_m_s2 / GRAVITY_M_S2)} g"
