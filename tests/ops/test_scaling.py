import jax
import numpy as np
import pytest

from sarjax.ops import stretch
from sarjax.ops.scaling import to_display


@pytest.mark.parametrize("function", [stretch, jax.jit(stretch)], ids=["numpy", "jit"])
def test_stretch_scales_each_band_separately(function):
    images = np.random.default_rng(0).random((3, 21, 17, 2)).astype(np.float32)
    minimum, maximum = images.min((1, 2), keepdims=True), images.max((1, 2), keepdims=True)
    np.testing.assert_allclose(function(images), (images - minimum) / (maximum - minimum), atol=1e-6)


def test_stretch_maps_a_constant_image_to_zero():
    assert not stretch(np.full((1, 9, 9, 2), -21.3, np.float32)).any()


def test_to_display_rounds_to_8_bit_values():
    pixels = np.array([-30.0, -26, -22, -10]).reshape(2, 2, 1)
    assert to_display(pixels).ravel().tolist() == [0, 51, 102, 255]
