"""Four machines on one private network, with a browser, a webhook and a Raspberry Shake."""

import json
import socket
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.deployment.machine import Machine
from swaywatch.io.formats.datacast import COUNTS_PER_M_S2
from testkit.people import PASSWORD, filled
from testkit.recipients import Receiver

URL = "http://127.0.0.1:8080"
SHAKE = ("127.0.0.1", 8888)
SHAKING_S = 15.0


class Town:
    """`roof` judges what `ground` forwards, and `school` is a building of its own."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.image, self._stack = Machine(folder / "image"), stack
        names = ("server", "school", "roof", "ground")
        self.machines = [Machine(folder / name, self.image) for name in names]
        self.server, self.school, self.roof, self.ground = self.machines
        self._browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
        self._shaken_s = 0.0

    def boot(self) -> None:
        for machine in self.machines:
            self._stack.callback(machine.cut_power)
            machine.boot(None if machine is self.server else self.server)
        stop = threading.Event()
        self._stack.callback(stop.set)
        with self.server.network():
            self.webhook = Receiver()
            sender = socket.socket(type=socket.SOCK_DGRAM)
        self._stack.callback(self.webhook.close)
        threading.Thread(target=self._cast, args=(sender, stop), daemon=True).start()

    def shake(self) -> None:
        self._shaken_s = time.time()

    def _cast(self, sender: socket.socket, stop: threading.Event) -> None:
        """A datacast of noise, and after `shake` of random motion of 0.1 g."""
        rng, start_s = np.random.default_rng(0), time.time()
        while not stop.wait(start_s + 0.25 - time.time()):
            times_s = start_s + np.arange(25) / 100
            share = np.clip((times_s - self._shaken_s) / SHAKING_S, 0, 1)
            for index, code in enumerate(("ENE", "ENN", "ENZ")):
                waves = sum(np.sin(2 * np.pi * hz * times_s + index) for hz in (1.1, 2.3, 3.7, 6.1))
                motion = rng.normal(0, 0.002, 25) + 0.3 * waves * np.sin(np.pi * share) ** 2
                counts = np.rint((motion + 9.81 * (code == "ENZ")) * COUNTS_PER_M_S2).astype(int)
                packet = f"{{'{code}', {start_s:.3f}, {', '.join(map(str, counts))}}}"
                sender.sendto(packet.encode(), SHAKE)
            start_s += 0.25

    def get(self, address: str, form: dict[str, str] | None = None) -> bytes:
        """Nothing, while the dashboard does not answer."""
        data = urlencode(form).encode() if form else None
        request = Request(URL + address, data, {"Origin": URL})
        try:
            with self.server.network(), self._browser.open(request, timeout=30) as response:
                page: bytes = response.read()
                return page
        except OSError:
            if form:
                raise
            return b""

    def sign_in(self, name: str) -> None:
        self.get("/sign-in", {"name": name, "password": PASSWORD})

    def send(self, address: str, **fields: str) -> None:
        self.get(address, filled(self.get(address).decode()) | fields)

    def site(self, name: str) -> dict[str, Any]:
        sites = json.loads(self.get("/api/v1/sites") or "[]")
        return next((each for each in sites if each["site"] == name), {})

    def metric(self, name: str, label: str | None = None) -> dict[str, Any]:
        """Its value, or else one of its labels, by node."""
        return {
            sample.labels.get("node", ""): sample.labels[label] if label else sample.value
            for family in text_string_to_metric_families(self.get("/metrics").decode())
            for sample in family.samples
            if sample.name == f"swaywatch_{name}"
        }
