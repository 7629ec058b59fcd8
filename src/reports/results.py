"""The figures of a report: a column of estimates for each experiment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from sd_cql.envs.lookup import engine_label
from sd_cql.reports.estimates import Estimate, estimate, role_means
from sd_cql.reports.groups import Comparison, Group, algorithm_order, compare
from sd_cql.reports.measures import measured
from sd_cql.reports.paper import published, published_results
from sd_cql.reports.traits import trained
from sd_cql.runs.finished import Run
from sd_cql.runs.metrics import WIN_RATE, Metric


@dataclass(frozen=True, eq=False)
class Column:
    algorithm: str
    variant: tuple[str, ...]
    group: Group | None  # None for the paper's figures
    tasks: dict[str, Estimate]
    means: dict[str, Estimate]  # source, unseen, overall
    timeout_rates: dict[str, float] = field(default_factory=dict)  # by task, if all seeds have them
    rank: int = 0  # in an order that the user chose

    @property
    def timeout_means(self) -> dict[str, float]:
        """Source, unseen and overall."""
        if not (self.group and self.timeout_rates):
            return {}
        return role_means(self.timeout_rates, self.group.runs[0].roles)

    @property
    def heading(self) -> tuple[str, ...]:
        origin = () if self.group else ("paper", engine_label(published_results()["engine"], None))
        return self.algorithm, *self.variant, *origin

    @property
    def overall_by_seed(self) -> list[float]:
        runs = self.group.runs if self.group else ()
        return [role_means(run.scores, run.roles)["overall"] for run in runs]

    @property
    def steps(self) -> list[int]:
        """Of the first and the last seed to end. Online runs end at slightly different ones."""
        steps = [run.step for run in self.group.runs] if self.group else []
        return sorted({min(steps), max(steps)}) if steps else []

    @property
    def seeds(self) -> int:
        return len(self.group.runs) if self.group else 5


@dataclass(frozen=True, eq=False)
class Results:
    comparison: Comparison
    columns: Sequence[Column]


@dataclass(frozen=True, eq=False)
class Report:
    results: Sequence[Results]
    notes: Sequence[str]


def build_report(
    runs: Sequence[Run], notes: Sequence[str], *, paper: bool, metrics: Sequence[Metric] = ()
) -> Report:
    """`notes` are those from reading the runs. With `paper`, its columns stand beside ours."""
    runs, lacking = measured(runs, metrics)
    comparisons, repeats = compare(runs)
    results, notes = [], [*notes, *lacking, *repeats]
    for comparison in comparisons:
        columns = [_measured(group) for group in comparison.groups]
        if paper and comparison.metric == WIN_RATE:
            columns += _published(comparison)
            if columns[-1].group:
                notes.append(
                    f"The paper has no figures for the tasks and data of {comparison.name}"
                )
        results.append(Results(comparison, sorted(columns, key=column_order)))
    return Report(results, list(dict.fromkeys(notes)))


def column_order(column: Column) -> tuple[int, tuple[int, str], bool]:
    return column.rank, algorithm_order(column.algorithm), column.group is None


def _measured(group: Group) -> Column:
    roles = group.runs[0].roles
    means = [role_means(run.scores, roles) for run in group.runs]
    estimates = estimate(
        [
            [*(run.scores[task] for task in roles), *own.values()]
            for run, own in zip(group.runs, means, strict=True)
        ],
        group.runs[0].metric.bounds,
    )
    timed = roles if all(run.timeout_rates.keys() == roles.keys() for run in group.runs) else ()
    return Column(
        group.algorithm,
        group.variant,
        group,
        dict(zip(roles, estimates[: len(roles)], strict=True)),
        dict(zip(means[0], estimates[len(roles) :], strict=True)),
        {task: fmean(run.timeout_rates[task] for run in group.runs) for task in timed},
    )


def _published(comparison: Comparison) -> list[Column]:
    ours = [(each.algorithm, trained(each.runs[0]).settings) for each in comparison.groups]
    columns = []
    named = max(comparison.runs, key=lambda run: run.task_set in published_results()["task_sets"])
    for algorithm, variant, figures in published(named, ours):
        overall = figures.pop("overall")
        rates = {task: each.mean for task, each in figures.items()}
        means = {k: Estimate(v) for k, v in role_means(rates, comparison.example.roles).items()}
        columns.append(Column(algorithm, variant, None, figures, means | {"overall": overall}))
    return columns
