"""Feature extraction for the base learners of an ensemble.

`extraction` is the entry point. It joins the hand-crafted `descriptors` (`blobs`, `profiles` and `texture`) with the
`embeddings` of pretrained networks, of which `selection` keeps the most informative. Feature names are stored in runs.
"""
