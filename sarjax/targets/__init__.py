"""The `Target` record, and its conversion from and to tables and vector files."""
