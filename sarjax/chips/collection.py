"""`Chips`: a validated, immutable collection of chips with columnar metadata."""

import copy
import dataclasses
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from sarjax.bands import (
    POLARISATION_PAIRS,
    Bands,
    Radiometry,
    format_bands,
    parse_polarisations,
    parse_radiometry,
)
from sarjax.chips.arrays import TextValues, collect_pixels, to_float_column, to_spacing_column, to_text_column
from sarjax.chips.record import Chip, require_same_format
from sarjax.chips.summary import ChipSummary
from sarjax.errors import SarjaxError
from sarjax.utils.spool import SpooledPixels, get_entries, wrap_entries
from sarjax.utils.text import format_cell, normalize_name, parse_split_name

# The field of `Chip` for each per-chip column of `Chips`.
_RECORD_FIELDS = {
    "ids": "id",
    "labels": "label",
    "groups": "group",
    "splits": "split",
    "sources": "source",
    "incidence": "incidence",
    "spacing": "spacing",
    "lengths": "length",
    "widths": "width",
}


class ChipsArguments(TypedDict, total=False):
    """The arguments of `Chips`, as the keywords of `Chips.replace`."""

    pixels: Iterable[ArrayLike]
    polarisations: Sequence[str] | None
    radiometry: str
    ids: TextValues | None
    labels: TextValues | None
    groups: TextValues | None
    splits: TextValues | None
    sources: TextValues | None
    incidence: ArrayLike | None
    spacing: ArrayLike | None
    lengths: ArrayLike | None
    widths: ArrayLike | None
    framed_by_length: bool
    simulated: bool
    default_classes: Sequence[str]
    skipped: Mapping[str, int] | None


