"""The recorder on yielding buildings under recorded near-field motions: what it tells, and when.

Each record is also assessed whole and offline, to show what the trigger and haste cost.

The buildings have two or more storeys, and none collapses. Sensors have two axes, with noise, tilt
and clipping. Delays run from the end of the ground's significant duration, at 95% of its Arias
intensity. "Harmless" is under two thirds of the drift of slight damage. An alarm follows the grade.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from swaywatch.config.building import BuildingConfig
from swaywatch.earthquake.event import SeismicEvent
from swaywatch.earthquake.recorder.events import EventRecorder
from swaywatch.earthquake.recorder.summary import assess_whole
from swaywatch.protocol.earthquake import urgency
from swaywatch.signals import Channel
from swaywatch_sim import seismic
from testkit.shaking import T0, blocks

LEAD_S = 45.0
SEED = 100_000
LAYOUTS = {"roof": (-1,), "ground and roof": (0, -1), "ground, floor 1 and roof": (0, 1, -1)}


def alarms(event: SeismicEvent) -> bool:
    return event.assessment is not None and urgency(event.assessment) == "alarm"


def play(response: seismic.SeismicResponse, levels: tuple[int, ...], seed: int) -> dict[str, float]:
    made = response.building
    floors = sorted({level % (made.storeys + 1) for level in levels})
    mountings = [seismic.Mounting(floor, axis) for floor in floors for axis in ("x", "y")]
    channels = tuple(
        Channel(f"{m.axis}{m.level}", floor=m.level, direction=m.axis) for m in mountings
    )
    instruments = replace(seismic.draw_instruments(seed), lead_s=LEAD_S, tail_s=40, skew_s=0.0)
    samples = seismic.measure(response, mountings, instruments, seed)
    building = BuildingConfig(tuple(made.heights_m.tolist()), type=made.type, code=made.code)
    arrivals = blocks(samples, channels, 2.0, instruments.rate_hz)
    recorder = EventRecorder([channels], building)
    told = [(b.end_s - T0 - LEAD_S, one) for b in arrivals for one in recorder.feed(b)]
    ends = [(at_s, one) for at_s, one in told if one.phase == "end"]
    # The shaking ends with 95% of the ground's Arias intensity.
    energy = np.cumsum((response.acceleration[:, 0, :2] ** 2).sum(axis=1))
    calm_s = np.searchsorted(energy, 0.95 * energy[-1]) / response.rate_hz
    offline = assess_whole(arrivals, building)[0]
    return {
        "share": response.worst_drift / made.damage_drifts[0],
        "moderate": response.worst_drift >= made.damage_drifts[1],
        "extensive": response.worst_drift >= made.damage_drifts[2],
        "ends": len(ends),
        "delay_s": ends[0][0] - calm_s if ends else np.nan,
        "alarm": any(alarms(one) for _, one in told),
        "offline": alarms(offline),
        "early": any(one.phase == "update" for _, one in told),
        "hasty": any(alarms(one) for _, one in told)
        and not any(alarms(one) for _, one in ends[-1:]),
    }


def responses(count: int) -> Iterator[tuple[int, seismic.SeismicResponse]]:
    for seed in range(SEED, SEED + count):
        try:
            first = seismic.run_case(seed, "near-field")[0]
        except seismic.NotConverged:
            continue
        if first.building.storeys > 1 and not first.collapsed:
            yield seed, first


def row(name: str, found: list[dict[str, float]]) -> str:
    column = {key: np.array([one[key] for one in found]) for key in found[0]}
    damaged, harmless = column["share"] >= 1, column["share"] < 2 / 3

    def among(key: str, cases: np.ndarray) -> str:
        return f"{np.count_nonzero(column[key][cases])} of {cases.sum()}"

    delays_s = column["delay_s"][np.isfinite(column["delay_s"])]
    cells = [
        name,
        among("ends", damaged),
        f"{np.median(delays_s):.0f} s, {np.mean(delays_s <= 30):.0%}",
        f"{np.mean(column['ends'] > 1):.0%}",
        among("early", column["extensive"]),
        among("early", harmless),
        f"{among('alarm', column['moderate'])} ({column['offline'][column['moderate']].sum()})",
        f"{among('alarm', harmless)} ({column['offline'][harmless].sum()})",
        str(column["hasty"].sum()),
    ]
    return "| " + " | ".join(cells) + " |"


if __name__ == "__main__":
    results: dict[str, list[dict[str, float]]] = {name: [] for name in LAYOUTS}
    for seed, response in responses(int(sys.argv[1]) if len(sys.argv) > 1 else 300):
        for name, levels in LAYOUTS.items():
            results[name].append(play(response, levels, seed))
    print(
        "| sensors | damaged, and recorded | first `end`: median delay, within 30 s | revised "
        "| extensive or worse, alerted early | harmless, alerted early | moderate or worse, "
        "alarmed (offline) | harmless, alarmed (offline) | alarms that the last `end` would not "
        "raise |\n|" + " --- |" * 9
    )
    print(*(row(name, found) for name, found in results.items()), sep="\n")
