"""Where a trainer's batches come from: a dataset, or the policy's own rollouts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sd_cql.components.batch import Batch
from sd_cql.controllers.exploration import EpsilonGreedyPolicy
from sd_cql.datasets.buffers.offline import OfflineBuffer
from sd_cql.datasets.buffers.replay import ReplayBuffer
from sd_cql.datasets.buffers.split import episode_ids
from sd_cql.datasets.footprint import row_bytes
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.base import Engine, Task
from sd_cql.envs.lookup import tasks_of
from sd_cql.learners.base import Learner
from sd_cql.runners.episode_runner import record
from sd_cql.runners.updates import build_buffers, sample_round
from sd_cql.runs.checkpoints import SEEN
from sd_cql.runs.directory import MODELS, REPLAY, kept_replay
from sd_cql.runs.summary import TaskResult
from sd_cql.utils.errors import InputError
from sd_cql.utils.machine import free_gpu_memory
from sd_cql.utils.memory import require_memory
from sd_cql.utils.signals import signals_wait

_PLAYING = 2  # keeps these random numbers apart from those of sampling
_CANDIDATES = 4  # episodes that return weighting chooses among, for each one of a batch


class BatchSource:
    """Gives a stage's `update` what it trains on. It is built when the stage starts or resumes.

    This class itself serves the stages that have no source.

    Attributes:
        stride: The steps that the last round counts for.
        notes: Lines to print once it is built and restored.
    """

    def __init__(self, learner: Learner, engine: Engine) -> None:
        self.learner, self.engine = learner, engine
        self.stride = 1
        self.notes: list[str] = []

    @classmethod
    def check(cls, learner: Learner) -> None:
        """Refuse, before anything is written, a run that it cannot serve."""

    def next(self, generator: np.random.Generator) -> Any:
        """One round's batches."""
        return None

    def state(self) -> Any:
        """What it must keep for an exact resume, if anything: tensors and plain values."""
        return None

    def restore(self, state: Any) -> None:
        """Go on from `state`, which is None if the checkpoint does not hold one."""

    def after_test(self, results: list[TaskResult], folder: Path, save: Callable[[], None]) -> bool:
        """Whether to stop training early. `save` writes a checkpoint."""
        return False

    def close(self) -> None:
        """Release whatever it holds."""


class DatasetSource(BatchSource):
    """Samples a batch from each source task's training episodes."""

    def __init__(self, learner: Learner, engine: Engine) -> None:
        super().__init__(learner, engine)
        self.stride = learner.config.steps_per_update
        self._buffers = build_buffers(learner, [*learner.episodes.values()])
        by_task = dict(zip(learner.episodes, self._buffers, strict=True))
        learner.prepare(by_task)
        size = learner.stage.batch_size or learner.config.batch_size
        self.notes = [
            f"Warning: batch_size={size} is more than the {len(buffer.episodes):,} episodes of "
            f"{task.name}, so each batch holds them all"
            for task, buffer in by_task.items()
            if type(buffer) is OfflineBuffer and len(buffer.episodes) < size
        ]

    @classmethod
    def check(cls, learner: Learner) -> None:
        if not learner.episodes:
            raise InputError(f"{learner.config.name} needs a dataset; set runner=offline")
        if (free := free_gpu_memory(learner.device)) is not None:
            n_bytes = sum(len(e.reward) * row_bytes(e.layout) for e in learner.episodes.values())
            require_memory(n_bytes, "the data", "offline_data_size", gpu=free)

    def next(self, generator: np.random.Generator) -> list[list[Batch]]:
        return sample_round(self.learner, self._buffers, generator)


