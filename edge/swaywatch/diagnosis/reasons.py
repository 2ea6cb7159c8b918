"""Why the building is in its state: each reason's code, its figures and its sentence.

Programs rely on the codes, which docs/messages.md lists. No code reads a sentence. Each
detector's own reasons lie in its package.
"""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from swaywatch.protocol.earthquake import Assessment
from swaywatch.protocol.fields import Drift, Fault, Inspection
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
