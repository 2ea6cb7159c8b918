"""Tables that are not one row for each sample under one clock, and text that programs print."""

# ruff: noqa: E501 (a layout reads best on one line)

import gzip
import json
import pickle
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import h5py
import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy.io import savemat

import swaywatch
from swaywatch.api.read import read_each
from swaywatch.errors import InputError, SwaywatchError
from swaywatch.io.recording import Recording

ROWS, RATE_HZ, T0 = 1200, 50, 1_773_489_600
TIMES = np.arange(ROWS) / RATE_HZ


def sway(times, hz=2.5):
    return 0.1 * np.sin(2 * np.pi * hz * times) * (1 + 0.3 * np.sin(0.7 * times))


XYZ = np.c_[sway(TIMES), sway(TIMES, 3.7), 9.81 + sway(TIMES, 5.1)].round(5)


def moment(seconds):
    return datetime.fromtimestamp(T0, UTC).replace(tzinfo=None) + timedelta(seconds=seconds)


def lines(form, top="", times=TIMES):
    """`form` may use x, y and z, the row n, and its time as t, ms, us, date or clock."""
    rows = [
        form.format(
            n=n, t=f"{t:.2f}", ms=round(1000 * t), us=round(1e6 * t), x=x, y=y, z=z,
            date=f"{moment(t):%Y-%m-%d %H:%M:%S}", clock=f"{moment(t):%H:%M:%S.%f}"[:-3],
            part=round(1000 * t) % 1000, noise=n * 7 % 13, tenth=n % 10, burst=n // 10 / 5,
            wrap16=(round(1000 * t) + 60_000) % 2**16, minute=int(t // 60), second=int(t % 60),
            wrap32=(round(1e6 * t) - 5_000_000) % 2**32, signed=(round(1e6 * t) - 10**7) % 2**32 - 2**31,
            divided=(round(1e6 * t) - 5_000_000) % 2**32 / 1e6, stage="ab"[n > 700],
            gyro=f"{y},{x},{-y}",
        )
        for n, (t, (x, y, z)) in enumerate(zip(times, XYZ.tolist(), strict=True))
    ]  # fmt: skip
    return "\n".join([top, *rows, ""]).lstrip("\n")


def blocks(form, size=25):
    parts = zip(TIMES[::size].tolist(), np.split(XYZ, ROWS // size), strict=True)
    return "".join(json.dumps(form(t, part)) + "\n" for t, part in parts)


@pytest.fixture
def opened(tmp_path):
    def opened(content, name="a.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return swaywatch.read(tmp_path / name, **options)

    return opened


def assert_is_the_motion(recording, expected=XYZ):
    moving = [one.kind == "acceleration" for one in recording.channels]
    assert (recording.rate_hz, recording.unknown) == (RATE_HZ, ())
    np.testing.assert_allclose(recording.samples[:, moving], expected, atol=1e-5)
    np.testing.assert_allclose(recording.times_s, TIMES, atol=1e-4)


TOA5 = '"TOA5","roof","CR6"\n"TIMESTAMP","RECORD","BattV","a(1)","a(2)","a(3)","PTemp"\n'
TOA5 += '"TS","RN","Volts","m/s^2","m/s^2","m/s^2","Deg C"\n"","","Min","Smp","Smp","Smp","Avg"'
MPU = "Acceleration X: {x}, Y: {y}, Z: {z} m/s^2\nRotation X: 0.0{noise}, Y: 0.1, Z: -0.2 rad/s\n"
TIMED = {
    "a coarse date beside a fine counter": lines("{date},{ms},{x},{y},{z}", "date,time,x,y,z"),
    "milliseconds apart": lines("{date},{part},{x},{y},{z}", "time,ms,x,y,z"),
    "minutes and seconds": lines("{minute},{second},{part},{x},{y},{z}", "minute,second,ms,x,y,z"),
    "a sensor called second": lines("{t},{x},{y},{z}", "time,first,second,third"),
    "another sensor's clock first": lines("{ms},0.{noise},{t},{x},{y},{z}", "gyro time (s),gyro,time (s),x,y,z"),
    "16 bits of millis": lines("{wrap16},{x},{y},{z}", "millis,x,y,z"),
    "32 bits of micros": lines("{wrap32},{x},{y},{z}", "micros,x,y,z"),
    "signed micros": lines("{signed},{x},{y},{z}", "time (us),x,y,z"),
    "micros in seconds": lines("{divided},{x},{y},{z}", "time (s),x,y,z"),
    "a counter in each packet": lines("{burst},{tenth},{x},{y},{z}", "time,k,ax,ay,az"),
    "a name for each stage": lines("{t},{stage},{x},{y},{z}", "time,name,x,y,z"),
    "one device": lines("{t},7,{x},{y},{z}", "time,device,x,y,z"),
    "a label before the headings": lines("{t},{x},{y},{z}", ";Title, a\n;Headers, time,Ax,Ay,Az"),
    "a count above the samples": lines("  {t}  {x}  {y}  {z}", " 1200  0.02  1  1"),
    "a month's name": lines("14 Mar 2026 {clock},{x},{y},{z}", "time,x,y,z"),
    "every cell in quotes": lines('"2026-03-14 {clock}","{x}","{y}","{z}"', '"time","x","y","z"'),
    "seconds and nanoseconds": lines("{second},{part}000000,{x},{y},{z}", "stamp.secs,stamp.nsecs,x,y,z"),
    "spaces above tabs": lines("{t}\t{x}\t{y}\t{z}", "Time[s] X[m/s2] Y[m/s2] Z[m/s2]"),
    "a time step": lines("{x},{y},{z}", "SAMPLING_INTERVAL_S: 0.020\nx,y,z"),
    "padded cells": lines("{t} , {x} , {y} , {z} ", "time , x , y , z"),
    "a stray quote": lines('{t},{x},{y},{z},pipe 5"', "time,x,y,z,note"),
    "TOA5": lines('"2026-03-14 {clock}",{n},12.{noise},{x},{y},{z},21', TOA5),
    "a row for each axis": lines("{t},x,{x}\n{t},y,{y}\n{t},z,{z}", "time,axis,value"),
    "numbered rows": lines("{t},1,{x}\n{t},2,{y}\n{t},3,{z}"),
    "one sensor after another": "time,sensor,acc (m/s^2)\n" + "".join(lines(f"{{t}},0x6{n},{{{a}}}") for n, a in enumerate("xyz")),
    "a row for each kind": lines("{t},ACC,{x},{y},{z}\n{t},GYR,0.{noise},1,2\n{t},LIGHT,{noise},1,2", "time,type,x,y,z"),
    "a unit in each row": lines("{t},a,{x},m/s2\n{t},b,{y},m/s2\n{t},c,{z},m/s2", "time,channel,value,unit"),
    "the serial monitor": lines("{clock} -> {x},{y},{z}", "12:00:00.000 -> Ready!\n12:00:00.000 -> .1,9.8"),
    "saved by a spreadsheet": lines('"{clock} -> {x}","{y}","{z}"'),
    "its header": lines("{clock} -> {x}\t{y}\t{z}\t{noise}", "11:59:59.900 -> aX\taY\taZ\tgX"),
    "a sketch's own time": lines("{ms} ms: x={x} y={y} z={z}"),
    "JSON lines": lines('{{"t": {t}, "acc": {{"x": {x}, "y": {y}, "z": {z}}}, "rssi": -{noise}}}'),
    "a line for each sensor": lines('{{"ms": {ms}, "acc": [{x}, {y}, {z}]}}\n{{"ms": {ms}, "gyro": [0, 1, 2]}}'),
    "mosquitto_sub": lines('site/roof {{"time": "2026-03-14T{clock}Z", "x": "{x}", "y": {y}, "z": {z}}}'),
    "JSON blocks": blocks(lambda t, part: dict(zip("xyz", part.T.tolist(), strict=True), t=T0 + t)),
    "a device's time": blocks(lambda t, part: {"device_t": T0 + t, "cloud_t": T0 + t * 1.001, "a": part.tolist()}),
    "JSON blocks with a rate": blocks(lambda _, part: {"fs": 50, "samples": part.tolist()}),
    "one JSON array": json.dumps([{"time": t, "a": row} for t, row in zip(TIMES.tolist(), XYZ.tolist(), strict=True)], indent=1),
    "one JSON object": json.dumps({"sample_rate": 50, **dict(zip("xyz", XYZ.T.tolist(), strict=True))}),
    "a row for each channel": "\n".join(",".join(map(str, [name, *row])) for name, row in zip("txyz", np.c_[TIMES, XYZ].T.tolist(), strict=True)),
    "ESP-IDF's log": lines("\x1b[0;32mI ({ms}) accel: x={x} y={y} z={z}\x1b[0m\nI ({ms}) gyro: x={noise} y=0 z=1"),
    "Zephyr's log": lines("[{clock},000] <inf> main: x: {x}, y: {y}, z: {z}"),
    "rows A and G": lines("{t},A,{x},{y},{z}\n{t},G,{gyro}", "time,sensor,x,y,z"),
    "rows with no headings": lines("ACCE;{t};{x};{y};{z};3\nGYRO;{t};0.{noise};0.{tenth};0;3"),
    "empty cells in the other sensor's rows": lines("{t},{x},{y},{z},\n{t}3,,,,{noise}", "time,ax,ay,az,wx"),
    "an unnamed clock after a count": lines("{n} {t} {x} {y} {z}"),
    "sensors A to C": lines("{t},{x},{y},{z}", "Units: m/s^2\ntime,A_x,B_x,C_x"),
    "a heading for the rows' numbers": lines("{n},{t},{x},{y},{z},", '#,time,"X Accel, m/s2 (S/N: 1)",Y (m/s2),Z (m/s2),End'),
    "a label before the units": lines("{t},{x},{y},{z},{noise},{tenth}", "Name,A1,A2,A3,D1,F1\nUnit,m/s2,m/(s^2),m/s2,in,kips"),
    "units among other rows": lines("{t},{x},{y},{z}", "Time,a,b,c\ns,m/s2,m/s2,m/s2\nGain,0.1,0.1,0.2\n" + "14.03.2026 12:00," * 3 + "14.03.2026 12:00\nSensor,p,q,r"),
    "numbers that touch": lines("{t} {x:.6E} {y:.6E} {z}").replace(" -", "-"),
    "a date in columns": lines("2026,3,14,12,{minute},{second},{part},{x},{y},{z}", "Year,Month,Day,Hour,Minute,Second,ms,X,Y,Z"),
    "a stamp with no zeros": lines("2026-3-14 12:{minute}:{second}:{part},{x},{y},{z}", "time,x,y,z"),
    "a stamp with no marks": lines("2026031412{minute:02}{second:02}{part:03},{x},{y},{z}", "time,x,y,z", TIMES + 50),
    "a stopwatch": lines("{minute:02}:{second:02}.{part:03},{x},{y},{z}", "time,x,y,z", (TIMES + 3590) % 3600),
    "pandas' elapsed time": lines("0 days {clock},{x},{y},{z}", "time,x,y,z"),
    "the ticks of .NET": lines("639090000{us:08}0,{x},{y},{z}", "timestamp,x,y,z"),
    "pandas' JSON": json.dumps({name: dict(enumerate(column)) for name, column in zip("txyz", np.c_[TIMES, XYZ].T.tolist(), strict=True)}),
    "a topic for each axis": lines('roof/x {{"t": {t}, "acc": {x}}}\nroof/y {{"t": {t}, "acc": {y}}}\nroof/z {{"t": {t}, "acc": {z}}}'),
    "a rate among the greetings": lines("X:{x},Y:{y},Z:{z}", "Sample rate: 50 Hz\nRange = 2 G"),
}  # fmt: skip
UNTIMED = {
    "bars": lines("AcX = {x} | AcY = {y} | AcZ = {z} | GyX = {noise} | Tmp = 21.5"),
    "units after the values": lines("X: \t{x}\tY: \t{y}\tZ: \t{z}\tm/s^2 \n", "MMA8451 found!"),
    "a line for each sensor": lines(MPU + "Temperature: 25.1 degC\n", "Filter set to: 21 Hz"),
    "a line for each axis": lines("X = {x}\nY = {y}\nZ = {z}"),
    "values after one name": lines("Accel: {x}, {y}, {z}  Gyro: {noise}, 0, 1"),
    "keys with no quotes": lines("{{x: {x}, y: {y}, z: {z}}}", "\0\0\xff"),
    "a title above each sensor's axes": lines("Accelerometer:\n X = {x}\n Y = {y}\n Z = {z}\n\nGyroscope:\n X = 0.{noise}\n Y = 0\n Z = 1"),
    "a gyroscope with no name": lines("{x},{y},{z},{gyro}"),
    "one name for two sensors": lines("a/g:,{x},{y},{z},{gyro}").replace(",", "\t"),
    "printed bytes": lines("b'{x},{y},{z}\\r\\n'"),
    "checksums": lines("$ACC,{ms},{x},{y},{z}*4F\n$GYR,{noise},{tenth},1*0A"),
    "Teleplot": lines(">ax:{x}\n>ay:{y}\n>az:{z}"),
    "brackets": lines("Scaled. Acc (m/s^2) [ {x}, {y}, {z} ], Gyr (DPS) [ {noise}, 0, 1 ]"),
    "a word before the first axis": lines("IMU ax={x} ay={y} az={z} gx={noise} gy=0 gz=1"),
    "tuples": lines("({x}, {y}, {z})"),
    "dicts": lines("{{'x': {x}, 'y': np.float64({y}), 'z': {z}, 'ok': True, 'note': None}}"),
    "from PowerShell": lines("x={x} y={y} z={z}").encode("utf-16"),
    "a reset in the middle": lines("x={x} y={y} z={z}").replace("\nx=0.0 ", "\nrst:0x1 boot\nx=0.0 "),
    "a row for each channel": "\n".join("  ".join(map(str, row)) for row in XYZ.T.tolist()),
}  # fmt: skip


@pytest.mark.parametrize("name", TIMED)
def test_a_layout_with_a_clock_gives_the_motion(opened, name):
    assert_is_the_motion(opened(TIMED[name]))


@pytest.mark.parametrize("name", UNTIMED)
def test_a_layout_without_a_clock_asks_for_the_rate_and_then_gives_the_motion(opened, name):
    with pytest.raises(InputError, match="--rate"):
        opened(UNTIMED[name])
    assert_is_the_motion(opened(UNTIMED[name], rate_hz=RATE_HZ))


def test_a_coarse_date_still_dates_the_finer_clock(opened):
    recording = opened(lines("{date},{ms},{x},{y},{z}", "date,millis,x,y,z", TIMES + 0.4))
    assert recording.start_s == pytest.approx(T0 + 0.4, abs=1e-3)


def test_stamps_cut_to_the_minute_give_the_rate(opened):
    rows = [f"{moment(n / 40 + 20):%Y-%m-%d %H:%M},{n % 7}" for n in range(30_000)]
    recording = opened("\n".join(["time,roof", *rows]))
    assert (recording.rate_hz, len(recording.samples)) == (40, 30_000)


def test_stamps_that_drift_from_the_stated_rate_are_no_gaps(opened):
    recording = opened(
        blocks(lambda t, part: {"sr": 50, "t": T0 + t / 0.99, "x": part[:, 0].tolist()})
    )
    assert recording.rate_hz == pytest.approx(49.5)
    np.testing.assert_allclose(recording.times_s, TIMES / 0.99, atol=1e-3)


def test_a_counter_that_was_reset_has_not_wrapped(opened):
    with pytest.raises(InputError, match="goes back"):
        _ = opened(
            lines("{us},{x},{y},{z}", "micros,x,y,z", TIMES + 99) + lines("{us},0,0,9")
        ).samples


@pytest.mark.parametrize("width", [3, 5, 8, 25])
@pytest.mark.parametrize("stamped", [False, True])
def test_several_samples_on_a_line_are_one_channel(opened, width, stamped):
    values = sway(np.arange(3000 + (not stamped)) / RATE_HZ, 1.3).round(6)
    rows = [
        " ".join(map(str, [row / RATE_HZ] * stamped + values[row : row + width].tolist()))
        for row in range(0, len(values), width)
    ]
    recording = opened("\n".join(rows) + "\n", rate_hz=RATE_HZ)
    assert recording.rate_hz == RATE_HZ
    np.testing.assert_allclose(recording.samples, values[:, None], atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_channels_that_move_together_are_not_taken_for_wrapped_lines(opened, seed):
    rng = np.random.default_rng(seed)
    width = rng.integers(3, 9)
    shape = 1 + 10.0 ** rng.uniform(-3, 0) * rng.normal(size=width)
    values = np.outer(sway(TIMES, rng.uniform(0.2, 24)), shape)
    values += 10.0 ** rng.uniform(-5, 0) * rng.normal(size=values.shape)
    recording = opened("\n".join(" ".join(map(str, row)) for row in values.tolist()), rate_hz=50)
    assert recording.samples.shape == values.shape


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("Time (s),a (m/s^2),Time (s),b (m/s^2)", (0, 1, 2, 3)),
        ("a (m/s^2),t (s),b (m/s^2),t (s)", (1, 0, 3, 2)),
        ("time_b,time_a,a (m/s^2),b (m/s^2)", (2, 0, 1, 3)),
    ],
)
def test_each_channel_is_read_by_its_own_clock(opened, monkeypatch, header, order):
    monkeypatch.setattr("swaywatch.io.formats.text.BLOCK_BYTES", 40_000)
    fast, slow = np.arange(4000) / 100, 0.503 + np.arange(1500) / 40
    rows = [
        f"{t:.3f},{sway(t):.6f}," + (f"{slow[n]:.3f},{sway(slow[n], 4):.6f}" if n < 1500 else ",")
        for n, t in enumerate(fast)
    ]
    rows = [",".join(row.split(",")[n] for n in order) for row in rows]
    recording = opened("\n".join([header, *rows]), channels=["a", "b"])
    assert (recording.rate_hz, len(recording.samples)) == (100, 4000)
    expected = np.c_[sway(fast), sway(fast, 4)]
    np.testing.assert_allclose(recording.samples[80:3770], expected[80:3770], atol=1e-4)
    assert np.isnan(recording.samples[:, 1]).sum() == pytest.approx(252, abs=2)


def test_a_sensor_that_loses_rows_keeps_its_place_beside_the_other(opened):
    rows = lines("{t},1,{x}\n{t},2,{y}", "time,node,acc (m/s^2)").split("\n")
    recording = opened("\n".join(row for n, row in enumerate(rows) if n % 2 or not 400 < n < 601))
    expected = XYZ[:, :2].copy()
    expected[200:300, 1] = np.nan
    np.testing.assert_allclose(recording.samples, expected, atol=1e-6)


def test_short_files_of_one_time_are_refused_and_not_dropped(opened, tmp_path):
    for name in ("roof.csv", "ground.csv"):
        opened(TIMED["a month's name"], name)
    with pytest.raises(InputError, match="same time"):
        _ = swaywatch.read(tmp_path).samples


def test_recordings_lie_beside_each_other_with_their_places_and_units(opened):
    roof = opened(lines("{t},{x}", "time,a (m/s^2)"), "a.csv", channels=[{"input": 1, "floor": 3}])
    both = Recording.beside([roof, opened(lines("{t},{y}", "time,b"), "b.csv")])
    assert ([one.floor for one in both.channels], both.unknown) == ([3, None], ("b",))
    np.testing.assert_allclose(both.samples, XYZ[:, :2], atol=1e-6)


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        (lines("{ms},{x},{y},{z}", "time,x,y,z"), "--layout tick=ms", {"layout": "tick=ms"}),
        (lines("{ms},{x},{y},{z}", "time,x,y,z"), "--rate", {"rate_hz": 50}),
        (lines("0,{x},{y},{z}", "time,x,y,z"), "time=none", {"rate_hz": 50, "layout": "time=none"}),
        (lines("{t},a,{x},{y},{z}", "time,where,x,y,z") + lines("{t},b,{x},{y},{z}"), "by=COLUMN", {"layout": "by=where", "channels": ["x.b", "y.b", "z.b"]}),
        (lines("{x},{y},{z},{ms}", "x,y,z,ticks"), "--rate", {"layout": "time=ticks,tick=ms"}),
        (lines("{t},{x},{y},{z}", "time,gyro 1,gyro 2,gyro 3"), "--channel", {"channels": [1, 2, 3], "unit": "m/s^2"}),
        (lines("{x},{y},{z}", "2026,3,14\nRoof survey"), "--rate", {"rate_hz": 50, "layout": "skip=2"}),
        (lines("{x}\n{y}\n{z}"), "turns=3", {"rate_hz": 50, "layout": "turns=3"}),
        (lines("{t},{x},{y},{z}\n{t},{gyro}", "time,x,y,z"), "turns=2", {"layout": "turns=2"}),
    ],
    ids=range(9),
)  # fmt: skip
def test_the_advice_in_a_refusal_works(opened, content, advice, options):
    with pytest.raises(InputError, match=advice):
        _ = opened(content).samples
    assert_is_the_motion(opened(content, **options))


@pytest.mark.parametrize("rows_a_cycle", [2, 3, 4, 5, 8, 12])
@pytest.mark.parametrize("level", [0, 9.81])
def test_a_tone_in_step_with_the_rows_is_not_taken_for_turns(opened, rows_a_cycle, level):
    tone = level + np.cos(2 * np.pi * np.arange(ROWS) / rows_a_cycle)
    assert opened("\n".join(f"{one:.5f}" for one in tone), rate_hz=50).samples.shape == (ROWS, 1)


def test_a_series_below_another_is_not_joined_to_it(opened):
    with pytest.raises(InputError, match="line 1202"):
        _ = opened(lines("{x}", "Acceleration") + lines("{y}", "Velocity"), rate_hz=50).samples


def test_a_calibration_in_the_titles_is_not_the_unit_of_counts(opened):
    titles = "# scale_factor: 400\n# scale_units: M/S**2\n# field_unit: UTC, COUNTS\nTime, Sample"
    assert opened(lines("{t}, {noise}", titles)).unknown == ("Sample",)


def test_esm_components_lie_side_by_side_without_their_velocities(tmp_path):
    for kind, unit in (("ACCELERATION", "m/s^2"), ("VELOCITY", "m/s")):
        for stream, axis in zip(("HNE", "HNN", "HNZ"), "xyz", strict=True):
            top = f"SAMPLING_INTERVAL_S: 0.02\nNDATA: {ROWS}\nSTREAM: {stream}\nUNITS: {unit}\n"
            top += f"DATE_TIME_FIRST_SAMPLE_YYYYMMDD_HHMMSS: 20260314_120000.000\nDATA_TYPE: {kind}"
            (tmp_path / f"{stream}.{kind}.ASC").write_text(lines(f"{{{axis}}}", top))
    assert_is_the_motion(found := swaywatch.read(tmp_path))
    assert found.start_s == T0


def test_a_pandas_table_in_hdf5_has_its_headings(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = np.zeros(ROWS, [("index", "i8"), ("values_block_0", "f8", 4)])
        rows["index"], rows["values_block_0"] = np.arange(ROWS), np.c_[TIMES, XYZ]
        file["d/table"], file["d/_i_table/index/indicesLR"] = rows, np.arange(99 * ROWS)
        file["d/table"].attrs["values_block_0_kind"] = pickle.dumps(["time", *"xyz"], 0).decode()
    assert_is_the_motion(swaywatch.read(tmp_path / "a.h5"))


def test_a_file_for_each_axis_is_one_sensor_without_its_other_quantities(tmp_path):
    for name, axis in (("roof_x", "x"), ("roof_y", "y"), ("roof_z", "z"), ("roof_vel", "y")):
        (tmp_path / f"{name}.txt").write_text(lines(f"{{t}} {{{axis}}}"))
    assert_is_the_motion(swaywatch.read(tmp_path))


def test_a_spectrum_beside_the_samples_is_no_channel(opened):
    assert_is_the_motion(opened(lines("{t},{x},{y},{z},{ms},{x}", "t,x,y,z,Frequency,Amplitude")))


@pytest.mark.parametrize("held", [{"a": XYZ * 100, "units": "gal"}, {"a_gal": XYZ * 100}])
def test_a_unit_that_a_mat_file_states_comes_before_the_usual_one(tmp_path, held):
    savemat(tmp_path / "a.mat", held | {"fs": RATE_HZ})
    assert_is_the_motion(swaywatch.read(tmp_path / "a.mat"))


def test_whole_numbers_with_a_gain_are_not_yet_in_their_unit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["roof"] = (200 * XYZ[:, 0]).astype(int)
        file.attrs.update(fs=RATE_HZ, unit="m/s^2", gain=200)
    assert swaywatch.read(tmp_path / "a.h5").unknown == ("roof",)


def test_fast_milliseconds_are_not_taken_for_slow_seconds(opened):
    content = "time,a (g)\n" + "".join(f"{n / 3.2},0.0{n % 7}\n" for n in range(999))
    with pytest.raises(InputError, match="unknown unit"):
        opened(content)
    assert (
        opened(content, rate_hz=3200).rate_hz == opened(content, layout="tick=ms").rate_hz == 3200
    )


def test_the_layout_can_be_stated_where_the_values_do_not_show_it(opened):
    noise = np.random.default_rng(0).normal(size=(4, 100)).round(3)
    content = "\n".join(" ".join(map(str, row)) for row in noise.tolist())
    for layout, expected in (("rows", noise.T), ("wrapped", noise.reshape(-1, 1)), (None, noise)):
        found = opened(content, rate_hz=50, layout=layout).samples
        np.testing.assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(InputError, match="cannot use 'sideways'"):
        opened(content, layout="sideways")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", lines("{t},{x}", "Frequency (Hz),Acceleration (g)"), "spectrum"),
        ("a.csv", lines("{t},{x}", "Period (s),Sa (g)"), "spectrum"),
        ("a.csv", lines("{t},{x}", "time,x (g^2/Hz)"), "Hz"),
        ("a.csv", lines("{t}", "Timestamp,X,Y,Z"), "empty: 'X', 'Y', 'Z'"),
        ("a.csv", lines("{t},{x},{y}", "time,EHZ,geophone"), "a velocity"),
        ("a.csv", lines("{t},{x},{y}", "time,Vbat,Bx"), "a voltage.*a magnetic field"),
        ("a.csv", lines("{t},{x}", "Units: mm/s\ntime,roof"), "in mm/s"),
        ("a.csv", lines("{t},1e-{noise}"), "like a spectrum"),
        ("Gyroscope.csv", lines("{t},{x},{y},{z}", "time,x,y,z"), "says gyroscope"),
        ("Gravity.csv", lines("{t},{x},{y},{z}", "time,x,y,z"), "says gravity"),
    ],
    ids=range(10),
)
def test_what_is_no_acceleration_is_refused_as_that(opened, name, content, cause):
    with pytest.raises(InputError, match=cause):
        opened(content, name)


