"""Finding the files of ODIS's layout: <root>/<task>/<quality>/<run>/part_<k>.h5."""

import re
from pathlib import Path

from sd_cql.components.errors import InputError, suggest
from sd_cql.datasets.cards import CARD_NAME

_SUFFIXES = (".h5", ".hdf5")
_PART = re.compile(r"part_([0-9]+)", re.IGNORECASE)


def find_run(folder: Path, run_name: str | None) -> Path:
    """The named run of one task and quality, or else the last in alphabetical order."""
    entries = _entries(folder)
    runs = {entry.name: entry for entry in entries if entry.is_dir()}
    if run_name:
        if run_name not in runs:
            fix = suggest(run_name, runs) if runs else "leave offline_data_name unset"
            raise InputError(f"{folder} has no run '{run_name}' (offline_data_name); {fix}")
        return runs[run_name]
    for run in reversed(runs.values()):
        if _holds_data(run):
            return run
    if not runs or _holds_data(folder):
        return folder
    return runs[max(runs)]  # `find_parts` says what it lacks


def find_parts(run: Path) -> list[Path]:
    """A run's parts in numeric order; where none is named like a part, all its HDF5 files."""
    entries = _entries(run)
    files = [entry for entry in entries if entry.suffix.lower() in _SUFFIXES]
    if not files:
        if any(entry.suffix == ".pkl" for entry in entries):
            raise InputError(f"{run} holds .pkl parts, which are not read; convert them to HDF5")
        raise InputError(f"{run} has no part_0.h5; copy the dataset's parts into it")
    numbered: dict[int, Path] = {}
    for file in files:
        match = _PART.fullmatch(file.stem)
        if match and (twin := numbered.setdefault(int(match[1]), file)) != file:
            raise InputError(f"{twin} and {file.name} are the same part; remove one of them")
    for number in range(len(numbered)):
        if number not in numbered:
            raise InputError(
                f"{run / f'part_{number}.h5'} is missing, although {numbered[max(numbered)].name} "
                "exists; restore it, or number the parts from 0 without gaps"
            )
    return [numbered[number] for number in range(len(numbered))] or files


def _holds_data(folder: Path) -> bool:
    return any(
        entry.name == CARD_NAME or entry.suffix.lower() in (*_SUFFIXES, ".pkl")
        for entry in _entries(folder)
    )


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, sorted, less hidden files: drafts and operating systems' litter."""
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(
            f"cannot read {folder} ({error.strerror}); check offline_data_folder and permissions"
        ) from None
