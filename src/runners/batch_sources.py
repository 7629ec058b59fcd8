"""Where a trainer's batches come from: a dataset, or the policy's own rollouts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sd_cql.controllers.exploration import EpsilonGreedyPolicy
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.datasets.buffers.replay import ReplayBuffer
from sd_cql.datasets.footprint import row_bytes
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.base import Engine, Task
from sd_cql.envs.lookup import tasks_of
from sd_cql.learners.base import Learner
from sd_cql.runners.episode_runner import record
from sd_cql.runners.source_data import SourceData
from sd_cql.runners.updates import build_buffers
from sd_cql.runners.validation import Validation, split
from sd_cql.runs.directory import REPLAY, kept_replay
from sd_cql.runs.summary import TaskResult
from sd_cql.utils.machine import free_gpu_memory
from sd_cql.utils.memory import require_memory
from sd_cql.utils.signals import signals_wait

_PLAYING = 2  # keeps these random numbers apart from those of `update_once`
_CANDIDATES = 4  # episodes that return weighting chooses among, for each one of a batch


class BatchSource(ABC):
    data: dict[str, Any]  # as in summary.json

    def prepare(self) -> str | None:
        """Called before training or resuming. Returns any line for the console."""
        return None

    @abstractmethod
    def next_buffers(self) -> Sequence[OfflineBuffer]:
        """A buffer for each batch of the next round: the same number for each source task."""

    def validate(self) -> dict[str, float]:
        """The metrics of any held-out episodes."""
        return {}

    def after_test(self, results: list[TaskResult], folder: Path, save: Callable[[], None]) -> bool:
        """Whether to stop training early. `save` writes a checkpoint."""
        return False


class DatasetSource(BatchSource):
    def __init__(self, learner: Learner, sources: Sequence[SourceData]) -> None:
        self.data = {each.task.name: each.summary() for each in sources}
        self._learner = learner
        if (free := free_gpu_memory(learner.generator.device)) is not None:
            n_bytes = sum(len(e.episodes.reward) * row_bytes(e.task.layout) for e in sources)
            require_memory(n_bytes, "the data", "offline_data_size", gpu=free)
        training, self._validation = [each.episodes for each in sources], None
        if share := learner.config.validation_share:
            splits = {e.task.name: split(e.task.name, e.episodes, share) for e in sources}
            training, self._validation = (
                [e for e, _ in splits.values()],
                Validation(learner, splits),
            )
        self._buffers = build_buffers(learner, training)

    def prepare(self) -> str | None:
        size = self._learner.config.batch_size
        lines = [
            f"Warning: batch_size={size} is more than the {len(buffer.episodes):,} episodes of "
            f"{task}, so each batch holds them all"
            for task, buffer in zip(self.data, self._buffers, strict=True)
            if type(buffer) is OfflineBuffer and len(buffer.episodes) < size
        ]
        return "\n".join(filter(None, [*lines, self._learner.prepare(self._buffers)]))

    def next_buffers(self) -> Sequence[OfflineBuffer]:
        return self._buffers

    def validate(self) -> dict[str, float]:
        return self._validation.metrics() if self._validation else {}


class RolloutSource(BatchSource):
    """Checkpoints leave the replay buffers out, so a resumed run fills them anew."""

    def __init__(self, learner: Learner, engine: Engine) -> None:
        assert learner.config.online
        self.data = {}
        self._learner, self._engine, self._settings = learner, engine, learner.config.online
        tasks = tasks_of(learner.config, "train_tasks")
        self._replays = {task: ReplayBuffer(self._settings.buffer_size) for task in tasks}

    def next_buffers(self) -> Sequence[OfflineBuffer]:
        """First play one run of each task, or as many as a first batch needs."""
        learner, config, settings = self._learner, self._learner.config, self._settings
        generator = np.random.default_rng([config.seed, _PLAYING, abs(learner.step)])
        learner.stride = 0
        for task, replay in self._replays.items():
            self._play(task, generator)
            while len(replay) < config.batch_size:
                self._play(task, generator)
        size = config.batch_size * (_CANDIDATES if learner.return_weighting else 1)
        replays = [*self._replays.values()] * settings.updates_per_run
        return build_buffers(learner, [each.sample(generator, size) for each in replays])

    def after_test(self, results: list[TaskResult], folder: Path, save: Callable[[], None]) -> bool:
        """Once `medium_winrate` is reached, keep the policy and its latest episodes."""
        config, step, wanted = (
            self._learner.config,
            self._learner.step,
            self._settings.medium_winrate,
        )
        if wanted is None or not results or results[0].outcomes.won.mean() < wanted:
            return False
        ((task, replay),) = self._replays.items()
        if len(replay) and not kept_replay(folder):
            episodes, win_rate = replay.latest(max(config.offline_data_size, 0))
            with signals_wait():
                save()
                write_dataset(
                    folder / REPLAY / str(step),
                    task,
                    episodes,
                    engine=self._engine.name,
                    simulator_version=self._engine.simulator_version,
                    policy=f"{config.name} of seed {config.seed}: the replay buffer at step {step}",
                    seed=config.seed,
                    win_rate=win_rate,
                )
        return self._settings.stop_at_medium

    def _play(self, task: Task, generator: np.random.Generator) -> None:
        """Add a run to the task's replay buffer, and count it on the learner."""
        learner, replay = self._learner, self._replays[task]
        env_seed, policy_seed = generator.integers(2**31, size=2).tolist()
        if count := task.n_initial_states:  # a new environment would start at the first one
            task = task.starting_from(generator.permutation(count).tolist())
        epsilon = self._settings.epsilon(max(learner.step + learner.stride, 0))
        policy = EpsilonGreedyPolicy(learner.agent, learner.family, epsilon, policy_seed)
        with self._engine.make_for_training(task, self._settings.batch_size_run, env_seed) as env:
            episodes, outcomes = record(env, policy)
        replay.add(episodes, outcomes.won)
        learner.stride += int(outcomes.lengths.sum())
        learner.episodes_since_copy += len(episodes)
