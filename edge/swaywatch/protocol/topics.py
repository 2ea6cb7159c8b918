"""Where a node's messages go."""

import re

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def node_topic(site: str, node: str, leaf: str) -> str:
    return f"swaywatch/{site}/{node}/{leaf}"
