"""Reading datasets in ODIS's layout, in two stages.

`select` checks the files and measures the episodes to keep, which is quick. `Selection.read`
then fills arrays of exactly that size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.footprint import check_memory, row_bytes
from sd_cql.datasets.formats.folders import find_folder, find_parts, find_run, unread
from sd_cql.datasets.formats.parts import Part, count_episodes, measure, row_formats
from sd_cql.datasets.metadata import METADATA_FILE, Metadata, read_metadata
from sd_cql.datasets.qualities import shares
from sd_cql.utils.errors import InputError


@dataclass(frozen=True)
class RunSelection:
    """The episodes to keep from one run folder."""

    folder: Path
    metadata: Metadata | None
    parts: Sequence[Part]
    total: int = 0  # episodes in the folder
    unread: Sequence[Path] = ()  # other data in it or beside it

    @property
    def count(self) -> int:
        return sum(len(part.episodes) for part in self.parts)


@dataclass(frozen=True)
class Selection:
    """The episodes to keep for one task: from one run, or two for medium-expert."""

    task: TaskSpec
    runs: Sequence[RunSelection]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.concatenate([part.lengths for run in self.runs for part in run.parts])

    @property
    def n_bytes(self) -> int:
        return int((self.lengths + 1).sum()) * row_bytes(self.task.layout)

    def read(self) -> Episodes:
        """Read and check the episodes."""
        lengths = self.lengths
        rows: dict[str, NDArray[Any]] = {
            name: np.empty((int((lengths + 1).sum()), *shape), kind)
            for name, (shape, kind) in row_formats(self.task.layout).items()
        }
        start = 0
        for run in self.runs:
            for part in run.parts:
                counts = part.lengths + 1
                stop = start + int(counts.sum())
                part.read_into({name: array[start:stop] for name, array in rows.items()})
                firsts = start + np.cumsum(counts) - counts
                self.task.check_data(part.path, rows["state"][firsts])
                start = stop
        return Episodes(self.task.layout, lengths, **rows)


def select(
    root: Path,
    task: TaskSpec,
    quality: str,
    *,
    size: int = 0,
    run_name: str | None = None,
    rng: np.random.Generator | None = None,
) -> Selection:
    """Choose `size` episodes (all if below 1): the last ones, or a random subset given `rng`."""
    runs = []
    for folder, count in quality_folders(root, task.name, quality, size).items():
        run = select_run(find_run(folder, run_name), task, count, rng)
        beside = [] if run_name or run.folder == folder else unread(folder, [run.folder])
        runs.append(replace(run, unread=[*run.unread, *beside]))
    if len(runs) > 1 and (whole := find_folder(root, task.name, quality)):
        runs[0] = replace(runs[0], unread=[*runs[0].unread, whole])
    selection = Selection(task, runs)
    check_memory(selection.n_bytes, f"the {quality} data in {root / task.name}")
    return selection


def quality_folders(root: Path, task: str, quality: str, size: int) -> dict[Path, int | None]:
    """How many episodes to take from each folder; None is all. The folders may not exist.

    A mixture comes from its halves, or else from a folder of its own.
    """
    wanted = shares(quality, size)
    found = {name: find_folder(root, task, name) for name in wanted}
    if not all(found.values()) and (whole := find_folder(root, task, quality)):
        return {whole: size if size > 0 else None}
    return {found[name] or root / task / name: count for name, count in wanted.items()}


def count_run(folder: Path, task: TaskSpec) -> tuple[Metadata | None, dict[Path, int]]:
    """A run folder's metadata, and the episodes in each part, once both fit the task."""
    metadata = read_metadata(folder)
    if metadata and metadata.map.lower() != task.name.lower():
        raise InputError(
            f"{folder} is not data of {task.name}: its {METADATA_FILE} says {metadata.map}; "
            "move it to its own map's folder"
        )
    counts = {path: count_episodes(path, task) for path in find_parts(folder)}
    total = sum(counts.values())
    if metadata and total < metadata.episodes:
        raise InputError(
            f"{folder} holds {total} episodes, but its {METADATA_FILE} says {metadata.episodes}; "
            f"restore part_{len(counts)}.h5 and any later parts, or correct the metadata"
        )
    return metadata, counts


def select_run(
    folder: Path, task: TaskSpec, size: int | None = None, rng: np.random.Generator | None = None
) -> RunSelection:
    """Like `select`, for one run folder."""
    metadata, counts = count_run(folder, task)
    total = sum(counts.values())
    size = total if size is None else min(size, total)
    what, per_row = f"{size} episodes of {folder}", row_bytes(task.layout)
    check_memory(2 * size * per_row, what)  # the least that they can take
    if rng is None:
        kept = np.arange(total - size, total)
    else:
        kept = np.sort(rng.choice(total, size, replace=False))

    parts = []
    first = n_rows = 0
    for path, count in counts.items():
        low, high = np.searchsorted(kept, [first, first + count])
        if low < high:
            for part in measure(path, kept[low:high] - first):
                parts.append(part)
                n_rows += int((part.lengths + 1).sum())
                check_memory(n_rows * per_row, what)
        first += count
    return RunSelection(folder, metadata, parts, total, unread(folder, counts))