PHONE = {
    "Accelerometer.csv": lines("{t},{x},{y},0", "seconds_elapsed,x,y,z"),
    "TotalAcceleration.csv": lines("{t},{x},{y},{z}", "seconds_elapsed,x,y,z"),
    "Gyroscope.csv": lines("{t},{y},{x},0", "seconds_elapsed,x,y,z"),
    "Annotation.csv": "",
    "Metadata.csv": "version,device\n3,phone\n",
    "meta/time.csv": "event,time\nSTART,0\n",
}


def test_a_phones_folder_or_zip_gives_its_accelerometer(tmp_path):
    (tmp_path / "phone/meta").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "phone.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in PHONE.items():
            (tmp_path / "phone" / name).write_text(content)
            archive.writestr(f"survey/{name}", content)
    for name in ("phone", "phone/*.csv", "phone.zip"):
        assert_is_the_motion(recording := swaywatch.read(tmp_path / name))
        assert "Gyroscope.csv" in " ".join(recording.notes)
    assert swaywatch.read(tmp_path / "phone/Accelerometer.csv").units == ("m/s^2",) * 3


def test_other_files_beside_a_recording_are_named_and_left_out(opened, tmp_path):
    (tmp_path / "FFT.csv").write_text(lines("{t},{x}", "Frequency (Hz),FFT"))
    (tmp_path / "rates.csv").write_text(lines("{t},{x}", "time,x (rad/s)"))
    opened(gzip.compress(TIMED["one device"].encode()), "copy.csv.gz")
    opened(TIMED["one device"], "Raw Data.csv")
    assert_is_the_motion(recording := swaywatch.read(tmp_path))
    assert all(name in " ".join(recording.notes) for name in ("FFT.csv", "rates.csv"))


