"""The broker on this machine, as `deploy/broker.sh` set it up. That script makes every change."""

import os
import re
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from swaywatch.errors import InputError
from swaywatch.protocol.enrolment import pin_of
from swaywatch.versions import Format

FORMAT = Format("enrolment", 1, remedy="Delete it, and make another.")
NO_KEY = "-"
# In a clone, and as installed from a wheel.
SCRIPTS = (
    Path(__file__).parents[3] / "deploy/broker.sh",
    Path(sys.prefix) / "share/swaywatch/deploy/broker.sh",
)


class Enrolment(NamedTuple):
    account: str
    until_s: int
    command_key: str | None


class Mosquitto:
    def __init__(self) -> None:
        self._etc = Path(os.environ.get("MOSQUITTO_DIR") or "/etc/mosquitto")
        self.folder = self._etc / "swaywatch"
        if not self.folder.is_dir():
            raise InputError(
                "No broker is set up on this machine. Run this on the server, after: "
                "sudo deploy/broker.sh setup HOST"
            )
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"{self.folder}: cannot be written. Run this with sudo.")

    def script(self, *words: str, password: str = "") -> str:
        script = next(filter(Path.exists, SCRIPTS))
        done = subprocess.run(
            ["sh", script, *words], input=f"{password}\n", capture_output=True, text=True
        )
        if done.returncode:
            raise InputError(done.stderr.strip().removeprefix("Error: "))
        return done.stdout

    def enrolments(self) -> dict[str, Enrolment]:
        """By login. One that has expired stays until the script next runs."""
        found = {}
        for path in self.folder.glob("enrolments/enrol.*"):
            with suppress(FileNotFoundError, ValueError):
                version, account, until, key, *_ = path.read_text().split()
                FORMAT.check(int(version), path)
                found[path.name] = Enrolment(account, int(until), None if key == NO_KEY else key)
        return found

    def knows(self, account: str) -> bool:
        """Whether it has, or had until it was revoked, a password or rights."""
        listed = (line.split() for line in self.script("list").splitlines())
        return any(name == account and state != "invited" for name, _, state, *_ in listed)

    def port(self, *, tls: bool) -> int:
        """Of the listener for the nodes, or of the plain one for this machine."""
        files = self._etc / "mosquitto.conf", self._etc / "conf.d/swaywatch.conf"
        text = "\n".join(path.read_text() for path in files if path.exists())
        for section in re.split(r"(?m)^\s*listener\s+", text)[1:]:
            if tls == bool(re.search(r"(?m)^\s*certfile\s", section)):
                return int(section.split()[0])
        wanted = "8883, with a certfile" if tls else "1883 127.0.0.1"
        raise InputError(f"{files[1]}: enrolment needs its `listener {wanted}`. Put that back.")

    def host(self) -> str:
        """The first name that was given to `setup`."""
        listed = self._openssl("x509", "-noout", "-ext", "subjectAltName", "-in") or ""
        names: list[str] = re.findall(r"(?:DNS|IP Address):([\w.:-]+)", listed)
        own = [name for name in names if name not in ("localhost", "127.0.0.1")] or names[-1:]
        if not own:
            raise InputError("The broker's certificate has no plain name. Give --address.")
        return f"[{own[0]}]" if ":" in own[0] else own[0]

    def pin(self) -> bytes:
        if not (leaf := self._openssl("x509", "-in")):
            raise InputError(f"{self.folder}/broker.crt: not a PEM certificate.")
        return pin_of(ssl.PEM_cert_to_DER_cert(leaf))

    def authority(self) -> str | None:
        """None if the broker's certificate has been replaced by one from a public authority."""
        ca, chain = self.folder / "ca.crt", self.folder / "broker.crt"
        signed = self._openssl(
            "verify", "-no-CApath", "-no-CAstore", "-CAfile", ca, "-untrusted", chain
        )
        return ca.read_text() if signed else None

    def _openssl(self, *words: str | Path) -> str | None:
        command = ["openssl", *words, self.folder / "broker.crt"]
        done = subprocess.run(command, capture_output=True, text=True)
        return None if done.returncode else done.stdout
