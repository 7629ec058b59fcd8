"""The public functions. Each imports what it needs when called, so `import sd_cql` is instant."""

import gc
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from sd_cql.controllers.policy import AgentPolicy
    from sd_cql.envs.base import Environment

PathLike = str | os.PathLike[str]


def make_env(
    task: str, n_envs: int = 1, seed: int = 0, engine: str = "auto", *, threads: int = 0
) -> "Environment":
    """`n_envs` episodes of a task, such as "5m_vs_6m" or "cn-3", played side by side."""
    from sd_cql.config.loader import RUN_TYPES
    from sd_cql.config.schema import Seed
    from sd_cql.config.values import convert
    from sd_cql.datasets.footprint import row_bytes
    from sd_cql.envs.custom.suite import registered_task
    from sd_cql.envs.lookup import find_task
    from sd_cql.utils.cores import thread_count
    from sd_cql.utils.memory import require_memory
    from sd_cql.utils.text import choose

    n_envs, seed = (
        convert("n_envs", n_envs, RUN_TYPES["test_nepisode"]),
        convert("seed", seed, Seed),
    )
    threads = thread_count(convert("threads", threads, RUN_TYPES["threads"]))
    name = convert("task", task, str)
    found = registered_task(name) or find_task(name)
    choice = choose(f"engine of {found.name}", convert("engine", engine, str), found.suite.engines)
    require_memory(2 * n_envs * row_bytes(found.layout), f"{n_envs:,} episodes", "n_envs")
    return found.suite.open_engine(choice, seed, threads, [found]).make(
        found, n_envs, seed, last=True
    )


def pettingzoo_env(task: str, engine: str = "builtin") -> Any:
    """A task as a PettingZoo ParallelEnv."""
    from sd_cql.utils.extras import import_extra

    import_extra("pettingzoo", "pettingzoo", "pettingzoo_env")
    from sd_cql.envs.adapters.to_pettingzoo import TaskEnv

    with make_env(task, engine=engine) as env:
        return TaskEnv(env.task, partial(make_env, task, 1, engine=engine, threads=1))


def register_env(task_set: PathLike, make: Callable[[str, int], Any]) -> None:
    """Let this process play the family that a task set's file describes.

    `make(task, seed)` returns an object with `reset()`, `get_obs()`, `get_state()`,
    `get_avail_actions()` and `step(actions) -> (reward, done, info)`, as in PyMARL; or a PettingZoo
    ParallelEnv; or a Gymnasium environment whose spaces are tuples.
    """
    from sd_cql.config.values import convert
    from sd_cql.envs.custom.suite import register
    from sd_cql.utils.errors import InputError

    if not callable(make):
        raise InputError(f"make is {make!r}; pass a function or class that takes (task, seed)")
    register(convert("task_set", task_set, str), make)


def load_policy(
    run_dir: PathLike,
    *,
    load_step: int = 0,
    test_policy: str | None = None,
    seed: int = 0,
    task: str | None = None,
) -> "AgentPolicy":
    """The policy of a run, on the CPU: its latest checkpoint, or that of `load_step`."""
    from sd_cql.experiment import playback

    return playback.load_policy(Path(run_dir).expanduser(), load_step, test_policy, seed, task)


def load_dataset(
    path: PathLike, *, task: str | None = None, task_set: PathLike | None = None
) -> dict[str, Any]:
    """One dataset's episodes as NumPy arrays, with a row for each step."""
    from sd_cql.experiment.data import stored

    family = os.fspath(task_set) if task_set else None
    return stored.load_dataset(Path(path).expanduser(), task, family)


def load_results(*paths: PathLike, curves: bool = False) -> "pd.DataFrame":
    """Finished runs as a data frame, with a row for each run and test task.

    `paths` are as for `sd-cql report`, and default to `results`. With `curves`, each test during
    training has a row too.
    """
    from sd_cql.reports.frame import results_frame

    return results_frame([Path(each).expanduser() for each in paths or ["results"]], curves=curves)


def train(
    config: PathLike | None = None,
    env_config: PathLike | None = None,
    *,
    callback: Callable[[int, dict[str, float]], object] | None = None,
    **settings: Any,
) -> Path:
    """Train as the command line does, and return the run directory.

    `callback(step, metrics)` gets each logged step. A true result ends the run there.
    """
    from sd_cql.experiment.launch import run_experiment
    from sd_cql.experiment.settings.configure import configure
    from sd_cql.utils.errors import InputError

    if callback is not None and not callable(callback):
        raise InputError(f"callback is {callback!r}; pass a function that takes (step, metrics)")
    algorithm, environment = (os.fspath(each) if each else None for each in (config, env_config))
    try:
        return run_experiment(configure(algorithm, environment, settings), callback=callback)[0]
    finally:
        gc.collect()  # the data is held by reference cycles, which Python would leave for many runs


def evaluate(run_dir: PathLike, **settings: Any) -> dict[str, Any]:
    """Evaluate a run's policy as `evaluate=True` does, and return the summary."""
    from sd_cql.experiment.launch import run_experiment
    from sd_cql.experiment.settings.configure import configure

    overrides = {**settings, "evaluate": True, "checkpoint_path": run_dir}
    return run_experiment(configure(None, None, overrides))[1]
