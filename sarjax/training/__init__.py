"""Network training: the pure train step, the training loop, checkpoints and multi-host coordination."""
