import resource

import numpy as np
import pytest

import sarjax
from sarjax.data.pipeline import ImageStore, iter_training_batches
from sarjax.utils import spool


def collect_batch_indices(image_count=10, **options):
    """Return the [steps, batch] indices of the training batches, after checking that images match their labels."""
    indices = np.arange(image_count, dtype=np.int32)
    images = ImageStore(np.array_split(indices[:, None] * np.float16(0.5), 3), image_count)
    options = {"batch_size": 4, "epochs": 2, "seed": 0} | options
    batches = list(iter_training_batches(images, {"label": indices}, **options))
    assert all(np.array_equal(batch["image"][:, 0], batch["label"] * 0.5) for batch in batches)
    return np.array([batch["label"] for batch in batches])


@pytest.fixture(scope="module")
def default_indices():
    return collect_batch_indices()


@pytest.fixture
def no_memory_budget(monkeypatch):
    monkeypatch.setattr(spool, "MAX_IN_MEMORY_BYTES", 0)


def test_training_batches_contain_every_image_in_each_epoch(default_indices):
    for epoch_indices in default_indices.reshape(2, 12):
        assert set(epoch_indices) == set(range(10))


def test_training_batches_are_reshuffled_in_each_epoch(default_indices):
    first_epoch, second_epoch = default_indices.reshape(2, 12)
    assert first_epoch.tolist() != second_epoch.tolist()


def test_training_batches_are_determined_by_the_seed(default_indices):
    assert collect_batch_indices().tolist() == default_indices.tolist()
    assert collect_batch_indices(seed=1).tolist() != default_indices.tolist()


def test_training_batches_do_not_depend_on_sharding_or_resuming(default_indices):
    shard_indices = [collect_batch_indices(shard_index=index, shard_count=2, first_step=4) for index in (0, 1)]
    np.testing.assert_array_equal(np.hstack(shard_indices), default_indices[4:])


def test_training_batches_from_disk_equal_those_from_memory(default_indices, no_memory_budget):
    np.testing.assert_array_equal(collect_batch_indices(first_step=2), default_indices[2:])


def test_training_batches_follow_the_sampling_weights():
    weights = np.where(np.arange(100) < 10, 9.0, 1.0)
    assert np.mean(collect_batch_indices(100, epochs=40, sampling_weights=weights) < 10) == pytest.approx(0.5, abs=0.03)


def test_training_batches_are_full_with_fewer_images_than_the_batch_size():
    assert collect_batch_indices(3).shape == (2, 4)


def test_image_store_batches_from_disk_can_be_iterated_twice(no_memory_budget):
    images = np.random.default_rng(0).random((7, 3, 3, 2)).astype(np.float16)
    batches = ImageStore([images[:4], images[4:]], 7).create_batches(3)
    for _ in range(2):
        np.testing.assert_array_equal(np.concatenate(list(batches)), images)


@pytest.mark.parametrize(
    "store_pixels",
    [lambda pixels: sarjax.Chips(iter(pixels), ("VV", "VH"), "sigma0_db"), lambda pixels: ImageStore([pixels], 4)],
    ids=["Chips", "ImageStore"],
)
def test_temporary_storage_error_names_the_directory(no_memory_budget, store_pixels):
    pixels = np.zeros((4, 512, 512, 2), np.float32)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, hard_limit))
    try:
        with pytest.raises(OSError, match=r"File too large.*set by TMPDIR"):
            store_pixels(pixels)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
