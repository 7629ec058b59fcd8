"""What the controller and the learners need of an agent network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Layout
from sd_cql.components.tensors import greedy
from sd_cql.modules.layers.padded import step_by_step


class Agent(nn.Module, ABC):
    """A network that all agents share. Built from a `Family` and its own settings."""

    history_size: int  # a history starts as this many zeros
    extras: Extras
    layout: Layout | None = None  # of the only task that it can play; None: any of its family
    target_return: float | None = None  # the first return-to-go in play; None: the task's best

    @abstractmethod
    def forward(self, features: Entities, history: Tensor) -> tuple[Tensor, Tensor]:
        """One step: action scores, [agent, action], and the next history, [agent, history]."""

    def act(self, features: Entities, history: Tensor, available: Tensor) -> tuple[Tensor, Tensor]:
        """One step of play: an available action for each agent, and the next history."""
        scores, history = self(features, history)
        return greedy(scores, available), history

    def values(self, batch: Batch, *, tuned: bool) -> Tensor:
        """`forward` along whole episodes, [agent step, action]. Override it with a faster way."""

        def step(features: Entities, history: Tensor) -> tuple[list[Tensor], Tensor]:
            values, history = self(features, history)
            return [values], history

        return step_by_step(batch, self.extras, self.history_size, step)[0]
