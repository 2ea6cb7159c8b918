"""Words and figures as the pages and the notifications both write them."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby

from swaywatch.protocol.earthquake import GRADES, Assessment, StoreyDrift
from swaywatch.protocol.fields import Inspection
from swaywatch.protocol.messages import AlertMessage
from swaywatch_dashboard.dates import bounded

NOTHING = "–"
MAX_TEXT = 600
MAX_SHOWN = 2500
MAX_OPENING = 220
CONDITIONS = {
    "alarm": "Alarm",
    "lost": "Silent since shaking",
    "watch": "Watch",
    "offline": "Offline",
    "silent": "Silent",
    "unknown": "Unknown",
    "learning": "Learning",
    "normal": "Normal",
}
PLACARDS = {"green": "inspected", "yellow": "restricted use", "red": "unsafe"}
_NODE_TIME = re.compile(r"\b(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?) UTC\b")
_UNITS = ((86_400, "d", 2), (3600, "h", 2), (60, "min", 1))


def plain(text: str, limit: int = MAX_TEXT) -> str:
    """One line of bounded length, without control characters or changes of writing direction."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(" " if unicodedata.category(each) in hidden else each for each in text)


def shown(text: str, limit: int = MAX_SHOWN) -> str:
    """`plain`, with the times that a node wrote in UTC in the zone of the rest of the page."""

    def localised(match: re.Match[str]) -> str:
        try:
            return when(datetime.fromisoformat(match[1]).replace(tzinfo=UTC))
        except ValueError:
            return match[0]

    text = plain(text, limit)
    return _NODE_TIME.sub(localised, text) if " UTC" in text else text


def opening(text: str) -> str:
    """The first whole sentences, for a row of a list. A node says the gravest first."""
    if len(text) <= MAX_OPENING:
        return text
    sentences, stop, _ = text[: MAX_OPENING + 1].rpartition(". ")
    return f"{sentences}. …" if stop else plain(text, MAX_OPENING)


def local(time: datetime | float) -> datetime:
    if not isinstance(time, datetime):
        time = datetime.fromtimestamp(time, UTC)
    return bounded(time).astimezone()


def when(time: datetime | float) -> str:
    time = local(time)
    return f"{time.day} {time:%b %Y, %H:%M %Z}"


def duration(seconds: float) -> str:
    for size, unit, least in _UNITS:
        if seconds >= least * size:
            return f"{seconds // size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def number(value: float | None, digits: int = 2, sign: str = "") -> str:
    if value is None:
        return NOTHING
    style = f"{sign}z.{digits}f" if abs(value) < 1e6 else ".2g"
    return format(value, style).replace("-", "−")


def percent(fraction: float | None, digits: int = 1, sign: str = "") -> str:
    return NOTHING if fraction is None else number(100 * fraction, digits, sign) + "%"


def chance(probability: float) -> str:
    """An estimate is never certain."""
    return "over 99%" if probability > 0.99 else percent(probability, 0)


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def floor_name(floor: int | None) -> str:
    return "ground" if floor == 0 else f"floor {floor}"


def numbered(numbers: Sequence[int], noun: str) -> str:
    """Such as "Storeys 1, 2 and 4 to 6", from numbers in order."""
    parts = []
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        parts += [f"{run[0]} to {run[-1]}"] if run[2:] else run
    joined = " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
    return f"{noun}{'s' * (len(numbers) > 1)} {joined}"


def placard(inspection: Inspection) -> str:
    return (
        f"{inspection.placard.capitalize()} placard ({PLACARDS[inspection.placard]}), "
        f"posted by {plain(inspection.who, 80)} on {when(inspection.time)}"
    )


def interval(drift: StoreyDrift) -> str:
    return f"{number(100 * drift.low)} to {percent(drift.high, 2)}"


def assessed(assessment: Assessment) -> str:
    """The grade, with all that says how sure it is."""
    if assessment.grade is None:
        return "The record cannot tell the damage."
    parts = [f"Damage grade: {assessment.grade}{' or worse' * assessment.lower_bound}."]
    if chances := [(grade, p) for grade in GRADES if (p := assessment.probabilities.get(grade))]:
        shown = ", ".join(f"{grade} {chance(p)}" for grade, p in chances if p >= 0.005)
        parts.append(f"Chances: {shown}.")
    if assessment.earlier:
        parts.append("It counts an earlier earthquake's damage.")
    if drift := assessment.drift:
        where = "the worst storey" if drift.storey is None else f"storey {drift.storey}"
        parts.append(
            f"Drift in {where}: {percent(drift.ratio, 2)} (90% interval {interval(drift)})."
        )
    return " ".join(parts)


def headline(alert: AlertMessage) -> str:
    if alert.cause == "drill":
        return "Drill"
    if alert.reason_code == "settings_changed":
        return "Settings changed"
    if alert.state != "alarm":
        if alert.previous == "alarm":
            return "Alarm ended"
        if alert.state == "unknown" or alert.cause == "sensor":
            return "Cannot tell"
        return "Damage possible" if alert.cause in ("drift", "change") else f"Now {alert.state}"
    if alert.cause == "inspection" and alert.inspection:
        return f"Alarm, {alert.inspection.placard} placard"
    if alert.previous != "alarm" or alert.cause in ("operator", "inspection"):
        return "Alarm"
    if alert.cause == "sensor":
        faulty = alert.quality.faults or alert.version is None
        return "Sensor fault during alarm" if faulty else "Cannot tell more during alarm"
    return "Alarm worsened"
