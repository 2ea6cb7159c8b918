"""What SEED's codes say of a channel. miniSEED, SeedLink and ObsPy's formats all name theirs so."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from swaywatch.io import units
from swaywatch.io.channels import Input
from swaywatch.io.formats import datacast
from swaywatch.io.stationxml import Codes, Sensitivity

STATION = re.compile(r"[A-Za-z\d]{1,8}\.[A-Za-z\d-]{1,8}")
CHANNEL = re.compile(r"([A-Z\d]{0,8}\.)?[A-Z][A-Z][A-Z\d]")
SHAKE_NETWORK = "AM"
# A channel's second letter is its instrument.
ACCELEROMETER, VELOCITY = "N", "HP"
_SEED_CODE = re.compile(r"(?!CH\d)[FGDCESHBMLVUR]([A-Z])[A-Z\d]")
_OLDER_SEISMOMETER = re.compile(r"[SBL]([ 0][ZNE]|Z)")
_NO_CALIBRATION = re.compile(r"(?i)(digital ?)?counts?|cts|m?v(olts?)?|unknown|none|eu|raw|-?")


def names(channels: Iterable[Codes]) -> dict[Codes, str]:
    """The shortest part of the codes that tells the channels apart."""
    every = list(dict.fromkeys(channels))
    own = all(codes[0] == "XX" for codes in every) and len({codes[1] for codes in every}) > 1
    for parts in ((1,) if own else (3,), (1,), (1, 3), (1, 2, 3)):
        found = [".".join(codes[part] for part in parts) for codes in every]
        if len(set(found)) == len(found) and all(name.strip(".") for name in found):
            return dict(zip(every, found, strict=True))
    return {c: ".".join(c) if any(c) else f"ch{n}" for n, c in enumerate(every)}


def calibrates(unit: str) -> bool:
    """Whether a file's word for its unit says more than that the values are raw."""
    return not _NO_CALIBRATION.fullmatch(unit.strip())


def in_unit(raw: Input, unit: str) -> Input:
    """A stated unit comes before what a channel's code or name suggests."""
    if found := units.parse(unit):
        return replace(raw, kind=found.kind, unit=unit, why="")
    velocity = re.fullmatch(r"[\d.e+-]*[ncmu]?m/s(ec)?", units.simplify(unit))
    return replace(raw, kind=None, unit=unit, why="a velocity" if velocity else f"it is in {unit}")


def input_of(
    codes: Codes, name: str, whole_numbers: bool, gain: Sensitivity | None = None
) -> Input:
    """The `gain` is for counts. Other numbers may have been corrected for it already."""
    code = codes[3]
    raw = Input(
        name,
        unit="counts" if whole_numbers else units.UNKNOWN,
        direction=datacast.seed_input(f"H{ACCELEROMETER}{code[-1:]}").direction,
        heading=".".join(codes),
    )
    if gain and calibrates(gain.unit):
        stated = in_unit(raw, f"{1 / abs(gain.counts):.7g} {gain.unit}")
        if stated.kind is None:
            return stated
        if whole_numbers:
            sign = math.copysign(1, gain.counts)
            return replace(stated, scale=sign, why=f"the gain is from {gain.path.name}")
        return replace(raw, why=f"{gain.path.name} is for counts, which these are not")
    instrument = found[1] if (found := _SEED_CODE.fullmatch(code)) else ACCELEROMETER
    if instrument in VELOCITY + "L" or _OLDER_SEISMOMETER.fullmatch(code):
        return replace(raw, kind=None, why="a seismometer's or geophone's velocity")
    if instrument not in ACCELEROMETER + "GXY":  # a gravimeter's letter, derived, or unnamed
        return replace(raw, kind=None, why="by its code, no accelerometer")
    if codes[0] == SHAKE_NETWORK and instrument == ACCELEROMETER and found:
        scale = 1 / datacast.COUNTS_PER_M_S2
        if not whole_numbers:
            return replace(raw, why=f"a Shake's floats may be counts of {scale:.4g} m/s^2, or not")
        return replace(raw, unit="m/s^2", scale=scale, why="a Raspberry Shake's nominal gain")
    return raw


def are_whole(samples: np.ndarray) -> bool:
    """Whether they are a digitiser's counts, even if they are stored as floats."""
    with np.errstate(invalid="ignore"):
        rounded = samples.any() and (samples == samples.round()).all()
    return samples.dtype.kind in "iu" or bool(rounded)
