"""Pictures of surveys."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from swaywatch.figures import FigurePath, drawing, plain
from swaywatch.modal import subspace
from swaywatch.modal.comparison import SurveyComparison
from swaywatch.modal.pairing import shared_channels
from swaywatch.modal.report.building import (
    SENSOR_COLOUR,
    SHAPE_COLOUR,
    draw_building,
    draw_profile,
    plan_of,
)
from swaywatch.modal.setup import Setup
from swaywatch.modal.survey import Survey

COLOURS = (SHAPE_COLOUR, SENSOR_COLOUR)
SIDES = ("before", "after")
MOST_SHAPES = 9
SHAPES_IN_A_ROW = 4
POINTS = 900


def survey_figure(survey: Survey, path: FigurePath) -> Figure:
    shown = survey.modes[:MOST_SHAPES]
    rows = -(-len(shown) // 3)
    with drawing((10, 4 + 2.6 * rows), path) as figure:
        grid = figure.add_gridspec(1 + rows, 3, height_ratios=[1.6] + [1] * rows)
        spectra(axes := figure.add_subfigure(grid[0, :]).add_subplot(), survey)
        axes.set_title(
            plain(survey.name) + ("" if shown else ": no modes found"), wrap=True, pad=16
        )
        for number, mode in enumerate(shown):
            shape(
                survey, mode.shape, part := figure.add_subfigure(grid[1 + number // 3, number % 3])
            )
            part.suptitle(f"{mode.frequency_hz:.3f} Hz, {mode.damping:.1%} damping", size=10)
    return figure


def comparison_figure(comparison: SurveyComparison, path: FigurePath) -> Figure:
    with drawing((10, 7), path) as figure:
        upper, lower = figure.subplots(2)
        figure.suptitle(fill(f"{comparison.verdict}: {comparison.reason}", 110), size=10)
        spectra(upper, *comparison.surveys)
        changes(lower, comparison)
    return figure


def _shown_hz(*surveys: Survey) -> np.ndarray:
    """The band, without the octaves far under the first mode."""
    first_hz = min((one.modes[0].frequency_hz for one in surveys if one.modes), default=0)
    low_hz = max(min(one.band_hz[0] for one in surveys), first_hz / 2.5)
    return np.geomspace(low_hz, max(1.1 * low_hz, *(one.band_hz[1] for one in surveys)), POINTS)


def _decibels(setups: Sequence[Setup], hertz: np.ndarray) -> np.ndarray:
    """Up to three singular values, as the mean over the set-ups: frequencies by values."""
    found = []
    for own in (one.spectra for one in setups if one.spectra):
        # A few values are enough to see a peak's form through the scatter.
        a_cell = np.interp(hertz, own.frequency_hz, np.gradient(own.x))
        values = np.interp(hertz, own.frequency_hz, own.counts)
        reach = np.maximum(a_cell * np.clip(4 / values, 0.7, 3), 0.002)[:, None]
        weights = np.exp(-np.minimum(((own.x - np.log(hertz)[:, None]) / reach) ** 2, 300))
        powers = np.linalg.eigvalsh(own.means(weights))[:, ::-1][:, :3]
        levels = 10 * np.log10(np.maximum(powers, 1e-6 * powers[:, :1] + 1e-30))
        levels[(hertz < own.frequency_hz[0]) | (hertz > own.frequency_hz[-1])] = np.nan
        found.append(levels)
    count = min((one.shape[1] for one in found), default=0)
    return np.mean([one[:, :count] for one in found], axis=0) if found else np.empty((POINTS, 0))


def _frequency_axis(axes: Axes, hertz: np.ndarray) -> None:
    axes.set(xscale="log", xlim=hertz[[0, -1]], xlabel="frequency (Hz)")
    wide = hertz[-1] > 30 * hertz[0]
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if wide else (1, 1.5, 2, 3, 4, 5, 7)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _mark_modes(axes: Axes, survey: Survey, hertz: np.ndarray) -> None:
    """A line at each mode, under its number. The numbers of close modes stand side by side."""
    last = 0.0
    for number, mode in enumerate(survey.modes, 1):
        axes.axvline(mode.frequency_hz, color="0.45", linewidth=0.7, linestyle=":", zorder=0)
        at = np.log(mode.frequency_hz / hertz[0]) / np.log(hertz[-1] / hertz[0])
        last = max(at, last + 0.012 * (1 + (number > 9)) + 0.004)
        axes.text(
            last, 1.01, str(number), transform=axes.transAxes, ha="center", va="bottom", size=9
        )


def spectra(axes: Axes, *surveys: Survey) -> None:
    """One survey's singular values, or the largest of each of two."""
    hertz = _shown_hz(*surveys)
    levels = [_decibels(one.setups, hertz) for one in surveys]
    if len(surveys) > 1:
        for survey, level, colour, side in zip(surveys, levels, COLOURS, SIDES, strict=True):
            axes.plot(
                hertz,
                level[:, :1].T[0] if level.size else hertz * np.nan,
                color=colour,
                linewidth=0.9,
                label=side,
            )
            for mode in survey.modes:
                axes.axvline(mode.frequency_hz, color=colour, linewidth=0.7, linestyle=":")
        axes.legend(frameon=False)
    elif levels[0].size:
        for line, colour in zip(levels[0].T, (SHAPE_COLOUR, "#6f9cc4", "#c3d3e2"), strict=False):
            axes.plot(hertz, line, color=colour, linewidth=0.9)
        _mark_modes(axes, surveys[0], hertz)
        if tones_hz := surveys[0].tones_hz:
            tops = np.interp(tones_hz, hertz, levels[0][:, 0]) + 3
            axes.plot(tones_hz, tops, "v", color=SENSOR_COLOUR, markersize=4)
    # An anti-alias filter's cliff would take half of the picture.
    if drawn := [
        one[:, : 3 if len(surveys) == 1 else 1].ravel() for one in levels if np.isfinite(one).any()
    ]:
        axes.set_ylim(bottom=np.nanquantile(np.concatenate(drawn), 0.05) - 5)
    axes.set_ylabel("power (dB)")
    _frequency_axis(axes, hertz)


