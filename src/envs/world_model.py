"""The contract of a world model: an environment that is learned from logged episodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Environment, Task


class UnfitError(Exception):
    """The logs lack something that the model needs. The message says what."""


class Score(NamedTuple):
    """One measure of a model. The model passes if `value` lies between `low` and `high`."""

    value: float
    low: float
    high: float

    @property
    def passed(self) -> bool:
        return self.low <= self.value <= self.high


class WorldModel(nn.Module, ABC):
    """It keeps all that it learns in parameters and buffers, so that a checkpoint holds it."""

    n_hidden_features = 0  # of each entity, in its environments' `hidden_state`

    def __init__(self, logs: Mapping[Task, Episodes]) -> None:
        super().__init__()
        self.logs = logs

    @abstractmethod
    def fit(self, number: int, generator: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        """One round of fitting, numbered from 0. It may raise UnfitError.

        It yields losses, and the caller takes an optimiser step on each "loss" before the next.
        """

    @abstractmethod
    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        """Imagined episodes of one of the suite's tasks, or of one of `training_tasks`."""

    @abstractmethod
    def one_step_scores(self, held_out: Mapping[Task, Episodes], seed: int) -> dict[str, Score]:
        """How well it predicts the next step of episodes that it was not fitted to."""

    def training_tasks(self, extra_agents: int) -> Sequence[Task]:
        """What a policy practises on. Teams may be this much larger than the largest logged one."""
        return list(self.logs)
