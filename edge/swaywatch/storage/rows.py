"""The values that a node stores."""

import re
import secrets
import zlib
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec import Struct, field, structs

from swaywatch import versions
from swaywatch.protocol.messages import Envelope, Message, StateMessage

# Anything larger is an array of measurements, which compresses slowly and hardly at all.
ARRAY_BYTES = 1 << 15
# More ids than can have been used since the snapshot was written.
ID_MARGIN = 10_000
_DIGEST = re.compile("[0-9a-f]{24}")

Parts = Mapping[str, bytes | memoryview]
M = TypeVar("M", bound=Envelope)


def is_content_named(name: str) -> bool:
    """A part that is named by a digest of its content never changes. Any other may."""
    return _DIGEST.fullmatch(name) is not None


def pack(data: bytes | memoryview) -> bytes:
    """Compressed, and with a checksum: SQLite does not notice a flipped bit inside a value."""
    return zlib.compress(data, 0 if len(data) > ARRAY_BYTES else 1)


unpack = zlib.decompress


def new_stream() -> str:
    return secrets.token_hex(6)


def type_of(message: Envelope) -> str:
    return str(message.__struct_config__.tag)


class Numbering(Struct):
    stream: str = field(default_factory=new_stream)
    seqs: dict[str, int] = {}

    def stamp(self, message: M) -> M:
        seq = self.seqs[type_of(message)] = self.seqs.get(type_of(message), 0) + 1
        return structs.replace(message, stream=self.stream, seq=seq)


class Row(Struct):
    """One encoded message. Thinning keeps it for longer the higher its `rank`."""

    id: int
    type: str
    seq: int
    rank: int
    waiting: bool
    payload: bytes

    def addressed(self, site: str, node: str) -> bytes:
        """The payload, renamed if the node was while it waited: it must agree with its topic."""
        if f'"site":"{site}","node":"{node}"'.encode() in self.payload:
            return self.payload
        return msgspec.json.encode(msgspec.json.decode(self.payload) | {"site": site, "node": node})

    def message(self) -> Message:
        return decode_message(self.payload)

    def state(self) -> StateMessage:
        try:
            return msgspec.json.decode(self.payload, type=StateMessage)
        except msgspec.DecodeError as error:  # it may be all that is left of an alarm
            raise versions.mismatch("The last saved message", error) from error


decode_message: Callable[[bytes], Message] = msgspec.json.Decoder(Message).decode


class Action(Struct, frozen=True):
    """What a person did to the node, and the state that they found it in."""

    time: datetime
    action: str
    who: str
    note: str = ""
    detail: str = ""
    state: str | None = None
    kept_baseline: str | None = None


class Head(Struct):
    """What ties a saved state together. `commits` tells the later of two copies."""

    numbering: Numbering = field(default_factory=Numbering)
    client_token: str = field(default_factory=lambda: secrets.token_hex(8))
    commits: int = 0
    next_id: int = 1
    part_names: tuple[str, ...] = ()
    saved_s: float = 0.0
    present_id: int | None = None
    thinned_to: dict[int, int] = {}
    dropped: int = 0
    broker: str = ""

    def start_afresh(self, last_id: int, last_state_seq: int) -> None:
        """Later messages than the saved ones may have gone out, so no number is used again."""
        self.numbering.stream, self.present_id = new_stream(), None
        self.next_id = max(self.next_id + ID_MARGIN, last_id + 1)
        seqs = self.numbering.seqs
        seqs["state"] = max(seqs.get("state", 0), last_state_seq)
