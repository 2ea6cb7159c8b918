"""What a recording's own values say of its units: gravity proves one, and sizes rule some out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import units
from swaywatch.io.channels import NO_READING_C, Input
from swaywatch.io.reader import HEAD_ROWS, Reader
from swaywatch.io.table.headings import NAMES, words_of
from swaywatch.quantities import GRAVITY_M_S2, QUANTITIES

GRAVITY_IN = {
    "g": 1.0,
    "m/s^2": GRAVITY_M_S2,
    "cm/s^2": 100 * GRAVITY_M_S2,
    "mg": 1000.0,
    "mm/s^2": 1000 * GRAVITY_M_S2,
    "ug": 1e6,
}
# Cheap chips are several percent off. The offsets of raw counts can add up to any size, but
# seldom along one axis, so a tilted or lone axis must come closer.
UPRIGHT, UPRIGHT_TOLERANCE, TOLERANCE = 0.94, 0.08, 0.02
# No building leans on a sensor with 3 g, or moves it by 10 g for more than a glitch.
STEADIEST_M_S2, STRONGEST_M_S2, GLITCH_VALUES = 3 * GRAVITY_M_S2, 10 * GRAVITY_M_S2, 20
HOTTEST_AIR_C = 60.0
WEIGHTLESS = "perhaps a gyroscope, as the sensor beside it feels another gravity"
# A chip has a power of two counts to a g, give or take its offsets.
COUNTS_IN_G, SAME_GRAVITY = 2.0 ** np.arange(8, 15), 0.2


def head_of(reader: Reader) -> np.ndarray:
    """The first raw rows of every input. Those that measure nothing may be left NaN."""
    if (head := getattr(reader, "head", None)) is not None:
        return np.asarray(head)
    columns = [n for n, raw in enumerate(reader.inputs) if raw.kind]
    head = np.full((HEAD_ROWS, len(reader.inputs)), np.nan)
    rows = 0
    for chunk in islice(reader.chunks(columns), 100) if columns else ():
        part = chunk.samples[: HEAD_ROWS - rows]
        head[rows : rows + len(part), columns] = part
        if (rows := rows + len(part)) == HEAD_ROWS:
            break
    return head[:rows]


def calibrate(reader: Reader, head: np.ndarray, given: str | None) -> tuple[Input, ...]:
    """The reader's inputs, with the units that their values prove, and without those they deny.

    The user's `given` unit comes before a proof, and after a file's own that is possible.
    """
    inputs, general = list(reader.inputs), units.parse(given or "")
    level, spread = level_and_spread(head * [raw.scale for raw in inputs])
    overruling = general is not None and general.kind == "acceleration"
    for axes in _sensors(inputs):
        # Flags that stay at 0 and 1 are no sensor.
        unit = _proven(level[axes], spread[axes]) if len(axes) != 2 or spread[axes].any() else None
        for column in axes if unit else ():
            raw = inputs[column]
            if raw.unit in (None, units.UNKNOWN) and not overruling:
                inputs[column] = replace(raw, unit=unit, why="proven by gravity")
            elif unit == "g" and len(axes) == 3 and units.parse(raw.unit or "") == _SI:
                why = f"the file says {raw.unit}, but its gravity is 1, as in g"
                inputs[column] = replace(raw, unit=units.UNKNOWN, why=why)
    for column in _weightless(inputs, level, spread):
        inputs[column] = replace(inputs[column], default=False, why=WEIGHTLESS)
    if overruling:
        denied = set(_impossible_units(reader, inputs, general))
        inputs = [replace(raw, unit=units.UNKNOWN) if raw.unit in denied else raw for raw in inputs]

    unsaid = [n for n, raw in enumerate(inputs) if raw.unit is None]
    unsaid = [n for n in unsaid if general is None or general.kind != inputs[n].kind]
    gauges = [column for column in unsaid if inputs[column].kind == "strain"]
    if gauges and np.abs(level[gauges]).max() > QUANTITIES["strain"].plausible[1]:
        for column in gauges:
            why = "too large to be plain strain"
            inputs[column] = replace(inputs[column], unit="microstrain", why=why)
    for column in unsaid:
        air = head[:, column]
        air = air[np.isfinite(air) & ~np.isin(air, NO_READING_C)]
        if inputs[column].kind == "temperature" and len(air) and np.median(air) > HOTTEST_AIR_C:
            why = "too hot for air in °C; head it (degF) or (K), or set its `unit`"
            inputs[column] = replace(inputs[column], unit=units.UNKNOWN, default=False, why=why)
    return tuple(inputs)


_SI = units.Unit("acceleration", 1.0)
_UNSAID = (None, units.UNKNOWN, "counts")


def level_and_spread(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and its median distance from that. Both are 0 without values."""
    found = np.zeros((2, rows.shape[1]))
    for column, values in enumerate(rows.T):
        if len(values := values[np.isfinite(values)]):
            level = _middle(values)
            found[:, column] = level, _middle(np.abs(values - level))
    return found[0], found[1]


