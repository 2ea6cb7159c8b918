"""How a command reaches the running node: a file in its state folder, so nothing listens.

Whoever may write that folder may command the node. The sender keeps its request locked while it
waits. An unlocked one was abandoned and is never carried out, or a forgotten `ack` could silence
a later alarm. The node renames `ID.request` to `ID.taken`, and replaces that by `ID.reply`.
"""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec import structs

from swaywatch import atomic, locks, versions
from swaywatch.errors import InputError
from swaywatch.runtime.commands import COMMANDS
from swaywatch.runtime.commands.base import Command, Reply
from swaywatch.storage.migrations import COMMAND, upgrade_command

MAX_BYTES = 1 << 15
POLL_S = 0.05
RESTART = "If swaywatch was upgraded while the node ran, restart the node."


def send(state_dir: Path, command: Command, timeout_s: float) -> Reply | None:
    """The running node's reply, or None if it stopped without taking the request."""
    path = state_dir / f"{secrets.token_hex(8)}.request"
    taken, answer = path.with_suffix(".taken"), path.with_suffix(".reply")
    try:
        with ExitStack() as stack:
            with atomic.replacing(path) as scratch:
                file = stack.enter_context(scratch.open("xb", buffering=0))
                fcntl.flock(file, fcntl.LOCK_EX)
                os.fchmod(file.fileno(), 0o644)
                file.write(_encode({"command": command}))
            deadline = time.monotonic() + timeout_s
            while (running := locks.is_held(state_dir)) and time.monotonic() < deadline:
                if not (path.exists() or taken.exists()):
                    break
                time.sleep(POLL_S)
            withdrawn = _remove(path)
            unanswered = taken.exists()
            if answer.exists():
                return _read_reply(answer)
    except OSError as error:
        raise InputError(
            f"{state_dir}: {error.strerror}. A command reaches the node through this folder: "
            "run it as the node's user or with sudo, on a disk with some room."
        ) from None
    finally:
        for leftover in (path, taken, answer):
            _remove(leftover)
    if unanswered:
        raise InputError("The node took the request, but did not reply. See: swaywatch status")
    if not withdrawn:  # version 1 deleted what it could not read
        raise InputError(
            "The running node is an older swaywatch, which does not understand this command. "
            "Nothing was changed. Restart the node, and run this again."
        )
    if running:
        raise InputError(
            f"The node did not take the request in {timeout_s:.0f} s, and nothing was changed. "
            "Look at its log, or stop it and run this again."
        )
    return None


def receive(state_dir: Path) -> Iterator[tuple[Path, Command]]:
    """Take each waiting request, with the path for its reply."""
    try:
        names = [name for name in os.listdir(state_dir) if name.endswith(".request")]  # noqa: PTH208
    except OSError:
        return
    for path in (state_dir / name for name in names):
        try:
            if not (path.is_file() and locks.is_held(path)):
                path.unlink()
                continue
            # Either this or the sender's withdrawal succeeds, never both.
            with path.rename(path.with_suffix(".taken")).open("rb") as file:
                data = file.read(MAX_BYTES)
        except OSError:
            continue
        try:
            command = _read_command(data)
        except InputError as error:
            answer(path.with_suffix(".reply"), Reply("refused", f"{error} {RESTART}"))
        else:
            yield path.with_suffix(".reply"), command


def answer(path: Path, reply: Reply) -> None:
    with suppress(OSError):
        atomic.write(path, _encode(structs.asdict(reply)))
        _remove(path.with_suffix(".taken"))


def _encode(content: dict[str, object]) -> bytes:
    return msgspec.json.encode({"version": COMMAND.version} | content)


def _read_command(data: bytes) -> Command:
    try:
        plain = upgrade_command(msgspec.json.decode(data, type=dict), "The command")["command"]
        return versions.decode(
            msgspec.json.encode(plain), COMMANDS[plain["action"]], "The command", msgspec.json
        )
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"The running node does not understand this command ({error}).") from None


def _read_reply(path: Path) -> Reply:
    """A reply of any version keeps these two fields, as it may have to say "wrong version"."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Reply)
    except msgspec.DecodeError as error:
        raise InputError(f"The node's reply is damaged ({error}). See: swaywatch status") from None


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True
