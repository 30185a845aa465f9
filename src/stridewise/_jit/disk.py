"""The disk cache of machine code. It is disposable: any trouble with it means compiling again."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

MAX_KERNELS = 4096
_DIGEST_BYTES = 32


def folder() -> Path:
    return Path(
        os.environ.get("STRIDEWISE_CACHE_DIR") or platformdirs.user_cache_dir("stridewise"), "kernels"
    )


def key_of(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def files() -> list[Path]:
    """The cache's own files, those that a writer left unfinished included."""
    return list(folder().glob("*.kernel"))


def clear() -> int:
    """Remove every cached kernel, and return how many there were."""
    found = files()
    for path in found:
        path.unlink(missing_ok=True)
    return len(found)


def _digest(key: str, image: bytes) -> bytes:
    return hashlib.sha256(key.encode() + image).digest()


def _is_private(path: Path) -> bool:
    """We run what we read, so nobody else may be able to write it."""
    status = path.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def read(key: str) -> bytes | None:
    with suppress(OSError):
        if _is_private(home := folder()):
            data = (home / f"{key}.kernel").read_bytes()
            if data[:_DIGEST_BYTES] == _digest(key, data[_DIGEST_BYTES:]):
                return data[_DIGEST_BYTES:]
    return None


def write(key: str, image: bytes) -> None:
    home = folder()
    draft = home / f"{key}.{os.getpid()}.kernel"
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(home):
            return
        try:
            draft.write_bytes(_digest(key, image) + image)
            draft.replace(home / f"{key}.kernel")
        finally:
            draft.unlink(missing_ok=True)
        if len(os.listdir(home)) > MAX_KERNELS:
            for path in sorted(files(), key=os.path.getmtime)[: -(MAX_KERNELS * 3 // 4)]:
                path.unlink(missing_ok=True)
