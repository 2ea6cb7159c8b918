"""Dates from the network, made fit to compare and to show."""

from datetime import UTC, datetime

EARLIEST = datetime(1969, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)


def as_utc(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def bounded(time: datetime) -> datetime:
    return min(max(as_utc(time), EARLIEST), LATEST)
