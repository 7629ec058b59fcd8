"""A report as one HTML page that needs no other file, no network and no script."""

import base64
from collections.abc import Sequence
from html import escape

from sd_cql.reports.groups import Comparison
from sd_cql.reports.results import Report
from sd_cql.reports.tables import Row, Table, method
from sd_cql.utils.text import plain

_HEAD = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>sd-cql report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2126; background: #fff;
       max-width: 88rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h2 { font-size: 1.15rem; margin-top: 2.5rem; }
p, details, .minor, th small { color: #555e66; }
.notes { background: #fff6e0; border-left: 4px solid #e69f00; padding: .6rem 1rem .6rem 2rem;
         max-height: 16rem; overflow-y: auto; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; border-block: 2px solid #1c2126;
        font-variant-numeric: tabular-nums; white-space: nowrap; }
tbody { border-top: 1px solid #9aa3ab; }
tbody tr:hover > * { background: #f1f4f7; }
th, td { padding: .15rem .8rem; text-align: right; vertical-align: top; }
th:first-child { text-align: left; position: sticky; left: 0; background: #fff; }
tbody th, th small { font-weight: normal; }
th small { display: block; }
.minor { font-size: .8em; }
.minor th { padding-left: 1.8rem; }
img { display: block; max-width: 100%; margin: 1rem 0; }
summary { cursor: pointer; }
</style>
</head>
<body>
<h1>sd-cql report</h1>"""


def as_page(report: Report, tables: Sequence[Table], pictures: Sequence[bytes | None]) -> str:
    """`pictures` holds the curves of each table, as PNG."""
    lines = [_HEAD, f"<p>{escape(method(tables))}</p>"]
    if report.notes:
        lines += ['<ul class="notes">', *(f"<li>{escape(n)}</li>" for n in report.notes), "</ul>"]
    for table, picture in zip(tables, pictures, strict=True):
        lines += [f"<h2>{escape(table.title)}</h2>", *_table(table)]
        if table.captions:
            lines.append(f"<p>{escape(' '.join(table.captions))}</p>")
        if picture:
            source = "data:image/png;base64," + base64.b64encode(picture).decode()
            lines.append(f'<img alt="Learning curves. {escape(table.title)}" src="{source}">')
        if len(table.comparisons) == 1:
            lines += _runs(table.comparisons[0])
    return "\n".join([*lines, "</body>", "</html>", ""])


def _table(table: Table) -> list[str]:
    lines = ['<div class="scroll"><table>', f'<thead><tr><th scope="col">{table.corner}</th>']
    for first, *others in table.headings:
        details = "".join(f"<small>{escape(line)}</small>" for line in others)
        lines.append(f'<th scope="col">{escape(first)}{details}</th>')
    lines.append("</tr></thead>")
    for block in table.blocks:
        lines += ["<tbody>", *map(_row, block), "</tbody>"]
    return [*lines, "</table></div>"]


def _row(row: Row) -> str:
    cells = "".join(
        f"<td><b>{cell}</b></td>" if place in row.best else f"<td>{cell}</td>"
        for place, cell in enumerate(map(escape, row.cells))
    )
    opening = '<tr class="minor">' if row.minor else "<tr>"
    return f'{opening}<th scope="row">{escape(row.label)}</th>{cells}</tr>'


def _runs(comparison: Comparison) -> list[str]:
    items = [
        f"<li>{escape(plain(f'{group.label}, seed {run.seed}: {run.folder}'))}</li>"
        for group in comparison.groups
        for run in group.runs
    ]
    return ["<details><summary>The runs in this table</summary><ul>", *items, "</ul></details>"]
