"""Each method over task sets: which columns are one method, and its summary (Agarwal et al., 2021).

A method is an algorithm with its settings, so other settings make another method. The exception is
a setting that a shipped task set prescribes for an algorithm, and the heading names those.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sd_cql.config.yaml_files import read_own, shipped
from sd_cql.reports.estimates import Estimate, Strata, interquartile_mean, mean_over_sets
from sd_cql.reports.groups import Comparison, Group, shared_keys, split, telling_keys
from sd_cql.reports.results import Column, Results
from sd_cql.reports.traits import EARLIER, of_tasks, shown
from sd_cql.runs.identity import testing_keys


class Overall(NamedTuple):
    column: Column
    strata: Strata
    mean: Estimate
    interquartile_mean: Estimate


def across_sets(alike: Sequence[Results]) -> list[Results]:
    """The same results, under headings that are equal only for equal settings."""
    every = [group for each in alike for group in each.comparison.groups]
    common = shared_keys([group.traits for group in every])
    keys, by_set = {}, {}
    for related in split(every, lambda group: group.algorithm):
        own = telling_keys([group.traits for group in related]) | common
        own -= of_tasks(own) - testing_keys()
        prescribed = {key for key in own if _follows_task_sets(related, key)}
        keys[related[0].algorithm] = own - prescribed
        by_set[related[0].algorithm] = [f"{key} by task set" for key in sorted(prescribed)]

    def relabelled(column: Column) -> Column:
        if not (group := column.group):
            return column
        parts = {*group.variant, *shown(group.traits, keys[group.algorithm])}
        variant = (*sorted(parts), *by_set[group.algorithm])
        return replace(column, variant=variant, group=replace(group, variant=variant))

    results = []
    for each in alike:
        columns = list(map(relabelled, each.columns))
        groups = [column.group for column in columns if column.group]
        results.append(Results(Comparison(each.comparison.name, groups), columns))
    return results


def summaries(alike: Sequence[Results]) -> list[Overall]:
    """Of the measured methods that ran on every one of these task sets."""
    bounds, found = alike[0].comparison.metric.bounds, []
    by_heading = [{c.heading: c for c in each.columns if c.group} for each in alike]
    for heading, column in by_heading[0].items():
        if all(heading in each for each in by_heading):
            strata = [each[heading].overall_by_seed for each in by_heading]
            figures = mean_over_sets(strata, bounds), interquartile_mean(strata, bounds)
            found.append(Overall(column, strata, *figures))
    return found


def _follows_task_sets(groups: Sequence[Group], key: str) -> bool:
    """Whether the groups have their task sets' values of a setting, and elsewhere all one value."""
    setting, elsewhere, n_prescribed = key.removeprefix(EARLIER), set(), 0
    for group in groups:
        run = group.runs[0]
        entries = _algorithms_section(run.task_set)
        # A variant's name starts with that of the algorithm whose entry it takes.
        own = [
            e[setting] for k, e in entries.items() if run.algorithm.startswith(k) and setting in e
        ]
        if not own:
            elsewhere.add(group.traits.get(key))
        elif group.traits.get(key) in {str(each).removesuffix(".0") for each in own}:
            n_prescribed += 1
        else:
            return False
    return n_prescribed > 0 and len(elsewhere) <= 1 and setting != "t_max"


@cache
def _algorithms_section(task_set: str) -> dict[str, dict[str, Any]]:
    if task_set not in shipped("task_sets"):
        return {}
    return dict(read_own(f"task_sets/{task_set}.yaml").get("algorithms") or {})
