"""Whether the frequencies give cause for `unknown`, `watch` or an alarm, and for which reason."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swaywatch.diagnosis import reasons
from swaywatch.diagnosis.detector import Confirmed
from swaywatch.diagnosis.frequency import model, wording
from swaywatch.diagnosis.frequency.detector import FrequencyDetector, FrequencyMemory, Step
from swaywatch.diagnosis.frequency.environment import MODES, SURFACE
from swaywatch.diagnosis.frequency.memory import Change
from swaywatch.diagnosis.frequency.reference import ReferenceModes
from swaywatch.diagnosis.reasons import Reason
from swaywatch.diagnosis.storey.wording import maybe_heavier
from swaywatch.protocol.fields import Fault
from swaywatch.signals import WINDOW_S, Window

_NEW_FAULT_WINDOWS = 3


@dataclass(frozen=True, slots=True)
class Sensors:
    """The sensors' condition. `covered` has a flag for each view, once there is a baseline."""

    window: Window
    fault_windows: dict[str, int]
    mismatched: list[str]
    covered: list[bool] | None
    unfamiliar: bool

    @property
    def faults(self) -> list[Fault]:
        """The accelerometers' faults; strong shaking clips and jolts healthy sensors too."""
        kinds = ("gap", "flat", "nan", "turned") if self.window.shaking else None
        return [
            fault
            for fault in self.window.faults
            if fault.channel in self.fault_windows and (kinds is None or fault.fault in kinds)
        ]


def blind(known: FrequencyMemory, sensors: Sensors) -> tuple[Reason | None, bool]:
    """Why the node cannot tell, and whether a fault is the cause."""
    faults, counts = sensors.faults, sensors.fault_windows
    relearning = known.learning is not None and known.learning.channel is not None
    uncovered = sensors.covered is not None and not any(sensors.covered) and not relearning
    if not counts:
        return reasons.NO_CHANNELS, True
    if sensors.window.short_s is not None:
        return reasons.too_short(sensors.window.short_s), True
    if faults and (all(counts.values()) or uncovered):
        return reasons.faults(faults), True
    if sensors.mismatched and not relearning:
        return wording.mismatch(sensors.mismatched), uncovered
    if uncovered:
        return wording.OUT_OF_BAND, True
    if any(counts[fault.channel] <= _NEW_FAULT_WINDOWS for fault in faults):
        return reasons.faults(faults), False
    if not (sensors.window.usable or sensors.window.shaking):
        return reasons.TOO_BROKEN, False
    if known.gate.low_snr and not sensors.window.shaking:
        return wording.UNFAMILIAR if sensors.unfamiliar else wording.QUIET, False
    if known.reference is None and known.learning and known.learning.windows >= 5:
        return wording.NO_MODES, False
    return None, False


def degraded(sensors: Sensors, lost: Sequence[str], model_names: Sequence[str]) -> Reason | None:
    """What the node can no longer tell, with some channels out and the `lost` views with them."""
    faults = [f for f in sensors.faults if sensors.fault_windows[f.channel] > _NEW_FAULT_WINDOWS]
    if not faults or all(sensors.fault_windows.values()) or not any(sensors.covered or [True]):
        return None
    storeys = any(fault.channel in model_names for fault in faults)
    return reasons.faults(faults).then(wording.degraded(lost, storeys))


def time_of(known: FrequencyMemory, minute: float, end_s: float) -> float:
    return end_s - (known.minute - minute) * WINDOW_S


def confirmed(known: FrequencyMemory, step: Step, end_s: float) -> Confirmed | None:
    """The loss that this window confirmed."""
    if not (step.verdict and step.reference and (loss := step.verdict.loss)):
        return None
    if loss.pace == "vanished":
        hz = step.reference.tracks[loss.tracks[0]].frequency_hz
        return Confirmed("change", wording.vanished(_name(step.reference, loss.tracks), hz))
    fell = _fell(known, step.reference, loss, end_s)
    if loss.shaking:
        return Confirmed("change", fell)
    unmeasured = math.isnan(loss.before[SURFACE])
    thaw = loss.pace != "sudden" and unmeasured and loss.size < model.MOST_FROST
    load = maybe_heavier("a floor") if loss.size < model.LARGEST_LOAD else None
    return Confirmed("change", fell.then(wording.MAYBE_THAW if thaw else None), load)


