"""From a sweep to its runs, each with checked settings."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sd_cql.config.schema import Config
from sd_cql.config.values import is_null
from sd_cql.experiment.data.find import data_folder
from sd_cql.experiment.launch import check_start, opened_engine
from sd_cql.experiment.settings.configure import configure
from sd_cql.experiment.settings.sizes import check_sizes
from sd_cql.experiment.sweeps.definition import MOST_RUNS, Sweep
from sd_cql.experiment.sweeps.runs import PlannedRun
from sd_cql.runs.identity import LOGGING, machine_keys
from sd_cql.runs.inputs import inputs_of
from sd_cql.runs.settings import component_keys
from sd_cql.utils.errors import InputError


def plan(sweep: Sweep, say: Callable[[str], None], on_slurm: bool = False) -> list[PlannedRun]:
    """The distinct runs, seed by seed, so that a sweep stopped early still fills its table."""
    _check_shape(sweep)
    runs = []
    warnings: dict[str, None] = {}
    lacking: dict[str, set[str]] = defaultdict(set)
    for task_set, algorithm, point in itertools.product(
        sweep.task_sets, sweep.algorithms, list(_points(sweep))
    ):
        overrides = {**sweep.settings, **point}
        starts = any(not is_null(overrides.get(key)) for key in ("checkpoint_path", "init_from"))
        if sweep.seeds[0] is not None or not starts:
            overrides["seed"] = 1 if sweep.seeds[0] is None else sweep.seeds[0]
        overrides |= {"task_set": task_set} if task_set else {}
        try:
            config = _configure(algorithm, sweep.env_config, overrides)
            checkpoint = check_start(config)
            if not on_slurm:  # whose nodes have other memory
                check_sizes(config)
            with opened_engine(config) as engine:
                folder = data_folder(config)
        except InputError as error:
            place = " ".join(filter(None, [algorithm, task_set, *_shown(point)]))
            raise InputError(f"{place}: {error}" if place else str(error)) from None
        settings = config.to_dict()
        if checkpoint and "seed" not in overrides:  # fine-tuning by another algorithm draws one
            settings["seed"] = checkpoint.settings["seed"]
        warnings |= dict.fromkeys(config.warnings)
        lacking[config.name] |= (overrides.keys() & component_keys()) - settings.keys()
        varied = {key: value for key, value in point.items() if key not in lacking[config.name]}
        runs.append(
            PlannedRun(
                label=" ".join([config.name, config.task_set, *_shown(varied)]),
                settings=settings | {"engine": engine.name},
                inputs=inputs_of(config, checkpoint.folder if checkpoint else None),
                simulator_version=engine.simulator_version,
                data_folder=str(folder) if folder else None,
                working_directory=str(Path.cwd()),
            )
        )
    _explain(lacking, say)
    for warning in warnings:
        say(warning)
    distinct: dict[str, PlannedRun] = {}
    for seed, run in itertools.product(sweep.seeds, runs):
        seed = run.settings["seed"] if seed is None else seed
        seeded = run.model_copy(
            update={"label": f"{run.label} seed={seed}", "settings": run.settings | {"seed": seed}}
        )
        distinct.setdefault(seeded.key, seeded)
    return list(distinct.values())


def _check_shape(sweep: Sweep) -> None:
    points = sum(math.prod(map(len, grid.values())) for grid in sweep.vary)
    count = points * len(sweep.algorithms) * len(sweep.task_sets) * len(sweep.seeds)
    if count > MOST_RUNS:
        raise InputError(f"this sweep has {count:,} runs; split it into ones of {MOST_RUNS:,}")
    for key in sorted({*machine_keys(), *LOGGING}):
        if any(key in grid for grid in sweep.vary):
            raise InputError(f"{key} does not tell runs apart; give it one value for the sweep")


def _points(sweep: Sweep) -> Iterator[dict[str, Any]]:
    for grid in sweep.vary:
        for values in itertools.product(*grid.values()):
            yield dict(zip(grid, values, strict=True))


def _shown(point: Mapping[str, Any]) -> list[str]:
    return [
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in point.items()
    ]


def _configure(algorithm: str | None, environment: str | None, overrides: dict[str, Any]) -> Config:
    """The settings, leaving out those that belong to other algorithms."""
    try:
        return configure(algorithm, environment, overrides)
    except InputError:
        special = component_keys()
        common = {key: value for key, value in overrides.items() if key not in special}
        own = configure(algorithm, environment, common).to_dict()
    kept = {key: value for key, value in overrides.items() if key in common or key in own}
    return configure(algorithm, environment, kept)


def _explain(lacking: Mapping[str, set[str]], say: Callable[[str], None]) -> None:
    if unused := set.intersection(*lacking.values()):
        raise InputError(f"{min(unused)} is not a setting of {' or '.join(lacking)}; leave it out")
    for name, keys in lacking.items():
        if keys:
            say(f"{name} has no {' or '.join(sorted(keys))}, and runs without")
