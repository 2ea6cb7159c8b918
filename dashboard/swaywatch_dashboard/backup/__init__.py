"""The dashboard's own backup: all of its state folder, as one zip file."""

from contextlib import suppress
from pathlib import Path

# Touched by each backup that was written whole.
MARK = ".backed-up"


def backed_up_s(state_dir: Path) -> float | None:
    with suppress(OSError):
        return (state_dir / MARK).stat().st_mtime
    return None
