"""The new computer's side of `protocol/enrolment.py`."""

import secrets
import ssl
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec import structs

from swaywatch.broker import failures
from swaywatch.broker.connection import CONNECT_TIMEOUT_S
from swaywatch.broker.link import Link, LinkError, new_client_id
from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.protocol.enrolment import (
    ANSWER,
    REQUEST,
    Code,
    EnrolmentAnswer,
    EnrolmentRequest,
    pin_of,
    topic,
)

ASK_AGAIN_S = 0.5
PATIENCE_S = 30.0
# A code that is piped in may be here before the broker has reloaded its accounts.
RELOAD_PAUSES_S = (0.0, 0.2, 0.8)
ANOTHER = "Make another on the server: sudo swaywatch invite SITE/NODE"


class EnrolmentClient:
    """`scratch` is a private folder."""

    def __init__(self, code: Code, scratch: Path) -> None:
        self._code, self._scratch = code, scratch
        try:
            self._mqtt = MqttConfig(
                f"mqtts://{code.address}",
                username=code.login,
                password_file=self._file("login", code.secret.hex()),
            )
        except ValueError:
            raise InputError(f"The code names no server. {ANOTHER}") from None

    def ask(self) -> EnrolmentAnswer:
        """What the code is for. It stays good."""
        mqtt = structs.replace(self._mqtt, ca_file=self._file("broker.crt", self._certificate()))
        deadline_s = time.monotonic() + PATIENCE_S
        with closing(self._open(mqtt)) as link, suppress(LinkError):
            link.subscribe([topic(self._code.login, ANSWER)], None)
            while time.monotonic() < deadline_s:
                if payload := self._send(link, EnrolmentRequest()):
                    try:
                        return msgspec.json.decode(payload, type=EnrolmentAnswer)
                    except msgspec.DecodeError:
                        raise InputError("The server's answer is of another version.") from None
        raise InputError(
            "The broker took the code, but nothing answered. The code is not used up. Run this on "
            "the server, and try again: sudo swaywatch invite --serve"
        )

    def claim(self, answer: EnrolmentAnswer) -> str:
        """Use the code up. Gives the account's password, once the broker has accepted that."""
        password = secrets.token_hex(16)
        # From here on the broker is verified as the node will verify it.
        authority = self._file("ca.crt", answer.authority) if answer.authority else None
        mqtt = structs.replace(self._mqtt, ca_file=authority)
        account = f"{answer.site}/{answer.node}"
        own = structs.replace(mqtt, username=account, password_file=self._file("own", password))
        deadline_s = time.monotonic() + PATIENCE_S
        # The broker hangs up as the code's login ends.
        with closing(self._open(mqtt)) as link, suppress(LinkError):
            while time.monotonic() < deadline_s and not _is_accepted(own):
                self._send(link, EnrolmentRequest(password))
        deadline_s = time.monotonic() + PATIENCE_S / 3
        while not _is_accepted(own):
            if time.monotonic() > deadline_s:
                raise InputError(
                    f"The broker does not let this computer in as {account}. The code may just "
                    f"have expired, or been used by another. {ANOTHER}"
                )
            time.sleep(ASK_AGAIN_S)
        return password

    def _certificate(self) -> str:
        mqtt = self._mqtt
        try:
            found = ssl.get_server_certificate((mqtt.host, mqtt.port), timeout=CONNECT_TIMEOUT_S)
        except OSError as error:
            raise InputError(str(failures.unreachable(error, mqtt))) from None
        if pin_of(ssl.PEM_cert_to_DER_cert(found)) != self._code.pin:
            raise InputError(
                f"{self._code.address} is not the server that made this code, or has a new "
                f"certificate since. Nothing was sent to it. {ANOTHER}"
            )
        return found

    def _open(self, mqtt: MqttConfig) -> Link:
        link = Link(mqtt, new_client_id("enrol"))
        for pause_s in RELOAD_PAUSES_S:
            time.sleep(pause_s)
            try:
                link.open()
                return link
            except LinkError as error:
                if error.code != "login":
                    raise InputError(str(error)) from None
        raise InputError(f"This code has expired, or has been used. {ANOTHER}")

    def _send(self, link: Link, request: EnrolmentRequest) -> bytes | None:
        link.publish(topic(self._code.login, REQUEST), msgspec.json.encode(request), None)
        until_s = time.monotonic() + ASK_AGAIN_S
        while (left_s := until_s - time.monotonic()) > 0:
            for delivery in link.turn(left_s)[1]:
                return delivery.payload
        return None

    def _file(self, name: str, text: str) -> Path:
        (self._scratch / name).write_text(text)
        return self._scratch / name


def _is_accepted(mqtt: MqttConfig) -> bool:
    with closing(Link(mqtt, new_client_id("enrol"))) as link, suppress(LinkError):
        link.open()
        return True
    return False
