"""Making the runs that have no row yet. Each row is saved as its run ends."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.study import plans
from sd_cql.experiment.sweeps.local import run_locally
from sd_cql.experiment.sweeps.plan import plan
from sd_cql.experiment.sweeps.runs import PlannedRun, RunIndex
from sd_cql.runs.finished import read_runs
from sd_cql.runs.rows import save_rows
from sd_cql.utils.errors import InputError, RunError


def run_missing(
    names: Sequence[str], only: Collection[str], results: Path, odis: Path | None, jobs: int
) -> None:
    """`only` holds algorithms and task sets; with none of a kind, all of that kind run."""
    algorithms = {*plans.algorithms(*names)}
    task_sets = {each for name in names for each in plans.sweep(name).task_sets}
    if unknown := set(only) - algorithms - task_sets:
        raise InputError(f"these sweeps have no {min(unknown)}; name an algorithm or a task set")
    chosen = {each for kind in (algorithms, task_sets) for each in kind & {*only} or kind}
    to_do = [(run, name) for name in names for run in _missing(name, chosen, results, odis)]
    to_do.sort(key=lambda each: each[0].settings["seed"])
    files = {run.name: plans.rows_file(name) for run, name in to_do}
    index, failed = RunIndex(results), []

    def save(run: PlannedRun, status: int) -> None:
        (progress,) = index.progress([run])
        if progress.state == "finished":
            save_rows(files[run.name], read_runs([progress.folder])[0])
            print(f"Saved {run.label}", flush=True)
        else:
            failed.append(run)
            print(f"FAILED {run.label}: {run.last_words()}", flush=True)

    runs = [run for run, _ in to_do]
    print(f"Runs without a row: {len(runs)}", flush=True)
    run_locally(runs, jobs, lambda run: print(f"Started {run.label}", flush=True), save)
    if failed:
        raise RunError(f"{len(failed)} runs failed; their logs are in {results / 'sweeps'}")


def _missing(
    name: str, chosen: Collection[str], results: Path, odis: Path | None
) -> Iterator[PlannedRun]:
    whole, rows = plans.sweep(name), plans.saved(name)
    for task_set in (each for each in whole.task_sets if each in chosen):
        data = odis if task_set == plans.RECORDED else "generated"
        if not data:
            raise InputError(f"{task_set} trains on ODIS's episodes; add --odis ODIS/dataset")
        settings = {**whole.settings, "local_results_path": results, "offline_data_folder": data}
        part = replace(whole, task_sets=[task_set], settings=settings)
        for run in plan(part, lambda line: None):
            if any(row.simulator_version != run.simulator_version for row in rows.values()):
                raise InputError(
                    f"{plans.rows_file(name)} is from another version of the simulator; delete it "
                    f"to measure version {run.simulator_version}"
                )
            algorithm = run.settings["name"]
            if algorithm in chosen and (algorithm, task_set, run.settings["seed"]) not in rows:
                yield run
