"""Why the building is in its state: each reason's code, its figures and its sentence.

Programs rely on the codes, which docs/messages.md lists. No code reads a sentence.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from swaywatch.protocol.earthquake import Assessment
from swaywatch.protocol.fields import Damage, Drift, Fault, Inspection, Suspect
from swaywatch.signals import utc


class Reason(Struct, frozen=True):
    """`also` holds the codes of the reasons that were joined to this one."""

    code: str
    text: str
    figures: dict[str, float] = {}
    also: tuple[str, ...] = ()

    @property
    def codes(self) -> tuple[str, ...]:
        return self.code, *self.also

    def then(self, *others: "Reason | None") -> "Reason":
        """This reason, followed by those of the others that there are."""
        joined = self
        for other in filter(None, others):
            text, figures = f"{joined.text} {other.text}", other.figures | joined.figures
            joined = Reason(self.code, text, figures, joined.also + other.codes)
        return joined


def join(*reasons: Reason | None) -> Reason | None:
    given = [reason for reason in reasons if reason]
    return given[0].then(*given[1:]) if given else None


def moment(time_s: float) -> str:
    return f"{utc(time_s):%Y-%m-%d %H:%M} UTC"


def listed(names: Sequence[str], most: int = 4) -> str:
    more = len(names) - most
    shown = [*names[:most], f"{more} more"] if more > 0 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def percent(log_change: float) -> str:
    return f"{abs(math.expm1(log_change)):.1%}"


# The node as a whole

NORMAL = Reason("no_change", "No change beyond this building's usual variation.")
NOT_MEASURED = Reason("not_measured", "The node has not measured anything yet.")
WAITING = Reason("not_measured", "Waiting for the next window.")
MEASURING = Reason("change_measured", "A change is being measured.")
NO_CHANNELS = Reason("no_data", "No acceleration data.")
TOO_BROKEN = Reason("data_gaps", "This minute has too many gaps to be measured.")
STATE_LOST = Reason(
    "state_lost",
    "The saved baseline and the detectors' memory were lost with a corrupt database. The node is "
    "learning the building as it is now. Restore a backup to keep comparing it with what it was.",
)
FORGETFUL = Reason(
    "alarm_may_be_lost",
    "No change is measured, but the node started on a disk that it could not write, so it may have "
    "forgotten an alarm. Look at the alerts that it sent before, mend the disk, and then run "
    "`swaywatch ack`.",
)
_FAULTS = {
    "gap": "has gaps in its data",
    "nan": "gives invalid numbers",
    "flat": "is dead",
    "clipped": "is overloaded",
    "spiking": "has spikes",
    "noisy": "is noisy",
    "tilted": "has tilted",
    "loose": "seems loose",
    "turned": "has been turned, and hears another direction than it learned",
    "skew": "is out of step with the others",
}


def faults(found: Iterable[Fault]) -> Reason:
    kinds: dict[str, list[str]] = {}
    for fault in found:
        kinds.setdefault(fault.fault, []).append(fault.channel)
    clauses = [
        f"{'each of ' if len(names) > 1 else ''}{listed(names)} {_FAULTS[kind]}"
        for kind, names in kinds.items()
    ]
    return Reason("sensor_fault", f"Sensor fault: {'; '.join(clauses)}.")


def too_short(seconds: float) -> Reason:
    text = f"The recording lasts {seconds:.3g} s, shorter than the minute that a verdict needs."
    return Reason("too_short", text)


def relearning(channel: str | None) -> Reason:
    what = f"channel {channel}" if channel else "the baseline"
    return Reason("rebaselined", f"Learning {what} anew, at an operator's request.")


def returned_to(baseline: str) -> Reason:
    text = f"Baseline {baseline} is in use again, and is not yet compared."
    return Reason("baseline_returned", text)


def drill(who: str, note: str) -> Reason:
    text = f"DRILL: a test of the alert path, sent by {who}. No action is needed. {note}"
    return Reason("drill", text.strip())


def configured(who: str, changed: str) -> Reason:
    return Reason("settings_changed", f"{who} changed {changed}.")


# The alarm

INSPECT = Reason("inspect", "Have the building inspected.")
FURTHER = Reason("further_loss", "A further loss.")
AS_BEFORE = Reason("as_before", "The building now measures as before.")
CANNOT_MEASURE = Reason("cannot_measure", "At present the node cannot measure.")
REPAIRED = Reason("alarm_ended", "The alarm has ended: the values from before it are back.")
STILL_CHANGED = Reason(
    "needs_rebaseline",
    "The building has a green placard since. If it is accepted as it now is, run "
    "`swaywatch rebaseline`.",
)
UNVERIFIABLE = Reason(
    "measurements_lost",
    "The measurements behind this alarm were lost, so only a green placard or "
    "`swaywatch rebaseline` ends it.",
)
_PLACARDS = {"green": "inspected", "yellow": "restricted use", "red": "unsafe"}


def placard(inspection: Inspection) -> Reason:
    colour, when = inspection.placard, moment(inspection.time.timestamp())
    text = f"{inspection.who} posted a {colour} placard ({_PLACARDS[colour]}) at {when}."
    return Reason(f"placard_{colour}", text)


# Earthquakes

AWAITING_INSPECTION = Reason("awaiting_inspection", "The building awaits an inspection.")


def shaken(time_s: float) -> Reason:
    return Reason("shaken", f"Strong shaking at {moment(time_s)}. Measuring the building again.")


def drifted(drift: Drift, time_s: float) -> Reason:
    size = f"{'at least ' if drift.lower_bound else ''}{drift.ratio:.2%}"
    return Reason(
        "drift_over_limit",
        f"Strong shaking at {moment(time_s)} bent the building by {size} of the height between "
        f"floors {drift.from_floor} and {drift.to_floor}{', on average' if drift.average else ''}; "
        f"the limit is {drift.limit:.2%}.",
        {"ratio": float(drift.ratio), "limit": float(drift.limit)},
    )


def assessed(code: str, assessment: Assessment | None, time_s: float | None) -> Reason:
    """With no `time_s`, another sentence has given it."""
    when = "" if time_s is None else f"Strong shaking at {moment(time_s)}."
    return Reason(code, f"{when} {assessment.reason if assessment else ''}".strip())


# The natural frequencies

QUIET = Reason(
    "low_signal", "The building is too still to measure: no sway stands above the sensors' noise."
)
UNFAMILIAR = Reason(
    "modes_not_found",
    "The sensors hear vibration, but not the modes of the baseline. Check for machinery nearby "
    "and for moved sensors; if there is neither, have the building inspected.",
)
NO_MODES = Reason(
    "no_modes",
    "No natural frequency stands out of the vibration, so there is nothing to learn yet.",
)
OUT_OF_BAND = Reason(
    "rate_too_low",
    "The sample rate is too low for the modes of the baseline. Restore the earlier rate, or run "
    "`swaywatch rebaseline`.",
)
JUMPED = Reason(
    "sharp_change", "The building's vibration has just changed sharply. Measuring it again."
)
AFTER_GAP = Reason("after_gap", "Measuring the building again after a gap.")
RISE_UNDONE = Reason(
    "rise_undone",
    "The natural frequencies have come down from a raised level. A thaw does that, but so would "
    "damage after building work or while the node was off. Run `swaywatch ack` once you know.",
)
MAYBE_THAW = Reason(
    "maybe_thaw",
    "If the baseline was learned in frost, a thaw is a possible cause; a temperature channel "
    "would tell.",
)
FROST = Reason("frost", "Frost has stiffened the building.")


def learning_modes(done: int, target: int) -> Reason:
    text = f"Learning how this building sways: {done} of {target} usable minutes."
    return Reason("learning", text, {"done": done, "target": target})


def mismatch(names: Sequence[str]) -> Reason:
    return Reason(
        "channels_changed",
        f"The channels no longer match the baseline, which has {listed(names)} in another place "
        "or not at all. Restore the configuration, or run `swaywatch rebaseline`.",
    )


def degraded(directions: Sequence[str], storeys: bool) -> Reason:
    lost = [f"see a change along {direction}" for direction in directions]
    lost += ["find or name a small loss in one storey"] * storeys
    cannot = f", but cannot {', nor '.join(lost)}" if lost else ""
    text = f"The node goes on with the other channels{cannot}."
    return Reason("degraded", text, {"directions_lost": len(directions)})


def _unseen(gap_s: tuple[float, float]) -> str:
    start, end = gap_s
    if end <= start:
        return f"for an unknown time after {moment(start)}"
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    spans = (f"{(end - start) / s:.0f} {unit}" for unit, s in units if end - start >= 2 * s)
    return f"for {next(spans, '1 minute')}, from {moment(start)} to {moment(end)}"


def gap(gap_s: tuple[float, float]) -> Reason:
    return Reason("after_gap", f"The node did not see the building {_unseen(gap_s)}.")


def dropping(size: float) -> Reason:
    amount = f"{percent(-size)} " if size > 0 else ""
    return Reason(
        "frequency_low",
        f"The building's natural frequencies read {amount}lower than before. "
        "Waiting to see whether that lasts.",
    )


def _fell(code: str, modes: str, size: float, when: str, **figures: float) -> Reason:
    """`size` is in log frequency, and `modes` the subject of the sentence."""
    text = f"The building's {modes} fell by {percent(-size)} {when}."
    return Reason(code, text, {"drop": -math.expm1(-size)} | figures)


def dropped(modes: str, size: float, onset_s: float, gap_s: tuple[float, float] | None) -> Reason:
    if gap_s is None:
        return _fell("frequency_drop", modes, size, f"at about {moment(onset_s)}", onset_s=onset_s)
    when = f"while the node did not see it, {_unseen(gap_s)}"
    return _fell("frequency_drop", modes, size, when, gap_s=float(gap_s[1] - gap_s[0]))


def slid(modes: str, size: float, from_s: float, to_s: float) -> Reason:
    when = f"between {moment(from_s)} and {moment(to_s)}, more than weather usually explains"
    return _fell("frequency_drop_slow", modes, size, when)


def dropped_in_shaking(modes: str, size: float, time_s: float) -> Reason:
    when = f"with the strong shaking at {moment(time_s)}"
    fell = _fell("frequency_drop", modes, size, when, onset_s=float(time_s))
    return Reason(fell.code, fell.text, fell.figures, ("after_shaking",))


def softened(modes: str, size: float, time_s: float, recovered: float) -> Reason:
    fell = dropped_in_shaking(modes, size, time_s)
    so_far = f" About {recovered:.0%} of it has come back." if recovered else ""
    text = (
        f"{fell.text} Such shaking can soften an undamaged building that much, for some days."
        f"{so_far} It becomes an alarm if it does not recover."
    )
    return Reason("softened", text, fell.figures | {"recovered": recovered}, fell.also)


def unrecovered(modes: str, size: float, time_s: float) -> Reason:
    text = (
        f"The building has not recovered from the strong shaking at {moment(time_s)}, which has "
        f"left its {modes} {percent(-size)} lower."
    )
    figures = {"drop": -math.expm1(-size), "onset_s": float(time_s)}
    return Reason("not_recovered", text, figures, ("after_shaking",))


def stands(mode: str, shift: float) -> Reason:
    text = f"Its {mode} is now {percent(shift)} below the baseline."
    return Reason("below_baseline", text, {"below_baseline": -math.expm1(shift)})


def _along(code: str, directions: Sequence[str], text: str) -> Reason | None:
    return Reason(code, text.format(listed(directions))) if directions else None


def unlearned(directions: Sequence[str]) -> Reason | None:
    text = (
        "A change along {} would go unseen: no mode has been heard there. It is learned once it is."
    )
    return _along("direction_unlearned", directions, text)


def quiet_along(directions: Sequence[str]) -> Reason | None:
    text = "The building is too still along {} to be measured there at present."
    return _along("direction_quiet", directions, text)


def learning_along(directions: Sequence[str]) -> Reason | None:
    return _along("direction_learning", directions, "The sway along {} is still being learned.")


def vanished(modes: str, frequency_hz: float) -> Reason:
    text = f"The building's {modes} has vanished, while it still sways."
    return Reason("mode_vanished", text, {"frequency_hz": float(frequency_hz)})


def missing(modes: str) -> Reason:
    text = f"The building's {modes} is no longer heard, although others are."
    return Reason("mode_missing", text)


def risen(size: float) -> Reason:
    return Reason(
        "frequency_rise",
        f"The natural frequencies have risen by {percent(size)}, as after frost or building "
        "work. If it was building work, run `swaywatch rebaseline`.",
    )


def came_back(time_s: float) -> Reason:
    text = f"The natural frequencies came back after the strong shaking at {moment(time_s)}."
    return Reason("recovered", text)


# The storeys

STOREY_WATCH = Reason(
    "storey_suspect",
    "The floors seem to move differently against each other. Waiting to see whether that lasts.",
)


def storey_change(since_s: float) -> Reason:
    text = f"The floors have moved differently against each other since about {moment(since_s)}."
    return Reason("storey_loss", text)


def located(damage: Damage | None) -> Reason | None:
    """Where the loss is, in as much detail as the evidence gives, with the message's figures."""
    if damage is None or not damage.suspects:
        return None
    likely = [one for one in damage.suspects if one.probability > 0.5]
    sentences = [_less_stiff(one) for one in likely]
    if others := [str(one.storey) for one in damage.suspects if one not in likely]:
        which = "storey" + "s" * (len(others) > 1)
        sentences.append(f"{'Also look' if likely else 'Look'} at {which} {listed(others)}.")
    return Reason("located", " ".join(sentences))


def _less_stiff(suspect: Suspect) -> str:
    subject = {
        "column": f"Storey {suspect.storey} columns are",
        "beam": f"The beams above storey {suspect.storey} are",
        None: f"Storey {suspect.storey} is",
    }[suspect.member]
    amount = f"{suspect.low:.0%} to {suspect.high:.0%}"
    if suspect.stiffness_loss:
        amount = f"about {suspect.stiffness_loss:.0%} ({amount})"
    along = f" along {suspect.direction}" if suspect.direction else ""
    return f"{subject} {amount} less stiff{along} than in the baseline."


def maybe_heavier(floor: str) -> Reason:
    text = f"It may be either damage or added mass: check whether {floor} has become heavier."
    return Reason("maybe_added_mass", text)


def heavier(floor: str) -> Reason:
    return Reason(
        "added_mass",
        f"It seems that {floor} has become heavier, with no loss of stiffness. If that load is "
        "there to stay, run `swaywatch rebaseline`.",
    )
