"""A node over recordings: it publishes nothing, and saves its state only if asked."""

from collections.abc import Generator, Sequence
from pathlib import Path
from threading import Event

from swaywatch.config import Config
from swaywatch.errors import InputError
from swaywatch.protocol.messages import Message
from swaywatch.runtime import checkpoint
from swaywatch.runtime.gathering import gathered
from swaywatch.runtime.modelfile import load_checked
from swaywatch.runtime.pipeline import Pipeline
from swaywatch.sources.base import Source
from swaywatch.storage import reading
from swaywatch.storage.rows import Numbering
from swaywatch.storage.store import Store


def replay(
    config: Config, sources: Sequence[Source], state_dir: Path | None, stop: Event
) -> Generator[Message, None, None]:
    """The numbered messages. With `state_dir`, it carries on from an earlier replay."""
    model = load_checked(config.model, config.classifier) if config.model else None
    if state_dir is None:
        pipeline, numbering = Pipeline(config, model, {}), Numbering()
        pipeline.checkpoint.replay = True
        for messages in pipeline.follow(sources, stop):
            yield from map(numbering.stamp, messages)
        return

    if _is_live(state_dir):
        raise live_folder(state_dir)
    with Store(state_dir, config.storage, queue=False, durable=False) as store:
        if store.lost:
            raise InputError(f"{state_dir}: its state is corrupt. Replay into a new folder.")
        pipeline = Pipeline(config, model, store.take_parts(), store.latest)
        pipeline.checkpoint.replay = True
        for messages in filter(None, gathered(pipeline.follow(sources, stop))):
            rows = store.commit(messages, pipeline.parts())
            if store.failure:
                raise InputError(f"{state_dir}: {store.failure}. Choose another --state-dir.")
            yield from (row.message() for row in rows)


def live_folder(state_dir: Path) -> InputError:
    return InputError(
        f"{state_dir}: is a live node's state, which a replay must not change. "
        "Give --state-dir a folder of its own."
    )


def _is_live(state_dir: Path) -> bool:
    if not reading.has_state(state_dir):
        return False
    saved = checkpoint.load(reading.parts(state_dir))
    return saved is not None and not saved.replay
