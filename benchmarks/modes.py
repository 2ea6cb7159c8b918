"""`modes` and `compare` on synthetic structures, on noise, and on the simulated G+5 frame.

With pyOMA2 importable, its covariance SSI runs on the same windows of the frame.
"""

import importlib
import importlib.util
import logging
import os
import sys
from collections import Counter

import numpy as np
from scipy import signal

import swaywatch
from swaywatch_sim.building import load_building
from swaywatch_sim.conditions import Lab
from swaywatch_sim.stream import independent_windows
from swaywatch_sim.structure import Structure
from testkit.structures import ambient

FIRST_SEED = 100_000
RUNS = 10
WINDOWS = 40
# Frequencies, seconds, rate, channels, damping, and noise over each mode's RMS.
STRUCTURES = {
    "30 s, 4 channels": ([1.5, 4.6, 7.8], 30, 50, 4, 0.02, 0.3),
    "30 s, 1 channel": ([2.0, 6.0, 10.0], 30, 50, 1, 0.02, 0.3),
    "tall, 20 min": ([0.2, 0.26, 0.65], 1200, 5, 4, 0.01, 0.5),
    "stiff, 1 min": ([15.0, 38.0], 60, 100, 2, 0.03, 0.5),
    "two modes 3% apart, 10 min": ([2.0, 2.06, 6.0], 600, 25, 4, 0.02, 0.3),
    "noise 5 times the motion, 10 min": ([2.0, 6.0], 600, 25, 3, 0.02, 5.0),
}


def rms_percent(errors: list[float]) -> str:
    return f"{100 * np.sqrt(np.mean(np.square(errors))):.2f}%"


def structures() -> None:
    print("| structure | found | false | RMS error | damping / true |\n|" + " --- |" * 5)
    for name, (true_hz, seconds, rate_hz, channels, damping, noise) in STRUCTURES.items():
        errors, dampings, false = [], [], 0
        for seed in range(FIRST_SEED, FIRST_SEED + RUNS):
            samples = ambient(
                true_hz,
                seconds,
                rate_hz=rate_hz,
                channels=channels,
                damping=damping,
                noise=noise,
                seed=seed,
            )
            modes = list(swaywatch.modes(samples, rate_hz=rate_hz).modes)
            for hertz in true_hz:
                off = [abs(mode.frequency_hz / hertz - 1) for mode in modes]
                if off and min(off) < 0.05:
                    errors.append(min(off))
                    dampings.append(modes.pop(int(np.argmin(off))).damping / damping)
            false += len(modes)
        found = f"{len(errors)} of {RUNS * len(true_hz)}"
        print(f"| {name} | {found} | {false} | {rms_percent(errors)} | {np.median(dampings):.2f} |")


def noises() -> None:
    print("\n| no structure | records with a false mode |\n| --- | --- |")
    false: Counter[str] = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + RUNS):
        rng = np.random.default_rng(seed)
        white = rng.normal(size=(50 * rng.choice([30, 60, 200]), rng.choice([1, 3, 8])))
        hertz, times = rng.uniform(2, 12), np.arange(len(white))[:, None] / 50

        def filtered(band: float | tuple[float, float], samples: np.ndarray = white) -> np.ndarray:
            kind = "band" if isinstance(band, tuple) else "low"
            sections = signal.butter(4, band, kind, fs=50, output="sos")
            return np.asarray(signal.sosfilt(sections, samples, axis=0))

        for name, samples in {
            "white noise": white,
            "a random walk": white.cumsum(axis=0),
            "low-passed noise": filtered(hertz),
            "noise from 1 Hz to 4-14 Hz": filtered((1, hertz + 2)),
            "noise in a band of 0.6 octaves": filtered((hertz, 1.5 * hertz)) + 0.003 * white,
            "a tone in noise": white
            + 10 ** rng.uniform(-0.5, 2) * np.sin(2 * np.pi * hertz * times),
        }.items():
            false[name] += bool(swaywatch.modes(samples, rate_hz=50).modes)
    for name, count in false.items():
        print(f"| {name} | {count} of {RUNS} |")


def peer_frequency(samples: np.ndarray, true_hz: float) -> float:
    """20 block rows and orders up to 40. It is told which poles are the first mode's."""
    ssi = importlib.import_module("pyoma2.functions.ssi")
    columns = samples.T.astype(float)
    steps = ssi.SSI_fast(ssi.build_hank(columns, columns, 20, "cov")[0], 20, 40)[1][10:]
    poles = 200 * np.log(np.concatenate([np.linalg.eigvals(one) for one in steps]).astype(complex))
    hertz, damping = np.abs(poles) / (2 * np.pi), -poles.real / np.abs(poles)
    return float(
        np.median(hertz[(np.abs(hertz / true_hz - 1) < 0.05) & (damping > 0) & (damping < 0.15)])
    )


def frame() -> None:
    structure = Structure(load_building("g5"))
    true_hz = float(structure.modes().frequencies_hz[0])
    windows = list(independent_windows(structure, Lab(noise_percent=5), (), WINDOWS, FIRST_SEED))
    errors = [
        swaywatch.modes(one.samples, rate_hz=200).modes[0].frequency_hz / true_hz - 1
        for one in windows
    ]
    print(f"\nFirst frequency of the frame from one minute, RMS error: {rms_percent(errors)}")
    if importlib.util.find_spec("pyoma2"):
        os.environ["TQDM_DISABLE"] = "1"
        logging.disable(logging.INFO)
        errors = [peer_frequency(one.samples, true_hz) / true_hz - 1 for one in windows]
        print(f"pyOMA2 on the same windows: {rms_percent(errors)}")


def verdicts() -> None:
    print("\n| true change | changed | unknown | unchanged |\n|" + " --- |" * 4)
    counts: dict[float, Counter[str]] = {change: Counter() for change in (0, -0.02, -0.05, -0.4)}
    for seed in range(FIRST_SEED, FIRST_SEED + RUNS):
        first_hz = np.random.default_rng(seed).uniform(0.8, 3)
        surveys = []
        for number, change in enumerate((0, *counts)):
            true_hz = (1 + change) * first_hz * np.array([1, 1.25, 3.1])
            samples = ambient(true_hz.tolist(), 600, rate_hz=25, noise=0.5, seed=10 * seed + number)
            surveys.append(swaywatch.modes(samples, rate_hz=25))
        for count, after in zip(counts.values(), surveys[1:], strict=True):
            count[swaywatch.compare(surveys[0], after).verdict] += 1
    for change, count in counts.items():
        print(f"| {change:.0%} | {count['changed']} | {count['unknown']} | {count['unchanged']} |")


if __name__ == "__main__":
    for part in (structures, noises, frame, verdicts):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
