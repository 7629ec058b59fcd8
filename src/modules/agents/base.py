"""What the controller needs of an agent network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from sd_cql.components.entities import Entities


class Agent(nn.Module, ABC):
    """A network that all agents share. Built from a `Family` and its own settings."""

    history_size: int  # a history starts as this many zeros
    id_bits: int  # binary digits of the agent's number in its own token

    @abstractmethod
    def forward(self, features: Entities, history: Tensor) -> tuple[Tensor, Tensor]:
        """One step: action scores, [agent, action], and the next history, [agent, history]."""
