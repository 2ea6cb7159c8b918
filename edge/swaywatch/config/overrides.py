"""Settings that were changed from the dashboard. A service cannot write node.yaml, so they are
kept in the state folder, and laid over it.

The later edit wins: an override holds only while node.yaml still says what it replaced.
"""

import json
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, structs

from swaywatch import atomic, versions
from swaywatch.config import yamlfile
from swaywatch.config.building import BuildingConfig
from swaywatch.errors import InputError

if TYPE_CHECKING:
    from swaywatch.config import Config

log = logging.getLogger(__name__)

FILE = "settings.json"
FORMAT = versions.Format("settings", 1, remedy="Delete it, and change the settings again.")


class Override(Struct, frozen=True):
    was: Any
    now: Any


class _StoredOverrides(Struct, frozen=True):
    version: int
    overrides: dict[str, Override]


def channels_key(config: "Config", index: int) -> str:
    """Sources are counted by their type, so that adding a thermometer moves no accelerometer."""
    *before, kind = (str(one.get("type")).strip().lower() for one in config.sources[: index + 1])
    return f"{kind}[{before.count(kind)}].channels"


def changeable(config: "Config") -> dict[str, Any]:
    """Each setting that can be overridden, as plain JSON."""
    values = {"building": msgspec.to_builtins(config.building), "model": config.model}
    for index, entry in enumerate(config.sources):
        values[channels_key(config, index)] = entry.get("channels")
    plain: dict[str, Any] = json.loads(json.dumps(values, default=str))
    return plain


def changed(config: "Config", values: dict[str, Any]) -> "Config":
    """With these values too. A model that is not built in is a file in the state folder."""
    written = config.as_written or config
    was, values = changeable(written), config.overridden | values
    fields: dict[str, Any] = {}
    if "building" in values:
        fields["building"] = yamlfile.convert(values["building"], BuildingConfig, "building")
    if "model" in values:
        name = values["model"]
        is_file = name and not name.startswith("builtin:")
        fields["model"] = str(config.state_dir / name) if is_file else name
        if is_file and not (config.state_dir / name).is_file():
            raise InputError(f"The model {name} is not in {config.state_dir}.")
    fields["sources"] = [
        entry | {"channels": values[key]} if (key := channels_key(written, n)) in values else entry
        for n, entry in enumerate(written.sources)
    ]
    now = changeable(structs.replace(written, **fields))
    kept = {key: value for key, value in values.items() if now[key] != was[key]}
    return structs.replace(written, **fields, as_written=written, overridden=kept)


def save(config: "Config") -> None:
    was = changeable(config.as_written or config)
    overrides = {key: Override(was[key], now) for key, now in config.overridden.items()}
    stored = msgspec.json.encode(_StoredOverrides(FORMAT.version, overrides))
    atomic.write(config.state_dir / FILE, msgspec.json.format(stored))


def applied(config: "Config") -> "Config":
    """A node must run whatever became of the file, so a fault in it is only reported."""
    path = config.state_dir / FILE
    try:
        # Someone who may not enter the state folder can still use node.yaml, as for `replay`.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            data = path.read_bytes()
            FORMAT.check(versions.stated(data, "version"), path)
            was = changeable(config)
            stored = versions.decode(data, _StoredOverrides, path, msgspec.json)
            for key, one in stored.overrides.items():
                if key in was and was[key] == one.was:
                    config = changed(config, {key: one.now})
    except (OSError, InputError) as error:
        problem = f"A setting from the dashboard is not in use. {error}"
        log.warning("%s", problem)
        return structs.replace(config, override_problem=problem)
    return config
