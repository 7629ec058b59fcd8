"""Locks that end with their process, however it ends. They tell a live run from a killed one.

Where the disk has none to give, everything counts as unlocked.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout, lock_descriptor

from sd_cql.utils.errors import InputError

_PATIENCE_SECONDS = 0.5  # `is_locked` holds the lock for an instant


class BusyError(InputError):
    """Another process is doing this work."""


@contextmanager
def locked(path: Path, refusal: str, wait: float = _PATIENCE_SECONDS) -> Iterator[None]:
    """Hold the lock file `path`, or raise `BusyError(refusal)` after `wait` seconds."""
    lock = FileLock(path, wait, fallback_to_soft=False, preserve_lock_file=True)
    with ExitStack() as held:
        with suppress(OSError):
            try:
                held.enter_context(lock)
            except Timeout:
                raise BusyError(refusal) from None
        yield


def is_locked(path: Path) -> bool:
    """Needs no write access, and creates nothing."""
    with suppress(OSError), path.open("rb") as file:
        if sys.platform == "win32":
            return not lock_descriptor(file.fileno(), blocking=False)
        import fcntl

        try:  # NFS refuses an exclusive lock on a file that is open only for reading
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False
