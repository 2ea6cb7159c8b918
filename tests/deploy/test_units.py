import shlex
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.needs import ROOT, program

UNITS = sorted((ROOT / "systemd").glob("*.service"))
INSTALLED = "/opt/swaywatch/current/bin"


def analyze(*arguments):
    command = [program("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def verify(folder, name, text):
    (folder / name).write_text(text.replace(INSTALLED, str(Path(sys.executable).parent)))
    return analyze("verify", "--recursive-errors=no", folder / name)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_systemd_accepts_every_line_of_a_unit(unit, tmp_path):
    result = verify(tmp_path, unit.name, unit.read_text())
    assert (result.returncode, result.stderr) == (0, "")


def test_verification_fails_on_a_misspelt_key(tmp_path):
    text = UNITS[0].read_text().replace("ProtectHome", "ProtectHomes")
    assert verify(tmp_path, UNITS[0].name, text).returncode != 0


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_a_units_exposure_is_under_2_5_of_10(unit):
    result = analyze("security", "--offline=true", "--threshold=25", unit)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", ["swaywatch.service", "swaywatch-forward.service"])
def test_a_unit_that_reads_sensors_has_no_setting_that_hides_them(name):
    keys = {line.partition("=")[0] for line in (ROOT / "systemd" / name).read_text().splitlines()}
    hiding = {"PrivateDevices", "DeviceAllow", "ProtectClock", "ProcSubset", "PrivateUsers"}
    assert not keys & {*hiding, "MemoryDenyWriteExecute"}


def test_the_udev_rule_opens_only_an_iio_devices_settings(tmp_path):
    modes = {"enable": 0o644, "name": 0o444, "uevent": 0o644}
    for name, mode in modes.items():
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    rule = (ROOT / "systemd" / "swaywatch.rules").read_text().split('RUN+="')[1].rstrip('"\n')
    own = {"%S%p": tmp_path, "iio": str(tmp_path.stat().st_gid)}
    subprocess.run([own.get(word, word) for word in shlex.split(rule)], check=True)
    after = {name: stat.S_IMODE((tmp_path / name).stat().st_mode) for name in modes}
    assert after == modes | {"enable": 0o664}
