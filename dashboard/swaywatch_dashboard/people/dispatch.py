"""Signs the pending orders, and sends each until its node replies. See `protocol/orders.py`."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass

import msgspec

from swaywatch.broker.link import Delivery, Link, new_client_id
from swaywatch.broker.subscription import Subscription
from swaywatch.config import MqttConfig
from swaywatch.protocol.orders import (
    MAX_ORDER_BYTES,
    MAX_TEXT,
    PART_BYTES,
    ModelPart,
    Order,
    OrderReply,
    run_of,
)
from swaywatch.protocol.topics import node_topic
from swaywatch_dashboard.fleet.fleet import Fleet
from swaywatch_dashboard.people.acts import Act, Progress, SentOrder

TURN_S = 0.1
FIRST_RETRY_S = 1.0
LAST_RETRY_S = 30.0
# A placard waits for as long as it stands. Any other command would come as a surprise.
EXPIRES_S = 3600.0


@dataclass(slots=True)
class _Retry:
    due_s: float = 0.0
    pause_s: float = FIRST_RETRY_S


class Dispatcher:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._journal = fleet, fleet.people
        self._retries: dict[str, _Retry] = {}

    def run(self, mqtt: MqttConfig, stop: threading.Event) -> None:
        """It connects only once there is something to send."""
        fleet, journal = self._fleet, self._journal
        while not (journal.pending or journal.questions):
            if stop.wait(TURN_S):
                return
        link = Link(mqtt, new_client_id("orders"), max_packet_bytes=MAX_ORDER_BYTES, fall_back=True)
        with closing(Subscription(link, ["swaywatch/+/+/reply"], stop)) as replies:
            while not stop.is_set():
                deliveries = replies.poll(TURN_S)
                with fleet.lock:
                    for answer in replies.answers:
                        if answer.refusal:
                            self._note_refusal(answer.tag, answer.refusal)
                    orders = [order for each in deliveries if (order := self.take(each))]
                    orders += self.due(link.connected and not link.queued)
                for order in orders if link.connected else ():
                    topic = node_topic(order.site, order.node, "command")
                    link.publish(topic, self.signed(order), order.id, optional=True)

    def signed(self, order: Order) -> bytes:
        return bytes(self._journal.store.signing_key.sign(msgspec.json.encode(order)))

    def due(self, can_send: bool = True) -> list[Order]:
        """Orders without a challenge, which the node answers with one, or with its reply again."""
        orders = [question.order for question in self._journal.questions.values()]
        for act in list(self._journal.pending.values()):
            for sent in (each for each in act.orders if each.status == "pending"):
                tracker = self._fleet.sites.get(act.site, {}).get(sent.node)
                if not act.placard and self._fleet.clock() - act.time_s > EXPIRES_S:
                    self._settle(act, sent, "lost" if sent.run else "expired")
                elif tracker and tracker.offline_s is None:
                    orders.append(Order(sent.id, act.site, sent.node))
        now_s = time.monotonic()
        self._retries = {each.id: self._retries.get(each.id) or _Retry() for each in orders}
        orders = [each for each in orders if can_send and self._retries[each.id].due_s <= now_s]
        for retry in (self._retries[order.id] for order in orders):
            retry.due_s, retry.pause_s = now_s + retry.pause_s, min(2 * retry.pause_s, LAST_RETRY_S)
        return orders

    def take(self, delivery: Delivery) -> Order | None:
        """A node's reply, and the order that it asks for."""
        try:
            _, site, node, _ = delivery.topic.split("/")
            reply = msgspec.json.decode(delivery.payload, type=OrderReply)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return None
        if question := self._journal.questions.get(reply.id):
            if (question.order.site, question.order.node) != (site, node):
                return None
            if reply.outcome == "again":
                return Order(reply.id, site, node, reply.challenge)
            question.replies.put(reply)
        found = self._journal.order(reply.id, site, node)
        if found is None or found[1].status not in ("pending", "superseded", "lost"):
            return None
        act, sent = found
        if reply.outcome == "again":
            return self._under_challenge(act, sent, reply) if sent.status == "pending" else None
        if sent.run:
            self._settle(act, sent, reply.outcome, reply.text[:MAX_TEXT])
        return None

    def _under_challenge(self, act: Act, sent: SentOrder, reply: OrderReply) -> Order | None:
        run = run_of(reply.challenge)[:MAX_TEXT]
        if sent.run not in (None, run):
            self._settle(act, sent, "lost")
            return None
        if not sent.run:
            sent.run, sent.reply = run or None, ""
            self._changed(act)
        if not (sent.run and self._journal.flush()):  # a restart must not sign it for another run
            return None
        self._retries[sent.id] = _Retry(time.monotonic() + 2 * FIRST_RETRY_S, 2 * FIRST_RETRY_S)
        part = None
        if act.model_file and (data := self._journal.file(act.site, act.model_file)):
            some = data[reply.offset : reply.offset + PART_BYTES]
            part = ModelPart(sent.command["model"], len(data), reply.offset, some)
        return Order(sent.id, act.site, sent.node, reply.challenge, sent.marks, sent.command, part)

    def _note_refusal(self, order_id: str, why: str) -> None:
        text = f"The broker refuses it ({why}). Run `deploy/broker.sh upgrade` there."
        for act in self._journal.pending.values():
            for sent in act.orders:
                if sent.id == order_id and sent.reply != text:
                    sent.reply = text
                    self._changed(act)

    def _settle(self, act: Act, sent: SentOrder, status: Progress, reply: str = "") -> None:
        sent.status, sent.reply = status, reply
        self._changed(act)
        self._journal.flush()

    def _changed(self, act: Act) -> None:
        self._journal.update(act)
        self._fleet.touch(act.site)
