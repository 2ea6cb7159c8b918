"""The reports: one page each, with its pictures inside it, so that it needs no network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jinja2
from matplotlib.figure import Figure

from swaywatch.figures import embedded
from swaywatch.modal.comparison import SurveyComparison
from swaywatch.modal.mode import mac
from swaywatch.modal.pairing import shared_channels
from swaywatch.modal.report import plots, tables
from swaywatch.modal.report.building import plan_of
from swaywatch.modal.survey import Survey
from swaywatch.release import VERSION

WIDTH = 7.0
MOST_DRAWN = 20
MOST_DIAGRAMS = 6


def _on_axes(draw: Callable[..., None], inches: tuple[float, float], *arguments: Any) -> str:
    def on_figure(figure: Figure) -> None:
        draw(figure.add_subplot(), *arguments)

    return embedded(on_figure, inches)


def survey_page(survey: Survey) -> str:
    plan, drawn = plan_of(survey), survey.modes[:MOST_DRAWN]
    shaped = len(survey.sensors) > 1
    moving = [one for one in survey.setups if one.spectra]
    return _rendered(
        "survey.html",
        survey=survey,
        placed=plan is not None,
        kinds=[
            " with ".join(dict.fromkeys(map(plan.kind, mode.shapes.T))) if plan else ""
            for mode in survey.modes
        ],
        spectra=moving and _on_axes(plots.spectra, (WIDTH, 3.2), survey),
        intervals=drawn and _on_axes(plots.intervals, (WIDTH, 2.6), survey),
        diagrams=[
            (one.name, _on_axes(plots.stabilisation, (WIDTH, 3.0), survey, one))
            for one in moving[:MOST_DIAGRAMS]
        ],
        shapes=[
            [
                (
                    embedded(partial(plots.shape, survey, one), (3.7, 2.7)),
                    plan.kind(one) if plan else "",
                )
                for one in mode.shapes.T
            ]
            for mode in drawn
            if shaped
        ],
        macs=[[mac(one.shapes, other.shapes) for other in drawn] for one in drawn if shaped],
    )


def comparison_page(comparison: SurveyComparison) -> str:
    before, after = comparison.surveys
    pictures = {"spectra": _on_axes(plots.spectra, (WIDTH, 3.2), before, after)}
    if any(one.change is not None for one in comparison.changes):
        pictures["changes"] = _on_axes(plots.changes, (WIDTH, 2.8), comparison)
    if plots.judged_pairs(comparison):
        if max(map(len, comparison.parts_hz)) > 1:
            pictures["variation"] = embedded(partial(plots.variation, comparison), (WIDTH, 2.4))
        if len(shared_channels(before, after)[0]) > 1:
            pictures["shapes"] = embedded(partial(plots.both_shapes, comparison), (WIDTH, 2.6))
    return _rendered(
        "comparison.html",
        comparison=comparison,
        surveys=zip(plots.SIDES, comparison.surveys, strict=True),
        pictures=pictures,
    )


def _rendered(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(template).render(tables=tables, version=VERSION, **values)
