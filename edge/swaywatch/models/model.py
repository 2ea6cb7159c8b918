"""A trained model and its file: a ZIP archive of a manifest, arrays and TFLite networks.

manifest.json            the `Manifest`, with its `format`; the healthy class comes first
arrays/wavelet_*.npy     the linear map from features to discriminants
arrays/forest_*.npy      the trees: roots, children, features, thresholds, votes or values
arrays/drift_ranges.npy  each feature's least, usual and largest value in training
arrays/storey_*.npy      the frame's stiffness and mass, for the storey detector
network.tflite           one float32 row to class probabilities, or to log quantiles of drift
network-int8.tflite      the same, quantised; the node runs the first
"""

import hashlib
import io
import math
import re
import tokenize
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from swaywatch import versions, zips
from swaywatch.errors import InputError
from swaywatch.protocol.fields import Direction
from swaywatch.signals import Channel
from swaywatch.versions import Format

MAX_BYTES = 64 * 2**20  # packed, and also unpacked
MAX_MANIFEST_BYTES = 2**20
MAX_ARRAYS = 500

MANIFEST = "manifest.json"
FLOAT_NETWORK = "network.tflite"
INT8_NETWORK = "network-int8.tflite"
ARRAY_ENTRY = re.compile(r"arrays/([a-z0-9_]{1,64})\.npy")
FIX = "Copy the file again, or rebuild it with `swaywatch train`."
FORMAT = Format("model", 1, remedy=FIX)

# With what numpy raises on a damaged array.
_UNREADABLE = (*zips.UNREADABLE, tokenize.TokenError, OverflowError, SyntaxError, TypeError)

Recipe = TypeVar("Recipe")
Name = Annotated[str, Meta(min_length=1, max_length=100)]


class DamageClass(Struct, frozen=True, omit_defaults=True):
    """A label that the classifiers can give. A part that it does not single out is None."""

    label: Name
    description: Annotated[str, Meta(max_length=1000)] = ""
    storey: Annotated[int, Meta(ge=1, le=1000)] | None = None
    member: Literal["beam", "column"] | None = None
    direction: Direction | None = None
    stiffness_loss: Annotated[float, Meta(ge=0, le=1)] | None = None


class Manifest(Struct, frozen=True, kw_only=True):
    """`classes` starts with the healthy one. `recipes` holds each part's own settings."""

    format: int = FORMAT.version
    name: Name
    kind: Literal["vibration", "strain", "drift"] = "vibration"
    channels: Annotated[tuple[Channel, ...], Meta(max_length=256)]
    classes: Annotated[tuple[DamageClass, ...], Meta(max_length=256)]
    recipes: dict[str, Any] = {}
    provenance: dict[str, Any] = {}
    scores: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.kind != "drift" and not (self.channels and self.classes):
            raise ValueError("it needs `channels` and `classes`")
        if len({entry.label for entry in self.classes}) < len(self.classes):
            raise ValueError("two classes have the same label")
        if len({channel.name for channel in self.channels}) < len(self.channels):
            raise ValueError("two channels have the same name")


