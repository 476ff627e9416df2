"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lampinn.errors import InputError

StrPath = str | os.PathLike[str]

DRAFT_PREFIX = ".draft-"


@contextmanager
def atomic_path(path: StrPath, durable: bool = True) -> Iterator[Path]:
    """Gives a path to write to, with the same suffix, which replaces `path` if all goes well.

    A `durable` file reaches the disk before it replaces the old one, so it survives a power cut.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device, and cannot be replaced by a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(8)}{target.suffix}")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