def _fell(known: FrequencyMemory, reference: ReferenceModes, fall: Change, end_s: float) -> Reason:
    modes, start_s = _name(reference, fall.tracks), time_of(known, fall.from_minute, end_s)
    if fall.pace == "unrecovered" and fall.shaking:
        return wording.unrecovered(modes, fall.size, fall.shaking.time_s)
    if fall.shaking:
        return wording.dropped_in_shaking(modes, fall.size, fall.shaking.time_s)
    if fall.pace == "slow":
        return wording.slid(modes, fall.size, start_s, end_s)
    # One direction alone may have been too still, while the node saw the other.
    gap_s = start_s, time_of(known, fall.to_minute - 1, end_s)
    gap_s = known.gap_s if known.gap_s and max(known.fresh) < model.KEPT_WINDOWS else gap_s
    return wording.dropped(modes, fall.size, start_s, gap_s if fall.pace == "unseen" else None)


def present(detector: FrequencyDetector) -> Reason | None:
    """How a softening or a loss stands now, by the figures of the message's `modes`."""
    known, shifts = detector.memory, detector.shifts
    if not (known.change and known.reference):
        return None
    if known.change.softening:
        return _softened(known)
    tracks = known.change.loss.tracks if known.change.loss else ()
    lower = [(known.reference.tracks[i].frequency_hz, i) for i in tracks if shifts[i] < 0]
    if not lower:
        return None
    return wording.stands(_name(known.reference, [min(lower)[1]]), float(shifts[min(lower)[1]]))


def _softened(known: FrequencyMemory) -> Reason:
    assert known.change and known.change.softening and known.reference
    softening = known.change.softening
    assert softening.shaking
    left = (softening.before - known.change.history.now())[MODES][list(softening.tracks)]
    recovered = 1 - float(np.where(left == left, left, softening.size).mean()) / softening.size
    modes, time_s = _name(known.reference, softening.tracks), softening.shaking.time_s
    return wording.softened(modes, softening.size, time_s, round(min(max(recovered, 0), 1) * 4) / 4)


def watch(known: FrequencyMemory, step: Step, window: Window) -> Reason | None:
    """Why the building, though heard, cannot be called normal."""
    memory, reference, fresh = known.change, known.reference, known.fresh
    if memory and memory.softening:
        return _softened(known)
    shaken = window.shaking or (
        known.shaken and min(fresh, default=model.DAY) < model.AFTER_SHAKING_WINDOWS
    )
    if shaken and known.shaken_s is not None:
        return reasons.shaken(known.shaken_s)
    if memory is None or reference is None:
        return None
    gap = wording.gap(known.gap_s) if known.gap_s and max(fresh) < model.HOUR else None
    if step.verdict and step.verdict.suspected is not None:
        return wording.dropping(step.verdict.suspected).then(gap)
    if known.jump_windows:
        return wording.JUMPED
    overdue = known.minute - known.measured_minute > model.SHORT_GAP_MINUTES
    if (overdue or max(fresh) < model.AFTER_GAP_WINDOWS) and not known.gate.low_snr:
        return reasons.join(gap, wording.AFTER_GAP)
    if missing := memory.missing:
        return wording.missing(_name(reference, missing[:1]))
    if memory.rise:
        return wording.risen(-memory.rise.size)
    return wording.RISE_UNDONE if memory.doubt_minute >= known.minute else None


def aftermath(known: FrequencyMemory, step: Step, end_s: float) -> Reason | None:
    """What is worth adding while nothing is wrong."""
    memory, verdict = known.change, step.verdict
    if memory is None or memory.loss or memory.softening or (verdict and verdict.suspected):
        return None
    recent = known.shaken_s is not None and abs(end_s - known.shaken_s) < model.DAY * WINDOW_S
    if recent and known.shaken_s is not None and min(known.fresh) >= model.AFTER_SHAKING_WINDOWS:
        return wording.came_back(known.shaken_s)
    raised = np.nan_to_num(memory.history.minutes[-1, MODES]).mean() > model.LEAST_SLIDE
    return wording.FROST if raised and known.weather.frosty(known.minute) else None


def _name(reference: ReferenceModes, tracks: Sequence[int]) -> str:
    """The subject of a sentence about these modes."""
    directions = {reference.views[reference.tracks[i].view].direction for i in tracks}
    along = f" along {directions.pop()}" if len(directions) == 1 and None not in directions else ""
    if len(tracks) == 1:
        return f"natural frequency near {reference.tracks[tracks[0]].frequency_hz:.2f} Hz{along}"
    return f"natural frequencies{along}"
