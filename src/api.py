"""The public functions. Each imports what it needs when called, so `import sd_cql` is instant."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sd_cql.controllers.policy import Policy
    from sd_cql.envs.base import Environment

PathLike = str | os.PathLike[str]


def make_env(
    task: str, n_envs: int = 1, seed: int = 0, engine: str = "auto", *, threads: int = 0
) -> "Environment":
    """`n_envs` episodes of a task, such as "5m_vs_6m" or "cn-3", played side by side."""
    from sd_cql.components.cores import thread_count
    from sd_cql.config.schema import Config, setting_types
    from sd_cql.config.values import convert
    from sd_cql.envs.engines import EngineRequest
    from sd_cql.envs.registry import SUITES, find_task, suite_of

    types = setting_types(Config)
    n_envs = convert("n_envs", n_envs, types["test_nepisode"])
    request = EngineRequest(
        convert("engine", engine, types["engine"]),
        convert("seed", seed, types["seed"]),
        thread_count(convert("threads", threads, types["threads"])),
    )
    found = find_task(convert("task", task, str))
    suite = SUITES[suite_of(found.name)]
    return suite.open_engine(request, [found]).make(found, n_envs, request.seed, last=True)


def load_policy(run_dir: PathLike, *, load_step: int = 0) -> "Policy":
    """The policy of a run, on the CPU: its latest checkpoint, or that of `load_step`."""
    from sd_cql.controllers.policy import Policy
    from sd_cql.runners.checkpoints import find_checkpoint

    checkpoint = find_checkpoint(Path(run_dir).expanduser(), load_step)
    return Policy(checkpoint.load_agent(), checkpoint.family)


def train(
    config: PathLike | None = None, env_config: PathLike | None = None, **settings: Any
) -> Path:
    """Train as the command line does, and return the run directory."""
    from sd_cql.cli.experiment import configure, run_experiment

    algorithm, environment = (os.fspath(each) if each else None for each in (config, env_config))
    return run_experiment(configure(algorithm, environment, settings))[0]


def evaluate(run_dir: PathLike, **settings: Any) -> dict[str, Any]:
    """Evaluate a run's policy as `evaluate=True` does, and return the summary."""
    from sd_cql.cli.experiment import configure, run_experiment

    overrides = {**settings, "evaluate": True, "checkpoint_path": run_dir}
    return run_experiment(configure(None, None, overrides))[1]