@dataclasses.dataclass(frozen=True, eq=False, repr=False, init=False)
class Chips:
    """An immutable set of small images with one to four bands, and their metadata.

    Indexing by an integer, a slice, a list of indices or a Boolean mask returns `Chips`. Every argument is also an
    attribute. Those from `ids` to `widths` have one value for each chip and become NumPy arrays, in which an unknown
    string is "" and an unknown number is NaN.

    Args:
        pixels: One finite array of shape [rows, columns, bands] or [rows, columns] for each chip; the sizes may differ.
            They become float32 arrays with three axes. Of an iterator, all but the first 256 MiB are stored in a
            temporary file.
        polarisations: The band names from VV, VH, HH and HV, a co-polarised band first. None stands for the one
            unnamed band of a greyscale image, and becomes `("",)`.
        radiometry: The scale of the pixel values: `sigma0_db`, `uncalibrated_db` or `display_8bit` (0 to 255).
        ids: Identifiers, converted to strings. Defaults to the indices.
        labels: Class names, normalised to lower case and single spaces.
        groups: The vessel or scene of each chip, normalised like the labels. A split never divides a group.
        splits: The predefined split of each chip: `train`, `validation` or `test`, or an alias such as `val`.
        sources: The data set that each chip comes from.
        incidence: Incidence angles in degrees.
        spacing: The ground distances between rows and between columns in metres, of shape [chips, 2], or of shape
            [chips] for square pixels. The attribute has shape [chips, 2].
        lengths: Vessel lengths in metres.
        widths: Vessel widths in metres.
        framed_by_length: Whether a chip's size is a multiple of its vessel's length, as in OpenSARShip.
        simulated: Whether the chips come from the simulator.
        default_classes: The classes to train on if the config names none; empty for all.
        skipped: The number of chips that were excluded, by reason.

    Raises:
        SarjaxError: If an argument has an invalid value, or a length other than the number of chips.
    """

    pixels: Sequence[np.ndarray]
    polarisations: Bands
    radiometry: Radiometry
    ids: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    splits: np.ndarray
    sources: np.ndarray
    incidence: np.ndarray
    spacing: np.ndarray
    lengths: np.ndarray
    widths: np.ndarray
    framed_by_length: bool
    simulated: bool
    default_classes: tuple[str, ...]
    skipped: Mapping[str, int]

    def __init__(
        self,
        pixels: Iterable[ArrayLike],
        polarisations: Sequence[str] | None,
        radiometry: str,
        *,
        ids: TextValues | None = None,
        labels: TextValues | None = None,
        groups: TextValues | None = None,
        splits: TextValues | None = None,
        sources: TextValues | None = None,
        incidence: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        widths: ArrayLike | None = None,
        framed_by_length: bool = False,
        simulated: bool = False,
        default_classes: Sequence[str] = (),
        skipped: Mapping[str, int] | None = None,
    ) -> None:
        arrays = collect_pixels(pixels)
        chip_count = len(arrays)
        vars(self).update(  # the dataclass is frozen
            pixels=arrays,
            polarisations=parse_polarisations(polarisations),
            radiometry=parse_radiometry(radiometry),
            ids=to_text_column(range(chip_count) if ids is None else ids, chip_count, format_cell),
            labels=to_text_column(labels, chip_count, normalize_name),
            groups=to_text_column(groups, chip_count, normalize_name),
            splits=to_text_column(splits, chip_count, parse_split_name),
            sources=to_text_column(sources, chip_count, format_cell),
            incidence=to_float_column(incidence, chip_count),
            spacing=to_spacing_column(spacing, chip_count),
            lengths=to_float_column(lengths, chip_count),
            widths=to_float_column(widths, chip_count),
            framed_by_length=framed_by_length,
            simulated=simulated,
            default_classes=tuple(default_classes),
            skipped=dict(skipped or {}),
        )
        _validate_columns(self)
        # `SpooledPixels` belong to other chips, so they are known to be finite and need not be read again.
        _validate_pixels(self, check_finite=not isinstance(pixels, SpooledPixels))

    @classmethod
    def from_records(
        cls,
        chips: Sequence[Chip],
        *,
        simulated: bool = False,
        default_classes: Sequence[str] = (),
        skipped: Mapping[str, int] | None = None,
    ) -> Chips:
        """Collect single chips: the inverse of `iter_chips`.

        Args:
            chips: Records with the same bands and radiometry. If there is none, the result is VV+VH in `sigma0_db`.
            simulated: As for `Chips`.
            default_classes: As for `Chips`.
            skipped: As for `Chips`.

        Raises:
            SarjaxError: If the bands or the radiometry differ between the records, or if a record is invalid.
        """
        for chip in chips:
            require_same_format(chips[0], chip)
        return cls(
            [chip.pixels for chip in chips],
            chips[0].polarisations if chips else POLARISATION_PAIRS[0],
            chips[0].radiometry if chips else Radiometry.SIGMA0_DB,
            **{column: [getattr(chip, field) for chip in chips] for column, field in _RECORD_FIELDS.items()},
            framed_by_length=any(chip.framed_by_length for chip in chips),
            simulated=simulated,
            default_classes=default_classes,
            skipped=skipped,
        )

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: ArrayLike | slice) -> Chips:
        # A range avoids allocating an array of all indices for each batch.
        selection = (
            range(len(self))[index] if isinstance(index, slice | int) else np.arange(len(self))[cast(Any, index)]
        )
        indices = np.array(selection, int, ndmin=1)
        entries = get_entries(self.pixels)
        columns = {column: getattr(self, column)[indices] for column in _RECORD_FIELDS}
        return self._replace_unvalidated(pixels=wrap_entries(entries[i] for i in indices), **columns)

    def __repr__(self) -> str:
        bands = ("simulated " if self.simulated else "") + format_bands(self.polarisations)
        return f"Chips({len(self)}, {bands}, {self.radiometry}, labels={self.count_labels()})"

    def replace(self, **changes: Unpack[ChipsArguments]) -> Chips:
        """Return a validated copy with some fields replaced.

        Args:
            **changes: Any arguments of `Chips`. If labels change, `default_classes` gains their new classes and loses
                those that no chip has any more, unless it is empty or is replaced too.

        Raises:
            SarjaxError: If the result is invalid.
        """
        arguments: dict[str, Any] = {**vars(self), **changes}
        result = Chips(**arguments)
        if not self.default_classes or "default_classes" in changes or len(result) != len(self):
            return result
        is_relabeled = result.labels != self.labels
        removed_classes = set(self.labels[is_relabeled]) - set(result.labels)
        added_classes = set(result.labels[is_relabeled]) - {""}
        classes = (set(self.default_classes) - removed_classes) | added_classes
        return result._replace_unvalidated(default_classes=tuple(sorted(classes)))

    def _replace_unvalidated(self, **changes: object) -> Chips:
        result = copy.copy(self)
        vars(result).update(changes)
        return result

    def drop_by_reason(self, reasons: Sequence[str] | np.ndarray) -> Chips:
        """Exclude chips, and count them in `skipped`.

        Args:
            reasons: For each chip, the reason to exclude it, or "" to retain it.
        """
        reason_counts = Counter(str(reason) for reason in reasons if reason)
        retained_chips = self[np.array([not reason for reason in reasons], bool)]
        return retained_chips._replace_unvalidated(skipped=dict(Counter(self.skipped) + reason_counts))

    def iter_chips(self) -> Iterator[Chip]:
        """Yield each chip as a record."""
        for index, pixels in enumerate(self.pixels):
            yield Chip(
                pixels,
                polarisations=self.polarisations,
                radiometry=self.radiometry,
                framed_by_length=self.framed_by_length,
                **{field: getattr(self, column)[index] for column, field in _RECORD_FIELDS.items()},
            )

    def iter_batches(self, size: int) -> Iterator[Chips]:
        """Yield consecutive subsets of `size` chips. The last one can be smaller."""
        return (self[start : start + size] for start in range(0, len(self), size))

    def get_shapes(self) -> np.ndarray:
        """Return each chip's height and width, of shape [chips, 2], without reading spooled pixels."""
        return np.array([entry.shape[:2] for entry in get_entries(self.pixels)], int).reshape(-1, 2)

    def count_labels(self) -> dict[str, int]:
        """Return the number of chips of each class, in descending order. Unlabelled chips are not counted."""
        return dict(Counter(label for label in self.labels if label).most_common())

    def compute_digests(self) -> list[str]:
        """Return a hash of each chip's shape and pixel values, as 24 hexadecimal digits."""
        return [hashlib.sha256(f"{array.shape}".encode() + array.tobytes()).hexdigest()[:24] for array in self.pixels]

    def compute_fingerprint(self) -> str:
        """Return the SHA-256 digest that identifies this data set in a run, wherever its files are.

        It covers the bands, radiometry, pixels, ids, labels, groups, incidence angles, spacing and splits.
        """
        # Runs store the result, so these must remain the reprs of plain strings, tuples and lists.
        text_columns = list(self.ids), list(self.labels), list(self.groups)
        description = repr((self.polarisations, str(self.radiometry), self.compute_digests(), *text_columns))
        digest = hashlib.sha256(description.encode() + self.incidence.tobytes() + self.spacing.tobytes())
        if any(self.splits):
            digest.update(repr(list(self.splits)).encode())
        return digest.hexdigest()

    def summarize(self) -> ChipSummary:
        """Return the counts and other statistics that `sarjax inspect` shows."""
        shapes = self.get_shapes()
        return ChipSummary(
            chips=len(self),
            labels=self.count_labels(),
            groups=len(set(self.groups) - {""}),
            polarisations=list(self.polarisations) if len(self) else [],
            radiometry=str(self.radiometry) if len(self) else None,
            skipped=dict(self.skipped),
            sides=[int(shapes.min()), int(shapes.max())] if len(self) else [],
            with_incidence=int(np.isfinite(self.incidence).sum()),
            simulated=self.simulated,
            splits=dict(Counter(split for split in self.splits if split)),
        )


