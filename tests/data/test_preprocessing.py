import numpy as np
import pytest
import skimage.transform

import sarjax
from sarjax.data.input_spec import InputSpec
from sarjax.data.preprocessing import crop_center, preprocess_chips
from sarjax.data.resampling import resample_to_spacing
from tests.helpers import create_db_pixels, write_geotiff

# The options of `write_geotiff`, and the resulting (row, column) spacing in metres.
GRIDS = {
    "10 m": ({"pixel": 10}, (10, 10)),
    "5 m": ({"pixel": 5}, (5, 5)),
    "1.7 m": ({"pixel": 10 / 6}, (10 / 6, 10 / 6)),
    "Mercator at 60 N": ({"pixel": 20, "crs": "EPSG:3857", "origin": (0, 8_399_738)}, (10, 10)),
    "geographic at 60 N": ({"pixel": 10 / 111_412, "crs": "EPSG:4326", "origin": (3, 60)}, (10, 5.008)),
}


def preprocess_first_chip(chips, size, native):
    return preprocess_chips(chips, InputSpec.from_chips(chips), size, native)[0]


def test_preprocess_chips_resizes_and_stretches_as_in_the_papers():
    pixels = create_db_pixels(0, (21, 33))
    resized = skimage.transform.resize(pixels, (64, 64), mode="edge")
    expected = (resized - resized.min((0, 1))) / np.ptp(resized, (0, 1))
    image = preprocess_first_chip(sarjax.Chips([pixels], ("VV", "VH"), "sigma0_db"), 64, native=False)
    np.testing.assert_allclose(image, expected, atol=1e-3)


def test_preprocess_chips_preserves_scale_and_brightness_if_native():
    pixels = create_db_pixels(0, (80, 80))
    image = preprocess_first_chip(sarjax.Chips([pixels], ("VV", "VH"), "sigma0_db"), 64, native=True)
    np.testing.assert_allclose(image.astype(float) * 10 - 20, pixels[8:72, 8:72], atol=0.01)


@pytest.fixture(scope="module")
def original_images():
    """Fishing boats, which fit in the central 32×32 pixels."""
    return np.stack(sarjax.simulate(40, "easy_ship_type")[2::4].pixels)


@pytest.fixture(scope="module")
def padded_images(original_images):
    return np.stack([crop_center(pixels[16:48, 16:48], 64) for pixels in original_images])


def test_crop_center_centers_a_small_chip(original_images, padded_images):
    np.testing.assert_array_equal(padded_images[:, 16:48, 16:48], original_images[:, 16:48, 16:48])


@pytest.mark.parametrize(
    "statistic",
    [np.mean, lambda images: images.std((1, 2)).mean(), lambda images: np.diff(images, axis=2).std()],
    ids=["mean", "std", "gradient std"],
)
def test_crop_center_pads_with_the_statistics_of_the_clutter(original_images, padded_images, statistic):
    assert statistic(padded_images[:, :16]) == pytest.approx(statistic(original_images[:, :16]), rel=0.12)


def test_resample_to_spacing_makes_slc_pixels_square_and_preserves_intensity():
    pixels = create_db_pixels(0, (50, 100))
    resampled = resample_to_spacing(pixels, np.array([14, 2.3]), 10, "sigma0_db")
    assert resampled.shape == (70, 23, 2)
    np.testing.assert_allclose((10 ** (resampled / 10)).mean((0, 1)), (10 ** (pixels / 10)).mean((0, 1)), rtol=0.01)


@pytest.fixture(params=GRIDS)
def grid(request):
    return GRIDS[request.param]


@pytest.fixture(params=[0, 1], ids=["vertical", "horizontal"])
def ship_axis(request):
    return request.param


@pytest.fixture
def ship_chip(tmp_path, grid, ship_axis):
    """A 200×40 m ship along `ship_axis`, read from a GeoTIFF of 640×640 m."""
    options, spacing = grid
    axes = [(np.arange(round(640 / step)) + 0.5) * step - 320 for step in spacing]
    coordinates = np.meshgrid(*axes, indexing="ij")
    ship_mask = (np.abs(coordinates[ship_axis]) < 100) & (np.abs(coordinates[1 - ship_axis]) < 20)
    intensity = np.where(ship_mask, 1, 0.01).astype(np.float32)
    return sarjax.read(write_geotiff(tmp_path / "a_vv.tif", intensity[None], **options))


def test_read_derives_the_ground_spacing_of_any_grid(ship_chip, grid):
    _, expected = grid
    np.testing.assert_allclose(ship_chip.spacing[0], expected, rtol=0.01)


def test_preprocess_chips_makes_a_200_m_ship_20_pixels_long(ship_chip, ship_axis):
    ship_mask = preprocess_first_chip(ship_chip, 40, native=True)[..., 0] > 1.7
    assert ship_mask.sum(ship_axis).max() == 20


def test_validate_chips_makes_a_200_m_ship_20_pixels_long(ship_chip, ship_axis):
    train_chips = sarjax.Chips([create_db_pixels()[..., :1]], ["VV"], "sigma0_db", spacing=[10])
    ship_mask = InputSpec.from_chips(train_chips).validate_chips(ship_chip).pixels[0][..., 0] > -3
    assert ship_mask.sum(ship_axis).max() == 20
