"""What each column of a table holds, going by its heading, its first values and the file's name."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from swaywatch.io import units
from swaywatch.io.channels import Input
from swaywatch.io.table.clock import is_ramp
from swaywatch.io.table.headings import (
    NAMES,
    OTHER_UNITS,
    SECONDS,
    UNCALIBRATED,
    Heading,
    words_of,
)
from swaywatch.io.table.table import Table
from swaywatch.io.table.timestamps import ENOUGH_ROWS
from swaywatch.quantities import Kind, is_gauge

# Headings of the column that says whose row it is, and of those that repeat a setting.
KEY = re.compile(
    r"(\w+ )?(sensor|device|dev|node|station|channel|chan|ch|axis|component|imu|id|addr|address"
    r"|mac|name|type|floor|level|location|topic|field|tag)( ?(id|name|no|nr|num|number|type))?"
)
RATE = re.compile(r"(fs|sr|odr|rate|sampl(e|ing) ?(rate|freq(uency)?))( ?hz)?|fsamp(le)?")
_FREQUENCY = re.compile(r"\b(freq\w*|frecuencia|fr.quence|hz|period)\b|^f$")
_UNIT = re.compile(r"(\w+ )?units?")
_CHIP = re.compile(r"\b(chip|cpu|die|board|imu|internal|device|battery|logger|panel|ptemp)\b")
_DERIVED = re.compile(
    r"\b(abs|absolute|magnitude|norm|resultant|gravity|rms)\b|^(a ?t|tg ?f|total|r)$"
)
_OTHERS = {
    "a rotation": r"gyr\w*|g ?[xyz]|gy [xyz]|w[xyz]|euler|quat\w*|roll|pitch|yaw|angle|angular"
    r"|rot|rotation|orientation|heading|azimuth|tilt|inclin\w+|giro\w*",
    "a magnetic field": r"m[xyz]|b[xyz]|mag|magn|magnet\w*|compass",
    "a velocity": r"vel|velocit\w+|veloc|velocidade?|vitesse|geschwindigkeit|speed|geophone"
    r"|seismometer|v[xyz]|[ehbs]h[enz]",
    "a displacement": r"disp|displ|displacement|lvdt|deflection|crack|d.placement|desplazamiento"
    r"|spostamento",
    "a voltage": r"v?batt?\w*(?<!bath)(?<!bathroom)|volt\w*|vcc|vdd|v ?in|supply",
    "a spectrum": r"psd|asd|fft|spectrum",
    "a counter or a label": r"counter|index|idx|id|seq|sequence|packet|record|row|status|flag"
    r"|marker|label|unnamed|^(no|count|year|month)$",
    "another quantity": r"pressure|humidity|rh|wind|rain|lat|latitude|lon|longitude|altitude"
    r"|accuracy|covariance|rssi|lux|force|load|^(dt|delta t|interval)$",
}
_OTHER = {why: re.compile(rf"\b({words})\b") for why, words in _OTHERS.items()}
# Phone apps name a file for its sensor, and head its columns x, y and z whatever they hold.
_OTHER_SENSOR = re.compile(
    r"\b(gyro|gyroscope|magnetometer|geophone)\b|\b(gyr|vel|velocity|disp|displacement)[ xyz\d]*$"
    r"|^(magn?|gravity|orientation|rotation( vector)?|compass"
    r"|magnetic field|barometer|location|light|microphone|battery|proximity|pedometer|metadata.*"
    r"|annotation)( uncalibrated)?[ \d]*$"
)
_SENSOR_LOGGER = ("accelerometer", "total acceleration")


def other_sensor(name: str) -> str | None:
    """The sensor that a file is named for, if that is no accelerometer."""
    words = words_of(Path(name).stem)
    found = _OTHER_SENSOR.search(words)
    return found[0] if found and not NAMES["acceleration"].search(words) else None


def names_a_quantity(heading: Heading) -> bool:
    """Whether it says what is measured, as `time` or `gyro` does, and `roof` or `data` does not."""
    patterns = (*NAMES.values(), *_OTHER.values())
    return heading.is_time or any(pattern.search(heading.words) for pattern in patterns)


def is_frequency(table: Table, column: int) -> bool:
    """Whether it is a spectrum's rising frequencies or periods."""
    heading = table.headings[column]
    if units.simplify(heading.unit or "") in ("hz", "khz") or _FREQUENCY.search(heading.words):
        steps = np.diff(table.values(column))
        return bool(len(steps) and (steps > 0).all())
    return False


def setting(table: Table, column: int) -> str | None:
    """The value of a column that repeats the same one in each row."""
    values = table.values(column)
    return table.label(column, values[0]) if len(values) and not np.ptp(values) else None


