"""A writer of Sentinel-1 GRD products in the SAFE format.

The XML has ESA's element names and nesting, but only the elements that describe the geometry and the calibration.
"""

import datetime
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import tifffile
from lxml import etree
from lxml.builder import E, ElementMaker
from numpy.typing import ArrayLike
from scipy.constants import speed_of_light

from sarjax.data.resampling import GRD_SPACING
from sarjax.scene.simulator.geometry import RADAR_FREQUENCY, ROW_INTERVAL, ImagingGeometry

_BETA0_GAIN = 474  # the amplitude of a pixel with β⁰ = 1
_RANGE_LOOKS, _AZIMUTH_LOOKS = 5, 1
_GRID_SHAPE = (10, 21)  # of the geolocation grid
_CALIBRATION_STEP = 40  # columns between the entries of a calibration vector
_NAMESPACES = {"xfdu": "urn:ccsds:schema:xfdu:1", "safe": "http://www.esa.int/safe/sentinel-1.0"}
_MODEL_TIEPOINT_TAG, _GEO_KEY_DIRECTORY_TAG = 33922, 34735
_WGS84_GEO_KEYS = (1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 1, 2048, 0, 1, 4326)  # geographic, pixel is area, EPSG:4326


def format_product_name(geometry: ImagingGeometry) -> str:
    """Return the name of the product's directory: ESA's pattern with zeros as identifiers, and `_SIMULATED`."""
    return f"S1A_IW_GRDH_1SDV_{'_'.join(_format_name_times(geometry))}_000000_000000_0000_SIMULATED.SAFE"


def compute_gain(incidence: ArrayLike) -> np.ndarray:
    """Compute the calibration factor A in σ⁰ = DN²/A², from σ⁰ = β⁰·sin θ at incidence angles θ in degrees."""
    return _BETA0_GAIN / np.sqrt(np.sin(np.radians(incidence)))


def quantize_amplitude(amplitude: np.ndarray) -> np.ndarray:
    """Round amplitudes to 16-bit digital numbers. The lowest is 1, because 0 means no-data."""
    return (amplitude + 0.5).clip(1, np.iinfo(np.uint16).max).astype(np.uint16)


def write_product(
    directory: Path, geometry: ImagingGeometry, bands: Mapping[str, Iterable[np.ndarray]], processor_version: str
) -> None:
    """Write the manifest, and the raster, annotation and calibration of each band.

    Args:
        directory: The `.SAFE` directory to create.
        geometry: The scene's geometry.
        bands: For each polarisation, its uint16 digital numbers in strips of whole rows. One strip at a time is read.
        processor_version: The version of ESA's processor to state in the manifest, such as "003.71".
    """
    (directory / "annotation" / "calibration").mkdir(parents=True)
    (directory / "measurement").mkdir()
    _write_xml(directory / "manifest.safe", _build_manifest(processor_version))
    for number, (polarisation, strips) in enumerate(bands.items(), 1):
        stem = f"s1a-iw-grd-{polarisation}-{'-'.join(_format_name_times(geometry))}-000000-000000-{number:03}".lower()
        _write_xml(directory / f"annotation/{stem}.xml", _build_annotation(geometry, polarisation))
        calibration = _build_calibration(geometry, polarisation)
        _write_xml(directory / f"annotation/calibration/calibration-{stem}.xml", calibration)
        _write_raster(directory / f"measurement/{stem}.tiff", geometry, strips)


def _write_xml(path: Path, root: etree._Element) -> None:
    path.write_bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True))


def _write_raster(path: Path, geometry: ImagingGeometry, strips: Iterable[np.ndarray]) -> None:
    """Write an uncompressed TIFF with the geolocation grid as tie points, as ESA does."""
    rows, columns = _get_grid_pixels(geometry)
    zeros = np.zeros(len(rows))
    tie_points = np.column_stack([columns + 0.5, rows + 0.5, zeros, *geometry.locate_pixels(rows, columns), zeros])
    tags = [
        (_MODEL_TIEPOINT_TAG, "d", tie_points.size, tie_points.ravel().tolist(), False),
        (_GEO_KEY_DIRECTORY_TAG, "H", len(_WGS84_GEO_KEYS), _WGS84_GEO_KEYS, False),
    ]
    row_bytes = (row.tobytes() for row in itertools.chain.from_iterable(strips))
    tifffile.imwrite(
        path, row_bytes, shape=geometry.shape, dtype=np.uint16, rowsperstrip=1, extratags=tags, metadata=None
    )


def _build_manifest(processor_version: str) -> etree._Element:
    xfdu, safe = (ElementMaker(namespace=namespace, nsmap=_NAMESPACES) for namespace in _NAMESPACES.values())
    software = safe.software(name="Sentinel-1 IPF", version=processor_version)
    processing = safe.processing(safe.facility(software, name="sarjax scene simulator"), name="Simulation")
    return xfdu.XFDU(
        etree.Comment(" SIMULATED by sarjax. This product holds no satellite data. "),
        E.metadataSection(E.metadataObject(E.metadataWrap(E.xmlData(processing)), ID="processing")),
    )


def _build_annotation(geometry: ImagingGeometry, polarisation: str) -> etree._Element:
    return E.product(
        _build_header(geometry, polarisation),
        _build_general_annotation(geometry),
        _build_image_annotation(geometry),
        _build_geolocation_grid(geometry),
        _build_swath_merging(geometry),
    )


