"""Finished runs as a pandas data frame."""

import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sd_cql.reports.groups import compare
from sd_cql.reports.traits import trained
from sd_cql.runs.finished import Run
from sd_cql.runs.identity import flattened
from sd_cql.runs.rows import read_results
from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.text import counted, plain

if TYPE_CHECKING:
    import pandas as pd

_SCORES = ("win_rate", "return_mean", "length_mean", "timeout_rate")


def results_frame(paths: Sequence[Path], *, curves: bool = False) -> "pd.DataFrame":
    """A row for each run and test task; with `curves`, for each of its tests.

    Runs are left out as in a report. `attrs["notes"]` names them.
    """
    pandas = import_extra("pandas", "tables", "load_results")
    runs, notes = read_results(paths)
    if not runs:
        cause = notes[0] if notes else "give the folder that holds sacred/"
        raise InputError(f"no finished, tested run in {', '.join(map(str, paths))}; {cause}")
    comparisons, repeats = compare(runs)
    records = []
    for comparison in comparisons:
        for label, run in ((each.label, run) for each in comparison.groups for run in each.runs):
            start = {"run": str(run.folder), "task_set": comparison.name, "method": label}
            start |= {"algorithm": run.algorithm}
            end = {k: getattr(run, k) for k in ("seed", "engine", "simulator_version")}
            end["cpu_seconds"] = math.nan if run.cpu_seconds is None else run.cpu_seconds
            held_out = {f"validation/{k}": v for k, v in run.summary["validation"].items()}
            settings = dict(sorted(flattened(trained(run).settings).items()))
            for scores in _scores(run, curves):
                record = start | scores | end | ({} if curves else held_out)
                records.append(record | {k: v for k, v in settings.items() if k not in record})
    frame: pd.DataFrame = pandas.DataFrame(records)
    frame.attrs["notes"] = notes = [*notes, *repeats]
    if notes:
        others = f"{counted(len(notes), 'note')} in attrs['notes']"
        warnings.warn(f"{notes[0]}; see the {others}", stacklevel=3)
    return frame


def _scores(run: Run, curves: bool) -> Iterator[dict[str, Any]]:
    """A run that played nothing has one row, without a task."""
    for name, final in run.summary["tasks"].items() or [("", {})]:
        task, tests = plain(name), {}
        caveats = run.caveats.get(task), run.failed_check
        for step, logged in run.metrics.items() if curves else ():
            if own := {k: logged[e] for k in _SCORES if (e := f"test/{task}/{k}") in logged}:
                tests[step] = own
        for step, rates in run.curve.items() if curves else ():  # a saved row has them only here
            tests.setdefault(step, {}).setdefault("win_rate", rates[task] / 100)
        for step, test in sorted((tests | {run.step: final}).items()):
            scores = {key: math.nan if test.get(key) is None else test[key] for key in _SCORES}
            yield (
                {"task": task or None, "role": run.roles.get(task), "step": step}
                | (scores if run.has_wins else scores | {"win_rate": math.nan})
                | {"caveat": "; ".join(filter(None, caveats)) or None}
            )
