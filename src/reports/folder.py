"""Writing a whole report into a folder: every format, the curves and the page."""

import re
from collections.abc import Sequence
from pathlib import Path

from sd_cql.reports.contrasts import contrast_figure
from sd_cql.reports.curves import choose_styles, curves_figure, points_csv, summary_figure
from sd_cql.reports.groups import Comparison
from sd_cql.reports.page import as_page
from sd_cql.reports.rendering import as_csv, as_latex, as_markdown, as_text, summary_csv
from sd_cql.reports.results import Report
from sd_cql.reports.tables import Table
from sd_cql.runs.metrics import WIN_RATE
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.plots import encoded, plain_style

_WRITERS = {"txt": as_text, "md": as_markdown, "csv": as_csv, "tex": as_latex}


def write_report(
    folder: Path, report: Report, tables: Sequence[Table], kinds: Sequence[str], by: Sequence[str]
) -> None:
    """`curves.png` shows the whole report; with several task sets, each has its own as well.

    Each of `by` adds a picture of the experiments that differ in that alone. Pictures are written
    in each of `kinds`.
    """
    files = {f"report.{kind}": write(report, tables).encode() for kind, write in _WRITERS.items()}
    own = [each.comparison for each in report.results]
    overviews = [table.comparisons for table in tables if len(table.comparisons) > 1]
    relabelled = {(e.name, e.place, e.metric): e for each in overviews for e in each}
    every = tuple(relabelled.get((each.name, each.place, each.metric), each) for each in own)
    names: dict[tuple[Comparison, ...], str] = {}
    for comparison in own:
        names[comparison,] = _file_name(comparison, list(names.values()))
    names[every] = "curves"

    styles = choose_styles([*every, *own])
    shown, pictures = [each.comparisons for each in tables], {}
    with plain_style():
        for key in by:
            if (figure := contrast_figure(own, key)) is None:
                raise InputError(
                    f"no two experiments with curves differ in {key} alone; "
                    f"add such runs, or leave {key} out of --by"
                )
            files |= {f"curves-by-{key}.{kind}": encoded(figure, kind) for kind in kinds}
        for number, table in enumerate((each for each in tables if each.overall), 1):
            figure = summary_figure(table.overall, table.comparisons)
            stem = "summary" if number == 1 else f"summary-{number}"
            files |= {f"{stem}.{kind}": encoded(figure, kind) for kind in kinds}
            files["summary.csv"] = summary_csv(tables).encode()
        for comparisons in dict.fromkeys([*shown, every]):
            if figure := curves_figure(comparisons, styles):
                pictures[comparisons] = encoded(figure, "png")
                if name := names.get(comparisons):
                    files[f"{name}.png"] = pictures[comparisons]
                    files |= {f"{name}.{k}": encoded(figure, k) for k in kinds if k != "png"}
    files["curves.csv"] = points_csv(own).encode()
    files["report.html"] = as_page(report, tables, [pictures.get(each) for each in shown]).encode()
    for name, content in files.items():
        with atomic(folder / name) as draft:
            draft.write_bytes(content)


def _file_name(comparison: Comparison, taken: Sequence[str]) -> str:
    metric = "" if comparison.metric == WIN_RATE else comparison.metric.label
    title = f"{comparison.name[-60:]} {comparison.example.engine} {metric}"
    words = re.findall("[a-z0-9_]+", title.lower())
    name = stem = "-".join(["curves", *words])[:100]
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name
