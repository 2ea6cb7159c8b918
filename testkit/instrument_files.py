"""Writes files as instruments and strong-motion agencies do."""

import numpy as np

START_S = 1_773_489_600.0  # noon on 14 March 2026, UTC


def stationxml(path, gains, start="2000-01-01T00:00:00Z"):
    """`gains` maps NET.STA.LOC.CHA to the counts per unit, and that unit."""
    parts = []
    for codes, (counts, unit) in gains.items():
        network, station, location, channel = codes.split(".")
        parts.append(
            f'<Network code="{network}"><Station code="{station}">'
            f'<Channel code="{channel}" locationCode="{location}" startDate="{start}">'
            f"<Response><InstrumentSensitivity><Value>{counts}</Value><Frequency>1</Frequency>"
            f"<InputUnits><Name>{unit}</Name></InputUnits></InstrumentSensitivity></Response>"
            "</Channel></Station></Network>"
        )
    root = '<FDSNStationXML xmlns="http://www.fdsn.org/xml/station/1" schemaVersion="1.2">'
    path.write_text(f'<?xml version="1.0"?>\n{root}{"".join(parts)}</FDSNStationXML>')
    return path


def _rows(values, per_line, layout):
    cells = [format(value, layout) for value in values]
    return "".join(
        "".join(cells[at : at + per_line]) + "\n" for at in range(0, len(cells), per_line)
    )


def miniseed(path, samples, rate_hz, codes="XX.T..HNE", start_s=START_S, stated_hz=None):
    """One channel, in records of 100 samples. Their stamps follow `rate_hz`."""
    import pymseed

    whole = samples.dtype.kind == "i"
    encoding = pymseed.DataEncoding.INT32 if whole else pymseed.DataEncoding.FLOAT32
    record = pymseed.MS3Record(512, encoding)
    record.formatversion, record.samprate = 2, stated_hz or rate_hz
    record.sourceid = pymseed.nslc2sourceid(*codes.split("."))
    with path.open("ab") as file:
        for row in range(0, len(samples), 100):
            record.starttime = round((start_s + row / rate_hz) * 1e4) * 100_000
            part = samples[row : row + 100].astype(np.int32 if whole else np.float32)
            file.writelines(record.generate(part, "i" if whole else "f"))


def seismic(path, name, columns, rate_hz, codes=("CE.B1..HNE", "CE.B1..HNN"), **header):
    """Any format that ObsPy writes."""
    import obspy

    stream = obspy.Stream()
    for column, own in zip(columns.T, codes, strict=False):
        stats = {"sampling_rate": rate_hz, "starttime": obspy.UTCDateTime(START_S)}
        stream += obspy.Trace(np.ascontiguousarray(column), stats | header)
        stream[-1].id = own
    stream.write(str(path), name)


def sac(path, samples, rate_hz, idep=8):
    seismic(path, "SAC", 1e9 * samples[:, :1], rate_hz, sac={"idep": idep})


def slist(path, samples, rate_hz):
    seismic(path, "SLIST", 100 * samples, rate_hz, ascii={"unit": "CM/S**2"})


def knet(path, samples, rate_hz, direction="E-W"):
    when = "2026/03/14 21:00:15"  # Japan's time, 15 s after the first sample
    header = {"Origin Time": when, "Lat.": 35, "Long.": 139, "Depth. (km)": 10, "Mag.": 5}
    header |= {"Station Code": "TST001", "Station Lat.": 35, "Station Long.": 139}
    header |= {"Station Height(m)": 10, "Record Time": when, "Sampling Freq(Hz)": f"{rate_hz:g}Hz"}
    header |= {"Duration Time(s)": int(len(samples) / rate_hz), "Dir.": direction}
    header |= {"Scale Factor": "2000(gal)/8388608", "Max. Acc. (gal)": 1}
    header |= {"Last Correction": when, "Memo.": ""}
    counts = np.round(samples[:, 0] * 8388608 / 20).astype(int)
    path.write_text("".join(f"{k:<18}{v}\n" for k, v in header.items()) + _rows(counts, 8, "9d"))


def at2(path, samples, rate_hz, component="090", what="ACCELERATION TIME SERIES IN UNITS OF G"):
    path.write_text(
        f"PEER NGA STRONG MOTION DATABASE RECORD\nNowhere, 3/14/2026, Roof, {component}\n{what}\n"
        f"NPTS={len(samples):7d}, DT={1 / rate_hz:8.4f} SEC,\n"
        + _rows(samples[:, 0] / 9.80665, 5, "15.7E")
    )


def esm(path, samples, rate_hz):
    path.write_text(
        f"STATION_CODE: ROOF\nSAMPLING_INTERVAL_S: {1 / rate_hz:f}\nNDATA: {len(samples)}\n"
        "DATE_TIME_FIRST_SAMPLE_YYYYMMDD_HHMMSS: 20260314_120000.000\nSTREAM: HNE\n"
        "UNITS: cm/s^2\nDATA_TYPE: ACCELERATION\n" + _rows(samples[:, 0] * 100, 1, "15.7E")
    )


def csmip(path, samples, rate_hz):
    parts = []
    for number, column in enumerate(samples.T, 1):
        parts.append(
            f"Corrected accelerogram   12345-B0001-26073.01   Chan {number:2}:  90 Deg  from\n"
            "12345-B0001-26073.01    Start time:  3/14/26, 12:00: 0.0 UTC (GPS)\n"
            f"Station No. 12345   35.000N, 120.000W\nChan {number:2}:  90 Deg    Location: Roof\n"
        )
        for what, unit in (("accel", "cm/sec2"), ("veloc", "cm/sec"), ("displ", "cm")):
            parts.append(
                f"{len(column):6} points of {what} data equally spaced at {1 / rate_hz:6.3f} sec, "
                f"in {unit}. (8f10.5)\n"
                + _rows(column * (100 if what == "accel" else 7), 8, "10.5f")
            )
        parts.append(f"/&  ----------  End of data for channel {number:2}  ----------\n")
    path.write_text("".join(parts))


