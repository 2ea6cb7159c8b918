"""One file of a recording: its channels, its own units, and whether its sizes are possible."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from swaywatch.errors import InputError
from swaywatch.io import calibration, units
from swaywatch.io.channels import ChannelEntry, select_channels
from swaywatch.io.reader import MAX_RATE_HZ, MIN_VIBRATION_RATE_HZ, DateOrder, Hints, Reader
from swaywatch.io.table.options import parse_layout

# Most 24-bit digitisers of accelerometers are within a factor of two of this.
LIKELY_COUNT_M_S2 = 2.5e-6


class ReadOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rate_hz: Annotated[float, Meta(gt=0, le=MAX_RATE_HZ)] | None = None
    unit: str | None = None
    date_order: DateOrder | None = None
    layout: str | None = None
    channels: tuple[ChannelEntry, ...] | None = None

    @property
    def hints(self) -> Hints:
        return Hints(self.rate_hz, self.date_order, parse_layout(self.layout))


class CheckedFile:
    """One of many is opened again in its turn, to keep memory flat.

    `order` says where each of the recording's channels is in the file's `mapping` (-1: nowhere).
    A node that resumes an undated file knows it by its `identity`, and gives it `placed_s`.
    """

    def __init__(
        self,
        reader: Reader,
        again: Callable[[], Reader],
        size: int,
        options: ReadOptions,
        place: str,
    ) -> None:
        self.name, self.start_s, self.open, self.size = reader.name, reader.start_s, again, size
        self.identity: tuple[int, int] | None = None
        self.placed_s: float | None = None
        self._place = place = f"{place}: {self.name}" if place else self.name
        if not 0 < reader.rate_hz <= MAX_RATE_HZ:
            raise InputError(
                f"{place}: a rate of {reader.rate_hz:.6g} Hz is outside 0 to "
                f"{MAX_RATE_HZ:.0f} Hz. Check the rate, or the unit of the time column. If that "
                "column is no clock, give --rate and --layout time=none."
            )
        with np.errstate(all="ignore"):
            head = calibration.head_of(reader)
            self.inputs = calibration.calibrate(reader, head, options.unit)
            self.mapping = select_channels(options.channels, self.inputs, place, options.unit, True)
            head = self.mapping.apply(head)
        self.order = list(range(len(self.mapping.columns)))
        moving = [n for n, one in enumerate(self.mapping.channels) if one.kind == "acceleration"]
        if moving and reader.rate_hz < MIN_VIBRATION_RATE_HZ:
            raise InputError(
                f"{place}: a row every {1 / reader.rate_hz:.6g} s is too slow for "
                f"{self.mapping.channels[moving[0]].name!r} to be acceleration. Check the rate and "
                "the time's unit; or put the column's unit in its heading, such as (microstrain) "
                "or (degC), or set its `kind`."
            )
        excused = [n for n, one in enumerate(options.channels or ()) if one.unit == units.UNKNOWN]
        self._sized = [n for n in moving if self.mapping.units[n] and n not in excused]
        self._refuse_impossible(head, steady=True)
        self._unknown = [n for n in moving if not self.mapping.units[n]]
        self._counts = bool(
            calibration.impossible_size(head[:, self._unknown], steady=True)
        ) or any(self.inputs[self.mapping.columns[n]].unit == "counts" for n in self._unknown)

    def shrink_counts(self) -> None:
        """Bring them down to an acceleration's size, which a node's tests for faults expect."""
        if self._counts:
            scales = self.mapping.scales.copy()
            scales[self._unknown] *= LIKELY_COUNT_M_S2
            self.mapping = replace(self.mapping, scales=scales)

    def samples(self, raw: np.ndarray, dtype: type[np.floating] | None) -> np.ndarray:
        """Rows by the mapping's columns become rows by the recording's channels."""
        with np.errstate(over="ignore", invalid="ignore"):  # infinity is a named fault
            samples = self.mapping.convert(raw, dtype)
        self._refuse_impossible(samples)
        if self.order == list(range(samples.shape[1])):
            return samples
        missing = np.full(len(samples), np.nan, samples.dtype)
        return np.column_stack((samples, missing))[:, self.order]

    def _refuse_impossible(self, samples: np.ndarray, steady: bool = False) -> None:
        sized = samples if len(self._sized) == samples.shape[1] else samples[:, self._sized]
        if found := calibration.impossible_size(sized, steady):
            place = self._sized[found[0]]
            name, unit = self.mapping.channels[place].name, self.mapping.units[place]
            raise calibration.refusal(self._place, name, unit, found[1])
