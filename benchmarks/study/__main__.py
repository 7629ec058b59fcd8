"""Run the study of docs/results.md, and write its tables and figure."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.study import pages, plans, references
from benchmarks.study.running import run_missing
from sd_cql.utils.errors import InputError, RunError


def status() -> None:
    for name in plans.NAMES:
        asked = plans.asked(name)
        print(f"{name}: {len(plans.saved(name).keys() & set(asked))} of {len(asked)}")


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.study", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("status", help="count each sweep's saved runs")
    commands.add_parser("pages", help="write the tables and the figure from the saved rows")
    commands.add_parser("references", help="measure the heuristic's and the data's win rates")
    run = commands.add_parser("run", help="make the runs that have no row, and save their rows")
    run.add_argument("sweeps", nargs="+", choices=plans.NAMES, metavar="SWEEP", help="%(choices)s")
    run.add_argument("--only", nargs="+", default=[], help="algorithms and task sets")
    run.add_argument("--jobs", type=int, choices=range(1, 257), default=1, metavar="N")
    run.add_argument("--results", type=Path, default=Path("results/study"))
    for command in (run, commands.choices["references"]):
        command.add_argument("--odis", type=Path, required=command is not run, help="ODIS/dataset")
    options = parser.parse_args(words)
    if options.command == "run":
        run_missing(options.sweeps, options.only, options.results, options.odis, options.jobs)
    elif options.command == "references":
        references.measure(options.odis)
    elif options.command == "pages":
        pages.write()
    else:
        status()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (InputError, RunError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
