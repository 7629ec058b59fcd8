"""From settings to a finished run. What can be refused is, before torch is imported."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sd_cql.components.cores import thread_count
from sd_cql.components.errors import InputError
from sd_cql.components.files import can_write_in
from sd_cql.config.checks import suite_for, tasks_of
from sd_cql.config.layers import load_config
from sd_cql.config.schema import Config
from sd_cql.envs.engines import Engine, EngineRequest
from sd_cql.envs.starcraft.pool import GameSettings
from sd_cql.runners.checkpoints import Checkpoint, find_checkpoint
from sd_cql.runners.console import Console
from sd_cql.runners.interrupts import signals_raise
from sd_cql.runners.run_directory import Start, data_folder

if TYPE_CHECKING:
    from sd_cql.runners.jobs import Job


def configure(
    algorithm: str | None, environment: str | None, overrides: Mapping[str, Any]
) -> Config:
    """The checked settings, with those of a checkpoint under them if they name one."""
    return load_config(
        algorithm, environment, overrides, lambda path, step: find_checkpoint(path, step).settings
    )


def run_experiment(config: Config) -> tuple[Path, dict[str, Any]]:
    """Train or evaluate. Returns the run directory and the summary."""
    checkpoint = _checkpoint(config)
    _check_writable(config.local_results_path / "sacred")
    with prepared(config, checkpoint, Console()) as job:
        from sd_cql.cli.sacred_run import run_under_sacred

        folder = data_folder(config)
        start = Start(
            settings=config.to_dict(),
            working_directory=str(Path.cwd()),
            checkpoint=str(checkpoint.folder) if checkpoint else None,
            engine=job.engine.name,
            simulator_version=job.engine.simulator_version,
            data_folder=str(folder) if folder else None,
            data=job.data,
            device=job.device.type,
            threads=job.threads,
        )
        return run_under_sacred(job, start)


def check_experiment(config: Config) -> Engine:
    """Refuse what can be without reading any data. Returns the run's engine, closed."""
    _checkpoint(config)
    _check_writable(config.local_results_path / "sacred")
    with closing(open_engine(config)) as engine:
        return engine


@contextmanager
def prepared(config: Config, checkpoint: Checkpoint | None, console: Console) -> Iterator["Job"]:
    """The job, with its engine open and its data read."""
    with signals_raise(), closing(open_engine(config)) as engine:
        console.say(f"Evaluating in {engine.description} (engine={engine.name})")
        yield _prepare(config, engine, checkpoint, console)


def _checkpoint(config: Config) -> Checkpoint | None:
    if config.checkpoint_path is None:
        return None
    checkpoint = find_checkpoint(config.checkpoint_path, config.load_step)
    task = (tasks_of(config, "test_tasks") or tasks_of(config, "train_tasks"))[0]
    if task.layout.family != checkpoint.family:
        raise InputError(
            f"{checkpoint.folder} was trained on {checkpoint.family.name} tasks, but {task.name} "
            f"is a {task.layout.family.name_beside(checkpoint.family)} task; "
            "choose tasks of the checkpoint's family"
        )
    if not config.evaluate and checkpoint.step >= config.t_max:
        raise InputError(
            f"{checkpoint.folder} has already reached t_max={config.t_max}; "
            "raise t_max to train on, or add evaluate=True"
        )
    return checkpoint


def _check_writable(folder: Path) -> None:
    if not can_write_in(folder):
        raise InputError(f"cannot write to {folder}; set local_results_path to a writable folder")


def open_engine(config: Config) -> Engine:
    game = GameSettings(
        processes=config.game_processes, save_replay=config.save_replay, **vars(config.env_args)
    )
    request = EngineRequest(config.engine, config.seed, thread_count(config.threads), game)
    return suite_for(config).open_engine(request, tasks_of(config, "test_tasks"))


def _prepare(
    config: Config, engine: Engine, checkpoint: Checkpoint | None, console: Console
) -> "Job":
    if checkpoint and config.evaluate:
        from sd_cql.runners.jobs import Evaluation

        return Evaluation(config, engine, checkpoint, console)

    if config.online:
        from sd_cql.runners.jobs import Training

        return Training(config, engine, (), checkpoint, console)

    from sd_cql.runners.source_data import load_sources

    qualities = config.train_tasks_data_quality
    sources = load_sources(
        [(task, qualities[task.name]) for task in tasks_of(config, "train_tasks")],
        folder=config.offline_data_folder,
        size=config.offline_data_size,
        shuffle=config.offline_data_shuffle,
        run_name=config.offline_data_name,
        seed=config.seed,
        say=console.say,
    )
    from sd_cql.runners.jobs import Training

    return Training(config, engine, sources, checkpoint, console)
