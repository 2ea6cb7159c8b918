"""A dozen simulated buildings and what happens to them. Their nodes are the real ones."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from swaywatch import config
from swaywatch.config import MqttConfig
from swaywatch.runtime import daemon
from swaywatch_dashboard.config import SiteConfig
from swaywatch_sim.building import load_building

BASELINE_MINUTES = 20
EARTHQUAKE_MINUTE = 45
AFTERSHOCK_MINUTE = 46.25
AFTERSHOCK_SHARE = 0.3
STORY_MINUTES = 47
# The town lies in the open sea, so that it is nobody's.
CENTRE = 40.0, 13.0
KM_A_DEGREE = 111.2, 85.2
# A windy, busy day at any hour, heard by sensors as noisy as an ADXL355.
CONDITIONS = {
    "roof_mg": [0.6, 1.0],
    "noise_ug": 25,
    "temperature": True,
    "day_of_year": 130,
    "rate_hz": 100,
}


@dataclass(frozen=True, slots=True)
class DemoSite:
    """`km` is north and east of the centre. `peak_g` is what the main shock reaches there."""

    name: str
    building: str
    use: str
    occupants: int
    km: tuple[float, float]
    seed: int
    peak_g: float
    events: tuple[dict[str, Any], ...] = ()
    loses_power: bool = False

    @property
    def site(self) -> str:
        return self.name.lower().replace(" ", "-")

    @property
    def label(self) -> SiteConfig:
        north, east = (round(CENTRE[i] + self.km[i] / KM_A_DEGREE[i], 5) for i in (0, 1))
        return SiteConfig(self.name, None, (), north, east, self.use, self.occupants)


WEAKENS = ({"type": "damage", "at_minute": 25, "scenario": "D5"},)
SENSOR_DIES = ({"type": "dead_sensor", "at_minute": 35, "channel": "X3"},)
DAMAGED = DemoSite("Harbour Flats", "g5", "housing", 120, (-1.3, -2.6), 11, 0.04, WEAKENS)
SHAKEN = DemoSite("Quarry Offices", "g5", "offices", 220, (1.2, 2.5), 14, 0.4)
TOWN = (
    SHAKEN,
    DemoSite("Mill School", "school", "school", 420, (0.5, 1.7), 15, 0.75),
    DemoSite("Kiln Court", "g5-tbeams", "housing", 90, (1.5, 1.0), 16, 0.38),
    DemoSite("Fire Station", "school", "fire station", 25, (-0.3, 2.7), 17, 0.3, loses_power=True),
    DemoSite("East Tower", "tower", "housing", 340, (-0.9, 1.4), 18, 0.27),
    DemoSite("General Hospital", "g5-infill", "hospital", 650, (0.7, -0.2), 19, 0.1),
    DemoSite("Town Hall", "g5", "offices", 150, (-0.2, 0.1), 12, 0.05),
    DemoSite("Library", "school", "assembly", 80, (-1.2, -0.4), 20, 0.08),
    DemoSite("Hill School", "school", "school", 310, (1.4, -1.6), 13, 0.05, SENSOR_DIES),
    DemoSite("Park Hotel", "tower", "hotel", 260, (-0.4, -1.6), 21, 0.04),
    DemoSite("West Care Home", "g5-infill", "care home", 70, (0.5, -2.7), 22, 0.04),
    DAMAGED,
)


@contextmanager
def running_nodes(
    buildings: Sequence[DemoSite],
    mqtt: MqttConfig,
    folder: Path,
    stop: threading.Event,
    command_key: str | None = None,
    **pace: Any,
) -> Iterator[list[Future[None]]]:
    """`pace` holds the options of the `sim` source that concern time."""
    with ThreadPoolExecutor(len(buildings)) as threads:
        try:
            yield [
                threads.submit(daemon.run, _configure(each, mqtt, folder, command_key, pace), stop)
                for each in buildings
            ]
        finally:
            stop.set()


def _configure(
    site: DemoSite, mqtt: MqttConfig, folder: Path, command_key: str | None, pace: dict[str, Any]
) -> config.Config:
    main = {"type": "earthquake", "at_minute": EARTHQUAKE_MINUTE, "peak_g": site.peak_g}
    weaker = {"at_minute": AFTERSHOCK_MINUTE, "peak_g": AFTERSHOCK_SHARE * site.peak_g}
    source = {"type": "sim", "building": site.building, "seed": site.seed, **CONDITIONS, **pace}
    source |= {
        "ground_sensors": True,
        "events": [*site.events, main, main | weaker | {"seconds": 8}],
    }
    if site.loses_power:
        source["minutes"] = EARTHQUAKE_MINUTE
    built = load_building(site.building)
    node = {
        "site": site.site,
        "node": "pi-1",
        "state_dir": site.site,
        "sources": [source],
        "building": {
            "type": built.type,
            "code": "moderate",
            "storey_heights_m": list(built.storey_heights_m),
        },
        "model": "builtin:g5" if site.building == "g5" else None,
        "baseline": {"minutes": BASELINE_MINUTES},
        "mqtt": {"url": mqtt.url, "protocol": mqtt.protocol},
        "command_key": command_key,
    }
    path = folder / f"{site.site}.yaml"
    path.write_bytes(msgspec.yaml.encode(node))  # a node's backup holds its file
    return config.from_raw(node, path)
