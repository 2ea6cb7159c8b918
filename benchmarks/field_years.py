"""The frequency detector in the wider world: false alarms, time in `watch`, and catches.

    python -m benchmarks.field_years                       # two years of simulated readings each
    python -m benchmarks.field_years --signals --days 12   # the same buildings, as full signals
    python -m benchmarks.field_years --series FILE.csv     # following measured frequencies

Simulated readings are a building's true frequencies with the errors that the tracker makes on full
signals. Every other building has a thermometer, every third is too still to hear at night, and
none has a model.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy.stats import chi2

from swaywatch.diagnosis.frequency.change import ChangeDetector
from swaywatch.diagnosis.frequency.environment import MINUTE, MODES, WINDOWS, Environment
from swaywatch.diagnosis.frequency.memory import ChangeMemory, Shaking, ShiftHistory
from swaywatch.diagnosis.frequency.reference import ModeTrack, ReferenceModes, View
from swaywatch.diagnosis.monitor import Monitor, Settings
from swaywatch.signals import GRAVITY_M_S2
from swaywatch_sim.building import StructuralLoss, load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.events import Damaged
from swaywatch_sim.series import read_series
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from swaywatch_sim.truth import true_conditions

DAY, NEVER = 1440, 10**6
BUILDINGS = (("g5", 50), ("g5", 50), ("school", 80), ("tower", 50))
NOISE_UG = 25
# Measured on full signals: a reading's scatter over the least possible, sqrt(damping / 2π cycles),
# the bias that the excitation's colour leaves for hours, and the peak that is heard half the time.
SCATTER, BIAS, HALF_HEARD = 1.55, 0.002, 6.0
# A sudden drop of the frequencies, and the minutes that it is followed for.
DROPS = {"5%": (0.05, 120), "4%": (0.04, 360), "2%": (0.02, 120)}


class Readings:
    """The change detector alone, on simulated readings."""

    def __init__(self, stream: Stream, minutes: int) -> None:
        self.rng = rng = np.random.default_rng([stream.seed, 98])
        true = true_conditions(stream, minutes, every=15 if stream.series else 30)
        count = 1 if stream.series and stream.series.ratios.shape[1] == 1 else 6
        hz, damping = true.frequencies_hz[:, :count], true.damping[:, :count]
        floor = (NOISE_UG * 1e-6 * GRAVITY_M_S2) ** 2
        peak = true.modal_m_s2[:, :count] ** 2 / (np.pi * damping * hz) / floor
        usual = np.percentile(peak[:DAY], 75, axis=0)
        kept = usual > 2 * HALF_HEARD
        hz, damping, peak = hz[:, kept], damping[:, kept], peak[:, kept]
        scatter = SCATTER * np.sqrt(damping / (2 * np.pi * hz * 60) * (1 + HALF_HEARD / peak))
        knots = np.arange(0, minutes + 180, 180)
        bias = [np.interp(range(minutes), knots, rng.normal(0, BIAS, len(knots))) for _ in hz.T]
        errors = 0.92 * scatter * rng.standard_t(7, hz.shape) + np.transpose(bias)
        self.shifts = np.log(hz / hz[:DAY].mean(axis=0)) + errors
        self.shifts[rng.random(hz.shape) > 0.97 / (1 + (HALF_HEARD / peak) ** 2)] = np.nan
        self.heard = (peak.max(axis=1) > 2 * HALF_HEARD) & np.isfinite(self.shifts).any(axis=1)
        self.heard &= true.running
        self.rms = np.sqrt(true.roof_m_s2**2 / 2 + floor * 20) * rng.lognormal(0, 0.1, minutes)
        self.air_c = true.air_c if stream.climate and stream.climate.field.temperature else None
        # The modes alternate between the two directions, as nearly as matters here.
        order = sorted(range(hz.shape[1]), key=lambda i: i % 2)
        self.shifts = self.shifts[:, order]
        tracks = [ModeTrack(i % 2, hz[0, i], np.log(usual[kept][i])) for i in order]
        self.reference = ReferenceModes((View(("x",), "x"), View(("y",), "y")), tuple(tracks))
        self.weather, self.minute, self.fresh, self.measured = Environment(), 0, DAY, 0
        self.learn()

    def learn(self) -> None:
        rows = np.array([row for row in self._rows(DAY, np.zeros(DAY)) if row is not None])
        origin = np.nanmean(rows, axis=0)
        origin[[MINUTE, WINDOWS]] = self.minute, len(rows)
        frozen = self.weather.frost_minute > self.minute - DAY
        history = ShiftHistory.begin(origin)
        history.minutes = rows[-30:]
        history.scatter = np.nan_to_num(np.nanstd(np.diff(rows[:, MODES], axis=0), axis=0) / 2**0.5)
        memory = ChangeMemory(origin, history, frozen)
        self.detector = ChangeDetector(self.reference, memory, self.weather)

    def _rows(self, minutes: int, drops: np.ndarray) -> Iterator[np.ndarray | None]:
        for drop in drops[: min(minutes, len(self.shifts) - self.minute)].tolist():
            now, self.minute = self.minute, self.minute + 1
            self.weather.update(None if self.air_c is None else self.air_c[now], now)
            shifts = self.shifts[now] - drop if drop else self.shifts[now]
            yield self.weather.row(now, self.rms[now], shifts) if self.heard[now] else None

    def run(self, minutes: int, drops: np.ndarray | None = None) -> Iterator[str]:
        memory = self.detector.memory
        for row in self._rows(minutes, np.zeros(minutes) if drops is None else drops):
            if row is None:
                yield "unknown"
                continue
            verdict = self.detector.update(row)
            self.fresh = 0 if self.minute - self.measured > 10 else self.fresh + 1
            self.measured = self.minute
            doubt = memory.rise or memory.softening or memory.doubt_minute > self.minute
            watch = verdict.suspected is not None or doubt or self.fresh < 9
            if loss := verdict.loss:
                yield f"alarm: {loss.pace}, {loss.size:.1%}, modes {loss.tracks}"
            else:
                yield "watch" if watch else "normal"

    def fork(self) -> "Readings":
        twin = copy.copy(self)
        twin.weather, twin.detector = copy.deepcopy((self.weather, self.detector))
        return twin

    def dropped(self, size: float, minutes: int) -> Iterator[str]:
        return self.fork().run(minutes, np.full(minutes, -np.log1p(-size)))

    def softened(self, recovers: bool) -> Iterator[str]:
        """Shaking of 0.03 to 0.3 g on the ground and three times that on the roof."""
        twin, rng, since = self.fork(), self.rng, np.arange(14 * DAY)
        ground_g, days = 0.03 * 10 ** rng.random(), rng.uniform(1, 7)
        size = rng.uniform(0.01, 0.05) * (ground_g / 0.1) ** 0.5 if recovers else 0.05
        by_log = np.maximum(1 - np.log1p(since / 10) / np.log1p(days * DAY / 10), 0)
        left = by_log if rng.random() < 0.5 else np.exp(-3 * since / (days * DAY))
        twin.detector.memory.shake(Shaking.of(twin.minute - 0.5, 0.0, 3 * ground_g * GRAVITY_M_S2))
        for minute, state in enumerate(twin.run(len(since), size * left**recovers)):
            yield state
            if state == "normal" and minute > DAY:
                return


class Signals:
    """The whole diagnosis, on full signals. Learning is counted too, as it can raise an alarm."""

    def __init__(self, stream: Stream, _: int) -> None:
        self.stream = stream
        self.learn()

    @property
    def minute(self) -> int:
        return self.stream.minute

    def learn(self) -> None:
        self.monitor = Monitor(Settings(DAY, classifier=None), None)

    def run(self, minutes: int) -> Iterator[str]:
        for _ in range(minutes):
            motion = self.stream.advance()
            if motion is None:
                continue
            said = self.monitor.assess(self.stream.sense(motion, NOISE_UG))
            state = f"alarm: {said.reason.text}" if said.state == "alarm" else said.state
            yield f"watch: {said.reason.code}" if state == "watch" else state

    def dropped(self, size: float, minutes: int) -> Iterator[str]:
        twin, loss = copy.copy(self), StructuralLoss("all", 1 - (1 - size) ** 2)
        twin.stream = self.stream.fork(Damaged(at_minute=self.minute, losses=(loss,)))
        twin.monitor = copy.deepcopy(self.monitor)
        return twin.run(minutes)


def to_alarm(minutes: Iterator[str]) -> int:
    return next((n for n, state in enumerate(minutes, 1) if state.startswith("alarm")), NEVER)


def follow(
    seed: int, days: int, trials: int, quakes: int, signals: bool, series: Path | None
) -> tuple[Counter[str], dict[str, list[int]]]:
    """One building's minutes by state, and by trial the minutes to the alarm."""
    name, rate_hz = BUILDINGS[seed // 2 % len(BUILDINGS)]
    roof_mg = (0.1, 1.0) if seed % 3 else (0.005, 0.7)
    field = Field(roof_mg=roof_mg, temperature=seed % 2 == 1, exposure="drawn")
    structure = Structure(load_building(name), seed=seed)
    stream = Stream(structure, field, seed, rate_hz, series=read_series(series) if series else None)
    node = (Signals if signals else Readings)(stream, (days + 16) * DAY)
    states: Counter[str] = Counter()
    waits: defaultdict[str, list[int]] = defaultdict(list)
    ends = np.sort(np.random.default_rng(seed).integers(DAY, (days + 1) * DAY, trials))
    for trial, end in enumerate([*ends.tolist(), (days + 1) * DAY]):
        state = ""
        while node.minute < end:
            for state in node.run(min(end - node.minute, DAY)):
                states[state.partition(": ")[0] if "alarm" in state else state] += 1
                if state.startswith("alarm"):
                    click.echo(f"seed {seed}, day {node.minute / DAY:.2f}: {state}", err=True)
                    node.learn()
                    break
        if trial == trials or state != "normal":
            continue
        for title, (size, minutes) in DROPS.items():
            if title != "2%" or field.temperature:
                site = "always heard" if seed % 3 else "still at night"
                waits[f"{title} drop, {site}"].append(to_alarm(node.dropped(size, minutes)))
        if trial < quakes and isinstance(node, Readings):
            waits["softening that recovers"].append(to_alarm(node.softened(True)))
            if trial == 0:
                waits["5% softening that stays"].append(to_alarm(node.softened(False)))
    return states, waits


@click.command()
@click.option("--buildings", default=8, show_default=True)
@click.option("--days", default=730, show_default=True)
@click.option("--trials", default=12, show_default=True, help="Of each drop, for each building.")
@click.option("--quakes", default=0, show_default=True, help="Of those trials, with shaking too.")
@click.option("--signals", is_flag=True)
@click.option("--series", type=click.Path(path_type=Path))
@click.option("--seed", default=800_000, show_default=True, help="Tune below 100,000.")
@click.option("--jobs", type=int)
def main(buildings: int, seed: int, jobs: int | None, **options: Any) -> None:
    """Prints the sum so far after each building."""
    states: Counter[str] = Counter()
    waits: defaultdict[str, list[int]] = defaultdict(list)
    with ProcessPoolExecutor(jobs) as pool:
        results = pool.map(partial(follow, **options), range(seed, seed + buildings))
        for done, (more_states, more_waits) in enumerate(results, 1):
            states += more_states
            for title, minutes in more_waits.items():
                waits[title] += minutes
            click.echo(f"\n{done} buildings")
            report(states, waits)


def report(states: Counter[str], waits: dict[str, list[int]]) -> None:
    months, alarms = states.total() / DAY / 30, states["alarm"]
    bound = chi2.ppf(0.95, 2 * alarms + 2) / 2 / months
    click.echo(f"{alarms} false alarms in {months * 30:.0f} days; under {bound:.3f} a month at 95%")
    click.echo(", ".join(f"{n / states.total():.2%} {state}" for state, n in states.most_common()))
    watch = sum(n for state, n in states.items() if state.startswith("watch"))
    click.echo(f"watch is {watch / max(watch + states['normal'], 1):.2%} of the minutes judged")
    for title, minutes in sorted(waits.items()):
        caught = np.array([wait for wait in minutes if wait < NEVER])
        usual = np.percentile(caught, [50, 90]).round() if len(caught) else "-"
        click.echo(
            f"{title}: {len(caught)}/{len(minutes)} alarm, {sum(caught <= 6)} within 6 minutes; "
            f"half and nine in ten within {usual} minutes"
        )


if __name__ == "__main__":
    main()
