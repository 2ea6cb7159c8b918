import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from benchmarks.fuzz import __main__ as fuzz
from swaywatch.errors import InputError
from testkit.needs import ROOT


def test_mutated_and_oversized_input_gives_no_traceback_hang_or_normal():
    command = [sys.executable, "-m", "benchmarks.fuzz", "--inputs", "400"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reported = [line.partition(":")[0] for line in result.stdout.splitlines()]
    assert reported == [*fuzz.TARGETS, "oversized"]


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("csv", b'time,X,Y\n0,"1\r2",3\n0.04,1,2\n'),
        ("csv", b"time,X,Y\n\xff\xfe0,1,2\n0.04,1,2\n"),
        ("mseed", b"000001D \xff\xfe" + bytes(502)),
        ("npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"),
    ],
    ids=["a carriage return in quotes", "a late byte-order mark", "no name", "a header of 4 GB"],
)
def test_the_inputs_that_once_gave_a_traceback_no_longer_do(tmp_path, kind, data):
    case = partial(fuzz.files.replay, kind, data)
    assert fuzz.attempt(case, tmp_path).kind in fuzz.SOUND


def test_the_harness_tells_each_kind_of_fault(tmp_path, monkeypatch):
    def refuse(_):
        raise InputError("no")

    def spin(_):
        while True:
            pass

    monkeypatch.setattr(fuzz, "CPU_LIMIT_S", 0.3)
    cases = {
        "refused": refuse,
        "hang": spin,
        "crash": lambda _: os.kill(os.getpid(), signal.SIGKILL),
        "traceback": lambda _: bytes(2 * fuzz.MORE_MEMORY_BYTES),
        "normal": lambda _: ["unknown", "normal"],
        "survived": lambda _: ["unknown"],
    }
    assert [each.kind for each in fuzz.outcomes(list(cases.values()), tmp_path)] == list(cases)
