"""Online training: the offline loop, on a replay buffer that grows before each update."""

import numpy as np
from torch import Tensor

from sd_cql.config.checks import tasks_of
from sd_cql.controllers.exploration import ExploringPolicy
from sd_cql.datasets.replay import ReplayBuffer
from sd_cql.datasets.writing import write_dataset
from sd_cql.envs.engines import Engine
from sd_cql.learners.qmix import QmixLearner
from sd_cql.runners.console import Console
from sd_cql.runners.episode_runner import record
from sd_cql.runners.evaluation import TaskResult
from sd_cql.runners.interrupts import signals_wait
from sd_cql.runners.offline import OfflineLoop
from sd_cql.runners.records import Records
from sd_cql.runners.run_teams import REPLAY, kept_replay
from sd_cql.runners.updates import build_buffers, update_once

_PLAYING = 2  # keeps these random numbers apart from those of `update_once`


class _Finished(Exception):  # noqa: N818 - no error
    def __init__(self, results: list[TaskResult]) -> None:
        self.results = results


class OnlineLoop(OfflineLoop):
    """Checkpoints leave the replay buffer out, so a run that goes on fills it anew."""

    _learner: QmixLearner

    def __init__(self, learner: QmixLearner, engine: Engine, console: Console) -> None:
        (self._task,) = tasks_of(learner.config, "train_tasks")
        super().__init__(learner, (), self._task.layout.family, {}, engine, console)
        self._replay = ReplayBuffer(learner.settings.buffer_size)

    def _train(self, records: Records) -> list[TaskResult]:
        try:
            return super()._train(records)
        except _Finished as finished:
            return finished.results

    def _test(self, records: Records) -> list[TaskResult]:
        results, settings = super()._test(records), self._learner.settings
        wanted = settings.medium_winrate
        if wanted is not None and results and results[0].outcomes.won.mean() >= wanted:
            if len(self._replay) and not kept_replay(records.folder):
                self._keep_medium(records)
            if settings.stop_at_medium:
                raise _Finished(results)
        return results

    def _keep_medium(self, records: Records) -> None:
        """Save the medium team, and the latest training episodes as a dataset."""
        config, step = self._config, self._learner.step
        episodes, win_rate = self._replay.latest(max(config.offline_data_size, 0))
        with signals_wait():
            self._save(records)
            write_dataset(
                records.folder / REPLAY / str(step),
                self._task,
                episodes,
                engine=self._engine.name,
                simulator_version=self._engine.simulator_version,
                policy=f"{config.name} of seed {config.seed}: the replay buffer at step {step}",
                seed=config.seed,
                win_rate=win_rate,
            )

    def _update(self) -> dict[str, Tensor]:
        """Play one run of episodes, or as many as a first batch needs, and then learn."""
        learner, config = self._learner, self._config
        generator = np.random.default_rng([config.seed, _PLAYING, learner.step])
        episodes = steps = 0
        while not episodes or len(self._replay) < config.batch_size:
            steps += self._play(learner.settings.epsilon(learner.step + steps), generator)
            episodes += learner.settings.batch_size_run
        learner.count_played(episodes, steps)
        count = learner.settings.updates_per_run
        draws = [self._replay.sample(generator, config.batch_size) for _ in range(count)]
        figures = update_once(learner, build_buffers(learner, draws))
        return {
            name: each if name == "grad_norm" else each / count for name, each in figures.items()
        }

    def _play(self, epsilon: float, generator: np.random.Generator) -> int:
        """Add a run to the buffer, and return its number of steps."""
        env_seed, team_seed = generator.integers(2**31, size=2).tolist()
        team = ExploringPolicy(self._learner.agent, self._family, epsilon, team_seed)
        with self._engine.make(self._task, self._learner.settings.batch_size_run, env_seed) as env:
            episodes, outcomes = record(env, team)
        self._replay.add(episodes, outcomes.won)
        return int(outcomes.lengths.sum())
