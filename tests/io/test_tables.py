from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from swaywatch.errors import InputError

ROWS = 600
VALUES = np.random.default_rng(0).normal(0, 0.1, (ROWS, 2)).round(5)
START = datetime(2026, 3, 31, 23, 59, 58, tzinfo=UTC)


def text(
    header="time (s),a (m/s^2),b (m/s^2)", stamp=lambda t: f"{t:.2f}", scale=1.0, row="{},{},{}"
):
    rows = [
        row.format(stamp(n / 100), *(f"{v:.9g}" for v in one / scale))
        for n, one in enumerate(VALUES)
    ]
    return "\n".join([header, *rows, ""]).lstrip("\n")


def dated(form):
    return lambda seconds: (START + timedelta(seconds=seconds)).strftime(form)


def edited(line, new):
    lines = text().split("\n")
    lines[line - 1] = new
    return "\n".join(lines)


@pytest.fixture
def csv(tmp_path, read):
    def csv(content, **options):
        (tmp_path / "a.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read("a.csv", **options)

    return csv


SAME = {
    "tabs": text().replace(",", "\t"),
    "semicolons and decimal commas": text().replace(",", ";").replace(".", ","),
    "quoted decimal commas": text(row='"{}";"{}";"{}"').replace(".", ",").replace(";", ","),
    "spaces": text().replace(",", "   "),
    "byte-order mark and CRLF": "\ufeff" + text().replace("\n", "\r\n"),
    "empty rows": text().replace("\n1.00,", "\n\n,,\n  \n1.00,") + "\n\n",
    "title": "Roof survey, 31 March 2026\n# rate: whatever\n\n" + text(),
    "repeated header and footer": text().replace("\n3.00,", "\ntime (s),a,b\n3.00,") + "End\n",
    "trailing separator": text(row="{},{},{},"),
    "numpy header": text("# time,a,b"),
    "no header": text(""),
    "north and east": text("time,N,E"),
    "ground floor": text("time,floor_g,floor_1"),
    "absolute": text("time,Absolute acceleration 1,Absolute acceleration 2"),
    "at": text("time,Acceleration at roof,Acceleration base"),
    "unnamed index": text("time,a,b", lambda t: f"{100 * t:.0f},{t:.2f}"),
    "row of units": text("time,a,b\ns,mg,[mg]", scale=9.80665e-3),
    "g": text("Time,a [g],b [G]", scale=9.80665),
    "cm/s²": text("t,a (cm/s²),b / cm s^-2", scale=0.01),
    "windows encoding": text("t,a (cm/s²),b (cm/s²)", scale=0.01).encode("cp1252"),
    "Excel's Unicode text": text("t,a (cm/s²),b (cm/s²)", scale=0.01).encode("utf-16"),
    "a damaged byte in a footer": text("t,a (µg),b (µg)", scale=9.80665e-6).encode() + b"end\xff",
    "suffixes": text("time_ms,a_mg,b_mg", lambda t: f"{1000 * t:.0f}", 9.80665e-3),
    "index and remarks": text(
        ",time,a,b,note", lambda t: f"{100 * t:.0f},{t:.2f}", row="{},{},{},ok"
    ),
    "other sensors": text("time,acc1,acc2,gyro,speed (m/s),RH (%)", row="{},{},{},1,2,3"),
    "time of day over midnight": text("time,a,b", dated("%H:%M:%S.%f")),
    "typographic minus": text().replace("-", "−").replace("e−", "e-"),
    "cut in its last row": text() + "6.00,0.1",
}
DATED = {
    "ISO": text("time,a,b", dated("%Y-%m-%dT%H:%M:%S.%fZ")),
    "offset": text("time,a,b", lambda t: dated("%Y-%m-%d %H:%M:%S.%f+02:00")(t + 7200)),
    "day first": text("when,a,b", dated("%d/%m/%Y %H:%M:%S.%f")),
    "month first": text("when,a,b", dated("%m/%d/%Y %I:%M:%S.%f %p")),
    "month's name": text("when,a,b", dated("%d-%b-%Y %H:%M:%S.%f")),
    "two columns": text("date,time,a,b", dated("%d.%m.%Y,%H:%M:%S.%f")),
    "whole seconds": text("time,a,b", dated("%Y-%m-%d %H:%M:%S")),
    "epoch ms": text("timestamp,a,b", lambda t: f"{1000 * (START.timestamp() + t):.0f}"),
    "serial": text("time,a,b", lambda t: f"{(START.timestamp() + t) / 86400 + 25569:.10f}"),
}
REFUSED = {
    "line 7, column 'a .*'about 3'": edited(7, "0.05,about 3,1"),
    "line 2, column 'b .*'x'": edited(2, "0.00,0.1,x"),
    "line 602, .*'Total'": text() + "Total,1.5,2.5\n",
    "goes back by .* row 601": text() + text(""),
    "commas were both": text().replace(".", ","),
    "ambiguous: the day or the month": text("time,a,b", dated("03/04/%Y 10:00:%S.%f")),
    "unknown unit": text("time,a,b", lambda t: f"{1000 * t:.0f}"),
    "no time column": text("a,b", row="{1},{2}"),
    "no acceleration among": text("time,a (mm),b (mm)"),
    "no rows of numbers": "time,a,b\n",
    "UTF-8": text().encode("utf-32"),
    "'a .æg.' is garbled": text("t,a (µg),b (µg)").encode("cp850"),
    "does not advance": text(stamp=lambda t: f"{6 - t:.2f}"),
    "'01/01/2026' is ambiguous": "date,strain\n01/01/2026,1\n01/02/2026,2\n01/03/2026,4\n",
    "empty": "",
    "longer than": "1,2\n" * 100 + "1," * 700_000,
}


@pytest.mark.parametrize("name", [*SAME, *DATED])
def test_a_table_as_users_save_it_gives_the_clean_result(csv, name):
    found = csv((SAME | DATED)[name])
    assert found.samples == pytest.approx(VALUES, abs=1e-6)
    assert (found.source.rate_hz, found.gaps_s) == (100, [])
    assert found.start_s == pytest.approx(START.timestamp() if name in DATED else 0, abs=1e-4)


@pytest.mark.parametrize("message", REFUSED)
def test_an_unreadable_or_ambiguous_table_is_refused_with_the_cause(csv, message):
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        csv(REFUSED[message])


@pytest.mark.parametrize("heading", ["temp °F", "air_°F", "Temp°F", "°F", "T (°F)", "temp ºF"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "cp437", "cp850", "mac_roman"])
def test_fahrenheit_is_read_rightly_or_refused(csv, heading, encoding):
    content = text(f"time,Sud,côtéC,{heading}", row="{},{},{},68").encode(encoding)
    if encoding in ("utf-8", "cp1252"):
        assert csv(content).samples[:, 2] == pytest.approx(20, abs=1e-4)
    else:
        with pytest.raises(InputError, match="garbled"):
            csv(content)


@pytest.mark.parametrize("heading", ["roof µg", "roof_µg", "roof cm/s²", "B1 µm/m"])
def test_no_other_unit_of_a_dos_table_is_taken_for_part_of_a_name(csv, heading):
    with pytest.raises(InputError, match="garbled"):
        csv(text(f"time,a,{heading}").encode("cp850"))


def test_options_settle_what_a_table_leaves_open(csv):
    assert csv(REFUSED["unknown unit"], rate_hz=100).end_s == pytest.approx(6)
    march = csv(text("time,a,b", lambda t: f"03/04/2026 00:00:{t:05.2f}"), date_order="mdy")
    assert march.start_s == datetime(2026, 3, 4, tzinfo=UTC).timestamp()
    assert csv("Sample rate: 250 Hz\n" + REFUSED["no time column"]).source.rate_hz == 250
    assert csv(text("time,a,b"), unit="2 mg").samples == pytest.approx(VALUES * 0.0196133, abs=1e-7)


@pytest.mark.parametrize(
    ("title", "rate_hz"),
    [
        ("Sample rate: 62,5 Hz", 62.5),
        ("Sampling frequency (kHz);2", 2000),
        ("# fs=2.5e+02 range=2", 250),
        ("rate_hz,200,,", 200),
        ("Baud rate: 115200\nData rate: 125Hz", 125),
        ("dt = 4 ms", 250),
        ("Time Step = 0.005 sec", 200),
        ("dt: 5", 100),
        ("FS: 2 g", 100),
        ("Sample rate: 10 ms", 100),
        ("Sample rate: 1,000 Hz", 100),
        ("Sample rate: 1 000 Hz", 100),
    ],
)
def test_only_a_title_that_plainly_states_the_rate_comes_before_the_option(csv, title, rate_hz):
    assert csv(f"{title}\n{REFUSED['no time column']}", rate_hz=100).source.rate_hz == rate_hz


def test_a_rate_does_not_excuse_rows_in_reverse(csv):
    with pytest.raises(InputError, match="must rise"):
        csv(REFUSED["does not advance"], rate_hz=100)


def test_hourly_rows_show_which_number_is_the_day(csv):
    rows = [f"03/{day:02}/2026 {hour}:00,{hour}" for day in (4, 5) for hour in range(24)]
    found = csv("\n".join(["date,strain", *rows]))
    assert found.start_s == datetime(2026, 3, 4, tzinfo=UTC).timestamp()


def test_an_unnamed_time_in_the_last_column_is_no_acceleration(csv):
    found = csv(text("", row="{1},{2},{0}"), rate_hz=100)
    assert found.samples == pytest.approx(VALUES, abs=1e-6)


def test_one_column_of_decimal_commas_is_one_channel(csv):
    found = csv(text("roof", row="{1}").replace(".", ","), rate_hz=100)
    assert found.samples == pytest.approx(VALUES[:, :1])


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "-"])
def test_a_missing_value_is_passed_on_as_nan(csv, cell):
    found = csv(edited(7, f"0.05,{cell},1"))
    assert np.argwhere(np.isnan(found.samples)).tolist() == [[5, 0]]