@dataclass(frozen=True, eq=False)
class Model:
    """Each part reads its own recipe and arrays, through accessors that check them."""

    manifest: Manifest
    arrays: dict[str, np.ndarray]
    tflite: bytes | None = None
    tflite_int8: bytes | None = None
    # The entries of the file that it was read from. A changed copy does not inherit them.
    _stored: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(entry.label for entry in self.manifest.classes)

    @cached_property
    def digest(self) -> str:
        """Identifies the stored content, however the file was compressed."""
        content = hashlib.sha256()
        for name, data in self._entries().items():
            content.update(name.encode() + data)
        return content.hexdigest()[:12]

    def damaged(self, fault: str) -> InputError:
        return InputError(f"The model {self.manifest.name} is damaged: {fault}. {FIX}")

    def recipe(self, part: str, kind: type[Recipe]) -> Recipe:
        if part not in self.manifest.recipes:
            raise self.damaged(f"its manifest has no `{part}` recipe")
        try:
            stored = msgspec.json.encode(self.manifest.recipes[part])
            return versions.decode(stored, kind, part, msgspec.json)
        except versions.FormatError as error:
            raise self.damaged(f"in its `{part}` recipe, {error.__cause__}") from error

    def array(self, name: str, shape: tuple[int | None, ...], kinds: str = "biufc") -> np.ndarray:
        """The named array. None in `shape` is any length; `kinds` are numpy's dtype kinds."""
        found = self.arrays.get(name)
        if found is None:
            raise self.damaged(f"it has no array `{name}`")
        if found.ndim != len(shape) or any(
            wanted not in (None, length) for wanted, length in zip(shape, found.shape, strict=True)
        ):
            raise self.damaged(f"its array `{name}` has the shape {found.shape}, not {shape}")
        if found.dtype.kind not in kinds:
            raise self.damaged(f"its array `{name}` holds {found.dtype} values")
        return found

    def to_bytes(self) -> bytes:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data in self._entries().items():
                # A ZipInfo has a fixed date, so the same model always gives the same file.
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=9)
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, place: str = "model") -> "Model":
        """Read a model file's content. `place` names the file in an error."""
        try:
            entries = _unpack(data)
            FORMAT.check(msgspec.json.decode(entries[MANIFEST], type=dict).get("format"), place)
            manifest = msgspec.json.decode(entries[MANIFEST], type=Manifest)
            arrays = {
                match[1]: _read_array(name, content)
                for name, content in entries.items()
                if (match := ARRAY_ENTRY.fullmatch(name))
            }
        except _UNREADABLE as error:
            raise InputError(f"{place}: not a usable swaywatch model: {error}. {FIX}") from error
        model = cls(manifest, arrays, entries.get(FLOAT_NETWORK), entries.get(INT8_NETWORK))
        names = [*(f"arrays/{name}.npy" for name in sorted(arrays)), FLOAT_NETWORK, INT8_NETWORK]
        model._stored[MANIFEST] = msgspec.json.format(entries[MANIFEST], indent=1)
        model._stored.update((name, entries[name]) for name in names if name in entries)
        return model

    def _entries(self) -> dict[str, bytes]:
        if self._stored:
            return self._stored
        manifest = msgspec.to_builtins(self.manifest)
        for channel in manifest["channels"]:
            del channel["position_m"]  # no part of a channel's identity, nor of the digest
        entries = {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest), indent=1)}
        for name, array in sorted(self.arrays.items()):
            entry = f"arrays/{name}.npy"
            if not ARRAY_ENTRY.fullmatch(entry):
                raise ValueError(f"an array cannot be named {name!r}")
            content = io.BytesIO()
            np.save(content, np.asarray(array, order="C"), allow_pickle=False)
            entries[entry] = content.getvalue()
        networks = {FLOAT_NETWORK: self.tflite, INT8_NETWORK: self.tflite_int8}
        return entries | {name: graph for name, graph in networks.items() if graph is not None}


def _unpack(data: bytes) -> dict[str, bytes]:
    too_large = f"it is larger than {MAX_BYTES >> 20} MB"
    if len(data) > MAX_BYTES:
        raise ValueError(too_large)
    if data[4:8] == b"TFL3":
        raise ValueError("it is a bare TFLite network, without the manifest and arrays of a model")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        listed = archive.infolist()
        if len(listed) > MAX_ARRAYS:
            raise ValueError(f"it holds more than {MAX_ARRAYS} entries")
        if sum(entry.file_size for entry in listed) > MAX_BYTES:
            raise ValueError(f"unpacked, {too_large}")
        if MANIFEST not in archive.namelist():
            raise ValueError(f"it holds no {MANIFEST}")
        if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"its manifest is larger than {MAX_MANIFEST_BYTES >> 20} MB")
        entries = {}
        for entry in listed:
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{entry.filename!r} is compressed by an unknown method")
            with archive.open(entry) as content:
                # Never more than the stated size, whatever the stream would inflate to.
                entries[entry.filename] = content.read(entry.file_size + 1)
        return entries


def _read_array(name: str, content: bytes) -> np.ndarray:
    """Unlike `numpy.load`, this allocates nothing on the word of the header."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{name} is not a version 1.0 NPY file")
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufc":
        raise ValueError(f"{name} does not hold numbers")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"{name} is not as long as its header says")
    values = np.frombuffer(content, dtype, offset=stream.tell())
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds a value that is not finite")
    return values.reshape(shape, order="F" if by_columns else "C")
