"""The node's own tests on an emulated Cortex-A53, the core of a Pi Zero 2 W.

python -m benchmarks.aarch64 [PYTEST ARGUMENTS]

It needs Debian with qemu-user, and no root. Emulated time and memory say nothing about a Pi.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.scratch import PROJECT, kept, uv

PYTHON = "3.11"
PACKAGES = (f"python{PYTHON}", "libstdc++6", "libportaudio2")
TEST_TOOLS = ("pytest", "pytest-timeout", "hypothesis")
# Emulation is some twenty times slower. These cover the numerics, both model runtimes, the store,
# and the sources that decode bytes.
TESTS = (
    "tests/dsp",
    "tests/models/test_runtimes.py",
    "tests/diagnosis/test_classify.py",
    "tests/storage/test_store.py",
    "tests/sources/test_adxl355.py",
    "tests/sources/test_iio.py",
    "tests/acquisition/test_windows.py",
    "tests/io/test_formats.py",
    "tests/deploy/test_examples.py::test_the_simulated_example_learns_and_then_names_its_damage",
)
LEFT_OUT = (
    "scribble",
    "memory_does_not_grow",
    "reading_process",
    "training_learns",
)
# Without this LiteRT finds the host's processor, and crashes.
CORE = """\
processor\t: {}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd03
CPU revision\t: 4

"""


def unpack_debian(root: Path) -> None:
    """With a package database of its own, so the host's is not touched."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        for folder in ("lists/partial", "archives/partial"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        options = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "APT::Sandbox::User": "root",
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Etc::Parts": state,
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
        subprocess.run([*apt, "update"], check=False)  # a source without arm64 does no harm
        download = "install", "--download-only", "--no-install-recommends"
        subprocess.run([*apt, *download, *PACKAGES], check=True)
        for package in state.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc" / "cpuinfo").write_text("".join(map(CORE.format, range(os.cpu_count() or 1))))


def prepare(root: Path) -> Path:
    """A command that is the emulated Python, also for the tests that start it again."""
    python, packages = root / "bin" / "emulated-python", root / "packages"
    if not python.exists():
        unpack_debian(root)
    uv(
        *("pip", "install", "--target", packages, "--constraint", PROJECT / "constraints.txt"),
        *("--python-version", PYTHON, "--python-platform", "aarch64-manylinux_2_36"),
        *("--editable", f"{PROJECT}[train]", *TEST_TOOLS),
    )
    (root / "usr" / "lib" / "python3" / "dist-packages").mkdir(parents=True, exist_ok=True)
    site = root / "usr" / "lib" / f"python{PYTHON}" / "sitecustomize.py"
    site.unlink(missing_ok=True)
    site.write_text(
        f"import site, sys\nsite.addsitedir({str(packages)!r})\nsys.executable = {str(python)!r}\n"
    )
    python.write_text(
        "#!/bin/sh\nunset OPENBLAS_CORETYPE PYTHONPATH PYTHONDONTWRITEBYTECODE\n"
        f"export PYTHONHOME='{root}/usr' PYTHONPYCACHEPREFIX='{root}/bytecode'\n"
        f"exec qemu-aarch64 -cpu cortex-a53 -L '{root}' '{root}/usr/bin/python{PYTHON}' \"$@\"\n"
    )
    python.chmod(0o755)
    return python


def main() -> None:
    if not shutil.which("qemu-aarch64"):
        sys.exit("This needs the emulator: sudo apt-get install qemu-user")
    python = prepare(kept("aarch64"))
    subprocess.run([python, "-c", "import os; assert os.uname().machine == 'aarch64'"], check=True)
    command = [str(python), "-m", "pytest", "-q", "--timeout=3600", "-p", "no:cacheprovider"]
    usual = *TESTS, "-k", f"not ({' or '.join(LEFT_OUT)})"
    sys.exit(subprocess.run([*command, *(sys.argv[1:] or usual)], cwd=PROJECT).returncode)


if __name__ == "__main__":
    main()
