"""Control of the precision of matrix products and convolutions."""

import functools
from collections.abc import Callable

import jax


def with_full_precision[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function to multiply in full float32. By default a GPU multiplies in TF32, and a TPU in bfloat16."""

    @functools.wraps(function)
    def call_with_full_precision(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return call_with_full_precision
