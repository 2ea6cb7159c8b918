"""One digest for each earthquake, and an update if later news makes it untrue.

A recipient reads only of the sites that are theirs.
"""

from swaywatch_dashboard.earthquakes import words
from swaywatch_dashboard.earthquakes.catalogue import ShockSequence
from swaywatch_dashboard.earthquakes.impact import (
    ALL_HAVE_SPOKEN_S,
    EarthquakeImpact,
    SiteImpact,
    absent_buildings,
    impact,
)
from swaywatch_dashboard.earthquakes.shocks import FleetShock
from swaywatch_dashboard.fleet.contact import LAST_WORD_BEFORE_SHAKING_S
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.notify.notice import Notice
from swaywatch_dashboard.notify.texts import new_notice, quoted
from swaywatch_dashboard.wording import count, plain, when

# It goes when every event has ended, no more come, and each live node has had time to speak.
QUIET_S = 15.0
AT_THE_LATEST_S = 100.0
# An aftershock that worsens nothing gets a digest only after so long without one.
REMIND_AFTER_S = 3600.0
UPDATES_APART_S = 120.0
NAMED = 5
FLEET_WIDE = "*"


class EarthquakeDigests:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._started_s = fleet, fleet.clock()
        self._told_s: dict[str, float] = {}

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
            if (due_s := shock.memory.update_s) and not 0 < due_s - now_s <= UPDATES_APART_S:
                shock.memory.update_s = None
                if sequence := catalogue.find(shock.id):
                    self._update(sequence, now_s)
                catalogue.save(shock)

    def _tell(self, shock: FleetShock, sequence: ShockSequence, now_s: float) -> None:
        fleet, main, told = self._fleet, sequence.main, shock.memory.told
        absent, unheard = absent_buildings(fleet), self._unheard(shock)
        reached = shock.sites.keys() | unheard
        what = "Earthquake" if shock is main else "Aftershock"
        for key, sites in self._audiences().items():
            if (key in told and key in main.memory.listed) or reached.isdisjoint(sites):
                continue
            quake = impact(fleet, sequence, absent, sites.__contains__)
            listed = main.memory.listed.get(key, {})
            if shock is main or _is_news(shock, quake, key) or _is_outdated(listed, quake):
                silent = [site for site in unheard if site in sites]
                self._send(key, self._digest(what, shock, quake, silent, now_s), quake, now_s)
                told.add(key)
        main.memory.update_s = max(self._told_s.get(main.id, 0.0) + UPDATES_APART_S, now_s)
        fleet.earthquakes.save(main)

    def _update(self, sequence: ShockSequence, now_s: float) -> None:
        fleet, main = self._fleet, sequence.main
        if any(each.memory.news_s for each in sequence.shocks):
            return  # more is coming, and `_tell` will ask again
        absent, audiences = absent_buildings(fleet), self._audiences()
        for key in main.memory.listed.keys() & audiences.keys():
            quake = impact(fleet, sequence, absent, audiences[key].__contains__)
            if _is_outdated(main.memory.listed[key], quake) and not quake.is_under_way:
                notice = self._digest("Earthquake update", main, quake, [], now_s)
                self._send(key, notice, quake, now_s)

    def _send(self, key: str, notice: Notice, quake: EarthquakeImpact, now_s: float) -> None:
        main = quake.sequence.main
        notice.to = None if key == FLEET_WIDE else {key}
        self._fleet.outbox.add(notice, now_s)
        main.memory.listed[key] = {_visit(s): int(s.worst.damage) for s in quake.to_inspect}
        self._told_s[main.id] = now_s

    def _audiences(self) -> dict[str, set[str]]:
        """Each with its sites."""
        fleet, outbox = self._fleet, self._fleet.outbox
        theirs = {FLEET_WIDE: fleet.sites.keys() | fleet.config.sites.keys()}
        for site in fleet.config.sites:
            for key in outbox.audience(site) - outbox.fleet_wide:
                theirs.setdefault(key, set()).add(site)
        return theirs

    def _unheard(self, shock: FleetShock) -> list[str]:
        """Sites nearby whose node has said nothing since. It is too soon to call them silent."""
        fleet, since_s = self._fleet, shock.began_s - LAST_WORD_BEFORE_SHAKING_S
        sites = {e.site for e in fleet.active() if since_s < (e.heard_s or 0.0) < shock.began_s}
        others = sorted(sites - shock.sites.keys())
        return [site for site in others if shock.reaches(fleet.config.site(site).place)]

    def _digest(
        self,
        what: str,
        shock: FleetShock,
        quake: EarthquakeImpact,
        unheard: list[str],
        now_s: float,
    ) -> Notice:
        config, waiting = self._fleet.config, quake.to_inspect
        lines = [f"{what.split()[0]} at {when(shock.began_s)}."]
        if quake.sites:
            lines.append(f"Damage grades at {when(now_s)}: {words.tally(quake)}.")
        if ground := quake.intensity:
            strongest = f"intensity {words.numeral(ground)}, {words.peak_g(ground)}"
            where = next(each.building.title for each in quake.sites if each.intensity is ground)
            lines.append(f"Strongest ground motion so far: {strongest}, at {plain(where, 60)}.")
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
        parts = (
            [(words.verdict if unheard else words.heading)(quake).lower()] if quake.sites else []
        )
        parts += [f"{count(len(unheard), 'building')} not heard since"] if unheard else []
        notice = new_notice("earthquake", f"{what}: {', '.join(parts)}", "\n".join(lines))
        notice.level = "failure" if waiting else "warning" if unheard or unwatched else "info"
        return notice


def _is_due(shock: FleetShock, now_s: float) -> bool:
    if (news_s := shock.memory.news_s) is None:
        return False
    if not 0 <= now_s - news_s < AT_THE_LATEST_S:
        return True
    settled = now_s - shock.heard_s >= QUIET_S and now_s - shock.began_s >= ALL_HAVE_SPOKEN_S
    return settled and all(each.revision is not None for each in shock)


def _is_news(aftershock: FleetShock, quake: EarthquakeImpact, key: str) -> bool:
    if any(each.shock is aftershock and each.worsened for each in quake.aftershocks):
        return True
    recent = (
        s for s in quake.sequence.shocks if abs(aftershock.began_s - s.began_s) < REMIND_AFTER_S
    )
    return not any(key in each.memory.told for each in recent)


def _is_outdated(listed: dict[str, int], quake: EarthquakeImpact) -> bool:
    """Whether a building has joined the list with no alert of its own, or was listed too high."""
    for site in quake.sites:
        damage = listed.get(_visit(site))
        if damage is None:
            found = site.worst.felt.assessment if site.worst.felt else None
            is_unknown = site.fell_silent or (found is not None and found.grade is None)
            has_alert = site.in_alarm or (is_unknown and not site.placard)
            if site.needs_visit and (site.second_look or not has_alert):
                return True
        elif not site.inspected and (not site.needs_visit or int(site.worst.damage) < damage):
            return True
    return False


def _visit(site: SiteImpact) -> str:
    """A building that is shaken after its placard is listed anew."""
    return f"{site.site}@{site.placard.time.timestamp():.0f}" if site.placard else site.site
