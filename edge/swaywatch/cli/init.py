import sys
from pathlib import Path
from typing import Any

import click

from swaywatch import config
from swaywatch.cli.options import building_options, name_option
from swaywatch.config import yamlfile
from swaywatch.config.building import BUILDING_TYPES, DESIGN_LEVELS, BuildingConfig
from swaywatch.errors import InputError

TEMPLATE = """\
# A swaywatch node. Relative paths start at this file. Try it with: swaywatch check
site: {site:<23} # one building
node: {node:<23} # this computer
state_dir: state              # the baseline, the alarm and the history

sources:
{source}
{building}
# model: building.swm         # from `swaywatch train`; without one, change detection alone

baseline:
  minutes: 1440               # learn for a whole day and night

mqtt:
  url: {url:<22} # mqtts://HOST:8883 for TLS
  # ca_file: ca.crt
  # username: {site}/{node}
  # password_file: mqtt-password
"""

SOURCES = {
    "adxl355": """\
  - type: adxl355             # or iio, audio, shake, mqtt, file, sim
    # channels:               # say where the sensor is; floor 0 is the ground
    #   - {{name: X{roof}, input: x, floor: {roof}, direction: x}}
    #   - {{name: Y{roof}, input: y, floor: {roof}, direction: y}}
  # - type: mqtt              # for earthquakes, add sensors on the ground and on floor 1,
  #   nodes: [ground, floor-1]  # each with a computer that runs `swaywatch forward`
""",
    "file": """\
  - type: file                # or adxl355, iio, audio, shake, mqtt, sim
    path: day-*.npy           # one file, or a pattern taken in name order
    rate_hz: 200              # only where the file does not say
    unit: m/s^2
    speed: 0                  # 1 is real time; 0 is as fast as possible
""",
    "sim": """\
  - type: sim                 # a simulated building; or adxl355, iio, audio, shake, mqtt, file
    building: g5
    speed: 1                  # 1 is real time; 0 is as fast as possible
""",
}

# Each key's example, and its comment.
BUILDING_KEYS = {
    "type": ("concrete-frame", "the structural system, or a Hazus label"),
    "code": ("moderate", f"the seismic design level: {', '.join(DESIGN_LEVELS)}"),
    "storeys": (3, "or list each in `storey_heights_m`"),
}
QUESTIONS = {
    "type": f"The structure ({', '.join(BUILDING_TYPES)})",
    "storeys": "Storeys above the ground",
    "code": f"Seismic design level ({', '.join(DESIGN_LEVELS)})",
}


@click.command("init")
@click.argument("place", metavar="[PATH]", required=False, type=click.Path())
@click.option("-c", "--config", "named", type=click.Path(), help="The same as PATH.")
@name_option("--site", default="my-building", help="The building's name.")
@name_option("--node", default="node-1", help="This computer's name.")
@click.option("--source", type=click.Choice(list(SOURCES)), default="adxl355", show_default=True)
@click.option("--broker", default="mqtt://127.0.0.1:1883", show_default=True, metavar="URL")
@building_options
def command(
    place: str | None,
    named: str | None,
    site: str,
    node: str,
    source: str,
    broker: str,
    building: dict[str, Any],
) -> None:
    """Write a short, commented configuration to PATH (node.yaml), and make its folder.

    At a terminal it asks what the building is, unless an option says.
    """
    given = place or named or "node.yaml"
    path = Path(given)
    if path.is_dir() or given.endswith("/"):
        path /= "node.yaml"
    if path.exists() or path.is_symlink():
        raise InputError(f"{path}: already exists. Edit it, or name another file.")
    try:
        mqtt = config.MqttConfig(broker)
    except ValueError as error:
        raise InputError(f"--broker: {error}.") from None
    if not building and _at_a_terminal():
        building = _asked()
    described = yamlfile.convert(building, BuildingConfig, "building")
    text = template(site, node, source, described, mqtt.url)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    click.echo(f"Wrote {path}. Edit it, then try it: swaywatch check -c {path}")


def template(site: str, node: str, source: str, building: BuildingConfig, url: str) -> str:
    site, node = (f'"{name}"' if name.lower() in ("null", "-") else name for name in (site, node))
    return TEMPLATE.format(
        site=site,
        node=node,
        source=SOURCES[source].format(roof=building.storeys or 3),
        building=_section(building),
        url=url,
    )


def _at_a_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _asked() -> dict[str, Any]:
    click.echo("These sharpen an earthquake's grade. Press Enter for what you do not know.")
    answers: dict[str, Any] = {}
    for key, question in QUESTIONS.items():
        while answer := click.prompt(question, default="", show_default=False).strip():
            try:
                yamlfile.convert({key: answer}, BuildingConfig, "building")
            except InputError as error:
                click.echo(error)
            else:
                answers[key] = answer
                break
    return answers


def _section(building: BuildingConfig) -> str:
    """What is not known stays as a comment, with an example."""
    known = any(getattr(building, key) for key in BUILDING_KEYS)
    lines = [("building:" if known else "# building:", "for an earthquake's damage grade")]
    for key, (example, comment) in BUILDING_KEYS.items():
        value = getattr(building, key)
        unknown = f"  # {key}: {example}" if known else f"#   {key}: {example}"
        lines.append((f"  {key}: {value}" if value else unknown, comment))
    return "".join(f"{setting:<29} # {comment}\n" for setting, comment in lines)
