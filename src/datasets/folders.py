"""Finding the files of ODIS's layout: <root>/<task>/<quality>/<run>/part_<k>.h5."""

import re
from pathlib import Path

from sd_cql.datasets.metadata import METADATA_FILE
from sd_cql.utils.errors import InputError, suggest

PART_SUFFIXES = (".h5", ".hdf5", ".pkl")
_DEEPEST = 4  # dataset, task, quality, run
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
    """A run's parts in numeric order; where none is named like a part, all its data files.

    A .pkl file gives way to an HDF5 one of the same name, which is taken for its conversion.
    """
    files = [entry for entry in _entries(run) if entry.suffix.lower() in PART_SUFFIXES]
    converted = {file.stem.lower() for file in files if not is_pickle(file)}
    files = [file for file in files if not (is_pickle(file) and file.stem.lower() in converted)]
    if not files:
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
    hdf5 = [file for file in files if not is_pickle(file)]
    return [numbered[number] for number in range(len(numbered))] or hdf5 or files


def find_runs(folder: Path, depth: int = _DEEPEST) -> list[Path]:
    """Every run in or under a folder, in alphabetical order."""
    entries = _entries(folder)
    below = [run for e in entries if depth and e.is_dir() for run in find_runs(e, depth - 1)]
    has_parts = any(_PART.fullmatch(entry.stem) and entry.is_file() for entry in entries)
    return [folder, *below] if _holds_data(folder) and (has_parts or not below) else below


def is_pickle(path: Path) -> bool:
    return path.suffix.lower() == ".pkl"


def _holds_data(folder: Path) -> bool:
    return any(
        entry.name == METADATA_FILE or entry.suffix.lower() in PART_SUFFIXES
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
