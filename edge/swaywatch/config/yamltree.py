"""Parses YAML into plain values, within limits, keeping each setting's line."""

import math
import re
from contextlib import suppress
from typing import Any

import yaml
from yaml.composer import Composer

from swaywatch.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with every alias expanded

# YAML 1.2's scalars. PyYAML's own, from 1.1, read 1e-3 as text, 010 as 8 and 1:30 as 90.
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,30}")
_HEX = re.compile(r"0x[0-9a-fA-F]{1,16}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# What editors and web pages bring in, which the parser's own words would not reveal.
_PASTED = {
    rb"^ *\t[ \t]*[\w-]": "it is indented with a tab. Use spaces.",
    rb"^[^#\n]*\xc2\xa0": "it holds a no-break space. Type its spaces again.",
    rb"^```": "it starts with ```. Remove that line.",
}


_SECRET_NAME = re.compile(r"(password|passwd|passphrase|secret|token|api_?key)\Z", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/@\s]*@")


class Key(str):
    """A setting's name, which remembers its line and how its value was spelt."""

    line: int = 0
    spelling: str | None = None


class Items(list[Any]):
    """A list that remembers each item's line and spelling, as a nameless `Key`."""

    keys: list[Key]


def parse(data: bytes, place: str) -> Any:
    """Plain lists, dicts and scalars. No message quotes the file, which may hold a secret."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{place}: larger than {MAX_BYTES >> 20} MB. Is this the right file?")
    try:
        return _Loader(data, place).settings()
    except yaml.MarkedYAMLError as error:
        for pattern, cause in _PASTED.items():
            if found := re.search(pattern, data, re.MULTILINE):
                line = data.count(b"\n", 0, found.start()) + 1
                raise InputError(f"{place}, line {line}: not valid YAML: {cause}") from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context} from line {begun})" if begun != line else ""
        raise InputError(
            f"{place}, line {line}: not valid YAML: {error.problem}{context}. Indent with spaces, "
            "write `name: value`, close each bracket, and quote text that starts with a symbol."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{place}: not UTF-8 text. Save it as plain text, in UTF-8.") from None


def without_secrets(data: bytes, place: str) -> bytes:
    """The same settings with no comment, and with no password that a plug-in takes in place."""

    def clean(node: yaml.Node) -> yaml.Node:
        if isinstance(node, yaml.MappingNode):
            node.value = [
                (name, clean(value))
                for name, value in node.value
                if name.value == "allow_cleartext_password" or not _SECRET_NAME.search(name.value)
            ]
        elif isinstance(node, yaml.SequenceNode):
            node.value = [clean(item) for item in node.value]
        else:
            node.value = _LOGIN.sub("", node.value)
        return node

    parse(data, place)  # for its limits
    documents = yaml.compose_all(data, yaml.CBaseLoader)
    settings = [clean(one) for one in documents if isinstance(one, yaml.MappingNode)]
    return _serialised(settings)


def completed(data: bytes, other: bytes, place: str) -> bytes:
    """`data`, with each top-level setting of `other` that it lacks."""
    own, theirs = parse(data, place), parse(other, place)
    if not (isinstance(own, dict) and isinstance(theirs, dict) and theirs.keys() - own.keys()):
        return data
    first: Any = next(yaml.compose_all(data, yaml.CBaseLoader))
    second: Any = next(yaml.compose_all(other, yaml.CBaseLoader))
    second.value = [(name, value) for name, value in second.value if name.value not in own]
    first.flow_style = second.flow_style = False
    # Appending keeps the comments, but not every file can be appended to.
    with suppress(InputError):
        if parse(appended := data + b"\n" + _serialised([second]), place) == theirs | own:
            return appended
    first.value += second.value
    return _serialised([first])


def replaced(data: bytes, settings: dict[str, Any], place: str) -> bytes:
    """`data` with these top-level `settings`, and with its comments unless it is oddly laid out."""
    before, edited = parse(data, place) or {}, data.rstrip(b"\n") + b"\n"
    for name, value in settings.items():
        if before.get(name) != value:
            block = yaml.safe_dump({name: value}, sort_keys=False).encode()
            old = re.search(rb"(?m)^%b:.*\n([ \t].*\n)*" % name.encode(), edited)
            start, end = old.span() if old else (len(edited), len(edited))
            edited = edited[:start] + block + edited[end:]
    with suppress(InputError):
        if parse(edited, place) == before | settings:
            return edited.lstrip(b"\n")
    return completed(yaml.safe_dump(settings, sort_keys=False).encode(), data, place)


def _serialised(nodes: list[yaml.Node]) -> bytes:
    return yaml.serialize_all(nodes, Dumper=yaml.BaseDumper, allow_unicode=True).encode()


class _Loader(Composer, yaml.CBaseLoader):
    """PyYAML's composer, whose nodes keep their lines. It runs in Python, to stop at a limit."""

    def __init__(self, data: bytes, place: str) -> None:
        yaml.CBaseLoader.__init__(self, data)
        Composer.__init__(self)
        self._place = place
        self._open: list[str | None] = []  # the anchor of each node that is being composed
        self._count = 0
        self._settings: Any = None

    def settings(self) -> Any:
        while self.check_node():
            node: Any = self.get_node()
            self._count = 0
            if self._settings is None:
                self._settings = self._value(node, 0)
        return self._settings

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self._limit(event, len(self._open))
        if self._settings is not None and getattr(event, "value", None) != "":
            raise self._error(event, "a second document. Remove the `---` above it.")
        if getattr(event, "tag", None) not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(event, "`!` tags are not supported. Remove it, or quote the text.")
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets a name be used again
        elif event.anchor not in self.anchors or event.anchor in self._open:
            raise self._error(event, "this `*` names no earlier `&`. Put patterns in quotes.")
        self._open.append(event.anchor)
        node = super().compose_node(parent, index)
        self._open.pop()
        return node

    def resolve(self, kind: type, value: Any, implicit: Any) -> str:
        return "plain" if kind is yaml.ScalarNode and implicit[0] else ""

    def _error(self, at: Any, problem: str) -> InputError:
        return InputError(f"{self._place}, line {at.start_mark.line + 1}: {problem}")

    def _limit(self, at: Any, depth: int) -> None:
        self._count += 1
        if depth > MAX_DEPTH:
            raise self._error(at, f"nested more than {MAX_DEPTH} deep. Check the brackets.")
        if self._count > MAX_VALUES:
            raise self._error(at, f"more than {MAX_VALUES:,} values, aliases included.")

    def _value(self, node: yaml.Node, depth: int) -> Any:
        self._limit(node, depth)  # again, now that aliases are expanded
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            items = Items(self._value(item, depth + 1) for item in node.value)
            items.keys = [_key("", item, item) for item in node.value]
            return items
        text = node.value
        if node.tag != "plain":
            return text
        if _INTEGER.fullmatch(text):
            return int(text.replace("_", ""))
        if _HEX.fullmatch(text):
            return int(text, 16)
        if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
        if _NOT_FINITE.fullmatch(text):
            raise self._error(node, f"`{text}` is not a finite number. Write one.")
        return _WORDS.get(text.lower(), text)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[Key, Any]:
        own: dict[Key, Any] = {}
        merged: dict[Key, Any] = {}
        for name, inner in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self._error(name, "a setting's name must be plain text.")
            key, value = _key(name.value, name, inner), self._value(inner, depth + 1)
            if key == "<<":
                for part in value if isinstance(value, list) else [value]:
                    if not isinstance(part, dict):
                        raise self._error(name, "`<<` must be followed by settings to merge.")
                    merged = part | merged
            elif key in own:
                line = next(found for found in own if found == key).line
                raise self._error(name, f"`{key[:40]}` is also set on line {line}. Keep only one.")
            else:
                own[key] = value
        return own | {key: value for key, value in merged.items() if key not in own}


def _key(name: str, place: yaml.Node, value: yaml.Node) -> Key:
    key = Key(name)
    key.line = place.start_mark.line + 1
    key.spelling = value.value if isinstance(value, yaml.ScalarNode) else None
    return key
