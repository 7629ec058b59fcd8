"""The SD-CQL paper's claims, each with a verdict from the saved rows."""

from collections.abc import Sequence
from statistics import fmean

from benchmarks.study import plans, references
from benchmarks.study.cells import PERCENT, Cells, in_the_paper
from sd_cql.reports.estimates import Estimate, mean_over_sets, role_means
from sd_cql.runs.finished import Run

METHOD = "sd_cql"
# The claim, its task set, and the methods that SD-CQL must beat there.
_COMPARISONS = (
    ("From 3m alone, it beats BC-r", "marine-single", ("bc_r",)),
    ("From 3m alone, it beats UPDeT and ODIS", "marine-single", ("updet", "odis")),
    ("It needs its BC loss", "marine-single", ("sd_cql_no_bc",)),
    ("From 10m alone, it beats BC", "marine-single-inv", ("bc_t",)),
    ("From 10m alone, it beats CFCQL (Figure 2)", "marine-single-inv", ("cfcql",)),
    ("It beats BC on outnumbered marines", "marine-hard-medium-expert", ("bc_t",)),
    ("It beats BC on stalkers and zealots", "stalker-zealot-medium-expert", ("bc_t",)),
)
_AT_FULL_LENGTH = {
    "From 3m alone, it beats BC-t": "bc_t",
    "It needs skill discovery": "sd_cql_no_sd",
}
FULL_HEADINGS = "Claim", "Verdict", "Our lead, simulated", "The paper's lead"
_UNTESTED = (
    "It is best on 10 of 14 sets, and within 4% on the rest",
    "On one set it is 65% better than every baseline",
    "η and α matter little",  # noqa: RUF001
    "Its skills mean the same in every task (Figure 1)",
)
HEADINGS = (
    "Claim",
    "Verdict",
    "Task set",
    "Data",
    "Heuristic",
    "SD-CQL at lr 0.005",
    "Its lead over",
)
_FAILURE = 10  # the win rate in percent under which a method fails completely


def lead(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The difference of two means, with Welch's 95% interval."""
    return mean_over_sets([[2 * each for each in ours], [-2 * each for each in theirs]])


def rows() -> list[list[str]]:
    seeds = plans.sweep("claims").seeds
    runs = plans.finished(*plans.CLAIMS) + [e for e in plans.finished("main_bc") if e.seed in seeds]
    cells, found = Cells(runs), []
    for claim, task_set, rivals in _COMPARISONS:
        ours = cells.scores(METHOD, task_set)
        leads = {rival: lead(ours, cells.scores(rival, task_set)) for rival in rivals}
        holds = all(each.interval[0] > 0 for each in leads.values())
        evidence = "; ".join(f"`{rival}`: {_shown(each)}" for rival, each in leads.items())
        found.append(_row(claim, holds, task_set, fmean(ours), evidence))
    found.append(_bc_fails(runs, cells))
    return found + [[claim, "untested", *[""] * (len(HEADINGS) - 2)] for claim in _UNTESTED]


def at_full_length() -> list[list[str]]:
    runs = plans.finished("full_single", "full_bc")
    paper = in_the_paper(runs[0], _AT_FULL_LENGTH.values())
    cells, task_set, found = Cells(runs), runs[0].task_set, []
    for claim, rival in _AT_FULL_LENGTH.items():
        ours = lead(cells.scores(METHOD, task_set), cells.scores(rival, task_set))
        theirs = paper[METHOD]["overall"].mean - paper[rival]["overall"].mean
        found.append([claim, _verdict(ours.interval[0] > 0), _shown(ours), f"{theirs:+.0f}"])
    return found


def _shown(found: Estimate) -> str:
    return "{:+.0f} ({:+.0f} to {:+.0f})".format(found.mean, *found.interval)


def _verdict(holds: bool) -> str:
    return "**held**" if holds else "not held"


def _bc_fails(runs: Sequence[Run], cells: Cells) -> list[str]:
    task_set = "marine-single-inv"
    bc_runs = [run for run in runs if (run.algorithm, run.task_set) == ("bc_t", task_set)]
    unseen = mean_over_sets([[role_means(e.scores, e.roles)["unseen"] for e in bc_runs]], PERCENT)
    return _row(
        f"From 10m alone, BC fails on smaller teams (under {_FAILURE})",
        unseen.interval[1] < _FAILURE,
        task_set,
        fmean(cells.scores(METHOD, task_set)),
        "(`bc_t` wins {:.0f} there, {:.0f} to {:.0f})".format(unseen.mean, *unseen.interval),
    )


def _row(claim: str, holds: bool, task_set: str, ours: float, evidence: str) -> list[str]:
    figures = *(references.overall(task_set, kind) for kind in ("data", "heuristic")), ours
    verdict = f"{_verdict(holds)}; untested at full length"
    return [claim, verdict, f"`{task_set}`", *(f"{each:.0f}" for each in figures), evidence]
