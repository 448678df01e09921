"""Options of the chip readers. The CLI parser imports this module for `--help`, so it has no heavy imports."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import TypedDict

from sarjax.bands import POLARISATIONS, Bands, UnitName, parse_bands
from sarjax.errors import SarjaxError, format_option, require_choice


class LabelSource(enum.StrEnum):
    """The OpenSARShip field that provides a chip's label: the AIS ship type, or MarineTraffic's finer type."""

    TYPE = "type"
    ELABORATED = "elaborated"


# Plain strings, because argparse shows the `repr` of its choices.
UNIT_NAMES = tuple(unit.value for unit in UnitName)
LABELS = tuple(source.value for source in LabelSource)


class ReadArguments(TypedDict, total=False):
    """The keyword arguments of `sarjax.read`, for functions that pass them on. `sarjax.read` documents them."""

    bands: str | None
    unit: UnitName | str | None
    label: LabelSource | str
    stretch: bool
    reader: str | None
    prefer: Sequence[str]


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The validated keyword arguments of `sarjax.read`, which documents all but `whole_images`.

    Attributes:
        whole_images: Whether an annotated image is returned whole with its boxes, instead of as one chip per box.

    Raises:
        SarjaxError: If `bands`, `unit` or `label` is invalid.
    """

    bands: str | None = None
    unit: UnitName | str | None = None
    label: LabelSource | str = LabelSource.TYPE
    stretch: bool = False
    reader: str | None = None
    prefer: Sequence[str] = ()
    whole_images: bool = False

    def __post_init__(self) -> None:
        bands = self.band_order
        if not set(bands) <= set(POLARISATIONS) or len(set(bands)) < len(bands):
            raise SarjaxError(
                f"{format_option('bands')} must be distinct names from vv, vh, hh and hv, such as vv,vh, "
                f"got {self.bands!r}"
            )
        if self.unit is not None:
            require_choice(format_option("unit"), self.unit, UNIT_NAMES)
        require_choice(format_option("label"), self.label, LABELS)

    @property
    def band_order(self) -> Bands:
        """The names in `bands`, in upper case and in the user's order."""
        return parse_bands(self.bands)
