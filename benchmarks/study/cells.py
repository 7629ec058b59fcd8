"""The study's overall win rates, by method and task set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sd_cql.reports.estimates import Estimate, mean_over_sets, role_means
from sd_cql.reports.groups import compare
from sd_cql.reports.paper import Figures, published
from sd_cql.runs.finished import Run
from sd_cql.utils.errors import InputError

PERCENT = (0, 100)
_USUAL = ("toy", "marine-single")
# The task sets on which a method's settings were chosen. The others took another method's.
TUNED_ON = {
    **dict.fromkeys(("bc_t", "sd_cql", "odis", "stairs", "updet"), _USUAL),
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


def in_the_paper(run: Run, ablations: Iterable[str] = ()) -> dict[str, Figures]:
    """The paper's figures for the run's task set, by algorithm."""
    return {name: figures for name, _, figures in published(run, [(e, {}) for e in ablations])}


class Cells:
    def __init__(self, runs: Iterable[Run]) -> None:
        self._scores: dict[tuple[str, str], list[float]] = defaultdict(list)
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
                self._scores[run.algorithm, run.task_set] = list(map(overall, group.runs))

    def scores(self, method: str, task_set: str) -> list[float]:
        """One for each seed."""
        return self._scores[method, task_set]

    def mean(self, method: str, task_sets: Sequence[str]) -> Estimate | None:
        """None unless every one of the task sets has two seeds."""
        strata = [self.scores(method, each) for each in task_sets]
        return mean_over_sets(strata, PERCENT) if min(map(len, strata)) > 1 else None
