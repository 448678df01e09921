"""Communication between the processes of a multi-host run.

Every function except `is_primary` is a collective: all processes must call it at the same point.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

from sarjax.errors import SarjaxError, get_first_line


def is_primary() -> bool:
    """Return whether this is process 0, the only one that reads and writes the run directory."""
    return jax.process_index() == 0


def reduce_max_over_hosts(*values: int) -> list[int]:
    """Return the maximum of each int32 value over all processes."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(0).tolist()


def gather_text(text: str) -> list[str]:
    """Return the `text` of every process, ordered by process index."""
    if jax.process_count() == 1:
        return [text]
    encoded = text.encode()
    (max_length,) = reduce_max_over_hosts(len(encoded))
    rows = multihost_utils.process_allgather(np.frombuffer(encoded.ljust(max_length + 1, b"\0"), np.uint8))
    return [row.tobytes().rstrip(b"\0").decode() for row in rows]


def broadcast_from_primary[Tree](tree: Tree) -> Tree:
    """Return process 0's pytree of arrays, bit for bit. All processes must pass the same shapes and types."""
    if jax.process_count() == 1:
        return tree
    leaves, structure = jax.tree.flatten(tree)
    arrays = [np.asarray(leaf) for leaf in leaves]
    data = b"".join(array.tobytes() for array in arrays)
    words = np.frombuffer(data + bytes(-len(data) % 4), np.uint32)  # integers, because JAX would round float64
    stream = io.BytesIO(multihost_utils.broadcast_one_to_all(words).tobytes())
    received = [np.frombuffer(stream.read(array.nbytes), array.dtype).reshape(array.shape).copy() for array in arrays]
    return jax.tree.unflatten(structure, received)


@contextmanager
def propagate_errors_to_hosts() -> Iterator[None]:
    """Make all processes fail if the block fails on one, so that none waits forever in the next collective.

    Raises:
        SarjaxError: If the block failed only on other processes. It has the index and the message of the first.
    """
    try:
        yield
    except Exception as error:
        gather_text(get_first_line(error))
        raise
    for process_index, message in enumerate(gather_text("")):
        if message:
            raise SarjaxError(f"process {process_index}: {message}")
