"""An earthquake in words, as its pages and its digest both say it."""

from swaywatch.protocol.earthquake import GRADES, Intensity, at_least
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
    "alarm": "In alarm",
    "possible": "Possible",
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
    if quake.is_under_way:
        return f"No result yet from {quake.counts['unfinished']:,} of {count(total, 'building')}"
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
    word = KINDS[site.kind].lower()
    if site.kind == "possible":
        return f"damage possible, {certainty(site)}"
    if site.kind in GRADES[1:]:
        return f"{word} damage, {certainty(site)}"
    return "worth a look" if site.kind == "none" else word


def certainty(site: SiteImpact) -> str:
    if site.grade is None or site.assessment is None:
        return "In alarm" if site.in_alarm else "Nothing is known"
    if site.kind == "alarm":
        return "From other evidence"
    if site.kind == "possible":
        return f"{_chance(at_least(site.assessment, 'slight'))} slight or worse"
    if site.grade == "none":
        return f"{_chance(1 - at_least(site.assessment, 'slight'))} likely"
    bound = "likely" if site.grade == "complete" else "this or worse"
    return f"{_chance(at_least(site.assessment, site.grade))} {bound}"


def _chance(chance: float) -> str:
    """An estimate is never certain."""
    return "over 99%" if chance > 0.99 else percent(chance, 0)


def numeral(intensity: Intensity) -> str:
    return _NUMERALS[round(min(max(intensity.mmi, 1), len(_NUMERALS))) - 1]


def peak_g(intensity: Intensity) -> str:
    return f"{number(intensity.pga_m_s2 / GRAVITY_M_S2)} g"
