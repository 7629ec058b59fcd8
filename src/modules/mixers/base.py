"""What a learner needs of a mixer."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.config import values as config_values
from sd_cql.modules.base import Tunable
from sd_cql.modules.kernels import find_kernel


class Mixer(Tunable, ABC):
    """Mixes the agents' values into the team's. Built from a `Family` and its own settings."""

    class Settings(config_values.Settings):
        """Each needs a default, and is a top-level key in YAML."""

    one_task = False  # is built from a task's `Layout`, not from its `Family`

    @abstractmethod
    def forward(self, values: Tensor, batch: Batch, rows: Tensor) -> Tensor:
        """Team values, [step, choice], of several joint actions, [step, agent, choice].

        `rows` gives the batch row whose state each step is in.
        """

    def mix(self, values: Tensor, first: Tensor, bias: Tensor, second: Tensor) -> Tensor:
        """A monotonic hidden layer, second . ELU(sum_i values_i first_i + bias): [step, choice].

        `first` is [step, agent, hidden]; `bias` and `second` are [step, hidden].
        """
        if self.tuned and (kernel := find_kernel("mixing", first)):
            return kernel(values, first, bias, second)
        hidden = nn.functional.elu(torch.baddbmm(bias[:, None], values.mT, first))
        return (hidden @ second[..., None]).squeeze(-1)
