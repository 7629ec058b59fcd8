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
_MOST_NAMES = 12


def measured(runs: Sequence[Run], metrics: Sequence[Metric]) -> tuple[list[Run], list[str]]:
    """A copy of each run for each metric, or for its usual ones, and notes on what it lacks."""
    found, notes = [], []
    for alike in split(runs, lambda run: (run.engine, frozenset(run.roles))):
        for metric in metrics or _usual(alike):
            for run in alike:
                if each := _in_terms_of(run, metric):
                    found.append(each)
                elif metrics or metric != WIN_RATE:  # or else it stands among the returns
                    notes.append(plain(f"No {metric.label}, left out: {run.folder}"))
    lacking = set(metrics) - {run.metric for run in found}
    if lacking or not found:
        names = {name for run in runs for each in run.metrics.values() for name in each}
        known = sorted({_without_task(name) for name in names})
        choices = f"give --metric one of {', '.join(known[:_MOST_NAMES])}" if known else "omit it"
        if not lacking:
            raise InputError(f"no run has a win rate or a return; {choices}")
        key = min(each.key for each in lacking)
        raise InputError(f"no run has the metric {key}; {suggest(key, known, choices)}")
    return found, notes


def _usual(runs: Sequence[Run]) -> list[Metric]:
    """Win rates; returns if a run has no wins; held-out figures if nothing was played."""
    if not runs[0].roles:
        return HELD_OUT
    has_wins = [run.has_wins for run in runs]
    return [WIN_RATE] * any(has_wins) + [RETURN] * (not all(has_wins))


def _without_task(key: str) -> str:
    group, *_, name = key.split("/") if "/" in key else ("train", key)
    return f"{group}/{name}"


def _in_terms_of(run: Run, metric: Metric) -> Run | None:
    if metric == WIN_RATE:
        return run if run.roles and run.has_wins else None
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
    last = max(curve, default=0) if group == "train" else run.step  # logged at steps of its own
    final = final or curve.get(last, {})
    run = replace(run, metric=metric, roles=roles, scores=final, curve=curve, timeout_rates={})
    run = run if group == "test" else replace(run, caveats={})
    return run if final else None
