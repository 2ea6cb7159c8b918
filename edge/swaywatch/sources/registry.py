"""Turns the entries under `sources:` into sources."""

from collections.abc import Sequence
from typing import Any

from swaywatch.config import Config, source_type, yamlfile
from swaywatch.errors import InputError
from swaywatch.plugins import Registry
from swaywatch.sources.base import Context, Source

SOURCES = Registry(
    "swaywatch.sources",
    {
        "file": "swaywatch.io.source:FileSource",
        "adxl355": "swaywatch.sources.adxl355:Adxl355Source",
        "iio": "swaywatch.sources.iio:IioSource",
        "audio": "swaywatch.sources.audio:AudioSource",
        "shake": "swaywatch.sources.shake:ShakeSource",
        "seedlink": "swaywatch.sources.seedlink:SeedLinkSource",
        "mqtt": "swaywatch.sources.mqtt:MqttSource",
        "onewire": "swaywatch.sources.onewire:OneWireSource",
    },
)


def open_sources(config: Config) -> list[Source]:
    """Every source of a node. Options are checked now; no device is touched until it is read."""
    sources = [open_source(entry, config.context(n)) for n, entry in enumerate(config.sources)]
    check_names(sources, config)
    _check_times(sources, config)
    return sources


def open_source(entry: dict[str, Any], context: Context) -> Source:
    kind = SOURCES.load(source_type(entry))
    if kind is None:
        choices = ", ".join(SOURCES.names())
        if entry.get("type") is None:
            raise InputError(f"{context.place}: `type` is missing. Add one of: {choices}.")
        raise InputError(
            f"{yamlfile.where(context.place, entry, 'type')}: there is no source called "
            f"{str(entry['type'])[:80]!r}. Use one of: {choices}."
        )
    options = {key: value for key, value in entry.items() if key != "type"}
    source: Source = kind(options, context)
    return source


def check_names(sources: Sequence[Source], config: Config) -> None:
    """Refuse two channels of one name."""
    owners: dict[str, int] = {}
    for index, source in enumerate(sources):
        for channel in source.channels:
            if owners.setdefault(channel.name, index) != index:
                raise InputError(
                    f"{config.source_place(index)}: sources[{owners[channel.name]}] also has a "
                    f"channel named {channel.name!r}. Give each its own `name` under `channels`."
                )


def _check_times(sources: Sequence[Source], config: Config) -> None:
    if all(source.live for source in sources) or not any(source.live for source in sources):
        return
    for index, source in enumerate(sources):
        if source.live and any(channel.kind == "acceleration" for channel in source.channels):
            raise InputError(
                f"{config.source_place(index)}: a live accelerometer and a recording share no "
                "clock. Give each its own configuration."
            )