@pytest.mark.parametrize("lost", [1, 250])
def test_lost_rows_are_a_gap(csv, lost):
    lines = text().split("\n")
    found = csv("\n".join(lines[:200] + lines[200 + lost :]))
    assert (found.gaps_s, found.source.rate_hz) == ([lost / 100], 100)


@pytest.mark.parametrize(
    ("rate_hz", "stamp"),
    [
        (128, lambda t, _: f"{t:.2f}"),
        (60, lambda t, _: f"{t:.2f}"),
        (256, lambda t, _: f"{t + 950:g}"),
        (100.8, lambda t, noise: f"{t + 0.002 * noise:.6f}"),
        (50, lambda t, _: f"{t // 0.2 * 0.2:.1f}"),
    ],
)
def test_rounded_or_jittering_times_give_the_true_rate_and_no_gap(csv, monkeypatch, rate_hz, stamp):
    monkeypatch.setattr("swaywatch.io.formats.text.BLOCK_BYTES", 50_000)
    noise = np.random.default_rng(1).normal(size=20_000).round(3)
    rows = [f"{stamp(n / rate_hz + 1e-9, one)},{one}" for n, one in enumerate(noise)]
    found = csv("\n".join(["time (s),a", *rows]))
    assert found.gaps_s == []
    assert found.end_s == pytest.approx(20_000 / rate_hz, rel=1e-3)
    assert found.samples[:, 0] == pytest.approx(noise, abs=1e-6)


