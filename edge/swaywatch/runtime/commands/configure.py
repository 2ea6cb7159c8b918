"""Changing settings from the dashboard. `runtime/trial.py` tries them before they are saved."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, structs

from swaywatch import atomic
from swaywatch.config import Config, overrides
from swaywatch.errors import InputError
from swaywatch.protocol.orders import SENT_MODEL, ChannelPlace
from swaywatch.runtime.commands.base import Command, Executed, Target

if TYPE_CHECKING:
    from swaywatch.sources.base import Source

_MODEL = Meta(pattern=rf"^(|builtin:[\w-]+|{SENT_MODEL})\Z")


class Configure(Command, frozen=True, kw_only=True, tag="configure"):
    """What is None or left out stays, and an empty `model` is none.

    `propose` fills in the channels to `relearn`.
    """

    on_command_line: ClassVar[bool] = False

    building: dict[str, Any] | None = None
    channels: dict[str, ChannelPlace] = msgspec.field(default_factory=dict)
    model: Annotated[str, _MODEL] | None = None
    relearn: tuple[str, ...] = ()

    def propose(self, node: Target, sources: "Sequence[Source]") -> tuple[Config, "Configure"]:
        """The settings to try, and the command that keeps them. Raises `InputError`."""
        from swaywatch.runtime.modelfile import load_checked
        from swaywatch.sources.registry import open_sources

        config, places = node.config, places_of(node.config, sources)
        if unknown := self.channels.keys() - places.keys():
            raise InputError(f"There is no channel {min(unknown)!r}.")
        moved = tuple(name for name, to in self.channels.items() if _moves(places[name], to))
        self._check_moment(node, bool(moved))
        trial = overrides.changed(config, self._values(config, sources))
        if self.model:
            load_checked(trial.model or "", trial.classifier)
        if self.channels and list(places_of(trial, open_sources(trial))) != list(places):
            raise InputError(f"List the channels by name in {config.path} first.")
        storeys = trial.building.storey_count if trial.building else None
        for name, place in (places | self.channels).items():
            if storeys and (place.floor or 0) > storeys:
                raise InputError(f"{name} is on floor {place.floor}, but the roof is {storeys}.")
        return trial, structs.replace(self, relearn=moved)

    def execute(self, node: Target) -> Executed:
        """The node has measured a window with the new settings."""
        pipeline, config = node.pipeline, node.config
        if self.relearn and pipeline.monitor.states.alarm.loss:
            raise InputError("A measured change raised the alarm meanwhile.")
        fit = pipeline.latest.model if pipeline.latest else None
        if self.model and fit and fit.fits is False:
            raise InputError(fit.reason or "The model does not suit this building.")
        try:
            if config.model and Path(config.model).parent == config.state_dir:
                atomic.sync(Path(config.model))
            overrides.save(config)
        except OSError as error:
            raise InputError(f"They cannot be saved: {error.strerror}.") from None
        remove_unused_models(config)
        known = {name for one in pipeline.monitor.detectors for name in one.channel_names}
        relearned = [name for name in self.relearn if name in known]
        archive = pipeline.archive() if relearned else None
        messages = [message for name in relearned for message in pipeline.rebaseline(name)]
        parts = ["the building's description"] * (self.building is not None)
        parts += [f"the position of {', '.join(self.channels)}"] * bool(self.channels)
        parts += [f"the model, to {self.model or 'none'}"] * (self.model is not None)
        what = "; ".join(parts)
        text = f"Changed {what}." + f" Relearning {', '.join(relearned)}." * bool(relearned)
        return Executed(messages + pipeline.announce(self.who, what), text, what, archive)

    def _check_moment(self, node: Target, moves: bool) -> None:
        if self.building is None and self.model is None and not self.channels:
            raise InputError("Nothing was to be changed.")
        if node.pipeline.checkpoint.shaking_from_s is not None:
            raise InputError("An earthquake is being recorded. Try again in a few minutes.")
        # Measured in another way, the change might look repaired.
        replaces_model = self.model is not None and node.config.model is not None
        if node.pipeline.monitor.states.alarm.loss and (moves or replaces_model):
            raise InputError(
                "A measured change holds the alarm. Until that has ended, the model and the "
                "channels' floors and directions must stay as they are."
            )

    def _values(self, config: Config, sources: "Sequence[Source]") -> dict[str, Any]:
        values: dict[str, Any] = {}
        if self.building is not None:
            values["building"] = self.building
        if self.model is not None:
            values["model"] = self.model or None
        for index, source in enumerate(sources):
            entries = _entries(config, index, source)
            if entries.keys() & self.channels.keys():
                values[overrides.channels_key(config, index)] = [
                    entry | msgspec.to_builtins(self.channels.get(name, {})) | {"name": name}
                    for name, entry in entries.items()
                ]
        return values


def places_of(config: Config, sources: "Sequence[Source]") -> dict[str, ChannelPlace]:
    """Where each accelerometer is. Only its entry knows the sign of its direction."""
    places = {}
    for index, source in enumerate(sources):
        entries = _entries(config, index, source)
        for one in source.channels:
            if one.kind == "acceleration":
                direction = entries[one.name].get("direction") or one.direction
                direction = direction and direction.lower().removeprefix("+")
                places[one.name] = ChannelPlace(one.floor, direction, one.position_m)
    return places


def remove_unused_models(config: Config) -> None:
    for path in config.state_dir.glob("sent-*.swm"):
        if str(path) != config.model:
            with suppress(OSError):
                path.unlink()


def _entries(config: Config, index: int, source: "Source") -> dict[str, dict[str, Any]]:
    listed = overrides.changeable(config)[overrides.channels_key(config, index)] or []
    return {
        one.name: listed[n] if n < len(listed) and isinstance(listed[n], dict) else {}
        for n, one in enumerate(source.channels)
    }


def _moves(was: ChannelPlace, to: ChannelPlace) -> bool:
    """Whether its baseline no longer holds. Stating what was unknown keeps it, but for a sign."""
    signs = [(place.direction or "").startswith("-") for place in (was, to)]
    pairs = (was.floor, to.floor), (was.direction, to.direction)
    return signs[0] != signs[1] or any(old not in (None, new) for old, new in pairs)
