"""`sd-cql estimate`: rank policies from their logs alone."""

import textwrap
from collections.abc import Sequence
from statistics import fmean

from tabulate import tabulate

from sd_cql.cli.outputs import user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.config.loader import RUN_TYPES
from sd_cql.config.values import convert
from sd_cql.runs.checkpoints import find_checkpoint
from sd_cql.utils.console import say
from sd_cql.utils.cores import thread_count
from sd_cql.utils.text import plain

_DESCRIPTION = """\
Rank policies from the logs that the first run trained on, with no environment. If their suite has a
world model, each policy plays in a new one. Otherwise it is judged by fitted Q evaluation."""
_EXAMPLES = """\
examples:
  sd-cql estimate results/sacred/1 results/sacred/2
  sd-cql estimate results/sacred/1/models/* --tasks 5m,8m"""
_IN_A_MODEL = (
    "These are imagined episodes of {tasks}, with equal weight, in a world model that was fitted "
    "to the logs. They are no substitute for a test. ± is a 95% interval for the episodes' noise, "
    "and leaves out the model's error."
)
_BY_FITTED_Q = (
    "These figures speak only for the logged tasks ({tasks}), with equal weight. The return is "
    "what fitted Q evaluation expects of a policy's best actions; the logs' own is {mean:.4g}. "
    "Rare is the share of those actions that the logged team seldom played. A policy with over "
    "{rare:.0%} on any task gets no return and no rank, since the logs cannot say what follows "
    "them. ± is a 95% interval for the noise of the fit, and leaves out its bias."
)
_TIES = " Policies share a rank unless one is clearly better."


def run(words: Sequence[str]) -> int:
    parser = CommandParser("estimate", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("runs", type=user_path, nargs="+", metavar="RUN_DIR", help="runs, or their checkpoints")
    add("--tasks", default="", metavar="A,B", help="the tasks to judge on (default: the logged)")
    add("--data", type=user_path, metavar="FOLDER", help="the logs, if they are elsewhere now")
    add("--threads", default="0", metavar="N", help="as the setting threads (default: 0)")
    arguments = parser.parse_args(words)
    threads = thread_count(convert("--threads", arguments.threads, RUN_TYPES["threads"]))
    paths = list(dict.fromkeys(arguments.runs))
    checkpoints = [find_checkpoint(each, key="the run") for each in paths]

    from sd_cql.experiment.estimate import MOST_RARE, estimate, half_width, read_logs
    from sd_cql.utils.machine import tuned_machine  # both import torch

    config, sources = read_logs(checkpoints, arguments.data, lambda line: say(plain(line)))
    with tuned_machine(threads):
        found = estimate(
            checkpoints, config, sources, arguments.tasks.replace(",", " ").split(), say
        )
    by_task, rows = len(found.tasks) > 1 and config.suite.has_world_model, []
    for index, rank in found.ranks.items():
        checkpoint, returns = checkpoints[index], found.returns[..., index]
        rows.append(
            [
                *(rank or "none", plain(str(paths[index]))),
                *(plain(checkpoint.settings["name"]), f"{checkpoint.step:,}"),
                f"{returns.mean():.4g} ± {half_width(returns.mean(1)):.2g}" if rank else "unknown",
                *(f"{each[..., index].mean():.1%}" for each in found.shares.values()),
                *(f"{each:.4g}" for each in returns.mean(0) if by_task),
            ]
        )
    headings = ["rank", "run", "algorithm", "step", "return", *found.shares, *found.tasks * by_task]
    sides = ("right", "left", "left", *["right"] * (len(headings) - 3))
    say(f"\n{tabulate(rows, headings, colalign=sides, disable_numparse=True)}\n")
    caption = _IN_A_MODEL if config.suite.has_world_model else _BY_FITTED_Q
    logged = [each.episodes.returns.mean() for each in sources if each.task.name in found.tasks]
    mean, tasks = fmean(logged or [0]), ", ".join(found.tasks)
    say(textwrap.fill(caption.format(tasks=tasks, mean=mean, rare=MOST_RARE) + _TIES, 100))
    return 0
