"""Who is asking, and what they may do at each site."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

# Each role has the rights of those before it.
Role = Literal["viewer", "inspector", "administrator"]
ROLES: tuple[Role, ...] = get_args(Role)
EVERY_SITE = "*"


@dataclass(frozen=True, slots=True)
class Visitor:
    """`name` is None under the shared password, and on loopback without one.

    Asked about `EVERY_SITE`, the methods say whether the right holds for the whole fleet.
    """

    name: str | None
    roles: Mapping[str, Role]

    def has(self, role: Role, site: str) -> bool:
        enough = ROLES[ROLES.index(role) :]
        return self.roles.get(site) in enough or self.roles.get(EVERY_SITE) in enough

    def sees(self, site: str) -> bool:
        return site in self.roles or EVERY_SITE in self.roles

    def inspects(self, site: str) -> bool:
        return self.has("inspector", site)

    def administers(self, site: str) -> bool:
        return self.has("administrator", site)

    def closes(self, site: str) -> bool:
        """Closing and retiring touch no node, and the shared password has always allowed them."""
        return self == UNNAMED or self.inspects(site)

    def retires(self, site: str) -> bool:
        return self == UNNAMED or self.administers(site)

    @property
    def sees_all(self) -> bool:
        return EVERY_SITE in self.roles


NOBODY = Visitor(None, {})
UNNAMED = Visitor(None, {EVERY_SITE: "viewer"})
