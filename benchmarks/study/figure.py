"""The picture of the main comparison."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.study import references
from benchmarks.study.cells import Cells, by_seed
from sd_cql.reports.groups import algorithms

_MARKERS = "osD^"
_REFERENCES = {
    "heuristic": ("heuristic baseline", {"marker": "|", "markersize": 17, "color": "black"}),
    "data": ("the data, on the source tasks", {"marker": "x", "markersize": 5, "color": "#777777"}),
}


def draw(
    cells: Cells, methods: Sequence[str], groups: Mapping[str, Sequence[str]], engine: str
) -> Figure:
    """A row for each group of task sets."""
    figure = Figure((8, 1.4 + 0.4 * len(groups)), layout="constrained")
    axes = figure.add_subplot()
    looks = [
        {"color": algorithms()[method]["colour"], "marker": marker, "markersize": 4}
        for method, marker in zip(methods, _MARKERS, strict=True)
    ]
    for row, task_sets in enumerate(groups.values()):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", alpha=row % 2, linewidth=0, zorder=0)
        for kind, (_, look) in _REFERENCES.items():
            axes.plot(fmean(references.overall(each, kind) for each in task_sets), row, **look)
        for place, (method, look) in enumerate(zip(methods, looks, strict=True)):
            scores = by_seed(cells.runs(method, task_sets))
            height = row + 0.2 * (place - (len(methods) - 1) / 2)
            axes.plot([min(scores), max(scores)], [height] * 2, color=look["color"], linewidth=1.6)
            axes.plot(fmean(scores), height, **look)
    axes.axhline(
        sum(len(each) == 1 for each in groups.values()) - 0.5, color="black", linewidth=0.8
    )
    axes.set_yticks(range(len(groups)), [label.replace("`", "") for label in groups])
    axes.set(xlim=(-1, 101), ylim=(len(groups) - 0.5, -0.5), axisbelow=True)
    axes.set_xlabel("win rate over source and unseen tasks (%), from the worst seed to the best")
    axes.set_title(f"In {engine}. † marks a tuning set")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="#dddddd")
    handles = [Line2D([], [], label=m, **look) for m, look in zip(methods, looks, strict=True)]
    handles += [Line2D([], [], label=t, linestyle="", **look) for t, look in _REFERENCES.values()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure
