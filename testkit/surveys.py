"""Ambient vibration surveys of made-up buildings. They share no code with the product.

A building is a stack of rigid floors, each free to sway both ways and to twist, on storeys whose
stiffness is off centre. It is driven by gusts on every floor, by the ground, and by machines.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

import swaywatch

HALF_WIDTH_M = 10.0
# On each measured floor: two sensors along x, at opposite walls, and one along y.
SENSORS = (("xa", "x", (0.0, -8.0)), ("xb", "x", (0.0, 8.0)), ("y", "y", (6.0, 0.0)))
RATES_HZ = (12.5, 20.0, 25.0, 40.0, 50.0, 80.0, 100.0, 128.0, 200.0)


@dataclass(frozen=True)
class MadeSurvey:
    """`shapes` is channels by modes. Each set-up maps its channels' names to their samples."""

    frequencies_hz: np.ndarray
    dampings: np.ndarray
    shapes: np.ndarray
    channels: list[dict[str, object]]
    setups: list[dict[str, np.ndarray]]
    rate_hz: float
    machines_hz: list[float]


def _building(rng: np.random.Generator, storeys: int, close: bool) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies over the lowest, and the shapes: floors by (x, y, twist) by modes."""
    along_y = rng.uniform(1.01, 1.04) if close else rng.uniform(1.08, 1.4)
    ratios = np.array([1.0, along_y, along_y * rng.uniform(1.1, 1.5)]) ** 2
    stiffness = np.zeros((storeys + 1, 3, storeys + 1, 3))
    offset = rng.normal(0, 0.06, 2)
    for n in range(storeys):
        arms = np.eye(3)
        arms[:2, 2] = offset + rng.normal(0, 0.02, 2)
        storey = arms.T @ np.diag(ratios * rng.lognormal(0, 0.03, 3)) @ arms
        storey *= rng.lognormal(0, 0.1) * (1 - 0.4 * n / storeys)
        stiffness[n : n + 2, :, n : n + 2] += np.einsum("ab,ij->aibj", [[1, -1], [-1, 1]], storey)
    values, shapes = linalg.eigh(stiffness[1:, :, 1:].reshape(3 * storeys, -1))
    return np.sqrt(values / values[0]), shapes.reshape(storeys, 3, -1)


def _machine(rng: np.random.Generator, hertz: float, times: np.ndarray) -> np.ndarray:
    """A force whose speed wanders by up to 0.3%, and which may stop."""
    knots = np.arange(0, times[-1] + 60, 60)
    speed = 1 + rng.uniform(0, 0.003) * np.interp(times, knots, rng.uniform(-1, 1, len(knots)))
    running = times < times[-1] * rng.choice([1.0, 1.0, rng.uniform(0.3, 0.9)])
    return np.asarray(running * np.sin(2 * np.pi * hertz * np.cumsum(speed) * times[1]))


def made_survey(seed: int, *, roving: bool | None = None, minutes: float = 0) -> MadeSurvey:
    """Half have close sways, half are roving, and three in four have machines."""
    rng = np.random.default_rng(seed)
    storeys, close = int(rng.integers(4, 13)), rng.random() < 0.5
    roving = rng.random() < 0.5 if roving is None else roving
    ratios, floors = _building(rng, storeys, close)
    count = int(rng.choice([6, 9]))
    true_hz, floors = ratios[:count] * rng.uniform(10, 20) / storeys, floors[:, :, :count]
    dampings = rng.uniform(0.008, 0.025) * rng.uniform(0.7, 1.5, count)
    rate_hz = next(one for one in RATES_HZ if 0.36 * one > true_hz[-1])
    seconds = 60 * (minutes or rng.choice([5, 10, 15, 20]))

    lower = rng.permutation(storeys - 1)[: rng.integers(2, 5) if roving else rng.integers(1, 3)]
    visits = [[storeys - 1, one] for one in lower] if roving else [[storeys - 1, *lower]]
    channels: list[dict[str, object]] = []
    rows = {}
    for floor in (storeys - 1, *lower):
        for label, direction, (x, y) in SENSORS:
            name = f"{label}{floor + 1}"
            lever = [1, 0, -y / HALF_WIDTH_M] if direction == "x" else [0, 1, x / HALF_WIDTH_M]
            rows[name] = floor, lever @ floors[floor]
            place = {"floor": int(floor + 1), "direction": direction, "position_m": [x, y]}
            channels.append({"name": name, **place})

    machines = [
        (
            rng.uniform(0.7 * true_hz[0], 1.1 * true_hz[-1]),
            rng.normal(size=3),
            rng.integers(storeys),
        )
        for _ in range(rng.integers(4))
    ]
    corner_hz, slope = true_hz[0] * rng.uniform(0.5, 3), rng.uniform(0, 1)
    noise = 10 ** rng.uniform(-1.5, -0.5)  # over the first mode's peak, as amplitude spectra
    shifts = rng.normal(0, 0.002, len(visits))  # the day warms, and people come and go
    setups = []
    for visit, shift in zip(visits, shifts - shifts.mean(), strict=True):
        size = fft.next_fast_len(int((seconds + 120) * rate_hz), real=True)
        hertz, times = fft.rfftfreq(size, 1 / rate_hz), np.arange(size) / rate_hz
        colour = (1 + (hertz[:, None] / corner_hz) ** 2) ** (-slope / 2)
        forces = rng.normal(size=(size, count)) * rng.lognormal(0, 0.3, count)
        forces += 0.5 * rng.normal(size=(size, 2)) @ floors[:, :2].sum(axis=0)
        forces *= np.exp(np.interp(times, times[::1000], rng.normal(0, 0.2, len(times[::1000]))))[
            :, None
        ]
        for machine_hz, push, floor in machines:
            for harmonic in (one for one in (1, 2) if one * machine_hz < 0.45 * rate_hz):
                force = _machine(rng, harmonic * machine_hz, times) / harmonic
                forces += np.outer(force, push @ floors[floor])
        r = hertz[:, None] / (true_hz * (1 + shift))
        gain = colour * r**2 / (1 - r**2 + 2j * dampings * r)
        modal = fft.irfft(fft.rfft(forces, axis=0) * gain, size, axis=0)[: int(seconds * rate_hz)]
        modal *= rng.lognormal(0, 0.4)
        floor_noise = noise * np.abs(gain[:, 0]).max() * np.abs(floors[-1, :, 0]).max()
        setups.append(
            {
                name: 1e-4 * (modal @ shape + floor_noise * rng.normal(size=len(modal)))
                for name, (floor, shape) in rows.items()
                if floor in visit
            }
        )
    shapes = np.array([shape for _, shape in rows.values()])
    return MadeSurvey(
        true_hz, dampings, shapes, channels, setups, rate_hz, [one[0] for one in machines]
    )


def recordings(made: MadeSurvey) -> list[swaywatch.Recording]:
    """One for each set-up, with its channels' names and places."""
    return [
        swaywatch.read(
            np.column_stack(list(setup.values())),
            rate_hz=made.rate_hz,
            channels=[one for one in made.channels if one["name"] in setup],
        )
        for setup in made.setups
    ]


def matches(made: MadeSurvey, found_hz: np.ndarray, shapes: np.ndarray, near: float) -> np.ndarray:
    """True by found modes: whether they agree. Coinciding modes may be mixed in a found shape."""
    rows = []
    for true_hz in made.frequencies_hz:
        span = linalg.orth(made.shapes[:, abs(made.frequencies_hz / true_hz - 1) < near])
        mac = (abs(span.T @ shapes) ** 2).sum(axis=0) / (abs(shapes) ** 2).sum(axis=0)
        rows.append((abs(found_hz / true_hz - 1) < near) & (mac > 0.8))
    return np.array(rows)
