"""Mutated configurations, model files and recordings."""

import gzip
import io
import json
import tempfile
import zipfile
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import polars as pl
import pymseed
import scipy.io
import soundfile
import xlsxwriter
import yaml
from msgspec import structs

from benchmarks.fuzz import subjects
from benchmarks.fuzz.mutate import spoil_array, spoil_bytes, spoil_tree
from benchmarks.fuzz.subjects import RATE_HZ, SECONDS
from benchmarks.scratch import PROJECT
from swaywatch import config, models
from swaywatch.diagnosis.baseline import Baseline
from swaywatch.diagnosis.classifier.classify import Classifier
from swaywatch.diagnosis.monitor import Monitor, Settings
from swaywatch.dsp.spectra import spectrum
from swaywatch.io.source import FileSource
from swaywatch.models.layout import Mismatch
from swaywatch.runtime.modelfile import ModelFile
from swaywatch.signals import Window
from swaywatch.sources.registry import open_sources
from swaywatch.storage.rows import Parts
from swaywatch_sim.building import load_building
from swaywatch_sim.conditions import Field
from swaywatch_sim.stream import Stream
from swaywatch_sim.structure import Structure
from testkit import instrument_files
from testkit.site import baseline_of

DATED = ("dated.csv", "mseed", "txt", "toa5.dat", "jsonl", "monitor.log")
TABLES = ("csv", "rows.csv", "clocks.csv", "dicts.log", "xlsx", "parquet", "zip", "csv.gz")
OURS = ("npy", "mat", "wav", *TABLES, *DATED)
FORMATS = (*OURS, *(suffix[1:] for suffix in instrument_files.WRITERS))
START_S = 1_800_000_000
HEADER = "time,X (m/s^2),Y (m/s^2)"
# What stands above the samples, and the form of each sample's lines.
LINES = {
    "csv": (f"{HEADER}\n", "{t},{x},{y}\n"),
    "dated.csv": (f"{HEADER}\n", "{date},{x},{y}\n"),
    "rows.csv": ("time,axis,value (m/s^2)\n", "{t},X,{x}\n{t},Y,{y}\n"),
    "clocks.csv": ("time,X (m/s^2),time,Y (m/s^2)\n", "{t},{x},{t},{y}\n"),
    "toa5.dat": ('"TOA5"\nTIMESTAMP,X,Y\nTS,m/s^2,m/s^2\n,Smp,Smp\n', '"{date}",{x},{y}\n'),
    "dicts.log": ("Units: m/s^2\n", "{{'t': {t}, 'X': {x}, 'Y': {y}}}\n"),
    "monitor.log": ("", "{date} -> X: {x}, Y: {y} m/s^2\n"),
}
MODEL_SETTINGS = Settings(20)
STOREY_BLOCK_WINDOWS = 11
MORE_SOURCES: list[dict[str, Any]] = [
    {"type": "file", "path": "noise.npy", "rate_hz": RATE_HZ, "unit": "m/s^2", "speed": 0},
    {"type": "iio", "device": "adxl355", "rate_hz": 250, "trigger": "t"},
    {"type": "audio", "device": "333D01"},
    {"type": "mqtt", "topic": "air", "every_s": 60, "channels": [{"name": "air", "unit": "degF"}]},
]


@cache
def _configurations() -> list[Any]:
    paths = sorted((PROJECT / "deploy").rglob("*.yaml"))
    seeds = [yaml.safe_load(path.read_text()) for path in paths]
    seeds = [seed for seed in seeds if "sources" in seed]
    recorded = MORE_SOURCES[0] | {"channels": subjects.entries(0, 1)}
    return seeds + [seeds[0] | {"sources": [entry]} for entry in (*MORE_SOURCES, recorded)]


def configuration(chance: Random, folder: Path) -> list[str]:
    """Live sources are made, which touches no device or socket, and never read."""
    seed = chance.choice(_configurations())
    if chance.random() < 0.6:
        text = yaml.safe_dump(spoil_tree(seed, chance)).encode()
    else:
        text = spoil_bytes(yaml.safe_dump(seed).encode(), chance)
    (folder / "node.yaml").write_bytes(text)
    np.save(folder / "noise.npy", subjects.motion(healthy=False))
    node = config.load(folder / "node.yaml")
    if any(source.live for source in open_sources(node)):
        return []
    unpaced = [entry | {"speed": 0} for entry in node.sources]
    return subjects.follow(node, open_sources(structs.replace(node, sources=unpaced)), most=1)


@cache
def _shipped() -> tuple[dict[str, bytes], Parts, Baseline, list[Window]]:
    """The model's entries; a learned frame, its baseline, and its next windows."""
    with zipfile.ZipFile(models.locate("builtin:g5")) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    stream = Stream(Structure(load_building("g5"), 1), Field(noise_ug=2), 1, 50)
    windows = [window for _ in range(35 + STOREY_BLOCK_WINDOWS) if (window := stream.window())]
    monitor = Monitor(MODEL_SETTINGS, None)
    for window in windows[:35]:
        monitor.assess(window)
    assert baseline_of(monitor)
    return entries, monitor.parts(), baseline_of(monitor), windows[35:]


