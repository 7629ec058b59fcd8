"""Where a command writes: checking its paths before it does any work."""

import os
from pathlib import Path

from sd_cql.utils.errors import InputError
from sd_cql.utils.files import can_write_in


def user_path(text: str) -> Path:
    """A path as typed, with ~ expanded."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - never raises


def check_folder(folder: Path, flag: str = "--out") -> None:
    """Refuse an output whose folder cannot be made or written to."""
    if not can_write_in(folder):
        raise InputError(f"cannot write to {folder}; point {flag} into a writable folder")


def check_file(path: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse an `--out` that is not a writable file with one of these endings."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"--out must be a {' or '.join(suffixes)} file, not {path}")
    check_folder(path.parent)


def folder_name(typed: str) -> str:
    if not typed or typed.startswith(".") or Path(typed).name != typed:
        raise InputError(f"--name must be a plain folder name that is not hidden, not {typed!r}")
    return typed
