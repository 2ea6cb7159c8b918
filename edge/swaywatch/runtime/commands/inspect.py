from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

from msgspec import Meta, structs

from swaywatch.errors import InputError
from swaywatch.protocol.fields import Inspection, Placard
from swaywatch.runtime.commands.base import Command, Executed, Target, what_holds

_CLOCKS_DIFFER = timedelta(minutes=5)
_PLACARD = Meta(description="Inspected (green), restricted use (yellow) or unsafe (red).")
_TIME = Meta(description="When the visit was, such as 2027-03-01T14:30+01:00.  [default: now]")


class Inspect(Command, frozen=True, kw_only=True, tag="inspect"):
    """Record the placard that an inspector posted.

    Yellow and red raise the alarm, and only a later placard lifts them. Green ends the alarm of
    the earthquakes before the visit. A change that is still measured also needs `rebaseline`.
    """

    placard: Annotated[Placard, _PLACARD]
    time: Annotated[datetime | None, _TIME] = None
    # Set by the dashboard, whose clock has checked `time`: all that the node knows, or not all.
    covers: Literal["all", "earlier"] | None = None

    def despite_news(self, node: Target) -> Command:
        """A restriction that lifts nothing is never wrong to take."""
        colours, standing = get_args(Placard), node.pipeline.monitor.states.alarm.inspection
        least = colours.index(standing.placard) if standing else 0
        if self.time and colours.index(self.placard) >= max(least, 1):
            return structs.replace(self, covers="earlier")
        return super().despite_news(node)

    def execute(self, node: Target) -> Executed:
        pipeline = node.pipeline
        now = datetime.now(UTC).replace(microsecond=0)
        if self.time and self.time.tzinfo is None:
            raise InputError("The visit's time needs its zone, such as +01:00, or Z for UTC.")
        if self.time and not self.covers and self.time > now + _CLOCKS_DIFFER:
            raise InputError(
                f"The visit's time is in the future: this node's clock says {now:%F %R} UTC."
            )
        visit = self.time.astimezone(UTC) if self.time else now
        backdated = self.time is not None and self.covers != "all"
        # Placards keep their order on a Pi whose clock is wrong.
        if not backdated and (standing := pipeline.monitor.states.alarm.inspection):
            visit = max(visit, standing.time + timedelta(seconds=1))
        inspection = Inspection(self.placard, self.who, visit, self.note)
        diagnosis = pipeline.monitor.inspect(pipeline.last_s, inspection, backdated)
        ended = diagnosis.previous == "alarm" != diagnosis.state
        effect = " The alarm has ended." if ended else what_holds(node)
        text = f"Recorded a {self.placard} placard.{effect}"
        return Executed(pipeline.amend(diagnosis), text, self.placard)
