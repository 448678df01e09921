"""The input specification of a classifier, and the validation and conversion of chips against it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sarjax.bands import RADIOMETRY_DESCRIPTIONS, Bands, Radiometry, find_band_indices, format_bands
from sarjax.chips import Chips
from sarjax.data.resampling import GRD_SPACING, compute_zoom_factors, resample_to_spacing
from sarjax.errors import SarjaxError, format_option
from sarjax.ops.scaling import to_display
from sarjax.utils.text import normalize_name

MAX_SPACING_RATIO = 2.0
"""How much coarser than the training chips an input may be. IW GRD and SLC differ by less, IW and EW by 4."""

_MIN_SLC_ASPECT_RATIO = 2  # row spacing over column spacing
_MIN_COARSE_SPACING = 1.5 * GRD_SPACING  # metres


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """The classes of a classifier and the properties of its training chips. The field names are keys of `run.json`.

    Attributes:
        classes: The class names, in the order of the classifier's outputs.
        polarisations: The bands, in the order of the input channels.
        radiometry: The radiometric scale of the pixel values, a value of `Radiometry`.
        stretched: Whether sarjax converted the training chips from dB to display values, and so converts inputs too.
        simulated: Whether the training chips were simulated.
        spacing: The minimum and maximum over the chips of the coarser pixel spacing, in metres; empty if unknown.
        side: The median row count of the chips.
        framed_by_length: Whether each chip's size is a multiple of its ship's length, as in OpenSARShip.
        pixel_size: The pixel spacing in metres to which native preprocessing resamples. If None, square pixels keep
            their spacing.
        sea_level: The median of uncalibrated training chips in dB, which substitutes for a calibration.
        slant_spacing: The slant-range pixel spacing in metres, for a classifier that expects SLC chips without the
            projection to ground range. It replaces the column spacing of SLC chips that are framed by length. If
            None, their ground-range spacing is used.
    """

    classes: tuple[str, ...]
    polarisations: Bands
    radiometry: str
    stretched: bool
    simulated: bool
    spacing: tuple[float, ...]
    side: int
    framed_by_length: bool
    pixel_size: float | None = None
    sea_level: float | None = None
    slant_spacing: float | None = None

    @classmethod
    def from_chips(cls, chips: Chips, stretched: bool = False, pixel_size: float = 0) -> InputSpec:
        """Derive a specification from the metadata of `chips`. `fit_statistics` adds what depends on pixel values.

        Args:
            chips: The labelled chips of an experiment.
            stretched: Whether they were converted from dB to display values.
            pixel_size: The pixel spacing of native preprocessing in metres, or 0 to derive it from `chips`.
        """
        spacings = _get_coarser_spacings(chips)
        return cls(
            classes=tuple(sorted(chips.count_labels())),
            polarisations=chips.polarisations,
            radiometry=chips.radiometry,
            stretched=stretched,
            simulated=chips.simulated,
            spacing=(float(spacings.min()), float(spacings.max())) if spacings.size else (),
            side=int(np.median(chips.get_shapes()[:, 0])),
            framed_by_length=chips.framed_by_length,
            pixel_size=pixel_size or _choose_default_pixel_size(spacings),
        )

    def fit_statistics(self, train_chips: Chips) -> InputSpec:
        """Return a copy with the statistics of the pixel values. Pass only training chips, to prevent leakage."""
        if self.radiometry != Radiometry.UNCALIBRATED_DB:
            return self
        chip_medians = [np.median(pixels) for pixels in train_chips.pixels]
        return dataclasses.replace(self, sea_level=float(np.median(chip_medians)))

    def indices(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """Encode class names as int32 indices into `classes`.

        Raises:
            KeyError: If a label is not one of `classes`.
        """
        index_by_class = {normalize_name(name): index for index, name in enumerate(self.classes)}
        return np.array([index_by_class[normalize_name(label)] for label in labels], np.int32)

    def validate_chips(self, chips: Chips, allow_simulated: bool = False) -> Chips:
        """Check that the classifier accepts `chips`, and convert them.

        Args:
            chips: The input chips.
            allow_simulated: Whether a classifier that was trained on simulated chips accepts real ones.

        Returns:
            The result of `convert_chips`.

        Raises:
            SarjaxError: If the chips are too coarse, differ in polarisations or radiometry after conversion, or are
                real while the training chips were simulated.
        """
        if not len(chips):
            return chips
        errors = self._list_spacing_errors(chips)
        if not errors:
            chips = self.convert_chips(chips)
            errors = self._list_format_errors(chips)
        if self.simulated and not chips.simulated and not allow_simulated:
            errors.append(
                "the run was trained on simulated chips, and these are real "
                f"({format_option('allow_simulated', True)} disables this check)"
            )
        if errors:
            raise SarjaxError(f"{chips.sources[0] or 'chips'}: {'; '.join(errors)}")
        return chips

    def convert_chips(self, chips: Chips) -> Chips:
        """Convert `chips` to the bands, pixel spacing and radiometry of the training chips, as far as possible."""
        band_indices = find_band_indices(self.polarisations, chips.polarisations)
        if band_indices is not None and chips.polarisations != self.polarisations:
            selected_pixels = (pixels[..., band_indices] for pixels in chips.pixels)
            chips = chips.replace(pixels=selected_pixels, polarisations=self.polarisations)
        if chips.framed_by_length:  # the ship's length sets such a chip's scale, so it is not resampled
            chips = self._apply_slant_spacing(chips)
        elif self.spacing:
            chips = self._resample_chips(chips)
        return convert_to_display(chips) if self.stretched else chips

    def choose_pixel_size(self, spacing: Sequence[float] | np.ndarray) -> float:
        """Return the size in metres of the square pixels for an input with the (row, column) `spacing` in metres."""
        min_spacing, max_spacing = self.spacing or (GRD_SPACING, GRD_SPACING)
        return float(np.clip(np.max(spacing), min_spacing, max_spacing))

    def _apply_slant_spacing(self, chips: Chips) -> Chips:
        if not self.slant_spacing:
            return chips
        row_spacing, column_spacing = chips.spacing.T
        is_slc = row_spacing > _MIN_SLC_ASPECT_RATIO * column_spacing
        return chips.replace(spacing=np.stack([row_spacing, np.where(is_slc, self.slant_spacing, column_spacing)], 1))

    def _resample_chips(self, chips: Chips) -> Chips:
        """Resample to square pixels within the range `spacing`. Chips of unknown spacing are unchanged."""
        new_spacings = chips.spacing.copy()
        for spacing in np.unique(new_spacings[np.isfinite(new_spacings).all(1)], axis=0):
            pixel_size = self.choose_pixel_size(spacing)
            if (compute_zoom_factors(spacing, pixel_size) != 1).any():
                new_spacings[(chips.spacing == spacing).all(1)] = pixel_size
        is_resampled = (np.abs(new_spacings - chips.spacing) > 0).any(1)  # false for NaN
        if not is_resampled.any():
            return chips
        new_pixels = (
            resample_to_spacing(pixels, chips.spacing[index], new_spacings[index, 0], chips.radiometry)
            if is_resampled[index]
            else pixels
            for index, pixels in enumerate(chips.pixels)
        )
        return chips.replace(pixels=new_pixels, spacing=new_spacings)

    def _list_spacing_errors(self, chips: Chips) -> list[str]:
        """Report only pixels that are too coarse: finer ones can be averaged, but upsampling adds no detail."""
        max_spacing = _get_coarser_spacings(chips).max(initial=0)
        if not self.spacing or max_spacing <= self.spacing[1] * MAX_SPACING_RATIO:
            return []
        return [
            f"pixel spacing differs: the run was trained on {self.spacing[1]:.3g} m, "
            f"these chips have {max_spacing:.3g} m"
        ]

    def _list_format_errors(self, chips: Chips) -> list[str]:
        errors = []
        if chips.polarisations != self.polarisations:
            expected, actual = format_bands(self.polarisations), format_bands(chips.polarisations)
            errors.append(f"polarisations differ: the run was trained on {expected}, these chips have {actual}")
        if chips.radiometry != self.radiometry:
            expected, actual = RADIOMETRY_DESCRIPTIONS[self.radiometry], RADIOMETRY_DESCRIPTIONS[chips.radiometry]
            errors.append(f"radiometry differs: the run was trained on {expected}, these chips have {actual}")
        return errors


def convert_to_display(chips: Chips) -> Chips:
    """Stretch chips in dB to display values from 0 to 255. Chips that have display values are unchanged."""
    if chips.radiometry == Radiometry.DISPLAY:
        return chips
    return chips.replace(pixels=map(to_display, chips.pixels), radiometry=Radiometry.DISPLAY)


def _get_coarser_spacings(chips: Chips) -> np.ndarray:
    """Return the larger of the row and column spacing, for each chip whose spacing is known.

    A map projection or the slant-range geometry makes one spacing finer without improving the resolution.
    """
    spacings = chips.spacing.max(1)
    return spacings[np.isfinite(spacings)]


def _choose_default_pixel_size(spacings: np.ndarray) -> float | None:
    """Return the GRD spacing, at which a whole ship fits a small network, unless the chips are clearly coarser."""
    if not spacings.size:
        return None
    median_spacing = float(np.median(spacings))
    return median_spacing if median_spacing >= _MIN_COARSE_SPACING else GRD_SPACING
