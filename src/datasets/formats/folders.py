"""Finding the files of ODIS's layout: <root>/<task>/<quality>/<run>/part_<k>.h5."""

import filecmp
import re
from collections.abc import Collection
from pathlib import Path

import h5py

from sd_cql.datasets.metadata import METADATA_FILE
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import spelling

PART_SUFFIXES = (".h5", ".hdf5", ".pkl")
OWN_PARTS = "."  # as a run's name: the parts that lie straight in a quality's folder
_DEEPEST = 4  # dataset, task, quality, run
_PART = re.compile(r"part([-_ ]?)([0-9]+)", re.IGNORECASE)


def find_folder(root: Path, *names: str) -> Path | None:
    """`root/name/name...`, each in any case and with -, _ or a space."""
    for name in names:
        if not (root / name).is_dir():
            entries = _entries(root) if root.is_dir() else []
            alike = [entry for entry in entries if spelling(entry.name) == spelling(name)]
            for entry in alike:
                check_link(entry)
            alike = [entry for entry in alike if entry.is_dir()]
            if len(alike) > 1:
                raise InputError(f"{alike[0]} and {alike[1]} both stand for {name}; rename one")
            if not alike:
                return None
            name = alike[0].name
        root /= name
    return root


def candidate_runs(folder: Path) -> list[Path]:
    """The runs of one task and quality: the folder itself if it has parts, and its subfolders."""
    runs = [run for entry in _entries(folder) if entry.is_dir() for run in find_runs(entry, 1)]
    return [folder, *runs] if _part_files(folder) else runs


def find_run(folder: Path, run_name: str | None) -> Path:
    """The only run of one task and quality, or the one that `run_name` names.

    `run_name` may list several names with commas. "." names the folder's own parts.
    """
    runs = {run.relative_to(folder).as_posix(): run for run in candidate_runs(folder)}
    if run_name:
        listed = [run_name] if run_name in runs else map(str.strip, run_name.split(","))
        if not (named := {name: runs[name] for name in listed if name in runs}):
            fix = suggest(run_name, runs) if runs else "leave offline_data_name unset"
            raise InputError(f"{folder} has no run '{run_name}' (offline_data_name); {fix}")
        runs = named
    for entry in () if run_name else _entries(folder):
        check_link(entry)
    if len(runs) > 1:
        names = ", ".join("its own parts (.)" if name == OWN_PARTS else name for name in runs)
        raise InputError(
            f"{folder} holds {len(runs)} datasets: {names}; choose one, as in "
            f"offline_data_name={max(runs)}, or move the others away"
        )
    subfolders = [entry for entry in _entries(folder) if entry.is_dir()]
    return next(iter(runs.values()), subfolders[-1] if subfolders else folder)


def check_link(path: Path) -> None:
    """Refuse a link whose target is gone, as when a disk is not mounted."""
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path} is a link to {path.readlink()}, which does not exist; "
            "restore that, or remove the link"
        )


def find_parts(run: Path) -> list[Path]:
    """A run's parts in numeric order; where none is named like part_0, all its data files.

    A .pkl file gives way to an HDF5 one of the same name, which is taken for its conversion.
    """
    files = _part_files(run)
    if not files:
        raise InputError(
            f"{run} has no part_0.h5; copy the dataset's parts into it, or write them with "
            "sd-cql convert"
        )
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


def check_all_read(run: Path, parts: Collection[Path]) -> None:
    """Refuse a run with a data file beside its parts, or with a part that is packed or partial."""
    stems = {part.stem.lower() for part in parts}
    for entry in _entries(run):
        stem, *suffixes = entry.name.lower().split(".")
        if entry in parts or stem in stems or entry.is_dir():
            continue
        is_named = _PART.fullmatch(stem) and any(f".{each}" in PART_SUFFIXES for each in suffixes)
        is_data = entry.suffix.lower() in PART_SUFFIXES and h5py.is_hdf5(entry)
        if is_named or (is_data and not any(filecmp.cmp(entry, each, False) for each in parts)):
            raise InputError(
                f"{entry} would be left out of its dataset; make it a part named "
                f"part_{len(parts)}.h5, or move it away"
            )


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
