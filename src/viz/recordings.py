"""Fetching one episode from a dataset in ODIS's layout, without reading the rest."""

from pathlib import Path

import numpy as np

from sd_cql.datasets.formats.folders import PART_SUFFIXES, find_parts, find_run
from sd_cql.datasets.formats.parts import count_episodes, measure
from sd_cql.datasets.formats.reading import RunSelection, Selection
from sd_cql.datasets.metadata import read_metadata
from sd_cql.envs.lookup import engine_label, find_task, scenes_of
from sd_cql.envs.scene import Scene
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import plain

_LEVELS = 4  # task, quality, run, part


def holds_recordings(path: Path) -> bool:
    """Whether this is a dataset's part, or one of the folders above it."""
    return _first_part(path) is not None


def read_recording(path: Path, task_name: str | None, number: int) -> tuple[Scene, str]:
    """An episode of a part, a run folder or a quality's folder, and where it was recorded."""
    example = _first_part(path)
    if example and len(example.relative_to(path).parts) > 2:
        raise InputError(f"{path} may hold several datasets; give one, as in {example.parents[1]}")
    folder = path.parent if path.is_file() else find_run(path, None)
    metadata = read_metadata(folder)
    above = folder.absolute() / "part"
    named = (each.name for each in above.parents[: _LEVELS - 1] if _is_task(each.name))
    name = task_name or (metadata.map if metadata else next(named, None))
    if name is None:
        raise InputError(f"the path {path} does not name a task; add one, as in --task 3m")
    task = find_task(name)

    passed = 0
    for file in [path] if path.is_file() else find_parts(folder):
        count = count_episodes(file, task)
        if number < passed + count:
            (part,) = measure(file, np.array([number - passed]))
            (scene,) = scenes_of(
                task, Selection(task, [RunSelection(folder, metadata, [part])]).read()
            )
            if metadata is None:
                return scene, "a recording; no card.json names its engine"
            return scene, plain(
                f"recorded in {engine_label(metadata.engine, metadata.simulator_version)}"
            )
        passed += count
    raise InputError(f"{path} has no episode {number}; choose --episode from 0 to {passed - 1}")


def _is_task(name: str) -> bool:
    try:
        return bool(find_task(name))
    except InputError:
        return False


def _first_part(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in PART_SUFFIXES else None
    for depth in range(_LEVELS):
        for each in sorted(path.glob("*/" * depth + "[!.]*.*")):
            if each.suffix.lower() in PART_SUFFIXES:
                return each
    return None
