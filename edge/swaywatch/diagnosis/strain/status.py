"""Why the strain gauges do not give a plain `normal`."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from swaywatch.diagnosis.detector import Period
from swaywatch.diagnosis.reasons import Reason, listed
from swaywatch.diagnosis.strain.change import quorum
from swaywatch.diagnosis.strain.gauge import Gauge
from swaywatch.diagnosis.strain.sun import Witnesses
from swaywatch.diagnosis.temperature import LaggedTemperature
from swaywatch.protocol.fields import Fault, FaultName

FAR_OUTSIDE_C = 5.0
FAULT_TEXT: dict[FaultName, str] = {
    "gap": "no recent reading",
    "flat": "a reading that is stuck, or no longer follows the day",
    "nan": "a reading that is not a number",
    "clipped": "a reading out of range (check the unit)",
}


def blind(
    gauges: Mapping[str, Gauge], present: Collection[str], faults: Sequence[Fault]
) -> Reason | None:
    if faults:
        kind = faults[0].fault
        names = listed([fault.channel for fault in faults if fault.fault == kind])
        what = FAULT_TEXT.get(kind, f"{kind} readings")
        return Reason("sensor_fault", f"Strain sensor fault at {names}: {what}.")
    if gone := [name for name, gauge in gauges.items() if gauge.baseline and name not in present]:
        return Reason(
            "channels_changed",
            f"The baseline has strain channels that are gone: {listed(gone)}. Put them back, "
            "or drop each with `swaywatch rebaseline --channel`.",
        )
    return None


def watch(
    gauges: Mapping[str, Gauge], witnesses: Witnesses, temperature: LaggedTemperature | None
) -> Reason | None:
    over = witnesses.suspects(gauges)
    if len(over) >= quorum(gauges):
        text = f"The strain at {listed(over)} has changed, but not yet for long."
        return Reason("strain_suspect", text)
    if over and witnesses.lasted(over[0], gauges[over[0]]):
        text = (
            f"The strain has changed at {over[0]} alone. Look for a crack, and check that sensor."
        )
        return Reason("strain_one_gauge", text)
    learned = [gauge for gauge in gauges.values() if gauge.baseline]
    if not all(gauge.ready for gauge in learned):
        return Reason("after_gap", "Measuring the strain again after a gap.")
    if temperature and any(
        gauge.thermal and gauge.thermal.outside_c(temperature.lagged_c) > FAR_OUTSIDE_C
        for gauge in learned
    ):
        text = "The wall is far warmer or colder than ever seen, so a small change could hide."
        return Reason("temperature_unseen", text)
    return None


def note(gauges: Mapping[str, Gauge], thermometer: bool) -> Reason | None:
    if new := [name for name, gauge in gauges.items() if gauge.baseline is None]:
        return Reason("learning", f"The strain at {listed(new)} is still being learned.")
    if not thermometer:
        text = "With no temperature, only sudden or large changes in strain are seen."
        return Reason("no_temperature", text)
    if any(gauge.baseline and not gauge.baseline.lagged_c for gauge in gauges.values()):
        return Reason(
            "baseline_without_temperature",
            "The baseline was learned with no temperature, so only sudden or large changes in "
            "strain are seen. Run `swaywatch rebaseline`.",
        )
    return None


def period(gauges: Mapping[str, Gauge]) -> Period | None:
    learned = [gauge.usual for gauge in gauges.values() if gauge.baseline]
    if not learned:
        return None
    from_s, to_s = min(one.from_s for one in learned), max(one.to_s for one in learned)
    return Period(hashlib.sha256(f"{from_s} {to_s}".encode()).hexdigest()[:4], from_s, to_s)


def learning(minutes: float, target: int) -> Reason:
    text = f"Learning the wall's usual strain: {min(minutes, target):.0f} of {target} minutes."
    return Reason("learning", text)


def changed(over: Sequence[str], further: bool, changes: Mapping[str, float]) -> Reason:
    """`changes` are in microstrain, and empty when nothing can be compared."""
    text, figures = (
        f"The strain at {listed(over)} has changed{' further' * further}",
        {"gauges": float(len(over))},
    )
    if changes:
        largest = max(changes, key=lambda name: abs(changes[name]))
        figures["microstrain"] = abs(changes[largest])
        text += f", by up to {figures['microstrain']:.0f} microstrain at {largest}"
    return Reason("strain_change", f"{text}, and has stayed so.", figures)


ALONE = Reason("strain_one_gauge", "One gauge alone shows it: a crack under it, or a broken gauge.")


def named(kind: str) -> Reason:
    return Reason("located", f"The wall looks damaged in {kind}.")
