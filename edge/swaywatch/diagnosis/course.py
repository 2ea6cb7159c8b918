"""The course of a change, which is the same for every detector: it lasts, worsens, and goes.

A detector only says what each measurement shows: the sign holds (True), is gone (False), or cannot
be told (None). Time for which it holds adds up, and time against it takes back three times as much.
So a sign lasts only if it holds for over three quarters of the time, and one odd measurement
neither makes nor undoes it.
"""

from collections.abc import Iterable
from typing import Generic, Protocol, Self, TypeVar

from msgspec import Struct

# A score of 1 is a threshold. From this one up, it is too near to count against a sign.
NEARLY = 0.8
_SETBACK = 3


def shown_by(score: float) -> bool | None:
    return None if NEARLY <= score < 1 else score >= 1


class Sign(Struct, frozen=True):
    """It has `minutes` to its credit, and `holds` unless the last measurement was against it.

    It began at `since`, on its detector's clock.
    """

    since: float = 0.0
    minutes: float = 0.0
    holds: bool = False

    def after(self, shown: bool | None, minutes: float, needed: float, start: float = 0) -> "Sign":
        """With a measurement that covers `minutes` from `start`. Credit ends at what is needed."""
        if shown is None:
            return self
        credit = self.minutes + minutes * (1 if shown else -_SETBACK)
        return Sign(self.since if self.minutes else start, min(max(credit, 0), needed), shown)

    def lasted(self, needed: float) -> bool:
        return self.holds and self.minutes >= needed


def has_lasted(minutes: Iterable[bool], needed: float) -> bool:
    """For a change that is found in hindsight: whether each minute since then shows it."""
    sign = Sign()
    for shown in minutes:
        sign = sign.after(shown, 1, needed)
    return sign.lasted(needed)


class Worsening(Protocol):
    def worsened(self, further: Self) -> Self:
        """Both losses as one, which has gone only when the level from before this one is back."""


L = TypeVar("L", bound=Worsening)
_NO_SIGN = Sign()


class Course(Struct, Generic[L]):
    """One detector's `signs` of a new change, by name, and the `loss` that it has confirmed.

    The detector measures from the level that the last loss led to, so a further one is confirmed as
    the first was. A loss has `eased` when it was seen to shrink in a step, as in a repair.
    """

    signs: dict[str, Sign] = {}
    loss: L | None = None
    eased: bool = False
    back: Sign = _NO_SIGN

    def sign(self, name: str) -> Sign:
        return self.signs.get(name, _NO_SIGN)

    def observe(
        self, name: str, shown: bool | None, minutes: float, needed: float, start: float = 0
    ) -> bool:
        """Take in a measurement of one sign, and say whether that has lasted."""
        sign = self.signs[name] = self.sign(name).after(shown, minutes, needed, start)
        if not sign.minutes:
            del self.signs[name]
        return sign.lasted(needed)

    def confirm(self, loss: L) -> None:
        """Open a loss, or worsen the one that stands."""
        self.loss = self.loss.worsened(loss) if self.loss else loss
        self.signs, self.eased, self.back = {}, False, _NO_SIGN

    def recover(self, back: bool | None, minutes: float, needed: float, by_weather: float) -> bool:
        """Take in whether the level from before the loss is back, and say if that ends it.

        Weather can bring a level back too, so unless the loss has eased it takes `by_weather`.
        """
        needed = needed if self.eased else by_weather
        self.back = self.back.after(back, minutes, needed)
        if self.back.lasted(needed):
            self.loss, self.eased, self.back = None, False, _NO_SIGN
        return self.loss is None
