"""SNAP's DIMAP header: the `.dim` file of the BEAM-DIMAP format, and a private tag of SNAP's GeoTIFFs."""

import posixpath

import numpy as np
from lxml import etree
from rasterio.io import DatasetReader

from sarjax.formats.archives import File
from sarjax.formats.gdal import BandHeader, create_dataset_bands, open_gdal_path, read_dataset_control_points
from sarjax.formats.georeference import GroundControlPoints
from sarjax.formats.raster_band import Raster, RasterBand

TIFF_TAG = 65000
"""The code of the TIFF tag that contains the header."""

_ROOT_TAG = "<Dimap_Document"


def parse_tiff_header(header: str, dataset: DatasetReader) -> list[BandHeader]:
    """Parse the DIMAP header of a GeoTIFF.

    Args:
        header: The value of the tag `TIFF_TAG`.
        dataset: The open GeoTIFF.

    Returns:
        One entry for each band. Empty if another program wrote the tag, or if it does not match the dataset's bands.
    """
    if _ROOT_TAG not in header[:500]:
        return []
    elements = list(etree.fromstring(header[header.index(_ROOT_TAG) :]).iter("Spectral_Band_Info"))
    if len(elements) != dataset.count:  # virtual bands can be listed without being stored
        elements = [element for element in elements if not _is_flag_set(element, "VIRTUAL_BAND")]
    if len(elements) != dataset.count:
        return []
    elements.sort(key=lambda element: int(element.findtext("BAND_INDEX")))
    return [_parse_band_header(element, dtype) for element, dtype in zip(elements, dataset.dtypes, strict=True)]


def open_dimap(file: File) -> Raster:
    """Open a BEAM-DIMAP product by its `.dim` file.

    Raises:
        ValueError: If it lists no stored band, or refers to a file outside its directory.
    """
    root = etree.fromstring(file.read())
    band_elements = _index_elements(root, "Spectral_Band_Info", "BAND_INDEX")
    datasets: list[DatasetReader] = []
    bands: list[RasterBand] = []
    for data_file in root.iter("Data_File"):
        dataset = _open_envi_image(file, data_file.find("DATA_FILE_PATH"))
        datasets.append(dataset)
        header = _parse_band_header(band_elements[data_file.findtext("BAND_INDEX")], dataset.dtypes[0])
        bands += create_dataset_bands(dataset, file.origin, [header])
    if not bands:
        raise ValueError("it lists no stored band")

    def load_control_points(grid_size: int) -> GroundControlPoints | None:
        return read_dataset_control_points(datasets[0], grid_size) or _read_tie_points(file, root)

    return Raster(file, bands, load_control_points, datasets)


def _parse_band_header(element: etree.Element, dtype: str) -> BandHeader:
    name, unit = element.findtext("BAND_NAME", ""), element.findtext("PHYSICAL_UNIT", "")
    no_data = float(element.findtext("NO_DATA_VALUE", "nan")) if _is_flag_set(element, "NO_DATA_VALUE_USED") else None
    if dtype.startswith("float"):
        return BandHeader(name, unit, no_data)
    scale, offset = float(element.findtext("SCALING_FACTOR", "1")), float(element.findtext("SCALING_OFFSET", "0"))
    return BandHeader(name, unit, no_data, scale, offset, _is_flag_set(element, "LOG10_SCALED"))


def _is_flag_set(element: etree.Element, tag: str) -> bool:
    return element.findtext(tag, "").strip().lower() == "true"


def _index_elements(root: etree.Element, tag: str, key_tag: str) -> dict[str, etree.Element]:
    return {element.findtext(key_tag): element for element in root.iter(tag)}


def _open_envi_image(file: File, link: etree.Element) -> DatasetReader:
    """Open the `.img` file that belongs to the ENVI `.hdr` file in a link of the header."""
    relative_path = posixpath.normpath(link.get("href").replace("\\", "/"))
    if relative_path.startswith(("/", "..")) or not file.gdal_path:
        raise ValueError(f"its data file {relative_path} is outside its directory, or GDAL cannot open that directory")
    image_path = posixpath.splitext(relative_path)[0] + ".img"
    return open_gdal_path(posixpath.join(posixpath.dirname(file.gdal_path), image_path), ["ENVI"])


def _read_tie_points(file: File, root: etree.Element) -> GroundControlPoints | None:
    """Read the tie-point grids, which georeference a product without terrain correction."""
    grid_files = _index_elements(root, "Tie_Point_Grid_File", "TIE_POINT_GRID_INDEX")
    grids = _index_elements(root, "Tie_Point_Grid_Info", "TIE_POINT_GRID_NAME")
    if not {"latitude", "longitude"} <= set(grids):
        return None

    def read_grid(name: str) -> np.ndarray:
        link = grid_files[grids[name].findtext("TIE_POINT_GRID_INDEX")].find("TIE_POINT_GRID_FILE_PATH")
        with _open_envi_image(file, link) as dataset:
            return dataset.read(1).astype(float)

    def to_pixel_coordinates(axis: str, grid_indices: np.ndarray) -> np.ndarray:
        offset = float(grids["latitude"].findtext(f"OFFSET_{axis}"))  # from the corner of the first pixel
        step = float(grids["latitude"].findtext(f"STEP_{axis}"))
        return (offset + step * grid_indices - 0.5).ravel()

    latitude = read_grid("latitude")
    grid_rows, grid_columns = np.meshgrid(*map(np.arange, latitude.shape), indexing="ij")
    incidence = read_grid("incident_angle") if "incident_angle" in grids else None
    return GroundControlPoints(
        rows=to_pixel_coordinates("Y", grid_rows),
        columns=to_pixel_coordinates("X", grid_columns),
        longitude=read_grid("longitude").ravel(),
        latitude=latitude.ravel(),
        incidence=incidence.ravel() if incidence is not None and incidence.shape == latitude.shape else None,
    )
