"""A JSON Schema for each message, made from the types that the node encodes."""

import json
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from swaywatch.protocol.health import HealthMessage
from swaywatch.protocol.messages import Message

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schemas() -> dict[str, dict[str, Any]]:
    """Each message's schema, by the value of its `type` field."""
    return {
        str(kind.__struct_config__.tag): {"$schema": DIALECT, **msgspec.json.schema(kind)}
        for kind in (*get_args(Message), HealthMessage)
    }


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def write(folder: Path) -> None:
    """Write the schemas into FOLDER."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, schema in schemas().items():
        (folder / f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write()
