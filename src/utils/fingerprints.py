"""Hashes of source files, to invalidate caches when the source changes."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def source_fingerprint(*patterns: str) -> str:
    """A digest of the package's files that match these patterns.

    numba checks only a cached function's own file for changes, and names cache files after the
    function. With this in that name, a change to another file cannot leave stale code in use.
    """
    digest = hashlib.sha256()
    for pattern in patterns:
        paths = sorted(filter(Path.is_file, _PACKAGE.glob(pattern)))
        if not paths:
            raise FileNotFoundError(f"{_PACKAGE} has no {pattern}")
        for path in paths:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
