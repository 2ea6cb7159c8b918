"""Structural health monitoring: from accelerometer samples to a building's damage state.

    recording = swaywatch.read("survey.csv")
    swaywatch.modes(recording).modes[0].frequency_hz

The names here are the public API, which docs/python.md describes. Each is imported at its first
use, so importing the package itself loads nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES = {
    "api.assess": "Assessed assess",
    "api.read": "read",
    "api.replay": "replay",
    "api.survey": "compare modes",
    "config": "Context",
    "config.building": "BuildingConfig",
    "errors": "InputError SwaywatchError",
    "io.channels": "ChannelEntry Input select_channels",
    "io.reader": "ArrayReader Chunk FileFormat Hints Reader",
    "io.recording": "Recording",
    "modal.comparison": "SurveyComparison ModeChange",
    "modal.mode": "ModeEstimate",
    "modal.survey": "Survey",
    "protocol.messages": "AlertMessage EventMessage Message StateMessage",
    "signals": "Block Channel",
    "sources.base": "SensorError Source",
    "sources.counting": "Tally",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from swaywatch.api.assess import Assessed as Assessed
    from swaywatch.api.assess import assess as assess
    from swaywatch.api.read import read as read
    from swaywatch.api.replay import replay as replay
    from swaywatch.api.survey import compare as compare
    from swaywatch.api.survey import modes as modes
    from swaywatch.config import Context as Context
    from swaywatch.config.building import BuildingConfig as BuildingConfig
    from swaywatch.errors import InputError as InputError
    from swaywatch.errors import SwaywatchError as SwaywatchError
    from swaywatch.io.channels import ChannelEntry as ChannelEntry
    from swaywatch.io.channels import Input as Input
    from swaywatch.io.channels import select_channels as select_channels
    from swaywatch.io.reader import ArrayReader as ArrayReader
    from swaywatch.io.reader import Chunk as Chunk
    from swaywatch.io.reader import FileFormat as FileFormat
    from swaywatch.io.reader import Hints as Hints
    from swaywatch.io.reader import Reader as Reader
    from swaywatch.io.recording import Recording as Recording
    from swaywatch.modal.comparison import ModeChange as ModeChange
    from swaywatch.modal.comparison import SurveyComparison as SurveyComparison
    from swaywatch.modal.mode import ModeEstimate as ModeEstimate
    from swaywatch.modal.survey import Survey as Survey
    from swaywatch.protocol.messages import AlertMessage as AlertMessage
    from swaywatch.protocol.messages import EventMessage as EventMessage
    from swaywatch.protocol.messages import Message as Message
    from swaywatch.protocol.messages import StateMessage as StateMessage
    from swaywatch.signals import Block as Block
    from swaywatch.signals import Channel as Channel
    from swaywatch.sources.base import SensorError as SensorError
    from swaywatch.sources.base import Source as Source
    from swaywatch.sources.counting import Tally as Tally
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'swaywatch' has no attribute {name!r}")
        return getattr(import_module(f"swaywatch.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
