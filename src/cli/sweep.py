"""`sweep`: algorithms x task sets x seeds x settings, from a file or from flags."""

import argparse
import os
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sd_cql.cli.arguments import parse_arguments
from sd_cql.cli.parser import CommandParser
from sd_cql.config.values import Count, convert
from sd_cql.config.yaml_files import shipped
from sd_cql.experiment.sweeps.definition import WORKER_FLAG, read_sweep
from sd_cql.experiment.sweeps.slurm_options import OPTIONS
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError

_EXAMPLES = """\
examples:
  sd-cql sweep --algorithms sd_cql,bc_t --task-sets toy --seeds 1-3 with t_max=2000
  sd-cql sweep --task-sets toy --vary lr=0.001,0.005 --jobs 2
  sd-cql sweep table2 --slurm --sbatch partition=gpu --sbatch gpus-per-node=1
"""


def run(words: Sequence[str]) -> int:
    parser = _parser()
    if not words:
        parser.print_help()
        return 2
    arguments = parser.parse_intermixed_args(words)
    if arguments.run_ticket:
        from sd_cql.experiment.sweeps.worker import work

        return work(arguments.run_ticket)
    if not arguments.slurm and (arguments.sbatch or arguments.no_wait):
        parser.error("--sbatch and --no-wait need --slurm")
    jobs = convert("--jobs", arguments.jobs, Count | None)
    name, settings = _name_and_settings(arguments)
    sweep = read_sweep(name, _flags(arguments, settings))

    from sd_cql.experiment.sweeps.driver import Driver
    from sd_cql.experiment.sweeps.plan import plan  # imports torch
    from sd_cql.experiment.sweeps.slurm import check_slurm

    runs = plan(sweep, say, arguments.slurm)
    if arguments.slurm and not arguments.dry_run:
        check_slurm(runs[0].results)

    driver = Driver(runs, say)
    if arguments.dry_run:
        driver.list_runs()
    driver.describe()
    if arguments.dry_run:
        return 0
    if arguments.slurm:
        driver.run_on_slurm(sweep.slurm, jobs, wait=not arguments.no_wait)
    else:
        driver.run_locally(jobs or 1)
    return 0


def _parser() -> CommandParser:
    choices = (f"SWEEP: {', '.join(shipped('sweeps'))}", f"--sbatch: {', '.join(OPTIONS)}")
    wrap = partial(textwrap.fill, width=96, subsequent_indent="  ", break_on_hyphens=False)
    parser = CommandParser(
        "sweep",
        "Run algorithms x task sets x seeds x settings. Run again, it skips what is finished\n"
        "and resumes what is not. Flags override the file.",
        "\n".join([_EXAMPLES, *map(wrap, choices)]),
    )
    parser.usage = "sd-cql sweep [SWEEP] [options] [with KEY=VALUE ...]"
    add = parser.add_argument
    add("words", nargs="*", default=[], metavar="SWEEP", help="a name from below, or a YAML file")
    add("--algorithms", "--config", action="append", metavar="A,B", help="names or YAML files")
    add("--task-sets", "--task-config", action="append", metavar="A,B", help="names or YAML files")
    add("--seeds", action="append", metavar="1,2,5-9", help="default: 1, or a checkpoint's own")
    add("--env-config", metavar="NAME", help="the environment, as for one run")
    add("--vary", action="append", default=[], metavar="KEY=A,B", help="a run for each value")
    add("--jobs", metavar="N", help="runs at a time (default: 1; on Slurm, no limit)")
    add("--dry-run", action="store_true", help="check and list the runs; start none")
    add("--slurm", action="store_true", help="queue the runs on Slurm, and wait for them")
    add("--sbatch", action="append", default=[], metavar="KEY=VALUE", help="an option of each job")
    add("--no-wait", action="store_true", help="return once the jobs are queued")
    add(WORKER_FLAG, type=Path, help=argparse.SUPPRESS)
    return parser


def _name_and_settings(arguments: argparse.Namespace) -> tuple[str | None, list[str]]:
    words: list[str] = arguments.words
    if not words or words[0] == "with" or ("=" in words[0] and not os.path.lexists(words[0])):
        return None, words
    name = words[0]
    has_lists = arguments.algorithms or arguments.task_sets or arguments.seeds or arguments.vary
    if has_lists and not (name.lower() in shipped("sweeps") or os.path.lexists(name)):
        raise InputError(
            f"{name} is no sweep file, nor one of {', '.join(shipped('sweeps'))}; if it is a "
            "value, join a flag's values with commas and no spaces, as in --seeds 1,2,3"
        )
    return name, words[1:]


def _flags(arguments: argparse.Namespace, settings: Sequence[str]) -> dict[str, Any]:
    """The command line under the keys of a sweep file."""
    parsed = parse_arguments(settings)
    flags: dict[str, Any] = {
        "settings": parsed.overrides | ({"config": parsed.algorithm} if parsed.algorithm else {}),
        "vary": _pairs("--vary", arguments.vary),
        "slurm": _pairs("--sbatch", arguments.sbatch),
    }
    for key in ("algorithms", "task_sets", "seeds"):
        if lists := getattr(arguments, key):
            flags[key] = ",".join(lists)
    if environment := arguments.env_config or parsed.environment:
        flags["env_config"] = environment
    return flags


def _pairs(flag: str, words: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, has_value, value = word.partition("=")
        if not has_value:
            raise InputError(f"cannot read {flag} {word}; write {flag} KEY=VALUE")
        if pairs.setdefault(key.strip().replace("-", "_"), value) != value:
            raise InputError(f"{flag} {key} is given twice; keep one")
    return pairs