def describe(table: Table, clocks: Collection[int]) -> tuple[Input, ...]:
    headings = table.headings
    found = [_stated(table, column, one, column in clocks) for column, one in enumerate(headings)]

    # A spreadsheet may have the spectrum beside the samples.
    spectrum = False
    for column, raw in enumerate(found if len(table.head) >= ENOUGH_ROWS else ()):
        spectrum = not raw.clock and (spectrum or is_frequency(table, column))
        if spectrum:
            found[column] = replace(raw, kind=None, why="a spectrum")

    # Beside `A_x`, `B_x` is another sensor, and the `A` does not stand for acceleration.
    lettered = {one.words for one, raw in zip(headings, found, strict=True) if raw.kind}
    for column, (one, raw) in enumerate(zip(headings, found, strict=True)):
        if not (raw.kind or raw.why) and re.sub(r"\b[b-f](?= [xyz]\b)", "a", one.words) in lettered:
            found[column] = replace(raw, kind="acceleration") if one.words else raw

    # An `absolute acceleration` is derived from the axes beside it only if there are any.
    if not says_acceleration(found) and not any(one.words in ("x", "y", "z") for one in headings):
        found = [raw if raw.default else replace(raw, default=True, why="") for raw in found]
    # A plain name such as `roof` is acceleration, unless other columns say that they are.
    why = f"the file's name says {sensor}" if (sensor := other_sensor(table.name)) else ""
    stated = _stated_units(table, headings)
    if not any(map(units.parse, stated)):
        # Above several columns, a plain `m` may be the unit of their places.
        whole = [one for one in stated if "/" in one or len(headings) - len(clocks) == 1]
        others = (one for one in whole if OTHER_UNITS.fullmatch(units.simplify(one)))
        why = next((f"in {one}" for one in others), why)
    if says_acceleration(found) or not table.plain:
        why = "other columns are headed as acceleration"
    for column, raw in enumerate(found):
        if not (raw.kind or raw.why):
            # An array's column is a channel, even if a dead one.
            empty = table.unit and not len(table.values(column))
            own = "empty" if empty and not (why and raw.heading) else why
            found[column] = replace(raw, kind=None if own else "acceleration", why=own)
    found = [raw if raw.unit or raw.clock else _with_unit(raw, stated, table) for raw in found]
    names = [raw.name for raw in found if raw.kind]
    return tuple(
        replace(raw, name=f"{raw.name} {column}") if raw.kind and names.count(raw.name) > 1 else raw
        for column, raw in enumerate(found)
    )


def says_acceleration(inputs: Collection[Input]) -> bool:
    return any(raw.kind == "acceleration" and raw.default for raw in inputs)


def _stated(table: Table, column: int, heading: Heading, clock: bool) -> Input:
    """With neither a `kind` nor a `why`, it has a plain name."""
    raw = Input(heading.name or f"ch{column}", None, heading.unit, heading=heading.text)
    if clock:
        return replace(raw, clock=True, why="a time")
    if column in table.words:
        return replace(raw, unit="text", why="text")
    words, simple = heading.words, units.simplify(heading.unit or "")
    other = next((why for why, pattern in _OTHER.items() if pattern.search(words)), "")
    kind: Kind | None = None
    if unit := units.parse(heading.unit or ""):
        gauss = unit.kind == "acceleration" and re.search(r"\b(mag|magnet\w*)\b", words)
        percent = simple == "%" and not NAMES["strain"].search(words)
        kind = None if gauss or percent or other == "a spectrum" else unit.kind
    elif not OTHER_UNITS.fullmatch(simple) and simple not in SECONDS:
        named = (k for k, name in NAMES.items() if name.search(words))
        kind = next((k for k in named if is_gauge(k) or not other), None)
    if kind == "temperature" and _CHIP.search(words):
        kind = "chip_temperature"
    if _DERIVED.search(words):
        raw = replace(raw, default=False, why="derived from the axes")
    # In `Accel: 1520, 0.1, 0.2, 9.8`, the name is also that of the time.
    if kind == "acceleration" and not heading.unit and _counts_up(table.values(column)):
        kind = None
    if kind:
        return replace(raw, kind=kind)
    if heading.unit and simple not in UNCALIBRATED:
        return replace(raw, why=f"{other}, in {heading.unit}".removeprefix(", "))
    return replace(raw, why=other or _unmeasured(table, column, words))


def _counts_up(values: np.ndarray) -> bool:
    return len(values) >= ENOUGH_ROWS and not (values % 1).any() and is_ramp(values)


def _unmeasured(table: Table, column: int, words: str) -> str:
    values = table.values(column)
    # A few readings of strain may rise evenly by chance. Hundreds are a count or a time.
    if is_ramp(values) and (len(values) >= ENOUGH_ROWS or np.median(np.diff(values)) == 1):
        return "a counter or a label"
    if len(values) >= ENOUGH_ROWS and table.unit:
        if np.ptp(values) and (np.diff(values) >= 0).all():
            return "a counter or a label"
        # Counts above zero swing about their middle. These pile up at zero.
        if 0 <= 10 * values.min() < np.median(values) < values.mean() / 1.1:
            return "never negative, like a spectrum or a magnitude"
    if words in ("sample", "samples") and len(table.titles) > 2:
        return "a counter or a label"
    if (KEY.fullmatch(words) or RATE.fullmatch(words)) and setting(table, column):
        return "a setting"
    return ""


def _stated_units(table: Table, headings: list[Heading]) -> list[str]:
    stated = list(table.units)
    for column, heading in enumerate(headings):
        if _UNIT.fullmatch(heading.words) and column in table.words:
            stated.append(setting(table, column) or "")
    # Sensor Logger states its units in its manual alone.
    logger = "seconds_elapsed" in table.titles and words_of(Path(table.name).stem) in _SENSOR_LOGGER
    return [*stated, "m/s^2"] if logger else stated


def _with_unit(raw: Input, stated: list[str], table: Table) -> Input:
    kind = (raw.kind or "").removeprefix("chip_")
    suited = {unit: text for text in stated if (unit := units.parse(text)) and unit.kind == kind}
    counts = [text for text in stated if kind and units.simplify(text) in UNCALIBRATED]
    # Titles that name both counts and a unit tell of a calibration that is still to be applied.
    if len(suited) == 1 and not (counts and kind == "acceleration"):
        return replace(raw, unit=next(iter(suited.values())))
    if kind not in ("acceleration", ""):
        return raw
    return replace(raw, unit=counts[0] if counts and not suited else table.unit)
