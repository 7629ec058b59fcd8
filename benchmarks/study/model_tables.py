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
_CURVE = {"model_50": "50", "model_200": "200", "model": "2,000"}
_BY_TASK = {  # each column's sweep and method
    "`relational`": ("model", "relational"),
    "`world_model`": ("model", "world_model"),
    "Three models": ("model_ensemble", "world_model"),
    "Ceiling": ("model_ceiling", "mappo"),
}


def blocks() -> dict[str, str]:
    runs = [run for name in plans.MODEL for run in plans.saved(name).values()]
    if len({run.simulator_version for run in runs}) > 1:
        raise InputError("the rows are from several versions of the simulator; keep one")
    main, races = (plans.sweep(name).task_sets for name in ("model", "model_smacv2"))
    untuned = [each for each in main if not is_tuned(METHODS[0], each)]
    by_set = [
        *_each_set("model"),
        _row(f"the {len(untuned)} sets without †", "model", untuned, returns=True),
        _row(f"all {len(main)} sets", "model", main, returns=True),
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
        "model": markdown(["Task set", *_HEADINGS, "Return of the logs", "Our return"], by_set),
        "model sizes": markdown(["Episodes of each task", *_HEADINGS], sizes),
        "model tasks": _by_task(*plans.sweep("model_ceiling").task_sets),
        "model headline": markdown(["Task sets", *_HEADINGS], headline),
    }


def _each_set(sweep: str) -> list[list[str]]:
    return [
        _row(f"`{each}`{' †' * is_tuned(METHODS[0], each)}", sweep, [each], returns=True)
        for each in plans.sweep(sweep).task_sets
    ]


def _row(label: str, sweep: str, task_sets: Sequence[str], returns: bool = False) -> list[str]:
    """Means over the seeds that both methods have on all of these sets."""
    rows = plans.saved(sweep)
    seeds = [
        seed
        for seed in plans.sweep(sweep).seeds
        if all((method, each, seed) in rows for method in METHODS for each in task_sets)
    ]
    if not seeds:
        raise InputError(f"{label} lacks runs; python -m benchmarks.study run {sweep}")
    runs = [[rows[method, e, seed] for e in task_sets for seed in seeds] for method in METHODS]
    cells = [label, *map(_mean_and_range, runs), str(len(seeds))]
    means = map(fmean, zip(*map(_source_returns, runs[0]), strict=True))
    return cells + [f"{each:.1f}" for each in means] * returns


def _by_task(task_set: str) -> str:
    columns = [
        [run for key, run in plans.saved(sweep).items() if key[:2] == (method, task_set)]
        for sweep, method in _BY_TASK.values()
    ]
    for (sweep, _), runs in zip(_BY_TASK.values(), columns, strict=True):
        if not runs:
            raise InputError(f"{task_set} lacks runs; python -m benchmarks.study run {sweep}")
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