def _build_header(geometry: ImagingGeometry, polarisation: str) -> etree._Element:
    return _build_element(
        "adsHeader",
        missionId="S1A",
        productType="GRD",
        polarisation=polarisation,
        mode="IW",
        swath="IW",
        startTime=_format_time(geometry.start_time),
        stopTime=_format_time(geometry.stop_time),
    )


def _build_general_annotation(geometry: ImagingGeometry) -> etree._Element:
    product_information = {
        "pass": geometry.orbit_direction.title(),
        "platformHeading": (geometry.heading + 180) % 360 - 180,
        "projection": "Ground Range",
        "radarFrequency": RADAR_FREQUENCY,
    }
    downlinks = [
        _build_element("downlinkInformation", swath=name, prf=swath.prf) for name, swath in geometry.swaths.items()
    ]
    state_vectors = [_build_state_vector(geometry, row) for row in (0, geometry.shape[0] - 1)]
    return E.generalAnnotation(
        _build_element("productInformation", **product_information), _build_list(downlinks), _build_list(state_vectors)
    )


def _build_state_vector(geometry: ImagingGeometry, row: int) -> etree._Element:
    element = _build_element("orbit", time=_format_time(geometry.get_row_time(row)), frame="Earth Fixed")
    for tag, (x, y, z) in zip(("position", "velocity"), geometry.compute_orbit_state(row), strict=True):
        element.append(_build_element(tag, x=x, y=y, z=z))
    return element


def _build_image_annotation(geometry: ImagingGeometry) -> etree._Element:
    image_information = _build_element(
        "imageInformation",
        productFirstLineUtcTime=_format_time(geometry.start_time),
        productLastLineUtcTime=_format_time(geometry.stop_time),
        rangePixelSpacing=GRD_SPACING,
        azimuthPixelSpacing=GRD_SPACING,
        azimuthTimeInterval=ROW_INTERVAL,
        numberOfSamples=geometry.shape[1],
        numberOfLines=geometry.shape[0],
    )
    swath_parameters = [
        E.swathProcParams(
            E.swath(name),
            _build_element("rangeProcessing", numberOfLooks=_RANGE_LOOKS),
            _build_element("azimuthProcessing", numberOfLooks=_AZIMUTH_LOOKS),
        )
        for name in geometry.swaths
    ]
    return E.imageAnnotation(image_information, E.processingInformation(_build_list(swath_parameters)))


def _build_geolocation_grid(geometry: ImagingGeometry) -> etree._Element:
    rows, columns = _get_grid_pixels(geometry)
    points = [
        _build_element(
            "geolocationGridPoint",
            azimuthTime=_format_time(geometry.get_row_time(row)),
            slantRangeTime=2 * geometry.compute_slant_range(column) / speed_of_light,
            line=row,
            pixel=column,
            latitude=latitude,
            longitude=longitude,
            height=0.0,
            incidenceAngle=geometry.compute_incidence(column),
        )
        for row, column, longitude, latitude in zip(rows, columns, *geometry.locate_pixels(rows, columns), strict=True)
    ]
    return E.geolocationGrid(_build_list(points))


def _build_swath_merging(geometry: ImagingGeometry) -> etree._Element:
    merges = []
    for name, swath in geometry.swaths.items():
        bounds = _build_element(
            "swathBounds",
            firstAzimuthLine=0,
            firstRangeSample=swath.first_column,
            lastAzimuthLine=geometry.shape[0] - 1,
            lastRangeSample=swath.last_column,
        )
        merges.append(E.swathMerge(E.swath(name), _build_list([bounds])))
    return E.swathMerging(_build_list(merges))


def _build_calibration(geometry: ImagingGeometry, polarisation: str) -> etree._Element:
    row_count, column_count = geometry.shape
    columns = np.append(np.arange(0, column_count - 1, _CALIBRATION_STEP), column_count - 1)
    gains = compute_gain(geometry.compute_incidence(columns))
    vectors = [
        E.calibrationVector(
            E.azimuthTime(_format_time(geometry.get_row_time(row))),
            E.line(str(row)),
            E.pixel(" ".join(map(str, columns)), count=str(len(columns))),
            E.sigmaNought(" ".join(f"{gain:.6e}" for gain in gains), count=str(len(columns))),
        )
        for row in (0, row_count - 1)
    ]
    return E.calibration(_build_header(geometry, polarisation), _build_list(vectors))


def _build_element(tag: str, /, **children: object) -> etree._Element:
    """Build an element whose children hold text."""
    return E(tag, *(E(name, str(value)) for name, value in children.items()))


def _build_list(items: list[etree._Element]) -> etree._Element:
    """Wrap elements `<x>` in `<xList count="…">`."""
    return E(f"{items[0].tag}List", *items, count=str(len(items)))


def _get_grid_pixels(geometry: ImagingGeometry) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each point of the geolocation grid, as flat arrays."""
    axes = (np.linspace(0, size - 1, count, dtype=int) for size, count in zip(geometry.shape, _GRID_SHAPE, strict=True))
    rows, columns = np.meshgrid(*axes, indexing="ij")
    return rows.ravel(), columns.ravel()


def _format_name_times(geometry: ImagingGeometry) -> list[str]:
    return [_format_time(time, "%Y%m%dT%H%M%S") for time in (geometry.start_time, geometry.stop_time)]


def _format_time(seconds: float, pattern: str = "%Y-%m-%dT%H:%M:%S.%f") -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime(pattern)
