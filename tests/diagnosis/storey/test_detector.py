from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest

from swaywatch.diagnosis.baseline import learn
from swaywatch.diagnosis.detector import Settings
from swaywatch.diagnosis.localisation import LocalisationMemory, Localiser
from swaywatch.diagnosis.storey import StoreyDetector
from swaywatch.diagnosis.storey.physics import FramePhysics
from swaywatch.dsp.spectra import spectrum
from swaywatch.errors import InputError
from swaywatch.models.layout import Mismatch
from swaywatch.signals import Window
from swaywatch_sim.building import StructuralLoss, load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.events import Calm, Damaged, Fan, Frost, GainStep, Skew
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from swaywatch_train.storeys import storey_model

G5 = load_building("g5")
MODEL = storey_model(G5)
NEXT_NOON = 1440 + 720


@cache
def learned(name="g5", noise_ug=25, seed=501, rate_hz=40):
    stream = Stream(Structure(load_building(name), seed), Field(noise_ug), seed, rate_hz)
    return stream, learn((spectrum(stream.seek(m).window()) for m in range(0, 1440, 30)), 24)


def watch(detector, stream, minutes):
    return [detector.update(spectrum(stream.window())) for _ in range(minutes)]


def after(*events, minutes=32):
    stream, baseline = learned()
    return watch(StoreyDetector(MODEL, baseline), stream.fork(*events).seek(NEXT_NOON), minutes)


def harm(*losses, **when):
    return Damaged(losses=losses, **when)


@pytest.mark.parametrize(
    ("loss", "member"),
    [
        (StructuralLoss("columns", 0.2, (1,)), "column"),
        (StructuralLoss("beams", 0.3, (3,)), "beam"),
        (StructuralLoss("columns", 0.3, (4,), "y"), "column"),
        (StructuralLoss("storey", 0.2, (5,)), None),
    ],
)
def test_a_loss_raises_one_alarm_that_names_its_place_and_size(loss, member):
    readings = after(harm(loss))
    assert sum(reading.alarm for reading in readings) == 1
    damage = readings[-1].damage
    assert (damage.storey, damage.member, damage.direction) == (
        *loss.storeys,
        member,
        loss.direction,
    )
    assert damage.stiffness_loss == pytest.approx(loss.loss, abs=0.06)


def test_a_loss_is_not_understated_by_the_healthy_minutes_before_it():
    readings = after(
        harm(StructuralLoss("columns", 0.4, (1,)), at_minute=NEXT_NOON + 32), minutes=40
    )
    assert readings[-1].damage.stiffness_loss == pytest.approx(0.4, abs=0.05)


HARMLESS = [
    GainStep(channel="X3", gain=1.3),
    Skew(channel="Y2", delay_ms=5),
    Skew(channel="X4", delay_ms=60),
    Frost(ramp_minutes=0),
    Fan(frequency_hz=3.6, slows=0.9, ramp_minutes=20_000),
]


@pytest.mark.parametrize("event", HARMLESS, ids=lambda event: type(event).__name__)
def test_a_harmless_event_raises_no_watch(event):
    assert max(reading.score for reading in after(event, minutes=24)[7:]) < 1


def test_harmless_events_together_hide_no_loss():
    reading = after(*HARMLESS, harm(StructuralLoss("columns", 0.3, (2,))))[-1]
    assert reading.changed and reading.damage.storey == 2


def test_more_mass_on_a_floor_is_told_from_damage():
    reading = after(harm(StructuralLoss("mass", -0.1, (4,))))[-1]
    assert (reading.changed, reading.mass, reading.floor) == (False, "yes", 4)


def test_a_retrofit_raises_no_alarm_and_hides_no_loss():
    retrofit = StructuralLoss("columns", -0.5, (1,))
    assert not after(harm(retrofit), minutes=24)[-1].watch
    reading = after(harm(retrofit, StructuralLoss("columns", 0.3, (4,))))[-1]
    assert reading.changed and reading.damage.storey == 4


def test_one_odd_block_raises_no_alarm():
    readings = after(
        harm(StructuralLoss("columns", 0.5, (3,)), at_minute=NEXT_NOON, minutes=8), minutes=40
    )
    assert readings[7].watch and not any(reading.alarm for reading in readings)


