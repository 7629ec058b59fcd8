"""The study's overall win rates, by method and task set."""

from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean

from benchmarks.study import plans
from sd_cql.reports.estimates import Estimate, mean_over_sets, role_means
from sd_cql.reports.groups import compare
from sd_cql.reports.paper import Figures, published
from sd_cql.runs.finished import Run
from sd_cql.utils.errors import InputError

_USUAL = ("toy", "marine-single")
# The task sets on which a method's settings were chosen. The others took another method's.
TUNED_ON = {
    **dict.fromkeys(("bc_t", "sd_cql", "odis", "stairs", "omiga"), _USUAL),
    "relational": (
        *_USUAL,
        *("marine-easy-medium", "marine-hard-medium", "marine-hard-medium-replay"),
        "stalker-zealot-medium-expert",
    ),
    "sd_cql_e2e": ("toy", "stalker-zealot-medium-expert"),
    "world_model": (
        *_USUAL,
        *("marine-hard-medium", "stalker-zealot-medium", "terran-medium"),
        "stalker-zealot-medium-replay",  # only a limit of the check
    ),
}


def is_tuned(method: str, task_set: str) -> bool:
    return task_set in TUNED_ON.get(method, ())


def overall(run: Run) -> float:
    return role_means(run.scores, run.roles)["overall"]


def by_seed(runs: Sequence[Run]) -> list[float]:
    """Each seed's overall win rate, averaged over the task sets."""
    seeds = sorted({run.seed for run in runs})
    return [fmean(overall(run) for run in runs if run.seed == seed) for seed in seeds]


def mean_and_range(runs: Sequence[Run]) -> str:
    """The overall win rate, and those of the worst and the best seed."""
    means = by_seed(runs)
    return f"{fmean(means):.1f}" + f" ({min(means):.0f} to {max(means):.0f})" * (len(means) > 1)


def lead(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The difference of two means, with Welch's 95% interval."""
    return mean_over_sets([[2 * each for each in ours], [-2 * each for each in theirs]])


def with_interval(found: Estimate) -> str:
    return "{:+z.0f} ({:+z.0f} to {:+z.0f})".format(found.mean, *found.interval)


def in_the_paper(run: Run, ablations: Iterable[str] = ()) -> dict[str, Figures]:
    """The paper's figures for the run's task set, by algorithm."""
    return {name: figures for name, _, figures in published(run, [(e, {}) for e in ablations])}


class Cells:
    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs: dict[tuple[str, str], Sequence[Run]] = {}
        comparisons, _ = compare(list(runs))
        if len({each.example.simulator_version for each in comparisons}) > 1:
            raise InputError("the rows are from several versions of the simulator; keep one")
        for comparison in comparisons:
            for group in comparison.groups:
                run = group.runs[0]
                if group.variant or comparison.name != run.task_set:
                    raise InputError(
                        f"{run.folder} has other data or settings than the runs beside it "
                        f"({group.label} on {comparison.name}); run them all again"
                    )
                self._runs[run.algorithm, run.task_set] = group.runs

    def runs(self, method: str, task_sets: Sequence[str]) -> list[Run]:
        return [run for each in task_sets for run in self._runs[method, each]]

    def lead(self, ours: str, theirs: str, task_sets: Sequence[str]) -> Estimate:
        """Each seed's mean over the task sets is one sample."""
        return lead(by_seed(self.runs(ours, task_sets)), by_seed(self.runs(theirs, task_sets)))


@cache
def cells_of(*sweeps: str) -> Cells:
    return Cells(plans.finished(*sweeps))
