"""What a user can state of a table whose layout is ambiguous."""

from dataclasses import dataclass, replace

from swaywatch.errors import InputError
from swaywatch.io.table.headings import SECONDS

SHAPES = ("columns", "rows", "wrapped")
USAGE = (
    "columns, rows, wrapped, time=COLUMN, time=none, tick=ms, by=COLUMN, turns=COUNT, skip=LINES, "
    "sheet=NAME"
)


@dataclass(frozen=True, slots=True)
class TableLayout:
    """The `shape` says where a channel lies: in a column, in a row, or wrapped over the lines.

    `time` is the clock's column, and `tick_s` its unit. The columns in `by` tell whose row it is,
    or else so many sensors take `turns`.
    """

    shape: str | None = None
    time: str | None = None
    tick_s: float | None = None
    by: tuple[str, ...] = ()
    turns: int = 0
    skip: int = 0
    sheet: str | None = None


def parse_layout(text: str | None) -> TableLayout:
    """Read words such as `skip=3,time=micros,by=sensor`."""
    layout = TableLayout()
    for word in filter(str.strip, (text or "").split(",")):
        match [part.strip() for part in word.split("=", 1)]:
            case [shape] if shape in SHAPES:
                layout = replace(layout, shape=shape)
            case ["time", column] if column:
                layout = replace(layout, time=column)
            case ["tick", unit] if unit in SECONDS:
                layout = replace(layout, tick_s=SECONDS[unit])
            case ["by", column] if column:
                layout = replace(layout, by=(*layout.by, column))
            case ["turns", count] if count.isdecimal() and len(count) < 3 and int(count) > 1:
                layout = replace(layout, turns=int(count))
            case ["skip", lines] if lines.isdecimal() and len(lines) < 7:
                layout = replace(layout, skip=int(lines))
            case ["sheet", name] if name:
                layout = replace(layout, sheet=name)
            case _:
                raise InputError(f"layout: cannot use {word.strip()!r}. Join with commas: {USAGE}.")
    return layout