def test_a_further_loss_alarms_again_after_a_restart_and_a_repair_ends_it():
    stream, baseline = learned()
    first = harm(StructuralLoss("columns", 0.25, (2,)), minutes=NEXT_NOON + 104)
    second = harm(StructuralLoss("columns", 0.3, (5,)), at_minute=NEXT_NOON + 64, minutes=40)
    stream, detector = stream.fork(first, second).seek(NEXT_NOON), StoreyDetector(MODEL, baseline)
    assert sum(reading.alarm for reading in watch(detector, stream, 64)) == 1
    assert len(msgspec.msgpack.encode(detector.memory, enc_hook=np.ndarray.tobytes)) < 12_000
    detector = StoreyDetector(MODEL, baseline, detector.memory)
    readings = watch(detector, stream, 40)
    assert sum(reading.alarm for reading in readings) == 1
    assert all(reading.changed for reading in readings)
    readings = watch(detector, stream, 96)
    assert not readings[-1].changed and not any(reading.alarm for reading in readings)


def test_repairing_the_first_of_two_losses_ends_nothing_while_the_second_cannot_be_heard():
    stream, baseline = learned()
    first = harm(StructuralLoss("columns", 0.3, (2,)), minutes=NEXT_NOON + 104)
    second = harm(StructuralLoss("columns", 0.2, (5,)), at_minute=NEXT_NOON + 48)
    stream, detector = stream.fork(first, second).seek(NEXT_NOON), StoreyDetector(MODEL, baseline)
    assert sum(reading.alarm for reading in watch(detector, stream, 104)) == 2
    faint = [detector.update(spectrum(stream.sense(stream.advance(), 500))) for _ in range(120)]
    assert all(reading.changed for reading in faint)


def test_a_loss_after_a_long_pause_is_not_dated_from_before_it():
    stream, baseline = learned()
    stream = stream.fork(harm(StructuralLoss("columns", 0.3, (2,)), at_minute=NEXT_NOON - 60))
    detector = StoreyDetector(MODEL, baseline)
    watch(detector, stream.seek(NEXT_NOON - 600), 2)
    reading = watch(detector, stream.seek(NEXT_NOON), 24)[-1]
    assert reading.changed and reading.since_s == NEXT_NOON * 60


def test_the_order_in_which_a_model_lists_its_sensors_changes_nothing():
    mixed = [G5.sensors[index] for index in (3, 4, 0, 7, 2, 5, 1, 6)]
    model, baseline = storey_model(msgspec.structs.replace(G5, sensors=tuple(mixed))), learned()[1]
    physics = FramePhysics(model)
    for side in physics.sides.values():
        assert [model.manifest.channels[column].floor for column in side] == [2, 3, 4, 6]
    assert StoreyDetector(model, baseline).fit == StoreyDetector(MODEL, baseline).fit


def test_a_fifth_of_a_storey_lost_over_sixty_days_is_not_learned_away():
    stream, baseline = learned()
    stream = stream.fork(
        harm(StructuralLoss("columns", 0.2, (3,)), at_minute=1440, ramp_minutes=60 * 1440)
    )
    detector = StoreyDetector(MODEL, baseline)
    readings = [watch(detector, stream.seek(day * 1440 + 700), 8)[-1] for day in range(1, 62, 3)]
    assert not readings[3].changed
    assert readings[-1].changed and readings[-1].damage.storey == 3


def test_a_fitting_model_states_the_loss_that_it_would_catch():
    fit = StoreyDetector(MODEL, learned()[1]).fit
    assert fit.fits and 0.05 < fit.detectable_loss < 0.15


@pytest.mark.parametrize("name", ["g5-tbeams", "g5-infill"])
def test_a_building_of_another_kind_does_not_fit(name):
    fit = StoreyDetector(MODEL, learned(name)[1]).fit
    assert (fit.fits, fit.reason_code) == (False, "frame_misfit")


def test_a_shear_building_with_the_same_first_frequency_does_not_fit():
    chain = 2 * np.eye(6) - np.eye(6, k=1) - np.eye(6, k=-1)
    chain[-1, -1] = 1
    values, shapes = np.linalg.eigh(chain)
    natural, hz = 1.22 * np.sqrt(values / values[0])[:, None], np.fft.rfftfreq(3000, 1 / 50)
    passed = (natural**2 + 0.06j * natural * hz) / (natural**2 - hz**2 + 0.06j * natural * hz)
    transfer, rng = (shapes * shapes.sum(axis=0))[[1, 2, 3, 5]] @ passed, np.random.default_rng(0)

    def minute():
        ground = np.fft.rfft(rng.standard_normal((2, 1, 3000)))
        samples = np.fft.irfft(transfer * ground).reshape(8, -1).T + rng.normal(0, 0.1, (3000, 8))
        return spectrum(Window(0, 50, G5.channels, samples.astype(np.float32)))

    assert StoreyDetector(MODEL, learn([minute() for _ in range(20)], 20)).fit.fits is False


def test_a_model_without_a_frame_or_with_a_broken_one_is_refused():
    baseline = learned()[1]
    with pytest.raises(Mismatch, match="no description of a frame"):
        StoreyDetector(replace(MODEL, arrays={}), baseline)
    broken = MODEL.arrays | {"storey_stiffness": -MODEL.arrays["storey_stiffness"]}
    with pytest.raises(InputError, match="could not stand"):
        StoreyDetector(replace(MODEL, arrays=broken), baseline)


