"""Giving each run the figures of the metrics that a report shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sd_cql.reports.groups import split
from sd_cql.runs.finished import Run
from sd_cql.runs.metrics import HELD_OUT, RETURN, WIN_RATE, Metric
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import plain

_EVERY_TASK = "all tasks"


def measured(runs: Sequence[Run], metrics: Sequence[Metric]) -> tuple[list[Run], list[str]]:
    """A copy of each run for each metric, or for its usual ones, and notes on what it lacks."""
    found, notes = [], []
    for alike in split(runs, lambda run: (run.task_set, run.engine)):
        has_wins = any(run.summary.get("has_wins", True) for run in alike)
        usual = [WIN_RATE if has_wins else RETURN] if alike[0].roles else HELD_OUT
        for metric in metrics or usual:
            for run in alike:
                if each := _in_terms_of(run, metric, has_wins):
                    found.append(each)
                else:
                    notes.append(plain(f"No {metric.label}, left out: {run.folder}"))
    for metric in set(metrics) - {run.metric for run in found}:
        names = {name for run in runs for each in run.metrics.values() for name in each}
        known = {"return", "length", *(name for name in names if name.count("/") == 1)}
        raise InputError(f"no run has the metric {metric.key}; {suggest(metric.key, known)}")
    return found, notes


def _in_terms_of(run: Run, metric: Metric, has_wins: bool) -> Run | None:
    if metric == WIN_RATE:
        return run if run.roles and has_wins else None
    group, _, name = metric.key.partition("/")
    roles = {"test": run.roles, "validation": dict.fromkeys(run.data, "source")}.get(group)
    keys = {task: f"{group}/{task}/{name}" for task in roles or ()}
    if not roles or "/" in name:
        roles, keys = {_EVERY_TASK: "source"}, {_EVERY_TASK: metric.key}

    def scores(logged: Mapping[str, Any]) -> dict[str, float]:
        values: dict[str, Any] = {task: logged.get(key) for task, key in keys.items()}
        is_whole = all(isinstance(v, int | float) and math.isfinite(v) for v in values.values())
        return {t: v * (100.0 if metric.is_rate else 1.0) for t, v in values.items() if is_whole}

    curve = {step: each for step, logged in run.metrics.items() if (each := scores(logged))}
    tasks = run.summary["tasks"].items()
    final = scores({f"test/{plain(task)}/{name}": each.get(name) for task, each in tasks})
    final = final or curve.get(run.step, {})
    run = replace(run, metric=metric, roles=roles, scores=final, curve=curve, timeout_rates={})
    return run if final else None
