"""The manual's tables of results."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.blocks import ROOT, filled, markdown
from benchmarks.study import (
    claims,
    model_tables,
    paper_command,
    plans,
    references,
    reproduction,
    rooms,
)
from benchmarks.study.cells import Cells, is_tuned
from benchmarks.study.figure import draw
from sd_cql.envs.lookup import engine_label
from sd_cql.reports.estimates import Estimate, role_means
from sd_cql.reports.rendering import as_markdown
from sd_cql.reports.results import build_report
from sd_cql.reports.tables import Table, lay_out
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.plots import encoded, plain_style

_NAMES = "results", "reproduction", "world-model", "four-rooms"
PAGES = [*(ROOT / f"docs/{name}.md" for name in _NAMES), ROOT / "README.md"]
_IMAGES = ROOT / "docs/images"
_KINDS = ("data", "heuristic")
_BY_TASK = """\
# Results by task

These are the runs of [the results](results.md), task by task, beside the SD-CQL paper's figures.
Ours come from short runs in the built-in simulator, so compare the order of the methods and not
their scores. That page explains
[the data and the heuristic](results.md#the-data-and-the-heuristic).

"""

Groups = Mapping[str, Sequence[str]]  # the task sets that each row averages


def write() -> None:
    main = plans.sweep("main")
    groups = {f"{name}{' †' * _anyone_tuned(name)}": [name] for name in main.task_sets}
    with plain_style():
        cells, methods = Cells(plans.finished(*plans.MAIN)), plans.algorithms(*plans.MAIN)
        figures = {
            "results": draw(cells, methods, groups | _means(), _engine()),
            "paper-command": paper_command.curve(),
        }
        files = {_IMAGES / f"{name}.png": encoded(each, "png") for name, each in figures.items()}
    for path, content in (files | {path: text.encode() for path, text in texts().items()}).items():
        with atomic(path) as draft:
            draft.write_bytes(content)


def texts() -> dict[Path, str]:
    """Each page, with its tables made anew."""
    blocks = _blocks() | model_tables.blocks() | reproduction.blocks() | rooms.blocks()
    return {path: filled(path, blocks) for path in PAGES}


def _blocks() -> dict[str, str]:
    main = plans.sweep("main")
    methods = plans.algorithms(*plans.MAIN)
    cells = Cells(plans.finished(*plans.MAIN, *plans.OTHERS))
    return {
        "engine": f"Every score in these tables is from {_engine()}.",
        "main": _by_set(cells, methods, _rows(main.task_sets) | _means()),
        "others": _by_method(cells, plans.OTHERS),
        "toy": _by_method(Cells(plans.finished(*plans.TOYS)), plans.TOYS),
        "claims": markdown(claims.HEADINGS, claims.rows(), 3),
    }


def _anyone_tuned(task_set: str) -> bool:
    return any(is_tuned(method, task_set) for method in plans.algorithms(*plans.MAIN))


def _rows(task_sets: Iterable[str]) -> Groups:
    return {f"`{name}`": [name] for name in task_sets}


def _means() -> Groups:
    every = plans.sweep("main").task_sets
    untuned = [name for name in every if not _anyone_tuned(name)]
    return {f"the {len(untuned)} sets without †": untuned, f"all {len(every)} sets": every}


def _engine() -> str:
    """Where the methods without a model were tested."""
    runs = plans.finished(*plans.MODEL_FREE)
    if {run.simulator_version for run in runs} != {references.simulator_version()}:
        raise InputError(
            f"the rows and {references.FILE} are from several versions of the simulator; "
            "measure the older ones again"
        )
    return engine_label(runs[0].engine, runs[0].simulator_version)


def _by_set(cells: Cells, methods: Sequence[str], groups: Groups) -> str:
    rows = [
        [
            label,
            *(f"{fmean(references.overall(e, kind) for e in sets):.1f}" for kind in _KINDS),
            *(_cell(cells, method, sets) for method in methods),
        ]
        for label, sets in groups.items()
    ]
    return markdown(["Task set", "Data", "Heuristic", *(f"`{each}`" for each in methods)], rows)


def _by_method(cells: Cells, sweeps: Sequence[str]) -> str:
    sets = plans.sweep(sweeps[0]).task_sets
    rows = [[k.title(), *(f"{references.overall(e, k):.1f}" for e in sets)] for k in _KINDS]
    for method in plans.algorithms(*sweeps):
        rows.append([f"`{method}`", *(_cell(cells, method, [each]) for each in sets)])
    return markdown(["", *(f"`{each}`" for each in sets)], rows)


def _cell(cells: Cells, method: str, task_sets: Sequence[str]) -> str:
    if not (found := cells.mean(method, task_sets)):
        return ""
    return _shown(found) + " †" * (len(task_sets) == 1 and is_tuned(method, task_sets[0]))


def _shown(found: Estimate) -> str:
    return "{:.1f} ({:.0f} to {:.0f})".format(found.mean, *found.interval)


def by_task() -> str:
    """The page of results by task, which is made when the site is built."""
    runs = plans.finished(*plans.MAIN, *plans.OTHERS, *plans.TOYS)
    report = build_report(runs, [], paper=True)
    tables = lay_out(report, task_intervals=False, layout="columns")
    tables = [_with_references(each) for each in tables if len(each.results) == 1]
    return _BY_TASK + as_markdown(report, tables)


def _with_references(table: Table) -> Table:
    run, columns = table.comparisons[0].example, []
    for kind in _KINDS:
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
    return replace(table, headings=[*((kind,) for kind in _KINDS), *table.headings], blocks=blocks)


def _name(label: str) -> str:
    """The task or the mean that a row is of, without its marks."""
    return re.match(r"\w+( mean)?", label)[0]
