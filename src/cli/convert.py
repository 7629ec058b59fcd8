"""`sd-cql convert`: other programs' datasets, in our layout."""

from collections.abc import Sequence
from pathlib import Path

from sd_cql.cli.outputs import check_folder, folder_name, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.datasets.formats.foreign.names import parse_map
from sd_cql.datasets.formats.foreign.roles import ROLES
from sd_cql.experiment.data.convert import convert, find_sources
from sd_cql.experiment.settings.task_sets import task_finder
from sd_cql.utils.errors import InputError
from sd_cql.utils.signals import signals_raise

_DESCRIPTION = """\
Write a dataset to OUT/TASK/QUALITY/NAME/, with metadata. It reads OG-MARL's Vaults, CFCQL's and
ICQ's .h5 files, and flat arrays over time in .npz or .h5."""
_EXAMPLES = """\
examples:
  sd-cql convert vaults/3m.vlt
  sd-cql convert 2s3z_medium_replay.h5
  sd-cql convert log.npz --task fires-3 --task-set fires.yaml --quality medium"""
_MAP_HELP = "which array or column plays which role; ignore=NAME leaves one out"


def run(words: Sequence[str]) -> int:
    parser = CommandParser("convert", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("path", type=user_path, metavar="PATH", help="a Vault, a folder of them, or a file")
    add("--task", help="default: the one that the path names")
    add("--task-set", metavar="FILE", help="the task set that describes a family of your own")
    add("--quality", help="a word of your choice (default: the one that the path names)")
    add("--map", action="append", default=[], metavar="ROLE=NAME,...", help=_MAP_HELP)
    add("--team-reward", choices=("sum", "mean"), help="of rewards that differ between agents")
    add("--out", type=user_path, default=Path("dataset"), help="(default: dataset)")
    add("--name", default="converted", help="of the new folder (default: converted)")
    arguments = parser.parse_args(words)
    find, name = task_finder(arguments.task_set), folder_name(arguments.name)
    chosen = parse_map(arguments.map, ROLES)
    sources = find_sources(arguments.path, find, arguments.task, arguments.quality)
    runs = [arguments.out / each.task.name / each.quality / name for each in sources]
    for folder in runs:
        check_folder(folder)
        if folder.exists() or runs.count(folder) > 1:
            raise InputError(f"{folder} already exists; choose another --name, or remove it")
    with signals_raise():
        for source, folder in zip(sources, runs, strict=True):
            convert(source, folder, arguments.out, chosen, arguments.team_reward)
    return 0
