"""A real Mosquitto with the shipped configuration, ACL and script."""

import getpass
import os
import queue
import subprocess
from contextlib import contextmanager

from testkit.broker import TIMEOUT_S, Broker, free_port
from testkit.needs import ROOT, program

LEAVES = ("state", "history", "alert", "event", "status", "raw")


class ShippedBroker(Broker):
    """As `broker.sh setup` leaves it, but on free ports of loopback."""

    def __init__(self, folder, version="2.0"):
        super().__init__(folder, version=version)
        program("mosquitto_passwd"), program("openssl")
        self.script("setup", "broker.example.org", "192.0.2.1")
        self.plain_port = free_port()
        self.url, self._ca = f"mqtts://127.0.0.1:{self.port}", self.folder / "swaywatch" / "ca.crt"
        shipped = (self.folder / "conf.d" / "swaywatch.conf").read_text()
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence_location {self.folder}/\n"
            f"pid_file {self.folder}/pid\n"
            + shipped.replace("listener 8883", f"listener {self.port} 127.0.0.1").replace(
                "listener 1883", f"listener {self.plain_port}"
            )
        )

    @property
    def environment(self):
        return {"MOSQUITTO_DIR": str(self.folder), "PATH": f"{self.programs}:{os.environ['PATH']}"}

    def script(self, *arguments, code=0):
        result = subprocess.run(
            [ROOT / "deploy" / "broker.sh", *arguments],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == code, result.stderr
        return result.stderr if code else result.stdout

    def add(self, account, *options):
        self.login(account)["password_file"].write_text(self.script("add", account, *options))

    def accounts(self):
        return {name: rest for name, *rest in map(str.split, self.script("list").splitlines())}

    def enrol_as_first_released(self, more=""):
        """Put back the access list of version 0.1.0, which had no paragraph for a plain node."""
        patterns = "".join(f"pattern write swaywatch/%u/{leaf}\n" for leaf in LEAVES)
        reads = "".join(f"topic read swaywatch/+/+/{leaf}\n" for leaf in LEAVES[:-1])
        reader = f"user dashboard\n{reads}topic deny swaywatch/dashboard/+\n"
        (self.folder / "swaywatch" / "acl").write_text(f"{patterns}\n{reader}\n{more}")

    def login(self, account):
        return {"username": account, "password_file": self.folder / account.replace("/", ".")}

    def node_settings(self, account):
        settings = {"url": self.url, "ca_file": self._ca} | self.login(account)
        return {name: str(value) for name, value in settings.items()}

    @contextmanager
    def writer(self, account):
        """A function that publishes, and tells whether the broker took the message."""
        codes = queue.Queue()
        with self.subscribe("unused", **self.login(account)) as sender:
            sender.client.on_publish = lambda _c, _d, _mid, code, _p: codes.put(code)

            def accepted(topic, payload="x"):
                sender.client.publish(topic, payload, qos=1)
                return not codes.get(timeout=TIMEOUT_S).is_failure

            yield accepted
