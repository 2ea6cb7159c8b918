"""The dashboard's configuration, from dashboard.yaml or the command line."""

import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct, structs

from swaywatch.config import MqttConfig, yamlfile
from swaywatch_dashboard.sites import IDENTIFIER as IDENTIFIER
from swaywatch_dashboard.sites import SiteConfig as SiteConfig
from swaywatch_dashboard.sites_file import read_sites

_UNLISTED = SiteConfig()
_TILES = re.compile(r"(https?://(?:\{s\}\.)?[A-Za-z0-9.-]+(?::\d+)?)/\S*")


class MapConfig(Struct, frozen=True, forbid_unknown_fields=True):
    tiles: str | None = None
    attribution: str = ""

    def __post_init__(self) -> None:
        places = set(re.findall(r"\{(.*?)\}", self.tiles or "")) - {"s", "r"}
        if self.tiles and not (self.origin and places in ({"z", "x", "y"}, {"z", "x", "-y"})):
            raise ValueError("`tiles` must look like https://tiles.example.org/{z}/{x}/{y}.png")

    @property
    def origin(self) -> str:
        """Where the tiles come from, as a Content-Security-Policy names it."""
        found = _TILES.fullmatch(self.tiles or "")
        return found[1].replace("{s}", "*") if found else ""


class WebConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """`url` is where people reach the pages, if that is through a proxy or by another name."""

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    password_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    url: str | None = None
    allow_cleartext_password: bool = False

    def __post_init__(self) -> None:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("HTTPS needs both `cert_file` and `key_file`")
        if self.url is not None and urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError("the `url` must look like https://swaywatch.example.org")


class DashboardConfig(Struct, frozen=True, forbid_unknown_fields=True):
    mqtt: MqttConfig | None = None
    state_dir: Path | None = None
    web: WebConfig = WebConfig()
    silent_after_s: Annotated[float, Meta(ge=1)] = 180.0
    records_mb: Annotated[int, Meta(ge=1)] = 10_000
    notify: tuple[str, ...] = ()
    sites: dict[str, SiteConfig] = {}
    sites_file: Path | None = None
    map: MapConfig = MapConfig()

    def __post_init__(self) -> None:
        for site in self.sites:
            if not IDENTIFIER.fullmatch(site):
                raise ValueError(
                    f"{site!r} under `sites` is no site's id. Write it as in the node's `site:`, "
                    "and put the building's name under `name`"
                )

    def site(self, site: str) -> SiteConfig:
        return self.sites.get(site, _UNLISTED)

    def title(self, site: str) -> str:
        return self.site(site).name or site

    def address(self, site: str) -> str:
        return self.site(site).address or ""


def load(path: Path) -> DashboardConfig:
    """Read dashboard.yaml. Relative paths start at that file, and `sites` adds to `sites_file`."""
    config = yamlfile.load(path, DashboardConfig)
    folder = path.resolve().parent
    mqtt = config.mqtt.resolved(folder) if config.mqtt else None
    web = structs.replace(config.web, **_paths(config.web, folder))
    config = structs.replace(config, mqtt=mqtt, web=web, **_paths(config, folder))
    if config.sites_file is None:
        return config
    sites = read_sites(config.sites_file)
    for name, site in config.sites.items():
        given = {
            key: value for key, value in structs.asdict(site).items() if value not in (None, ())
        }
        sites[name] = structs.replace(sites.get(name, site), **given)
    return structs.replace(config, sites=sites)


def _paths(section: Struct, folder: Path) -> dict[str, Path]:
    values = structs.asdict(section).items()
    return {name: folder / value for name, value in values if isinstance(value, Path)}


def default_state_dir(mqtt: MqttConfig) -> Path:
    """A folder for each broker, so that a trial never mixes with a real fleet's history."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "swaywatch" / re.sub(r"[^\w.-]", "_", f"dashboard-{mqtt.host}-{mqtt.port}")
