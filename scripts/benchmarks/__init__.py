"""The rows of `scripts/benchmark.py`, and the PyTorch and Flax peers that they are timed against.

A row is a function `(options, temporary_directory) -> Iterator[Measurement]`. Every module of rows is imported on
Python 3.12 with only JAX, Flax, Optax, jaxtyping and NumPy, so a row imports any other library when it runs.
"""