def _validate_columns(chips: Chips) -> None:
    for column in _RECORD_FIELDS:
        if (value_count := len(getattr(chips, column))) != len(chips):
            raise SarjaxError(f"{column} must have one value for each of the {len(chips)} chips, got {value_count}")
    if chips.spacing.shape[1:] != (2,):
        raise SarjaxError(f"spacing must have shape [chips] or [chips, 2], got {chips.spacing.shape}")
    if (chips.spacing <= 0).any():
        raise SarjaxError(f"spacing must be a positive number of metres or NaN, got {np.nanmin(chips.spacing)}")


def _validate_pixels(chips: Chips, check_finite: bool) -> None:
    band_count = len(chips.polarisations)
    for chip_id, entry in zip(chips.ids, get_entries(chips.pixels), strict=True):
        if entry.shape[2:] != (band_count,) or 0 in entry.shape:
            raise SarjaxError(
                f"chip {chip_id}: pixels must have shape [rows, columns, {band_count}], got {entry.shape}"
            )
        if check_finite and not np.isfinite(entry).all():
            raise SarjaxError(f"chip {chip_id}: pixels must be finite, got NaN or infinity")
    if chips.radiometry == Radiometry.DISPLAY and _is_scaled_to_unit_interval(chips.pixels):
        raise SarjaxError(
            f"pixels of radiometry {Radiometry.DISPLAY} must range from 0 to 255, got fractions of at most 1. "
            "Multiply them by 255"
        )


def _is_scaled_to_unit_interval(pixels: Sequence[np.ndarray]) -> bool:
    return all(array.max() <= 1 for array in pixels) and any((array % 1).any() for array in pixels)
