"""How often a sound channel is blamed, and how often a faulty one is named. All simulated.

A fault is missed unless the first window names it rightly, or one of the first three for skew.
"Moves by itself" is the channel played backwards, which shows only while its partners clearly hear
a mode. Skew of up to 10 ms is tolerated, and is meant to pass.

Run: python -m benchmarks.sensor_faults [--buildings N] [--seed S]
"""

import copy
from collections import Counter
from collections.abc import Iterator

import click
import numpy as np

from swaywatch.acquisition.quality import QualityControl
from swaywatch.protocol.fields import Fault
from swaywatch.signals import Window
from swaywatch_sim.building import StructuralLoss, load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.events import Damaged, Event, Fan, GainStep, SimulatedEarthquake
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from testkit.sensor_faults import SPOILERS, delayed

RATE_HZ = 50.0
NOISE_UG = (25.0, 2.0)
BUILDINGS = ("g5", "g5", "school", "tower")
LEARNING_WINDOWS = 12
FAULT_WINDOWS = 7
SKEWS_MS = (5, 10, 20, 30, 50, 100, 300)


def _window(stream: Stream) -> Window:
    window = stream.window()
    assert window is not None
    return window


def _faults(quality: QualityControl, window: Window, samples: np.ndarray) -> set[Fault]:
    """As the node does with one computer on each floor, which compares at every window."""
    found = quality.check_waveforms(samples.astype(np.float32), window.rate_hz, window.channels)
    floors = {c.name: c.floor or 0 for c in window.channels if c.name not in found}
    found |= quality.check_agreement(samples, window.rate_hz, window.channels, floors)
    return {Fault(name, fault) for name, fault in found.items()}


def _sound_cases(minute: int, name: str, rng: np.random.Generator) -> Iterator[tuple[str, Event]]:
    fan = Fan(at_minute=minute + 1.5, frequency_hz=rng.uniform(1, 15), level=rng.uniform(0.3, 5))
    yield "a fan starts", fan
    yield "a gain is doubled", GainStep(at_minute=minute, channel=name, gain=2.0)
    yield "a gain is halved", GainStep(at_minute=minute, channel=name, gain=0.5)
    yield "an earthquake", SimulatedEarthquake(at_minute=minute + rng.uniform(1, 2), peak_g=0.2)
    for label, loss in (
        ("storey 1 loses 60%", StructuralLoss("storey", 0.6, (1,))),
        ("storey 2 loses 60% in x", StructuralLoss("storey", 0.6, (2,), "x")),
        ("all of it loses 70%", StructuralLoss("all", 0.7)),
    ):
        yield label, Damaged(at_minute=minute, losses=(loss,))


def trial(seed: int, noise_ug: float, wrong: Counter[str], total: Counter[str]) -> None:
    rng = np.random.default_rng(seed)
    structure = Structure(load_building(BUILDINGS[seed % len(BUILDINGS)]), seed=seed)
    stream = Stream(structure, Field(noise_ug=noise_ug), seed=seed, rate_hz=RATE_HZ)
    stream.seek(int(rng.integers(1440)))
    quality = QualityControl()

    def count(label: str, failed: bool) -> None:
        wrong[label] += failed
        total[label] += 1

    for step in range(LEARNING_WINDOWS + 96):
        if step > LEARNING_WINDOWS and step % 4 == 0:
            stream.seek(stream.minute + 56)
        window = _window(stream)
        count("blamed: a healthy day and night", bool(_faults(quality, window, window.samples)))

    stream.seek(2 * 1440 + int(rng.integers(1440)))
    column = int(rng.integers(len(window.channels)))
    target = window.channels[column]
    for label, event in _sound_cases(stream.minute, target.name, rng):
        fork, judge = stream.fork(event), copy.copy(quality)
        for _ in range(FAULT_WINDOWS):
            window = _window(fork)
            count(f"blamed: {label}", bool(_faults(judge, window, window.samples)))

    windows = [_window(stream) for _ in range(3)]
    for label, (fault, spoil) in SPOILERS.items():
        samples = windows[0].samples.copy()
        samples[:, column] = spoil(samples[:, column], RATE_HZ, rng)
        found = _faults(copy.copy(quality), windows[0], samples)
        count(f"missed: {label}", (target.name, fault) not in {(f.channel, f.fault) for f in found})
        count("blamed: beside a faulty channel", any(f.channel != target.name for f in found))
    floor = [n for n, channel in enumerate(window.channels) if channel.floor == target.floor]
    for skew_ms in SKEWS_MS:
        judge, found = copy.copy(quality), set()
        for window in windows:
            samples = window.samples.copy()
            samples[:, floor] = delayed(samples[:, floor], RATE_HZ, skew_ms / 1000)
            found |= _faults(judge, window, samples)
        count(f"missed: one floor {skew_ms} ms late", all(f.fault != "skew" for f in found))


@click.command(help=__doc__)
@click.option("--buildings", default=40, show_default=True)
@click.option("--seed", "first_seed", default=3000, show_default=True)
def main(buildings: int, first_seed: int) -> None:
    cells: dict[str, list[str]] = {}
    for noise_ug in NOISE_UG:
        wrong, total = Counter[str](), Counter[str]()
        for seed in range(first_seed, first_seed + buildings):
            trial(seed, noise_ug, wrong, total)
        for label in total:
            cells.setdefault(label, []).append(f"{wrong[label]} / {total[label]}")
    print(f"| case | {' | '.join(f'{ug:g} µg/√Hz' for ug in NOISE_UG)} |")
    print("| --- " * (1 + len(NOISE_UG)) + "|")
    for label, row in sorted(cells.items(), key=lambda item: item[0][0]):
        print(f"| {label} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
