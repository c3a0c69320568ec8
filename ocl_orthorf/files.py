"""Writing files so that a crash never leaves half of one, and only one process at a time."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from ocl_orthorf.errors import UserError

_SILENT_SECONDS = 5


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, wait: bool = False) -> Iterator[None]:
    """The system frees the lock if its process dies, unless the file system lacks `flock`."""
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        held = lock.acquire(timeout=_SILENT_SECONDS if wait else 0)
    except Timeout as error:
        busy = f"Another process is writing to {path.parent}. If it was killed, remove {path}"
        if not wait:
            raise UserError(busy) from error
        print(f"Waiting. {busy}", file=sys.stderr, flush=True)
        held = lock.acquire()
    with held:
        yield
