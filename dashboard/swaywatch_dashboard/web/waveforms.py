"""The charts of one earthquake: waveforms, spectrum, drift profile and frequency over time.

The node's own code works the record through again, once. The grade and the worst drift are always
the node's, from its message.
"""

import logging
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from swaywatch import atomic
from swaywatch.config.building import BuildingConfig
from swaywatch.protocol.earthquake import GRADES, Intensity, StoreyDrift
from swaywatch.protocol.fields import Drift
from swaywatch.protocol.messages import EventMessage
from swaywatch.saved_events import (
    LONGEST_S,
    SAMPLES_PER_PERIOD,
    STRONG_SHARE,
    EventFile,
    Outcome,
    Trace,
    damage_drifts,
    end_of,
    ground_motions,
    load_drift_model,
    response_spectrum,
    within,
)
from swaywatch_dashboard.web.charts import AxisScale, Line, LineChart, Readout, polyline
from swaywatch_dashboard.web.elevation import MAX_STOREYS
from swaywatch_dashboard.wording import floor_name, number, plain

log = logging.getLogger("swaywatch.dashboard")

MAX_DRAWN_BYTES = 32 << 20
MAX_CHANNELS, MAX_RATE_HZ = 256, 2000
MOST_TRACES = 24
COLUMNS = 300
LEAD_S = 5.0
PERIODS_S = np.geomspace(0.05, 5, 61)
PERIOD_TICKS_S = (0.05, 0.1, 0.2, 0.5, 1, 2, 5)
MOST_SPECTRA = 2
KINDS = ("line", "line second")

_working = threading.Lock()  # a record takes memory
_model = lru_cache(maxsize=1)(load_drift_model)


@dataclass(frozen=True, slots=True)
class RecordCharts:
    """`traces` and `frequency` share the time axis of `times`. `missing` says why not."""

    missing: str | None = None
    traces: tuple[LineChart, ...] = ()
    more_traces: int = 0
    times: Readout = ()
    frequency: LineChart | None = None
    spectrum: LineChart | None = None
    periods: Readout = ()
    profile: LineChart | None = None
    storeys: tuple[StoreyDrift, ...] = ()
    drifts: tuple[Drift, ...] = ()
    building: BuildingConfig | None = None


def record_charts(path: Path | None, message: EventMessage | None) -> RecordCharts:
    """What the message alone gives is drawn even while the record is on its way."""
    charts = RecordCharts("waiting")
    if path:
        with suppress(FileNotFoundError):
            stamps = atomic.stamp(path), atomic.stamp(path.with_suffix(".json"))
            charts = _drawn(path, path.stat().st_size, stamps)
    if message and message.shaking and not charts.spectrum:
        charts = replace(charts, spectrum=_reported_spectrum(message.shaking))
    drifts = (message.drifts or ()) if message else charts.drifts
    worst = message.assessment.drift if message and message.assessment else None
    return replace(charts, profile=_profile(drifts, charts.storeys, worst, charts.building))


@lru_cache(maxsize=64)
def _drawn(path: Path, size: int, _stamps: object) -> RecordCharts:
    if size > MAX_DRAWN_BYTES:
        return RecordCharts("large")
    try:
        with _working:
            return _charts(EventFile(path))
    except Exception as error:  # whatever a node sent, its alarm must still show
        log.warning("%s cannot be drawn: %r", path, error)
        return RecordCharts("unreadable")


def _charts(file: EventFile) -> RecordCharts:
    start_s = file.saved.start_s
    samples = within(file.samples(), start_s - LONGEST_S, start_s + 2 * LONGEST_S)
    if len(samples) > MAX_CHANNELS or any(one.rate_hz > MAX_RATE_HZ for one in samples.values()):
        return RecordCharts("large")
    _, outcome = end_of(file.saved, samples, _model)
    if outcome is None or not outcome.record.traces:
        return RecordCharts("unreadable")
    record = outcome.record
    first_s = max(min(one.times_s[0] for one in record.traces) - record.start_s, -LEAD_S)
    axis = AxisScale.between(first_s, max(record.end_s - record.start_s, first_s + 1))
    edges_s = np.linspace(axis.low, axis.high, COLUMNS + 1)
    middles_s = (edges_s[1:] + edges_s[:-1]) / 2
    traces = sorted(
        record.traces, key=lambda t: (t.channel.direction or "", -(t.channel.floor or 0))
    )
    peak = max(float(np.abs(one.values).max()) for one in traces)
    is_placed = any(one.channel.floor for one in traces)  # or its storeys are only assumed
    return RecordCharts(
        traces=tuple(
            _waveform(one, axis, record.start_s + edges_s, peak) for one in traces[:MOST_TRACES]
        ),
        more_traces=len(traces[MOST_TRACES:]),
        times=[(axis.x(time_s), f"{number(time_s, 1)} s") for time_s in middles_s],
        frequency=_frequency(outcome, axis, middles_s),
        spectrum=_spectrum(outcome),
        periods=[(_period_x(period_s), f"{period_s:.2f} s") for period_s in PERIODS_S],
        storeys=outcome.estimate.profile if outcome.estimate and is_placed else (),
        drifts=outcome.drifts,
        building=file.saved.building,
    )


