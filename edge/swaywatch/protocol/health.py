"""The `health` message: the computer's condition, apart from the building's."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from swaywatch.protocol.messages import SCHEMA

HEALTH_INTERVAL_S = 300.0

Name = Annotated[str, Meta(max_length=256)]
Bytes = Annotated[int, Meta(ge=0, le=2**62)]


class DiskSpace(Struct, frozen=True):
    """The disk that holds the state folder."""

    free_bytes: Bytes
    size_bytes: Bytes
    writable: bool


class SourceHealth(Struct, frozen=True):
    """One of a forwarder's sources, and why it gives no samples, if it does not."""

    channels: tuple[Name, ...]
    failure: str | None = None


class HealthMessage(Struct, frozen=True, kw_only=True, tag="health", tag_field="type"):
    """A node lists the `forwarders` that it reads. Its own sensors' faults are in its states."""

    schema: int = SCHEMA
    site: Name
    node: Name
    time: datetime
    clock_ok: bool
    version: Name
    role: Literal["node", "forwarder"]
    uptime_s: Annotated[int, Meta(ge=0, le=2**40)]
    disk: DiskSpace | None = None
    sensors: tuple[SourceHealth, ...] = ()
    forwarders: Annotated[tuple[Name, ...], Meta(max_length=4096)] = ()
