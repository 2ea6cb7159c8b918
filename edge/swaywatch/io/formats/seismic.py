"""SAC, K-NET, SLIST, Kinemetrics and the other formats of seismology, through ObsPy.

ObsPy is never left to choose the format, as it would try to unpickle the file. CSS is left out
too, as its index names other files to read.
"""

import glob
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaywatch.errors import InputError
from swaywatch.io import agency, seed, stationxml, units
from swaywatch.io.channels import Input
from swaywatch.io.reader import FileFormat, Hints, Reader, library_errors
from swaywatch.io.stationxml import Codes
from swaywatch.io.trace_reader import open_traces, whole
from swaywatch.protocol.fields import Direction

# ObsPy's names, and how each file starts. Being ours, these also work without ObsPy.
_TEXT = {
    "KNET": rb"Origin Time .*\n(.*\n){12}Scale Factor",
    "SLIST": rb"TIMESERIES .*, *SLIST",
    "TSPAIR": rb"TIMESERIES .*, *TSPAIR",
    "SACXY": rb"(( *-?\d+\.\d*(e[-+]\d+)?){5}\s*\n){14}( *-?\d+){5}\s*\n",
}
_BCD = rb"[\x00-\x09\x10-\x19\x20-\x29\x30-\x39\x40-\x49\x50-\x59]"
_BINARY = {
    "SAC": rb".{304}(\0{3}[\x06\x07].{32}\0{3}[\x01-\x04]|[\x06\x07]\0{3}.{32}[\x01-\x04]\0{3})",
    "KINEMETRICS_EVT": rb"K[\0\x01]\x01.{13}KMI",
    "GSE2": rb"WID2 \d{4}/",
    "GSE1": rb"WID1 [ \d]{8}|XW01\s",
    "SH_ASC": rb"DELTA: \S+\s+LENGTH: ",
    "Q": rb"43981 1 ",
    "PDAS": rb"DATASET \w+\s+FILE_TYPE",
    "SEISAN": rb"(P\0\0\0|\0\0\0P|P\0{7}|\0{7}P|KP).{29}[ \d]{18}|KP.{80}P",
    "REFTEK130": rb"((AD|CD|DS|DT|EH|ET|OM|SC|SH).{10}[\0-\x10].{1011}){2}",
    "AH": rb"\0\0\x04L|\0\0\0\x06.{8}\0\0\0\x06",
    "Y": rb"[IM]\x1f\0\0\0\0\0\0",
    "DMX": rb"S6.\0.\0\0\0",
    "WIN": rb"\0[\0-\x0f]...[\x01-\x09\x10-\x12]" + _BCD + rb"{4}",
    "SEG2": rb"\x55\x3a\x01\0|\x3a\x55\0\x01",
    "SEGY": rb"(C[ 0]1 |\xc3[\x40\xf0]\xf1\x40).{3220}(\0[\x01-\x08]|[\x01-\x08]\0)",
}
_STARTS = {
    **{name: re.compile(start, re.IGNORECASE) for name, start in _TEXT.items()},
    **{name: re.compile(start, re.DOTALL) for name, start in _BINARY.items()},
}
_SUFFIXES = {
    ".sac": "SAC",
    ".knet": "KNET",
    ".slist": "SLIST",
    ".evt": "KINEMETRICS_EVT",
    ".gse": "GSE2",
    ".gcf": "GCF",
    ".sgy": "SEGY",
    ".segy": "SEGY",
    ".su": "SU",
    ".sg2": "SEG2",
    ".fcnt": "RG16",
}
CSS_INDEX = ".wfdisc"
_KNET_DIRECTIONS: dict[str, Direction] = {"E": "x", "N": "y", "U": "z"}
_GSE_TRACE = re.compile(rb".*\n(.{0,81}\n){0,9}?DAT[12].{0,76}\n(?:(?!CHK[12] ).{0,81}\n)*+CHK")
_EXPLORATION = ("SEGY", "SU", "SEG2", "RG16")
# SAC's `idep`, with the units that its manual gives.
_SAC_UNITS = {6: "nm", 7: "nm/s", 8: "nm/s^2"}
# Many write m/s² or gal under SAC's `idep`, and no building moves so little.
LEAST_SAC_PEAK_NM_S2 = 1e4
# A file with no date starts in 1970.
EARLIEST_S = 86400.0 * 366


def _format_of(start: bytes) -> str | None:
    text = agency.plain(start).lstrip()
    found = (n for n, one in _STARTS.items() if one.match(text if n in _TEXT else start))
    return next(found, "GCF" if _is_gcf(start) else None)


def _is_gcf(start: bytes) -> bool:
    """Güralp's blocks of 1,024 bytes have no mark, but repeat their system's id."""
    heads = [start[at : at + 16] for at in range(0, len(start) - 1023, 1024)]
    binary = any(start[:4]) and any(byte < 9 for byte in start[12:16])
    return len(heads) > 1 and binary and all(
        head[:4] == start[:4] != head[4:8] and head[14] & 7 in (1, 2, 4) and 0 < head[15] <= 250
        for head in heads
    )  # fmt: skip


