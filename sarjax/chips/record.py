"""The record of a single chip."""

from typing import NamedTuple, cast

import numpy as np

from sarjax.bands import (
    RADIOMETRY_DESCRIPTIONS,
    Bands,
    format_bands,
)
from sarjax.errors import SarjaxError, format_option
from sarjax.utils.spool import Spool


class Chip(NamedTuple):
    """One unvalidated chip, as a reader yields it. `Chips` documents the fields."""

    pixels: np.ndarray
    id: str
    polarisations: Bands
    radiometry: str
    label: str = ""
    group: str = ""
    split: str = ""
    source: str = ""
    incidence: float = np.nan
    spacing: tuple[float, float] = (np.nan, np.nan)
    length: float = np.nan
    width: float = np.nan
    framed_by_length: bool = False

    def spool_pixels(self, spool: Spool) -> Chip:
        """Return a copy whose `pixels` may be a `SpooledArray`, which `np.asarray` and `Chips.from_records` accept."""
        return self._replace(pixels=cast(np.ndarray, spool.store(self.pixels)))


def require_same_format(first: Chip, other: Chip) -> None:
    """Raise a `SarjaxError` unless two chips have the same bands and radiometry."""
    if first.polarisations != other.polarisations:
        hint = f"Select the bands with {format_option('bands')}"
    elif first.radiometry != other.radiometry:
        hint = f"To train on both as display values, set {format_option('config.data.stretch', True)}"
    else:
        return
    raise SarjaxError(f"{_describe_format(first)}, but {_describe_format(other)}. {hint}")


def _describe_format(chip: Chip) -> str:
    radiometry = RADIOMETRY_DESCRIPTIONS[chip.radiometry]
    return f"{chip.source}: chip {chip.id} holds {format_bands(chip.polarisations)} as {radiometry}"
