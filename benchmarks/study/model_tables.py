"""The tables that compare `world_model` with `relational`."""

from collections.abc import Sequence
from statistics import fmean

from benchmarks.blocks import markdown
from benchmarks.study import plans
from benchmarks.study.cells import is_tuned, overall
from sd_cql.runs.finished import Run
from sd_cql.utils.errors import InputError

METHODS = "world_model", "relational"
_HEADINGS = *(f"`{each}`" for each in METHODS), "Seeds"
_WIDE_HEADINGS = "CPU seconds", "Return of the logs", "Our return"
_TIMED = 64, 65  # the seeds that ran on one kind of machine
_CURVE = {"model_50": "50", "model_200": "200", "model": "2,000"}
_BY_TASK = {  # each column's sweep and method
    "`relational`": ("model", "relational"),
    "`world_model`": ("model", "world_model"),
    "Three models": ("model_ensemble", "world_model"),
    "Ceiling": ("model_ceiling", "mappo"),
}


def blocks() -> dict[str, str]:
    if len({run.simulator_version for run in plans.finished(*plans.MODEL)}) > 1:
        raise InputError("the rows are from several versions of the simulator; keep one")
    main, races = (plans.sweep(name).task_sets for name in ("model", "model_smacv2"))
    untuned = [each for each in main if not is_tuned(METHODS[0], each)]
    by_set = [
        *_each_set("model"),
        _wide_row(f"the {len(untuned)} sets without †", "model", untuned),
        _wide_row(f"all {len(main)} sets", "model", main),
        *_each_set("model_smacv2"),
        *_each_set("model_toy"),
    ]
    curve_set = plans.sweep("model_50").task_sets
    sizes = [_row(label, name, curve_set) for name, label in _CURVE.items()]
    headline = [
        _row(f"The paper's {len(main)} SMAC task sets", "model", main),
        _row("SMACv2's three races", "model_smacv2", races),
        _row("`toy`, which has real StarCraft II logs", "model_toy", [plans.RECORDED]),
    ]
    return {
        "model": markdown(["Task set", *_HEADINGS, *_WIDE_HEADINGS], by_set),
        "rerun": _rerun(),
        "model sizes": markdown(["Episodes of each task", *_HEADINGS], sizes),
        "model tasks": _by_task(*plans.sweep("model_ceiling").task_sets),
        "model headline": markdown(["Task sets", *_HEADINGS], headline),
    }


def _each_set(sweep: str) -> list[list[str]]:
    return [
        _wide_row(f"`{each}`{' †' * is_tuned(METHODS[0], each)}", sweep, [each])
        for each in plans.sweep(sweep).task_sets
    ]


def _runs(sweep: str, method: str, task_sets: Sequence[str]) -> list[Run]:
    return [e for e in plans.finished(sweep) if e.algorithm == method and e.task_set in task_sets]


def _row(label: str, sweep: str, task_sets: Sequence[str]) -> list[str]:
    scores = (_mean_and_range(_runs(sweep, method, task_sets)) for method in METHODS)
    return [label, *scores, str(len(plans.sweep(sweep).seeds))]


def _wide_row(label: str, sweep: str, task_sets: Sequence[str]) -> list[str]:
    runs = [_runs(sweep, method, task_sets) for method in METHODS]
    returns = map(fmean, zip(*map(_source_returns, runs[0]), strict=True))
    seconds = ([e.cpu_seconds for e in own if e.seed in _TIMED] for own in runs)
    return [
        *_row(label, sweep, task_sets),
        " / ".join(f"{fmean(each):.0f}" for each in seconds if each),
        *(f"{each:.1f}" for each in returns),
    ]


def _rerun() -> str:
    (method,), task_sets = plans.sweep("rerun").algorithms, plans.sweep("rerun").task_sets
    first, again = (_runs(sweep, method, task_sets) for sweep in ("model", "rerun"))
    gap = abs(fmean(map(overall, again)) - fmean(map(overall, first)))
    return (
        f"On {len(again)} new seeds, `{method}` wins {_mean_and_range(again)} on "
        f"`{task_sets[0]}`, which is\n{gap:.1f} points from its cell above."
    )


def _by_task(task_set: str) -> str:
    columns = [_runs(sweep, method, [task_set]) for sweep, method in _BY_TASK.values()]
    rows = [
        [
            task + " (source)" * (role == "source"),
            *(f"{fmean(run.scores[task] for run in runs):.1f}" for runs in columns),
        ]
        for task, role in columns[0][0].roles.items()
    ]
    rows += [["overall", *map(_mean_and_range, columns)], ["Seeds", *map(str, map(len, columns))]]
    return markdown(["Task", *_BY_TASK], rows)


def _mean_and_range(runs: Sequence[Run]) -> str:
    """The overall win rate, and those of the worst and the best seed."""
    seeds = {run.seed for run in runs}
    means = [fmean(overall(run) for run in runs if run.seed == seed) for seed in seeds]
    return f"{fmean(means):.1f}" + f" ({min(means):.0f} to {max(means):.0f})" * (len(means) > 1)


def _source_returns(run: Run) -> tuple[float, float]:
    """Of the logs, and of the policy on the same tasks."""
    return (
        fmean(each["return_mean"] for each in run.summary["data"].values()),
        fmean(run.summary["tasks"][task]["return_mean"] for task in run.data),
    )
