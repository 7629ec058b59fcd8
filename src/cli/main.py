"""The program: `sd-cql`, or `python src/main.py` in a checkout."""

import io
import pkgutil
import signal
import sys
import textwrap
from collections.abc import Sequence

import yaml

from sd_cql.cli.arguments import parse_arguments, split_observers
from sd_cql.config.yaml_files import shipped
from sd_cql.utils.console import show
from sd_cql.utils.errors import InputError, RunError, suggest
from sd_cql.utils.signals import Interrupted
from sd_cql.utils.version import VERSION

# Each command is `run(words) -> exit status` in the file of its name, imported when asked for.
_COMMANDS = (
    *("resume", "collect", "convert", "inspect", "sweep", "report"),
    *("estimate", "export", "skills", "watch"),
)

_HELP = """\
Train one policy on logged episodes of a few tasks, and test it on others.

usage:
  sd-cql --config=NAME --env-config=NAME with task_set=NAME [KEY=VALUE ...]
  sd-cql with evaluate=True checkpoint_path=RUN_DIR [test_tasks=8m,12m]
  sd-cql with init_from=RUN_DIR [runner=online] [KEY=VALUE ...]    fine-tune a policy
  sd-cql print_config [--config=NAME] [with KEY=VALUE ...]    list every setting, run nothing

other commands, each with its own --help:
  resume    finish an interrupted run
  collect   write expert, medium and medium-replay datasets of a map
  convert   turn a table of logs, a Vault or other arrays into a dataset
  inspect   check a dataset, and say what it holds
  sweep     run algorithms x task sets x seeds x settings, here or on Slurm
  report    tables, learning curves and a web page from run directories
  estimate  rank policies from their logs alone, with no environment
  export    a policy as one ONNX file
  skills    a map of a policy's skill vectors
  watch     a GIF of an episode

common settings:
  task_set              a name from below, or the path of a YAML file
  train_tasks           source tasks in place of the set's, as in 3m,5m; test_tasks likewise
  offline_data_folder   a dataset's root, or `generated`; unset, dataset/ is read if it exists
  engine                auto, builtin (needs nothing installed), or a suite's real game
  test_policy           greedy, sample, or auto (the arg max, unless it deadlocks)
  checkpoint_path       a run directory to evaluate, or to go on training from
  validation_share      of the episodes, held out; with test_tasks=none, no episode is played
  -F DIR, -m DB         Sacred's file and MongoDB observers, besides the run directory
  seed, t_max, batch_size, lr, test_nepisode, use_cuda, threads, local_results_path
"""


def main(words: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        if words and words[0] in _COMMANDS:
            return int(pkgutil.resolve_name(f"sd_cql.cli.{words[0]}:run")(words[1:]))
        return _train_or_evaluate(words)
    except InputError as error:
        return _fail(f"error: {error}", 2)
    except RunError as error:
        return _fail(f"error: {error}", 1)
    except OSError as error:
        return _fail(f"error: {error}; check the disk's free space and permissions", 1)
    except KeyboardInterrupt as stop:
        number = stop.number if isinstance(stop, Interrupted) else signal.SIGINT
        return _fail(f"stopped by {signal.Signals(number).name}", 128 + number)


def _train_or_evaluate(words: Sequence[str]) -> int:
    if not words or {"-h", "--help"} & set(words) or words[0] == "help":
        print(_help())
        return 0 if words else 2
    if words[0] == "--version":
        print(f"sd-cql {VERSION}")
        return 0
    if words[0].isalpha() and words[0] not in ("with", "print_config"):
        raise InputError(f"unknown command {words[0]!r}; {suggest(words[0], _COMMANDS)}")
    words, observers = split_observers(words)
    arguments = parse_arguments(words)
    if observers and arguments.collects:
        raise InputError("-F and -m observe a training or an evaluation; leave them out")

    if arguments.collects:
        return int(pkgutil.resolve_name("sd_cql.cli.data_collect:run")(arguments))
    from sd_cql.experiment.settings.configure import configure  # --help needs none of this

    config = configure(arguments.algorithm, arguments.environment, arguments.overrides)
    if arguments.print_config:
        sys.stderr.writelines(f"{line}\n" for line in config.warnings)
        print(yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True), end="")
    else:
        from sd_cql.experiment.launch import run_experiment

        run_experiment(config, observers)
    return 0


def _help() -> str:
    folders = {"--config": "algs", "--env-config": "envs", "task_set": "task_sets"}
    choices = (
        textwrap.fill(
            f"{key}: {', '.join(shipped(folder))}",
            96,
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        for key, folder in folders.items()
    )
    return "\n".join([_HELP, *choices])


def _fail(message: str, status: int) -> int:
    show(" ".join(message.splitlines()) + "\n", sys.stderr)
    return status
