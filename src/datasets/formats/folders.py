"""Finding the files of ODIS's layout: <root>/<task>/<quality>/<run>/part_<k>.h5."""

import re
from collections.abc import Collection
from pathlib import Path

from sd_cql.datasets.metadata import METADATA_FILE
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import spelling

PART_SUFFIXES = (".h5", ".hdf5", ".pkl")
_OTHER_DATA = (".hdf", ".he5", ".npy", ".npz", ".pickle", ".pt", ".gz", ".zip")
_DEEPEST = 4  # dataset, task, quality, run
_PART = re.compile(r"part([-_ ]?)([0-9]+)", re.IGNORECASE)


def find_folder(root: Path, *names: str) -> Path | None:
    """`root/name/name...`, each in any case and with -, _ or a space."""
    for name in names:
        if not (root / name).is_dir():
            entries = _entries(root) if root.is_dir() else []
            alike = [e for e in entries if spelling(e.name) == spelling(name) and e.is_dir()]
            if len(alike) > 1:
                raise InputError(f"{alike[0]} and {alike[1]} both stand for {name}; rename one")
            if not alike:
                return None
            name = alike[0].name
        root /= name
    return root


def find_run(folder: Path, run_name: str | None) -> Path:
    """The named run of one task and quality; or else its own parts, or its last run by name."""
    runs = {entry.name: entry for entry in _entries(folder) if entry.is_dir()}
    if run_name:
        if run_name not in runs:
            fix = suggest(run_name, runs) if runs else "leave offline_data_name unset"
            raise InputError(f"{folder} has no run '{run_name}' (offline_data_name); {fix}")
        return runs[run_name]
    for run in () if _has_parts(folder) else reversed(runs.values()):
        if _holds_data(run):
            return run
    if not runs or _holds_data(folder):
        return folder
    return runs[max(runs)]  # `find_parts` says what it lacks


def find_parts(run: Path) -> list[Path]:
    """A run's parts in numeric order; where none is named like part_0, all its data files.

    A .pkl file gives way to an HDF5 one of the same name, which is taken for its conversion.
    """
    files = _part_files(run)
    if not files:
        raise InputError(f"{run} has no part_0.h5; copy the dataset's parts into it")
    matches = {file: found for file in files if (found := _PART.fullmatch(file.stem))}
    numbered: dict[int, Path] = {}
    for file, found in matches.items():
        if found[1] == "_" and (twin := numbered.setdefault(int(found[2]), file)) != file:
            raise InputError(f"{twin} and {file.name} are the same part; remove one of them")
    if not numbered:
        return [file for file in files if not is_pickle(file)] or files
    last = max(numbered)
    numbered = {int(found[2]): file for file, found in matches.items()} | numbered
    for number in range(min(last, len(numbered))):
        if number not in numbered:
            raise InputError(
                f"{run / f'part_{number}.h5'} is missing, although {numbered[last].name} "
                "exists; restore it, or number the parts from 0 without gaps"
            )
    return [numbered[number] for number in sorted(numbered)]


def unread(folder: Path, read: Collection[Path]) -> list[Path]:
    """The files and folders of data in `folder`, other than those that are `read`."""
    parts = _part_files(folder)
    return [
        entry
        for entry in _entries(folder)
        if entry not in read
        and (
            bool(find_runs(entry))
            if entry.is_dir()
            else entry in parts
            or entry.suffix.lower() in _OTHER_DATA
            or (entry.suffix.lower() not in PART_SUFFIXES and bool(_PART.match(entry.name)))
        )
    ]


def find_runs(folder: Path, depth: int = _DEEPEST) -> list[Path]:
    """Every run in or under a folder, in alphabetical order."""
    entries = _entries(folder)
    below = [run for e in entries if depth and e.is_dir() for run in find_runs(e, depth - 1)]
    return [folder, *below] if _holds_data(folder) and (_has_parts(folder) or not below) else below


def is_pickle(path: Path) -> bool:
    return path.suffix.lower() == ".pkl"


def _part_files(folder: Path) -> list[Path]:
    files = [entry for entry in _entries(folder) if entry.suffix.lower() in PART_SUFFIXES]
    converted = {file.stem.lower() for file in files if not is_pickle(file)}
    return [file for file in files if not (is_pickle(file) and file.stem.lower() in converted)]


def _has_parts(folder: Path) -> bool:
    return any(_PART.fullmatch(file.stem) for file in _part_files(folder))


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