def _waveform(trace: Trace, axis: AxisScale, edges_s: np.ndarray, peak: float) -> LineChart:
    """Each column's two extremes, in their order, so that no peak is lost. All share one scale."""
    scale = AxisScale(-max(peak, 1e-3), max(peak, 1e-3), 1)
    bounds = np.searchsorted(trace.times_s, edges_s)
    points: list[tuple[float, float] | None] = []
    readings = []
    for column, values in enumerate(np.split(trace.values, bounds)[1:-1]):
        pair = values[sorted((values.argmin(), values.argmax()))].tolist() if len(values) else []
        readings.append(number(max(pair, key=abs, default=None)))
        for half, value in enumerate(pair):
            points.append((round(100 * (column + half / 2 + 0.25) / COLUMNS, 2), scale.y(value)))
        # A slow sensor leaves columns empty too, and that is no gap.
        after = trace.times_s[max(bounds[column] - 1, 0) :][:2]
        if not pair and (len(after) < 2 or after[1] - after[0] > 3 / trace.rate_hz):
            points.append(None)
    channel, largest = trace.channel, number(float(np.abs(trace.values).max()))
    place = [floor_name(channel.floor)] * (channel.floor is not None) + [channel.direction or ""]
    return LineChart(
        ", ".join(filter(None, (plain(channel.name, 30), *place))),
        axis.x_ticks("s"),
        [(50, "0")],
        [Line("line", polyline(points))],
        readings,
        "m/s²",
        note=f"peak {'at least ' * trace.clipped}{largest} m/s²",
    )


def _frequency(outcome: Outcome, axis: AxisScale, times_s: np.ndarray) -> LineChart | None:
    """The apparent first frequency, which falls while the building yields."""
    tracks: dict[str, list[float | None]] = {}
    for sway in outcome.demands.sways[: len(KINDS)]:
        if ridge := sway.ridge:
            own_s = ridge.times_s - outcome.record.start_s
            # Until the building sways, the ridge follows the ground.
            swaying = np.maximum.accumulate(ridge.amplitude) >= STRONG_SHARE
            own_hz = np.where(swaying, ridge.frequency_hz, np.nan)
            values = np.interp(times_s, own_s, own_hz, np.nan, np.nan).tolist()
            tracks[sway.direction or ""] = [value if value > 0 else None for value in values]
    known = [value for values in tracks.values() for value in values if value]
    if not known:
        return None
    scale = AxisScale.around(known, least_span=0.3 * max(known))
    lines = _lines([axis.x(time_s) for time_s in times_s], scale, tracks)
    title = "First frequency, Hz"
    return LineChart(title, axis.x_ticks("s"), scale.ticks, lines, _readings(tracks), "Hz")


def _lines(xs: list[float], scale: AxisScale, series: dict[str, list[float | None]]) -> list[Line]:
    lines = []
    for kind, (name, values) in zip(KINDS, series.items(), strict=False):
        points = ((x, scale.y(y)) if y else None for x, y in zip(xs, values, strict=True))
        lines.append(Line(kind, polyline(points), name))
    return lines


def _readings(series: dict[str, list[float | None]]) -> list[str]:
    return [
        ", ".join(
            f"{name} {number(value)}".strip() for name, value in zip(series, row, strict=True)
        )
        for row in zip(*series.values(), strict=True)
    ]


def _period_x(period_s: float) -> float:
    return round(
        float(100 * np.log(period_s / PERIODS_S[0]) / np.log(PERIODS_S[-1] / PERIODS_S[0])), 2
    )


