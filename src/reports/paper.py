"""The SD-CQL paper's own figures, which come from StarCraft II."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from sd_cql.config.yaml_files import read_shipped
from sd_cql.reports.estimates import Estimate
from sd_cql.reports.groups import Comparison, training_settings

CREDIT = (
    "The paper's columns are StarCraft II figures from Wang, Li, Zhong and Huang, Few is More "
    "(arXiv:2502.08985); their source and unseen means are computed from its rows."
)
_WEIGHTS = ("bc_weight", "cql_weight")

Figures = dict[str, Estimate]  # by task, and "overall"


def published(comparison: Comparison) -> list[tuple[str, tuple[str, ...], Figures]]:
    """The algorithm, variant and figures of each column that the paper has for these tasks.

    Its ablations and changed weights are included only where the comparison has them too.
    """
    run, paper = comparison.example, _paper()
    rows = paper["task_sets"].get(run.task_set)
    if rows is None or rows.keys() != {*run.roles, "overall"}:
        return []
    qualities = read_shipped("task_sets", f"{run.task_set}.yaml")["train_tasks_data_quality"]
    if qualities != {task: each.quality for task, each in run.data.items()}:
        return []

    ours = {group.algorithm for group in comparison.groups}
    columns: list[tuple[str, tuple[str, ...], Figures]] = []
    for place, algorithm in enumerate(paper["algorithms"]):
        figures = {name: Estimate(*row[place]) for name, row in rows.items() if place < len(row)}
        if figures and (algorithm in ours or not algorithm.startswith("sd_cql_")):
            columns.append((algorithm, (), figures))
    tried = [
        [training_settings(group.runs[0]).get(key) for key in _WEIGHTS]
        for group in comparison.groups
        if group.algorithm == "sd_cql"
    ]
    for entry in paper["sensitivity"].get(run.task_set, []):
        if [entry[key] for key in _WEIGHTS] in tried:
            variant = tuple(f"{key}={entry[key]}" for key in _WEIGHTS)
            columns.append(("sd_cql", variant, {"overall": Estimate(*entry["overall"])}))
    return columns


@cache
def _paper() -> Any:
    return yaml.safe_load(files("sd_cql.reports").joinpath("paper.yaml").read_bytes())
