"""Dates and times of day in a table's cells, as seconds. A date with no zone is UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from swaywatch.errors import InputError
from swaywatch.io.reader import DateOrder

HOUR_S, DAY_S = 3600.0, 86400.0

_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d|\d(?=:))"
    r"(?::(?P<second>\d\d?(?:[.,]\d+)?)(?::(?P<milli>\d{1,3}))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_DATE = (
    r"(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{4}|[a-z]{3,9} \d\d?,? \d{4})"
)
_STAMP = re.compile(rf"(?=.)(?:{_DATE}(?:[t_]|,? +|$))?(?:{_TIME})?", re.IGNORECASE)
# Other ways to write a stamp: with no marks, as minutes and seconds, and as pandas and C print one.
_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), usual)
    for pattern, usual in (
        (
            r"(20[0-4]\d)(0\d|1[0-2])([0-3]\d)[t_ -]?([0-2]\d):?([0-5]\d):?([0-5]\d)"
            r"(?:[.,_](\d+)|(\d{3}|\d{6}))?z?",
            r"\1-\2-\3 \4:\5:\6.\7\g<8>0",
        ),
        (r"\d\d?:\d\d[.,]\d+", r"0:\g<0>"),
        (r"0 days (.*)", r"\1"),
        (r"[a-z]{3} ([a-z]{3}) +(\d\d?) (\S+) (\d{4})", r"\2 \1 \4 \3"),
    )
]
_PLAIN_NUMBER = re.compile(r"-?\d{1,13}(\.\d*)?")
_EITHER_ORDER = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def _parts(cell: str) -> re.Match[str] | None:
    for pattern, usual in _RESPELLINGS:
        if found := pattern.fullmatch(cell):
            return _STAMP.fullmatch(found.expand(usual))
    return _STAMP.fullmatch(cell)


def is_stamp(cell: str) -> bool:
    return not _PLAIN_NUMBER.fullmatch(cell) and _parts(cell) is not None


def has_date(cell: str) -> bool:
    found = _parts(cell)
    return found is not None and found["date"] is not None


def either_order(cell: str) -> bool:
    return _EITHER_ORDER.match(cell) is not None


def seconds(cell: str, order: DateOrder = "dmy") -> float:
    """Seconds since 1970, or since midnight for a time alone. Raises ValueError."""
    cell = cell.strip()
    if cell[4:5] == "-" == cell[7:8]:
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            pass
        else:
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    found = _parts(cell)
    if found is None:
        raise ValueError(cell)
    total = _midnight(found["date"], order) if found["date"] else 0.0
    if found["hour"]:
        hour = int(found["hour"])
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"].lower() == "pm")
        total += 3600 * hour + 60 * int(found["minute"]) + int(found["milli"] or 0) / 1000
        total += float((found["second"] or "0").replace(",", "."))
    if found["sign"]:
        ahead_s = 3600 * int(found["hours"]) + 60 * int(found["minutes"] or 0)
        total -= ahead_s if found["sign"] == "+" else -ahead_s
    return total


@lru_cache(maxsize=16)
def _midnight(date: str, order: DateOrder) -> float:
    first, second, third = re.split(r"[-/., ]+", date.lower())
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and _EITHER_ORDER.fullmatch(date)):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    return datetime(int(year) + 2000 * (len(year) == 2), number, int(day), tzinfo=UTC).timestamp()


def order_of(cells: Sequence[str], given: DateOrder | None, place: str) -> DateOrder:
    """Whether the day or the month comes first in dates such as 03/04/2026."""
    pairs = [(int(m[1]), int(m[2])) for cell in set(cells) if (m := _EITHER_ORDER.match(cell))]
    if any(second > 12 for _, second in pairs):
        return "mdy"
    if any(first > 12 for first, _ in pairs):
        return "dmy"
    if given is not None or all(first == second for first, second in pairs):
        return given or "dmy"
    # With several rows a day, it is the day that changes. One row a date may be one a month.
    firsts, seconds_ = (len(set(part)) for part in zip(*pairs, strict=True))
    if firsts != seconds_ and len(set(pairs)) < len(pairs):
        return "dmy" if firsts > seconds_ else "mdy"
    raise InputError(
        f"{place}: the date {cells[0]!r} is ambiguous: the day or the month could come first. "
        "Write dates as 2026-03-31, or set the source's `date_order` to dmy or mdy."
    )
