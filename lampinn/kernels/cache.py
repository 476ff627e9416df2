"""The per-user cache of compiled kernels.

An entry is a folder named by the hash of all that went into it. Its file is named by the hash of
its own bytes and is renamed into place, so nothing needs a lock, and a damaged file is passed over.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from lampinn.errors import InputError
from lampinn.files.atomic import atomic_path


def key(*ingredients: str) -> str:
    return _digest("\0".join(ingredients).encode())


def find(entry: str, suffix: str) -> Path | None:
    for root in (_user_cache(), *_spare_caches):
        with suppress(OSError):
            for path in (root / entry).glob(f"*{suffix}"):
                if path.stem == _digest(path.read_bytes()):
                    return path
    return None


def store(entry: str, suffix: str, content: bytes) -> Path:
    """Keeps `content` for this user or, where the cache cannot be written, for this process."""
    name = _digest(content) + suffix
    try:
        return _write(_user_cache() / entry / name, content)
    except (OSError, InputError):
        return _write(_spare_cache() / entry / name, content)


def _write(path: Path, content: bytes) -> Path:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
    return path


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _user_cache() -> Path:
    return Path(os.environ.get("LAMPINN_CACHE") or user_cache_path("lampinn")).absolute()


_spare_caches: list[Path] = []


@cache
def _spare_cache() -> Path:
    _spare_caches.append(Path(tempfile.mkdtemp(prefix="lampinn-")))
    atexit.register(shutil.rmtree, _spare_caches[0], ignore_errors=True)
    return _spare_caches[0]
