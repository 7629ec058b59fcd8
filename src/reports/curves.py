"""Learning curves: the mean over seeds, in a band of one standard deviation or an interval."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.typing import LineStyleType
from numpy.typing import NDArray

from sd_cql.reports.estimates import estimate
from sd_cql.reports.groups import Comparison, Group, algorithms
from sd_cql.reports.overall import Overall
from sd_cql.reports.ranking import best_first
from sd_cql.reports.rendering import caveat_of, csv_text
from sd_cql.runs.closing import footnotes
from sd_cql.runs.metrics import Metric
from sd_cql.utils.plots import COLOURS
from sd_cql.utils.text import counted

_DASHES: tuple[LineStyleType, ...] = ("-", "--", ":", "-.")
_TITLE_WIDTH = 30  # characters
_MOST_LINES = 16
_FEW_POINTS = 12  # up to here, each test gets a dot

LineStyles = Mapping[str, tuple[str, LineStyleType]]  # by a group's label: colour and dashes
LINE_STYLES = [(colour, dashes) for dashes in _DASHES for colour in COLOURS[::2] + COLOURS[1::2]]


class Curve(NamedTuple):
    steps: list[int]
    scores: NDArray[np.float64]  # [seed, step]


class Panel(NamedTuple):
    title: str
    groups: Sequence[Group]
    tasks: Sequence[str]  # to average over


def curve(group: Group, tasks: Sequence[str]) -> Curve | None:
    """The mean score of `tasks`, where every seed with a curve was tested.

    Online seeds are tested at slightly different steps. So each test of the seed with the fewest
    takes the nearest test of every other, within half of the interval between that one's tests. The
    point stands at their mean step. No score is interpolated.
    """
    if not (curves := [run.curve for run in group.runs if run.curve]):
        return None
    fewest = min(curves, key=len)
    wanted, nearest, is_near = np.array(sorted(fewest)), [], np.ones(len(fewest), bool)
    for each in curves:
        own = np.array(sorted(each))
        interval = np.median(np.diff(own)) if len(own) > 1 else abs(own[0])
        nearest.append(own[np.searchsorted((own[1:] + own[:-1]) / 2, wanted)])
        is_near &= (nearest[-1] == wanted) | (abs(nearest[-1] - wanted) < interval / 2)
    steps = np.array(nearest)[:, is_near]  # [seed, test]
    if not steps.size:
        return None
    scores = [
        [[each[step][task] for task in tasks] for step in own]
        for each, own in zip(curves, steps.tolist(), strict=True)
    ]
    return Curve(steps.mean(axis=0).round().astype(int).tolist(), np.mean(scores, axis=-1))


def choose_styles(comparisons: Sequence[Comparison]) -> LineStyles:
    """One look per label for a whole report. A shipped algorithm always has the same colour."""
    groups = [group for each in comparisons for group in each.groups if has_curve(group)]
    styles: dict[str, tuple[str, LineStyleType]] = {}
    for algorithm, style in algorithms().items():
        if first := next((group for group in groups if group.algorithm == algorithm), None):
            styles[first.label] = style["colour"], style.get("dashes", _DASHES[0])
    free = [pen for pen in LINE_STYLES if pen not in styles.values()]
    others = dict.fromkeys(group.label for group in groups if group.label not in styles)
    return styles | {label: free[place % len(free)] for place, label in enumerate(others)}


def curves_figure(comparisons: Sequence[Comparison], styles: LineStyles) -> Figure | None:
    """For one comparison, a panel per task (the paper's Figure 5); for more, one each (Figure 4).

    None if no run has a curve.
    """
    drawn = [each for each in comparisons if any(map(has_curve, each.groups))]
    if not drawn:
        return None
    is_cut = any(len(each.groups) > _MOST_LINES for each in drawn)
    cut = f" (the best {_MOST_LINES} experiments)" if is_cut else ""
    drawn = [Comparison(each.name, _best(each)) for each in drawn]
    places = list(dict.fromkeys(each.place for each in drawn))
    metrics = {each.metric for each in drawn}
    if len(comparisons) == 1:
        groups, roles = drawn[0].groups, drawn[0].example.roles
        panels = [Panel("overall mean", groups, list(roles))] if len(roles) > 1 else []
        for task in sorted(roles, key=lambda task: roles[task] != "source"):
            panels.append(Panel(f"{task} ({roles[task]})", groups, [task]))
        return panels_figure(f"{drawn[0].name}, {places[0]}{cut}", panels, styles)
    panels = [
        Panel(
            each.name + ("\n" + each.place if len(places) > 1 else ""),
            each.groups,
            list(each.example.roles),
        )
        for each in drawn
    ]
    what = f"mean {drawn[0].metric.title}" if len(metrics) == 1 else "means"
    place = f", {places[0]}" if len(places) == 1 else ""
    return panels_figure(f"Overall {what}{place}{cut}", panels, styles)


def _best(comparison: Comparison) -> list[Group]:
    """As many of its groups as a panel can show, in their order."""
    drawn = list(filter(has_curve, comparison.groups))
    best = best_first(drawn, lambda group: group.score, comparison.metric)[:_MOST_LINES]
    return [group for group in drawn if group in best]


def has_curve(group: Group) -> bool:
    return any(run.curve for run in group.runs)


def panels_figure(
    title: str,
    panels: Sequence[Panel],
    styles: LineStyles,
    *,
    n_columns: int = 0,
    intervals: bool = False,
) -> Figure:
    n_rows = math.ceil(len(panels) / (n_columns or (5 if len(panels) > 12 else 4)))
    n_columns = n_columns or math.ceil(len(panels) / n_rows)
    labels = {group.label for panel in panels for group in panel.groups}
    width = max(2.6 * n_columns, 6)
    per_line = max(1, int(width / (1.5 + 0.075 * max(map(len, labels)))))
    height = 2.3 * n_rows + 0.6 + 0.2 * math.ceil(len(labels) / per_line)
    marks, notes = _footnotes([group for panel in panels for group in panel.groups], width)
    figure = Figure((width, height + 0.2 * len(notes)), layout="constrained")
    figure.suptitle("\n".join([title, *notes]), fontsize=11)
    seeds: dict[str, set[int]] = {}
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(n_rows, n_columns, place + 1)
        metric = panel.groups[0].runs[0].metric
        own = panel.groups[0].runs[0].caveats
        mark = "".join(dict.fromkeys(marks.get(own.get(task, ""), "") for task in panel.tasks))
        axes.set(title=_wrapped(panel.title + mark), axisbelow=True)
        if metric.is_rate:
            axes.set_ylim(-3, 103)
        axes.grid(color="#e6e6e6")
        for group in panel.groups:
            if found := curve(group, panel.tasks):
                _draw(axes, found, *styles[group.label], _band(found, metric, intervals))
                seeds.setdefault(group.label, set()).add(len(found.scores))
        axes.set_xlim(left=min(0, axes.dataLim.x0))  # earlier stages end at step 0
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if place % n_columns == 0 or metric != panels[place - 1].groups[0].runs[0].metric:
            axes.set_ylabel(metric.label + metric.unit)
        if place + n_columns >= len(panels):
            axes.set_xlabel("training step")
    figure.legend(
        [Line2D([], [], color=styles[label][0], linestyle=styles[label][1]) for label in seeds],
        [f"{label} ({_seeds(counts)})" for label, counts in seeds.items()],
        loc="outside lower center",
        ncols=per_line,
        title=f"mean {'and 95% interval' if intervals else '± one standard deviation'} over seeds",
    )
    return figure


def summary_figure(overall: Sequence[Overall], comparisons: Sequence[Comparison]) -> Figure:
    """Each method's mean and interquartile mean over task sets, with their intervals."""
    first, (_, notes) = comparisons[0], _footnotes([e for c in comparisons for e in c.groups], 7.5)
    figure = Figure((7.5, 1.3 + 0.3 * len(overall) + 0.2 * len(notes)), layout="constrained")
    title = f"{counted(len(comparisons), 'task set')}, {first.place}"
    figure.suptitle("\n".join([title, *notes]), fontsize=11)
    columns = {"mean": [e.mean for e in overall]}
    columns["interquartile mean"] = [each.interquartile_mean for each in overall]
    for axes, (title, estimates) in zip(
        figure.subplots(1, 2, sharey=True), columns.items(), strict=True
    ):
        for row, each in enumerate(estimates):
            colour = LINE_STYLES[row % len(LINE_STYLES)][0]
            axes.plot(each.interval or [each.mean] * 2, [row] * 2, color=colour, linewidth=4)
            axes.plot(each.mean, row, "|", color="black", markersize=12)
        axes.set_yticks(range(len(overall)), [", ".join(e.column.heading) for e in overall])
        axes.set(title=title, xlabel=f"{first.metric.label}{first.metric.unit}, with 95% interval")
        axes.set(ylim=(len(overall) - 0.5, -0.5), axisbelow=True)
        axes.grid(axis="x", color="#e6e6e6")
    return figure


def points_csv(comparisons: Sequence[Comparison]) -> str:
    """Every point that a curve may show: each task's, and those of the means over tasks."""
    columns = "task_set place metric method task step seeds mean deviation"
    lines: list[Sequence[object]] = [[*columns.split(), "interval_low", "interval_high", "caveat"]]
    for each in comparisons:
        roles, caveats = each.example.roles, each.caveats
        panels = {task: [task] for task in roles} | {"overall mean": list(roles)}
        panels |= {
            f"{role} mean": [t for t in roles if roles[t] == role] for role in roles.values()
        }
        for group, (name, tasks) in itertools.product(each.groups, panels.items()):
            if found := curve(group, tasks):
                start = each.name, each.place, each.metric.key, group.label, name
                caveat = caveat_of(tasks, caveats, [group])
                for step, point in zip(
                    found.steps, estimate(found.scores, each.metric.bounds), strict=True
                ):
                    figures = point.mean, point.deviation, *(point.interval or (None, None))
                    lines.append((*start, step, len(found.scores), *figures, caveat))
    return csv_text(lines)


def _footnotes(groups: Sequence[Group], inches: float) -> tuple[dict[str, str], list[str]]:
    """The mark of each caveat, and the lines that explain them in a picture this wide."""
    runs = [run for group in groups for run in group.runs]
    caveats = {
        (task, run.simulator_version): text for run in runs for task, text in run.caveats.items()
    }
    several = len({version for _, version in caveats}) > 1
    named = {task + f" (version {v})" * several: text for (task, v), text in caveats.items()}
    marks, notes = footnotes(named)
    notes += dict.fromkeys(each for group in groups for each in group.failed_checks)
    lines = [line for note in notes for line in textwrap.wrap(note, int(11 * inches))]
    return {named[name]: mark for name, mark in marks.items()}, lines


def _band(found: Curve, metric: Metric, intervals: bool) -> NDArray[np.float64] | None:
    """[low and high, step]"""
    if len(found.scores) == 1:
        return None
    if intervals:
        return np.array([each.interval for each in estimate(found.scores, metric.bounds)]).T
    mean, deviation = found.scores.mean(axis=0), found.scores.std(axis=0, ddof=1)
    return np.array([mean - deviation, mean + deviation]).clip(*metric.bounds)


def _draw(
    axes: Axes, found: Curve, colour: str, dashes: LineStyleType, band: NDArray[np.float64] | None
) -> None:
    mean, marker = found.scores.mean(axis=0), "o" if len(found.steps) <= _FEW_POINTS else ""
    axes.plot(found.steps, mean, color=colour, linestyle=dashes, marker=marker, markersize=3)
    if band is not None:
        axes.fill_between(found.steps, band[0], band[1], color=colour, alpha=0.15, linewidth=0)


def _wrapped(title: str) -> str:
    return "\n".join(textwrap.fill(line, _TITLE_WIDTH) for line in title.split("\n"))


def _seeds(counts: set[int]) -> str:
    return ("" if len(counts) == 1 else f"{min(counts)} to ") + counted(max(counts), "seed")
