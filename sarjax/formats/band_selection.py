"""Assignment of polarisations to the raster bands of an image. Chips and scenes follow the same rules."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sarjax.bands import POLARISATION_PAIRS, Bands, sort_bands
from sarjax.errors import SarjaxError, format_option
from sarjax.formats.conventions import BandRole, Coefficient, find_polarisations
from sarjax.formats.raster_band import Raster, RasterBand

# Over sea, ships and land, a cross-polarised band never exceeds the co-polarised band by this much.
_MAX_CROSS_POL_EXCESS_DB = 2.0
_COEFFICIENT_PRECEDENCE = (Coefficient.SIGMA, Coefficient.GAMMA, None, Coefficient.BETA)


class BandSelection(NamedTuple):
    """The result of `select_bands`.

    Attributes:
        bands: The backscatter bands by polarisation, in canonical order. A single unnamed band has the key "".
        incidence_band: The band of incidence angles, if there is one.
        has_assumed_names: Whether a polarisation was assigned by position rather than declared for that band.
        ignored_bands: The names of the bands that are neither a polarisation nor the incidence angle.
    """

    bands: dict[str, RasterBand]
    incidence_band: RasterBand | None
    has_assumed_names: bool
    ignored_bands: list[str]


def select_bands(rasters: Sequence[Raster], band_order: Bands) -> BandSelection:
    """Select the backscatter bands and the incidence angle of an image.

    Args:
        rasters: The image's files.
        band_order: The user's polarisations, or empty. They select among bands that declare a polarisation, and are
            assigned in order to those that do not. They never override a declared one.

    Raises:
        SarjaxError: If there is no backscatter, if a polarisation is unknown or repeated, or if the shapes differ.
    """
    all_bands = [band for raster in rasters for band in raster.bands]
    backscatter_bands = [band for band in all_bands if band.metadata.role == BandRole.BACKSCATTER]
    if not backscatter_bands:
        names = ", ".join(map(_get_display_name, all_bands))
        raise SarjaxError(f"{all_bands[0].origin}: contains no backscatter band, only {names}")
    unnamed_bands = [band for band in backscatter_bands if not band.metadata.polarisation]
    if not band_order:
        file_name_order = find_polarisations(rasters[0].file.name)
        band_order = file_name_order if len(file_name_order) == len(unnamed_bands) > 1 else ()

    bands = _index_by_polarisation(backscatter_bands)
    missing_names = [name for name in band_order if name not in bands]
    has_assumed_names = 0 < len(missing_names) <= len(unnamed_bands) and set(bands) <= set(band_order)
    if has_assumed_names:
        bands |= dict(zip(missing_names, unnamed_bands, strict=False))
    elif not bands and len(unnamed_bands) == 1:
        bands = {"": unnamed_bands[0]}
    else:
        _require_named_band_in_each_file(unnamed_bands, bands)

    selected_names = band_order if band_order and set(band_order) <= set(bands) else bands
    selected_bands = {name: bands[name] for name in sort_bands(selected_names)}
    _require_same_shape(list(selected_bands.values()))
    # The angle to the ellipsoid takes precedence over the local angle to the terrain.
    incidence_bands = [band for band in all_bands if band.metadata.role == BandRole.INCIDENCE_ANGLE]
    incidence_band = min(incidence_bands, key=lambda band: "local" in band.description.lower(), default=None)
    ignored_bands = [_get_display_name(band) for band in all_bands if band not in (*bands.values(), incidence_band)]
    return BandSelection(selected_bands, incidence_band, has_assumed_names, ignored_bands)


def compute_cross_pol_excess(levels: Mapping[str, float]) -> float | None:
    """Compute by how much a cross-polarised band exceeds its co-polarised band.

    Args:
        levels: The typical value of each band in dB, by polarisation.

    Returns:
        The largest difference in dB, which is normally negative. None if there is no dual-polarisation pair.
    """
    differences = [levels[cross] - levels[co] for co, cross in POLARISATION_PAIRS if co in levels and cross in levels]
    return max(differences, default=None)


def require_not_swapped(excesses: Sequence[float], origin: str) -> None:
    """Check that the co-polarised and cross-polarised bands were not assigned in the wrong order.

    Args:
        excesses: The results of `compute_cross_pol_excess` for any number of images.
        origin: The file or data set, for the error message.

    Raises:
        SarjaxError: If their mean is physically implausible.
    """
    if len(excesses) and (mean_excess := float(np.mean(excesses))) > _MAX_CROSS_POL_EXCESS_DB:
        raise SarjaxError(
            f"{origin}: the cross-polarised band is {mean_excess:.0f} dB brighter than the co-polarised band, so they "
            f"are swapped. Reverse their order, as in {format_option('bands', 'vh,vv')}"
        )


def _index_by_polarisation(bands: Sequence[RasterBand]) -> dict[str, RasterBand]:
    """Return the most suitable band of each declared polarisation."""
    best_bands = {}
    for polarisation in dict.fromkeys(band.metadata.polarisation for band in bands if band.metadata.polarisation):
        best, *others = sorted((band for band in bands if band.metadata.polarisation == polarisation), key=_rank_band)
        if others and others[0].metadata == best.metadata and not best.metadata.unsupported_reason:
            names = f"{_get_display_name(best)} and {_get_display_name(others[0])}"
            raise SarjaxError(f"{best.origin}: {names} are both {polarisation}. Remove one")
        best_bands[polarisation] = best
    return best_bands


def _rank_band(band: RasterBand) -> tuple[bool, int]:
    return bool(band.metadata.unsupported_reason), _COEFFICIENT_PRECEDENCE.index(band.metadata.coefficient)


def _get_display_name(band: RasterBand) -> str:
    return band.description or band.metadata.polarisation or "an unnamed band"


def _require_named_band_in_each_file(unnamed_bands: Sequence[RasterBand], named_bands: dict[str, RasterBand]) -> None:
    """Allow unnamed bands to be ignored only in a file that also has a named band."""
    origins = {band.origin for band in named_bands.values()}
    for band in unnamed_bands:
        if band.origin not in origins:
            raise SarjaxError(
                f"{band.origin}: does not name its bands. Specify their order, as in "
                f"{format_option('bands', 'vv,vh')} or {format_option('bands', 'vh,vv')}"
            )


def _require_same_shape(bands: Sequence[RasterBand]) -> None:
    for band in bands[1:]:
        if band.shape != bands[0].shape:
            raise SarjaxError(f"{bands[0].origin} has shape {bands[0].shape}, but {band.origin} has {band.shape}")