def test_a_clock_that_changes_pace_is_followed(csv, monkeypatch):
    monkeypatch.setattr("swaywatch.io.formats.text.BLOCK_BYTES", 50_000)
    times = np.r_[np.arange(10_000) / 100, 100 + np.arange(20_000) / 98]
    found = csv("\n".join(["time (s),a", *(f"{t:.4f},{np.sin(t):.4f}" for t in times)]))
    assert found.gaps_s == []
    assert (found.end_s, found.blocks[-1].rate_hz) == pytest.approx((times[-1], 98), rel=1e-3)


def test_a_phyphox_export_leaves_out_the_derived_column(csv):
    axes = ",".join(f'"Linear Acceleration {axis} (m/s^2)"' for axis in "xy")
    found = csv(
        text(
            f'"Time (s)",{axes},"Absolute acceleration (m/s^2)"',
            "{:.9E}".format,
            row="{},{},{},1E0",
        )
    )
    assert found.names == ["Linear Acceleration x", "Linear Acceleration y"]


def test_a_sensor_logger_export_is_dated_by_its_nanoseconds(csv):
    stamp = lambda t: f"{1_700_000_000_000_000_000 + round(t * 1e9)},{t + 0.05:.3f}"  # noqa: E731
    found = csv(text("time,seconds_elapsed,z,y,x", stamp, row="{},0.01,{},{}"))
    assert (found.names, found.start_s, found.source.rate_hz) == (["z", "y", "x"], 1.7e9, 100)


