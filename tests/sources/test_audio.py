import json
import os
import subprocess
import sys
from ctypes.util import find_library

import numpy as np
import pytest

from swaywatch.io import digiducer
from swaywatch.sources.audio import Decimator
from testkit.needs import lacking

NAME = "333D01_10544543667971972140623"

# PortAudio reads ALSA's configuration once in a process, so the story has a process of its own.
STORY = """
import json, os, sys
from pathlib import Path
from threading import Event
import sounddevice
from swaywatch.acquisition.buffers import joins
from swaywatch.sources import audio
from swaywatch.sources.base import Context, SensorError

audio.POLL_S, audio.SILENT_S = 0.001, 0.05
source = audio.AudioSource({}, Context(Path(), "here"))
told = {}

def failure(blocks):
    try:
        next(blocks)
    except SensorError as error:
        return str(error)

def unplugged(_):
    raise sounddevice.PortAudioError("Device unavailable")

told["absent"] = failure(source.blocks(Event()))
os.rename("waiting.raw", "sensor.raw")
blocks = source.blocks(Event())
first, second = next(blocks), next(blocks)
told["rate_hz"], told["joined"] = first.rate_hz, joins(first, second)
told["samples"] = first.samples[:, 0].tolist() + second.samples[:, 0].tolist()

stream = sounddevice.InputStream
read, available, flags = stream.read, stream.read_available, [True]
stream.read = lambda *given: (read(*given)[0], bool(flags and flags.pop()))
told["joined_after_overflow"], told["problems"] = joins(second, next(blocks)), source.problems
stream.read_available = property(unplugged)
told["unplugged"] = failure(blocks)
stream.read_available = available
told["back"] = len(next(source.blocks(Event())).samples)
other = audio.AudioSource({"device": "plain"}, Context(Path(), "here"))
told["uncalibrated"] = failure(other.blocks(Event()))
json.dump(told, sys.stdout)
"""


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    if not find_library("portaudio"):
        lacking("PortAudio is not installed")
    home = tmp_path_factory.mktemp("home")
    wave = np.sin(2 * np.pi * 10 * np.arange(80_000) / 8000)
    hum = np.sin(2 * np.pi * 1190 * np.arange(80_000) / 8000)  # it would fold down to 10 Hz
    counts = np.outer(0.5 * wave + hum, [36679, 71972]).round().astype("<i4") << 8
    counts.tofile(home / "waiting.raw")
    device = 'pcm."{}" {{ type file slave.pcm {{ type null }} file "/dev/null" infile "{}" }}\n'
    names = NAME, "plain"
    (home / ".asoundrc").write_text("".join(device.format(n, home / "sensor.raw") for n in names))
    story = subprocess.run(
        [sys.executable, "-c", STORY],
        cwd=home,
        env=os.environ | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert story.returncode == 0, story.stderr
    return json.loads(story.stdout)


def test_a_digiducer_is_calibrated_from_its_name_through_real_portaudio(told):
    samples = np.array(told["samples"][:1200])
    lines = np.abs(np.fft.rfft(samples)) * 2 / len(samples)
    assert (told["rate_hz"], told["joined"], lines.argmax()) == (400, True, 30)
    assert lines.max() == pytest.approx(0.5, rel=1e-3)


def test_a_usb_sensor_is_found_when_plugged_in_and_again_after_being_unplugged(told):
    assert "Plug the sensor in" in told["absent"]
    assert "Check its USB cable" in told["unplugged"]
    assert told["back"] > 0


def test_an_overflow_is_counted_and_not_stitched_over(told):
    assert not told["joined_after_overflow"]
    assert "1 overflows" in told["problems"][0]


def test_an_input_without_calibration_asks_for_its_scale(told):
    assert "full_scale_m_s2" in told["uncalibrated"]


def test_decimation_does_not_depend_on_the_reads_and_keeps_clipping_visible():
    audio = (1.2 * np.sin(np.arange(8000) / 50)).clip(-1, 1).astype(np.float32)[:, None]
    whole, decimate = Decimator(20)(audio), Decimator(20)
    pieces = np.concatenate([decimate(piece) for piece in np.split(audio, [7, 300, 301, 5000])])
    assert pieces == pytest.approx(whole, abs=1e-6)
    assert np.mean(np.abs(whole) == 1) > 0.3


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("333D01 00544543667971972: USB Audio (hw:1,0)", True),
        ("333D01 10544543667971972140623", True),
        ("333D01 10544543667971972", False),  # cut short
        ("485B39 200123408388610838861140623", False),  # volts
    ],
)
def test_a_digiducers_formats_0_and_1_give_its_scales(name, known):
    assert digiducer.scales(name) == ((2**23 / 36679, 2**23 / 71972) if known else None)
