"""The reader of one chip from its image files: one multi-band file, or one file per band."""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from sarjax.bands import Radiometry
from sarjax.chips import Chip
from sarjax.data.options import ReadOptions
from sarjax.data.readers.results import COLOR_IMAGE, NO_VALID_PIXELS, ChipRecord, ReadWarning, Skipped
from sarjax.errors import SarjaxError
from sarjax.formats import units
from sarjax.formats.archives import File
from sarjax.formats.band_selection import BandSelection, compute_cross_pol_excess, select_bands
from sarjax.formats.conventions import BandRole
from sarjax.formats.filesets import FileSet
from sarjax.formats.georeference import compute_ground_spacing
from sarjax.formats.raster_band import MAX_CHIP_SIZE, Raster, RasterBand
from sarjax.formats.rasters import open_raster, read_control_points
from sarjax.ops.scaling import to_display


def read_image(
    file_set: FileSet, options: ReadOptions, incidence: float = np.nan
) -> Iterator[ChipRecord | Skipped | ReadWarning]:
    """Read one chip.

    Args:
        file_set: The chip's files. Its name becomes the chip's id.
        options: Provides the band order and the unit.
        incidence: The incidence angle in degrees. If NaN, it is read from the files' angle band, if any.

    Yields:
        Any warnings, and then either the chip or the reason for skipping it.

    Raises:
        SarjaxError: If a file cannot be decoded or is too large, or its bands or unit are ambiguous.
    """
    with contextlib.ExitStack() as stack:

        def open_file(file: File) -> Raster:
            raster = open_raster(file, MAX_CHIP_SIZE, ". For a scene, use detect")
            return stack.enter_context(contextlib.closing(raster))

        rasters = {file.origin: open_file(file) for file in file_set.bands.values()}
        # Colour channels are polarisations only if the user names several bands for one file.
        are_channels_named = len(options.band_order) >= 2 and "" in file_set.bands
        if any(raster.is_color for raster in rasters.values()) and not are_channels_named:
            yield COLOR_IMAGE
            return
        named_rasters = {
            file.origin: _assign_polarisation(rasters[file.origin], polarisation)
            for polarisation, file in file_set.bands.items()
        }
        selection = select_bands(list(named_rasters.values()), options.band_order)
        if any(named_rasters[origin] is not raster for origin, raster in rasters.items()):
            selection = selection._replace(has_assumed_names=True)
        if file_set.incidence_file:
            selection = selection._replace(incidence_band=open_file(file_set.incidence_file).bands[0])
        if selection.ignored_bands:
            yield ReadWarning(f"bands ignored: {', '.join(selection.ignored_bands)}")
        if np.isnan(incidence) and selection.incidence_band:
            incidence = _read_median_incidence(selection.incidence_band)
        yield _decode_chip(file_set.name, selection, next(iter(named_rasters.values())), options, incidence)


def _assign_polarisation(raster: Raster, polarisation: str) -> Raster:
    """Name the band of a file that is listed as one polarisation, as in a manifest. A named band is never renamed."""
    file_polarisations = [
        band.metadata.polarisation for band in raster.bands if band.metadata.role == BandRole.BACKSCATTER
    ]
    if not polarisation or polarisation in file_polarisations:
        return raster
    if file_polarisations != [""]:
        actual = ", ".join(filter(None, file_polarisations)) or f"{len(file_polarisations)} bands"
        raise SarjaxError(f"{raster.file.origin}: expected the single band {polarisation}, got {actual}")
    return dataclasses.replace(raster, bands=[band.with_polarisation(polarisation) for band in raster.bands])


def _read_median_incidence(band: RasterBand) -> float:
    angles = units.convert_incidence_to_degrees(band.read())
    valid_angles = angles[np.isfinite(angles)]
    return round(float(np.median(valid_angles)), 4) if valid_angles.size else np.nan


def _decode_chip(
    chip_id: str, selection: BandSelection, reference_raster: Raster, options: ReadOptions, incidence: float
) -> ChipRecord | Skipped:
    """Convert the selected bands to dB or display values. `reference_raster` provides the pixel spacing."""
    bands = list(selection.bands.values())
    band_units, band_pixels = [], []
    for band in bands:
        values = band.read()
        unit = units.infer_unit(band, values, options.unit)
        decibels = units.convert_to_db(values[..., None], unit)
        if decibels is None:
            return NO_VALID_PIXELS
        if units.is_gamma0(band, unit):
            decibels += 10 * np.log10(units.compute_gamma0_factor(incidence), dtype=np.float32)
        band_units.append(unit)
        band_pixels.append(decibels)
    bands_with_units = list(zip(bands, band_units, strict=True))
    radiometry = units.get_common_radiometry(bands_with_units)

    cross_pol_excess = None
    # The bands of a display image may be stretched separately, so their levels are not comparable.
    if selection.has_assumed_names and units.DISPLAY_VALUES not in band_units:
        mean_levels = [float(values.mean()) for values in band_pixels]
        cross_pol_excess = compute_cross_pol_excess(dict(zip(selection.bands, mean_levels, strict=True)))

    pixels = np.concatenate(band_pixels, -1)
    is_8bit_display = band_units[0] == units.DISPLAY_VALUES and all(band.value_type == "8-bit" for band in bands)
    if radiometry == Radiometry.DISPLAY and not is_8bit_display:
        pixels = to_display(pixels)
    chip = Chip(pixels, chip_id, tuple(selection.bands), radiometry, incidence=incidence)
    if control_points := read_control_points(reference_raster, count=2):
        chip = chip._replace(spacing=compute_ground_spacing(control_points))
    return ChipRecord(chip, units.format_units(bands_with_units, not np.isnan(incidence)), cross_pol_excess)
