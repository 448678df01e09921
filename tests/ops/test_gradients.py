import jax
import numpy as np
import pytest
import skimage.feature

from sarjax.ops import hog

CONSTANT_IMAGES = np.zeros((2, 3, 64, 64), np.float32)


def compute_reference_hog(image):
    """Compute the signed HOG of a 64×64 image pixel by pixel, as in section 2.1 of Xie et al. (2023)."""
    gy, gx = np.zeros((2, 64, 64))
    gy[1:-1], gx[:, 1:-1] = image[2:] - image[:-2], image[:, 2:] - image[:, :-2]
    cell_rows, cell_columns = np.indices((64, 64)) // 16
    bins = (np.degrees(np.arctan2(gy, gx)) % 360 // 60).astype(int)
    cells = np.zeros((4, 4, 6))
    np.add.at(cells, (cell_rows, cell_columns, bins), np.hypot(gy, gx) / 256)
    blocks = np.array([cells[row : row + 2, column : column + 2].ravel() for row, column in np.ndindex(3, 3)])
    blocks = np.minimum(blocks / np.linalg.norm(blocks, axis=1, keepdims=True), 0.2)
    return (blocks / np.linalg.norm(blocks, axis=1, keepdims=True)).ravel()


@pytest.mark.parametrize("image_count", [1, 7, 1031])
def test_hog_matches_the_papers_signed_descriptor(image_count):
    images = np.random.default_rng(image_count).integers(0, 32, (image_count, 64, 64)).astype(np.float32)
    descriptors = np.asarray(hog(images))
    assert descriptors.shape == (image_count, 216)
    for index in {0, image_count // 2, image_count - 1}:
        np.testing.assert_allclose(descriptors[index], compute_reference_hog(images[index]), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "bins", "cell", "block"), [((64, 64), 6, 16, 2), ((45, 70), 9, 8, 3), ((32, 32), 4, 8, 1)]
)
def test_hog_matches_scikit_image_when_unsigned(shape, bins, cell, block):
    image = np.random.default_rng(0).integers(0, 16, shape, np.uint8)  # many gradients lie exactly on a bin edge
    expected = skimage.feature.hog(image.astype(float), bins, (cell, cell), (block, block))
    np.testing.assert_allclose(hog(image, bins=bins, cell=cell, block=block, signed=False), expected, atol=1e-5)


def test_hog_is_zero_for_constant_images_under_vmap():
    assert np.array_equal(jax.vmap(hog)(CONSTANT_IMAGES), np.zeros((2, 3, 216)))


def test_hog_has_a_finite_gradient_for_constant_images():
    assert np.isfinite(jax.grad(lambda x: hog(x).sum())(CONSTANT_IMAGES)).all()


def test_hog_rejects_images_with_a_band_axis():
    with pytest.raises(ValueError, match=r"\[\.\.\., height, width\].*got \(4, 64, 64, 2\)"):
        hog(np.zeros((4, 64, 64, 2)))
