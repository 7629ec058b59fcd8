"""`sd-cql inspect`: check datasets, and say what they hold."""

import sys
from collections.abc import Sequence

from sd_cql.cli.outputs import check_file, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.experiment.data.stored import datasets_in, finder_for, task_of
from sd_cql.utils.console import show
from sd_cql.utils.errors import InputError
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
    find = finder_for(arguments.path, arguments.task_set)
    given = find(arguments.task) if arguments.task else None
    paths = datasets_in(arguments.path)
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
            sound.append(dataset_stats(path, given or task_of(path, find)))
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
