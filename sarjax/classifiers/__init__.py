"""Chip classifiers: the `Classifier` interface, and its two implementations with their training.

A network classifier is one Flax model. An ensemble fits the base `learners` to features of the chips, combines their
probabilities by a `fusion`, and computes `conformal` prediction sets from out-of-fold predictions.
"""
