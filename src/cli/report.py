"""`sd-cql report`: tables, curves and a web page from run directories."""

import sys
from collections.abc import Sequence
from pathlib import Path

from sd_cql.cli.outputs import check_folder, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.reports.choices import arranged
from sd_cql.reports.rendering import as_csv, as_latex, as_markdown, as_text
from sd_cql.reports.results import build_report
from sd_cql.reports.tables import LAYOUTS, lay_out
from sd_cql.runs.metrics import find_metric
from sd_cql.runs.rows import SUFFIX, holds_rows, read_results, save_rows
from sd_cql.utils.console import show
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import counted

_FORMATS = {"text": as_text, "markdown": as_markdown, "csv": as_csv, "latex": as_latex}
_LISTS = {
    "--metric": "win_rate, return, length, or any logged metric, such as validation/loss",
    "--methods": "only these, in this order",
    "--task-sets": "only these, in this order",
    "--by": "with --out, add curves with 95%% intervals by algorithm, quality, size or a setting",
}
_DESCRIPTION = """\
Print the scores of finished runs, per task and over seeds. Runs that differ in engine, data
or settings get their own columns or tables. Unfinished and damaged runs are named and left out."""
_EXAMPLES = """\
examples:
  sd-cql report
  sd-cql report results/sweep --paper --out report
  sd-cql report results --save-rows runs.jsonl && sd-cql report runs.jsonl
  sd-cql report results/sacred/1 results/sacred/2 --format latex
  sd-cql report results --metric return --methods bc_t,sd_cql --rename sd_cql=SD-CQL"""


def run(words: Sequence[str]) -> int:
    parser = CommandParser("report", _DESCRIPTION, _EXAMPLES)
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=user_path,
        metavar="PATH",
        help="run directories, folders with some, or files of saved rows (default: results)",
    )
    add("--format", type=str.lower, choices=_FORMATS, default="text", help="of what is printed")
    add("--out", type=user_path, metavar="DIR", help="write all formats, curves and a page here")
    add("--save-rows", type=user_path, metavar="FILE", help="add a row per run to this .jsonl file")
    add("--layout", choices=LAYOUTS, default="auto", help="experiments side by side, or ranked")
    add("--paper", action="store_true", help="add the paper's own figures")
    add("--task-intervals", action="store_true", help="intervals for tasks as well as for means")
    add("--pdf", action="store_true", help="with --out, write the curves as PDF too")
    add("--svg", action="store_true", help="with --out, write the curves as SVG too")
    for flag, text in _LISTS.items():
        add(flag, action="append", default=[], metavar="A,B", help=text)
    add("--rename", action="append", default=[], metavar="OLD=NEW", help="a method or a task set")
    arguments = parser.parse_intermixed_args(words)
    by = [name.lower() for name in _listed(arguments.by)]
    kinds = ["png", *(kind for kind in ("pdf", "svg") if getattr(arguments, kind))]
    if arguments.out:
        check_folder(arguments.out)
    elif kinds[1:] or by:
        raise InputError(f"--{'by' if by else kinds[1]} needs a folder to write to; add --out DIR")
    if rows := arguments.save_rows:
        if not holds_rows(rows):
            raise InputError(f"--save-rows cannot write {rows}; name a file such as runs{SUFFIX}")
        check_folder(rows.parent, "--save-rows")

    paths = arguments.paths or [Path("results")]
    runs, notes = read_results(paths)
    if not runs:
        sys.stderr.writelines(f"{note}\n" for note in notes)
        fix = (
            "resume, restore or test those above" if notes else "give the folder that holds sacred/"
        )
        raise InputError(f"no finished, tested run in {', '.join(map(str, paths))}; {fix}")
    metrics = list(dict.fromkeys(map(find_metric, _listed(arguments.metric))))
    report = build_report(runs, notes, paper=arguments.paper, metrics=metrics)
    chosen = _listed(arguments.methods), _listed(arguments.task_sets), arguments.rename
    report = arranged(report, *chosen)
    tables = lay_out(report, task_intervals=arguments.task_intervals, layout=arguments.layout)

    if rows:
        print(f"Added {counted(save_rows(rows, runs), 'row')} to {rows}\n", file=sys.stderr)
    show(_FORMATS[arguments.format](report, tables))
    if arguments.format in ("csv", "latex"):  # whose readers would never see the notes
        sys.stderr.writelines(f"{note}\n" for note in report.notes)
    if arguments.out:
        from sd_cql.reports.folder import write_report  # imports matplotlib

        write_report(arguments.out, report, tables, kinds, by)
        print(f"\nWrote {arguments.out / 'report.html'} and the files beside it", file=sys.stderr)
    return 0


def _listed(values: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, ",".join(values).split(",")))))
