"""The delay of a start, and the error of peaks and drifts, in simulated earthquakes.

A three-storey shear building, with sensor noise of 29 µg/√Hz, in blocks of 0.1 s. Each figure is
the worst of five earthquakes and of all levels. The delay runs from the first sample over 0.1 m/s²
to the end of the block that gives the start; the sensor's and the network's delays add to it.
"""

import numpy as np

from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.recorder.events import EventRecorder
from swaywatch.earthquake.trigger.sta_lta import THRESHOLD_M_S2
from swaywatch.signals import Block, Channel
from testkit.structures import earthquake

RATE_HZ = 100
BLOCK_ROWS = 10
CHANNELS = tuple(Channel(f"X{floor}", floor=floor, direction="x") for floor in range(4))


def measure(first_hz: float, peak_m_s2: float, seed: int) -> tuple[float, float, float]:
    samples, metres = earthquake(peak_m_s2, first_hz=first_hz, rate_hz=RATE_HZ, seed=seed)
    recorder = EventRecorder([CHANNELS], BuildingConfig((3.0, 3.0, 3.0)), None)
    onset = int(np.argmax(np.abs(samples).max(axis=1) > THRESHOLD_M_S2))
    row = 0
    while not recorder.feed(Block(CHANNELS, row / RATE_HZ, RATE_HZ, samples[row:][:BLOCK_ROWS])):
        row += BLOCK_ROWS
        assert row < len(samples), "the earthquake was missed"
    row += BLOCK_ROWS
    rest = Block(CHANNELS, row / RATE_HZ, RATE_HZ, samples[row:])
    end = next(one for one in recorder.feed(rest) + recorder.close() if one.phase == "end")
    displacements = np.array([one.displacement_m for one in end.peaks]) / np.abs(metres).max(axis=0)
    drifts = np.array([one.ratio for one in end.drifts]) * 3 / np.abs(np.diff(metres)).max(axis=0)
    return (row - onset) / RATE_HZ, np.abs(displacements - 1).max(), np.abs(drifts - 1).max()


if __name__ == "__main__":
    print("| first mode | ground's peak | delay | displacement | drift |\n|" + " --- |" * 5)
    for first_hz in (0.25, 1.2, 8.0):
        for peak_m_s2 in (0.3, 3.0):
            worst = np.max([measure(first_hz, peak_m_s2, 1000 + n) for n in range(5)], axis=0)
            errors = f"{worst[0]:.2f} s | {worst[1]:.1%} | {worst[2]:.1%}"
            print(f"| {first_hz:g} Hz | {peak_m_s2:g} m/s² | {errors} |")
