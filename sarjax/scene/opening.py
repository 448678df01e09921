"""`open_scene`: opens a Sentinel-1 product, or the rasters that another tool exported from one."""

import logging
import posixpath
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sarjax.bands import find_band_indices, format_bands
from sarjax.data.options import ReadOptions
from sarjax.data.resampling import GRD_SPACING
from sarjax.errors import SarjaxError, format_option, wrap_read_errors
from sarjax.formats import units
from sarjax.formats.archives import File, list_directory, list_zip
from sarjax.formats.band_selection import compute_cross_pol_excess, require_not_swapped, select_bands
from sarjax.formats.conventions import split_band_name
from sarjax.formats.filesets import find_sibling_files, group_file_sets
from sarjax.formats.georeference import compute_ground_spacing
from sarjax.formats.raster_band import Raster, RasterBand
from sarjax.formats.rasters import (
    DISPLAY_IMAGE_SUFFIXES,
    RASTER_SUFFIXES,
    average_color_channels,
    open_raster,
    read_control_points,
)
from sarjax.scene.geolocation import Geolocation
from sarjax.scene.raster import Scene, SceneBand
from sarjax.scene.sentinel1 import index_product_files, open_product
from sarjax.utils.files import StrPath
from sarjax.utils.timestamps import parse_time_in_name

log = logging.getLogger(__name__)

MAX_SCENE_SIZE = 100_000  # pixels on each axis; an IW scene is about 17,000 × 26,000
_EW_LOOKS = 10.7  # also the minimum of an IW image that was averaged to coarser pixels
_CONTROL_GRID_SIZE = 33  # points per axis that are sampled from a map projection


def open_scene(*paths: StrPath, bands: str | None = None, unit: str | None = None) -> Scene:
    """Open one scene without reading its pixels, apart from a sample that determines their unit.

    Args:
        paths: A product's directory, zip or manifest, or the raster files of the scene's bands.
        bands: The polarisations, as in `sarjax.read`.
        unit: The unit of the pixels, as in `sarjax.read`.

    Raises:
        SarjaxError: If the paths are not exactly one scene, or its bands or its unit cannot be determined.
    """
    options = ReadOptions(bands, unit)
    entry_paths = [_find_entry_path(Path(path)) for path in paths]
    if not entry_paths:
        raise SarjaxError("expected the path of a scene, got none")
    first_path = entry_paths[0]
    if all(map(is_raster_file, entry_paths)):
        name = split_band_name(first_path.stem)[0] if len(entry_paths) > 1 else first_path.stem
        band_files, incidence_file = _find_band_and_incidence_files(entry_paths)
        scene = _open_rasters(name, band_files, incidence_file, options)
    elif len(entry_paths) > 1:
        raise SarjaxError(f"{entry_paths[1]}: expected one product or several rasters, got {len(entry_paths)} paths")
    else:
        scene = _open_container(first_path, options)
    if options.band_order and find_band_indices(options.band_order, scene.polarisations) is None:
        raise SarjaxError(
            f"{first_path}: has the bands {format_bands(scene.polarisations)}, "
            f"which do not include those of {format_option('bands', bands)}"
        )
    if max(scene.shape) > MAX_SCENE_SIZE:
        raise SarjaxError(
            f"{first_path}: has {scene.shape[0]}×{scene.shape[1]} pixels, but the limit is {MAX_SCENE_SIZE} per axis"
        )
    if scene.geolocation is None:
        _apply_georeference(scene)
        if max(scene.spacing) > 1.5 * GRD_SPACING:
            scene.looks = _EW_LOOKS
    if scene.start_time is None:
        scene.start_time = parse_time_in_name(scene.name)
    log.info("read %s as %s", format_bands(scene.polarisations), _describe_units(scene))
    return scene


def is_raster_file(path: Path) -> bool:
    """Return whether `path` is an existing file with the suffix of a raster format."""
    return path.is_file() and path.suffix.lower() in RASTER_SUFFIXES


def _find_entry_path(path: Path) -> Path:
    """Replace a SAFE manifest by its directory, and a BEAM-DIMAP data directory by its header."""
    if not path.exists():
        raise SarjaxError(f"{path}: no such file or directory")
    if path.name.lower() == "manifest.safe":
        return path.parent
    return path.with_suffix(".dim") if path.suffix == ".data" and path.with_suffix(".dim").is_file() else path


def _find_band_and_incidence_files(paths: Sequence[Path]) -> tuple[list[File], File | None]:
    """Return the files of the bands, and the file of the incidence angle, which may be a sibling of `paths`."""
    files = [File.from_path(path) for path in paths]
    file_sets = group_file_sets(files)
    sibling_sets = group_file_sets(find_sibling_files(paths[0]))
    incidence_file = file_sets[0].incidence_file or (sibling_sets[0].incidence_file if sibling_sets else None)
    band_files = [file for file_set in file_sets for file in file_set.bands.values()]
    return [file for file in files if file in band_files], incidence_file


