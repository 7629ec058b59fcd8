"""Writing files and folders so that they appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to create as a file or folder, then rename it to `path`.

    A file replaces an older one; a folder cannot replace one that holds anything.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        yield draft
        for written in draft.rglob("*") if draft.is_dir() else [draft]:
            if written.is_file():
                with written.open("r+b") as file:
                    os.fsync(file.fileno())
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    """Write standard JSON atomically."""
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def can_write_in(folder: Path) -> bool:
    """Whether this folder is writable, or can be made."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def absolute(path: Path) -> Path:
    """Without "..", and with links as they were typed."""
    return Path(os.path.abspath(path))  # noqa: PTH100
