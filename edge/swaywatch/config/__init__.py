"""A node's configuration file."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta, Struct, structs

from swaywatch.config import overrides, yamlfile
from swaywatch.config.building import BuildingConfig
from swaywatch.errors import InputError
from swaywatch.protocol.orders import PUBLIC_KEY
from swaywatch.protocol.topics import NAME, node_topic

T = TypeVar("T")

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_BASELINE_MINUTES = 1440
MIN_BASELINE_MINUTES = 1
MAX_BASELINE_MINUTES = 366 * 1440
MAX_SOURCES = 64

Classifier = Literal["both", "forest", "tflite"]


class MqttConfig(Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    protocol: Literal["5", "3.1.1"] = "5"
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: Annotated[str, Meta(max_length=256)] | None = None
    password_file: Path | None = None
    allow_cleartext_password: bool = False
    keepalive_s: Annotated[int, Meta(ge=1, le=3600)] = 30
    home_assistant: bool = False
    discovery_prefix: Annotated[str, Meta(pattern=r"^[\w/-]{1,64}\Z")] = "homeassistant"

    def __post_init__(self) -> None:
        _check_url(self.url)
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates need TLS. Start the `url` with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs its certificate. Add `cert_file`")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs a `username`. Add it")
        exposed = self.password_file and not self.tls and not is_loopback(self.host)
        if exposed and not self.allow_cleartext_password:
            raise ValueError(
                f"the password would travel unencrypted to {self.host}. Use mqtts://, or, on a "
                "network that you trust, set `allow_cleartext_password: true`"
            )

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or DEFAULT_PORTS[parts.scheme]

    def resolved(self, folder: Path) -> Self:
        """The same settings, with relative paths taken from `folder`."""
        files = {name: value for name, value in structs.asdict(self).items() if "_file" in name}
        return structs.replace(self, **{name: folder / p for name, p in files.items() if p})


def _check_url(url: str) -> None:
    # No message repeats the address, as it may hold a password.
    if "@" in url:
        raise ValueError("the `url` must not hold a login. Use `username` and `password_file`")
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        valid = (
            parts.scheme in DEFAULT_PORTS
            and re.fullmatch(rb"[\w.:%-]+", host)
            and parts.port != 0
            and parts.path in ("", "/")
            and not (parts.query or parts.fragment)
        )
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("the `url` must look like mqtt://HOST:1883, or mqtts://HOST:8883 for TLS")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class BaselineConfig(Struct, frozen=True, forbid_unknown_fields=True):
    minutes: Annotated[int, Meta(ge=MIN_BASELINE_MINUTES, le=MAX_BASELINE_MINUTES)] = (
        DEFAULT_BASELINE_MINUTES
    )


class StorageConfig(Struct, frozen=True, forbid_unknown_fields=True):
    outbox_messages: Annotated[int, Meta(ge=10, le=2_000_000)] = 100_000
    full_history_days: Annotated[int, Meta(ge=1, le=3660)] = 30


@dataclass(frozen=True, slots=True)
class Context:
    """Where a source's options were written.

    Relative paths are taken from `folder`, and `place` starts every error message.
    """

    folder: Path
    place: str
    site: str = ""
    node: str = ""
    mqtt: MqttConfig | None = None

    def convert(self, options: dict[str, Any], kind: type[T]) -> T:
        """Check `options` against the msgspec Struct `kind`. An `InputError` names the line."""
        return yamlfile.convert(options, kind, self.place)


class _Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    site: str
    node: str
    sources: Annotated[list[dict[str, Any]], Meta(max_length=MAX_SOURCES)]
    state_dir: Path = Path("state")
    building: BuildingConfig | None = None
    model: str | None = None
    classifier: Classifier = "both"
    baseline: BaselineConfig = BaselineConfig()
    mqtt: MqttConfig | None = None
    storage: StorageConfig = StorageConfig()
    command_key: str | None = None


class Config(_Settings, frozen=True, kw_only=True):
    """The checked settings, with absolute paths. Each source checks its own entry.

    With settings `overridden` from the dashboard, `as_written` is what the file alone says.
    """

    path: Path
    as_written: "Config | None" = None
    overridden: dict[str, Any] = {}
    override_problem: str | None = None

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    def source_place(self, index: int) -> str:
        return f"{self.path}: sources[{index}]"

    def context(self, index: int) -> Context:
        return Context(self.folder, self.source_place(index), self.site, self.node, self.mqtt)

    def unpaced(self) -> Self:
        """The same, with recordings and simulations read as fast as they can be."""
        sources = [
            entry | {"speed": 0} if "speed" in entry or source_type(entry) == "sim" else entry
            for entry in self.sources
        ]
        return structs.replace(self, sources=sources)

    def topic(self, leaf: str) -> str:
        return node_topic(self.site, self.node, leaf)


def source_type(entry: dict[str, Any]) -> str:
    return str(entry.get("type")).strip().lower()


def load(path: Path | str) -> Config:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file. Check the path, or write one: swaywatch init")
    return from_raw(yamlfile.read(path), Path(path))


def from_raw(raw: Any, path: Path) -> Config:
    """Check settings as if they had been read from `path`."""
    settings = yamlfile.convert(raw, _Settings, str(path))
    for name in ("site", "node"):
        if not NAME.fullmatch(getattr(settings, name)):
            raise InputError(
                f"{yamlfile.where(str(path), raw, name)}: it names an MQTT topic, so use only "
                "letters, digits, _ and -, up to 64 of them. For example: tower-a"
            )
    if not settings.sources:
        place = yamlfile.where(str(path), raw, "sources")
        raise InputError(f"{place}: the list is empty. Add a source, such as `- type: file`.")
    if settings.command_key is not None and not PUBLIC_KEY.fullmatch(settings.command_key):
        raise InputError(
            f"{yamlfile.where(str(path), raw, 'command_key')}: this is no key. Copy the 44 "
            "characters that `swaywatch people key` prints on the dashboard's computer."
        )
    folder = path.absolute().parent
    resolved: dict[str, Any] = {
        "state_dir": folder / settings.state_dir,
        "model": _locate_model(settings.model, folder, yamlfile.where(str(path), raw, "model")),
        "mqtt": settings.mqtt and settings.mqtt.resolved(folder),
    }
    return overrides.applied(Config(**structs.asdict(settings) | resolved, path=path))


def _locate_model(model: str | None, folder: Path, place: str) -> str | None:
    if model is None or model.startswith("builtin:"):
        return model
    return str(folder / yamlfile.convert(model, Path, place))
