"""Compare the sizes that `sarjax.detect` measures with AIS, and refit the constants of `sarjax/detection/hull.py`.

Usage:
    python scripts/fit_sizes.py [DIRECTORY]

Each GRD chip of OpenSARShip is padded with its sea and searched as a scene. The errors are reported for the built-in
constants, and under leave-one-scene-out cross-validation of the fit.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from sklearn.linear_model import QuantileRegressor

sys.path.insert(0, str(Path(__file__).parents[1]))

import sarjax
from sarjax.chips import Chip
from sarjax.data.preprocessing import crop_center
from sarjax.data.readers.opensarship import parse_product_type
from sarjax.detection import hull
from scripts.opensarship_labels import iter_ship_labels, parse_directory_argument

_SCENE_SIZE = 257  # pixels
_PIXEL_SIZE_M = 10


class ShipMeasurement(NamedTuple):
    """A detected ship. Sizes are in metres, and the true ones are NaN if AIS does not give them."""

    scene: str
    true_length: float
    true_width: float
    length: float
    width: float
    axis_error_deg: float
    confidence: float


def read_grd_chips(directory: Path) -> list[Chip]:
    """Return every GRD chip that has a VV band, with its VH band if it has one."""
    chips = {chip.id: chip for bands in ("vv", "vv,vh") for chip in sarjax.read(directory, bands=bands).iter_chips()}
    return [chip for chip in chips.values() if parse_product_type(chip.id) == "grd"]


def read_true_axes(directory: Path) -> dict[tuple[str, str], float]:
    """Return the direction from each ship's annotated tail to its head, in degrees clockwise from the image's top.

    The keys are the product's name and the suffix of the chip's id, such as "_x100_y200".
    """
    axes = {}
    for label in iter_ship_labels(directory):
        dx, dy = int(label["Head_x"]) - int(label["Tail_x"]), int(label["Head_y"]) - int(label["Tail_y"])
        axes[label["scene"], f"_x{label['Center_x']}_y{label['Center_y']}"] = np.degrees(np.arctan2(dx, -dy))
    return axes


def detect_central_target(chip: Chip, scene_path: Path) -> dict[str, Any] | None:
    """Write a chip to `scene_path` as a small scene, and return the target at its centre, if there is one."""
    transform = rasterio.Affine(_PIXEL_SIZE_M, 0, 500_000, 0, -_PIXEL_SIZE_M, 5_000_000)
    shape = {"width": _SCENE_SIZE, "height": _SCENE_SIZE, "count": len(chip.polarisations)}
    with rasterio.open(
        scene_path, "w", "GTiff", dtype="float32", crs="EPSG:32626", transform=transform, **shape
    ) as tiff:
        tiff.write(np.moveaxis(crop_center(chip.pixels, _SCENE_SIZE), -1, 0))
        tiff.descriptions = chip.polarisations

    def compute_center_distance(target: dict[str, Any]) -> float:
        return np.hypot(target["row"] - _SCENE_SIZE // 2, target["col"] - _SCENE_SIZE // 2)

    target = min(sarjax.detect(scene_path, land=None), key=compute_center_distance, default=None)
    max_distance = len(chip.pixels) / 8 + 3
    return target if target and compute_center_distance(target) <= max_distance else None


def measure_ships(chips: Sequence[Chip], true_axes: dict[tuple[str, str], float]) -> list[ShipMeasurement]:
    """Return the measurement of each chip whose ship is detected."""
    measurements = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for chip in chips:
            if target := detect_central_target(chip, Path(temporary_directory, "scene.tif")):
                scene, id_suffix = chip.id.partition("/")[0], chip.id[chip.id.rindex("_x") :]
                axis_error = abs((target["axis_deg"] - true_axes[scene, id_suffix] + 90) % 180 - 90)
                sizes = chip.length, chip.width, target["length_m"], target["width_m"]
                measurements.append(ShipMeasurement(scene, *sizes, axis_error, target["confidence"]))
    return measurements


def main() -> None:
    directory = parse_directory_argument(__doc__)
    chips = read_grd_chips(directory)
    measurements = measure_ships(chips, read_true_axes(directory))
    scene, true_length, true_width, length, width, axis_error, confidence = map(
        np.array, zip(*measurements, strict=True)
    )
    # Inverting the built-in calibration gives the raw length of the keel, in pixels.
    keel_length = ((length / _PIXEL_SIZE_M + hull.LENGTH_BLUR) / hull.LENGTH_SLOPE)[:, None]
    is_width_from_length = np.isclose(width, hull.BEAM_RATIO * length, atol=0.2)

    def fit_calibration(mask: np.ndarray) -> tuple[QuantileRegressor, float]:
        """Return the median regression of the true length on the keel's, and the median ratio of beam to length."""
        labeled_mask = mask & np.isfinite(true_length)
        regressor = QuantileRegressor(alpha=0).fit(keel_length[labeled_mask], true_length[labeled_mask] / _PIXEL_SIZE_M)
        return regressor, np.nanmedian(true_width[mask] / _PIXEL_SIZE_M / regressor.predict(keel_length[mask]))

    def print_errors(title: str, predicted_length: np.ndarray, predicted_width: np.ndarray) -> None:
        length_error = np.nanmean(np.abs(predicted_length - true_length))
        width_error = np.nanmean(np.abs(predicted_width - true_width))
        print(f"mean absolute error, {title}: length {length_error:.1f} m, width {width_error:.1f} m")

    holdout_length, holdout_width = length.copy(), width.copy()
    for name in set(scene):
        holdout_mask = scene == name
        regressor, beam_ratio = fit_calibration(~holdout_mask)
        holdout_length[holdout_mask] = _PIXEL_SIZE_M * regressor.predict(keel_length[holdout_mask])
        holdout_width = np.where(holdout_mask & is_width_from_length, beam_ratio * holdout_length, holdout_width)
    regressor, beam_ratio = fit_calibration(np.ones(len(scene), bool))

    print(f"detected {len(measurements)} of {len(chips)} ships, {np.sum(confidence >= 0.5)} with confidence ≥ 0.5")
    print(f"AIS gives {np.isfinite(true_length).sum()} lengths and {np.isfinite(true_width).sum()} widths")
    print_errors("leave-one-scene-out", holdout_length, holdout_width)
    print_errors("built-in constants", length, width)
    print(f"axis error over 20°: {np.mean(axis_error > 20):.1%}")
    print(
        f"LENGTH_SLOPE {regressor.coef_[0]:.2f}, LENGTH_BLUR {-regressor.intercept_:.2f}, BEAM_RATIO {beam_ratio:.3f}"
    )


if __name__ == "__main__":
    main()
