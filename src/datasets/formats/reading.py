"""Reading datasets in ODIS's layout, in two stages.

`select` checks the files and measures the episodes to keep, which is quick. `Selection.read`
then fills arrays of exactly that size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import TaskSpec
from sd_cql.datasets.footprint import check_memory, row_bytes
from sd_cql.datasets.formats.folders import check_all_read, find_folder, find_parts, find_run
from sd_cql.datasets.formats.parts import Part, count_episodes, measure, row_formats
from sd_cql.datasets.metadata import METADATA_FILE, Metadata, read_metadata
from sd_cql.datasets.qualities import shares
from sd_cql.utils.errors import InputError

BYTES_AT_ONCE = 256 << 20


@dataclass(frozen=True)
class RunSelection:
    """The episodes to keep from one run folder."""

    folder: Path
    metadata: Metadata | None
    parts: Sequence[Part]
    total: int = 0  # episodes in the folder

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
        if any(part.has_alive for run in self.runs for part in run.parts):
            rows["alive"] = np.empty(rows["actions"].shape, np.bool_)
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
    counts = _only_choice(folder_choices(root, task.name, quality, size), run_name)
    runs = [select_run(find_run(each, run_name), task, n, rng) for each, n in counts.items()]
    selection = Selection(task, runs)
    check_memory(selection.n_bytes, f"the {quality} data in {root / task.name}")
    return selection


def folder_choices(root: Path, task: str, quality: str, size: int) -> list[dict[Path, int | None]]:
    """Each way to make up a quality: how many episodes to take from which folder; None is all.

    A mixture comes from its halves, or from a folder of its own. If there is no way, the one
    choice names folders that do not exist.
    """
    wanted = shares(quality, size)
    found = {name: find_folder(root, task, name) for name in wanted}
    halves = {found[name] or root / task / name: count for name, count in wanted.items()}
    if quality in wanted or not (whole := find_folder(root, task, quality)):
        return [halves]
    return [{whole: size if size > 0 else None}, *[halves] * all(found.values())]


def _only_choice(
    choices: list[dict[Path, int | None]], run_name: str | None
) -> dict[Path, int | None]:
    if run_name and len(choices) > 1:
        choices = [each for each in choices if all(_has_run(e, run_name) for e in each)] or choices
    if len(choices) > 1:
        whole, halves = (" and ".join(map(str, each)) for each in choices)
        raise InputError(
            f"the data could be {whole}, or a mixture of {halves}; name the runs of one with "
            "offline_data_name, or move the other away"
        )
    return choices[0]


def _has_run(folder: Path, run_name: str) -> bool:
    try:
        find_run(folder, run_name)
    except InputError:
        return False
    return True


def count_run(folder: Path, task: TaskSpec) -> tuple[Metadata | None, dict[Path, int]]:
    """A run folder's metadata, and the episodes in each part, once both fit the task."""
    metadata = read_metadata(folder)
    if metadata and metadata.map.lower() != task.name.lower():
        raise InputError(
            f"{folder} is not data of {task.name}: its {METADATA_FILE} says {metadata.map}; "
            "move it to its own map's folder"
        )
    counts = {path: count_episodes(path, task) for path in find_parts(folder)}
    check_all_read(folder, counts)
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
    return RunSelection(folder, metadata, parts, total)


def read_in_pieces(file: Path, count: int, task: TaskSpec) -> Iterator[Episodes]:
    """The `count` episodes of a part, put through training's checks a few at a time."""
    most_rows = max(1, BYTES_AT_ONCE // row_bytes(task.layout))
    for first in range(0, count, most_rows):
        for part in measure(file, np.arange(first, min(first + most_rows, count))):
            pieces = np.cumsum(part.lengths + 1) // most_rows
            for piece in np.unique(pieces):
                run = RunSelection(file.parent, None, [part.select(pieces == piece)])
                yield Selection(task, [run]).read()
