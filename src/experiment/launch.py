"""From a `Config` to a finished run. Every check comes before anything is written."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sd_cql.config.schema import Config
from sd_cql.envs.base import Engine
from sd_cql.envs.lookup import tasks_of
from sd_cql.experiment.data.find import data_folder
from sd_cql.experiment.jobs import Job
from sd_cql.experiment.settings.layers import starting_checkpoint
from sd_cql.experiment.settings.sizes import check_sizes, memory_errors_explained
from sd_cql.runners.trainer import Callback
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.directory import Start
from sd_cql.runs.inputs import inputs_of
from sd_cql.utils.console import Console
from sd_cql.utils.cores import thread_count
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import can_write_in
from sd_cql.utils.machine import gpu_fault
from sd_cql.utils.signals import signals_raise


def run_experiment(
    config: Config, observers: Mapping[str, str] | None = None, callback: Callback | None = None
) -> tuple[Path, dict[str, Any]]:
    """Train or evaluate, with Sacred's flags. Returns the run directory and the summary."""
    checkpoint = check_start(config)
    with prepared(config, checkpoint, Console(), callback=callback) as job:
        from sd_cql.experiment.observers import added_observers  # Sacred is slow to import
        from sd_cql.experiment.sacred_run import run_under_sacred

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
            inputs=inputs_of(config, checkpoint.folder if checkpoint else None),
        )
        return run_under_sacred(job, start, added=added_observers(observers or {}, config))


def check_start(config: Config) -> Checkpoint | None:
    """Refuse a run that cannot start. Returns the checkpoint that it starts from."""
    paths = config.checkpoint_path, config.init_from
    checkpoint = starting_checkpoint(*paths, config.load_step, config.train_tasks[0])
    if checkpoint and config.checkpoint_path and not config.evaluate:
        checkpoint.check_restorable()
        if checkpoint.step >= config.t_max:
            raise InputError(
                f"{checkpoint.folder} has already reached t_max={config.t_max}; "
                "raise t_max to train on, or add evaluate=True"
            )
    if not can_write_in(folder := config.local_results_path / "sacred"):
        raise InputError(f"cannot write to {folder}; set local_results_path to a writable folder")
    return checkpoint


@contextmanager
def opened_engine(config: Config) -> Iterator[Engine]:
    """The engine of the test tasks. While it is open, a signal lets it close."""
    tasks, threads = tasks_of(config, "test_tasks"), thread_count(config.threads)
    engine = Engine("none", "no environment, as test_tasks is empty", config.suite.make_env)
    with signals_raise():
        if tasks:
            engine = config.suite.open_engine(config.engine, config.seed, threads, tasks)
        with closing(engine):
            yield engine


@contextmanager
def prepared(
    config: Config,
    checkpoint: Checkpoint | None,
    console: Console,
    *,
    resumed: bool = False,
    **options: Any,
) -> Iterator[Job]:
    """The job, with its engine open and its data read.

    If `resumed`, the checkpoint is its own. The `options` are those of `Job`.
    """
    notes = check_sizes(config)
    if config.use_cuda and (fault := gpu_fault()):
        notes.append(f"Running on the CPU: {fault}")
    with memory_errors_explained(), opened_engine(config) as engine:
        where = f"Evaluating in {engine.description} (engine={engine.name})"
        if not config.test_tasks:
            where = "No episodes will be played, because test_tasks is empty"
        for line in (*config.warnings, *notes, where):
            console.say(line)
        with console.breaking_silences():
            yield Job(config, engine, checkpoint, console, resumed, **options)
