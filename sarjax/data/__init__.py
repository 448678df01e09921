"""Data set readers, splits, duplicate detection, preprocessing, the chip simulator and the input pipeline."""
