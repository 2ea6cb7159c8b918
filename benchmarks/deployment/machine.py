"""A scratch Debian machine: systemd as PID 1 of private namespaces. It needs root."""

import ctypes
import os
import shutil
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.scratch import kept

SUITE = "bookworm"
PACKAGES = "systemd,dbus,udev,sudo,python3,ca-certificates"
DROPPED = "-sys_boot,-sys_time,-sys_module,-sys_rawio"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PATIENCE_S = 600


def wait_for(condition: Callable[[], object], what: str) -> float:
    began_s = time.monotonic()
    while not condition():
        assert time.monotonic() - began_s < PATIENCE_S, f"waited in vain for {what}"
        time.sleep(1)
    return time.monotonic() - began_s


def debian() -> Path:
    root = kept("debian")
    if not root.is_dir():
        partial = kept("debian.new")
        options = "--variant=minbase", f"--include={PACKAGES}"
        subprocess.run(["debootstrap", *options, SUITE, partial], check=True, stdout=2)
        partial.rename(root)
    return root


class Machine:
    """All that it writes goes to `layer`. Its services have a network of their own.

    With an `image`, it starts as a copy of that stopped machine.
    """

    def __init__(self, layer: Path, image: "Machine | None" = None) -> None:
        self._layer = layer
        self._base = f"{image._layer}/upper:{debian()}" if image else str(debian())

    def boot(self, beside: "Machine | None" = None) -> None:
        """It shares the network, and so the loopback address, of the machine `beside` it."""
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        tree = next(Path(mount[1]) for mount in mounts if mount[2] == "cgroup2")
        self._cgroup = tree / f"swaywatch-trial-{os.getpid()}-{self._layer.name}"
        self._cgroup.mkdir()
        unshare = f"nsenter -t {beside._pid} -n unshare" if beside else "unshare -n"
        enter = f'echo $$ >"$0/cgroup.procs" && exec {unshare} -pfmuiC --kill-child sh "$@"'
        script = Path(__file__).with_name("boot.sh")
        self._outer = subprocess.Popen(
            ["sh", "-c", enter, self._cgroup, script, self._base, self._layer, DROPPED],
            stdin=subprocess.DEVNULL,
        )
        wait_for(self._is_systemd, "systemd")
        wait_for(lambda: self.succeeds("systemctl is-active multi-user.target"), "the boot")

    def cut_power(self) -> None:
        self._outer.kill()
        self._outer.wait()
        events = self._cgroup / "cgroup.events"
        wait_for(lambda: "populated 0" in events.read_text(), "its processes to end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()

    def share_registries(self) -> None:
        """Let commands that run `online` resolve and trust what the host does."""
        self.write("/etc/resolv.conf", Path("/etc/resolv.conf").read_text())
        if authorities := ssl.get_default_verify_paths().cafile:
            shutil.copyfile(authorities, self.path("/etc/host-ca.crt"))
            self.write("/etc/pip.conf", "[global]\ncert = /etc/host-ca.crt\n")

    @contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread opens meanwhile are on the machine's network."""
        setns = ctypes.CDLL(None).setns
        with (
            Path("/proc/thread-self/ns/net").open() as own,
            Path(f"/proc/{self._pid}/ns/net").open() as its,
        ):
            assert setns(its.fileno(), 0) == 0
            try:
                yield
            finally:
                setns(own.fileno(), 0)

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self._pid}/root{inside}")

    def write(self, inside: str, text: str) -> None:
        # From inside, where an absolute link cannot lead to the host's files.
        script = f"mkdir -p '{Path(inside).parent}' && cat >'{inside}'"
        subprocess.run(self.command(script), input=text, text=True, check=True)

    def command(self, script: str, *, online: bool = False) -> list[str]:
        spaces = ["-m", "-p", "-u", "-i", *([] if online else ["-n"])]
        return [
            *("nsenter", "-t", str(self._pid), *spaces, "setpriv"),
            *("--bounding-set", f"{DROPPED},-net_admin" if online else DROPPED),
            *("env", "-i", f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8", "sh", "-ec", script),
        ]

    def run(
        self, script: str, *, code: int | None = 0, online: bool = False, typed: str = ""
    ) -> str:
        """Its output and its errors, together."""
        done = subprocess.run(
            self.command(script, online=online),
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert code in (None, done.returncode), f"{script}: {done.returncode}\n{done.stdout}"
        return done.stdout.strip()

    def succeeds(self, script: str) -> bool:
        return subprocess.run(self.command(script), capture_output=True).returncode == 0

    def show(self, unit: str, name: str) -> str:
        return self.run(f"systemctl show --value --property {name} {unit}")

    def _is_systemd(self) -> bool:
        """No command is run before this holds, as until then the root is still the host's."""
        assert self._outer.poll() is None, "the machine did not boot"
        pid = self._outer.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        if not children:
            return False
        self._pid = int(children[0])
        return Path(f"/proc/{self._pid}/comm").read_text() == "systemd\n"
