"""WAV files, with the calibration that a Digiducer accelerometer writes in them."""

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from swaywatch.errors import InputError
from swaywatch.io import digiducer
from swaywatch.io.channels import Input
from swaywatch.io.reader import Chunk, FileFormat, Hints, chunk_rows

MAX_RIFF_CHUNKS = 64


class WavReader:
    start_s: float | None = None

    def __init__(self, paths: Sequence[Path], hints: Hints) -> None:
        path = paths[0]
        self.name, self._path = str(path), path
        with self._open() as file:
            self.rate_hz, self._frames, width = float(file.samplerate), file.frames, file.channels
        if self._frames == 0:
            raise InputError(f"{path}: holds no samples. Check that the recording finished.")
        scales = digiducer.scales(_riff_chunk(path, b"CAL1").decode("ascii", "replace"))
        self.inputs: tuple[Input, ...]
        if scales is not None and width <= 2:
            # B repeats A at twice the gain, and clips first.
            self.inputs = tuple(
                Input(name, unit="m/s^2", scale=scale, default=name == "A")
                for name, scale in zip("AB"[:width], scales, strict=False)
            )
        else:
            self.inputs = tuple(Input(f"ch{n}", unit="full scale") for n in range(width))

    def chunks(self, columns: Sequence[int], skip_s: float = 0.0) -> Iterator[Chunk]:
        row = min(int(skip_s * self.rate_hz), self._frames - 1)
        with self._open() as file:
            file.seek(row)
            while len(part := file.read(chunk_rows(file.channels), "float32", always_2d=True)):
                done = (row + len(part)) / self._frames
                yield Chunk(row / self.rate_hz, self.rate_hz, part[:, columns], done)
                row += len(part)

    def _open(self) -> Any:
        import soundfile

        try:
            return soundfile.SoundFile(self._path)
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{self._path}: not a valid WAV file ({error.error_string}) Export it again."
            ) from error


def _riff_chunk(path: Path, wanted: bytes) -> bytes:
    """The start of a RIFF chunk's content, or nothing."""
    with path.open("rb") as file:
        position = 12
        for _ in range(MAX_RIFF_CHUNKS):
            file.seek(position)
            if len(tag := file.read(8)) < 8:
                break
            name, size = struct.unpack("<4sI", tag)
            if name == wanted:
                return file.read(min(size, 256))
            position += 8 + size + size % 2
    return b""


FORMAT = FileFormat((".wav",), re.compile(rb"(?s)(RIFF|RF64)....WAVE").match, WavReader)
