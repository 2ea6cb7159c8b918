"""Records on their way to the dashboard: a city's at once, over a slow link, and through kills.

The broker is a real Mosquitto on loopback, and the dashboard a process of its own. The slow link is
emulated: all of a node's connections share one queue, as in a modem, that empties at a set rate.
"""

import argparse
import os
import queue
import random
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from testkit.broker import Broker, wait_for
from testkit.dashboard import command, publish
from testkit.fleet import event, state
from testkit.running import Home
from testkit.uploads import Uploaders, saved_record


class SlowLink:
    """`sent` counts the bytes that went up."""

    def __init__(self, port, bits_per_s):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url, self.sent = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}", 0
        self._port, self._rate, self._modem = port, bits_per_s / 8, queue.Queue()
        for work in (self._accept, self._drain):
            threading.Thread(target=work, daemon=True).start()

    def _accept(self):
        while near := self._listener.accept()[0]:
            far = socket.create_connection(("127.0.0.1", self._port))
            for own in (near, far):
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            up = near, lambda data, far=far: self._modem.put((far, data))
            for arguments in (up, (far, near.sendall)):
                threading.Thread(target=self._pump, args=arguments, daemon=True).start()

    def _pump(self, source, send):
        with suppress(OSError):
            while data := source.recv(1400):
                send(data)
            send(b"")

    def _drain(self):
        while item := self._modem.get():
            far, data = item
            time.sleep(len(data) / self._rate)
            self.sent += len(data)
            with suppress(OSError):
                far.sendall(data) if data else far.shutdown(socket.SHUT_RDWR)


def dashboard(broker, folder):
    return command("dashboard", "--broker", broker.url, "--port", 0, "--state-dir", folder / "d")


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def city(folder, nodes):
    end = saved_record(folder / "events")
    with (
        Broker(folder, "max_queued_messages 100000") as broker,
        dashboard(broker, folder) as (run, _),
    ):
        publish(broker, [state(f"s{number}", 1) for number in range(nodes)])
        publish(broker, [event(f"s{number}", 1, id=end.id) for number in range(nodes)])
        time.sleep(10)
        with Uploaders(broker.config(), end.record) as uploaders:
            began_s, before_s = time.time(), cpu_s(run)
            for number in range(nodes):
                uploaders.offer(f"s{number}", "pi", end.id)
            wait_for(lambda: not uploaders.waiting, timeout=600)
            took_s, used_s = time.time() - began_s, cpu_s(run) - before_s
    original = Path(end.record).read_bytes()
    whole = sum(path.read_bytes() == original for path in folder.glob("d/files/*/*/*.mseed"))
    print(
        f"{whole} of {nodes} records whole, {nodes * uploaders.size / 1e6:.0f} MB "
        f"in {took_s:.0f} s; the dashboard used {1000 * used_s / nodes:.1f} ms of CPU for each"
    )


def node_with_record(folder, url):
    home = Home(folder / "node", url, sources=[{"type": "sim", "speed": 1}])
    end = saved_record(home.state_dir / "events")
    return home, Path(end.record), folder / "d/files/s/n" / Path(end.record).name


def slow_link(folder, bits_per_s):
    """A drill is a real alert. Its delay is from the command to the broker's answer."""
    with Broker(folder) as broker, broker.subscribe("swaywatch/s/n/alert") as listener:
        home, _, arrived = node_with_record(folder, SlowLink(broker.port, bits_per_s).url)

        def delays():
            found = []
            for _ in range(8):
                count = len(listener.received)
                asked_s = time.monotonic()
                home.cli("test-alert")
                wait_for(lambda count=count: len(listener.received) > count)
                found.append(time.monotonic() - asked_s)
                time.sleep(random.uniform(0.3, 0.8))
            return f"median {np.median(found):.2f} s, worst {max(found):.2f} s"

        with home.process(), broker.subscribe("swaywatch/s/n/status") as status:
            wait_for(lambda: status.received)
            time.sleep(4)
            idle = delays()
            with dashboard(broker, folder):
                wait_for(lambda: list(arrived.parent.glob(".*.mseed.*.part")), timeout=120)
                busy = delays()
                assert not arrived.exists(), "the upload ended before the drills did"
    print(f"{bits_per_s / 1000:.0f} kbit/s, a drill: idle {idle}; while uploading {busy}")


def kills(folder):
    with Broker(folder) as broker:
        link = SlowLink(broker.port, 256_000)
        home, original, arrived = node_with_record(folder, link.url)

        def here():
            with suppress(FileNotFoundError):
                return sum(path.stat().st_size for path in arrived.parent.glob(".*.part"))
            return 0

        def goes_on():
            mark = here() + 40_000
            wait_for(lambda: arrived.exists() or here() > mark, timeout=120)

        with home.process():
            for _ in range(2):
                with dashboard(broker, folder):
                    goes_on()
        with dashboard(broker, folder):
            for _ in range(2):
                with home.process():
                    goes_on()
            with home.process():
                goes_on()
                broker.kill()
                broker.start()
                wait_for(arrived.exists, timeout=120)
    size = original.stat().st_size + original.with_suffix(".json").stat().st_size
    same = arrived.read_bytes() == original.read_bytes()
    print(
        f"2 kills of the dashboard, 3 of the node, 1 of the broker: whole {same}, "
        f"{link.sent / size:.2f} times its size sent"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--only", choices=("city", "slow", "kills"))
    options = parser.parse_args()
    trials = {
        "city": lambda folder: city(folder, options.nodes),
        "slow": lambda folder: slow_link(folder, 64_000),
        "kills": kills,
    }
    for name in [options.only] if options.only else trials:
        with TemporaryDirectory() as folder:
            trials[name](Path(folder))


if __name__ == "__main__":
    main()