def test_gravity_of_one_on_three_axes_is_read_as_g(csv):
    found = csv(text("time,gFx,gFy,gFz,TgF", row="{},{},{},1.0,1.0"))
    assert found.samples[0] == pytest.approx(9.80665 * np.r_[VALUES[0], 1])


def test_gravity_of_one_on_each_of_two_sensors_is_read_as_g(csv):
    found = csv(text("time,x1,y1,z1,x2,y2,z2", row="{0},{1},{2},1.0,{1},{2},0.99"))
    assert found.samples[0, [2, 5]] == pytest.approx([9.80665, 0.99 * 9.80665])


@pytest.mark.parametrize("heading", ["tempF", "tempf", "TemperatureF"])
def test_fahrenheit_is_known_with_no_space_before_it(csv, heading):
    found = csv(text(f"time,a,b,{heading}", row="{},{},{},50"))
    assert (found.kinds[2], found.samples[0, 2]) == ("temperature", pytest.approx(10))


def test_temperatures_are_known_by_their_headings(csv):
    found = csv(text("time,a,b,Temp (°F),cpu_temp,air_temp_c", row="{},{},{},50,41,"))
    assert found.kinds[2:] == ["temperature", "chip_temperature", "temperature"]
    assert found.samples[0, 2:4] == pytest.approx([10, 41])


@pytest.mark.parametrize("heading", ["wall (microstrain)", "wall [µε]", "strain_1", "wall (µm/m)"])
def test_an_hourly_strain_log_keeps_its_times_and_precision(csv, heading):
    hours = [0, 1, 2, 3, 7, 8.1, 9]
    rows = [f"{dated('%Y-%m-%d %H:%M')(3600 * h + 2)},{1200.001 + h},{10 + h},55" for h in hours]
    found = csv("\n".join([f"date,{heading},temperature,humidity", *rows]))
    assert (found.kinds, found.source.rate_hz) == (
        ["strain", "temperature"],
        pytest.approx(1 / 3600),
    )
    assert [(b.start_s - found.start_s) / 3600 for b in found.blocks] == pytest.approx(hours)
    assert found.samples[:, 0] == pytest.approx(1e-6 * (1200.001 + np.array(hours)), rel=1e-12)


def test_channels_choose_rename_and_turn_columns(csv):
    channels = [
        {"name": "Y2", "input": "B", "floor": 2, "direction": "-y"},
        {"name": "X2", "input": 1, "unit": "g"},
    ]
    found = csv(text(), channels=channels)
    assert found.samples == pytest.approx(VALUES[:, ::-1] * [-1, 9.80665], abs=1e-6)
    assert (found.source.channels[0].floor, found.source.channels[0].direction) == (2, "y")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"input": 0}], "is the time"),
        ([{"input": "c"}], "no input 'c'.*1 'a'"),
        ([{"input": 1, "kind": "strain"}], "no unit of strain"),
        ([{"input": 1, "unit": "furlong"}], "no unit of acceleration"),
        ([{"input": 1, "name": "n"}, {"input": 2, "name": "n"}], "two channels are named"),
        ([{"input": 1, "name": "m"}, {"input": "a", "name": "n"}], "two channels read"),
    ],
)
def test_a_wrong_channel_entry_names_the_fix(csv, entries, message):
    with pytest.raises(InputError, match=message):
        csv(text(), channels=entries)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from(
            [
                *',;\t\n\n\n" -#',
                "1",
                "2.5",
                "1e999",
                "t",
                "time",
                "(g)",
                "nan",
                "12:00",
                "2026-02-31",
                "1/2/2026",
                "\n0.1,1\n0.2,2\n",
            ]
        )
    )
)
def test_any_text_is_read_or_refused(csv, pieces):
    try:
        found = csv("".join(pieces), rate_hz=100)
    except InputError as error:
        assert "a.csv" in str(error)
    else:
        assert found.samples.shape[1] == len(found.names)
