"""Curves that differ in one thing only, with 95% intervals: Figures 2 to 5 of the WSAC-N thesis."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from sd_cql.datasets.qualities import QUALITIES
from sd_cql.reports.curves import LINE_STYLES, Panel, has_curve, panels_figure
from sd_cql.reports.groups import Comparison, Group, algorithm_order, split
from sd_cql.reports.traits import data_mark, differing, shown, trained
from sd_cql.utils.errors import InputError, suggest
from sd_cql.utils.text import counted

_MOST_TASKS = 4  # with more, a row shows the means of source and unseen tasks
_MOST_ROWS = 24
_TRAITS = ("algorithm", "quality", "size")


class _Line(NamedTuple):
    comparison: Comparison
    group: Group
    names: dict[str, str]  # its algorithm, quality and size, and any setting that is contrasted


def contrast_figure(comparisons: Sequence[Comparison], by: str) -> Figure | None:
    """A line for each algorithm, quality, size or value of a setting; a row for each of the rest.

    None if no two experiments with curves differ in `by` alone.
    """
    drawn = [(each, group) for each in comparisons for group in each.groups if has_curve(group)]
    known = {*_TRAITS, *(key for _, group in drawn for key in trained(group.runs[0]).settings)}
    known |= {key for _, group in drawn for key in group.traits}
    if by not in known and by.partition(".")[0] not in known:
        raise InputError(f"unknown --by {by!r}; {suggest(by, known, 'name a setting of the runs')}")
    lines = []
    for (comparison, group), recipe in zip(drawn, _recipes([g for _, g in drawn], by), strict=True):
        data = group.runs[0].data.values()
        quality = " and ".join(dict.fromkeys(each.quality for each in data)) or "no"
        size = counted(sum(each.episodes for each in data), "episode")
        names = {"algorithm": recipe, "quality": f"{quality} data", "size": size}
        value = group.traits.get(by)
        if by in names or value is not None:
            lines.append(_Line(comparison, group, {by: f"{by}={value}"} | names))
    lines.sort(key=_order)
    rows = [
        row
        for row in split(lines, lambda line: (_benchmark(line), _fixed(line, by)))
        if len({line.names[by] for line in row}) > 1
    ]
    if not rows:
        return None
    engines = list(dict.fromkeys(row[0].comparison.place for row in rows))
    grid = [_panels(row, by, name_engine=len(engines) > 1) for row in rows[:_MOST_ROWS]]
    panels = [panel for row in grid for panel in row]
    labels = dict.fromkeys(group.label for panel in panels for group in panel.groups)
    title = f"{rows[0][0].comparison.metric.title.capitalize()} by {by}"
    title += f", {engines[0]}" if len(engines) == 1 else ""
    title += f" (the first {_MOST_ROWS} of {len(rows)} rows)" if len(rows) > _MOST_ROWS else ""
    styles = {label: LINE_STYLES[place % len(LINE_STYLES)] for place, label in enumerate(labels)}
    return panels_figure(title, panels, styles, n_columns=max(map(len, grid)), intervals=True)


def _recipes(groups: Sequence[Group], but: str) -> list[str]:
    """A label that tells each group from the others, but for its data, its size and one setting."""
    labels: dict[Group, str] = {}
    for related in split(groups, lambda group: group.algorithm):
        keys = differing([group.traits for group in related]) - {"data", "offline_data_size", but}
        labels |= {each: ", ".join((each.algorithm, *shown(each.traits, keys))) for each in related}
    return [labels[group] for group in groups]


def _order(line: _Line) -> tuple[object, ...]:
    data = line.group.runs[0].data.values()
    qualities = [(*QUALITIES, each.quality).index(each.quality) for each in data]
    size = sum(each.episodes for each in data)
    return algorithm_order(line.group.algorithm), line.names["algorithm"], qualities, size


def _benchmark(line: _Line) -> tuple[object, ...]:
    run = line.comparison.example
    return line.comparison.place, run.metric, frozenset(run.data), frozenset(run.roles.items())


def _fixed(line: _Line, by: str) -> str:
    return ", ".join(name for key, name in line.names.items() if key != by)


def _panels(row: Sequence[_Line], by: str, name_engine: bool) -> list[Panel]:
    groups = []
    for alike in split(row, lambda line: line.names[by]):
        for line in alike:  # several if the content of their data differs
            mark = (f"data={data_mark(line.group.runs[0])}",) if len(alike) > 1 else ()
            groups.append(Group(line.names[by], mark, line.group.runs))
    roles = row[0].comparison.example.roles
    tasks = {task: [task] for task in roles}
    if len(roles) > _MOST_TASKS:
        tasks = {f"{roles[each[0]]} mean": each for each in split(roles, roles.get)}
    setting = _fixed(row[0], by) + (f", {row[0].comparison.place}" if name_engine else "")
    return [Panel(f"{setting}\n{name}", groups, members) for name, members in tasks.items()]
