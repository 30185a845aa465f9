"""Finds memory that is mapped at two addresses, as a file that was opened twice is."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np

_PRIVATE, _UNKNOWN = "private", "unknown"
_files: weakref.WeakKeyDictionary[Any, Hashable] = weakref.WeakKeyDictionary()


def _owner(array: Any) -> tuple[Any, Any]:
    """The object that holds the memory, or None if NumPy, torch or Python allocated it; and a file's name."""
    name = None
    while isinstance(array, np.ndarray | memoryview):
        name = getattr(array, "filename", None) or name
        array = array.obj if isinstance(array, memoryview) else array.base
    if hasattr(array, "untyped_storage"):
        array = array.untyped_storage()
        return None if array.resizable() or array.device.type != "cpu" else array, None
    return None if isinstance(array, bytes | bytearray) else array, name


def _file_at(address: int, owner: Any, name: Any) -> Hashable:
    """The device and inode behind an address."""
    with suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            ends, _, _, device, inode = line.split()[:5]
            start, stop = (int(end, 16) for end in ends.split(b"-"))
            if start <= address < stop:
                return (device, inode) if int(inode) else _PRIVATE
    if name is not None:
        with suppress(OSError):
            return os.stat(name)[1:3]
    return _UNKNOWN if isinstance(owner, mmap.mmap) else _PRIVATE


def _file_of(address: int, owner: Any, name: Any) -> Hashable:
    try:
        if owner not in _files:
            _files[owner] = _file_at(address, owner, name)
        return _files[owner]
    except TypeError:  # it takes no weak reference
        return _file_at(address, owner, name)


def map_one_file(a: Any, b: Any) -> bool:
    """Whether two arrays or tensors, neither empty, may lie in two mappings of one file."""
    first = _owner(a)
    if first[0] is None or (second := _owner(b))[0] is None:
        return False
    if first[0] is second[0]:
        return False  # their addresses tell
    files = set()
    for array, owner in ((a, first), (b, second)):
        files.add(_file_of(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr(), *owner))
        if _PRIVATE in files:
            return False
    return len(files) == 1 or _UNKNOWN in files
