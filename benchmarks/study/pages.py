"""The manual's tables of results. Each stands between <!-- NAME --> and <!-- end -->."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.study import claims, plans, references, search
from benchmarks.study.cells import SEARCHED_ON, Cells, is_tuned
from benchmarks.study.figure import draw
from sd_cql.reports.estimates import Estimate, role_means
from sd_cql.reports.rendering import as_markdown
from sd_cql.reports.results import build_report
from sd_cql.reports.tables import Table, lay_out
from sd_cql.utils.files import atomic
from sd_cql.utils.plots import encoded, plain_style

ROOT = plans.FOLDER.parents[1]
PAGES = ROOT / "README.md", ROOT / "docs/results.md", ROOT / "docs/results-by-task.md"
PICTURE = ROOT / "docs/images/results.png"
_BLOCK = re.compile(r"^<!-- ([a-z -]+) -->\n.*?^<!-- end -->$", re.M | re.S)
_KINDS = ("data", "floor")

Groups = Mapping[str, Sequence[str]]  # the task sets that each row averages


def write() -> None:
    main = plans.sweep("main")
    groups = {f"{name}{' †' * _anyone_tuned(name)}": [name] for name in main.task_sets}
    with plain_style():
        figure = draw(
            Cells(plans.finished(*plans.MAIN)), plans.algorithms(*plans.MAIN), groups | _means()
        )
        files = {PICTURE: encoded(figure, "png")}
    for path, content in (files | {path: text.encode() for path, text in texts().items()}).items():
        with atomic(path) as draft:
            draft.write_bytes(content)


def texts() -> dict[Path, str]:
    """Each page, with its tables made anew."""
    blocks = _blocks()
    return {
        path: _BLOCK.sub(
            lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->",
            path.read_text(encoding="utf-8"),
        )
        for path in PAGES
    }


def _blocks() -> dict[str, str]:
    main, others = plans.sweep("main"), plans.sweep("others")
    methods = plans.algorithms(*plans.MAIN)
    cells = Cells(plans.finished(*plans.MAIN, "others"))
    return {
        "progress": _progress(),
        "headline": _by_set(cells, methods, _rows(others.task_sets) | _means()),
        "main": _by_set(cells, methods, _rows(main.task_sets) | _means()),
        "rerun": _rerun(cells),
        "others": _by_method(cells, ["others"]),
        "toy": _by_method(Cells(plans.finished(*plans.TOYS)), plans.TOYS[::-1]),
        "claims": _markdown(claims.HEADINGS, claims.rows(plans.finished(*plans.CLAIMS)), 3),
        "search": _search(),
        "by task": _by_task(),
    }


def _anyone_tuned(task_set: str) -> bool:
    return any(is_tuned(method, task_set) for method in plans.algorithms(*plans.MAIN))


def _rows(task_sets: Iterable[str]) -> Groups:
    return {f"`{name}`": [name] for name in task_sets}


def _means() -> Groups:
    every = plans.sweep("main").task_sets
    untuned = [name for name in every if not _anyone_tuned(name)]
    return {f"the {len(untuned)} sets without †": untuned, f"all {len(every)} sets": every}


def _progress() -> str:
    names = {"the main comparison": plans.MAIN, "the other methods": ["others"]}
    counts, n_missing = [], 0
    for title, sweeps in (names | {"the search": plans.SEARCHES}).items():
        done, missing = (sum(len(plans.progress(e)[side]) for e in sweeps) for side in (0, 1))
        share = f"{done} of {done + missing}" if missing else f"all {done}"
        counts.append(f"{share} runs of {title}")
        n_missing += missing
    if not n_missing:
        return "Every planned run has finished."
    return (
        f"**The study is incomplete.** It has {'; '.join(counts)}.\n"
        "A cell with fewer seeds than planned says so, and is blank until it has two."
    )


def _by_set(cells: Cells, methods: Sequence[str], groups: Groups) -> str:
    rows = [
        [
            label,
            *(f"{fmean(references.overall(e, kind) for e in sets):.1f}" for kind in _KINDS),
            *(_cell(cells, method, sets) for method in methods),
        ]
        for label, sets in groups.items()
    ]
    return _markdown(["Task set", "Data", "Floor", *(f"`{each}`" for each in methods)], rows)


def _by_method(cells: Cells, sweeps: Sequence[str]) -> str:
    sets = plans.sweep(sweeps[0]).task_sets
    rows = [[k.title(), *(f"{references.overall(e, k):.1f}" for e in sets)] for k in _KINDS]
    for sweep in map(plans.sweep, sweeps):
        for method in sweep.algorithms:
            rows.append(
                [f"`{method}`", *(_cell(cells, method, [e], len(sweep.seeds)) for e in sets)]
            )
    return _markdown(["", *(f"`{each}`" for each in sets)], rows)


def _cell(cells: Cells, method: str, task_sets: Sequence[str], planned: int = 0) -> str:
    if not (found := cells.mean(method, task_sets)):
        return ""
    seeds = min(len(cells.scores(method, each)) for each in task_sets)
    mark = " †" * (len(task_sets) == 1 and is_tuned(method, task_sets[0]))
    is_short = seeds < (planned or len(plans.sweep("main").seeds))
    return _shown(found) + mark + f", {seeds} seeds" * is_short


def _shown(found: Estimate) -> str:
    return "{:.1f} ({:.0f} to {:.0f})".format(found.mean, *found.interval)


def _rerun(first: Cells) -> str:
    sweep, again = plans.sweep("rerun"), Cells(plans.finished("rerun"))
    (method,), (task_set,) = sweep.algorithms, sweep.task_sets
    if not (found := again.mean(method, [task_set])):
        return "No cell has been run again."
    return (
        f"On {len(again.scores(method, task_set))} new seeds, `{method}` wins {_shown(found)} on "
        f"`{task_set}`:\n{abs(found.mean - fmean(first.scores(method, task_set))):.1f} points "
        "from its cell above."
    )


def _search() -> str:
    rows = []
    for method, scores in search.results().items():
        figures = [
            ("**{:.1f}** at {:g}" if point == search.best(scores) else "{:.1f} at {:g}").format(
                scores[point], point[0]
            )
            for point in sorted(scores or (), key=lambda point: (-point[0], point[1]))
        ]
        rows.append([f"`{method}`", *(figures or ["not searched yet", "", "", ""])])
    decays = plans.sweep(plans.SEARCHES[0]).vary[0]["weight_decay"]
    headings = [f"{rate} rate, decay {decay}" for rate in ("Full", "Half") for decay in decays]
    data, floor = (fmean(references.overall(e, kind) for e in SEARCHED_ON) for kind in _KINDS)
    note = f"Over these two sets the data wins {data:.1f}, and the floor {floor:.1f}."
    return f"{_markdown(['', *headings], rows)}\n\n{note}"


def _by_task() -> str:
    report = build_report(plans.finished(*plans.MAIN, "others", *plans.TOYS), [], paper=True)
    tables = [each for each in lay_out(report, task_intervals=False) if len(each.results) == 1]
    return as_markdown(report, list(map(_with_references, tables))).rstrip()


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
                    *(e.get(row.label.removesuffix(" (source)"), "") for e in columns),
                    *row.cells,
                ],
                best=frozenset(place + len(columns) for place in row.best),
            )
            for row in block
        ]
        for block in table.blocks
    ]
    return replace(table, headings=[*((kind,) for kind in _KINDS), *table.headings], blocks=blocks)


def _markdown(headings: Sequence[str], rows: Sequence[Sequence[str]], n_words: int = 1) -> str:
    """The first `n_words` columns are set to the left."""
    rule = ["---" if place < n_words else "--:" for place in range(len(headings))]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *rows))
