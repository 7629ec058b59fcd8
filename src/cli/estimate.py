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
Rank policies by fitted Q evaluation on the logs that the first run trained on, with a penalty for
actions that the logs rarely show. No episode is played."""
_EXAMPLES = """\
examples:
  sd-cql estimate results/sacred/1 results/sacred/2
  sd-cql estimate results/sacred/1/models/*"""
_HEADINGS = ("rank", "run", "algorithm", "step", "score", "Q", "rare", "agreement")
_CAPTION = (
    "These figures speak only for the logged tasks ({tasks}), with equal weight, and not for other "
    "team sizes. Q is the return that fitted Q evaluation expects; the logs' own is {mean:.4g}. "
    "Rare is the share of a policy's actions that the logged team played with a probability under "
    "{rare:g}. The score is Q less a penalty for those: it ranks, and predicts no return. "
    "± is a 95% interval for the noise of the fit, and leaves out its bias."
)


def run(words: Sequence[str]) -> int:
    parser = CommandParser("estimate", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add("runs", type=user_path, nargs="+", metavar="RUN_DIR", help="runs, or their checkpoints")
    add("--data", type=user_path, metavar="FOLDER", help="the logs, if they are elsewhere now")
    add("--threads", default="0", metavar="N", help="as the setting threads (default: 0)")
    arguments = parser.parse_args(words)
    threads = thread_count(convert("--threads", arguments.threads, RUN_TYPES["threads"]))
    paths = list(dict.fromkeys(arguments.runs))
    checkpoints = [find_checkpoint(each, key="the run") for each in paths]

    from sd_cql.experiment.estimate import doubts, estimate, half_width, read_logs  # imports torch
    from sd_cql.ope.log_model import RARE
    from sd_cql.utils.machine import tuned_machine

    sources = read_logs(checkpoints, arguments.data, lambda line: say(plain(line)))
    with tuned_machine(threads):
        found = estimate(checkpoints, sources, say)
    names, rows = [plain(str(each)) for each in paths], []
    for rank, index in enumerate(found.ranking, 1):
        checkpoint = checkpoints[index]
        returns = [each[..., index].mean(1) for each in (found.scores, found.values)]
        rows.append(
            [
                *(rank, names[index], plain(checkpoint.settings["name"]), f"{checkpoint.step:,}"),
                *(f"{each.mean():.4g} ± {half_width(each):.2g}" for each in returns),
                *(f"{each[..., index].mean():.1%}" for each in (found.rare, found.agreement)),
            ]
        )
    sides = ("right", "left", "left", *["right"] * 5)
    say(f"\n{tabulate(rows, _HEADINGS, colalign=sides, disable_numparse=True)}\n")
    tasks = ", ".join(each.task.name for each in sources)
    mean = fmean(each.episodes.returns.mean() for each in sources)
    say(textwrap.fill(_CAPTION.format(tasks=tasks, mean=mean, rare=RARE), 100))
    for doubt in doubts(found, sources, names):
        say(f"Warning: {doubt}")
    return 0
