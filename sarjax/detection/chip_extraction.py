"""Extraction of chips around targets, with the framing and the pixel size of a classifier's training chips."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sarjax.bands import Radiometry
from sarjax.chips import Chip, Chips
from sarjax.classifiers.base import Classifier
from sarjax.data.input_spec import InputSpec
from sarjax.data.resampling import GRD_SPACING, compute_zoom_factors, resample_to_spacing, resize_image
from sarjax.errors import SarjaxError
from sarjax.formats import units
from sarjax.ops.scaling import to_display
from sarjax.scene.raster import Scene
from sarjax.targets.target import Target

_DEFAULT_SIZE = 64  # pixels
_MIN_FRAMED_SIZE, _MAX_FRAMED_SIZE = 13, 257  # pixels, of a chip that is framed by the ship's length


def require_compatible_classifier(scene: Scene, classifier: Classifier) -> None:
    """Check a classifier against a scene before its pixels are read. An unknown pixel size is assumed to be GRD's.

    Raises:
        SarjaxError: If the classifier would reject the scene's chips.
    """
    pixels = [np.zeros((1, 1, len(scene.bands)))]
    probe = Chips(pixels, scene.polarisations, scene.radiometry, spacing=[scene.spacing], sources=[scene.name])
    input_spec = dataclasses.replace(classifier.domain, spacing=classifier.domain.spacing or (GRD_SPACING, GRD_SPACING))
    input_spec.validate_chips(probe, classifier.allow_simulated)


def read_chip_pixels(scene: Scene, target: Target, row_count: int, column_count: int) -> np.ndarray | None:
    """Read the pixels around a target, in the scene's radiometry.

    Returns:
        An array of shape [row_count, column_count, bands], or None if every pixel is no-data.
    """
    top, left = round(target.row - (row_count - 1) / 2), round(target.col - (column_count - 1) / 2)
    intensity, first_band = scene.read_calibrated(top, left, row_count, column_count), scene.bands[0]
    if first_band.unit == units.DISPLAY_VALUES:
        if not intensity.any():
            return None
        amplitude = np.sqrt(intensity)
        return amplitude.round() if scene.is_display_image else to_display(amplitude)
    decibels = units.convert_to_db(intensity, units.RAW_POWER)
    return to_display(decibels) if decibels is not None and scene.radiometry == Radiometry.DISPLAY else decibels


def extract_chips(scene: Scene, targets: Sequence[Target], input_spec: InputSpec | None = None) -> Chips:
    """Extract a square chip with square pixels around each target that has valid pixels.

    Args:
        scene: The scene.
        targets: Its geolocated targets.
        input_spec: The size, framing and pixel size to reproduce. By default chips have 64 × 64 pixels.

    Returns:
        Chips with the targets' ids, in the order of the targets' rows.

    Raises:
        SarjaxError: If chips are framed by length, and a target has none.
    """
    pixel_size = input_spec.choose_pixel_size(scene.spacing) if input_spec else max(scene.spacing)
    zoom = compute_zoom_factors(scene.spacing, pixel_size)
    chips = []
    for target in sorted(targets, key=lambda target: target.row):
        size = _compute_chip_size(target, input_spec, zoom)
        pixels = read_chip_pixels(scene, target, *np.maximum(np.round(size / zoom), 1).astype(int).tolist())
        if pixels is not None:
            chip = Chip(
                resize_image(resample_to_spacing(pixels, scene.spacing, pixel_size, scene.radiometry), size, size),
                target.id,
                scene.polarisations,
                scene.radiometry,
                source=scene.name,
                incidence=target.incidence,
                spacing=(pixel_size, pixel_size),
                framed_by_length=bool(input_spec and input_spec.framed_by_length),
            )
            chips.append(chip)
    return Chips.from_records(chips)


def _compute_chip_size(target: Target, input_spec: InputSpec | None, zoom: np.ndarray) -> int:
    if input_spec is None:
        return _DEFAULT_SIZE
    if not input_spec.framed_by_length:
        return input_spec.side
    if np.isnan(target.footprint.hull_extent).any():
        raise SarjaxError(
            f"position {target.id} has no length, and the model was trained on chips framed by the ship's length, "
            "as OpenSARShip's are. Add a length column in metres"
        )
    extent = round(max(target.footprint.hull_extent * zoom))
    return int(np.clip(4 * extent + 1, _MIN_FRAMED_SIZE, _MAX_FRAMED_SIZE))  # OpenSARShip's rule
