"""One line that names the file, whatever its reader raised."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from xml.etree.ElementTree import ParseError


class FileError(ValueError):
    """Its message names the file."""


@contextmanager
def blaming(path: object, action: str) -> Iterator[None]:
    try:
        yield
    except (FileError, ModuleNotFoundError):
        raise
    except Exception as error:  # decoders raise errors of every kind on damaged bytes
        raise FileError(f"cannot {action} {path}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    if isinstance(error, JSONDecodeError | ParseError):
        return f"its metadata is not valid {'XML' if isinstance(error, ParseError) else 'JSON'}: {error}"
    if isinstance(error, UnicodeDecodeError):
        return f"its metadata is not in {error.encoding.upper()}: {error}"
    if type(error) is KeyError:
        return f"its metadata lacks {error}"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
