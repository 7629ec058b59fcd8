"""Many experiments as the rows of one table, best first, with only the settings that differ."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

from sd_cql.reports.groups import Group
from sd_cql.runs.metrics import Metric

Item = TypeVar("Item")

_MOST_COLUMNS = 8
_WIDEST = 160  # characters of headings


class SettingColumns(NamedTuple):
    names: list[str]
    cells: list[list[str]]  # [row, column]
    rest: list[str]  # for each row, the settings that did not fit


def best_first(items: Sequence[Item], score: Callable[[Item], float], metric: Metric) -> list[Item]:
    is_cost = metric.direction < 0 or metric.key.endswith("loss")
    return sorted(items, key=score, reverse=not is_cost)


def too_many(groups: Iterable[Group]) -> bool:
    """Whether these experiments would not fit side by side."""
    widths = {each.label: max(map(len, (each.algorithm, *each.variant))) for each in groups}
    return len(widths) > _MOST_COLUMNS or (len(widths) > 2 and sum(widths.values()) > _WIDEST)


def setting_columns(headings: Sequence[Sequence[str]]) -> SettingColumns:
    """Of each experiment's algorithm and variant."""
    settings = [dict(part.split("=", 1) for part in each[1:] if "=" in part) for each in headings]
    widths: dict[str, int] = {}
    for key, value in (pair for each in settings for pair in each.items()):
        widths[key] = max(widths.get(key, len(key)), len(value))
    narrow_first = sorted(widths, key=lambda key: (widths[key], key))
    totals = zip(narrow_first, accumulate(widths[key] for key in narrow_first), strict=True)
    keys = sorted(key for key, total in totals if total <= _WIDEST // 2)
    methods = [", ".join([e[0], *(part for part in e[1:] if "=" not in part)]) for e in headings]
    return SettingColumns(
        ["method", *keys],
        [
            [m, *(own.get(key, "") for key in keys)]
            for m, own in zip(methods, settings, strict=True)
        ],
        [", ".join(f"{key}={own[key]}" for key in own if key not in keys) for own in settings],
    )
