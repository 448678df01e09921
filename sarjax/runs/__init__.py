"""The run directory: its metadata, locking and migration, and the loading of its model."""
