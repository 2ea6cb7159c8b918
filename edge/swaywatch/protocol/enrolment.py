"""How a new computer gets its account, through the broker's TLS port alone.

1. `swaywatch invite` makes a login that reaches two topics, and prints its `Code`.
2. The computer checks the broker's certificate against the code, before it says anything secret.
3. It sends an `EnrolmentRequest`, and the server answers with an `EnrolmentAnswer`.
4. It sends a password of its own making. The server ends the login, and gives the account that
   password. So a code that has been used, or has expired, is worth nothing.
"""

import base64
import hashlib
import re
from dataclasses import dataclass
from typing import Annotated, Self

from msgspec import Meta, Struct

from swaywatch.errors import InputError
from swaywatch.protocol.messages import SCHEMA
from swaywatch.protocol.orders import PUBLIC_KEY
from swaywatch.protocol.topics import NAME

REQUEST, ANSWER = "request", "answer"
PIN_BYTES = SECRET_BYTES = 16
_CHECK_BYTES = 3
_GROUP = 8
# Base 32 leaves out the digits that look like letters.
_MISREAD = str.maketrans("018", "OLB", "-")

_Name = Annotated[str, Meta(pattern=rf"^{NAME.pattern}\Z")]


class EnrolmentRequest(Struct, frozen=True):
    """Without a `password` it only asks, and uses nothing up."""

    password: Annotated[str, Meta(pattern=r"^[0-9a-f]{32,64}\Z")] | None = None
    schema: int = SCHEMA


class EnrolmentAnswer(Struct, frozen=True):
    """`authority` is None for a public one. `replaces`: the account has been in use before."""

    site: _Name
    node: _Name
    authority: str | None
    command_key: Annotated[str, Meta(pattern=rf"^{PUBLIC_KEY.pattern}\Z")] | None
    replaces: bool
    schema: int = SCHEMA


def topic(login: str, leaf: str) -> str:
    return f"swaywatch-enrol/{login}/{leaf}"


def pin_of(certificate: bytes) -> bytes:
    """Of a certificate in DER."""
    return hashlib.sha256(certificate).digest()[:PIN_BYTES]


@dataclass(frozen=True, slots=True, repr=False)
class Code:
    """`address` is the broker's HOST:PORT."""

    address: str
    pin: bytes
    secret: bytes

    @property
    def login(self) -> str:
        return f"enrol.{hashlib.sha256(self.secret).hexdigest()[:16]}"

    @property
    def text(self) -> str:
        body = self.pin + self.secret
        check = hashlib.sha256(self.address.encode() + body).digest()[:_CHECK_BYTES]
        letters = base64.b32encode(body + check).decode().lower()
        groups = (letters[first : first + _GROUP] for first in range(0, len(letters), _GROUP))
        return f"{self.address}/{'-'.join(groups)}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """As pasted or typed: in any case, with spaces or quotes. No message repeats it."""
        address, _, letters = re.sub(r"[\s\"'`]", "", text).lower().rpartition("/")
        try:
            body = base64.b32decode(letters.upper().translate(_MISREAD))
        except ValueError:
            body = b""
        code = cls(address, body[:PIN_BYTES], body[PIN_BYTES : PIN_BYTES + SECRET_BYTES])
        written = code.text.rpartition("/")[2].upper().translate(_MISREAD)
        if not address or written != letters.upper().translate(_MISREAD):
            raise InputError(
                "This code is mistyped, or not whole. Copy all of the line that `swaywatch "
                "invite` printed, from the server's name on."
            )
        return code