def test_a_loss_too_large_for_the_linear_comparison_is_still_named():
    stream, baseline = learned("school", 2)
    stream = stream.fork(harm(StructuralLoss("storey", 0.4, (2,)))).seek(NEXT_NOON)
    detector = StoreyDetector(storey_model(load_building("school")), baseline)
    reading = watch(detector, stream, 24)[-1]
    assert reading.alarm and reading.damage.storey == 2
    assert reading.damage.stiffness_loss == pytest.approx(0.4, abs=0.05)


def test_classifiers_that_do_not_suit_leave_the_frame_watching():
    stream, baseline = learned()
    stream = stream.fork(harm(StructuralLoss("columns", 0.3, (2,)))).seek(NEXT_NOON)
    localiser = Localiser(Settings(), MODEL, LocalisationMemory())  # this model has no classifiers
    for window in (stream.window() for _ in range(24)):
        opinion = localiser.localise(
            window, spectrum(window), baseline, changed=False, changing=False
        )
    assert opinion.change.cause == "storey"
    assert opinion.measures.model.fits is False and opinion.measures.damage is None


def test_a_loss_in_beams_beside_infill_may_be_added_mass():
    stream, baseline = learned("school", 2)
    stream = stream.fork(harm(StructuralLoss("beams", 0.7, (1,)))).seek(NEXT_NOON)
    reading = watch(StoreyDetector(storey_model(load_building("school")), baseline), stream, 32)[-1]
    assert (reading.changed, reading.damage.member, reading.mass) == (True, "beam", "maybe")
    assert after(harm(StructuralLoss("beams", 0.3, (3,))))[-1].mass == "no"


def in_school(noise_ug, seed, minute, minutes, *events):
    stream, baseline = learned("school", noise_ug, seed, 80)
    detector = StoreyDetector(storey_model(load_building("school")), baseline)
    return watch(detector, stream.fork(*events).seek(minute), minutes)


@pytest.mark.parametrize(("seed", "minute"), [(720011, 5720), (710013, 2440)])
def test_loads_that_the_baseline_never_met_are_no_loss_in_members_that_carry_little(seed, minute):
    assert max(reading.score for reading in in_school(2, seed, minute, 160)[7:]) < 0.8


def test_a_large_loss_keeps_its_place_among_the_healthy_hours_before_it():
    loss = harm(StructuralLoss("storey", 0.4, (2,)), at_minute=NEXT_NOON + 96)
    reading = in_school(2, 3001, NEXT_NOON, 128, loss)[-1]
    assert reading.changed and reading.damage.storey == 2


def test_a_large_loss_is_named_on_a_quiet_night():
    reading = in_school(25, 3004, 2 * 1440 + 60, 32, harm(StructuralLoss("storey", 0.4, (1,))))[-1]
    assert reading.changed and reading.damage.storey == 1
    assert reading.damage.stiffness_loss == pytest.approx(0.4, abs=0.07)


@pytest.mark.parametrize("delay_ms", [2, 3])
def test_a_slight_skew_of_one_floor_is_no_loss_to_quiet_sensors(delay_ms):
    stream, baseline = learned("tower", 2, 3001)
    stream = stream.fork(*(Skew(channel=name, delay_ms=delay_ms) for name in ("X1", "Y1")))
    detector = StoreyDetector(storey_model(load_building("tower")), baseline)
    assert watch(detector, stream.seek(2000), 96)[-1].score < 0.6


def test_unusual_loads_on_a_tower_are_no_loss_of_all_its_columns():
    stream, baseline = learned("tower", 2, 750010, 50)
    detector = StoreyDetector(storey_model(load_building("tower")), baseline)
    loss = harm(StructuralLoss("columns", 0.2, tuple(range(1, 13))), at_minute=1700)
    readings = watch(detector, stream.fork(loss).seek(1620), 128)
    assert max(reading.score for reading in readings[7:80]) < 1 and readings[-1].changed


@pytest.mark.parametrize("direction", ["x", "y"])
def test_a_direction_that_calms_is_no_loss_and_hides_none(direction):
    stream, baseline = learned("g5", 2, 11)
    calm, loss = Calm(direction=direction, level=0.06), harm(StructuralLoss("columns", 0.2, (3,)))
    sound, damaged = (
        watch(StoreyDetector(MODEL, baseline), stream.fork(*events).seek(NEXT_NOON), 40)[-1]
        for events in ([calm], [calm, loss])
    )
    assert sound.score < 0.8
    assert damaged.changed and damaged.damage.storey == 3
