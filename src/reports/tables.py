"""Laying the figures out as the paper's tables, in plain words that each format then escapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from sd_cql.envs.lookup import all_suites
from sd_cql.reports.estimates import MEANS, RESAMPLES, Estimate
from sd_cql.reports.groups import Comparison, data_mark, samples_subset, split
from sd_cql.reports.paper import published_results
from sd_cql.reports.results import Column, Report, Results, column_order
from sd_cql.utils.text import counted

_FEW_SEEDS = 5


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

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return tuple(each.comparison for each in self.results)


def lay_out(report: Report, *, task_intervals: bool) -> list[Table]:
    """For each engine, a table of overall means if it has several task sets, then one for each."""
    tables = []
    for alike in split(report.results, lambda each: each.comparison.engine):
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
        sentences.append(f"Intervals are percentile bootstraps over seeds ({RESAMPLES:,} draws).")
    if any(1 < column.seeds < _FEW_SEEDS for column in columns):
        sentences.append(f"With fewer than {_FEW_SEEDS} seeds they are too narrow.")
    if any(column.group is None for column in columns):
        sentences.append(published_results()["credit"])
    return " ".join(sentences)


def _by_task(results: Results, task_intervals: bool) -> Table:
    comparison, columns = results.comparison, results.columns
    roles = comparison.example.roles
    tasks, means = [], []
    for task in sorted(roles, key=lambda task: roles[task] != "source"):
        label = f"{task} (source)" if roles[task] == "source" else task
        tasks += _rows(label, columns, [c.tasks.get(task) for c in columns], task_intervals)
    for name in MEANS:
        if name == "overall" or name in roles.values():
            means += _rows(f"{name} mean", columns, [c.means.get(name) for c in columns], True)
    facts = [
        Row("seeds", [f"{column.seeds:,}" for column in columns]),
        Row("steps", [f"{c.group.runs[0].step:,}" if c.group else "" for c in columns]),
    ]
    timeouts = [column.timeout_means.get("overall") for column in columns]
    if any(each is not None for each in timeouts):
        facts.insert(0, Row("timed out", ["" if e is None else f"{e:.1f}" for e in timeouts]))
    return Table(
        f"{comparison.name}: win rates (%) in {comparison.engine}",
        "task",
        [column.heading for column in columns],
        [tasks, means, facts],
        _captions(comparison),
        [results],
    )


def _overview(alike: Sequence[Results]) -> Table:
    every = {column.heading: column for each in alike for column in each.columns}
    columns = sorted(every.values(), key=column_order)
    rows = []
    for results in alike:
        own = {column.heading: column.means["overall"] for column in results.columns}
        rows += _rows(results.comparison.name, columns, [own.get(c.heading) for c in columns], True)
    return Table(
        f"Overall mean win rates (%) in {alike[0].comparison.engine}",
        "task set",
        [column.heading for column in columns],
        [rows],
        [],
        alike,
    )


def _rows(
    label: str, columns: Sequence[Column], estimates: Sequence[Estimate | None], intervals: bool
) -> list[Row]:
    """The row of these estimates, and that of their intervals. The paper's are never "best"."""
    ours = {
        place: round(each.mean, 9)
        for place, each in enumerate(estimates)
        if each and columns[place].group
    }
    best = frozenset(place for place, mean in ours.items() if mean == max(ours.values()))
    cells = [_cell(e, 1 if c.group else 2) for c, e in zip(columns, estimates, strict=True)]
    rows = [Row(label, cells, best if len(best) < len(ours) else frozenset())]
    bounds = ["[{:.1f}, {:.1f}]".format(*e.interval) if e and e.interval else "" for e in estimates]
    if intervals and any(bounds):
        rows.append(Row("95% interval", bounds, minor=True))
    return rows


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
        captions.append(f"{name} on {sources}.{subset}")
    counts = [group.runs[0].settings.get("test_nepisode") for group in comparison.groups]
    own = {suite.engine_name: suite.test_caption for suite in all_suites()}
    if caption := own.get(comparison.example.engine):
        captions.append(caption)
    elif isinstance(counts[0], int) and all(count == counts[0] for count in counts):
        captions.append(f"Tested on {counted(counts[0], 'episode')} per task and seed.")
    return captions
