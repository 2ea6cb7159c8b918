"""Damage localisation with a model: the storey detector, and the classifiers that name damage."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct, structs

from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.classifier.classify import Classifier
from swaywatch.diagnosis.detector import Confirmed, Measures, Settings
from swaywatch.diagnosis.reasons import Reason, join
from swaywatch.diagnosis.storey import StoreyDetector, StoreyMemory, StoreyReading, wording
from swaywatch.dsp.spectra import Spectrum
from swaywatch.dsp.wavelet import band_change
from swaywatch.errors import InputError
from swaywatch.models.layout import Mismatch
from swaywatch.models.model import Model
from swaywatch.protocol.fields import Bands, Damage, ModelFit
from swaywatch.signals import WINDOW_S, Window

_POOLED_WINDOWS = 30
_HEALTHY_WINDOWS = 10
# How long a new model must see no loss before the last one's alarm may end.
_SECOND_OPINION_WINDOWS = 360


class LocalisationMemory(Struct):
    """`owner` names the model and baseline that `storey` and `evidence` belong to.

    `inherited` counts down the windows for which a loss that an earlier owner found still
    stands; it is -1 when the reference is gone, and only a new baseline can end that loss.
    """

    owner: str = ""
    storey: StoreyMemory | None = None
    evidence: np.ndarray | None = None
    evidence_s: list[float] = []
    since_s: float | None = None
    found_loss: bool = False
    inherited: int = 0


@dataclass(frozen=True, slots=True)
class Localisation:
    measures: Measures
    change: Confirmed | None = None
    since_s: float | None = None
    changed: bool = False
    detail: Reason | None = None
    watch: Reason | None = None
    note: Reason | None = None


class Localiser:
    def __init__(self, settings: Settings, model: Model | None, memory: LocalisationMemory) -> None:
        self._settings, self._model, self._memory = settings, model, memory
        self._baseline: Baseline | None = None
        self._mean_power = np.empty(0)
        self._classifier: Classifier | None = None
        self._storeys: StoreyDetector | None = None
        self._reading: StoreyReading | None = None
        self._fit: ModelFit | None = None
        self.channel_names: tuple[str, ...] = ()

    def suspect(self, since_s: float) -> None:
        """Pool the evidence from this time on, since another detector saw a change then."""
        self._memory.since_s = since_s
        if self._storeys:
            self._storeys.suspect(since_s)

    def lose_reference(self) -> None:
        if self._memory.found_loss or self._memory.inherited:
            self._memory.inherited = -1

    def localise(
        self,
        window: Window,
        spectrum: Spectrum | None,
        baseline: Baseline | None,
        *,
        changed: bool,
        changing: bool,
        frosty: bool = False,
    ) -> Localisation:
        """`changed` and `changing` are the change detector's: a loss, and one not yet lasting."""
        memory = self._memory
        if baseline is not self._baseline:
            self._bind(baseline)
        valid = {channel.name for channel in spectrum.channels} if spectrum else set()
        complete = spectrum if valid >= set(self.channel_names) else None
        change = self._detect(complete, frosty) if complete else None
        reading = self._reading
        changed |= memory.found_loss or memory.inherited != 0
        changing |= bool(reading and reading.watch)
        if not changed:
            memory.since_s = None
        # A classifier reads the samples, and those of a spoiled minute are not all good.
        opinions = self._classify(window, complete) if complete and window.good_share == 1 else {}
        if reading and (changed or reading.mass == "yes"):
            opinions = {by: label for by, label in opinions.items() if label not in reading.unlike}
        damage = self._damage(window.end_s, changed, changing)
        heavier = _added_mass(reading, changed, changing) if reading else None
        misfit = self._fit.reason if self._fit and self._fit.fits is False else None
        watch = wording.STOREY_WATCH if reading and reading.watch else None
        return Localisation(
            change=change,
            since_s=reading.since_s if reading else None,
            changed=memory.found_loss or memory.inherited != 0,
            detail=join(wording.located(damage), heavier) if changed else None,
            watch=join(watch, heavier),
            note=Reason("model_misfit", misfit) if misfit else None,
            measures=Measures(
                score=reading.score if reading and complete else None,
                damage=damage,
                opinions=opinions,
                model=self._fit if complete else _paused(self._fit),
                bands=self._bands(spectrum),
                problems=self._classifier.problems if self._classifier else (),
            ),
        )

    def _bind(self, baseline: Baseline | None) -> None:
        memory, model = self._memory, self._model
        self._baseline, self._classifier, self._storeys, self._reading = baseline, None, None, None
        self.channel_names = ()
        self._fit = ModelFit(model.manifest.name, None) if model else None
        if baseline is None:
            return
        self._mean_power = np.einsum("cii->ci", baseline.mean_cross()).real.mean(axis=1)
        owner = f"{model.digest if model else ''} {baseline.id}"
        if owner != memory.owner:
            if memory.found_loss and memory.inherited != -1:
                memory.inherited = _SECOND_OPINION_WINDOWS
            memory.owner, memory.storey, memory.found_loss = owner, None, False
            memory.evidence, memory.evidence_s = None, []
        if model is None:
            return
        try:
            storeys = StoreyDetector(model, baseline, memory.storey)
            self._fit = storeys.fit
            if storeys.fit.fits is False:
                return
            # Classifiers that do not suit cost the names alone: the frame still finds losses.
            self._storeys, self.channel_names = storeys, storeys.channel_names
            if self._settings.classifier:
                self._classifier = Classifier(model, baseline, self._settings.classifier)
        except (Mismatch, InputError) as mismatch:
            code = mismatch.code if isinstance(mismatch, Mismatch) else "model_damaged"
            self._fit = ModelFit(model.manifest.name, False, str(mismatch), reason_code=code)

    def _detect(self, spectrum: Spectrum, frosty: bool) -> Confirmed | None:
        memory = self._memory
        if self._storeys is None:
            return None
        reading = self._reading = self._storeys.update(spectrum, frosty)
        memory.storey, memory.found_loss = self._storeys.memory, reading.changed
        if self._fit and self._fit.fits:
            self._fit = self._storeys.fit
        if memory.inherited > 0:
            memory.inherited = 0 if reading.changed else memory.inherited - 1
            return None  # the same loss, found again
        if not reading.alarm:
            return None
        since_s = spectrum.end_s if reading.since_s is None else reading.since_s
        memory.since_s = max(since_s, memory.since_s or since_s)
        return Confirmed("storey", wording.storey_change(since_s))

    def _classify(self, window: Window, spectrum: Spectrum) -> dict[str, str]:
        memory = self._memory
        if self._classifier is None:
            return {}
        opinions = self._classifier.predict(window, spectrum)
        rows = np.asarray(opinions.evidence, np.float32)[None]
        if memory.evidence is not None and memory.evidence.shape[1] == rows.shape[1]:
            rows = np.concatenate([memory.evidence[1 - _POOLED_WINDOWS :], rows])
        memory.evidence = rows
        memory.evidence_s = [*memory.evidence_s, window.end_s][-len(rows) :]
        return opinions.labels

    def _damage(self, end_s: float, changed: bool, changing: bool) -> Damage | None:
        memory, classifier = self._memory, self._classifier
        if not (self._fit and self._fit.fits) or memory.inherited == -1:
            return None
        named = Damage()
        if classifier and memory.evidence is not None:
            count = _HEALTHY_WINDOWS
            if changed and memory.since_s is not None:
                # The window in which it began is part healthy.
                count = sum(time_s > memory.since_s + WINDOW_S for time_s in memory.evidence_s)
            rows = memory.evidence[-max(count, 1) :]
            named = classifier.name(rows.mean(axis=0), len(rows))
        healthy = classifier.healthy_label if classifier else None
        if not (changed or changing):
            return Damage(healthy, named.probability if named.label == healthy else None)
        # A changed building is never given the healthy class, and the place comes from the
        # storey detector alone, since the classes know only their own few places.
        place = (self._reading.damage if self._reading else None) or Damage()
        if named.label in (healthy, *(self._reading.unlike if self._reading else ())):
            named = Damage()
        if not changed:
            # The healthy minutes before it are still in the evidence, and would understate it.
            place = structs.replace(place, stiffness_loss=None, suspects=())
        return structs.replace(place, label=named.label, probability=named.probability)

    def _bands(self, spectrum: Spectrum | None) -> Bands | None:
        if spectrum is None or self._baseline is None or self._settings.classifier is None:
            return None
        names = [channel.name for channel in self._baseline.channels]
        if not set(names) <= {channel.name for channel in spectrum.channels}:
            return None
        return Bands(*band_change(spectrum.select(names), self._mean_power))


def _paused(fit: ModelFit | None) -> ModelFit | None:
    """While the detector does not hear all of the model's channels, it would catch nothing."""
    return fit and structs.replace(fit, detectable_loss=None)


def _added_mass(reading: StoreyReading, changed: bool, changing: bool) -> Reason | None:
    floor = f"floor {reading.floor}" if reading.floor else "one floor"
    if reading.mass == "yes" and not changed:
        return wording.heavier(floor)
    doubtful = reading.mass != "no" and (changed or changing)
    return wording.maybe_heavier(floor) if doubtful else None
