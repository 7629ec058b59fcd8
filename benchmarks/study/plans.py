"""The study's sweeps and their saved rows: `sweeps/NAME.yaml` has `rows/NAME.jsonl`."""

import itertools
from functools import cache
from pathlib import Path

from sd_cql.experiment.sweeps.definition import Sweep, read_sweep
from sd_cql.runs.finished import Run
from sd_cql.runs.rows import read_results
from sd_cql.utils.errors import InputError

FOLDER = Path(__file__).parent
RECORDED = "toy"  # the one task set that trains on StarCraft II episodes
MAIN = ("model", "no_model")
RACES = ("model_smacv2", "smacv2_bc")
COMPARED = (*MAIN, "published", "best_episodes", *RACES, "model_toy")
MODEL = ("rerun", "model_50", "model_200", "model_ensemble", "model_ceiling")
FULL_LENGTH = (
    *("reading_default", "reading_change", "reading_cosine", "full_toy"),
    *("full_bc", "full_single", "cloning_cpu", "cloning_ids"),
)
NAMES = (*COMPARED, *MODEL, *FULL_LENGTH)
# The seeds that ran on another processor than the rest of their cell.
UNTIMED = dict.fromkeys(("model", "model_smacv2", "model_toy"), (61, 62, 63)) | {"no_model": (65,)}

Key = tuple[str, str, int]  # a run's algorithm, task set and seed


@cache
def sweep(name: str) -> Sweep:
    return read_sweep(str(FOLDER / "sweeps" / f"{name}.yaml"), {})


def algorithms(*names: str) -> list[str]:
    return [each for name in names for each in sweep(name).algorithms]


def on_newer_processor(algorithm: str, task_set: str) -> bool:
    """docs/results.md names the two processors."""
    if algorithm in algorithms("published"):
        return task_set == "marine-hard-medium"
    return algorithm in ("bc_t", "bc_best")


def rows_file(name: str) -> Path:
    return FOLDER / "rows" / f"{name}.jsonl"


def saved(name: str) -> dict[Key, Run]:
    return rows_in(rows_file(name))


def rows_in(path: Path) -> dict[Key, Run]:
    runs, notes = read_results([path]) if path.exists() else ([], [])
    if notes:
        raise InputError(f"{notes[0]}; restore the file")
    return {(run.algorithm, run.task_set, run.seed): run for run in runs}


def asked(name: str) -> list[Key]:
    own = sweep(name)
    return list(itertools.product(own.algorithms, own.task_sets, own.seeds))


@cache
def finished(*names: str) -> list[Run]:
    """The rows of these sweeps, which must be whole."""
    runs = []
    for name in names:
        rows = saved(name)
        if set(asked(name)) - rows.keys():
            raise InputError(f"{rows_file(name)} lacks runs; python -m benchmarks.study run {name}")
        runs += map(rows.get, asked(name))
    return runs
