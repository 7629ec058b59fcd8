"""Laying the figures out as the paper's tables, in plain words that each format then escapes."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sd_cql.envs.lookup import all_suites
from sd_cql.reports.estimates import MEANS, Estimate, probability_of_improvement
from sd_cql.reports.groups import Comparison, split, variant_order
from sd_cql.reports.overall import Overall, across_sets, summaries
from sd_cql.reports.paper import published_results
from sd_cql.reports.ranking import best_first, setting_columns, too_many
from sd_cql.reports.results import Column, Report, Results, column_order
from sd_cql.reports.traits import data_mark
from sd_cql.runs.closing import footnotes
from sd_cql.runs.metrics import Metric
from sd_cql.utils.text import counted

LAYOUTS = ("auto", "columns", "ranked")
_RANKED = (
    "The best of many experiments is partly lucky, so confirm it on new seeds. "
    "The CSV and --layout columns give each task."
)


@dataclass(frozen=True)
class Row:
    label: str
    cells: Sequence[str]
    best: frozenset[int] = frozenset()  # the cells to set in bold
    minor: bool = False  # says more about the row above


@dataclass(frozen=True)
class Table:
    title: str
    corner: str
    headings: Sequence[tuple[str, ...]]  # lines
    blocks: Sequence[Sequence[Row]]  # a rule stands between them
    captions: Sequence[str]
    results: Sequence[Results]  # what it shows
    overall: Sequence[Overall] = ()  # the summaries that it shows
    n_text: int = 0  # of the headings: how many stand over words, as against numbers

    @property
    def alignment(self) -> list[str]:
        return ["left"] * (1 + self.n_text) + ["right"] * (len(self.headings) - self.n_text)

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return tuple(each.comparison for each in self.results)


def lay_out(report: Report, *, task_intervals: bool, layout: str = "auto") -> list[Table]:
    """For each engine, a table of overall means if it has several task sets, then one for each.

    Experiments stand in columns, or in ranked rows if `layout` says so or too many are there.
    """

    def is_ranked(alike: Sequence[Results]) -> bool:
        groups = (group for each in alike for group in each.comparison.groups)
        return too_many(groups) if layout == "auto" else layout == "ranked"

    tables = []
    for alike in split(report.results, lambda e: (e.comparison.place, e.comparison.metric)):
        if len(alike) > 1:
            methods = across_sets(alike)
            overview = _ranked_overview(methods) if is_ranked(methods) else _overview(methods)
            tables += [overview] if overview.blocks else []
        tables += [_ranked(e) if is_ranked([e]) else _by_task(e, task_intervals) for e in alike]
    return tables


def method(tables: Sequence[Table]) -> str:
    """How to read these tables."""
    columns = [column for table in tables for each in table.results for column in each.columns]
    sentences = [
        "Cells give the final policy's mean ± standard deviation over seeds.",
        "Tasks have equal weight.",
    ]
    if any(column.group and column.seeds > 1 for column in columns):
        sentences.append("Intervals are Student's t, over seeds.")
        sentences.append("Bold marks a mean whose interval is clear of all others in its row.")
    if any(column.group is None for column in columns):
        sentences.append(published_results()["credit"])
    return " ".join(sentences)


def _by_task(results: Results, task_intervals: bool) -> Table:
    comparison, columns = results.comparison, results.columns
    roles, metric = comparison.example.roles, comparison.metric
    tasks, means, (marks, notes) = [], [], footnotes(comparison.caveats)
    for task in sorted(roles, key=lambda task: roles[task] != "source"):
        label = task + marks.get(task, "") + " (source)" * (roles[task] == "source")
        tasks += _rows(label, columns, [c.tasks.get(task) for c in columns], metric, task_intervals)
    for name in MEANS:
        if name == "overall" or name in roles.values():
            means += _rows(f"{name} mean", columns, [c.means.get(name) for c in columns], metric)
    facts = [
        Row("seeds", [f"{column.seeds:,}" for column in columns]),
        Row("steps", [_steps(column) for column in columns]),
    ]
    timeouts = [column.timeout_means.get("overall") for column in columns]
    if any(each is not None for each in timeouts):
        facts.insert(0, Row("timed out", ["" if e is None else f"{e:.1f}" for e in timeouts]))
    return Table(
        _title(comparison),
        "task",
        [column.heading for column in columns],
        [tasks, means, facts],
        [*_captions(comparison), *notes],
        [results],
    )


def _ranked(results: Results) -> Table:
    comparison, metric = results.comparison, results.comparison.metric
    columns = best_first(results.columns, lambda column: column.means["overall"].mean, metric)
    roles, (marks, notes) = comparison.example.roles, footnotes(comparison.caveats)
    parts = [name for name in MEANS[:2] if len({*roles.values()}) > 1]
    figures = [
        [
            *_mean_cells(column.means["overall"], metric),
            *(_cell(column.means.get(name), metric.places) for name in parts),
            *(f"{column.seeds:,}", _steps(column)),
        ]
        for column in columns
    ]
    names = [f"overall mean{_marks(roles, marks)}", "95% interval"]
    for name in parts:
        names.append(f"{name} mean{_marks((t for t in roles if roles[t] == name), marks)}")
    headings = [(name,) for name in (*names, "seeds", "steps")]
    captions = [*_captions(comparison), *notes, _RANKED]
    table = Table(_title(comparison), "rank", headings, [], captions, [results])
    return _ranks(table, columns, figures, len(columns))


def _overview(alike: Sequence[Results]) -> Table:
    columns, metric = _methods(alike), alike[0].comparison.metric
    (names, notes), overall, rows = _marked_sets(alike), summaries(alike), []
    for name, results in zip(names, alike, strict=True):
        own = {column.heading: column.means["overall"] for column in results.columns}
        rows += _rows(name, columns, [own.get(column.heading) for column in columns], metric)
    caption = "The rows under the task sets are for methods that ran on all of them."
    return Table(
        _overview_title(alike),
        "task set",
        [column.heading for column in columns],
        [rows, *filter(None, _summary_blocks(columns, overall, metric))],
        [caption] * bool(overall) + notes,
        alike,
        overall,
    )


def _ranked_overview(alike: Sequence[Results]) -> Table:
    """Of the methods that ran on several task sets. Only those that ran on all have a rank."""
    metric, (names, notes) = alike[0].comparison.metric, _marked_sets(alike)
    overall = best_first(summaries(alike), lambda each: each.mean.mean, metric)
    means = {each.column.heading: each.mean for each in overall}
    columns = [each.column for each in overall]
    by_set = [{c.heading: c.means["overall"] for c in each.columns} for each in alike]
    columns += [
        column
        for column in _methods(alike)
        if sum(column.heading in each for each in by_set) > 1 and column.heading not in means
    ]
    figures = [
        [
            *_mean_cells(means.get(column.heading), metric),
            *(_cell(each.get(column.heading), metric.places) for each in by_set),
        ]
        for column in columns
    ]
    headings = [(name,) for name in ("mean of the sets", "95% interval", *names)]
    caption = "Methods that ran on one task set are left out, and those that ran on all are ranked."
    table = Table(_overview_title(alike), "rank", headings, [], [caption, *notes], alike, overall)
    return _ranks(table, columns, figures, len(overall))


def _ranks(
    table: Table, columns: Sequence[Column], figures: Sequence[Sequence[str]], n_ranked: int
) -> Table:
    """The table with a row for each of `columns`. It comes with the headings of the `figures`."""
    settings = setting_columns([column.heading for column in columns])
    kept = [place for place in range(len(table.headings)) if any(e[place] for e in figures)]
    ranks, rows, rest = itertools.count(1), [], []
    for number, (column, own) in enumerate(zip(columns, figures, strict=True)):
        label = str(next(ranks)) if column.group and number < n_ranked else ""
        rows.append(Row(label, [*settings.cells[number], *(own[place] for place in kept)]))
        if settings.rest[number]:
            rest.append(f"Row {number + 1} also has {settings.rest[number]}.")
    return replace(
        table,
        headings=[*((name,) for name in settings.names), *(table.headings[e] for e in kept)],
        blocks=[each for each in (rows[:n_ranked], rows[n_ranked:]) if each],
        captions=[*table.captions, *rest],
        n_text=len(settings.names),
    )


def _methods(alike: Sequence[Results]) -> list[Column]:
    every = {column.heading: column for each in alike for column in each.columns}
    return sorted(
        every.values(), key=lambda each: (column_order(each), variant_order(each.variant))
    )


def _marked_sets(alike: Sequence[Results]) -> tuple[list[str], list[str]]:
    """Each task set's name with the marks of its tasks, and notes on those and on failed checks."""
    comparisons = [each.comparison for each in alike]
    marks, notes = footnotes({task: text for c in comparisons for task, text in c.caveats.items()})
    notes += [f"On {c.name}, {e}" for c in comparisons for g in c.groups for e in g.failed_checks]
    return [each.name + _marks(each.caveats, marks) for each in comparisons], notes


