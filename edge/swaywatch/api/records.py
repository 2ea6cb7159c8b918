"""The zip of an earthquake's records that the dashboard gives: `SITE/NODE/ID.mseed` and `.json`."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from swaywatch import zips
from swaywatch.errors import InputError

MAX_NODE_BYTES = 1 << 30
# A zip that was unpacked and packed again may have a folder on top.
_MEMBER = re.compile(r"(?:.*/)?([\w-]{1,128})/([\w-]{1,128})/\d[\w-]{0,39}\.(mseed|json)", re.ASCII)


class RecordsZip:
    """`nodes` lists each site and node that has a record in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._members: dict[tuple[str, str], list[zipfile.ZipInfo]] = {}
        with self._reading():
            self._archive = zipfile.ZipFile(path)
        for member in self._archive.infolist():
            if found := _MEMBER.fullmatch(member.filename):
                self._members.setdefault((found[1], found[2]), []).append(member)
        self.nodes = sorted(self._members)
        self._is_ours = bool(self.nodes) or "sensors.csv" in self._archive.namelist()

    @classmethod
    def given(cls, recording: object) -> "RecordsZip | None":
        """None for any other recording, such as a zip of another program's."""
        if isinstance(recording, list | tuple) and len(recording) == 1:
            recording = recording[0]
        if not isinstance(recording, str | os.PathLike) or Path(recording).suffix.lower() != ".zip":
            return None
        found = cls(Path(recording))
        return found if found._is_ours else None

    def chosen(self, name: str | None) -> list[tuple[str, str]]:
        """Those of one `SITE` or `SITE/NODE`, or else all."""
        if not self.nodes:
            raise InputError(f"{self.path}: no record had reached the dashboard. Fetch it again.")
        nodes = [key for key in self.nodes if name in (None, key[0], "/".join(key))]
        if not nodes:
            raise InputError(f"{self.path}: has no record of {name}. {self.choices}")
        return nodes

    @property
    def choices(self) -> str:
        names = ["/".join(key) for key in self.nodes]
        return (
            f"Choose one with `site` (--site): {', '.join(names[:20])}{', ...' * bool(names[20:])}"
        )

    @contextmanager
    def unpacked(self, key: tuple[str, str]) -> Iterator[list[Path]]:
        members = self._members[key]
        if sum(member.file_size for member in members) > MAX_NODE_BYTES:
            raise InputError(f"{self.path}: {'/'.join(key)} has over 1 GB. Unzip it, and choose.")
        with tempfile.TemporaryDirectory() as scratch:
            for member in members:
                target = Path(scratch, PurePosixPath(member.filename).name)
                with (
                    self._reading(),
                    self._archive.open(member) as packed,
                    target.open("wb") as out,
                ):
                    shutil.copyfileobj(packed, out)
            try:
                yield sorted(Path(scratch).iterdir())
            except InputError as error:
                place = f"{self.path}: {'/'.join(key)}"
                raise InputError(str(error).replace(scratch, place)) from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (*zips.UNREADABLE, OSError) as error:
            cause = getattr(error, "strerror", None) or "not a whole zip file. Fetch it again"
            raise InputError(f"{self.path}: {cause}.") from None
