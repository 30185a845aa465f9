"""Pictures and animations, through Pillow; and through imagecodecs where Pillow would drop bits."""

from stridewise._cli.formats.picture.colours import as_shown
from stridewise._cli.formats.picture.kinds import kind_of
from stridewise._cli.formats.picture.reading import read
from stridewise._cli.formats.picture.writing import write

__all__ = ["as_shown", "kind_of", "read", "write"]
