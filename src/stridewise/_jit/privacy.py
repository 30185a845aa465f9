"""Whether anyone but this user, and the system's administrators, can change a file or a folder."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from pathlib import Path


def _sid(authority: int, *parts: int) -> bytes:
    """Windows's security identifier `S-1-authority-parts`, as it is stored."""
    return bytes([1, len(parts)]) + authority.to_bytes(6, "big") + struct.pack(f"<{len(parts)}I", *parts)


# SYSTEM, Administrators, and the two names for an object's own owner.
_TRUSTED = {_sid(5, 18), _sid(5, 32, 544), _sid(3, 0), _sid(3, 4)}
# Read data, read both kinds of attribute, execute, read the access list, wait, and generic read and execute.
_HARMLESS_RIGHTS = 0x1 | 0x8 | 0x80 | 0x20 | 0x20000 | 0x100000 | 0x80000000 | 0x20000000
_DENIAL = 1


def _sid_at(data: bytes, start: int) -> bytes:
    return data[start : start + 8 + 4 * data[start + 1]]


def only_user_writes(descriptor: bytes, user: bytes) -> bool:
    """Reads a self-relative security descriptor, as section 2.4.6 of [MS-DTYP] lays it out."""
    trusted = {user, *_TRUSTED}
    owner, _, _, access_list = struct.unpack_from("<4I", descriptor, 4)
    if not owner or not access_list or _sid_at(descriptor, owner) not in trusted:
        return False  # with no access list, as on FAT, everyone may do anything
    (entries,) = struct.unpack_from("<H", descriptor, access_list + 4)
    entry = access_list + 8
    for _ in range(entries):
        kind, _, size, rights = struct.unpack_from("<BBHI", descriptor, entry)
        if kind != _DENIAL and rights & ~_HARMLESS_RIGHTS and _sid_at(descriptor, entry + 8) not in trusted:
            return False
        entry += size
    return True


if sys.platform == "win32":
    _security = ctypes.WinDLL("advapi32", use_last_error=True)
    _OWNER_AND_ACCESS_LIST, _OWN_TOKEN, _TOKEN_USER = 1 | 4, ctypes.c_void_p(-4), 1

    def _fetch(function: str, *arguments: object) -> ctypes.Array[ctypes.c_char]:
        """Call a function that fills a buffer: first for the size, then for the contents."""
        size = ctypes.c_ulong()
        _security[function](*arguments, None, 0, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if not _security[function](*arguments, buffer, size, ctypes.byref(size)):
            raise ctypes.WinError(ctypes.get_last_error())
        return buffer

    def is_private(path: Path) -> bool:
        token = _fetch("GetTokenInformation", _OWN_TOKEN, _TOKEN_USER)  # it starts with a pointer into itself
        user = _sid_at(token.raw, ctypes.c_size_t.from_buffer(token).value - ctypes.addressof(token))
        return only_user_writes(_fetch("GetFileSecurityW", str(path), _OWNER_AND_ACCESS_LIST).raw, user)

else:

    def is_private(path: Path) -> bool:
        status = path.stat()
        return status.st_uid == os.geteuid() and not status.st_mode & 0o022
