"""The sd_notify protocol: readiness, status text and the watchdog."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

PINGS_A_TIMEOUT = 4


class Notifier:
    """Does nothing unless a service manager asked for it."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        timeout_us = os.environ.get("WATCHDOG_USEC", "")
        mine = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        watched = mine and timeout_us.isdecimal() and int(timeout_us) > 0
        self._interval_s = int(timeout_us) / 1e6 / PINGS_A_TIMEOUT if watched else None
        self._next_ping_s = 0.0
        self._status = ""

    def ready(self) -> None:
        self._send("READY=1")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self._send(f"STATUS={' '.join(text.split())[:1000]}")

    def alive(self) -> None:
        """Call it from the pipeline's own loop, so that a frozen pipeline starves the watchdog."""
        if self._interval_s and time.monotonic() >= self._next_ping_s:
            self._next_ping_s = time.monotonic() + self._interval_s
            self._send("WATCHDOG=1")

    def _send(self, text: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(text.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)


def control(verb: str, unit: str) -> bool:
    """Whether `systemctl` succeeded. Without a running systemd it never does."""
    command = ["systemctl", "--quiet", verb, unit]
    booted = Path("/run/systemd/system").is_dir()
    return booted and subprocess.run(command, capture_output=True).returncode == 0
