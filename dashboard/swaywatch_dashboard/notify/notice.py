"""One thing that people must be told, as it is stored."""

from typing import Literal

from msgspec import Struct, field

from swaywatch.protocol.earthquake import Grade
from swaywatch.protocol.fields import State

# `link` is about the broker. `absent` and `back` wait for others like them, to share a list.
NoticeKind = Literal["alarm", "ended", "warning", "drill", "absent", "back", "link", "earthquake"]
LISTED: tuple[NoticeKind, ...] = ("absent", "back")
Level = Literal["failure", "warning", "info", "success"]
LEVELS: tuple[Level, ...] = ("failure", "warning", "info", "success")


class Notice(Struct, kw_only=True, forbid_unknown_fields=True):
    """A `site` of None goes to everybody. `state` is the building's, as far as the text says."""

    id: int = field(name="id")
    created_s: float = field(name="created")
    site: str | None = field(name="site")
    node: str | None = field(name="node")
    kind: NoticeKind = field(name="kind")
    level: Level = field(name="level")
    headline: str = field(name="headline")
    body: str = field(name="body")
    state: State | None = field(name="state")
    grade: Grade | None = field(name="grade")
    # Who has it, not who lacks it: a corrected URL then gets what the wrong one never did.
    sent_to: set[str] = field(name="sent_to")
    # Whether anybody may have it, or older news that it replaced.
    offered: bool = field(name="offered")
    # An earthquake's digest goes to the recipients of every site, or else to these.
    to: set[str] | None = field(name="to", default=None)

    @property
    def thread(self) -> str:
        """A building's notices reach each address in their order."""
        return self.kind if self.kind in LISTED or self.site is None else f"site/{self.site}"
