"""The SD-CQL paper's own figures, from paper.yaml."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from sd_cql.config.yaml_files import read_own
from sd_cql.reports.estimates import Estimate
from sd_cql.runs.finished import Run

Figures = dict[str, Estimate]  # by task, and "overall"


def published(
    run: Run, ours: Sequence[tuple[str, Mapping[str, Any]]]
) -> list[tuple[str, tuple[str, ...], Figures]]:
    """The algorithm, variant and figures of each column that the paper has for the run's tasks.

    Its ablations and changed weights are included only where `ours`, each an algorithm and its
    settings, have them too.
    """
    rows = published_results()["task_sets"].get(run.task_set)
    if rows is None or rows.keys() != {*run.roles, "overall"}:
        return []
    qualities = read_own(f"task_sets/{run.task_set}.yaml")["train_tasks_data_quality"]
    if qualities != {task: each.quality for task, each in run.data.items()}:
        return []

    columns: list[tuple[str, tuple[str, ...], Figures]] = []
    for place, algorithm in enumerate(published_results()["algorithms"]):
        figures = {name: Estimate(*row[place]) for name, row in rows.items() if place < len(row)}
        if figures and (
            algorithm in dict(ours) or algorithm not in published_results()["ablations"]
        ):
            columns.append((algorithm, (), figures))
    for entry in published_results()["sensitivity"].get(run.task_set, []):
        weights = {key: value for key, value in entry.items() if key != "overall"}
        method = published_results()["method"]
        if any(name == method and weights.items() <= each.items() for name, each in ours):
            variant = tuple(f"{key}={value}" for key, value in weights.items())
            columns.append((method, variant, {"overall": Estimate(*entry["overall"])}))
    return columns


@cache
def published_results() -> Any:
    return yaml.safe_load(files("sd_cql.reports").joinpath("paper.yaml").read_bytes())
