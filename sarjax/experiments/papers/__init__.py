"""Reproduction of the tables and figures of the two papers. `run.run_paper` is the entry point."""
