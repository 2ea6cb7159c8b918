"""Whether the building can be heard, and whether one of its modes has fallen silent."""

import numpy as np
from msgspec import Struct

from swaywatch.diagnosis.frequency.atlas import Atlas
from swaywatch.diagnosis.frequency.levels import strong_tracks
from swaywatch.diagnosis.frequency.tracking import CLEARLY_HEARD, FAINTLY_HEARD, Reading

_DEAF_AFTER = 5  # windows in a row
_HEARD_AGAIN = 9
_MISSED_WATCH, _MISSED_ALARM = 8, 30


class Hearing(Struct):
    """Going deaf and hearing again each take several windows, so that dusk does not flap."""

    deaf: bool = True
    run: int = _HEARD_AGAIN - 1
    clear: bool = False
    missed: list[int] = []
    vanished: list[int] = []

    def listen(self, heard: bool, audibility: float) -> None:
        faintly, was_clear = audibility >= FAINTLY_HEARD, self.clear
        self.clear = audibility >= CLEARLY_HEARD
        if was_clear and not (faintly or self.deaf):
            # From clear to nothing in a minute is no dusk. If it was a lull, one window mends it.
            self.deaf, self.run = True, _HEARD_AGAIN - 1
            return
        if self.deaf:
            self.run = self.run + 1 if heard else max(self.run - (1 if faintly else 3), 0)
        else:
            self.run = max(self.run - 2, 0) if heard else self.run + 1
        if self.run >= (_HEARD_AGAIN if self.deaf else _DEAF_AFTER):
            self.deaf, self.run = not self.deaf, 0

    def count_missing(self, atlas: Atlas, reading: Reading) -> int | None:
        """Give the track of a view's first mode, once, when it has stayed away from the rest."""
        if len(self.missed) != len(atlas.tracks):
            self.missed, self.vanished = [0] * len(atlas.tracks), []
        views = [track.view for track in atlas.tracks]
        found = np.isfinite(reading.shifts).tolist()
        gone = None
        for i in strong_tracks(atlas):
            step = 1 if reading.missing[i] else -3 if found[i] else -1
            self.missed[i] = min(max(self.missed[i] + step, 0), _MISSED_ALARM)
            if not self.missed[i] and i in self.vanished:
                self.vanished.remove(i)
            if self.missed[i] == _MISSED_ALARM and i not in self.vanished:
                others = any(f and view == views[i] for f, view in zip(found, views, strict=True))
                if others and atlas.is_first(i):
                    self.vanished.append(i)
                    gone = i
        return gone

    @property
    def missing(self) -> list[int]:
        return [i for i, count in enumerate(self.missed) if count >= _MISSED_WATCH]
