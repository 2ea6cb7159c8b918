"""Many nodes' records as one zip, made while it is sent so that its size costs no memory."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from swaywatch.errors import InputError
from swaywatch.saved_events import EventFile
from swaywatch_dashboard.config import DashboardConfig
from swaywatch_dashboard.files.folder import FileFolder
from swaywatch_dashboard.sites import SiteConfig
from swaywatch_dashboard.web.export import as_csv

PIECE_BYTES = 1 << 18
_EVENT = ("site", "name", "latitude", "longitude", "node", "event", "file")
_SENSOR = ("seed_id", "channel", "floor", "height_m", "direction", "x_m", "y_m")


class _Outflow(io.RawIOBase):
    """Holds what `zipfile` has written until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def bundle(
    folder: FileFolder, config: DashboardConfig, events: Iterable[tuple[str, str, str]]
) -> Iterator[bytes]:
    """`events` are sites, nodes and ids. `events.csv` also lists those whose record is not here."""
    out = _Outflow()
    listed: list[Sequence[object]] = [_EVENT]
    sensors: list[Sequence[object]] = [(*_EVENT, *_SENSOR)]
    # Samples hardly compress. Level 0 is not "stored", which some programs cannot read in a stream.
    with zipfile.ZipFile(
        out, "w", zipfile.ZIP_DEFLATED, compresslevel=0, strict_timestamps=False
    ) as archive:
        for site, node, event_id in sorted(events):
            about = config.sites.get(site, SiteConfig())
            row = (
                site,
                config.title(site),
                about.latitude,
                about.longitude,
                node,
                event_id,
            )
            path, name = folder.record(site, node, event_id), f"{site}/{node}/{event_id}"
            try:
                if path is None:
                    raise FileNotFoundError
                described, samples = path.with_suffix(".json").read_bytes(), path.open("rb")
            except OSError:  # it has not come yet, or was let go just now
                listed.append((*row, None))
                continue
            with samples, archive.open(f"{name}.mseed", "w") as member:
                while piece := samples.read(PIECE_BYTES):
                    member.write(piece)
                    yield out.take()
            archive.writestr(f"{name}.json", described)
            listed.append((*row, f"{name}.mseed"))
            sensors += [(*listed[-1], *sensor) for sensor in _sensors(path)]
        archive.writestr("events.csv", as_csv(iter(listed)))
        archive.writestr("sensors.csv", as_csv(iter(sensors)))
    yield out.take()


def _sensors(path: Path) -> Iterator[Sequence[object]]:
    try:
        file = EventFile(path)
    except (OSError, InputError):  # a later release's, which `assess` of that release reads
        return
    stated = file.saved.building.storey_heights_m if file.saved.building else ()
    heights_m = dict(enumerate(accumulate(stated, initial=0.0)))
    for seed_id, one in file.seed_ids.items():
        height_m = None if one.floor is None else heights_m.get(one.floor)
        yield (
            seed_id,
            one.name,
            one.floor,
            height_m,
            one.direction,
            *(one.position_m or (None,) * 2),
        )
