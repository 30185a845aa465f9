"""The disk cache of machine code. It is disposable: any trouble with it means compiling again."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from stridewise._jit.privacy import is_private

MAX_KERNELS = 4096
_DIGEST_BYTES = 32


def folder() -> Path | None:
    """Where kernels are kept. A user with no home folder has no such place."""
    if chosen := os.environ.get("STRIDEWISE_CACHE_DIR"):
        return Path(chosen, "kernels")
    try:
        usual = platformdirs.user_cache_path("stridewise")
    except RuntimeError:
        return None
    return usual / "kernels" if usual.is_absolute() else None  # an older platformdirs leaves the "~" in


def key_of(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def files() -> list[Path]:
    """The cache's own files, those that a writer left unfinished included."""
    return list(home.glob("*.kernel")) if (home := folder()) else []


def clear() -> int:
    """Remove every cached kernel, and return how many there were."""
    found = files()
    for path in found:
        path.unlink(missing_ok=True)
    return len(found)


def _digest(key: str, image: bytes) -> bytes:
    return hashlib.sha256(key.encode() + image).digest()


def read(key: str) -> bytes | None:
    """We run what we read, so nobody else may be able to write it."""
    with suppress(OSError):
        if (home := folder()) and is_private(home) and is_private(path := home / f"{key}.kernel"):
            data = path.read_bytes()
            if data[:_DIGEST_BYTES] == _digest(key, data[_DIGEST_BYTES:]):
                return data[_DIGEST_BYTES:]
    return None


def write(key: str, image: bytes) -> None:
    if not (home := folder()):
        return
    draft = home / f"{key}.{os.getpid()}.kernel"
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not is_private(home):
            return
        try:
            draft.touch(0o600)
            draft.write_bytes(_digest(key, image) + image)
            draft.replace(home / f"{key}.kernel")
        finally:
            draft.unlink(missing_ok=True)
        if len(os.listdir(home)) > MAX_KERNELS:
            for path in sorted(files(), key=os.path.getmtime)[: -(MAX_KERNELS * 3 // 4)]:
                path.unlink(missing_ok=True)
