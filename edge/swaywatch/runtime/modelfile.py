"""The configured model: a new file is taken up while the node runs, and a broken one is not."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from swaywatch import atomic, models
from swaywatch.config import Classifier, Config
from swaywatch.diagnosis.modelcheck import check_model
from swaywatch.errors import InputError, SwaywatchError
from swaywatch.models.model import Model
from swaywatch.storage import folder

log = logging.getLogger(__name__)


def load_checked(name: str, classifier: Classifier) -> Model:
    """Try every part now. The diagnosis first uses a model when its baseline is complete."""
    model = models.load(name)
    try:
        limits = check_model(model, classifier)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    for limit in limits:
        log.warning("%s", limit)
    return model


class ModelFile:
    """The last good model is also kept in the state folder, so that it outlasts a restart."""

    def __init__(self, config: Config) -> None:
        self._name, self._classifier = config.model, config.classifier
        self._path = Path(self._name) if self._name and Path(self._name).is_absolute() else None
        self._kept = config.state_dir / folder.MODEL
        self._seen = self._path and atomic.stamp(self._path)
        self.problems: list[str] = []

    def load(self, used_before: bool) -> Model | None:
        """With `used_before`, the kept copy came from this same path, and may stand in for it."""
        if self._name is None:
            return None
        try:
            model = self._read(self._name)
        except InputError as error:
            if not (used_before and self._path and self._kept.exists()):
                raise
            self._refuse(error)
            return self._read(str(self._kept))
        return model

    def keep(self, model: Model) -> None:
        if self._path is None:
            return
        with suppress(OSError):  # a failing disk is reported by the store
            data = model.to_bytes()
            if not self._kept.exists() or self._kept.read_bytes() != data:
                atomic.write(self._kept, data)

    def poll(self, use: Callable[[Model], None]) -> None:
        seen = self._path and atomic.stamp(self._path)
        if seen == self._seen:
            return
        self._seen = seen
        try:
            model = self._read(str(self._path))
            use(model)
        except (SwaywatchError, OSError) as error:
            self._refuse(error)
            return
        log.info("Now using the model %s (%s).", model.manifest.name, model.digest)
        self.problems = []
        self.keep(model)

    def _read(self, name: str) -> Model:
        return load_checked(name, self._classifier)

    def _refuse(self, error: Exception) -> None:
        self.problems = [f"The new model was refused, and the earlier one stays in use. {error}"]
        log.error("%s", self.problems[0])