def _spectrum(outcome: Outcome) -> LineChart | None:
    """The ground's or, with no sensor there, the highest floor's."""
    ground = ground_motions(outcome.record)
    traces = [one for one in outcome.record.traces if one.channel.direction != "z"]
    traces.sort(key=lambda one: -(one.channel.floor or 0))
    motions = ground or [(one.channel.name, one.values, one.rate_hz) for one in traces]
    motions = sorted(motions[:4], key=lambda one: -np.nanmax(np.abs(one[1])))[:MOST_SPECTRA]
    spectra: dict[str, list[float | None]] = {}
    for name, values, rate_hz in motions:
        resolved = PERIODS_S[SAMPLES_PER_PERIOD / rate_hz <= PERIODS_S]
        if len(resolved):
            peaks = response_spectrum(np.nan_to_num(values), rate_hz, resolved).tolist()
            spectra[plain(name, 12)] = [None] * (len(PERIODS_S) - len(peaks)) + peaks
    chart = _spectrum_chart(PERIODS_S.tolist(), spectra, "the ground" if ground else "the floor")
    own_hz = [hz for one in outcome.demands.sways if one.ridge and (hz := one.ridge.strong_hz)]
    flags = [(x, "building") for hz in own_hz[:1] if 0 <= (x := _period_x(1 / hz)) <= 100]
    return chart and replace(chart, readings=_readings(spectra), flags=flags)


def _reported_spectrum(shaking: Intensity) -> LineChart | None:
    points = [
        one for one in shaking.spectrum[:100] if PERIODS_S[0] <= one.period_s <= PERIODS_S[-1]
    ]
    points.sort(key=lambda one: one.period_s)
    values: list[float | None] = [one.acceleration_m_s2 for one in points]
    return _spectrum_chart([one.period_s for one in points], {"": values}, "the ground")


def _spectrum_chart(
    periods_s: list[float], spectra: dict[str, list[float | None]], of: str
) -> LineChart | None:
    known = [value for values in spectra.values() for value in values if value]
    if not known:
        return None
    scale = AxisScale.around([0, *known], least_span=0)
    lines = _lines(list(map(_period_x, periods_s)), scale, spectra)
    ticks = [(_period_x(period_s), f"{period_s:g}") for period_s in PERIOD_TICKS_S]
    ticks[-1] = ticks[-1][0], f"{ticks[-1][1]} s"
    return LineChart(f"Response spectrum of {of}, m/s²", ticks, scale.ticks, lines, unit="m/s²")


def _profile(
    drifts: tuple[Drift, ...],
    storeys: tuple[StoreyDrift, ...],
    worst: StoreyDrift | None,
    building: BuildingConfig | None,
) -> LineChart | None:
    """Measured spans, and each storey's estimate, in the direction of the worst."""
    spans = [one for one in drifts if -1 <= one.from_floor < one.to_floor <= MAX_STOREYS]
    estimates = {one.storey or 0: one for one in (*storeys, worst) if one}
    storeys = tuple(one for storey, one in estimates.items() if 0 < storey <= MAX_STOREYS)
    if not (spans or storeys):
        return None
    direction = (storeys[0] if storeys else max(spans, key=lambda one: abs(one.ratio))).direction
    spans = [one for one in spans if one.direction == direction or direction is None]
    ratios = [*(abs(one.ratio) for one in spans), *(one.high for one in storeys)]
    axis = AxisScale.around([0, 100 * max(ratios)], least_span=0)
    top = max([*(one.to_floor for one in spans), *(one.storey or 0 for one in storeys)])
    top = max(top, (building and building.storey_count) or 0)
    floors = AxisScale(min([0, *(one.from_floor for one in spans)]), top, 1)

    def segment(ratios: tuple[float, float], levels: tuple[float, float]) -> str:
        ends = zip(ratios, levels, strict=True)
        return polyline((axis.x(100 * abs(ratio)), floors.y(level)) for ratio, level in ends)

    middles = [((one.storey or 0) - 0.5,) * 2 for one in storeys]
    pairs = list(zip(storeys, middles, strict=True))
    lines = [
        Line("interval", "".join(segment((s.low, s.high), y) for s, y in pairs), "90% interval"),
        Line("dots", "".join(segment((s.ratio, s.ratio), y) for s, y in pairs), "estimate"),
        Line(
            "measured",
            "".join(segment((s.ratio, s.ratio), (s.from_floor, s.to_floor)) for s in spans),
            "measured",
        ),
    ]
    limits = zip(damage_drifts(building), GRADES[1:], strict=True) if building else ()
    return LineChart(
        f"Drift by floor{f', along {direction}' if direction else ''}",
        axis.x_ticks("%"),
        [(floors.y(floor), str(floor or "G")) for floor in range(0, top + 1, 1 + top // 9)],
        [line for line in lines if line.path],
        flags=[(axis.x(100 * ratio), grade) for ratio, grade in limits if 100 * ratio <= axis.high],
    )
