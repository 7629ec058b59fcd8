"""Telling compiled code on disk from the source that it was made of."""

import hashlib
from functools import cache
from importlib.resources import files


@cache
def source_fingerprint(package: str) -> str:
    """A digest of a package's Python files.

    numba checks only a cached function's own file for changes, and names cache files after the
    function. With this in that name, a change to a helper cannot leave stale code in use.
    """
    digest = hashlib.sha256()
    for source in sorted(files(package).iterdir(), key=lambda each: each.name):
        if source.name.endswith(".py") and source.is_file():
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
