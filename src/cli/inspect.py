"""`sd-cql inspect`: check datasets, and say what they hold."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sd_cql.cli.outputs import check_file, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.datasets.formats.folders import PART_SUFFIXES, find_runs
from sd_cql.datasets.metadata import METADATA_FILE, read_metadata
from sd_cql.envs.base import Task
from sd_cql.experiment.settings.task_sets import task_finder
from sd_cql.utils.console import show
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import absolute
from sd_cql.utils.text import plain
from sd_cql.viz.dataset_stats import (
    DatasetStats,
    dataset_stats,
    describe,
    describe_columns,
    shared_episodes,
)

MOST_PANELS = 60

_DESCRIPTION = """\
Check every episode of each dataset in PATH as training would. Print its size, returns, win rate
and lengths, and the name of every observation column. The exit status is 2 if any has a fault."""
_EXAMPLES = """\
examples:
  sd-cql inspect dataset
  sd-cql inspect dataset/3m/medium --out returns.png
  sd-cql inspect my-data --task-set my-family.yaml"""


def run(words: Sequence[str]) -> int:
    parser = CommandParser("inspect", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("path", type=user_path, metavar="PATH", help="a dataset's root, a folder in it, or a part")
    add("--task", help="default: the one that a dataset's path or metadata names")
    add("--task-set", metavar="FILE", help="the task set that describes a family of your own")
    add("--out", type=user_path, metavar="FILE", help="draw the returns' histogram: .png or .pdf")
    arguments = parser.parse_args(words)
    find = task_finder(arguments.task_set)
    given = find(arguments.task) if arguments.task else None
    paths = _datasets(arguments.path)
    if arguments.out:
        check_file(arguments.out, (".png", ".pdf"))
        if len(paths) > MOST_PANELS:
            raise InputError(
                f"{arguments.path} holds {len(paths)} datasets, and --out draws at most "
                f"{MOST_PANELS}; give one of its folders"
            )

    sound: list[DatasetStats] = []
    for path in paths:
        try:
            sound.append(dataset_stats(path, given or _task_of(path, find)))
        except InputError as error:  # go on, so that one call finds every faulty dataset
            print(plain(f"error: {error}"), file=sys.stderr)
        else:
            show(describe(sound[-1]) + "\n\n")
    for task in dict.fromkeys(each.task for each in sound):
        show(describe_columns(task.name, task.layout) + "\n\n")
    for line in shared_episodes(sound):
        show(line + "\n")
    if sound:
        show(f"Passed every check: {len(sound)} of {len(paths)}\n")
    if sound and arguments.out:
        from sd_cql.viz.histograms import write_histograms  # imports matplotlib

        write_histograms(arguments.out, sound)
        show(plain(f"Wrote {arguments.out}") + "\n")
    return 0 if len(sound) == len(paths) else 2


def _datasets(path: Path) -> list[Path]:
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


def _task_of(path: Path, find: Callable[[str], Task]) -> Task:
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