def test_an_archive_is_limited_and_its_errors_name_it(opened, tmp_path, monkeypatch):
    packed = gzip.compress((TIMED["one device"] + "24,7,1,much,1\n").encode())
    with pytest.raises(InputError, match=r"a\.csv\.gz/a\.csv: line 1202"):
        _ = opened(packed, "a.csv.gz").samples
    monkeypatch.setattr("swaywatch.io.formats.archive.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="Unpack it"):
        opened(packed, "a.csv.gz")


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return path


SHEET = [["Roof survey"], ["time", "x", "y", "z"], ["", "m/s²", "m/s²", "m/s²"]]
SHEET += [[moment(t), *row] for t, row in zip(TIMES.tolist(), XYZ.tolist(), strict=True)]


def test_a_workbook_gives_its_sheet_of_samples_whatever_its_name(tmp_path):
    path = write_workbook(tmp_path / "a.data", {"Cover": [["Tower A"]], "Data": SHEET})
    assert_is_the_motion(recording := swaywatch.read(path))
    assert recording.start_s == pytest.approx(T0, abs=1e-3)
    write_workbook(path, {"Gyroscope": SHEET[:99], "Accelerometer": SHEET})
    assert_is_the_motion(swaywatch.read(path))
    write_workbook(path, {"Before": SHEET[:99], "After": SHEET})
    with pytest.raises(InputError, match="sheet=Before"):
        swaywatch.read(path)
    assert_is_the_motion(swaywatch.read(path, layout="sheet=After"))


def test_a_workbook_without_its_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"\[formats\]"):
        swaywatch.read(write_workbook(tmp_path / "a.xlsx", {"Data": SHEET[:9]}))


