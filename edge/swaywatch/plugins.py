"""Commands, sources and formats by name: swaywatch's own, and those that other packages add."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from swaywatch.errors import InputError


class PluginError(InputError):
    """Another package's entry point that cannot be imported."""


@dataclass(frozen=True, slots=True)
class Registry:
    """`own` gives a `module:object` for each name. Others come from the entry points of `group`."""

    group: str
    own: dict[str, str]

    def names(self) -> list[str]:
        return sorted({*self.own, *self.added()})

    def load(self, name: str) -> Any:
        """Import what has this name, or give None."""
        if name in self.own:
            return resolve_name(self.own[name])
        if (point := self.added().get(name)) is None:
            return None
        try:
            return point.load()
        except Exception as error:  # importing runs the plug-in's own code
            if point.dist.name == "swaywatch":
                raise  # an extra is missing, which the command line explains
            raise PluginError(
                f"The plug-in `{name}`, of the package {point.dist.name}, cannot be imported "
                f"({type(error).__name__}: {error}). Upgrade or remove that package. It must "
                "import only the public names, as in `from swaywatch import Block, Context`: see "
                '"To upgrade" in CHANGELOG.md.'
            ) from error

    def added(self) -> dict[str, Any]:
        # Imported late: a node that uses no plug-in saves its memory.
        from importlib.metadata import entry_points

        return {point.name: point for point in entry_points(group=self.group)}
