"""The reasons that the natural frequencies give."""

import math
from collections.abc import Sequence

from swaywatch.diagnosis.reasons import Reason, listed, moment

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


def percent(log_change: float) -> str:
    return f"{abs(math.expm1(log_change)):.1%}"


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
