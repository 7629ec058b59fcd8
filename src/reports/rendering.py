"""A report as terminal text, Markdown, LaTeX and CSV. In each, a label stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabulate import SEPARATING_LINE, tabulate

from sd_cql.reports.estimates import probability_of_improvement
from sd_cql.reports.groups import Group
from sd_cql.reports.paper import published_results
from sd_cql.reports.results import Report
from sd_cql.reports.tables import Row, Table, method
from sd_cql.runs.closing import footnotes

# An underscore inside a word is literal in CommonMark, and needs no backslash.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {each: "\\" + each for each in "&%$#_{}"}
    | {each: "{" + each + "}" for each in "[]*`"}  # \\ takes [ and * as its own; !` is a ligature
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
_CSV_COLUMNS = (
    *("task_set", "engine", "simulator_version", "origin", "algorithm", "variant", "seeds", "step"),
    *("task", "role", "mean", "deviation", "interval_low", "interval_high", "timed_out"),
    *("metric", "caveat"),
)


def as_text(report: Report, tables: Sequence[Table]) -> str:
    parts = [_text_table(table) for table in tables]
    parts += [textwrap.fill(method(tables), 100), "\n".join(report.notes)]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_markdown(report: Report, tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        grid = [[table.corner, *(_markdown(", ".join(lines)) for lines in table.headings)]]
        grid.append([":--" if each == "left" else "--:" for each in table.alignment])
        for row in (row for block in table.blocks for row in block):
            texts = row.cells if row.minor else map(_markdown, row.cells)
            cells = [f"**{c}**" if i in row.best else c for i, c in enumerate(texts)]
            grid.append([f"*{row.label}*" if row.minor else _markdown(row.label), *cells])
        parts += [
            f"## {_markdown(table.title)}",
            "\n".join(f"| {' | '.join(line)} |" for line in grid),
            _markdown(" ".join(table.captions)),
        ]
    parts += ["## Notes", method(tables)]
    parts.append("\n".join(f"- {_markdown(note)}" for note in report.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def as_latex(report: Report, tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    lines += [f"% {note}" for note in report.notes]
    for table in tables:
        caption = " ".join([f"{table.title}.", *table.captions, method([table])])
        headings = [
            r"\shortstack[r]{" + r"\\".join(rf"\strut {_latex(line)}" for line in each) + "}"
            for each in table.headings
        ]
        lines += [
            "",
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_latex(caption)}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(each[0] for each in table.alignment)}}}",
            r"\toprule",
            " & ".join([table.corner, *headings]) + r" \\",
        ]
        for block in table.blocks:
            lines += [r"\midrule", *map(_latex_row, block)]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def as_csv(report: Report, tables: Sequence[Table]) -> str:
    """One row per figure, whatever the tables leave out."""
    lines: list[Sequence[object]] = [_CSV_COLUMNS]
    for results in report.results:
        example, caveats = results.comparison.example, results.comparison.caveats
        for column in results.columns:
            origin: tuple[object, ...] = (published_results()["engine"], None, "paper")
            if column.group:
                origin = example.engine, example.simulator_version, "measured"
            step = min(column.steps, default=None)
            start = (results.comparison.name, *origin, column.algorithm, ", ".join(column.variant))
            rows = [
                (task, example.roles[task], each, column.timeout_rates.get(task))
                for task, each in column.tasks.items()
            ]
            rows += [
                ("mean", name, each, column.timeout_means.get(name))
                for name, each in column.means.items()
            ]
            for task, role, each, timed_out in rows:
                figures = each.mean, each.deviation, *(each.interval or (None, None)), timed_out
                members = [e for e, own in example.roles.items() if role in (own, "overall")]
                tasks = [task] if task in column.tasks else members
                caveat = caveat_of(tasks, caveats, [column.group]) if column.group else ""
                end = example.metric.key, caveat
                lines.append((*start, column.seeds, step, task, role, *figures, *end))
    return csv_text(lines)


def summary_csv(tables: Sequence[Table]) -> str:
    """The summaries over task sets."""
    lines: list[Sequence[object]] = [
        ("place", "metric", "method", "figure", "value", "interval_low", "interval_high", "caveat")
    ]
    for table in tables:
        first = table.comparisons[0]
        caveats = {task: text for each in table.comparisons for task, text in each.caveats.items()}
        columns = [column for each in table.results for column in each.columns]
        for each in table.overall:
            groups = [c.group for c in columns if c.group and c.heading == each.column.heading]
            caveat = caveat_of(caveats, caveats, groups)
            start = first.place, first.metric.key, ", ".join(each.column.heading)
            for name, value in (
                ("mean", each.mean),
                ("interquartile mean", each.interquartile_mean),
            ):
                lines.append((*start, name, value.mean, *(value.interval or (None, None)), caveat))
            for other in (other for other in table.overall if other is not each):
                chance = probability_of_improvement(each.strata, other.strata)
                lines.append(
                    (*start, f"P(above {', '.join(other.column.heading)})", chance, "", "", caveat)
                )
    return csv_text(lines)


def caveat_of(tasks: Iterable[str], caveats: Mapping[str, str], groups: Iterable[Group]) -> str:
    """Why the groups' score on these tasks, or their mean, may mislead."""
    _, notes = footnotes({task: caveats.get(task) for task in tasks})
    failed = (each for group in groups for each in group.failed_checks)
    return " ".join([*(note.partition(" ")[2] for note in notes), *failed])


def csv_text(lines: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def _text_table(table: Table) -> str:
    rows: list[Any] = []
    for block in table.blocks:
        rows += [SEPARATING_LINE, *(("  " * row.minor + row.label, *row.cells) for row in block)]
    grid = tabulate(
        rows[1:],
        [table.corner, *map("\n".join, table.headings)],
        colalign=table.alignment,
        disable_numparse=True,
        preserve_whitespace=True,
    )
    return "\n".join([table.title, "", grid, *([""] if table.captions else []), *table.captions])


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(lambda found: "\\" + found[0], text)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def _latex_row(row: Row) -> str:
    cells = [
        rf"\textbf{{{_latex(cell)}}}" if place in row.best else _latex(cell)
        for place, cell in enumerate(row.cells)
    ]
    if row.minor:
        line = [rf"\footnotesize {each}" for each in (rf"\quad {_latex(row.label)}", *cells)]
    else:
        line = [_latex(row.label), *cells]
    return " & ".join(line) + r" \\"


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe stops it."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return round(value, 6 if abs(value) < 0.1 else 4) if isinstance(value, float) else value
