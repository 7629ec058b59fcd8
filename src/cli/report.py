"""`sd-cql report`: tables, curves and a web page from run directories."""

import sys
from collections.abc import Sequence
from pathlib import Path

from sd_cql.cli.outputs import check_folder, user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.config.values import Names, convert
from sd_cql.reports.formats import as_csv, as_latex, as_markdown, as_text
from sd_cql.reports.results import build_report
from sd_cql.reports.tables import lay_out
from sd_cql.runs.rows import SUFFIX, holds_rows, read_results, save_rows
from sd_cql.utils.console import show
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import choose, counted

_FORMATS = {"text": as_text, "markdown": as_markdown, "csv": as_csv, "latex": as_latex}
_CONTRASTS = ("algorithm", "quality", "size")
_DESCRIPTION = """\
Print the win rates of finished runs, per task and over seeds. Runs that differ in engine, data
or settings get their own columns or tables. Unfinished and damaged runs are named and left out."""
_EXAMPLES = """\
examples:
  sd-cql report
  sd-cql report results/sweep --paper --out report
  sd-cql report results --save-rows runs.jsonl && sd-cql report runs.jsonl
  sd-cql report results/sacred/1 results/sacred/2 --format latex"""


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
    add("--paper", action="store_true", help="add the paper's own figures")
    add("--task-intervals", action="store_true", help="intervals for tasks as well as for means")
    add("--pdf", action="store_true", help="with --out, write the curves as PDF too")
    add(
        "--by",
        action="append",
        default=[],
        metavar="A,B",
        help=f"with --out, add curves with 95%% intervals by: {', '.join(_CONTRASTS)}",
    )
    arguments = parser.parse_intermixed_args(words)
    by = [choose("--by", each, _CONTRASTS) for each in convert("--by", arguments.by, Names)]
    if arguments.out:
        check_folder(arguments.out)
    elif arguments.pdf or by:
        raise InputError(f"{'--by' if by else '--pdf'} needs a folder to write to; add --out DIR")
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
    report = build_report(runs, notes, paper=arguments.paper)
    tables = lay_out(report, task_intervals=arguments.task_intervals)

    if rows:
        print(f"Added {counted(save_rows(rows, runs), 'row')} to {rows}\n", file=sys.stderr)
    show(_FORMATS[arguments.format](report, tables))
    if arguments.format in ("csv", "latex"):  # whose readers would never see the notes
        sys.stderr.writelines(f"{note}\n" for note in report.notes)
    if arguments.out:
        from sd_cql.reports.folder import write_report  # imports matplotlib

        write_report(arguments.out, report, tables, pdf=arguments.pdf, by=by)
        print(f"\nWrote {arguments.out / 'report.html'} and the files beside it", file=sys.stderr)
    return 0
