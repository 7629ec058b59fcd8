"""The tables of the world model's page."""

from collections.abc import Sequence
from statistics import fmean

from benchmarks.blocks import markdown
from benchmarks.study import plans
from benchmarks.study.cells import cells_of, mean_and_range
from sd_cql.runs.finished import Run

METHODS = "world_model", "relational"
_CURVE = {"model_50": "50", "model_200": "200", "model": "2,000"}
_BY_TASK = {  # each column's sweep and method
    "`relational`": ("model", "relational"),
    "`world_model`": ("model", "world_model"),
    "Three models": ("model_ensemble", "world_model"),
    "Ceiling": ("model_ceiling", "mappo"),
}


def blocks() -> dict[str, str]:
    return {
        "model returns": _returns(),
        "model tasks": _by_task(*plans.sweep("model_ceiling").task_sets),
        "model sizes": _by_size(plans.sweep("model_50").task_sets),
    }


def _returns() -> str:
    rows = []
    for sweep in ("model", "model_smacv2", "model_toy"):
        for task_set in plans.sweep(sweep).task_sets:
            runs = cells_of(sweep).runs(METHODS[0], [task_set])
            returns = zip(*map(_source_returns, runs), strict=True)
            rows.append([f"`{task_set}`", *(f"{fmean(each):.1f}" for each in returns)])
    return markdown(["Task set", "The logged team", f"`{METHODS[0]}`"], rows)


def _by_size(task_sets: Sequence[str]) -> str:
    rows = [
        [
            label,
            *(mean_and_range(cells_of(sweep).runs(method, task_sets)) for method in METHODS),
            str(len(plans.sweep(sweep).seeds)),
        ]
        for sweep, label in _CURVE.items()
    ]
    return markdown(["Episodes of each task", *(f"`{e}`" for e in METHODS), "Seeds"], rows)


def _by_task(task_set: str) -> str:
    columns = [cells_of(sweep).runs(method, [task_set]) for sweep, method in _BY_TASK.values()]
    rows = [
        [
            task + " (source)" * (role == "source"),
            *(f"{fmean(run.scores[task] for run in runs):.1f}" for runs in columns),
        ]
        for task, role in columns[0][0].roles.items()
    ]
    rows += [["overall", *map(mean_and_range, columns)], ["Seeds", *map(str, map(len, columns))]]
    return markdown(["Task", *_BY_TASK], rows)


def _source_returns(run: Run) -> tuple[float, float]:
    """Of the logs, and of the policy on the same tasks."""
    return (
        fmean(each["return_mean"] for each in run.summary["data"].values()),
        fmean(run.summary["tasks"][task]["return_mean"] for task in run.data),
    )
