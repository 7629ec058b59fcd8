"""`sd-cql convert`: tables of logs and other programs' arrays, as datasets in our layout."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from sd_cql.cli.outputs import check_folder, folder_name, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.datasets.formats.foreign import roles
from sd_cql.datasets.formats.foreign.names import parse_map
from sd_cql.datasets.formats.tables import columns
from sd_cql.datasets.formats.tables.files import is_table
from sd_cql.datasets.formats.tables.log import Options
from sd_cql.experiment.data.convert import convert, find_sources
from sd_cql.experiment.data.tables import convert_table
from sd_cql.experiment.settings.task_sets import task_finder
from sd_cql.utils.errors import InputError
from sd_cql.utils.signals import signals_raise

_DESCRIPTION = """\
Write logs as datasets in OUT/TASK/QUALITY/NAME/. PATH is either
  a table (.csv or .parquet) with a row for each episode, step and agent, for which
    OUT/task_set.yaml is written too; or
  arrays of a known task: an .npz or .h5 file, a Vault, or a folder of .npy files."""
_EXAMPLES = """\
examples:
  sd-cql convert logs.csv --out my-data
  sd-cql convert robots.parquet --entities parcels.parquet --map actions=command --out my-data
  sd-cql convert vaults/3m.vlt
  sd-cql convert 2s3z_medium.h5 --map truncated=infos/cut,ignore=infos
  sd-cql convert log.npz --task fires-3 --task-set fires.yaml --quality medium"""


def run(words: Sequence[str]) -> int:
    arguments = _parse(words)
    check_folder(arguments.out)
    with signals_raise():
        (_table if is_table(arguments.path) else _arrays)(arguments, folder_name(arguments.name))
    return 0


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = CommandParser("convert", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("path", type=user_path, metavar="PATH", help="a file, a Vault, or a folder")
    add("--out", type=user_path, default=Path("dataset"), help="(default: dataset)")
    add(
        "--map",
        action="append",
        default=[],
        metavar="ROLE=NAME,...",
        help="which column or array plays which role; ignore=NAME leaves one out",
    )
    add("--team-reward", choices=("sum", "mean"), help="of rewards that differ between agents")
    add("--task", help="the arrays' task, or a name for a table's (default: from the path)")
    add("--quality", help="a word of your choice (default: from the path; for a table, logged)")
    add("--name", default="converted", help="of the new folder (default: converted)")
    add = parser.add_argument_group("tables").add_argument
    add("--entities", type=user_path, metavar="FILE", help="a second table, of all but the agents")
    add("--decimal", choices=".,", metavar="MARK", help="a comma, if numbers are written as 1,5")
    add("--allow-gaps", action="store_true", help="an agent may leave an episode and come back")
    add = parser.add_argument_group("arrays").add_argument
    add("--task-set", metavar="FILE", help="the task set that describes a family of your own")
    return parser.parse_args(words)


def _table(arguments: argparse.Namespace, name: str) -> None:
    if arguments.task_set:
        raise InputError("a table gets a task set of its own; leave --task-set out")
    if arguments.entities and not is_table(arguments.entities):
        raise InputError(f"--entities {arguments.entities} is no .csv or .parquet file; correct it")
    chosen, decimal = parse_map(arguments.map, columns.ROLES), arguments.decimal or "."
    options = Options(
        arguments.entities, chosen, arguments.team_reward, decimal, arguments.allow_gaps
    )
    quality = arguments.quality or "logged"
    convert_table(arguments.path, options, arguments.out, arguments.task, quality, name)


def _arrays(arguments: argparse.Namespace, name: str) -> None:
    find = task_finder(arguments.task_set)
    sources = find_sources(arguments.path, find, arguments.task, arguments.quality)
    if arguments.entities or arguments.decimal or arguments.allow_gaps:
        raise InputError("--entities, --decimal and --allow-gaps are for tables; leave them out")
    chosen = parse_map(arguments.map, roles.ROLES)
    runs = [arguments.out / each.task.name / each.quality / name for each in sources]
    for folder in runs:
        check_folder(folder)
        if folder.exists() or runs.count(folder) > 1:
            raise InputError(f"{folder} already exists; choose another --name, or remove it")
    for source, folder in zip(sources, runs, strict=True):
        convert(source, folder, arguments.out, chosen, arguments.team_reward)
