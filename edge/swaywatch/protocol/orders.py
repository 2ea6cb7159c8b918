"""Commands from the dashboard to a node, and the node's replies.

An order travels on `command` as an Ed25519 signature followed by its JSON. The node obeys it only
if it names this node, bears the node's present `challenge`, and has an `id` that is new under it.
A challenge is random, lasts a minute, and is held only in memory. So a copy of an order is
useless after a restart or a restore, and nothing depends on a clock or on a stored counter.

An order that lacks the challenge is answered with it, and the dashboard signs the order again.
A challenge starts with the name of the node's present run. The dashboard signs an order for one
run only, since the next would not remember having obeyed it.
"""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from swaywatch.protocol.messages import SCHEMA

PART_BYTES = 48 * 1024
MAX_MODEL_BYTES = 8 * 2**20
MAX_ORDER_BYTES = 120 * 1024
MAX_TEXT = 1000
PUBLIC_KEY = re.compile(r"[A-Za-z0-9+/]{43}=")
FINGERPRINT_LENGTH = 8
SENT_MODEL = r"sent-[0-9a-f]{16}\.swm"


class ModelPart(Struct, frozen=True):
    """Some bytes of a model file of `size` bytes, which is named by its digest."""

    name: Annotated[str, Meta(pattern=rf"^{SENT_MODEL}\Z")]
    size: Annotated[int, Meta(ge=1, le=MAX_MODEL_BYTES)]
    offset: int
    data: bytes


class Order(Struct, frozen=True, forbid_unknown_fields=True):
    """With no `command`, it asks for the node's settings.

    `marks` are the `command_mark`s of the messages that its sender was shown.
    """

    id: str
    site: str
    node: str
    challenge: str = ""
    marks: tuple[str, ...] = ()
    command: dict[str, Any] | None = None
    part: ModelPart | None = None
    schema: int = SCHEMA


class ChannelPlace(Struct, frozen=True, forbid_unknown_fields=True):
    """As under `channels:`, so a `direction` may have a sign."""

    floor: int | None = None
    direction: str | None = None
    position_m: tuple[float, float] | None = None


class NodeSettings(Struct, frozen=True):
    """What an administrator may change. `models` are those that ship with the node."""

    building: dict[str, Any]
    channels: dict[str, ChannelPlace]
    model: str | None
    models: tuple[str, ...]


class OrderReply(Struct, frozen=True):
    """`again` asks for the order under `challenge`, with its model's bytes from `offset`."""

    id: str
    outcome: Literal["again", "done", "undelivered", "refused"]
    text: str = ""
    challenge: str = ""
    offset: int = 0
    settings: NodeSettings | None = None
    schema: int = SCHEMA


def run_of(challenge: str) -> str:
    return challenge.partition(".")[0]