def _marks(tasks: Iterable[str], marks: Mapping[str, str]) -> str:
    return "".join(dict.fromkeys(marks[task] for task in tasks if task in marks))


def _title(comparison: Comparison) -> str:
    metric = comparison.metric
    return f"{comparison.name}: {metric.title}{metric.unit} {comparison.place}"


def _overview_title(alike: Sequence[Results]) -> str:
    first = alike[0].comparison
    return f"Overall mean {first.metric.title}{first.metric.unit} {first.place}"


def _steps(column: Column) -> str:
    return " to ".join(f"{step:,}" for step in column.steps)


def _mean_cells(estimate: Estimate | None, metric: Metric) -> tuple[str, str]:
    return _cell(estimate, metric.places), _interval(estimate, metric.places)


def _interval(estimate: Estimate | None, places: int) -> str:
    if not (estimate and estimate.interval):
        return ""
    return f"[{estimate.interval[0]:.{places}f}, {estimate.interval[1]:.{places}f}]"


def _summary_blocks(
    columns: Sequence[Column], overall: Sequence[Overall], metric: Metric
) -> list[list[Row]]:
    if not overall:
        return []
    own = list(
        map({each.column.heading: each for each in overall}.get, (c.heading for c in columns))
    )
    means = _rows(
        "mean of the sets", columns, [each.mean if each else None for each in own], metric
    )
    middle = [each.interquartile_mean if each else None for each in own]
    chances = [
        Row(
            f"P(above {', '.join(other.column.heading)})",
            [
                f"{probability_of_improvement(each.strata, other.strata):.2f}"
                if each and each is not other
                else ""
                for each in own
            ],
        )
        for other in (overall if len(overall) > 1 else ())
    ]
    return [means + _rows("interquartile mean", columns, middle, metric), chances]


