"""What a learner needs of a mixer."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from sd_cql.components.batch import Batch


class Mixer(nn.Module, ABC):
    """Mixes the agents' values into the team's. Built from a `Family` and its own settings."""

    @abstractmethod
    def forward(self, values: Tensor, batch: Batch, rows: Tensor, tuned: bool) -> Tensor:
        """Team values, [step, choice], of several joint actions, [step, agent, choice].

        `rows` gives the batch row whose state each step is in.
        """
