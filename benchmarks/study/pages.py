"""The manual's tables of results."""

import re
from dataclasses import replace
from pathlib import Path

from benchmarks.blocks import ROOT, filled
from benchmarks.study import (
    comparison,
    model_tables,
    paper_command,
    plans,
    references,
    reproduction,
    rooms,
)
from benchmarks.study.cells import cells_of
from benchmarks.study.figure import draw
from sd_cql.reports.estimates import role_means
from sd_cql.reports.rendering import as_markdown
from sd_cql.reports.results import build_report
from sd_cql.reports.tables import Table, lay_out
from sd_cql.utils.files import atomic
from sd_cql.utils.plots import encoded, plain_style

_NAMES = "results", "reproduction", "world-model", "four-rooms"
PAGES = [*(ROOT / f"docs/{name}.md" for name in _NAMES), ROOT / "README.md"]
_IMAGES = ROOT / "docs/images"
_BY_TASK = """\
# Results by task

These are the runs of [the results](results.md), task by task, beside the SD-CQL paper's figures.
Ours come from short runs in the built-in simulator, so compare the order of the methods and not
their scores. That page explains
[the data and the heuristic](results.md#the-data-and-the-heuristic).

"""


def write() -> None:
    main = plans.sweep("model").task_sets
    groups = {f"{name}{' †' * comparison.anyone_tuned(name)}": [name] for name in main}
    with plain_style():
        cells, methods = cells_of(*plans.MAIN), plans.algorithms(*plans.MAIN)
        figures = {
            "results": draw(cells, methods, groups | comparison.means(), comparison.engine()),
            "paper-command": paper_command.curve(),
        }
        files = {_IMAGES / f"{name}.png": encoded(each, "png") for name, each in figures.items()}
    for path, content in (files | {path: text.encode() for path, text in texts().items()}).items():
        with atomic(path) as draft:
            draft.write_bytes(content)


def texts() -> dict[Path, str]:
    """Each page, with its tables made anew."""
    blocks = comparison.blocks() | model_tables.blocks() | reproduction.blocks() | rooms.blocks()
    return {path: filled(path, blocks) for path in PAGES}


def by_task() -> str:
    """The page of results by task, which is made when the site is built."""
    runs = plans.finished(*plans.MAIN, "published", "best_episodes", "model_toy")
    report = build_report(runs, [], paper=True)
    tables = lay_out(report, task_intervals=False, layout="columns")
    tables = [_with_references(each) for each in tables if len(each.results) == 1]
    return _BY_TASK + as_markdown(report, tables)


def _with_references(table: Table) -> Table:
    run, columns = table.comparisons[0].example, []
    for kind in references.KINDS:
        rates = references.by_task(run.task_set, kind)
        means = {f"{name} mean": mean for name, mean in role_means(rates, run.roles).items()}
        columns.append({label: f"{rate:.1f}" for label, rate in (rates | means).items()})
    blocks = [
        [
            replace(
                row,
                cells=[
                    *(e.get(_name(row.label), "") for e in columns),
                    *row.cells,
                ],
                best=frozenset(place + len(columns) for place in row.best),
            )
            for row in block
        ]
        for block in table.blocks
    ]
    return replace(
        table, headings=[*((kind,) for kind in references.KINDS), *table.headings], blocks=blocks
    )


def _name(label: str) -> str:
    """The task or the mean that a row is of, without its marks."""
    return re.match(r"\w+( mean)?", label)[0]
