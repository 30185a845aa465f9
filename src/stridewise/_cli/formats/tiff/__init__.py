"""TIFF: stacks through tifffile, and pictures in unusual colours through Pillow.

A *dialect* says what the pages are, and in which units: `imagej`, `ome`, or the plain `tags` with `geo`'s.
"""

from stridewise._cli.formats.tiff.reading import read
from stridewise._cli.formats.tiff.writing import carries_scaling, write

__all__ = ["carries_scaling", "read", "write"]
