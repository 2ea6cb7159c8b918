"""One digest for each earthquake. A recipient reads only of the sites that are theirs."""

from collections.abc import Container

from swaywatch.protocol.messages import STATE_INTERVAL_S
from swaywatch_dashboard.earthquakes import words
from swaywatch_dashboard.earthquakes.catalogue import ShockSequence
from swaywatch_dashboard.earthquakes.impact import EarthquakeImpact, absent_buildings, impact
from swaywatch_dashboard.earthquakes.shocks import FleetShock
from swaywatch_dashboard.fleet.contact import LAST_WORD_BEFORE_SHAKING_S
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.notify.notice import Notice
from swaywatch_dashboard.notify.texts import new_notice, quoted
from swaywatch_dashboard.wording import count, plain, when

# It goes when every event has ended, no more come, and each live node has had time to speak.
QUIET_S = 15.0
ALL_HAVE_SPOKEN_S = STATE_INTERVAL_S + 15.0
AT_THE_LATEST_S = 100.0
# An aftershock that worsens nothing gets a digest only after so long without one.
REMIND_AFTER_S = 3600.0
NAMED = 5
FLEET_WIDE = "*"
EARLY = " early"


class EarthquakeDigests:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._started_s = fleet, fleet.clock()

    def queue(self, now_s: float) -> None:
        """Those that are due. The caller holds the fleet's lock."""
        if 0 <= now_s - self._started_s < QUIET_S:
            return  # the broker may hold more of it
        catalogue = self._fleet.earthquakes
        for shock in catalogue.confirmed:
            if _is_due(shock, now_s) and (sequence := catalogue.find(shock.id)):
                self._tell(shock, sequence, now_s)
                shock.memory.news_s = None
                catalogue.save(shock)

    def _tell(self, shock: FleetShock, sequence: ShockSequence, now_s: float) -> None:
        fleet, told = self._fleet, shock.memory.told
        absent = absent_buildings(fleet)
        unheard = self._unheard(shock)
        for to, sites in self._audiences(shock, unheard):
            keys = to or {FLEET_WIDE}
            quake = impact(fleet, sequence, absent, sites.__contains__)
            is_news = shock is sequence.main or _is_news(shock, quake, keys)
            # Long shaking outlasts the two minutes. Its results then follow, and are owed.
            early = {key + EARLY for key in keys}
            if (is_news or early <= told) and not (quake.is_under_way and early <= told):
                silent = [site for site in unheard if site in sites]
                notice = self._digest(shock, quake, silent, now_s)
                notice.to = to
                fleet.outbox.add(notice, now_s)
                told |= early if quake.is_under_way else keys

    def _audiences(
        self, shock: FleetShock, unheard: list[str]
    ) -> list[tuple[set[str] | None, Container[str]]]:
        """Those who have yet to be told, each with their sites. None is the whole fleet's."""
        fleet, told, outbox = self._fleet, shock.memory.told, self._fleet.outbox
        theirs: dict[str, set[str]] = {}
        for site in fleet.config.sites:
            for key in outbox.audience(site) - outbox.fleet_wide - told:
                theirs.setdefault(key, set()).add(site)
        reached = shock.sites.keys() | unheard
        some = [({key}, sites) for key, sites in theirs.items() if not reached.isdisjoint(sites)]
        everything = fleet.sites.keys() | fleet.config.sites.keys()
        return [*([] if FLEET_WIDE in told else [(None, everything)]), *some]

    def _unheard(self, shock: FleetShock) -> list[str]:
        """Sites nearby whose node has said nothing since. It is too soon to call them silent."""
        fleet, since_s = self._fleet, shock.began_s - LAST_WORD_BEFORE_SHAKING_S
        sites = {e.site for e in fleet.active() if since_s < (e.heard_s or 0.0) < shock.began_s}
        others = sorted(sites - shock.sites.keys())
        return [site for site in others if shock.reaches(fleet.config.site(site).place)]

    def _digest(
        self, shock: FleetShock, quake: EarthquakeImpact, unheard: list[str], now_s: float
    ) -> Notice:
        config, waiting = self._fleet.config, quake.to_inspect
        what = "Earthquake" if shock is quake.sequence.main else "Aftershock"
        lines = [f"{what} at {when(shock.began_s)}."]
        if quake.sites:
            lines.append(f"Damage grades at {when(now_s)}: {words.tally(quake)}.")
        if ground := quake.intensity:
            strongest = f"intensity {words.numeral(ground)}, {words.peak_g(ground)}"
            lines.append(f"Strongest ground motion so far: {strongest}.")
        for place, site in enumerate(waiting[:NAMED], start=1):
            lines.append(f"{place}. {plain(site.building.title, 60)}: {words.finding(site)}.")
        if waiting[NAMED:]:
            lines.append(f"And {len(waiting) - NAMED:,} more.")
        listed = {each.site for each in quake.sites}
        unheard = [site for site in unheard if site not in listed]
        unwatched = [each.site for each in quake.unwatched if each.site not in unheard]
        for label, sites in (("Not heard since", unheard), ("Not being watched", unwatched)):
            if sites:
                names = ", ".join(plain(config.title(site), 40) for site in sites[:NAMED])
                more = f" and {len(sites) - NAMED:,} more" if sites[NAMED:] else ""
                lines.append(f"{label}: {names}{more}.")
        lines = [quoted(line) for line in lines]
        if config.web.url:
            lines.append(f"{config.web.url.rstrip('/')}/earthquakes/{quake.sequence.id}")
        parts = [words.verdict(quake).lower()] if quake.sites else []
        parts += [f"{count(len(unheard), 'building')} not heard since"] if unheard else []
        notice = new_notice("earthquake", f"{what}: {', '.join(parts)}", "\n".join(lines))
        notice.level = "failure" if waiting else "warning" if unheard else "info"
        return notice


def _is_due(shock: FleetShock, now_s: float) -> bool:
    if (news_s := shock.memory.news_s) is None:
        return False
    if not 0 <= now_s - news_s < AT_THE_LATEST_S:
        return True
    settled = now_s - shock.heard_s >= QUIET_S and now_s - shock.began_s >= ALL_HAVE_SPOKEN_S
    return settled and all(each.revision is not None for each in shock)


def _is_news(aftershock: FleetShock, quake: EarthquakeImpact, keys: set[str]) -> bool:
    if any(each.shock is aftershock and each.worsened for each in quake.aftershocks):
        return True
    recent = (
        s for s in quake.sequence.shocks if abs(aftershock.began_s - s.began_s) < REMIND_AFTER_S
    )
    return not any(keys <= each.memory.told for each in recent)
