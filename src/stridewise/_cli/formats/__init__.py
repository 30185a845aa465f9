"""A module for each kind of file.

`read(path, job)` gives its `Parts`, and `write(path, pages, job)` takes a list of images: one, or the pages
of a document, or the frames of an animation. A format that can hold a slope says so with `carries_scaling`.
"""

from pathlib import Path


def is_gzip(path: Path) -> bool:
    """Browsers unpack a download and leave its name, or number it as in "scan.nii (1).gz"."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"
