"""Saved earthquakes, and made-up nodes that hand them to a dashboard."""

import threading
import time
from pathlib import Path

import numpy as np

from swaywatch.broker.connection import build_client
from swaywatch.broker.link import new_client_id
from swaywatch.protocol import files
from swaywatch.protocol.files import FileChunk, FileRequest, Offer, OfferedFile
from swaywatch.signals import Channel
from testkit.shaking import T0, detect
from testkit.structures import earthquake

SIX = tuple(Channel(f"{d.upper()}{f}", floor=f, direction=d) for d in "xy" for f in (0, 1, 3))


def saved_record(folder, seconds=60, scale=1.0, start_s=T0):
    """A three-storey building's earthquake on six channels, as a node saves it. Gives its end."""
    samples = earthquake(start_s=10, lasting_s=0.85 * (seconds - 20), seconds=seconds + 9)[0][
        :, [0, 1, 3]
    ]
    samples = scale * np.hstack([samples, 0.6 * samples])
    return detect(samples, SIX, folder=Path(folder), start_s=start_s)[-1]


class Uploaders:
    """One connection that speaks for many nodes, each with the record `path` (an `ID.mseed`).

    `offer(site, node, event_id)` makes that node offer it under that id, until it is `settled`.
    The dashboard takes files only from nodes that it has heard. Run this in another process than
    the dashboard that is being timed.
    """

    def __init__(self, mqtt, path):
        paths = (Path(path).with_suffix(".json"), Path(path))
        self._held = {files.digest_of(one): (one.suffix, one.read_bytes()) for one in paths}
        self.size = sum(len(data) for _, data in self._held.values())
        self.waiting, self.settled = {}, {}
        self._done, subscribed = threading.Event(), threading.Event()
        self._client = client = build_client(mqtt, new_client_id("uploaders"))
        client.on_message, client.on_subscribe = self._answer, lambda *_: subscribed.set()
        client.connect(mqtt.host, mqtt.port)
        client.subscribe(f"swaywatch/+/+/{files.DOWNLOAD}")
        client.loop_start()
        assert subscribed.wait(30)
        threading.Thread(target=self._offer_again, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._done.set()
        self._client.disconnect()
        self._client.loop_stop()

    def offer(self, site, node, event_id, priority=1):
        held = self._held.items()
        offered = [OfferedFile(event_id + end, digest, len(data)) for digest, (end, data) in held]
        self.waiting[site, node] = offer = Offer(tuple(offered), priority)
        self._send((site, node), offer)

    def _offer_again(self):
        while not self._done.wait(10):
            for key, offer in self.waiting.copy().items():
                self._send(key, offer)

    def _send(self, key, message, data=b""):
        topic = f"swaywatch/{key[0]}/{key[1]}/{files.UPLOAD}"
        self._client.publish(topic, files.encode(message, data))

    def _answer(self, _client, _data, message):
        key, (request, _) = tuple(message.topic.split("/")[1:3]), files.decode(message.payload)
        if not isinstance(request, FileRequest):
            return
        for wanted in request.wanted:
            data = self._held[wanted.digest][1]
            for start in range(wanted.start, wanted.end, files.MAX_CHUNK_BYTES):
                end = min(wanted.end, start + files.MAX_CHUNK_BYTES)
                self._send(key, FileChunk(wanted.digest, len(data), start), data[start:end])
        if not request.wanted and self.waiting.pop(key, None):
            self.settled[key] = time.time()


def offered(path, name=None):
    return OfferedFile(name or path.name, files.digest_of(path), path.stat().st_size)


def hand_over(held, key, path, name=None):
    """Whether the file was wanted."""
    if wanted := held.lacks_from(key, offered(path, name)) is not None:
        held.add(key, offered(path, name), 0, path.read_bytes())
        held.make_room(key)
    return wanted
