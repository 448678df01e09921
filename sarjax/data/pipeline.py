"""The tf.data input pipeline for training and validation."""

import errno
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from sarjax.utils import spool
from sarjax.utils.threads import THREAD_COUNT

if TYPE_CHECKING:
    import tensorflow

# TensorFlow evaluates the annotations of the functions that it traces. An alias defers the lookup of its value.
type Tensor = tensorflow.Tensor
type Dataset = tensorflow.data.Dataset

_RECORD_OVERHEAD_BYTES = 16  # a TFRecord's length and two checksums
_PREFETCH_BATCH_COUNT = 16


def import_tensorflow() -> ModuleType:
    """Import TensorFlow, which takes seconds, and hide the GPUs from it so that JAX gets their memory."""
    import tensorflow as tf

    if tf.config.list_physical_devices("GPU") and tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")
    return tf


def _disable_autograph[Function: Callable](function: Function) -> Function:
    """Skip AutoGraph's source conversion, which is slow and is needed only for control flow on tensors."""
    return import_tensorflow().autograph.experimental.do_not_convert(function)


class ImageStore:
    """Preprocessed images with random access from tf.data: one tensor if they fit in memory, else a TFRecord file.

    Args:
        batches: Arrays of shape [images, ...], with the same dtype and image shape.
        image_count: The total number of images in `batches`.

    Raises:
        OSError: If the temporary file cannot be written.
    """

    def __init__(self, batches: Iterable[np.ndarray], image_count: int) -> None:
        tf, batches = import_tensorflow(), iter(batches)
        first_batch = next(batches)
        self.image_count = image_count
        self._example_image = first_batch[0]
        self._tensor = None
        if image_count * self._example_image.nbytes <= spool.MAX_IN_MEMORY_BYTES:
            self._tensor = tf.constant(np.concatenate([first_batch, *batches]))
        else:
            self._file = spool.TemporaryFile()
            self._path = f"/dev/fd/{self._file.descriptor}"
            _write_records(self._path, itertools.chain(first_batch, itertools.chain.from_iterable(batches)))

    def gather_images(self, indices: Tensor) -> Tensor:
        """Return the [batch, ...] images at the [batch] `indices`."""
        tf = import_tensorflow()
        if self._tensor is not None:
            return tf.gather(self._tensor, indices)
        index_dataset = tf.data.Dataset.from_tensor_slices(tf.cast(indices, tf.int64))
        records = index_dataset.flat_map(_disable_autograph(self._read_record))
        encoded_images = records.batch(tf.size(indices, tf.int64)).get_single_element()
        values = tf.io.decode_raw(encoded_images, self._example_image.dtype)
        return tf.reshape(values, (-1, *self._example_image.shape))

    def _read_record(self, index: Tensor) -> Dataset:
        """Seek to one record with the raw operation, because `TFRecordDataset` does not expose `byte_offsets`."""
        tf = import_tensorflow()
        byte_offset = index * (self._example_image.nbytes + _RECORD_OVERHEAD_BYTES)
        records = tf.raw_ops.TFRecordDatasetV2(
            filenames=[self._path], compression_type="", buffer_size=0, byte_offsets=[byte_offset]
        )
        return tf.data.experimental.from_variant(records, tf.TensorSpec([], tf.string)).take(1)

    def create_batches(self, batch_size: int) -> Iterable[np.ndarray]:
        """Return a reusable iterable over all images in order, in batches of at most `batch_size`."""
        index_batches = import_tensorflow().data.Dataset.range(self.image_count).batch(batch_size)
        return _BatchLoader(self, index_batches, self.gather_images)


def _write_records(path: str, images: Iterable[np.ndarray]) -> None:
    tf = import_tensorflow()
    try:
        with tf.io.TFRecordWriter(path) as writer:
            for image in images:
                writer.write(image.tobytes())
    except tf.errors.OpError as error:
        raise OSError(errno.EIO, error.message.rpartition("; ")[2], spool.describe_temporary_directory()) from error


def count_steps_per_epoch(example_count: int, batch_size: int) -> int:
    """Return the number of batches that cover every example."""
    return math.ceil(example_count / batch_size)


