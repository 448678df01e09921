"""File formats that the chip and scene readers share: archives, rasters, tables and vector files."""
