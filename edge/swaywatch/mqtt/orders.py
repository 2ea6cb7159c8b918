"""The node's end of the dashboard's orders, which `protocol/orders.py` explains."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator

import msgspec
from nacl.encoding import Base64Encoder
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from swaywatch.broker.link import Link, new_client_id
from swaywatch.config import Config, MqttConfig
from swaywatch.protocol.orders import MAX_ORDER_BYTES, Order, OrderReply

log = logging.getLogger(__name__)

CHALLENGE_LASTS_S = 60.0
MAX_WAITING = 16
TURN_S = 1.0
CLOSE_S = 1.0


class OrderGate:
    """Lets each genuine order through once. `outbox` holds the replies that are due."""

    def __init__(self, site: str, node: str, key: str) -> None:
        self.outbox: deque[OrderReply] = deque(maxlen=MAX_WAITING)
        self._address, self._key = (site, node), VerifyKey(key.encode(), Base64Encoder)
        self._run = secrets.token_hex(8)
        self._challenge, self._issued_s = "", -CHALLENGE_LASTS_S
        # Only the holder of the key can make this grow. None stands for one that is under way.
        self._taken: dict[str, OrderReply | None] = {}

    def verified(self, payload: bytes) -> Order | None:
        try:
            order = msgspec.json.decode(self._key.verify(payload), type=Order)
        except (CryptoError, msgspec.DecodeError):
            return None
        return order if (order.site, order.node) == self._address else None

    def admit(self, order: Order) -> bool:
        if order.id in self._taken:
            self.outbox.extend(filter(None, [self._taken[order.id]]))
            return False
        if order.challenge != self._present_challenge():
            self.outbox.append(OrderReply(order.id, "again", challenge=self._challenge))
            return False
        self._taken[order.id] = None
        return True

    def ask_for_more(self, order: Order, offset: int) -> None:
        del self._taken[order.id]
        self.outbox.append(OrderReply(order.id, "again", "", self._present_challenge(), offset))

    def answer(self, reply: OrderReply) -> None:
        self._taken[reply.id] = msgspec.structs.replace(reply, settings=None)
        self.outbox.append(reply)

    def _present_challenge(self) -> str:
        if not self._challenge or time.monotonic() - self._issued_s > CHALLENGE_LASTS_S:
            self._challenge = f"{self._run}.{secrets.token_hex(16)}"
            self._issued_s = time.monotonic()
        return self._challenge


class OrderLink:
    """A connection of its own, so that no flood of orders and no access list delays an alert."""

    def __init__(self, config: Config, mqtt: MqttConfig, key: str) -> None:
        self.gate = OrderGate(config.site, config.node, key)
        self._config = config
        self._waiting: deque[Order] = deque(maxlen=MAX_WAITING)
        self._warned = False
        self._closing = threading.Event()
        self._link = Link(mqtt, new_client_id("orders"), max_packet_bytes=MAX_ORDER_BYTES)
        # The publisher reports an outage.
        arguments = (self._serve, lambda _: None, self._closing)
        self._thread = threading.Thread(
            target=self._link.keep, args=arguments, name="orders", daemon=True
        )
        self._thread.start()

    def receive(self) -> Iterator[Order]:
        """The orders to obey. Each needs `gate.answer` or `gate.ask_for_more`, then `flush`."""
        while self._waiting:
            if self.gate.admit(order := self._waiting.popleft()):
                yield order

    def flush(self) -> None:
        if self.gate.outbox:
            self._link.wake()

    def close(self) -> None:
        self._closing.set()
        self._link.wake()
        self._thread.join(CLOSE_S)

    def _serve(self) -> None:
        link, outbox = self._link, self.gate.outbox
        link.subscribe([self._config.topic("command")], None, optional=True)
        while outbox or link.unanswered or not self._closing.is_set():
            while outbox and link.room:
                payload = msgspec.json.encode(outbox.popleft())
                link.publish(self._config.topic("reply"), payload, None, optional=True)
            for delivery in link.turn(TURN_S)[1]:
                if order := self.gate.verified(delivery.payload):
                    self._waiting.append(order)
                elif not self._warned:
                    log.warning("A command was ignored: `command_key` did not sign it for here.")
                    self._warned = True
