"""Conversion of the arguments of `Chips` to arrays."""

from collections.abc import Callable, Iterable, Sequence, Sized
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from sarjax.errors import SarjaxError
from sarjax.utils.spool import PixelEntry, Spool, SpooledArray, SpooledPixels, wrap_entries

type TextValues = Iterable[object] | ArrayLike
"""The values of a text column, of any type: a data frame can hold numbers, None and NaN among its strings."""


def collect_pixels(pixels: Iterable[ArrayLike]) -> Sequence[np.ndarray]:
    """Convert each chip's pixels. Those of an iterator are spooled; those of a collection are already in memory."""
    if isinstance(pixels, SpooledPixels):
        return pixels
    entries = map(_to_pixel_entry, pixels)
    return wrap_entries(entries if isinstance(pixels, Sized) else map(Spool().store, entries))


def _to_pixel_entry(values: ArrayLike) -> PixelEntry:
    if isinstance(values, SpooledArray):
        return values
    if np.iscomplexobj(values):
        raise SarjaxError(
            "pixels must be real, got complex values. Pass 20·log10(abs(z)) with radiometry='uncalibrated_db'"
        )
    array = np.asarray(values, np.float32)
    return array[..., None] if array.ndim == 2 else array


def to_text_column(values: TextValues | None, chip_count: int, convert: Callable[[object], str]) -> np.ndarray:
    """Return an object array of `convert(value)` for each value, or of empty strings for None."""
    if values is None:
        return np.full(chip_count, "", object)
    return np.array([convert(value) for value in cast(Iterable[object], values)], object)


def to_float_column(values: ArrayLike | None, chip_count: int) -> np.ndarray:
    """Return a flat float64 array, which is NaN for None."""
    return np.full(chip_count, np.nan) if values is None else np.array(values, float).reshape(-1)


def to_spacing_column(values: ArrayLike | None, chip_count: int) -> np.ndarray:
    """Return a [chips, 2] array, which is NaN for None. One number for each chip stands for square pixels."""
    spacing = np.full(chip_count, np.nan) if values is None else np.array(values, float)
    return np.stack([spacing, spacing], 1) if spacing.ndim == 1 else spacing
