"""The page of results."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.footprint import GROWTH_MINUTES, Usage
from benchmarks.speed.peers import PYOMA_VERSION

PAGE = """\
# Speed and size

`make bench` measures all of this in one run, on simulated input, and writes this page. The \
machine was {machine}, at a load of {load:.0f}; a Pi is several times slower. Times are CPU \
time, and a window is 60 s of 8 channels at 200 Hz, with every detector and both classifiers. \
[The benchmark](../../benchmarks/speed/timing.py) describes the peers.

| | swaywatch | beside | result | target |
| --- | --- | --- | --- | --- |
{rows}

pyOMA2 {pyoma} identifies every mode anew, where the node follows those of a baseline. Through \
`run`, the windows come from a file, so several share a commit; the broker gets at most 95 a \
second.

`run` is ready {ready_s:.2f} s after it starts, and `status` takes {status_s:.2f} s. A plain \
install takes {install_mb:.0f} MB, of which swaywatch is {own_mb:.1f} MB.

| command, with its start | CPU | peak memory |
| --- | --- | --- |
{growth}
"""

GROWN = {
    "base": f"`replay` of {GROWTH_MINUTES} minutes, with no model",
    "channels": "Ten times the channels",
    "rate": "Ten times the rate",
    "length": "Ten times the length",
    "damaged": "That length, with a model and damage",
    "assess": f"`assess` of {GROWTH_MINUTES} minutes",
    "assess_long": "Ten times the length",
}

Row = tuple[str, str, str, str, str, bool]


def render(figures: dict[str, float], grown: dict[str, Usage]) -> str:
    lines = (
        _line(*row, target if met else f"**{target}: missed**")
        for *row, target, met in rows(figures)
    )
    growth = (
        _line(title, _time(grown[name].cpu_s), f"{grown[name].peak_mb:.0f} MB")
        for name, title in GROWN.items()
    )
    return PAGE.format(
        machine=_machine(),
        load=os.getloadavg()[1],
        rows="\n".join(lines),
        growth="\n".join(growth),
        pyoma=PYOMA_VERSION,
        **figures,
    )


def rows(figures: dict[str, float]) -> Iterator[Row]:
    def faster(title: str, ours: str, peer: str, theirs: str, wanted: int) -> Row:
        ratio = figures[theirs] / figures[ours]
        beside = f"{peer}: {_time(figures[theirs])}"
        result = f"{ratio:,.{int(ratio < 100)}f}× less"
        return title, _time(figures[ours]), beside, result, f"{wanted}×", ratio >= wanted

    window = "One window, samples to message"
    yield faster(window, "node_s", "pyOMA2's automatic SSI", "pyoma_s", 100)
    yield faster("The same", "node_s", "the frame study's pipeline", "paper_s", 3)
    for title, ours, fft, most in (
        ("The same", "node_s", "fft_s", 20),
        ("Through `run`, with the store and MQTT", "run_window_s", "run_fft_s", 12),
    ):
        ratio, beside = figures[ours] / figures[fft], f"one FFT of it: {_time(figures[fft])}"
        yield title, _time(figures[ours]), beside, f"{ratio:.1f}×", f"{most}×", ratio <= most
    yield faster("The forest, on one row", "forest_s", "scikit-learn", "sklearn_s", 50)

    ours, theirs = figures["error"], figures["pyoma_error"]
    yield (
        "First frequency from one window, RMS error",
        f"{ours:.2%}",
        f"pyOMA2: {theirs:.2%}",
        f"{ours / theirs:.2f}×",
        "1×",
        ours <= theirs and figures["missed"] <= figures["pyoma_missed"],
    )
    for title, mb, limit in (
        ("Peak memory of `run`, over TLS", figures["calm_mb"], 90),
        ("With a damaging earthquake", figures["shaken_mb"], 90),
    ):
        beside = f"pyOMA2: {figures['pyoma_mb']:.0f} MB"
        result = f"{figures['pyoma_mb'] / mb:.1f}× less"
        yield title, f"{mb:.1f} MB", beside, result, f"{limit} MB", mb <= limit
    for title, name in (
        ("A dataset's record", "wavelet_record_s"),
        ("With the study's features", "paper42_record_s"),
    ):
        yield faster(title, name, "OpenSees", "opensees_s", 500)
    size = figures["message_bytes"]
    yield "The largest routine `state`", f"{size:,.0f} bytes", "", "", "under 1,500", size < 1500


def _line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _time(seconds: float) -> str:
    unit, scale = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= u[1])
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(names)} cores of an {names[0]}, " if names else ""
    return cores + platform.machine()
