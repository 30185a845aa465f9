"""One line that names the file, whatever its reader raised."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class FileError(ValueError):
    """Its message names the file."""


@contextmanager
def blaming(path: object, action: str) -> Iterator[None]:
    try:
        yield
    except (FileError, ModuleNotFoundError):
        raise
    except Exception as error:  # decoders raise errors of every kind on damaged bytes
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise FileError(f"cannot {action} {path}: {reason}") from error
