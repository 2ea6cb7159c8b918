"""Answers the computers that come with a code, for as long as an enrolment is open."""

import logging
import tempfile
import time
from pathlib import Path
from threading import Event

import msgspec

from swaywatch.broker.link import Delivery, Link, LinkError, new_client_id
from swaywatch.config import MqttConfig
from swaywatch.errors import InputError
from swaywatch.locks import locked
from swaywatch.protocol.enrolment import ANSWER, REQUEST, EnrolmentAnswer, EnrolmentRequest, topic
from swaywatch_dashboard.enrolment.mosquitto import Mosquitto

log = logging.getLogger("swaywatch.dashboard")

LOGIN = "enrol.server"
TURN_S = 0.5
MAX_PACKET_BYTES = 4096


class EnrolmentServer:
    """It ends with the enrolment of `login`, or, without one, with the last that is open."""

    def __init__(self, broker: Mosquitto, stop: Event, login: str | None = None) -> None:
        self._broker, self._stop, self._login = broker, stop, login
        self._answers: dict[str, EnrolmentAnswer] = {}
        self._said = ""

    def run(self) -> None:
        """One server answers at a time, as each gives their common login a new password."""
        while self._is_needed():
            with locked(self._broker.folder / "enrolments") as is_alone:
                if is_alone:
                    self._connect()
            self._stop.wait(TURN_S if self._is_needed() else 0)

    def _is_needed(self) -> bool:
        enrolments = self._broker.enrolments()
        if any(each.until_s <= time.time() for each in enrolments.values()):
            self._broker.script("list")  # every command ends those that have expired
        is_open = self._login in enrolments if self._login else bool(enrolments)
        return is_open and not self._stop.is_set()

    def _connect(self) -> None:
        url = f"mqtt://127.0.0.1:{self._broker.port(tls=False)}"
        with tempfile.NamedTemporaryFile("w") as password:
            print(self._broker.script("listen").strip(), file=password, flush=True)
            mqtt = MqttConfig(url, username=LOGIN, password_file=Path(password.name))
            link = Link(mqtt, new_client_id("server"), max_packet_bytes=MAX_PACKET_BYTES)
            while self._is_needed():
                try:
                    link.open(self._stop)
                    self._serve(link)
                except LinkError as error:
                    if link.connections or link.retry_s > TURN_S:  # it may yet be reloading
                        self._warn(str(error))
                    self._stop.wait(link.retry_s)
                finally:
                    link.close()

    def _serve(self, link: Link) -> None:
        link.subscribe([topic("+", REQUEST)], None)
        while self._is_needed():
            for delivery in link.turn(TURN_S)[1]:
                try:
                    self._answer(link, delivery)
                except (InputError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    self._warn(f"An enrolment failed: {error}")

    def _answer(self, link: Link, delivery: Delivery) -> None:
        login = delivery.topic.split("/")[1]
        enrolment = self._broker.enrolments().get(login)
        if enrolment is None or enrolment.until_s <= time.time() or delivery.retain:
            return
        request = msgspec.json.decode(delivery.payload, type=EnrolmentRequest)
        if request.password:
            self._broker.script("claim", login, password=request.password)
            log.info("%s has enrolled.", enrolment.account)
            return
        if login not in self._answers:
            site, _, node = enrolment.account.partition("/")
            authority, replaces = self._broker.authority(), self._broker.knows(enrolment.account)
            self._answers[login] = EnrolmentAnswer(
                site, node, authority, enrolment.command_key, replaces
            )
        link.publish(topic(login, ANSWER), msgspec.json.encode(self._answers[login]), None)

    def _warn(self, text: str) -> None:
        if text != self._said:
            log.warning("%s", text)
        self._said = text
