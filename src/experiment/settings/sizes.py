"""Refusing a run that cannot fit in memory, before it starts. The estimates err on the low side."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sd_cql.config.schema import Config
from sd_cql.datasets.footprint import row_bytes, usual_rows
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import tasks_of
from sd_cql.utils.errors import RunError
from sd_cql.utils.machine import choose_device, free_gpu_memory
from sd_cql.utils.memory import gibibytes, require_memory

_UNKNOWN_LENGTH = 10  # steps, where only the environment knows its limit
_WORTH_SAYING = 1 << 30


def check_sizes(config: Config) -> list[str]:
    """Returns any lines for the console."""
    for task in tasks_of(config, "test_tasks"):
        count = task.n_initial_states or config.test_nepisode
        _check_playing(task, count, 2, "test_nepisode")  # a step, and the one before it
    if config.evaluate:
        return []
    gpu = free_gpu_memory(choose_device(config.use_cuda))
    sources = tasks_of(config, "train_tasks")
    if config.sequence_length or config.components["learner"].cls.single_steps:
        rows = [min(config.sequence_length, _rows(task)) + 2 for task in sources]
        n_bytes = sum(n * row_bytes(task.layout) for n, task in zip(rows, sources, strict=True))
        require_memory(config.batch_size * n_bytes, "a batch", "batch_size", gpu=gpu)
    has_replay = config.online and config.components["learner"].cls.keeps_replay
    return _check_replay(config, sources) if has_replay else []


@contextmanager
def memory_errors_explained() -> Iterator[None]:
    """For what the estimates leave out, such as the networks and their activations."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_torchs = isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)
        if not (isinstance(error, MemoryError) or is_torchs):
            raise
        raise RunError(
            "the run is out of memory; set a smaller batch_size, test_nepisode or offline_data_size"
        ) from error


def _rows(task: Task) -> int:
    return usual_rows(task) if task.suite.knows_step_limits else _UNKNOWN_LENGTH


def _check_playing(task: Task, count: int, rows: int, option: str) -> None:
    what = f"playing {count:,} episodes of {task.name} side by side"
    require_memory(count * rows * row_bytes(task.layout), what, option)


def _check_replay(config: Config, sources: list[Task]) -> list[str]:
    assert config.online
    usual = most = 0
    for task in sources:
        _check_playing(task, config.online.batch_size_run, _rows(task), "batch_size_run")
        longest = task.episode_limit + 1 if task.suite.knows_step_limits else _UNKNOWN_LENGTH
        played, size = config.t_max // len(sources), row_bytes(task.layout)
        usual += min(config.online.buffer_size * _rows(task), played) * size
        most += min(config.online.buffer_size * longest, played) * size
    require_memory(usual, "the replay buffer", "buffer_size")
    line = f"The replay buffer may grow to {gibibytes(most)}; a smaller buffer_size takes less"
    return [line] * (most > _WORTH_SAYING)