def geonet(path, samples, rate_hz):
    numbers = np.zeros(100)
    numbers[[8, 9, 18, 19]], numbers[33:36], numbers[65] = (
        (2026, 3, 14, 12),
        len(samples),
        1 / rate_hz,
    )
    parts = []
    for component, column in zip(("N10E", "Up", "S80E"), samples.T, strict=False):
        text = ["Corrected accelerogram 20260314_120000_ROOF GNS Science", "Site ROOF", *"-" * 10]
        parts += [f"{line}\n" for line in (*text, f"Component {component}", *"---")]
        parts += [_rows(numbers[:40], 10, "8.0f"), _rows(numbers[40:], 10, "8.4f")]
        parts += [_rows(scale * column, 10, "8.1f") for scale in (1000, 60, 4)]
    path.write_text("".join(parts))


def smc(path, samples, rate_hz, title="2 CORRECTED ACCELEROGRAM"):
    integers, reals = np.full(48, -32768), np.full(50, 1.7e38)
    integers[1:7], integers[15:17], reals[1] = (2026, 73, 12, 0, 0, 0), (1, len(samples)), rate_hz
    text = [title, "*", "1234a", "*", "*", "station = A building   component= 90", *"*****"]
    path.write_text(
        "\n".join([*text, _rows(integers, 8, "10d") + _rows(reals, 5, "15.7E") + "| A comment\n"])
        + _rows(100 * samples[:, 0], 8, "10.3E")
    )


def tdms(path, samples, rate_hz, groups=("Data",)):
    import nptdms

    with nptdms.TdmsWriter(path) as file:
        for number, group in enumerate(groups):
            start = np.datetime64(int(START_S) + 3600 * number, "s").astype("M8[us]")
            stated = {"wf_increment": 1 / rate_hz, "unit_string": "g", "wf_start_time": start}
            for part in np.array_split(samples / 9.80665, 3):
                file.write_segment(
                    [nptdms.ChannelObject(group, f"ai{n}", c, stated) for n, c in enumerate(part.T)]
                )


def lvm(path, samples, rate_hz, times="No", segments=1, step_s=None):
    lines = ["LabVIEW Measurement\t", "Separator\tTab", "Decimal_Separator\t,"]
    lines += [f"X_Columns\t{times}", "***End_of_Header***\t"]
    between = "\t\t" if times == "Multi" else "\t"
    for rows in np.array_split(np.arange(len(samples)), segments):
        header = {"Samples": len(rows), "Date": "2026/03/14", "Y_Unit_Label": "m/s^2", "X0": 0}
        header |= {"Time": f"12:00:{rows[0] / rate_hz:09.6f}", "Delta_X": step_s or 1 / rate_hz}
        lines += ["\t", f"Channels\t2{between}\t"]
        lines += [f"{key}\t{value}{between}{value}\t" for key, value in header.items()]
        second = "X_Value\t" * (times == "Multi")
        lines += ["***End_of_Header***\t", f"X_Value\tRoof (east)\t{second}Ground\tComment"]
        for row in rows:
            time = "" if times == "No" else f"{row / rate_hz:.6f}"
            second = f"{time}\t" * (times == "Multi")
            lines.append(f"{time}\t{samples[row, 0]:.6f}\t{second}{samples[row, 1]:.6f}")
    path.write_text("\n".join(lines).replace(".", ",") + "\n")


def uff(path, samples, rate_hz, function=1, quantity=12, unit="m/s²", binary=False):
    parts = []
    for node, column in enumerate(samples.T, 1):
        data = column.astype("<f4").tobytes() if binary else _rows(column, 6, "13.5E").encode()
        mark = (
            f"    58b{1:6}{2:6}{11:12}{len(data):12}{0:6}{0:6}{0:12}{0:12}" if binary else "    58"
        )
        header = ["    -1", mark, "Time", *["NONE"] * 3, ""]
        header.append(
            f"{function:5}{0:10}{0:5}{0:10} {'NONE':10}{node:10}{1:4} {'NONE':10}{0:10}{0:4}"
        )
        header.append(f"{2:10}{len(column):10}{1:10}{0:13.5E}{1 / rate_hz:13.5E}{0:13.5E}")
        for kind, label in ((17, "s"), (quantity, unit), (0, "NONE"), (0, "NONE")):
            header.append(f"{kind:10}{0:5}{0:5}{0:5} {'NONE':20} {label:20}")
        parts.append("\n".join([*header, ""]).encode() + data + b"    -1\n")
    path.write_bytes(b"".join(parts))


def hdf5(path, samples, rate_hz):
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs["sampling_rate"] = rate_hz
        file["positions"] = np.ones((2, 3))
        file["data/acc"] = 100 * samples
        file["data/acc"].attrs.update(units="cm/s^2", channel_names=["roof", "ground"])


# Each takes a path, samples by two channels in m/s², and the rate. Some keep only the first.
WRITERS = {
    ".sac": sac,
    ".slist": slist,
    ".knet": knet,
    ".at2": at2,
    ".asc": esm,
    ".v2": csmip,
    ".v2a": geonet,
    ".smc": smc,
    ".tdms": tdms,
    ".lvm": lvm,
    ".uff": uff,
    ".h5": hdf5,
}