def iter_training_batches(
    images: ImageStore,
    columns: Mapping[str, np.ndarray],
    *,
    batch_size: int,
    epochs: int,
    seed: int,
    first_step: int = 0,
    shard_index: int = 0,
    shard_count: int = 1,
    sampling_weights: np.ndarray | None = None,
) -> Iterator[dict[str, np.ndarray]]:
    """Iterate over shuffled training batches. A step's global batch depends only on the seed and the step.

    Each epoch contains every image, and completes its last batch with its first images.

    Args:
        images: The training images.
        columns: The other entries of a batch, such as `label`, with one row per image.
        batch_size: The size of the global batch, a multiple of `shard_count`.
        epochs: The total number of epochs, including those before `first_step`.
        seed: The seed of the shuffle.
        first_step: The step at which to start or resume.
        shard_index: The index of this host's shard of each batch.
        shard_count: The number of hosts.
        sampling_weights: [images] weights. If given, images are sampled with replacement in proportion to them.

    Returns:
        An iterator over this shard of each batch: `image`, `columns` and `slot`. The slot is an example's index in the
        global batch. It keys the augmentation, which therefore does not depend on the sharding.
    """
    tf = import_tensorflow()
    steps_per_epoch = count_steps_per_epoch(images.image_count, batch_size)
    shard_size = batch_size // shard_count
    slots = np.arange(shard_index * shard_size, (shard_index + 1) * shard_size, dtype=np.int32)
    column_tensors = {name: tf.constant(values) for name, values in columns.items()}

    def sample_epoch_indices(epoch: Tensor) -> Dataset:
        epoch_seed = tf.stack([np.int64(seed), epoch])
        uniform = tf.random.stateless_uniform([images.image_count], epoch_seed, dtype=tf.float64)
        if sampling_weights is None:
            indices = tf.argsort(uniform)
        else:
            cumulative_probabilities = sampling_weights.cumsum()[:-1] / sampling_weights.sum()
            indices = tf.searchsorted(cumulative_probabilities, uniform)
        indices = tf.gather(indices, tf.range(steps_per_epoch * batch_size) % images.image_count)
        sharded_indices = tf.reshape(indices, (steps_per_epoch, shard_count, shard_size))
        return tf.data.Dataset.from_tensor_slices(sharded_indices[:, shard_index])

    def load_batch(indices: Tensor) -> dict[str, Tensor]:
        batch = {"image": images.gather_images(indices), "slot": slots}
        return batch | {name: tf.gather(values, indices) for name, values in column_tensors.items()}

    first_epoch, skipped_step_count = divmod(first_step, steps_per_epoch)
    index_batches = tf.data.Dataset.range(first_epoch, epochs).flat_map(_disable_autograph(sample_epoch_indices))
    return iter(_BatchLoader(images, index_batches.skip(skipped_step_count), load_batch))


def create_example_batch(
    images: np.ndarray, columns: Mapping[str, np.ndarray], batch_size: int
) -> dict[str, np.ndarray]:
    """Return a batch of zeros with the structure of `iter_training_batches`, without importing TensorFlow.

    Args:
        images: One or more preprocessed images, for their shape and dtype.
        columns: As in `iter_training_batches`.
        batch_size: The number of rows in the result.
    """
    templates = {"image": images, "slot": np.zeros(1, np.int32), **columns}
    return {name: np.zeros((batch_size, *values.shape[1:]), values.dtype) for name, values in templates.items()}


class _BatchLoader:
    """A reusable iterable that maps batches of indices to NumPy batches, in parallel and with prefetching."""

    def __init__(self, images: ImageStore, index_batches: Dataset, load_batch: Callable[[Tensor], object]) -> None:
        options = import_tensorflow().data.Options()
        options.autotune.enabled = False  # the autotuner's thread can miss the stop signal, and hang the process
        batches = index_batches.map(
            _disable_autograph(load_batch), num_parallel_calls=max(THREAD_COUNT // 2, 1), deterministic=True
        )
        self._dataset = batches.prefetch(_PREFETCH_BATCH_COUNT).with_options(options)
        self._images = images  # keeps the store's temporary file open

    def __iter__(self) -> Iterator:
        yield from self._dataset.as_numpy_iterator()  # a generator, so that the iterator keeps `self` alive
