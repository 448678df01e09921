"""One reader for each data set layout. `discovery` selects the reader for a path, and `results` is what they yield."""
