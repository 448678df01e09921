import numpy as np
import pytest

import sarjax
from sarjax.features.blobs import BLOB_FEATURES, compute_blob_features, list_blob_feature_names, measure_largest_blobs
from scripts import peers


def assert_matches_scikit_image(chips):
    expected = [
        np.concatenate([peers.compute_blob_features(band) for band in (pixels[..., 0], pixels[..., 1], pixels.sum(-1))])
        for pixels in chips.pixels
    ]
    np.testing.assert_allclose(compute_blob_features(chips), expected, rtol=1e-6, atol=1e-7)


def test_compute_blob_features_matches_scikit_image_on_chips_of_mixed_sizes():
    chips = sarjax.simulate(60, "iceberg")
    mixed_pixels = [pixels[1:, 9:] if index % 7 == 0 else pixels for index, pixels in enumerate(chips.pixels)]
    assert_matches_scikit_image(chips.replace(pixels=mixed_pixels))


def test_compute_blob_features_matches_scikit_image_on_real_chips(real_data):
    assert_matches_scikit_image(sarjax.read(real_data / "icebergs" / "raw_train.json"))


@pytest.mark.parametrize("size", [9, 1])
def test_measure_largest_blobs_uses_one_pixel_of_a_constant_image(size):
    (features,) = measure_largest_blobs(np.full((1, size, size), -20, np.float32))
    expected = dict.fromkeys(BLOB_FEATURES, 0) | {"min": -20, "max": -20, "mean": -20, "area": 1, "axis_ratio": 1}
    assert dict(zip(BLOB_FEATURES, features, strict=True)) == expected


def test_list_blob_feature_names_gives_48_distinct_names_for_two_bands():
    assert len(set(list_blob_feature_names(("HH", "HV")))) == 48


@pytest.mark.parametrize(("index", "expected"), [(0, "HH min"), (-1, "HH+HV hu5")])
def test_list_blob_feature_names_orders_single_bands_before_their_sum(index, expected):
    assert list_blob_feature_names(("HH", "HV"))[index] == expected