def _open(paths: Sequence[Path], hints: Hints) -> list[Reader]:
    found = [(path, *pair) for path in paths for pair in _read(path)]
    names, gains = seed.names(codes for _, codes, _ in found), stationxml.gains_beside(paths)
    traces = []
    for path, codes, trace in found:
        start_s, counts = trace.stats.starttime.timestamp, seed.are_whole(trace.data)
        gain = stationxml.gain_of(gains, codes, start_s)
        with library_errors(path, trace.stats._format):
            raw = _stated(seed.input_of(codes, names[codes], counts, gain), trace)
            dated_s = start_s if abs(start_s) > EARLIEST_S else None
            traces.append(whole(raw, float(trace.stats.sampling_rate), dated_s, trace.data))
    return open_traces(paths, traces)


def _read(path: Path) -> list[tuple[Codes, Any]]:
    with path.open("rb") as file:
        marked = _format_of(file.read(4096))
    if path.suffix.lower() == CSS_INDEX:
        raise InputError(
            f"{path}: this index of CSS names other files, which are not opened. Convert it with "
            "ObsPy: obspy.read(INDEX).write('all.mseed')."
        )
    name = marked or _SUFFIXES.get(path.suffix.lower(), "SAC")
    if name in _TEXT and not marked:  # ObsPy would pass over all before the next header
        raise InputError(f"{path}: does not begin with the header of {name}. Export it again.")
    agency.check_size(path, text=name in _TEXT)
    with library_errors(path, name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of header fields that are not used here
        import obspy

        origin: Any = glob.escape(str(path.absolute()))
        if name in _TEXT:
            origin = io.BytesIO(agency.text_of(path).lstrip().encode("ascii", "replace"))
        if name.startswith("GSE"):
            _check_gse(path.read_bytes())
        stream = obspy.read(origin, format=name, check_compression=False)
        for trace in stream:
            stated = trace.stats.npts
            if name == "KNET":
                stated = max(stated, (trace.stats.knet.duration - 1) * trace.stats.sampling_rate)
            agency.check_count(path, len(trace.data), stated)
            if trace.stats.get("sac", {}).get("iftype", 1) != 1:
                raise InputError(f"{path}: holds a spectrum or a table, not samples in time.")
    every = [_codes(trace, path) for trace in stream]
    # Some formats name no channel, and only traces at different times can be one's pieces.
    starts = {(codes, trace.stats.starttime.ns) for codes, trace in zip(every, stream, strict=True)}
    if len(starts) < len(every):
        every = [(*codes[:2], f"{codes[2]}{n}", codes[3]) for n, codes in enumerate(every)]
    return list(zip(every, stream, strict=True))


def _check_gse(data: bytes) -> None:
    """ObsPy's decoder overruns its buffer, and ends the process, on a line of over 80 letters."""
    for trace in re.split(rb"(?m)^WID[12] ", data)[1:]:
        if re.search(rb"CMP?6", trace[:100]) and not _GSE_TRACE.match(trace):
            raise ValueError("the lines of a trace are damaged")


def _codes(trace: Any, path: Path) -> Codes:
    network, station, location, channel = (
        str(trace.stats[key]).strip(" \0") for key in ("network", "station", "location", "channel")
    )
    if "knet" in trace.stats and len(channel) == 2:
        channel = "-".join(channel)  # as the file has it
    if "gcf" in trace.stats:  # ObsPy makes up the first two letters
        channel = channel[-1:]
    return network, station or ("" if channel else path.stem), location, channel


def _stated(raw: Input, trace: Any) -> Input:
    """With the unit that the format itself gives, if any."""
    stats, known = trace.stats, replace(raw, kind="acceleration", why="")
    if "knet" in stats:
        direction = _KNET_DIRECTIONS.get(stats.channel[:1])
        return replace(known, unit="gal", scale=100 * stats.calib, direction=direction)
    if "kinemetrics_evt" in stats and np.isfinite(stats.calib) and stats.calib:
        if stats.kinemetrics_evt.get("chan_natfreq", 50) < 20:
            return replace(raw, kind=None, why="by its natural frequency, a seismometer")
        return replace(known, unit="m/s^2", scale=stats.calib, why="its header's sensitivity")
    if unit := _SAC_UNITS.get(stats.get("sac", {}).get("idep")):
        if units.parse(unit) and np.ptp(trace.data) < 2 * LEAST_SAC_PEAK_NM_S2:
            return replace(known, unit=units.UNKNOWN, scale=1.0, why=f"too small to be {unit}")
        return seed.in_unit(replace(raw, scale=1.0), unit)
    unit = stats.get("ascii", {}).get("unit", "")
    # With no unit, ObsPy gives the word before it, which is the type of the numbers.
    if seed.calibrates(unit) and not re.match(r"(?i)int|float|custom", unit):
        return seed.in_unit(replace(raw, scale=1.0), unit)
    if stats._format in _EXPLORATION:
        return replace(raw, kind=None, why="an exploration geophone's velocity")
    return raw


FORMAT = FileFormat((*_SUFFIXES, CSS_INDEX), _format_of, _open, joined=True)
