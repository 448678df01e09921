"""The values that readers yield: chips, skipped chips with a reason, and warnings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from sarjax.bands import RADIOMETRY_DESCRIPTIONS, Bands
from sarjax.chips import Chip, Chips
from sarjax.data.readers.annotations import Box


class Skipped(NamedTuple):
    """One excluded chip. `reason` is a key of `Chips.skipped`, which is public and is stored in runs."""

    reason: str


class ReadWarning(NamedTuple):
    """A warning about a data set. Equal messages are logged once."""

    message: str


class ChipRecord(NamedTuple):
    """A decoded chip.

    Attributes:
        chip: The chip.
        unit_description: The unit of the values in the file, for the log.
        cross_pol_excess: The result of `compute_cross_pol_excess` in dB, if the band order was assumed.
        boxes: The bounding boxes, if the chip is a whole annotated image.
    """

    chip: Chip
    unit_description: str
    cross_pol_excess: float | None = None
    boxes: Sequence[Box] = ()


class LazyChips(NamedTuple):
    """Chips that are decoded only if their bands are selected.

    Attributes:
        polarisations: The bands of every chip.
        chip_count: The number of chips.
        read: Decodes the chips.
    """

    polarisations: Bands
    chip_count: int
    read: Callable[[], Iterable[ChipRecord | Skipped]]


type ReadResult = ChipRecord | Skipped | ReadWarning | LazyChips

SINGLE_POLARISATION = Skipped("single-polarisation")
OTHER_POLARISATIONS = Skipped("other polarisations")
WRONG_BAND_COUNT = Skipped("not its product's bands")
NO_VALID_PIXELS = Skipped("no valid pixels")
COLOR_IMAGE = Skipped("colour picture")
DUPLICATE = Skipped("duplicate")
NO_BOX = Skipped("no box")


def iter_records(chips: Chips) -> Iterator[ChipRecord]:
    """Convert `Chips` to the results of a reader."""
    return (ChipRecord(chip, RADIOMETRY_DESCRIPTIONS[chips.radiometry]) for chip in chips.iter_chips())
