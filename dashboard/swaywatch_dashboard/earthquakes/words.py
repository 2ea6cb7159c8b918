"""An earthquake in words, as its pages and its digest both say it."""

from swaywatch.protocol.earthquake import GRADES, Intensity, at_least
from swaywatch_dashboard.earthquakes.impact import EarthquakeImpact, SiteImpact
from swaywatch_dashboard.wording import chance, count, number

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
    "unrecorded": "No node has a record of its shaking.",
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
        closed = sum(e.placard is not None and e.placard.placard != "green" for e in quake.sites)
        found = f"{closed:,} unsafe or restricted" if closed else "none waiting"
        return f"{inspected:,} of {count(total, 'building')} inspected, and {found}"
    if quake.counts["ungraded"]:
        return f"No alarm in {count(total, 'shaken building')}"
    return f"No damage expected in {count(total, 'shaken building')}"


def heading(quake: EarthquakeImpact) -> str:
    """With nothing to inspect, the verdict alone would speak for those that are not heard."""
    unheard = 0 if quake.to_inspect else len(quake.unwatched)
    return verdict(quake) + f", {unheard:,} not heard" * bool(unheard)


def tally(quake: EarthquakeImpact) -> str:
    counts = quake.counts
    return ", ".join(
        f"{counts[kind]:,} {word.lower()}" for kind, word in KINDS.items() if counts[kind]
    )


def finding(site: SiteImpact) -> str:
    word = KINDS[site.kind].lower()
    if site.placard and site.second_look:
        return f"shaken since its {site.placard.placard} placard"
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
        return f"{chance(at_least(site.assessment, 'slight'))} slight or worse"
    if site.grade == "none":
        return f"{chance(1 - at_least(site.assessment, 'slight'))} likely"
    bound = "likely" if site.grade == "complete" else "this or worse"
    return f"{chance(at_least(site.assessment, site.grade))} {bound}"


def numeral(intensity: Intensity) -> str:
    return _NUMERALS[round(min(max(intensity.mmi, 1), len(_NUMERALS))) - 1]


def peak_g(intensity: Intensity) -> str:
    return f"{number(intensity.pga_m_s2 / GRAVITY_M_S2)} g"