def model(chance: Random, folder: Path) -> list[str]:
    """Spoiled inside the archive as well, where its checksums do not guard."""
    entries, parts, baseline, windows = _shipped()
    name = chance.choice(("", "", "manifest.json", "network.tflite", chance.choice(list(entries))))
    data = entries.get(name, b"")
    if name.endswith(".json") and chance.random() < 0.8:
        manifest = json.loads(data)
        records = {key: manifest.pop(key) for key in ("provenance", "scores")}
        data = json.dumps(spoil_tree(manifest, chance) | records).encode()
    elif name.endswith(".npy") and chance.random() < 0.8:
        np.save(saved := io.BytesIO(), spoil_array(np.load(io.BytesIO(data)), chance))
        data = saved.getvalue()
    else:
        data = spoil_bytes(data, chance)
    path = folder / "model.swm"
    if name:
        with zipfile.ZipFile(path, "w") as archive:
            for entry, content in (entries | {name: data}).items():
                archive.writestr(entry, content)
    else:
        path.write_bytes(spoil_bytes(models.locate("builtin:g5").read_bytes(), chance))

    node = structs.replace(subjects.CONFIG, model=str(path), state_dir=folder)
    loaded = ModelFile(node).load(used_before=False)
    assert loaded
    # Fitting the frame is slow, so the whole monitor runs only where the change may reach that.
    if "storey" in name or (name.endswith(".json") and chance.random() < 0.25):
        monitor = Monitor(MODEL_SETTINGS, loaded, parts)
        for window in windows:
            monitor.assess(window)
        return []
    try:
        classifier = Classifier(loaded, baseline)
    except Mismatch:
        return []
    classifier.name(classifier.predict(windows[0], spectrum(windows[0])).evidence, 1)
    return []


@cache
def _saved(kind: str, healthy: bool) -> bytes:
    samples, file = subjects.motion(healthy), io.BytesIO()
    counts = np.rint(samples * 3.85e5).astype(np.int32)
    if kind == "npy":
        np.save(file, samples)
    elif kind == "mat":
        scipy.io.savemat(file, {"data": samples, "fs": float(RATE_HZ)})
    elif kind == "wav":
        soundfile.write(file, samples, RATE_HZ, "FLOAT", format="WAV")
    elif kind == "mseed":
        traces = pymseed.MS3TraceList()
        for code, column in zip("EN", counts.T.copy(), strict=True):
            source = f"FDSN:AM_R1_00_E_N_{code}"
            traces.add_data(source, column, "i", RATE_HZ, starttime_seconds=START_S)
        file.writelines(traces.generate(max_record_length=512, format_version=2))
    elif kind == "txt":
        for second, rows in enumerate(np.split(counts, SECONDS)):
            file.writelines(line + b"\n" for line in datagrams(START_S + second, rows))
    elif kind == "parquet":
        times_s = np.arange(len(samples)) / RATE_HZ
        pl.DataFrame(np.c_[times_s, samples], HEADER.split(",")).write_parquet(file)
    elif kind == "xlsx":
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER.split(","))
            for row, values in enumerate(samples.tolist()):
                sheet.write_row(row + 1, 0, [row / RATE_HZ, *values])
    elif kind == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("Accelerometer.csv", _saved("csv", healthy))
            archive.writestr("Gyroscope.csv", "time,x,y\n0,1,2\n")
    elif kind == "csv.gz":
        file.write(gzip.compress(_saved("csv", healthy), mtime=0))
    elif kind == "jsonl":
        for second, (x, y) in enumerate(part.T.tolist() for part in np.split(samples, SECONDS)):
            block = {"t": START_S + second, "unit": "m/s^2", "X": x, "Y": y}
            file.write(json.dumps(block).encode() + b"\n")
    elif kind in LINES:
        top, line = LINES[kind]
        start = datetime.fromtimestamp(START_S, UTC)
        file.write(top.encode())
        for row, (x, y) in enumerate(samples):
            date = (start + timedelta(seconds=row / RATE_HZ)).isoformat(timespec="milliseconds")
            file.write(line.format(t=row / RATE_HZ, date=date, x=f"{x:.3e}", y=f"{y:.3e}").encode())
    else:
        with tempfile.TemporaryDirectory() as folder:
            instrument_files.WRITERS[f".{kind}"](
                path := Path(folder, f"a.{kind}"), samples, RATE_HZ
            )
            return path.read_bytes()
    return file.getvalue()


def datagrams(start_s: float, counts: np.ndarray) -> list[bytes]:
    return [
        f"{{'{code}', {start_s:.3f}, {', '.join(map(str, column))}}}".encode()
        for code, column in zip(("ENE", "ENN"), counts.T.tolist(), strict=True)
    ]


def replay(kind: str, data: bytes, folder: Path) -> list[str]:
    path = folder / f"recording.{kind}"
    path.write_bytes(data)
    options: dict[str, Any] = {"path": str(path)}
    options |= {"rate_hz": RATE_HZ} if kind == "npy" else {}
    options |= {"unit": "m/s^2"} if kind == "wav" else {}
    source = FileSource(options, subjects.CONTEXT)
    if len(source.columns) == len(subjects.CHANNELS):  # some formats hold only one
        options["channels"] = subjects.entries(*source.columns)
        source = FileSource(options, subjects.CONTEXT)
    start_s = START_S if kind in DATED else 0 if kind in OURS else _start_s(kind)
    return subjects.follow(subjects.CONFIG, [source], start_s=start_s)


@cache
def _start_s(kind: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"a.{kind}")).write_bytes(_saved(kind, True))
        return FileSource({"path": str(path)}, subjects.CONTEXT).start_s or 0


def recording(chance: Random, folder: Path) -> list[str]:
    """A healthy recording may rightly stay `normal`, so only the states from noise count."""
    kind, healthy = chance.choice(FORMATS), chance.random() < 0.3
    states = replay(kind, spoil_bytes(_saved(kind, healthy), chance), folder)
    return [] if healthy else states


def check_unspoiled(folder: Path) -> None:
    """Without this, a seed that is refused anyway would pass every case."""
    for kind in FORMATS:
        states = replay(kind, _saved(kind, True), folder)
        assert states == ["normal"] or (states and kind not in OURS), kind
        _saved(kind, False)
