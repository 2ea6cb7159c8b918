"""The report: one page with its pictures inside it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files

import jinja2
from matplotlib.figure import Figure

from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake import hazus, wording
from swaywatch.earthquake.assessment import Outcome
from swaywatch.earthquake.fragility import damage_drifts
from swaywatch.figures import embedded
from swaywatch.protocol import earthquake
from swaywatch.protocol.messages import EventMessage
from swaywatch.release import VERSION
from swaywatch.report import plots, tables
from swaywatch.signals import GRAVITY_M_S2


def page(
    name: str,
    building: BuildingConfig,
    events: Sequence[EventMessage],
    outcomes: Mapping[str, Outcome],
    dated: bool,
) -> str:
    """`events` has the gravest first. Those in `outcomes` are shown in full."""
    template = files(__package__).joinpath("assessment.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(
        percent=wording.percent,
        drift=wording.drift_percent,
        g=lambda m_s2: f"{m_s2 / GRAVITY_M_S2:.3g}",
    )
    return environment.from_string(template).render(
        name=name,
        building=building,
        events=events,
        outcomes=outcomes,
        pictures={key: _pictures(one, building) for key, one in outcomes.items()},
        when=partial(tables.when, dated=dated),
        thresholds=dict(zip(earthquake.GRADES[1:], damage_drifts(building), strict=True)),
        dispersion=hazus.STRUCTURAL_DISPERSION,
        rule=earthquake,
        tables=tables,
        version=VERSION,
    )


def _pictures(outcome: Outcome, building: BuildingConfig) -> dict[str, str]:
    def drawn(draw: Callable[[Figure, Outcome], None], inches: tuple[float, float]) -> str:
        return embedded(lambda figure: draw(figure, outcome), inches)

    found = {}
    if outcome.record.traces:
        found["accelerations"] = drawn(plots.accelerations, plots.waveform_inches(outcome))
        found["spectra"] = drawn(plots.spectra, (plots.WIDTH, 2.8))
    if rows := len(plots.drift_rows(outcome)):
        found["drifts"] = drawn(plots.drifts, plots.stacked_inches(rows))
    if rows := sum(bool(one.scalogram) for one in outcome.demands.sways):
        found["frequencies"] = drawn(plots.frequencies, (plots.WIDTH, 0.6 + 1.6 * rows))
    if outcome.estimate:
        inches = plots.WIDTH, min(2.0 + 0.15 * len(outcome.estimate.profile), 5)
        found["profile"] = drawn(partial(plots.profile, building=building), inches)
    return found
