"""The base learners of an ensemble: classifiers of feature vectors, whose fitted state is saved without pickle.

A backend is a function that fits a dict of arrays, and a function that predicts from that dict. `learner.LEARNERS`
lists the built-in backends, and `learner.Learner` is the interface to all of them. Libraries are imported on first use.
"""
