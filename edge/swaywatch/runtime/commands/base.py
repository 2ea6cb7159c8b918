"""What every operator command has and does."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from swaywatch.errors import InputError
from swaywatch.protocol.orders import MAX_TEXT

if TYPE_CHECKING:
    from swaywatch.config import Config
    from swaywatch.mqtt.publisher import Publisher
    from swaywatch.protocol.messages import Message
    from swaywatch.runtime.pipeline import Pipeline
    from swaywatch.storage.rows import Parts, Row
    from swaywatch.storage.store import Store

MAX_WAIT_S = 600

Text = Annotated[str, Meta(max_length=MAX_TEXT)]


@dataclass(frozen=True, slots=True)
class Target:
    """The node that a command acts on."""

    config: "Config"
    pipeline: "Pipeline"
    store: "Store"
    publisher: "Publisher | None"


@dataclass(frozen=True, slots=True)
class Executed:
    """`text` is for the operator, `detail` for the record, and `archive` a baseline to keep."""

    messages: "list[Message]"
    text: str
    detail: str = ""
    archive: "Parts | None" = None


class Reply(Struct, frozen=True):
    """`undelivered` means that it was done, and that its messages still wait for the broker."""

    outcome: Literal["done", "undelivered", "refused"]
    text: str


class Command(Struct, frozen=True, kw_only=True, tag_field="action", forbid_unknown_fields=True):
    """A subclass's `tag` is its name, and its docstring its help.

    Each field with a `description` becomes an option. A command that only `tests_delivery` needs
    no saved state, and fails unless it is delivered.
    """

    tests_delivery: ClassVar[bool] = False
    on_command_line: ClassVar[bool] = True

    who: Text
    note: Text = ""
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 5.0
    order: str | None = None

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    def execute(self, node: Target) -> Executed:
        """Act on the pipeline, or raise `InputError` having changed nothing."""
        raise NotImplementedError

    def despite_news(self, node: Target) -> "Command":
        """What may still be done when its sender had not seen the latest alarm or earthquake."""
        raise InputError(
            "The node has an alarm, an earthquake or a placard that the form did not show. "
            "Nothing was changed. Look again, and send it anew if it still holds."
        )

    def reply(self, node: Target, text: str, rows: "list[Row]", final: bool) -> Reply | None:
        """What to tell the operator, or None while the broker may yet answer."""
        publisher, text = node.publisher, " ".join([text, *node.store.problems])
        # The reply to an order goes through the broker itself.
        if publisher is None or self.order or publisher.is_idle(history=False):
            return Reply("done", text)
        if final or publisher.outage or publisher.refused:
            return Reply("undelivered", f"{text} Subscribers are told once the broker takes it.")
        return None


def what_holds(node: Target) -> str:
    """What keeps the alarm open, and what ends each of those."""
    alarm, advice = node.pipeline.monitor.states.alarm, []
    if posted := alarm.restriction:
        advice.append(f"The {posted.placard} placard holds the alarm until a later placard.")
    if alarm.earthquakes.alarming or (alarm.loss and alarm.loss.recalled):
        advice.append(
            "The alarm holds until an inspector has passed the building since it was raised "
            "(`swaywatch inspect --placard green`), or until `swaywatch rebaseline`."
        )
    if alarm.loss and not alarm.loss.recalled:
        advice.append(
            "The measured change holds the alarm until the building measures as it did before, "
            "or until `swaywatch rebaseline`."
        )
    return "".join(f" {sentence}" for sentence in advice)
