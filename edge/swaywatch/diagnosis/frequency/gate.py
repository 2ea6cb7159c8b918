"""The signal gate: whether the sway stands above the noise."""

from msgspec import Struct

from swaywatch.diagnosis.frequency.tracking import CLEARLY_HEARD, FAINTLY_HEARD, HEARD

_CLOSE_AFTER = 5  # windows in a row
_OPEN_AFTER = 9


class SignalGate(Struct):
    """Closing and opening each take several windows, so that a fading signal does not flap."""

    low_snr: bool = True
    run: int = _OPEN_AFTER - 1
    clear: bool = False

    def update(self, heard: bool, signal_to_noise: float) -> None:
        faintly, was_clear = signal_to_noise >= FAINTLY_HEARD, self.clear
        self.clear = signal_to_noise >= CLEARLY_HEARD
        if was_clear and signal_to_noise < HEARD and not (heard or self.low_snr):
            # Signal fades slowly at night. A sudden loss is a brief lull, so one good window
            # reopens the gate.
            self.low_snr, self.run = True, _OPEN_AFTER - 1
            return
        if self.low_snr:
            self.run = self.run + 1 if heard else max(self.run - (1 if faintly else 3), 0)
        else:
            self.run = max(self.run - 2, 0) if heard else self.run + 1
        if self.run >= (_OPEN_AFTER if self.low_snr else _CLOSE_AFTER):
            self.low_snr, self.run = not self.low_snr, 0
