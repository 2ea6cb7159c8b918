"""A stream as files, with the configuration of a node that reads them."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from swaywatch.errors import InputError
from swaywatch.protocol.earthquake import GRADES
from swaywatch.signals import WINDOW_S, Window
from swaywatch_sim.building import BuildingDescription
from swaywatch_sim.events import Damaged
from swaywatch_sim.source import AIR, Simulation, with_air
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure

FILE_MINUTES = 60
SHOWN_MODES = 9
DAY_MINUTES = 1440


def write(stream: Stream, simulation: Simulation, out: Path, suffix: str) -> Iterator[int]:
    """One file an hour, then node.yaml. Yields the count of minutes done."""
    minutes = simulation.minutes or 0
    if suffix == "npy" and (
        simulation.start or not all(stream.runs(m + 0.5) for m in range(minutes))
    ):
        raise InputError(
            "NPY files hold no times. For a start date or an outage, add --format csv."
        )
    out.mkdir(parents=True, exist_ok=True)
    names = [f"{channel.name} (m/s^2)" for channel in stream.channels]
    names += [f"{AIR.name} (degC)"] * simulation.temperature
    for hour, group in groupby(range(minutes), lambda minute: minute // FILE_MINUTES):
        windows = [window for _ in group if (window := stream.window())]
        path = out / f"hour-{hour:04d}.{suffix}"
        if suffix == "npy":
            np.save(path, np.vstack([with_air(window) for window in windows]))
        elif windows:
            _write_table(path, names, windows)
        yield stream.minute
    node = yaml.safe_dump(
        _node(stream, simulation, suffix), sort_keys=False, default_flow_style=None
    )
    (out / "node.yaml").write_text(f"# Simulated, with seed {stream.seed}.\n{node}")


def _write_table(path: Path, names: list[str], windows: list[Window]) -> None:
    row = "%sZ" + ",%.6g" * len(names) + "\n"
    with path.open("w") as file:
        file.write(",".join(["time", *names]) + "\n")
        for window in windows:
            seconds = window.end_s - WINDOW_S + np.arange(len(window.samples)) / window.rate_hz
            times = np.datetime_as_string(np.rint(seconds * 1e6).astype("datetime64[us]"))
            rows = zip(times.tolist(), with_air(window).tolist(), strict=True)
            file.writelines(row % (time, *values) for time, values in rows)


def _node(stream: Stream, simulation: Simulation, suffix: str) -> dict[str, Any]:
    building = stream.structure.building
    channels: list[dict[str, Any]] = [
        {
            "name": channel.name,
            "floor": channel.floor,
            "direction": channel.direction,
            "position_m": list(channel.at_m),
        }
        for channel in building.sensors
    ]
    channels += [{"name": AIR.name, "kind": AIR.kind}] * simulation.temperature
    source: dict[str, Any] = {"type": "file", "path": f"hour-*.{suffix}", "unit": "m/s^2"}
    if suffix == "npy":
        source["rate_hz"] = stream.rate_hz
        channels = [channel | {"input": column} for column, channel in enumerate(channels)]
    onsets = [e.at_minute for e in stream.events if isinstance(e, Damaged) and e.at_minute]
    onsets += [
        shock.event.at_minute for shock in stream.earthquakes.until(stream.minute) if shock.losses
    ]
    healthy = min([simulation.minutes or 0, *onsets])
    node = {
        "site": building.name,
        "node": "sim",
        "state_dir": "state",
        "sources": [source | {"channels": channels}],
        "building": {
            "type": building.type,
            "code": building.code,
            "storey_heights_m": list(building.storey_heights_m),
        },
        "baseline": {"minutes": min(max(int(healthy / 2), 1), DAY_MINUTES)},
    }
    is_benchmark = simulation.building.removeprefix("builtin:") == "g5"
    return node | ({"model": "builtin:g5"} if is_benchmark else {})


def true_damage(stream: Stream) -> Iterator[str]:
    """What each earthquake so far really did, to hold an assessment against."""
    for shock in stream.earthquakes.until(stream.minute):
        if (drift := shock.peak_drift) is not None:
            storey, axis = np.unravel_index(drift.argmax(), drift.shape)
            outcome = "collapse" if shock.collapsed else f"grade {GRADES[shock.grade]}"
            yield (
                f"The earthquake at minute {shock.event.at_minute:g}: a true drift of "
                f"{drift.max():.2%} in storey {storey + 1} ({'xy'[axis]}), {outcome}."
            )


def describe(building: BuildingDescription) -> Iterator[str]:
    """The building as drawn: its modes, and what each scenario does to the lowest."""
    structure = Structure(building)
    modes = structure.modes()
    tonnes = structure.floors()[:, 0].sum() / 1e3
    yield (
        f"{building.name}: {building.storeys} storeys, {len(structure.frame.storey)} members, "
        f"{tonnes:.0f} t, {len(building.sensors)} sensors"
    )
    yield "\nmode      Hz  period s   mass in x     y  turn"
    for index, frequency_hz in enumerate(modes.frequencies_hz[:SHOWN_MODES]):
        x, y, turn = modes.participation[index]
        shares = f"{x:11.0%} {y:5.0%} {turn:5.0%}"
        yield f"{index + 1:4} {frequency_hz:7.3f} {1 / frequency_hz:9.3f} {shares}"
    for name in building.scenarios or ["storey"]:
        yield f"\nChange of the lowest frequency in the scenario set {name}:"
        for label, losses in building.scenario_set(name).items():
            ratio = structure.modes(losses).frequencies_hz[0] / modes.frequencies_hz[0]
            yield f"  {label} {ratio - 1:+.2%}"
