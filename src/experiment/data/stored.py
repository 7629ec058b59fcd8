"""The datasets at a path that a user gives, and their tasks."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import ranges
from sd_cql.datasets.footprint import check_memory
from sd_cql.datasets.formats.folders import PART_SUFFIXES, find_runs
from sd_cql.datasets.formats.parts import count_episodes, measure
from sd_cql.datasets.formats.reading import RunSelection, Selection, select_run
from sd_cql.datasets.metadata import METADATA_FILE, read_metadata
from sd_cql.envs.base import Task
from sd_cql.envs.custom.suite import registered_task
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.settings.task_sets import task_finder
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import absolute

TASK_SET = "task_set.yaml"  # in a dataset's root, if a table was converted there
_LEVELS = 5  # root, task, quality, run, part


def load_dataset(
    path: Path, task: str | None = None, task_set: str | None = None
) -> dict[str, NDArray[Any]]:
    """One dataset's checked episodes, as arrays with a row for each step."""
    find = finder_for(path, task_set)
    first, *others = datasets_in(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} datasets; give one, such as {first}")
    found = find(task) if task else task_of(first, find)
    if first.is_dir():
        run = select_run(first, found)
    else:
        parts = measure(first, np.arange(count_episodes(first, found)))
        run = RunSelection(first.parent, None, list(parts))
    selection = Selection(found, [run])
    check_memory(3 * selection.n_bytes, str(path), "path, such as one part")
    episodes = selection.read()
    rows, lengths = episodes.step_rows, episodes.lengths
    is_last = np.isin(rows + 1, episodes.starts + lengths)
    arrays = {
        "episode": np.repeat(np.arange(len(episodes)), lengths),
        "step": ranges(np.zeros_like(lengths), lengths),
        "alive": episodes.living[rows],
        "truncated": is_last & ~episodes.terminated[rows],
    }
    for name in ("obs", "state", "avail_actions", "actions", "reward", "terminated"):
        arrays[name] = getattr(episodes, name)[rows]
    for name in ("obs", "state", "avail_actions"):
        arrays[f"next_{name}"] = getattr(episodes, name)[rows + 1]
    return arrays | {"lengths": lengths, "returns": episodes.returns}


def finder_for(path: Path, task_set: str | None) -> Callable[[str], Task]:
    """Looks in `task_set`. Without one, first in any task set that lies with the data."""
    if task_set:
        return task_finder(task_set)
    folders = [absolute(path), *absolute(path).parents][:_LEVELS]
    beside = next((each / TASK_SET for each in folders if (each / TASK_SET).is_file()), None)
    own = task_finder(str(beside)) if beside else None

    def find(name: str) -> Task:
        with suppress(InputError):
            if own:
                return own(name)
        return registered_task(name) or find_task(name)

    return find


def datasets_in(path: Path) -> list[Path]:
    """The run folders in or under `path`, or the one part that it is."""
    if path.is_file() and path.name == METADATA_FILE:
        path = path.parent
    if path.is_dir() and (runs := find_runs(path)):
        return runs
    if path.is_file() and path.suffix.lower() in PART_SUFFIXES:
        return [path]
    raise InputError(
        f"{path} {'holds no dataset' if path.exists() else 'does not exist'}; give a part "
        f"({', '.join(PART_SUFFIXES)}), or a folder of <task>/<quality>/<run>/part_0.h5"
    )


def task_of(path: Path, find: Callable[[str], Task]) -> Task:
    """The task whose folder this lies in, as training sees it; or else the one on its metadata."""
    folder = absolute(path if path.is_dir() else path.parent)
    metadata = read_metadata(folder)
    names = [
        each.name
        for run in (folder, folder.resolve())  # a link's own place counts first
        for each in (run.parent.parent, run.parent, run)
    ]
    for name in [*names, metadata.map] if metadata else names:
        with suppress(InputError):
            return find(name)
        with suppress(InputError):
            return find(name.replace("-", "_"))
    raise InputError(
        f"the path {path} names no known task; add --task NAME, and for a family of your own "
        "the --task-set FILE that lists the task"
    )
