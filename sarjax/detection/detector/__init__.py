"""The ship detector: a centre-point network with its training targets, augmentation, inference and built-in weights."""