class RolloutSource(BatchSource):
    """Plays each source task epsilon-greedily, and samples from its replay buffer."""

    def __init__(self, learner: Learner, engine: Engine) -> None:
        super().__init__(learner, engine)
        config = learner.config
        assert config.online
        self._settings = config.online
        tasks = tasks_of(config, "train_tasks")
        self._replays = {task: ReplayBuffer(self._settings.buffer_size) for task in tasks}
        rules = config.suite.settings.to_dict()
        rules = {k: v for k, v in rules.items() if config.suite.scopes.get(k, "task") == "task"}
        self._played_in = {"engine": engine.name, "version": engine.simulator_version, **rules}

    @classmethod
    def check(cls, learner: Learner) -> None:
        if not learner.config.online:
            raise InputError(f"{learner.config.name} needs a replay buffer; set runner=online")

    def next(self, generator: np.random.Generator) -> list[list[Batch]]:
        """First play one run of each task, or as many as a first batch needs."""
        learner, config = self.learner, self.learner.config
        playing = np.random.default_rng([config.seed, _PLAYING, abs(learner.step)])
        self.stride, size = 0, learner.stage.batch_size or config.batch_size
        for task, replay in self._replays.items():
            self._play(task, playing)
            while len(replay) < min(size, self._settings.buffer_size):
                self._play(task, playing)
        size *= _CANDIDATES if learner.return_weighting else 1
        replays = [*self._replays.values()] * self._settings.updates_per_run
        buffers = build_buffers(learner, [each.sample(playing, size) for each in replays])
        return sample_round(learner, buffers, generator)

    def state(self) -> dict[str, Any]:
        buffers = {task.name: each.state() for task, each in self._replays.items() if len(each)}
        return {"played_in": self._played_in, "buffers": buffers}

    def restore(self, state: dict[str, Any] | None) -> None:
        """Episodes that were played under other rules are not taken over."""
        buffers = state["buffers"] if state and state["played_in"] == self._played_in else {}
        for task, replay in self._replays.items():
            if task.name in buffers:
                replay.restore(task.layout, buffers[task.name])
            else:
                self.notes.append(
                    f"The checkpoint holds no replay buffer of {task.name} under these rules, so "
                    "it fills anew"
                )

    def after_test(self, results: list[TaskResult], folder: Path, save: Callable[[], None]) -> bool:
        """Once `medium_winrate` is reached, keep the policy and its latest episodes."""
        config, step, wanted = (
            self.learner.config,
            self.learner.step,
            self._settings.medium_winrate,
        )
        if wanted is None or not results or results[0].outcomes.won.mean() < wanted:
            return False
        ((task, replay),) = self._replays.items()
        if len(replay) and not kept_replay(folder):
            episodes, win_rate = replay.latest(max(config.offline_data_size, 0))
            self.learner.seen = self.learner.seen.with_episodes(episode_ids(episodes))
            with signals_wait():
                save()
                if (checkpoint := folder / MODELS / str(step)).exists():  # perhaps from before
                    self.learner.seen.write(checkpoint / SEEN)
                write_dataset(
                    folder / REPLAY / str(step),
                    task,
                    episodes,
                    engine=self.engine.name,
                    simulator_version=self.engine.simulator_version,
                    policy=f"{config.name} of seed {config.seed}: the replay buffer at step {step}",
                    seed=config.seed,
                    win_rate=win_rate,
                )
        return self._settings.stop_at_medium

    def _play(self, task: Task, generator: np.random.Generator) -> None:
        """Add a run to the task's replay buffer, and count it on the learner."""
        learner, replay = self.learner, self._replays[task]
        env_seed, policy_seed = generator.integers(2**31, size=2).tolist()
        if count := task.n_initial_states:  # a new environment would start at the first one
            task = task.starting_from(generator.permutation(count).tolist())
        epsilon = self._settings.epsilon(max(learner.step + self.stride, 0))
        policy = EpsilonGreedyPolicy(learner.agent, learner.family, epsilon, policy_seed)
        with self.engine.make_for_training(task, self._settings.batch_size_run, env_seed) as env:
            episodes, outcomes = record(env, policy)
        replay.add(episodes, outcomes.won)
        self.stride += int(outcomes.lengths.sum())
        learner.episodes_since_copy += len(episodes)
