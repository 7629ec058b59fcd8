"""Epsilon-greedy play, for online training and for collecting data."""

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.layout import Family
from sd_cql.config.schema import TestPolicy
from sd_cql.controllers.policy import AgentPolicy
from sd_cql.envs.base import Step
from sd_cql.modules.agents.base import Agent


class EpsilonGreedyPolicy(AgentPolicy):
    """With probability `epsilon`, an agent plays a uniform available action, and remembers that."""

    def __init__(
        self, agent: Agent, family: Family, epsilon: float, seed: int, mode: TestPolicy = "greedy"
    ) -> None:
        super().__init__(agent, family, mode, seed)
        self._epsilon = epsilon

    def _act(self, step: Step) -> NDArray[np.int64]:
        actions = super()._act(step)
        explores = (self._generator.random(actions.shape) < self._epsilon) & ~step.done[:, None]
        available = step.avail_actions[explores]
        actions[explores] = ((1 + self._generator.random(available.shape)) * available).argmax(-1)
        self._previous_actions = actions.copy()
        return actions