def test_a_forked_process_is_refused_and_does_not_hang(opened, monkeypatch):
    opened(TIMED["one device"])
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(SwaywatchError, match="spawn"):
        opened(TIMED["one device"])


def test_text_that_a_logger_names_xls_is_text(opened):
    assert_is_the_motion(opened(TIMED["one device"], "a.xls"))


@pytest.mark.parametrize("form", [lambda t: moment(t), lambda t: moment(t).isoformat(), float])
def test_parquet_has_the_same_logic_as_text(tmp_path, monkeypatch, form):
    monkeypatch.setattr("swaywatch.io.formats.parquet.SLICE_VALUES", 3000)
    columns = {"time": [form(t) for t in TIMES.repeat(3).tolist()], "axis": list("xyz") * ROWS}
    pl.DataFrame(columns | {"acc": XYZ.ravel()}).write_parquet(tmp_path / "a.bin")
    assert_is_the_motion(swaywatch.read(tmp_path / "a.bin"))


def cells(*items):
    array = np.empty(len(items), object)
    array[:] = [None] * len(items)
    for number, item in enumerate(items):
        array[number] = item
    return array


@pytest.mark.parametrize(
    "records",
    [np.dstack([XYZ, XYZ[::-1]]), cells(XYZ, XYZ[:0:-1]), cells({"a": XYZ}, {"a": XYZ[::-1]})],
    ids=["three sides", "cells", "structs"],
)
def test_each_set_up_in_a_mat_file_is_a_recording(tmp_path, records):
    savemat(tmp_path / "a.mat", {"records": records, "fs": RATE_HZ})
    first, second = read_each(tmp_path / "a.mat")
    assert_is_the_motion(first)
    assert first.name != second.name
    np.testing.assert_allclose(second.samples[:9], XYZ[:-10:-1], atol=1e-5)


def test_a_mat_variable_is_a_time_only_if_it_rises(tmp_path):
    variables = dict(zip(("roof_time", "second", "up"), XYZ.T, strict=True))
    savemat(tmp_path / "a.mat", variables | {"fs": RATE_HZ, "short": XYZ[:300]})
    assert_is_the_motion(recording := swaywatch.read(tmp_path / "a.mat"))
    assert "short" in " ".join(recording.notes)
