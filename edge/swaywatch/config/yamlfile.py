"""YAML as people type it, checked against a msgspec type, with errors that name the line."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from swaywatch.config.yamltree import MAX_BYTES, Items, Key, parse
from swaywatch.errors import InputError

T = TypeVar("T")

_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_TYPE_NAMES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "`name: value` settings",
    "null": "nothing",
}


def load(path: Path | str, kind: type[T]) -> T:
    return convert(read(path), kind, str(path))


def read(path: Path | str) -> Any:
    try:
        with Path(path).open("rb") as file:
            return parse(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check this path.") from error


_type_info: Callable[[Any], inspect.Type] = lru_cache(inspect.type_info)


def convert(raw: Any, kind: type[T], place: str) -> T:
    """Check `raw`, which was found at `place`, and build a `kind` from it."""
    fitted = _fit({} if raw is None else raw, _type_info(kind), place, None)
    try:
        return msgspec.convert(fitted, kind, strict=False, dec_hook=_path)
    except msgspec.ValidationError as error:
        problem, _, steps = str(error).partition(" - at `$")
        key = None
        for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", steps.partition("[...]")[0]):
            if name:
                key = next((found for found in raw if found == name), key)
                place, raw = _join(place, name), raw.get(name)
            else:
                place, raw = f"{place}[{index}]", raw[int(index)]
                key = next(iter(raw), key) if isinstance(raw, dict) else key
        raise InputError(f"{_at(place, key)}: {_plain_words(problem)}") from None


def where(place: str, mapping: Mapping[str, Any], name: str) -> str:
    """The place of one setting, with its line when it came from a file."""
    return _at(_join(place, name), next((key for key in mapping if key == name), None))


def suggest(word: str, choices: Iterable[str]) -> str:
    import difflib

    known = list(choices)
    close = difflib.get_close_matches(word.lower()[:100], known, n=1)
    close = close or [name for name in known if name.startswith(f"{word.lower()}_")]
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(known)}."


def _join(place: str, name: str) -> str:
    return f"{place}.{name}" if ": " in place else f"{place}: {name}"


def _at(place: str, key: object) -> str:
    return f"{place} (line {key.line})" if isinstance(key, Key) else place


def _path(kind: type, value: Any) -> Path:
    if kind is not Path or not isinstance(value, str | Path) or "\0" in str(value) or not value:
        raise ValueError("Expected a path")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        raise ValueError("Expected a path, but no user has this home folder") from None


def _plain_words(problem: str) -> str:
    def name(match: re.Match[str]) -> str:
        kinds = match[1].removesuffix(" | null").split(" | ")
        if not all(kind in _TYPE_NAMES for kind in kinds):
            return match[0]
        return " or ".join(_TYPE_NAMES[kind] for kind in kinds)

    hint = " Write a bare number such as 0.5: no unit, no comma."
    wants_number = re.match(r"Expected `(int|float).*got `str`", problem)
    return re.sub(r"`([a-z |]+)`", name, problem).rstrip(".") + "." + (hint if wants_number else "")


def _fit(raw: Any, info: inspect.Type, place: str, key: object) -> Any:
    """Read `raw` as the type that is wanted, and make the complaints that msgspec words badly."""
    if isinstance(info, inspect.Metadata):
        return _fit(raw, info.type, place, key)
    if isinstance(info, inspect.UnionType):
        chosen = _choose(raw, info)
        if chosen is None and isinstance(raw, dict):
            return {str(name): value for name, value in raw.items()}
        return raw if chosen is None else _fit(raw, chosen, place, key)
    if isinstance(raw, dict):
        if isinstance(info, inspect.StructType):
            return _fit_struct(raw, info, place, key)
        if isinstance(info, inspect.DictType) and not isinstance(info.value_type, inspect.AnyType):
            return {
                str(name): _fit(value, info.value_type, _join(place, name), name)
                for name, value in raw.items()
            }
        return raw
    if isinstance(raw, list | tuple):
        if not isinstance(info, inspect.CollectionType):
            return raw
        keys = raw.keys if isinstance(raw, Items) else [None] * len(raw)
        return [_fit(item, info.item_type, f"{place}[{i}]", keys[i]) for i, item in enumerate(raw)]
    return raw if raw is None else _fit_scalar(raw, info, place, key)


def _fit_scalar(raw: Any, info: inspect.Type, place: str, key: object) -> Any:
    text = key.spelling if isinstance(key, Key) and key.spelling is not None else str(raw)
    if isinstance(info, inspect.StrType | inspect.CustomType):
        return text
    if isinstance(info, inspect.BoolType):
        return _SWITCHES.get(text.lower(), raw)
    if isinstance(info, inspect.FloatType) and re.fullmatch(r"(?i)[-+]?(nan|inf|infinity)", text):
        raise InputError(f"{_at(place, key)}: Expected a finite number.")
    if isinstance(info, inspect.LiteralType) and raw not in info.values:
        choices = {str(value).lower(): value for value in info.values}
        found = choices.get(text.lower(), choices.get(str(raw).removesuffix(".0")))
        if found is None:
            known = ", ".join(map(str, info.values))
            raise InputError(f"{_at(place, key)}: `{text[:40]}` is not one of: {known}.")
        return found
    return raw


def _choose(raw: Any, union: inspect.UnionType) -> inspect.Type | None:
    """The member of a union that `raw` can only mean, if there is one."""
    members = [t.type if isinstance(t, inspect.Metadata) else t for t in union.types]
    members = [member for member in members if not isinstance(member, inspect.NoneType)]
    if len(members) > 1 and isinstance(raw, dict):
        members = [
            member
            for member in members
            if isinstance(member, inspect.DictType)
            or (
                isinstance(member, inspect.StructType)
                and (member.tag_field is None or raw.get(member.tag_field) == member.tag)
            )
        ]
    elif len(members) > 1 and isinstance(raw, list | tuple):
        members = [member for member in members if isinstance(member, inspect.CollectionType)]
    elif len(members) > 1:
        nested = inspect.CollectionType | inspect.DictType | inspect.StructType
        members = [member for member in members if not isinstance(member, nested)]
    return members[0] if len(members) == 1 else None


def _fit_struct(
    raw: dict[str, Any], info: inspect.StructType, place: str, key: object
) -> dict[str, Any]:
    fields = {field.encode_name: field for field in info.fields}
    fitted = {}
    for name, value in raw.items():
        if name == info.tag_field:
            fitted[str(name)] = value
        elif name in fields:
            if value is not None:
                fitted[str(name)] = _fit(value, fields[name].type, _join(place, name), name)
        elif info.forbid_unknown_fields:
            # A name with no value is often a value itself, such as `{password:secret}`.
            shown = re.split(r"[:=\s]", name)[0][:40]
            hint = suggest(shown, fields) if shown == name else "Write it as `name: value`."
            raise InputError(f"{_at(_join(place, shown), name)}: unknown setting. {hint}")
    for name, field in fields.items():
        if field.required and name not in fitted:
            near = next(iter(raw), None) if key is None and ": " in place else key
            raise InputError(f"{_at(place, near)}: `{name}` is missing. Add it, with a value.")
    return fitted
