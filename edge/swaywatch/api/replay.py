"""`swaywatch.replay`."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any, cast

from msgspec import structs

from swaywatch import config as configuration
from swaywatch.api.read import PathLike, RecordingLike, locate
from swaywatch.config import BaselineConfig, Config, Context, source_type, yamlfile
from swaywatch.errors import InputError
from swaywatch.io.source import FileSource
from swaywatch.protocol.messages import Message
from swaywatch.runtime import replay as runtime
from swaywatch.sources.base import Source
from swaywatch.sources.registry import open_sources
from swaywatch.storage.eventfile import EventFile
from swaywatch.storage.playback import saved_devices


def replay(
    recording: RecordingLike | None = None,
    *,
    config: Config | PathLike | None = None,
    rate_hz: float | None = None,
    unit: str | None = None,
    layout: str | None = None,
    baseline_minutes: int | None = None,
    model: PathLike | None = None,
    state_dir: PathLike | None = None,
    stop: Event | None = None,
    progress: Callable[[float], object] | None = None,
) -> Generator[Message, None, None]:
    """Run a node over a recording at full speed, and yield the messages that it would publish.

    Args:
        recording: Whatever `read` takes. It is streamed, so memory does not grow with its length.
            A saved event brings its sensors' places and its building, from the JSON beside it.
        config: The path of a node's configuration. A `recording` replaces the `path` of its file
            source; with none, its own sources are read.
        rate_hz, unit, layout: As for `read`.
        baseline_minutes: How long to learn the healthy building. By default a day.
        model: "builtin:g5", or the path of a model file.
        state_dir: A folder to carry on from, and to save in. By default nothing is saved.
        stop: Set it to end early.
        progress: Called before each message with the share that has been read, from 0 to 1.

    Yields:
        A `StateMessage` each minute, and an `EventMessage` or `AlertMessage` when one is due.
    """
    if recording is None and config is None:
        raise InputError("Nothing to replay. Give a recording, or a `config`.")
    if config is None:
        config = Config(site="replay", node="replay", sources=[], path=Path("replay"))
    else:
        config = config if isinstance(config, Config) else configuration.load(Path(config))
        if state_dir and Path(state_dir).resolve() == config.state_dir.resolve():
            raise runtime.live_folder(Path(state_dir))
    if model:
        config = structs.replace(config, model=str(model))
    if baseline_minutes is not None:
        baseline = yamlfile.convert({"minutes": baseline_minutes}, BaselineConfig, "baseline")
        config = structs.replace(config, baseline=baseline)
    if recording is None:
        sources = _own_sources(config, {"rate_hz": rate_hz, "unit": unit, "layout": layout})
    elif saved := saved_events(config, recording):
        sources = cast(list[Source], saved_devices(saved))
        config = structs.replace(config, building=config.building or saved[-1].saved.building)
    else:
        sources = [file_source(config, recording, rate_hz, unit=unit, layout=layout)]
    folder = Path(state_dir) if state_dir else None
    done = getattr(sources[0], "progress", None)

    def messages() -> Generator[Message, None, None]:
        with closing(runtime.replay(config, sources, folder, stop or Event())) as judged:
            for message in judged:
                if progress and done:
                    progress(done())
                yield message

    # Not a generator itself, so that bad input raises at the call.
    return messages()


def saved_events(config: Config, recording: RecordingLike) -> list[EventFile]:
    """The JSON beside a node's own records describes them, unless the user names the channels."""
    origin, options, _ = locate(recording, rate_hz=1.0)
    entries = [options, *(entry for entry in config.sources if source_type(entry) == "file")]
    if not isinstance(origin, Sequence) or any(entry.get("channels") for entry in entries):
        return []
    found = [file for path in origin if (file := EventFile.beside(path))]
    return found if len(found) == sum(path.suffix != ".json" for path in origin) else []


def file_source(
    config: Config, recording: RecordingLike, rate_hz: float | None, **given: str | None
) -> FileSource:
    indices = [n for n, entry in enumerate(config.sources) if source_type(entry) == "file"]
    if len(indices) > 1:
        raise InputError(f"{config.path}: has several file sources. Leave out the FILES.")
    entry = config.sources[indices[0]] if indices else {}
    rate_hz = entry.get("rate_hz") if rate_hz is None else rate_hz
    origin, options, name = locate(recording, rate_hz=rate_hz, **given)
    options = entry | options | {"path": name, "speed": 0}
    options.pop("type", None)
    context = config.context(indices[0]) if indices else Context(Path(), "")
    return FileSource(options, context, origin)


def _own_sources(config: Config, given: dict[str, Any]) -> list[Source]:
    given = {name: value for name, value in given.items() if value is not None}
    entries = [e | given if source_type(e) == "file" else e for e in config.unpaced().sources]
    sources = open_sources(structs.replace(config, sources=entries))
    for index, source in enumerate(sources):
        if source.live:
            raise InputError(
                f"{config.source_place(index)}: is a live sensor, which cannot be replayed. "
                "Name some recordings, or use: swaywatch run"
            )
    return sources
