"""Thread-based parallelism for NumPy and the image decoders, which release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

THREAD_COUNT = min(os.process_cpu_count() or 1, 8)


def map_and_concatenate[T](function: Callable[[T], np.ndarray], chunks: Iterable[T]) -> np.ndarray:
    """Apply `function` to each chunk in a thread pool, and concatenate the results in order along axis 0."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return np.concatenate(list(pool.map(function, chunks)))
