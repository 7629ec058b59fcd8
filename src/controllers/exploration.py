"""Epsilon-greedy play, for online training."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Family
from sd_cql.controllers.policy import GreedyPolicy
from sd_cql.envs.base import Step
from sd_cql.modules.agents.base import Agent


class EpsilonGreedyPolicy(GreedyPolicy):
    """Each agent plays a uniform available action with chance `epsilon`, and remembers that."""

    def __init__(self, agent: Agent, family: Family, epsilon: float, seed: int) -> None:
        super().__init__(agent, family)
        self._epsilon = epsilon
        self._generator = np.random.default_rng(seed)

    def act(self, step: Step) -> NDArray[np.int64]:
        actions = super().act(step)
        explores = (self._generator.random(actions.shape) < self._epsilon) & ~step.done[:, None]
        available = step.avail_actions[explores]
        actions[explores] = ((1 + self._generator.random(available.shape)) * available).argmax(-1)
        self._previous_actions = actions.copy()
        return actions