def stabilisation(axes: Axes, survey: Survey, setup: Setup) -> None:
    assert setup.spectra is not None
    hertz, poles = _shown_hz(survey), subspace.stabilisation(setup.spectra)
    stable, level = poles[:, 2] > 0, _decibels([setup], hertz)[:, 0]
    if np.isfinite(level).any():
        level = np.maximum(level - np.nanquantile(level, 0.05), 0)
        height = poles[:, 1].max(initial=1) / max(np.nanmax(level), 1)
        axes.fill_between(
            hertz, level * height, color="#e4ecf4", linewidth=0, zorder=-1, label="spectrum"
        )
    axes.plot(*poles[~stable, :2].T, ".", color="0.65", markersize=2.5, label="other pole")
    axes.plot(*poles[stable, :2].T, "o", color=SHAPE_COLOUR, markersize=2.8, label="stable pole")
    _mark_modes(axes, survey, hertz)
    _frequency_axis(axes, hertz)
    axes.set(ylabel="model order in each band", ylim=(0, None))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, frameon=False)


def intervals(axes: Axes, survey: Survey) -> None:
    for number, mode in enumerate(survey.modes, 1):
        hertz, percent = mode.frequency_hz, 100 * mode.damping
        axes.plot(mode.frequency_interval_hz, (percent, percent), color=SHAPE_COLOUR, linewidth=1)
        axes.plot(
            (hertz, hertz), 100 * np.array(mode.damping_interval), color=SHAPE_COLOUR, linewidth=1
        )
        axes.plot(hertz, percent, "o", color=SHAPE_COLOUR, markersize=4)
        axes.annotate(str(number), (hertz, percent), (4, 2), textcoords="offset points", size=9)
    _frequency_axis(
        axes, np.array([survey.modes[0].frequency_hz / 1.3, 1.3 * survey.modes[-1].frequency_hz])
    )
    axes.set(
        ylabel="damping (%)",
        ylim=(0, min(1.12 * axes.get_ylim()[1], 300 * max(one.damping for one in survey.modes))),
    )
    axes.grid(color="0.92")


