"""The tables that compare the methods at `budget=cpu`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from benchmarks.blocks import markdown
from benchmarks.study import plans, references
from benchmarks.study.cells import Cells, cells_of, is_tuned, mean_and_range, overall, with_interval
from sd_cql.envs.lookup import engine_label
from sd_cql.utils.errors import InputError

Groups = Mapping[str, Sequence[str]]  # the task sets that each row averages


def blocks() -> dict[str, str]:
    main = plans.sweep("model").task_sets
    return {
        "engine": f"Every score in these tables is from {engine()}.",
        "main": _table(plans.MAIN, _each(main) | means()),
        "leads": _leads(),
        "rerun": _rerun(),
        "published": _table(["published"], _each(plans.sweep("published").task_sets)),
        "published-leads": _leads_over("published"),
        "best": _table(["best_episodes"], _each(plans.sweep("best_episodes").task_sets)),
        "best-leads": _leads_over("best_episodes", plans.MAIN),
        "races": _table(plans.RACES, _each(plans.sweep("model_smacv2").task_sets), ()),
        "toy": _table(["model_toy"], _each([plans.RECORDED])),
        "headline": _headline(),
    }


def engine() -> str:
    """Where the methods were tested."""
    runs = plans.finished(*plans.COMPARED, *plans.MODEL)
    if {run.simulator_version for run in runs} != {references.simulator_version()}:
        raise InputError(
            f"the rows and {references.FILE} are from several versions of the simulator; "
            "measure the older ones again"
        )
    return engine_label(runs[0].engine, runs[0].simulator_version)


def anyone_tuned(task_set: str) -> bool:
    return any(is_tuned(method, task_set) for method in plans.algorithms(*plans.MAIN))


def means() -> Groups:
    every = plans.sweep("model").task_sets
    untuned = [name for name in every if not anyone_tuned(name)]
    return {f"the {len(untuned)} sets without †": untuned, f"all {len(every)} sets": every}


def _each(task_sets: Sequence[str]) -> Groups:
    return {f"`{name}`": [name] for name in task_sets}


def _table(sweeps: Sequence[str], groups: Groups, kinds: Sequence[str] = references.KINDS) -> str:
    cells = cells_of(*sweeps)
    columns = [(name, method) for name in sweeps for method in plans.algorithms(name)]
    rows = [
        [
            label,
            *(f"{fmean(references.overall(each, kind) for each in sets):.1f}" for kind in kinds),
            *(_cell(cells, name, method, sets) for name, method in columns),
        ]
        for label, sets in groups.items()
    ]
    seeds = ["Seeds", *[""] * len(kinds), *(str(len(plans.sweep(e).seeds)) for e, _ in columns)]
    headings = ["Task set", *map(str.title, kinds), *(f"`{each}`" for _, each in columns)]
    return markdown(headings, [*rows, seeds])


def _cell(cells: Cells, sweep: str, method: str, task_sets: Sequence[str]) -> str:
    runs = cells.runs(method, task_sets)
    mark = " †" * (len(task_sets) == 1 and is_tuned(method, task_sets[0]))
    timed = [e for e in runs if e.cpu_seconds and e.seed not in plans.UNTIMED.get(sweep, ())]
    if not timed:
        return mean_and_range(runs) + mark
    by_set = (fmean(e.cpu_seconds for e in timed if e.task_set == each) for each in task_sets)
    newer = " ‡" * plans.on_newer_processor(method, task_sets[0])
    return f"{mean_and_range(runs)}{mark}<br>{fmean(by_set):,.0f} s{newer}"


def _leads() -> str:
    cells = cells_of(*plans.MAIN)
    methods = plans.algorithms(*plans.MAIN)
    rows = [
        [
            f"`{ours}` over `{theirs}`",
            *(with_interval(cells.lead(ours, theirs, sets)) for sets in means().values()),
        ]
        for ours, theirs in pairwise(methods)
    ]
    return markdown(["Lead in points", *means()], rows)


def _leads_over(sweep: str, leaders: Sequence[str] = ("model",)) -> str:
    """The leads of the `leaders` sweeps' methods over those of `sweep`, on its task sets."""
    cells, task_sets = cells_of(*leaders, sweep), plans.sweep(sweep).task_sets
    methods = plans.algorithms(*leaders)
    rows = [
        [f"`{theirs}`", *(with_interval(cells.lead(ours, theirs, task_sets)) for ours in methods)]
        for theirs in plans.algorithms(sweep)
    ]
    return markdown(["Lead in points over", *(f"`{each}`" for each in methods)], rows)


def _rerun() -> str:
    (method,), task_sets = plans.sweep("rerun").algorithms, plans.sweep("rerun").task_sets
    first, again = (cells_of(e).runs(method, task_sets) for e in ("model", "rerun"))
    gap = abs(fmean(map(overall, again)) - fmean(map(overall, first)))
    return (
        f"On {len(again)} new seeds, `{method}` wins {mean_and_range(again)} on "
        f"`{task_sets[0]}`, which is\n{gap:.1f} points from its cell above."
    )


def _headline() -> str:
    labels = {
        "model": f"The paper's {len(plans.sweep('model').task_sets)} SMAC task sets",
        "model_smacv2": "SMACv2's three races",
        "model_toy": "`toy`, which has real StarCraft II logs",
    }
    methods, rows = plans.algorithms("model"), []
    for name, label in labels.items():
        cells, sweep = cells_of(name), plans.sweep(name)
        scores = (mean_and_range(cells.runs(method, sweep.task_sets)) for method in methods)
        rows.append([label, *scores, str(len(sweep.seeds))])
    return markdown(["Task sets", *(f"`{each}`" for each in methods), "Seeds"], rows)
