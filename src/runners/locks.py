"""Locks that end with their process, however it ends. They tell a live run from a killed one.

Where the system has none to give (Windows, some network disks), everything counts as unlocked.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sd_cql.components.errors import InputError

_PATIENCE_SECONDS = 0.5  # `is_locked` holds the lock for an instant


class BusyError(InputError):
    """Another process is doing this work."""


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock file `path`, or raise `BusyError(refusal)` if another process does."""
    with path.open("ab") as file:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _take(file, shared=False):
            if time.monotonic() > deadline:
                raise BusyError(refusal)
            time.sleep(0.05)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _take(file, shared=True)
    except OSError:
        return False


def _take(file: IO[bytes], shared: bool) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
