"""PyMARL's agents. They read a flat observation, so they play one task only."""

from abc import ABC

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras, entity_counts, token_sizes
from sd_cql.components.layout import Layout
from sd_cql.config.values import Width
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.kernels import find_kernel


class FlatAgent(Agent, ABC):
    """Reads the observation, the previous action and a one-hot id."""

    class Settings(Agent.Settings):
        rnn_hidden_dim: Width = 64
        """The width of the hidden layers."""
        use_rnn: bool = True
        """False puts a linear layer and a ReLU in place of the GRU, as EPyMARL does."""
        use_layer_norm: bool = False
        """Normalise what the last layer reads, as PyMARL2 can."""

    one_task = True
    extras = Extras(one_hot_id=True, patients=False)

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.layout = layout
        self.hidden_size = settings.rnn_hidden_dim * settings.use_rnn


class RnnAgent(FlatAgent):
    """Linear, ReLU, GRU, linear."""

    def __init__(self, layout: Layout, settings: FlatAgent.Settings) -> None:
        super().__init__(layout, settings)
        width = settings.rnn_hidden_dim
        inputs = np.dot(token_sizes(layout.family, self.extras), entity_counts(layout))
        self.embedding = nn.Linear(int(inputs) + layout.n_agents, width)
        self.cell = (nn.GRUCell if settings.use_rnn else nn.Linear)(width, width)
        self.norm = nn.LayerNorm(width) if settings.use_layer_norm else nn.Identity()
        self.head = nn.Linear(width, layout.n_actions)

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.hidden_size:
            return self.head(self.norm(self.cell(self._embed(features)).relu())), hidden_state
        hidden_state = self.cell(self._embed(features), hidden_state)
        return self.head(self.norm(hidden_state)), hidden_state

    def values(self, batch: Batch) -> Tensor:
        if not (self.tuned and isinstance(self.cell, nn.GRUCell)):
            return super().values(batch)
        embedded = self._embed(batch.tokens(self.extras))
        values: Tensor = self.head(self.norm(unroll_gru(self.cell, embedded, batch.widths)))
        return values

    def _embed(self, features: Entities) -> Tensor:
        flat = torch.cat([part.flatten(1) for part in features], dim=1)
        embedded: Tensor = self.embedding(flat.to(self.embedding.weight.dtype))
        return embedded.relu()


class UnsharedAgent(FlatAgent):
    """EPyMARL's `rnn_ns`: one `RnnAgent` for each member of the team."""

    def __init__(self, layout: Layout, settings: FlatAgent.Settings) -> None:
        super().__init__(layout, settings)
        self.agents = nn.ModuleList(RnnAgent(layout, settings) for _ in range(layout.n_agents))

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        ids = features.own[:, 0, -len(self.agents) :, None]  # one-hot, so each keeps its own
        outputs = zip(*(each(features, hidden_state) for each in self.agents), strict=True)
        scores, hidden = (torch.stack(each, dim=1) for each in outputs)
        return (ids * scores).sum(1), (ids * hidden).sum(1) if self.hidden_size else hidden_state


def unroll_gru(cell: nn.GRUCell, inputs: Tensor, widths: NDArray[np.int64]) -> Tensor:
    """The cell's output at each agent step, from [agent step, width]. See `Batch.widths`."""
    if kernel := find_kernel("gru", cell.weight_hh):
        gates = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih)
        return kernel(widths, gates, cell.weight_hh, cell.bias_hh)
    outputs = [inputs.new_zeros(int(widths[0]), cell.hidden_size)]
    for living in torch.split(inputs, widths.tolist()):
        outputs.append(cell(living, outputs[-1][: len(living)]))
    return torch.cat(outputs[1:])
