"""The demo's own MQTT broker. It speaks 3.1.1 only, to this machine only."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

from swaywatch.config import MqttConfig

LOOPBACK = "127.0.0.1"
TIMEOUT_S = 60


class _Subscriptions(dict[str, object]):
    """amqtt walks them while other clients subscribe, and drops the client if they change."""

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.keys()))


def free_port(preferred: int = 0) -> int:
    try:
        with socket.create_server((LOOPBACK, preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return free_port()


@contextmanager
def embedded_broker() -> Iterator[MqttConfig]:
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it warns of every MQTT 5 client
    address = f"{LOOPBACK}:{free_port()}"
    loop = asyncio.new_event_loop()
    # amqtt leaves a traceback for each client that it refuses, or still has when it stops.
    loop.set_exception_handler(lambda *_: None)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        broker = asyncio.run_coroutine_threadsafe(_start(address), loop).result(TIMEOUT_S)
        try:
            yield MqttConfig(f"mqtt://{address}", protocol="3.1.1")
        finally:
            asyncio.run_coroutine_threadsafe(_stop(broker), loop).result(TIMEOUT_S)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _start(address: str) -> Broker:
    anyone = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": anyone})
    vars(broker)["_subscriptions"] = _Subscriptions()
    await broker.start()
    return broker


async def _stop(broker: Broker) -> None:
    await broker.shutdown()
    left = asyncio.all_tasks() - {asyncio.current_task()}
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)
