"""On frames that the simulator did not make."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from msgspec import structs

from swaywatch import models
from swaywatch.diagnosis.baseline import Baseline, learn
from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.localisation import LocalisationMemory, Localiser
from swaywatch.diagnosis.monitor import Monitor
from swaywatch.diagnosis.storey import StoreyDetector, wording
from swaywatch.dsp.spectra import spectrum
from swaywatch.models.layout import Mismatch
from swaywatch_train.fitting import fit_to_baseline
from swaywatch_train.recipes import damage_class
from swaywatch_train.storeys import storey_model
from testkit.frames import SwayingFrame, drawings

SIX = SwayingFrame(1, rate_hz=40)
FOUR = SwayingFrame(3, 4, (1, 2, 3, 4), forces=0.95, noise_ug=25)
THREE = SwayingFrame(5, 3, (1, 2, 3), "x", forces=1.0, noise_ug=25)


@cache
def learned(frame):
    return storey_model(drawings(frame)), learn(map(spectrum, frame.windows(0, 48)), 12)


def heard(detector, frame, start, minutes, **state):
    return [detector.update(spectrum(w)) for w in frame.windows(start, minutes, **state)]


def at_the_first_alert(frame, **state):
    """Half a block is healthy, and the frequencies then confirm a change in four minutes."""
    detector = StoreyDetector(*learned(frame))
    heard(detector, frame, 100, 12)
    heard(detector, frame, 112, 3, **state)
    detector.suspect(112 * 60.0)
    return heard(detector, frame, 115, 1, **state)[0].damage


@pytest.mark.parametrize(
    ("frame", "losses"),
    [
        (THREE, {1: 0.3}),
        (FOUR, {1: 0.3}),
        (FOUR, {1: 0.5}),
        (FOUR, {1: 0.25, 3: 0.25}),
        (THREE, {1: 0.25, 3: 0.25}),
        (SIX, {1: 0.25, 3: 0.25}),
        (SIX, {2: 0.4, 4: 0.2, 5: 0.2}),
    ],
)
def test_the_first_alert_gives_every_damaged_storey_within_its_interval(frame, losses):
    damage = at_the_first_alert(frame, storeys={n: 1 - loss for n, loss in losses.items()})
    likely = {one.storey: one for one in damage.suspects if one.probability > 0.5}
    assert likely.keys() == losses.keys()
    for storey, loss in losses.items():
        assert loss / 2 < likely[storey].low <= loss
        assert loss - 0.02 <= likely[storey].high < loss + 0.3
    first = damage.suspects[0]
    assert (damage.storey, damage.stiffness_loss) == (first.storey, first.stiffness_loss)
    assert f"about {damage.stiffness_loss:.0%} " in wording.located(damage).text


def test_a_softening_of_everything_names_no_storey():
    assert at_the_first_alert(FOUR, weather=0.8) is None


@pytest.mark.parametrize("part", ["columns", "storeys"])
@pytest.mark.parametrize("cooling_c", [7, 14, -8])
def test_weather_that_acts_unevenly_raises_no_watch(part, cooling_c):
    slopes = 0.01 * np.array([1.15, 0.85, 1.0, 0.7, 1.3, 1.0])
    detector, state = StoreyDetector(*learned(SIX)), dict(enumerate(1 + slopes * cooling_c, 1))
    assert heard(detector, SIX, 100, 48, **{part: state})[-1].score < 0.9


def test_the_loss_that_would_be_caught_is_larger_in_a_frost():
    detector = StoreyDetector(*learned(SIX))
    assert detector.fit.detectable_loss < 0.1
    heard(detector, SIX, 100, 8, weather=1.2)
    assert detector.fit.detectable_loss > 0.12


@pytest.mark.parametrize("storey", [2, 3, 5])
def test_a_tenth_of_one_storeys_columns_is_caught_and_named(storey):
    reading = heard(StoreyDetector(*learned(SIX)), SIX, 100, 64, columns={storey: 0.9})[-1]
    assert reading.changed and reading.damage.storey == storey


def localised(minutes=12, broken=False, **state):
    localiser = Localiser(Settings(), models.load("builtin:g5"), LocalisationMemory())
    for window in SIX.windows(100, minutes, **state):
        measured = spectrum(window)
        if broken:
            measured = measured.select([channel.name for channel in SIX.channels[1:]])
        found = localiser.localise(window, measured, learned(SIX)[1], changed=True, changing=False)
    return found.measures


@pytest.mark.parametrize(
    ("state", "label"),
    [
        ({"columns": {1: 0.6}}, "D5"),
        ({"columns": {1: 0.25}}, None),
        ({"masses": {2: 1.2}}, None),
        ({"masses": {6: 1.15}}, None),
        ({"weather": 0.8}, None),
    ],
)
def test_a_released_model_gives_no_class_outside_its_training(state, label):
    measures = localised(**state)
    assert measures.damage.label == label
    assert set(measures.opinions.values()) <= {label, "D0"}


def test_a_load_rules_out_the_default_classes_and_a_loss_all_but_its_own():
    model, baseline = learned(SIX)
    classes = tuple(damage_class(*each) for each in drawings(SIX).scenario_set().items())
    model = replace(model, manifest=structs.replace(model.manifest, classes=classes))
    loaded, damaged = (
        heard(StoreyDetector(model, baseline), SIX, 100, 8, **state)[-1].unlike
        for state in ({"masses": {1: 1.15}}, {"storeys": {4: 0.7}})
    )
    assert {"D2", "D3", "D4", "D5", "D6"} <= set(loaded)
    assert damaged == ("D1", "D2", "D3", "D5", "D6")


@pytest.mark.parametrize("loss", [0.3, 0.5])
def test_the_nodes_first_alert_names_the_storey_at_its_size(loss):
    frame = replace(SIX, forces=0.95, noise_ug=25)
    monitor = Monitor(Settings(baseline_minutes=30), models.load("builtin:g5"))
    windows = [*frame.windows(0, 44), *frame.windows(44, 20, storeys={1: 1 - loss})]
    alert = next(one for one in map(monitor.assess, windows) if one.alert)
    suspect = alert.measures.damage.suspects[0]
    assert alert.time_s > 44 * 60 and "located" in alert.reason.codes
    assert suspect.storey == 1 and loss - 0.15 < suspect.low <= loss <= suspect.high


def test_no_loss_is_promised_while_one_of_the_models_channels_is_out():
    assert localised(1).model.detectable_loss
    assert localised(1, broken=True).model.detectable_loss is None


def test_a_model_fitted_to_a_shear_building_is_accepted():
    frame = SwayingFrame(2, 5, (1, 2, 3, 4, 5), "x", beams=1000, forces=1.0, noise_ug=25)
    model, baseline = learned(frame)
    assert StoreyDetector(model, baseline).fit.reason_code == "frame_misfit"
    detector = StoreyDetector(storey_model(fit_to_baseline(drawings(frame), baseline)), baseline)
    assert detector.fit.fits
    assert heard(detector, frame, 100, 24, columns={2: 0.8})[-1].damage.storey == 2


@pytest.mark.parametrize(
    ("order", "reversed_", "named"),
    [
        ([0, 2, 1, 3, 4, 5, 6, 7], None, {"X3", "X4"}),
        (range(8), 6, {"Y4"}),
    ],
)
def test_mixed_up_sensors_are_named_and_no_new_model_is_advised(order, reversed_, named):
    signs = np.where(np.arange(8) == reversed_, -1, 1).astype("f4")
    windows = (replace(w, samples=w.samples[:, order] * signs) for w in SIX.windows(0, 16))
    baseline = learn(map(spectrum, windows), 16)
    fit = StoreyDetector(learned(SIX)[0], baseline).fit
    assert (fit.fits, fit.reason_code) == (False, "sensors_swapped")
    assert {channel.name for channel in SIX.channels if channel.name in fit.reason} == named
    assert "--fit-to" not in fit.reason
    if reversed_ is None:
        with pytest.raises(Mismatch) as refusal:
            fit_to_baseline(drawings(SIX), baseline)
        assert refusal.value.code == "sensors_swapped"


@pytest.mark.parametrize(
    ("left", "frosty", "alarms"), [(0.86, True, False), (0.86, False, True), (0.6, True, True)]
)
def test_a_storey_that_thaws_before_the_others_is_only_watched(left, frosty, alarms):
    model, baseline = learned(SIX)
    pieces = tuple(structs.replace(piece, temperature_c=-5.0) for piece in baseline.pieces)
    detector = StoreyDetector(model, Baseline(baseline.id, pieces, baseline.log_power))
    for window in SIX.windows(100, 40, storeys={4: left}):
        reading = detector.update(spectrum(window), frosty)
    assert (reading.changed, reading.watch) == (alarms, not alarms)
