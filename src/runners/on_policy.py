"""The batch source of on-policy learners: fresh episodes of the present policy."""

import numpy as np

from sd_cql.controllers.rollouts import Rollout, roll_out
from sd_cql.envs.base import Engine
from sd_cql.learners.base import Learner
from sd_cql.learners.mappo import MappoLearner
from sd_cql.runners.batch_sources import BatchSource
from sd_cql.utils.errors import InputError


class OnPolicySource(BatchSource):
    """Each round plays every task of the learner's `arena`. Nothing is kept between rounds."""

    learner: MappoLearner

    def __init__(self, learner: Learner, engine: Engine) -> None:
        super().__init__(learner, engine)
        self._tasks, self._make_env = self.learner.arena(engine)

    @classmethod
    def check(cls, learner: Learner) -> None:
        if not isinstance(learner, MappoLearner):
            raise InputError("only a MappoLearner can use the source on_policy; subclass that")

    def next(self, generator: np.random.Generator) -> list[Rollout]:
        learner, settings = self.learner, self.learner.settings
        rollouts = []
        for task, n_envs in zip(self._tasks, learner.episodes_to_play(self._tasks), strict=True):
            if count := task.n_initial_states:  # a new environment would start at the first one
                task = task.starting_from(generator.permutation(count).tolist())
            with self._make_env(task, n_envs, int(generator.integers(2**31))) as env:
                rollouts.append(roll_out(env, learner.agent, learner.generator))
        steps = sum(int(each.played.sum()) for each in rollouts)
        self.stride = (
            settings.minibatches * settings.ppo_epochs if learner.counts_updates else steps
        )
        return rollouts
