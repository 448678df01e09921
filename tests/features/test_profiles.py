import numpy as np
import pytest
import skimage.filters

import sarjax
from sarjax.features.profiles import compute_profile_features, list_profile_feature_names


def test_compute_profile_features_matches_a_direct_computation():
    images = np.stack(sarjax.simulate(3).pixels)
    features = dict(zip(list_profile_feature_names(("VV", "VH")), compute_profile_features(images)[2], strict=True))
    smoothed = skimage.filters.gaussian(images[2, ..., 1], 2, mode="reflect")
    descending = sorted(smoothed[16:48, 16:48].ravel(), reverse=True)
    clutter_mean = (smoothed.sum() - sum(descending)) / (64 * 64 - 32 * 32)
    expected = {
        "VH rank 8, blur 2": descending[7],
        "VH drop 512, blur 2": descending[0] - descending[511],
        "VH contrast, blur 2": descending[0] - clutter_mean,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, abs=1e-3)