def _rows(
    label: str,
    columns: Sequence[Column],
    estimates: Sequence[Estimate | None],
    metric: Metric,
    intervals: bool = True,
) -> list[Row]:
    """The row of these estimates, and that of their intervals."""
    pairs, places = list(zip(columns, estimates, strict=True)), metric.places
    cells = [_cell(each, places if column.group else 2) for column, each in pairs]
    ours = {place: each for place, (column, each) in enumerate(pairs) if each and column.group}
    rows = [Row(label, cells, _clear_winner(ours, metric.direction))]
    bounds = [_interval(each, places) for each in estimates]
    if intervals and any(bounds):
        rows.append(Row("95% interval", bounds, minor=True))
    return rows


def _clear_winner(estimates: Mapping[int, Estimate], direction: int) -> frozenset[int]:
    """The place whose interval is better than all others, without overlap."""
    spans = {p: [direction * end for end in e.interval] for p, e in estimates.items() if e.interval}
    if len(spans) < max(len(estimates), 2):
        return frozenset()
    return frozenset(
        place
        for place, span in spans.items()
        if all(min(span) > max(spans[other]) for other in spans if other != place)
    )


def _cell(estimate: Estimate | None, places: int) -> str:
    if estimate is None:
        return ""
    spread = "" if estimate.deviation is None else f" ± {estimate.deviation:.{places}f}"
    return f"{estimate.mean:.{places}f}{spread}"


def _captions(comparison: Comparison) -> list[str]:
    by_data = {data_mark(group.runs[0]): group.runs[0] for group in comparison.groups}
    names, captions = sorted({run.task_set for run in comparison.runs}), []
    if len({os.path.normpath(name) for name in names}) > 1:
        captions.append(f"These task sets have the same tasks and qualities: {', '.join(names)}.")
    for mark, run in by_data.items():
        sources = "; ".join(
            f"{task} {each.quality}, {counted(each.episodes, f'{each.origin} episode')}"
            for task, each in run.data.items()
        )
        name = f"With data={mark}, trained" if len(by_data) > 1 else "Trained"
        is_subset = any(each.pool for each in run.data.values())
        subset = " Each seed drew its own episodes from one folder." if is_subset else ""
        captions += [f"{name} on {sources}.{subset}"] if sources else []
    captions += [each for group in comparison.groups for each in group.failed_checks]
    if not comparison.metric.key.startswith("test/"):
        return captions
    counts = [group.runs[0].settings.get("test_nepisode") for group in comparison.groups]
    own = {suite.engine_name: suite.test_caption for suite in all_suites()}
    if caption := own.get(comparison.example.engine):
        captions.append(caption)
    elif isinstance(counts[0], int) and all(count == counts[0] for count in counts):
        captions.append(f"Tested on {counted(counts[0], 'episode')} per task and seed.")
    return captions
