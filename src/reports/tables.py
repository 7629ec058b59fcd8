"""Laying the figures out as the paper's tables, in plain words that each format then escapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sd_cql.envs.lookup import all_suites
from sd_cql.reports.estimates import MEANS, Estimate, probability_of_improvement
from sd_cql.reports.groups import Comparison, data_mark, samples_subset, split
from sd_cql.reports.overall import Overall, summaries
from sd_cql.reports.paper import published_results
from sd_cql.reports.results import Column, Report, Results, column_order
from sd_cql.runs.metrics import Metric
from sd_cql.utils.text import counted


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

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return tuple(each.comparison for each in self.results)


def lay_out(report: Report, *, task_intervals: bool) -> list[Table]:
    """For each engine, a table of overall means if it has several task sets, then one for each."""
    tables = []
    for alike in split(report.results, lambda e: (e.comparison.place, e.comparison.metric)):
        if len(alike) > 1:
            tables.append(_overview(alike))
        tables += [_by_task(each, task_intervals) for each in alike]
    return tables


def method(tables: Sequence[Table]) -> str:
    """How to read these tables."""
    columns = [column for table in tables for each in table.results for column in each.columns]
    sentences = [
        "Cells give the final policy's mean ± sample deviation over seeds; tasks have equal weight."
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
    tasks, means = [], []
    for task in sorted(roles, key=lambda task: roles[task] != "source"):
        label = f"{task} (source)" if roles[task] == "source" else task
        tasks += _rows(label, columns, [c.tasks.get(task) for c in columns], metric, task_intervals)
    for name in MEANS:
        if name == "overall" or name in roles.values():
            means += _rows(f"{name} mean", columns, [c.means.get(name) for c in columns], metric)
    facts = [
        Row("seeds", [f"{column.seeds:,}" for column in columns]),
        Row("steps", [f"{c.group.runs[0].step:,}" if c.group else "" for c in columns]),
    ]
    timeouts = [column.timeout_means.get("overall") for column in columns]
    if any(each is not None for each in timeouts):
        facts.insert(0, Row("timed out", ["" if e is None else f"{e:.1f}" for e in timeouts]))
    return Table(
        f"{comparison.name}: {metric.title}{metric.unit} {comparison.place}",
        "task",
        [column.heading for column in columns],
        [tasks, means, facts],
        _captions(comparison),
        [results],
    )


def _overview(alike: Sequence[Results]) -> Table:
    every = {column.heading: column for each in alike for column in each.columns}
    columns, metric = sorted(every.values(), key=column_order), alike[0].comparison.metric
    rows = []
    for results in alike:
        own = {column.heading: column.means["overall"] for column in results.columns}
        estimates = [own.get(column.heading) for column in columns]
        rows += _rows(results.comparison.name, columns, estimates, metric)
    overall = summaries(alike)
    return Table(
        f"Overall mean {metric.title}{metric.unit} {alike[0].comparison.place}",
        "task set",
        [column.heading for column in columns],
        [rows, *filter(None, _summary_blocks(columns, overall, metric))],
        ["The rows under the task sets are for methods that ran on all of them."] * bool(overall),
        alike,
        overall,
    )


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
    form = f"[{{:.{places}f}}, {{:.{places}f}}]"
    bounds = [form.format(*each.interval) if each and each.interval else "" for each in estimates]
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
    captions = []
    for mark, run in by_data.items():
        sources = "; ".join(
            f"{task} {each.quality}, {counted(each.episodes, f'{each.origin} episode')}"
            for task, each in run.data.items()
        )
        name = f"With data={mark}, trained" if len(by_data) > 1 else "Trained"
        subset = " Each seed drew its own episodes from one folder." if samples_subset(run) else ""
        captions += [f"{name} on {sources}.{subset}"] if sources else []
    if not comparison.metric.key.startswith("test/"):
        return captions
    counts = [group.runs[0].settings.get("test_nepisode") for group in comparison.groups]
    own = {suite.engine_name: suite.test_caption for suite in all_suites()}
    if caption := own.get(comparison.example.engine):
        captions.append(caption)
    elif isinstance(counts[0], int) and all(count == counts[0] for count in counts):
        captions.append(f"Tested on {counted(counts[0], 'episode')} per task and seed.")
    return captions
