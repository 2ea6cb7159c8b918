"""Turns the dashboard's orders into commands of the node's table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from swaywatch import models
from swaywatch.config import Config, MqttConfig
from swaywatch.earthquake.estimate import regression
from swaywatch.errors import InputError
from swaywatch.protocol.orders import ModelPart, NodeSettings, Order, OrderReply
from swaywatch.runtime.commands import COMMANDS
from swaywatch.runtime.commands.base import Command, Reply, Target
from swaywatch.runtime.commands.configure import places_of
from swaywatch.sources.base import Source


class RemoteControl:
    def __init__(self, config: Config, mqtt: MqttConfig, key: str) -> None:
        from swaywatch.mqtt.orders import OrderLink  # a node with no key needs no libsodium

        self._link = OrderLink(config, mqtt, key)

    def receive(
        self, node: Target, sources: Sequence[Source]
    ) -> Iterator[tuple[Callable[[Reply], None], Command]]:
        """Each command, with the call that takes its reply."""
        gate = self._link.gate
        for order in self._link.receive():
            try:
                if order.command is None:
                    settings = _settings(node.config, sources)
                    gate.answer(OrderReply(order.id, "done", settings=settings))
                elif order.part and (size := _keep(order.part, node.config)) < order.part.size:
                    gate.ask_for_more(order, size)
                else:
                    yield partial(self._answer, order.id), _command(order, node)
            except InputError as error:
                gate.answer(OrderReply(order.id, "refused", str(error)))
        self._link.flush()

    def close(self) -> None:
        self._link.close()

    def _answer(self, order_id: str, reply: Reply) -> None:
        self._link.gate.answer(OrderReply(order_id, reply.outcome, reply.text))
        self._link.flush()


def _command(order: Order, node: Target) -> Command:
    plain = (order.command or {}) | {"order": order.id}
    try:
        command = msgspec.convert(plain, COMMANDS[plain["action"]])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"This node does not understand the command ({error}).") from None
    return command if node.pipeline.mark in order.marks else command.despite_news(node)


def _keep(part: ModelPart, config: Config) -> int:
    """Add it to its file if it comes next, and give the file's size."""
    try:
        with (config.state_dir / part.name).open("ab") as file:
            if file.tell() == part.offset < part.size:
                file.write(part.data)
            return file.tell()
    except OSError as error:
        raise InputError(f"The model cannot be saved: {error.strerror}.") from None


def _settings(config: Config, sources: Sequence[Source]) -> NodeSettings:
    building = msgspec.to_builtins(config.building) or {}
    model = config.model and Path(config.model).name
    shipped = tuple(name for name in models.builtin_names() if name != regression.SHIPPED)
    return NodeSettings(building, places_of(config, sources), model, shipped)
