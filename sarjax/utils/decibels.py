"""The relation between decibels and natural logarithms."""

import numpy as np

DB_PER_LOG = 10 / np.log(10)
"""Decibels per unit of the natural logarithm of an intensity. As an `np.float64`, it promotes float32 arrays."""
