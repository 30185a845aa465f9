"""A module for each kind of file, with `read(path)` and `write(path, raster, job)`."""