def _middle(values: np.ndarray) -> float:
    """The median, at a fraction of what `np.median` takes on so few."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def _sensors(inputs: Sequence[Input]) -> Iterator[list[int]]:
    """The columns of each sensor: those that differ in their axis's letter, or else each three."""
    moving = [n for n, raw in enumerate(inputs) if raw.kind == "acceleration" and raw.default]
    named: dict[str, list[int]] = {}
    for column in moving:
        words = words_of(inputs[column].name)
        stem = re.sub(r"[xyz]\b|\b(vertical|vert|up)\b|(?<=\b[ehb]n)[en]\b", "*", words)
        named.setdefault(stem, []).append(column)
    sensors = [axes for stem, axes in named.items() if "*" in stem and len(axes) <= 3]
    threes = [moving[n : n + 3] for n in range(0, len(moving), 3)] if len(moving) % 3 == 0 else []
    # With no axis in their names, columns are sensors only if every three show one gravity.
    yield from sensors if any(len(axes) > 1 for axes in sensors) or not threes else threes
    if len(moving) == 1 and not sensors:
        yield moving


def _weightless(inputs: Sequence[Input], level: np.ndarray, spread: np.ndarray) -> Iterator[int]:
    """Sensors beside an accelerometer that neither feel its gravity nor say what they are."""
    pairs = [(np.hypot.reduce(level[axes]), axes) for axes in _sensors(inputs) if len(axes) == 3]
    proven = [size for size, axes in pairs if _proven(level[axes], spread[axes])]
    counted = [size for size, axes in pairs if _is_counted_gravity(level[axes], spread[axes])]
    for size, axes in pairs:
        names = [words_of(inputs[column].name) for column in axes]
        one_sensor = len({re.sub(r"[xyz]\b|\d", "", name) for name in names}) == 1
        said = NAMES["acceleration"].search(names[0]) or inputs[axes[0]].unit not in _UNSAID
        if proven:
            other = abs(size / proven[0] - 1) > SAME_GRAVITY and size not in counted
        else:  # a digitiser's offsets may look like gravity by chance, so these must differ more
            other = bool(counted) and size < SAME_GRAVITY * counted[0]
        if other and one_sensor and not said:
            yield from axes


def _is_counted_gravity(level: np.ndarray, spread: np.ndarray) -> bool:
    size = np.hypot.reduce(level)
    upright = np.abs(level).max() > UPRIGHT * size and 0 < spread.max() < size / 20
    return bool(upright and np.abs(size / COUNTS_IN_G - 1).min() < SAME_GRAVITY / 2)


def _proven(level: np.ndarray, spread: np.ndarray) -> str | None:
    gravity = float(np.hypot.reduce(np.abs(level)))
    if gravity == 0 or spread.max() > 0.3 * gravity:
        return None
    upright = len(level) == 3 and np.abs(level).max() > UPRIGHT * gravity
    unit = min(GRAVITY_IN, key=lambda name: abs(gravity / GRAVITY_IN[name] - 1))
    close = abs(gravity / GRAVITY_IN[unit] - 1) < (UPRIGHT_TOLERANCE if upright else TOLERANCE)
    # A lone 1 or 1000 may be the offset of a voltage or a count. Only gravity is 9.81.
    return unit if close and (len(level) > 1 or unit.endswith("s^2")) else None


def _impossible_units(
    reader: Reader, inputs: Sequence[Input], given: units.Unit | None
) -> Iterator[str | None]:
    """The stated units, other than the user's, that cannot be true of the whole file."""
    stated = {n: units.parse(raw.unit or "") for n, raw in enumerate(inputs)}
    scales = {
        n: unit.scale * inputs[n].scale
        for n, unit in stated.items()
        if unit and unit != given and inputs[n].kind == "acceleration"
    }
    for number, chunk in enumerate(reader.chunks(list(scales)) if scales else ()):
        for column, values in zip(scales, chunk.samples.T, strict=True):
            if impossible_size(values[:, None] * scales[column], steady=number == 0):
                yield inputs[column].unit
                return


def impossible_size(samples_m_s2: np.ndarray, steady: bool = False) -> tuple[int, float] | None:
    """A column that cannot be a building's acceleration, and its size. Else None.

    Spikes and a logger's code for "no value" are a sensor's faults, and are no wrong unit.
    """
    limit = STEADIEST_M_S2 if steady else STRONGEST_M_S2
    if not samples_m_s2.size or -limit < samples_m_s2.min() <= samples_m_s2.max() < limit:
        return None
    for column, values in enumerate(samples_m_s2.T):
        sizes = np.abs(values[np.isfinite(values)])
        if len(np.unique(sizes[sizes > STRONGEST_M_S2])) >= GLITCH_VALUES:
            return column, float(sizes.max())
        if steady and len(sizes) and np.ptp(sizes) and np.median(sizes) > STEADIEST_M_S2:
            return column, float(np.median(sizes))
    return None


def refusal(place: str, name: str, unit: str | None, size_m_s2: float) -> InputError:
    return InputError(
        f"{place}: in {unit}, {name!r} would reach {size_m_s2 / GRAVITY_M_S2:.3g} g, which is "
        "impossible for a building. The unit is wrong. State the true one with --unit or `unit`, "
        'such as "mm/s^2", or a count\'s size, as "3.9 ug".'
    )