def shape(survey: Survey, values: np.ndarray, figure: Figure | SubFigure) -> None:
    if (plan := plan_of(survey)) is None:
        _bars(figure.add_subplot(), survey.channels, [values])
    elif (plan.axes == 2).all():
        draw_building(figure.add_subplot(), plan, values)
    else:
        left, right = figure.subplots(1, 2, width_ratios=(2, 1))
        draw_building(left, plan, values)
        draw_profile(right, plan, values)


def changes(axes: Axes, comparison: SurveyComparison) -> None:
    paired = [one for one in comparison.changes if one.change is not None]
    weather = comparison.weather
    if weather.possible != weather.usual:
        axes.axhspan(*(100 * np.array(weather.possible)), color="0.95", label="possible weather")
    axes.axhspan(*(100 * np.array(weather.usual)), color="0.87", label="usual weather")
    axes.axhline(0, color="0.5", linewidth=0.8)
    for judged, colour, label in ((True, "black", "judged"), (False, "0.6", "not judged")):
        points = [
            (n, one.change, 2 * one.error) for n, one in enumerate(paired) if one.judged == judged
        ]
        if points:
            places, values, reach = np.array(points).T
            axes.errorbar(
                places, 100 * values, 100 * reach, fmt="o", color=colour, capsize=4, label=label
            )
    axes.set_xticks(
        range(len(paired)),
        [f"{one.before_hz:.3g} Hz" for one in paired],
        rotation=90 * (len(paired) > 7),
    )
    axes.set(ylabel="change in frequency (%)", xlim=(-0.5, max(len(paired), 1) - 0.5))
    axes.use_sticky_edges = False
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def variation(comparison: SurveyComparison, figure: Figure) -> None:
    pairs = judged_pairs(comparison)
    for axes, pair in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        for side, index in enumerate(pair):
            parts_hz = comparison.parts_hz[side][:, index]
            whole_hz = comparison.surveys[side].modes[index].frequency_hz
            axes.plot(
                side + np.linspace(-0.35, 0.35, len(parts_hz)), parts_hz, ".", color=COLOURS[side]
            )
            axes.hlines(whole_hz, side - 0.4, side + 0.4, color=COLOURS[side])
        axes.set_xticks((0, 1), SIDES)
    figure.axes[0].set_ylabel("frequency (Hz)")


def both_shapes(comparison: SurveyComparison, figure: Figure) -> None:
    before, after = comparison.surveys
    rows, columns = shared_channels(before, after)
    pairs = judged_pairs(comparison)
    for axes, (old, new) in zip(
        figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True
    ):
        first, others = before.modes[old].shape[rows], after.modes[new].shapes[columns]
        second = others @ np.linalg.lstsq(others, first)[0]
        second *= np.linalg.norm(first) / max(float(np.linalg.norm(second)), 1e-12)
        _bars(axes, tuple(before.channels[row] for row in rows), [first, second])
        axes.set_title(f"{before.modes[old].frequency_hz:.3g} Hz", size=10)
    figure.legend(SIDES, loc="outside right upper", frameon=False)


def judged_pairs(comparison: SurveyComparison) -> list[tuple[int, int]]:
    return [
        (pair.before, pair.after)
        for pair, change in zip(comparison.pairs, comparison.changes, strict=True)
        if change.judged and pair.before is not None and pair.after is not None
    ][:SHAPES_IN_A_ROW]


def _bars(axes: Axes, channels: tuple[str, ...], shapes: list[np.ndarray]) -> None:
    places, width = np.arange(len(channels)), 0.8 / len(shapes)
    for side, values in enumerate(shapes):
        axes.bar(places + width * (side + 0.5) - 0.4, values, width, color=COLOURS[side])
    step = -(-len(channels) // 12)
    labels = [plain(name[-14:]) for name in channels[::step]]
    axes.set_xticks(places[::step], labels, rotation=90, size=8)
    axes.set(ylim=(-1.15, 1.15), yticks=(-1, 0, 1))
