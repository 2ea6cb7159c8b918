"""The atomic write: a reader, or the next boot, finds the old file or the whole new one."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write(path: Path, data: bytes) -> None:
    with replacing(path) as scratch, scratch.open("xb") as file:
        file.write(data)
        adopt(scratch)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` only once it is complete and on the disk."""
    # A killed writer leaves its scratch file. The process id keeps two writers out of one.
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.new"):
        leftover.unlink(missing_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
        sync(path.parent)
    finally:
        with suppress(OSError):
            scratch.unlink()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def stamp(path: Path) -> tuple[int, ...] | None:
    """It changes whenever the file is written or replaced. None if the file cannot be reached."""
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


def adopt(path: Path) -> None:
    """Give what root made to the folder's owner, or the service could not write it later."""
    if os.geteuid() == 0:
        parent = path.parent.stat()
        with suppress(PermissionError):  # FAT and some network disks have no owners
            os.chown(path, parent.st_uid, parent.st_gid, follow_symlinks=False)
