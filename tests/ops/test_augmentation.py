import jax
import numpy as np

from sarjax.ops import augment, flips

IMAGE = np.random.default_rng(0).random((17, 17, 2)).astype(np.float32)
FLIPPED_IMAGES = [IMAGE, IMAGE[::-1], IMAGE[:, ::-1], IMAGE[::-1, ::-1]]


def sample_augmentations(image, sample_count, **options):
    keys = jax.random.split(jax.random.key(0), sample_count)
    return np.asarray(jax.vmap(lambda key: augment(key, image, **options))(keys))


def test_flips_returns_the_four_flips_in_order():
    np.testing.assert_array_equal(flips(IMAGE), FLIPPED_IMAGES)


def test_augment_samples_every_flip_of_all_bands_together():
    samples = sample_augmentations(IMAGE, 100)
    assert {sample.tobytes() for sample in samples} == {image.tobytes() for image in FLIPPED_IMAGES}


def test_augment_samples_exactly_the_offsets_up_to_shift():
    impulse = np.zeros((9, 9, 1), np.float32)
    impulse[4, 4] = 1
    support = sample_augmentations(impulse, 200, flip=False, shift=1).any(0)[..., 0]
    np.testing.assert_array_equal(support, np.pad(np.ones((3, 3), bool), 3))