def _open_container(path: Path, options: ReadOptions) -> Scene:
    """Open the only scene in a directory or a zip."""
    if not path.is_dir() and path.suffix.lower() != ".zip":
        raise SarjaxError(f"{path}: a scene must be a directory, a zip, or a {', '.join(RASTER_SUFFIXES)} file")
    files = list_directory(path) if path.is_dir() else list_zip(File.from_path(path))
    if product_files := index_product_files(path, files):
        return open_product(path, product_files, options.band_order)
    # Display images and rasters without a polarisation are used only if there is nothing else.
    measurement_files = [file for file in files if not file.has_suffix(*DISPLAY_IMAGE_SUFFIXES)]
    file_sets = group_file_sets(measurement_files) or group_file_sets(files)
    file_sets = [file_set for file_set in file_sets if "" not in file_set.bands] or file_sets
    if not file_sets:
        raise SarjaxError(f"{path}: contains no Sentinel-1 product or raster")
    if len(file_sets) > 1:
        raise SarjaxError(
            f"{path}: contains {len(file_sets)} images ({file_sets[0].name}, {file_sets[1].name}, …), expected 1. "
            "Pass the files of one scene"
        )
    (file_set,) = file_sets
    return _open_rasters(
        posixpath.basename(file_set.name), list(file_set.bands.values()), file_set.incidence_file, options
    )


def _open_rasters(name: str, files: Sequence[File], incidence_file: File | None, options: ReadOptions) -> Scene:
    origin = files[0].origin
    if "-slc-" in files[0].name:
        raise SarjaxError(f"{origin}: contains the bursts of an SLC product. Use the GRD product of the scene")
    rasters = [open_raster(file, MAX_SCENE_SIZE) for file in files]
    if rasters[0].is_color and len(rasters) == 1 and len(options.band_order) < 2:
        log.warning("%s is a colour image, so the mean of its channels is searched", origin)
        rasters = [average_color_channels(rasters[0])]
    _require_same_grid(rasters)
    selection = select_bands(rasters, options.band_order)
    if selection.ignored_bands:
        log.warning("%s: ignored bands: %s", origin, ", ".join(selection.ignored_bands))
    bands, mean_db = [], {}
    for polarisation, source in selection.bands.items():
        sample = source.read_sample()
        unit = _infer_scene_unit(source, sample, options.unit)
        bands.append(SceneBand(polarisation, source, unit))
        if unit != units.DISPLAY_VALUES and (sample_db := units.convert_to_db(sample[..., None], unit)) is not None:
            mean_db[polarisation] = float(sample_db.mean())
    units.get_common_radiometry([(band.source, band.unit) for band in bands])  # raises if the bands disagree
    if selection.has_assumed_names and (excess := compute_cross_pol_excess(mean_db)) is not None:
        require_not_swapped([excess], origin)
    if incidence_file is None:
        return Scene(name, bands, rasters, selection.incidence_band)
    incidence_raster = open_raster(incidence_file, MAX_SCENE_SIZE)
    return Scene(name, bands, [*rasters, incidence_raster], incidence_raster.bands[0])


def _infer_scene_unit(source: RasterBand, sample: np.ndarray, user_unit: str | None) -> units.Unit:
    """Infer the unit as for a chip, except that unscaled 16-bit values are digital numbers."""
    if not user_unit:
        if not units.sample_valid_pixels(sample).size and source.value_type != "8-bit":
            raise SarjaxError(
                f"{source.origin}: cannot infer the unit, because the sampled pixels are empty (no-data). "
                f"If the raster has data, pass {format_option('unit')}"
            )
        if source.value_type == "16-bit" and not source.metadata.scale and not source.metadata.unsupported_reason:
            return units.RAW_AMPLITUDE
    return units.infer_unit(source, sample, user_unit)


def _require_same_grid(rasters: Sequence[Raster]) -> None:
    if len(rasters) < 2:
        return
    expected_corners = _read_corners(rasters[0])
    for raster in rasters[1:]:
        corners = _read_corners(raster)
        if corners.shape != expected_corners.shape or not np.allclose(corners, expected_corners, rtol=0, atol=1e-6):
            raise SarjaxError(f"{raster.file.origin}: its georeference differs from that of {rasters[0].file.origin}")


def _read_corners(raster: Raster) -> np.ndarray:
    """Read the longitudes and latitudes that define a raster's extent; empty if it has no georeference."""
    points = read_control_points(raster, 2)
    return np.zeros(0) if points is None else np.array([points.longitude, points.latitude])


def _apply_georeference(scene: Scene) -> None:
    """Set the geolocation and the spacing from the first raster, if it has a georeference."""
    if points := read_control_points(scene.rasters[0], _CONTROL_GRID_SIZE):
        with wrap_read_errors(scene.rasters[0].file.origin, "a georeferenced image"):
            scene.geolocation = Geolocation(points, scene.shape)
            scene.spacing = compute_ground_spacing(points)


def _describe_units(scene: Scene) -> str:
    if scene.bands[0].gain:
        return "digital numbers, calibrated to σ⁰"
    center = np.array(scene.shape)[:, None] / 2
    has_incidence = scene.incidence_band is not None or bool(np.isfinite(scene.get_incidence(*center)).all())
    return units.format_units(((band.source, band.unit) for band in scene.bands), has_incidence)
