"""A town's events in one earthquake, as its nodes would send them."""

from datetime import UTC, datetime

from swaywatch_dashboard.config import SiteConfig
from testkit.fleet import assessment, event

PEAKS = {None: 9.0, "none": 1.0, "slight": 2.0, "moderate": 4.0, "extensive": 6.0, "complete": 9.0}


def placed(km_north=0.0, km_east=0.0, **fields):
    return SiteConfig(latitude=41.9 + km_north / 111.2, longitude=12.5 + km_east / 82.8, **fields)


def event_id(began_s):
    return f"{datetime.fromtimestamp(began_s, UTC):%Y%m%dT%H%M%SZ}"


def start(site, began_s, **fields):
    return event(site, _seq(began_s, 0), "start", began_s + 1, id=event_id(began_s), **fields)


def end(site, began_s, grade="none", *, peak=None, lasted_s=30, revision=0, **fields):
    """`lasted_s` is until the message was made."""
    peak = peak or PEAKS[grade]
    own = {
        "id": event_id(began_s),
        "revision": revision,
        "peaks": [{"channel": "X2", "acceleration_m_s2": peak, "displacement_m": 0.03}],
        "shaking": {"pga_m_s2": peak / 2, "pgv_m_s": peak / 20, "mmi": 4 + peak / 2},
        "assessment": assessment(grade, ratio=peak**2 / 1200),
    }
    return event(site, _seq(began_s, 1 + revision), "end", began_s + lasted_s, **own | fields)


def _seq(began_s, number):
    return int(began_s) * 10 + number
