"""Many experiments as the rows of one table, best first, with only the settings that differ."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sd_cql.runs.metrics import Metric

Item = TypeVar("Item")

_MOST_SETTINGS = 5  # that get a column each


def best_first(items: Sequence[Item], score: Callable[[Item], float], metric: Metric) -> list[Item]:
    is_cost = metric.direction < 0 or metric.key.endswith("loss")
    return sorted(items, key=score, reverse=not is_cost)


def setting_columns(headings: Sequence[Sequence[str]]) -> tuple[list[str], list[list[str]]]:
    """From each experiment's algorithm and variant, the names of columns and each row's cells."""
    settings = [dict(part.split("=", 1) for part in each[1:] if "=" in part) for each in headings]
    keys = sorted({key for each in settings for key in each})
    if len(keys) > _MOST_SETTINGS:
        return ["method", "settings"], [[each[0], ", ".join(each[1:])] for each in headings]
    return ["method", *keys], [
        [
            ", ".join([each[0], *(part for part in each[1:] if "=" not in part)]),
            *(own.get(key, "") for key in keys),
        ]
        for each, own in zip(headings, settings, strict=True)
    ]
